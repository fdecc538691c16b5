"""Whether upstream has left an edit's context alone, so that the edit may go in unasked.

A text is read as units: each sentence, item, row, field or code block, with the headings,
tags, lead-ins, parent items and table header that govern it. A merge is certain if it adds and
removes in upstream the very units that the edit added and removed. No word is interpreted.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from textwrap import dedent
from typing import NamedTuple

from hatch_skill_overlay.edits.diff import UNSPACED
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
_LEADS_IN = re.compile(r"[:?>\uff1a\uff1f][*_]*$|^\*\*[^*]+\*\*$")
_TAG = re.compile(r"\s*<(/?)[^\W\d][^<>]*(?<!/)>\s*")
_RULE = re.compile(r"[-=*_|: ]+")


class Unit(NamedTuple):
    governors: tuple[str, ...]
    text: str


_Title = tuple[int, str]
"""Its level and its title."""


class Doubt(NamedTuple):
    """What governed the edit's words and what would now, as far as the two differ."""

    was_under: str = ""
    now_under: str = ""


class Reading:
    """The whole sections of a text around the lines from `start` to `stop`."""

    def __init__(self, page: TextLines, start: int, stop: int, above: list[_Title]) -> None:
        self.page, self.stop = page, stop
        self.units: list[Unit] = []
        self.steps: dict[Unit, str] = {}
        """The number of each numbered item."""
        self._headings = above
        self._parents: list[tuple[int, tuple[str, ...]]] = []
        """The indent of each open item, with what it adds to the governors of the lines in it."""
        self._lead_in: tuple[str, ...] = ()
        self._is_label = False
        self._tags: list[str] = []
        index = start
        while index < stop:
            index = index + 1 if page.is_blank(index) else self._read_block(index)

    def _read_block(self, index: int) -> int:
        """Read the block that starts at this line, and return the index of the line after it."""
        page, line = self.page, self.page.lines[index]
        if page.in_frontmatter(index):
            stop = self._end(index, lambda i: page.line(i)[:1] in " \t-" and page.line(i) != "---")
            text = " ".join(" ".join(page.lines[index:stop]).split())
            key, _, value = text.partition(": ")
            bare = value.lstrip("|>-\"' ")
            parts = _SENTENCE_END.split(bare.rstrip("\"'")) if key == "description" else [bare]
            style = value.removesuffix(bare)
            self.units += (Unit((f"{key}: {style}",), part) for part in parts)
            return stop
        if _RULE.fullmatch(line):
            return index + 1
        if tag := _TAG.fullmatch(line):
            self._add(line.strip())
            self._tags = self._tags[:-1] if tag[1] else [*self._tags, line.strip()]
            self._parents, self._lead_in = [], ()
            return index + 1
        if level := page.level(index):
            self._headings = [each for each in self._headings if each[0] < level]
            self._parents, self._lead_in = [], ()
            self._add(_title(line))
            self._headings.append((level, _title(line)))
            return index + 1
        kind = shape(line)
        while self._parents and self._parents[-1][0] >= indent(line):
            self._lead_in = self._parents.pop()[1][:-1]
        if kind == "`":
            stop = self._end(index, page.in_code)
            self._add(dedent("\n".join(each.rstrip() for each in page.lines[index:stop])))
        elif kind == "|":
            stop = self._end(index, lambda i: shape(page.line(i)) == "|")
            header, *rows = (_row(e) for e in page.lines[index:stop] if not _RULE.fullmatch(e))
            self._add(header)
            for row in rows:
                self._add(row, header)
        else:
            stop = self._end(index, lambda i: page.continues(i) and not _is_marker(page.line(i)))
            self._read_prose(page.lines[index:stop])
        return stop

    def _read_prose(self, lines: list[str]) -> None:
        text = " ".join(each.strip().lstrip("> ") for each in lines)
        if item := ITEM.match(lines[0]):
            text = _plain(text[item.end() - len(item[1]) :])
            if item[2]:
                self.steps[self._add(text)] = item[2]
            else:
                self._add(text)
            self._parents.append((indent(lines[0]), (*self._lead_in, text)))
            self._lead_in = ()
            return
        # A paragraph governs a list, a table or code below it. With a colon it governs any block.
        if not self._is_label:
            self._lead_in = ()
        sentences = list(filter(None, _SENTENCE_END.split(_plain(text))))
        for sentence in sentences:
            self._add(sentence)
        self._lead_in, self._is_label = tuple(sentences[-1:]), bool(_LEADS_IN.search(text))

    def _add(self, text: str, *nearest: str) -> Unit:
        items = (each for _, own in self._parents for each in own)
        titles = (title for _, title in self._headings)
        governors = (*titles, *self._tags, *items, *self._lead_in, *nearest)
        self.units.append(Unit(governors, text))
        return self.units[-1]

    def _end(self, index: int, goes_on: Callable[[int], bool]) -> int:
        return next((i for i in range(index + 1, self.stop) if not goes_on(i)), self.stop)


