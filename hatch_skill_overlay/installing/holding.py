"""The one rule that holds an upgrade back, for `update` and for a second `install`."""

from __future__ import annotations

from collections.abc import Iterator

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.installed.install_plan import Install
from hatch_skill_overlay.installing.forecast import Forecast

_REASONS = {
    "proposal": "your edit {} needs your word",
    "conflict": "your edit {} does not fit it",
    "anchor": "your '{}' has lost its section",
}


def reasons_to_hold(install: Install, outlook: Forecast, accepts: bool) -> Iterator[Diagnostic]:
    """An open decision, a section that an overlay no longer cuts, or new hooks or tools."""
    waiting = outlook.open_decisions(accepts)
    reasons = [_REASONS[each.kind].format(each.id) for each in waiting]
    reasons += (f"it newly {each}" for each in outlook.tools)
    if reasons:
        message = f"the new version of '{install.release.name}' is held back: {'; '.join(reasons)}"
        is_proposed = not outlook.tools and all(each.kind == "proposal" for each in waiting)
        hint = "To take it all the same, and settle any edit afterwards, add --force."
        hint = f"To take it with the proposal, add --accept.\n  {hint}" if is_proposed else hint
        yield error("update.held", message, install.skill.file, hint=hint)
