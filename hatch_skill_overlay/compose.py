"""The model: a base that somebody else may change, plus layers that you own.

Every finished text comes from `compose`. It reads no disk and changes nothing that it is given.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.flaws import Host
from hatch_skill_overlay.document.frontmatter import Frontmatter, parse_frontmatter
from hatch_skill_overlay.document.invisible import check_invisible
from hatch_skill_overlay.document.validate import check_body, check_frontmatter
from hatch_skill_overlay.overlay.following import Earlier
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged, apply_overlays
from hatch_skill_overlay.overlay.pointer import Pointer, with_pointer

if TYPE_CHECKING:
    from hatch_skill_overlay.edits.replay import Edit, EditResult


@dataclass(frozen=True)
class Base:
    """A `SKILL.md` as its author, its template or its installer gives it."""

    text: str
    frontmatter: Frontmatter | None = None
    """That of `text`, if it is known already."""


@dataclass(frozen=True)
class Layers:
    """What is yours, in the order in which it goes on."""

    edits: Sequence[Edit] = ()
    overlays: Sequence[Overlay] = ()
    pointer: Pointer | None = None
    earlier: Earlier | None = None
    redirects: Mapping[str, str] = field(default_factory=dict)
    """Paths in the text that lead to a file without your edits, each with one that has them."""


def compose(base: Base, layers: Layers) -> Composed:
    """The base with its edits replayed, its overlays in, and a pointer to any other overlay."""
    edited, results = base.text, list["EditResult"]()
    if layers.edits:
        # Most skills have none, and the merge is slow to import.
        from hatch_skill_overlay.edits.replay import replay

        edited, results = replay(layers.edits, base.text)
    text = edited
    for old, new in layers.redirects.items():
        text = re.sub(
            rf"(?<![\w/.~$}}-]){re.escape(old)}(?![\w/-])", new.replace("\\", r"\\"), text
        )
    merged = with_pointer(apply_overlays(text, layers.overlays, layers.earlier), layers.pointer)
    return Composed(base, edited, tuple(results), merged)


@dataclass(frozen=True)
class Composed:
    base: Base
    edited: str
    """The base with the edits that apply, and without overlays."""
    edits: tuple[EditResult, ...]
    merged: Merged
    """The finished text, in which each line knows its layer, and what its overlays met."""

    @cached_property
    def frontmatter(self) -> Frontmatter:
        """That of the finished text."""
        known = self.base.frontmatter
        return known if known and not self.edits else parse_frontmatter(self._lines)

    def check(self, folder_name: str, host: Host) -> Iterator[Diagnostic]:
        """What the host would drop or misread in the finished text, by the lines of `edited`.

        What an overlay brings is in `merged.diagnostics`, with the overlay's own file and line.
        """
        yield from check_frontmatter(self.frontmatter, folder_name, host)
        yield from check_invisible(self.edited)
        findings = list(check_body(self._lines))
        blamed = list(self.merged.blame()) if any(each.line for each in findings) else []
        for found in findings:
            if found.line is None:
                yield found
            elif (line := blamed[found.line - 1]).layer is Layer.BASE:
                yield replace(found, line=line.number)

    @cached_property
    def _lines(self) -> list[str]:
        return self.merged.lines
