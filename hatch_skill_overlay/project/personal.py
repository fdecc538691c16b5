"""Search the files of an output for personal text, and keep that text from other people.

Anybody's personal text is known by our marks. This user's is also known by its words, which come
from their personal overlays and their edits.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS, SEEN_FOLDER, WRITTEN_FILE, Home
from hatch_skill_overlay.context.overlays import OverlayFinder, overlays_in
from hatch_skill_overlay.context.settings import place_of_setting
from hatch_skill_overlay.diagnostics import Diagnostic, error, note, short_path, unique, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.comments import (
    APPLY_OWNER_PREFIX,
    STAMP_ENTRY,
    split_stamp,
    written_key,
)
from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.names import FILES_FOLDER, SKILL_FILE
from hatch_skill_overlay.document.text import read_searchable, searchable, split_lines
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.project.contents import (
    personal_blocks_cut_warning,
    without_personal_blocks,
)
from hatch_skill_overlay.project.project import Project

_ID = "publish.personal"
_FEWEST_WORDS, _FEWEST_BYTES = 6, 32
_RARE_TOKEN = re.compile(r"(?<!\S)(?=\S*\d)(?=\S*[^\W\d_])\S{11,}|\S{32,}")
"""A ticket, a key, a host's name, or a sentence in a script without spaces."""
_LOWER_CASE_WITHOUT_PUNCTUATION = bytes(
    ord(chr(code).lower() if chr(code).isalnum() else " ") if code < 128 else code
    for code in range(256)
)
_SITE_MARK = "skill-overlay-personal.txt"
"""A file that releases before 0.3.0 put in a site that they built with personal text."""
_PREVIEW_BOXES = [f'<section class="so-layer so-{kind}" id=' for kind in ("personal", "overridden")]


@dataclass(frozen=True)
class Excerpt:
    """A piece of the user's personal text, in lower case and without punctuation."""

    words: bytes
    origin: Path
    """The overlay, or the folder in the store that holds the edit."""
    is_edit: bool = False
    is_distinctive: bool = True
    """Whether another author would hardly write the same."""

    @cached_property
    def vocabulary(self) -> frozenset[bytes]:
        return frozenset(self.words.split())


@dataclass
class ScreenResult:
    """The result of a search for personal text."""

    cut: dict[Path, bytes] = field(default_factory=dict)
    """The files that have marked personal blocks, each with its content without them."""
    left_out: set[Path] = field(default_factory=set)
    holds_personal_text: bool = False
    """Whether the remaining files still hold personal text."""
    diagnostics: Sequence[Diagnostic] = ()


class _Match(NamedTuple):
    """A file in which excerpts were found."""

    path: Path
    text: str
    excerpts: list[Excerpt]
    is_overlay_copy: bool
    """Whether the file is mostly an overlay's text."""
    is_installed_copy: bool
    """Whether the file belongs to a copy of a skill that `apply` wrote for this user."""


def _read_unless_binary(path: Path) -> str:
    text = read_searchable(path) if reader.is_file(path) else ""
    return "" if "\0" in text else text


