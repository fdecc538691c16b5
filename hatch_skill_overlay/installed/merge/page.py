"""One version of a file as lines, with the Markdown questions that a merge asks about a few of them.

`skill.markdown.outline` answers such questions exactly, but reads every line to do it, which takes
several times as long as a whole merge. These answers look only at the lines nearby.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

ITEM = re.compile(r"(\s*)(?:[-+*]|(\d{1,9})[.)])(?=\s)")
_HEADING = re.compile(r"#{1,6}(?= )")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})(.*)")
_FIELD = re.compile(r"""\s*["']?[\w.-]+["']?(?=:(?:\s|$)|\s?=)""")


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def gist(line: str) -> str:
    """The line without what says nothing: trailing space, and which bullet or number it has."""
    item = ITEM.match(line)
    return (f"{item[1]}-{line[item.end() :]}" if item else line).rstrip()


def shape(line: str) -> str:
    """`-` for a list item, `|` for a table row, `#` for a heading, `` ` `` for a fence."""
    if ITEM.match(line):
        return "-"
    if _HEADING.match(line):
        return "#"
    if _FENCE.match(line):
        return "`"
    return "|" if line.lstrip().startswith("|") else ""


def field(line: str) -> str | None:
    """The indent and name of a `name: value` or `name = value` line."""
    found = _FIELD.match(line)
    return found[0] if found else None


@dataclass(frozen=True)
class Page:
    """The indexes -1 and `len(lines)` stand for the two ends of the file, and read as blank."""

    lines: list[str]

    def __len__(self) -> int:
        return len(self.lines)

    def line(self, index: int) -> str:
        return self.lines[index] if 0 <= index < len(self.lines) else ""

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.lines)

    @cached_property
    def indexes(self) -> dict[str, int]:
        return dict(zip(self.lines, count()))

    def is_blank(self, index: int) -> bool:
        return not self.line(index).strip()

    def above(self, index: int) -> int:
        """The nearest line above that is not blank."""
        index -= 1
        while index >= 0 and not self.lines[index].strip():
            index -= 1
        return index

    def below(self, index: int) -> int:
        """The nearest line below that is not blank."""
        index += 1
        while index < len(self.lines) and not self.lines[index].strip():
            index += 1
        return index

    def filled(self, start: int, stop: int) -> list[int]:
        """The lines in that range that are not blank."""
        return [index for index in range(start, stop) if self.lines[index].strip()]

    def gists(self, indexes: Sequence[int]) -> list[str]:
        return [gist(self.lines[index]) for index in indexes]

    @cached_property
    def _fences(self) -> list[int]:
        """The lines that open and close code blocks, in turn."""
        fences: list[int] = []
        opener = ""
        for index in [
            i for i, line in enumerate(self.lines) if ("`" in line and "```" in line) or "~" in line
        ]:
            fence = _FENCE.match(self.lines[index])
            if fence and not opener:
                opener = fence[1]
                fences.append(index)
            elif fence and fence[1].startswith(opener) and not fence[2].strip():
                opener = ""
                fences.append(index)
        return fences

    def in_code(self, index: int) -> bool:
        """Whether a code block is open just above the line."""
        return bisect_left(self._fences, index) % 2 == 1

    def in_frontmatter(self, index: int) -> bool:
        return 0 < index <= self._frontmatter_end

    @cached_property
    def _frontmatter_end(self) -> int:
        return self.lines.index("---", 1) if self.line(0) == "---" and self.counts["---"] > 1 else 0

    def level(self, index: int) -> int:
        """The level of the heading on that line, or 0."""
        hashes = _HEADING.match(self.line(index))
        return hashes.end() if hashes and not self.in_code(index) else 0

    @cached_property
    def _headings(self) -> list[int]:
        hashed = [index for index, line in enumerate(self.lines) if "#" in line]
        return [-1, *filter(self.level, hashed), len(self.lines)]

    def section(self, index: int) -> range:
        """From the heading at or above the line to the next one. Before any, it starts at -1."""
        position = min(bisect_right(self._headings, index), len(self._headings) - 1)
        return range(self._headings[position - 1], self._headings[position])

    def title(self, index: int) -> str:
        return self.line(self.section(index).start)

    def continues(self, index: int) -> bool:
        """Whether the line goes on with the paragraph or list item of the line above it."""
        return not (
            self.is_blank(index)
            or self.is_blank(index - 1)
            or shape(self.lines[index])
            or shape(self.lines[index - 1]) not in ("", "-")
            or "---" in (self.lines[index], self.lines[index - 1])
        )

    def paragraph(self, index: int) -> range:
        start, stop = index, index + 1
        while self.continues(start):
            start -= 1
        while self.continues(stop):
            stop += 1
        return range(start, stop)
