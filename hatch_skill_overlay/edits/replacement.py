"""Carry a hunk that rewords, replaces or removes lines of the base."""

from __future__ import annotations

import itertools

from hatch_skill_overlay.edits.align import MOST_RIVALS, Alignment, clear_best
from hatch_skill_overlay.edits.diff import Hunk, likeness, merge_words
from hatch_skill_overlay.edits.text_lines import ITEM, Splice, TextLines, field, indent

_SAME_PARAGRAPH = 0.7


def carry_change(alignment: Alignment, local: TextLines, hunk: Hunk) -> Splice | None:
    base, upstream = alignment.old, alignment.new
    old, lines = base.filled(hunk.start, hunk.stop), local.lines[hunk.new_start : hunk.new_stop]
    if made := _already_in_upstream(alignment, local, hunk):
        return made
    first = alignment.place(old[0])
    if first is None:
        return None
    if hunk.stop - hunk.start == 1 and any(map(str.strip, lines)):
        if _upstream_added_to_it(alignment, local, hunk, first, first):
            return None
        merged = merge_words(base.lines[old[0]], "\n".join(lines), upstream.lines[first])
        return None if merged is None else Splice(first, first + 1, merged.split("\n"))
    last = alignment.place(old[-1])
    if last is None or upstream.gists(upstream.filled(first, last + 1)) != base.gists(old):
        return None
    if _upstream_added_to_it(alignment, local, hunk, first, last):
        return None
    # Take the hunk's blank lines too, as far as upstream still has them.
    start = max(first - (old[0] - hunk.start), upstream.above(first) + 1)
    stop = min(last + hunk.stop - old[-1], upstream.below(last))
    if not lines and stop == len(upstream) and hunk.stop < len(base):
        start = upstream.above(first) + 1
    return Splice(start, stop, lines)


def _already_in_upstream(alignment: Alignment, local: TextLines, hunk: Hunk) -> Splice | None:
    """Upstream's lines, if they are the user's, in the hunk's place."""
    base, upstream = alignment.old, alignment.new
    old = base.filled(hunk.start, hunk.stop)
    new = local.filled(hunk.new_start, hunk.new_stop)
    if not all(local.lines[index] in upstream.counts for index in new):
        return None
    above = alignment.place(base.above(hunk.start))
    below = alignment.place(base.below(hunk.stop - 1))
    if not new:
        if above is None or below != upstream.below(above) or below is None:
            return None
        return Splice(below, below, []) if _is_gone(alignment, old, above) else None
    wanted = local.lines[new[0] : new[-1] + 1]
    starts = [] if above is None else [upstream.below(above)]
    starts += [] if below is None else [upstream.above(below) + 1 - len(wanted)]
    for start in starts:
        if start >= 0 and upstream.lines[start : start + len(wanted)] == wanted:
            enclosed = len(starts) == 2 and starts[0] == starts[1]
            fresh = any(line not in base.counts for line in wanted)
            gone = all(alignment.unchanged(index) is None for index in _most_distinctive(base, old))
            if enclosed or (fresh and gone):
                return Splice(start, start + len(wanted), wanted)
    return None


def _is_gone(alignment: Alignment, old: list[int], near: int) -> bool:
    """Whether upstream removed the lines, and did not merely move or reword them."""
    base, upstream = alignment.old, alignment.new
    distinctive = _most_distinctive(base, old)
    if any(upstream.counts[base.lines[i]] >= base.counts[base.lines[i]] for i in distinctive):
        return False
    section = upstream.section(near)
    return not any(alignment.has_new_likeness(i, section) for i in distinctive[:MOST_RIVALS])


def _most_distinctive(page: TextLines, indexes: list[int]) -> list[int]:
    """The lines whose presence says most: those that the page has only once, if there are any."""
    return [index for index in indexes if page.counts[page.lines[index]] == 1] or indexes