@dataclass(frozen=True)
class Screen:
    """The search for personal text in the files of one output."""

    project: Project
    is_for_others: bool
    skill_files: Collection[Path] = ()
    """Each skill's own template or `SKILL.md`. What an author writes there is for everybody."""
    team_overlays: Collection[Path] = ()
    read: Callable[[Path], str] = _read_unless_binary
    excerpts: Sequence[Excerpt] | None = None
    """The user's `personal_excerpts`, if the caller has them already."""

    def judge(
        self, paths: Iterable[Path], needed: Collection[Path] = (), verbatim: Collection[Path] = ()
    ) -> ScreenResult:
        """Cut marked text out, leave out copies of personal files, and report what remains.

        Files that are `needed` cannot be left out, and `verbatim` ones cannot even be changed.
        """
        result, found, matches = ScreenResult(), [], list[_Match]()
        skill_folders = {path.parent for path in self.skill_files}
        is_personal_folder, required = cache(_is_personal_folder), {*needed, *verbatim}
        for path in dict.fromkeys([*paths, *verbatim]):
            text = self.read(path)
            folder = next(filter(is_personal_folder, self._folders_above(path)), None)
            folder = None if folder in skill_folders else folder
            has_mark = comments.has_personal_mark(text) and not path.name.endswith(".py")
            if has_mark and (path in required or path in self.skill_files):
                result.holds_personal_text = True
                found += [personal_mark_error(path)] if self.is_for_others else []
            elif (folder or has_mark or _is_personal_page(text, path.name)) and path not in needed:
                result.left_out.add(path)
                found.append(
                    _left_out_warning(folder or path, "this path contains your personal text")
                )
                continue
            shared = without_personal_blocks(text, path.name)
            if shared != text and path in verbatim:
                result.holds_personal_text = True
                origin, hint = "from a built skill", "Delete it here."
                found.append(self._personal_text_diagnostic(path, None, origin, hint))
            elif shared != text:
                result.cut[path] = shared.encode()
                found.append(personal_blocks_cut_warning(path))
            if shared and self._excerpts_to_search_for:
                matches += filter(None, [self._find_excerpts(path, shared)])
        public = {each for match in matches for each in self._public_excerpts(match)}
        found += (self._decide(each, public, each.path in required, result) for each in matches)
        result.diagnostics = unique(found)
        return result

    def judge_commands(self, result: ScreenResult) -> None:
        """Add to `result` each command of this build that has printed personal text."""
        for name, output in self.project.command_outputs.items():
            path, line = place_of_setting(name, self.project.settings_files)
            match = self._find_excerpts(Path(), f"{output}\n{_without_markup(output, '.json')}")
            excerpts = match.excerpts if match else []
            private = [each for each in excerpts if each.words not in self._words_of_skills]
            if private or comments.has_personal_mark(output):
                origin = short_path(private[0].origin, self.project.root) if private else "a skill"
                hint = "Change the program so that it prints no personal text."
                subject = f"the output of the command '{name}'"
                found = self._personal_text_diagnostic(path, line, f"from {origin}", hint, subject)
                result.holds_personal_text = True
                result.diagnostics = (*result.diagnostics, found)

    def _decide(
        self, match: _Match, public: set[Excerpt], is_required: bool, result: ScreenResult
    ) -> Diagnostic:
        """Record in `result` what becomes of the file, and return the diagnostic that says so."""
        private = [each for each in match.excerpts if each not in public]
        first = (private or match.excerpts)[0]
        origin = f"from {short_path(first.origin, self.project.root)}"
        if not private:
            message = f"this file has text {origin}, but the repository already shares that text"
            hint = "If the text is private, delete it from this file."
            return note(_ID, message, match.path, hint)
        if match.is_overlay_copy and self.is_for_others and not is_required:
            result.left_out.add(match.path)
            return _left_out_warning(match.path, f"this file is mostly your personal text {origin}")
        result.holds_personal_text = True
        hint = "Delete the text here. If it is for the team, commit this file first."
        if match.is_installed_copy:
            hint = "Start from a fresh copy of the skill, without your edits."
        elif match.is_overlay_copy:
            hint = "If the text is private, delete it here. If not, delete it from your overlay."
        line = _first_line_of(first, match.text)
        return self._personal_text_diagnostic(match.path, line, origin, hint)

    def _personal_text_diagnostic(
        self,
        path: Path | None,
        line: int | None,
        origin: str,
        hint: str,
        subject: str = "this file",
    ) -> Diagnostic:
        message = f"{subject} contains personal text {origin}"
        if self.is_for_others:
            message += ", which other people would be able to read"
            return error(_ID, message, path, line, hint)
        return warning(_ID, f"{message}, so do not share the output", path, line, hint)

    def _find_excerpts(self, path: Path, text: str) -> _Match | None:
        text = _without_markup(text, path.name)
        words = _words_of(text)
        vocabulary = set(words.split())
        searched = self._excerpts_to_search_for
        present = [e for e in searched if e.vocabulary <= vocabulary and e.words in words]
        stores = self._stores_that_wrote(path, {each.origin for each in present if each.is_edit})
        excerpts = [
            e
            for e in present
            if e.is_distinctive or e.origin in stores or (e.words == words and not e.is_edit)
        ]
        other_words = words
        for excerpt in (each for each in excerpts if not each.is_edit):
            other_words = other_words.replace(excerpt.words, b" ")
        is_overlay_copy = len(other_words) * 2 <= len(words)
        return _Match(path, text, excerpts, is_overlay_copy, bool(stores)) if excerpts else None

    def _stores_that_wrote(self, path: Path, stores: Collection[Path]) -> list[Path]:
        """Return those of `stores` whose records show that `apply` wrote this file or its skill."""
        files = (path, *(each / SKILL_FILE for each in self._folders_above(path))) if stores else ()
        stamps = (split_stamp(self.read(each), APPLY_OWNER_PREFIX)[1] for each in files)
        keys = [written_key(STAMP_ENTRY, stamp.output) for stamp in stamps if stamp]
        return [s for s in stores if any(key in read_searchable(s / WRITTEN_FILE) for key in keys)]

    def _public_excerpts(self, match: _Match) -> list[Excerpt]:
        """Return the file's excerpts that are the team's too: in a skill, or committed already."""
        if match.is_installed_copy:
            return []
        if match.path in self.skill_files:
            return match.excerpts
        if match.is_overlay_copy:
            return [each for each in match.excerpts if each.words in self._words_of_skills]
        committed = ask_git(match.path.parent, "cat-file", "blob", f"HEAD:./{match.path.name}")
        words = _words_of(_without_markup(searchable(committed), match.path.name))
        return [e for e in match.excerpts if e.words in words or e.words in self._words_of_skills]

    @cached_property
    def _excerpts_to_search_for(self) -> list[Excerpt]:
        if self.project.from_sdist:  # Whoever installs from an sdist had no hand in its files.
            return []
        found = personal_excerpts(self.project.lookup) if self.excerpts is None else self.excerpts
        teams = b"|".join(_words_of(self.read(path)) for path in self.team_overlays)
        return [each for each in found if each.words not in teams]

    @cached_property
    def _words_of_skills(self) -> bytes:
        """The words of the skills' own main files, without any personal text."""
        texts = (without_personal_blocks(self.read(p), p.name) for p in self.skill_files)
        return b"|".join(
            _words_of(text) for text in texts if not split_stamp(text, APPLY_OWNER_PREFIX)[1]
        )

    def _folders_above(self, path: Path) -> list[Path]:
        """Return the folders around the path, except for the project's root and those above it."""
        root = self.project.root.parts
        return [folder for folder in path.parents if folder.parts != root[: len(folder.parts)]]


