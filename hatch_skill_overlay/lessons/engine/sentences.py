"""Cut Markdown into sentences. A note and a skill are cut alike, so that a copy is found."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.text import to_lf

_MARKERS = re.compile(r"\s*(?:(?:>|(?:[-+*]|\d{1,9}[.)]|#{1,6}|\[[ xX]\])(?=\s))\s*)*")
_CODE_SPAN_OR_STOP = re.compile(
    r"(?<!`)(`+)(?!`).{1,500}?(?<!`)\1(?!`)|(?<=[^\s.])(?:[.!?][*_]*|[.!?][\"'*_)]+(?!\s+[a-z]))\s+"
)
_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|vs|cf|etc|approx|incl)$", re.IGNORECASE)
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


@dataclass(frozen=True)
class Piece:
    """A sentence, a heading or a block of code, and the index of its first line."""

    text: str
    line: int
    is_code: bool = False


def split_sentences(text: str) -> list[str]:
    """The sentences of a note, without list markers. Commands and code blocks stay whole."""
    lines = to_lf(text).strip().split("\n")
    return [piece.text for piece in pieces(lines, outline(lines).kinds)]


def pieces(lines: Sequence[str], kinds: Sequence[LineKind]) -> Iterator[Piece]:
    for start, stop in _blocks(lines, kinds):
        if kinds[start] is LineKind.CODE:
            yield Piece("\n".join(lines[start:stop]).rstrip(), start, is_code=True)
        else:
            yield from _sentences(lines[start:stop], start)


def _blocks(lines: Sequence[str], kinds: Sequence[LineKind]) -> Iterator[tuple[int, int]]:
    """The ranges of paragraphs, table rows and code blocks."""
    starts = []
    start = 0
    for index, (line, kind) in enumerate(zip(lines, kinds, strict=True)):
        before = kinds[index - 1] if index else LineKind.BLANK
        wraps = kind is LineKind.MORE_TEXT and not line.lstrip().startswith("|")
        if not wraps and not (kind is before is LineKind.CODE):
            start = index
        starts.append(start)
    for start, members in groupby(starts):
        if kinds[start] is not LineKind.BLANK:
            yield start, start + len(list(members))


def _sentences(lines: Sequence[str], first: int) -> Iterator[Piece]:
    bare = [_MARKERS.sub("", line, count=1).rstrip() + " " for line in lines]
    line_ends = list(accumulate(map(len, bare)))
    text = "".join(bare)
    stops = [
        found.end()
        for found in _CODE_SPAN_OR_STOP.finditer(text)
        if not found[1] and not _ABBREVIATION.search(text, max(0, found.start() - 7), found.start())
    ]
    for start, stop in zip([0, *stops], [*stops, len(text)], strict=True):
        if _LETTER_OR_DIGIT.search(text, start, stop):
            yield Piece(text[start:stop].strip(), first + bisect_right(line_ends, start))
