"""The model: a skill is a base that somebody else may change, plus layers that you own.

    base -> edits -> personal overlays -> workspace overlays

Every finished text comes from `compose`. It reads files only through its base and changes none of
its arguments, so it can also be asked about an upstream that is not installed yet.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk.paths import path_key
from hatch_skill_overlay.document.frontmatter import (
    Frontmatter,
    Host,
    added_permissions,
    body_start,
    frontmatter_text,
    parse_frontmatter,
)
from hatch_skill_overlay.document.hosts import MANUAL_KEY, POLICY_FILE, is_manual, with_codex_policy
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE
from hatch_skill_overlay.document.text import decode, split_lines, text_or_none
from hatch_skill_overlay.document.validate import (
    check_body,
    check_description,
    check_frontmatter,
    check_invisible,
)
from hatch_skill_overlay.overlay.anchors import Earlier, Others, files_named_in
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay, OverlayFile
from hatch_skill_overlay.overlay.place import Merged, apply_overlays
from hatch_skill_overlay.overlay.precedence import Effect, files_of

if TYPE_CHECKING:
    from hatch_skill_overlay.edits.replay import Edit, EditResult
    from hatch_skill_overlay.overlay.pointer import Pointer


def compose(base: Base, layers: Layers) -> Composed:
    """Return the skill with its edits replayed and its overlays in. The caller checks it."""
    texts, edit_results = _replay_edits(base, layers.edits)
    edited = texts.pop(SKILL_FILE, base.text)
    others = {name: texts.get(name, text) for name, text in base.others(layers.overlays).items()}

    redirected = _redirect_paths(edited, layers, others)
    merged = apply_overlays(redirected, layers.overlays, layers.earlier, others)
    if layers.pointer and layers.pointer.paths:
        merged = merged.with_tool_lines(layers.pointer.lines())

    files, faults = _added_files(base, layers.overlays)
    changed = {name: ComposedFile(text.encode()) for name, text in (texts | merged.files).items()}
    composed = Composed(base, edited, edit_results, merged, changed | files, faults, others)
    return _add_policy_file(composed) if layers.needs_policy else composed


class Base(NamedTuple):
    """A skill as its author, its template or its installer gives it."""

    text: str
    """The text of `SKILL.md`."""
    frontmatter: Frontmatter | None = None
    """The frontmatter of `text`, if the caller has parsed it already."""
    names: Collection[str] = ()
    """The paths of the skill's other files."""
    read: Callable[[str], bytes] = lambda _: b""
    """Returns the content of one of those files. Only a file that a layer concerns is read."""
    is_manual: bool = False
    """Whether only the user may start the skill, by a key that was taken out for its host."""

    @classmethod
    def of(cls, text: str, others: Others) -> Base:
        return cls(text, None, others, lambda name: others[name].encode())

    def others(self, overlays: Iterable[Overlay]) -> dict[str, str]:
        """Return the files that `SKILL.md` names, whose headings an overlay may name too."""
        if not any(overlay.anchors for overlay in overlays):
            return {}
        texts = {
            name: text_or_none(self.read(name)) for name in files_named_in(self.text, self.names)
        }
        return {name: text for name, text in texts.items() if text}


@dataclass(frozen=True)
class Layers:
    """Your changes to a skill, in the order in which they go on."""

    edits: Sequence[Edit] = ()
    overlays: Sequence[Overlay] = ()
    pointer: Pointer | None = None
    """A paragraph that sends the agent to the overlays that cannot go into this file."""
    earlier: Earlier | None = None
    """For each anchor that is older than the base, the text in which it first matched."""
    redirects: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each file, the paths in the text that lead to another copy of it, and their new paths."""
    needs_policy: bool = False
    """Whether the host learns of a manual-only skill only from a policy file, as Codex does."""


class ComposedFile(NamedTuple):
    """A file besides `SKILL.md` that a layer or the host changes or adds."""

    data: bytes
    added: tuple[Overlay, OverlayFile] | None = None
    """The overlay that adds the file, and its original."""


@dataclass(frozen=True)
class Composed:
    """A finished skill, with the origin of each line and the outcome of each edit."""

    base: Base
    edited: str
    """`SKILL.md` with the edits that apply, and without overlays."""
    edits: tuple[EditResult, ...]
    merged: Merged
    """The finished `SKILL.md`, with what its overlays did and their diagnostics."""
    files: Mapping[str, ComposedFile] = field(default_factory=dict)
    file_diagnostics: tuple[Diagnostic, ...] = ()
    """The problems with `files`. A relative path starts at the skill's folder."""
    others: Others = field(default_factory=dict)
    """The files that anchors may lead into, with their edits and without overlays."""

    @cached_property
    def frontmatter(self) -> Frontmatter:
        """The frontmatter of the finished text."""
        if self.base.frontmatter and not (self.edits or self.keys):
            return self.base.frontmatter
        return parse_frontmatter(self._lines)

    @cached_property
    def keys(self) -> dict[str, Effect]:
        """The frontmatter keys that overlays have changed, each with its last change."""
        return {effect.name: effect for effect in self.merged.effects if effect.noun == "key"}

    def widenings(self) -> Iterator[tuple[Effect | None, str]]:
        """Describe each new tool or hook, with the change that allows it. `None` is an edit."""
        if not (self.edits or self.keys):
            return
        old, new = split_lines(self.base.text), self._lines
        if old[: body_start(old)] != new[: body_start(new)]:
            upstream = parse_frontmatter(old).values
            for key, _ in added_permissions(upstream, self.frontmatter.values):
                before = upstream.get(key)
                for change, after in self._history_of(key):
                    for _, words in added_permissions({key: before}, {key: after}):
                        yield change, words
                    before = after

    def _history_of(self, key: str) -> list[tuple[Effect | None, object]]:
        """Return each change that went into the key, with the value that it left."""
        from hatch_skill_overlay.document.yaml_loader import entry_value

        changes = [e for e in self.merged.effects if (e.noun, e.name) == ("key", key)]
        values = [*(entry_value(each.old) for each in changes), self.frontmatter.values.get(key)]
        history = list(zip([None, *changes], values, strict=True))
        # An overlay that sets the key leaves nothing of an edit.
        return history[1:] if changes and changes[0].verb != "adds to" else history

    def check(self, folder_name: str, host: Host) -> Iterator[Diagnostic]:
        """Yield what the host would drop or misread, with line numbers as in `edited`.

        Faults in an overlay's text are in `merged.diagnostics`, with the overlay's file and line.
        """
        yield from self.check_frontmatter(folder_name, host)
        yield from check_invisible(self.edited)
        for found in check_body(self._lines):
            if found.line is None:
                yield found
            elif (origin := self.merged.line(found.line)).layer is Layer.BASE:
                yield replace(found, line=origin.number)

    def check_frontmatter(self, folder_name: str, host: Host) -> Iterator[Diagnostic]:
        """Check only the frontmatter. A fault in a key that an overlay changed has its path."""
        key_at = {line: key for key, line in self.frontmatter.key_lines.items()}
        # A description that an overlay has removed has no line to tell its key by.
        about_description = set(check_description(self.frontmatter, host))
        for found in check_frontmatter(self.frontmatter, folder_name, host):
            key = "description" if found in about_description else key_at.get(found.line or 0, "")
            if effect := self.keys.get(key):
                yield replace(found, path=effect.overlay.path, line=effect.line)
            elif self.keys and found.line:
                origin = self.merged.line(found.line)
                yield replace(found, path=origin.path, line=origin.number)
            else:
                yield found

    @cached_property
    def _lines(self) -> list[str]:
        return self.merged.lines


