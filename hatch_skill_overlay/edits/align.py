"""Where a line of the base is in upstream, if that is certain.

A landmark is a line that stands once in each text, beside the same neighbour. It is found wherever
it moved. Every other line is sought only in the gap between the landmarks around it, so the work
is local, and a line is never taken for its twin in another part of the file.

Such a line must be in the corresponding section. Its gap is compared from both ends, and a match
counts only if the two agree. A reworded line must share about half of its words with the new one,
and each must be clearly the other's best match.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field as attribute
from itertools import pairwise

from hatch_skill_overlay.edits.diff import kept, kept_backwards, likeness, words_of
from hatch_skill_overlay.edits.text_lines import TextLines, field, gist, shape

ALIKE = 0.5
LEAD = 0.1
"""How much better than the second best a likeness must be, to settle which line is meant."""
MOST_RIVALS = 300


@dataclass(frozen=True)
class Gap:
    """The lines between two landmarks of the base, and those that upstream has beside the two."""

    top: int
    bottom: int
    new: Sequence[int]
    same: dict[int, int]
    """Where each unchanged line went."""
    rivals: dict[int, tuple[Sequence[int], Sequence[int]]]
    """For each other line, the run of changed lines that it is in, and the run that replaced it."""


@dataclass(frozen=True)
class Alignment:
    old: TextLines
    new: TextLines
    _gaps: dict[int, Gap] = attribute(default_factory=dict)
    _places: dict[int, int | None] = attribute(default_factory=dict)
    _words: dict[str, frozenset[str]] = attribute(default_factory=dict)

    def place(self, index: int) -> int | None:
        """The upstream line that this line, which is not blank, is now. It may be reworded."""
        if index < 0 or index >= len(self.old):
            return -1 if index < 0 else len(self.new)
        if index not in self._places:
            self._places[index] = self._find(index)
        return self._places[index]

    def unchanged(self, index: int) -> int | None:
        """As `place`, for a line that still says the same."""
        place = self.place(index)
        same = place is not None and gist(self.new.line(place)) == gist(self.old.line(index))
        return place if same else None

    def words(self, text: str) -> frozenset[str]:
        if text not in self._words:
            self._words[text] = frozenset(words_of(gist(text)))
        return self._words[text]

    def gap(self, index: int) -> Gap:
        """The gap around the line, which does not count as a landmark itself."""
        if index in self._gaps:
            return self._gaps[index]
        top = _next_landmark(self.old, self.new, index, -1)
        bottom = _next_landmark(self.old, self.new, index, 1)
        gap = self._gaps[index] = self._gap_between(top, bottom)
        if _landmark(self.old, self.new, index) is None:
            self._gaps.update(dict.fromkeys(range(top + 1, bottom), gap))
        return gap

    def _find(self, index: int) -> int | None:
        place = twin = _unique_match(self.old, self.new, index)
        if twin is None or not self._has_same_neighbours(index, twin):
            gap = self.gap(index)
            place = gap.same.get(index)
            if place is None and twin is None:
                place = self._reworded_place(index, gap)
            if place is not None and not self.same_section(index, place):
                return None
        return None if place is None or self._is_in_a_copy(index, place) else place

    def _is_in_a_copy(self, index: int, place: int) -> bool:
        """Whether the line turned up under another heading, while a similar one stayed put."""
        old, new = self.old, self.new
        section, title = old.section(index), old.title(index)
        if index == section.start or not title or title == new.title(place):
            return False
        if title not in new.counts:
            return False
        start, stop = max(index - 3, section.start + 1), min(index + 4, section.stop)
        near = [old.lines[i] for i in old.filled(start, stop)]
        if any(new.counts[line] > old.counts[line] and self.words(line) for line in near):
            return True
        return new.counts[title] == 1 and self.has_new_likeness(
            index, new.section(new.index(title))
        )

    def has_new_likeness(self, index: int, section: range) -> bool:
        """Whether that part of upstream has a new line that may be this one, reworded."""
        return any(
            self.new.counts[self.new.lines[place]] > self.old.counts[self.new.lines[place]]
            and self.likeness(index, place) >= ALIKE
            for place in self.new.filled(max(section.start, 0), section.stop)[:MOST_RIVALS]
        )

    def _has_same_neighbours(self, index: int, twin: int) -> bool:
        """Whether a line that stands once in each text is the same line, and no look-alike."""
        for step in (-1, 1):
            landmark = _next_landmark(self.old, self.new, index, step, reach=12)
            there = _next_landmark(self.new, self.old, twin, step, reach=12)
            if _unique_match(self.old, self.new, landmark) == there:
                return True
        title, new_title = self.old.title(index), self.new.title(twin)
        if title == new_title:
            return self.old.counts[title] <= 1 or not title
        renamed = title not in self.new.counts and new_title not in self.old.counts
        return renamed and len(self.words(self.old.lines[index])) > 3

    def _landmark_place(self, landmark: int) -> int:
        if 0 <= landmark < len(self.old):
            return self.new.index(self.old.lines[landmark])
        return -1 if landmark < 0 else len(self.new)

    def _gap_between(self, top: int, bottom: int) -> Gap:
        new_top, new_bottom = self._landmark_place(top), self._landmark_place(bottom)
        stop = _next_landmark(self.new, self.old, new_top, 1)
        start = _next_landmark(self.new, self.old, new_bottom, -1)
        # If the landmarks were parted by a move, the lines may have gone with either.
        after, before = self.new.filled(new_top + 1, stop), self.new.filled(start + 1, new_bottom)
        new = after if after == before else after + before
        old = self.old.filled(top + 1, bottom)
        gists = self.old.gists(old), self.new.gists(new)
        pairs = sorted(set(kept(*gists)).intersection(kept_backwards(*gists)))
        rivals = {}
        for (i, j), (next_i, next_j) in pairwise([(-1, -1), *pairs, (len(old), len(new))]):
            run: Sequence[int] = old[i + 1 : next_i]
            new_run: Sequence[int] = new[j + 1 : next_j]
            rivals.update(dict.fromkeys(run, (run, new_run)))
        return Gap(top, bottom, new, {old[i]: new[j] for i, j in pairs}, rivals)

    def _reworded_place(self, index: int, gap: Gap) -> int | None:
        run, new_run = gap.rivals[index]
        if max(len(run), len(new_run)) > MOST_RIVALS:
            return None
        place = clear_best({j: self.likeness(index, j) for j in new_run})
        if place is None or clear_best({i: self.likeness(i, place) for i in run}) != index:
            return self._renamed_heading(index, gap)
        line, new_line = self.old.lines[index], self.new.lines[place]
        # Either may be a line that only moved: then the other is no rewording of it.
        if line != new_line and 0 < self.new.counts[new_line] <= self.old.counts[new_line]:
            return None
        if line != new_line and self.old.counts[line] == 1 and line in self.new.counts:
            return None
        return place

    def _renamed_heading(self, index: int, gap: Gap) -> int | None:
        """The new heading over the same text, however little it is like the old one."""
        old, new = self.old, self.new
        if not old.level(index) or old.lines[index] in new.counts:
            return None
        first = old.below(index)
        body = self._unchanged_place(first, gap)
        if body is None or old.level(first):
            return None
        if new.counts[old.lines[first]] < old.counts[old.lines[first]]:
            return None  # Of two sections that start alike, either may be the one that is left.
        place = new.above(body)
        return place if new.level(place) and new.lines[place] not in old.counts else None

    def _unchanged_place(self, index: int, gap: Gap) -> int | None:
        twin = _unique_match(self.old, self.new, index)
        return gap.same.get(index) if twin is None else twin

    def likeness(self, index: int, place: int) -> float:
        """How much a line of the base is like one of upstream, from 0 to 1."""
        line, new_line = self.old.lines[index], self.new.lines[place]
        if shape(line) != shape(new_line):
            return 0
        score = likeness(self.words(line), self.words(new_line))
        if self.old.in_frontmatter(index) and field(line):
            return 1 if field(line) == field(new_line) else 0
        return score

    def same_section(self, index: int, place: int) -> bool:
        """Whether something else ties the two lines' sections together."""
        gap = self.gap(index)
        section, new_section = self.old.section(index), self.new.section(place)
        if section.start == index:
            return self._same_body(section, new_section, gap)
        if self.place(section.start) == new_section.start:
            return True
        return any(
            0 <= landmark in section and self._landmark_place(landmark) in new_section
            for landmark in (gap.top, gap.bottom)
            if landmark != section.start
        )

    def _same_body(self, section: range, new_section: range, gap: Gap) -> bool:
        """Whether two headings have the same text under them.

        Headings that repeat, or are only alike, prove little by themselves.
        """
        if gap.bottom in section:
            return self._landmark_place(gap.bottom) in new_section
        title, new_title = self.old.line(section.start), self.new.line(new_section.start)
        if title == new_title and self.old.counts[title] == self.new.counts[title] == 1:
            return True
        body = self.old.filled(section.start + 1, section.stop)
        carried = sum((self._unchanged_place(index, gap) or -2) in new_section for index in body)
        return 2 * carried >= len(body)


def clear_best(scores: dict[int, float]) -> int | None:
    """The one candidate that is alike enough, and well ahead of the rest."""
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    if not ranked or scores[ranked[0]] < ALIKE:
        return None
    return None if ranked[1:] and scores[ranked[0]] - scores[ranked[1]] < LEAD else ranked[0]


def _unique_match(page: TextLines, other: TextLines, index: int) -> int | None:
    return other.index(page.line(index)) if page.has_once(index, other) else None


def _landmark(page: TextLines, other: TextLines, index: int) -> int | None:
    twin = _unique_match(page, other, index)
    if twin is None:
        return None
    for step in (TextLines.above, TextLines.below):
        if page.line(step(page, index)) == other.line(step(other, twin)):
            return twin
    return twin if shape(page.lines[index]) == "#" else None


def _next_landmark(page: TextLines, other: TextLines, index: int, step: int, reach: int = 0) -> int:
    """The nearest landmark above (-1) or below (1), else that end of the file."""
    end = len(page) if step > 0 else -1
    for candidate in range(index + step, end, step)[: reach or None]:
        if _landmark(page, other, candidate) is not None:
            return candidate
    return end
