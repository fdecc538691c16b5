"""See past the empty lines that a formatter, such as Prettier, adds to Markdown."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations

from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.text import split_lines, to_lf

_KIND = re.compile(
    rf"{comments.PREFIX}:(stamp|slot|personal|(?:begin|end) (?:personal|workspace|pointer)) "
)
_MOST_KINDS = 11


def is_gap(lines: Sequence[str], index: int) -> bool:
    """Whether this is an empty line next to a comment of ours."""
    around = lines[max(index - 1, 0) : index + 2]
    return not lines[index].strip() and any(map(comments.is_ours, around))


def without_empty_lines(text: str) -> str:
    return "".join(line for line in split_lines(to_lf(text)) if line.strip())


def reads_the_same(one: str, other: str) -> bool:
    """Whether two texts differ at most in their line ends and empty lines."""
    return one == other or without_empty_lines(one) == without_empty_lines(other)


def before_formatting(text: str, is_as_written: Callable[[str], bool]) -> str | None:
    """The text as we wrote it, if it has only gained empty lines around our comments since.

    Of what we wrote only a digest may be left, and some of those lines were there already. A
    formatter treats like places alike, so each choice of the kinds of place is tried.
    """
    lines = split_lines(text) if comments.PREFIX in text else []
    gaps: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index in range(1, len(lines) - 1):
        if not lines[index].strip() and any(
            around := (_kind(lines[index - 1]), _kind(lines[index + 1]))
        ):
            gaps[around].append(index)
    kinds = [kind for kind in gaps if not _is_always_ours(*kind)][:_MOST_KINDS]
    for size in range(len(kinds), 0, -1):
        for chosen in combinations(kinds, size):
            kept = list(lines)
            for index in (index for kind in chosen for index in gaps[kind]):
                kept[index] = ""
            if is_as_written(candidate := "".join(kept)):
                return candidate
    return None


def _kind(line: str) -> str:
    return match[1] if (match := _KIND.match(line)) else ""


def _is_always_ours(above: str, below: str) -> bool:
    return below.startswith("begin") or (above.startswith("end") and above != "end pointer")
