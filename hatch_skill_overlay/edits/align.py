"""Line up the base with the two other texts: the hunks of an edit, and each line's new place.

A landmark is a line that occurs once in the base and once in upstream, beside the same neighbour.
It is found wherever it moved. Other lines are sought only near the landmarks around them, and in
the corresponding section. So the work is local, and a line is never taken for an equal line in
another part of the file.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from hatch_skill_overlay.edits.diff import ALIKE, Hunk, diff, kept, kept_backwards, likeness
from hatch_skill_overlay.edits.text_lines import TextLines, field_name, line_words, shape

MOST_CANDIDATES = 300
"""The most lines among which a reworded line is sought."""
_CLEAR_LEAD = 0.1
"""How far the best likeness must be ahead of the second best."""
_SAME_PARAGRAPH = 0.7
_NEAR = 12
_LOOKAHEAD = 8


class _Gap(NamedTuple):
    """The lines between two landmarks, which are lines found once in both base and upstream."""

    top: int
    bottom: int
    upstream_lines: Sequence[int]
    unchanged: dict[int, int]
    """The index in upstream of each unchanged line."""
    changed: dict[int, tuple[Sequence[int], Sequence[int]]]
    """For each other line, the run of changed lines that it is in, and the run that replaced it."""


class Alignment:
    """Finds the lines of the base in upstream, each when it is first asked for."""

    def __init__(self, base: TextLines, upstream: TextLines) -> None:
        self.base, self.upstream = base, upstream
        self.words = cache(line_words)
        self._gaps: dict[int, _Gap] = {}
        self._places: dict[int, int | None] = {-1: -1, len(base): len(upstream)}

    def place(self, index: int) -> int | None:
        """Return the index in upstream of a line that is not blank. It may have been reworded."""
        if index not in self._places:
            self._places[index] = self._find_in_upstream(index)
        return self._places[index]

    def is_unchanged(self, index: int) -> bool:
        """Tell whether upstream still has this line of the base, apart from its list marker."""
        place = self.place(index)
        return place is not None and self.upstream.gists([place]) == self.base.gists([index])

    def first_place(self, indexes: Iterable[int]) -> int | None:
        """Return the index in upstream of the first of these base lines that is found there."""
        return next((place for place in map(self.place, indexes) if place is not None), None)

    def paragraph_place(self, paragraph: range) -> range | None:
        """Return upstream's paragraph that has clearly the same words, however it is wrapped."""
        nearby = [*self._gap(paragraph[0]).upstream_lines, *self._gap(paragraph[-1]).upstream_lines]
        if len(nearby) > 2 * MOST_CANDIDATES:
            return None
        words = self.words(" ".join(self.base[paragraph]))
        scores = {}
        for start in (index for index in nearby if not self.upstream.continues(index)):
            lines = self.upstream[self.upstream.paragraph(start)]
            scores[start] = likeness(words, self.words(" ".join(lines)))
        best = _clear_best(scores, _SAME_PARAGRAPH)
        if best is None or not self._is_same_section(paragraph.start, best):
            return None
        return self.upstream.paragraph(best)

    def likeness(self, index: int, place: int) -> float:
        """Return how much a line of the base is like a line of upstream, from 0 to 1."""
        line, new_line = self.base.lines[index], self.upstream.lines[place]
        if shape(line) != shape(new_line):
            return 0
        if self.base.in_frontmatter(index) and field_name(line):
            return field_name(line) == field_name(new_line)
        return likeness(self.words(line), self.words(new_line))

    def _find_in_upstream(self, index: int) -> int | None:
        place = match = self.base.unique_match(index, self.upstream)
        if match is None or not self._has_same_surroundings(index, match):
            place = self._gap(index).unchanged.get(index)
            if place is None and match is None:
                place = self._reworded_place(index)
            if place is not None and not self._is_same_section(index, place):
                return None
        return None if place is None or self._is_in_a_copy(index, place) else place

    def _has_same_surroundings(self, index: int, match: int) -> bool:
        """Tell whether two equal lines share a landmark or a heading, and so are the same line."""
        base, upstream = self.base, self.upstream
        for way in (-1, 1):
            landmark = _next_landmark(base, upstream, index, way, _NEAR)
            there = _next_landmark(upstream, base, match, way, _NEAR)
            if base.unique_match(landmark, upstream) == there:
                return True
        title, new_title = base.title(index), upstream.title(match)
        if title == new_title:
            return not title or base.counts[title] == 1
        return title not in upstream.counts and new_title not in base.counts

    def _is_in_a_copy(self, index: int, place: int) -> bool:
        """Tell whether the line is under another heading because upstream copied its section."""
        base, upstream = self.base, self.upstream
        section, title = base.section(index), base.title(index)
        if index == section.start or not title or title == upstream.title(place):
            return False
        nearby = base[range(max(index - 3, section.start + 1), min(index + 4, section.stop))]
        return title in upstream.counts and any(
            upstream.counts[line] > base.counts[line] and self.words(line) for line in nearby
        )

    def _gap(self, index: int) -> _Gap:
        """Return the gap around a line, which does not count as a landmark itself."""
        if index not in self._gaps:
            top, bottom = (_next_landmark(self.base, self.upstream, index, way) for way in (-1, 1))
            self._gaps[index] = self._gap_between(top, bottom)
            if not _is_landmark(self.base, self.upstream, index):
                self._gaps.update(dict.fromkeys(range(top + 1, bottom), self._gaps[index]))
        return self._gaps[index]

    def _gap_between(self, top: int, bottom: int) -> _Gap:
        """Match the base's lines between two landmark lines with upstream's lines there."""
        base, upstream = self.base, self.upstream
        new_top, new_bottom = self._place_of_landmark(top), self._place_of_landmark(bottom)
        # If a move parted the landmarks, the lines may have gone with either.
        after = upstream.filled(new_top + 1, _next_landmark(upstream, base, new_top, 1))
        before = upstream.filled(_next_landmark(upstream, base, new_bottom, -1) + 1, new_bottom)
        old, new = base.filled(top + 1, bottom), after if after == before else after + before
        # Among repeated lines, a match counts only if the diffs from both ends agree on it.
        gists = base.gists(old), upstream.gists(new)
        pairs = sorted(set(kept(*gists)).intersection(kept_backwards(*gists)))
        gap = _Gap(top, bottom, new, {old[i]: new[j] for i, j in pairs}, {})
        for (i, j), (next_i, next_j) in pairwise([(-1, -1), *pairs, (len(old), len(new))]):
            run, new_run = old[i + 1 : next_i], new[j + 1 : next_j]
            gap.changed.update(dict.fromkeys(run, (run, new_run)))
        return gap

    def _place_of_landmark(self, landmark: int) -> int:
        if 0 <= landmark < len(self.base):
            return self.upstream.index(self.base.lines[landmark])
        return -1 if landmark < 0 else len(self.upstream)

    def _reworded_place(self, index: int) -> int | None:
        """Return the changed line that is clearly the best match, as seen from both sides."""
        run, new_run = self._gap(index).changed[index]
        if max(len(run), len(new_run)) > MOST_CANDIDATES:
            return None
        place = _clear_best({j: self.likeness(index, j) for j in new_run})
        if place is None or _clear_best({i: self.likeness(i, place) for i in run}) != index:
            return self._renamed_heading(index)
        new_line = self.upstream.lines[place]
        only_moved = self.upstream.counts[new_line] <= self.base.counts[new_line]
        return None if only_moved and new_line != self.base.lines[index] else place

    def _renamed_heading(self, index: int) -> int | None:
        """Return the new heading above the same text, however little it is like the old one."""
        base, upstream = self.base, self.upstream
        body = self._place_if_unchanged(base.below(index), self._gap(index))
        if body is None or not base.level(index):
            return None
        place = upstream.above(body)
        return place if upstream.level(place) and upstream.lines[place] not in base.counts else None

    def _place_if_unchanged(self, index: int, gap: _Gap) -> int | None:
        place = self.base.unique_match(index, self.upstream)
        return gap.unchanged.get(index) if place is None else place

    def _is_same_section(self, index: int, place: int) -> bool:
        """Tell whether anything but these two lines shows that their sections correspond."""
        gap = self._gap(index)
        section, new_section = self.base.section(index), self.upstream.section(place)
        if section.start != index:
            inside = [each for each in (gap.top, gap.bottom) if section.start < each < section.stop]
            return self.place(section.start) == new_section.start or any(
                self._place_of_landmark(landmark) in new_section for landmark in inside
            )
        # Headings that repeat, or are only alike, prove little. The text below them must agree.
        if gap.bottom in section:
            return self._place_of_landmark(gap.bottom) in new_section
        body = self.base.filled(index + 1, section.stop)
        places = [self._place_if_unchanged(each, gap) for each in body]
        return 2 * sum(each is not None and each in new_section for each in places) >= len(body)


