"""`edit`: change an installed skill's text by flags, from a change by hand, or in an editor."""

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
from hatch_skill_overlay.cli.options import flag
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.disk.commit import remove_empty_folders
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import read_text
from hatch_skill_overlay.installed import edit as editing
from hatch_skill_overlay.installed.adoption import Capture
from hatch_skill_overlay.installed.arrival import Arrivals
from hatch_skill_overlay.installed.capture import capture_all, capture_edit
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.edit import Edited, EditRequest, edit_skill
from hatch_skill_overlay.installed.names import resolve
from hatch_skill_overlay.installed.overlays import overlay_to_edit
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.survey import apply_skills
from hatch_skill_overlay.installing.originals import originals_finder
from hatch_skill_overlay.overlay.layers import Layer

# The editors that open a file at a line, by the form of the argument that names the line.
_WITH_PLUS = re.compile(r"[gmn]?vim?|nano|pico|emacs(client)?|micro|kak|joe|gedit|sensible-editor")
_WITH_COLON = re.compile(r"subl|hx|helix|zed")
_WITH_GOTO = re.compile(r"code|codium|cursor|windsurf")


@options.json_command
@click.argument("name", required=False)
@click.option(
    "--why", default="", metavar="TEXT", help="Your reason for the edit, which 'log' shows."
)
@click.option("--file", metavar="PATH", help="Change this file of the skill, and not SKILL.md.")
@click.option("--old", metavar="TEXT", help="The text to replace. It must occur exactly once.")
@click.option("--new", metavar="TEXT", help="The text to put in its place.")
@flag("--capture", help="Record the changes that you made by hand, in NAME or in all skills.")
@click.option("--change", metavar="ID", help="With --capture, record only this change.")
@click.option(
    "--base",
    type=options.TypedPath(exists=True, dir_okay=False, path_type=Path),
    help="With --capture, a copy of the file as it was installed.",
)
@click.option("--redo", metavar="ID", help="Replace this earlier edit, and take over its reason.")
@flag("--mine", help="With --redo, put your text at the likeliest place in the new version.")
@flag("--allow-large", help="Allow an edit that changes more than 50 lines.")
@flag("--overlay", help="Open the skill's overlay instead, and then apply it.")
@options.scope_option(help="With --overlay, open your own overlay or the workspace's.")
@options.workspace_option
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

    Your $EDITOR opens, unless you give the change with --old and --new, --capture or --mine.

    \b
    skill-overlay edit qa --why "We use pnpm" --old "npm ci" --new "pnpm i"
    """
    why = why.strip()
    _check_flags(scope)
    if name is None and (not capture or file or base or change):
        raise click.UsageError("Name a skill. To record changes in all skills, use only --capture.")
    if not (why or redo or capture or overlay):
        raise click.UsageError("An edit needs a reason. Give one with --why TEXT.")
    places = installed.current_places(workspace, to_write=True)
    find_originals = partial(originals_finder, replace(places, assumes_trust=True))
    if name is None:
        with output.progress("Looking"):
            result = capture_all(places, why, find_originals())
        report_applied(result, places, False, as_json)
        return
    if overlay:
        _edit_overlay(name, Layer(scope), places, as_json)
        return
    skills = find_installed(places, named=[name])
    skill = resolve(name, skills)
    if redo and not file:
        file = editing.file_to_redo_in(redo, plan_skill(skill, places), old)
    request = EditRequest(editing.file_name(skill, file or skill.file.name), why, redo, allow_large)
    if old is not None and new is not None:
        edited = edit_skill(skill, places, request, partial(editing.replacing, old, new))
    elif redo and mine:
        edited = edit_skill(skill, places, request, partial(editing.with_failed_edit, redo))
    elif capture:
        asked = Capture(why, file and request.file, change)
        edited = capture_edit(skill, places, asked, find_originals(), base)
    else:
        edited = _edit_in_editor(skill, places, request)
    _print_edit_result(replace(edited, plan=Arrivals(skills, places).checked(edited.plan)), as_json)


def _check_flags(scope: str) -> None:
    """Raise a usage error unless the flags name at most one way to make the change."""
    options.forbid("--overlay", "--why", "--file", "--old", "--capture", "--redo")
    options.forbid("--capture", "--old", "--mine", "--redo")
    options.forbid("--mine", "--old")
    options.require("--mine", "--redo")
    options.require("--base", "--capture")
    options.require("--change", "--capture")
    if scope != Layer.PERSONAL:
        options.require("--scope", "--overlay")
    if options.is_given("--old") != options.is_given("--new"):
        raise click.UsageError("Give both --old and --new. To delete text, give --new ''.")


def _edit_overlay(name: str, layer: Layer, places: Places, as_json: bool) -> None:
    """Open the skill's overlay in the user's editor, and then apply the overlay."""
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


def _edit_in_editor(skill: InstalledSkill, places: Places, request: EditRequest) -> Edited:
    """Let the user change a copy of the skill's file, and record the difference as an edit."""
    if not _has_editor():
        raise click.UsageError("With no terminal, give --old and --new, or --capture.")
    draft = editing.draft_of(skill, places, request.file)
    if draft.plan.is_blocked:
        raise SkillOverlayError(*draft.plan.diagnostics)
    path = Path(tempfile.mkdtemp(prefix="skill-overlay-"), draft.live.path.name)
    text, line = draft.text, None
    if request.redo:
        text, line = editing.annotated(editing.result_of(request.redo, draft.plan), draft)
    path.write_bytes(text.encode())
    try:
        _open_editor(path, line)
        saved = editing.without_reminders(read_text(path))
        edited = edit_skill(skill, places, request, partial(editing.rewriting, draft.text, saved))
    except (SkillOverlayError, click.ClickException):
        if path.read_bytes() == text.encode():
            shutil.rmtree(path.parent, ignore_errors=True)
        else:
            output.say(f"What you wrote is kept in {path}")
        raise
    # On Windows, the editor may still have the draft open.
    shutil.rmtree(path.parent, ignore_errors=True)
    return edited


def _print_edit_result(edited: Edited, as_json: bool) -> None:
    plan, entry = edited.plan, edited.entry
    diagnostics = (*plan.diagnostics, *edited.warnings)
    if as_json:
        fields = {
            "name": plan.skill.name,
            "origin": plan.skill.origin,
            "source_name": plan.skill.source_name or None,
            "id": entry and entry.id,
            **({"ids": [each.id for each in plan.adopted]} if plan.adopted[1:] else {}),
            "snapshot": edited.snapshot,
            "summary": edited.summary,
            "replaces": edited.replaced,
        }
        output.print_json(fields, diagnostics)
    else:
        rows = [("Origin", plan.skill.origin_name), ("Changed", edited.summary)]
        if entry and edited.snapshot:
            rows += [("Id", entry.id), ("Snapshot", output.shown(edited.snapshot))]
        rows += [("Replaces", each) for each in edited.replaced]
        is_direct = plan.skill.origin is Origin.OWN and not entry
        how = " directly, since it is your own" if is_direct else ""
        click.echo(f"Edited {plan.skill.name}{how}.")
        output.print_table(rows, indent="  ")
        output.print_diagnostics(diagnostics)
    if plan.is_blocked:
        output.exit_on_errors(plan.diagnostics)


def _open_editor(path: Path, line: int | None = None) -> None:
    """Open the file in the user's editor. A known editor starts at the line."""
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
