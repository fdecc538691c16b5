from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.cli.apply import report_applied
from hatch_skill_overlay.diagnostics import SkillOverlayError, has_errors
from hatch_skill_overlay.disk.commit import remove_empty_folders
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import read_text
from hatch_skill_overlay.installed.adoption import Capture
from hatch_skill_overlay.installed.arrival import Arrivals
from hatch_skill_overlay.installed.capture import capture_all, capture_edit
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.edit import (
    Edited,
    EditRequest,
    annotated,
    draft_of,
    edit_skill,
    file_name,
    file_to_redo_in,
    insisting,
    replacing,
    result_of,
    rewriting,
    without_reminders,
)
from hatch_skill_overlay.installed.names import resolve
from hatch_skill_overlay.installed.overlays import overlay_to_edit
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.survey import apply_skills
from hatch_skill_overlay.installing.originals import originals_finder
from hatch_skill_overlay.overlay.layers import Layer


@click.command()
@click.argument("name", required=False)
@click.option("--why", default="", metavar="TEXT", help="The reason, for the ledger.")
@click.option("--file", metavar="PATH", help="The skill's file to change, if not SKILL.md.")
@click.option("--old", metavar="TEXT", help="The text to replace, which occurs once.")
@click.option("--new", metavar="TEXT", help="The text to put in its place.")
@click.option(
    "--capture", is_flag=True, help="Record changes by hand; with no NAME, in all skills."
)
@click.option("--change", metavar="ID", help="For --capture: only this change or edit by hand.")
@click.option(
    "--base",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="For --capture: the file as it was installed.",
)
@click.option("--redo", metavar="ID", help="Replace this earlier edit, and take over its reason.")
@click.option("--mine", is_flag=True, help="For --redo: put your words at the likeliest place.")
@click.option("--allow-large", is_flag=True, help="Go on although more than 50 lines change.")
@click.option(
    "--overlay", is_flag=True, help="Open the skill's overlay instead, and then apply it."
)
@options.scope_option(help="For --overlay: whose overlay to open.")
@options.workspace_option
@options.json_option
@output.reports_problems
def edit(
    name: str | None,
    why: str,
    file: str | None,
    old: str | None,
    new: str | None,
    capture: bool,
    change: str | None,
    base: Path | None,
    redo: str | None,
    mine: bool,
    allow_large: bool,
    overlay: bool,
    scope: str,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Change an installed skill's text, so that it survives upgrades.

    Give --old and --new, --capture, or --redo with --mine. Otherwise your $EDITOR opens.

    \b
    skill-overlay edit qa --why "We use pnpm" --old "npm ci" --new "pnpm i"
    """
    if name is None:
        if not capture or file or base or redo or change or overlay or old is not None:
            raise click.UsageError("Name a skill. Only --capture works on all, with --why at most.")
        _capture_all(why.strip(), workspace, as_json)
        return
    if overlay:
        if why or file or capture or base or redo or mine or (old, new) != (None, None):
            raise click.UsageError("--overlay opens your editor, and goes only with --scope.")
        _edit_overlay(name, Layer(scope), workspace, as_json)
        return
    if scope != Layer.PERSONAL:
        raise click.UsageError("--scope goes only with --overlay.")
    _require_one_way(why, old, new, capture, base or change, redo, mine)
    places = installed.current_places(workspace, to_write=True)
    skills = find_installed(places, named=[name])
    skill = resolve(name, skills)
    if redo and not (file or capture):
        file = file_to_redo_in(redo, plan_skill(skill, places), old)
    request = EditRequest(file_name(skill, file or skill.file.name), why.strip(), redo, allow_large)
    if old is not None and new is not None:
        edited = edit_skill(skill, places, request, partial(replacing, old, new))
    elif redo and mine:
        edited = edit_skill(skill, places, request, partial(insisting, redo))
    elif capture:
        asked = Capture(request.why, file and request.file, change)
        find = originals_finder(replace(places, assumes_trust=True))
        edited = capture_edit(skill, places, asked, find, base, redo)
    else:
        edited = _in_editor(skill, places, request)
    _report(replace(edited, plan=Arrivals(skills, places).checked(edited.plan)), as_json)


def _require_one_way(
    why: str,
    old: str | None,
    new: str | None,
    capture: bool,
    base: object,
    redo: str | None,
    mine: bool,
) -> None:
    """Raise a usage error unless the flags name exactly one way to make the change."""
    if not (why.strip() or redo or capture):
        raise click.UsageError("No reason, no edit: say why with --why TEXT.")
    if (old is None) != (new is None):
        raise click.UsageError("--old and --new go together. To delete text, give --new ''.")
    if capture and old is not None:
        raise click.UsageError("--capture does not go with --old and --new.")
    if base and not capture:
        raise click.UsageError("--base and --change go only with --capture.")
    if mine and (not redo or capture or old is not None):
        raise click.UsageError("--mine goes with --redo ID, and with neither --old nor --capture.")


def _capture_all(why: str, workspace: Path | None, as_json: bool) -> None:
    places = installed.current_places(workspace, to_write=True)
    with output.progress("Looking"):
        result = capture_all(places, why, originals_finder(replace(places, assumes_trust=True)))
    report_applied(result, places, False, as_json)


def _edit_overlay(name: str, layer: Layer, workspace: Path | None, as_json: bool) -> None:
    places = installed.current_places(workspace, to_write=True)
    skill = None if name == FOR_ALL else resolve(name, find_installed(places, named=[name]))
    path = overlay_to_edit(skill, layer, places)
    if not _has_editor():
        raise click.UsageError(f"With no terminal, write {output.shown(path)} and run 'apply'.")
    new_folders = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _open_editor(path)
    finally:
        remove_empty_folders(new_folders)
    names = [str(skill.folder)] if skill else []
    result = apply_skills(places, names, trusts=layer is Layer.WORKSPACE)
    report_applied(result, places, bool(names), as_json)


def _has_editor() -> bool:
    return bool(sys.stdin.isatty() or os.environ.get("VISUAL") or os.environ.get("EDITOR"))


def _in_editor(skill: InstalledSkill, places: Places, request: EditRequest) -> Edited:
    if not _has_editor():
        raise click.UsageError("With no terminal, give --old and --new, or --capture.")
    draft = draft_of(skill, places, request.file)
    if draft.plan.is_blocked:
        raise SkillOverlayError(*draft.plan.diagnostics)
    path = Path(tempfile.mkdtemp(prefix="skill-overlay-"), draft.live.path.name)
    text, line = draft.text, None
    if request.redo:
        text, line = annotated(result_of(request.redo, draft.plan), draft)
    path.write_bytes(text.encode())
    try:
        _open_editor(path, line)
        saved = without_reminders(read_text(path))
        edited = edit_skill(skill, places, request, partial(rewriting, draft.text, saved))
    except (SkillOverlayError, click.ClickException):
        if path.read_bytes() == text.encode():
            shutil.rmtree(path.parent)
        else:
            output.say(f"What you wrote is kept in {path}")
        raise
    shutil.rmtree(path.parent)
    return edited


def _report(edited: Edited, as_json: bool) -> None:
    plan, entry = edited.plan, edited.entry
    diagnostics = (*plan.diagnostics, *edited.warnings)
    fields = {
        "name": plan.skill.name,
        "origin": plan.skill.origin,
        "id": entry and entry.id,
        **({"ids": [each.id for each in plan.adopted]} if plan.adopted[1:] else {}),
        "snapshot": edited.snapshot,
        "summary": edited.summary,
        "replaces": edited.replaced,
    }
    if as_json:
        output.print_json(fields, diagnostics)
    else:
        rows = [("Origin", str(plan.skill.origin)), ("Changed", edited.summary)]
        if entry and edited.snapshot:
            rows += [("Id", entry.id), ("Snapshot", output.shown(edited.snapshot))]
        rows += [("Replaces", each) for each in edited.replaced]
        is_direct = plan.skill.origin is Origin.OWN and not entry
        click.echo(f"Edited {plan.skill.name}{' directly, since it is your own' * is_direct}.")
        output.print_table(rows, indent="  ")
        output.print_diagnostics(diagnostics)
    if plan.is_blocked and has_errors(plan.diagnostics):
        sys.exit(1)


_WITH_PLUS = re.compile(
    r"[gmn]?vim?|nano|pico|emacs(?:client)?|micro|kak|joe|gedit|sensible-editor"
)
_WITH_COLON = re.compile(r"subl|hx|helix|zed")
_WITH_GOTO = re.compile(r"code|codium|cursor|windsurf")


def _open_editor(path: Path, line: int | None = None) -> None:
    """Open the user's editor, at the line if we know how to tell that editor so."""
    usual = (name for name in ("sensible-editor", "vim", "nano") if shutil.which(name))
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or next(usual, None)
    name = str(path)
    if editor and line:
        program = Path(editor.split('"')[1] if editor[0] == '"' else editor.partition(" ")[0]).stem
        if _WITH_PLUS.fullmatch(program):
            editor += f" +{line}"
        elif _WITH_GOTO.fullmatch(program):
            editor, name = f"{editor} --goto", f"{path}:{line}"
        elif _WITH_COLON.fullmatch(program):
            name = f"{path}:{line}"
    try:
        click.edit(filename=name, editor=editor)
    except click.ClickException as problem:
        hint = "Name your editor in VISUAL or EDITOR, or give --old and --new."
        raise click.ClickException(f"{problem.message}\n  {hint}") from None
