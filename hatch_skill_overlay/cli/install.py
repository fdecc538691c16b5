"""The commands that change which skills are installed: `install`, `update` and `uninstall`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

import click

from hatch_skill_overlay.cli import installed, options, output, walk
from hatch_skill_overlay.cli.options import flag
from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors, some_of, unique, warning
from hatch_skill_overlay.document.text import count, printable
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.decisions import ACCEPT, Decision, decisions_in
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Offer, description_of, names_to_type
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.installing import versions
from hatch_skill_overlay.installing.address import parse_address
from hatch_skill_overlay.installing.destination import destinations
from hatch_skill_overlay.installing.install import Action, Install, without_ignored_warnings
from hatch_skill_overlay.installing.news import News, find_news, news_notes
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.run import HoldRule, install_wanted, uninstall_skills
from hatch_skill_overlay.installing.source import Wanted, open_source
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.search import refuse_missing_wrapper
from hatch_skill_overlay.pins.workspace import check_workspace_wrappers

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.grant import Limits

_MOST_FORM_WARNINGS = 2
_WAITING = (Action.OUTDATED, Action.HELD, Action.DROPPED)
_COLOURS = {
    **dict.fromkeys((Action.INSTALLED, Action.UPGRADED, Action.REPAIRED), "green"),
    **dict.fromkeys(_WAITING, "yellow"),
    Action.REFUSED: "red",
}
_allow_source_option = options.repeated(
    "--allow-source",
    "allowed_paths",
    type=options.TypedPath(path_type=Path),
    metavar="PATH",
    help="Let the workspace's lock read this source outside the workspace.",
)


@options.json_command
@click.argument("source", required=False)
@options.names_argument
@options.scope_option(help="Install in your home folder, or for this workspace.")
@options.hosts_option(
    default=["claude"],
    show_default=True,
    help=f"The agent to install for: {', '.join(BY_HOST)}. Repeat it for several.",
)
@click.option("--as", "new_name", metavar="NAME", help="Install one skill under this name.")
@flag("--list", "only_list", help="List the source's skills, and install nothing.")
@options.dry_run_option
@flag("--force", help="Replace the skill or the files that are in the way, after saving a copy.")
@options.accept_option
@_allow_source_option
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
    allowed_paths: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Install skills from git, a Python package, a folder or the lock.

    Give NAMEs to install only some of the source's skills. Without a SOURCE, it installs the skills
    that are listed in the workspace's skill-overlay.lock and in your personal lock.

    \b
    SOURCE is one of:
      a project, a folder, an archive or an X.yaml
      OWNER/REPO[/PATH][#REF][@SKILL], or any git URL
      the URL of a site that has a .well-known/agent-skills index
      py:PACKAGE, in the project's environment
    """
    if source is None and (new_name or only_list):
        raise click.UsageError("--as and --list need a SOURCE.")
    places = installed.current_places(None, to_write=not (dry_run or only_list))
    repositories = Repositories(output.show_progress)
    wrapped, hold, remarks = None, None, list[Diagnostic]()
    if source is None:
        layer = Layer(scope) if options.is_given("--scope") else None
        typed_hosts = hosts if options.is_given("--host") else ()
        locked = versions.select_locked(places, layer, allowed_paths, hosts=typed_hosts)
        wanted = list(versions.locked_versions(locked, places, repositories))
    else:
        refuse_missing_wrapper(source, places)
        opened = open_source(parse_address(source), places, repositories)
        names = (*filter(None, [opened.address.skill]), *names)
        folders = destinations(places, Layer(scope), hosts)
        if only_list:
            _report_offer(opened.offer(folders[0], names, places), opened.commit, as_json)
            return
        if opened.wrapper:
            from hatch_skill_overlay.installing.bounded import require_installable

            wrapped = require_installable(opened.wrapper, names, places)
            skill = wrapped.borrowed.plan.skill if wrapped.borrowed.plan else None
            if skill and not (new_name or (options.is_given("--scope") and scope != skill.scope)):
                plan = wrapped.limit_in_place(skill, places, dry_run)
                _report_limited(plan, wrapped.limits(plan.skill.hosts), dry_run, as_json)
                return
        elif not force:
            hold = HoldRule(accept)
        with output.progress("Reading"):
            wanted, remarks = versions.wanted_from_source(
                opened, names, folders, places, force=force, new_name=new_name
            )
    with output.progress("Installing"):
        results = install_wanted(wanted, places, force=force, dry_run=dry_run, hold=hold)
    if accept and not dry_run:
        results = [_accept_proposals(each, places) for each in results]
    diagnostics = _diagnostics(results, [*remarks, *_broken_pin_warnings(results, places)], places)
    skills = [each.skill for each in results if each.plan]
    reached = {host for skill in skills for host in (*skill.hosts, *(w.host for w in skill.ways))}
    limits = wrapped.limits([h for h in hosts if h in reached]) if wrapped and skills else None
    if as_json:
        fields = {"skills": list(map(_install_json_fields, results, wanted)), **_decisions(results)}
        output.print_json(fields | (vars(limits) if limits else {}), diagnostics)
    else:
        _print_results(results, diagnostics, dry_run)
        _print_next_steps(wanted, limits)
    output.exit_on_errors(diagnostics)


