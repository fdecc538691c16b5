"""Which folder `init` sets up, and whether skills are written there."""

from __future__ import annotations

from dataclasses import replace

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.disk.git import git_root


def project_at(places: Places) -> Project | None:
    """The project to set up: with no settings file the whole repository, never the home folder."""
    project = places.project
    if project.root not in places.workspaces or not project.lookup.workspaces:
        return None
    has_settings = project.settings_files or places.diagnostics
    return project if has_settings else replace(project, root=places.workspaces[-1])


def is_skill_repo(project: Project) -> bool:
    """Whether skills are written in this project.

    A folder of downloads does not count, nor a project that only has a borrowed skill somewhere.
    """
    root = project.root
    if not (project.settings_files or git_root(root) or (root / "skills").is_dir()):
        return False
    return any(
        project.source != root or skill.is_template or root in (skill.folder, skill.folder.parent)
        for skill in project.skills
    )
