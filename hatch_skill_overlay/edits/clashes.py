"""Say why an edit was refused: what it changed, and what upstream has there now."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.diff import Hunk
from hatch_skill_overlay.edits.likeliest import likeliest_place
from hatch_skill_overlay.edits.outcome import Clash, Outcome, Status
from hatch_skill_overlay.edits.text_lines import TextLines

_EXCERPT_LINES = 12


def refusal(alignment: Alignment, local: TextLines, hunks: Sequence[Hunk]) -> Outcome:
    clashes = tuple(_clash(alignment, local, hunk) for hunk in hunks)
    status = Status.CONFLICT if any(clash.theirs for clash in clashes) else Status.STALE
    return Outcome(status, None, clashes)


def _clash(alignment: Alignment, local: TextLines, hunk: Hunk) -> Clash:
    base, upstream = alignment.old, alignment.new
    start, stop = hunk.start, hunk.stop
    if not base.filled(start, stop):
        # An addition replaces nothing, so its neighbours show where it was.
        start, stop = max(base.above(start), 0), min(base.below(stop - 1) + 1, len(base))
        stop = hunk.stop if base.level(stop - 1) and start < hunk.start else stop
    yours = local.lines[hunk.new_start : hunk.new_stop]
    yours = base.lines[start : hunk.start] + yours + base.lines[hunk.stop : stop]
    clash = Clash(_excerpt(base.lines[start:stop]), _excerpt(yours), "", None)
    if not (place := likeliest_place(alignment, local, hunk)):
        return clash
    first = place.lines.start
    theirs = _excerpt(upstream.lines[first : place.lines.stop])
    return replace(clash, theirs=theirs, line=first + 1, heading=upstream.title(first))


def _excerpt(lines: list[str]) -> str:
    """The lines, or the first and last few of them."""
    if len(lines) > _EXCERPT_LINES:
        half = _EXCERPT_LINES // 2
        lines = [*lines[:half], "...", *lines[1 - half :]]
    return "\n".join(lines).strip("\n")
