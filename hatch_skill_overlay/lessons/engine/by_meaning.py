"""How close a note is to a skill, by the embedding model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from hatch_skill_overlay.lessons.engine.by_words import (
    PASSAGES_CONSULTED,
    Closeness,
    WordOverlap,
    weighted_mean,
)
from hatch_skill_overlay.lessons.engine.cache import Cache
from hatch_skill_overlay.lessons.engine.encoder import Encoder, Vectors, unit
from hatch_skill_overlay.lessons.engine.index import IndexedSkill
from hatch_skill_overlay.lessons.engine.note import Statement
from hatch_skill_overlay.lessons.engine.vectors import SkillVectors, embed_skill, embed_summaries

_SKILLS_IN_MEMORY = 32
_CHANCE_PER_DOUBLING = 0.015


class LibraryMeaning:
    """A library's embeddings: every summary, and a skill's passages once a note comes close."""

    def __init__(self, skills: Sequence[IndexedSkill], encoder: Encoder, cache: Cache) -> None:
        self.encoder = encoder
        summaries = embed_summaries([skill.summary for skill in skills], encoder, cache)
        self.summaries = dict(zip(skills, summaries, strict=True))
        self.vectors: Callable[[IndexedSkill], SkillVectors] = lru_cache(_SKILLS_IN_MEMORY)(
            lambda skill: embed_skill(skill.entry.name, skill.passages, encoder, cache)
        )

    def read(self, statements: Sequence[Statement]) -> NoteMeaning:
        return NoteMeaning(statements, self)


class NoteMeaning:
    def __init__(self, statements: Sequence[Statement], library: LibraryMeaning) -> None:
        encoder = library.encoder
        self._library = library
        self._terms = [[word.term for word in each.content] for each in statements]
        self._vectors = [encoder.embed(each.plain, each.content) for each in statements]
        self._rarities = [[encoder.rarity(word) for word in each.content] for each in statements]
        self._whole: Vectors = (
            self._vectors[0][0]
            if len(statements) == 1
            else encoder.embed(" ".join(each.plain for each in statements), ())[0]
        )

    def to_summary(self, skill: IndexedSkill) -> float:
        return float(self._library.summaries[skill] @ self._whole)

    def closeness(self, skill: IndexedSkill) -> Closeness:
        vectors = self._library.vectors(skill)
        saturations = [[skill.saturation(term) for term in terms] for terms in self._terms]
        alignments = [
            _align(*each, vectors)
            for each in zip(self._vectors, self._rarities, saturations, strict=True)
        ]
        rarities = [rarity for each in alignments for rarity in each.rarities]
        padded = np.pad(vectors.passages, ((1, 1), (0, 0)))
        windows = unit(padded[:-2] + padded[1:-1] + padded[2:])
        signs = (
            self.to_summary(skill),
            float((windows @ self._whole).max(initial=0)),
            max(max(each.support, default=0.0) for each in alignments),
            weighted_mean([match for each in alignments for match in each.matches], rarities),
            weighted_mean([part for each in saturations for part in each], rarities),
        )
        relevance = sum(signs) / len(signs) - _CHANCE_PER_DOUBLING * skill.doublings
        return Closeness(max(relevance, 0.0), alignments)


def _align(
    statement: Vectors, rarities: list[float], saturations: list[float], skill: SkillVectors
) -> WordOverlap:
    cosines = statement[1:] @ skill.words.T
    edges = np.array(skill.first_words)
    has_words = edges[:-1] < edges[1:]
    by_passage = np.zeros((len(rarities), len(has_words)))
    if has_words.any():
        by_passage[:, has_words] = np.maximum.reduceat(cosines, edges[:-1][has_words], axis=1)
    by_words = np.array(rarities) @ by_passage / (sum(rarities) or 1)
    support = (by_words + skill.passages @ statement[0]) / 2
    closest = np.argsort(-support, kind="stable")[:PASSAGES_CONSULTED]
    matches = by_passage[:, closest].max(axis=1, initial=0)
    padded = np.pad(by_passage, ((0, 0), (1, 1)))
    by_window = np.maximum.reduce([padded[:, :-2], by_passage, padded[:, 2:]])
    specific = np.array(rarities) * (1 - np.array(saturations))
    said = float((specific @ by_window).max(initial=0) / (specific.sum() or 1))
    return WordOverlap(
        rarities, matches.clip(0, 1).tolist(), support.clip(0, 1).tolist(), min(said, 1.0)
    )
