"""Carry a user's edit over an upgrade: a three-way merge of text that refuses when unsure."""

from hatch_skill_overlay.installed.merge.diff import changed_lines, line_origins
from hatch_skill_overlay.installed.merge.outcome import Clash, Outcome, Status
from hatch_skill_overlay.installed.merge.replay import merge_edit, replay_edit

__all__ = [
    "Clash",
    "Outcome",
    "Status",
    "changed_lines",
    "line_origins",
    "merge_edit",
    "replay_edit",
]
