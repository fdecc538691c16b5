"""A project: a root folder, its settings, and the skills in its source folders."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.context.bounds import BoundedFiles, Bounds
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.overlays import Lookup, workspace_folders
from hatch_skill_overlay.context.plugins import is_plugin_or_marketplace
from hatch_skill_overlay.context.settings import (
    HATCH_HOOK_KEYS,
    HOOK_TABLE,
    PYPROJECT,
    SETTINGS_FILE,
    Settings,
    Table,
    merge_tables,
    read_toml,
    table_at,
)
from hatch_skill_overlay.context.skill_files import Selection, SkillSource
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    closest,
    did_you_mean,
    error,
    note,
    short_path,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan
from hatch_skill_overlay.disk.git import (
    git_root,
    is_ignored,
    is_tracked,
    shared_paths,
    tracks_files_in,
)
from hatch_skill_overlay.disk.paths import absolute_path, lies_in, name_from_root
from hatch_skill_overlay.disk.reader import content_of, read_bytes, real_path
from hatch_skill_overlay.disk.reads import unwatched
from hatch_skill_overlay.document.hosts import Fit
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE
from hatch_skill_overlay.document.text import searchable
from hatch_skill_overlay.document.validate import UPLOAD, UPLOAD_KEYS
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, layers_from_environment
from hatch_skill_overlay.project.finder import (
    Found,
    blind_spots,
    find_skills,
    look_elsewhere,
    not_taken,
    second_names,
)

_PACKAGE_SKILLS = ("*/.agents/skills", "src/*/.agents/skills")
CARRIED_WORKSPACES = ".skill-overlay/workspaces"
"""Where an sdist has the overlays from above its project, in a numbered folder for each level."""
_OWN_TABLE = "tool.skill-overlay"
_VERSION_LINE = re.compile(r"""^(?:__version__|VERSION)\b[^=\n]*= *['"]v?(.+?)['"]""", re.MULTILINE)


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings = field(default_factory=Settings)
    name: str | None = None
    version: str | None = None
    settings_files: tuple[Path, ...] = ()
    version_file: Path | None = None
    uses_tool: bool = False
    """Whether any settings file has a table for this tool."""
    home: Home = field(default_factory=Home.current)
    links_may_leave: bool = False
    """For skills that are only read, never published."""
    is_foreign: bool = False
    """Whether it may be a stranger's, and so reads nothing beyond its bounds."""
    allowed: tuple[Path, ...] = ()
    """The folders outside it that the user has named."""
    unheeded: tuple[Diagnostic, ...] = ()
    """What its settings ask for beyond its bounds."""
    fit: Fit = field(default_factory=Fit)
    """That of its host, once it comes from `for_host`."""
    not_for_host: frozenset[Path] | None = None
    """Then also the files of the skills that the host's table excludes."""

    def for_host(self, host: str, is_for_others_too: bool = False) -> Project:
        """The project as one host gets it, with that host's variables and without what it lacks.

        An sdist `is_for_others_too`, and so keeps what only this host lacks.
        """
        if self.not_for_host is not None:
            return self
        settings, fit = self.settings, self.settings.hosts.get(host, Fit())
        if host == UPLOAD and fit.keep_keys is None:
            fit = replace(fit, keep_keys=UPLOAD_KEYS)
        if fit == Fit():
            return self
        settings = replace(settings, variables={**settings.variables, **fit.variables})
        fitted = replace(self, settings=settings, fit=fit, not_for_host=frozenset())
        if is_for_others_too or not fit.exclude:
            return fitted
        # With its last skill gone, the search must not go on to another folder.
        source = tuple(os.path.relpath(each, self.root) for each in self.sources)
        settings = replace(settings, source=source, exclude=(*settings.exclude, *fit.exclude))
        fitted = replace(fitted, settings=settings)
        gone = {each.file for each in self.skills} - {each.file for each in fitted.skills}
        names = some_of([name_from_root(each.parent, self.root) for each in gone])
        left_out = [note("host.excluded", f"left out for {host}: {names}")] if gone else []
        unheeded = (*self.unheeded, *settings.without_ignored(left_out))
        return replace(fitted, not_for_host=frozenset(gone), unheeded=unheeded)

    def host_warnings(self, host: str) -> tuple[Diagnostic, ...]:
        """Warn of a host that nobody knows, and of a table that is nearly a known host's."""
        known, tables, found = [*BY_HOST, UPLOAD], self.settings.hosts, []
        if host not in (*known, *tables):
            message = f"'{host}' is no agent that we know, and has no table in the settings"
            hint = f"{did_you_mean(host, [*known, *tables])}For one of your own, add an empty "
            found.append(
                warning("host.unknown", message, hint=f"{hint}[{_OWN_TABLE}.hosts.{host}].")
            )
        elif host not in tables and (near := closest(host, tables.keys() - known, cutoff=0.8)):
            message, hint = f"the table of '{near}' does not count for {host}", "Correct its name."
            path, line = _setting_place(self.settings_files, near) or (None, None)
            found.append(warning("host.unknown", message, path, line, hint))
        return self.settings.without_ignored(found)

    @cached_property
    def out(self) -> Path:
        return absolute_path(self.settings.out, self.root)

    @property
    def is_just_home(self) -> bool:
        """Whether the root is the home folder or above it, and has no settings.

        A search of it would be slow, and take an installer's checkout for your own skills.
        """
        return not self.settings_files and self.home.path.is_relative_to(self.root)

    @property
    def from_sdist(self) -> bool:
        return reader.is_file(self.root / "PKG-INFO")

    @cached_property
    def selection(self) -> Selection:
        settings = self.settings
        return Selection(self.root, self.out, settings.exclude, settings.copy, self.files)

    @cached_property
    def files(self) -> BoundedFiles:
        return BoundedFiles(self.bounds)

    @property
    def sources(self) -> tuple[Path, ...]:
        """The folders that hold the skills; where there are none yet, the one that would."""
        return self._search[0]

    @property
    def source(self) -> Path:
        """The first of the source folders, where a new skill goes."""
        return self.sources[0]

    @property
    def found(self) -> Found:
        return self._search[1]

    @cached_property
    def skills(self) -> tuple[SkillSource, ...]:
        return tuple(self.found.skills)

    @cached_property
    def elsewhere(self) -> list[Path]:
        """The folders of the skills outside the source, but for those that a package ships."""
        if self.is_just_home:
            return []
        taken = self.found
        with unwatched():
            found, packaged = look_elsewhere(taken, self.selection), self._package_skills()
        return [each for each in found if each.parent not in packaged]

    @cached_property
    def remarks(self) -> tuple[Diagnostic, ...]:
        """What there is to say of the skills that the search did not take."""
        others = not_taken(self.found, self.elsewhere, self.sources, self.root)
        found = [*blind_spots(self.found), *others, *self.files.warnings()]
        if self.settings.layout == "flat":
            found += second_names(self.found, self.root)
        return self.settings.without_ignored(found)

    @cached_property
    def search_folders(self) -> tuple[Path, ...]:
        """Where includes are looked for, after the skill's own folder."""
        return tuple(dict.fromkeys([*self.sources, self.root / "templates"]))

    @cached_property
    def lookup(self) -> Lookup:
        within = self.bounds.contains if self.is_foreign else None
        if self.from_sdist:
            folders = reader.subfolders(self.root / CARRIED_WORKSPACES)
            workspaces = (self.root, *sorted(folders, key=lambda each: each.name.zfill(4)))
            return Lookup(self.root, workspaces, self.home, looks_above=False, is_release=True)
        if self.settings.workspace is None:
            return Lookup(self.root, workspace_folders(self.root, self.home), self.home, within)
        folder = absolute_path(self.settings.workspace, self.root)
        if not reader.is_dir(folder):
            message, hint = "this workspace is not a folder", "Correct the 'workspace' setting."
        elif real_path(folder) == real_path(self.home.path):
            message = "the home folder is never a workspace"
            hint = "Its overlays are the personal ones. Name another folder."
        else:
            return Lookup(self.root, (folder,), self.home, within, looks_above=False)
        raise SkillOverlayError(error("settings.invalid", message, folder, hint=hint))

    @property
    def skill_folders(self) -> list[Path]:
        """The folders that its settings add for installed skills, as far as they lie inside it."""
        paths = (absolute_path(name, self.root) for name in self.settings.skill_folders)
        return [path for path in paths if lies_in(real_path(path), real_path(self.root))]

    def unheeded_skill_folders(self) -> Iterator[Diagnostic]:
        if len(self.skill_folders) < len(self.settings.skill_folders):
            hint = f"Name it in {short_path(self.home.store / SETTINGS_FILE, self.root)} instead."
            yield _unheeded(self.settings_files, "skill-folders", "a folder of skills", hint)

    def without_outer_workspace(self, users: Collection[Path]) -> Project:
        """The project without a `workspace` setting that leaves it, unless for one of `users`."""
        folder = absolute_path(self.settings.workspace or self.root, self.root)
        if folder in users or self.bounds.contains(folder):
            return self
        hint = "Move the overlays into the project. To see them, run 'show' with --workspace."
        found = _unheeded(self.settings_files, "workspace", "the workspace", hint)
        settings = replace(self.settings, workspace=None)
        return replace(self, settings=settings, unheeded=(*self.unheeded, found))

    def contains(self, path: Path) -> bool:
        """Whether the file, links followed, is the project's to publish."""
        if self.links_may_leave or self.bounds.contains(path):
            return True
        # A source folder that lies elsewhere opens only to what is reached through it.
        around = filter(path.is_relative_to, () if self.is_foreign else self.sources)
        return any(lies_in(real_path(path), real_path(folder)) for folder in around)

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(self.root, self.home, self.is_foreign, self.allowed)

    @cached_property
    def _search(self) -> tuple[tuple[Path, ...], Found]:
        tried = []
        for folders in self._candidates():
            for folder in folders:
                if reason := self.bounds.refusal_of(folder):
                    raise self._refused_source(folder, reason)
            roots = folders if len(folders) == 1 else (self.root,)
            tried.append((folders, found := find_skills(folders, self.selection, roots)))
            if found.skills:
                for folder in filter(reader.exists, filterfalse(self.bounds.contains, folders)):
                    if not any(skill.file.is_relative_to(folder) for skill in found.skills):
                        raise self._refused_source(folder, "has no skill, and lies elsewhere")
                return tried[-1]
        return tried[0]

    def _refused_source(self, folder: Path, reason: str) -> SkillOverlayError:
        message = f"the source folder {short_path(folder, self.root)} is not read: it {reason}"
        hint = "Name a folder inside the project. To use skills elsewhere, go to their own folder."
        setting = _setting_place(self.settings_files, "source") if self.settings.source else None
        path, line = setting or (folder, None)
        return SkillOverlayError(error("source.link", message, path, line, hint))

    def _candidates(self) -> Iterator[tuple[Path, ...]]:
        if self.settings.source:
            yield tuple(dict.fromkeys(absolute_path(n, self.root) for n in self.settings.source))
            return
        has_skill = any(reader.is_file(self.root / each) for each in (SKILL_FILE, SKILL_TEMPLATE))
        if has_skill or (self.settings.layout == "source" and is_plugin_or_marketplace(self.root)):
            yield (self.root,)
        yield from ((self.root / "skills",), (self.root / "templates",), (self.root,))
        yield self._package_skills()

    def _package_skills(self) -> tuple[Path, ...]:
        folders = (
            folder for name in _PACKAGE_SKILLS for folder in sorted(reader.glob(self.root, name))
        )
        return tuple(filter(is_package_skills, folders))


