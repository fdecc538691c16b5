"""Find the headings, the code and the relative links in Markdown.

This follows CommonMark's block rules as far as is needed, since importing a full parser would take
longer than a whole build. It departs from CommonMark in one way: a tag such as `<example>` hides no
heading or fence, because an agent reads such a tag as plain text.
"""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import unquote

from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.text import split_lines

_HEADING = re.compile(r"#{1,6}(?= |$)")
_HEADING_LINE = re.compile(r" {0,3}(#{1,6})(?:[ \t]|$)")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_UNDERLINE = re.compile(r"=+|-+")
_RULE = re.compile(r"([-*_])(?: *\1){2,}")
_LIST_MARKER = re.compile(r"(?:[-+*]|(\d{1,9})[.)])(?= |$)")
_QUOTE_MARKER = re.compile(r" {0,3}> ?")
_BACKTICKS = re.compile(r"(?<!\\)(\\*+)(`+)")
_BLOCK_STARTS = frozenset("#`~=-*_+><0123456789")
_QUOTE = 0
"""The number for a block quote in a list of containers. A list item has its content's indent."""
_DEEPEST = 32
"""Lists and quotes nested deeper than this are text, since each level rereads the line."""

_LINK = r"""
      (?<!\\)\]\(\s*(?:<([^<>\n]+)>|((?:[^\s()]|\([^\s()]*\))+))(?=\s*\)|\s+["'(])
    | ^[ ]{0,3}\[[^\]^][^\]]*\]:[ \t]*(?:<([^<>\n]+)>|(\S+))(?=\s*$|\s+["'(])
    | <(?:a|img)\b[^<>]*?\s(?:href|src)=["']([^"'\n]+)["']
    """
_LINK_SIGNS = (r"\][(:][^\S\r\n]*(?!https?:|#)\S", r"href=.(?!https?:|#)", r"src=.(?!https?:)")
"""A line that matches none of these has no relative link. Three searches are quicker than one."""
_OPENERS = ("```", "~~~", "<!--")
"""Only a fence or a comment affects how the lines of later blocks are read."""
_NO_FILE = r"^(?:[A-Za-z][\w+.-]*:|[#/~?@]|www\.)|[${}<>*|\[\]]|%[sd]|\.\.\.|…"
"""The pattern of a URL, an absolute path, or a path that somebody is to fill in."""


class LineKind(Enum):
    BLANK = auto()
    TEXT = auto()
    """The first line of a paragraph, a heading or a rule."""
    MORE_TEXT = auto()
    """A later line of a paragraph."""
    CODE = auto()
    COMMENT = auto()
    FRONTMATTER = auto()


class Heading(NamedTuple):
    """A heading outside lists and quotes. It fills `lines[start:stop]`."""

    start: int
    stop: int
    level: int
    title: str


class Outline(NamedTuple):
    """The structure of a Markdown text: the kind of each line, and the headings."""

    kinds: Sequence[LineKind]
    headings: Sequence[Heading]
    unclosed: tuple[int, str] | None
    """The line of a fence or comment that is still open at the end, and the text that closes it."""

    def section_end(self, heading: Heading) -> int:
        """Return the index of the line after the heading's section and its subsections."""
        for other in self.headings:
            if other.start > heading.start and other.level <= heading.level:
                return other.start
        return len(self.kinds)


def outline(lines: Sequence[str], body_start: int = 0) -> Outline:
    """Classify each Markdown line from `body_start` on, and collect the headings."""
    scanner = _Scanner(lines)
    kinds = [LineKind.FRONTMATTER] * body_start
    kinds += map(scanner.read, range(body_start, len(lines)))
    return Outline(kinds, scanner.headings, None if scanner.containers else scanner.unclosed)


def kinds_near(lines: Sequence[str], signs: Iterable[str]) -> Sequence[LineKind]:
    """Classify the blocks in which one of the patterns `signs` matches, as `outline` would.

    The blocks that cannot affect those are skipped, and their lines count as blank.
    """
    text, index = "".join(lines), body_start(lines)
    kinds = [LineKind.FRONTMATTER] * index + [LineKind.BLANK] * (len(lines) - index)
    if not (places := [found.start() for sign in signs for found in re.finditer(sign, text)]):
        return kinds
    above = text[: max(places)]
    places += (found.start() for opener in _OPENERS for found in re.finditer(opener, above))
    scanner, ends = _Scanner(lines), list(accumulate(map(len, lines)))

    def starts_block(index: int) -> bool:
        """Return whether no paragraph, list or quote from above goes on in this line."""
        return lines[index][0] not in " \t\r\n" and not lines[index - 1].strip(" \t\r\n")

    for wanted in (bisect_right(ends, place) for place in sorted(places)):
        index = next(filter(starts_block, range(wanted, index, -1)), index)
        while index < len(lines) and (
            index <= wanted or scanner.unclosed or not starts_block(index)
        ):
            kinds[index] = scanner.read(index)
            index += 1
    return kinds


