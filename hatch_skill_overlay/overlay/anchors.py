"""Find the section that an anchor names, and follow it through renumbering, renaming and moves."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, did_you_mean, error, note, warning
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import Heading, Outline, outline
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.validate import is_markdown
from hatch_skill_overlay.overlay.parse import Anchor, Overlay, fold

Earlier = Mapping[Anchor, str]
"""For each anchor that is older than the base, the text in which it first matched."""
Others = Mapping[str, str]
"""The files into which upstream may have moved a section, each with its text."""

_ORNAMENT = re.compile(r"^\W+")
_NUMBER = re.compile(r"^(?:(?:\w+ )?\d+(?:[.-]\w+)*[a-z]?|\w+ [a-z](?=:))(?:\W+|$)")
_CLOSING_REMARK = re.compile(r" *\([^()]*\)$")
_ALIKE, _CLEAR_LEAD = 0.55, 0.1
_USUAL_PLACE = "so your text goes to the default place for overlays"
_UNPLACED = "so the agent may put your text in the wrong place"
_NAME_A_HEADING = "Write one of the skill's headings in this comment, or remove the comment."


class AnchorSearch(NamedTuple):
    """Whether one skill has the heading for an anchor of an overlay for all skills."""

    path: str
    line: int
    target: str
    is_found: bool


class Located(NamedTuple):
    """The heading that an anchor means, if there is one, and what to tell the user."""

    heading: Heading | None
    diagnostic: Diagnostic | None = None
    file: str = ""
    """The file that has the heading, unless that is `SKILL.md`."""
    is_absent: bool = False
    """Whether the skill has no such section at all, as opposed to an uncertain one."""
    namesakes: Sequence[Heading] = ()
    """The several headings with the same words, which a `remove:` for all skills takes."""

    @property
    def headings(self) -> Sequence[Heading]:
        return [self.heading] if self.heading else self.namesakes


class Sections:
    """A text with its headings, and the other files into which its sections may have moved."""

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
        return [_without_number(heading.title) for heading in self.headings]

    def words_under(self, heading: Heading) -> list[str]:
        """Return the words of the heading's section, with those of its subsections."""
        return "".join(self.lines[heading.stop : self.outline.section_end(heading)]).split()


def headings_for(anchor: Anchor, headings: Sequence[Heading]) -> list[Heading]:
    """Return the headings that the anchor may mean."""
    named = _named_in_full(anchor.target, headings) if anchor.cuts else []
    return named or _named_by_start(anchor.target, headings)


def files_named_in(text: str, names: Iterable[str]) -> list[str]:
    """Return the Markdown files among `names` whose paths the text mentions."""
    named = (name for name in sorted(names) if is_markdown(name) and name in text)
    return [name for name in named if re.search(rf"(?<![\w.-]){re.escape(name)}(?!\.?\w)", text)]


def locate(
    anchor: Anchor, now: Sections, earlier: Earlier, path: Path, outcome: str = _USUAL_PLACE
) -> Located:
    """Find the heading for an anchor of the overlay at `path`. `outcome` ends a warning.

    An anchor that cuts gets a heading only by all of its words, or by its unchanged text.
    """
    then = Sections(split_lines(earlier.get(anchor, "")))
    was = matches[0] if len(matches := headings_for(anchor, then.headings)) == 1 else None
    if was and _is_vague(anchor, was):
        return _vague_error(anchor, was, then, path)
    successor = _successor(was, then, now) if was else None
    search = _named_in_full if was or anchor.cuts else _named_by_start
    is_here = successor or search(anchor.target, now.headings)
    if not is_here and (moved := _locate_in_other_file(anchor, was, then, now, path)):
        return moved

    by_words = _locate_by_words(anchor, now, path, outcome)
    if was is None:
        for text in (now, *now.others.values()):
            if matches := headings_for(anchor, text.headings):
                is_vague = len(matches) == 1 and _is_vague(anchor, matches[0])
                return _vague_error(anchor, matches[0], text, path) if is_vague else by_words
        return by_words
    if (heading := successor or by_words.heading) is None:
        return by_words
    # A bare number is no evidence that this is still the section to cut.
    is_same = heading.title == was.title and (_without_number(was.title) or not anchor.cuts)
    if heading == by_words.heading and (successor or is_same) and not _is_vague(anchor, heading):
        return by_words

    meant = f"'{anchor.target}' used to match the section '{was.title}'"
    if successor and (not anchor.cuts or then.words_under(was) == now.words_under(heading) != []):
        hint = f"To use the section's new name, write: {_anchor_line(anchor, heading, now)}"
        message = f"{meant}, which is now '{heading.title}', so your text moved with it"
        return Located(heading, _followed_note(message, path, anchor, hint))
    if not successor and (name := _without_number(heading.title)) and name in then.names:
        return _heading_not_found(f"{meant}, which is gone, {outcome}", path, anchor)
    message = f"{meant}, but now matches '{heading.title}', which may be another section"
    message += f", {outcome}" if anchor.cuts else ""
    # Only an anchor that is written differently forgets what it first matched.
    target = f'"{heading.title}"' if fold(heading.title) == fold(anchor.target) else heading.title
    hint = f"If that is the right place, write: <!-- {anchor.side}: {target} -->"
    unsure = warning("overlay.anchor-unsure", message, path, anchor.line, hint)
    return Located(None if anchor.cuts else heading, unsure)


