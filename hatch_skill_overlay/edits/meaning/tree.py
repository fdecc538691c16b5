"""The parent of each line: the heading, lead-in, item, fence, key or statement that it is under."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from typing import NamedTuple

from hatch_skill_overlay.edits.languages import Language, language_named
from hatch_skill_overlay.edits.text_lines import TextLines, indent, shape

ROOT = -1
"""The parent of a line that is under nothing."""
_HEADING_REACH = 2000

COMMENT = re.compile(r"\s*(?:#|//|--\s)")
_TABLE_OR_STAGE = re.compile(r"\[\[?[\w\"'][^,=]*\]\s*(?:[#;].*)?$|FROM \S+(?: (?i:as) \S+)?$")
_GOES_ON = re.compile(r"\s*(?:[]}).]|</|(?:else|elif|except|finally|catch|fi|done|esac|then|do)\b)")
_ELSE_IF = re.compile(r"\W*(?:elif|else if)\b")
_OPENS_BODY = re.compile(r"(?:^|[;\s])(?:then|do)$")
_ENDS_BODY = re.compile(r"(?:else|elif|fi|done|end)\b")
_UNFINISHED = ("\\", "&&", "||", " |")
_LONG_STRING = re.compile(r"""("{3}|'{3})""")
_LITERALS = {
    Language.PYTHON: _LONG_STRING,
    Language.TOML: _LONG_STRING,
    Language.OTHER_CODE: re.compile(r"""(?<!<)<<[-~]?\s*["']?([A-Z_]\w*)|^\s*/\*"""),
}
_OPENING_TAG = re.compile(r"\s*<(?:([A-Za-z][\w:-]*)(?:\s[^<>]*)?(?<!/)>\s*$|!--(?!.*-->))")
_LABEL = re.compile(r"(\*\*|__)[^*_]+\1:?\s*$")
_RULE = re.compile(r"[-*_]{3,}\s*$")


class Block(NamedTuple):
    """Lines in one language: a file of code, the frontmatter, or the inside of a code block."""

    language: Language
    lines: range


class _Opener(NamedTuple):
    """A tag or comment with what closes it, or a label in bold, which lasts until the next one."""

    at: int
    closer: str


class ParentTree:
    """A text with its lines' parents. Prose is read a section at a time, when it is asked about."""

    def __init__(self, page: TextLines) -> None:
        self.page = page
        self._parents: dict[int, int] = {}
        self._blocks: dict[int, Block] = {}
        self._lead_ins: set[int] = set()

    def parent(self, index: int) -> int:
        if index not in self._parents and self.page.level(index):
            self._parents[index] = self._heading_above(index)
        self._read_around(index)
        return self._parents.get(index, ROOT)

    def is_under(self, index: int, ancestor: int) -> bool:
        while index != ROOT and (index := self.parent(index)) != ancestor:
            pass
        return index == ancestor

    def block(self, index: int) -> Block | None:
        """The code or frontmatter that the line is in."""
        self._read_around(index)
        return self._blocks.get(index)

    def is_lead_in(self, index: int) -> bool:
        """Whether a parent is a line of prose, such as the one before a list."""
        return index in self._lead_ins

    def children(self, parent: int, near: int, reach: int = 100) -> list[int]:
        """The lines right under a parent, within reach of one of them."""
        section = self.page.section(near)
        start, stop = max(section.start + 1, near - reach), min(section.stop, near + reach)
        return [index for index in self.page.filled(start, stop) if self.parent(index) == parent]

    def _heading_above(self, index: int) -> int:
        """The nearest wider heading within reach. For speed, only those with `#` are sought."""
        starts = tuple(f"{'#' * level} " for level in range(1, self.page.level(index)))
        fits = map(
            str.startswith,
            reversed(self.page.lines[max(index - _HEADING_REACH, 0) : index]),
            repeat(starts),
        )
        return next(filter(self.page.level, compress(range(index - 1, -1, -1), fits)), ROOT)

    def _read_around(self, index: int) -> None:
        page = self.page
        if index in self._parents or index in self._blocks or not 0 <= index < len(page):
            return
        if page.language is not Language.PROSE:
            self._read_code(Block(page.language, range(len(page))), ROOT)
            return
        section = page.section(index)
        start = section.start + 1
        if start == 0 and page.in_frontmatter(1):
            start = page.lines.index("---", 1) + 1
            self._read_code(Block(Language.YAML, range(1, start - 1)), 0)
        self._read_prose(range(start, section.stop), section.start)

    def _read_prose(self, lines: range, heading: int) -> None:
        page = self.page
        enclosing: list[_Opener] = []
        nesting: list[int] = []
        lead_in, done = None, lines.start
        for index in page.filled(lines.start, lines.stop):
            if index < done:
                continue
            line, kind = page.lines[index], _kind_of(page.lines[index])
            while nesting and indent(page.lines[nesting[-1]]) >= indent(line):
                nesting.pop()
            is_label = not nesting and page.is_blank(index - 1) and bool(_LABEL.match(line))
            is_end = _close(enclosing, line, is_label)
            if kind == "|" and shape(page.line(index - 1)) == "|":
                is_second = shape(page.line(index - 2)) != "|"
                self._parents[index] = index - 1 if is_second else self._parents[index - 1]
            elif nesting:
                self._parents[index] = nesting[-1]
            elif kind and lead_in is not None:
                self._parents[index] = lead_in
            else:
                self._parents[index] = enclosing[-1].at if enclosing else heading
            if not nesting and (not kind or (kind == ">" and _is_alert(line))):
                lead_in = None if is_end else index
                self._lead_ins.add(index)
            if tag := _OPENING_TAG.match(line):
                enclosing.append(_Opener(index, f"</{tag[1]}>" if tag[1] else "-->"))
                self._lead_ins.discard(index)
            enclosing += [_Opener(index, "")] * is_label
            done = self._read_fence(index, lines.stop) if kind == "`" else index
            nesting.append(index)

    def _read_fence(self, opener: int, limit: int) -> int:
        """Read the code block that starts here, and return the index below it."""
        page = self.page
        stop = next((i for i in range(opener + 1, limit) if not page.in_code(i + 1)), limit)
        language = language_named(fence_name(page.lines[opener]))
        self._read_code(Block(language, range(opener + 1, stop)), opener)
        if stop < limit:
            self._parents[stop] = opener
        return stop + 1

    def _read_code(self, block: Block, root: int) -> None:
        self._blocks.update(dict.fromkeys(block.lines, block))
        self._parents |= _parents_in_code(self.page.lines, block, root)


