"""Render a project's skills from Python, to test or evaluate them with their overlays in."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.context.settings import Permission, Table
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    diagnostics_of,
    has_errors,
    without_notes,
)
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.overlay.layers import Layer, parse_layers
from hatch_skill_overlay.project.project import Audience, load_project
from hatch_skill_overlay.project.rendering import render_project


@dataclass(frozen=True)
class RenderedSkill:
    """One finished skill: the `text` of its `SKILL.md`, and all its `files` by relative path."""

    name: str
    text: str
    files: Mapping[str, bytes] = field(repr=False)
    diagnostics: tuple[Diagnostic, ...]
    executables: frozenset[str] = field(default=frozenset(), repr=False)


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
    allow_commands: bool = False,
) -> RenderResult:
    """Render the skills of the project at `root`, as `build` would, and write nothing.

    `host`, `overlays`, `workspace` and `allow_commands` act as the flags of those names do. `home`
    is the folder in which personal overlays are looked for, and `variables` override the project's
    one by one. Problems in the project are returned as diagnostics; only an `overlays` that names
    no layers raises, with `ValueError`.
    """
    permission = Permission.GIVEN if allow_commands else None
    flags = {"host": host, "workspace": workspace and str(absolute_path(workspace))}
    return render_to_result(root, {**flags, "variables": variables}, overlays, home, permission)


def render_to_result(
    root: str | os.PathLike[str],
    settings: Mapping[str, object],
    overlays: str | None,
    home: str | os.PathLike[str] | None,
    permission: Permission | None,
    program_outputs: dict[str, str | SkillOverlayError] | None = None,
) -> RenderResult:
    """Render with these settings overridden, but for those that are `None`.

    Tests get no personal text unless they ask, and get a skill that failed with an empty text.
    Calls that share `program_outputs` run each command once.
    """
    is_for_tests = permission is Permission.HOSTED
    layers = None if overlays is None else parse_layers(overlays)
    overrides = {key: value for key, value in settings.items() if value is not None}
    try:
        project = load_project(absolute_path(root), Table(overrides, permission=permission))
        if program_outputs is not None:
            project = replace(project, program_outputs=program_outputs)
        if home is not None:
            project = replace(project, home=Home(absolute_path(home)))
        if is_for_tests and layers is None:
            layers = project.settings.overlays - {Layer.PERSONAL}
        # Snapshots are committed, so they hold only what a wheel would.
        rendering = render_project(
            project, Audience.YOU, layers=layers, target="wheel" if is_for_tests else None
        )
        skills = {
            skill.label: RenderedSkill(
                skill.label,
                skill.text,
                {file.path: file.read() for file in skill.files},
                without_notes(skill.diagnostics),
                # Windows makes up the bit from a file's suffix.
                frozenset(f.path for f in skill.files if f.mode & stat.S_IXUSR and os.name != "nt"),
            )
            for skill in rendering.skills
            if skill.merged or is_for_tests
        }
    except (SkillOverlayError, OSError) as problem:
        return RenderResult({}, diagnostics_of(problem, "read"))
    return RenderResult(skills, without_notes(rendering.diagnostics))
