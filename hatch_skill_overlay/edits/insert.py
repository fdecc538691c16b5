"""Carry a hunk that only adds lines: find its place by what it is and what it stood beside."""

from __future__ import annotations

from dataclasses import dataclass

from hatch_skill_overlay.edits.align import MOST_RIVALS, Alignment
from hatch_skill_overlay.edits.diff import Hunk, likeness
from hatch_skill_overlay.edits.text_lines import (
    ITEM,
    Splice,
    TextLines,
    field,
    gist,
    indent,
    label,
    shape,
)

_SAME_ADDITION = 0.8


@dataclass(frozen=True)
class _Addition:
    lines: list[str]
    """Without blank lines at either end."""
    spaced: list[str]
    """With all the blank lines up to its neighbours."""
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


def carry_addition(alignment: Alignment, local: TextLines, hunk: Hunk) -> Splice | None:
    """The added lines in their place.

    Where upstream has parted their neighbours, they stay with the upper one, unless they lead up
    to the lower one.
    """
    base, upstream = alignment.old, alignment.new
    addition = _addition(base, local, hunk)
    above, below, spaced = addition.above, addition.below, addition.spaced
    top, bottom = alignment.place(above), alignment.place(below)
    if not addition.lines:
        return _respace(upstream, top, bottom, below - above - 1, spaced)
    spot = _spot(alignment, addition, top, bottom)
    if spot is None:
        return _found_between(upstream, addition, top, bottom)
    start, stop = upstream.above(spot) + 1, upstream.below(spot - 1)
    if upstream.in_code(spot) != base.in_code(hunk.start) and (start - 1, stop) != (top, bottom):
        return None
    if (start - 1, stop) != (top, bottom) and (
        made := _found_between(upstream, addition, top, bottom)
    ):
        return made
    if rivals := _competing_lines(alignment, addition, spot):
        return _find_addition_at(
            upstream, addition, [i for i in rivals if _has_same_effect(upstream, addition, spot, i)]
        )
    if stop - start != below - above - 1 or (stop == len(upstream)) != (below == len(base)):
        spaced = _spaced(
            upstream, addition, start, stop, follows=start - 1 == top or stop != bottom
        )
    neighbours = ((above, top), (below, bottom))
    pairs = [(base.line(i), upstream.line(place)) for i, place in neighbours if place is not None]
    return Splice(start, stop, [_with_new_marker(line, pairs) for line in spaced])


def _with_new_marker(line: str, neighbours: list[tuple[str, str]]) -> str:
    """An added item, with the kind of bullet that upstream has given the items beside it."""
    for old, new in neighbours:
        own, was, now = (ITEM.match(each) for each in (line, old, new))
        if (
            own
            and was
            and now
            and (own[1], own[0][-1], bool(was[2])) == (was[1], was[0][-1], bool(now[2]))
        ):
            return own[0][:-1] + now[0][-1] + line[own.end() :]
    return line


def obstacles(alignment: Alignment, local: TextLines, hunk: Hunk) -> list[int]:
    """Upstream's lines that compete with an addition, if that is why it was refused."""
    addition = _addition(alignment.old, local, hunk)
    if not addition.lines:
        return []
    top, bottom = alignment.place(addition.above), alignment.place(addition.below)
    spot = _spot(alignment, addition, top, bottom)
    return [] if spot is None else sorted(_competing_lines(alignment, addition, spot))


def _addition(base: TextLines, local: TextLines, hunk: Hunk) -> _Addition:
    above, below = base.above(hunk.start), base.below(hunk.stop - 1)
    lines = local.lines[hunk.new_start : hunk.new_stop]
    spaced = base.lines[above + 1 : hunk.start] + lines + base.lines[hunk.stop : below]
    page = TextLines(spaced, base.language)
    first, last = page.below(-1), page.above(len(page))
    space_below = len(page) - last - 1
    at_end = below == len(base)
    is_section = (at_end or base.level(below)) and (first or above < 0) and not base.in_code(below)
    return _Addition(
        spaced[first : last + 1],
        spaced,
        above,
        below,
        first,
        space_below,
        page.level(first) if is_section else 0,
        bool((first or above < 0 or base.level(above)) and (space_below or at_end)),
    )


def _respace(
    upstream: TextLines, top: int | None, bottom: int | None, space: int, spaced: list[str]
) -> Splice | None:
    """Carry a change of blank lines alone."""
    if top is None or bottom != upstream.below(top) or bottom is None:
        return None
    return Splice(top + 1, bottom, spaced) if bottom - top - 1 in (space, len(spaced)) else None