def locate_for(
    overlay: Overlay, anchor: Anchor, now: Sections, earlier: Earlier, outcome: str = _USUAL_PLACE
) -> Located:
    """Find an anchor's heading, with no warning if an `_all` overlay's heading is just absent.

    Such an overlay cannot choose among equal headings for each skill, so its `remove:` takes them
    all.
    """
    is_removal = anchor.side == "remove"
    outcome = "so nothing is removed" if is_removal else outcome
    found = locate(anchor, now, earlier, overlay.path, outcome)
    if found.heading or not overlay.is_for_all:
        return found
    if is_removal and len(namesakes := _named_in_full(anchor.target, now.headings)) > 1:
        return Located(None, namesakes=namesakes)
    return Located(None) if found.is_absent else found


def search_anchors(
    overlays: Iterable[Overlay], text: str, earlier: Earlier, others: Others | None = None
) -> list[AnchorSearch]:
    """Return for each anchor of the `_all` overlays whether this skill has its heading."""
    anchors = [(each, anchor) for each in overlays if each.is_for_all for anchor in each.anchors]
    now, searches = Sections(split_lines(text if anchors else ""), others=others), []
    for overlay, anchor in anchors:
        found = locate_for(overlay, anchor, now, earlier)
        is_found = bool(found.headings or found.diagnostic)
        searches.append(AnchorSearch(str(overlay.path), anchor.line, anchor.target, is_found))
    return searches


def unmatched_anchor_warnings(searches: Iterable[AnchorSearch]) -> Iterator[Diagnostic]:
    """Warn of each anchor that none of the searches found."""
    outcomes = dict.fromkeys(map(AnchorSearch._make, searches))  # A cache gives lists.
    for path, line, target, _ in outcomes:
        if (path, line, target, True) not in outcomes:
            message = f"no skill has a heading '{target}'"
            hint = "Correct the heading in this comment, or remove the comment."
            yield warning("overlay.anchor-missing", message, Path(path), line, hint)


def lost_cuts(
    overlays: Iterable[Overlay], text: str, earlier: Earlier, others: Others
) -> Iterator[tuple[Overlay, Anchor]]:
    """Yield each `remove:` and `replace:` anchor whose section is not found in the skill.

    An anchor of an overlay for all skills counts only if it once matched this skill, or is in
    doubt.
    """
    cuts = [(overlay, anchor) for overlay in overlays for anchor in overlay.anchors if anchor.cuts]
    now = Sections(split_lines(text if cuts else ""), others=others)
    for overlay, anchor in cuts:
        if not (found := locate_for(overlay, anchor, now, earlier)).headings:
            then = Sections(split_lines(earlier.get(anchor, "")))
            if found.diagnostic or _named_in_full(anchor.target, then.headings):
                yield overlay, anchor


def check_anchors_outside_file(
    overlay: Overlay, now: Sections, earlier: Earlier, is_followed: bool
) -> Iterator[Diagnostic]:
    """Warn of the lost anchors of an overlay that is not in the skill's file.

    An agent that reads the overlay itself cannot follow a renamed section. With `is_followed`, a
    hook tells it the new name.
    """
    for anchor in overlay.anchors:
        found = locate_for(overlay, anchor, now, earlier, _UNPLACED)
        if not (said := found.diagnostic):
            continue
        if found.heading and said.severity == "note" and not (is_followed or found.file):
            title = found.heading.title
            message = f"the section '{anchor.target}' was renamed to '{title}', {_UNPLACED}"
            said = warning("overlay.anchor-missing", message, overlay.path, anchor.line, said.hint)
        yield said


def _locate_by_words(anchor: Anchor, text: Sections, path: Path, outcome: str) -> Located:
    """Find the one heading that the anchor's words match, whatever they matched before."""
    matches = headings_for(anchor, text.headings)
    if len(matches) == 1:
        return Located(matches[0])
    if matches:
        message = f"'{anchor.target}' matches {len(matches)} headings, {outcome}"
        hint = "Write one of these full headings: " + ", ".join(
            f"'{each.title}'" for each in matches[:5]
        )
        return Located(None, warning("overlay.anchor-ambiguous", message, path, anchor.line, hint))
    guess = did_you_mean(anchor.target, [heading.title for heading in text.headings])
    return _heading_not_found(
        f"the skill has no heading '{anchor.target}', {outcome}", path, anchor, guess
    )