def _replay_edits(
    base: Base, edits: Sequence[Edit]
) -> tuple[dict[str, str], tuple[EditResult, ...]]:
    """Return the text of each file that the edits change, and the result of each edit."""
    if not edits:
        return {}, ()
    # Most skills have no edits, and the merge is slow to import.
    from hatch_skill_overlay.edits.replay import replay

    texts, results = {}, {}
    for name in dict.fromkeys(edit.file for edit in edits):
        upstream = base.text if name == SKILL_FILE else None
        if upstream is None and name in base.names:
            upstream = decode(base.read(name))
        text, file_results = replay([edit for edit in edits if edit.file == name], upstream)
        for result in file_results:
            results[result.edit.id] = result
        if upstream is not None and text != upstream:
            texts[name] = text
    return texts, tuple(results[edit.id] for edit in edits)


def _redirect_paths(text: str, layers: Layers, others: Others) -> str:
    """Make the text lead to our copy of each file that an edit or an anchor changes."""
    changed = {edit.file for edit in layers.edits}
    if others and layers.redirects:
        changed.update(apply_overlays(text, layers.overlays, layers.earlier, others).files)
    for name in sorted(changed):
        for old, new in layers.redirects.get(name, {}).items():
            whole_path = rf"(?<![\w/.~$}}-]){re.escape(old)}(?![\w/-])"
            text = re.sub(whole_path, new.replace("\\", r"\\"), text)
    return text


def _added_files(
    base: Base, overlays: Sequence[Overlay]
) -> tuple[dict[str, ComposedFile], tuple[Diagnostic, ...]]:
    """Return the overlays' files, and a warning for each that would replace one of the skill's."""
    files, faults = {}, []
    for name, (overlay, file) in files_of(overlays).items():
        if not _is_taken(name, base.names):
            files[name] = ComposedFile(file.data, (overlay, file))
        elif name not in base.names or base.read(name).splitlines() != file.data.splitlines():
            message = f"your file is not added, because the skill already has a file '{name}'"
            hint = "Rename your file, or delete the skill's copy if you created that copy too."
            faults.append(warning("overlay.file-clash", message, file.path, hint=hint))
    return files, tuple(faults)


def _is_taken(path: str, names: Iterable[str]) -> bool:
    """Tell whether the path would clash with one of the skill's files or folders, on any system."""
    path = path_key(path)
    return path in (path_key(SKILL_FILE), path_key(SKILL_TEMPLATE)) or any(
        f"{path}/".startswith(f"{name}/") or name.startswith(f"{path}/")
        for name in map(path_key, names)
    )


def _add_policy_file(composed: Composed) -> Composed:
    """Add Codex's policy file, if the finished frontmatter makes the skill manual-only."""
    base, text = composed.base, composed.merged.text
    if not (base.is_manual or is_manual({MANUAL_KEY: frontmatter_text(text, MANUAL_KEY)})):
        return composed
    files = dict(composed.files)
    old = files.get(POLICY_FILE)
    if old is None and POLICY_FILE in base.names:
        old = ComposedFile(base.read(POLICY_FILE))
    data, faults = with_codex_policy(old.data if old else None, Path(POLICY_FILE))
    if old is None or data != old.data:
        files[POLICY_FILE] = ComposedFile(data, old.added if old else None)
    return replace(composed, files=files, file_diagnostics=(*composed.file_diagnostics, *faults))
