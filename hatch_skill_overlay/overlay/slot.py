"""Make a base ready for overlays: find its slot, and drop built-in text that must not stay."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import LineKind, Outline, find_in_prose, outline
from hatch_skill_overlay.document.text import line_end, split_lines
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Section, parse_overlay


@dataclass(frozen=True)
class SlottedText:
    lines: Sequence[str]
    numbers: Sequence[int]
    """The line of the original text that each of `lines` came from."""

    @cached_property
    def text(self) -> str:
        return "".join(self.lines)

    @cached_property
    def outline(self) -> Outline:
        return outline(self.lines, body_start(self.lines))

    @cached_property
    def kinds(self) -> Sequence[LineKind]:
        """The kinds of the lines up to our last placeholder or comment: all most builds need."""
        text = self.text
        last = max(text.rfind("USER_OVERLAY"), text.rfind(comments.PREFIX))
        stop = len(split_lines(text[: last + 1]))
        while stop < len(self.lines) and self.lines[stop].strip():
            stop += 1
        start = body_start(self.lines)
        return outline(self.lines[: max(stop, start)], start).kinds

    @cached_property
    def _comments(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, kind in enumerate(self.kinds):
            if kind is LineKind.COMMENT:
                found.setdefault(self.lines[index].strip(), []).append(index)
        return found

    def comments(self, comment: str) -> Sequence[int]:
        """The indexes of the lines that are this comment."""
        return self._comments.get(comment, ())

    def blocks(self, layer: Layer) -> Iterator[range]:
        """The text of a layer that an earlier build put in, with its two comments."""
        ends, stop = self.comments(comments.end(layer)), 0
        for start in self.comments(comments.begin(layer)):
            if start >= stop and (position := bisect_right(ends, start)) < len(ends):
                stop = ends[position] + 1
                yield range(start, stop)

    def overlay_section(self) -> range | None:
        """The section that an earlier build made for overlays, if there is one."""
        stops = {
            block.start: block.stop
            for layer in (Layer.PERSONAL, Layer.WORKSPACE)
            for block in self.blocks(layer)
        }
        for heading in self.outline.headings if stops else ():
            if self.lines[heading.start].rstrip() == comments.OVERLAY_HEADING:
                stop = heading.stop
                while (following := self.skip_blanks(stop)) in stops:
                    stop = stops[following]
                if stop > heading.stop:
                    return range(heading.start, stop)
        return None

    def skip_blanks(self, index: int) -> int:
        while index < len(self.lines) and not self.lines[index].strip():
            index += 1
        return index

    def without(self, indexes: Collection[int]) -> SlottedText:
        kept = [index for index in range(len(self.lines)) if index not in indexes]
        return SlottedText(
            [self.lines[index] for index in kept], [self.numbers[index] for index in kept]
        )


def prepare_base(
    lines: Sequence[str], own_texts: Collection[str]
) -> tuple[SlottedText, list[Diagnostic]]:
    """The base with its placeholders turned into slots, and an error for each extra slot.

    Built-in personal text is dropped. So are `own_texts`, the overlay sections about to go in,
    which must not show twice.
    """
    base = SlottedText(lines, range(1, len(lines) + 1))
    base = _fill_placeholders(_without_built_in_text(base, own_texts))
    slots = base.comments(comments.SLOT)
    message = "the skill has more than one place for overlays"
    hint = "Keep one <<USER_OVERLAY>>. To mention it as text, put it in backticks."
    return base, [
        error("placeholder.duplicate", message, None, base.numbers[index], hint)
        for index in slots[1:]
    ]


def built_in_sections(base: SlottedText) -> Iterator[tuple[Section, list[int]]]:
    """Each section of an author's workspace overlay that was built in, with its lines' indexes."""
    for block in base.blocks(Layer.WORKSPACE):
        yield from (
            (each, [block.start + n for n, _ in each.lines]) for each in _sections(base, block)
        )


def without_built_in(base: SlottedText, indexes: Collection[int]) -> SlottedText:
    """The base without these built-in lines, nor any of our comments that then enclose nothing."""
    base = base.without(indexes)
    # Nor do the comments enclose an empty line at their end.
    ends = (block.stop - 2 for block in base.blocks(Layer.WORKSPACE))
    return _without_built_in_text(base.without({i for i in ends if not base.lines[i].strip()}), ())


def blocks_of(text: str, layer: Layer) -> str:
    """All that a layer's comments enclose in a text with LF line ends."""
    pattern = rf"^{comments.begin(layer)}(\n.*?)^{comments.end(layer)}"
    return "".join(re.findall(pattern, text, re.MULTILINE | re.DOTALL))


