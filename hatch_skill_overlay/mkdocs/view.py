"""All that a page shows of a skill. A view that equals the last one needs no new page."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from html import escape
from itertools import pairwise
from pathlib import Path
from posixpath import normpath

from hatch_skill_overlay.diagnostics import Diagnostic, short_path, without_notes
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.frontmatter import Frontmatter, body_start
from hatch_skill_overlay.document.hosts import HostChange
from hatch_skill_overlay.document.markdown import Link
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import split_lines, to_lf
from hatch_skill_overlay.edits.diff import line_origins
from hatch_skill_overlay.edits.replay import Edit, EditResult
from hatch_skill_overlay.installed.skill import Origin
from hatch_skill_overlay.installed.skill_plan import State
from hatch_skill_overlay.mkdocs.reload import Memory
from hatch_skill_overlay.mkdocs.urls import FILE_LIST, HOSTS, INSTALLED, file_uri, page_uri
from hatch_skill_overlay.overlay.layers import Layer, LayeredText
from hatch_skill_overlay.overlay.precedence import Effect, Override
from hatch_skill_overlay.project.links import source_of, with_folders
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill

# Its message names a second file, which may lie outside the project.
_LOCAL_ONLY = ("overlay.shadowed",)


@dataclass(frozen=True)
class Paths:
    """Names files for the reader. A published site names none outside the project."""

    root: Path
    is_local: bool

    def show(self, path: Path, line: int | None = None) -> str:
        inside = path.is_relative_to(self.root)
        name = short_path(path, self.root) if self.is_local or inside else path.name
        return f"{name}:{line}" if line else name


@dataclass(frozen=True)
class Attached:
    """The other scope's overlay, which the agent reads by pointer."""

    layer: Layer
    path: Path
    text: str


@dataclass(frozen=True)
class Installed:
    """What only an installed skill has."""

    origin: Origin
    version: str
    state: State
    edits: tuple[EditResult, ...]
    outcomes: tuple[str, ...]
    """What `apply` prints for each edit."""
    changes: tuple[EditedStretch, ...] = ()
    file_changes: tuple[tuple[str, tuple[EditedStretch, ...]], ...] = ()
    edited_keys: frozenset[str] = frozenset()
    attached: tuple[Attached, ...] = ()


@dataclass(frozen=True)
class GrantView:
    """An `X.yaml`, and how its skill stands against it."""

    name: str
    path: Path
    wrapped: Path | None
    pin: str
    state: str
    kind: str
    """The colour of the state's badge."""
    scopes: tuple[str, ...]
    tools: tuple[str, ...]
    diagnostics: tuple[Diagnostic, ...]
    diff: str
    decisions: tuple[str, ...] = ()
    """The commands that it denies, and what the user granted or accepted."""


