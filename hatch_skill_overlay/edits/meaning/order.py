"""Whether added lines are still below what they followed, and above what they came before."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from hatch_skill_overlay.edits.align import ALIKE, MOST_RIVALS, Alignment
from hatch_skill_overlay.edits.meaning.parents import Spot
from hatch_skill_overlay.edits.text_lines import ITEM, TextLines, gist, indent

_FEW_WORDS = 3


def keeps_order(alignment: Alignment, was: int, now: int, added: Spot) -> bool:
    """Whether no neighbour of an addition changed sides.

    It stood before line `was` of the base, and is put before line `now` of upstream. `added` is its
    first line in the user's text.
    """
    base = alignment.old
    above, below = base.above(was), base.below(was - 1)
    if level := added.tree.page.level(added.at):
        neighbours = [i for i in (base.section(above).start, below) if base.level(i) == level]
    else:
        item = ITEM.match(added.text)
        # A step may need any earlier one, or prepare any later one.
        reach = MOST_RIVALS if (item and item[2]) or base.in_code(was) else 1
        depth = indent(added.text)
        neighbours = [
            *_passage(base, range(above, -1, -1)[:reach], depth),
            *_passage(base, range(below, len(base))[:reach], depth),
        ]
    return all(_stays_on_its_side(alignment, i, now, i <= above) for i in neighbours)


def _passage(page: TextLines, indexes: range, depth: int) -> Iterator[int]:
    """The first of these lines, up to one that is blank or belongs to a wider parent."""
    return takewhile(
        lambda i: not (page.is_blank(i) or page.level(i) or indent(page.lines[i]) < depth), indexes
    )


def _stays_on_its_side(alignment: Alignment, index: int, now: int, is_above: bool) -> bool:
    base, upstream = alignment.old, alignment.new
    place = alignment.place(index)
    if place is None and base.has_once(index, upstream):
        place = upstream.index(base.lines[index])
    if place is not None:
        return (place < now) == is_above
    # Upstream may have both moved it and reworded it, or wrapped it anew.
    section = upstream.section(now - 1)
    start, stop = (now, section.stop) if is_above else (section.start + 1, now)
    words = _unwrapped(base, range(index, index + 1))
    if len(words.split()) > _FEW_WORDS and _unwrapped(upstream, section).count(words) == 1:
        return words not in _unwrapped(upstream, range(start, stop))
    known = set(base.gists(base.filled(max(index - MOST_RIVALS, 0), index)))
    known |= set(base.gists(base.filled(index + 1, min(index + MOST_RIVALS, len(base)))))
    return not any(
        gist(upstream.lines[each]) not in known and alignment.likeness(index, each) >= ALIKE
        for each in upstream.filled(start, stop)[:MOST_RIVALS]
    )


def _unwrapped(page: TextLines, indexes: range) -> str:
    return " ".join(word for index in indexes for word in gist(page.line(index)).split())
