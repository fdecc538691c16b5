"""What waits for the user's word, each with its texts and the commands that settle it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import decode, split_lines, to_lf
from hatch_skill_overlay.edits.diff import diff, lines_of
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import EditResult
from hatch_skill_overlay.installed.seen import Unsettled
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.overlay.parse import Anchor, Overlay

ACCEPT, EDIT, DROP = "accept", "edit", "drop"
LOST_ANCHORS = (
    "overlay.anchor-vague",
    "overlay.anchor-missing",
    "overlay.anchor-unsure",
    "overlay.anchor-ambiguous",
)


@dataclass(frozen=True)
class Decision:
    kind: str
    """`proposal`, `conflict`, `change`, `rename` or `anchor`."""
    skill: str
    id: str
    question: str
    path: Path | None = None
    line: int | None = None
    texts: Mapping[str, str] = field(default_factory=dict)
    """Those of `base`, `yours`, `theirs`, `proposal` and `nearby` that it has."""
    commands: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each answer, the arguments of the command that gives it."""


def decisions_in(plan: SkillPlan) -> Iterator[Decision]:
    yield from (
        decision_about(each, plan) for each in plan.edits if each.status is not Status.APPLIED
    )
    yield from (_of_change(each, plan) for each in plan.unsettled)
    lost = {(each.path, each.line): each for each in plan.diagnostics if each.id in LOST_ANCHORS}
    for overlay in plan.overlays.every:
        for anchor in overlay.anchors:
            if found := lost.get((overlay.path, anchor.line)):
                question = "\n".join(filter(None, (found.message, found.hint)))
                yield replace(lost_anchor(overlay, anchor, plan), question=question)


def lost_anchor(overlay: Overlay, anchor: Anchor, plan: SkillPlan) -> Decision:
    name, words = plan.skill.name_to_type, f"{anchor.side}: {anchor.target}"
    edit = ("edit", FOR_ALL if overlay.is_for_all else name, "--overlay", "--scope", overlay.layer)
    question = f"Your '{words}' finds no section, so it does nothing."
    return Decision("anchor", name, words, question, overlay.path, anchor.line, {}, {EDIT: edit})


def decision_about(result: EditResult, plan: SkillPlan) -> Decision:
    edit, name, place = result.edit, plan.skill.name_to_type, result.place
    redo = ("edit", name, "--redo", edit.id)
    commands = {EDIT: redo, DROP: ("revert", name, edit.id)}
    texts = {
        "base": _joined((each.was_under, each.base) for each in result.clashes),
        "yours": _joined((each.was_under, each.yours) for each in result.clashes),
        "theirs": _joined((each.now_under, each.theirs) for each in result.clashes),
    }
    if result.proposal:
        now_under = next((each.now_under for each in result.clashes), "")
        old, new = _changed_lines(*result.proposal)
        texts |= {"theirs": _joined([(now_under, old)]), "proposal": _joined([(now_under, new)])}
        if (
            edit.texts
            and not now_under
            and set(old.splitlines()) <= set(edit.texts[0].splitlines())
        ):
            texts["nearby"] = _nearest_change(edit.texts[0], *result.proposal)
        commands = {ACCEPT: (*redo, "--mine"), **commands}
    why = "upstream changed its context" if result.proposal else "it no longer fits"
    return Decision(
        "proposal" if result.proposal else "conflict",
        name,
        edit.id,
        f"Edit {edit.id} ({edit.why}) is not in the skill, since {why}.",
        plan.skill.path_of((place and place.file) or edit.file),
        place.line if place else None,
        texts,
        commands,
    )


def _of_change(change: Unsettled, plan: SkillPlan) -> Decision:
    name = plan.skill.name_to_type
    old, new = _changed_lines(decode(change.before or b""), decode(change.after))
    return Decision(
        "change",
        name,
        change.id,
        f"Is this change of {change.date} yours? Accept it if so, and drop it if it is upstream's.",
        plan.skill.path_of(change.file),
        texts={"base": old, "yours": new},
        commands={
            ACCEPT: ("edit", name, "--capture", "--change", change.id),
            DROP: ("revert", name, change.id),
        },
    )


def _changed_lines(before: str, after: str) -> tuple[str, str]:
    """The lines that differ, on each side. An addition comes with the line that it follows."""
    old, new = (split_lines(to_lf(text)) for text in (before, after))
    parts = []
    for start, stop, new_start, new_stop in diff(old, new):
        filled = (at for at in range(start - 1, -1, -1) if old[at].strip())
        lead = start - next(filled, start) if start == stop else 0
        own = (old[start - lead : stop], [*old[start - lead : start], *new[new_start:new_stop]])
        parts.append(["".join(lines).strip("\n") for lines in own])
    return "\n...\n".join(each[0] for each in parts), "\n...\n".join(each[1] for each in parts)


def _nearest_change(base: str, theirs: str, proposal: str) -> str:
    """What upstream has changed nearest to the edit, whose own lines it has left as they were."""
    old, now, then = map(lines_of, (base, theirs, proposal))
    at = diff(now, then)[0].start
    hunks = sorted(diff(old, now), key=lambda hunk: max(hunk.new_start - at, at - hunk.new_stop))
    return "\n".join(
        f"{sign} {line}"
        for start, stop, new_start, new_stop in hunks[:1]
        for sign, lines in (("-", old[start:stop]), ("+", now[new_start:new_stop]))
        for line in lines
    )


def _joined(parts: Iterable[tuple[str, str]]) -> str:
    """The excerpts, each below what governs it if that has changed."""
    return "\n...\n".join(f"[{under}]\n{text}" if under else text for under, text in parts)
