"""Which folder `init` sets up, and whether skills are written there."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.disk.git import git_root

_NOT_THE_PROGRAM = ("test", "tests", "scripts", "node_modules", "venv")
_CODE = (
    *(".py", ".js", ".jsx", ".mjs", ".ts", ".tsx", ".vue", ".svelte", ".rb", ".php", ".ex", ".lua"),
    *(".c", ".cpp", ".cs", ".go", ".rs", ".zig", ".java", ".kt", ".scala", ".swift", ".dart"),
)


def project_at(places: Places) -> Project | None:
    """The project to set up: with no settings file the whole repository, never the home folder."""
    project = places.project
    if project.root not in places.workspaces or not project.lookup.workspaces:
        return None
    has_settings = project.settings_files or places.diagnostics
    return project if has_settings else replace(project, root=places.workspaces[-1])


def has_own_skills(project: Project) -> bool:
    """Whether skills are written in this project.

    A folder of downloads does not count, nor a project that only has a borrowed skill somewhere.
    """
    root = project.root
    if not (project.settings_files or git_root(root) or (root / "skills").is_dir()):
        return False
    return any(
        project.source != root
        or skill.is_template
        or skill.plugin
        or root in (skill.folder, skill.folder.parent)
        for skill in project.skills
    )


def is_skill_repo(project: Project) -> bool:
    """Whether the project is about its skills, and is no program with a skill or two beside it.

    It is if it has settings or templates for this tool, or more files in skills than elsewhere,
    where ten files that are no code count as one.
    """
    if not has_own_skills(project):
        return False
    if project.uses_tool or any(skill.is_template for skill in project.skills):
        return True
    folders, inside, outside = {skill.folder for skill in project.skills}, 0, 0.0
    for folder, subfolders, names in os.walk(project.root):
        subfolders[:] = [n for n in subfolders if n[0] != "." and n not in _NOT_THE_PROGRAM]
        if folders.isdisjoint([Path(folder), *Path(folder).parents]):
            # Every repository has a licence and some settings at its root.
            other = 0 if folder == str(project.root) else 0.1
            outside += sum(1 if name.endswith(_CODE) else other for name in names)
        else:
            inside += len(names)
    return inside > outside
