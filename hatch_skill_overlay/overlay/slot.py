"""Make a base ready for overlays: find its slot, and drop built-in text that must not stay.

The slot is the place that the author marked with `<<USER_OVERLAY>>`. Built-in text is what an
earlier build took from an overlay. It stands in blocks, between comments that name its layer.
"""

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
from hatch_skill_overlay.document.markdown import (
    LineKind,
    Outline,
    find_in_prose,
    kinds_near,
    outline,
)
from hatch_skill_overlay.document.text import line_end, split_lines
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Section, parse_overlay
from hatch_skill_overlay.overlay.precedence import Effect, OverlayLog, Part


@dataclass(frozen=True)
class SlottedText:
    """A skill's lines, searchable for the overlay placeholder and earlier inserted overlay text."""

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
        """The kinds of the lines around each placeholder and each comment of ours."""
        return kinds_near(self.lines, ("USER_OVERLAY", comments.PREFIX))

    @cached_property
    def _comments(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        comment = LineKind.COMMENT
        for index, kind in enumerate(self.kinds):
            if kind is comment:
                found.setdefault(self.lines[index].strip(), []).append(index)
        return found

    def comments(self, comment: str) -> Sequence[int]:
        """Return the indexes of the lines that are this comment."""
        return self._comments.get(comment, ())

    def blocks(self, layer: Layer) -> Iterator[range]:
        """Yield the line range of each text that an earlier build inserted for this layer."""
        ends, stop = self.comments(comments.end(layer)), 0
        for start in self.comments(comments.begin(layer)):
            if start >= stop and (position := bisect_right(ends, start)) < len(ends):
                stop = ends[position] + 1
                yield range(start, stop)

    def overlay_section(self) -> range | None:
        """Return the section that an earlier build made for overlays, if there is one."""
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

    def check_slots(self) -> Iterator[Diagnostic]:
        """Yield an error for each `<<USER_OVERLAY>>` placeholder after the first."""
        message = "the skill has more than one placeholder for overlays"
        hint = "Keep only one <<USER_OVERLAY>>. To mention it as text, put it in backticks."
        for index in self.comments(comments.SLOT)[1:]:
            yield error("placeholder.duplicate", message, None, self.numbers[index], hint)

    def skip_blanks(self, index: int) -> int:
        """Return the index of the first line from `index` on that is not blank."""
        while index < len(self.lines) and not self.lines[index].strip():
            index += 1
        return index

    def without(self, indexes: Collection[int]) -> SlottedText:
        kept = [index for index in range(len(self.lines)) if index not in indexes]
        return SlottedText(
            [self.lines[index] for index in kept], [self.numbers[index] for index in kept]
        )


def prepare_base(text: str, incoming: Collection[str]) -> SlottedText:
    """Turn the placeholders into slots, and drop built-in personal text.

    `incoming` holds the overlay sections about to go in. They are dropped too, not to show twice.
    """
    return _fill_placeholders(_without_built_in(_with_line_numbers(text), incoming))


def without_overridden_sections(
    base: SlottedText, parts: Sequence[Part], log: OverlayLog
) -> SlottedText:
    """Drop each section that an earlier build inserted, if one of the parts has its heading.

    The heading stays for as long as one of its subsections does.
    """
    if comments.begin(Layer.WORKSPACE) not in base.text:
        return base
    winners = {
        part.section.key: part
        for part in parts
        if part.section.key and part.section.has_own_text and not part.section.cuts
    }
    built_in = [
        (b, each) for b in base.blocks(Layer.WORKSPACE) for each in _parse_block_sections(base, b)
    ]
    staying = [each.key for _, each in built_in if each.key not in winners and each.has_own_text]
    gone: set[int] = set()
    for block, section in built_in:
        key, lines = section.key, [block.start + number for number, _ in section.lines]
        leads_to_winner = key and any(other[: len(key)] == key for other in winners)
        if key in winners or (leads_to_winner and not section.has_own_text):
            is_parent = any(other[: len(key)] == key != other for other in staying)
            gone.update(lines[section.heading_size + 1 :] if is_parent else lines)
        if key in winners:
            overlay, line = winners[key].overlay, winners[key].section.line
            old = "".join(text for _, text in section.lines[section.heading_size :])
            log.effects.append(Effect(overlay, line, "replaces", "section", section.title, old))
    if not gone:
        return base
    # No block is left empty, or with a blank line at its end.
    base = base.without(gone)
    ends = (block.stop - 2 for block in base.blocks(Layer.WORKSPACE))
    return _without_built_in(base.without({i for i in ends if not base.lines[i].strip()}), ())


def built_in_text(text: str, layer: Layer) -> str:
    """Return all that a layer's comments enclose in a text with LF line ends."""
    pattern = rf"^{comments.begin(layer)}(\n.*?)^{comments.end(layer)}"
    return "".join(re.findall(pattern, text, re.MULTILINE | re.DOTALL))


def without_layer(text: str, layer: Layer) -> str:
    """Return a built skill without that layer's text. Personal text goes in any case."""
    return _without_built_in(_with_line_numbers(text), (), layer).text


def _with_line_numbers(text: str) -> SlottedText:
    lines = split_lines(text)
    return SlottedText(lines, range(1, len(lines) + 1))


def _fill_placeholders(base: SlottedText) -> SlottedText:
    """Replace the first `<<USER_OVERLAY>>` of each line with the slot comment, on its own line."""
    found = list(find_in_prose(comments.PLACEHOLDER, base.lines, base.kinds))
    if not found:
        return base
    lines, numbers, end = list(base.lines), list(base.numbers), line_end(base.text)
    for index, match in dict(reversed(found)).items():
        before, after = lines[index][: match.start()].rstrip(), lines[index][match.end() :]
        pieces = [before + end] if before else []
        if after.strip():
            pieces += [comments.SLOT + end, after.lstrip()]
        else:
            pieces.append(comments.SLOT + after.lstrip(" \t"))
        lines[index : index + 1] = pieces
        numbers[index : index + 1] = [numbers[index]] * len(pieces)
    return SlottedText(lines, numbers)


def _without_built_in(
    base: SlottedText, incoming: Collection[str], layer: Layer = Layer.PERSONAL
) -> SlottedText:
    """Drop overlay text of earlier builds: personal, of `layer`, or repeated in `incoming`."""
    if f"{comments.PREFIX}:begin" not in base.text:
        return base
    gone: set[int] = set()
    for block in (*base.blocks(Layer.PERSONAL), *base.blocks(layer)):
        gone.update(block)
    # Texts without a heading run together in a block, so a whole block is compared by its lines.
    repeated = {line.strip() for text in incoming for line in text.split("\n")} | {""}
    for block in base.blocks(Layer.WORKSPACE):
        if all(base.lines[index].strip() in repeated for index in block[1:-1]):
            gone.update(block)
        for section in _parse_block_sections(base, block):
            if section.text in incoming and section.has_own_text:
                gone.update(block.start + number for number, _ in section.lines)
    around = base.overlay_section()
    if around and all(index in gone or not base.lines[index].strip() for index in around[1:]):
        gone.update(around)
    # Each insertion came with a blank line above it.
    gone |= {index - 1 for index in gone if index and not base.lines[index - 1].strip()}
    return base.without(gone) if gone else base


def _parse_block_sections(base: SlottedText, block: range) -> Sequence[Section]:
    text = "".join(base.lines[block.start + 1 : block.stop - 1])
    return parse_overlay(text, Layer.WORKSPACE, Path()).sections
