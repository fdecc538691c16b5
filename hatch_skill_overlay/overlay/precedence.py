"""Merge the overlays of both layers: the workspace wins, section by section."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import short_path
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay, Section


@dataclass(frozen=True)
class Part:
    """A section, with the overlay that it came from."""

    overlay: Overlay
    section: Section

    def place(self, relative_to: Path | None) -> str:
        return f"{short_path(self.overlay.path, relative_to)}:{self.section.line}"


@dataclass(frozen=True)
class Override:
    personal: Part
    workspace: Part

    def describe(self, relative_to: Path | None) -> str:
        title = self.personal.section.title
        what = f"section '{title}'" if title else "opening text"
        return (
            f"personal {what} ({self.personal.place(relative_to)}) "
            f"is overridden by {self.workspace.place(relative_to)}"
        )


def merge_overlays(overlays: Iterable[Overlay]) -> tuple[list[Part], list[Override]]:
    """The sections that the agent reads, personal ones first, and those that it does not."""
    parts = [Part(overlay, section) for overlay in overlays for section in overlay.sections]
    personal = [part for part in parts if part.overlay.layer is Layer.PERSONAL]
    workspace = [part for part in parts if part.overlay.layer is Layer.WORKSPACE]
    winners = {part.section.key: part for part in reversed(workspace)}
    overrides = [
        Override(part, winners[part.section.key])
        for part in personal
        if part.section.key in winners and part.section.has_own_text
    ]
    return [*_not_overridden(personal, set(winners)), *workspace], overrides


def _not_overridden(personal: list[Part], overridden: set[tuple[str, ...]]) -> list[Part]:
    kept: list[Part] = []
    parents: set[tuple[str, ...]] = set()
    for part in reversed(personal):
        section, key = part.section, part.section.key
        lineage = {key[:size] for size in range(len(key) + 1)}
        if key not in overridden:
            kept.append(part)
        elif section.heading_size and key in parents:
            # Without its parent's heading, a subsection would seem to belong to the one before.
            heading = replace(section, lines=section.lines[: section.heading_size])
            kept.append(replace(part, section=heading))
        parents = parents & lineage if key in overridden else lineage
    return kept[::-1]
