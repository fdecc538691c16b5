"""Check a workspace's `X.yaml` files, and load no YAML parser if there are none."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.pins.search import wrapper_files

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.lint import CheckedWrapper


def check_workspace_wrappers(places: Places) -> list[CheckedWrapper]:
    """Check each `X.yaml` in the project and its workspaces against the skill that it wraps."""
    if not (files := wrapper_files(places)):
        return []
    from hatch_skill_overlay.pins.lint import check_wrapper_files

    return check_wrapper_files(files, places)