@dataclass(frozen=True)
class SkillView:
    name: str
    paths: Paths
    source: Path
    description: str = ""
    frontmatter: tuple[tuple[str, str], ...] = ()
    base: str = ""
    merged: LayeredText | None = None
    overrides: tuple[Override, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    files: tuple[tuple[str, bytes], ...] = ()
    """The skill's other files, by relative path."""
    to_create: tuple[tuple[Layer, Path], ...] = ()
    """Where an overlay would go, for each layer that has none."""
    namesakes: int = 0
    """How many skills before it have the same name."""
    installed: Installed | None = None
    grants: tuple[GrantView, ...] = ()
    place: str = ""
    """The skill's folder in the output."""
    effects: tuple[Effect, ...] = ()
    host: str = ""
    hosts: tuple[tuple[str, bool], ...] = ()
    """Each of the project's hosts, the usual one first, and whether it gets this skill."""
    host_changes: tuple[HostChange, ...] = ()
    missing: frozenset[str] = frozenset()
    """The targets of its links that are nowhere on disk."""

    @cached_property
    def is_variant(self) -> bool:
        """Whether the index and the search have this skill by another host's page."""
        return next((host for host, has_it in self.hosts if has_it), self.host) != self.host

    @property
    def _prefix(self) -> str:
        is_usual = not self.hosts or self.hosts[0][0] == self.host
        return INSTALLED if self.installed else "" if is_usual else f"{HOSTS}{self.host}/"

    @property
    def folder(self) -> str:
        """The skill's folder as links between skills see it."""
        return self._prefix + (self.name if self.installed else self.place)

    @property
    def changes(self) -> tuple[EditedStretch, ...]:
        return self.installed.changes if self.installed else ()

    @property
    def attached(self) -> tuple[Attached, ...]:
        return self.installed.attached if self.installed else ()

    @property
    def differs_from_base(self) -> bool:
        return bool(self.layers or self.changes or self.attached)

    @cached_property
    def path_of_skill(self) -> str:
        return normpath(f"{self.folder}/{SKILL_FILE}")

    @cached_property
    def file_uris(self) -> dict[str, str]:
        return {path: file_uri(self.slug, path, content) for path, content in self.files}

    @cached_property
    def link_targets(self) -> dict[str, str]:
        """Its files and folders as links see them, each with its source in the site."""
        uris = dict.fromkeys(with_folders(self.file_uris), page_uri(self.slug) + FILE_LIST)
        return {normpath(f"{self.folder}/{p}"): uri for p, uri in (uris | self.file_uris).items()}

    def added_by(self, path: str) -> Layer | None:
        """The layer whose overlay adds this file, unless it is the skill's own."""
        added = (each for each in self.effects if (each.noun, each.name) == ("file", path))
        return next((effect.overlay.layer for effect in added), None)

    @cached_property
    def slug(self) -> str:
        """The skill's folder in the site."""
        name = re.sub(r"[^\w-]", "-", self.name.replace(":", "--")) + "-" * self.namesakes
        return self._prefix + name

    @property
    def layers(self) -> list[Layer]:
        """Those of yours that change it."""
        used = {span.layer for span in self.merged.spans} if self.merged else set()
        used |= {effect.overlay.layer for effect in self.effects}
        return [layer for layer in Layer if layer in used - {Layer.BASE, Layer.TOOL}]


def views_for_hosts(
    renderings: Sequence[Rendering], paths: Paths, memory: Memory
) -> Iterator[SkillView]:
    """The views of each host's rendering, which know of each other."""
    labels = {each.host: {skill.label for skill in each.skills} for each in renderings}
    for rendering in renderings:
        around = paths, rendering.project.lookup, rendering.layers
        top = rendering.tree and rendering.tree.top
        for skill in rendering.skills:
            hosts = tuple((host, skill.label in own) for host, own in labels.items())
            make = partial(view_of, skill, rendering, paths, hosts if len(hosts) > 1 else ())
            key = "view", rendering.host, skill.source
            yield memory.recall(key, (skill, hosts, top, around), make)


def view_of(
    skill: BuiltSkill, rendering: Rendering, paths: Paths, hosts: tuple[tuple[str, bool], ...] = ()
) -> SkillView:
    merged = skill.merged
    return SkillView(
        skill.label,
        paths,
        skill.source.file,
        skill.frontmatter.text("description") or "",
        frontmatter_rows(skill.frontmatter, merged.lines if merged else ()),
        skill.base.text or "",
        merged and LayeredText(merged.spans),
        merged.overrides if merged else (),
        shown_diagnostics(skill.diagnostics, paths),
        tuple((file.path, file.read()) for file in skill.files[1 if merged else 0 :]),
        tuple(_to_create(skill, rendering)) if paths.is_local else (),
        place=rendering.place_of(skill),
        effects=merged.effects if merged else (),
        host=rendering.host,
        hosts=hosts,
        host_changes=skill.host_changes,
        missing=missing_targets((link for f in skill.files for link in f.links), skill.folder),
    )


def missing_targets(links: Iterable[Link], *folders: Path) -> frozenset[str]:
    """The targets of those links that lead to nothing from any of the skill's folders."""

    def exists(link: Link) -> bool:
        paths = filter(None, (link.target, link.from_top))
        return any(source_of(absolute_path(path, top)) for path in paths for top in folders)

    return frozenset(link.target for link in links if not exists(link))


def shown_diagnostics(diagnostics: Iterable[Diagnostic], paths: Paths) -> tuple[Diagnostic, ...]:
    """The diagnostics that a page may show.

    Notes go to the log alone: they name files that are not to be published.
    """
    problems = without_notes(diagnostics)
    return tuple(each for each in problems if paths.is_local or each.id not in _LOCAL_ONLY)


def frontmatter_rows(frontmatter: Frontmatter, lines: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Text as YAML reads it; lists, tables and numbers as they were written."""
    starts = [*frontmatter.key_lines.items(), ("", body_start(lines))]
    rows = []
    for (key, line), (_, next_line) in pairwise(starts):
        written = "".join(lines[line - 1 : next_line - 1]).partition(":")[2]
        rows.append((key, frontmatter.text(key) or _dedent(written)))
    return tuple(rows)


def _dedent(written: str) -> str:
    return textwrap.dedent(written.replace("\r", "")).strip("\n")


def _to_create(skill: BuiltSkill, rendering: Rendering) -> Iterator[tuple[Layer, Path]]:
    for layer in sorted(
        rendering.layers - {overlay.layer for overlay in skill.overlays if not overlay.is_for_all}
    ):
        if path := rendering.project.lookup.place_for_new(layer, skill.overlay_names[0]):
            yield layer, path


# PART: Where each edit stands in a file, and what it took away there.


@dataclass(frozen=True)
class EditedStretch:
    """One stretch that an edit changed. Lines are counted from 1, in the file with all edits."""

    entry: Edit
    added: frozenset[int]
    removed: str
    last: int
    """Its last line; for a deletion, the line above."""


def changes_in(upstream: str, results: Iterable[EditResult]) -> tuple[EditedStretch, ...]:
    lines, changes = split_lines(to_lf(upstream)), list[EditedStretch]()
    for result in results:
        if result.text is not None:
            new_lines = split_lines(to_lf(result.text))
            origins = enumerate(line_origins(lines, new_lines), 1)
            kept = {old + 1: new for new, old in origins if old is not None}
            changes = [_moved(change, kept) for change in changes]
            changes += _stretches(result.edit, lines, new_lines, kept)
            lines = new_lines
    return tuple(sorted(changes, key=lambda change: change.last))


def edit_note(change: EditedStretch, anchor: str) -> str:
    """The label of a change, with the text that it replaced."""
    entry, removed = change.entry, change.removed.strip("\n")
    verb = "replaced" if change.added else "deleted"
    was = f' <span class="so-muted">· {verb}:</span><del>{escape(removed)}</del>' if removed else ""
    return (
        f'<div class="so-note so-edit" id="{anchor}" role="note" aria-label="Edit {entry.id}"'
        f' tabindex="-1"><span class="so-badge so-edit">Edit {entry.id}</span> '
        f"{escape(entry.why)}{was}</div>\n"
    )


def _moved(change: EditedStretch, kept: dict[int, int]) -> EditedStretch:
    added = frozenset(kept[number] for number in change.added if number in kept)
    if change.last in kept:
        return replace(change, added=added, last=kept[change.last])
    # A later edit rewrote that line, so both labels stand below what it wrote.
    below = min((new for old, new in kept.items() if old > change.last), default=None)
    last = below - 1 if below else max(kept.values(), default=0) + 1
    return replace(change, added=added, last=last)


def _stretches(
    entry: Edit, old_lines: Sequence[str], new_lines: Sequence[str], kept: dict[int, int]
) -> Iterator[EditedStretch]:
    old_above = new_above = 0
    for old, new in [*kept.items(), (len(old_lines) + 1, len(new_lines) + 1)]:
        added = [number for number in range(new_above + 1, new) if new_lines[number - 1].strip()]
        removed = "".join(old_lines[old_above : old - 1])
        if added or removed.strip():
            yield EditedStretch(entry, frozenset(added), removed, added[-1] if added else new_above)
        old_above, new_above = old, new
