"""Tell whether a library of skills already says what a note says.

Full-text search and the model pick a few skills. The note is new unless one of them is about its
subject, and a duplicate only if that skill's body says each sentence, apart from an opening story.
"""

from __future__ import annotations

import math
import re
import sqlite3
import weakref
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache
from heapq import nlargest
from typing import Literal

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.lessons.embedding import Model, NoModelError, load_model
from hatch_skill_overlay.lessons.library import Library, LibrarySkill, SourceLine, is_meta
from hatch_skill_overlay.lessons.sentences import (
    FUNCTION_WORDS,
    NOT,
    Passage,
    code_lines,
    is_story,
    keywords,
    read_note,
    read_passages,
)

Verdict = Literal["duplicate", "amendment", "new"]

_USUAL_PASSAGES = 100
"""The length of a usual skill. A longer one has more words and passages that match by chance."""
_FEWEST_KEYWORDS = 3
"""Fewer keywords than this stand together somewhere in any skill."""
_RELEVANT = {"bm25": 0.19, "embedding": 0.375}
"""From this relevance on, a note is about a skill's subject."""
_COVERED = {"bm25": 0.75, "embedding": 0.59}
"""From this score on, a passage says a sentence."""
_LONG_NOTE_WORDS = 20
_COVERED_IN_LONG_NOTE = 0.4
"""The sentences of a long note leave their subject to each other, and so score lower."""
_MOST_NOVELTY = 12
"""How many letters past the third a covered sentence may have in words that the body lacks."""


@dataclass(frozen=True)
class Evidence:
    """A sentence of the note, beside the closest line of a skill."""

    text: str
    line: SourceLine | None = None
    score: float = 0.0
    """How close the line is to the sentence, from 0 to 1."""
    is_covered: bool = False
    """Whether the skill already says the sentence, in any words."""
    is_copy: bool = False
    is_near_copy: bool = False
    """Whether the line has two thirds of the sentence's words, in the same order."""
    contradicts: bool = False
    """Whether the sentence is the line's own, but negated or with another number or flag."""


@dataclass(frozen=True)
class Candidate:
    """One of the skills that come closest to a note."""

    skill: LibrarySkill
    similarity: float
    evidence: tuple[Evidence, ...]
    passages: tuple[SourceLine, ...]
    """The skill's closest passages, each with the text around it."""


@dataclass(frozen=True)
class Match:
    """The result of comparing a note with a library."""

    note: str
    sentences: tuple[Evidence, ...]
    """The evidence of the best candidate."""
    candidates: tuple[Candidate, ...]
    """The three closest skills, best first, whatever the verdict."""

    @property
    def similarity(self) -> float:
        """The note's similarity to the closest skill, or 0 if there is none."""
        return self.candidates[0].similarity if self.candidates else 0.0

    @property
    def verdict(self) -> Verdict:
        """Whether the note repeats a skill, amends one or is new, going by its similarity."""
        if self.similarity > 0.95:
            return "duplicate"
        return "amendment" if self.similarity >= 0.7 else "new"

    @property
    def target(self) -> LibrarySkill | None:
        """The skill that the note belongs to, unless the note is new."""
        return None if self.verdict == "new" else self.candidates[0].skill

    @property
    def additions(self) -> list[Evidence]:
        """The sentences that the target seems to lack."""
        uncovered = [each for each in self.sentences if not each.is_covered]
        return [] if self.verdict == "duplicate" else uncovered


