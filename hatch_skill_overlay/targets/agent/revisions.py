"""The ways to say what an edit is: old and new words, an editor, an earlier edit, or by hand."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill, Origin
from hatch_skill_overlay.diagnostics import SkillOverlayError, closest, error
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document.text import decode, line_end, split_lines, to_lf, with_line_end
from hatch_skill_overlay.edits import line_origins, merge_edit
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.hand_edits import without_layers
from hatch_skill_overlay.sources.installed.live_file import LiveFile, without_personal_text
from hatch_skill_overlay.targets.agent.skill_plan import SkillPlan

_EXCERPT = 160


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
    is_captured: bool = False
    upstream: bytes | None = None
    """What the installer wrote, if the live file no longer tells."""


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
    after = merge_edit(opened, saved, draft.text, draft.live.name)
    if after is None:
        message, hint = "the file changed while you were editing it", "Make the edit again."
        raise SkillOverlayError(error("edit.conflict", message, draft.live.path, hint=hint))
    return Revision(draft.text, after)


def capturing(base_file: Path | None, draft: Draft) -> Revision:
    live = draft.live
    if draft.skill.origin is Origin.OWN:
        message, hint = "this skill is your own, so there is nothing to record", "Change it freely."
        raise SkillOverlayError(error("edit.empty", message, live.path, hint=hint))
    if live.is_hand_edited:
        return Revision(*without_layers(live, draft.skill, draft.record), True, live.made_from)
    if live.is_ours:
        return Revision(draft.text, draft.text, True)
    upstream = read_bytes(base_file) if base_file else _earlier_content(draft)
    if upstream is None:
        message = "neither a snapshot nor git has this file as it was before your change"
        hint = "Give the file as it was installed with --base FILE."
        raise SkillOverlayError(error("edit.no-base", message, live.path, hint=hint))
    upstream = without_personal_text(upstream, draft.skill)
    return Revision(
        without_our_marks(decode(upstream, base_file)),
        without_our_marks(live.upstream_text),
        True,
        upstream,
    )


def summary(before: str, after: str) -> str:
    """The changed words, short enough for a row of the ledger."""
    old, new = split_lines(to_lf(before)), split_lines(to_lf(after))
    origins = line_origins(old, new)
    kept = set(origins)
    removed = "".join(line for index, line in enumerate(old) if index not in kept).split()
    added = "".join(new[index] for index, origin in enumerate(origins) if origin is None).split()
    same = next((i for i, (a, b) in enumerate(zip(removed, added, strict=False)) if a != b), 0)
    start = same - 6 if same > 12 else 0
    if removed and added:
        return f"{_excerpt(removed, start)} → {_excerpt(added, start)}"
    if removed or added:
        return f"{'added' if added else 'removed'} {_excerpt(added or removed, 0)}"
    return "blank lines"


def _excerpt(words: list[str], start: int) -> str:
    text = " ".join(words[start:])
    return f'"{"…" if start else ""}{text[:_EXCERPT]}{"…" if len(text) > _EXCERPT else ""}"'


def _earlier_content(draft: Draft) -> bytes | None:
    """The file as it was before a change by hand, from git or else from a snapshot.

    Git comes first: with no stamp in the file, an upgrade may have outdated the snapshot.
    """
    record, live = draft.record, draft.live
    if (committed := _committed(live)) is not None:
        return committed
    saved = [e for e in record.ledger.of(Event.UPSTREAM, live.name) if e not in record.new_entries]
    if (
        not saved
        or draft.plan.needs_writing
        or draft.skill.version not in (None, saved[-1].version)
    ):
        return None
    return record.content_of(saved[-1])


def _committed(live: LiveFile) -> bytes | None:
    """The file as git has it, if that differs from the live one."""
    path = real_path(live.path)
    data = ask_git(path.parent, "cat-file", "blob", f"HEAD:./{path.name}")
    return data if data is not None and data.splitlines() != live.data.splitlines() else None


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
