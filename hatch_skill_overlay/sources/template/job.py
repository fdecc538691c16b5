"""What the process that renders templates is asked, and what it answers."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic


class TemplateText(NamedTuple):
    path: Path
    text: str


class Job(NamedTuple):
    source: TemplateText
    variables: Mapping[str, object]
    seconds: float
    traced: bool = False
    """Whether to mark each line of the output with its origin."""
    following: Path | None = None
    """The template that is likely to come next, to compile while this one's text is checked."""
    imports: tuple[str, ...] = ()
    """The partials whose macros every template has."""


class Result(NamedTuple):
    text: str | None
    """`None` if the template failed."""
    diagnostics: tuple[Diagnostic, ...] = ()
    missing: str | None = None
    """The name that could not be included, if the last diagnostic is about that."""
    is_plain: bool = False
    """Whether all braces in the template are text, so that it is its own output."""


Load = Callable[[str], TemplateText | tuple[Diagnostic, ...]]
"""Gives the partial of a name, or else why it cannot be read; no reason if there is none."""

COSTLY_HINT = "Shorten its loops and its values, or move the data to a file of its own."


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def too_slow(seconds: float) -> str:
    return f"the template ran for over {seconds:g} seconds"
