"""A diff of lines or words whose time grows with the size of the text, not with its square."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count
from operator import ne
from typing import NamedTuple

from hatch_skill_overlay.document.text import to_lf

_LARGEST_TABLE = 2_000
"""The most items a side that are compared each with each."""
_LONG = 400
_DEEPEST = 8
"""How often a stretch is cut at its unique items. Without a limit, some texts take square time."""


class Hunk(NamedTuple):
    """`old[start:stop]` became `new[new_start:new_stop]`."""

    start: int
    stop: int
    new_start: int
    new_stop: int


def lines_of(text: str) -> list[str]:
    """The lines without their ends."""
    lines = to_lf(text).split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def changed_lines(base: str, local: str) -> int:
    """How many lines an edit adds, removes or replaces. A replaced line counts once."""
    hunks = diff(lines_of(base), lines_of(local))
    return sum(max(hunk.stop - hunk.start, hunk.new_stop - hunk.new_start) for hunk in hunks)


def line_origins(old_lines: Sequence[str], new_lines: Sequence[str]) -> list[int | None]:
    """For each new line, the index of the old line that it is. Line ends do not count."""
    old, new = ([line.rstrip("\r\n") for line in lines] for lines in (old_lines, new_lines))
    origins: list[int | None] = [None] * len(new)
    for old_index, new_index in kept(old, new):
        origins[new_index] = old_index
    return origins


def kept(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The two indexes of each item that no hunk touches."""
    start = new_start = 0
    for hunk in diff(old, new):
        yield from zip(range(start, hunk.start), count(new_start))
        start, new_start = hunk.stop, hunk.new_stop
    yield from zip(range(start, len(old)), count(new_start))


def kept_backwards(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """As `kept`, but read from the end. Where repeated items leave a choice, the two differ."""
    pairs = kept(old[::-1], new[::-1])
    return [(len(old) - 1 - i, len(new) - 1 - j) for i, j in pairs][::-1]


def diff(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    return list(_hunks(old, new, 0, 0, 0))


def _shared_start(old: Iterable[str], new: Iterable[str], limit: int) -> int:
    """How many leading items are equal. `limit` is the length of the shorter side, or less."""
    return next(compress(range(limit), map(ne, old, new)), limit)


def _hunks(
    old: Sequence[str], new: Sequence[str], start: int, new_start: int, depth: int
) -> Iterator[Hunk]:
    shorter = min(len(old), len(new))
    head = _shared_start(old, new, shorter)
    tail = _shared_start(reversed(old), reversed(new), shorter - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    start, new_start = start + head, new_start + head
    if not old and not new:
        return
    pairs = _split_points(old, new, depth) if old and new else []
    if not pairs:
        yield Hunk(start, start + len(old), new_start, new_start + len(new))
        return
    i = j = 0
    for cut, new_cut in [*pairs, (len(old), len(new))]:
        if cut > i or new_cut > j:
            yield from _hunks(old[i:cut], new[j:new_cut], start + i, new_start + j, depth + 1)
        i, j = cut + 1, new_cut + 1


def _split_points(old: Sequence[str], new: Sequence[str], depth: int) -> list[tuple[int, int]]:
    """Pairs of equal items, in order, at which the work can be split."""
    if len(old) > _LONG and (pair := _middle_of_long_run(old, new)):
        return [pair]
    if set(old).isdisjoint(new):
        return []
    if depth < _DEEPEST and (pairs := _longest_rising_chain(_unique_pairs(old, new))):
        return pairs
    pairs = []
    pieces = max(len(old), len(new)) // _LARGEST_TABLE + 1
    step, new_step = len(old) // pieces + 1, len(new) // pieces + 1
    for piece in range(pieces):
        i, j = piece * step, piece * new_step
        found = _longest_common_subsequence(old[i : i + step], new[j : j + new_step])
        pairs += [(i + x, j + y) for x, y in found]
    return pairs


def _middle_of_long_run(old: Sequence[str], new: Sequence[str]) -> tuple[int, int] | None:
    """A cut that spares counting every line, when a few hunks lie far apart."""
    middle = len(old) // 2
    index = max(range(middle, middle + 10), key=lambda i: len(old[i]))
    if new.count(old[index]) != 1:
        return None
    new_index = new.index(old[index])
    if abs(index - new_index) > _LONG // 4:
        return None
    ahead = min(len(old) - index, len(new) - new_index)
    run = _shared_start(old[index:], new[new_index:], ahead)
    run += _shared_start(reversed(old[:index]), reversed(new[:new_index]), min(index, new_index))
    return (index, new_index) if run > len(old) // 4 else None


def _unique_pairs(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The two indexes of each item that is not blank and stands once on each side."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = dict(zip(new, count()))
    return [
        (index, places[item])
        for index, item in enumerate(old)
        if old_counts[item] == 1 and new_counts.get(item) == 1 and item.strip()
    ]


def _longest_rising_chain(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs that can be kept with their second indexes in order (patience sorting)."""
    tops: list[int] = []
    top_positions: list[int] = []
    previous: list[int] = []
    for position, (_, value) in enumerate(pairs):
        pile = bisect_left(tops, value)
        previous.append(top_positions[pile - 1] if pile else -1)
        tops[pile : pile + 1] = [value]
        top_positions[pile : pile + 1] = [position]
    chain = []
    position = top_positions[-1] if pairs else -1
    while position >= 0:
        chain.append(pairs[position])
        position = previous[position]
    return chain[::-1]


def _longest_common_subsequence(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """A longest common subsequence. Each row of the usual table is the bits of one integer."""
    masks: dict[str, int] = {}
    for index, item in enumerate(new):
        masks[item] = masks.get(item, 0) | 1 << index
    full = (1 << len(new)) - 1
    rows = [full]
    for item in old:
        hits = rows[-1] & masks.get(item, 0)
        rows.append(((rows[-1] + hits) | (rows[-1] - hits)) & full)
    pairs = []
    i, j = len(old), len(new)
    while i and j:
        if old[i - 1] == new[j - 1]:
            i, j = i - 1, j - 1
            pairs.append((i, j))
        elif rows[i] >> (j - 1) & 1:
            j -= 1
        else:
            i -= 1
    return pairs[::-1]
