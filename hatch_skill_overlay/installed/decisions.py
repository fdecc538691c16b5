"""The questions that wait for the user, each with its texts and the commands that answer it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Literal

from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import decode, split_lines, text_or_none, to_lf
from hatch_skill_overlay.edits.diff import diff, kept, line_origins, lines_of
from hatch_skill_overlay.edits.likeliest import LIKELY, resemblance
from hatch_skill_overlay.edits.merge import clashes_in, replay_edit
from hatch_skill_overlay.edits.outcome import Clash, Status
from hatch_skill_overlay.edits.replay import EditResult
from hatch_skill_overlay.installed.evidence import LiveFile
from hatch_skill_overlay.installed.seen import Unsettled
from hatch_skill_overlay.installed.skill_plan import FilePlan, SkillPlan
from hatch_skill_overlay.overlay.parse import Anchor, Overlay

ACCEPT, EDIT, DROP = "accept", "edit", "drop"
_CLEARLY_ALIKE = 0.6
_COUNTERPARTS = {"base": "yours", "yours": "base", "theirs": "base", "proposal": "theirs"}


@dataclass(frozen=True)
class Decision:
    """One question for the user, such as whether to accept a proposed merge."""

    kind: Literal["proposal", "conflict", "change", "rename", "anchor", "tools"]
    skill: str
    id: str
    question: str
    path: Path | None = None
    line: int | None = None
    texts: Mapping[str, str] = field(default_factory=dict)
    """The texts to show, under the keys `base`, `yours`, `theirs`, `proposal` and `nearby`."""
    commands: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each possible answer, the arguments of the command that gives that answer."""

    @property
    def command_lines(self) -> dict[str, str]:
        """For each possible answer, the command that the user would type."""
        return {key: shlex.join(["skill-overlay", *words]) for key, words in self.commands.items()}

    def words_of(self, label: str) -> list[tuple[str, bool]]:
        """Return the words of one text, each with whether the text's counterpart lacks it."""
        return compared_words(self.texts[label], self.texts[_COUNTERPARTS.get(label, label)])


def compared_words(text: str, other: str) -> list[tuple[str, bool]]:
    """Split the text into words, signs and spaces, each with whether the other text lacks it."""
    words, others = (re.findall(r"\w+|.|\n", each) for each in (text, other))
    same = {index for index, _ in kept(words, others)}
    return [(word, not (index in same or word.isspace())) for index, word in enumerate(words)]


def decisions_in(plan: SkillPlan) -> Iterator[Decision]:
    """Yield a decision for each failed edit, unsettled change and lost anchor in the plan."""
    failed = (each for each in plan.edits if each.status is not Status.APPLIED)
    yield from (decision_about(each, plan) for each in failed)
    yield from (_decision_about_change(each, plan) for each in plan.unsettled)
    faults = (each for each in plan.diagnostics if each.anchor_status in ("LOST", "UNSURE"))
    lost = {(each.path, each.line): each for each in faults}
    for overlay in plan.overlays.every:
        for anchor in overlay.anchors:
            if found := lost.get((overlay.path, anchor.line)):
                question = "\n".join(filter(None, (found.message, found.hint)))
                yield replace(lost_anchor(overlay, anchor, plan), question=question)


def lost_anchor(overlay: Overlay, anchor: Anchor, plan: SkillPlan) -> Decision:
    """Return the decision for an overlay's anchor that finds no section."""
    name, words = plan.skill.name_to_type, f"{anchor.side}: {anchor.target}"
    edit = ("edit", FOR_ALL if overlay.is_for_all else name, "--overlay", "--scope", overlay.layer)
    question = f"Your '{words}' finds no section, so it does nothing."
    return Decision("anchor", name, words, question, overlay.path, anchor.line, {}, {EDIT: edit})


def decision_about(result: EditResult, plan: SkillPlan) -> Decision:
    """Return the decision for an edit that did not go in."""
    edit, name, place = result.edit, plan.skill.name_to_type, result.place
    redo = ("edit", name, "--redo", edit.id)
    commands = {EDIT: redo, DROP: ("revert", name, edit.id)}
    texts = {
        "base": _join_excerpts((each.was_under, each.base) for each in result.clashes),
        "yours": _join_excerpts((each.was_under, each.yours) for each in result.clashes),
        "theirs": _join_excerpts((each.now_under, each.theirs) for each in result.clashes),
    }
    if result.proposal:
        now_under = next((each.now_under for each in result.clashes), "")
        old, new = _changed_lines(*result.proposal)
        texts["theirs"] = _join_excerpts([(now_under, old)])
        texts["proposal"] = _join_excerpts([(now_under, new)])
        base = edit.texts[0] if edit.texts else ""
        if base and not now_under and set(old.splitlines()) <= set(base.splitlines()):
            texts["nearby"] = _nearest_change(base, *result.proposal)
        commands = {ACCEPT: (*redo, "--mine"), **commands}
    why = "the author changed the text around it" if result.proposal else "it no longer fits"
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


