"""What no likeness of meaning can excuse in a reworded sentence: code, numbers and units."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from hatch_skill_overlay.lessons.engine.note import Statement
from hatch_skill_overlay.lessons.engine.passages import Passage
from hatch_skill_overlay.lessons.engine.words import CODE_SPAN, read_words

_NEIGHBOURS = 2
_SAME_MATTER, _SAME_SUBJECT = 3, 8
"""How many of the closest passages may say the same thing, or be about it."""


def has_new_literal(
    statement: Statement, passages: Sequence[Passage], closest: Sequence[int]
) -> bool:
    """Whether it has a command that the skill lacks, or a value that the skill gives elsewhere."""
    literals = [word for word in statement.content if word.is_literal]
    if not literals:
        return False
    nearby = {term for terms in _terms_near(closest, passages) for term in terms}
    if any(word.is_value and word.term not in nearby for word in literals):
        return True
    if statement.is_code:
        commands = [
            {word.term for word in read_words(line, True) if word.has_content}
            for line in statement.plain.split("\n")
        ]
    else:
        commands = [
            {word.term for word in literals if span.start() <= word.start < span.end()}
            for span in CODE_SPAN.finditer(statement.plain)
        ]
    held = [set(passage.terms.split()) for passage in passages]
    wanted = [*commands, *({word.term} for word in literals)]
    return not all(any(terms <= others for others in held) for terms in wanted)


def has_other_quantity(
    statement: Statement, passages: Sequence[Passage], closest: Sequence[int]
) -> bool:
    """Whether one of its numbers differs from the skill's, or counts something else there.

    So neither `128 KB` is `128x128`, nor `timeout=30` is `timeout=60`.
    """
    quantities = {
        (number.term, unit.term)
        for number, unit in pairwise(statement.words)
        if number.form[0].isdigit() and unit.has_content and not unit.opens_clause
    }
    if not quantities <= {
        pair for terms in _terms_near(closest, passages) for pair in pairwise(terms)
    }:
        return True
    theirs = {pair for i in closest[:_SAME_MATTER] for pair in _labelled(passages[i].terms.split())}
    ours = _labelled([word.term for word in statement.content])
    return any(label in dict(theirs) for label, _ in ours - theirs)


def _terms_near(closest: Sequence[int], passages: Sequence[Passage]) -> list[list[str]]:
    """The terms of each passage at or around the closest ones."""
    return [
        passage.terms.split()
        for index in closest[:_SAME_SUBJECT]
        for passage in passages[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
    ]


def _labelled(terms: Sequence[str]) -> set[tuple[str, str]]:
    """Each number, after the word before it."""
    return {
        (one, other) for one, other in pairwise(terms) if one[0].isalpha() and other[0].isdigit()
    }