def _print_next_steps(wanted: Sequence[Wanted], limits: Limits | None) -> None:
    """Name each new lock that the user should commit, and the limits of an `X.yaml`."""
    new_locks = {w.lock.file for w in wanted if w.lock.workspace and not w.lock.entries}
    for file in map(output.shown, filter(Path.is_file, sorted(new_locks))):
        output.say(f"Commit {file}, so that your team can install the same versions.")
    if limits:
        _print_limits(limits)


def _broken_pin_warnings(results: Sequence[Install], places: Places) -> Iterator[Diagnostic]:
    """Warn of each pin that an upgrade has left, as one from a lock or with `--force` can."""
    upgraded = [each.skill for each in results if each.action is Action.UPGRADED]
    for pin in check_workspace_wrappers(places) if upgraded else ():
        if pin.drift and pin.covers(upgraded):
            yield pin.drift.diagnostic(pin.wrapper)


def _version_cell(result: Install) -> str:
    """Return the skill's version for the table, as `old -> new` if the version changes."""
    old, new = _previous_version(result), result.release.version or ""
    return f"{old} -> {new}" if old and old != new else new


def _report_limited(plan: SkillPlan, limits: Limits, dry_run: bool, as_json: bool) -> None:
    """Report an installed skill that an `X.yaml` now limits, with no new copy."""
    if as_json:
        fields = {**installed.plan_fields(plan), "action": "bounded"}
        output.print_json({"skills": [fields], **vars(limits)}, plan.diagnostics)
        return
    installed.print_plan(plan)
    output.print_diagnostics(plan.diagnostics)
    _print_limits(limits)
    if plan.grant and not dry_run:
        output.say(f"To remove the limits: skill-overlay revert {plan.skill.name_to_type} grant")


def _print_limits(limits: Limits) -> None:
    """Print which limits on the skill are enforced, and which are not."""
    for title, lines in (("Enforced", limits.enforced), ("Not enforced", limits.not_enforced)):
        click.echo(output.styled(title, bold=True))
        for line in lines or ["Nothing."]:
            click.echo(f"  {line}")


def _report_offer(offer: Offer, commit: str, as_json: bool) -> None:
    """List the skills that a source has, for `--list`."""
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
        (printable(name), shorten(printable(description_of(release)), 72))
        for name, release in zip(names_to_type(offer.releases), offer.releases, strict=True)
    ]
    output.print_table(rows, ("Skill", "Description"))
    output.print_diagnostics(offer.remarks)
    output.say(f"{count(len(rows), 'skill')}{commit and f' at {commit[:7]}'}.")


