"""The home folder and the workspaces that a command sees from the folder it runs in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.agents import AGENTS, Home
from hatch_skill_overlay.context.overlay_lookup import Lookup, workspace_folders
from hatch_skill_overlay.context.project import Project, find_root, load_project
from hatch_skill_overlay.context.settings import Table
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.overlay.layers import LayerChoice


@dataclass(frozen=True)
class Places:
    project: Project
    workspaces: tuple[Path, ...]
    """The folders whose agents' folders are searched for skills, nearest first."""
    diagnostics: tuple[Diagnostic, ...] = ()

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
        names = [name for a in AGENTS if a.host == host for name in a.project_folders[:1]]
        folders = self.project.lookup.workspaces
        used = (each for each in folders if any(reader.is_dir(each / name) for name in names))
        return next(used, self.usual_workspace)

    def lookup_for(self, workspace: Path | None) -> Lookup:
        """Where to look for the overlays of a skill of this workspace, or of the home folder.

        A workspace's skill gets the same overlay from whichever subfolder a command runs in.
        """
        if self.project.settings.workspace:
            return self.project.lookup
        if workspace is None:
            return Lookup(self.project.root, self.workspaces, self.home)
        return Lookup(workspace, workspace_folders(workspace, self.home), self.home)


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
        found = tuple(replace(each, severity="warning") for each in problem.diagnostics)
        return _places(here, Project(root), found)


def _places(here: Path, project: Project, diagnostics: tuple[Diagnostic, ...]) -> Places:
    around = [
        *workspace_folders(here, project.home),
        *workspace_folders(project.root, project.home),
    ]
    return Places(project, tuple(dict.fromkeys([*around, *project.lookup.workspaces])), diagnostics)
