"""Settle a failed edit at its likeliest place: with your words as they are, or in an editor."""

from __future__ import annotations

import shlex
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import line_end, split_lines, to_lf
from hatch_skill_overlay.edits import Status
from hatch_skill_overlay.edits.languages import language_of, parses
from hatch_skill_overlay.edits.merge import clashes_in, insist_on_edit
from hatch_skill_overlay.edits.replay import EditResult
from hatch_skill_overlay.installed.revert import find_edit
from hatch_skill_overlay.installed.revisions import Draft, Revision
from hatch_skill_overlay.installed.skill_plan import SkillPlan

_NOTE = "#| skill-overlay |"


class Annotated(NamedTuple):
    text: str
    line: int | None = None


def result_of(edit_id: str, plan: SkillPlan) -> EditResult:
    if plan.record is None:
        raise SkillOverlayError(*plan.diagnostics)
    entry = find_edit(plan.record, edit_id)
    return next(each for each in plan.edits if each.edit.id == entry.id)


def file_to_redo_in(edit_id: str, plan: SkillPlan, old: str | None) -> str:
    """The file of the edit's likeliest place, unless `SKILL.md` has the text to be replaced."""
    result = result_of(edit_id, plan)
    if old is not None and to_lf(old) in to_lf(plan.files[0].base):
        return SKILL_FILE
    return (result.place and result.place.file) or result.edit.file


def insisting(edit_id: str, draft: Draft) -> Revision:
    """The revision that puts a failed edit's words at its likeliest place in this file."""
    result, name = result_of(edit_id, draft.plan), draft.live.name
    texts = result.edit.texts
    if result.status is Status.APPLIED:
        message, hint = f"edit {edit_id} is applied already", "Nothing was recorded."
        raise SkillOverlayError(error("edit.empty", message, draft.live.path, hint=hint))
    after = insist_on_edit(*texts, draft.text, name) if texts else None
    if texts is None or after is None:
        reason = "it has no likely place in this file"
    elif name != result.edit.file and len(result.clashes) < len(clashes_in(*texts, "", name)):
        reason = f"a part of it still belongs in {result.edit.file}"
    elif parses(language := language_of(name, after), draft.text) and not parses(language, after):
        reason = "the file would no longer parse, or would have a key twice"
    else:
        return Revision(draft.text, after)
    redo = f"skill-overlay edit {shlex.quote(draft.skill.name_to_type)} --redo {edit_id}"
    hint = f"Make the change in your editor: {redo}\n  Or add --old and --new to that."
    message = f"edit {edit_id} cannot be put back as it is: {reason}"
    raise SkillOverlayError(error("edit.no-place", message, draft.live.path, hint=hint))


def annotated(result: EditResult, draft: Draft) -> Annotated:
    """The file for an editor, with a note of your change below each of its likeliest places."""
    if result.edit.texts is None or result.status is Status.APPLIED:
        return Annotated(draft.text)
    end, lines = line_end(draft.text), split_lines(draft.text)
    clashes = clashes_in(*result.edit.texts, draft.text, draft.live.name)
    for clash in sorted(clashes, key=lambda each: -(each.line or 0)):
        note = [
            f"Edit {result.edit.id}. Make your change again. Lines that start so are not saved.",
            *(f"  was: {line}" for line in clash.base.splitlines()),
            *(f"yours: {line}" for line in clash.yours.splitlines()),
        ]
        below = clash.line - 1 + len(clash.theirs.splitlines()) if clash.line else 0
        # A last line without an end must stay so.
        below = min(below, len(lines) - (not draft.text.endswith(("\n", "\r"))))
        lines[below:below] = [f"{_NOTE} {line}{end}" for line in note]
    return Annotated("".join(lines), min((each.line or 1 for each in clashes), default=None))


def without_notes(text: str) -> str:
    return "".join(line for line in split_lines(text) if not line.lstrip().startswith(_NOTE))
