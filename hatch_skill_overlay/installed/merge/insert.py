"""Carry a hunk that only adds lines: find its place by what it is and what it stood beside."""

from __future__ import annotations

from dataclasses import dataclass

from hatch_skill_overlay.installed.merge.align import MOST_RIVALS, Alignment
from hatch_skill_overlay.installed.merge.diff import Hunk
from hatch_skill_overlay.installed.merge.hunks import Splice
from hatch_skill_overlay.installed.merge.page import Page, field, gist, indent, shape
from hatch_skill_overlay.installed.merge.words import likeness

_SAME_ADDITION = 0.8


@dataclass(frozen=True)
class _Addition:
    lines: list[str]
    """Without blank lines at either end."""
    above: int
    below: int
    """The nearest lines of the base that are not blank."""
    space_above: int
    space_below: int
    level: int
    """That of its first line, if it is a section of its own, else 0."""
    is_block: bool
    """Whether it stands apart from both neighbours."""

    @property
    def shape(self) -> str:
        return shape(self.lines[0])


def carry_addition(alignment: Alignment, local: Page, hunk: Hunk) -> Splice | None:
    base, upstream = alignment.old, alignment.new
    above, below = base.above(hunk.start), base.below(hunk.stop - 1)
    top, bottom = alignment.place(above), alignment.place(below)
    lines = local.lines[hunk.new_start : hunk.new_stop]
    spaced = base.lines[above + 1 : hunk.start] + lines + base.lines[hunk.stop : below]
    if not any(map(str.strip, lines)):
        return _respace(upstream, top, bottom, below - above - 1, spaced)
    addition = _addition(base, above, below, spaced)
    spot = _spot(alignment, addition, top, bottom)
    if spot is None:
        return _between(upstream, addition, top, bottom)
    start, stop = upstream.above(spot) + 1, upstream.below(spot - 1)
    if upstream.in_code(spot) != base.in_code(hunk.start) and (start - 1, stop) != (top, bottom):
        return None
    if (start - 1, stop) != (top, bottom) and (made := _between(upstream, addition, top, bottom)):
        return made
    if rivals := _rivals(alignment, addition, start, stop):
        return _find(upstream, addition, rivals)
    if stop - start != below - above - 1 or (stop == len(upstream)) != (below == len(base)):
        spaced = _spaced(
            upstream, addition, start, stop, follows=start - 1 == top or stop != bottom
        )
    return Splice(start, stop, spaced)


def _addition(base: Page, above: int, below: int, spaced: list[str]) -> _Addition:
    page = Page(spaced)
    first, last = page.below(-1), page.above(len(page))
    space_below = len(page) - last - 1
    at_end = below == len(base)
    is_section = (at_end or base.level(below)) and (first or above < 0) and not base.in_code(below)
    return _Addition(
        spaced[first : last + 1],
        above,
        below,
        first,
        space_below,
        page.level(first) if is_section else 0,
        bool((first or above < 0 or base.level(above)) and (space_below or at_end)),
    )


def _respace(
    upstream: Page, top: int | None, bottom: int | None, space: int, spaced: list[str]
) -> Splice | None:
    """Carry a change of blank lines alone."""
    if top is None or bottom != upstream.below(top) or bottom is None:
        return None
    return Splice(top + 1, bottom, spaced) if bottom - top - 1 in (space, len(spaced)) else None


def _spaced(upstream: Page, addition: _Addition, start: int, stop: int, follows: bool) -> list[str]:
    """The lines with the user's spacing towards their anchor, and upstream's on the other side."""
    other = stop - start or int(addition.is_block and addition.shape != "-")
    above, below = (addition.space_above, other) if follows else (other, addition.space_below)
    if stop == len(upstream):
        above, below = above or int(addition.level > 0), stop - start
    return [""] * (above if start else 0) + addition.lines + [""] * below


def _spot(
    alignment: Alignment, addition: _Addition, top: int | None, bottom: int | None
) -> int | None:
    """The upstream line before which the addition belongs."""
    base, upstream = alignment.old, alignment.new
    follows = top is not None and _ends_alike(
        base.line(addition.above), upstream.line(top), addition
    )
    leads = bottom is not None and indent(upstream.line(bottom)) == indent(
        base.line(addition.below)
    )
    if (
        top is not None
        and upstream.below(top) == bottom
        and (follows or addition.is_block)
        and (leads or (follows and not indent(addition.lines[0])))
    ):
        return bottom
    if addition.level:
        return _section_spot(alignment, addition, bottom)
    after = _after(alignment, addition, top) if top is not None and follows else None
    before = _before(alignment, addition, bottom) if bottom is not None and leads else None
    # A colon introduces what comes next, and the two stay together.
    introduces = addition.lines[-1].endswith(":") or (
        after is not None
        and addition.is_block
        and upstream.line(upstream.above(after)).endswith(":")
    )
    if before is not None and (after is None or introduces):
        return before
    if after is None or before is None:
        return after
    parted = upstream.section(after - 1) != upstream.section(upstream.above(before))
    if parted and not base.level(addition.below) and not base.level(addition.above):
        # One neighbour left the section. The addition stays with the one that did not.
        home = alignment.place(base.section(addition.above).start)
        return before if upstream.section(before).start == home else after
    return after


def _ends_alike(line: str, new_line: str, addition: _Addition) -> bool:
    """Whether what could follow the old line can follow the new one."""
    if indent(line) != indent(new_line):
        return False
    return (
        bool(addition.is_block or addition.shape or field(line))
        or line.split()[-1:] == new_line.split()[-1:]
    )


