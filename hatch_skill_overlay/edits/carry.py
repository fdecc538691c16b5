"""Turn the hunks of an edit into splices of upstream."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.diff import Hunk, kept
from hatch_skill_overlay.edits.insert import carry_addition
from hatch_skill_overlay.edits.replacement import carry_change, carry_paragraph
from hatch_skill_overlay.edits.text_lines import (
    ITEM,
    Splice,
    TextLines,
    gist,
    indent,
    splices_between,
)


@dataclass(frozen=True)
class PlacedHunks:
    """Where the hunks would go. Whether they may go there unasked is another question."""

    upstream: TextLines
    placed: list[tuple[Splice, Hunk]]
    failed: list[Hunk]
    recounts: list[Recount]

    def splices(self) -> list[Splice] | None:
        """What must change in upstream, in order; `None` unless all hunks have a place."""
        if self.failed:
            return None
        splices = [each for each, _ in self.placed if not _is_already_made(self.upstream, each)]
        return recounted(self.upstream, splices, self.recounts) if self.recounts else splices


def place_hunks(
    alignment: Alignment,
    local: TextLines,
    hunks: list[Hunk],
    given: Mapping[Hunk, Splice] | None = None,
) -> PlacedHunks:
    """Find a place for each hunk that is not `given` one."""
    base, upstream = alignment.old, alignment.new
    recounts = find_recounts(alignment, local, hunks)

    def place(hunk: Hunk) -> Splice | None:
        if given and hunk in given:
            return given[hunk]
        if base.filled(hunk.start, hunk.stop):
            return carry_change(alignment, local, hunk)
        return carry_addition(alignment, local, hunk)

    found = {hunk: place(hunk) for hunk in without_renumbering(base, local, hunks, recounts)}
    _retry_by_paragraph(alignment, local, found)
    failed = [hunk for hunk, splice in found.items() if splice is None]
    placed = sorted(
        ((splice, hunk) for hunk, splice in found.items() if splice),
        key=lambda pair: (pair[0].start, pair[0].stop, pair[1]),
    )
    failed += _moves_undone_upstream(alignment, local, placed)
    placed = _without_finished_moves(upstream, placed)
    for (one, hunk), (other, other_hunk) in pairwise(placed):
        if one.stop > other.start:
            failed += [hunk, other_hunk]
    return PlacedHunks(upstream, placed, sorted(set(failed)), recounts)


def _is_already_made(upstream: TextLines, splice: Splice) -> bool:
    return upstream.lines[splice.start : splice.stop] == splice.lines


def _moves_undone_upstream(
    alignment: Alignment, local: TextLines, placed: list[tuple[Splice, Hunk]]
) -> list[Hunk]:
    """The hunks that put down a line which the user only moved, and upstream moved or removed."""
    base, upstream = alignment.old, alignment.new
    lost = {
        gist(line)
        for _, hunk in placed
        for index, line in enumerate(base.lines[hunk.start : hunk.stop], hunk.start)
        if alignment.words(line) and (line not in upstream.counts or _was_moved(alignment, index))
    }
    return [
        hunk
        for splice, hunk in placed
        if not (base.filled(hunk.start, hunk.stop) or _is_already_made(upstream, splice))
        and lost.intersection(local.gists(range(hunk.new_start, hunk.new_stop)))
    ]


def _was_moved(alignment: Alignment, index: int) -> bool:
    """Whether upstream has the line on the other side of one of its neighbours."""
    base, upstream = alignment.old, alignment.new
    near = (base.above(index), index, base.below(index))
    places = [upstream.index(base.lines[i]) for i in near if base.has_once(i, upstream)]
    return base.has_once(index, upstream) and places != sorted(places)


def _without_finished_moves(
    upstream: TextLines, placed: list[tuple[Splice, Hunk]]
) -> list[tuple[Splice, Hunk]]:
    """The splices, less those that remove moved lines which upstream has in their new place."""
    made = {
        (splice.start, splice.stop)
        for splice, _ in placed
        if splice.lines and _is_already_made(upstream, splice)
    }
    return [
        (splice, hunk)
        for splice, hunk in placed
        if splice.lines
        or (upstream.below(splice.start - 1), upstream.above(splice.stop) + 1) not in made
    ]


def _retry_by_paragraph(
    alignment: Alignment, local: TextLines, found: dict[Hunk, Splice | None]
) -> None:
    """Give the hunks that failed line by line a second chance, with the rest of their paragraph."""
    base, hunks = alignment.old, list(found)
    paragraph = range(0)
    for hunk in [hunk for hunk in hunks if found[hunk] is None]:
        index = hunk.start if hunk.start < hunk.stop else hunk.start - 1
        if index in paragraph or base.is_blank(index):
            continue
        paragraph = base.paragraph(index)
        first = bisect_left(hunks, paragraph.start, key=lambda hunk: hunk.stop)
        last = bisect_left(hunks, paragraph.stop + 1, key=lambda hunk: hunk.start)
        inside = [
            h for h in hunks[first:last] if paragraph.start <= h.start and h.stop <= paragraph.stop
        ]
        if hunk not in inside:
            continue
        start = inside[0].new_start - (inside[0].start - paragraph.start)
        stop = inside[-1].new_stop + (paragraph.stop - inside[-1].stop)
        if splice := carry_paragraph(alignment, paragraph, local.lines[start:stop]):
            for other in inside:
                found.pop(other, None)
            found[hunk] = splice


# PART: Keep a numbered list counting when both sides added or removed steps.


@dataclass(frozen=True)
class Recount:
    """A list to which each side added steps, or from which it removed some."""

    yours: list[int]
    theirs: list[int]
    growth: int
    """How many steps the user's list has more than that of the base."""


