"""The placeholder that authors write, and the comments that we write."""

from __future__ import annotations

import re

PLACEHOLDER = re.compile(r"<<USER_OVERLAY>>|\{\{ *USER_OVERLAY *\}\}")
PREFIX = "<!-- skill-overlay"
SLOT = f"{PREFIX}:slot -->"
PERSONAL_MARK = f"{PREFIX}:personal -->"
"""The mark of a skill that has personal changes outside any `begin` and `end` comments."""
OVERLAY_HEADING = "## User overlay (SKILL.local.md)"


def begin(layer: str) -> str:
    return f"{PREFIX}:begin {layer} -->"


def end(layer: str) -> str:
    return f"{PREFIX}:end {layer} -->"


def has_personal_mark(text: str) -> bool:
    return PERSONAL_MARK in text and PERSONAL_MARK in map(str.rstrip, text.splitlines())


def is_ours(line: str) -> bool:
    """Return whether the line is one of the comments that we write."""
    return line.lstrip().startswith(f"{PREFIX}:") and line.rstrip().endswith("-->")
