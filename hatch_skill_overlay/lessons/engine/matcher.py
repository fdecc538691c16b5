"""Judge a note against a library: shortlist a few skills cheaply, then read those closely."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    warning,
)
from hatch_skill_overlay.lessons.engine.by_words import NoteWords
from hatch_skill_overlay.lessons.engine.cache import Cache
from hatch_skill_overlay.lessons.engine.calibration import CALIBRATIONS, candidate_at, similarity_of
from hatch_skill_overlay.lessons.engine.copies import copied_share
from hatch_skill_overlay.lessons.engine.entry import SkillText
from hatch_skill_overlay.lessons.engine.findings import Comparison, examine, mark_altered_copies
from hatch_skill_overlay.lessons.engine.index import IndexedSkill, bm25, index_skills
from hatch_skill_overlay.lessons.engine.model import VARIABLE, NoModelError, find_model
from hatch_skill_overlay.lessons.engine.note import Statement, read_note
from hatch_skill_overlay.lessons.engine.records import Match, Method, Sentence, verdict_at

if TYPE_CHECKING:
    from hatch_skill_overlay.lessons.engine.by_meaning import LibraryMeaning, NoteMeaning

_CANDIDATES = 3
_LIKELY_COPY = 0.5
_WEIGHT_OF_BM25 = 0.1


@dataclass(frozen=True)
class Matcher:
    _skills: Sequence[IndexedSkill]
    _meaning: LibraryMeaning | None
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def method(self) -> Method:
        return "embedding" if self._meaning else "bm25"

    def match(self, text: str, only: str | None = None) -> Match:
        """Judge a note against the library, or against the one skill that `only` names."""
        calibration = CALIBRATIONS[self.method]
        candidates = []
        similarity = 1.0
        for findings in self.examine(text, only):
            # The skill that is most about the subject decides. Any other is at best as similar.
            similarity = min(similarity, similarity_of(findings, calibration))
            candidates.append(candidate_at(similarity, findings, calibration))
        if not candidates:
            alone = (Sentence(each.text, False, False, None, 0.0) for each in read_note(text))
            return Match("new", 0.0, tuple(alone), ())
        best = candidates[0]
        return Match(verdict_at(best.similarity), best.similarity, best.evidence, tuple(candidates))

    def examine(self, text: str, only: str | None = None) -> list[Comparison]:
        """The measurements of the closest skills, best first, with no calibration applied."""
        statements = read_note(text)
        meaning = self._meaning.read(statements) if self._meaning else None
        note = meaning or NoteWords(statements)
        skills = self._skills if only is None else self._named(only)
        by_words = bm25({word.term for each in statements for word in each.content}, skills)
        highest = max(by_words.values(), default=0) or 1
        ranked = []
        for skill in _shortlist(statements, by_words, meaning):
            found = examine(statements, skill, note.closeness(skill))
            # Relevance must mean the same in every library, so only the order can know which
            # words set a skill apart from its neighbours.
            rank = found.relevance + _WEIGHT_OF_BM25 * by_words[skill] / highest
            ranked.append(((found.is_copy, rank), found))
        ranked.sort(key=itemgetter(0), reverse=True)
        best = mark_altered_copies([found for _, found in ranked])[:_CANDIDATES]
        return [
            replace(one, runner_up=max((c.relevance for c in best if c is not one), default=0))
            for one in best
        ]

    def _named(self, name: str) -> list[IndexedSkill]:
        if named := [skill for skill in self._skills if skill.entry.name == name]:
            return named
        guess = did_you_mean(name, [skill.entry.name for skill in self._skills])
        hint = f"{guess}Name one of the skills that notes are compared with."
        raise SkillOverlayError(
            error("match.unknown-skill", f"the library has no skill '{name}'", hint=hint)
        )


def open_matcher(
    entries: Iterable[SkillText], cache: Path | None, *, lexical: bool = False
) -> Matcher:
    """Index a library. `cache` is a folder of ours, and `lexical` leaves the model out."""
    store = Cache(cache)
    skills = index_skills(list(entries), store)
    if lexical:
        return Matcher(skills, None)
    try:
        return Matcher(skills, _open_meaning(skills, store))
    except NoModelError as problem:
        message = f"comparing by shared words (BM25) only, since {problem}"
        return Matcher(skills, None, (warning("match.words-only", message, hint=problem.hint),))


def _open_meaning(skills: Sequence[IndexedSkill], cache: Cache) -> LibraryMeaning:
    if os.environ.get(VARIABLE, "").lower() == "none":
        raise NoModelError(f"{VARIABLE} is 'none'", "Unset it to compare by meaning as well.")
    # The matrices are small, so numpy's threads would spend longer waiting than working.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        from hatch_skill_overlay.lessons.engine.by_meaning import LibraryMeaning
        from hatch_skill_overlay.lessons.engine.encoder import Encoder

        files = find_model()
    except ImportError as problem:
        raise NoModelError(
            f"the 'match' extra is not installed ({problem})",
            "To compare by meaning as well, install this tool again with [match] after its path, "
            'or run: pip install huggingface-hub onnxruntime "tokenizers<1"',
        ) from None
    return LibraryMeaning(skills, Encoder(files), cache)


def _shortlist(
    statements: Sequence[Statement],
    by_words: Mapping[IndexedSkill, float],
    meaning: NoteMeaning | None,
) -> list[IndexedSkill]:
    skills = list(by_words)
    copied = {skill: copied_share(statements, skill) for skill in skills}
    sources = [skill for skill in skills if copied[skill] >= _LIKELY_COPY]
    chosen = nlargest(3, sources, key=lambda skill: (copied[skill], by_words[skill]))
    chosen += nlargest(4, skills, key=by_words.__getitem__)
    if meaning:
        chosen += nlargest(3, skills, key=meaning.to_summary)
    return list(dict.fromkeys(chosen))
