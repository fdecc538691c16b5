"""How close a note is to a skill, by the words that they share. This needs no model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import NamedTuple

from hatch_skill_overlay.lessons.engine.index import IndexedSkill
from hatch_skill_overlay.lessons.engine.note import Statement
from hatch_skill_overlay.lessons.engine.words import Word, content_words

PASSAGES_CONSULTED = 8
"""A word counts as known only from a sentence's closest passages: a long skill has every word."""

_LONG_WORD = 8
_CHANCE_PER_DOUBLING = 0.035


class WordOverlap(NamedTuple):
    """How the words of one statement match those of one skill."""

    rarities: list[float]
    matches: list[float]
    """For each content word, how well the skill's closest word matches it, from 0 to 1."""
    support: list[float]
    """For each passage, how much of the statement it holds, from 0 to 1."""
    said: float
    """How much of it, apart from the skill's subject, three passages in a row hold at most."""


class Closeness(NamedTuple):
    relevance: float
    """Whether the skill is about the note's subject, from 0 to 1."""
    alignments: list[WordOverlap]


@dataclass(frozen=True)
class NoteWords:
    statements: Sequence[Statement]

    def closeness(self, skill: IndexedSkill) -> Closeness:
        held = [set(passage.terms.split()) for passage in skill.passages]
        weights = {word.term: _rarity(word) for each in self.statements for word in each.content}
        described = {word.term for word in content_words(skill.summary)}
        windows = [set().union(*held[start : start + 3]) for start in range(len(held))]
        signs = (
            weighted_mean([skill.saturation(term) for term in weights], [*weights.values()]),
            max((_share(weights, window) for window in windows), default=0.0),
            _share(weights, described),
        )
        alignments = [_align(each, skill, held, windows) for each in self.statements]
        relevance = sum(signs) / len(signs) - _CHANCE_PER_DOUBLING * skill.doublings
        return Closeness(max(relevance, 0.0), alignments)


def weighted_mean(values: Sequence[float], weights: Sequence[float]) -> float:
    return sum(v * weight for v, weight in zip(values, weights, strict=True)) / (sum(weights) or 1)


def _align(
    statement: Statement, skill: IndexedSkill, held: Sequence[set[str]], windows: Sequence[set[str]]
) -> WordOverlap:
    weights = {word.term: _rarity(word) for word in statement.content}
    support = [_share(weights, terms) for terms in held]
    closest = nlargest(PASSAGES_CONSULTED, range(len(held)), key=support.__getitem__)
    known = set().union(*(held[index] for index in closest))
    specific = {term: weight * (1 - skill.saturation(term)) for term, weight in weights.items()}
    return WordOverlap(
        [_rarity(word) for word in statement.content],
        [float(word.term in known) for word in statement.content],
        support,
        max((_share(specific, window) for window in windows), default=0.0),
    )


def _share(weights: dict[str, float], terms: set[str]) -> float:
    return sum(weights[term] for term in sorted(terms & weights.keys())) / (
        sum(weights.values()) or 1
    )


def _rarity(word: Word) -> float:
    """How rare a word is, from 0 to 1. Without a vocabulary, longer words are taken as rarer."""
    return 1.0 if word.is_literal else min(1.0, len(word.term) / _LONG_WORD)
