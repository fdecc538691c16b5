"""The pin, drift and grant of each `X.yaml`, for the index and for the wrapped skill's page."""

from __future__ import annotations

from hatch_skill_overlay.mkdocs.view import GrantView, Paths
from hatch_skill_overlay.pins.lint import Governed, PinState

_KINDS = {PinState.PINNED: "workspace", PinState.UNVERIFIED: "error"}


def grant_of(governed: Governed, paths: Paths) -> GrantView:
    wrapper, borrowed, drift = governed.wrapper, governed.borrowed, governed.drift
    return GrantView(
        wrapper.name,
        wrapper.path,
        borrowed.file if borrowed else None,
        wrapper.pin.short if wrapper.pin else "",
        governed.state,
        _KINDS.get(governed.state, "warning"),
        wrapper.runner.scopes,
        wrapper.runner.tools,
        # Hints name local paths, and a diff may hold personal text.
        governed.diagnostics if paths.is_local else (),
        drift.diff if drift and paths.is_local else "",
        tuple(f"{label} {text}" for label, text in wrapper.decisions),
    )
