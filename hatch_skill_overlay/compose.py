"""The model: a base that somebody else may change, plus layers that you own.

Every finished text comes from `compose`. It reads no disk and changes nothing that it is given.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk.paths import folded
from hatch_skill_overlay.document.flaws import Host
from hatch_skill_overlay.document.frontmatter import (
    Frontmatter,
    body_start,
    parse_frontmatter,
    text_at,
    widenings,
)
from hatch_skill_overlay.document.hosts import MANUAL_KEY, POLICY_FILE, is_manual, with_policy
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE
from hatch_skill_overlay.document.text import decode, split_lines, text_in
from hatch_skill_overlay.document.validate import check_body, check_frontmatter, check_invisible
from hatch_skill_overlay.overlay.anchors import Earlier, Others, files_named_in
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay, OwnFile
from hatch_skill_overlay.overlay.place import Merged, apply_overlays
from hatch_skill_overlay.overlay.pointer import Pointer, with_pointer
from hatch_skill_overlay.overlay.precedence import Effect, files_of

if TYPE_CHECKING:
    from hatch_skill_overlay.edits.replay import Edit, EditResult


class Base(NamedTuple):
    """A skill as its author, its template or its installer gives it."""

    text: str
    frontmatter: Frontmatter | None = None
    """That of `text`, if it is known already."""
    names: Collection[str] = ()
    """The paths of the skill's other files."""
    read: Callable[[str], bytes] = lambda _: b""
    """Gives one of those. Only a file that a layer concerns is asked for."""
    is_manual: bool = False
    """Whether the skill is manual-only by a key that its host does not get."""

    @classmethod
    def of(cls, text: str, others: Others) -> Base:
        return cls(text, None, others, lambda name: others[name].encode())

    def others(self, overlays: Iterable[Overlay]) -> dict[str, str]:
        """The files in which these overlays' anchors may find their sections."""
        names = files_named_in(self.text, self.names) if any(o.anchors for o in overlays) else ()
        return {name: text for name in names if (text := text_in(self.read(name)))}


class ComposedFile(NamedTuple):
    """A file besides `SKILL.md` that a layer or the host changes or adds."""

    data: bytes
    added: tuple[Overlay, OwnFile] | None = None
    """The overlay that adds it, with its file."""


@dataclass(frozen=True)
class Layers:
    """What is yours, in the order in which it goes on."""

    edits: Sequence[Edit] = ()
    overlays: Sequence[Overlay] = ()
    pointer: Pointer | None = None
    earlier: Earlier | None = None
    redirects: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For a file, each path in the text that leads to another copy of it, with the path to ours."""
    needs_policy: bool = False
    """Whether the host learns of a manual-only skill only from a policy file, as Codex does."""


def compose(base: Base, layers: Layers) -> Composed:
    """The base with its edits replayed and its overlays in, fitted to the host."""
    texts, results = _replayed(base, layers.edits)
    edited = texts.pop(SKILL_FILE, base.text)
    others = {name: texts.get(name, text) for name, text in base.others(layers.overlays).items()}
    changed = {edit.file for edit in layers.edits}
    if others and layers.redirects:
        changed |= apply_overlays(edited, layers.overlays, layers.earlier, others).files.keys()
    text = edited
    for old, new in (p for name in sorted(changed) for p in layers.redirects.get(name, {}).items()):
        text = re.sub(
            rf"(?<![\w/.~$}}-]){re.escape(old)}(?![\w/-])", new.replace("\\", r"\\"), text
        )
    merged = apply_overlays(text, layers.overlays, layers.earlier, others)
    merged = with_pointer(merged, layers.pointer)
    files = {name: ComposedFile(text.encode()) for name, text in {**texts, **merged.files}.items()}
    found = _add_own_files(base, layers.overlays, files)
    composed = Composed(base, edited, results, merged, files, tuple(found), others)
    return _with_policy(composed) if layers.needs_policy else composed


def _replayed(base: Base, edits: Sequence[Edit]) -> tuple[dict[str, str], tuple[EditResult, ...]]:
    """Each file that the edits change, and how each edit fared."""
    if not edits:
        return {}, ()
    # Most skills have none, and the merge is slow to import.
    from hatch_skill_overlay.edits.replay import replay

    texts, results = dict[str, str](), dict[str, "EditResult"]()
    for name in dict.fromkeys(edit.file for edit in edits):
        upstream = decode(base.read(name)) if name in base.names else None
        upstream = base.text if name == SKILL_FILE else upstream
        text, own = replay([edit for edit in edits if edit.file == name], upstream)
        results |= {each.edit.id: each for each in own}
        if upstream is not None and text != upstream:
            texts[name] = text
    return texts, tuple(results[edit.id] for edit in edits)


def _add_own_files(
    base: Base, overlays: Sequence[Overlay], files: dict[str, ComposedFile]
) -> list[Diagnostic]:
    """Add the overlays' files to `files`. They never replace one of the skill's."""
    found = []
    for name, (overlay, file) in files_of(overlays).items():
        if not _is_taken(name, base.names):
            files[name] = ComposedFile(file.data, (overlay, file))
        elif name not in base.names or base.read(name).splitlines() != file.data.splitlines():
            message = f"left out: the skill has its own '{name}'"
            hint = "Rename yours, or edit the skill's. If that is a copy of yours, delete it."
            found.append(warning("overlay.file-clash", message, file.path, hint=hint))
    return found


def _is_taken(name: str, others: Iterable[str]) -> bool:
    """Whether a skill with these files has that path, on any system, or needs it for a folder."""
    own = folded(name)
    return own in (folded(SKILL_FILE), folded(SKILL_TEMPLATE)) or any(
        f"{own}/".startswith(f"{other}/") or other.startswith(f"{own}/")
        for other in map(folded, others)
    )


def _with_policy(composed: Composed) -> Composed:
    """The skill with Codex's policy file, if its finished frontmatter makes it manual-only."""
    base, text = composed.base, composed.merged.text
    if not (base.is_manual or is_manual({MANUAL_KEY: text_at(text, MANUAL_KEY)})):
        return composed
    present = composed.files.get(POLICY_FILE)
    old = present.data if present else base.read(POLICY_FILE) if POLICY_FILE in base.names else None
    data, found = with_policy(old, Path(POLICY_FILE))
    if data == old:
        return replace(composed, file_faults=(*composed.file_faults, *found))
    files = {**composed.files, POLICY_FILE: ComposedFile(data, present and present.added)}
    return replace(composed, files=files, file_faults=(*composed.file_faults, *found))


@dataclass(frozen=True)
class Composed:
    base: Base
    edited: str
    """The base with the edits that apply, and without overlays."""
    edits: tuple[EditResult, ...]
    merged: Merged
    """The finished text, in which each line knows its layer, and what its overlays met."""
    files: Mapping[str, ComposedFile] = field(default_factory=dict)
    file_faults: tuple[Diagnostic, ...] = ()
    """The problems with those files. A relative path starts at the skill's folder."""
    others: Others = field(default_factory=dict)
    """The files that anchors may lead into, with their edits and without overlays."""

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