def doubt_about(pages: Sequence[TextLines], spans: Sequence[tuple[int, int]]) -> Doubt | None:
    """What speaks against putting a merge in unasked, if anything does.

    The texts are the base, yours, upstream and the result. Each span covers the changed sections.
    """
    if _is_untouched(pages, spans):
        return None
    was, now = (_headings_above(pages[at], spans[at][0]) for at in (0, 2))
    above = [was, was, now, now]
    if not all(own and own[0][0] == 1 for own in above):
        # A document's title that comes or goes governs nothing anew.
        above = [[each for each in own if each[0] > 1] for own in above]
    base, local, upstream, result = (
        Reading(page, *span, own) for page, span, own in zip(pages, spans, above, strict=True)
    )
    old, mine, theirs, both = (Counter(p.units) for p in (base, local, upstream, result))
    added = list(mine - old)
    differing = [
        each
        for each in {*old, *mine, *theirs, *both}
        if both[each] - theirs[each] != mine[each] - old[each]
        # Upstream may have made a part of the edit itself.
        and not (mine[each] != old[each] and both[each] == theirs[each] == mine[each])
    ]
    if differing:
        one, other = (
            next((each.governors for p in own for each in p.units if each in differing), ())
            for own in ((local, base), (result, upstream))
        )
        sides = ((one, other), (other, one))
        return Doubt(*(" > ".join(each for each in a if each not in b) for a, b in sides))
    is_sound = (
        all(_keeps_its_order(each, local, result) for each in added if not old - mine)
        and not any(_steps_that_differ(base, local, result))
        and not (_has_other_steps(local, result) and any(e not in local.steps for e in added))
        # A step that you have reworded is still the one that upstream means.
        and {each.text for each in result.units}.isdisjoint(
            _steps_that_differ(base, upstream, result)
        )
    )
    return None if is_sound else Doubt()


def _is_untouched(pages: Sequence[TextLines], spans: Sequence[tuple[int, int]]) -> bool:
    """Whether upstream has these sections and all headings as they were, and no number is new.

    Most edits are so, and need no closer reading.
    """
    old, mine, theirs, both = (page.lines[a:b] for page, (a, b) in zip(pages, spans, strict=True))
    old_numbers, my_numbers = (_NUMBER.findall(" ".join(each)) for each in (old, mine))
    if (old, mine) != (theirs, both) or old_numbers != my_numbers:
        return False
    was, now = (
        [page.lines[index] for index in page.hashed_above(start)]
        for page, (start, _) in zip(pages[::2], spans[::2], strict=True)
    )
    return was == now


def _keeps_its_order(added: Unit, local: Reading, result: Reading) -> bool:
    """Whether an addition stays between its neighbours, and a step on its side of every step."""
    at, place = local.units.index(added), result.units.index(added)
    others = [
        *local.units[max(at - 1, 0) : at + 2],
        *(local.steps if added in local.steps else ()),
    ]
    return all(
        (local.units.index(each) < at) == (result.units.index(each) < place)
        for each in others
        if result.units.count(each) == local.units.count(each) == 1
    )


def _has_other_steps(local: Reading, result: Reading) -> bool:
    """Whether a step of these sections has a new number. Text near it may name it in words."""
    return any(result.steps.get(step, number) != number for step, number in local.steps.items())


def _steps_that_differ(base: Reading, side: Reading, result: Reading) -> Iterator[str]:
    """The steps whose number this side has written, and which lack that number in the result."""
    old, new = (
        Counter(number for each in own.units for number in _NUMBER.findall(each.text))
        for own in (base, side)
    )
    for number in new - old:
        if number in side.steps.values():
            meant, now = (
                {s.text for s, n in p.steps.items() if n == number} for p in (side, result)
            )
        else:
            meant, now = (set(_steps_in_file(number, own.page)) for own in (side, result))
        yield from meant - now


def _steps_in_file(number: str, page: TextLines) -> Iterator[str]:
    """The first line of each item or section with this number."""
    for line in (line for line in page.lines if number in line):
        if (item := ITEM.match(line)) and item[2] == number:
            yield _plain(line[item.end() :])
        elif shape(line) == "#" and (own := _NUMBERED_TITLE.match(line.lstrip("# "))):
            yield from [_title(line)] if own[1] == number else ()


def _headings_above(page: TextLines, start: int) -> list[_Title]:
    """Each heading that the section at `start` is part of, the outermost first."""
    found: list[_Title] = []
    level = page.level(start)
    for index in reversed(page.hashed_above(start)):
        line = page.lines[index]
        if not line.startswith("#" * level) and (own := page.level(index)):
            found.insert(0, (level := own, _title(line)))
    return found


def _is_marker(line: str) -> bool:
    return bool(_RULE.fullmatch(line) or _TAG.fullmatch(line))


def _plain(text: str) -> str:
    """The text without its wrapping and its emphasis."""
    return _FORMATTING.sub(lambda found: found[2] or "", " ".join(text.split()))


def _title(line: str) -> str:
    title = _plain(line.strip().strip("#"))
    return title[found.end() :] if (found := _NUMBERED_TITLE.match(title)) else title


def _row(line: str) -> str:
    return " | ".join(map(_plain, line.strip().strip("|").split("|")))
