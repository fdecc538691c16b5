"""Guess where a hunk belongs that the merge refused, so that the user can be shown the place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.carry import Addition, is_rewrap
from hatch_skill_overlay.edits.diff import Hunk, insist_on_words, likeness
from hatch_skill_overlay.edits.outcome import Clash
from hatch_skill_overlay.edits.text_lines import Splice, TextLines, field_name, indent, line_words

LIKELY = 0.45
"""The least likeness at which one line is shown as the new form of another."""
_REACH = 6
_EXCERPT_LINES = 12


class Place(NamedTuple):
    """The lines of upstream where a hunk that failed to merge most likely belongs."""

    lines: range
    """Upstream's lines that stand for the hunk's, or for the neighbours of an addition."""
    splice: Splice | None
    """What puts your words there, unless it is unclear which lines they are to replace."""


def describe_hunks(
    alignment: Alignment, yours: TextLines, hunks: Sequence[Hunk]
) -> tuple[Clash, ...]:
    """Return what each hunk changed, and what upstream has at its likeliest place."""
    base, upstream = alignment.base, alignment.upstream
    clashes = []
    for hunk in hunks:
        start, stop = hunk.start, hunk.stop
        if not base.filled(start, stop):
            # An addition replaces nothing, so its neighbours show where it was.
            start, stop = max(base.above(start), 0), min(base.below(stop - 1) + 1, len(base))
            stop = hunk.stop if base.level(stop - 1) and start < hunk.start else stop
        mine = yours.lines[hunk.new_start : hunk.new_stop]
        mine = base.lines[start : hunk.start] + mine + base.lines[hunk.stop : stop]
        texts = _excerpt(base.lines[start:stop]), _excerpt(mine)
        if place := likeliest_place(alignment, yours, hunk):
            first, theirs = place.lines.start, _excerpt(upstream[place.lines])
            clashes.append(Clash(*texts, theirs, first + 1, upstream.title(first)))
        else:
            clashes.append(Clash(*texts, "", None))
    return tuple(clashes)


def likeliest_place(alignment: Alignment, yours: TextLines, hunk: Hunk) -> Place | None:
    """Guess where in upstream the hunk belongs, or return `None` if nothing there is like it."""
    if not (old := alignment.base.filled(hunk.start, hunk.stop)):
        return _place_of_addition(Addition(alignment, yours, hunk))
    if not (found := _most_alike_lines(alignment, old)):
        if not (found := _new_lines_in_place_of(alignment, hunk.start, hunk.stop)):
            return None
        if len(alignment.upstream.filled(found.start, found.stop)) > len(old):
            return Place(found, None)
    mine = yours.lines[hunk.new_start : hunk.new_stop]
    return Place(found, _replacement(alignment, hunk, mine, found))


def resemblance(lines: Sequence[str], others: Sequence[str]) -> float:
    """Return how much the line with the most words is like any of `others`, from 0 to 1."""
    words = max(map(line_words, lines), key=len, default=frozenset[str]())
    return max((likeness(words, line_words(line)) for line in others), default=0)


def _excerpt(lines: list[str]) -> str:
    """Join the lines, or only the first and last few of many."""
    if len(lines) > _EXCERPT_LINES:
        half = _EXCERPT_LINES // 2
        lines = [*lines[:half], "...", *lines[1 - half :]]
    return "\n".join(lines).strip("\n")


def _most_alike_lines(alignment: Alignment, old: list[int]) -> range | None:
    """Return the range of upstream's lines that most resembles the base's lines `old`."""
    base, upstream = alignment.base, alignment.upstream
    longest = max(old, key=lambda index: len(alignment.words(base.lines[index])))
    if (place := _most_alike_line(alignment, longest)) is None:
        return None
    ends = []
    for end, way in ((old[0], -1), (old[-1], 1)):
        reach = 0 if end == longest else 2 * abs(end - longest) + _REACH
        is_one_section = base.section(end) == base.section(longest)
        allowed = upstream.section(place) if is_one_section else range(len(upstream))
        nearby = range(place + way, max(place + way * reach, -1), way)
        scores = {index: alignment.likeness(end, index) for index in nearby if index in allowed}
        best = max(scores, key=scores.__getitem__, default=place)
        ends.append(best if scores.get(best, 0) >= LIKELY else place)
    return range(ends[0], ends[1] + 1)


def _most_alike_line(alignment: Alignment, index: int) -> int | None:
    """Return upstream's line for a line of the base. The lines around it settle a tie."""
    base, upstream = alignment.base, alignment.upstream
    if not 0 <= index < len(base):
        return None
    if (place := alignment.place(index)) is not None:
        return place

    def words_around(text: TextLines, at: int) -> frozenset[str]:
        return line_words(" ".join([text.title(at), *text.lines[max(at - 3, 0) : at + 4]]))

    line, scores = base.lines[index], {}
    for place, other in enumerate(upstream.lines):
        # Any other line was there before, and so is no new form of this one.
        if upstream.counts[other] + (other == line) > base.counts[other]:
            score = likeness(alignment.words(line), alignment.words(other))
            if score >= LIKELY:
                around = likeness(words_around(base, index), words_around(upstream, place))
                scores[place] = score + around / 4
    return max(scores, key=scores.__getitem__, default=None)


