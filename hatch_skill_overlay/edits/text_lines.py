"""One version of a file as lines, with its language and the structure around each line.

`document.markdown` finds that structure exactly, but parses every line to do it, which takes
several times as long as a whole merge. This module parses only fences and the lines nearby.
"""

from __future__ import annotations

import json
import os
import re
import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count
from textwrap import dedent
from typing import NamedTuple

from hatch_skill_overlay.document.markdown import heading_level
from hatch_skill_overlay.document.text import parse_toml
from hatch_skill_overlay.edits.diff import diff, words_of

ITEM = re.compile(r"(\s*)(?:[-+*]|(\d{1,9})[.)])(?=\s)")
"""The start of a list item. The groups are its indent and its number."""
_HEADING = re.compile(r"#{1,6}(?= )")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})(.*)")
_FIELD = re.compile(r"""\s*["']?(?![A-Z][a-z])[\w.-]+["']?(?=:(?:\s|$)|\s?=)""")
_TERM = re.compile(r"\s*(?:[-+*] )?(\[[^]]+\]:|\*\*[^*]+(?::\*\*|\*\*:)|`[^`]+`:|\|[^|]*\w[^|]*\|)")
_TEMPLATE_SUFFIX = re.compile(r"\.(?:tmpl|template|j2|example|sample)$")
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_FEW_SEARCHES = 12
_STRETCH = 256
"""Fences are read for this many lines at a time."""
_PROSE = ("", "md", "markdown", "mdx", "mdc", "txt", "text", "plaintext", "rst", "adoc")


def language_of(path: str | os.PathLike[str] | None, text: str) -> str:
    """Return the file's suffix. If it has none, return the suffix that its first line suggests."""
    name = _TEMPLATE_SUFFIX.sub("", os.path.basename(path or ""))
    if "." in name:
        return name.rpartition(".")[2].lower()
    if text.startswith("#!"):
        return "py" if "python" in text.partition("\n")[0] else "sh"
    if _JSON_START.match(text):
        return "json"
    # `README` and `LICENSE` are prose, and `Makefile` is not.
    return "md" if name == name.upper() else "sh"


def parses(language: str, text: str) -> bool:
    """Tell whether the text is valid and sets no key twice. Without a parser, any text is valid.

    The language is a file's suffix, or the word on a code fence.
    """
    try:
        if language in ("py", "pyi", "python", "python3"):
            with warnings.catch_warnings(action="ignore"):
                compile(text, "<merge>", "exec", dont_inherit=True)
        elif language == "json":
            json.loads(text, object_pairs_hook=_require_unique_keys)
        elif language == "toml":
            parse_toml(text)
        elif language in ("yaml", "yml"):
            _parse_yaml(text)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return False
    return True


