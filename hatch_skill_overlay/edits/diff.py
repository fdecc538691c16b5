"""Compare lines or words, and merge the words of one line or paragraph three ways.

Unlike in `difflib`, the time grows with the size of the text and not with its square.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count
from operator import ne
from typing import NamedTuple

from hatch_skill_overlay.document.text import to_lf

ALIKE = 0.5
"""The least `likeness` at which one line is taken for a rewording of another."""
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""The scripts that are written without spaces. Each of their characters counts as a word."""

# A version or a file name is one word, or `1.0.0` made `1.1.0` and `1.0.1` would give `1.1.1`.
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+(?:[-.'\u2019][^\W{UNSPACED}]+)*")
_TOKEN = re.compile(rf"{_WORD.pattern}|\S")
_DIVIDER = re.compile(r"[\w|.,;!?]")
"""What must stand between two changes. `60 seconds` and `30 minutes` are not `60 minutes`."""
_CLAUSE_END = re.compile(r"[.,;!?](?:\s|$)")
_MOST_CHANGES = 200
_MUCH_THE_SAME = 0.6
_LARGEST_TABLE = 2_000
"""The most items on each side that are all compared with each other."""
_DEEPEST = 8
"""How often a stretch is cut at its unique items. Without a limit, some texts take square time."""


class Hunk(NamedTuple):
    """`old[start:stop]` became `new[new_start:new_stop]`."""

    start: int
    stop: int
    new_start: int
    new_stop: int


def lines_of(text: str) -> list[str]:
    """Return the lines without their ends."""
    lines = to_lf(text).split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def changed_lines(base: str, local: str) -> int:
    """Count the lines that an edit adds, removes or replaces. A replaced line counts once."""
    hunks = diff(lines_of(base), lines_of(local))
    return sum(max(hunk.stop - hunk.start, hunk.new_stop - hunk.new_start) for hunk in hunks)


def line_origins(old_lines: Sequence[str], new_lines: Sequence[str]) -> list[int | None]:
    """Return the old index of each new line, or `None` if it changed. Line ends do not count."""
    old, new = ([line.rstrip("\r\n") for line in lines] for lines in (old_lines, new_lines))
    origins = {new_index: old_index for old_index, new_index in kept(old, new)}
    return [origins.get(index) for index in range(len(new))]


def kept(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the old and the new index of each unchanged item."""
    start = new_start = 0
    for hunk in diff(old, new):
        yield from zip(range(start, hunk.start), count(new_start))
        start, new_start = hunk.stop, hunk.new_stop
    yield from zip(range(start, len(old)), count(new_start))


def kept_backwards(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Compare from the end. This differs from `kept` where repeated items leave a choice."""
    pairs = kept(old[::-1], new[::-1])
    return [(len(old) - 1 - i, len(new) - 1 - j) for i, j in pairs][::-1]


def diff(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """Return the ranges in which the two sequences differ."""
    return list(_hunks(old, new, 0, 0, 0))


def _shared_start(old: Iterable[str], new: Iterable[str], limit: int) -> int:
    """Count the equal items at the start. `limit` is the length of the shorter side, or less."""
    return next(compress(range(limit), map(ne, old, new)), limit)


def _hunks(
    old: Sequence[str], new: Sequence[str], start: int, new_start: int, depth: int
) -> Iterator[Hunk]:
    """Yield the differing ranges, by trimming equal ends and recursing between matched items."""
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
    """Return pairs of equal items, in order, at which the work can be split."""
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


def _unique_pairs(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return the two indexes of each item that is not blank and occurs once on each side."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = dict(zip(new, count()))
    return [
        (index, places[item])
        for index, item in enumerate(old)
        if old_counts[item] == 1 and new_counts.get(item) == 1 and item.strip()
    ]


def _longest_rising_chain(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the most pairs whose second indexes are in order, by patience sorting."""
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
    """Return the pairs of indexes. Each row of the usual table is the bits of one integer."""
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


class _Change(NamedTuple):
    """The characters from `start` to `stop` became `text`."""

    start: int
    stop: int
    text: str
    is_only_spacing: bool


def words_of(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.lower()))


def likeness(one: frozenset[str], other: frozenset[str]) -> float:
    """Return a score from 0 for no shared word to 1 for the same words."""
    shared = len(one & other)
    score = 2 * shared / (len(one) + len(other) or 1)
    # A line that was extended or cut short is still that line.
    contained = shared >= 4 and shared >= 0.8 * min(len(one), len(other))
    return max(score, ALIKE) if contained else score


def merge_words(base: str, yours: str, theirs: str) -> str | None:
    """Make both sides' changes, unless they touch or repeated words leave their place unclear."""
    if theirs in (base, yours):
        return yours
    if (merged := _unambiguous_merge(base, yours, theirs)) is not None:
        return merged
    # Upstream has the change already if it can be taken out, and putting it back gives the same.
    undone = _unambiguous_merge(yours, base, theirs)
    has_it = undone is not None and _unambiguous_merge(base, yours, undone) == theirs
    return theirs if has_it else None


def insist_on_words(base: str, yours: str, theirs: str) -> str:
    """Merge word by word, letting yours win each conflict. After a rewrite, return yours."""
    if (merged := merge_words(base, yours, theirs)) is not None:
        return merged
    if any(likeness(words_of(base), words_of(text)) < _MUCH_THE_SAME for text in (yours, theirs)):
        return yours
    mine, others = (list(_word_changes(base, text, backwards=False)) for text in (yours, theirs))
    for own in mine:
        others = [each for each in others if each.stop <= own.start or own.stop <= each.start]
        others = [each for each in others if not _collide(base, own, each)]
    for change in sorted({*mine, *others}, reverse=True):
        base = base[: change.start] + change.text + base[change.stop :]
    return base


def _unambiguous_merge(base: str, yours: str, theirs: str) -> str | None:
    """Return the word merge if comparing from the start and from the end agree on it."""
    first, second = (_merge(base, yours, theirs, backwards) for backwards in (False, True))
    return first if first == second else None


def _merge(base: str, yours: str, theirs: str, backwards: bool) -> str | None:
    """Apply your word changes to their text, or return `None` if two changes collide."""
    mine, others = (list(_word_changes(base, text, backwards)) for text in (yours, theirs))
    if likeness(words_of(base), words_of(yours)) < ALIKE and mine:
        # What a rewrite shares with the old text, it shares by chance.
        start, stop = mine[0].start, mine[-1].stop
        mine = [_Change(start, stop, yours[start : len(yours) - len(base) + stop], False)]
    if min(len(mine), len(others)) > _MOST_CHANGES:
        return None
    for change in reversed(mine):
        if change in others:
            continue
        if any(_collide(base, change, other) for other in others):
            return None
        start = _offset_after_changes(change.start, others)
        stop = _offset_after_changes(change.stop, [c for c in others if c.start < change.stop])
        theirs = theirs[:start] + change.text + theirs[max(start, stop) :]
    return theirs


def _collide(base: str, mine: _Change, other: _Change) -> bool:
    """Tell whether two changes to `base` are too close together for both to be made."""
    start, stop = min(mine.stop, other.stop), max(mine.start, other.start)
    if not other.is_only_spacing:
        if start == stop and _is_swap_then_continuation(base, *sorted([mine, other])):
            return False
        return not _DIVIDER.search(base, start, max(start, stop))
    if other.start == 0 and "\n" in mine.text:
        return True  # The new lines would have the old indent.
    return start >= stop and (mine.is_only_spacing or other.start == other.stop or not other.text)


def _is_swap_then_continuation(base: str, first: _Change, second: _Change) -> bool:
    """Tell whether one side swapped a word and the other went on, as from `30.` to `30, then`."""
    swaps_a_word = _WORD.fullmatch(base, first.start, first.stop) and _WORD.fullmatch(first.text)
    goes_on = _CLAUSE_END.match(base, second.start) and _CLAUSE_END.match(second.text)
    return bool(swaps_a_word and goes_on)


def _offset_after_changes(offset: int, changes: Sequence[_Change]) -> int:
    return offset + sum(len(c.text) - (c.stop - c.start) for c in changes if c.stop <= offset)


def _word_changes(old: str, new: str, backwards: bool) -> Iterator[_Change]:
    old_tokens, new_tokens = list(_TOKEN.finditer(old)), list(_TOKEN.finditer(new))
    compare = kept_backwards if backwards else kept
    pairs = compare([token[0] for token in old_tokens], [token[0] for token in new_tokens])
    spans = [(old_tokens[i].span(), new_tokens[j].span()) for i, j in pairs]
    start = new_start = 0
    for (stop, after), (new_stop, new_after) in [*spans, ((len(old), 0), (len(new), 0))]:
        was, now = old[start:stop], new[new_start:new_stop]
        if was != now:
            yield _trimmed(start, was, now)
        start, new_start = after, new_after


def _trimmed(start: int, was: str, now: str) -> _Change:
    """Return the change without the white space that both versions start or end with."""
    if not was.strip() and not now.strip():
        return _Change(start, start + len(was), now, True)
    lead = was[: len(was) - len(was.lstrip())]
    if lead == now[: len(now) - len(now.lstrip())]:
        start, was, now = start + len(lead), was.lstrip(), now.lstrip()
    if was[len(was.rstrip()) :] == now[len(now.rstrip()) :]:
        was, now = was.rstrip(), now.rstrip()
    return _Change(start, start + len(was), now, False)
