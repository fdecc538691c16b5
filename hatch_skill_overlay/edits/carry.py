"""Carry one hunk of an edit into upstream: lines that it adds, rewords, replaces or removes.

The functions here only say where the hunk would go, and return `None` if it has no place.
"""

from __future__ import annotations

from itertools import pairwise

from hatch_skill_overlay.edits.align import MOST_CANDIDATES, Alignment
from hatch_skill_overlay.edits.diff import ALIKE, Hunk, likeness, merge_words
from hatch_skill_overlay.edits.text_lines import (
    ITEM,
    Splice,
    TextLines,
    defined_term,
    field_name,
    gist,
    indent,
    shape,
)

_SAME_ADDITION = 0.8
"""The likeness from which a new line of upstream says what an added line says."""


def carry_hunk(alignment: Alignment, yours: TextLines, hunk: Hunk) -> Splice | None:
    """Return the replacement of upstream's lines that makes the hunk's change, or `None`."""
    base, upstream = alignment.base, alignment.upstream
    old, lines = base.filled(hunk.start, hunk.stop), yours.lines[hunk.new_start : hunk.new_stop]
    if not old:
        return Addition(alignment, yours, hunk).carry()
    new = yours.filled(hunk.new_start, hunk.new_stop)
    wanted = yours.lines[new[0] : new[-1] + 1] if new else []
    if made := _change_in_upstream(alignment, old, wanted):
        return made
    if (first := alignment.place(old[0])) is None:
        return None
    if hunk.stop - hunk.start == 1 and new:
        merged = merge_words(base.lines[hunk.start], "\n".join(lines), upstream.lines[first])
        return None if merged is None else Splice(first, first + 1, merged.split("\n"))
    last = alignment.place(old[-1])
    if last is None or upstream.gists(upstream.filled(first, last + 1)) != base.gists(old):
        return None
    is_taken_whole = not len(old) == len(new) == 1
    if is_taken_whole and _has_grown(alignment, old, first, last, is_removed=not new):
        return None
    # Take the hunk's blank lines too, as far as upstream still has them.
    start = max(first - (old[0] - hunk.start), upstream.above(first) + 1)
    stop = min(last + hunk.stop - old[-1], upstream.below(last))
    if not lines and stop == len(upstream) and hunk.stop < len(base):
        start = upstream.above(first) + 1
    return Splice(start, stop, lines)


def _change_in_upstream(alignment: Alignment, old: list[int], wanted: list[str]) -> Splice | None:
    """Return a splice that changes nothing, if upstream has `wanted` in place of the old lines."""
    base, upstream = alignment.base, alignment.upstream
    if not all(line in upstream.counts for line in wanted):
        return None
    top, bottom = alignment.place(base.above(old[0])), alignment.place(base.below(old[-1]))
    # A line that the base has several times says little about whether these lines are gone.
    telling = [index for index in old if base.counts[base.lines[index]] == 1] or old
    if not wanted:
        is_gone = all(upstream.counts[line] < base.counts[line] for line in base[telling])
        if top is None or bottom != upstream.below(top) or not is_gone:
            return None
        is_reworded = _has_rewording(alignment, telling, upstream.section(top))
        return None if is_reworded else Splice(upstream.below(top), upstream.below(top), [])
    starts = [] if top is None else [upstream.below(top)]
    starts += [] if bottom is None else [upstream.above(bottom) + 1 - len(wanted)]
    has_both_neighbours = len(starts) == 2 and starts[0] == starts[1]
    is_new = any(line not in base.counts for line in wanted)
    if has_both_neighbours or (is_new and not any(map(alignment.is_unchanged, telling))):
        for start in starts:
            if start >= 0 and upstream.lines[start : start + len(wanted)] == wanted:
                return Splice(start, start + len(wanted), wanted)
    return None


def _has_rewording(alignment: Alignment, old: list[int], section: range) -> bool:
    """Tell whether a section of upstream has a new line that is like one of the old lines."""
    base, upstream = alignment.base, alignment.upstream
    return any(
        alignment.likeness(index, place) >= ALIKE
        for place in upstream.filled(max(section.start, 0), section.stop)[:MOST_CANDIDATES]
        if upstream.counts[upstream.lines[place]] > base.counts[upstream.lines[place]]
        for index in old[:MOST_CANDIDATES]
    )