def is_package_skills(folder: Path) -> bool:
    """Whether this is the `.agents/skills` of a Python package, and not of a workspace."""
    if not folder.match(".agents/skills"):
        return False
    package = folder.parents[1]
    return any(reader.glob(package, "*.py")) and not reader.exists(package / PYPROJECT)


def find_root(start: Path) -> Path | None:
    """The nearest folder with a settings file, within the repository and below the home folder."""
    top, home = git_root(start), Home.current().path
    for folder in (start, *start.parents):
        if folder == home and folder != start:
            break
        if any(reader.is_file(folder / name) for name in (SETTINGS_FILE, PYPROJECT)):
            return folder
        if folder == top:
            break
    return None


def load_project(
    root: Path,
    *tables: Table,
    version: str | None = None,
    is_foreign: bool = False,
    allowed: tuple[Path, ...] = (),
) -> Project:
    """Read the root's settings, which `tables` override. `version` stands in for a dynamic one."""
    root = absolute_path(root)
    bounds = Bounds(root, Home.current(), is_foreign, allowed)
    present = filter(reader.is_surely_there, (root / PYPROJECT, root / SETTINGS_FILE))
    files = tuple(filter(reader.is_file, present))
    for file in files if is_foreign else ():
        bounds.require(file)
    pyproject = read_toml(root / PYPROJECT) if root / PYPROJECT in files else {}
    own = list(_own_tables(root, pyproject))
    settings = merge_tables([*own, *tables])
    metadata = table_at(pyproject, "project", root / PYPROJECT) or Table({})
    name, static_version = metadata.values.get("name"), metadata.values.get("version")
    version_file, unheeded = _version_file(root, pyproject), []
    if is_foreign and version_file and not bounds.contains(version_file):
        hint = "Name a file inside the project."
        unheeded.append(_unheeded(files, "path", "the version's file", hint))
        version_file = None
    return Project(
        root,
        settings,
        str(name) if name else None,
        str(static_version) if static_version else version or _version_in(version_file),
        files,
        version_file,
        uses_tool=bool(own),
        is_foreign=is_foreign,
        allowed=allowed,
        unheeded=tuple(unheeded),
    )


