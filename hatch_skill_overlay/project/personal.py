"""Decide what becomes of each file with personal text that is on its way into an output."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.home import SEEN_FOLDER, WRITTEN_FILE, Home
from hatch_skill_overlay.context.overlays import Lookup, overlays_in
from hatch_skill_overlay.diagnostics import Diagnostic, error, note, short_path, unique, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.names import OWN_FILES, SKILL_FILE
from hatch_skill_overlay.document.stamp import APPLIED, STAMPS, split_stamp, written_key
from hatch_skill_overlay.document.text import read_searchable, searchable, split_lines
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.overlay.slot import without_layer
from hatch_skill_overlay.project.project import Project

# PART: This user's own text, from their overlays and edits, in a form that finds it in other files.

_FEWEST_WORDS, _FEWEST_BYTES = 6, 32
_TOKEN = re.compile(r"(?<!\S)(?=\S*\d)(?=\S*[^\W\d_])\S{11,}|\S{32,}")
"""A ticket, a key, a host's name, or a sentence in a script without spaces."""
_FOLDED = bytes(
    ord(chr(code).lower() if chr(code).isalnum() else " ") if code < 128 else code
    for code in range(256)
)


@dataclass(frozen=True)
class Excerpt:
    words: bytes
    origin: Path
    """The overlay, or the folder in the store that holds the edit."""
    is_edit: bool = False
    is_distinctive: bool = True
    """Whether another author would hardly write the same."""

    @cached_property
    def vocabulary(self) -> frozenset[bytes]:
        return frozenset(self.words.split())


def words_of(text: str) -> bytes:
    """The text without case, punctuation or layout, and with a space at each end."""
    return b" %b " % b" ".join(text.encode(errors="replace").translate(_FOLDED).split())


def readable(text: str, name: str) -> str:
    """The text of the file `name` without the tags or escapes of its format."""
    if name.endswith((".html", ".htm", ".xml")):
        return html.unescape(re.sub(r"<(?!!--)[^<>]*>", " ", text))
    if name.endswith((".json", ".jsonl", ".ipynb")):
        escape = r"\\(?:u([0-9a-fA-F]{4})|.)"
        return re.sub(escape, lambda found: chr(int(found[1] or "20", 16)), text)
    return text


def text_at(path: Path) -> str:
    """The file's text, however it is encoded; none for a binary file."""
    text = read_searchable(path) if reader.is_file(path) else ""
    return "" if "\0" in text else text


def personal_excerpts(lookup: Lookup) -> list[Excerpt]:
    """The excerpts of every personal overlay, and of every edit of a skill in the home folder."""
    home = lookup.home
    above = (folder / name for folder in lookup.folders_above() for name in PROJECT_FOLDERS)
    overlays = [
        *overlays_in([*home.skills_folders, home.safe_overlays, *above]),
        *filter(lookup.is_private, lookup.all_overlays(Layer.WORKSPACE)),
    ]
    found = [each for path in overlays for each in _of_overlay(path)]
    tops = (path.with_name(OWN_FILES) for path in overlays)
    found += (
        each for top in tops for path in reader.everything_below(top) for each in _of_file(path)
    )
    return [each for each in dict.fromkeys([*found, *_of_edits(home)]) if each.words.strip()]


def _of_overlay(path: Path) -> Iterator[Excerpt]:
    text = text_at(path)
    overlay = parse_overlay(text, Layer.PERSONAL, path)
    values = (*(key.value for key in overlay.header.keys), *overlay.header.variables.values())
    texts = (value for value in values if isinstance(value, str) and _is_distinctive(value))
    yield from (Excerpt(words_of(each), path) for each in texts)
    yield Excerpt(words_of(text), path, is_distinctive=_is_distinctive(text))
    for section in overlay.sections:
        lines = [line for _, line in section.lines[section.heading_size :]]
        # A single line of code is often everybody's.
        kinds = zip(lines, outline(lines, 0).kinds, strict=True)
        prose = (line for line, kind in kinds if kind is not LineKind.CODE)
        for each in filter(_is_distinctive, ("".join(lines), *prose)):
            yield Excerpt(words_of(each), path)
        # Behind our comment even a word is telling, also if the comment is quoted or never closed.
        yield Excerpt(words_of(f"{comments.begin(Layer.PERSONAL)} {section.text}"), path)


def _of_file(path: Path) -> Iterator[Excerpt]:
    """A file of the user's own counts only whole: much in a script is everybody's."""
    text = text_at(path)
    yield Excerpt(words_of(text), path, is_distinctive=_is_distinctive(text))


