"""Decide whether a merge may go in unasked: only if upstream has left the edit's context alone.

A text is read as units: each sentence, item, row, field or code block, with the headings, tags,
lead-ins, parent items and table header that govern it. A merge is certain if it adds and removes in
upstream the very units that the edit added and removed. No word is interpreted.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from textwrap import dedent
from typing import NamedTuple

from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.diff import UNSPACED, Hunk
from hatch_skill_overlay.edits.text_lines import ITEM, TextLines, indent, shape

_UNSPACED = f"{UNSPACED}\u3000-\u303f\uff00-\uffef"
"""The scripts that are written without spaces, with their punctuation."""
_FORMATTING = re.compile(
    rf"(`+)(.*?)\1|(?<![\w*])[*_]+(?=\S)|(?<=\S)[*_]+(?![\w*])|\*\*|(?<=[{_UNSPACED}]) "
    rf"| (?=[{_UNSPACED}])"
)
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?![a-z\d(])|(?<=[\u3002\uff01\uff1f])")
_NUMBERED_TITLE = re.compile(
    r"(?:[^\W\d]+ ?){0,2}?(\d+(?:\.\d+)*)[a-z]?(?:[.):\uff1a]| [-\u2013\u2014]) ?(?=\D)"
)
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_LABEL = re.compile(r"[:?>\uff1a\uff1f][*_]*$|^\*\*[^*]+\*\*$")
_TAG = re.compile(r"\s*<(/?)[^\W\d][^<>]*(?<!/)>\s*")
_RULE = re.compile(r"[-=*_|: ]+")

_Heading = tuple[int, str]
"""A heading's level and title."""


class SectionRange(NamedTuple):
    """The whole sections of a text in which something changes."""

    text: TextLines
    span: range


class SectionChange(NamedTuple):
    """The same sections before and after an edit, or before and after its merge."""

    before: SectionRange
    after: SectionRange

    @classmethod
    def around(cls, before: TextLines, after: TextLines, start: int, stop: int) -> SectionChange:
        """Return the change to the sections that hold the lines from `start` to `stop`."""
        start, stop = max(before.section(start - 1).start, 0), before.section(stop).stop
        new_stop = stop + len(after) - len(before)
        return cls(
            SectionRange(before, range(start, stop)), SectionRange(after, range(start, new_stop))
        )


class Doubt(NamedTuple):
    """A reason to ask before merging: the headings and lead-ins over the edit, then and now."""

    was_under: str = ""
    now_under: str = ""


def breaks_syntax(edit: SectionChange, merge: SectionChange) -> bool:
    """Tell whether more code fails to parse in the result than in your text or in upstream."""
    errors = merge.after.text.syntax_errors(merge.after.span)
    return errors > 0 and all(
        errors > t.syntax_errors(span) for t, span in (edit.after, merge.before)
    )


def doubt_about(
    edit: SectionChange, merge: SectionChange, alignment: Alignment, hunks: Sequence[Hunk]
) -> Doubt | None:
    """Return why the user should confirm the merge, or `None` if the edit's context is intact."""
    # In code and data, the context is the whole file.
    if not alignment.base.is_prose:
        return Doubt()
    if any(_has_swapped_neighbours(alignment, edit.after.text, hunk) for hunk in hunks):
        return Doubt()
    if _is_untouched(edit, merge):
        return None
    was_under, now_under = _headings_above(edit.before), _headings_above(merge.before)
    if not all(headings and headings[0][0] == 1 for headings in (was_under, now_under)):
        # A document's title that comes or goes governs nothing anew.
        was_under, now_under = ([h for h in each if h[0] > 1] for each in (was_under, now_under))
    base, yours = (_UnitReader(sections, was_under) for sections in edit)
    upstream, result = (_UnitReader(sections, now_under) for sections in merge)

    old, mine, theirs, both = (Counter(each.units) for each in (base, yours, upstream, result))
    differing = {
        unit
        for unit in {*old, *mine, *theirs, *both}
        if both[unit] - theirs[unit] != mine[unit] - old[unit]
        # Upstream may have made a part of the edit itself.
        and not (mine[unit] != old[unit] and both[unit] == theirs[unit] == mine[unit])
    }
    if differing:
        was = next((u.governors for u in yours.units + base.units if u in differing), ())
        now = next((u.governors for u in result.units + upstream.units if u in differing), ())
        return Doubt(
            " > ".join(each for each in was if each not in now),
            " > ".join(each for each in now if each not in was),
        )

    added, removed = mine - old, old - mine
    if not removed and not all(_keeps_its_order(unit, yours, result) for unit in added):
        return Doubt()
    # Added text may name a step by its number, or in words such as "the second step".
    is_renumbered = any(result.steps.get(step, n) != n for step, n in yours.steps.items())
    if any(_misnamed_steps(base, yours, result)) or (is_renumbered and added.keys() - yours.steps):
        return Doubt()
    # So may upstream's new text. A step that you have reworded is still the one that it means.
    misnamed = set(_misnamed_steps(base, upstream, result))
    return Doubt() if any(unit.text in misnamed for unit in result.units) else None