def _clear_best(scores: dict[int, float], least: float = ALIKE) -> int | None:
    """Return the candidate that is alike enough and well ahead of the rest, if there is one."""
    best, second = sorted([0, 0, *scores.values()], reverse=True)[:2]
    is_clear = best >= least and best - second >= _CLEAR_LEAD
    return max(scores, key=scores.__getitem__) if is_clear else None


def _is_landmark(text: TextLines, other: TextLines, index: int) -> bool:
    """Tell whether a line is once in each text, and is a heading or has the same neighbour."""
    place = text.unique_match(index, other)
    return place is not None and (
        text.line(text.above(index)) == other.line(other.above(place))
        or text.line(text.below(index)) == other.line(other.below(place))
        or shape(text.lines[index]) == "#"
    )


def _next_landmark(text: TextLines, other: TextLines, index: int, way: int, reach: int = 0) -> int:
    """Return the nearest landmark above (`way` is -1) or below (1), or that end of the file."""
    end = len(text) if way > 0 else -1
    candidates = range(index + way, end, way)[: reach or None]
    return next((each for each in candidates if _is_landmark(text, other, each)), end)


def hunks_of(base: TextLines, yours: TextLines) -> list[Hunk]:
    """Cut an edit into the smallest changes that each mean something alone."""
    passages: list[Hunk] = []
    for hunk in diff(base.lines, yours.lines):
        # Changes with only blank lines between them are one rewritten passage.
        if passages and base.below(passages[-1].stop - 1) >= hunk.start:
            passages[-1] = passages[-1]._replace(stop=hunk.stop, new_stop=hunk.new_stop)
        else:
            passages.append(hunk)
    hunks = [hunk for passage in passages for hunk in _split_passage(base, yours, passage)]
    return [
        _from_block_start(base, yours, hunk, previous.stop)
        for previous, hunk in pairwise([Hunk(0, 0, 0, 0), *hunks])
    ]