def _spaced(
    upstream: TextLines, addition: _Addition, start: int, stop: int, follows: bool
) -> list[str]:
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
    side_by_side = top is not None and upstream.below(top) == bottom
    if side_by_side and addition.is_block and not indent(addition.lines[0]):
        return bottom
    if top is not None and not _ends_alike(base.line(addition.above), upstream.line(top), addition):
        top = None
    if bottom is not None and indent(upstream.line(bottom)) != indent(base.line(addition.below)):
        bottom = None
    if side_by_side and top is not None and bottom is not None:
        return bottom
    if addition.level:
        return _section_spot(alignment, addition, bottom)
    after = None if top is None else _spot_after(alignment, addition, top)
    before = None if bottom is None else _spot_before(alignment, addition, bottom)
    if after is None or before is None:
        return before if after is None else after
    return before if _belongs_below(alignment, addition, after, before) else after


def _belongs_below(alignment: Alignment, addition: _Addition, after: int, before: int) -> bool:
    """Whether the addition stays with its lower neighbour, now that the two are apart."""
    base, upstream = alignment.old, alignment.new
    # A colon introduces what comes next, and the two stay together.
    if addition.lines[-1].endswith(":"):
        return True
    # Where a list's steps have swapped, an added one may be there to guard the next.
    if addition.shape == "-" == shape(base.line(addition.below)) and before < after:
        return True
    # In code, a decorator, a comment and the first line of a passage lead on.
    leads_on = addition.space_above or addition.above < 0
    leads_on = leads_on or addition.lines[-1].lstrip().startswith(("@", "#", "//"))
    if leads_on and base.in_code(addition.below) and not addition.space_below:
        return True
    if addition.is_block and upstream.line(upstream.above(after)).endswith(":"):
        return True
    if base.level(addition.above) or base.level(addition.below):
        return False
    home = alignment.place(base.section(addition.above).start)
    return upstream.section(before).start == home != upstream.section(after - 1).start


def _ends_alike(line: str, new_line: str, addition: _Addition) -> bool:
    """Whether what could follow the old line can follow the new one."""
    if indent(line) != indent(new_line):
        return False
    return (
        bool(addition.is_block or addition.shape or field(line))
        or line.split()[-1:] == new_line.split()[-1:]
    )


def _section_spot(alignment: Alignment, addition: _Addition, bottom: int | None) -> int | None:
    """Where a new section goes: after the one that it followed, or else before the next one."""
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


def _spot_after(alignment: Alignment, addition: _Addition, top: int) -> int | None:
    """The spot past the line above, and past whatever upstream added to its block or item."""
    base, upstream = alignment.old, alignment.new
    spot = top + 1
    if top < 0:
        return None if upstream.in_frontmatter(1) and not base.in_frontmatter(1) else 0
    depth, in_code = indent(addition.lines[0]), base.in_code(addition.above + 1)
    took_children = indent(base.line(addition.below)) > depth
    while (following := upstream.below(spot - 1)) < len(upstream):
        is_child = indent(upstream.lines[following]) > depth
        if took_children and not is_child and not addition.is_block:
            return None
        in_new_code = upstream.in_code(spot) and not in_code
        if not (
            (is_child and not took_children)
            or in_new_code
            or _extends_block(alignment, addition, spot)
        ):
            break
        spot = following + 1
    return spot


def _extends_block(alignment: Alignment, addition: _Addition, index: int) -> bool:
    """Whether this upstream line extends the item or block that the addition came after."""
    base, upstream = alignment.old, alignment.new
    if addition.shape == "-":
        return upstream.continues(index) and not base.continues(addition.above + 1)
    return addition.is_block and base.is_blank(addition.above + 1) and _adjoins(upstream, index)


def _adjoins(page: TextLines, index: int) -> bool:
    """Whether the line is in one block with the line above it."""
    return not any(page.is_blank(i) or page.level(i) for i in (index - 1, index))


