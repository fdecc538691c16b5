"""The `update` command."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output, walk
from hatch_skill_overlay.cli.install import (
    accept_proposals,
    install_fields,
    lock_fields,
    open_decision_fields,
    print_layers,
    print_overview,
    print_summary,
    with_current_plan,
)
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors, warning
from hatch_skill_overlay.installed.decisions import ACCEPT, Decision
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.install import Action, Install, without_ignored_warnings
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.run import HoldRule, install_wanted
from hatch_skill_overlay.installing.source import Wanted
from hatch_skill_overlay.installing.versions import (
    compare_with_lock,
    newest_versions,
    previous_versions,
    select_locked,
)
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.lint import CheckedWrapper, PinState
from hatch_skill_overlay.pins.workspace import check_workspace_wrappers


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.scope_option(default=None, show_default=False, help="Only the skills of this lock.")
@click.option("--check", is_flag=True, help="Only list what is outdated; exit 1 if anything is.")
@options.dry_run_option
@click.option("--to", metavar="REF", help="Move to this branch, tag or commit, and follow it.")
@click.option("--rollback", is_flag=True, help="Return to the version before. Needs no network.")
@click.option(
    "--force",
    is_flag=True,
    help="Take a version that would be held back, or replace files that were changed by hand, "
    "after saving a copy.",
)
@options.accept_option
@options.json_option
@output.reports_problems
def update(
    names: tuple[str, ...],
    scope: str | None,
    check: bool,
    dry_run: bool,
    to: str | None,
    rollback: bool,
    force: bool,
    accept: bool,
    as_json: bool,
) -> None:
    """Upgrade the locked skills, and put your changes back in.

    A skill is held back if an edit of yours needs a decision, if a section that you remove or
    replace is lost, or if it gains hooks or tools. In a terminal you are asked. --dry-run shows
    upstream's changes, and how each edit and anchor would fare.
    """
    if rollback and (check or to is not None):
        raise click.UsageError("--rollback goes with neither --check nor --to.")
    places = installed.current_places(None, to_write=not (check or dry_run))
    locked = select_locked(places, Layer(scope) if scope else None, names)
    repositories = Repositories(output.show_progress)
    if rollback:
        wanted = previous_versions(locked, places, repositories, are_named=bool(names))
    else:
        wanted = list(newest_versions(locked, places, repositories, to, only_moved=check))
    wanted.sort(key=lambda each: each.entry.name)
    if check:
        index = InstalledIndex(places)
        results = [compare_with_lock(each, index) for each in wanted]
    else:
        questions = _Questions(is_on=walk.can_ask() and not (dry_run or as_json))
        with nullcontext() if questions.is_on else output.progress("Updating"):
            hold = HoldRule(accept, questions.ask, _pins_to_heed(places, rollback))
            results = install_wanted(
                wanted, places, force=force, dry_run=dry_run, is_rollback=rollback, hold=hold
            )
        if not dry_run:
            results = [questions.settle(each, places, accept) for each in results]
    found = [d for each in results for d in (*each.diagnostics, *_widening_warnings(each))]
    diagnostics = without_ignored_warnings([*places.diagnostics, *found], places)
    if as_json:
        skills = list(map(_fields, results, wanted))
        output.print_json({"skills": skills, **open_decision_fields(results)}, diagnostics)
    else:
        _print_results(results, wanted, diagnostics, dry_run and not check)
    if has_errors(diagnostics) or any(each.action is Action.OUTDATED for each in results):
        sys.exit(1)


@dataclass
class _Questions:
    """Asks about each version that would be held back. The answers count once it is installed."""

    is_on: bool
    answers: dict[Path, list[tuple[Decision, str]]] = field(default_factory=dict)

    def ask(self, install: Install, waiting: list[Decision]) -> bool:
        """Ask about new tools and each decision, and return whether the user answered them all."""
        if not self.is_on:
            return False
        name, given = install.skill.name_to_type, []
        if tools := install.forecast.new_tools:
            question = f"The new version {'; '.join(tools)}."
            waiting = [Decision("tools", name, name, question, commands={ACCEPT: ()}), *waiting]
        for number, decision in enumerate(waiting, 1):
            answer = walk.ask(decision, len(waiting) - number)
            if answer in (walk.SKIP, walk.QUIT):
                self.is_on = answer == walk.SKIP
                return False
            if decision.commands[answer]:
                given.append((decision, answer))
        self.answers[install.skill.file] = given
        return True

    def settle(self, result: Install, places: Places, accepts: bool) -> Install:
        """Carry out the answers for an upgraded skill, and return the new result."""
        if result.action is not Action.UPGRADED:
            return result
        for decision, answer in self.answers.get(result.skill.file, ()):
            walk.settle(decision, answer)
            result = with_current_plan(result, places)
        return accept_proposals(result, places) if accepts else result


def _pins_to_heed(places: Places, is_rollback: bool) -> list[CheckedWrapper]:
    pins = [each for each in check_workspace_wrappers(places) if each.wrapper.pin]
    # Going back is the way to return to a pin that an install has left.
    return [each for each in pins if not (is_rollback and each.state is PinState.STALE)]


def _widening_warnings(result: Install) -> Iterator[Diagnostic]:
    name, forecast = result.release.name, result.forecast
    more = [*forecast.new_tools, *(f"needs {each}" for each in forecast.new_needs)]
    if more and result.plan:
        message = f"the new version of '{name}' {'; '.join(more)}"
        hint = f"Read upstream's changes. 'update {name} --rollback' goes back."
        yield warning("update.widens", message, result.skill.file, hint=hint)


def _print_results(
    results: Sequence[Install],
    wanted: Sequence[Wanted],
    diagnostics: Sequence[Diagnostic],
    dry_run: bool,
) -> None:
    words = [_word_for(each, dry_run) for each in results]
    print_overview(results, words, map(_revisions, wanted))
    for result in (each for each in results if each.action is not Action.UNCHANGED):
        print_layers(result, is_forecast=dry_run)
        rows = [
            (each.anchor, each.status, f"{output.shown(each.path)}:{each.line}")
            for each in result.forecast.anchors
        ]
        output.print_table(rows, indent="  ")
    output.print_diagnostics(diagnostics)
    for change in (c for each in results if dry_run for c in each.forecast.changes):
        output.print_diff(output.visible(change.diff or f"{change.file} was {change.change}\n"))
    print_summary(words, diagnostics)


def _word_for(result: Install, dry_run: bool) -> str:
    is_back = result.is_rollback and result.action is Action.UPGRADED
    word = "rolled back" if is_back else result.action
    return f"would be {word}" if dry_run and result.action is not Action.DROPPED else word


def _revisions(wanted: Wanted) -> str:
    old, new = (wanted.old_entry or wanted.entry).revision, wanted.entry.revision
    return new if old == new else f"{old} -> {new}"


def _fields(result: Install, wanted: Wanted) -> dict[str, object]:
    return {
        **(install_fields(result) if result.release.files else {}),
        **lock_fields(wanted.entry),
        "name": wanted.entry.name,
        "action": result.action,
        "scope": wanted.lock.scope,
        "hosts": wanted.destination.hosts,
        "source": wanted.entry.source,
        "previous_commit": (wanted.old_entry or wanted.entry).commit or None,
        "changes": [each._asdict() for each in result.forecast.changes],
        "anchors": [each._asdict() for each in result.forecast.anchors],
        "new_tools": result.forecast.new_tools,
        "new_needs": result.forecast.new_needs,
    }
