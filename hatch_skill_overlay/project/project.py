"""A project: a root folder, its settings, its skills, and the layers that its outputs get."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hatch_skill_overlay.context.agents import BY_HOST, Home, workspace_folders
from hatch_skill_overlay.context.overlays import OverlayFinder
from hatch_skill_overlay.context.plugins import is_plugin_or_marketplace
from hatch_skill_overlay.context.settings import (
    OWN_TABLE,
    PYPROJECT,
    SETTINGS_FILE,
    Settings,
    Table,
    merge_tables,
    own_tables,
    place_of_setting,
    read_toml,
    table_at,
)
from hatch_skill_overlay.context.skill_files import BoundedFiles, Bounds, FileSelection, SkillSource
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
from hatch_skill_overlay.disk.cache import unwatched
from hatch_skill_overlay.disk.git import git_root, paths_git_would_share, tracks_files_in
from hatch_skill_overlay.disk.paths import absolute_path, lies_in, name_from_root
from hatch_skill_overlay.disk.reader import bytes_or_none, real_path
from hatch_skill_overlay.document.hosts import HostSettings
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE
from hatch_skill_overlay.document.text import searchable, table_under
from hatch_skill_overlay.document.validate import UPLOAD, UPLOAD_KEYS
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, layers_from_environment
from hatch_skill_overlay.project.finder import (
    Found,
    find_skills,
    find_skills_elsewhere,
    left_out_skill_notes,
    skipped_link_notes,
    unreadable_place_warnings,
)

if TYPE_CHECKING:
    from hatch_skill_overlay.project.kits import Kit

CARRIED_WORKSPACES = ".skill-overlay/workspaces"
"""Where an sdist has the overlays from above its project, in a numbered folder for each level."""

PACKAGE_SKILLS = ("*/.agents/skills", "src/*/.agents/skills")
_VERSION_LINE = re.compile(r"""(?im)^(?:__version__|VERSION)\b[^=\n]*= *['"]v?(.+?)['"]""")


class Audience(Enum):
    """Who will read an output."""

    YOU = auto()
    """`show`, the live preview, and an output folder that git ignores."""
    OTHERS = auto()
    """Wheels, zips and files that git shares. On request, a private one has personal text."""
    PUBLIC = auto()
    """Sdists and sites. No request adds personal text."""


class HatchSettings(NamedTuple):
    """What the project's settings for Hatch mean for its skills."""

    build: Mapping[str, Any] = {}
    """The table `[tool.hatch.build]`."""
    fields: tuple[str, ...] = ()
    """The fields of the project's metadata that Hatch works out."""
    runs_code: bool = False
    """Whether Hatch runs a plugin or the project's code for that, and does not just read a file."""


