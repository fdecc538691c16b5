"""Warn before text that looks private goes to other people."""

from __future__ import annotations

from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.git import ignored_paths
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.render.plan import Plan

_ID = "overlay.git-ignored"


def ignored_overlay_warnings(plan: Plan) -> list[Diagnostic]:
    """Warn of each workspace overlay that ships although git ignores it."""
    if plan.project.from_sdist or _ID in plan.project.settings.ignore:
        return []
    paths: list[Path] = [
        overlay.path
        for skill in plan.skills
        for overlay in skill.overlays
        if overlay.layer is Layer.WORKSPACE and overlay.sections
    ]
    message = "git ignores this workspace overlay, yet its text goes into what you ship"
    hint = "Commit it if it is the team's. If it is yours alone, make it a personal overlay."
    return [warning(_ID, message, path, hint=hint) for path in ignored_paths(paths)]