def _upstream_added_to_it(
    alignment: Alignment, local: TextLines, hunk: Hunk, first: int, last: int
) -> bool:
    """Whether upstream added to a section, item or paragraph that the hunk takes away whole."""
    base, upstream = alignment.old, alignment.new
    old, new = base.filled(hunk.start, hunk.stop), local.filled(hunk.new_start, hunk.new_stop)
    line = base.lines[old[0]]
    if len(old) == len(new) == 1 and not field(line):
        return False
    after, new_after = base.below(old[-1]), upstream.below(last)
    if not new and upstream.continues(first) and not base.continues(old[0]):
        return True
    if new_after == len(upstream) or upstream.lines[new_after] == base.line(after):
        return False
    levels = [level for level in map(base.level, old) if level]
    if levels and (after == len(base) or base.level(after)):
        deepest = max(min(levels), base.level(after))
        return not 0 < upstream.level(new_after) <= deepest
    if indent(upstream.lines[new_after]) > indent(line) >= indent(base.line(after)):
        return True
    return not new and upstream.continues(last + 1) and not base.continues(old[-1] + 1)


def carry_paragraph(alignment: Alignment, paragraph: range, lines: list[str]) -> Splice | None:
    """Merge by words a paragraph that upstream wrapped anew. `lines` is the user's version."""
    base, upstream = alignment.old, alignment.new
    if base.in_code(paragraph.start) or len(paragraph) > MOST_RIVALS:
        return None
    place = _find_paragraph(alignment, paragraph)
    if place is None or upstream.in_code(place.start):
        return None
    old, new = (
        base.lines[paragraph.start : paragraph.stop],
        upstream.lines[place.start : place.stop],
    )
    if not is_rewrap(old, new):
        return None
    if not lines:
        return (
            Splice(place.start, place.stop, [])
            if " ".join(old).split() == " ".join(new).split()
            else None
        )
    merged = merge_words("\n".join(old), "\n".join(lines), "\n".join(new))
    return None if merged is None else Splice(place.start, place.stop, merged.split("\n"))


def is_rewrap(old: list[str], new: list[str]) -> bool:
    """Whether words flowed from line to line, with no change of indent, which code would mind."""
    if indent(old[0]) != indent(new[0]) or bool(ITEM.match(old[0])) != bool(ITEM.match(new[0])):
        return False
    if len({indent(line) for line in old[1:] + new[1:]}) > 1:
        return False
    for one, other in ((old, new), (new, old)):
        inside = {pair for words in map(str.split, other) for pair in itertools.pairwise(words)}
        split = [line.split() for line in one]
        if any((a[-1], b[0]) in inside for a, b in itertools.pairwise(split)):
            return True
    return False


def _find_paragraph(alignment: Alignment, paragraph: range) -> range | None:
    base, upstream = alignment.old, alignment.new
    gaps = alignment.gap(paragraph[0]), alignment.gap(paragraph[-1])
    start, stop = gaps[0].top + 1, gaps[1].bottom
    if max(stop - start, len(gaps[0].new), len(gaps[1].new)) > MOST_RIVALS:
        return None
    old, new = base.filled(start, stop), [*gaps[0].new, *gaps[1].new]
    rivals, candidates = _paragraphs(alignment, base, old), _paragraphs(alignment, upstream, new)
    words = rivals[paragraph.start]
    place = clear_best({j: likeness(words, other) for j, other in candidates.items()})
    if place is None or likeness(words, candidates[place]) < _SAME_PARAGRAPH:
        return None
    best = clear_best({i: likeness(other, candidates[place]) for i, other in rivals.items()})
    if best != paragraph.start or not alignment.same_section(paragraph.start, place):
        return None
    return upstream.paragraph(place)


def _paragraphs(
    alignment: Alignment, page: TextLines, indexes: list[int]
) -> dict[int, frozenset[str]]:
    """The words of the paragraphs that hold those lines, by each one's first line."""
    found = {}
    paragraph = range(0)
    for index in indexes:
        if index not in paragraph:
            paragraph = page.paragraph(index)
            text = " ".join(page.lines[paragraph.start : paragraph.stop])
            found[paragraph.start] = alignment.words(text)
    return found
