"""What no likeness of meaning can excuse in a reworded sentence: code, values and negations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

from hatch_skill_overlay.match.engine.note import Statement
from hatch_skill_overlay.match.engine.passages import Passage
from hatch_skill_overlay.match.engine.words import CODE_SPAN, Word, read_words

_NEIGHBOURS = 2


def has_new_literal(
    statement: Statement, passages: Sequence[Passage], closest: Sequence[int]
) -> bool:
    """Whether it has a command that the skill lacks, or a value that the skill gives elsewhere."""
    literals = [word for word in statement.content if word.is_literal]
    if not literals:
        return False
    nearby = {
        term
        for index in closest
        for passage in passages[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
        for term in passage.terms.split()
    }
    if any(word.is_value and word.term not in nearby for word in literals):
        return True
    if statement.is_code:
        commands = [{word.term for word in clause} for clause in _clauses(statement.words)]
    else:
        commands = [
            {word.term for word in literals if span.start() <= word.start < span.end()}
            for span in CODE_SPAN.finditer(statement.plain)
        ]
    held = [set(passage.terms.split()) for passage in passages]
    wanted = [*commands, *({word.term} for word in literals)]
    return not all(any(terms <= others for others in held) for terms in wanted)


def find_opposite(
    statement: Statement, passages: Sequence[Passage], closest: Sequence[int]
) -> int | None:
    """The passage that forbids what one of its clauses asks for, or the other way round."""
    theirs = [
        (index, clause)
        for index in closest
        if not passages[index].is_code
        for clause in _clauses(read_words(passages[index].text))
        if clause[0].is_negated or not passages[index].is_warned_of
    ]
    for clause in _clauses(statement.words):
        alike = [
            (shared, clause[0].is_negated == other[0].is_negated, index)
            for index, other in theirs
            if (shared := _shared_terms(clause, other))
        ]
        if alike:
            _, agrees, index = max(alike)
            if not agrees:
                return index
    return None


def _shared_terms(ours: Sequence[Word], theirs: Sequence[Word]) -> int:
    """How many there are, or 0 if they are too few for the clauses to speak of the same thing."""
    terms, others = {word.term for word in ours}, {word.term for word in theirs}
    shared = len(terms & others)
    return shared if terms == others or (shared > 1 and shared > len(terms) / 2) else 0


def _clauses(words: Iterable[Word]) -> list[list[Word]]:
    """Runs of content words that are all negated, or all not, and that no punctuation divides."""
    numbered = []
    number = 0
    for word in words:
        number += word.opens_clause
        if word.has_content:
            numbered.append(((number, word.is_negated), word))
    return [[word for _, word in run] for _, run in groupby(numbered, key=lambda pair: pair[0])]