def with_likeliest_places(
    results: Sequence[EditResult], live: Mapping[str, LiveFile], planned: Sequence[FilePlan]
) -> tuple[EditResult, ...]:
    """Return the results, with the file and line where each failed edit most likely belongs."""
    if all(each.status is Status.APPLIED for each in results):
        return tuple(results)
    texts = ((file, text_or_none(file.upstream)) for file in live.values())
    files = {file.name: FilePlan(file, text.encode(), None) for file, text in texts if text}
    files |= {file.live.name: file for file in planned}
    return tuple(_with_likeliest_place(each, files) for each in results)


def _decision_about_change(change: Unsettled, plan: SkillPlan) -> Decision:
    """Return the question whether an unsettled change is the user's or upstream's."""
    name = plan.skill.name_to_type
    old, new = _changed_lines(decode(change.before or b""), decode(change.after))
    return Decision(
        "change",
        name,
        change.id,
        f"Did you make this change of {change.date}? If not, "
        "drop it, and it counts as the author's.",
        plan.skill.path_of(change.file),
        texts={"base": old, "yours": new},
        commands={
            ACCEPT: ("edit", name, "--capture", "--change", change.id),
            DROP: ("revert", name, change.id),
        },
    )


def _changed_lines(before: str, after: str) -> tuple[str, str]:
    """Return the changed lines before and after. An addition comes with the line above it."""
    old, new = (split_lines(to_lf(text)) for text in (before, after))
    parts = []
    for start, stop, new_start, new_stop in diff(old, new):
        filled = (at for at in range(start - 1, -1, -1) if old[at].strip())
        lead = start - next(filled, start) if start == stop else 0
        own = (old[start - lead : stop], [*old[start - lead : start], *new[new_start:new_stop]])
        parts.append(["".join(lines).strip("\n") for lines in own])
    return "\n...\n".join(each[0] for each in parts), "\n...\n".join(each[1] for each in parts)


def _nearest_change(base: str, theirs: str, proposal: str) -> str:
    """Return upstream's change that is nearest to the edit, as a short diff."""
    old, now, then = map(lines_of, (base, theirs, proposal))
    at = diff(now, then)[0].start
    hunks = sorted(diff(old, now), key=lambda hunk: max(hunk.new_start - at, at - hunk.new_stop))
    return "\n".join(
        f"{sign} {line}"
        for start, stop, new_start, new_stop in hunks[:1]
        for sign, lines in (("-", old[start:stop]), ("+", now[new_start:new_stop]))
        for line in lines
    )


def _join_excerpts(parts: Iterable[tuple[str, str]]) -> str:
    """Join the excerpts. Each comes below its heading or lead-in, if upstream changed that."""
    return "\n...\n".join(f"[{under}]\n{text}" if under else text for under, text in parts)


def _with_likeliest_place(result: EditResult, planned: Mapping[str, FilePlan]) -> EditResult:
    """Return one result with its clashes placed. `planned` has the skill's text files by name."""
    edit = result.edit
    if result.status is Status.APPLIED or edit.texts is None:
        return result
    own = planned.get(edit.file)
    edited = own.base if own else ""
    again = replay_edit(*edit.texts, edited, edit.file)
    clashes = [_placed_in_file(clash, own) for clash in again.clashes or result.clashes]
    if edited and (proposal := again.proposal or again.text) not in (None, edited):
        texts = (edited, proposal or "")
        return replace(result, status=Status.CONFLICT, clashes=tuple(clashes), proposal=texts)
    lost = [clash for clash in clashes if _resemblance_to_base(clash, clash.theirs) < LIKELY]
    suffix = PurePosixPath(edit.file).suffix.lower()
    others = {n: t for n, t in planned.items() if n != edit.file and n.lower().endswith(suffix)}
    for clash in lost:
        scores = {name: _resemblance_to_base(clash, file.base) for name, file in others.items()}
        best = max(scores, key=scores.__getitem__, default=None)
        if best and scores[best] >= _CLEARLY_ALIKE:
            for there in clashes_in(*edit.texts, others[best].base, best):
                if there.theirs and (there.base, there.yours) == (clash.base, clash.yours):
                    clashes[clashes.index(clash)] = _placed_in_file(there, others[best])
                    break
    is_here = any(clash.file == edit.file for clash in clashes)
    return replace(
        result, status=result.status if is_here else Status.STALE, clashes=tuple(clashes)
    )


def _resemblance_to_base(clash: Clash, text: str) -> float:
    return resemblance(clash.base.splitlines(), text.splitlines())


def _placed_in_file(clash: Clash, file: FilePlan | None) -> Clash:
    """Return the clash with its file's name, and its line as counted in the finished file."""
    if file is None or clash.line is None:
        return clash
    origins = line_origins(split_lines(file.base), split_lines(file.finished))
    line = origins.index(clash.line - 1) + 1 if clash.line - 1 in origins else clash.line
    return replace(clash, file=file.live.name, line=line)
