"""The model: a base that somebody else may change, plus layers that you own.

Every finished text comes from `compose`. It reads no disk and changes nothing that it is given.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.flaws import Host
from hatch_skill_overlay.document.frontmatter import Frontmatter, body_start, parse_frontmatter
from hatch_skill_overlay.document.invisible import check_invisible
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.tools import widenings
from hatch_skill_overlay.document.validate import check_body, check_frontmatter
from hatch_skill_overlay.overlay.following import Earlier
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged, apply_overlays
from hatch_skill_overlay.overlay.pointer import Pointer, with_pointer
from hatch_skill_overlay.overlay.precedence import Effect

if TYPE_CHECKING:
    from hatch_skill_overlay.edits.replay import Edit, EditResult


class Base(NamedTuple):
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
        return known if known and not (self.edits or self.keys) else parse_frontmatter(self._lines)

    @cached_property
    def keys(self) -> dict[str, Effect]:
        """The keys that overlays have changed, each with the last change."""
        return {effect.name: effect for effect in self.merged.effects if effect.noun == "key"}

    def widenings(self) -> Iterator[tuple[Effect | None, str]]:
        """How the layers let the skill do more, each with its cause; `None` is an edit."""
        if self.edits or self.keys:
            old, new = (
                lines[: body_start(lines)] for lines in (split_lines(self.base.text), self._lines)
            )
            if old != new:
                found = widenings(parse_frontmatter(old).values, self.frontmatter.values)
                yield from ((self.keys.get(key), words) for key, words in found)

    def check_frontmatter(self, folder_name: str, host: Host) -> Iterator[Diagnostic]:
        """Like `check`. Only a fault in a key that an overlay has changed has a path."""
        keys = {line: key for key, line in self.frontmatter.key_lines.items()}
        for found in check_frontmatter(self.frontmatter, folder_name, host):
            if effect := self.keys.get(keys.get(found.line or 0) or found.id.partition(".")[0]):
                yield replace(found, path=effect.overlay.path, line=effect.line)
            elif self.keys and found.line:
                line = next(islice(self.merged.blame(), found.line - 1, None))
                yield replace(found, path=line.path, line=line.number)
            else:
                yield found

    def check(self, folder_name: str, host: Host) -> Iterator[Diagnostic]:
        """What the host would drop or misread in the finished text, by the lines of `edited`.

        What an overlay brings is in `merged.diagnostics`, with the overlay's own file and line.
        """
        yield from self.check_frontmatter(folder_name, host)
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
