from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from hatch_skill_overlay.cli import installed, options, output, walk
from hatch_skill_overlay.cli.governed import print_limits
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors, unique
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.decisions import decisions_in
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Offer, description_of, names_to_type
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.installing.add import Gathered, from_source
from hatch_skill_overlay.installing.address import parse_address
from hatch_skill_overlay.installing.carry import carry_in
from hatch_skill_overlay.installing.destination import destinations
from hatch_skill_overlay.installing.install import Action, Install
from hatch_skill_overlay.installing.lockfile import LockEntry, required_locks
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.restore import each_locked, exactly
from hatch_skill_overlay.installing.source import OpenSource, Wanted, open_source
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.search import require_if_wrapper

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.grant import Limits

_COLOURS = {
    Action.INSTALLED: "green",
    Action.UPGRADED: "green",
    Action.HELD: "yellow",
    Action.REFUSED: "red",
}


@click.command()
@click.argument("source", required=False)
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.scope_option(help="Install in your home folder, or for this workspace.")
@options.hosts_option(
    default=["claude"],
    show_default=True,
    help=f"The agent to install for: {', '.join(options.HOSTS)}. Repeat it for several.",
)
@click.option("--as", "new_name", metavar="NAME", help="Install one skill under this name.")
@click.option("--list", "only_list", is_flag=True, help="Show what the source has.")
@options.dry_run_option
@click.option(
    "--force",
    is_flag=True,
    help="Replace another source's skill, a bounded skill by a plain one, or files that were "
    "changed by hand, after saving a copy.",
)
@options.accept_option
@options.json_option
@output.reports_problems
def install(
    source: str | None,
    names: tuple[str, ...],
    scope: str,
    hosts: tuple[str, ...],
    new_name: str | None,
    only_list: bool,
    dry_run: bool,
    force: bool,
    accept: bool,
    as_json: bool,
) -> None:
    """Install skills from git, a Python package, a folder or the lock.

    Give NAMEs to take only some of the source's skills. With no SOURCE, restore what the
    workspace's skill-overlay.lock and your own say.

    \b
    SOURCE is one of:
      a project, a folder, an archive or an X.yaml
      OWNER/REPO[/PATH][#REF][@SKILL], or any git URL
      py:PACKAGE, in the project's environment
    """
    if source is None and (new_name or only_list):
        raise click.UsageError("--as and --list need a SOURCE.")
    places = installed.current_places(None, to_write=not (dry_run or only_list))
    repositories, wrapper = Repositories(output.show_progress), None
    if source is None:
        wanted, remarks = _from_locks(places, repositories, scope, hosts)
    else:
        require_if_wrapper(source, places)
        opened = open_source(address := parse_address(source), places, repositories)
        names = (*filter(None, [address.skill]), *names)
        folders, wrapper = destinations(places, Layer(scope), hosts), opened.wrapper
        if only_list:
            _list(opened.offer(folders[0], names, places), opened, as_json)
            return
        if wrapper and not new_name and _bound_in_place(wrapper, names, places, dry_run, as_json):
            return
        with output.progress("Reading"):
            wanted, remarks = from_source(
                opened, names, folders, places, force=force, new_name=new_name
            )
    with output.progress("Installing"):
        may_hold = source is not None and wrapper is None
        results = carry_in(
            wanted, places, force=force, dry_run=dry_run, may_hold=may_hold, accepts=accept
        )
    if accept and not dry_run:
        results = [with_proposals_accepted(each, places) for each in results]
    found = [*places.diagnostics, *(d for each in results for d in each.diagnostics)]
    diagnostics = unique([*found, *places.without_ignored(remarks)])
    limits = _limits(wrapper, results, hosts, places) if wrapper else None
    if as_json:
        skills = [
            install_fields(r) | lock_fields(w.entry) for r, w in zip(results, wanted, strict=True)
        ]
        open_now = [d for each in results if each.layers for d in decisions_in(each.layers)]
        more = walk.fields_of(open_now) | (vars(limits) if limits else {})
        output.print_json({"skills": skills, **more}, diagnostics)
    else:
        print_installs(results, diagnostics, dry_run)
        _name_new_locks(wanted)
        if limits:
            print_limits(limits)
    if has_errors(diagnostics):
        sys.exit(1)


def with_proposals_accepted(done: Install, places: Places) -> Install:
    """Accept the proposals of a skill that is installed now, and return how it then stands."""
    if (
        done.layers
        and done.action is not Action.HELD
        and any(each.proposal for each in done.layers.edits)
    ):
        waiting = list(decisions_in(done.layers))
        walk.walk(
            waiting, lambda: decisions_in(plan_skill(done.skill, places)), only_proposals=True
        )
        return as_it_stands(done, places)
    return done


def as_it_stands(done: Install, places: Places) -> Install:
    """The install with the skill's plan after the user's answers."""
    plan = replace(plan_skill(done.skill, places), was_written=True, was_upgraded=True)
    return replace(done, layers=replace(plan, saved=done.saved))


