"""Decide what becomes of each file with personal text that is on its way into an output."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import Diagnostic, error, note, short_path, unique, warning
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.stamp import APPLIED, split_stamp
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.records.store import read_record
from hatch_skill_overlay.sources.personal import marks
from hatch_skill_overlay.sources.personal.excerpts import (
    Excerpt,
    personal_excerpts,
    readable,
    text_at,
    words_of,
)

_ID = "publish.personal"


@dataclass
class Screened:
    """What is to be done about some files."""

    cut: dict[Path, bytes] = field(default_factory=dict)
    """What each file holds without its marked text."""
    left_out: set[Path] = field(default_factory=set)
    holds_personal_text: bool = False
    diagnostics: Sequence[Diagnostic] = ()


class _Match(NamedTuple):
    path: Path
    text: str
    excerpts: list[Excerpt]
    is_copy: bool
    """Whether the file is mostly an overlay's text."""
    is_installed_copy: bool
    """Whether it belongs to a copy of a skill that `apply` wrote for this user."""


@dataclass(frozen=True)
class Screen:
    """Looks for personal text in the files of one output."""

    project: Project
    is_for_others: bool
    skill_files: Collection[Path] = ()
    """Each skill's own template or `SKILL.md`. What an author writes there is for everybody."""
    team_overlays: Collection[Path] = ()
    read: Callable[[Path], str] = text_at

    def judge(
        self, paths: Iterable[Path], needed: Collection[Path] = (), verbatim: Collection[Path] = ()
    ) -> Screened:
        """Cut marked text out, leave out copies, and refuse what is left.

        Files that are `needed` cannot be left out, and `verbatim` ones not even be changed.
        """
        result, found, matches = Screened(), [], []
        skill_folders = {path.parent for path in self.skill_files}
        is_marked = cache(marks.is_personal_folder)
        for path in dict.fromkeys([*paths, *verbatim]):
            text = self.read(path)
            folder = next(filter(is_marked, self._folders_above(path)), None)
            folder = None if folder in skill_folders else folder
            has_mark = comments.has_personal_mark(text) and not path.name.endswith(".py")
            if has_mark and (path in needed or path in verbatim or path in self.skill_files):
                result.holds_personal_text = True
                found += [marks.marked_error(path)] if self.is_for_others else []
            elif (
                folder or has_mark or marks.is_personal_page(text, path.name)
            ) and path not in needed:
                result.left_out.add(path)
                found.append(_left_out(folder or path, "it was made with personal text"))
                continue
            shared = marks.without_personal_blocks(text, path.name)
            if shared != text and path in verbatim:
                result.holds_personal_text = True
                found.append(self._refusal(path, None, "between our comments", "Delete it here."))
            elif shared != text:
                result.cut[path] = shared.encode()
                found.append(marks.cut_warning(path))
            if shared and self._excerpts and (match := self._match(path, shared)):
                matches.append(match)
        public = {each for match in matches for each in self._public_excerpts(match)}
        for match in matches:
            found.append(self._verdict(match, public, result, match.path in {*needed, *verbatim}))
        result.diagnostics = self.project.settings.without_ignored(unique(found))
        return result

    def _verdict(
        self, match: _Match, public: set[Excerpt], result: Screened, is_needed: bool
    ) -> Diagnostic:
        """Say what becomes of the file, and note it in `result`."""
        private = [each for each in match.excerpts if each not in public]
        first = (private or match.excerpts)[0]
        origin = f"from {short_path(first.origin, self.project.root)}"
        if not private:
            message = f"this shares text {origin}, which counts as the team's and is published"
            return note(_ID, message, match.path, "If it is yours alone, delete it here.")
        if match.is_copy and self.is_for_others and not is_needed:
            result.left_out.add(match.path)
            return _left_out(match.path, f"it is mostly your personal text {origin}")
        result.holds_personal_text = True
        if match.is_installed_copy:
            hint = "Copy the skill as its author gave it, without your edits."
        elif match.is_copy:
            hint = "Delete it here. If it is the team's, delete it from your overlay instead."
        else:
            hint = "Delete it here. If it is the team's, commit this file first."
        return self._refusal(match.path, _line_of(first, match.text), origin, hint)

    def _refusal(self, path: Path, line: int | None, origin: str, hint: str) -> Diagnostic:
        message = f"this holds personal text {origin}"
        if self.is_for_others:
            return error(_ID, f"{message}, and other people get this output", path, line, hint)
        return warning(_ID, f"{message}, so do not pass the output on", path, line, hint)

    def _match(self, path: Path, text: str) -> _Match | None:
        words = rest = words_of(text := readable(text, path.name))
        vocabulary = set(words.split())
        present = [p for p in self._excerpts if p.vocabulary <= vocabulary and p.words in words]
        stores = self._stores_behind(path, {each.origin for each in present if each.is_edit})
        excerpts = [
            p
            for p in present
            if p.is_distinctive or p.origin in stores or (p.words == words and not p.is_edit)
        ]
        for excerpt in (each for each in excerpts if not each.is_edit):
            rest = rest.replace(excerpt.words, b" ")
        is_copy = len(rest) * 2 <= len(words)
        return _Match(path, text, excerpts, is_copy, bool(stores)) if excerpts else None

    def _stores_behind(self, path: Path, stores: Collection[Path]) -> list[Path]:
        """Those of the store's folders that know the stamp of this file, or of its skill."""
        files = (path, *(each / SKILL_FILE for each in self._folders_above(path))) if stores else ()
        stamps = [stamp for each in files if (stamp := split_stamp(self.read(each), APPLIED)[1])]
        records = (read_record(folder, is_shared=False) for folder in stores if stamps)
        return [
            r.folder for r in records if any(r.written.knows_stamp(each.output) for each in stamps)
        ]

    def _public_excerpts(self, match: _Match) -> list[Excerpt]:
        """The excerpts that this file shows to be the team's as well."""
        if match.is_installed_copy:
            return []
        if match.path in self.skill_files:
            return match.excerpts
        if match.is_copy:
            return [each for each in match.excerpts if each.words in self._skills_words]
        committed = ask_git(match.path.parent, "cat-file", "blob", f"HEAD:./{match.path.name}")
        words = words_of(readable(decode(committed or b"", errors="replace"), match.path.name))
        return [p for p in match.excerpts if p.words in words or p.words in self._skills_words]

    @cached_property
    def _excerpts(self) -> list[Excerpt]:
        # Whoever installs from an sdist had no hand in its files.
        found = [] if self.project.from_sdist else personal_excerpts(self.project.lookup)
        teams = b"|".join(words_of(self.read(path)) for path in self.team_overlays)
        return [each for each in found if each.words not in teams]

    @cached_property
    def _skills_words(self) -> bytes:
        texts = (marks.without_personal_blocks(self.read(p), p.name) for p in self.skill_files)
        return b"|".join(words_of(text) for text in texts if not split_stamp(text, APPLIED)[1])

    def _folders_above(self, path: Path) -> list[Path]:
        return [folder for folder in path.parents if not self.project.root.is_relative_to(folder)]


def _left_out(path: Path, reason: str) -> Diagnostic:
    return warning(
        _ID, f"left out: {reason}", path, hint="Delete it, or move it out of the project."
    )


def _line_of(excerpt: Excerpt, text: str) -> int | None:
    lines = enumerate(map(words_of, split_lines(text)), 1)
    starts = (
        n for n, w in lines if w.strip() and (excerpt.words in w or excerpt.words.startswith(w))
    )
    return next(starts, None)
