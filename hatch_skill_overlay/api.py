"""Render a project's skills from Python, to test or evaluate them with their overlays in."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hatch_skill_overlay.agents import Home
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, has_errors, os_error
from hatch_skill_overlay.files import absolute_path
from hatch_skill_overlay.overlay.layers import parse_layers
from hatch_skill_overlay.render.plan import Audience, plan_skills
from hatch_skill_overlay.render.project import load_project
from hatch_skill_overlay.render.settings import Table


@dataclass(frozen=True)
class RenderedSkill:
    """One finished skill: the `text` of its `SKILL.md`, and all its `files` by relative path."""

    name: str
    text: str
    files: Mapping[str, bytes] = field(repr=False)
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class RenderResult:
    """The skills that could be rendered, by name, and every problem that was found."""

    skills: Mapping[str, RenderedSkill]
    diagnostics: tuple[Diagnostic, ...]

    @property
    def ok(self) -> bool:
        """Whether there is no error, so that a build would succeed."""
        return not has_errors(self.diagnostics)


def render_skills(
    root: str | os.PathLike[str] = ".",
    *,
    host: str | None = None,
    overlays: str | None = None,
    workspace: str | os.PathLike[str] | None = None,
    home: str | os.PathLike[str] | None = None,
) -> RenderResult:
    """Render the skills of the project at `root`, as `build` would, and write nothing.

    `host`, `overlays` and `workspace` act as the flags of those names do. `home` is the folder in
    which personal overlays are looked for. Problems in the project are returned as diagnostics;
    only an `overlays` that names no layers raises, with `ValueError`.
    """
    layers = None if overlays is None else parse_layers(overlays)
    flags = {"host": host, "workspace": workspace and str(absolute_path(workspace))}
    overrides = {key: value for key, value in flags.items() if value is not None}
    try:
        project = load_project(absolute_path(root), Table(overrides))
        if home is not None:
            project = replace(project, home=Home.at(absolute_path(home)))
        plan = plan_skills(project, Audience.PERSON, layers=layers)
        skills = {
            skill.name: RenderedSkill(
                skill.name,
                skill.merged.text,
                {file.path: file.read() for file in skill.files},
                skill.diagnostics,
            )
            for skill in plan.skills
            if skill.merged
        }
    except SkillOverlayError as problem:
        return RenderResult({}, problem.diagnostics)
    except OSError as problem:
        return RenderResult({}, (os_error(problem, "read"),))
    return RenderResult(skills, plan.diagnostics)