def _unheeded(files: Sequence[Path], key: str, what: str, hint: str) -> Diagnostic:
    path, line = _setting_place(files, key) or (None, None)
    return warning("source.link", f"{what} is not read: it is not the project's", path, line, hint)


def _setting_place(files: Sequence[Path], key: str) -> tuple[Path, int] | None:
    places = ((path, Table({}, path).line_of(key)) for path in reversed(files))
    return next(((path, line) for path, line in places if line), None)


def _own_tables(root: Path, pyproject: Mapping[str, Any]) -> Iterator[Table]:
    # What only the hook's table sets also serves the CLI and the preview, so that they show the
    # skills that Hatch builds. Its `overlays` is a choice about archives alone.
    if hook := table_at(pyproject, HOOK_TABLE, root / PYPROJECT):
        skipped = {*HATCH_HOOK_KEYS, "overlays"}
        values = {key: value for key, value in hook.values.items() if key not in skipped}
        yield replace(hook, values=values)
    own = table_at(pyproject, _OWN_TABLE, root / PYPROJECT)
    if own is None:
        _refuse_misspelt_table(pyproject, root / PYPROJECT)
    if reader.is_file(path := root / SETTINGS_FILE):
        if own and own.values:
            message = f"there are settings here and in [{_OWN_TABLE}] of {PYPROJECT}"
            hint = "Keep them in one of the two files."
            raise SkillOverlayError(error("settings.invalid", message, path, 1, hint))
        document = read_toml(path)
        own = table_at(document, _OWN_TABLE, path) or Table(document, path)
    if own:
        yield own


