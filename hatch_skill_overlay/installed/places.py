"""The home folder and the workspaces that a command sees from the folder it runs in."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from hatch_skill_overlay.context.agents import BY_HOST, Home, workspace_folders
from hatch_skill_overlay.context.overlays import OverlayFinder
from hatch_skill_overlay.context.settings import (
    SETTINGS_FILE,
    Settings,
    Table,
    merge_tables,
    read_toml,
)
from hatch_skill_overlay.context.trust import is_trusted
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.overlay.layers import LayerChoice
from hatch_skill_overlay.project.project import Project, find_root, load_project

if TYPE_CHECKING:
    from hatch_skill_overlay.project.personal import Excerpt

_T = TypeVar("_T")
_PERSONAL_KEYS = ("skill-folders", "ignore")


@dataclass(frozen=True)
class Places:
    """The project, the workspaces and the home folder that one command works in."""

    project: Project
    workspaces: tuple[Path, ...]
    """The folders whose agents' folders are searched for skills, nearest first."""
    diagnostics: tuple[Diagnostic, ...] = ()
    personal: Settings = field(default_factory=Settings)
    """The user's own settings, which hold in every workspace."""
    assumes_trust: bool = False
    """Whether the command treats these workspaces as trusted, as `apply` does."""
    is_hook_run: bool = False
    """Whether an agent's hook is running, and not a command that the user typed."""
    originals: Callable[[InstalledSkill, Places], Mapping[str, bytes] | None] | None = None
    """A function that fetches a skill's original files, if somebody typed after its upgrade."""
    memory: Callable[[Hashable, object, Callable[[], Any]], Any] | None = None
    """The cache of a process that plans again and again, such as the preview."""

    def remembered(self, key: Hashable, inputs: object, make: Callable[[], _T]) -> _T:
        """Return `make()`, from `memory` if its inputs and the files that it read are the same."""
        return cast(_T, self.memory(key, inputs, make)) if self.memory else make()

    @property
    def home(self) -> Home:
        return self.project.home

    @property
    def layers(self) -> LayerChoice:
        """The overlay layers that the project's settings select."""
        return self.project.settings.overlays

    @property
    def usual_workspace(self) -> Path | None:
        """The project's root, or else the repository's. The home folder is never a workspace."""
        folders = self.project.lookup.workspaces
        return folders[0 if self.project.settings_files else -1] if folders else None

    def workspace_for(self, host: str) -> Path | None:
        """Return the workspace for a new skill or overlay of this agent.

        That is the nearest workspace that has the agent's skills folder, or else the usual one.
        """
        name = BY_HOST[host].project_install_folder if host in BY_HOST else None
        folders = self.project.lookup.workspaces
        used = (each for each in folders if name and reader.is_dir(each / name))
        return next(used, self.usual_workspace)

    def lookup_for(self, workspace: Path | None) -> OverlayFinder:
        """Return the search for overlays of a skill in this workspace, or in the home folder.

        A workspace's skill gets the same overlay from whichever subfolder a command runs in.
        """
        if self.project.settings.workspace:
            return self.project.lookup
        if workspace is None:
            return self._lookup_for_home
        return OverlayFinder(workspace, workspace_folders(workspace, self.home), self.home)

    def without_ignored(self, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
        """Drop the diagnostics that the project's or the user's `ignore` setting names."""
        return self.personal.without_ignored(self.project.settings.without_ignored(diagnostics))

    @cached_property
    def personal_excerpts(self) -> list[Excerpt]:
        """The passages of the user's personal text, read once for all the sources of a command."""
        from hatch_skill_overlay.project.personal import personal_excerpts

        return personal_excerpts(self.project.lookup)

    @cached_property
    def _lookup_for_home(self) -> OverlayFinder:
        """The overlay finder for these workspaces and the user's home."""
        return OverlayFinder(self.project.root, self.workspaces, self.home)

    def trusts(self, workspace: Path) -> bool:
        return self.assumes_trust or is_trusted(workspace, self.home)

    def runs_no_code(self, workspace: Path) -> bool:
        """Return whether trust in the workspace would let none of its programs run."""
        projects = (self.project, places_around(workspace).project)
        return not any(each.settings.commands or each.hatch.runs_code for each in projects)


def places_around(here: Path, *tables: Table) -> Places:
    """Return the home folder and the workspaces that a command sees when it runs in `here`.

    Installed skills need no project, so a fault in a settings file is only worth a warning.
    """
    root, faults, personal = find_root(here) or here, list[Diagnostic](), Settings()
    try:
        project = load_project(root, *tables)
    except SkillOverlayError as problem:
        if any(table.values for table in tables):
            raise
        project, faults = Project(root), _as_warnings(problem)
    faults += project.outside_skill_folder_warnings()
    try:
        personal = _personal_settings(project.home)
    except SkillOverlayError as problem:
        faults += _as_warnings(problem)
    around = [each for top in (here, project.root) for each in workspace_folders(top, project.home)]
    workspaces = tuple(dict.fromkeys([*around, *project.lookup.workspaces]))
    return Places(project, workspaces, tuple(faults), personal)


def places_seen_from(here: Path, *tables: Table) -> Places:
    """Like `places_around`, but outside a repository also see the nearest trusted folder above."""
    places = places_around(here, *tables)
    if git_root(here) or not places.workspaces:
        return places
    above = [each for each in here.parents if is_trusted(each, places.home)][:1]
    return replace(places, workspaces=tuple(dict.fromkeys([*places.workspaces, *above])))


def trusted_part(places: Places, is_home_only: bool = False) -> Places:
    """Return the places without untrusted workspaces, whose settings a hook must not obey."""
    workspaces = () if is_home_only else tuple(filter(places.trusts, places.workspaces))
    project = places.project
    if not workspaces:
        project = Project(project.root, home=project.home)
    elif {*workspace_folders(project.root, project.home)}.isdisjoint(workspaces):
        # Anybody's settings can name a workspace that is trusted. There only its own count.
        project = places_around(workspaces[0]).project
    return replace(places, project=project, workspaces=workspaces)


def _personal_settings(home: Home) -> Settings:
    if not reader.is_file(path := home.store / SETTINGS_FILE):
        return Settings()
    table = Table(read_toml(path), path)
    settings = merge_tables([table])
    if key := next((key for key in table.values if key not in _PERSONAL_KEYS), None):
        hint = f"Move it to a project. Your own settings are: {', '.join(_PERSONAL_KEYS)}."
        message = f"'{key}' is a project's setting"
        raise SkillOverlayError(error("settings.invalid", message, path, table.line_of(key), hint))
    return settings


def _as_warnings(problem: SkillOverlayError) -> list[Diagnostic]:
    return [replace(each, severity="warning") for each in problem.diagnostics]