def find_recounts(alignment: Alignment, local: TextLines, hunks: list[Hunk]) -> list[Recount]:
    base, upstream = alignment.old, alignment.new
    recounts = []
    seen: set[int] = set()
    for hunk in hunks:
        for index in range(hunk.new_start, hunk.new_stop):
            if index in seen or _number(local.lines[index]) is None:
                continue
            yours = _steps(local, index)
            seen.update(yours)
            old = _steps_at(base, hunk.start) or _steps_at(base, base.above(hunk.start))
            if len(yours) == len(old) or set(base.gists(old)).isdisjoint(local.gists(yours)):
                continue
            place = next((p for p in map(alignment.place, old) if p is not None), -1)
            theirs = _steps_at(upstream, place)
            starts = {
                _start_number(base, old),
                _start_number(local, yours),
                _start_number(upstream, theirs),
            }
            if (
                len(starts) == 1
                and None not in starts
                and upstream.gists(theirs) != base.gists(old)
            ):
                recounts.append(Recount(yours, theirs, len(yours) - len(old)))
    return recounts


def without_renumbering(
    base: TextLines, local: TextLines, hunks: list[Hunk], recounts: list[Recount]
) -> list[Hunk]:
    """Leave out the hunks that only kept one of those lists counting."""
    counted = {index for recount in recounts for index in recount.yours}
    return [h for h in hunks if not (h.new_start in counted and _only_renumbers(base, local, h))]


def recounted(
    upstream: TextLines, splices: list[Splice], recounts: list[Recount]
) -> list[Splice] | None:
    """Splices that also make each list count up, or None if one did not come out as expected."""
    merged = upstream.spliced(splices)
    places = dict(kept(upstream.lines, merged.lines))
    lines = list(merged.lines)
    for recount in recounts:
        steps = _steps_at(merged, next((places[i] for i in recount.theirs if i in places), -1))
        if not steps or len(steps) - len(recount.theirs) not in (0, recount.growth):
            return None
        for value, index in enumerate(steps, _start_number(upstream, recount.theirs) or 0):
            line = lines[index]
            lines[index] = f"{line[: indent(line)]}{value}{line.lstrip().lstrip('0123456789')}"
    return splices_between(upstream.lines, lines)


def _number(line: str) -> int | None:
    item = ITEM.match(line)
    return int(item[2]) if item and item[2] else None


def _steps_at(page: TextLines, index: int) -> list[int]:
    """The steps of the numbered list that the line is a step of, or is indented under."""
    depth = indent(page.line(index))
    while depth and _number(page.line(index)) is None:
        index = page.above(index)
        depth = min(depth, indent(page.line(index)))
    return [] if _number(page.line(index)) is None else _steps(page, index)


def _steps(page: TextLines, index: int) -> list[int]:
    depth, found = indent(page.lines[index]), [index]
    for move in (page.above, page.below):
        at = index
        while 0 <= (at := move(at)) < len(page):
            line = page.lines[at]
            if indent(line) == depth and _number(line) is not None:
                found.append(at)
            elif indent(line) <= depth:
                break
    return sorted(found)


def _start_number(page: TextLines, steps: list[int]) -> int | None:
    """The number that the steps count up from, if they do."""
    starts = {(_number(page.lines[index]) or 0) - offset for offset, index in enumerate(steps)}
    return starts.pop() if len(starts) == 1 else None


def _only_renumbers(base: TextLines, local: TextLines, hunk: Hunk) -> bool:
    if not hunk.stop - hunk.start == hunk.new_stop - hunk.new_start == 1:
        return False
    return gist(base.lines[hunk.start]) == gist(local.lines[hunk.new_start])
