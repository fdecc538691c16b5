"""The likeliest place of a hunk that the merge refused. It is a guess, for the user to confirm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.diff import Hunk, insist_on_words, likeness, words_of
from hatch_skill_overlay.edits.insert import obstacles
from hatch_skill_overlay.edits.outcome import Clash, Outcome, Status
from hatch_skill_overlay.edits.replacement import is_rewrap
from hatch_skill_overlay.edits.text_lines import ITEM, Splice, TextLines, field, gist, indent

LIKELY = 0.45
_REACH = 6


class Place(NamedTuple):
    lines: range
    """Upstream's lines that stand for the hunk's, or for the neighbours of an addition."""
    splice: Splice | None
    """What puts the user's words there, unless it is open which lines they are to replace."""


def likeliest_place(alignment: Alignment, local: TextLines, hunk: Hunk) -> Place | None:
    base, upstream = alignment.old, alignment.new
    mine = local.lines[hunk.new_start : hunk.new_stop]
    old = base.filled(hunk.start, hunk.stop)
    if not old:
        return _place_of_addition(alignment, local, hunk)
    if found := _counterpart(alignment, old):
        return Place(found, _replacement(base, hunk, mine, upstream, found))
    if not (between := _new_lines_in_place_of(alignment, hunk.start, hunk.stop)):
        return None
    is_clear = len(upstream.filled(between.start, between.stop)) <= len(old)
    return Place(between, _replacement(base, hunk, mine, upstream, between) if is_clear else None)


def resemblance(lines: Sequence[str], others: Sequence[str]) -> float:
    """How much the most telling of these lines is like any of the others, from 0 to 1."""
    words = max(map(_words, lines), key=len, default=frozenset[str]())
    return max((likeness(words, _words(line)) for line in others), default=0)


def _words(line: str) -> frozenset[str]:
    return frozenset(words_of(gist(line)))


def _counterpart(alignment: Alignment, old: list[int]) -> range | None:
    """The lines of upstream that are most like these, wherever they stand."""
    base, upstream = alignment.old, alignment.new
    anchor = max(old, key=lambda index: len(alignment.words(base.lines[index])))
    if (place := _line_like(alignment, anchor)) is None:
        return None
    section = upstream.section(place)
    ends = []
    for end, step in ((old[0], -1), (old[-1], 1)):
        reach = 2 * abs(end - anchor) + _REACH
        near = [
            i for i in range(place + step, place + step * reach, step) if 0 <= i < len(upstream)
        ]
        alike = {i: alignment.likeness(end, i) for i in near if end != anchor}
        if base.section(end) == base.section(anchor):
            alike = {i: score for i, score in alike.items() if i in section}
        best = max(alike, key=alike.__getitem__, default=place)
        ends.append(best if alike.get(best, 0) >= LIKELY else place)
    return range(ends[0], ends[1] + 1)


def _line_like(alignment: Alignment, index: int) -> int | None:
    """Upstream's line for this one. Of several as alike, that in the most alike company wins."""
    base, upstream = alignment.old, alignment.new
    if not 0 <= index < len(base):
        return None
    if (place := alignment.place(index)) is not None:
        return place
    line, words = base.lines[index], alignment.words(base.lines[index])

    def company(page: TextLines, at: int) -> frozenset[str]:
        return _words(" ".join([page.title(at), *page.lines[max(at - 3, 0) : at + 4]]))

    # Any other line was there before, and so is no new form of this one.
    scores = {
        at: score + likeness(company(base, index), company(upstream, at)) / 4
        for at, other in enumerate(upstream.lines)
        if upstream.counts[other] + (other == line) > base.counts[other]
        and (score := likeness(words, alignment.words(other))) >= LIKELY
    }
    return max(scores, key=scores.__getitem__, default=None)


