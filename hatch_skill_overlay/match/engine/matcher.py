"""Judge a note against a library."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, warning
from hatch_skill_overlay.match.engine.records import (
    Candidate,
    Entry,
    Match,
    Method,
    Sentence,
    verdict_at,
)
from hatch_skill_overlay.match.engine.sentences import split_sentences


@dataclass(frozen=True)
class Matcher:
    entries: tuple[Entry, ...]
    method: Method
    diagnostics: tuple[Diagnostic, ...]

    def match(self, text: str, only: str | None = None) -> Match:
        """Judge a note against the library, or against the one skill that `only` names."""
        sentences = split_sentences(text)
        if not sentences:
            hint = "Say what you learned, in a sentence or a few."
            raise SkillOverlayError(error("match.empty-note", "the note is empty", hint=hint))
        judged = [_judge(sentences, entry) for entry in self.entries if only in (None, entry.name)]
        best = sorted(judged, key=lambda candidate: -candidate.similarity)[:3]
        if not best:
            alone = tuple(Sentence(text, False, False, None, 0.0) for text in sentences)
            return Match("new", 0.0, alone, ())
        similarity = best[0].similarity
        return Match(verdict_at(similarity), similarity, best[0].evidence, tuple(best))


def open_matcher(entries: Iterable[Entry], cache: Path | None, *, lexical: bool = False) -> Matcher:
    reason = warning("match.words-only", "compared by shared words only")
    return Matcher(tuple(entries), "bm25", () if lexical else (reason,))


def _judge(sentences: list[str], entry: Entry) -> Candidate:
    evidence = []
    for text in sentences:
        words = _words(text)
        line = max(entry.lines, key=lambda line: len(words & _words(line.text)), default=None)
        score = len(words & _words(line.text)) / max(len(words), 1) if line else 0.0
        evidence.append(Sentence(text, score > 0.95, False, line, score))
    scores = [sentence.score for sentence in evidence]
    similarity = min(scores) if min(scores) > 0.95 else min(0.9, max(scores) ** 0.5)
    return Candidate(entry, round(similarity, 3), tuple(evidence))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
