"""The view of a skill: all that its pages show, for a project's skill or an installed one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from posixpath import basename, normpath

from hatch_skill_overlay.diagnostics import Diagnostic, has_errors, short_path, without_notes
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import bytes_or_empty, real_path
from hatch_skill_overlay.document.frontmatter import Frontmatter, parse_frontmatter
from hatch_skill_overlay.document.hosts import POLICY_FILE, HostChange
from hatch_skill_overlay.document.markdown import relative_links
from hatch_skill_overlay.document.names import FOR_ALL, SKILL_FILE, is_overlay_name, is_skill_file
from hatch_skill_overlay.document.text import searchable
from hatch_skill_overlay.edits.diff import diff, kept, lines_of
from hatch_skill_overlay.edits.replay import Edit, EditResult
from hatch_skill_overlay.installed.decisions import Decision, decisions_in
from hatch_skill_overlay.installed.links import target_of
from hatch_skill_overlay.installed.listing import Offered
from hatch_skill_overlay.installed.overlays import safest_place
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.mkdocs import urls
from hatch_skill_overlay.mkdocs.standing import Standing, standing_of_installed, standing_of_source
from hatch_skill_overlay.overlay.layers import BOTH, Layer, LayeredText
from hatch_skill_overlay.overlay.parse import NO_HEADER, Overlay
from hatch_skill_overlay.overlay.pointer import without_stamp_and_pointer
from hatch_skill_overlay.overlay.precedence import Effect, Override, files_of
from hatch_skill_overlay.pins.grant import denied_commands
from hatch_skill_overlay.pins.lint import CheckedWrapper
from hatch_skill_overlay.project.links import with_folders
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill, build_skill, render_base
from hatch_skill_overlay.project.templates import Renderer
from hatch_skill_overlay.project.zips import is_personal_archive

_MOST_NAMED_FILES, _LARGEST_NAMED_FILE = 50, 200_000


@dataclass(frozen=True)
class Paths:
    """Where the project lies on disk, and where its skills lie in the site."""

    root: Path
    is_local: bool
    """Whether the site is served to the user alone, and not built for others."""
    site_folder: str = "skills"

    @property
    def index_uri(self) -> str:
        return f"{self.site_folder}/index.md"

    def show(self, path: Path, line: int | None = None) -> str:
        """Return a file's name for the reader. A built site shows no path outside the project."""
        may_show = self.is_local or path.is_relative_to(self.root)
        name = short_path(path, self.root) if may_show else path.name
        return f"{name}:{line}" if line else name


@dataclass(frozen=True)
class EditHunk:
    """Adjacent lines that one edit changed. Lines count from 1, in the file with all edits."""

    edit: Edit
    added: frozenset[int]
    removed: str
    written: str
    last: int
    """The last added line; for a deletion, the line above."""