@options.json_command
@options.names_argument
@options.scope_option(default=None, show_default=False, help="Update only this scope's skills.")
@flag("--check", help="Only list the outdated skills, and exit with 1 if there are any.")
@options.dry_run_option
@click.option("--to", metavar="REF", help="Move to this branch, tag or commit, and follow it.")
@flag("--rollback", help="Go back to the previous version. This needs no network.")
@flag("--force", help="Hold nothing back. Files changed by hand are saved, and then replaced.")
@options.accept_option
@_allow_source_option
def update(
    names: tuple[str, ...],
    scope: str | None,
    check: bool,
    dry_run: bool,
    to: str | None,
    rollback: bool,
    force: bool,
    accept: bool,
    allowed_paths: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Upgrade the locked skills, and put your changes back in.

    A skill is not upgraded if one of your edits does not fit the new version, if a section that
    your overlay removes or replaces is gone, or if the skill gains hooks or tools. In a terminal
    you are asked what to do. --dry-run shows upstream's changes and their effect on yours.
    """
    options.forbid("--rollback", "--check", "--to")
    writes = not (check or dry_run)
    places = installed.current_places(None, to_write=writes)
    locked = versions.select_locked(places, Layer(scope) if scope else None, allowed_paths, names)
    repositories = Repositories(output.show_progress)
    if rollback:
        wanted = versions.previous_versions(locked, places, repositories, are_named=bool(names))
    else:
        wanted = list(versions.newest_versions(locked, places, repositories, to))
    wanted.sort(key=lambda each: each.entry.name)
    news = [News([], None)] * len(wanted) if rollback else find_news(wanted, places, repositories)
    questions = _Questions(may_ask=walk.can_ask() and writes and not as_json)
    ask = questions.ask if questions.may_ask else None
    with nullcontext() if ask else output.progress("Updating"):
        results = install_wanted(
            wanted,
            places,
            force=force,
            dry_run=not writes,
            is_rollback=rollback,
            is_update=not rollback,
            hold=HoldRule(accept, ask, check_workspace_wrappers(places)),
        )
    if writes:
        results = [questions.settle(each, places, accept) for each in results]
    elif check:
        results = [replace(e, action=Action.OUTDATED) if e.needs_writing else e for e in results]
    diagnostics = _diagnostics(results, news_notes(wanted, news), places)
    if as_json:
        skills = list(map(_update_json_fields, results, wanted, news))
        output.print_json({"skills": skills, **_decisions(results)}, diagnostics)
    else:
        is_forecast = dry_run and not check
        _print_results(results, diagnostics, is_forecast)
        for change in (c for each in results if is_forecast for c in each.forecast.changes):
            output.print_diff(output.visible(change.diff or f"{change.file} was {change.change}\n"))
    if has_errors(diagnostics) or any(each.action is Action.OUTDATED for each in results):
        sys.exit(1)


@dataclass
class _Questions:
    """The questions about versions that would be held back. Answers wait for the install."""

    may_ask: bool
    answers: dict[Path, list[tuple[Decision, str]]] = field(default_factory=dict)

    def ask(self, install: Install, waiting: list[Decision]) -> bool:
        """Ask about new tools and each decision, and return whether the user answered them all."""
        if not self.may_ask:
            return False
        name, given = install.skill.name_to_type, []
        if tools := install.forecast.new_tools:
            question = f"The new version {'; '.join(tools)}."
            waiting = [Decision("tools", name, name, question, commands={ACCEPT: ()}), *waiting]
        for number, decision in enumerate(waiting, 1):
            answer = walk.ask(decision, len(waiting) - number)
            if answer in (walk.SKIP, walk.QUIT):
                self.may_ask = answer == walk.SKIP
                return False
            if decision.commands[answer]:
                given.append((decision, answer))
        self.answers[install.skill.file] = given
        return True

    def settle(self, result: Install, places: Places, accept: bool) -> Install:
        """Carry out the answers for an upgraded skill, and return the new result."""
        if result.action is not Action.UPGRADED:
            return result
        for decision, answer in self.answers.get(result.skill.file, ()):
            walk.settle(decision, answer)
            result = _with_current_plan(result, places)
        return _accept_proposals(result, places) if accept else result


def _diagnostics(
    results: Sequence[Install], others: Iterable[Diagnostic], places: Places
) -> tuple[Diagnostic, ...]:
    """Return all that there is to say of the skills, and then the `others`."""
    found = (d for each in results for d in (*each.diagnostics, *_widening_warnings(each)))
    return without_ignored_warnings([*places.diagnostics, *found, *others], places)


def _widening_warnings(result: Install) -> Iterator[Diagnostic]:
    """Yield a warning if the new version allows more tools, or needs more, than the old version."""
    name, forecast = result.release.name, result.forecast
    more = [*forecast.new_tools, *(f"needs {each}" for each in forecast.new_needs)]
    if more and result.plan:
        message = f"'{name}' can do more than before: it now {', and '.join(more)}"
        hint = f"Review the new version. To go back, run 'skill-overlay update {name} --rollback'."
        yield warning("update.widens", message, result.skill.file, hint=hint)


def _update_json_fields(result: Install, wanted: Wanted, news: News) -> dict[str, object]:
    return {
        **_result_fields(result, wanted),
        "scope": wanted.lock.scope,
        "hosts": wanted.destination.hosts,
        "source": wanted.entry.source,
        "previous_commit": (wanted.old_entry or wanted.entry).commit or None,
        "changes": [each._asdict() for each in result.forecast.changes],
        "anchors": [each._asdict() for each in result.forecast.anchors],
        "new_tools": result.forecast.new_tools,
        "new_needs": result.forecast.new_needs,
        **news._asdict(),
    }


def _outcome(result: Install, dry_run: bool) -> str:
    is_back = result.is_rollback and result.action is Action.UPGRADED
    word = "rolled back" if is_back else result.action
    return f"would be {word}" if dry_run and result.action is not Action.DROPPED else word


@options.json_command
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@options.scope_option(default=None, show_default=False, help="The scope to remove it from.")
@options.hosts_option(help="Remove only this agent's copy. Repeat it for several.")
@options.dry_run_option
@flag("--force", help="Also remove files that were changed by hand, after saving a copy.")
def uninstall(
    names: tuple[str, ...],
    scope: str | None,
    hosts: tuple[str, ...],
    dry_run: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Remove skills that 'install' put there.

    Your overlays, edits and history are kept, and apply again if you reinstall the skill.
    """
    places = installed.current_places(None, to_write=not dry_run)
    layer = Layer(scope) if scope else None
    results = uninstall_skills(names, places, layer, hosts, force=force, dry_run=dry_run)
    diagnostics = unique([*places.diagnostics, *(d for each in results for d in each.diagnostics)])
    actions = ["refused" if has_errors(each.diagnostics) else "uninstalled" for each in results]
    if as_json:
        skills = [
            {"name": r.name, "action": action, "folder": r.folder, "kept": r.kept, "saved": r.saved}
            for r, action in zip(results, actions, strict=True)
        ]
        output.print_json({"skills": skills}, diagnostics)
    else:
        words = [f"would be {action}" if dry_run else action for action in actions]
        pairs = zip(results, words, strict=True)
        output.print_names((f"{w} ({output.shown(r.folder.parent)})", r.name) for r, w in pairs)
        for each in results:
            if kept := [path.relative_to(each.folder).as_posix() for path in each.kept]:
                output.say(f"Your own files stay in {output.shown(each.folder)}: {some_of(kept)}")
            installed.say_saved(() if dry_run else each.saved)
        output.print_diagnostics(diagnostics)
        output.say_outcomes(words, "skill", diagnostics)
    output.exit_on_errors(diagnostics)


def _accept_proposals(done: Install, places: Places) -> Install:
    """Accept the proposals of a skill that was just installed, and return the new result."""
    if done.action is Action.HELD or not (done.plan and any(e.proposal for e in done.plan.edits)):
        return done
    waiting, skill = list(decisions_in(done.plan)), done.skill
    walk.settle_all(waiting, lambda: decisions_in(plan_skill(skill, places)), only_proposals=True)
    return _with_current_plan(done, places)


def _with_current_plan(done: Install, places: Places) -> Install:
    """Return the result with the skill planned anew, after the user's answers."""
    plan = plan_skill(done.skill, places)
    return replace(done, plan=replace(plan, was_written=True, was_upgraded=True, saved=done.saved))


def _install_json_fields(result: Install, wanted: Wanted) -> dict[str, object]:
    state = {"state": State.BLOCKED} if result.action is Action.HELD else {}
    return {**_result_fields(result, wanted), **state}


def _result_fields(result: Install, wanted: Wanted) -> dict[str, object]:
    """Return the JSON fields that `install` and `update` share for one skill."""
    return {
        **installed.plan_fields(result.plan or SkillPlan(result.skill, is_blocked=True)),
        "name": result.release.name,
        "version": result.release.version,
        "action": result.action,
        "previous_version": _previous_version(result),
        "source": result.release.source,
        "saved": result.saved,
        "ref": wanted.entry.ref or None,
        "commit": wanted.entry.commit or None,
        "digest": wanted.entry.digest,
    }


def _decisions(results: Sequence[Install]) -> dict[str, object]:
    """Return the JSON field for the decisions that are still open."""
    return walk.decision_fields([d for r in results if r.plan for d in decisions_in(r.plan)])


def _previous_version(result: Install) -> str | None:
    return result.receipt.version if result.receipt and result.receipt.files else None


def _print_results(
    results: Sequence[Install], diagnostics: Sequence[Diagnostic], dry_run: bool
) -> None:
    """Print what needs the user, and count the rest."""
    changed = [each for each in results if each.action is not Action.UNCHANGED]
    rows, named = [], []
    for result in results:
        if result.action is Action.UNCHANGED and not output.is_verbose():
            continue
        name, word, folder = result.release.name, _outcome(result, dry_run), result.skill.folder
        name = name if name.isprintable() else repr(name)
        if result.action in _WAITING or output.lists_all(changed):
            coloured = output.styled(word, _COLOURS.get(result.action))
            rows.append((name, coloured, _version_cell(result), output.shown(folder)))
        else:
            named.append(
                (f"{word} in {output.shown(folder.parent)}" if result.plan else word, name)
            )
    output.print_table(rows, ("Skill", "Result", "Version", "Folder"))
    with_layers = [each for each in changed if each.plan and each.plan.is_yours]
    for result in sorted(results, key=_needs_user, reverse=True):
        is_news = result.action is not Action.UNCHANGED and output.lists_all(with_layers)
        if _needs_user(result) or is_news or output.is_verbose():
            _print_layers(result, dry_run)
    counted = set() if output.is_verbose() else _warnings_to_count(results) & set(diagnostics)
    listed = (each for each in diagnostics if each not in counted)
    output.print_diagnostics(sorted(listed, key=lambda each: not each.is_error))
    output.print_names(named)
    in_order = sorted(results, key=lambda each: list(Action).index(each.action))
    output.say_outcomes((_outcome(each, dry_run) for each in in_order), "skill", diagnostics)
    if counted:
        output.say(
            f"Add --verbose to see {count(len(counted), 'warning')} about the author's text."
        )


def _needs_user(result: Install) -> bool:
    return bool(result.forecast.anchors or (result.plan and installed.needs_user(result.plan)))


def _warnings_to_count(results: Sequence[Install]) -> set[Diagnostic]:
    """Return the warnings about upstream's text that are no news, or are many and only of form."""
    found = [(d, r) for r in results for d in r.release.diagnostics if d.severity == "warning"]
    old = {each for each, result in found if result.action is Action.UNCHANGED}
    about_form = {each for each, _ in found if each.is_about_form} - old
    return old | about_form if len(about_form) > _MOST_FORM_WARNINGS else old


def _print_layers(result: Install, dry_run: bool) -> None:
    """Print how the user's edits, overlays and anchors fare, and which files `--force` saved."""
    if result.plan and installed.layers_phrase(result.plan):
        plan = replace(result.plan, version=result.release.version or "", saved=())
        is_not_taken = dry_run or result.action in _WAITING
        installed.print_plan(plan, "if you take this version" if is_not_taken else None)
    anchors = result.forecast.anchors
    rows = [
        (each.anchor, each.status, f"{output.shown(each.path)}:{each.line}") for each in anchors
    ]
    output.print_table(rows, indent="  ")
    for copy in result.saved:
        output.say(f"Saved the file that was in the way as {output.shown(copy)}")
