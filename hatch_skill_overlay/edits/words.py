"""A three-way merge of the words of one line or paragraph."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hatch_skill_overlay.edits.diff import kept, kept_backwards

# A version or a file name is one word, or `1.0.0` made `1.1.0` and `1.0.1` would give `1.1.1`.
# Scripts that are written without spaces have one character to a word.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+(?:[-.'\u2019][^\W{UNSPACED}]+)*")
_TOKEN = re.compile(rf"{_WORD.pattern}|\S")
_DIVIDER = re.compile(r"[\w|.,;!?]")
"""What must stand between two changes. `60 seconds` and `30 minutes` are not `60 minutes`."""
_BREAK = re.compile(r"[.,;!?](?:\s|$)")
_MOST_CHANGES = 200
_MUCH_THE_SAME = 0.6


class _Change(NamedTuple):
    start: int
    stop: int
    text: str
    spacing: bool
    """Whether it changes white space alone."""


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def likeness(one: frozenset[str], other: frozenset[str]) -> float:
    """From 0 for no shared word to 1 for the same words."""
    shared = len(one & other)
    score = 2 * shared / (len(one) + len(other) or 1)
    # A line that was extended or cut short is still that line.
    contained = shared >= 4 and shared >= 0.8 * min(len(one), len(other))
    return max(score, 0.5) if contained else score


def merge_words(base: str, yours: str, theirs: str) -> str | None:
    """Both sides' changes, or None if they touch, or if repeated words leave their place open."""
    if theirs in (base, yours):
        return yours
    if (merged := _unambiguous_merge(base, yours, theirs)) is not None:
        return merged
    # Upstream has the change already if it can be taken out, and putting it back gives the same.
    undone = _unambiguous_merge(yours, base, theirs)
    return (
        theirs if undone is not None and _unambiguous_merge(base, yours, undone) == theirs else None
    )


def insist_on_words(base: str, yours: str, theirs: str) -> str:
    """Your changes, with those of theirs that touch none. After a rewrite, your text alone."""
    if (merged := merge_words(base, yours, theirs)) is not None:
        return merged
    words = frozenset(words_of(base))
    if any(likeness(words, frozenset(words_of(text))) < _MUCH_THE_SAME for text in (yours, theirs)):
        return yours
    mine, others = (list(_changes(base, text, backwards=False)) for text in (yours, theirs))
    apart = (each for each in others if not any(_overlap(base, own, each) for own in mine))
    for change in sorted({*mine, *apart}, reverse=True):
        base = base[: change.start] + change.text + base[change.stop :]
    return base


def _overlap(base: str, mine: _Change, other: _Change) -> bool:
    return max(mine.start, other.start) < min(mine.stop, other.stop) or _collide(base, mine, other)


def _unambiguous_merge(base: str, yours: str, theirs: str) -> str | None:
    first, second = (_merge(base, yours, theirs, backwards) for backwards in (False, True))
    return first if first == second else None


def _merge(base: str, yours: str, theirs: str, backwards: bool) -> str | None:
    mine, others = (list(_changes(base, text, backwards)) for text in (yours, theirs))
    if likeness(frozenset(words_of(base)), frozenset(words_of(yours))) < 0.5 and mine:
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
        start = _shifted(change.start, others)
        stop = max(start, _shifted(change.stop, [c for c in others if c.start < change.stop]))
        theirs = theirs[:start] + change.text + theirs[stop:]
    return theirs


def _collide(base: str, mine: _Change, other: _Change) -> bool:
    start, stop = min(mine.stop, other.stop), max(mine.start, other.start)
    if not other.spacing:
        if start == stop and _is_swap_then_continuation(base, *sorted([mine, other])):
            return False
        return not _DIVIDER.search(base, start, max(start, stop))
    if other.start == 0 and "\n" in mine.text:
        return True  # The new lines would have the old indent.
    return start >= stop and (mine.spacing or other.start == other.stop or not other.text)


def _is_swap_then_continuation(base: str, first: _Change, second: _Change) -> bool:
    """Whether one side swapped a word, and the other went on after it: `3000.` to `3000, then`."""
    swaps_a_word = _WORD.fullmatch(base, first.start, first.stop) and _WORD.fullmatch(first.text)
    return bool(swaps_a_word and _BREAK.match(base, second.start) and _BREAK.match(second.text))


def _shifted(offset: int, changes: Sequence[_Change]) -> int:
    return offset + sum(len(c.text) - (c.stop - c.start) for c in changes if c.stop <= offset)


def _changes(old: str, new: str, backwards: bool) -> Iterator[_Change]:
    old_tokens, new_tokens = list(_TOKEN.finditer(old)), list(_TOKEN.finditer(new))
    pairs = (kept_backwards if backwards else kept)(
        [token[0] for token in old_tokens], [token[0] for token in new_tokens]
    )
    spans = [(old_tokens[i].span(), new_tokens[j].span()) for i, j in pairs]
    start = new_start = 0
    for (stop, after), (new_stop, new_after) in [*spans, ((len(old), 0), (len(new), 0))]:
        was, now = old[start:stop], new[new_start:new_stop]
        if was != now:
            yield _trimmed(start, was, now)
        start, new_start = after, new_after


def _trimmed(start: int, was: str, now: str) -> _Change:
    """The change without the white space that both versions start or end with."""
    if not was.strip() and not now.strip():
        return _Change(start, start + len(was), now, True)
    lead = was[: len(was) - len(was.lstrip())]
    if lead == now[: len(now) - len(now.lstrip())]:
        start, was, now = start + len(lead), was.lstrip(), now.lstrip()
    if was[len(was.rstrip()) :] == now[len(now.rstrip()) :]:
        was, now = was.rstrip(), now.rstrip()
    return _Change(start, start + len(was), now, False)
