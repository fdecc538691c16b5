"""Does a library of skills say this already? docs/lessons.md explains how that is decided."""

from hatch_skill_overlay.lessons.engine.entry import SkillText, SourceLine
from hatch_skill_overlay.lessons.engine.matcher import Matcher, open_matcher
from hatch_skill_overlay.lessons.engine.records import Candidate, Match, Sentence, Verdict
from hatch_skill_overlay.lessons.engine.sentences import split_sentences

__all__ = [
    "Candidate",
    "Match",
    "Matcher",
    "Sentence",
    "SkillText",
    "SourceLine",
    "Verdict",
    "open_matcher",
    "split_sentences",
]
