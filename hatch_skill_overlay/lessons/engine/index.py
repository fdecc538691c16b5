"""The words of every skill in a library, and BM25 over them."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hatch_skill_overlay.lessons.engine.cache import Cache, key_of
from hatch_skill_overlay.lessons.engine.entry import SkillText
from hatch_skill_overlay.lessons.engine.passages import Passage, read_passages, summary
from hatch_skill_overlay.lessons.engine.progress import with_progress

_K1, _B = 1.2, 0.75
_USUAL_LENGTH = 600
"""The terms of a usual skill. BM25 takes the library's mean, but a score must not depend on it."""


@dataclass(frozen=True, eq=False)
class IndexedSkill:
    """A skill with its words, as strings: searching those is quicker than loading a table."""

    entry: SkillText
    summary: str
    forms: str
    terms: str
    length: int
    cache: Cache

    @cached_property
    def passages(self) -> list[Passage]:
        """The skill's passages.

        They take the most room, so they are cached only once a note comes close to the skill.
        """
        key = key_of("passages", self.entry.text)
        if stored := self.cache.read([key]):
            return [Passage(*fields) for fields in json.loads(stored[key])]
        passages = read_passages(self.entry.texts)
        self.cache.write({key: json.dumps(passages).encode()})
        return passages

    @property
    def doublings(self) -> float:
        """How often the usual length doubles to its own. With each, more matches by chance."""
        return math.log2(max(self.length / _USUAL_LENGTH, 1))

    def saturation(self, term: str) -> float:
        """BM25's measure of how much the skill dwells on a term, from 0 to 1."""
        count = self.terms.count(f" {term} ")
        return count / (count + _K1 * (1 - _B + _B * self.length / _USUAL_LENGTH))


def index_skills(entries: Sequence[SkillText], cache: Cache) -> list[IndexedSkill]:
    keys = [key_of("words", entry.name, entry.text) for entry in entries]
    stored = cache.read(keys)
    missing = {key: entry for key, entry in zip(keys, entries, strict=True) if key not in stored}
    for key, entry in with_progress(missing.items(), len(missing), "Indexing skills"):
        stored[key] = _serialized_words(entry)
    cache.write({key: stored[key] for key in missing})
    # Each is let go as it is decoded, so that the library is never in memory twice.
    words = {key: [each.decode() for each in stored.pop(key).split(b"\n")] for key in set(keys)}
    return [_indexed(entry, words[key], cache) for key, entry in zip(keys, entries, strict=True)]


def bm25(terms: set[str], skills: Sequence[IndexedSkill]) -> dict[IndexedSkill, float]:
    scores = [0.0] * len(skills)
    for term in sorted(terms):
        saturations = [skill.saturation(term) for skill in skills]
        holders = len(skills) - saturations.count(0)
        weight = math.log(1 + (len(skills) - holders + 0.5) / (holders + 0.5))
        scores = [score + weight * part for score, part in zip(scores, saturations, strict=True)]
    return dict(zip(skills, scores, strict=True))


def _serialized_words(entry: SkillText) -> bytes:
    lines = entry.texts
    passages = read_passages(lines)
    forms = " ".join(passage.forms for passage in passages)
    terms = " ".join(passage.terms for passage in passages if passage.terms)
    parts = (summary(entry.name, lines), f" {forms} ", f" {terms} ")
    return "\n".join(parts).encode(errors="replace")


def _indexed(entry: SkillText, words: Sequence[str], cache: Cache) -> IndexedSkill:
    about, forms, terms = words
    return IndexedSkill(entry, about, forms, terms, terms.count(" ") - 1, cache)
