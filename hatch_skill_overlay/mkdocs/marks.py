"""Colour the blocks that an edit wrote, and put its label next to them.

An edit may lie inside a list, a table or a fence, so the text is parsed whole and marked after.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it.token import Token

EDITED = "so-edited"

_CODE = ("fence", "code_block")
_LEAVES = ("paragraph_open", "heading_open", "table_open", "hr", *_CODE)


@dataclass(frozen=True)
class Mark:
    """The lines that one edit wrote, and its label.

    Lines are indexes into the text that is rendered.
    """

    lines: frozenset[int]
    last: int
    """The label goes below this line, as near as a block can stand."""
    label: str


def with_marks(tokens: Sequence[Token], marks: Sequence[Mark]) -> Sequence[Token]:
    if not marks:
        return tokens
    edited = {line for mark in marks for line in mark.lines}
    for index, token in enumerate(tokens):
        if token.map and not edited.isdisjoint(range(*token.map)):
            _colour(tokens, index, edited)
    labels = defaultdict(list)
    for mark in marks:
        labels[_place_of(mark, tokens)].append(Token("html_block", "", 0, content=mark.label))
    marked = [each for index, token in enumerate(tokens) for each in (*labels[index], token)]
    return [*marked, *labels[len(tokens)]]


def _colour(tokens: Sequence[Token], index: int, edited: set[int]) -> None:
    token = tokens[index]
    assert token.map is not None
    if token.type in _CODE:
        first = token.map[0] + (token.type == "fence")
        token.meta[EDITED] = frozenset(line - first for line in edited)
    elif token.type in (*_LEAVES, "tr_open"):
        token.attrSet("class", EDITED)
        if token.hidden:
            # The item of a tight list has no paragraph, and a real one would bring margins.
            for each in (token, tokens[index + 2]):
                each.hidden, each.tag = False, "span"


def _place_of(mark: Mark, tokens: Sequence[Token]) -> int:
    """The index of the token that follows the label."""
    if not mark.lines:
        # What was deleted between two blocks belonged to neither.
        tops = ((i, t.map) for i, t in enumerate(tokens) if t.map and t.level == 0)
        index, (start, _) = next(
            (top for top in tops if top[1][1] > mark.last + 1), (len(tokens), (mark.last + 1, 0))
        )
        if start > mark.last:
            return index
    return max((stop for line, stop in _leaves(tokens) if line <= mark.last), default=0)


def _leaves(tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """The first line of each block that holds no other, and the index after its last token."""
    for index, token in enumerate(tokens):
        if token.type in _LEAVES and token.map:
            later = range(index + 1, len(tokens)) if token.nesting else ()
            end = next((i for i in later if tokens[i].level == token.level), index)
            yield token.map[0], end + 1
