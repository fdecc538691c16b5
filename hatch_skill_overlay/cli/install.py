"""The `install` command, and the parts of its report that `update` shares."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from hatch_skill_overlay.cli import installed, options, output, walk
from hatch_skill_overlay.cli.governed import print_limits
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.decisions import decisions_in
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Offer, description_of, names_to_type
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.installing.address import parse_address
from hatch_skill_overlay.installing.destination import destinations
from hatch_skill_overlay.installing.install import Action, Install, without_ignored_warnings
from hatch_skill_overlay.installing.lockfile import LockEntry
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.run import HoldRule, install_wanted
from hatch_skill_overlay.installing.source import Wanted, open_source
from hatch_skill_overlay.installing.versions import (
    locked_versions,
    select_locked,
    wanted_from_source,
)
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.search import refuse_missing_wrapper

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.grant import Limits

_COLOURS = {
    **dict.fromkeys((Action.INSTALLED, Action.UPGRADED), "green"),
    **dict.fromkeys((Action.OUTDATED, Action.HELD, Action.DROPPED), "yellow"),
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
    repositories = Repositories(output.show_progress)
    wrapped, hold, remarks = None, None, list[Diagnostic]()
    if source is None:
        layer = Layer(scope) if _was_typed("scope") else None
        locked = select_locked(places, layer, hosts=hosts if _was_typed("hosts") else ())
        wanted = list(locked_versions(locked, places, repositories))
    else:
        refuse_missing_wrapper(source, places)
        opened = open_source(parse_address(source), places, repositories)
        names = (*filter(None, [opened.address.skill]), *names)
        folders = destinations(places, Layer(scope), hosts)
        if only_list:
            _print_offer(opened.offer(folders[0], names, places), opened.commit, as_json)
            return
        hold = None if force or opened.wrapper else HoldRule(accept)
        if opened.wrapper:
            from hatch_skill_overlay.installing.bounded import require_installable

            wrapped = require_installable(opened.wrapper, names, places)
            if wrapped.borrowed.plan and not new_name:
                plan = wrapped.limit_in_place(wrapped.borrowed.plan.skill, places, dry_run)
                _print_limited(plan, wrapped.limits(plan.skill.hosts), dry_run, as_json)
                return
        with output.progress("Reading"):
            wanted, remarks = wanted_from_source(
                opened, names, folders, places, force=force, new_name=new_name
            )
    with output.progress("Installing"):
        results = install_wanted(wanted, places, force=force, dry_run=dry_run, hold=hold)
    if accept and not dry_run:
        results = [accept_proposals(each, places) for each in results]
    found = [*places.diagnostics, *(d for each in results for d in each.diagnostics), *remarks]
    diagnostics = without_ignored_warnings(found, places)
    skills = [each.skill for each in results if each.plan]
    reached = {host for skill in skills for host in (*skill.hosts, *(w.host for w in skill.ways))}
    limits = wrapped.limits([h for h in hosts if h in reached]) if wrapped and skills else None
    if as_json:
        fields = {"skills": list(map(_fields, results, wanted)), **open_decision_fields(results)}
        output.print_json(fields | (vars(limits) if limits else {}), diagnostics)
    else:
        _print_results(results, wanted, diagnostics, dry_run)
        if limits:
            print_limits(limits)
    if has_errors(diagnostics):
        sys.exit(1)


def accept_proposals(done: Install, places: Places) -> Install:
    """Accept the proposals of a skill that was just installed, and return the new result."""
    if done.action is Action.HELD or not (done.plan and any(e.proposal for e in done.plan.edits)):
        return done
    waiting = list(decisions_in(done.plan))
    walk.walk(waiting, lambda: decisions_in(plan_skill(done.skill, places)), only_proposals=True)
    return with_current_plan(done, places)


def with_current_plan(done: Install, places: Places) -> Install:
    """Return the result with the skill's plan as it is after the user's answers."""
    plan = plan_skill(done.skill, places)
    return replace(done, plan=replace(plan, was_written=True, was_upgraded=True, saved=done.saved))


def install_fields(result: Install) -> dict[str, object]:
    plan = result.plan or SkillPlan(result.skill, is_blocked=True)
    return {
        **installed.plan_fields(plan),
        "name": result.release.name,
        "version": result.release.version,
        "action": result.action,
        "previous_version": _previous_version(result),
        "source": result.release.source,
        "saved": result.saved,
    }


def lock_fields(entry: LockEntry) -> dict[str, object]:
    return {"ref": entry.ref or None, "commit": entry.commit or None, "digest": entry.digest}


def open_decision_fields(results: Sequence[Install]) -> dict[str, object]:
    return walk.fields_of([d for each in results if each.plan for d in decisions_in(each.plan)])


def print_overview(
    results: Sequence[Install], words: Iterable[str], versions: Iterable[str]
) -> None:
    """Print the table that has a row for each skill, with the word for its result."""
    rows = []
    for result, word, version in zip(results, words, versions, strict=True):
        name, folder = result.release.name, output.shown(result.skill.folder)
        word = output.styled(word, _COLOURS.get(result.action))
        rows.append((name if name.isprintable() else repr(name), word, version, folder))
    output.print_table(rows, ("Skill", "Result", "Version", "Folder"))


def print_layers(result: Install, is_forecast: bool) -> None:
    """Print how the user's edits and overlays fare, and which files `--force` has saved."""
    if result.plan and (result.plan.edits or installed.layers_of(result.plan)):
        click.echo()
        plan = replace(result.plan, version=result.release.version or "")
        is_not_taken = is_forecast or result.action is Action.HELD
        installed.print_plan(plan, "if it is taken" if is_not_taken else None)
    for copy in result.saved:
        output.say(f"Saved the file that was in the way as {output.shown(copy)}")


