"""Follow the section that an anchor once matched, through renumbering, renaming and moves."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, did_you_mean, error, note, warning
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import Heading, Outline, outline
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.validate import is_markdown
from hatch_skill_overlay.overlay.parse import Anchor, Overlay, fold

# PART: Find the heading that an anchor names.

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


Earlier = Mapping[Anchor, str]
"""For an anchor that is older than the base, the text in which it first matched."""

Others = Mapping[str, str]
"""The files into which upstream may have moved a section, each with its text."""

_ALIKE, _LEAD = 0.55, 0.1
_FOLLOWED = "overlay.anchor-followed"
_UNPLACED = "so the agent cannot tell where this text belongs"


class AnchorSearch(NamedTuple):
    path: str
    line: int
    target: str
    is_found: bool


class Located(NamedTuple):
    heading: Heading | None
    said: Diagnostic | None = None
    file: str = ""
    """The file that has the heading, unless that is `SKILL.md`."""


class Sections:
    """A text, for comparing its sections with those of another."""

    def __init__(
        self, lines: Sequence[str], structure: Outline | None = None, others: Others | None = None
    ) -> None:
        self.lines, self._others = lines, others or {}
        self.outline = structure or outline(lines, body_start(lines))
        self.headings = self.outline.headings

    @cached_property
    def others(self) -> dict[str, Sections]:
        return {name: Sections(split_lines(text)) for name, text in self._others.items()}

    @cached_property
    def names(self) -> list[str]:
        return [without_number(heading.title) for heading in self.headings]

    def text_under(self, heading: Heading) -> list[str]:
        """The section's text, however it is wrapped."""
        return "".join(self.lines[heading.stop : self.outline.section_end(heading)]).split()

    def words_under(self, heading: Heading) -> set[str]:
        return _words(" ".join(self.text_under(heading)))


def files_named_in(text: str, names: Iterable[str]) -> list[str]:
    """The Markdown files to which the text sends the agent."""
    named = (name for name in sorted(names) if is_markdown(name) and name in text)
    return [name for name in named if re.search(rf"(?<![\w.-]){re.escape(name)}(?!\.?\w)", text)]


def locate(
    anchor: Anchor, now: Sections, earlier: Earlier, path: Path, outcome: str = USUAL_PLACE
) -> Located:
    """The anchor's heading if it has one, and what there is to say about that.

    An anchor that cuts gets a heading only by all of its words, or by its unchanged text.
    """
    then = Sections(split_lines(earlier.get(anchor, "")))
    was = matches[0] if len(matches := headings_for(anchor, then.headings)) == 1 else None
    if was and _is_vague(anchor, was):
        return _vague(anchor, was, then, path)
    named = find_heading(anchor, now.headings, path, outcome)
    plain = Located(named) if isinstance(named, Heading) else Located(None, named)
    successor = was and _successor(was, then, now)
    search = named_headings if was or anchor.cuts else matching_headings
    is_here = successor or search(anchor.target, now.headings)
    if not is_here and (moved := _moved(anchor, was, then, now, path)):
        return moved
    if was is None:
        text = next(
            (t for t in (now, *now.others.values()) if headings_for(anchor, t.headings)), now
        )
        is_one = len(matches := headings_for(anchor, text.headings)) == 1
        is_vague = is_one and _is_vague(anchor, matches[0])
        return _vague(anchor, matches[0], text, path) if is_vague else plain

    meant, heading = f"'{anchor.target}' meant '{was.title}'", successor or plain.heading
    # A bare number is no evidence that this is still the section to cut.
    is_same = (
        heading and heading.title == was.title and (without_number(was.title) or not anchor.cuts)
    )
    if not heading or (
        heading == named and (successor or is_same) and not _is_vague(anchor, heading)
    ):
        return plain
    if successor and (not anchor.cuts or then.text_under(was) == now.text_under(successor) != []):
        message = f"{meant}, and follows it to '{successor.title}'"
        hint = f"Name it as it is now: {_line_for(anchor, heading, now)}"
        return Located(heading, replace(note(_FOLLOWED, message, path, hint), line=anchor.line))
    if not successor and (name := without_number(heading.title)) and name in then.names:
        message = f"{meant}, which is gone, {outcome}"
        hint = "Name a heading of the skill, or remove the line."
        return Located(None, warning("overlay.anchor-missing", message, path, anchor.line, hint))
    message = f"{meant}; '{heading.title}' may be another section" + f", {outcome}" * anchor.cuts
    # Only an anchor that is written anew starts anew.
    target = f'"{heading.title}"' if fold(heading.title) == fold(anchor.target) else heading.title
    hint = f"If that is the right place, say so: <!-- {anchor.side}: {target} -->"
    said = warning("overlay.anchor-unsure", message, path, anchor.line, hint)
    return Located(None if anchor.cuts else heading, said)


def _is_vague(anchor: Anchor, heading: Heading) -> bool:
    return anchor.cuts and not named_headings(anchor.target, [heading])


def _vague(anchor: Anchor, heading: Heading, text: Sections, path: Path) -> Located:
    message = (
        f"'{anchor.side}:' must give the words of the heading '{heading.title}', "
        f"since an upgrade can make '{anchor.target}' match another section"
    )
    hint = f"If you mean that section, write: {_line_for(anchor, heading, text)}"
    return Located(None, error("overlay.anchor-vague", message, path, anchor.line, hint))


