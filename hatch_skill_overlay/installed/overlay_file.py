"""The overlay file in which a user's next change to a skill belongs."""

from __future__ import annotations

from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE, PROJECT_FOLDERS
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.overlay_lookup import is_overlay_at
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.reader import link_target
from hatch_skill_overlay.document.names import FOR_ALL, OVERLAY_FILE
from hatch_skill_overlay.installed.overlays import existing_overlay, is_installers, safest_place
from hatch_skill_overlay.overlay.layers import Layer


def overlay_to_edit(skill: InstalledSkill | None, layer: Layer, places: Places) -> Path:
    """The one that counts now, or a new one that no installer reaches. `None` is all skills."""
    if skill:
        existing, name = existing_overlay(skill, places, layer), skill.overlay_names[0]
    else:
        candidates = places.lookup_for(None).candidates(layer, [FOR_ALL], None)
        existing, name = next(filter(is_overlay_at, candidates), None), FOR_ALL
    if existing:
        return _unless_upstreams(existing, skill)
    if layer is Layer.PERSONAL:
        return places.home.safe_overlays / name / OVERLAY_FILE
    if (workspace := (skill and skill.workspace) or places.workspace_for(CLAUDE)) is None:
        message = "the home folder is never a workspace"
        raise SkillOverlayError(error("note.scope", message, hint="Use --scope personal."))
    if skill and skill.workspace:
        return safest_place(skill, places, layer)
    usual = (workspace / folder / name for folder in PROJECT_FOLDERS)
    return next(folder for folder in usual if not link_target(folder)) / OVERLAY_FILE


def _unless_upstreams(path: Path, skill: InstalledSkill | None) -> Path:
    if is_installers(path, skill):
        message = "this overlay really lies in a folder that belongs to the skill's installer"
        hint = "Move its text to a real file elsewhere, and remove this one."
        raise SkillOverlayError(error("note.link", message, path, hint=hint))
    return path
