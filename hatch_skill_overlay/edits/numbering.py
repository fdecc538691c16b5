"""Keep a numbered list counting when both sides added or removed steps."""

from __future__ import annotations

from dataclasses import dataclass

from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.diff import Hunk, kept
from hatch_skill_overlay.edits.text_lines import (
    ITEM,
    Splice,
    TextLines,
    gist,
    indent,
    splices_between,
)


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
