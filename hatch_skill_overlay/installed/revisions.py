"""The ways to say what an edit is: old and new words, or an editor."""

from __future__ import annotations

from dataclasses import dataclass

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import SkillOverlayError, closest, error
from hatch_skill_overlay.document.text import line_end, split_lines, to_lf, with_line_end
from hatch_skill_overlay.edits import merge_edit
from hatch_skill_overlay.installed.evidence import LiveFile
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.records.store import Record


@dataclass(frozen=True)
class Draft:
    """A file that is about to be edited."""

    skill: InstalledSkill
    record: Record
    live: LiveFile
    text: str
    """Upstream with the earlier edits, and without overlays."""
    plan: SkillPlan


@dataclass(frozen=True)
class Revision:
    before: str
    after: str


def replacing(old: str, new: str, draft: Draft) -> Revision:
    text, end = draft.text, line_end(draft.text)
    old = old if old in text else with_line_end(old, end)
    first = text.find(old)
    if first < 0:
        raise _not_found(to_lf(old), draft)
    if not old or text.find(old, first + 1) >= 0:
        line = len(split_lines(text[: first + 1]))
        message = "the old text occurs more than once"
        hint = "Give more of it, so that it names one place."
        raise SkillOverlayError(error("edit.ambiguous", message, draft.live.path, line, hint))
    return Revision(text, text.replace(old, with_line_end(new, end), 1))


def rewriting(opened: str, saved: str, draft: Draft) -> Revision:
    """The revision that an editor made, merged into the file as it is now.

    No lock is held while an editor is open, so the file may have moved on.
    """
    if line_end(saved) != line_end(opened):
        saved = with_line_end(saved, line_end(opened))
    after = merge_edit(opened, saved, draft.text, draft.live.name, propose=True)
    if after is None:
        message, hint = "the file changed while you were editing it", "Make the edit again."
        raise SkillOverlayError(error("edit.conflict", message, draft.live.path, hint=hint))
    return Revision(draft.text, after)


def _not_found(old: str, draft: Draft) -> SkillOverlayError:
    for overlay in (each for each in draft.plan.overlays.within if old in each.text):
        message, hint = "the old text is in your overlay", "Change it there, and run 'apply'."
        return SkillOverlayError(error("edit.in-overlay", message, overlay.path, hint=hint))
    lines = [line.strip() for line in split_lines(draft.text)]
    near = closest(old.strip().partition("\n")[0], lines, cutoff=0.5)
    hint = f"The nearest line is: {near}" if near else "Copy it from 'skill-overlay show'."
    line = lines.index(near) + 1 if near else None
    message = "the old text is not in this file"
    return SkillOverlayError(error("edit.not-found", message, draft.live.path, line, hint))
