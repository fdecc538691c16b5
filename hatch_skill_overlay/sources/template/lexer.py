"""Jinja's lexer, made to skip plain text quickly.

Its pattern tries every kind of tag at every character, which is a third of a build of skills that
are mostly prose. Ours goes straight to the next opening brace, and finds the same tokens.
"""

from __future__ import annotations

import re
from functools import cache

import jinja2
from jinja2.lexer import Lexer

_ANY_TEXT = "(.*?)"
_TEXT_BEFORE_A_TAG = r"((?>(?:[^{]++|\{(?![{%#]))*))"


class _Lexer(Lexer):
    def _normalize_newlines(self, value: str) -> str:
        """Return the text as it is: Jinja has made all line ends LF by now, as we want them."""
        return value


@cache
def quick_lexer() -> Lexer:
    lexer = _Lexer(jinja2.Environment(keep_trailing_newline=True))
    rules = lexer.rules["root"]
    pattern = rules[0].pattern
    # Should a later Jinja write the rule another way, it stays as it is.
    if pattern.pattern.startswith(_ANY_TEXT):
        quick = _TEXT_BEFORE_A_TAG + pattern.pattern.removeprefix(_ANY_TEXT)
        rules[0] = rules[0]._replace(pattern=re.compile(quick, pattern.flags))
    return lexer
