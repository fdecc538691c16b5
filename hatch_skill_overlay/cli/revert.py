from __future__ import annotations

import sys
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.sources.installed.upstream import HandEdits
from hatch_skill_overlay.targets.agent.revert import revert_record, revert_skill
from hatch_skill_overlay.targets.agent.survey import find_record


@click.command()
@click.argument("name")
@click.argument("edit_id", required=False, metavar="[ID]")
@click.option("--force", is_flag=True, help="Undo a change made by hand too, after saving a copy.")
@options.workspace_option
@options.json_option
@output.reports_problems
def revert(
    name: str, edit_id: str | None, force: bool, workspace: Path | None, as_json: bool
) -> None:
    """Undo one edit, or go back to the skill as it was installed.

    ID names one edit; 'log' lists them. The ID 'grant' names the grant of an X.yaml. Your
    overlay files stay.
    """
    places = installed.current_places(workspace, to_write=True)
    skill, record = find_record(name, places)
    if skill:
        done = revert_skill(
            skill, places, edit_id, HandEdits.DISCARD if force else HandEdits.REPORT
        )
    else:
        done = revert_record(record, edit_id, places)
    diagnostics = done.plan.diagnostics if done.plan else ()
    for copy in done.plan.saved if done.plan else ():
        output.say(f"Saved the file that was changed by hand as {output.shown(copy)}")
    if done.moved:
        output.say(f"Its folder is a link again, so its overlay is now {output.shown(done.moved)}")
    is_blocked = bool(done.plan and done.plan.is_blocked)
    if as_json:
        reverted = [entry.id for entry in done.edits]
        output.print_json({"name": record.ledger.name, "reverted": reverted}, diagnostics)
    else:
        for entry in done.edits:
            click.echo(f"Reverted {entry.id}: {entry.why}")
        output.print_diagnostics(diagnostics)
        if edit_id and not done.edits:
            output.say(f"{edit_id} was reverted already.")
        elif skill and not (edit_id or is_blocked):
            output.say(f"{skill.name} is as it was installed.")
    for path in done.overlays:
        output.say(f"{output.shown(path)} stays. Delete it, or the next 'apply' puts it back in.")
    if is_blocked:
        sys.exit(1)
