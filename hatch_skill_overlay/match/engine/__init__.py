"""Does a library of skills say this already? docs/matching.md explains how that is decided."""

from hatch_skill_overlay.match.engine.entry import Entry, SourceLine
from hatch_skill_overlay.match.engine.matcher import Matcher, open_matcher
from hatch_skill_overlay.match.engine.records import (
    Candidate,
    Match,
    Sentence,
    Verdict,
)
from hatch_skill_overlay.match.engine.sentences import split_sentences

__all__ = [
    "Candidate",
    "Entry",
    "Match",
    "Matcher",
    "Sentence",
    "SourceLine",
    "Verdict",
    "open_matcher",
    "split_sentences",
]
