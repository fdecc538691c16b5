"""A note, read into sentences and words."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.lessons.engine.mood import gives_advice
from hatch_skill_overlay.lessons.engine.passages import without_fences
from hatch_skill_overlay.lessons.engine.sentences import split_sentences
from hatch_skill_overlay.lessons.engine.words import Word, read_words

_CODE_BLOCK = re.compile(r"\s*(?:```|~~~).*\n| {4}|\t")


@dataclass(frozen=True)
class Statement:
    """A sentence or code block of the note."""

    text: str
    plain: str
    """Without fences. The words' places refer to this."""
    is_code: bool
    words: tuple[Word, ...]
    content: tuple[Word, ...]
    sets_scene: bool
    """It leads up to the note's advice or, where there is none, to its last sentence."""

    @property
    def forms(self) -> list[str]:
        return [word.form for word in self.words]


def read_note(text: str) -> list[Statement]:
    statements = [_read(sentence) for sentence in split_sentences(text)]
    if not any(statement.words for statement in statements):
        hint = "Say what you learned, in a sentence or a few."
        raise SkillOverlayError(error("match.empty-note", "the note is empty", hint=hint))
    advising = (n for n, each in enumerate(statements) if each.is_code or gives_advice(each.words))
    point = next(advising, len(statements) - 1)
    return [replace(each, sets_scene=n < point) for n, each in enumerate(statements)]


def _read(text: str) -> Statement:
    is_code = bool(_CODE_BLOCK.match(text))
    plain = without_fences(text) if is_code else text
    words = read_words(plain, is_code)
    content = tuple(word for word in words if word.has_content)
    return Statement(text, plain, is_code, words, content, sets_scene=False)