def heading_level(line: str, below: str) -> int:
    """Return the level of the heading on this line, or 0. `below` is the next line.

    This is quicker than `outline`, but holds only for a line outside code, lists and quotes.
    """
    if hashes := _HEADING_LINE.match(line):
        return len(hashes[1])
    is_text = bool(line.strip()) and line[0] not in _BLOCK_STARTS and not line[0].isspace()
    if is_text and _UNDERLINE.fullmatch(underline := below.strip()):
        return 1 if underline[0] == "=" else 2
    return 0


def find_in_prose(
    pattern: re.Pattern[str], lines: Sequence[str], kinds: Sequence[LineKind]
) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield each match outside code blocks, code spans and comments, with its line's index."""
    paragraph = range(0)
    offsets: list[int] = []
    edges: list[int] = []
    prose = (LineKind.TEXT, LineKind.MORE_TEXT)
    for index in [index for index, kind in enumerate(kinds) if kind in prose]:
        for match in pattern.finditer(lines[index]):
            if index not in paragraph:
                paragraph = _paragraph_around(index, kinds)
                own_lines = lines[paragraph.start : paragraph.stop]
                offsets = [0, *accumulate(map(len, own_lines))]
                edges = _code_span_edges("".join(own_lines))
            offset = offsets[index - paragraph.start] + match.start()
            if bisect_right(edges, offset) % 2 == 0:
                yield index, match


class _Scanner:
    """A reader of Markdown lines, in order. It tracks the open lists, quotes and fences."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self.headings: list[Heading] = []
        self.containers: list[int] = []
        self.unclosed: tuple[int, str] | None = None
        self.paragraph: int | None = None
        self.item_is_empty = False

    def read(self, index: int) -> LineKind:
        """Consume the next line, and return its kind."""
        line = self.lines[index].rstrip(" \t\r\n")
        if "\t" in line:
            line = line.expandtabs(4)
        depth = 0
        if self.containers:
            line, depth = self._continue_containers(line)
        if self.unclosed:
            if depth == len(self.containers):
                return self._continue_fence_or_comment(line, self.unclosed[1])
            self.unclosed = None
        return self._read_block(index, line, depth)

    def _continue_containers(self, line: str) -> tuple[str, int]:
        """Strip the markers of open lists and quotes. Return the rest, and how many go on."""
        was_empty, self.item_is_empty = self.item_is_empty, False
        for depth, indent in enumerate(self.containers):
            if indent == _QUOTE:
                marker = _QUOTE_MARKER.match(line)
                if not marker:
                    return line, depth
                line = line[marker.end() :]
            elif line[:indent].strip(" ") or (
                not line and was_empty and depth + 1 == len(self.containers)
            ):
                return line, depth
            else:
                line = line[indent:]
        return line, len(self.containers)

    def _continue_fence_or_comment(self, line: str, closer: str) -> LineKind:
        if closer == "-->":
            if closer in line:
                self.unclosed = None
            return LineKind.COMMENT
        text = line.lstrip(" ")
        if text.startswith(closer) and not text.strip(closer[0]) and len(line) - len(text) < 4:
            self.unclosed = None
        return LineKind.CODE

    def _read_block(self, index: int, line: str, depth: int) -> LineKind:
        """Classify a line outside any fence or comment, entering the lists and quotes it opens."""
        while True:
            text = line.lstrip(" ")
            indent = len(line) - len(text)
            if not text:
                return self._start_block(LineKind.BLANK, depth)
            if indent >= 4:
                if self.paragraph is None:
                    return self._start_block(LineKind.CODE, depth)
                break
            if text[0] not in _BLOCK_STARTS:
                break
            if kind := self._read_leaf(index, text, depth):
                return kind
            rest = self._open_container(text, indent, depth) if depth < _DEEPEST else None
            if rest is None:
                break
            line, depth = rest, depth + 1
        if self.paragraph is not None:
            return LineKind.MORE_TEXT
        del self.containers[depth:]
        self.paragraph = index
        return LineKind.TEXT

    def _read_leaf(self, index: int, text: str, depth: int) -> LineKind | None:
        """Return the kind of a fence, comment, heading or rule that starts here, or `None`."""
        if fence := _FENCE.match(text):
            self.unclosed = (index, fence[0])
            return self._start_block(LineKind.CODE, depth)
        if text.startswith("<!--"):
            self.unclosed = None if "-->" in text else (index, "-->")
            return self._start_block(LineKind.COMMENT, depth)
        if hashes := _HEADING.match(text):
            title = text[hashes.end() :]
            if (bare := title.rstrip("#")).endswith(" "):
                title = bare
            heading = Heading(index, index + 1, hashes.end(), title.strip(" "))
        elif (
            self.paragraph is not None
            and depth == len(self.containers)
            and _UNDERLINE.fullmatch(text)
        ):
            title = " ".join(line.strip() for line in self.lines[self.paragraph : index])
            heading = Heading(self.paragraph, index + 1, 1 if text[0] == "=" else 2, title)
        else:
            return self._start_block(LineKind.TEXT, depth) if _RULE.fullmatch(text) else None
        if depth == 0:
            self.headings.append(heading)
        return self._start_block(LineKind.TEXT, depth)

    def _open_container(self, text: str, indent: int, depth: int) -> str | None:
        """Enter the quote or list item that starts here, and return the rest of the line."""
        if text[0] == ">":
            container, rest = _QUOTE, text[1:].removeprefix(" ")
        elif marker := _LIST_MARKER.match(text):
            rest = text[marker.end() :]
            interrupts = self.paragraph is not None and depth == len(self.containers)
            if interrupts and (not rest or int(marker[1] or 1) != 1):
                return None
            gap = len(rest) - len(rest.lstrip(" "))
            gap = gap if 1 <= gap <= 4 else 1
            container, rest = indent + marker.end() + gap, rest[gap:]
            self.item_is_empty = not rest
        else:
            return None
        self.containers[depth:] = [container]
        self.paragraph = None
        return rest

    def _start_block(self, kind: LineKind, depth: int) -> LineKind:
        """End the open paragraph and any list or quote deeper than `depth`, and return `kind`."""
        del self.containers[depth:]
        self.paragraph = None
        return kind


def closing_text(text: str) -> str:
    """Return the text that ends the last line and closes an open fence or comment."""
    end = "\n" if text and not text.endswith("\n") else ""
    unclosed = outline(split_lines(text + end)).unclosed
    return f"{end}{unclosed[1]}\n" if unclosed else end


class Link(NamedTuple):
    href: str
    """The link's address as it is written."""
    target: str
    """The path that the link leads to, relative to the same folder as the file's name."""
    line: int
    from_skill_folder: str | None = None
    """The target if the link is read from the skill's folder, as the specification asks."""


