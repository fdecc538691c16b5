from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output, walk
from hatch_skill_overlay.cli.install import (
    as_it_stands,
    install_fields,
    lock_fields,
    with_proposals_accepted,
)
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors, unique
from hatch_skill_overlay.installed.decisions import ACCEPT, Decision, decisions_in
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing import update as updating
from hatch_skill_overlay.installing.forecast import Forecast
from hatch_skill_overlay.installing.install import Install
from hatch_skill_overlay.installing.lockfile import required_locks
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.update import SkillUpdate, UpdateAction, compared, update_skills
from hatch_skill_overlay.overlay.layers import Layer

_COLOURS = {
    **dict.fromkeys((UpdateAction.INSTALLED, UpdateAction.UPGRADED), "green"),
    **dict.fromkeys((UpdateAction.OUTDATED, UpdateAction.HELD, UpdateAction.DROPPED), "yellow"),
    UpdateAction.REFUSED: "red",
}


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
    locked = updating.chosen(required_locks(places, Layer(scope) if scope else None), names, places)
    repositories = Repositories(output.show_progress)
    if rollback:
        answers = updating.before(locked, bool(names), places, repositories)
    else:
        answers = updating.newest(locked, places, repositories, to, only_moved=check)
    answers.sort(key=lambda answer: answer.locked.entry.name)
    if check:
        updates = list(map(compared, answers))
    else:
        asking = _Asking(walk.can_ask() and not (dry_run or as_json), accept)
        with nullcontext() if asking.is_on else output.progress("Updating"):
            updates = update_skills(
                answers,
                places,
                force=force,
                dry_run=dry_run,
                is_rollback=rollback,
                accepts=accept,
                agrees=asking.agrees,
            )
        updates = updates if dry_run else [asking.settled(each, places) for each in updates]
    found = (each for result in updates for each in result.diagnostics)
    diagnostics = unique(
        [*places.diagnostics, *(d for d in found if d.is_error or places.without_ignored([d]))]
    )
    if as_json:
        plans = [each.install.layers for each in updates if each.install and each.install.layers]
        decisions = walk.fields_of([each for plan in plans for each in decisions_in(plan)])
        output.print_json({"skills": list(map(_fields, updates)), **decisions}, diagnostics)
    else:
        _print(updates, diagnostics, dry_run and not check, rollback)
    if has_errors(diagnostics) or any(each.action is UpdateAction.OUTDATED for each in updates):
        sys.exit(1)


@dataclass
class _Asking:
    """Asks about each version that would be held back. The answers count once it is installed."""

    is_on: bool
    accepts: bool
    answers: dict[Path, list[tuple[Decision, str]]] = field(default_factory=dict)

    def agrees(self, install: Install, outlook: Forecast) -> bool:
        name, given = install.skill.name_to_type, []
        waiting = outlook.open_decisions(self.accepts)
        if outlook.tools:
            question = f"The new version {'; '.join(outlook.tools)}."
            waiting.insert(0, Decision("tools", name, name, question, commands={ACCEPT: ()}))
        for number, decision in enumerate(waiting if self.is_on else (), 1):
            answer = walk.ask(decision, len(waiting) - number)
            if answer in (walk.SKIP, walk.QUIT):
                self.is_on = answer == walk.SKIP
                return False
            given.append((decision, answer))
        self.answers[install.skill.file] = [(d, a) for d, a in given if d.commands[a]]
        return self.is_on

    def settled(self, result: SkillUpdate, places: Places) -> SkillUpdate:
        before = install = result.install
        if not (before and install and result.action is UpdateAction.UPGRADED):
            return result
        for decision, answer in self.answers.get(install.skill.file, ()):
            walk.settle(decision, answer)
            install = as_it_stands(install, places)
        install = with_proposals_accepted(install, places) if self.accepts else install
        news = (each for each in result.diagnostics if each not in before.diagnostics)
        return replace(result, install=install, diagnostics=(*install.diagnostics, *news))


def _print(
    updates: Sequence[SkillUpdate], diagnostics: Sequence[Diagnostic], dry_run: bool, rollback: bool
) -> None:
    def word(each: SkillUpdate) -> str:
        is_back = rollback and each.action is UpdateAction.UPGRADED
        is_deed = dry_run and each.action is not UpdateAction.DROPPED
        return ("would be " if is_deed else "") + ("rolled back" if is_back else each.action)

    rows = [
        (
            each.old.name,
            output.styled(word(each), _COLOURS.get(each.action)),
            " -> ".join(dict.fromkeys([each.old.revision, each.new.revision])),
            output.shown(each.answer.locked.destination.path / each.old.name),
        )
        for each in updates
    ]
    output.print_table(rows, ("Skill", "Result", "Version", "Folder"))
    for each in updates:
        _print_layers(each, dry_run)
    output.print_diagnostics(diagnostics)
    for change in (c for each in updates if dry_run for c in each.forecast.changes):
        text = change.diff or f"{change.file} was {change.change}\n"
        output.print_diff(output.visible(text))
    numbers = Counter(map(word, updates)) or {"locked": 0}
    output.say(f"{output.outcomes(numbers, 'skill')}: {output.tally(diagnostics)}.")


def _print_layers(result: SkillUpdate, dry_run: bool) -> None:
    install = result.install
    if not (install and install.layers and result.action is not UpdateAction.UNCHANGED):
        return
    if install.layers.edits or installed.layers_of(install.layers):
        click.echo()
        is_forecast = dry_run or result.action is UpdateAction.HELD
        installed.print_plan(install.layers, "if it is taken" if is_forecast else None)
    rows = [
        (each.anchor, each.status, f"{output.shown(each.path)}:{each.line}")
        for each in result.forecast.anchors
    ]
    output.print_table(rows, indent="  ")
    for copy in install.saved:
        output.say(f"Saved the file that was in the way as {output.shown(copy)}")


def _fields(result: SkillUpdate) -> dict[str, object]:
    lock, _, destination = result.answer.locked
    return {
        **(install_fields(result.install) if result.install else {}),
        **lock_fields(result.new),
        "name": result.old.name,
        "action": result.action,
        "scope": lock.scope,
        "hosts": destination.hosts,
        "source": result.new.source,
        "previous_commit": result.old.commit or None,
        "changes": [each._asdict() for each in result.forecast.changes],
        "anchors": [each._asdict() for each in result.forecast.anchors],
        "new_tools": result.forecast.tools,
        "new_needs": result.forecast.needs,
    }