def _refuse_misspelt_table(pyproject: Mapping[str, Any], path: Path) -> None:
    tools = table_at(pyproject, "tool", path)
    if tools and (key := closest("skill-overlay", tools.values, cutoff=0.8)):
        message, hint = f"nothing reads [tool.{key}]", f"Did you mean [{_OWN_TABLE}]?"
        line = tools.line_of(key)
        raise SkillOverlayError(error("settings.unknown-key", message, path, line, hint))


def _version_file(root: Path, pyproject: Mapping[str, Any]) -> Path | None:
    """The file that Hatch's default version source reads.

    Other sources run the project's code, which we never do.
    """
    table = table_at(pyproject, "tool.hatch.version", root / PYPROJECT)
    return root / str(table.values["path"]) if table and "path" in table.values else None


def _version_in(path: Path | None) -> str | None:
    if path is None or not reader.is_file(path):
        return None
    match = _VERSION_LINE.search(searchable(read_bytes(path)))
    return match[1] if match else None


# PART: Every output has an audience: you, or others. This decides which layers an output gets.


class Audience(Enum):
    """Who will read an output."""

    YOU = auto()
    """`show`, the live preview, and an output folder that git ignores."""
    OTHERS = auto()
    """Wheels, zips and files that git shares. On request, a private one has personal text."""
    PUBLIC = auto()
    """Sdists and sites. No request adds personal text."""


def choose_layers(
    project: Project, audience: Audience, requested: LayerChoice | None = None
) -> LayerChoice:
    """The layers of an output. A request comes from `--overlays`, or else from the environment."""
    if requested is None:
        requested = layers_from_environment()
    if requested is not None:
        return requested - {Layer.PERSONAL} if audience is Audience.PUBLIC else requested
    # An sdist is somebody's release, and whoever builds from it may only be installing it.
    is_yours = audience is Audience.YOU and not project.from_sdist
    return project.settings.overlays - (set() if is_yours else {Layer.PERSONAL})


def is_shared_from_home(path: Path, home: Home) -> bool:
    """Whether git would pass on this file of a skill in the home folder.

    A home folder may be a repository that tracks only a few files, so a new file counts only where
    git tracks its neighbours. A repository that also tracks the personal store is the user's own.
    """
    path = real_path(path.parent) / path.name
    if (root := git_root(path.parent)) is None or not shared_paths([path]):
        return False
    if git_root(real_path(home.store)) == root and tracks_files_in(home.store):
        return False
    return tracks_files_in(path.parent if path.parent == root else path.parents[1])


def shared_error(path: Path) -> Diagnostic:
    """For an output that was asked to hold personal text, and that git would pass on."""
    message = "git tracks this file or would add it, so it cannot hold personal text"
    hint = "Untrack it and let git ignore it, or build with the layer 'workspace' alone."
    return error("publish.personal", message, path, hint=hint)


def plan_ignoring(archives: Iterable[Path]) -> Plan:
    """The plan that keeps private archives of one folder out of git. Raises if git tracks one."""
    if not (paths := [path for path in archives if not is_ignored(path, path.parent)]):
        return Plan()
    if tracked := list(filter(is_tracked, paths)):
        raise SkillOverlayError(*map(shared_error, tracked))
    file = paths[0].with_name(".gitignore")
    old = content_of(file) or b"# These archives hold personal text.\n/.gitignore"
    rules = b"".join(ignore_rule(path.name) for path in paths)
    return Plan.of([Change.to(file, old.removesuffix(b"\n") + b"\n" + rules)])


def ignore_rule(name: str) -> bytes:
    """The line of a `.gitignore` that ignores just this path."""
    return b"/" + os.fsencode(re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)) + b"\n"
