"""Keep a numbered list counting when both sides added or removed steps."""

from __future__ import annotations

from hatch_skill_overlay.installed.merge.align import Alignment
from hatch_skill_overlay.installed.merge.diff import Hunk
from hatch_skill_overlay.installed.merge.hunks import Splice
from hatch_skill_overlay.installed.merge.page import ITEM, Page, gist, indent


def without_renumbering(
    alignment: Alignment, local: Page, hunks: list[Hunk]
) -> tuple[list[Hunk], list[list[int]]]:
    """Take out the hunks that only keep a list counting, and name upstream's lists to count anew."""
    base, upstream = alignment.old, alignment.new
    lists: list[list[int]] = []
    seen: set[int] = set()
    counted: set[int] = set()
    for hunk in hunks:
        for index in range(hunk.new_start, hunk.new_stop):
            if index in seen or _number(local.lines[index]) is None:
                continue
            yours = _steps(local, index)
            seen.update(yours)
            old = _steps_at(base, hunk.start) or _steps_at(base, base.above(hunk.start))
            place = next((p for p in map(alignment.place, old) if p is not None), -1)
            theirs = _steps_at(upstream, place)
            starts = {_first(base, old), _first(local, yours), _first(upstream, theirs)}
            if len(yours) != len(old) and len(starts) == 1 and None not in starts:
                lists.append(theirs)
                counted.update(yours)
    return [
        hunk
        for hunk in hunks
        if not (hunk.new_start in counted and _only_renumbers(base, local, hunk))
    ], lists


def recounted(upstream: Page, splices: list[Splice], lists: list[list[int]]) -> list[Splice]:
    """The splices, and as many more as make each of those lists count up again."""
    for steps in lists:
        touched = {index for splice in splices for index in range(splice.start, splice.stop)}
        splices = splices + [
            Splice(i, i + 1, [upstream.lines[i]]) for i in steps if i not in touched
        ]
        splices.sort(key=lambda splice: (splice.start, splice.stop))
        depth, value = indent(upstream.lines[steps[0]]), _number(upstream.lines[steps[0]]) or 0
        start, stop = upstream.above(steps[0]) + 1, _end_of_item(upstream, steps[-1])
        for position, splice in enumerate(splices):
            if (
                splice.stop < start
                or splice.start > stop
                or start <= stop == splice.start < splice.stop
            ):
                continue
            lines = list(splice.lines)
            for offset, line in enumerate(lines):
                if indent(line) == depth and _number(line) is not None:
                    lines[offset] = f"{line[:depth]}{value}{line[depth:].lstrip('0123456789')}"
                    value += 1
            splices[position] = splice._replace(lines=lines)
    return splices


def _number(line: str) -> int | None:
    item = ITEM.match(line)
    return int(item[2]) if item and item[2] else None


def _end_of_item(page: Page, index: int) -> int:
    stop = page.below(index)
    while indent(page.line(stop)) > indent(page.lines[index]):
        stop = page.below(stop)
    return stop


def _steps_at(page: Page, index: int) -> list[int]:
    """The steps of the numbered list that the line is a step of, or is indented under."""
    depth = indent(page.line(index))
    while depth and _number(page.line(index)) is None:
        index = page.above(index)
        depth = min(depth, indent(page.line(index)))
    return [] if _number(page.line(index)) is None else _steps(page, index)


def _steps(page: Page, index: int) -> list[int]:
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


def _first(page: Page, steps: list[int]) -> int | None:
    """The number that the steps count up from, if they do."""
    starts = {(_number(page.lines[index]) or 0) - offset for offset, index in enumerate(steps)}
    return starts.pop() if len(starts) == 1 else None


def _only_renumbers(base: Page, local: Page, hunk: Hunk) -> bool:
    if not hunk.stop - hunk.start == hunk.new_stop - hunk.new_start == 1:
        return False
    return gist(base.lines[hunk.start]) == gist(local.lines[hunk.new_start])
