"""A skill as a list of short passages, which is what a sentence is compared with."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hatch_skill_overlay.document.comments import is_ours
from hatch_skill_overlay.document.frontmatter import body_start, text_at
from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.lessons.engine.sentences import Piece, pieces
from hatch_skill_overlay.lessons.engine.words import read_words

_STANZA_LINES = 6
_SUMMARY_LENGTH = 600
_KEY = re.compile(r"^(?:name|description):\s*(?:[>|][+-]?\s*$)?")
_WARNING = re.compile(
    r"\b(?:never|don.?ts?|not|avoid|red flags?|anti-?patterns?|mistakes?|pitfalls?|bad|wrong"
    r"|rationali[sz]ations?)\b",
    re.IGNORECASE,
)
_FENCE = re.compile(r"\s*(?:```|~~~)[`~]*[\w+-]*\s*")


class Passage(NamedTuple):
    """A sentence, a heading or a few lines of code. A tuple, so that it is stored as it is."""

    text: str
    line: int
    is_code: bool
    is_warned_of: bool
    """It stands under a title such as "Never:" or "Red flags", so it may mean its opposite."""
    forms: str
    """All its words, with a space between them."""
    terms: str
    """The stems of its content words, likewise."""


def read_passages(lines: Sequence[str]) -> list[Passage]:
    lines = ["" if is_ours(line) else line.rstrip("\r\n") for line in lines]
    start = body_start(lines)
    kinds = list(outline(lines, start).kinds)
    for index in range(start):
        wraps = lines[index].startswith((" ", "\t")) and not lines[index].lstrip().startswith("- ")
        kinds[index] = LineKind.MORE_TEXT if wraps else LineKind.TEXT
        lines[index] = _KEY.sub("", lines[index])
    passages = []
    in_warning_section = is_warned_of = False
    for whole in pieces(lines, kinds):
        for piece in _stanzas(whole) if whole.is_code else [whole]:
            if words := read_words(piece.text, piece.is_code):
                forms = " ".join(word.form for word in words)
                terms = " ".join(word.term for word in words if word.has_content)
                passages.append(
                    Passage(piece.text, piece.line, piece.is_code, is_warned_of, forms, terms)
                )
        if not whole.is_code and lines[whole.line].startswith("#"):
            in_warning_section = is_warned_of = bool(_WARNING.search(whole.text))
        elif whole.text.rstrip("*").endswith(":"):
            is_warned_of = in_warning_section or bool(_WARNING.search(whole.text))
    return passages


def summary(name: str, lines: Sequence[str]) -> str:
    """What a skill says that it is for: its name and description, or else its opening."""
    start = body_start(lines)
    frontmatter = "".join(f"{line.rstrip()}\n" for line in lines[:start])
    text = text_at(frontmatter, "description") or " ".join(lines[start : start + 20])
    return " ".join(f"{name.replace('-', ' ')}: {text}".split())[:_SUMMARY_LENGTH]


def without_fences(text: str) -> str:
    return "\n".join("" if _FENCE.fullmatch(line) else line for line in text.split("\n"))


def _stanzas(block: Piece) -> Iterator[Piece]:
    stanza: list[str] = []
    for index, line in enumerate([*without_fences(block.text).split("\n"), ""], block.line):
        if stanza and (not line.strip() or len(stanza) == _STANZA_LINES):
            yield Piece("\n".join(stanza), index - len(stanza), is_code=True)
            stanza = []
        if line.strip():
            stanza.append(line.strip())
