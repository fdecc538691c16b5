"""Find the heading that a `before:` or `after:` line names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, did_you_mean, warning
from hatch_skill_overlay.document.markdown import Heading
from hatch_skill_overlay.overlay.parse import Anchor, fold

_ORNAMENT = re.compile(r"^\W+")


def find_heading(anchor: Anchor, headings: Sequence[Heading], path: Path) -> Heading | Diagnostic:
    """The one heading that is meant, or a warning for the overlay at `path`."""
    target = _comparable(anchor.target.strip("'\""))
    # `Phase 1` is the start of `Phase 1: Root cause`, but not of `Phase 10` or `Phase 1.5`.
    start = re.compile(re.escape(target) + r"(?!\w|[.-]\w)")
    titles = [(heading, _comparable(heading.title)) for heading in headings if target]
    matches = [heading for heading, title in titles if title == target] or [
        heading for heading, title in titles if start.match(title)
    ]
    if len(matches) == 1:
        return matches[0]
    outcome = "so this text goes to the usual place"
    if matches:
        message = f"'{anchor.target}' matches {len(matches)} headings, {outcome}"
        hint = "Name just one of them: " + ", ".join(f"'{each.title}'" for each in matches[:5])
        return warning("overlay.anchor-ambiguous", message, path, anchor.line, hint)
    message = f"the skill has no heading '{anchor.target}', {outcome}"
    guess = did_you_mean(anchor.target, [heading.title for heading in headings])
    hint = f"{guess}Name a heading of the skill, or remove the line."
    return warning("overlay.anchor-missing", message, path, anchor.line, hint)


def _comparable(title: str) -> str:
    return _ORNAMENT.sub("", fold(title))