def _locate_in_other_file(
    anchor: Anchor, was: Heading | None, then: Sections, now: Sections, path: Path
) -> Located | None:
    """Find the one section in the skill's other files that has the heading's words."""
    words = _without_number(was.title) if was and not anchor.cuts else anchor.target
    found = [(n, h) for n, text in now.others.items() for h in _named_in_full(words, text.headings)]
    if len(found) != 1:
        return None
    [(name, heading)] = found
    # A file that was there already may have had a section of that name all along.
    is_old = files_named_in("".join(then.lines), [name])
    if was and is_old and then.words_under(was) != now.others[name].words_under(heading):
        return None
    message = f"the section '{heading.title}' has moved to {name}, so your change is made there"
    return Located(heading, _followed_note(message, path, anchor), name)


def _successor(was: Heading, then: Sections, now: Sections) -> Heading | None:
    """Return the heading that `was` has become: one with the same title, or clearly its text."""
    name, text = _without_number(was.title), " ".join(then.words_under(was))
    names = dict(zip(now.headings, now.names, strict=True))
    namesakes = [heading for heading in names if names[heading] == name]
    if name and len(namesakes) == then.names.count(name) == 1:
        return namesakes[0]
    scores = {}
    # A section that was there before under its own name is not this one.
    for heading in namesakes or (each for each in names if names[each] not in then.names):
        by_text = _share_of_common_words(text, " ".join(now.words_under(heading)))
        with_title = (by_text + _share_of_common_words(name, names[heading])) / 2 + _CLEAR_LEAD
        scores[heading] = by_text if namesakes else max(by_text, with_title)
    best, second = sorted([0, 0, *scores.values()], reverse=True)[:2]
    is_clear = best >= _ALIKE and best - second >= _CLEAR_LEAD
    return max(scores, key=scores.__getitem__) if is_clear else None


def _share_of_common_words(text: str, other: str) -> float:
    words, other_words = (set(re.findall(r"\w+", each.casefold())) for each in (text, other))
    return 2 * len(words & other_words) / (len(words) + len(other_words) or 1)


def _heading_not_found(message: str, path: Path, anchor: Anchor, guess: str = "") -> Located:
    found = warning("overlay.anchor-missing", message, path, anchor.line, guess + _NAME_A_HEADING)
    return Located(None, found, is_absent=True)


def _followed_note(message: str, path: Path, anchor: Anchor, hint: str | None = None) -> Diagnostic:
    """Return the note that an anchor has followed its renamed or moved section."""
    return replace(note("overlay.anchor-followed", message, path, hint), line=anchor.line)


def _is_vague(anchor: Anchor, heading: Heading) -> bool:
    """Tell whether a `remove:` or `replace:` names only a part of the heading's title."""
    return anchor.cuts and not _named_in_full(anchor.target, [heading])


def _vague_error(anchor: Anchor, heading: Heading, text: Sections, path: Path) -> Located:
    """Return the error for a `remove:` or `replace:` that names only a part of a title."""
    message = (
        f"'{anchor.side}:' must give the words of the heading '{heading.title}', "
        f"since an upgrade can make '{anchor.target}' match another section"
    )
    hint = f"If you mean that section, write: {_anchor_line(anchor, heading, text)}"
    found = error("overlay.anchor-vague", message, path, anchor.line, hint)
    # Words, unlike a bare number, may just be the start of an unrelated heading.
    return Located(None, found, is_absent=bool(_without_number(anchor.target)))


def _anchor_line(anchor: Anchor, heading: Heading, text: Sections) -> str:
    """Return the comment that names the heading, without its number if the words are enough."""
    words = heading.title[-len(_without_number(heading.title)) :]
    is_enough = (
        words.count("(") == words.count(")")
        and _named_in_full(words, text.headings) == [heading]
        and headings_for(anchor._replace(target=words), text.headings) == [heading]
    )
    return f"<!-- {anchor.side}: {words if is_enough else heading.title} -->"


def _named_in_full(target: str, headings: Sequence[Heading]) -> list[Heading]:
    """Return the headings whose whole title is `target`, ignoring numbering and a final `(...)`."""
    target = _normalized_title(target.strip("'\""))
    titles = [{heading: heading.title for heading in headings}]
    if _without_number(target):
        titles.append({heading: _CLOSING_REMARK.sub("", heading.title) for heading in headings})
    for title_of, form in product(titles, (_normalized_title, _without_number)):
        if target and (matches := [each for each in headings if form(title_of[each]) == target]):
            return matches
    return []


def _named_by_start(target: str, headings: Sequence[Heading]) -> list[Heading]:
    """Return the headings that are the target or start with it, with or without their numbers."""
    target = _normalized_title(target.strip("'\""))
    # `Phase 1` is the start of `Phase 1: Root cause`, but not of `Phase 10` or `Phase 1.5`.
    start = re.compile(re.escape(target) + r"(?!\w|[.-]\w)")
    for form, is_match in product(
        (_normalized_title, _without_number), (start.fullmatch, start.match)
    ):
        if target and (matches := [each for each in headings if is_match(form(each.title))]):
            return matches
    return []


def _without_number(title: str) -> str:
    """Return a title as it is compared, without a start such as `Step 6:` or `2.1`."""
    return _NUMBER.sub("", _normalized_title(title))


def _normalized_title(title: str) -> str:
    return _ORNAMENT.sub("", fold(title))
