"""Cut an edit into the smallest changes that each mean something alone."""

from __future__ import annotations

from collections.abc import Iterator

from hatch_skill_overlay.edits.align import ALIKE
from hatch_skill_overlay.edits.diff import Hunk, diff, kept
from hatch_skill_overlay.edits.text_lines import TextLines, gist, shape
from hatch_skill_overlay.edits.words import likeness, words_of

_LOOKAHEAD = 8
_LONGEST_SLIDE = 50


def hunks_of(base: TextLines, local: TextLines) -> list[Hunk]:
    hunks = [part for hunk in _joined_hunks(base, local) for part in _split(base, local, hunk)]
    for position, hunk in enumerate(hunks):
        floor = hunks[position - 1].stop if position else 0
        ceiling = hunks[position + 1].start if position + 1 < len(hunks) else len(base)
        hunks[position] = _shifted_to_whole_blocks(base, local, hunk, floor, ceiling)
    return hunks


def _joined_hunks(base: TextLines, local: TextLines) -> list[Hunk]:
    """The diff's hunks, joined where only blank lines part them: that is one rewritten passage."""
    hunks: list[Hunk] = []
    for hunk in diff(base.lines, local.lines):
        if hunks and base.below(hunks[-1].stop - 1) >= hunk.start:
            hunks[-1] = hunks[-1]._replace(stop=hunk.stop, new_stop=hunk.new_stop)
        else:
            hunks.append(hunk)
    return hunks


def _split(base: TextLines, local: TextLines, hunk: Hunk) -> Iterator[Hunk]:
    """Give each reworded line a hunk of its own."""
    start, new_start = hunk.start, hunk.new_start
    for i, j in [*_reworded_pairs(base, local, hunk), (hunk.stop, hunk.new_stop)]:
        stop, new_stop = i, j
        while start < stop and new_start < new_stop and base.lines[start] == local.lines[new_start]:
            start, new_start = start + 1, new_start + 1
        while (
            start < stop
            and new_start < new_stop
            and base.lines[stop - 1] == local.lines[new_stop - 1]
        ):
            stop, new_stop = stop - 1, new_stop - 1
        if start < stop or new_start < new_stop:
            yield Hunk(start, stop, new_start, new_stop)
        if i < hunk.stop and base.lines[i] != local.lines[j]:
            yield Hunk(i, i + 1, j, j + 1)
        start, new_start = i + 1, j + 1


def _reworded_pairs(base: TextLines, local: TextLines, hunk: Hunk) -> Iterator[tuple[int, int]]:
    old, new = base.filled(hunk.start, hunk.stop), local.filled(hunk.new_start, hunk.new_stop)
    start = new_start = 0
    for i, j in [*kept(base.gists(old), local.gists(new)), (len(old), len(new))]:
        for index in old[start:i]:
            ahead = range(new_start, min(j, new_start + _LOOKAHEAD))
            scores = {k: _likeness(base.lines[index], local.lines[new[k]]) for k in ahead}
            best = max(scores, key=scores.__getitem__, default=None)
            if best is not None and scores[best] >= ALIKE:
                yield index, new[best]
                new_start = best + 1
        if i < len(old):
            yield old[i], new[j]
        start, new_start = i + 1, j + 1


def _likeness(line: str, other: str) -> float:
    if shape(line) != shape(other):
        return 0
    return likeness(frozenset(words_of(gist(line))), frozenset(words_of(gist(other))))


def _shifted_to_whole_blocks(
    base: TextLines, local: TextLines, hunk: Hunk, floor: int, ceiling: int
) -> Hunk:
    """The hunk, shifted so that it adds or removes whole blocks.

    A run that ends as its neighbour does can be read in several ways.
    """
    if hunk.start == hunk.stop:
        page, start, stop = local, hunk.new_start, hunk.new_stop
    elif hunk.new_start == hunk.new_stop:
        page, start, stop = base, hunk.start, hunk.stop
    else:
        return hunk
    up = down = 0
    while up < min(hunk.start - floor, _LONGEST_SLIDE):
        if page.lines[start - up - 1] != page.lines[stop - up - 1]:
            break
        up += 1
    while down < min(ceiling - hunk.stop, _LONGEST_SLIDE):
        if page.lines[start + down] != page.lines[stop + down]:
            break
        down += 1

    def wholeness(shift: int) -> tuple[bool, bool, int]:
        first = page.below(start + shift - 1)
        return shape(page.line(first)) == "#", page.is_blank(first - 1), shift

    shift = max(range(-up, down + 1), key=wholeness)
    return Hunk(*(index + shift for index in hunk))
