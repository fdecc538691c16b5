"""The commands for the user's recorded changes to a skill: `diff`, `log`, `revert` and `move`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.cli.options import flag
from hatch_skill_overlay.diagnostics import SkillOverlayError, some_of, unique
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed import history
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.evidence import HandEdits
from hatch_skill_overlay.installed.move import Move, move_changes
from hatch_skill_overlay.installed.revert import Reverted, revert_all, revert_record, revert_skill
from hatch_skill_overlay.installed.survey import find_record


@options.json_command
@click.argument("name")
@flag("--upstream", help="Show what the last upgrade changed, and not your changes.")
@flag("--patch", help="Print only your edits, as a patch for upstream's repository.")
@options.workspace_option
def diff(name: str, upstream: bool, patch: bool, workspace: Path | None, as_json: bool) -> None:
    """Show your changes to an installed skill."""
    options.forbid("--patch", "--upstream")
    places = installed.current_places(workspace)
    skill, record = find_record(name, places)
    plan = plan_skill(skill, places, record) if skill else None
    if plan and plan.record is None:
        raise SkillOverlayError(*plan.diagnostics)
    advice, if_empty = [], f"{name} is as it was installed."
    if patch:
        text, is_from_root = history.patch_of(plan, record, places)
        if_empty = f"{name} has no edit that applies."
        if text and not is_from_root:
            advice.append("Run 'git apply' in the skill's folder of upstream's repository.")
    elif upstream:
        text = "".join(history.last_upgrade((plan and plan.record) or record))
        if_empty = f"No upgrade of {name} has been recorded. Records start when you change a skill."
    elif plan:
        text = "".join(history.your_changes(plan))
        for change in plan.offered:
            command = f"skill-overlay edit {shlex.quote(name)} --capture --change {change.id}"
            advice.append(f"If the change {change.id} is yours, run: {command}")
    else:
        text = "".join(history.edit_diffs(record))
    diagnostics = plan.diagnostics if plan else ()
    if as_json:
        output.print_json({"name": record.ledger.name, "diff": text}, diagnostics)
        return
    output.print_diff(text)
    output.print_diagnostics(diagnostics)
    output.say(*advice)
    if not text:
        output.say(if_empty)


@options.json_command
@click.argument("name")
@options.workspace_option
def log(name: str, workspace: Path | None, as_json: bool) -> None:
    """Print the history of your changes to an installed skill."""
    _, record = find_record(name, installed.current_places(workspace))
    entries = record.ledger.entries
    if as_json:
        fields = {"name": record.ledger.name, "ledger": record.path if entries else None}
        output.print_json({**fields, "entries": list(map(vars, entries))}, ())
    elif entries:
        rows = []
        for each in entries:
            what = f"{each.why}: {each.what}" if each.why else each.what
            rows.append((each.date[:10], each.event, each.id[:7], each.version, each.file, what))
        output.print_table(rows, header=("Date", "Event", "Id", "Version", "File", "What"))
        output.say(f"The ledger is {output.shown(record.path)}")
    else:
        output.say(f"{name} has no history yet.")


@options.json_command
@click.argument("name", required=False)
@click.argument("edit_id", required=False, metavar="[ID]")
@flag("--all", "every", help="Put every skill back as it was installed.")
@flag("--force", help="Also undo changes that were made by hand, after saving a copy.")
@options.workspace_option
def revert(
    name: str | None,
    edit_id: str | None,
    every: bool,
    force: bool,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Undo one edit, or go back to the skill as it was installed.

    Give an ID from 'log' to undo only that edit. The ID 'grant' removes the limits that an X.yaml
    has set. Your overlay files are never deleted.
    """
    if every == bool(name):
        raise click.UsageError("Name one skill, or give --all.")
    places = installed.current_places(workspace, to_write=True)
    hand_edits = HandEdits.DISCARD if force else HandEdits.JUDGE
    if name is None:
        _report_all_reverted(revert_all(places, hand_edits), as_json)
        return
    skill, record = find_record(name, places)
    if skill:
        done = revert_skill(skill, places, edit_id, hand_edits)
    else:
        done = revert_record(record, edit_id, places)
    _report_reverted(done, record.ledger.name, edit_id, as_json)


def _report_reverted(done: Reverted, name: str, edit_id: str | None, as_json: bool) -> None:
    diagnostics = done.plan.diagnostics if done.plan else ()
    installed.say_saved(done.plan.saved if done.plan else ())
    if done.moved:
        output.say(f"The skill is a link again, so its overlay moved to {output.shown(done.moved)}")
    if as_json:
        output.print_json(_revert_json_fields(name, done), diagnostics)
    else:
        for entry in done.edits:
            click.echo(f"Reverted {entry.id}: {entry.why}")
        output.print_diagnostics(diagnostics)
        if done.dismissed:
            output.say(f"The change {edit_id} now counts as the author's. The file is unchanged.")
        elif edit_id and not done.edits:
            output.say(f"{edit_id} was reverted already.")
        elif done.plan and not (edit_id or done.plan.is_blocked):
            output.say(f"{done.plan.skill.name} is as it was installed.")
    for path in done.overlays:
        output.say(f"{output.shown(path)} is kept. Delete it, or the next 'apply' merges it again.")
    if done.plan and done.plan.is_blocked:
        sys.exit(1)


def _report_all_reverted(done: Sequence[Reverted], as_json: bool) -> None:
    plans = [(each, each.plan) for each in done if each.plan]
    diagnostics = unique(found for _, plan in plans for found in plan.diagnostics)
    finished = [(each, plan.skill) for each, plan in plans if not plan.is_blocked]
    if as_json:
        skills = [_revert_json_fields(skill.name, each) for each, skill in finished]
        output.print_json({"skills": skills}, diagnostics)
    else:
        output.print_diagnostics(diagnostics)
        output.print_names(("back as installed", skill.name_to_type) for _, skill in finished)
        output.say(f"Reverted {count(len(finished), 'skill')}. 'log NAME' still lists your edits.")
    if overlays := some_of({output.shown(path) for each in done for path in each.overlays}, 3):
        output.say(f"Your overlays stay, and the next 'apply' puts them back in: {overlays}")
    if len(finished) < len(plans):
        sys.exit(1)


def _revert_json_fields(name: str, done: Reverted) -> dict[str, object]:
    return {"name": name, "reverted": [entry.id for entry in done.edits]}


@options.json_command
@click.argument("old")
@click.argument("new")
@flag("--share-edits", help="Allow your personal edits to go into a workspace's skill.")
@options.dry_run_option
@options.workspace_option
def move(
    old: str, new: str, share_edits: bool, dry_run: bool, workspace: Path | None, as_json: bool
) -> None:
    """Take your edits and overlays to a skill that was renamed.

    The skill OLD does not have to be installed. The skill NEW keeps the changes that it has.
    """
    places = installed.current_places(workspace, to_write=not dry_run)
    done = move_changes(old, new, places, dry_run, share_edits)
    diagnostics = (*done.warnings, *done.plan.diagnostics)
    if as_json:
        output.print_json(_move_json_fields(done), diagnostics)
    else:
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
        output.print_diagnostics(diagnostics)
    output.exit_on_errors(diagnostics)


def _move_json_fields(done: Move) -> dict[str, object]:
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