@dataclass(frozen=True)
class Project:
    """A folder of skill sources with its settings. Skills are searched for on first use."""

    root: Path
    settings: Settings = field(default_factory=Settings)
    name: str | None = None
    version: str | None = None
    settings_files: tuple[Path, ...] = ()
    uses_tool: bool = False
    """Whether any settings file has a table for this tool."""
    home: Home = field(default_factory=Home.current)
    links_may_leave: bool = False
    """Whether links may lead out of the project. That is for skills that are never published."""
    is_foreign: bool = False
    """Whether the project may be a stranger's, and so may read nothing outside itself."""
    allowed_folders: tuple[Path, ...] = ()
    """The folders outside a foreign project that the user has named."""
    settings_remarks: tuple[Diagnostic, ...] = ()
    """Diagnostics about settings that were not followed, or that exclude skills for the host."""
    fit: HostSettings = field(default_factory=HostSettings)
    """The host's table. `for_host` sets this field and the next."""
    excluded_by_host: frozenset[Path] | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The `[project]` table as it is written."""
    hatch: HatchSettings = field(default_factory=HatchSettings)
    program_outputs: dict[str, str | SkillOverlayError] = field(default_factory=dict, compare=False)
    """The result of each program that this build ran. Copies of the project share the table."""
    regions_read: dict[Path, set[str | None]] = field(default_factory=dict, compare=False)
    """The regions that this build's templates took from each file. `None` is the whole file."""

    @property
    def command_outputs(self) -> dict[str, str]:
        """The output of each command that this build has used so far, by the command's name."""
        results = ((name, self.program_outputs.get(name)) for name in self.settings.commands)
        return {name: text for name, text in results if isinstance(text, str)}

    @cached_property
    def out(self) -> Path:
        """The absolute path of the output folder."""
        return absolute_path(self.settings.out, self.root)

    @property
    def is_just_home(self) -> bool:
        """Whether the root is the home folder or above it, and has no settings.

        A search there would be slow, and would take an installer's checkout for your own skills.
        """
        return not self.settings_files and self.home.path.is_relative_to(self.root)

    @property
    def from_sdist(self) -> bool:
        """Whether the project is an unpacked source distribution."""
        return reader.is_file(self.root / "PKG-INFO")

    @cached_property
    def bounds(self) -> Bounds:
        """The limits on which paths this project may read."""
        return Bounds(self.root, self.home, self.is_foreign, self.allowed_folders)

    @cached_property
    def selection(self) -> FileSelection:
        """The rules for which files are excluded, copied or rendered."""
        return FileSelection(
            self.root, self.out, self.settings.exclude, self.settings.copy, self._bounded_files
        )

    @property
    def sources(self) -> tuple[Path, ...]:
        """The folders that hold the skills. With no skills yet, the folder that would."""
        return self._search[0]

    @property
    def source(self) -> Path:
        """The first of the source folders, where a new skill goes."""
        return self.sources[0]

    @property
    def found(self) -> Found:
        """The result of the search for skills, including those that were left out."""
        return self._search[1]

    @cached_property
    def skills(self) -> tuple[SkillSource, ...]:
        return tuple(self.found.skills)

    @cached_property
    def keeps_tree(self) -> bool:
        """Whether the layout is `source`. That is the default if two plugins share a skill name."""
        if self.settings.layout:
            return self.settings.layout == "source"
        return any(s.has_namesake for s in self.skills) and is_plugin_or_marketplace(self.root)

    @cached_property
    def kits(self) -> Sequence[Kit]:
        """The kits that the project extends, the weakest first."""
        if not self.settings.extends:
            return ()
        from hatch_skill_overlay.project.kits import CARRIED_KITS, find_kits, read_kit

        if self.from_sdist and (folders := numbered_folders(self.root / CARRIED_KITS)):
            for folder in folders:
                self.bounds.require(folder)
            return [read_kit(name_from_root(f, self.root), f, is_packaged=True) for f in folders]
        return find_kits(self.bounds, self.settings, self.settings_files)

    def packaged_kit_of(self, path: Path) -> Kit | None:
        """Return the kit that has this path, if that kit came in a package."""
        return next((k for k in self.kits if k.is_packaged and path.is_relative_to(k.folder)), None)

    def label_of(self, path: Path) -> str:
        """Return the path for a message: from the root, or from the name of a packaged kit."""
        if kit := self.packaged_kit_of(path):
            return f"{kit.name}/{name_from_root(path, kit.folder)}"
        return short_path(path, self.root)

    @cached_property
    def elsewhere(self) -> list[Path]:
        """The folders of the skills outside the sources, but for those that a package ships."""
        if self.is_just_home:
            return []
        found = self.found  # The search itself is to be watched.
        with unwatched():
            folders = find_skills_elsewhere(found, self.selection)
            packaged = self._package_skill_folders()
        return [each for each in folders if each.parent not in packaged]

    @cached_property
    def remarks(self) -> tuple[Diagnostic, ...]:
        """Diagnostics about the skills that the search did not take."""
        left_out = left_out_skill_notes(self.found, self.elsewhere, self.sources, self.root)
        links = () if self.keeps_tree else skipped_link_notes(self.found, self.root)
        unreadable = unreadable_place_warnings(self.found)
        return (*unreadable, *left_out, *self._bounded_files.warnings(), *links)

    @cached_property
    def search_folders(self) -> tuple[Path, ...]:
        """The folders in which partials are looked for, after the skill's own."""
        return tuple(dict.fromkeys([*self.sources, self.root / "templates"]))

    @cached_property
    def lookup(self) -> OverlayFinder:
        """The search for the project's overlays."""
        if self.from_sdist:
            workspaces = (self.root, *numbered_folders(self.root / CARRIED_WORKSPACES))
            return OverlayFinder(
                self.root, workspaces, self.home, looks_above=False, is_release=True
            )
        within = self.bounds.contains if self.is_foreign else None
        if self.settings.workspace is None:
            return OverlayFinder(
                self.root, workspace_folders(self.root, self.home), self.home, within
            )
        folder = absolute_path(self.settings.workspace, self.root)
        if not reader.is_dir(folder):
            message, hint = "this workspace is not a folder", "Correct the 'workspace' setting."
        elif real_path(folder) == real_path(self.home.path):
            message = "the home folder cannot be a workspace"
            hint = "Its overlays are the personal ones. Name another folder."
        else:
            return OverlayFinder(self.root, (folder,), self.home, within, looks_above=False)
        raise SkillOverlayError(error("settings.invalid", message, folder, hint=hint))

    @property
    def skill_folders(self) -> list[Path]:
        """The folders of the `skill-folders` setting that lie inside the project."""
        paths = (absolute_path(name, self.root) for name in self.settings.skill_folders)
        return [path for path in paths if lies_in(real_path(path), real_path(self.root))]

    def outside_skill_folder_warnings(self) -> Iterator[Diagnostic]:
        """Warn if the `skill-folders` setting names a folder outside the project."""
        if len(self.skill_folders) < len(self.settings.skill_folders):
            hint = f"Move that entry to {short_path(self.home.store / SETTINGS_FILE, self.root)}."
            yield _outside_project_warning(
                self.settings_files, "skill-folders", "a folder that 'skill-folders' lists", hint
            )

    def without_outer_workspace(self, allowed: Collection[Path]) -> Project:
        """Return the project without a `workspace` setting that is outside and not `allowed`."""
        folder = absolute_path(self.settings.workspace or self.root, self.root)
        if folder in allowed or self.bounds.contains(folder):
            return self
        hint = "Move the overlays into the project. To see them, run 'show' with --workspace."
        found = _outside_project_warning(self.settings_files, "workspace", "the workspace", hint)
        settings = replace(self.settings, workspace=None)
        return replace(self, settings=settings, settings_remarks=(*self.settings_remarks, found))

    def contains(self, path: Path) -> bool:
        """Return whether the file, with links followed, is the project's to publish."""
        if self.links_may_leave or self.bounds.contains(path):
            return True
        # A source folder outside the project allows only the files that are reached through it.
        around = filter(path.is_relative_to, () if self.is_foreign else self.sources)
        return any(lies_in(real_path(path), real_path(folder)) for folder in around)

    def for_host(self, host: str, keep_excluded: bool = False) -> Project:
        """Return the project with the host's variables, and without the skills that it excludes."""
        fit = self.settings.hosts.get(host, HostSettings())
        if host == UPLOAD and fit.keep_keys is None:
            fit = replace(fit, keep_keys=UPLOAD_KEYS)
        if fit == HostSettings() or self.excluded_by_host is not None:
            return self
        settings = replace(self.settings, variables={**self.settings.variables, **fit.variables})
        fitted = replace(self, settings=settings, fit=fit, excluded_by_host=frozenset())
        if keep_excluded or not fit.exclude:
            return fitted
        # With its last skill excluded, the search must not go on to another folder.
        source = tuple(os.path.relpath(each, self.root) for each in self.sources)
        settings = replace(settings, source=source, exclude=(*settings.exclude, *fit.exclude))
        settings = replace(settings, layout="source" if self.keeps_tree else "flat")
        fitted = replace(fitted, settings=settings)
        gone = frozenset(s.file for s in self.skills) - {s.file for s in fitted.skills}
        remarks = self.settings_remarks
        if gone:
            names = some_of([name_from_root(each.parent, self.root) for each in gone])
            remarks += (note("host.excluded", f"the settings for {host} exclude {names}"),)
        return replace(fitted, excluded_by_host=gone, settings_remarks=remarks)

    def host_warnings(self, host: str) -> Iterator[Diagnostic]:
        """Warn of an unknown host, and of a table whose name is a misspelling of the host's."""
        known, tables = [*BY_HOST, UPLOAD], self.settings.hosts
        if host not in (*known, *tables):
            message = f"the tool does not know an agent called '{host}'"
            hint = did_you_mean(host, [*known, *tables])
            hint += f"To build for an agent of your own, add an empty [{OWN_TABLE}.hosts.{host}]."
            yield warning("host.unknown", message, hint=hint)
        elif host not in tables and (near := closest(host, tables.keys() - known, cutoff=0.8)):
            message = (
                f"the settings for '{near}' are ignored, because you are building for '{host}'"
            )
            place = place_of_setting(near, self.settings_files)
            yield warning("host.unknown", message, *place, "Check the spelling.")

    @cached_property
    def _bounded_files(self) -> BoundedFiles:
        return BoundedFiles(self.bounds)

    @cached_property
    def _search(self) -> tuple[tuple[Path, ...], Found]:
        """The first group of source folders that holds a skill, and what was found there."""
        tried = []
        for folders in self._possible_sources():
            for folder in folders:
                if reason := self.bounds.why_no_source(folder):
                    raise self._source_error(folder, reason)
            roots = folders if len(folders) == 1 else (self.root,)
            found = find_skills(folders, self.selection, roots)
            tried.append((folders, found))
            if found.skills:
                for folder in filter(reader.exists, filterfalse(self.bounds.contains, folders)):
                    if not any(skill.file.is_relative_to(folder) for skill in found.skills):
                        raise self._source_error(
                            folder, "is outside the project, and has no skills"
                        )
                return folders, found
        return tried[0]

    def _possible_sources(self) -> Iterator[tuple[Path, ...]]:
        """Yield each group of folders that may hold the skills, in the order to try them."""
        if self.settings.source:
            yield tuple(dict.fromkeys(absolute_path(n, self.root) for n in self.settings.source))
            return
        has_skill = any(reader.is_file(self.root / each) for each in (SKILL_FILE, SKILL_TEMPLATE))
        if has_skill or self._is_whole_marketplace():
            yield (self.root,)
        yield from ((self.root / "skills",), (self.root / "templates",), (self.root,))
        yield self._package_skill_folders()

    def _is_whole_marketplace(self) -> bool:
        """Return whether the output is to be a plugin or a marketplace, with all its skills."""
        if self.settings.layout == "flat" or not is_plugin_or_marketplace(self.root):
            return False
        # Without either of these folders, the search comes to the root anyway.
        has_other_source = any(reader.is_dir(self.root / each) for each in ("skills", "templates"))
        if self.settings.layout or not has_other_source:
            return True
        return any(each.has_namesake for each in find_skills([self.root], self.selection).skills)

    def _package_skill_folders(self) -> tuple[Path, ...]:
        folders = (each for pattern in PACKAGE_SKILLS for each in reader.glob(self.root, pattern))
        return tuple(filter(is_package_skills, folders))

    def _source_error(self, folder: Path, reason: str) -> SkillOverlayError:
        message = (
            f"'source' cannot be '{short_path(folder, self.root)}', because that folder {reason}"
        )
        hint = "Set 'source' to a folder inside the project."
        path, line = place_of_setting("source", self.settings_files if self.settings.source else ())
        return SkillOverlayError(error("source.link", message, path or folder, line, hint))