def _of_edits(home: Home) -> Iterator[Excerpt]:
    for store in (home.store, home.workbuddy_store):
        for after in reader.glob(store, "*/_edits/*.after"):
            before = words_of(text := text_at(after.with_suffix(".before")))
            unchanged = set(split_lines(text))
            for line in split_lines(text_at(after)):
                if line not in unchanged and (words := words_of(line)) not in before:
                    yield Excerpt(words, after.parents[1], True, _is_distinctive(line))


def _is_distinctive(text: str) -> bool:
    words = words_of(text)
    is_long = len(words.split()) >= _FEWEST_WORDS and len(words) >= _FEWEST_BYTES
    return is_long or bool(_TOKEN.search(text))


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
        is_marked = cache(is_personal_folder)
        for path in dict.fromkeys([*paths, *verbatim]):
            text = self.read(path)
            folder = next(filter(is_marked, self._folders_above(path)), None)
            folder = None if folder in skill_folders else folder
            has_mark = comments.has_personal_mark(text) and not path.name.endswith(".py")
            if has_mark and (path in needed or path in verbatim or path in self.skill_files):
                result.holds_personal_text = True
                found += [marked_error(path)] if self.is_for_others else []
            elif (folder or has_mark or is_personal_page(text, path.name)) and path not in needed:
                result.left_out.add(path)
                found.append(_left_out(folder or path, "it was made with personal text"))
                continue
            shared = without_personal_blocks(text, path.name)
            if shared != text and path in verbatim:
                result.holds_personal_text = True
                found.append(self._refusal(path, None, "between our comments", "Delete it here."))
            elif shared != text:
                result.cut[path] = shared.encode()
                found.append(cut_warning(path))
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
        keys = [written_key(STAMPS, stamp.output) for stamp in stamps]
        return [
            folder
            for folder in stores
            if any(key in read_searchable(folder / WRITTEN_FILE) for key in keys)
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
        words = words_of(readable(searchable(committed), match.path.name))
        return [p for p in match.excerpts if p.words in words or p.words in self._skills_words]

    @cached_property
    def _excerpts(self) -> list[Excerpt]:
        # Whoever installs from an sdist had no hand in its files.
        found = [] if self.project.from_sdist else personal_excerpts(self.project.lookup)
        teams = b"|".join(words_of(self.read(path)) for path in self.team_overlays)
        return [each for each in found if each.words not in teams]

    @cached_property
    def _skills_words(self) -> bytes:
        texts = (without_personal_blocks(self.read(p), p.name) for p in self.skill_files)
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


# PART: Personal text that our own marks give away, whoever wrote it.

SITE_MARK = "skill-overlay-personal.txt"
"""Lies in a site that a release before 0.3.0 built with personal text."""

_BEGIN = comments.begin(Layer.PERSONAL)
_BOXES = tuple(f'<section class="so-layer so-{kind}" id=' for kind in ("personal", "overridden"))


def without_personal_blocks(text: str, name: str) -> str:
    """The text of the file `name` without what our comments enclose. Quoted ones do not count."""
    is_marked = text.startswith(_BEGIN) or f"\n{_BEGIN}" in text or f"\r{_BEGIN}" in text
    # In Python they can only be part of a string.
    return without_layer(text, Layer.PERSONAL) if is_marked and not name.endswith(".py") else text


def cut_warning(path: Path) -> Diagnostic:
    message = "the personal text that was built into this file is left out"
    hint = "Delete it here, with the 'begin personal' and 'end personal' comments around it."
    return warning("publish.personal", message, path, hint=hint)


def is_personal_page(text: str, name: str) -> bool:
    """Whether this is a page of the preview that shows personal text."""
    return name.endswith((".html", ".htm")) and any(box in text for box in _BOXES)


def is_personal_folder(folder: Path) -> bool:
    """Whether this is a site or a skill with personal changes, or a part of a store."""
    has_texts = (reader.is_dir(folder / name) for name in ("_edits", "_copies"))
    is_store = reader.is_file(folder / "ledger.md") and any(has_texts)
    is_store |= folder.name == SEEN_FOLDER and any(reader.glob(folder, "*.json"))
    return is_store or reader.is_file(folder / SITE_MARK) or _holds_marked_skill(folder)


def marked_error(path: Path | None) -> Diagnostic:
    message = "this has personal changes that cannot be cut out, and other people would get it"
    hint = "Start from the skill's own source, or from a build with '--overlays workspace'."
    return error("publish.personal", message, path, hint=hint)


def _holds_marked_skill(folder: Path) -> bool:
    data = reader.bytes_in(folder / SKILL_FILE) if reader.is_file(folder / SKILL_FILE) else b""
    return comments.has_personal_mark(searchable(data))
