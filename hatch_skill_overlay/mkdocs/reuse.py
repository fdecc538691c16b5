"""Call the core so that it works out only the skills whose files have changed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from hatch_skill_overlay.context.audience import Audience, choose_layers
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.survey import Survey, plan_skills
from hatch_skill_overlay.mkdocs.memory import Memory
from hatch_skill_overlay.sources.project.rendering import Rendering, render_project, require_skills
from hatch_skill_overlay.targets.reuse import key_for


def searched(project: Project, memory: Memory, host: str | None = None) -> Project:
    """The project, or the host's part of it, with its skills found.

    A project keeps what it learns of folders, so it is used again only while no path comes or goes.
    """

    def search() -> Project:
        own = project.for_host(host) if host else project
        _ = own.skills and own.remarks
        return own

    # A host's part holds only for the very project that it was taken from.
    return memory.recall(("project", host), (memory.shape, project, host and id(project)), search)


def remembered_rendering(project: Project, memory: Memory, host: str) -> Rendering:
    """What `render_project` gives. All that skills know of each other is worked out anew."""
    require_skills(project)
    own = searched(project, memory, host)
    inputs = key_for(own, host, choose_layers(own, Audience.YOU, None))
    found = ((source, memory.find(("skill", host, source), inputs)) for source in own.skills)
    known = {source: skill for source, skill in found if skill}
    built = dict(known)
    # For a host that gets no skill at all, the project's own are passed, and left out there.
    sources = own.skills or project.skills
    rendering = render_project(own, Audience.YOU, host=host, sources=sources, built=built)
    for source in built.keys() - known.keys():
        skill = built[source]
        memory.keep(("skill", host, source), inputs, skill, skill.file_reads, skill.overlay_reads)
    return rendering


def remembered_survey(places: Places, memory: Memory) -> Survey:
    """What `survey` gives."""

    places = replace(places, assumes_trust=True)

    def planner(skill: InstalledSkill) -> SkillPlan:
        return memory.recall(
            ("plan", skill.file), (skill, places), partial(plan_skill, skill, places)
        )

    return plan_skills(places, (), planner).checked()
