"""Whether a line is under the same parents in two texts. A parent may move or be renamed."""

from __future__ import annotations

import re
from typing import NamedTuple

from hatch_skill_overlay.edits.align import ALIKE
from hatch_skill_overlay.edits.meaning.tree import COMMENT, ROOT, ParentTree, fence_name
from hatch_skill_overlay.edits.text_lines import gist, shape
from hatch_skill_overlay.edits.words import likeness, words_of

_NEGATION = re.compile(
    r"\b(?:never|not|don['\u2019]?ts?|avoid|bad|wrong|forbidden|den(?:y|ied)|disallow\w*)\b",
    re.IGNORECASE,
)
_LONG = 12
"""In a line of this many words, only a negation at its start is taken to be about all of it."""
_CONDITION = re.compile(r"\W*(?:if|elif|else|while|until|unless|when|except|catch)\b")


class Spot(NamedTuple):
    """One line of one text."""

    tree: ParentTree
    at: int

    @property
    def text(self) -> str:
        return self.tree.page.line(self.at)

    @property
    def parent(self) -> Spot:
        return Spot(self.tree, self.tree.parent(self.at))

    @property
    def kind(self) -> str:
        if self.at == ROOT or self.tree.page.level(self.at):
            return "#"
        return "" if self.tree.block(self.at) else shape(self.text)

    @property
    def is_comment(self) -> bool:
        return bool(self.tree.block(self.at) and COMMENT.match(self.text))

    @property
    def is_mid_statement(self) -> bool:
        return bool(self.tree.block(self.at)) and self.tree.page.line(self.at - 1).endswith("\\")

    @property
    def is_negative(self) -> bool:
        words = self.text.split()
        return bool(_NEGATION.search(" ".join(words if len(words) < _LONG else words[:3])))


def have_same_parents(one: Spot, other: Spot) -> bool:
    """Whether the parents of two lines answer to each other, up to a heading that has no twin."""
    if one.is_mid_statement != other.is_mid_statement:
        return False
    while True:
        mine, theirs = one.parent, other.parent
        if mine.at == ROOT == theirs.at:
            return True
        if mine.at != ROOT != theirs.at and _is_same_parent(one, other):
            if mine.kind == "#" and _has_no_twin(mine) and _has_no_twin(theirs):
                return _keeps_its_sense(mine.parent, theirs.parent)
            one, other = mine, theirs
        elif _has_passing_lead_in(other, one):
            other = theirs
        elif _has_passing_lead_in(one, other):
            one = mine
        else:
            is_section = one.kind == "#" == other.kind and not _has_stayed(one, other.tree)
            return is_section and _keeps_its_sense(mine, theirs)


def _has_stayed(heading: Spot, other: ParentTree) -> bool:
    """Whether the other text has this heading under the same parent, so that it did not move."""
    namesakes = (Spot(other, i) for i, line in enumerate(other.page.lines) if line == heading.text)
    return any(each.parent.text == heading.parent.text for each in namesakes)


def _is_same_parent(child: Spot, other_child: Spot) -> bool:
    one, other = child.parent, other_child.parent
    if one.kind != other.kind:
        return False
    if one.kind == "`":
        names = {fence_name(one.text), fence_name(other.text)} - {""}
        return len(names) < 2 and _keeps_its_family(child, other_child)
    if _wording(one) == _wording(other):
        is_clear = one.kind == "#" or one.tree.page.has_once(one.at, other.tree.page)
        return is_clear or _keeps_its_family(child, other_child)
    if one.tree.block(one.at) and any(_CONDITION.match(each.text) for each in (one, other)):
        return False
    is_renamed = _is_rarer_in(one, other.tree) and _is_rarer_in(other, one.tree)
    return (
        is_renamed
        and not _has_likelier_heir(one, other)
        and one.is_negative == other.is_negative
        and _keeps_its_family(child, other_child, may_grow=True)
    )


def _has_likelier_heir(parent: Spot, heir: Spot) -> bool:
    """Whether a new line beside the supposed heir is more like the parent than the heir is."""

    def score(each: Spot) -> float:
        return likeness(frozenset(words_of(parent.text)), frozenset(words_of(each.text)))

    rivals = (Spot(heir.tree, i) for i in heir.tree.children(heir.parent.at, heir.at))
    return heir.kind != "#" and any(
        _is_rarer_in(each, parent.tree) and score(each) > max(score(heir), ALIKE) for each in rivals
    )


def _wording(parent: Spot) -> str:
    return re.sub(r"^(\s*)(?:el|\}? ?else )(?=if\b)", r"\1", gist(parent.text))


def _has_passing_lead_in(child: Spot, other: Spot) -> bool:
    """Whether the line's lead-in is one that only this text has, and the list is the same."""
    lead_in = child.parent
    if not child.tree.is_lead_in(lead_in.at):
        return False
    if introduces(lead_in.text) and (lead_in.is_negative or not _is_rarer_in(lead_in, other.tree)):
        return False
    is_paragraph = not child.kind
    return is_paragraph or _keeps_its_family(child, other, not introduces(lead_in.text))


def introduces(line: str) -> bool:
    """Whether a line of prose is about what follows it, and does not merely come before it."""
    return not line.rstrip('*_ )`"').endswith((".", "!", "?")) or "following" in line


def _keeps_its_sense(one: Spot, other: Spot) -> bool:
    """Whether a section that moved did not go from what to do to what not to do, or back."""
    return one.is_negative == other.is_negative


def _has_no_twin(spot: Spot) -> bool:
    return spot.tree.page.counts[spot.text] == 1


def _is_rarer_in(spot: Spot, other: ParentTree) -> bool:
    return other.page.counts[spot.text] < spot.tree.page.counts[spot.text]


def _keeps_its_family(one: Spot, other: Spot, may_grow: bool = False) -> bool:
    """Whether most of a line's siblings came along, and it joined none of another parent."""
    came_along, joined = _siblings_in_both(one, other), _siblings_in_both(other, one)
    return came_along.count(False) <= came_along.count(True) and (
        joined.count(False) <= (joined.count(True) if may_grow else 0)
    )


def _siblings_in_both(one: Spot, other: Spot) -> list[bool]:
    """For each sibling of its kind that the other text has too, whether it is under that parent."""
    page, other_page = one.tree.page, other.tree.page
    return [
        other.tree.is_under(other_page.index(page.lines[index]), other.parent.at)
        for index in one.tree.children(one.parent.at, one.at)
        if index != one.at
        and page.has_once(index, other_page)
        and Spot(one.tree, index).kind == one.kind
    ]
