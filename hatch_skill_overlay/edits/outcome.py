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
    """Upstream changed the same words."""


@dataclass(frozen=True)
class Clash:
    """A part of an edit that could not be carried, as short excerpts of whole lines."""

    base: str
    yours: str
    theirs: str
    """Empty if the place is gone."""
    line: int | None
    """Where `theirs` starts in upstream, counted from 1."""


@dataclass(frozen=True)
class Outcome:
    status: Status
    text: str | None = None
    clashes: tuple[Clash, ...] = ()
