"""The outcome of replaying one edit."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from hatch_skill_overlay.edits.text_lines import gist


class Status(StrEnum):
    APPLIED = "APPLIED"
    """The edit is in the text, perhaps because upstream made the same change."""
    STALE = "STALE"
    """The edit's place is gone."""
    CONFLICT = "CONFLICT"
    """Upstream changed the same words, or their context."""


@dataclass(frozen=True)
class Clash:
    """A part of an edit that could not be merged, as short excerpts of the three versions."""

    base: str
    yours: str
    theirs: str
    """Upstream's text at the part's likeliest place; empty if it has no such place."""
    line: int | None
    """Where `theirs` starts, counted from 1."""
    heading: str = ""
    """The heading that `theirs` is under."""
    file: str | None = None
    """The skill's file that has `theirs`, once all of them have been searched."""
    was_under: str = ""
    now_under: str = ""
    """The headings and lead-ins that governed the words and that would now, if they differ."""

    @property
    def is_word_for_word(self) -> bool:
        """Whether `theirs` has only lines of `base`, apart from their numbers and bullets."""
        base, theirs = (set(map(gist, text.split("\n"))) for text in (self.base, self.theirs))
        return theirs - {""} <= base


@dataclass(frozen=True)
class Outcome:
    """The result of merging one edit into upstream: the merged text, or why there is none."""

    status: Status
    text: str | None = None
    """The merged text, if the edit was applied."""
    clashes: tuple[Clash, ...] = ()
    proposal: str | None = None
    """For a conflict, the text with the edit in its place, if it has one."""
