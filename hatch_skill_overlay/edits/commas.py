"""Merge JSON without the commas that end its lines: both sides add one when they append."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from hatch_skill_overlay.edits.text_lines import TextLines


def without_commas(page: TextLines) -> TextLines:
    return TextLines([line.removesuffix(",") for line in page.lines], page.language)


def with_commas(lines: Sequence[str]) -> list[str]:
    """The lines, with a comma after each value that another follows."""
    result = list(lines)
    for index, following in pairwise(i for i, line in enumerate(lines) if line.strip()):
        if not (lines[index].endswith(("{", "[", ":")) or lines[following].lstrip()[0] in "}]"):
            result[index] += ","
    return result


def has_plain_commas(page: TextLines) -> bool:
    return with_commas(without_commas(page).lines) == page.lines