class Matcher:
    """Compares notes with the skills of a library, apart from its meta skills."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.diagnostics = library.diagnostics
        self._model: Model | None = None
        try:
            self._model = load_model()
        except NoModelError as problem:
            self.diagnostics += problem.diagnostics
        self.method = "embedding" if self._model else "bm25"
        self._skills = [skill for skill in library.skills if not is_meta(skill.text)]
        self._summaries = _Index([skill.summary for skill in self._skills], self._model)
        self._texts = _Index([f"{skill.summary} " * 5 + skill.text for skill in self._skills], None)
        self._indexed = cache(lambda skill: _IndexedSkill(skill, self._model))

    def match(self, note: str, only: LibrarySkill | None = None) -> Match:
        """Compare the note with the library, or with `only` one skill."""
        sentences = read_note(note)
        if not any(sentence.words for sentence in sentences):
            hint = "Say what you learned, in one or more sentences."
            raise SkillOverlayError(error("match.input", "the note is empty", hint=hint))
        ranked = []
        for skill, bm25 in ({only: 0.0} if only else self._shortlist(sentences)).items():
            relevance, candidate = self._indexed(skill).compare(sentences, self.method)
            # BM25 depends on the rest of the library, so it has a say in the order alone.
            ranked.append((candidate.similarity == 1, relevance + 0.15 * bm25, candidate))
        candidates: list[Candidate] = []
        for *_, candidate in nlargest(3, ranked, key=lambda entry: entry[:2]):
            # The skill that is most about the subject decides. Any other is at best as similar.
            similarity = min(each.similarity for each in (candidate, *candidates))
            candidates.append(replace(candidate, similarity=similarity))
        unmatched = tuple(Evidence(sentence.text) for sentence in sentences)
        evidence = candidates[0].evidence if candidates else unmatched
        return Match(note, evidence, tuple(candidates))

    def _shortlist(self, sentences: Sequence[Passage]) -> dict[LibrarySkill, float]:
        """Return the skills worth reading closely, each with its share of the best BM25 score."""
        text = " ".join(sentence.text for sentence in sentences)
        bm25 = self._texts.search(keywords(text))
        quoted = self._texts.search(sentence.text for sentence in sentences)
        rows = nlargest(5, range(len(self._skills)), key=bm25.__getitem__)
        rows += (row for row, _ in quoted.most_common(2))
        rows += (row for row, _ in self._summaries.scores(text).most_common(4))
        return {self._skills[row]: bm25[row] / max(bm25.values(), default=1) for row in rows}


class _Index:
    """Texts in an FTS5 table in memory, where words match by their stems."""

    def __init__(self, texts: Sequence[str], model: Model | None) -> None:
        self._texts, self._model = tuple(texts), model
        self._database = database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, database.close)  # Any thread may collect the garbage.
        try:
            database.execute("CREATE VIRTUAL TABLE fts USING fts5(t, tokenize=porter, content='')")
        except sqlite3.OperationalError as problem:
            message = f"matching needs SQLite's FTS5, which this Python lacks ({problem})"
            hint = "Install this tool with another Python, such as python.org's or uv's."
            raise SkillOverlayError(error("match.no-fts5", message, hint=hint)) from None
        database.executemany("INSERT INTO fts (rowid, t) VALUES (?, ?)", enumerate(texts))

    def search(self, phrases: Iterable[str]) -> Counter[int]:
        """Return the BM25 score of each text that has one of the phrases."""
        quoted = ('"' + re.sub(r"\W+", " ", phrase) + '"' for phrase in phrases)
        query = "SELECT rowid, -bm25(fts) FROM fts WHERE fts MATCH ?"
        return Counter(dict(self._database.execute(query, (" OR ".join(quoted) or '""',))))

    def scores(self, note: str) -> Counter[int]:
        """Return how close each text is to the note, from 0 to 1, by keywords and by meaning."""
        words = keywords(note) or note.split()
        counts = Counter(row for word in words for row in self.search([word]))
        # Among equals, the shortest text comes first.
        rows = sorted(counts, key=lambda row: len(self._texts[row]))
        scores = {row: counts[row] / max(len(words), _FEWEST_KEYWORDS) for row in rows}
        if self._model and self._texts:
            cosines = enumerate(self._model.cosines(note, self._texts))
            scores = {row: 0.77 * cosine + 0.23 * scores.get(row, 0) for row, cosine in cosines}
        return +Counter(scores)

    def joint_cosine(self, note: str, rows: Sequence[int]) -> float:
        """Return how close these texts together are to the note in meaning, or 0 if unknown."""
        return self._model.cosines(note, self._texts, rows)[0] if self._model and rows else 0


class _IndexedSkill:
    """A skill whose body is cut into passages, so that a note can be compared with each."""

    def __init__(self, skill: LibrarySkill, model: Model | None) -> None:
        self._skill = skill
        self._passages = read_passages([line.text for line in skill.lines])
        self._body = _Index([passage.text for passage in self._passages], model)
        self._summary = _Index([skill.summary], model)

    def compare(self, sentences: Sequence[Passage], method: str) -> tuple[float, Candidate]:
        """Return the skill's relevance to the note, and the skill as a candidate for the note."""
        note = " ".join(sentence.text for sentence in sentences)
        relevance, evidence, closest = self._relevance(note), [], Counter[int]()
        for sentence in sentences:
            scores = self._body.scores(sentence.text)
            closest |= Counter(dict(scores.most_common(3)))
            evidence.append(self._evidence(sentence, scores))
            # Whoever copies a skill's sentences has that skill in mind.
            if evidence[-1].is_near_copy and len(keywords(sentence.text)) > 1:
                relevance += 0.5 / len(sentences)
        opening, advice = evidence[0], slice(None)
        is_far = opening.score < _COVERED[method] and not opening.is_near_copy
        if is_far and is_story(opening.text) and len(sentences) > 1:
            advice = slice(1, None)
        is_long = len(sentences[advice]) > 1 and len(note.split()) > _LONG_NOTE_WORDS
        # Beside a near copy, a sentence in other words is likely to be an addition.
        is_retold = is_long and not any(each.is_near_copy for each in evidence)
        least = _COVERED_IN_LONG_NOTE if is_retold else _COVERED[method]
        evidence = [
            each if each.score >= least else replace(each, is_covered=False) for each in evidence
        ]
        # Each verdict's range keeps clear of its limits, so that a rounded figure still shows it.
        score = min(each.score for each in evidence[advice])
        if all(each.is_copy for each in evidence):
            similarity = 1.0
        elif relevance < _RELEVANT[method]:
            similarity = 0.69 * relevance / _RELEVANT[method]
            evidence = [replace(each, is_covered=False, contradicts=False) for each in evidence]
        elif all(each.is_covered for each in evidence[advice]):
            similarity = 0.96 + 0.03 * score
        else:
            similarity = 0.7 + 0.24 * score
        passages = self._with_neighbours(row for row, _ in closest.most_common())
        return relevance, Candidate(self._skill, round(similarity, 3), tuple(evidence), passages)

    def _relevance(self, note: str) -> float:
        """Return how far the skill's summary, best passage and whole body are about the note."""
        words, length = keywords(note), len(self._passages) / _USUAL_PASSAGES
        counts = [len(self._body.search([word])) for word in words]
        body = sum(count / (count + 1 + 1.6 * length) for count in counts) / (len(words) or 1)
        passage = max(self._body.scores(note).values(), default=0)
        chance = 0.03 * math.log2(max(length, 1))
        meaning = 0.4 * self._body.joint_cosine(note, range(len(self._passages)))
        return max((self._summary.scores(note)[0] + passage + body) / 3 + meaning - chance, 0)

    def _evidence(self, sentence: Passage, scores: Counter[int]) -> Evidence:
        """Judge a sentence by the closest passages, however low its score is."""
        rows = [row for row, _ in scores.most_common(8)]
        is_copied_code = sentence.is_code and _framed(sentence.text) in _framed(self._skill.body)
        for passage in (self._passages[row] for row in rows):
            if is_copied_code or (sentence.words == passage.words and not sentence.is_code):
                line = self._skill.lines[passage.line]
                return Evidence(sentence.text, line, 1.0, True, is_copy=True, is_near_copy=True)
        # A heading names a subject, and says nothing about it.
        rows = [row for row in rows if not self._passages[row].is_heading]
        if not rows:
            return Evidence(sentence.text)
        passage, closest = self._passages[rows[0]], scores[rows[0]]
        # The closest passage may leave a part of the sentence to the second closest.
        score = (closest + (self._body.joint_cosine(sentence.text, rows[:2]) or closest)) / 2
        # Short words that the body lacks tend to be mere wording, and long words to be new terms.
        unknown = [word for word in keywords(sentence.text) if not self._body.search([word])]
        is_familiar = sum(len(word[3:]) for word in unknown) <= _MOST_NOVELTY
        found = Evidence(sentence.text, self._skill.lines[passage.line], score, is_familiar)
        return _check_differences(found, sentence, passage, self._skill.name)

    def _with_neighbours(self, rows: Iterable[int]) -> tuple[SourceLine, ...]:
        """Return each passage joined with the two passages around it, as far as one file goes."""
        lines, quotes, shown = self._skill.lines, [], set[int]()
        for row in rows:
            start, around = self._passages[row].line, self._passages[max(row - 1, 0) : row + 2]
            if start not in shown:
                numbers = range(around[0].line, around[-1].line + around[-1].text.count("\n") + 1)
                own = [number for number in numbers if lines[number].path == lines[start].path]
                quotes.append(lines[own[0]]._replace(text="".join(lines[n].text for n in own)))
                shown.update(own)
        return tuple(quotes)