def find_root(start: Path) -> Path | None:
    """Return the nearest folder with a settings file, in the repository and below the home."""
    repository, home = git_root(start), Home.current().path
    for folder in (start, *start.parents):
        if folder == home and folder != start:
            break
        if any(reader.is_file(folder / name) for name in (SETTINGS_FILE, PYPROJECT)):
            return folder
        if folder == repository:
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
    bounds, pyproject_path = Bounds(root, Home.current(), is_foreign, allowed), root / PYPROJECT
    present = filter(reader.exists_or_raise, (pyproject_path, root / SETTINGS_FILE))
    files = tuple(filter(reader.is_file, present))
    for file in files if is_foreign else ():
        bounds.require(file)
    pyproject = read_toml(pyproject_path) if pyproject_path in files else {}
    written = list(own_tables(root, pyproject))
    settings = merge_tables([*written, *tables])
    metadata = (table_at(pyproject, "project", pyproject_path) or Table({})).values
    version, remarks = str(metadata.get("version") or version or ""), []
    hatch = table_under(pyproject, "tool", "hatch")
    if reader.is_file(hatch_toml := root / "hatch.toml") and bounds.contains(hatch_toml):
        hatch = {**hatch, **read_toml(hatch_toml)}
    source, has_hooks = table_under(hatch, "version"), bool(table_under(hatch, "metadata", "hooks"))
    is_from_file = source.get("source", "regex") == "regex"
    if source and not version and bounds.contains(record := root / "PKG-INFO"):
        match = re.search(r"(?m)^Version: (\S+)", searchable(bytes_or_none(record)))
        version = match[1] if match else ""
    if not version and is_from_file and "path" in source:
        path = root / str(source["path"])
        if is_foreign and not bounds.contains(path):
            hint, source = "Name a file inside the project.", {}
            remarks.append(_outside_project_warning(files, "path", "the version's file", hint))
        elif "pattern" not in source:
            match = _VERSION_LINE.search(searchable(bytes_or_none(path)))
            version = match[1] if match else ""
    dynamic = metadata.get("dynamic") if has_hooks else None
    computed = [*map(str, dynamic if isinstance(dynamic, list) else ())]
    computed += ["version"] if version or source else []
    return Project(
        root,
        settings,
        str(metadata["name"]) if metadata.get("name") else None,
        version or None,
        files,
        uses_tool=bool(written),
        metadata=metadata,
        hatch=HatchSettings(
            table_under(hatch, "build"), tuple(computed), has_hooks or not is_from_file
        ),
        is_foreign=is_foreign,
        allowed_folders=allowed,
        settings_remarks=tuple(remarks),
    )


