"""Cut Markdown into paragraphs and fenced blocks, the way an agent reads it.

`document.markdown` follows CommonMark, where a fence in a fence ends it and turns the rest of the
file inside out, and where text indented under an XML tag is code. An agent is fooled by neither.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d+[.)]) +)?(`{3,}+|~{3,}+)[ \t]*+([^`\s]*+)[^`]*$")
_HEADING = re.compile(r" {0,3}#{1,6} |\s*<[a-z_-]+>\s*$|\*\*[^*]+\*\*:?\s*$")
_ITEM = re.compile(r"[ \t>]*+(?:[-*+] |\d+[.)] |\|)")
_TEMPLATES = ("markdown", "md", "mdx")


@dataclass(frozen=True)
class ReadingUnit:
    line: int
    text: str
    language: str | None
    """`None` for prose, and empty for a fence that names no language."""
    heading: str
    lead_in: str
    """The paragraph before a block or a list, or the head of a table."""


def passages(lines: Sequence[str], start: int) -> Iterator[ReadingUnit]:
    blocks = _blocks(lines, start)
    heading = lead_in = previous = ""
    index = start
    while index < len(lines):
        line, stop = lines[index], index + 1
        if index in blocks:
            language, stop = blocks[index]
            body = lines[index + 1 : stop]
            if line.lstrip().startswith(">"):
                body = [quoted.lstrip(" >") for quoted in body]
            yield ReadingUnit(index + 2, "\n".join(body), language, heading, previous)
            previous = ""
        elif line.strip() and not _FENCE.match(line):
            if _HEADING.match(line):
                heading = line
            else:
                while stop < len(lines) and _continues(lines[stop]):
                    stop += 1
            text = "\n".join(lines[index:stop])
            is_item = bool(_ITEM.match(line))
            yield ReadingUnit(index + 1, text, None, heading, lead_in if is_item else "")
            if not is_item or (line.lstrip().startswith("|") and "|" not in lines[index - 1]):
                lead_in = text
            previous = text
        index = stop


def _continues(line: str) -> bool:
    return bool(line.strip()) and not any(p.match(line) for p in (_FENCE, _HEADING, _ITEM))


def _blocks(lines: Sequence[str], start: int) -> dict[int, tuple[str, int]]:
    """By the index of each opening fence, its language and where its text stops."""
    blocks = {}
    opened: list[tuple[int, str, str]] = []
    for index in range(start, len(lines)):
        if not (fence := _FENCE.match(lines[index])):
            continue
        marks, language = fence[1], fence[2].lower().strip("{.}")
        if opened and not marks.startswith(opened[-1][1]):
            continue
        if opened and (not language or opened[-1][2] not in _TEMPLATES):
            # Outside a template, a second opening fence shows that the first was left open.
            first, _, first_language = opened.pop()
            blocks[first] = (first_language, index)
            if not language:
                continue
        opened.append((index, marks, language))
    for first, _, language in opened:
        if language not in _TEMPLATES:
            blocks[first] = (language, len(lines))
    return blocks
