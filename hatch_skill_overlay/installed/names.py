"""Tell which installed skill a name on the command line means."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.skill_files import SkillSource
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import unknown_skill_error
from hatch_skill_overlay.installed.discover import find_installed, path_in, skills_folders
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.rendering import skills_called
from hatch_skill_overlay.project.templates import Renderer


def matching(name: str, skills: Sequence[InstalledSkill]) -> list[InstalledSkill]:
    """Return the skills that have this name, this qualified name or part of one, or this path."""
    if found := _matching_by_name(name, skills):
        return [skill for skill in found if not skill.is_nested] or found
    if (path := path_in(name)) is None:
        return [s for s in skills if name in (s.own_name, *(way.name for way in s.ways))]
    lying = [skill for skill in skills if skill.folder == real_path(path.parent) / path.name]
    path = real_path(path)
    return lying or [s for s in skills if path in (real_path(s.folder), s.source)]


def resolve(name: str, skills: Sequence[InstalledSkill]) -> InstalledSkill:
    """Return the one skill that the name means, and raise if there is none or there are several."""
    found = matching(name, skills)
    if not found:
        raise SkillOverlayError(unknown_skill_error(name, {skill.name for skill in skills}))
    if len(found) > 1:
        names = [skill.qualified_name for skill in found]
        choices = names if len(set(names)) == len(names) else [str(s.folder) for s in found]
        raise ambiguous_name(name, choices)
    return found[0]


def ambiguous_name(name: str, choices: Sequence[str]) -> SkillOverlayError:
    """Return the error for a name that could mean each of these skills."""
    message = f"{len(choices)} skills are called '{name}'"
    hint = f"Use one of these longer names: {', '.join(choices)}"
    return SkillOverlayError(error("skill.unknown", message, hint=hint))


def project_skills_meant(
    name: str, project: Project, installed: Sequence[InstalledSkill]
) -> list[SkillSource]:
    """Return the project's own skills of this name, unless an installed skill is meant."""
    namesakes = matching(name, installed)
    if "/" in name or (namesakes and project.is_just_home):
        return []
    own = skills_called(name, project.skills, Renderer(project, project.settings.host))
    # The project may be just an agent's folder, in which the command was run.
    folders = {skill.folder for skill in namesakes}
    return [] if own and real_path(own[0].folder) in folders else own


class InstalledIndex:
    """The skills and skills folders that were there when a command began."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self.owners = {folder.path: folder for folder in reversed(list(skills_folders(places)))}
        """Each skills folder by its real path. If several folders have one path, the first."""

    @cached_property
    def _skills(self) -> dict[Path, InstalledSkill]:
        """The installed skills, by the path of each one's main file."""
        return {skill.file: skill for skill in find_installed(self.places)}

    def as_found(self, skill: InstalledSkill) -> InstalledSkill:
        """Return the installed skill that lies at this skill's path, or else the skill itself."""
        return self._skills.get(skill.file, skill)


def _matching_by_name(name: str, skills: Sequence[InstalledSkill]) -> list[InstalledSkill]:
    """Return the skills that a name fits, narrowed by any qualifiers before a slash."""
    *qualifiers, last = name.split("/")
    if qualifiers and (exact := [skill for skill in skills if skill.qualified_name == name]):
        return exact[:1] if len({skill.workspace for skill in exact}) == len(exact) else exact
    named = [s for s in skills if last in (s.name, s.bare_name, *s.overlay_names)]
    # Several agents read one folder, so an agent's name stands for its own folder first.
    own = [s for s in named if set(qualifiers) <= {*s.qualified_name.split("/")[:2]}]
    return own or [
        skill
        for skill in named
        if set(qualifiers) <= {*skill.qualified_name.split("/")[:2], *(w.host for w in skill.ways)}
    ]
