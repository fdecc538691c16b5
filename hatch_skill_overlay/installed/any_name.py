"""What a skill's name means on the command line: the project's skill, or else an installed one."""

from __future__ import annotations

from collections.abc import Sequence

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.installed.names import matching
from hatch_skill_overlay.sources.project.names import skills_called
from hatch_skill_overlay.sources.template.renderer import Renderer


def project_skills_meant(
    name: str, project: Project, installed: Sequence[InstalledSkill]
) -> list[SkillSource]:
    """The project's skills that the name means; none if it means an installed skill, or nothing."""
    namesakes = matching(name, installed)
    if "/" in name or (namesakes and project.is_just_home):
        return []
    own = skills_called(name, project.skills, Renderer(project, project.settings.host))
    # The project may be just an agent's folder, in which the command was run.
    folders = {skill.folder for skill in namesakes}
    return [] if own and real_path(own[0].folder) in folders else own
