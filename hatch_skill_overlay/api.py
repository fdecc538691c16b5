"""Render a project's skills from Python, to test or evaluate them with their overlays in."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.settings import Table
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    has_errors,
    os_error,
    without_notes,
)
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, parse_layers
from hatch_skill_overlay.project.project import Audience, Project, load_project
from hatch_skill_overlay.project.rendering import render_project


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
    variables: Mapping[str, object] | None = None,
) -> RenderResult:
    """Render the skills of the project at `root`, as `build` would, and write nothing.

    `host`, `overlays` and `workspace` act as the flags of those names do. `home` is the folder in
    which personal overlays are looked for, and `variables` override the project's one by one.
    Problems in the project are returned as diagnostics; only an `overlays` that names no layers
    raises, with `ValueError`.
    """
    layers = None if overlays is None else parse_layers(overlays)
    flags = {"host": host, "workspace": workspace and str(absolute_path(workspace))}
    return _render(
        root, {**flags, "variables": variables}, home, lambda _: layers, broken_too=False
    )


def render_for_tests(
    root: Path,
    host: str | None,
    overlays: str | None,
    home: Path | None,
    variables: Mapping[str, object] | None,
) -> RenderResult:
    """For the pytest plugin: no personal text unless asked for, and a failed skill has no text."""
    chosen = None if overlays is None else parse_layers(overlays)

    def layers(project: Project) -> LayerChoice:
        return project.settings.overlays - {Layer.PERSONAL} if chosen is None else chosen

    return _render(root, {"host": host, "variables": variables}, home, layers, broken_too=True)


def _render(
    root: str | os.PathLike[str],
    settings: Mapping[str, object],
    home: str | os.PathLike[str] | None,
    layers: Callable[[Project], LayerChoice | None],
    broken_too: bool,
) -> RenderResult:
    overrides = {key: value for key, value in settings.items() if value is not None}
    try:
        project = load_project(absolute_path(root), Table(overrides))
        if home is not None:
            project = replace(project, home=Home(absolute_path(home)))
        plan = render_project(project, Audience.YOU, layers=layers(project))
        skills = {
            skill.label: RenderedSkill(
                skill.label,
                skill.merged.text if skill.merged else "",
                {file.path: file.read() for file in skill.files},
                without_notes(skill.diagnostics),
            )
            for skill in plan.skills
            if skill.merged or broken_too
        }
    except SkillOverlayError as problem:
        return RenderResult({}, problem.diagnostics)
    except OSError as problem:
        return RenderResult({}, (os_error(problem, "read"),))
    return RenderResult(skills, without_notes(plan.diagnostics))
