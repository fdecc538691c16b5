"""Tell a sentence that says what to do from one that only sets the scene.

This goes by mood: a command, or a word such as "should". Tense plays no part, so a fact and an
anecdote are treated alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from hatch_skill_overlay.lessons.engine.words import NOT, Word, word_set

_MODALS = word_set("should must always never you your need needs ought better best")
_LEAD_INS = word_set("and so then but or also just only first now please instead otherwise")
_OBJECT_STARTS = word_set("a an the it them its each every all any one everything this these those")
_VERBS = word_set(
    """add allow apply ask avoid block build call cap change check choose clean close commit
    compare configure convert copy create declare define delete deploy disable do document drop
    enable ensure escape exclude fetch find fix generate get give go have hold include install keep
    leave let limit list load lock log look make mark measure merge move name open pass pick pin
    point prefer push put raise read record remove rename replace require restart retry return
    review run save search send set skip sort split start stop store switch take tell test treat
    try turn update use validate verify wait watch wrap write"""
)


def gives_advice(words: Sequence[Word]) -> bool:
    forms = [word.form for word in words]
    if _MODALS.intersection(forms) or {("has", "to"), ("have", "to")} & {*pairwise(forms)}:
        return True
    for index, (word, following) in enumerate(pairwise(words)):
        if word.opens_clause or forms[index - 1] in _LEAD_INS:
            if _is_command(word, following):
                return True
        # After an opening phrase that has no comma, as in "In CI add --locked".
        elif word.form in _VERBS and words[index - 1].has_content and _starts_object(following):
            return True
    return False


def _starts_object(word: Word) -> bool:
    return word.is_literal or word.form in _OBJECT_STARTS


def _is_command(word: Word, following: Word) -> bool:
    if word.form in _VERBS or word.form == NOT:
        return True
    # Any other bare verb shows itself by its object, as in "Purge the cache".
    is_bare = word.has_content and not word.is_literal and word.term in (word.form, word.form[:-1])
    return is_bare and not word.form.endswith("s") and following.form in _OBJECT_STARTS
