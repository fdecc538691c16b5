"""What goes into a match, and what comes out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from hatch_skill_overlay.lessons.engine.entry import SkillText, SourceLine

Verdict = Literal["duplicate", "amendment", "new"]
Method = Literal["embedding", "bm25"]

AMENDMENT_FROM = 0.7
DUPLICATE_ABOVE = 0.95


@dataclass(frozen=True)
class Sentence:
    """A sentence of the note, beside the skill's closest line."""

    text: str
    is_covered: bool
    """It adds nothing to the skill."""
    contradicts: bool
    """It is a copy of the line, but negated or with another number or flag."""
    line: SourceLine | None
    score: float
    """How much of the sentence the skill says, from 0 to 1."""
    is_copy: bool = False


@dataclass(frozen=True)
class Candidate:
    entry: SkillText
    similarity: float
    evidence: tuple[Sentence, ...]
    passages: tuple[SourceLine, ...]
    """The places that come closest to the note, each with the lines around it."""


@dataclass(frozen=True)
class Match:
    verdict: Verdict
    similarity: float
    sentences: tuple[Sentence, ...]
    """The evidence of the best candidate."""
    candidates: tuple[Candidate, ...]
    """Best first, whatever the verdict. Empty only if the library is."""


def verdict_at(similarity: float) -> Verdict:
    if similarity > DUPLICATE_ABOVE:
        return "duplicate"
    return "amendment" if similarity >= AMENDMENT_FROM else "new"
