"""The build plan: every finished skill, in memory. Checks, previews and writes all start here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    has_errors,
    short_path,
    unique,
)
from hatch_skill_overlay.overlay.layers import Layer, Layers, layers_from_environment
from hatch_skill_overlay.render.project import Project
from hatch_skill_overlay.render.skills import PlannedSkill, finish_skill, render_base
from hatch_skill_overlay.render.sources import SkillSource
from hatch_skill_overlay.render.templates import Renderer


class Audience(Enum):
    """Who will read an output decides which layers go in."""

    PERSON = auto()
    """Whoever runs the build: wheels, zips, `build`, `show` and `mkdocs serve`."""
    SHARED = auto()
    """Others: files to commit, and a built site."""
    SDIST = auto()
    """Others, and no flag can add personal text."""


@dataclass(frozen=True)
class Summary:
    """All that a build reports of a skill."""

    name: str
    own_name: str
    """The name in its frontmatter."""
    holds_personal_text: bool
    notices: Sequence[str]
    """What a build must say: which personal file went in, and what was overridden."""
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class Plan:
    project: Project
    host: str
    layers: Layers
    skills: tuple[PlannedSkill, ...]
    blind_spots: tuple[Diagnostic, ...] = ()

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        own = (each for skill in self.skills for each in skill.diagnostics)
        return unique([*self.blind_spots, *own])

    @property
    def failed(self) -> bool:
        return has_errors(self.diagnostics)

    @property
    def holds_personal_text(self) -> bool:
        return any(self.summary_of(skill).holds_personal_text for skill in self.skills)

    def notices(self) -> list[str]:
        return [line for skill in self.skills for line in self.summary_of(skill).notices]

    def summary_of(self, skill: PlannedSkill) -> Summary:
        root, merged = self.project.root, skill.merged
        is_personal = bool(merged and merged.holds(Layer.PERSONAL))
        notices = [
            f"{skill.name}: holds personal text from {short_path(overlay.path, root)}"
            for overlay in skill.overlays
            if overlay.layer is Layer.PERSONAL and is_personal
        ]
        notices += [f"{skill.name}: {o.describe(root)}" for o in merged.overrides] if merged else []
        own_name = skill.frontmatter.text("name") or skill.name
        return Summary(skill.name, own_name, is_personal, notices, skill.diagnostics)


def plan_skills(
    project: Project,
    audience: Audience,
    *,
    host: str | None = None,
    names: Collection[str] = (),
    layers: Layers | None = None,
    sources: Sequence[SkillSource] | None = None,
    render: Callable[[SkillSource, Renderer], PlannedSkill] = render_base,
) -> Plan:
    """Plan `sources`, by default all the project's skills, or only those among them in `names`."""
    if sources is None:
        sources = require_skills(project)
    layers = choose_layers(project, audience, layers)
    renderer = Renderer(project, host or project.settings.host)
    bases = [
        render(source, renderer)
        for source in sources
        if not names or not source.in_own_folder or source.folder.name in names
    ]
    if names:
        _require_names(names, sources, bases)
        bases = [skill for skill in bases if skill.name in names]
    skills = [finish_skill(skill, renderer, layers) for skill in bases]
    is_whole = not names and tuple(sources) == project.skills
    blind_spots = tuple(
        each for each in project.blind_spots if is_whole and each.id not in project.settings.ignore
    )
    return Plan(
        project, renderer.host, layers, tuple(_with_duplicates(skills, project)), blind_spots
    )


def choose_layers(project: Project, audience: Audience, requested: Layers | None) -> Layers:
    allowed = project.settings.overlays
    if audience is not Audience.SDIST:
        if requested is None:
            requested = layers_from_environment()
        if requested is not None:
            return requested
    return allowed if audience is Audience.PERSON else allowed - {Layer.PERSONAL}


def require_skills(project: Project) -> tuple[SkillSource, ...]:
    if project.skills:
        return project.skills
    folder = project.source if project.settings.source else project.root
    message = "there is no SKILL.md.tmpl or SKILL.md below this folder"
    if not folder.exists():
        message = "the source folder does not exist"
    hint = (
        "Start a skill with 'skill-overlay new NAME', or name its folder in the 'source' setting."
    )
    raise SkillOverlayError(error("source.empty", message, folder, hint=hint))


def _require_names(
    names: Collection[str], sources: Sequence[SkillSource], bases: Sequence[PlannedSkill]
) -> None:
    known = {skill.name for skill in bases}
    known |= {source.folder.name for source in sources if source.in_own_folder}
    if unknown := [name for name in names if name not in known]:
        raise SkillOverlayError(*(unknown_skill(name, known) for name in unknown))


def unknown_skill(name: str, known: Collection[str]) -> Diagnostic:
    listed = ", ".join(sorted(known)[:12]) + (", ..." if len(known) > 12 else "")
    hint = did_you_mean(name, known) + (f"The skills are: {listed}" if known else "There are none.")
    return error("skill.unknown", f"there is no skill '{name}'", hint=hint)


def _with_duplicates(skills: Sequence[PlannedSkill], project: Project) -> Iterator[PlannedSkill]:
    by_folder: dict[str, PlannedSkill] = {}
    by_name: dict[str, PlannedSkill] = {}
    for skill in skills:
        name = skill.frontmatter.text("name") or skill.name
        namesake = by_name.setdefault(name, skill)
        if namesake is skill:
            name = skill.name
            namesake = by_folder.setdefault(name.casefold(), skill)
        if namesake is not skill:
            path, line = skill.base.origin(skill.frontmatter.key_lines.get("name", 1))
            other = short_path(namesake.source.file, project.root)
            hint = "Rename one of them, folder and frontmatter: skills of one name hide each other."
            found = error("name.duplicate", f"{other} is called '{name}' too", path, line, hint)
            skill = replace(skill, diagnostics=(*skill.diagnostics, found))
        yield skill