def print_summary(words: Iterable[str], diagnostics: Sequence[Diagnostic]) -> None:
    """Print how many skills have each word as their result."""
    numbers = Counter(words) or {"locked": 0}
    output.say(f"{output.outcomes(numbers, 'skill')}: {output.tally(diagnostics)}.")


def _was_typed(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is not ParameterSource.DEFAULT


def _fields(result: Install, wanted: Wanted) -> dict[str, object]:
    state = {"state": State.BLOCKED} if result.action is Action.HELD else {}
    return {**install_fields(result), **state, **lock_fields(wanted.entry)}


def _print_results(
    results: Sequence[Install],
    wanted: Sequence[Wanted],
    diagnostics: Sequence[Diagnostic],
    dry_run: bool,
) -> None:
    would = "would be " if dry_run else ""
    print_overview(results, [would + each.action for each in results], map(_versions, results))
    for result in results:
        print_layers(result, is_forecast=False)
    output.print_diagnostics(diagnostics)
    actions = sorted((each.action for each in results), key=list(Action).index)
    print_summary([would + action for action in actions], diagnostics)
    new = {each.lock.file for each in wanted if each.lock.workspace and not each.lock.entries}
    for file in map(output.shown, filter(Path.is_file, sorted(new))):
        output.say(f"Commit {file}: 'skill-overlay install' restores a clone from it.")


def _versions(result: Install) -> str:
    version, previous = result.release.version or "", _previous_version(result)
    is_change = result.action is Action.UPGRADED and previous != version
    return f"{previous} -> {version}" if is_change else version


def _previous_version(result: Install) -> str | None:
    return result.receipt.version if result.receipt and result.receipt.files else None


def _print_limited(plan: SkillPlan, limits: Limits, dry_run: bool, as_json: bool) -> None:
    """Report a skill that an `X.yaml` now limits where it is installed."""
    if as_json:
        fields = {**installed.plan_fields(plan), "action": "bounded"}
        output.print_json({"skills": [fields], **vars(limits)}, plan.diagnostics)
        return
    installed.print_plan(plan)
    output.print_diagnostics(plan.diagnostics)
    print_limits(limits)
    if plan.grant and not dry_run:
        output.say(f"To take it out: skill-overlay revert {plan.skill.name_to_type} grant")


def _print_offer(offer: Offer, commit: str, as_json: bool) -> None:
    if as_json:
        skills = [
            {
                "name": release.name,
                "plugin": release.plugin,
                "description": description_of(release),
                "version": release.version,
            }
            for release in offer.releases
        ]
        output.print_json({"skills": skills, "commit": commit or None}, offer.remarks)
        return
    rows = [
        (output.plain(name), shorten(output.plain(description_of(release)), 72))
        for name, release in zip(names_to_type(offer.releases), offer.releases, strict=True)
    ]
    output.print_table(rows, ("Skill", "Description"))
    output.print_diagnostics(offer.remarks)
    output.say(f"{count(len(rows), 'skill')}{commit and f' at {commit[:7]}'}.")
