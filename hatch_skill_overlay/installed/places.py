"""The home folder and the workspaces that a command sees from the folder it runs in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.overlays import Lookup, workspace_folders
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

_PERSONAL_KEYS = ("skill-folders", "ignore")


@dataclass(frozen=True)
class Places:
    project: Project
    workspaces: tuple[Path, ...]
    """The folders whose agents' folders are searched for skills, nearest first."""
    diagnostics: tuple[Diagnostic, ...] = ()
    personal: Settings = field(default_factory=Settings)
    """The person's own settings, which hold wherever they are."""
    assumes_trust: bool = False
    """Whether the command trusts these workspaces, as `apply` does, or shows what that would do."""
    is_unasked: bool = False
    """Whether a hook runs, and not a command that the user gave."""
    originals: Callable[[InstalledSkill, Places], Mapping[str, bytes] | None] | None = None
    """Gives the files of a skill that was just upgraded, if they differ from its source's."""

    @property
    def home(self) -> Home:
        return self.project.home

    @property
    def layers(self) -> LayerChoice:
        return self.project.settings.overlays

    @property
    def usual_workspace(self) -> Path | None:
        """The project, or without one the repository. The home folder is never a workspace."""
        folders = self.project.lookup.workspaces
        return folders[0 if self.project.settings_files else -1] if folders else None

    def workspace_for(self, host: str) -> Path | None:
        """Where a workspace's new skill or overlay goes.

        That is the nearest folder that has the agent's skills folder, or else the usual one.
        """
        name = BY_HOST[host].new_in_project if host in BY_HOST else None
        folders = self.project.lookup.workspaces
        used = (each for each in folders if name and reader.is_dir(each / name))
        return next(used, self.usual_workspace)

    def lookup_for(self, workspace: Path | None) -> Lookup:
        """Where to look for the overlays of a skill of this workspace, or of the home folder.

        A workspace's skill gets the same overlay from whichever subfolder a command runs in.
        """
        if self.project.settings.workspace:
            return self.project.lookup
        if workspace is None:
            return self._lookup_for_home
        return Lookup(workspace, workspace_folders(workspace, self.home), self.home)

    def without_ignored(self, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
        return self.personal.without_ignored(self.project.settings.without_ignored(diagnostics))

    @cached_property
    def _lookup_for_home(self) -> Lookup:
        return Lookup(self.project.root, self.workspaces, self.home)

    def trusts(self, workspace: Path) -> bool:
        return self.assumes_trust or is_trusted(workspace, self.home)


def places_around(here: Path, *tables: Table) -> Places:
    """The places that a command sees from `here`.

    Installed skills need no project, so a fault in one is only worth a warning.
    """
    root = find_root(here) or here
    try:
        return _places(here, load_project(root, *tables), ())
    except SkillOverlayError as problem:
        if any(table.values for table in tables):
            raise
        return _places(here, Project(root), _as_warnings(problem))


def _places(here: Path, project: Project, diagnostics: tuple[Diagnostic, ...]) -> Places:
    around = [
        *workspace_folders(here, project.home),
        *workspace_folders(project.root, project.home),
    ]
    workspaces = tuple(dict.fromkeys([*around, *project.lookup.workspaces]))
    diagnostics += tuple(project.unheeded_skill_folders())
    try:
        return Places(project, workspaces, diagnostics, _personal_settings(project.home))
    except SkillOverlayError as problem:
        return Places(project, workspaces, (*diagnostics, *_as_warnings(problem)))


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


def _as_warnings(problem: SkillOverlayError) -> tuple[Diagnostic, ...]:
    return tuple(replace(each, severity="warning") for each in problem.diagnostics)


# PART: The workspaces that a person's commands see, and the part of them that a hook may act on.


def places_seen_from(here: Path, *tables: Table) -> Places:
    """The places around `here`. With no repository, a workspace that you trust marks the top."""
    places = places_around(here, *tables)
    if git_root(here) or not places.workspaces:
        return places
    above = [each for each in here.parents if is_trusted(each, places.home)][:1]
    return replace(places, workspaces=tuple(dict.fromkeys([*places.workspaces, *above])))


def trusted_part(places: Places, is_home_only: bool = False) -> Places:
    """The places without untrusted workspaces, whose settings could redirect a personal skill."""
    workspaces = () if is_home_only else tuple(filter(places.trusts, places.workspaces))
    project = places.project
    if not workspaces:
        project = Project(project.root, home=project.home)
    elif {*workspace_folders(project.root, project.home)}.isdisjoint(workspaces):
        # Anybody's settings can name a workspace that is trusted. There only its own count.
        project = places_around(workspaces[0]).project
    return replace(places, project=project, workspaces=workspaces)
