from __future__ import annotations

import sys
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.diagnostics import has_errors
from hatch_skill_overlay.installed.move import Move, move_changes


@click.command()
@click.argument("old")
@click.argument("new")
@click.option("--share-edits", is_flag=True, help="Let personal edits go into a workspace's skill.")
@options.dry_run_option
@options.workspace_option
@options.json_option
@output.reports_problems
def move(
    old: str, new: str, share_edits: bool, dry_run: bool, workspace: Path | None, as_json: bool
) -> None:
    """Take your edits and overlays to a skill that was renamed.

    OLD need not be installed any more. NEW keeps the changes that it has.
    """
    places = installed.current_places(workspace, to_write=not dry_run)
    done = move_changes(old, new, places, dry_run, share_edits)
    diagnostics = (*done.warnings, *done.plan.diagnostics)
    if as_json:
        output.print_json(_fields(done), diagnostics)
    else:
        _print(done, dry_run)
        output.print_diagnostics(diagnostics)
    if has_errors(diagnostics):
        sys.exit(1)


def _fields(done: Move) -> dict[str, object]:
    overlays = [
        {"layer": o.layer, "from": o.source, "to": o.target, "joined": o.is_joined, "kept": o.stays}
        for o in done.overlays
    ]
    return {
        "old": done.old.name,
        "new": done.plan.skill.name,
        "edits": [entry.id for entry in done.edits],
        "overlays": overlays,
        "installed": installed.plan_fields(done.plan),
    }


def _print(done: Move, dry_run: bool) -> None:
    moved, copied = ("Would move", "Would copy") if dry_run else ("Moved", "Copied")
    for entry in done.edits:
        click.echo(f"{moved} edit {entry.id}: {entry.why}")
    for each in done.overlays:
        way = f"{output.shown(each.source)} to {output.shown(each.target)}"
        joined = ", beside the text there" if each.is_joined else ""
        click.echo(f"{copied if each.stays else moved} the {each.layer} overlay {way}{joined}")
    if not (done.edits or done.overlays):
        output.say(f"{done.old.name} has no change of yours that is left to move.")
    elif done.is_old_installed:
        output.say(f"{done.old.name} stays installed. Uninstall it if you no longer want it.")
    if done.plan.is_yours:
        installed.print_plan(done.plan)