def _section_spot(alignment: Alignment, addition: _Addition, bottom: int | None) -> int | None:
    """A new section follows the one that it followed, or else precedes the one it preceded."""
    base, upstream = alignment.old, alignment.new
    next_level = base.level(addition.below)
    if next_level > addition.level:
        return bottom if bottom is not None and upstream.level(bottom) else None
    section = base.section(addition.above)
    for index in reversed(base.filled(max(section.start, 0), section.stop)[:MOST_RIVALS]):
        if (place := alignment.place(index)) is not None:
            stop = upstream.section(place).stop
            while stop != bottom and upstream.level(stop) > addition.level:
                stop = upstream.section(stop).stop
            return stop
    if bottom is not None and next_level == upstream.level(bottom) == addition.level:
        return bottom
    return None


def _after(alignment: Alignment, addition: _Addition, top: int) -> int | None:
    """Past the line above, and past whatever upstream added to its block or item."""
    base, upstream = alignment.old, alignment.new
    spot = top + 1
    if top < 0:
        return None if upstream.in_frontmatter(1) and not base.in_frontmatter(1) else 0
    depth, in_code = indent(addition.lines[0]), base.in_code(addition.above + 1)
    had_children = indent(base.line(addition.below)) > depth
    whole_blocks = (addition.is_block and addition.below > addition.above + 1) or (
        addition.is_block and addition.below == len(base)
    )
    while (following := upstream.below(spot - 1)) < len(upstream):
        adjoins = following == spot and not upstream.level(spot) and not upstream.level(spot - 1)
        if not (
            (indent(upstream.lines[following]) > depth and not had_children)
            or (adjoins and whole_blocks and (addition.shape != "-" or upstream.continues(spot)))
            or (
                addition.shape == "-"
                and upstream.continues(spot)
                and not base.continues(addition.above + 1)
            )
            or (upstream.in_code(spot) and not in_code)
        ):
            break
        spot = following + 1
    if had_children and not addition.is_block and indent(upstream.line(following)) <= depth:
        return None
    return spot


def _before(alignment: Alignment, addition: _Addition, bottom: int) -> int | None:
    """Ahead of the line below, if the addition has something to do with that line."""
    base, upstream = alignment.old, alignment.new
    previous = upstream.above(bottom)
    line, new_line = base.line(addition.below), upstream.line(bottom)
    if addition.below == len(base) or base.level(addition.below):
        # That line starts something else, so the section above it must still be this one.
        if alignment.place(base.section(addition.above).start) != upstream.section(previous).start:
            return None
    if addition.is_block:
        while upstream.continues(bottom) or (
            shape(upstream.line(bottom - 1)) in ("-", "|")
            and not upstream.is_blank(bottom)
            and not upstream.level(bottom)
        ):
            bottom -= 1
        return bottom
    if addition.shape in ("-", "|") and not addition.space_below and shape(line) == addition.shape:
        return bottom
    was, now = base.line(addition.above), upstream.line(previous)
    if (
        shape(was) != shape(now)
        or indent(was) != indent(now)
        or not (addition.shape or field(addition.lines[0]) or not addition.space_below)
    ):
        return None
    return bottom if line.split()[:1] == new_line.split()[:1] else None


def _between(
    upstream: Page, addition: _Addition, top: int | None, bottom: int | None
) -> Splice | None:
    """The addition itself, if upstream has it between the two neighbours."""
    if top is None or bottom is None or bottom - top > MOST_RIVALS:
        return None
    return _find(upstream, addition, upstream.filled(top + 1, bottom))


def _find(upstream: Page, addition: _Addition, starts: list[int]) -> Splice | None:
    wanted = [gist(line) for line in addition.lines]
    for start in starts:
        if gist(upstream.lines[start]) == wanted[0]:
            lines = upstream.lines[start : start + len(wanted)]
            if [gist(line) for line in lines] == wanted:
                return Splice(start, start + len(lines), lines)
    return None


def _rivals(alignment: Alignment, addition: _Addition, start: int, stop: int) -> list[int]:
    """Upstream's own new lines that say what the addition says, or set the same field."""
    base, upstream = alignment.old, alignment.new
    first = addition.lines[0]
    if addition.level and first in upstream.counts and first not in base.counts:
        return [upstream.indexes[first]]
    old, new = _near(base, addition.above, addition.below), _near(upstream, start - 1, stop)
    known = set(base.gists(old))
    fresh = [index for index in new if gist(upstream.lines[index]) not in known]
    if not fresh:
        return []
    added = [
        line for line in addition.lines[:MOST_RIVALS] if line.strip() and gist(line) not in known
    ]
    fields = (
        set()
        if addition.is_block
        else {field(line) for line in added} - {field(base.lines[i]) for i in old} - {None}
    )
    gists = {gist(line) for line in added if alignment.words(line)}
    sayings = [words for words in map(alignment.words, added) if len(words) > 3]
    return [
        index
        for index in fresh
        if gist(line := upstream.lines[index]) in gists
        or field(line) in fields
        or (
            line not in base.counts
            and any(likeness(words, alignment.words(line)) > _SAME_ADDITION for words in sayings)
        )
    ]


def _near(page: Page, above: int, below: int) -> list[int]:
    """The lines of the section that holds a place, within reach of it."""
    section = page.section(above)
    start = max(section.start, above - MOST_RIVALS, 0)
    return page.filled(start, min(section.stop, below + MOST_RIVALS))
