"""The layers of a skill, the user's choice among them, and text whose lines know their layer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.document.text import split_lines

LAYERS_VARIABLE = "SKILL_OVERLAY_LAYERS"


class Layer(StrEnum):
    """The origin of a line in a finished skill: its base text, an edit, an overlay or this tool."""

    BASE = "base"
    EDIT = "edit"
    PERSONAL = "personal"
    WORKSPACE = "workspace"
    TOOL = "tool"
    """The comments, heading and blank lines that we put around inserted text."""


LayerChoice = frozenset[Layer]
BOTH: LayerChoice = frozenset({Layer.PERSONAL, Layer.WORKSPACE})


class Line(NamedTuple):
    """A line of a finished text, with its origin."""

    text: str
    layer: Layer
    path: Path | None = None
    number: int | None = None
    """The line's number in the overlay at `path`, or in the base."""


class Span(NamedTuple):
    """Lines that follow each other in one source."""

    data: bytes
    """As UTF-8: a plan holds every skill, and a string for each line takes far more memory."""
    layer: Layer
    path: Path | None = None
    first: int | None = None
    """The number of the first line in its source."""

    @classmethod
    def of(
        cls, lines: Iterable[str], layer: Layer, path: Path | None = None, first: int | None = None
    ) -> Span:
        return cls("".join(lines).encode(errors="surrogatepass"), layer, path, first)

    @property
    def text(self) -> str:
        return self.data.decode(errors="surrogatepass")

    @property
    def lines(self) -> list[str]:
        return list(_lines_of(self.data))


@lru_cache(maxsize=32)  # Several checks in a row ask for the lines of one skill.
def _lines_of(data: bytes) -> Sequence[str]:
    return split_lines(data.decode(errors="surrogatepass"))


@dataclass(frozen=True)
class LayeredText:
    """A text in which each line knows the layer and the file that it came from."""

    spans: tuple[Span, ...]

    @property
    def data(self) -> bytes:
        return b"".join(span.data for span in self.spans)

    @property
    def lines(self) -> list[str]:
        return [line for span in self.spans for line in span.lines]

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    def holds(self, layer: Layer) -> bool:
        """Tell whether any of the text came from this layer."""
        return any(span.layer is layer for span in self.spans)

    def blame(self) -> Iterator[Line]:
        """Yield each line with its origin, as `git blame` does."""
        for span in self.spans:
            for offset, text in enumerate(span.lines):
                yield Line(text, span.layer, span.path, span.first and span.first + offset)

    def line(self, number: int) -> Line:
        """Return the line of this number, with its origin."""
        index = number - 1
        for span in self.spans:
            if index < len(lines := _lines_of(span.data)):
                return Line(lines[index], span.layer, span.path, span.first and span.first + index)
            index -= len(lines)
        raise IndexError(number)


def split_spans(spans: Sequence[Span], index: int) -> tuple[list[Span], list[Span]]:
    """Return the spans above the line at `index`, and the rest."""
    above, below = [], []
    for span in spans:
        lines = span.lines
        size = max(0, min(index, len(lines)))
        if size:
            above.append(Span.of(lines[:size], span.layer, span.path, span.first))
        if size < len(lines):
            first = span.first and span.first + size
            below.append(Span.of(lines[size:], span.layer, span.path, first))
        index -= len(lines)
    return above, below


def parse_layers(text: str) -> LayerChoice:
    """Read a choice such as `workspace,personal` or `none`, or raise `ValueError` with a hint."""
    words = set(text.lower().replace(",", " ").split())
    if words == {"none"}:
        return frozenset()
    if words and words <= BOTH:
        return frozenset(map(Layer, words))
    guess = did_you_mean(text, ["workspace,personal", "workspace", "none"])
    raise ValueError(f"{guess}Use 'workspace,personal', 'workspace' or 'none'.")


def layers_from_environment() -> LayerChoice | None:
    text = os.environ.get(LAYERS_VARIABLE, "").strip()
    try:
        return parse_layers(text) if text else None
    except ValueError as problem:
        message = f"{LAYERS_VARIABLE} is {text!r}, which names no layers"
        raise SkillOverlayError(error("settings.invalid", message, hint=str(problem))) from None