def personal_excerpts(lookup: OverlayFinder) -> list[Excerpt]:
    """Return the excerpts of every personal overlay, and of every edit in the personal store."""
    home = lookup.home
    above = (folder / name for folder in lookup.folders_above() for name in PROJECT_FOLDERS)
    overlays = [
        *overlays_in([*home.skills_folders, home.stored_overlays, *above]),
        *filter(lookup.is_private, lookup.all_overlays(Layer.WORKSPACE)),
    ]
    found = [each for path in overlays for each in _overlay_excerpts(path)]
    for overlay in overlays:
        # A file that an overlay adds counts only whole, since much in a script is everybody's.
        for path in reader.everything_below(overlay.with_name(FILES_FOLDER)):
            text = _read_unless_binary(path)
            found.append(Excerpt(_words_of(text), path, is_distinctive=_is_distinctive(text)))
    return [each for each in dict.fromkeys([*found, *_edit_excerpts(home)]) if each.words.strip()]


def personal_mark_error(path: Path | None) -> Diagnostic:
    """Return the error for a file that is marked as changed by a personal layer."""
    message = "this file cannot be published, because your personal changes are mixed in"
    hint = "Publish from the skill's source, or build it with '--overlays workspace'."
    return error(_ID, message, path, hint=hint)


def _overlay_excerpts(path: Path) -> Iterator[Excerpt]:
    """Yield the pieces of a personal overlay's text to search published files for."""
    text = _read_unless_binary(path)
    overlay = parse_overlay(text, Layer.PERSONAL, path)
    for value in (*(key.value for key in overlay.header.keys), *overlay.header.variables.values()):
        if isinstance(value, str) and _is_distinctive(value):
            yield Excerpt(_words_of(value), path)
    yield Excerpt(_words_of(text), path, is_distinctive=_is_distinctive(text))
    for section in overlay.sections:
        lines = [line for _, line in section.lines[section.heading_size :]]
        # A single line of code is often everybody's.
        kinds = zip(lines, outline(lines, 0).kinds, strict=True)
        prose = (line for line, kind in kinds if kind is not LineKind.CODE)
        for each in filter(_is_distinctive, ("".join(lines), *prose)):
            yield Excerpt(_words_of(each), path)
        # Behind our comment even one word counts, also if the comment is quoted or never closed.
        yield Excerpt(_words_of(f"{comments.begin(Layer.PERSONAL)} {section.text}"), path)


