"""Everything that is measured of a note against one skill, before any threshold is applied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from heapq import nlargest

from hatch_skill_overlay.lessons.engine.by_words import Closeness, WordOverlap, weighted_mean
from hatch_skill_overlay.lessons.engine.conflicts import has_new_literal, has_other_quantity
from hatch_skill_overlay.lessons.engine.copies import find_copy
from hatch_skill_overlay.lessons.engine.entry import SkillText, SourceLine
from hatch_skill_overlay.lessons.engine.index import IndexedSkill
from hatch_skill_overlay.lessons.engine.note import Statement
from hatch_skill_overlay.lessons.engine.passages import Passage
from hatch_skill_overlay.lessons.engine.words import asserted, content_words

_CHANCE_PER_DOUBLING = 0.05
_PASSAGES_CHECKED = 40
_PASSAGES_SHOWN = 3
_SHORTEST_CONTRADICTION = 3
_SIGNIFICANT_COPY_WORDS = 6
"""A copy with fewer content words may be chance, and says that much less about the subject."""


@dataclass(frozen=True)
class Finding:
    statement: Statement
    line: SourceLine | None
    said: float
    """The share of the statement that one place in the skill has, or has other words for."""
    unknown: float
    """One for each rare word with nothing like it in the closest passages, less for others."""
    is_copy: bool = False
    is_near_copy: bool = False
    differs: bool = False
    """It differs in a way that rules out a duplicate, however alike the rest is."""
    contradicts: bool = False


@dataclass(frozen=True)
class Comparison:
    entry: SkillText
    relevance: float
    sentences: tuple[Finding, ...]
    passages: tuple[SourceLine, ...]
    runner_up: float = 0.0
    """The highest relevance of any other skill."""

    @property
    def is_copy(self) -> bool:
        return all(finding.is_copy for finding in self.sentences)


def examine(
    statements: Sequence[Statement], skill: IndexedSkill, closeness: Closeness
) -> Comparison:
    sentences = tuple(
        _examine(statement, skill, alignment)
        for statement, alignment in zip(statements, closeness.alignments, strict=True)
    )
    copied = sum(
        len(finding.statement.content)
        for finding in sentences
        if finding.is_copy or finding.is_near_copy
    )
    size = max(sum(len(statement.content) for statement in statements), _SIGNIFICANT_COPY_WORDS)
    relevance = closeness.relevance + (1 - closeness.relevance) * (copied / size) ** 2
    return Comparison(skill.entry, relevance, sentences, _covering(skill, closeness.alignments))


def mark_altered_copies(found: Sequence[Comparison]) -> list[Comparison]:
    """The comparisons, with each near copy of one skill's sentence marked as differing in all.

    What is one skill's sentence with a change is no other skill's sentence in other words.
    """
    altered = {each.statement for skill in found for each in skill.sentences if each.is_near_copy}

    def marked(finding: Finding) -> Finding:
        is_altered = finding.statement in altered and not finding.is_copy
        return replace(finding, differs=True) if is_altered else finding

    return [replace(skill, sentences=tuple(map(marked, skill.sentences))) for skill in found]


def _examine(statement: Statement, skill: IndexedSkill, alignment: WordOverlap) -> Finding:
    rarities, matches, support, _ = alignment
    said = _share_said(statement, skill, alignment)
    passages = skill.passages
    unknown = sum(rarity**2 * (1 - match) for rarity, match in zip(rarities, matches, strict=True))
    if copy := find_copy(statement, skill):
        line = _line_of(passages[copy.passage], statement, skill.entry)
        if copy.change == "none":
            return Finding(statement, line, 1.0, 0.0, is_copy=True)
        is_telling = len(statement.content) >= _SHORTEST_CONTRADICTION
        is_asserted = not passages[copy.passage].is_warned_of
        contradicts = copy.change == "meaning" and is_telling and is_asserted
        return Finding(
            statement,
            line,
            said,
            unknown,
            is_near_copy=True,
            differs=True,
            contradicts=contradicts,
        )
    held = (index for index, share in enumerate(support) if share > 0)
    closest = nlargest(_PASSAGES_CHECKED, held, key=support.__getitem__)
    if not closest:
        return Finding(statement, None, said, unknown, differs=True)
    differs = any(
        has(statement, passages, closest) for has in (has_new_literal, has_other_quantity)
    )
    line = _line_of(passages[closest[0]], statement, skill.entry)
    return Finding(statement, line, said, unknown, differs=differs)


def _share_said(statement: Statement, skill: IndexedSkill, alignment: WordOverlap) -> float:
    # A familiar occasion must not vouch for what the sentence says to do on it.
    main = set(asserted(statement.words)).intersection(statement.content) or statement.content
    pairs = zip(statement.content, alignment.rarities, strict=True)
    known = weighted_mean(alignment.matches, [rarity * (word in main) for word, rarity in pairs])
    return max(min(alignment.said, known) - _CHANCE_PER_DOUBLING * skill.doublings, 0.0)


def _line_of(passage: Passage, statement: Statement, entry: SkillText) -> SourceLine:
    """The passage's first line or, in code, the one that shares most with the statement."""
    terms = {word.term for word in statement.content}
    return max(
        entry.lines[passage.line : passage.line + passage.text.count("\n") + 1],
        key=lambda line: len(terms & {word.term for word in content_words(line.text)}),
    )


def _covering(skill: IndexedSkill, alignments: Sequence[WordOverlap]) -> tuple[SourceLine, ...]:
    """The closest passages to each statement, best first, each between its neighbours."""
    passages, lines = skill.passages, skill.entry.lines
    closest = {
        index: each.support[index]
        for each in alignments
        for index in nlargest(_PASSAGES_SHOWN, range(len(passages)), key=each.support.__getitem__)
    }
    found, shown = [], set[int]()
    for index in sorted(filter(closest.get, closest), key=closest.__getitem__, reverse=True):
        if passages[index].line not in shown:
            first, last = passages[max(index - 1, 0)], passages[min(index + 1, len(passages) - 1)]
            around = range(first.line, last.line + last.text.count("\n") + 1)
            # A passage is quoted from one file.
            own = [n for n in around if lines[n].path == lines[passages[index].line].path]
            found.append(lines[own[0]]._replace(text="".join(lines[n].text for n in own)))
            shown.update(own)
    return tuple(found)
