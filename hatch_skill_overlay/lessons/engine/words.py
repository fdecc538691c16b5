"""The words of a sentence: which carry meaning, which must be exact, and which are negated."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<flag>(?<![\w-])--?[A-Za-z][\w-]*)
    | (?P<number>\d+(?:\.\d+)*)
    | (?P<word>[\u3040-\u9fff] | [^\W\d_\u3040-\u9fff]+(?:['\u2019](?:t|s|re|ve|ll|d|m)\b)?)
    | (?P<operator>[<>!=]=+ | (?<=\d)% | (?<=\s)[<>](?=\s?\d) | &&)
    | (?P<pause>[,;:.!?](?=[\s*"')]|$) | [()|\n\u2014\u2013\u2192] | \s-\s)""",
    re.VERBOSE,
)
CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`).{1,500}?(?<!`)\1(?!`)")
_IDENTIFIER = re.compile(r"\b\w+(?:[_.]\w\w+|\(\))+|\b\w*[a-z][A-Z]\w*|(?<![\w.])[.@$]\w\w+")
_SUFFIX = re.compile(r"(?<=...)(?:ations?|ments?|ions?|ingly|ings?|edly|ed|ly|es|(?<!s)s)$")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


NOT = "not"
"""Every negation is spelled so, since "never" for "don't" changes nothing."""

_NEGATIONS = word_set(
    """not no never cannot nor neither without avoid nothing none nobody
    dont doesnt didnt isnt arent wasnt cant wont shouldnt"""
)
_REJECTIONS = word_set("instead rather stop skip")
"""What follows is not to be done either, but these words have other uses too."""
_CLAUSE_OPENERS = word_set("but because so if unless when until since then before after while")
_CONDITIONS = word_set("if when once unless")
_FUNCTION_WORDS = _CLAUSE_OPENERS | word_set(
    """a about above again against all already also although always am an and another any anything
    are around as at away back be been being below between both by can could did do does doing done
    down during each either else even ever every everything few for from get gets got had has have
    having he her here him his how however i in instead into is it its itself just least less let
    like make makes many may me might more most much must my need needs not now of off on once one
    ones only onto or other others otherwise our ours out over own per please quite rather really
    same shall she should some someone something still such sure than that the their them there
    these they thing things this those though through to too under up upon us use used uses using
    very via was way we well were what whatever whenever where whether which who whole whose why
    will with within would yet you your yourself e g etc"""
)
_NUMBER_WORDS = {
    word: str(number)
    for number, word in enumerate(
        ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), start=2
    )
}


class Word(NamedTuple):
    form: str
    """In lower case, unless it is a flag: `-d` is not `-D`."""
    start: int
    stop: int
    is_literal: bool
    """A number, a flag or a piece of code, for which no synonym will do."""
    is_negated: bool
    opens_clause: bool

    @property
    def has_content(self) -> bool:
        return self.form not in _FUNCTION_WORDS

    @property
    def is_value(self) -> bool:
        """A number, a flag or an operator."""
        return not self.form[0].isalpha()

    @property
    def term(self) -> str:
        return stem(self.form)


@lru_cache(maxsize=2000)
def read_words(text: str, is_code: bool = False) -> tuple[Word, ...]:
    in_code = bytearray([is_code]) * len(text)
    if not is_code:
        for span in (*CODE_SPAN.finditer(text), *_IDENTIFIER.finditer(text)):
            in_code[span.start() : span.end()] = b"\1" * len(span[0])
    words: list[Word] = []
    is_negated, opens_clause = False, True
    for token in _TOKEN.finditer(text):
        start, stop = token.span()
        if token.lastgroup == "pause":
            if token[0] == "\n" or not in_code[start]:
                is_negated, opens_clause = False, True
            continue
        form = token[0] if token.lastgroup == "flag" else _plain(token[0])
        is_literal = token.lastgroup != "word" or bool(in_code[start])
        if form in _CLAUSE_OPENERS or (form == "and" and words and words[-1].form in _REJECTIONS):
            is_negated = False
        words.append(Word(form, start, stop, is_literal, is_negated, opens_clause))
        is_negated |= form == NOT or form in _REJECTIONS
        opens_clause = False
    return tuple(words)


def content_words(text: str, is_code: bool = False) -> list[Word]:
    return [word for word in read_words(text, is_code) if word.has_content]


def asserted(words: Iterable[Word]) -> Iterator[Word]:
    """The words outside conditions such as "If it is not ignored", which ask for nothing."""
    is_condition = False
    for word in words:
        if word.opens_clause:
            is_condition = word.form in _CONDITIONS
        if not is_condition:
            yield word


@lru_cache(maxsize=50_000)
def stem(form: str) -> str:
    """The root that `retry`, `retries` and `retried` share. It need not be a word."""
    if not form.isalpha():
        return form
    root = _SUFFIX.sub("", form)
    if len(root) > 3:
        root = re.sub(r"(?<=...)(?:at)?e$|(?<=(.))\1$", "", root)
    return root[:-1] + "i" if root.endswith("y") else root


def _plain(word: str) -> str:
    word, _, ending = word.lower().replace("\u2019", "'").partition("'")
    return NOT if ending == "t" or word in _NEGATIONS else _NUMBER_WORDS.get(word, word)
