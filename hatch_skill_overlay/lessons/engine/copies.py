"""Find a sentence that was copied from a skill, as it stands or with a change.

To a model, a sentence and its negation are nearly the same, and so are two commands that differ
in a flag. So whatever is close to a copy is compared word by word instead.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from heapq import nlargest
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from hatch_skill_overlay.lessons.engine.index import IndexedSkill
from hatch_skill_overlay.lessons.engine.note import Statement
from hatch_skill_overlay.lessons.engine.passages import Passage
from hatch_skill_overlay.lessons.engine.words import CODE_SPAN, NOT, Word, read_words, word_set

WordChange = Literal["none", "wording", "meaning"]

_SHORTEST_EXCERPT = 4
_PASSAGES_TRIED = 6
_LONGEST_COMPARED = 400
_NEAR_COPY_SHARE = 0.7
"""The share of its words that a near copy has in common with its source, in the same order."""
_FILLERS = word_set("a an the do does please always")
_QUALIFIERS = word_set(
    """before after only more less up down off or above below unless until instead rather one once
    all every some few most least may must"""
)
"""Small words that can turn a rule around, or change how much it asks."""


class Copy(NamedTuple):
    passage: int
    change: WordChange


def copied_share(statements: Sequence[Statement], skill: IndexedSkill) -> float:
    """A quick sign of a copy: the share of word pairs that the skill has, plus 1 for a copy."""
    phrases = [statement.forms for statement in statements]
    pairs = [f" {one} {other} " for forms in phrases for one, other in pairwise(forms)]
    whole = sum(f" {' '.join(forms)} " in skill.forms for forms in phrases) / len(phrases)
    return whole + sum(pair in skill.forms for pair in pairs) / (len(pairs) or 1)


def find_copy(statement: Statement, skill: IndexedSkill) -> Copy | None:
    if not statement.words:
        return None
    altered = None
    copy: Copy | None
    for copy in _excerpts(statement, skill):
        if copy.change == "none":
            break
        altered = altered or copy
    else:
        copy = altered or _near_copy(statement, skill)
    if copy and copy.change == "none" and not _has_same_code(statement, skill):
        return copy._replace(change="wording")
    return copy


def _has_same_code(statement: Statement, skill: IndexedSkill) -> bool:
    """Whether the skill has the statement's code, signs included: `HEAD^2` is not `HEAD~2`."""
    if statement.is_code:
        code = [line for line in statement.plain.split("\n") if read_words(line)]
    else:
        code = [span[0].strip("`") for span in CODE_SPAN.finditer(statement.plain)]
    theirs = "".join(" ".join(passage.text for passage in skill.passages).split()) if code else ""
    return all("".join(each.split()) in theirs for each in code)


def _excerpts(statement: Statement, skill: IndexedSkill) -> Iterator[Copy]:
    """Where the skill has these very words. What was cut off at either end may matter."""
    wanted, size = f" {' '.join(statement.forms)} ", len(statement.words)
    place = skill.forms.find(wanted)
    index = start = 0
    while place >= 0:
        while start + len(skill.passages[index].forms) < place:
            start += len(skill.passages[index].forms) + 1
            index += 1
        skipped = skill.forms.count(" ", start, place)
        source = _words_from(skill.passages, index, skipped + size)
        first, following = source[skipped], source[skipped + size : skipped + size + 1]
        rest = [word for word in following if not word.opens_clause]
        if first.is_negated or any(word.is_literal for word in rest):
            yield Copy(index, "meaning" if first.is_negated else "wording")
        elif size >= _SHORTEST_EXCERPT or (first.opens_clause and not rest):
            yield Copy(index, "none")
        place = skill.forms.find(wanted, place + 1)


def _words_from(passages: Sequence[Passage], index: int, at_least: int) -> list[Word]:
    words: list[Word] = []
    while len(words) < at_least and index < len(passages):
        words += read_words(passages[index].text, passages[index].is_code)
        index += 1
    return words


