"""Fit finished skills to what claude.ai and the Skills API take, and say what that changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, note, warning
from hatch_skill_overlay.document.frontmatter import DISALLOWED_TOOLS
from hatch_skill_overlay.document.hosts import (
    MANUAL_KEY,
    HostSettings,
    can_drop_keys_safely,
    fit_text,
)
from hatch_skill_overlay.document.validate import UPLOAD
from hatch_skill_overlay.document.yaml_editor import with_frontmatter_value
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill

_ANGLES = str.maketrans("<>", "\u2039\u203a")
_LOSSES = {
    MANUAL_KEY: "the model may start the skill by itself",
    DISALLOWED_TOOLS: "the skill may use the tools that it forbids",
    "hooks": "the skill's hooks do not run",
}


def fit_for_upload(rendering: Rendering) -> tuple[Rendering, list[Diagnostic]]:
    """Return the rendering with frontmatters that an upload takes, and a report of each change."""
    fit = HostSettings(keep_keys=rendering.project.for_host(UPLOAD).fit.keep_keys)
    skills, found = [], list[Diagnostic]()
    for skill in rendering.skills:
        skills.append(fitted := _fitted(skill, fit))
        found += _report(skill, fitted.frontmatter.values)
    return replace(rendering, skills=tuple(skills)), found


def _fitted(skill: BuiltSkill, fit: HostSettings) -> BuiltSkill:
    """Return the skill as fitted. What cannot be changed safely stays, and gets a warning later."""
    text, description = skill.text, skill.frontmatter.text("description") or ""
    if can_drop_keys_safely(text, fit) and (without := fit_text(text, fit, is_skill=True)):
        text = without.text
    if (plain := description.translate(_ANGLES)) != description:
        with suppress(SkillOverlayError):
            text = with_frontmatter_value(text, skill.source.file, "description", plain)
    return skill.with_main_text(text)


def _report(skill: BuiltSkill, new: Mapping[str, object]) -> Iterator[Diagnostic]:
    old, path = skill.frontmatter.values, skill.source.file
    dropped = {**skill.dropped_keys, **{key: old[key] for key in old if key not in new}}
    if names := ", ".join(map(repr, dropped)):
        message = f"the zip leaves out {names}, which uploads do not accept in the frontmatter"
        yield note("upload.fitted", message, path)
    if old.get("description") != new.get("description"):
        message = "an upload rejects < and > in a description, so the zip has \u2039 and \u203a"
        yield warning("upload.fitted", message, path, hint="Reword the description without them.")
    for key, loss in _LOSSES.items():
        if dropped.get(key):
            hint = "If that is not safe, do not upload this zip, or put the rule in the text."
            yield warning(
                "upload.unguarded", f"the zip has no '{key}' key, so {loss}", path, hint=hint
            )
