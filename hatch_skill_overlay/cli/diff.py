from __future__ import annotations

import shlex
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.history import (
    edits_alone,
    failed_edits,
    last_upgrade,
    patch_of,
    unsettled_changes,
    your_changes,
)
from hatch_skill_overlay.installed.survey import find_record


@click.command()
@click.argument("name")
@click.option("--upstream", is_flag=True, help="Show what the last upgrade changed instead.")
@click.option("--patch", is_flag=True, help="Print your edits alone, for 'git apply' upstream.")
@options.workspace_option
@options.json_option
@output.reports_problems
def diff(name: str, upstream: bool, patch: bool, workspace: Path | None, as_json: bool) -> None:
    """Show your changes to an installed skill."""
    if upstream and patch:
        raise click.UsageError("--patch does not go with --upstream.")
    places = installed.current_places(workspace)
    skill, record = find_record(name, places)
    plan = plan_skill(skill, places, record) if skill else None
    if plan and plan.record is None:
        raise SkillOverlayError(*plan.diagnostics)
    is_from_root = False
    if patch:
        text, is_from_root = patch_of(plan, record, places)
    elif upstream:
        text = "".join(last_upgrade((plan and plan.record) or record))
    elif plan:
        text = "".join([*your_changes(plan), *failed_edits(plan), *unsettled_changes(plan)])
    else:
        text = "".join(edits_alone(record))
    diagnostics = plan.diagnostics if plan else ()
    if as_json:
        output.print_json({"name": record.ledger.name, "diff": text}, diagnostics)
        return
    output.print_diff(text)
    output.print_diagnostics(diagnostics)
    for change in plan.offered if plan and not (patch or upstream) else ():
        command = f"skill-overlay edit {shlex.quote(name)} --capture --change {change.id}"
        output.say(f"If the change {change.id} is yours, run: {command}")
    if patch and text and not is_from_root:
        output.say("Run 'git apply' in the skill's folder of upstream's repository.")
    if not text:
        output.say(_why_empty(name, upstream, patch))


def _why_empty(name: str, upstream: bool, patch: bool) -> str:
    if upstream:
        return f"No upgrade of {name} is on record, which starts with your first change to it."
    return f"{name} has no edit that applies." if patch else f"{name} is as it was installed."