def relative_links(text: str, file: str) -> Iterator[Link]:
    """Yield the links to other files that lie outside code. `file` is the text's own path."""
    if not any(re.search(sign, text) for sign in _LINK_SIGNS):
        return
    lines = split_lines(text)
    kinds = kinds_near(lines, _LINK_SIGNS)
    for index, match in find_in_prose(re.compile(_LINK, re.VERBOSE), lines, kinds):
        href = next(filter(None, match.groups()))
        if not re.search(_NO_FILE, href):
            path = unquote(re.split(r"[#?]", re.sub(r"\\([^\w.])", r"\1", href))[0])
            target = posixpath.normpath(posixpath.join(posixpath.dirname(file), path))
            if "\0" not in target:
                from_skill_folder = None if path.startswith("..") else posixpath.normpath(path)
                yield Link(href, target, index + 1, from_skill_folder)


def _paragraph_around(index: int, kinds: Sequence[LineKind]) -> range:
    start, stop = index, index + 1
    while kinds[start] is LineKind.MORE_TEXT:
        start -= 1
    while stop < len(kinds) and kinds[stop] is LineKind.MORE_TEXT:
        stop += 1
    return range(start, stop)


def _code_span_edges(text: str) -> list[int]:
    """Return the start and the end of each code span, in one sorted list."""
    runs = list(_BACKTICKS.finditer(text))
    ends_by_width: dict[int, list[int]] = defaultdict(list)
    for run in runs:
        ends_by_width[len(run[2])].append(run.end())
    edges: list[int] = []
    for opener in runs:
        if edges and opener.start(2) < edges[-1]:
            continue
        ends = ends_by_width[len(opener[2]) - len(opener[1]) % 2]
        if (closer := bisect_right(ends, opener.end())) < len(ends):
            edges += (opener.start(2), ends[closer])
    return edges