def _edit_excerpts(home: Home) -> Iterator[Excerpt]:
    """Yield each line that the user's recorded edits add to an installed skill."""
    for store in (home.store, home.workbuddy_store):
        for after in reader.glob(store, "*/_edits/*.after"):
            before = _read_unless_binary(after.with_suffix(".before"))
            old_lines, old_words = set(split_lines(before)), _words_of(before)
            for line in split_lines(_read_unless_binary(after)):
                if line not in old_lines and _words_of(line) not in old_words:
                    yield Excerpt(_words_of(line), after.parents[1], True, _is_distinctive(line))


def _words_of(text: str) -> bytes:
    """Return the text without case, punctuation or layout, and with a space at each end."""
    words = text.encode(errors="replace").translate(_LOWER_CASE_WITHOUT_PUNCTUATION).split()
    return b" %b " % b" ".join(words)


def _is_distinctive(text: str) -> bool:
    """Return whether the text is long or rare enough that nobody else would write the same."""
    words = _words_of(text)
    is_long = len(words.split()) >= _FEWEST_WORDS and len(words) >= _FEWEST_BYTES
    return is_long or bool(_RARE_TOKEN.search(text))


def _without_markup(text: str, name: str) -> str:
    """Return the text of the file `name` without the tags or escapes of its format."""
    if name.endswith((".html", ".htm", ".xml")):
        return html.unescape(re.sub(r"<(?!!--)[^<>]*>", " ", text))
    if name.endswith((".json", ".jsonl", ".ipynb")):
        escape = r"\\(?:u([0-9a-fA-F]{4})|.)"
        return re.sub(escape, lambda found: chr(int(found[1] or "20", 16)), text)
    return text


def _first_line_of(excerpt: Excerpt, text: str) -> int | None:
    for number, words in enumerate(map(_words_of, split_lines(text)), 1):
        if words.strip() and (excerpt.words in words or excerpt.words.startswith(words)):
            return number
    return None


def _is_personal_page(text: str, name: str) -> bool:
    """Return whether the file is a page of the preview that shows personal text."""
    return name.endswith((".html", ".htm")) and any(box in text for box in _PREVIEW_BOXES)


def _is_personal_folder(folder: Path) -> bool:
    """Return whether the folder is part of a store, or a site or skill with personal changes."""
    has_texts = (reader.is_dir(folder / name) for name in ("_edits", "_copies"))
    is_store = reader.is_file(folder / "ledger.md") and any(has_texts)
    is_store |= folder.name == SEEN_FOLDER and any(reader.glob(folder, "*.json"))
    skill = read_searchable(folder / SKILL_FILE) if reader.is_file(folder / SKILL_FILE) else ""
    return is_store or reader.is_file(folder / _SITE_MARK) or comments.has_personal_mark(skill)


def _left_out_warning(path: Path, reason: str) -> Diagnostic:
    hint = "Delete the file, or move it out of the project."
    return warning(_ID, f"{reason}, so it is left out", path, hint=hint)
