"""Give each failed edit its likeliest place: a file of the skill, and a line as you see it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.edits import Clash, Status, line_origins, replay_edit
from hatch_skill_overlay.edits.likeliest import LIKELY, resemblance
from hatch_skill_overlay.edits.merge import clashes_in
from hatch_skill_overlay.edits.replay import EditResult

_CLEARLY_ALIKE = 0.6


class Texts(NamedTuple):
    edited: str
    """Upstream with the edits that apply."""
    finished: str
    """With our stamp and your overlays too."""


def with_places(result: EditResult, planned: Mapping[str, Texts]) -> EditResult:
    """The result with its clashes placed. `planned` has the skill's text files, by name."""
    edit = result.edit
    if result.status is Status.APPLIED or edit.texts is None:
        return result
    own = planned.get(edit.file, Texts("", ""))
    again = replay_edit(*edit.texts, own.edited, edit.file)
    clashes = [_in_file(clash, edit.file, own) for clash in again.clashes or result.clashes]
    if (proposal := again.proposal or again.text) not in (None, own.edited) and own.edited:
        texts = (own.edited, proposal or "")
        return replace(result, status=Status.CONFLICT, clashes=tuple(clashes), proposal=texts)
    lost = [clash for clash in clashes if _likeness(clash, clash.theirs) < LIKELY]
    suffix = PurePosixPath(edit.file).suffix.lower()
    others = {n: t for n, t in planned.items() if n != edit.file and n.lower().endswith(suffix)}
    for clash in lost:
        scores = {name: _likeness(clash, texts.edited) for name, texts in others.items()}
        best = max(scores, key=scores.__getitem__, default=None)
        if best and scores[best] >= _CLEARLY_ALIKE:
            for there in clashes_in(*edit.texts, others[best].edited, best):
                if there.theirs and (there.base, there.yours) == (clash.base, clash.yours):
                    clashes[clashes.index(clash)] = _in_file(there, best, others[best])
                    break
    is_here = any(clash.file == edit.file for clash in clashes)
    return replace(
        result, status=result.status if is_here else Status.STALE, clashes=tuple(clashes)
    )


def _likeness(clash: Clash, text: str) -> float:
    return resemblance(clash.base.splitlines(), text.splitlines())


def _in_file(clash: Clash, name: str, texts: Texts) -> Clash:
    if clash.line is None:
        return clash
    origins = line_origins(split_lines(texts.edited), split_lines(texts.finished))
    line = origins.index(clash.line - 1) + 1 if clash.line - 1 in origins else clash.line
    return replace(clash, file=name, line=line)