@dataclass(frozen=True)
class SkillView:
    """All that the pages of one skill show."""

    name: str
    paths: Paths
    source: Path
    folder: str
    """The skill's folder as links between skills see it, without the `prefix`."""
    diagnostics: tuple[Diagnostic, ...]
    frontmatter: Frontmatter = field(default_factory=Frontmatter)
    base: str | None = None
    """`SKILL.md` without the user's layers, or `None` if its template needs an overlay."""
    base_files: Mapping[str, bytes] = field(default_factory=dict)
    """The base's version of each other file that a layer changes. It is empty for an added file."""
    merged: LayeredText | None = None
    """`None` if an error kept the skill from being composed."""
    overrides: tuple[Override, ...] = ()
    effects: tuple[Effect, ...] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The files besides `SKILL.md`, by their path from the skill's folder."""
    new_overlays: Mapping[Layer, Path] = field(default_factory=dict)
    """Where an overlay would go, for each layer that has none."""
    plan: SkillPlan | None = None
    """For an installed skill, the plan that `apply` would carry out."""
    standing: Standing | None = None
    """Whether an agent reads what the page shows. A built site cannot know that."""
    decisions: tuple[Decision, ...] = ()
    denied: tuple[str, ...] = ()
    """The commands that Claude Code denies the installed skill now."""
    hunks: Mapping[str, Sequence[EditHunk]] = field(default_factory=dict)
    """The changes that the user's edits make, by file."""
    wrappers: tuple[CheckedWrapper, ...] = ()
    """Each `X.yaml` that wraps the skill, with its pin and grant."""
    host: str = ""
    hosts: Mapping[str, bool] = field(default_factory=dict)
    """Whether each of the project's hosts gets this skill. The default host comes first."""
    host_changes: tuple[HostChange, ...] = ()
    namesakes: int = 0
    """How many skills before this one have the same name."""

    @property
    def description(self) -> str:
        return self.frontmatter.text("description") or ""

    @property
    def attached(self) -> Sequence[Overlay]:
        """The overlays that are not in the skill's file, and reach the agent separately."""
        return self.plan.overlays.beside if self.plan and self.merged else ()

    @cached_property
    def layers(self) -> list[Layer]:
        """The user's layers that change the skill."""
        used = {span.layer for span in self.merged.spans} if self.merged else set()
        used |= {effect.overlay.layer for effect in self.effects}
        return [layer for layer in Layer if layer in used - {Layer.BASE, Layer.TOOL}]

    @cached_property
    def overlays(self) -> frozenset[Path]:
        """The paths of the overlays that change the skill."""
        spans = self.merged.spans if self.merged else ()
        paths = {span.path for span in spans if span.path and span.layer in BOTH}
        others = (*(effect.overlay for effect in self.effects), *self.attached)
        return frozenset(paths | {overlay.path for overlay in others})

    @cached_property
    def is_changed(self) -> bool:
        """Whether the user has changed this very skill, and not just all skills at once."""
        has_own_overlay = any(path.parent.name != FOR_ALL for path in self.overlays)
        return has_own_overlay or bool(self.plan and (self.plan.edits or self.plan.grant))

    @cached_property
    def offered(self) -> Offered:
        """The skill as its agent's list would get it."""
        text, policy = (searchable(self.all_files.get(n, b"")) for n in (SKILL_FILE, POLICY_FILE))
        return Offered(self.name, self.source, text, policy=policy)

    @property
    def all_files(self) -> dict[str, bytes]:
        return {SKILL_FILE: self.merged.data if self.merged else b"", **self.files}

    @cached_property
    def is_listed(self) -> bool:
        """Whether this is the skill's first host, which the index, menu and search show."""
        return next((host for host in self.hosts if self.hosts[host]), self.host) == self.host

    @cached_property
    def prefix(self) -> str:
        """The folder that keeps installed skills, and each further host's skills, apart."""
        if self.plan:
            return "installed/"
        return "" if next(iter(self.hosts), self.host) == self.host else f"for/{self.host}/"

    @cached_property
    def site_folder(self) -> str:
        """The skill's own folder in the site, with a name that is safe in a URL."""
        name = re.sub(r"[^\w-]", "-", self.name.replace(":", "--")) + "-" * self.namesakes
        return f"{self.paths.site_folder}/{self.prefix}{name}"

    @cached_property
    def uri(self) -> str:
        """The path of the skill's main page among the site's sources."""
        is_index_name = basename(self.site_folder) in urls.INDEX_NAMES
        return f"{self.site_folder}/index.md" if is_index_name else f"{self.site_folder}.md"

    @cached_property
    def file_uris(self) -> dict[str, str]:
        folder = self.site_folder
        return {path: urls.file_uri(folder, path, data) for path, data in self.files.items()}

    @cached_property
    def link_path(self) -> str:
        """The path of `SKILL.md` as links between skills see it."""
        return normpath(f"{self.prefix}{self.folder}/{SKILL_FILE}")

    @cached_property
    def link_targets(self) -> dict[str, str]:
        """The URI of each of the skill's other files and folders, by the path that links use."""
        file_list = self.uri + urls.FILES_ANCHOR
        uris = dict.fromkeys(with_folders(self.files), file_list) | self.file_uris
        return {normpath(f"{self.prefix}{self.folder}/{path}"): uris[path] for path in uris}


def project_view(
    skill: BuiltSkill, rendering: Rendering, paths: Paths, hosts: Mapping[str, bool]
) -> SkillView:
    """Return the view of one of the rendering's skills."""
    merged, lookup = skill.merged, rendering.project.lookup
    used_layers = {overlay.layer for overlay in skill.overlays if not overlay.is_for_all}
    free_layers = sorted(rendering.layers - used_layers) if paths.is_local else []
    places = {
        layer: lookup.path_for_new_overlay(layer, skill.overlay_names[0]) for layer in free_layers
    }
    files = {
        file.path: file.read()
        for file in skill.files[1 if merged else 0 :]
        if paths.is_local or not is_personal_archive(file.source)
    }
    bare = skill
    if (merged and merged.files) or any(each.header != NO_HEADER for each in skill.overlays):
        # A variable or an anchor may change any of the skill's files.
        renderer = Renderer(rendering.project, rendering.host)
        bare = build_skill(skill.source, renderer, frozenset(), None, render_base, None)
    own = {file.path: file for file in bare.files if not file.layer}
    originals = {path: own[path].read() if path in own else b"" for path in files if skill.overlays}
    return SkillView(
        skill.label,
        paths,
        skill.source.file,
        rendering.place_of(skill),
        # Notes go to the log alone: they name files that are not to be published.
        without_notes(skill.diagnostics),
        frontmatter=skill.frontmatter,
        base=None if bare is not skill and has_errors(bare.base.diagnostics) else bare.base.text,
        base_files={path: data for path, data in originals.items() if data != files[path]},
        standing=standing_of_source(skill) if paths.is_local else None,
        merged=merged,
        overrides=merged.overrides if merged else (),
        effects=merged.effects if merged else (),
        files=files,
        new_overlays={layer: path for layer, path in places.items() if path},
        host=rendering.host,
        hosts=hosts,
        host_changes=skill.host_changes,
    )