def _has_grown(
    alignment: Alignment, old: list[int], first: int, last: int, *, is_removed: bool
) -> bool:
    """Tell whether upstream added to the paragraph, section or item that the old lines make up.

    Upstream has those lines from `first` to `last`.
    """
    base, upstream = alignment.base, alignment.upstream
    if is_removed and upstream.continues(first) and not base.continues(old[0]):
        return True
    after, new_after = base.below(old[-1]), upstream.below(last)
    if new_after == len(upstream) or upstream.lines[new_after] == base.line(after):
        return False
    levels = [level for level in map(base.level, old) if level]
    if levels and (after == len(base) or base.level(after)):
        return not 0 < upstream.level(new_after) <= max(min(levels), base.level(after))
    if indent(upstream.lines[new_after]) > indent(base.lines[old[0]]) >= indent(base.line(after)):
        return True
    return is_removed and upstream.continues(last + 1) and not base.continues(old[-1] + 1)


def carry_paragraph(alignment: Alignment, paragraph: range, yours: list[str]) -> Splice | None:
    """Merge your version of a paragraph word by word, if upstream has wrapped it anew."""
    base, upstream = alignment.base, alignment.upstream
    if base.in_code(paragraph.start) or len(paragraph) > MOST_CANDIDATES:
        return None
    place = alignment.paragraph_place(paragraph)
    if place is None or not is_rewrap(base[paragraph], upstream[place]):
        return None
    old, new = "\n".join(base[paragraph]), "\n".join(upstream[place])
    if not yours:
        return Splice(place.start, place.stop, []) if old.split() == new.split() else None
    merged = merge_words(old, "\n".join(yours), new)
    return None if merged is None else Splice(place.start, place.stop, merged.split("\n"))


def is_rewrap(old: list[str], new: list[str]) -> bool:
    """Tell whether words flowed from line to line, with no change of indent."""
    if indent(old[0]) != indent(new[0]) or len(set(map(indent, old[1:] + new[1:]))) > 1:
        return False
    for one, other in ((old, new), (new, old)):
        within_lines = {pair for line in other for pair in pairwise(line.split())}
        if any((a.split()[-1], b.split()[0]) in within_lines for a, b in pairwise(one)):
            return True
    return False