def _from_locks(
    places: Places, repositories: Repositories, scope: str, hosts: Sequence[str]
) -> Gathered:
    """What the locks say. Only a --scope or --host that was typed narrows it."""
    given = click.get_current_context().get_parameter_source
    has_scope, has_hosts = (
        given(name) is not ParameterSource.DEFAULT for name in ("scope", "hosts")
    )
    locked = [
        each
        for lock in required_locks(places, Layer(scope) if has_scope else None)
        for each in each_locked(lock, lock.entries, places)
        if not has_hosts or set(hosts) & set(each.entry.hosts)
    ]
    if has_hosts and not locked:
        message, hint = f"no lock has a skill for {', '.join(hosts)}", "Name a SOURCE to add one."
        raise SkillOverlayError(error("lock.unknown", message, hint=hint))
    answers = exactly(locked, places, repositories)
    return Gathered(
        [a.wanted for a in answers if a.wanted], [d for a in answers for d in a.problems]
    )


def _bound_in_place(
    wrapper: Path, names: Sequence[str], places: Places, dry_run: bool, as_json: bool
) -> bool:
    """Bound the wrapped skill where it is, if it is an installed one. Returns whether it is."""
    from hatch_skill_overlay.installing.bounded import bound_in_place, require_sound
    from hatch_skill_overlay.pins.borrowed import wrapped_by
    from hatch_skill_overlay.pins.wrapper import require_wrapper

    try:
        before = wrapped_by(require_wrapper(wrapper), places).plan
    except SkillOverlayError:
        # The usual way gives every reason at once.
        return False
    if before is None:
        return False
    sound = require_sound(wrapper, names, places)
    plan = bound_in_place(sound, before.skill, places, dry_run=dry_run)
    limits = sound.limits(plan.skill.hosts)
    if as_json:
        fields = {**installed.plan_fields(plan), "action": "bounded"}
        output.print_json({"skills": [fields], **vars(limits)}, plan.diagnostics)
    else:
        installed.print_plan(plan)
        output.print_diagnostics(plan.diagnostics)
        print_limits(limits)
        if plan.grant and not dry_run:
            output.say(f"To take it out: skill-overlay revert {plan.skill.name_to_type} grant")
    return True


def _limits(
    wrapper: Path, results: Sequence[Install], hosts: Sequence[str], places: Places
) -> Limits | None:
    from hatch_skill_overlay.installing.bounded import require_sound

    skills = [each.skill for each in results if each.action is not Action.REFUSED]
    reached = {host for skill in skills for host in (*skill.hosts, *(w.host for w in skill.ways))}
    served = [host for host in hosts if host in reached]
    return require_sound(wrapper, (), places).limits(served) if skills else None


def _list(offer: Offer, source: OpenSource, as_json: bool) -> None:
    skills = [
        {
            "name": release.name,
            "plugin": release.plugin,
            "description": description_of(release),
            "version": release.version,
        }
        for release in offer.releases
    ]
    if as_json:
        output.print_json({"skills": skills, "commit": source.commit or None}, offer.remarks)
        return
    rows = [
        (output.plain(name), shorten(output.plain(description_of(release)), 72))
        for name, release in zip(names_to_type(offer.releases), offer.releases, strict=True)
    ]
    output.print_table(rows, ("Skill", "Description"))
    output.print_diagnostics(offer.remarks)
    output.say(f"{count(len(rows), 'skill')}{source.commit and f' at {source.commit[:7]}'}.")


def _name_new_locks(wanted: Sequence[Wanted]) -> None:
    locks = {each.lock.file for each in wanted if each.lock.workspace and not each.lock.entries}
    for file in filter(Path.is_file, sorted(locks)):
        output.say(
            f"Commit {output.shown(file)}: 'skill-overlay install' restores a clone from it."
        )


def lock_fields(entry: LockEntry) -> dict[str, object]:
    return {"ref": entry.ref or None, "commit": entry.commit or None, "digest": entry.digest}


def install_fields(result: Install) -> dict[str, object]:
    return {
        **installed.plan_fields(_layers(result)),
        **({"state": State.BLOCKED} if result.action is Action.HELD else {}),
        "name": result.release.name,
        "version": result.release.version,
        "action": result.action,
        "previous_version": _previous_version(result),
        "source": result.release.source,
        "saved": result.saved,
    }


def print_installs(
    results: Sequence[Install], diagnostics: Sequence[Diagnostic], dry_run: bool
) -> None:
    would = "would be " if dry_run else ""
    header = ("Skill", "Result", "Version", "Folder")
    output.print_table([_row(result, would) for result in results], header)
    for result in results:
        if (layers := _layers(result)).edits or installed.layers_of(layers):
            click.echo()
            installed.print_plan(layers, "if it is taken" if result.action is Action.HELD else None)
        for copy in result.saved:
            output.say(f"Saved the file that was in the way as {output.shown(copy)}")
    output.print_diagnostics(diagnostics)
    actions = Counter(result.action for result in results)
    numbers = {f"{would}{each}": actions[each] for each in Action if actions[each]}
    output.say(
        f"{output.outcomes(numbers or {'installed': 0}, 'skill')}: {output.tally(diagnostics)}."
    )


def _row(result: Install, would: str) -> tuple[str, ...]:
    version, previous = result.release.version or "", _previous_version(result)
    if result.action is Action.UPGRADED and previous != version:
        version = f"{previous} -> {version}"
    action = output.styled(f"{would}{result.action}", _COLOURS.get(result.action))
    name = result.release.name
    return (
        name if name.isprintable() else repr(name),
        action,
        version,
        output.shown(result.skill.folder),
    )


def _previous_version(result: Install) -> str | None:
    return result.receipt.version if result.receipt and result.receipt.files else None


def _layers(result: Install) -> SkillPlan:
    plan = result.layers or SkillPlan(result.skill, is_blocked=result.action is Action.REFUSED)
    return replace(plan, version=result.release.version or "")