def _framed(code: str) -> str:
    """Return the bare lines between line ends, so that `in` finds whole lines only."""
    return "\n".join(["", *code_lines(code), ""])


def _check_differences(found: Evidence, sentence: Passage, passage: Passage, name: str) -> Evidence:
    """Compare word by word: to the model, a negation or another flag hardly changes a sentence."""
    added, removed, has_swap = list[str](), list[str](), False
    opcodes = SequenceMatcher(None, passage.words, sentence.words).get_opcodes()
    for action, old_start, old_stop, new_start, new_stop in opcodes:
        if action != "equal":
            removed += passage.words[old_start:old_stop]
            added += sentence.words[new_start:new_stop]
            has_swap |= action == "replace"
    is_near_copy = 3 * len(added) <= len(sentence.words)
    added = [word for word in added if word not in FUNCTION_WORDS]
    removed = [word for word in removed if word not in FUNCTION_WORDS]
    adds_detail = not set(added) <= set(keywords(name))  # Naming the skill adds nothing.
    drops_detail = any(word == NOT or word in passage.literals for word in removed)
    differs = (
        sentence.is_code
        or not keywords(sentence.text)
        or (is_near_copy and (has_swap or adds_detail or drops_detail))
        or (NOT in sentence.words) != (NOT in passage.words)
        or not all(map(passage.has_literal, sentence.literals))
    )
    changed = [*added, *removed]
    swaps_value = bool(added and removed) and all(re.match(r"-|\d", word) for word in changed)
    # A fragment, or an item below "Never:", may be an example of a mistake.
    is_rule = passage.text.rstrip("*_").endswith((".", "!")) and not passage.is_below_negation
    contradicts = is_near_copy and (swaps_value or (changed == [NOT] and is_rule))
    is_covered = found.is_covered and not differs
    return replace(found, is_covered=is_covered, is_near_copy=is_near_copy, contradicts=contradicts)
