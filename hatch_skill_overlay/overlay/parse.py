"""Cut an overlay into sections, which are what layers override and anchors move."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import body_start, has_keys
from hatch_skill_overlay.document.invisible import check_invisible
from hatch_skill_overlay.document.live_text import check_arguments, check_commands
from hatch_skill_overlay.document.markdown import Heading, LineKind, Outline, outline
from hatch_skill_overlay.document.text import split_lines, to_lf
from hatch_skill_overlay.document.validate import check_leftovers
from hatch_skill_overlay.overlay.layers import Layer

_ANCHOR = re.compile(r" {0,3}<!--\s*(before|after)\s*:(?>(.*?)-->)\s*", re.IGNORECASE)

NumberedLine = tuple[int, str]


@dataclass(frozen=True)
class Anchor:
    """A `before:` or `after:` line."""

    side: Literal["before", "after"]
    target: str
    line: int


@dataclass(frozen=True)
class Section:
    """A heading with its own text; its subsections are sections of their own."""

    key: tuple[str, ...]
    """The titles of its parents and its own, folded. Empty before the first heading."""
    title: str
    lines: tuple[NumberedLine, ...]
    heading_size: int
    """How many of `lines` the heading takes."""
    anchor: Anchor | None

    @property
    def line(self) -> int:
        return self.lines[0][0]

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.lines).strip("\n")

    @property
    def has_own_text(self) -> bool:
        return any(text.strip() for _, text in self.lines[self.heading_size :])


@dataclass(frozen=True)
class Overlay:
    layer: Layer
    path: Path
    sections: tuple[Section, ...]
    diagnostics: tuple[Diagnostic, ...]

    @property
    def anchors(self) -> list[Anchor]:
        return list(dict.fromkeys(each.anchor for each in self.sections if each.anchor))


def fold(title: str) -> str:
    """A heading as it is compared: without case, emphasis or extra spaces."""
    if not title.isascii():
        import unicodedata

        # An accent may be a character of its own, as in text copied from a file name on macOS.
        title = unicodedata.normalize("NFC", title)
    return " ".join(re.sub(r"[*`]|\b_+|(?<!_)_++\b", "", title).casefold().split())


def is_directive(line: str) -> bool:
    return bool(_ANCHOR.fullmatch(line))


def parse_overlay(text: str, layer: Layer, path: Path) -> Overlay:
    lines = split_lines(to_lf(text))
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += "\n"
    diagnostics = []
    start = _frontmatter_end(lines)
    if start:
        message = "an overlay changes the body only, so its frontmatter is left out"
        hint = "Remove the block between the two '---' lines."
        diagnostics.append(warning("overlay.frontmatter", message, path, 1, hint))
    structure = outline(lines, start)
    if structure.unclosed:
        index, closer = structure.unclosed
        message = "this block never ends, so it is closed where the overlay ends"
        hint = f"Add a line with {closer} where it should end."
        diagnostics.append(warning("overlay.unclosed", message, path, index + 1, hint))
        lines.append(f"{closer}\n")
        structure = outline(lines, start)
    diagnostics += _check_lines(lines, structure, path)
    diagnostics += _check_leftovers(["\n"] * start + lines[start:], path)
    for index, line in enumerate(lines):
        # Leaving this line out would leave the comment above it open.
        if _continues_comment(lines, structure, index) and comments.is_ours(line):
            lines[index] = "-->\n"
    return Overlay(layer, path, tuple(_sections(lines, structure)), tuple(diagnostics))


def _continues_comment(lines: Sequence[str], structure: Outline, index: int) -> bool:
    kinds = structure.kinds
    is_below_comment = index > 0 and kinds[index] is kinds[index - 1] is LineKind.COMMENT
    return is_below_comment and "-->" not in lines[index - 1]


def _frontmatter_end(lines: Sequence[str]) -> int:
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    size = body_start(lines[first:])
    return first + size if size and has_keys(lines[first + 1 : first + size - 1]) else 0


def _check_lines(lines: Sequence[str], structure: Outline, path: Path) -> Iterator[Diagnostic]:
    kept = []
    for number, (line, kind) in enumerate(zip(lines, structure.kinds, strict=True), 1):
        if kind is LineKind.COMMENT and comments.is_ours(line):
            message = "this comment marks a built skill's layers, so it is left out"
            yield warning("overlay.own-comment", message, path, number, "Remove the line.")
        elif kind is not LineKind.FRONTMATTER:
            kept.append((number, line))
    for found in (*check_arguments(kept), *check_commands(kept), *check_invisible("".join(lines))):
        yield replace(found, path=path)


def _check_leftovers(lines: Sequence[str], path: Path) -> Iterator[Diagnostic]:
    for found in check_leftovers(lines):
        if found.id.startswith("placeholder."):
            message = "a placeholder in an overlay is not filled; the agent reads it as it is"
            hint = "Remove it, or put it in backticks."
            yield warning("overlay.placeholder", message, path, found.line, hint)
        else:
            yield replace(found, path=path)


def _sections(lines: Sequence[str], structure: Outline) -> Iterator[Section]:
    headings = {heading.start: heading for heading in structure.headings}
    title = _lone_title(structure.headings)
    parents: list[tuple[Heading, Anchor | None]] = []
    for anchor, indexes in _chunks(lines, structure):
        heading = headings.get(indexes[0])
        if heading:
            parents = [parent for parent in parents if parent[0].level < heading.level]
            anchor = anchor or (parents[-1][1] if parents else None)
            parents.append((heading, anchor))
        path = [parent for parent, _ in parents]
        yield Section(
            key=tuple(fold(each.title) for each in path if each is not title or each is path[-1]),
            title=path[-1].title if path else "",
            lines=tuple((index + 1, lines[index]) for index in indexes),
            heading_size=heading.stop - heading.start if heading else 0,
            anchor=anchor,
        )


def _lone_title(headings: Sequence[Heading]) -> Heading | None:
    titles = [heading for heading in headings if heading.level == 1]
    return titles[0] if len(titles) == 1 and titles[0] is headings[0] else None


def _chunks(lines: Sequence[str], structure: Outline) -> Iterator[tuple[Anchor | None, list[int]]]:
    """The indexes of the lines between headings and anchors, with the anchor right above them."""
    starts = {heading.start for heading in structure.headings}
    anchor: Anchor | None = None
    indexes: list[int] = []
    for index, (line, kind) in enumerate(zip(lines, structure.kinds, strict=True)):
        opens_comment = kind is LineKind.COMMENT and not _continues_comment(lines, structure, index)
        match = _ANCHOR.fullmatch(line) if opens_comment else None
        if indexes and (match or index in starts):
            yield anchor, indexes
            anchor, indexes = None, []
        if match:
            is_before = match[1].lower() == "before"
            anchor = Anchor("before" if is_before else "after", match[2].strip(), index + 1)
        elif kind is LineKind.FRONTMATTER or (kind is LineKind.COMMENT and comments.is_ours(line)):
            continue
        elif indexes or line.strip():
            indexes.append(index)
    if indexes:
        yield anchor, indexes
