from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.diagnostics import some_of, unique
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed.evidence import HandEdits
from hatch_skill_overlay.installed.revert import Reverted, revert_all, revert_record, revert_skill
from hatch_skill_overlay.installed.survey import find_record


@click.command()
@click.argument("name", required=False)
@click.argument("edit_id", required=False, metavar="[ID]")
@click.option("--all", "every", is_flag=True, help="Put every skill back as it was installed.")
@click.option("--force", is_flag=True, help="Undo a change made by hand too, after saving a copy.")
@options.workspace_option
@options.json_option
@output.reports_problems
def revert(
    name: str | None,
    edit_id: str | None,
    every: bool,
    force: bool,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Undo one edit, or go back to the skill as it was installed.

    ID names one edit; 'log' lists them. The ID 'grant' names the grant of an X.yaml. Your
    overlay files stay.
    """
    if every == bool(name):
        raise click.UsageError("Name one skill, or give --all.")
    places = installed.current_places(workspace, to_write=True)
    choice = HandEdits.DISCARD if force else HandEdits.JUDGE
    if name is None:
        _report_all(revert_all(places, choice), as_json)
        return
    skill, record = find_record(name, places)
    if skill:
        done = revert_skill(skill, places, edit_id, choice)
    else:
        done = revert_record(record, edit_id, places)
    _report(done, record.ledger.name, edit_id, as_json)


def _report(done: Reverted, name: str, edit_id: str | None, as_json: bool) -> None:
    diagnostics = done.plan.diagnostics if done.plan else ()
    for copy in done.plan.saved if done.plan else ():
        output.say(f"Saved the file that was changed by hand as {output.shown(copy)}")
    if done.moved:
        output.say(f"Its folder is a link again, so its overlay is now {output.shown(done.moved)}")
    is_blocked = bool(done.plan and done.plan.is_blocked)
    if as_json:
        reverted = [entry.id for entry in done.edits]
        output.print_json({"name": name, "reverted": reverted}, diagnostics)
    else:
        for entry in done.edits:
            click.echo(f"Reverted {entry.id}: {entry.why}")
        output.print_diagnostics(diagnostics)
        if done.dismissed:
            output.say(f"The change {edit_id} counts as upstream's, and is no longer offered.")
        elif edit_id and not done.edits:
            output.say(f"{edit_id} was reverted already.")
        elif done.plan and not (edit_id or is_blocked):
            output.say(f"{done.plan.skill.name} is as it was installed.")
    for path in done.overlays:
        output.say(f"{output.shown(path)} stays. Delete it, or the next 'apply' puts it back in.")
    if is_blocked:
        sys.exit(1)


def _report_all(done: Sequence[Reverted], as_json: bool) -> None:
    plans = [(each, each.plan) for each in done if each.plan]
    diagnostics = unique(found for _, plan in plans for found in plan.diagnostics)
    finished = [(each, plan.skill) for each, plan in plans if not plan.is_blocked]
    if as_json:
        skills = [{"name": s.name, "reverted": [e.id for e in each.edits]} for each, s in finished]
        output.print_json({"skills": skills}, diagnostics)
    else:
        for _, skill in finished:
            click.echo(f"{skill.name_to_type} is as it was installed.")
        output.print_diagnostics(diagnostics)
        output.say(f"Reverted {count(len(finished), 'skill')}. 'log NAME' still has your changes.")
    if overlays := {output.shown(path) for each in done for path in each.overlays}:
        output.say(
            f"Your overlays stay, and the next 'apply' puts them back in: {some_of(overlays, 3)}"
        )
    if len(finished) < len(plans):
        sys.exit(1)
