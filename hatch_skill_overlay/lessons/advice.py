"""What a match means for a note: the skill that it belongs to, and what it would add."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, unique
from hatch_skill_overlay.disk.cache import cache_folder
from hatch_skill_overlay.document.secrets import REDACTED, redact
from hatch_skill_overlay.lessons.engine import Match, Matcher, Sentence, open_matcher
from hatch_skill_overlay.lessons.items import is_written
from hatch_skill_overlay.lessons.library import Library, Member
from hatch_skill_overlay.lessons.naming import category_of, suggest_name
from hatch_skill_overlay.lessons.pattern import Pattern, extract_pattern

_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Advice:
    text: str
    match: Match
    closest: Member | None
    """Whatever the verdict. `None` if the library is empty."""
    library: Library
    method: str
    diagnostics: tuple[Diagnostic, ...]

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

    def to_add(self, *, insist: bool) -> list[str]:
        """What the closest skill lacks. To `insist` on a duplicate adds what it words otherwise."""
        sentences = self.match.sentences
        if insist and all(each.is_covered for each in sentences):
            texts = [each.text for each in sentences]
        else:
            texts = [each.text for each in sentences if not each.is_covered]
        skill = self.closest.entry.text if self.closest else ""
        return [text for text in dict.fromkeys(texts) if not is_written(text, skill)]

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
        name = match.candidates[0].entry.name if match.candidates else None
        closest = self.only or next((each for each in self.members if each.name == name), None)
        found = unique([*self.library.diagnostics, *self.matcher.diagnostics])
        return Advice(text.strip(), match, closest, self.library, self.matcher.method, found)


def open_adviser(library: Library, only: Member | None = None) -> Adviser:
    """An adviser over the library, less its meta skills.

    `only` is the skill that the user named, which counts even if it is a meta skill.
    """
    named = only and only.name
    members = [each for each in library.members if not each.is_meta or each.name == named]
    matcher = open_matcher([each.entry for each in members], Path(cache_folder()))
    return Adviser(library, members, matcher, only)