def _split_passage(base: TextLines, yours: TextLines, passage: Hunk) -> Iterator[Hunk]:
    """Yield a hunk for each reworded line, and one for each change between those lines."""
    start, new_start = passage.start, passage.new_start
    for i, j in [*_reworded_pairs(base, yours, passage), (passage.stop, passage.new_stop)]:
        if between := diff(base.lines[start:i], yours.lines[new_start:j]):
            first, last = between[0], between[-1]
            new_range = new_start + first.new_start, new_start + last.new_stop
            yield Hunk(start + first.start, start + last.stop, *new_range)
        if i < passage.stop and base.lines[i] != yours.lines[j]:
            yield Hunk(i, i + 1, j, j + 1)
        start, new_start = i + 1, j + 1


def _reworded_pairs(base: TextLines, yours: TextLines, hunk: Hunk) -> Iterator[tuple[int, int]]:
    """Yield the old and the new index of each line that the edit only reworded or renumbered."""
    old, new = base.filled(hunk.start, hunk.stop), yours.filled(hunk.new_start, hunk.new_stop)
    start = new_start = 0
    for i, j in [*kept(base.gists(old), yours.gists(new)), (len(old), len(new))]:
        for index in old[start:i]:
            line = base.lines[index]
            scores = {
                k: likeness(line_words(line), line_words(yours.lines[new[k]]))
                for k in range(new_start, min(j, new_start + _LOOKAHEAD))
                if shape(yours.lines[new[k]]) == shape(line)
            }
            best = max(scores, key=scores.__getitem__, default=None)
            if best is not None and scores[best] >= ALIKE:
                yield index, new[best]
                new_start = best + 1
        if i < len(old):
            yield old[i], new[j]
        start, new_start = i + 1, j + 1


def _from_block_start(base: TextLines, yours: TextLines, hunk: Hunk, floor: int) -> Hunk:
    """Shift added or removed lines up to the start of their block, if that is the same change.

    If a new code block opens as the next one does, a diff takes the first fence for the old one.
    The hunk stays below the base's line `floor`.
    """
    if hunk.start == hunk.stop:
        text, start, stop = yours, hunk.new_start, hunk.new_stop
    elif hunk.new_start == hunk.new_stop:
        text, start, stop = base, hunk.start, hunk.stop
    else:
        return hunk
    for shift in range(hunk.start - floor + 1):
        if text.is_blank(start - shift - 1) or shape(text.line(start - shift)) == "#":
            return Hunk(*(index - shift for index in hunk))
        if text.line(start - shift - 1) != text.line(stop - shift - 1):
            break
    return hunk