def choose_layers(
    project: Project, audience: Audience, requested: LayerChoice | None = None
) -> LayerChoice:
    """Return the layers of an output. A request comes from `--overlays` or the environment."""
    if requested is None:
        requested = layers_from_environment()
    if requested is not None:
        return requested - {Layer.PERSONAL} if audience is Audience.PUBLIC else requested
    # An sdist is somebody's release, and whoever builds from it may only be installing it.
    is_yours = audience is Audience.YOU and not project.from_sdist
    return project.settings.overlays - (set() if is_yours else {Layer.PERSONAL})


def numbered_folders(top: Path) -> list[Path]:
    """Return the folders below `top` that are named by a number, in the order of those numbers."""
    folders = (each for each in reader.subfolders(top) if each.name.isdecimal())
    return sorted(folders, key=lambda each: int(each.name))


def is_package_skills(folder: Path) -> bool:
    """Return whether the folder is the `.agents/skills` of a Python package, not of a workspace."""
    if not folder.match(".agents/skills"):
        return False
    package = folder.parents[1]
    return any(reader.glob(package, "*.py")) and not reader.exists(package / PYPROJECT)


def is_shared_from_home(path: Path, home: Home) -> bool:
    """Return whether git would pass on this file of a skill in the home folder.

    A home folder may be a repository that tracks only a few files, so a new file counts only where
    git tracks its neighbours. A repository that also tracks the personal store is the user's own.
    """
    path = real_path(path.parent) / path.name
    root = git_root(path.parent)
    if root is None or not paths_git_would_share([path]):
        return False
    if git_root(real_path(home.store)) == root and tracks_files_in(home.store):
        return False
    return tracks_files_in(path.parent if path.parent == root else path.parents[1])


def _outside_project_warning(
    files: Sequence[Path], key: str, subject: str, hint: str
) -> Diagnostic:
    message = f"{subject} is not read, because it is outside the project"
    return warning("source.link", message, *place_of_setting(key, files), hint)
