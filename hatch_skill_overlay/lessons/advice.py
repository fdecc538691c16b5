"""What a match means for a note: the skill that it belongs to, and what it would add."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, unique
from hatch_skill_overlay.disk.cache import cache_folder
from hatch_skill_overlay.document.secrets import REDACTED, redact
from hatch_skill_overlay.document.text import to_lf
from hatch_skill_overlay.lessons.engine import Match, Matcher, Sentence, open_matcher
from hatch_skill_overlay.lessons.items import is_written, without_sentences
from hatch_skill_overlay.lessons.library import Library, Member
from hatch_skill_overlay.lessons.naming import category_of, suggest_name
from hatch_skill_overlay.lessons.pattern import Pattern, extract_pattern

_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Advice:
    text: str
    match: Match
    nearest: tuple[Member, ...]
    """The skill of each candidate, whatever the verdict."""
    library: Library
    method: str
    diagnostics: tuple[Diagnostic, ...]

    @property
    def closest(self) -> Member | None:
        return self.nearest[0] if self.nearest else None

    @property
    def target(self) -> Member | None:
        return None if self.match.verdict == "new" else self.closest

    @property
    def additions(self) -> list[Sentence]:
        if self.match.verdict == "duplicate":
            return []
        return [each for each in self.match.sentences if not (self.target and each.is_covered)]

    @property
    def pattern(self) -> Pattern:
        return extract_pattern(self.text, [each.text for each in self.match.sentences])

    @cached_property
    def suggested_name(self) -> str:
        return suggest_name(self.text, {member.name for member in self.library.members})

    @property
    def category(self) -> str:
        return category_of(self.text)

    def to_add(self, *, insist: bool) -> str:
        """The note as typed, less what it copies from the closest skill.

        What only seems to be covered stays in. To `insist` also keeps a loose copy.
        """
        skill = self.closest.entry.text if self.closest else ""
        if is_written(self.text, skill):
            return ""
        sentences = self.match.sentences
        copies = {
            each.text
            for each in sentences
            if (each.is_copy and not insist) or is_written(each.text, skill)
        }
        return without_sentences(self.text, [each.text for each in sentences], copies)

    def hide(self, text: str) -> str:
        """A part of the note or of a skill, fit to print."""
        text = redact(text)
        for word in self._secret_words:
            text = text.replace(word, REDACTED)
        return text

    @cached_property
    def _secret_words(self) -> list[str]:
        # Cut into sentences, a key of several lines may no longer look like one.
        hidden = set(self.text.split()) - set(redact(self.text).split())
        return sorted((w for w in hidden if len(w) >= _SHORTEST_SECRET), key=len, reverse=True)


@dataclass(frozen=True)
class Adviser:
    library: Library
    members: Sequence[Member]
    matcher: Matcher
    only: Member | None

    def advise(self, text: str) -> Advice:
        match = self.matcher.match(text, self.only.name if self.only else None)
        by_name = {each.name: each for each in self.members}
        nearest = tuple(self.only or by_name[each.entry.name] for each in match.candidates)
        found = unique([*self.library.diagnostics, *self.matcher.diagnostics])
        return Advice(tidy(text), match, nearest, self.library, self.matcher.method, found)


def tidy(text: str) -> str:
    """The note with LF line ends, and no empty lines around it. Its lines keep their indent."""
    text = re.sub(r"\A\s*\n", "", to_lf(text)).rstrip()
    return text if "\n" in text else text.lstrip()


def open_adviser(library: Library, only: Member | None = None) -> Adviser:
    """An adviser over the library, less its meta skills.

    `only` is the skill that the user named, which counts even if it is a meta skill.
    """
    named = only and only.name
    members = [each for each in library.members if not each.is_meta or each.name == named]
    matcher = open_matcher([each.entry for each in members], Path(cache_folder()))
    return Adviser(library, members, matcher, only)
