"""What became of an edit that was replayed."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    APPLIED = "APPLIED"
    """The edit is in the text, be it only because upstream made the same change."""
    STALE = "STALE"
    """Its place is gone."""
    CONFLICT = "CONFLICT"
    """Upstream changed the same words, or what they stand in."""


@dataclass(frozen=True)
class Clash:
    """A part of an edit that could not be carried, as short excerpts of whole lines."""

    base: str
    yours: str
    theirs: str
    """What stands at its likeliest place; empty if it has none."""
    line: int | None
    """Where `theirs` starts, counted from 1."""
    heading: str = ""
    """The heading that `theirs` is under."""
    file: str | None = None
    """The skill's file that has `theirs`, once all of them have been searched."""


@dataclass(frozen=True)
class Outcome:
    status: Status
    text: str | None = None
    clashes: tuple[Clash, ...] = ()