def without_layer(text: str, layer: Layer) -> str:
    """A built skill without that layer's text. Personal text goes in any case."""
    lines = split_lines(text)
    return "".join(
        _without_built_in_text(SlottedText(lines, range(1, len(lines) + 1)), (), layer).lines
    )


def _fill_placeholders(base: SlottedText) -> SlottedText:
    """Turn each placeholder into the slot, on a line of its own."""
    found: dict[int, list[int]] = {}
    for index, match in find_in_prose(
        comments.PLACEHOLDER, base.lines[: len(base.kinds)], base.kinds
    ):
        found.setdefault(index, []).extend(match.span())
    if not found:
        return base
    lines: list[str] = []
    numbers: list[int] = []
    done, end = 0, line_end(base.text)
    for index, edges in found.items():
        pieces = _around_slots(base.lines[index], edges, end)
        lines += [*base.lines[done:index], *pieces]
        numbers += [*base.numbers[done:index], *[base.numbers[index]] * len(pieces)]
        done = index + 1
    return SlottedText([*lines, *base.lines[done:]], [*numbers, *base.numbers[done:]])


def _around_slots(line: str, edges: Sequence[int], end: str) -> list[str]:
    """The line, cut into lines with a slot for each placeholder.

    `edges` are where the placeholders start and stop, by turns.
    """
    pieces = []
    for start, stop in zip([0, *edges[1:-1:2]], edges[::2], strict=True):
        before = line[start:stop].strip() if start else line[:stop].rstrip()
        pieces += [before + end, comments.SLOT + end] if before else [comments.SLOT + end]
    after = line[edges[-1] :]
    if after.strip():
        return [*pieces, after.lstrip()]
    return [*pieces[:-1], comments.SLOT + after.lstrip(" \t")]


def _without_built_in_text(
    base: SlottedText, own_texts: Collection[str], layer: Layer = Layer.PERSONAL
) -> SlottedText:
    """Drop somebody else's personal text, and workspace text that is about to come in again."""
    if f"{comments.PREFIX}:begin" not in base.text:
        return base
    dropped: set[int] = set()
    for block in (*base.blocks(Layer.PERSONAL), *base.blocks(layer)):
        dropped.update(block)
    for block in base.blocks(Layer.WORKSPACE):
        dropped.update(_repeated_lines(base, block, own_texts))
    section = base.overlay_section()
    if section and all(index in dropped or not base.lines[index].strip() for index in section[1:]):
        dropped.update(section)
    # Each insertion came with a blank line above it.
    dropped |= {index - 1 for index in dropped if index and not base.lines[index - 1].strip()}
    return base.without(dropped) if dropped else base


def _sections(base: SlottedText, block: range) -> Sequence[Section]:
    text = "".join(base.lines[block.start + 1 : block.stop - 1])
    return parse_overlay(text, Layer.WORKSPACE, Path()).sections


def _repeated_lines(base: SlottedText, block: range, own_texts: Collection[str]) -> Sequence[int]:
    sections = _sections(base, block)
    if all(section.text in own_texts for section in sections):
        return block
    return [
        block.start + number
        for section in sections
        if section.text in own_texts and section.has_own_text
        for number, _ in section.lines
    ]
