"""Fit one skill of a project to its host: its base, and its overlays' keys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hatch_skill_overlay.diagnostics import error
from hatch_skill_overlay.document.codex_policy import (
    MANUAL_KEY,
    is_manual,
)
from hatch_skill_overlay.document.fitting import HostChange, drops_cleanly
from hatch_skill_overlay.document.frontmatter import text_at
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.precedence import by_rank
from hatch_skill_overlay.sources.project.outputs import Outputs
from hatch_skill_overlay.sources.template.renderer import Rendered, Renderer


def fitted_base(base: Rendered, renderer: Renderer, outputs: Outputs) -> Rendered:
    if not drops_cleanly(base.text or "", renderer.project.fit):
        message = f"the keys that {renderer.host} does not get cannot be taken out of this YAML"
        hint = "Start a line with each key, indent all other lines, and spell out any alias."
        outputs.findings.append(error("host.keys", message, base.path, 1, hint))
        return base
    if fitted := renderer.fit(base.text or "", is_skill=True):
        outputs.host_changes += (HostChange(SKILL_FILE, words) for words in fitted.changes)
        return base.fitted(fitted)
    return base


def fitted_overlays(
    overlays: Sequence[Overlay], renderer: Renderer, outputs: Outputs
) -> list[Overlay]:
    """The overlays, less their changes to keys that the host does not get."""
    fit, kept = renderer.project.fit, []
    for overlay in overlays:
        keys = tuple(each for each in overlay.header.keys if not fit.drops(each.key))
        outputs.host_changes += (
            HostChange(SKILL_FILE, f"drops the key '{each.key}' of the {overlay.layer} overlay")
            for each in overlay.header.keys
            if each not in keys
        )
        is_same = keys == overlay.header.keys
        kept.append(
            overlay if is_same else replace(overlay, header=overlay.header._replace(keys=keys))
        )
    return kept


def is_manual_by_dropped_key(base: Rendered, overlays: Sequence[Overlay]) -> bool:
    """Whether the skill is manual-only. `base` and `overlays` still have all their keys."""
    values: dict[str, object] = {MANUAL_KEY: text_at(base.text or "", MANUAL_KEY)}
    keys = (each for overlay in by_rank(overlays) for each in overlay.header.keys)
    return is_manual(values | {each.key: each.value for each in keys})
