"""Does a library of skills say this already?

1. BM25, the descriptions and copied phrases pick a few skills.
2. The most relevant one decides. The note is new unless that skill is close, or clearly leads.
3. Near copies are compared word by word. Only such a copy, negated or with another value, is
   flagged as a contradiction.
4. Any other sentence is a duplicate if three passages in a row hold most of it, and it has no other
   number, unit or command.

The similarity is these steps mapped onto the scale of the verdicts, and no cosine.
"""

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
