"""Rank overlays: the nearer one wins, section by section, key by key and file by file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import short_path
from hatch_skill_overlay.overlay.parse import Overlay, OwnFile, Section


class Part(NamedTuple):
    """A section, with the overlay that it came from."""

    overlay: Overlay
    section: Section

    @classmethod
    def named(cls, overlay: Overlay, name: str, line: int | None, text: str) -> Part:
        """The part that stands for a key, a variable or a file."""
        return cls(overlay, Section((), name, ((line or 1, text),), 0, None))

    def place(self, relative_to: Path | None) -> str:
        return f"{short_path(self.overlay.path, relative_to)}:{self.section.line}"


class Override(NamedTuple):
    loser: Part
    winner: Part
    noun: str = "section"
    """What the two parts are: `section`, `key`, `variable` or `file`."""

    @property
    def what(self) -> str:
        section = self.loser.section
        if self.noun != "section":
            return f"{self.noun} '{section.title}'"
        if section.anchor and section.anchor.side == "remove":
            return f"removal of '{section.title}'"
        return f"section '{section.title}'" if section.title else "opening text"

    def describe(self, relative_to: Path | None) -> str:
        return (
            f"{self.loser.overlay.layer} {self.what} ({self.loser.place(relative_to)}) "
            f"is overridden by {self.winner.place(relative_to)}"
        )


class Effect(NamedTuple):
    """What an overlay does to a skill, besides adding text."""

    overlay: Overlay
    line: int | None
    verb: str
    noun: str
    """`section`, `key`, `file` or `variable`."""
    name: str
    old: str = ""
    """What the base had there."""

    def describe(self) -> str:
        return f"{self.verb} the {self.noun} '{self.name}'"


def by_rank(overlays: Iterable[Overlay]) -> list[Overlay]:
    """The weakest first."""
    return sorted(overlays, key=lambda overlay: overlay.rank)


def variables_of(overlays: Iterable[Overlay]) -> dict[str, object]:
    return {k: v for overlay in by_rank(overlays) for k, v in overlay.header.variables.items()}


def files_of(overlays: Iterable[Overlay]) -> dict[str, tuple[Overlay, OwnFile]]:
    return {file.name: (overlay, file) for overlay in by_rank(overlays) for file in overlay.files}


def outer_effects(overlays: Iterable[Overlay]) -> Iterator[Effect]:
    """The variables and files that count, each with the strongest overlay that has it."""
    ranked = by_rank(overlays)
    for name, overlay in {n: each for each in ranked for n in each.header.variables}.items():
        yield Effect(overlay, overlay.header.variables_line, "sets", "variable", name)
    for name, (overlay, _) in files_of(ranked).items():
        yield Effect(overlay, None, "adds", "file", name)


def outer_overrides(overlays: Iterable[Overlay]) -> Iterator[Override]:
    """The variables and files that give way to another of the same name."""
    last: dict[tuple[str, str], tuple[Part, object]] = {}
    for overlay in by_rank(overlays):
        line = overlay.header.variables_line
        own = [("variable", name, line, v) for name, v in overlay.header.variables.items()]
        own += (("file", file.name, None, file.data) for file in overlay.files)
        for noun, name, line, value in own:
            part = Part.named(overlay, name, line, name if noun == "file" else f"{name}: {value}")
            if (weaker := last.get((noun, name))) and weaker[1] != value:
                yield Override(weaker[0], part, noun)
            last[noun, name] = part, value


def merge_overlays(overlays: Iterable[Overlay]) -> tuple[list[Part], list[Override]]:
    """The sections that the agent reads, the weakest first, and those that it does not."""
    kept: list[Part] = []
    overrides: list[Override] = []
    for overlay in by_rank(overlays):
        own = [Part(overlay, section) for section in overlay.sections]
        winners = {part.section.key: part for part in reversed(own)}
        weaker, kept = kept, []
        for other, run in groupby(weaker, lambda part: part.overlay):
            # Text without a heading gives way only to the workspace's, in an overlay of its kind.
            is_rival = other.is_for_all == overlay.is_for_all and other.scope is not overlay.scope
            keys = winners.keys() - (set() if is_rival else {()})
            parts = list(run)
            overrides += (
                Override(part, winners[part.section.key])
                for part in parts
                if part.section.key in keys and part.section.has_own_text
            )
            kept += _not_overridden(parts, keys)
        kept += own
    return kept, overrides


def _not_overridden(parts: list[Part], overridden: set[tuple[str, ...]]) -> list[Part]:
    kept: list[Part] = []
    parents: set[tuple[str, ...]] = set()
    for part in reversed(parts):
        section, key = part.section, part.section.key
        lineage = {key[:size] for size in range(len(key) + 1)}
        if key not in overridden:
            kept.append(part)
        elif section.heading_size and key in parents:
            # Without its parent's heading, a subsection would seem to belong to the one before.
            heading = section._replace(lines=section.lines[: section.heading_size])
            kept.append(part._replace(section=heading))
        parents = parents & lineage if key in overridden else lineage
    return kept[::-1]