def _new_lines_in_place_of(alignment: Alignment, start: int, stop: int) -> range | None:
    """What upstream has newly between the lines that stood around these."""
    base, upstream = alignment.old, alignment.new
    heading = base.section(start).start
    if heading >= 0 and alignment.place(heading) is None:
        return None  # Its whole section is gone, whatever other section stands there now.
    above = [-1, *base.filled(0, start)][: -_REACH - 1 : -1]
    below = [*base.filled(stop, len(base)), len(base)][:_REACH]
    top, bottom = (
        next((place for place in map(alignment.place, side) if place is not None), None)
        for side in (above, below)
    )
    if top is None or bottom is None:
        return None
    between = upstream.filled(top + 1, bottom)
    is_new = any(upstream.lines[index] not in base.counts for index in between)
    return range(between[0], between[-1] + 1) if is_new else None


def _replacement(
    base: TextLines, hunk: Hunk, mine: list[str], upstream: TextLines, found: range
) -> Splice:
    """The user's lines for upstream's. In a line that is still much the same, only their words."""
    old, theirs = base.lines[hunk.start : hunk.stop], upstream.lines[found.start : found.stop]
    if not any(map(str.strip, mine)):
        is_apart = upstream.is_blank(found.start - 1) and upstream.is_blank(found.stop)
        return Splice(found.start, min(found.stop + is_apart, len(upstream)), [])
    was, now = base.paragraph(hunk.start), upstream.paragraph(found.start)
    paragraphs = base.lines[was.start : was.stop], upstream.lines[now.start : now.stop]
    is_prose = hunk.stop <= was.stop and not (base.in_code(was.start) or base.is_blank(was.start))
    if is_prose and is_rewrap(*paragraphs):
        mine = [*base.lines[was.start : hunk.start], *mine, *base.lines[hunk.stop : was.stop]]
        (old, theirs), found = paragraphs, now
    mine = _indented(mine, old[0], theirs[0])
    merged = insist_on_words(
        "\n".join(_indented(old, old[0], theirs[0])), "\n".join(mine), "\n".join(theirs)
    )
    return Splice(found.start, found.stop, merged.split("\n"))


def _indented(lines: list[str], was: str, now: str) -> list[str]:
    """The lines, moved as far as a line was moved to the side."""
    old, new = was[: indent(was)], now[: indent(now)]
    return [line and new + line.removeprefix(old) for line in lines] if was.strip() else lines


def _place_of_addition(alignment: Alignment, local: TextLines, hunk: Hunk) -> Place | None:
    base, upstream = alignment.old, alignment.new
    added = local.filled(hunk.new_start, hunk.new_stop)
    if not added:
        return None
    mine = local.lines[added[0] : added[-1] + 1]
    if rivals := obstacles(alignment, local, hunk):
        return _in_place_of_rivals(upstream, rivals, mine)
    above, below = base.above(hunk.start), base.below(hunk.stop - 1)
    top, bottom = _line_like(alignment, above), _line_like(alignment, below)
    if base.level(below):
        bottom = None  # It starts something else.
    if bottom is not None and (top is None or bottom < top or mine[-1].endswith(":")):
        space = [""] * local.is_blank(added[-1] + 1)
        lines = _indented(mine, base.lines[below], upstream.lines[bottom]) + space
        return Place(range(bottom, bottom + 1), Splice(bottom, bottom, lines))
    if top is None:
        between = _new_lines_in_place_of(alignment, max(above, 0), min(below + 1, len(base)))
        return Place(between, None) if between else None
    space = [""] * local.is_blank(added[0] - 1)
    spot = upstream.paragraph(top).stop if space or ITEM.match(mine[0]) else top + 1
    lines = space + _indented(mine, base.lines[above], upstream.lines[top])
    return Place(range(top, spot), Splice(spot, spot, lines))


def _in_place_of_rivals(upstream: TextLines, rivals: list[int], mine: list[str]) -> Place:
    """The user's field or section for upstream's of that name, and their sentence for its like."""
    start, stop = rivals[0], rivals[-1] + 1
    if upstream.level(start):
        stop = upstream.above(upstream.section(start).stop) + 1
    elif field(upstream.lines[start]):
        while indent(upstream.line(stop)) > indent(upstream.lines[start]):
            stop += 1
    is_clear = len(upstream.filled(start, rivals[-1] + 1)) == len(rivals)
    return Place(range(start, stop), Splice(start, stop, mine) if is_clear else None)


# PART: Say why an edit was refused: what it changed, and what upstream has there now.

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