def _new_lines_in_place_of(alignment: Alignment, start: int, stop: int) -> range | None:
    """Return what upstream has newly between the lines that stood around `start` to `stop`."""
    base, upstream = alignment.base, alignment.upstream
    if alignment.place(base.section(start).start) is None:
        return None  # The whole section is gone, whatever other section stands there now.
    above = [-1, *base.filled(0, start)][::-1]
    below = [*base.filled(stop, len(base)), len(base)]
    top, bottom = alignment.first_place(above[:_REACH]), alignment.first_place(below[:_REACH])
    between = [] if top is None or bottom is None else upstream.filled(top + 1, bottom)
    is_new = any(line not in base.counts for line in upstream[between])
    return range(between[0], between[-1] + 1) if is_new else None


def _replacement(alignment: Alignment, hunk: Hunk, mine: list[str], found: range) -> Splice:
    """Replace upstream's lines with yours, or only some words if they are still much the same."""
    base, upstream = alignment.base, alignment.upstream
    if not any(map(str.strip, mine)):
        is_apart = upstream.is_blank(found.start - 1) and upstream.is_blank(found.stop)
        return Splice(found.start, min(found.stop + is_apart, len(upstream)), [])
    old = base.lines[hunk.start : hunk.stop]
    was, now = base.paragraph(hunk.start), upstream.paragraph(found.start)
    is_prose = hunk.stop <= was.stop and not (base.in_code(was.start) or base.is_blank(was.start))
    if is_prose and is_rewrap(base[was], upstream[now]):
        mine = [*base.lines[was.start : hunk.start], *mine, *base.lines[hunk.stop : was.stop]]
        old, found = base[was], now
    theirs = upstream[found]
    old, mine = _reindented(old, old[0], theirs[0]), _reindented(mine, old[0], theirs[0])
    merged = insist_on_words("\n".join(old), "\n".join(mine), "\n".join(theirs))
    return Splice(found.start, found.stop, merged.split("\n"))


def _reindented(lines: list[str], was: str, now: str) -> list[str]:
    """Change the indent of the lines as that of a line changed from `was` to `now`."""
    old, new = was[: indent(was)], now[: indent(now)]
    return [line and new + line.removeprefix(old) for line in lines] if was.strip() else lines


def _place_of_addition(addition: Addition) -> Place | None:
    """Guess where in upstream added lines belong, from the lines that stood around them."""
    alignment, base, upstream = addition.alignment, addition.base, addition.upstream
    mine, above, below = addition.lines, addition.above, addition.below
    if not mine:
        return None
    if rivals := addition.rivals():
        return _replace_competing_lines(upstream, rivals, mine)
    top = _most_alike_line(alignment, above)
    bottom = None if addition.ends_section else _most_alike_line(alignment, below)
    if bottom is not None and (top is None or bottom < top or mine[-1].endswith(":")):
        lines = _reindented(mine, base.lines[below], upstream.lines[bottom])
        lines = [*lines, ""] if addition.blanks_below else lines
        return Place(range(bottom, bottom + 1), Splice(bottom, bottom, lines))
    if top is None:
        between = _new_lines_in_place_of(alignment, max(above, 0), min(below + 1, len(base)))
        return Place(between, None) if between else None
    lines = _reindented(mine, base.lines[above], upstream.lines[top])
    lines = ["", *lines] if addition.blanks_above else lines
    spot = (
        upstream.paragraph(top).stop if addition.blanks_above or addition.shape == "-" else top + 1
    )
    return Place(range(top, spot), Splice(spot, spot, lines))


def _replace_competing_lines(upstream: TextLines, rivals: list[int], mine: list[str]) -> Place:
    """Put your section, field or sentence in place of the one that upstream added for it."""
    start, stop = rivals[0], rivals[-1] + 1
    is_clear = len(upstream.filled(start, stop)) == len(rivals)
    if upstream.level(start):
        stop = upstream.above(upstream.section(start).stop) + 1
    elif field_name(upstream.lines[start]):
        while indent(upstream.line(stop)) > indent(upstream.lines[start]):
            stop += 1
    return Place(range(start, stop), Splice(start, stop, mine) if is_clear else None)
