"""Say why an edit was refused: what it changed, and what upstream has there now."""

from __future__ import annotations

from collections.abc import Sequence

from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.diff import Hunk
from hatch_skill_overlay.edits.insert import obstacles
from hatch_skill_overlay.edits.outcome import Clash, Outcome, Status
from hatch_skill_overlay.edits.text_lines import TextLines

_EXCERPT_LINES = 12
_REACH = 6


def refusal(alignment: Alignment, local: TextLines, hunks: Sequence[Hunk]) -> Outcome:
    clashes = tuple(_clash(alignment, local, hunk) for hunk in hunks)
    status = Status.CONFLICT if any(clash.theirs for clash in clashes) else Status.STALE
    return Outcome(status, None, clashes)


def _clash(alignment: Alignment, local: TextLines, hunk: Hunk) -> Clash:
    base, upstream = alignment.old, alignment.new
    start, stop = hunk.start, hunk.stop
    theirs: list[int] = []
    if not base.filled(start, stop):
        theirs = obstacles(alignment, local, hunk)
        # An addition replaces nothing, so its neighbours show where it was.
        start, stop = max(base.above(start), 0), min(base.below(stop - 1) + 1, len(base))
    yours = local.lines[hunk.new_start : hunk.new_stop]
    yours = base.lines[start : hunk.start] + yours + base.lines[hunk.stop : stop]
    theirs = theirs or _counterpart(alignment, start, stop, hunk)
    return Clash(
        _excerpt(base.lines[start:stop]),
        _excerpt(yours),
        _excerpt(upstream.lines[theirs[0] : theirs[-1] + 1]) if theirs else "",
        theirs[0] + 1 if theirs else None,
    )


def _counterpart(alignment: Alignment, start: int, stop: int, hunk: Hunk) -> list[int]:
    """The upstream lines that stand where those of the base stood."""
    base, upstream = alignment.old, alignment.new
    old = base.filled(start, stop)
    if not old:
        return upstream.filled(0, len(upstream))
    places = [place for place in map(alignment.place, old) if place is not None]
    heading = base.section(old[0]).start
    if not places and heading >= 0 and alignment.place(heading) is None:
        return []  # Its whole section is gone, whatever other section stands there now.
    reworded = len(old) == 1 and alignment.unchanged(old[0]) is None
    if len(places) == len(old) and (reworded or hunk.start == hunk.stop):
        return sorted(places)
    top = _nearest(
        alignment, base.filled(max(start - _REACH, 0), start)[::-1], -1 if start < _REACH else None
    )
    end = min(stop + _REACH, len(base))
    bottom = _nearest(
        alignment, base.filled(stop, end), len(upstream) if end == len(base) else None
    )
    if top is None or bottom is None or top >= bottom:
        return sorted(places) if places and hunk.start < hunk.stop else []
    between = upstream.filled(top + 1, bottom)
    if places and hunk.start < hunk.stop:
        return between if places[0] in between else sorted(places)
    return between if any(upstream.lines[index] not in base.counts for index in between) else []


def _nearest(alignment: Alignment, indexes: list[int], default: int | None) -> int | None:
    return next((place for place in map(alignment.place, indexes) if place is not None), default)


def _excerpt(lines: list[str]) -> str:
    """The lines, or the first and last few of them."""
    if len(lines) > _EXCERPT_LINES:
        half = _EXCERPT_LINES // 2
        lines = [*lines[:half], "...", *lines[1 - half :]]
    return "\n".join(lines).strip("\n")
