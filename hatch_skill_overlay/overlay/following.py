"""Follow the section that an anchor once matched, through renumbering and renaming."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, note, warning
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import Heading, Outline, outline
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.overlay.anchors import (
    USUAL_PLACE,
    find_heading,
    matching_headings,
    without_number,
)
from hatch_skill_overlay.overlay.parse import Anchor, Overlay

Earlier = Mapping[Anchor, str]
"""For an anchor that is older than the base, the text in which it first matched."""

_ALIKE, _LEAD = 0.55, 0.1
_UNPLACED = "so the agent cannot tell where this text belongs"


class AnchorSearch(NamedTuple):
    path: str
    line: int
    target: str
    is_found: bool


class Sections:
    """A text, for comparing its sections with those of another."""

    def __init__(self, lines: Sequence[str], structure: Outline | None = None) -> None:
        self.lines = lines
        self.outline = structure or outline(lines, body_start(lines))
        self.headings = self.outline.headings

    @cached_property
    def names(self) -> list[str]:
        return [without_number(heading.title) for heading in self.headings]

    def words_under(self, heading: Heading) -> set[str]:
        return _words("".join(self.lines[heading.stop : self.outline.section_end(heading)]))


def locate(
    anchor: Anchor, now: Sections, earlier: Earlier, path: Path, outcome: str = USUAL_PLACE
) -> tuple[Heading | None, Diagnostic | None]:
    """The anchor's heading if it has one, and what there is to say about that."""
    named = find_heading(anchor, now.headings, path, outcome)
    plain = (named, None) if isinstance(named, Heading) else (None, named)
    then = Sections(split_lines(earlier.get(anchor, "")))
    if len(matches := matching_headings(anchor.target, then.headings)) != 1:
        return plain
    was, meant = matches[0], f"'{anchor.target}' meant '{matches[0].title}'"
    successor = _successor(was, then, now)
    if successor and successor != named:
        message = f"{meant}, and follows it to '{successor.title}'"
        said = note("overlay.anchor-followed", message, path, _rewrite(anchor, successor, now))
        return successor, replace(said, line=anchor.line)
    if successor or not isinstance(named, Heading) or named.title == was.title:
        return plain
    if (name := without_number(named.title)) and name in then.names:
        message = f"{meant}, which is gone, {outcome}"
        hint = "Name a heading of the skill, or remove the line."
        return None, warning("overlay.anchor-missing", message, path, anchor.line, hint)
    message = f"{meant}; it now matches '{named.title}', which may be another section"
    hint = f"If that is the right place, say so: <!-- {anchor.side}: {named.title} -->"
    return named, warning("overlay.anchor-unsure", message, path, anchor.line, hint)


def locate_for(
    overlay: Overlay, anchor: Anchor, now: Sections, earlier: Earlier, outcome: str = USUAL_PLACE
) -> tuple[Heading | None, Diagnostic | None]:
    """Like `locate`. An overlay for all skills does not expect each of them to have the heading."""
    outcome = "so nothing is removed" if anchor.side == "remove" else outcome
    heading, found = locate(anchor, now, earlier, overlay.path, outcome)
    is_missing = overlay.is_for_all and found and found.id == "overlay.anchor-missing"
    is_expected = is_missing or (heading is None and namesakes_to_remove(overlay, anchor, now))
    return heading, None if is_expected else found


def namesakes_to_remove(overlay: Overlay, anchor: Anchor, now: Sections) -> list[Heading]:
    """The headings that have just these words, but for an aside in brackets, if there are several.

    An overlay for all skills cannot name one for each skill, so its `remove:` takes them all.
    """
    is_wide = overlay.is_for_all and anchor.side == "remove"
    matches = matching_headings(anchor.target, now.headings) if is_wide else []
    titles = {without_number(re.sub(r" *\(.*\)$", "", each.title)) for each in matches}
    return matches if matches[1:] and len(titles) == 1 else []


def search_anchors(overlays: Iterable[Overlay], text: str, earlier: Earlier) -> list[AnchorSearch]:
    """Whether the text has a heading for each anchor of the overlays for all skills."""
    anchors = [(o.path, anchor) for o in overlays if o.is_for_all for anchor in o.anchors]
    now = Sections(split_lines(text if anchors else ""))
    searches = []
    for path, anchor in anchors:
        heading, found = locate(anchor, now, earlier, path)
        is_missing = heading is None and found is not None and found.id == "overlay.anchor-missing"
        searches.append(AnchorSearch(str(path), anchor.line, anchor.target, not is_missing))
    return searches


def found_nowhere(searches: Iterable[AnchorSearch]) -> Iterator[Diagnostic]:
    """Warn of each anchor that none of these searches found."""
    outcomes: dict[tuple[str, int, str], bool] = {}
    for path, line, target, is_found in searches:
        outcomes[path, line, target] = is_found or outcomes.get((path, line, target), False)
    for path, line, target in (each for each, is_found in outcomes.items() if not is_found):
        message, hint = f"no skill has a heading '{target}'", "Name a heading, or remove the line."
        yield warning("overlay.anchor-missing", message, Path(path), line, hint)


def check_unplaced(
    overlay: Overlay, lines: Sequence[str], earlier: Earlier, is_followed: bool
) -> Iterator[Diagnostic]:
    """Warn of the lost anchors of an overlay that is not in the skill's file.

    An agent that reads it as it is written follows no anchor, unlike one whose hook tells it.
    """
    now = Sections(lines)
    for anchor in overlay.anchors:
        heading, found = locate_for(overlay, anchor, now, earlier, _UNPLACED)
        if heading and found and found.severity == "note" and not is_followed:
            message = (
                f"the section that '{anchor.target}' meant is now '{heading.title}', {_UNPLACED}"
            )
            found = warning(
                "overlay.anchor-missing", message, overlay.path, anchor.line, found.hint
            )
        if found:
            yield found


def _rewrite(anchor: Anchor, heading: Heading, now: Sections) -> str:
    """A hint with the anchor as it would read now, without the number if that names one heading."""
    words = heading.title[-len(without_number(heading.title)) :]
    target = words if matching_headings(words, now.headings) == [heading] else heading.title
    return f"Name it as it is now: <!-- {anchor.side}: {target} -->"


def _successor(was: Heading, then: Sections, now: Sections) -> Heading | None:
    """The section that has the same words for a title, or else clearly the same text."""
    name, text = without_number(was.title), then.words_under(was)
    pairs = list(zip(now.headings, now.names, strict=True))
    namesakes = [heading for heading, each in pairs if each == name]
    if name and len(namesakes) == then.names.count(name) == 1:
        return namesakes[0]
    # A section that was there before under its own name is not this one.
    scores = {}
    for heading in namesakes or (each for each, own in pairs if own not in then.names):
        alike = _likeness(text, now.words_under(heading))
        titles = _likeness(_words(name), _words(without_number(heading.title)))
        scores[heading] = alike if namesakes else max(alike, (alike + titles) / 2 + _LEAD)
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    best, second = [*(scores[each] for each in ranked), 0, 0][:2]
    return ranked[0] if best >= _ALIKE and best - second >= _LEAD else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _likeness(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other) or 1)
