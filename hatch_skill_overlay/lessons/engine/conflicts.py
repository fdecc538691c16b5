"""What no likeness of meaning can excuse in a reworded sentence: code, values and negations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from hatch_skill_overlay.lessons.engine.note import Statement
from hatch_skill_overlay.lessons.engine.passages import Passage
from hatch_skill_overlay.lessons.engine.words import CODE_SPAN, NOT, Word, asserted, read_words

_NEIGHBOURS = 2
_SAME_CLAUSE = 0.5
_SAME_MATTER, _SAME_SUBJECT = 3, 8
"""How many of the closest passages may say the same thing, or be about it."""


def has_new_literal(
    statement: Statement, passages: Sequence[Passage], closest: Sequence[int]
) -> bool:
    """Whether it has a command that the skill lacks, or a value that the skill gives elsewhere."""
    literals = [word for word in statement.content if word.is_literal]
    if not literals:
        return False
    nearby = _terms_near(closest[:_SAME_SUBJECT], passages, _NEIGHBOURS)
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


def find_other_number(
    statement: Statement, passages: Sequence[Passage], closest: Sequence[int]
) -> int | None:
    """The passage that has another number beside the same word, as 60 for `timeout=30`."""
    theirs = {index: _numbers(passages[index].terms.split()) for index in closest[:_SAME_MATTER]}
    # A number in words mostly counts something in an anecdote.
    ours = (
        [word.term for word in clause if word.is_literal or not word.is_value]
        for clause in _clauses(statement.words)
    )
    for label, number in sorted(set().union(*map(_numbers, ours))):
        alike = [index for index, numbers in theirs.items() if label in dict(numbers)]
        if alike and number not in _terms_near(alike, passages, reach=0):
            return alike[0]
    return None


def _terms_near(closest: Sequence[int], passages: Sequence[Passage], reach: int) -> set[str]:
    """The terms in and around the closest passages. 43.2 also gives 43."""
    return {
        spelling
        for index in closest
        for passage in passages[max(index - reach, 0) : index + reach + 1]
        for term in passage.terms.split()
        for spelling in (term, term.partition(".")[0])
    }


def _numbers(terms: Sequence[str]) -> set[tuple[str, str]]:
    """Each number, once with the word before it and once with the word after it."""
    pairs = list(pairwise(terms))
    labelled = [(f"{one} #", other) for one, other in pairs if one[0].isalpha()]
    labelled += [(f"# {other}", one) for one, other in pairs if other[0].isalpha()]
    return {(label, number) for label, number in labelled if number[0].isdigit()}


def find_opposite(
    statement: Statement, passages: Sequence[Passage], closest: Sequence[int]
) -> int | None:
    """The passage that forbids what one of its clauses asks for, or the other way round."""
    # "Never X without Y" bans neither X nor Y.
    if statement.forms.count(NOT) > 1:
        return None
    terms = {word.term for word in statement.content}
    theirs = [
        (index, clause)
        for index in closest
        if not passages[index].is_code and not terms.isdisjoint(passages[index].terms.split())
        for clause in _clauses(asserted(read_words(passages[index].text, False)))
        if clause[0].is_negated or not passages[index].is_warned_of
    ]
    # One word is too little to go by, except in a bare ban such as "Don't delete it".
    is_ban = NOT in statement.forms[:2]
    for clause in _clauses(asserted(statement.words)):
        alike = [
            (shared, clause[0].is_negated == other[0].is_negated, index)
            for index, other in theirs
            if (shared := _term_overlap(clause, other))
            and (len(clause) > 1 or (is_ban and clause[0] is statement.content[0]))
        ]
        if alike:
            _, agrees, index = max(alike)
            if not agrees:
                return index
    return None


def _term_overlap(ours: Sequence[Word], theirs: Sequence[Word]) -> float:
    """The share of their terms that two clauses have in common; 0 if too few for one subject."""
    terms, others = {word.term for word in ours}, {word.term for word in theirs}
    shared = len(terms & others)
    share = shared / len(terms | others)
    return share if share == 1 or (shared > 1 and share >= _SAME_CLAUSE) else 0


def _clauses(words: Iterable[Word]) -> list[list[Word]]:
    """Runs of content words that are all negated, or all not, and that no punctuation divides."""
    numbered = []
    number = 0
    for word in words:
        number += word.opens_clause
        if word.has_content:
            numbered.append(((number, word.is_negated), word))
    return [[word for _, word in run] for _, run in groupby(numbered, key=lambda pair: pair[0])]
