"""Check a file that lies beside a `SKILL.md`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.invisible import check_invisible
from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.validate import check_conflicts

_SAMPLES = re.compile(
    r"(?:^|/)(?:assets|examples?|expected\w*|fixtures|samples?|templates?|tests?)/"
)
_MARKERS = (re.compile(r"^<{7}(?!<)", re.MULTILINE), re.compile(r"^>{7}(?!>)", re.MULTILINE))


def is_markdown(name: str) -> bool:
    return name.lower().endswith((".md", ".markdown", ".mdx"))


def is_sample(name: str) -> bool:
    """Whether the file, by its path in the skill, is material to work with and not to follow."""
    return bool(_SAMPLES.search(name))


def check_side_file(name: str, text: str) -> Iterator[Diagnostic]:
    """Report what a merge left behind, and what a reader cannot see."""
    yield from check_invisible(text)
    if "<<<<<<<" in text and all(marker.search(text) for marker in _MARKERS):
        lines = split_lines(text)
        kinds = outline(lines).kinds if is_markdown(name) else [LineKind.TEXT] * len(lines)
        for found in check_conflicts(lines, kinds):
            yield replace(found, severity="warning") if is_sample(name) else found
