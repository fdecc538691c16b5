"""Find the heading that an anchor names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, did_you_mean, warning
from hatch_skill_overlay.document.markdown import Heading
from hatch_skill_overlay.overlay.parse import Anchor, fold

USUAL_PLACE = "so this text goes to the usual place"

_ORNAMENT = re.compile(r"^\W+")
_NUMBER = re.compile(r"^(?:(?:\w+ )?\d+(?:[.-]\w+)*[a-z]?|\w+ [a-z](?=:))(?:\W+|$)")
_ASIDE = re.compile(r" *\([^()]*\)$")


def named_headings(target: str, headings: Sequence[Heading]) -> list[Heading]:
    """The headings of which the target gives every word, but for a number or a closing aside."""
    target = _comparable(target.strip("'\""))
    for has_aside in (False, True) if without_number(target) else (False,):
        titles = [(h, _ASIDE.sub("", h.title) if has_aside else h.title) for h in headings]
        for form in (_comparable, without_number) if target else ():
            if matches := [heading for heading, title in titles if form(title) == target]:
                return matches
    return []


def headings_for(anchor: Anchor, headings: Sequence[Heading]) -> list[Heading]:
    """The headings that the anchor may mean."""
    named = named_headings(anchor.target, headings) if anchor.cuts else []
    return named or matching_headings(anchor.target, headings)


def matching_headings(target: str, headings: Sequence[Heading]) -> list[Heading]:
    """The headings that have these words, or start with them; else the same without numbers."""
    target = _comparable(target.strip("'\""))
    # `Phase 1` is the start of `Phase 1: Root cause`, but not of `Phase 10` or `Phase 1.5`.
    start = re.compile(re.escape(target) + r"(?!\w|[.-]\w)")
    for form in (_comparable, without_number) if target else ():
        titles = [(heading, form(heading.title)) for heading in headings]
        exact = [heading for heading, title in titles if title == target]
        if matches := exact or [heading for heading, title in titles if start.match(title)]:
            return matches
    return []


def find_heading(
    anchor: Anchor, headings: Sequence[Heading], path: Path, outcome: str = USUAL_PLACE
) -> Heading | Diagnostic:
    """The one heading that is meant, or a warning for the overlay at `path`."""
    matches = headings_for(anchor, headings)
    if len(matches) == 1:
        return matches[0]
    if matches:
        message = f"'{anchor.target}' matches {len(matches)} headings, {outcome}"
        hint = "Name just one of them: " + ", ".join(f"'{each.title}'" for each in matches[:5])
        return warning("overlay.anchor-ambiguous", message, path, anchor.line, hint)
    message = f"the skill has no heading '{anchor.target}', {outcome}"
    guess = did_you_mean(anchor.target, [heading.title for heading in headings])
    hint = f"{guess}Name a heading of the skill, or remove the line."
    return warning("overlay.anchor-missing", message, path, anchor.line, hint)


def without_number(title: str) -> str:
    """A heading as it is compared, less a start such as `Step 6:` or `2.1`."""
    return _NUMBER.sub("", _comparable(title))


def _comparable(title: str) -> str:
    return _ORNAMENT.sub("", fold(title))
