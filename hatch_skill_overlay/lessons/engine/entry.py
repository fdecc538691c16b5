"""A skill of the library. Only the few that come close to a note are ever cut into lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.document.text import searchable, split_lines
from hatch_skill_overlay.overlay.layers import Layer, LayeredText, Span


class SourceLine(NamedTuple):
    """A line, with the place at which a reader finds it."""

    text: str
    path: Path | None = None
    number: int | None = None


@dataclass(frozen=True)
class SkillText:
    """A whole skill as the agent reads it, with its frontmatter and overlays."""

    name: str
    version: str | None
    spans: tuple[Span, ...] = field(repr=False)
    """One with a path and no first line is not in that file as it is, such as a template's."""

    @classmethod
    def of(cls, name: str, text: str, path: Path) -> SkillText:
        return cls(name, None, (Span.of([text], Layer.BASE, path, 1),))

    @property
    def text(self) -> str:
        return LayeredText(self.spans).text

    @property
    def texts(self) -> list[str]:
        return LayeredText(self.spans).lines

    @cached_property
    def lines(self) -> list[SourceLine]:
        return [line for span in self.spans for line in _located(span)]


def _located(span: Span) -> Iterator[SourceLine]:
    if span.first:
        return (SourceLine(text, span.path, n) for n, text in enumerate(span.lines, span.first))
    numbers = _numbers_in(span.path) if span.path else {}
    return (SourceLine(text, span.path, numbers.get(text)) for text in span.lines)


def _numbers_in(path: Path) -> dict[str, int]:
    try:
        lines = split_lines(searchable(read_bytes(path)))
    except SkillOverlayError:
        return {}
    return {text: number for number, text in reversed(list(enumerate(lines, 1)))}
