"""Carry a user's edit over an upgrade: merge what is certain, and propose the rest."""

from hatch_skill_overlay.edits.diff import changed_lines, line_origins
from hatch_skill_overlay.edits.merge import merge_edit, replay_edit
from hatch_skill_overlay.edits.outcome import Clash, Outcome, Status

__all__ = [
    "Clash",
    "Outcome",
    "Status",
    "changed_lines",
    "line_origins",
    "merge_edit",
    "replay_edit",
]