class _Unit(NamedTuple):
    """A sentence, item, row, field or code block, with the headings and lead-ins above it."""

    governors: tuple[str, ...]
    text: str


class _UnitReader:
    """A parser that splits sections into sentences, items, rows, fields and code blocks."""

    def __init__(self, sections: SectionRange, headings: list[_Heading]) -> None:
        self.text, self._stop = sections.text, sections.span.stop
        self.units: list[_Unit] = []
        self.steps: dict[_Unit, str] = {}
        """The number of each numbered item."""
        self._headings = headings
        self._tags: list[str] = []
        self._parents: list[tuple[int, tuple[str, ...]]] = []
        """The indent of each open item, with its lead-in and its own text."""
        self._lead_in: tuple[str, ...] = ()
        self._is_label = False
        """Whether the lead-in governs a paragraph too, and not only a list, a table or code."""
        index = sections.span.start
        while index < self._stop:
            index = index + 1 if self.text.is_blank(index) else self._read_block(index)

    def _read_block(self, index: int) -> int:
        """Read the block that starts at this line, and return the index of the line after it."""
        text, line = self.text, self.text.lines[index]
        if text.in_frontmatter(index):
            stop = self._block_end(
                index, lambda i: text.line(i)[:1] in " \t-" and text.line(i) != "---"
            )
            self._read_field(text.lines[index:stop])
            return stop
        if _RULE.fullmatch(line):
            return index + 1
        if tag := _TAG.fullmatch(line):
            self._add_unit(line.strip())
            self._tags = self._tags[:-1] if tag[1] else [*self._tags, line.strip()]
            self._parents, self._lead_in = [], ()
            return index + 1
        if level := text.level(index):
            self._headings = [each for each in self._headings if each[0] < level]
            self._parents, self._lead_in = [], ()
            self._add_unit(_bare_heading_title(line))
            self._headings.append((level, _bare_heading_title(line)))
            return index + 1
        while self._parents and self._parents[-1][0] >= indent(line):
            self._lead_in = self._parents.pop()[1][:-1]
        if shape(line) == "`":
            stop = self._block_end(index, text.in_code)
            self._add_unit(dedent("\n".join(each.rstrip() for each in text.lines[index:stop])))
        elif shape(line) == "|":
            stop = self._block_end(index, lambda i: shape(text.line(i)) == "|")
            table = (row.strip() for row in text.lines[index:stop] if not _RULE.fullmatch(row))
            header, *rows = (" | ".join(map(_plain, row.strip("|").split("|"))) for row in table)
            self._add_unit(header)
            for row in rows:
                self._add_unit(row, header)
        else:
            stop = self._block_end(index, self._continues_prose)
            self._read_prose(text.lines[index:stop])
        return stop

    def _read_field(self, lines: list[str]) -> None:
        """Record a frontmatter field as one unit, or a description as one for each sentence."""
        key, _, value = " ".join(" ".join(lines).split()).partition(": ")
        bare = value.lstrip("|>-\"' ")
        parts = _SENTENCE_END.split(bare.rstrip("\"'")) if key == "description" else [bare]
        self.units += (_Unit((f"{key}: {value.removesuffix(bare)}",), part) for part in parts)

    def _read_prose(self, lines: list[str]) -> None:
        """Record a list item as one unit, or a paragraph as one for each sentence."""
        prose = " ".join(each.strip().lstrip("> ") for each in lines)
        if item := ITEM.match(lines[0]):
            prose = _plain(prose[item.end() - len(item[1]) :])
            self._add_unit(prose)
            if item[2]:
                self.steps[self.units[-1]] = item[2]
            self._parents.append((indent(lines[0]), (*self._lead_in, prose)))
            self._lead_in = ()
            return
        if not self._is_label:
            self._lead_in = ()
        sentences = list(filter(None, _SENTENCE_END.split(_plain(prose))))
        for sentence in sentences:
            self._add_unit(sentence)
        self._lead_in, self._is_label = tuple(sentences[-1:]), bool(_LABEL.search(prose))

    def _add_unit(self, text: str, *table_header: str) -> None:
        titles = (title for _, title in self._headings)
        items = (each for _, governors in self._parents for each in governors)
        self.units.append(
            _Unit((*titles, *self._tags, *items, *self._lead_in, *table_header), text)
        )

    def _continues_prose(self, index: int) -> bool:
        line = self.text.lines[index]
        return self.text.continues(index) and not (_RULE.fullmatch(line) or _TAG.fullmatch(line))

    def _block_end(self, index: int, goes_on: Callable[[int], bool]) -> int:
        return next((i for i in range(index + 1, self._stop) if not goes_on(i)), self._stop)