def _near_copy(statement: Statement, skill: IndexedSkill) -> Copy | None:
    passages = skill.passages
    subject = {word.term for word in read_words(skill.entry.name)}
    ours = _without_fillers(statement.words)[:_LONGEST_COMPARED]
    forms = {word.form for word in ours} - {NOT}

    def overlap(index: int) -> tuple[int, int]:
        return len(forms.intersection(passages[index].forms.split())), -len(passages[index].forms)

    best: tuple[float, Copy] | None = None
    for index in nlargest(_PASSAGES_TRIED, range(len(passages)), key=overlap):
        sources = [_words_from(passages, index, 1)]
        if len(sources[0]) < len(ours):
            sources += [
                _words_from(passages, start, len(sources[0]) + len(ours))
                for start in {max(index - 1, 0), index}
            ]
        for source in sources:
            kept, change = _compare(
                ours, _without_fillers(source)[: 2 * _LONGEST_COMPARED], subject
            )
            # Two or three words stand somewhere in any skill.
            if change == "none" and len(ours) < min(
                _SHORTEST_EXCERPT, len(_without_fillers(sources[0]))
            ):
                change = "wording"
            if change and (best is None or kept > best[0]):
                best = kept, Copy(index, change)
    # Nothing vouches for the words beyond the limit.
    if best and best[1].change == "none" and len(ours) == _LONGEST_COMPARED:
        return best[1]._replace(change="wording")
    return best[1] if best else None


def _without_fillers(words: Sequence[Word]) -> list[Word]:
    return [word for word in words if word.is_literal or word.form not in _FILLERS]


def _compare(
    ours: Sequence[Word], theirs: Sequence[Word], subject: set[str]
) -> tuple[float, WordChange | None]:
    """The share of our words that is kept, and what changed; `None` if that is for the model."""
    matcher = SequenceMatcher(None, [w.term for w in ours], [w.term for w in theirs], False)
    added: list[Word] = []
    removed: list[Word] = []
    for action, start, stop, their_start, their_stop in matcher.get_opcodes():
        if action == "equal":
            continue
        added += ours[start:stop]
        gone = list(theirs[their_start:their_stop])
        # At either end, only the rest of the clause belongs to what was copied.
        if stop == len(ours):
            gone = gone[: stop - start] + _rest_of_clause(gone[stop - start :])
        elif start == 0 and their_stop < len(theirs):
            opening = max(i for i in range(their_stop + 1) if not i or theirs[i].opens_clause)
            gone = list(theirs[min(opening, max(their_stop - stop, 0)) : their_stop])
        removed += gone
    size = sum(word.form != NOT for word in ours)
    new = sum(word.form != NOT for word in added)
    kept = (size - new) / (size or 1)
    is_one_swap = new == 1 and len(removed) <= 2 and size > 1
    if kept < _NEAR_COPY_SHARE and not is_one_swap:
        return kept, None
    return kept - len(removed) / 1000, _kind_of_change(added, removed, subject)


def _rest_of_clause(words: Sequence[Word]) -> list[Word]:
    return list(takewhile(lambda word: not word.opens_clause, words))


def _kind_of_change(
    added: Sequence[Word], removed: Sequence[Word], subject: set[str]
) -> WordChange | None:
    def negations(words: Sequence[Word]) -> int:
        return sum(word.form == NOT for word in words)

    def has_value(words: Sequence[Word]) -> bool:
        return any(word.is_value for word in words)

    if negations(added) != negations(removed) or (has_value(added) and has_value(removed)):
        # With other words changed too, the two may well agree.
        is_all = all(word.is_value or word.form == NOT or not word.has_content for word in added)
        return "meaning" if is_all else "wording"
    # Only the skill's own name may be put in, as a note has to say what it is about.
    news = [word for word in added if removed or word.is_value or word.term not in subject]
    if any(word.is_literal or word.form in _QUALIFIERS for word in (*news, *removed)):
        return "wording"
    # One odd word in a copy may be another command, and no model tells that from a synonym.
    if any(word.has_content or word.form == NOT for word in news):
        return "wording"
    return None if added or removed else "none"