def _spot_before(alignment: Alignment, addition: _Addition, bottom: int) -> int | None:
    """The spot ahead of the line below, if the addition has something to do with that line."""
    base, upstream = alignment.old, alignment.new
    previous = upstream.above(bottom)
    line, new_line = base.line(addition.below), upstream.line(bottom)
    if addition.below == len(base) or base.level(addition.below):
        # That line starts something else, so the section above it must still be this one.
        home = alignment.place(base.section(addition.above).start)
        if home != upstream.section(previous).start:
            return None
    if addition.is_block:
        while _adjoins(upstream, bottom) and not upstream.in_frontmatter(bottom - 1):
            bottom -= 1
        return bottom
    if addition.shape in ("-", "|") and not addition.space_below and shape(line) == addition.shape:
        return bottom
    was, now = base.line(addition.above), upstream.line(previous)
    same_setting = (shape(was), indent(was)) == (shape(now), indent(now))
    goes_on_above = addition.space_below and not addition.shape and not field(addition.lines[0])
    starts_alike = line.split()[:1] == new_line.split()[:1]
    return bottom if same_setting and starts_alike and not goes_on_above else None


def _found_between(
    upstream: TextLines, addition: _Addition, top: int | None, bottom: int | None
) -> Splice | None:
    """The addition itself, if upstream has it between the two neighbours."""
    if top is None or bottom is None or bottom - top > MOST_RIVALS:
        return None
    return _find_addition_at(upstream, addition, upstream.filled(top + 1, bottom))


def _find_addition_at(upstream: TextLines, addition: _Addition, starts: list[int]) -> Splice | None:
    wanted = [gist(line) for line in addition.lines]
    for start in starts:
        if gist(upstream.lines[start]) == wanted[0]:
            lines = upstream.lines[start : start + len(wanted)]
            if [gist(line) for line in lines] == wanted:
                return Splice(start, start + len(lines), lines)
    return None


def _competing_lines(alignment: Alignment, addition: _Addition, spot: int) -> list[int]:
    """Upstream's own new lines that say what the addition says, or set the same field."""
    base, upstream = alignment.old, alignment.new
    first = addition.lines[0]
    if addition.level and first in upstream.counts and first not in base.counts:
        return [upstream.index(first)]
    known = set(base.gists(_nearby_lines(base, addition.above)))
    added = [line for line in addition.lines[:MOST_RIVALS] if gist(line) not in known]
    gists = {gist(line) for line in added if alignment.words(line)}
    sayings = [words for words in map(alignment.words, added) if len(words) > 3]

    def repeats(line: str) -> bool:
        if gist(line) in gists or line in base.counts:
            return gist(line) in gists
        return any(likeness(words, alignment.words(line)) > _SAME_ADDITION for words in sayings)

    near = _nearby_lines(upstream, upstream.above(spot))
    repeated = [index for index in near if repeats(upstream.lines[index])]
    # A long addition may share a line or two with upstream's by chance.
    if 3 * len(repeated) < len(gists):
        repeated = []
    return repeated + _same_fields(alignment, addition, spot)


def _same_fields(alignment: Alignment, addition: _Addition, spot: int) -> list[int]:
    """Upstream's lines that newly set a field which the addition sets.

    A field that is set twice is an error in YAML and TOML, or one value silently wins.
    """
    base, upstream = alignment.old, alignment.new
    depth = indent(addition.lines[0])
    fields = {name for line in addition.lines if (name := label(line))}
    if fields:
        old = base.siblings(addition.above + 1, depth, MOST_RIVALS)
        fields = fields.difference(label(base.lines[index]) for index in old)
    new = upstream.siblings(spot, depth, MOST_RIVALS) if fields else []
    return [index for index in new if label(upstream.lines[index]) in fields]


def _has_same_effect(upstream: TextLines, addition: _Addition, spot: int, index: int) -> bool:
    """Whether the same lines at `index` do what they would do at `spot`.

    A paragraph does so anywhere in its section and an item anywhere in its list. Code does not.
    """
    if addition.is_block and not indent(addition.lines[0]) and not upstream.in_code(spot):
        return True
    if upstream.in_frontmatter(spot) or addition.shape in ("-", "|"):
        depth = indent(addition.lines[0])
        between = [upstream.lines[i] for i in upstream.filled(min(spot, index), max(spot, index))]
        return all(
            indent(line) > depth or (indent(line), shape(line)) == (depth, addition.shape)
            for line in between
        )
    return spot in (index, index + len(addition.lines))


def _nearby_lines(page: TextLines, index: int) -> list[int]:
    """The lines of the section that holds this one, within reach of it."""
    section = page.section(index)
    start = max(section.start, index - MOST_RIVALS, 0)
    return page.filled(start, min(section.stop, index + MOST_RIVALS))