class Addition:
    """A hunk that only adds lines, or only changes blank ones.

    Its neighbours are the nearest lines that are not blank: `above` and `below` in the base, `top`
    and `bottom` in upstream. Where upstream has parted them, the addition stays with the upper
    one, unless it leads up to the lower one.
    """

    def __init__(self, alignment: Alignment, yours: TextLines, hunk: Hunk) -> None:
        self.alignment, self.upstream = alignment, alignment.upstream
        self.base = base = alignment.base
        self.above, self.below = base.above(hunk.start), base.below(hunk.stop - 1)
        self.top, self.bottom = alignment.place(self.above), alignment.place(self.below)
        self.in_code = base.in_code(hunk.start)
        self.with_blanks = [
            *base.lines[self.above + 1 : hunk.start],
            *yours.lines[hunk.new_start : hunk.new_stop],
            *base.lines[hunk.stop : self.below],
        ]
        text = TextLines(self.with_blanks, base.language)
        first, last = text.below(-1), text.above(len(text))
        self.lines = text.lines[first : last + 1]
        self.blanks_above, self.blanks_below = first, len(text) - last - 1
        self.shape, self.indent = shape(text.line(first)), indent(text.line(first))
        is_apart_above, is_last = first > 0 or self.above < 0, self.below == len(base)
        self.ends_section = is_last or base.level(self.below) > 0
        self.level = text.level(first) if is_apart_above and self.ends_section else 0
        """The level of its heading, if the addition is a section of its own."""
        self.is_block = bool(
            (is_apart_above or base.level(self.above)) and (self.blanks_below or is_last)
        )
        """Whether it stands apart from both neighbours."""

    def carry(self) -> Splice | None:
        """Return the splice that puts the added lines into upstream, or `None` if none fits."""
        upstream, old_blanks = self.upstream, self.below - self.above - 1
        if not self.lines:
            return self._carry_blank_lines(old_blanks)
        if (spot := self._insertion_index()) is None:
            return self._found_between_neighbours()
        start, stop = upstream.above(spot) + 1, upstream.below(spot - 1)
        if (start - 1, stop) != (self.top, self.bottom):
            if upstream.in_code(spot) != self.in_code:
                return None
            if made := self._found_between_neighbours():
                return made
        if rivals := self._competing_lines_near(spot):
            # The first line may be too common to be a rival, as a fence is, so try the spot too.
            return self._found_at([stop, *(i for i in rivals if self._is_as_good(i, spot))])
        is_last, was_last = stop == len(upstream), self.below == len(self.base)
        has_same_blanks = stop - start == old_blanks and is_last == was_last
        lines = self.with_blanks if has_same_blanks else self._with_new_blanks(start, stop)
        return Splice(start, stop, [self._with_new_bullet(line) for line in lines])

    def rivals(self) -> list[int]:
        """Return upstream's new lines that say what the addition says, or set the same field."""
        spot = self._insertion_index()
        return [] if spot is None else sorted(self._competing_lines_near(spot))

    def _carry_blank_lines(self, old_blanks: int) -> Splice | None:
        """Return the splice for a change of blank lines only, if upstream's spacing allows it."""
        top, bottom = self.top, self.bottom
        if top is None or bottom is None or bottom != self.upstream.below(top):
            return None
        is_expected = bottom - top - 1 in (old_blanks, len(self.with_blanks))
        return Splice(top + 1, bottom, self.with_blanks) if is_expected else None

    def _with_new_blanks(self, start: int, stop: int) -> list[str]:
        """Keep your spacing towards the neighbour that stayed, and upstream's on the other side."""
        theirs = stop - start or int(self.is_block and self.shape != "-")
        stays_with_top = start - 1 == self.top or stop != self.bottom
        above, below = (
            (self.blanks_above, theirs) if stays_with_top else (theirs, self.blanks_below)
        )
        if stop == len(self.upstream):
            below = stop - start
        return [""] * (above if start else 0) + self.lines + [""] * below

    def _with_new_bullet(self, line: str) -> str:
        """Give an added item the kind of bullet that upstream has given the items beside it."""
        for index, place in ((self.above, self.top), (self.below, self.bottom)):
            own, old = ITEM.match(line), ITEM.match(self.base.line(index))
            new = None if place is None else ITEM.match(self.upstream.line(place))
            if own and old and new and bool(old[2]) == bool(new[2]):
                is_sibling = own[1] == old[1] and own[0][-1] == old[0][-1]
                if is_sibling:
                    return own[0][:-1] + new[0][-1] + line[own.end() :]
        return line

    def _insertion_index(self) -> int | None:
        """Return the index of upstream's line before which the addition belongs."""
        base, upstream, top, bottom = self.base, self.upstream, self.top, self.bottom
        if top is not None and not self._can_follow(upstream.line(top)):
            top = None
        if bottom is not None and indent(upstream.line(bottom)) != indent(base.line(self.below)):
            bottom = None
        if top is not None and upstream.below(top) == bottom:
            return bottom
        if self.level:
            return self._spot_of_section(bottom)
        after = None if top is None else self._spot_after(top)
        before = None if bottom is None else self._spot_before(bottom)
        if after is None or before is None:
            return before if after is None else after
        return before if self._belongs_below(after, before) else after

    def _can_follow(self, new_line: str) -> bool:
        """Tell whether the addition still fits below its upper neighbour, which may be reworded."""
        line = self.base.line(self.above)
        stands_alone = bool(self.is_block or self.shape or field_name(line))
        ends_alike = line.split()[-1:] == new_line.split()[-1:]
        return indent(line) == indent(new_line) and (stands_alone or ends_alike)

    def _spot_of_section(self, bottom: int | None) -> int | None:
        """Return the end of the section that the new one followed, or else the next one's start."""
        base, upstream = self.base, self.upstream
        section = base.section(self.above)
        lines = base.filled(max(section.start, 0), section.stop)[:MOST_CANDIDATES]
        if (place := self.alignment.first_place(reversed(lines))) is not None:
            stop = upstream.section(place).stop
            while stop != bottom and upstream.level(stop) > self.level:
                stop = upstream.section(stop).stop
            return stop
        if bottom is not None and base.level(self.below) == upstream.level(bottom) == self.level:
            return bottom
        return None

    def _spot_after(self, top: int) -> int | None:
        """Return the spot past the upper neighbour, and past upstream's additions to its block."""
        base, upstream, spot = self.base, self.upstream, top + 1
        if top < 0:
            return None if upstream.in_frontmatter(1) and not base.in_frontmatter(1) else 0
        takes_children = indent(base.line(self.below)) > self.indent
        while (following := upstream.below(spot - 1)) < len(upstream):
            is_child = indent(upstream.lines[following]) > self.indent
            if takes_children and not is_child and not self.is_block:
                return None
            if self.shape == "-":
                goes_on = upstream.continues(spot) and not base.continues(self.above + 1)
            else:
                goes_on = self.is_block and upstream.adjoins(spot)
            if not goes_on and (takes_children or not is_child):
                break
            spot = following + 1
        return spot

    def _spot_before(self, bottom: int) -> int | None:
        """Return the spot ahead of the lower neighbour, if the addition relates to that line."""
        base, upstream = self.base, self.upstream
        previous, line = upstream.above(bottom), base.line(self.below)
        if self.ends_section and not self._is_in_own_section(previous):
            return None
        if self.is_block:
            while upstream.adjoins(bottom) and not upstream.in_frontmatter(bottom - 1):
                bottom -= 1
            return bottom
        if self.shape in ("-", "|") and shape(line) == self.shape:
            return bottom
        was, now = base.line(self.above), upstream.line(previous)
        follows_its_like = (shape(was), indent(was)) == (shape(now), indent(now))
        starts_alike = line.split()[:1] == upstream.line(bottom).split()[:1]
        ends_a_paragraph = self.blanks_below and not self.shape
        return bottom if follows_its_like and starts_alike and not ends_a_paragraph else None

    def _belongs_below(self, after: int, before: int) -> bool:
        """Tell whether the addition stays with its lower neighbour, given the spot beside each."""
        # A colon introduces what comes next, and the two stay together.
        if self.lines[-1].endswith(":"):
            return True
        # Where a list's steps have swapped, an added one may be there to guard the next.
        if self.shape == "-" == shape(self.base.line(self.below)) and before < after:
            return True
        # In code, a decorator, a comment and the first line of a passage lead on.
        is_remark = self.lines[-1].lstrip().startswith(("@", "#", "//"))
        leads_on = self.blanks_above or self.above < 0 or is_remark
        if leads_on and self.in_code and not self.blanks_below:
            return True
        return self._is_in_own_section(before) and not self._is_in_own_section(after - 1)

    def _is_in_own_section(self, place: int) -> bool:
        """Tell whether upstream's line is in the section that the lines were added to."""
        heading = self.base.section(self.above).start
        return self.alignment.place(heading) == self.upstream.section(place).start

    def _found_between_neighbours(self) -> Splice | None:
        """Return a splice that changes nothing, if upstream has added the same lines there."""
        if self.top is None or self.bottom is None or self.bottom - self.top > MOST_CANDIDATES:
            return None
        return self._found_at(self.upstream.filled(self.top + 1, self.bottom))

    def _found_at(self, starts: list[int]) -> Splice | None:
        """Return a splice that changes nothing, if upstream has the addition at one of `starts`."""
        for start in starts:
            lines = self.upstream.lines[start : start + len(self.lines)]
            pairs = zip(lines, self.lines, strict=False)
            if len(lines) == len(self.lines) and all(gist(a) == gist(b) for a, b in pairs):
                return Splice(start, start + len(lines), lines)
        return None

    def _is_as_good(self, index: int, spot: int) -> bool:
        """Tell whether the added lines would do at `index` what they do at `spot`.

        A paragraph does so anywhere in its section and an item anywhere in its list. Code does not.
        """
        upstream = self.upstream
        if self.is_block and not self.indent and not self.in_code:
            return True
        if upstream.in_frontmatter(spot) or self.shape in ("-", "|"):
            return all(
                indent(line) > self.indent
                or (indent(line), shape(line)) == (self.indent, self.shape)
                for line in upstream[upstream.filled(min(spot, index), max(spot, index))]
            )
        return spot in (index, index + len(self.lines))

    def _competing_lines_near(self, spot: int) -> list[int]:
        """Return upstream's new lines near `spot` that repeat the added lines or their fields."""
        base, upstream, words = self.base, self.upstream, self.alignment.words
        if self.level and self.lines[0] in upstream.counts and self.lines[0] not in base.counts:
            return [upstream.index(self.lines[0])]
        known = set(base.gists(_nearby_lines(base, self.above)))
        added = [line for line in self.lines[:MOST_CANDIDATES] if gist(line) not in known]
        gists = {gist(line) for line in added if words(line)}
        sentences = [each for each in map(words, added) if len(each) > 3]

        def repeats(line: str) -> bool:
            scores = (likeness(each, words(line)) for each in sentences if line not in base.counts)
            return gist(line) in gists or max(scores, default=0) > _SAME_ADDITION

        nearby = _nearby_lines(upstream, upstream.above(spot))
        repeated = [index for index in nearby if repeats(upstream.lines[index])]
        # A long addition may share a line or two with upstream's by chance.
        return (repeated if 3 * len(repeated) >= len(gists) else []) + self._same_terms(spot)

    def _same_terms(self, spot: int) -> list[int]:
        """Return upstream's lines that newly define a field, row or term that the addition does."""
        if not (terms := set(filter(None, map(defined_term, self.lines)))):
            return []
        old = self.base.siblings(self.above + 1, self.indent, MOST_CANDIDATES)
        terms.difference_update(map(defined_term, self.base[old]))
        new = self.upstream.siblings(spot, self.indent, MOST_CANDIDATES)
        return [index for index in new if defined_term(self.upstream.lines[index]) in terms]


def _nearby_lines(text: TextLines, index: int) -> list[int]:
    """Return the lines near `index` that are in its section and not blank."""
    section = text.section(index)
    start = max(section.start, index - MOST_CANDIDATES, 0)
    return text.filled(start, min(section.stop, index + MOST_CANDIDATES))