def _moved(
    anchor: Anchor, was: Heading | None, then: Sections, now: Sections, path: Path
) -> Located | None:
    """The one section in the skill's other files that has the heading's words."""
    words = without_number(was.title) if was and not anchor.cuts else anchor.target
    found = [(n, h) for n, text in now.others.items() for h in named_headings(words, text.headings)]
    if len(found) != 1:
        return None
    [(name, heading)] = found
    # A file that was there already may have had a section of that name all along.
    is_old = was and files_named_in("".join(then.lines), [name])
    if was and is_old and then.text_under(was) != now.others[name].text_under(heading):
        return None
    message = f"'{anchor.target}' follows the section '{heading.title}' into {name}"
    return Located(heading, replace(note(_FOLLOWED, message, path), line=anchor.line), name)


def locate_for(
    overlay: Overlay, anchor: Anchor, now: Sections, earlier: Earlier, outcome: str = USUAL_PLACE
) -> Located:
    """Like `locate`. An overlay for all skills does not expect each of them to have the heading."""
    outcome = "so nothing is removed" if anchor.side == "remove" else outcome
    found = locate(anchor, now, earlier, overlay.path, outcome)
    problem = found.said.id if found.said and overlay.is_for_all else None
    # In some skill, its words are the start of an unrelated heading.
    is_other = problem == "overlay.anchor-vague" and without_number(anchor.target)
    is_missing = is_other or problem == "overlay.anchor-missing"
    has_several = found.heading is None and namesakes_to_remove(overlay, anchor, now)
    return Located(None) if is_missing or has_several else found


def namesakes_to_remove(overlay: Overlay, anchor: Anchor, now: Sections) -> list[Heading]:
    """The headings that have just these words, if there are several.

    An overlay for all skills cannot name one for each skill, so its `remove:` takes them all.
    """
    is_wide = overlay.is_for_all and anchor.side == "remove"
    matches = named_headings(anchor.target, now.headings) if is_wide else []
    return matches if matches[1:] else []


def search_anchors(
    overlays: Iterable[Overlay], text: str, earlier: Earlier, others: Others | None = None
) -> list[AnchorSearch]:
    """Whether the skill has a heading for each anchor of the overlays for all skills."""
    anchors = [(o, anchor) for o in overlays if o.is_for_all for anchor in o.anchors]
    now = Sections(split_lines(text if anchors else ""), others=others)
    return [
        AnchorSearch(
            str(overlay.path),
            anchor.line,
            anchor.target,
            any(locate_for(overlay, anchor, now, earlier))
            or bool(namesakes_to_remove(overlay, anchor, now)),
        )
        for overlay, anchor in anchors
    ]


def lost_cuts(
    overlays: Iterable[Overlay], text: str, earlier: Earlier, others: Others
) -> Iterator[tuple[Overlay, Anchor]]:
    """Each `remove:` and `replace:` that has no section. One for all skills must have had one."""
    cuts = [(overlay, anchor) for overlay in overlays for anchor in overlay.anchors if anchor.cuts]
    now = Sections(split_lines(text if cuts else ""), others=others)
    for overlay, anchor in cuts:
        found = locate_for(overlay, anchor, now, earlier)
        if not (found.heading or namesakes_to_remove(overlay, anchor, now)):
            then = Sections(split_lines(earlier.get(anchor, "")))
            if found.said or named_headings(anchor.target, then.headings):
                yield overlay, anchor


def found_nowhere(searches: Iterable[AnchorSearch]) -> Iterator[Diagnostic]:
    """Warn of each anchor that none of these searches found."""
    outcomes: dict[tuple[str, int, str], bool] = {}
    for path, line, target, is_found in searches:
        outcomes[path, line, target] = is_found or outcomes.get((path, line, target), False)
    for path, line, target in (each for each, is_found in outcomes.items() if not is_found):
        message, hint = f"no skill has a heading '{target}'", "Name a heading, or remove the line."
        yield warning("overlay.anchor-missing", message, Path(path), line, hint)


def check_unplaced(
    overlay: Overlay, now: Sections, earlier: Earlier, is_followed: bool
) -> Iterator[Diagnostic]:
    """Warn of the lost anchors of an overlay that is not in the skill's file.

    An agent that reads it as it is written follows no anchor, unlike one whose hook tells it.
    """
    for anchor in overlay.anchors:
        heading, found, file = locate_for(overlay, anchor, now, earlier, _UNPLACED)
        if heading and found and found.severity == "note" and not (is_followed or file):
            message = (
                f"the section that '{anchor.target}' meant is now '{heading.title}', {_UNPLACED}"
            )
            found = warning(
                "overlay.anchor-missing", message, overlay.path, anchor.line, found.hint
            )
        if found:
            yield found


def _line_for(anchor: Anchor, heading: Heading, text: Sections) -> str:
    """The anchor that names this heading, without the number if the words are enough."""
    words = heading.title[-len(without_number(heading.title)) :]
    is_whole = words.count("(") == words.count(")")
    is_enough = is_whole and named_headings(words, text.headings) == [heading]
    is_enough = is_enough and headings_for(anchor._replace(target=words), text.headings) == [
        heading
    ]
    return f"<!-- {anchor.side}: {words if is_enough else heading.title} -->"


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