def _is_untouched(edit: SectionChange, merge: SectionChange) -> bool:
    """Tell whether upstream kept these sections and the headings above, and no number is new.

    Most edits are so, and need no closer reading.
    """
    old, mine, theirs, both = (text[span] for text, span in (*edit, *merge))
    old_numbers, my_numbers = (_NUMBER.findall(" ".join(lines)) for lines in (old, mine))
    if (old, mine) != (theirs, both) or old_numbers != my_numbers:
        return False
    was, now = (
        text[text.hash_lines_above(span.start)] for text, span in (edit.before, merge.before)
    )
    return was == now


def _has_swapped_neighbours(alignment: Alignment, yours: TextLines, hunk: Hunk) -> bool:
    """Tell whether the hunk adds text between two lines whose order upstream has reversed."""
    if hunk.start != hunk.stop:
        return False
    base = alignment.base
    below = base.below(hunk.stop - 1)
    top, bottom = alignment.place(base.above(hunk.start)), alignment.place(below)
    # The next section is no neighbour of the text that ends a section.
    ends_section = base.level(below) and not yours.level(yours.below(hunk.new_start - 1))
    return top is not None and bottom is not None and bottom < top and not ends_section


def _keeps_its_order(added: _Unit, yours: _UnitReader, result: _UnitReader) -> bool:
    """Tell whether an addition stays between its neighbours, and a step on its side of each step.

    Unlike `_has_swapped_neighbours`, this sees through new wrapping, but only within the sections.
    """
    index, place = yours.units.index(added), result.units.index(added)
    neighbours = yours.units[max(index - 1, 0) : index + 2]
    return all(
        (yours.units.index(unit) < index) == (result.units.index(unit) < place)
        for unit in (*neighbours, *(yours.steps if added in yours.steps else ()))
        if result.units.count(unit) == yours.units.count(unit) == 1
    )


def _misnamed_steps(base: _UnitReader, side: _UnitReader, result: _UnitReader) -> Iterator[str]:
    """Yield the steps that one side refers to by a number which they lose in the merge."""
    old, new = (Counter(_NUMBER.findall(" ".join(u.text for u in r.units))) for r in (base, side))
    for number in new - old:
        if number in side.steps.values():
            meant, now = (
                {s.text for s, n in r.steps.items() if n == number} for r in (side, result)
            )
        else:
            meant, now = (set(_steps_in_file(number, r.text)) for r in (side, result))
        yield from meant - now


def _steps_in_file(number: str, text: TextLines) -> Iterator[str]:
    """Yield the first line of each item or section with this number."""
    for line in (line for line in text.lines if number in line):
        item, title = ITEM.match(line), _NUMBERED_TITLE.match(line.lstrip("# "))
        if item and item[2] == number:
            yield _plain(line[item.end() :])
        elif shape(line) == "#" and title and title[1] == number:
            yield _bare_heading_title(line)


def _headings_above(sections: SectionRange) -> list[_Heading]:
    """Return the headings that the first of the sections is under, the outermost first."""
    text, start = sections.text, sections.span.start
    found: list[_Heading] = []
    level = text.level(start)
    for index in reversed(text.hash_lines_above(start)):
        if not text.lines[index].startswith("#" * level) and text.level(index):
            level = text.level(index)
            found.insert(0, (level, _bare_heading_title(text.lines[index])))
    return found


def _plain(text: str) -> str:
    """Return the text without its wrapping and its emphasis."""
    return _FORMATTING.sub(lambda found: found[2] or "", " ".join(text.split()))


def _bare_heading_title(line: str) -> str:
    title = _plain(line.strip().strip("#"))
    return title[found.end() :] if (found := _NUMBERED_TITLE.match(title)) else title