def _parse_yaml(text: str) -> None:
    import yaml

    from hatch_skill_overlay.document.yaml_loader import YAML_ERRORS, Loader

    try:
        nodes = list(yaml.compose_all(text, Loader))
    except YAML_ERRORS as problem:
        raise ValueError from problem
    for node in nodes:
        if isinstance(node, yaml.MappingNode):
            _require_unique_keys([(str(key.value), value) for key, value in node.value])
            nodes += (value for _, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            nodes += node.value


def _require_unique_keys(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise ValueError


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def gist(line: str) -> str:
    """Return the line without trailing space, and with `-` for any bullet or number."""
    item = ITEM.match(line)
    return (f"{item[1]}-{line[item.end() :]}" if item else line).rstrip()


def line_words(line: str) -> frozenset[str]:
    return words_of(gist(line))


def step_number(line: str) -> int | None:
    """Return the number of a numbered list item, or `None` for any other line."""
    item = ITEM.match(line)
    return int(item[2]) if item and item[2] else None


def shape(line: str) -> str:
    """Return `-` for a list item, `|` for a table row, `#` for a heading, `` ` `` for a fence."""
    if ITEM.match(line):
        return "-"
    if _HEADING.match(line):
        return "#"
    if _FENCE.match(line):
        return "`"
    return "|" if line.lstrip().startswith("|") else ""


def field_name(line: str) -> str | None:
    """Return the indent and name of `name: value` or `name = value`. `Note: ...` is prose."""
    found = _FIELD.match(line)
    return found[0] if found else None


def defined_term(line: str) -> str | None:
    """Return what a line defines: a field, a link's label, a row's first cell or a marked term."""
    term = _TERM.match(line)
    return field_name(line) or (term and term[1].lower().replace(":", ""))


class Splice(NamedTuple):
    """Put `lines` in the place of `[start:stop]`. They may be the lines that are there."""

    start: int
    stop: int
    lines: list[str]


def spliced(lines: Sequence[str], splices: Sequence[Splice]) -> list[str]:
    result: list[str] = []
    done = 0
    for start, stop, new in splices:
        result += lines[done:start]
        result += new
        done = stop
    result += lines[done:]
    return result


def splices_between(old: Sequence[str], new: list[str]) -> list[Splice]:
    return [Splice(h.start, h.stop, new[h.new_start : h.new_stop]) for h in diff(old, new)]


class TextLines:
    """A file as lines. The indexes -1 and `len(lines)` are its two ends, and read as blank."""

    def __init__(self, lines: list[str], language: str) -> None:
        self.lines = lines
        self.language, self.is_prose = language, language in _PROSE
        self._indexes: dict[str, int] = {}
        self._sections: dict[int, range] = {}
        self._stretches: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, indexes: Iterable[int]) -> list[str]:
        return [self.lines[index] for index in indexes]

    def line(self, index: int) -> str:
        return self.lines[index] if 0 <= index < len(self.lines) else ""

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each line occurs."""
        return Counter(self.lines)

    def index(self, line: str) -> int:
        """Return the index of a line that occurs once. A table pays only after a few searches."""
        if line not in self._indexes:
            if len(self._indexes) < _FEW_SEARCHES:
                self._indexes[line] = self.lines.index(line)
            else:
                self._indexes = dict(zip(self.lines, count()))
        return self._indexes[line]

    def spliced(self, splices: Sequence[Splice]) -> TextLines:
        """Return a copy of the text with these ranges of lines replaced."""
        text = TextLines(spliced(self.lines, splices), self.language)
        # Correcting the counts is much quicker than counting again.
        text.counts = Counter()
        dict.update(text.counts, self.counts)
        for start, stop, lines in splices:
            text.counts.update(lines)
            text.counts.subtract(self.lines[start:stop])
            for line in self.lines[start:stop]:
                if not text.counts[line]:
                    del text.counts[line]
        return text

    def unique_match(self, index: int, other: TextLines) -> int | None:
        """Return a line's index in `other`, if it has a word and occurs once in each text."""
        line = self.line(index)
        is_unique = self.counts[line] == other.counts[line] == 1
        return other.index(line) if is_unique and any(map(str.isalnum, line)) else None

    def is_blank(self, index: int) -> bool:
        return not self.line(index).strip()

    def above(self, index: int) -> int:
        """Return the index of the nearest line above that is not blank."""
        index -= 1
        while index >= 0 and not self.lines[index].strip():
            index -= 1
        return index

    def below(self, index: int) -> int:
        """Return the index of the nearest line below that is not blank."""
        index += 1
        while index < len(self.lines) and not self.lines[index].strip():
            index += 1
        return index

    def filled(self, start: int, stop: int) -> list[int]:
        """Return the indexes of the lines in that range that are not blank."""
        return [index for index in range(start, stop) if self.lines[index].strip()]

    def gists(self, indexes: Sequence[int]) -> list[str]:
        """Return these lines without trailing space, and with `-` for any bullet or number."""
        return [gist(self.lines[index]) for index in indexes]

    def in_code(self, index: int) -> bool:
        """Tell whether the file is code, or a code block is open just above the line."""
        if not self.is_prose:
            return True
        start = max(index - index % _STRETCH, 0)
        if start not in self._stretches:
            self._stretches[start] = self._fences_around(start)
        return bisect_left(self._stretches[start], index) % 2 == 1

    def _fences_around(self, start: int) -> list[int]:
        """Return the fence lines that tell what is code in the stretch that begins at `start`.

        Among plain fences, a block is open after one that names a language, whatever came first, so
        reading can begin there. Longer fences and tildes nest, and need the whole file read.
        """
        for index in range(start - 1, max(start - 2 * _STRETCH, 0), -1):
            if self.lines[index].startswith("```") and self.lines[index][3:].isalpha():
                fences = self._fences(index, start + _STRETCH)
                if not any("````" in self.lines[i] or "~~~" in self.lines[i] for i in fences):
                    return fences
                break
        return self._all_fences if start else self._fences(0, _STRETCH)

    @cached_property
    def _all_fences(self) -> list[int]:
        return self._fences(0, len(self.lines))

    def _fences(self, start: int, stop: int) -> list[int]:
        """Return the indexes of the lines that open and close code blocks, in turn."""
        fences: list[int] = []
        opener = ""
        for index, line in enumerate(self.lines[start:stop], start):
            if ("`" not in line and "~" not in line) or not (fence := _FENCE.match(line)):
                continue
            if not opener or (fence[1].startswith(opener) and not fence[2].strip()):
                opener = "" if opener else fence[1]
                fences.append(index)
        return fences

    def syntax_errors(self, span: range) -> int:
        """Count the code blocks and frontmatter in `span` that do not parse. A script is one."""
        if not self.is_prose:
            return not parses(self.language, "\n".join(self.lines))
        fences = self._fences(span.start, span.stop)
        blocks = [
            (self.lines[top].strip("`~ \t").lower(), self.lines[top + 1 : bottom])
            for top, bottom in zip(fences[::2], fences[1::2], strict=False)
        ]
        if span.start == 0:
            blocks.append(("yaml", self.lines[1 : self._frontmatter_end]))
        return sum(
            not parses(language, dedent("\n".join(lines))) for language, lines in blocks if lines
        )

    def in_frontmatter(self, index: int) -> bool:
        return 0 < index <= self._frontmatter_end

    @cached_property
    def _frontmatter_end(self) -> int:
        has_one = self.is_prose and self.line(0) == "---" and self.counts["---"] > 1
        return self.lines.index("---", 1) if has_one else 0

    def level(self, index: int) -> int:
        """Return the level of the heading on that line, or 0."""
        level = heading_level(self.line(index), self.line(index + 1))
        return 0 if not level or self.in_code(index) or self.in_frontmatter(index) else level

    def section(self, index: int) -> range:
        """Return the lines from the heading at or above `index`, or from -1, up to the next one."""
        index = min(index, len(self.lines) - 1)
        if index not in self._sections:
            start = next(filter(self.level, range(index, -1, -1)), -1)
            stop = next(filter(self.level, range(index + 1, len(self))), len(self))
            self._sections.update(dict.fromkeys(range(start, stop), range(start, stop)))
        return self._sections[index]

    def siblings(self, index: int, depth: int, reach: int) -> list[int]:
        """Return the lines at that indent which share a parent with a line put before `index`."""
        found = []
        for indexes in (range(index - 1, -1, -1), range(index, len(self.lines))):
            for at in filter(lambda i: self.lines[i].strip(), indexes[:reach]):
                line = self.lines[at]
                if indent(line) < depth or line == "---" or shape(line) == "`":
                    break
                if indent(line) == depth:
                    found.append(at)
        return found

    def steps(self, index: int) -> list[int]:
        """Return the items of the numbered list that the line is in, or is indented under."""
        depth = indent(self.line(index))
        while depth and step_number(self.line(index)) is None:
            index = self.above(index)
            depth = min(depth, indent(self.line(index)))
        if step_number(self.line(index)) is None:
            return []
        depth, found = indent(self.lines[index]), [index]
        for move in (self.above, self.below):
            at = move(index)
            while indent(self.line(at)) > depth or (
                indent(self.line(at)) == depth and step_number(self.line(at)) is not None
            ):
                found.append(at)
                at = move(at)
        return sorted(each for each in found if indent(self.lines[each]) == depth)

    def hash_lines_above(self, index: int) -> list[int]:
        """Return the lines above `index` that start with `#`: headings, and comments in code."""
        return [at for at, line in enumerate(self.lines[:index]) if line and line[0] == "#"]

    def title(self, index: int) -> str:
        """Return the heading line of the section that holds this line."""
        return self.line(self.section(index).start)

    def adjoins(self, index: int) -> bool:
        """Tell whether neither a blank line nor a heading parts the line from the one above."""
        return not any(self.is_blank(i) or self.level(i) for i in (index - 1, index))

    def continues(self, index: int) -> bool:
        """Tell whether the line goes on with the paragraph or list item of the line above it."""
        return not (
            self.is_blank(index)
            or self.is_blank(index - 1)
            or shape(self.lines[index])
            or shape(self.lines[index - 1]) not in ("", "-")
            or "---" in (self.lines[index], self.lines[index - 1])
        )

    def paragraph(self, index: int) -> range:
        """Return the range of the paragraph or list item that holds this line."""
        start, stop = index, index + 1
        while self.continues(start):
            start -= 1
        while self.continues(stop):
            stop += 1
        return range(start, stop)