def fence_name(line: str) -> str:
    """The language that a fence names, as written."""
    return next(iter(line.strip().lstrip("`~").split()), "")


def _close(enclosing: list[_Opener], line: str, is_label: bool) -> bool:
    """Take off what this line closes. Returns whether that is all that the line does."""
    closed = [at for at, each in enumerate(enclosing) if each.closer and each.closer in line]
    is_rule = bool(_RULE.match(line))
    if closed:
        del enclosing[closed[-1] :]
    elif enclosing and not enclosing[-1].closer and (is_label or is_rule):
        enclosing.pop()
    return bool(closed) or is_rule


def _kind_of(line: str) -> str:
    return ">" if line.lstrip().startswith(">") else shape(line)


def _is_alert(line: str) -> bool:
    text = line.lstrip("> ")
    return text.startswith("[!") or bool(_LABEL.match(text))


def _parents_in_code(lines: Sequence[str], block: Block, root: int) -> dict[int, int]:
    """The parents that indents tell, and the few marks that most languages share.

    The later lines of a statement or a literal are under its first, `else` is under its `if`, and
    a decorator is under its function.
    """
    parents: dict[int, int] = {}
    heads: dict[int, int] = {}
    nesting: list[tuple[float, int]] = []
    decorators: list[int] = []
    table, statement, closer, previous = root, root, "", ""
    for index, depth in _depths(lines, block):
        line = lines[index].rstrip()
        if closer or (previous.endswith(_UNFINISHED) and block.language in _LITERALS):
            parents[index] = statement
            closer = "" if closer and closer in line else closer or _closer_of(line, block)
            previous = "" if closer else line
            continue
        if COMMENT.match(line):
            parents[index] = next((at for each, at in reversed(nesting) if each < depth), table)
            continue
        sibling = None
        while nesting and nesting[-1][0] >= depth:
            each, at = nesting.pop()
            sibling = at if each == depth else None
        parents[index] = nesting[-1][1] if nesting else table
        opens_body = line.lstrip() == "{" and not previous.endswith(("}", ","))
        if sibling is not None and (opens_body or _GOES_ON.match(line)):
            heads[index] = heads.get(sibling, sibling)
            # This branch has a condition of its own.
            parents[index] = parents[index] if _ELSE_IF.match(line) else heads[index]
        elif not nesting and _TABLE_OR_STAGE.match(line.lstrip()):
            parents[index], table = root, index
        elif line.lstrip().startswith("@") and not line.endswith(("{", ";")) and "\t" not in line:
            decorators.append(index)
        elif decorators and indent(line) <= indent(lines[decorators[0]]):
            parents |= dict.fromkeys(decorators, index)
            decorators.clear()
        nesting.append((depth, index))
        statement, closer, previous = index, _closer_of(line, block), line
    return parents


def _depths(lines: Sequence[str], block: Block) -> Iterator[tuple[int, float]]:
    """Each line that is not blank, with its indent, or a little more where that could be left out.

    YAML lets a list stand at the indent of its key, and a shell a body at that of its `if`.
    """
    bodies: list[int] = []
    for index in block.lines:
        if not (text := lines[index].strip()):
            continue
        width = indent(lines[index])
        is_end = bool(bodies and width <= bodies[-1] and _ENDS_BODY.match(text))
        del bodies[len(bodies) - is_end :]
        yield index, width + (0.5 if shape(text) == "-" else bodies.count(width) / 100)
        opens = _OPENS_BODY.search(text) or (is_end and text == "else")
        if opens and block.language is Language.OTHER_CODE and not COMMENT.match(text):
            bodies.append(width)


def _closer_of(line: str, block: Block) -> str:
    """What ends the here document, long string or comment that the line leaves open."""
    if not (found := block.language in _LITERALS and _LITERALS[block.language].search(line)):
        return ""
    closer = found[1] or "*/"
    return "" if closer in line[found.end() :] else closer
