"""Make a base ready for overlays: find its slot, and weed the text that was built into it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.skill import comments
from hatch_skill_overlay.skill.frontmatter import body_start
from hatch_skill_overlay.skill.markdown import Kind, Outline, find_in_prose, outline
from hatch_skill_overlay.text import line_end, split_lines


@dataclass(frozen=True)
class Base:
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
    def kinds(self) -> Sequence[Kind]:
        """Up to the last placeholder or comment of ours, which is all that most builds need."""
        text = self.text
        last = max(text.rfind("USER_OVERLAY"), text.rfind(comments.PREFIX))
        stop = len(split_lines(text[: last + 1]))
        while stop < len(self.lines) and self.lines[stop].strip():
            stop += 1
        start = body_start(self.lines)
        return outline(self.lines[: max(stop, start)], start).kinds

    def comments(self, comment: str) -> list[int]:
        """The indexes of the lines that are this comment."""
        return [
            index
            for index, kind in enumerate(self.kinds)
            if kind is Kind.COMMENT and self.lines[index].strip() == comment
        ]

    def blocks(self, layer: Layer) -> Iterator[range]:
        """The text of a layer that an earlier build put in, with its two comments."""
        ends = self.comments(comments.end(layer))
        for start in self.comments(comments.begin(layer)):
            if stop := next((end + 1 for end in ends if end > start), None):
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

    def without(self, indexes: Collection[int]) -> Base:
        kept = [index for index in range(len(self.lines)) if index not in indexes]
        return Base([self.lines[index] for index in kept], [self.numbers[index] for index in kept])


def prepare_base(lines: Sequence[str], own_texts: Collection[str]) -> tuple[Base, list[Diagnostic]]:
    """`own_texts` are the overlay sections about to go in, which must not show twice."""
    base = Base(lines, range(1, len(lines) + 1))
    base = _fill_placeholders(_weed(base, own_texts))
    slots = base.comments(comments.SLOT)
    message = "the skill has more than one place for overlays"
    hint = "Keep one <<USER_OVERLAY>>. To mention it as text, put it in backticks."
    return base, [
        error("placeholder.duplicate", message, None, base.numbers[index], hint)
        for index in slots[1:]
    ]


def without_layer(text: str, layer: Layer) -> str:
    """A built skill without that layer's text. Personal text goes in any case."""
    lines = split_lines(text)
    return "".join(_weed(Base(lines, range(1, len(lines) + 1)), (), layer).lines)


def _fill_placeholders(base: Base) -> Base:
    """Turn each placeholder into the slot, on a line of its own."""
    found = list(find_in_prose(comments.PLACEHOLDER, base.lines[: len(base.kinds)], base.kinds))
    if not found:
        return base
    lines, numbers, end = list(base.lines), list(base.numbers), line_end(base.text)
    for index, match in reversed(found):
        before, after = lines[index][: match.start()], lines[index][match.end() :]
        pieces = [before.rstrip() + end] if before.strip() else []
        if after.strip():
            pieces += [comments.SLOT + end, after.lstrip()]
        else:
            pieces.append(comments.SLOT + after.lstrip(" \t"))
        lines[index : index + 1] = pieces
        numbers[index : index + 1] = [numbers[index]] * len(pieces)
    return Base(lines, numbers)


def _weed(base: Base, own_texts: Collection[str], layer: Layer = Layer.PERSONAL) -> Base:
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


def _repeated_lines(base: Base, block: range, own_texts: Collection[str]) -> Sequence[int]:
    text = "".join(base.lines[block.start + 1 : block.stop - 1])
    sections = parse_overlay(text, Layer.WORKSPACE, Path()).sections
    if all(section.text in own_texts for section in sections):
        return block
    return [
        block.start + number
        for section in sections
        if section.text in own_texts and section.has_own_text
        for number, _ in section.lines
    ]
