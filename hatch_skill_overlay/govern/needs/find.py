"""Gather the clues of all a skill's files into its needs."""

from __future__ import annotations

from collections.abc import Mapping

from hatch_skill_overlay.govern.needs.declared import declared_clues
from hatch_skill_overlay.govern.needs.model import Evidence, Findings, Need
from hatch_skill_overlay.skill.secrets import redact
from hatch_skill_overlay.text import split_lines


def find_needs(files: Mapping[str, str]) -> Findings:
    lines = split_lines(redact(files.get("SKILL.md", "")))
    return Findings(
        tuple(
            Need(c.scope, c.tool, Evidence("SKILL.md", c.line, c.reason, lines[c.line - 1].strip()))
            for c in declared_clues(lines)
        )
    )