def installed_view(
    plan: SkillPlan, places: Places, paths: Paths, more_diagnostics: tuple[Diagnostic, ...]
) -> SkillView:
    """Return the view of an installed skill, as `apply` would write it."""
    skill, diagnostics = plan.skill, (*more_diagnostics, *plan.diagnostics)
    name = skill.name_to_type
    decisions = tuple(decisions_in(plan))
    view = SkillView(
        name,
        paths,
        skill.file,
        name,
        diagnostics,
        plan=plan,
        standing=standing_of_installed(plan, places, decisions),
        decisions=decisions,
        denied=denied_commands(plan),
    )
    if plan.merged is None:
        return view
    base = without_stamp_and_pointer(plan.files[0].live.upstream_text)
    upstream, originals = {SKILL_FILE: base}, {}
    files = dict(islice(_named_files(plan, plan.merged.text), _MOST_NAMED_FILES))
    for file in plan.files[1:]:
        upstream[file.live.name] = file.live.upstream_text
        files[file.live.name] = file.wanted or file.edited
        originals[file.live.name] = file.live.upstream_text.encode()
    for path, (_, added) in files_of(plan.overlays.within).items():
        if path in plan.added.names:
            files[path], originals[path] = added.data, b""
    layers = [Layer.PERSONAL, Layer.WORKSPACE] if places.workspaces else [Layer.PERSONAL]
    return replace(
        view,
        frontmatter=parse_frontmatter(plan.merged.lines),
        base=base,
        base_files={path: data for path, data in originals.items() if data != files[path]},
        merged=plan.merged,
        overrides=plan.overrides,
        effects=plan.effects,
        files=dict(sorted(files.items())),
        new_overlays={layer: safest_place(skill, places, layer) for layer in layers},
        hunks={path: _edit_hunks(path, text, plan.edits) for path, text in upstream.items()},
    )


def _named_files(plan: SkillPlan, text: str) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each file of an installed skill that its text names.

    The skill's folder may be a whole checkout, so it is never walked.
    """
    skill = plan.skill
    link_targets = {name: target_of(skill.folder, name, plan.links) for name in plan.links}
    # If an installer linked `SKILL.md`, the other files lie beside the link's target.
    folders = [skill.folder, real_path(link_targets.get(SKILL_FILE, skill.file)).parent]
    allowed = {real_path(skill.folder)}
    for target in map(real_path, [skill.file, *link_targets.values()]):
        allowed.add(target if reader.is_dir(target) else target.parent)

    names = [link.target for link in relative_links(text, SKILL_FILE)]
    words = dict.fromkeys(urls.PATH_LIKE_WORD.findall(text))
    names += (name for folder in folders for name in reader.names_in(folder) if name in words)
    for word in filter(urls.looks_like_path, words):
        names += (name for folder in folders for name in urls.paths_meant_by(word, folder.name))
    for name in dict.fromkeys(names):
        if "/." in f"/{name}" or not stays_inside(name):
            continue
        path = next(filter(reader.is_file, (folder / name for folder in folders)), None)
        if path is None or is_skill_file(path.name) or is_overlay_name(path.name):
            continue
        with suppress(OSError):
            is_allowed = any(map(real_path(path).is_relative_to, allowed))
            if is_allowed and reader.status(path).st_size <= _LARGEST_NAMED_FILE:
                yield name, bytes_or_empty(path)


def _edit_hunks(file: str, upstream: str, results: Iterable[EditResult]) -> list[EditHunk]:
    """Return where each edit of the file stands in the end, and which text it took away."""
    lines, hunks = lines_of(upstream), list[EditHunk]()
    for result in results:
        if result.edit.file != file or result.text is None:
            continue
        new_lines = lines_of(result.text)
        new_numbers = {old + 1: new + 1 for old, new in kept(lines, new_lines)}
        hunks = [_renumbered(hunk, new_numbers) for hunk in hunks]
        for start, stop, new_start, new_stop in diff(lines, new_lines):
            added = [index + 1 for index in range(new_start, new_stop) if new_lines[index].strip()]
            removed = "\n".join(lines[start:stop]).strip("\n")
            written = "\n".join(new_lines[new_start:new_stop]).strip("\n")
            if added or removed.strip():
                last = max(added, default=new_start)
                hunks.append(EditHunk(result.edit, frozenset(added), removed, written, last))
        lines = new_lines
    return sorted(hunks, key=lambda hunk: hunk.last)


def _renumbered(hunk: EditHunk, new_numbers: Mapping[int, int]) -> EditHunk:
    """Return the hunk after a later edit, which gave the unchanged lines new numbers."""
    added = frozenset(new_numbers[line] for line in hunk.added if line in new_numbers)
    if hunk.last in new_numbers:
        return replace(hunk, added=added, last=new_numbers[hunk.last])
    # The later edit rewrote the last line, so both labels stand below the new text.
    below = min((new for old, new in new_numbers.items() if old > hunk.last), default=None)
    last = below - 1 if below else max(new_numbers.values(), default=0) + 1
    return replace(hunk, added=added, last=last)
