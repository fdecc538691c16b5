"""This user's own text, from their overlays and edits, in a form that finds it in other files."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.overlay_lookup import Lookup, overlays_in
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.names import OWN_FILES
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.records.store import store_for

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
    text = decode(reader.bytes_in(path), errors="replace") if reader.is_file(path) else ""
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
    for store in (home.store, store_for(home, None, ".workbuddy/skills")):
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
