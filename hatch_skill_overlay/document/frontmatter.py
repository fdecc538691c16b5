"""Read a skill's YAML frontmatter, and name the flaws that make some agents drop a skill.

A frontmatter is never written back from its parsed values. A block, in this module, is the lines
between the two `---`.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from itertools import accumulate, takewhile
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.document.text import split_lines

if TYPE_CHECKING:
    import yaml

NO_BREAK_SPACE_HINT = "The line holds a no-break space (U+00A0). Retype it as a plain space."

_BLOCK = re.compile(r"---[ \t]*[\r\n].*?[\r\n]---", re.DOTALL)
_KEY_LINE = re.compile(r"\s*([\w-]+):(?:[ \t]++(.*\S)?)?\s*")
_KEY_AND_WORDS = re.compile(r"[\w-]+: +(?!(?:null|Null|NULL)\s*$)(\w[\w $-/;?\"\u2014]*)\r?\n")
_PREAMBLE = re.compile(r"(?>(?:\s|<!--.*?-->)+)(?=---[ \t]*[\r\n]+[\w-]+:)", re.DOTALL)
_GLUED_COMMENT = re.compile(r"[ \t]+#\S")

ALLOWED_TOOLS, DISALLOWED_TOOLS = "allowed-tools", "disallowed-tools"

_TOOL_PIECE = re.compile(r"[()]|[\s,]+|[^()\s,]+")


class Flaw(Flag):
    """A property of a skill that makes at least one agent drop the skill."""

    NO_FRONTMATTER = auto()
    NO_NAME = auto()
    NO_DESCRIPTION = auto()
    LONG_NAME = auto()
    ODD_NAME = auto()
    """The name has capitals, spaces or punctuation."""
    NAME_NOT_TEXT = auto()
    NAME_TWICE = auto()
    """Another skill has the same `name`, in a folder of another name."""
    LONG_DESCRIPTION = auto()
    UNQUOTED_COLON = auto()
    UNQUOTED_SIGN = auto()
    """A value starts with a sign that YAML reserves, as in `[from] [to]`."""
    TAB_INDENT = auto()
    REPEATED_KEY = auto()
    # The specification allows the flaws below, or most agents do.
    NAME_BEYOND_ASCII = auto()
    HINT_NOT_TEXT = auto()
    METADATA_NOT_TABLE = auto()
    BYTE_ORDER_MARK = auto()
    LINKED_FILE = auto()


_ALLOWED_FLAWS = (
    Flaw.NAME_BEYOND_ASCII
    | Flaw.HINT_NOT_TEXT
    | Flaw.METADATA_NOT_TABLE
    | Flaw.BYTE_ORDER_MARK
    | Flaw.LINKED_FILE
)
SPECIFICATION_FLAWS = ~_ALLOWED_FLAWS
"""The flaws that break the specification. An unknown agent is assumed to drop such skills."""


class Host(NamedTuple):
    """The agent that a skill is checked for."""

    name: str = ""
    dropped: Flaw = SPECIFICATION_FLAWS

    def drops(self, flaw: Flaw) -> bool:
        """Return whether the agent leaves out a skill that has the flaw."""
        return bool(flaw & self.dropped)


ANY_HOST = Host()
"""The host that checks a skill against the specification alone."""


@dataclass(frozen=True)
class Frontmatter:
    """A skill's parsed frontmatter. Its diagnostics have a line, and the caller adds the path."""

    values: Mapping[str, object] = field(default_factory=dict)
    key_lines: Mapping[str, int] = field(default_factory=dict)
    diagnostics: tuple[Diagnostic, ...] = ()
    readable: bool = False
    """Whether the frontmatter is valid YAML. If not, `values` holds only what could be rescued."""
    cut_short: frozenset[str] = frozenset()
    """The keys whose value ends at a `#` that was probably not meant as a comment: `issue #12`."""
    flaws: Mapping[Diagnostic, Flaw] = field(default_factory=dict)
    """The flaw behind each diagnostic that some agents tolerate."""
    is_repaired: bool = False
    """Whether the YAML is invalid, and `values` holds what tolerant agents read from it."""

    def text(self, key: str) -> str | None:
        value = self.values.get(key)
        return value.strip() if isinstance(value, str) else None


def body_start(lines: Sequence[str]) -> int:
    """Return the index of the first line below the frontmatter, or 0 if there is none."""
    if lines and lines[0].rstrip() == "---":
        for index in range(1, len(lines)):
            if lines[index].rstrip() == "---":
                return index + 1
    return 0


def has_keys(lines: Sequence[str]) -> bool:
    """Return whether the lines between two `---` are frontmatter, and not text between rules."""
    content = [line for line in lines if line.strip() and not line.startswith(("#", " ", "- "))]
    return bool(content) and all(_KEY_LINE.fullmatch(line) for line in content)


def parse_frontmatter(lines: Sequence[str]) -> Frontmatter:
    stop = body_start(lines)
    if not stop:
        return _missing_frontmatter(lines)
    from hatch_skill_overlay.document.yaml_loader import YAML_ERRORS, TooLargeError

    block = lines[1 : stop - 1]
    try:
        return _parse_frontmatter_yaml(block)
    except TooLargeError as problem:
        return _read_simple_lines(block, problem.diagnostic(None, first_line=2))
    except YAML_ERRORS as problem:
        found = _explain_yaml_error(problem, block)

    # Tolerant agents repair some invalid YAML, so read the frontmatter as they do.
    mended, kinds = _repair(block)
    with suppress(*YAML_ERRORS):
        if kinds and (read := _parse_frontmatter_yaml(mended)).readable:
            read = replace(read, readable=False, is_repaired=True)
            flaws = {found: kinds, **read.flaws}
            return replace(read, diagnostics=(found, *read.diagnostics), flaws=flaws)
    return _read_simple_lines(block, found)


def frontmatter_texts(text: str, *keys: str) -> list[str]:
    """Return the value or the list items under these nested keys as written, so `1.10` stays so.

    Only the lines of these keys are parsed, so a fault under another key does no harm.
    """
    lines = split_lines(block[0]) if (block := _BLOCK.match(text)) else []
    return _written_in_block(lines[1:-1], keys)


def frontmatter_text(text: str, *keys: str) -> str | None:
    """Return the single value under these nested keys as written, or `None`."""
    values = frontmatter_texts(text, *keys)
    return values[0] if len(values) == 1 else None


def version_in(text: str) -> str | None:
    return frontmatter_text(text, "version") or frontmatter_text(text, "metadata", "version")


def key_line_ranges(block: Sequence[str], key: str) -> Iterator[range]:
    """Yield the range of lines of each entry that sets the key, without the comments below it."""
    setter = re.compile(rf"""["']?{re.escape(key)}["']?[ \t]*:""")
    for start in (index for index, line in enumerate(block) if setter.match(line)):
        rest = list(takewhile(lambda line: line[0] in " \t\r\n-#]}", block[start + 1 :]))
        while rest and (rest[-1][0] == "#" or not rest[-1].strip()):
            rest.pop()
        yield range(start, start + 1 + len(rest))


def quote(value: object) -> str:
    """Return one line of YAML that reads back as this value."""
    # JSON is YAML, except for characters that YAML forbids or takes for a line break.
    text = json.dumps(value, ensure_ascii=False, default=str)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", text)


def split_tools(value: object) -> list[str]:
    """Return each tool of a list or a string once. Commas and spaces outside parentheses split."""
    items = value if isinstance(value, list | tuple) else [value]
    tools = (tool for item in items for tool in _split_outside_parentheses(_tool_as_written(item)))
    return list(dict.fromkeys(filter(None, (tool.strip("[]'\"") for tool in tools))))


def added_permissions(
    old: Mapping[str, object], new: Mapping[str, object]
) -> Iterator[tuple[str, str]]:
    """Yield each key by which the new frontmatter lets a skill do more, with a description."""
    for key, verb, fewer, more in (
        (ALLOWED_TOOLS, "allows", old, new),
        (DISALLOWED_TOOLS, "unblocks", new, old),
    ):
        known = split_tools(fewer.get(key))
        if tools := [tool for tool in split_tools(more.get(key)) if tool not in known]:
            yield key, f"{verb} {', '.join(tools)}"
    if new.get("hooks") and new["hooks"] != old.get("hooks"):
        yield "hooks", "sets hooks, which run commands"


def _written_in_block(block: Sequence[str], keys: Sequence[str]) -> list[str]:
    """Return the values under these nested keys of the frontmatter lines, spelt as written."""
    place = next(key_line_ranges(block, keys[0]), range(0))
    entry = block[place.start : place.stop]
    # Most commands ask this of every skill, and most answers are words that need no parser.
    if len(entry) == 1 and not keys[1:] and (words := _KEY_AND_WORDS.fullmatch(entry[0])):
        return [words[1].rstrip()]
    if not entry or not all(key in "".join(entry) for key in keys):
        return []
    from textwrap import dedent

    from hatch_skill_overlay.document.yaml_loader import scalars_at

    found = scalars_at("".join(entry), keys) or scalars_at("".join(_repair(entry)[0]), keys)
    if found or not keys[1:]:
        return found
    return _written_in_block(split_lines(dedent("".join(entry[1:]))), keys[1:])


def _parse_frontmatter_yaml(block: Sequence[str]) -> Frontmatter:
    import yaml

    from hatch_skill_overlay.document.yaml_loader import Loader

    source = "".join(block)
    loader = Loader(source)
    node = loader.get_single_node()
    if node is None:
        return Frontmatter(readable=True)
    if not isinstance(node, yaml.MappingNode) or node.tag != loader.DEFAULT_MAPPING_TAG:
        message = "the frontmatter is not a list of keys and values"
        hint = "Write one 'key: value' on each line, with a space after the colon."
        return Frontmatter(diagnostics=(error("frontmatter.invalid", message, None, 2, hint),))
    key_lines, repeats = _find_key_lines(node, block)
    cut_short = frozenset(
        str(key.value)
        for key, value in node.value
        if _GLUED_COMMENT.match(source, value.end_mark.index)
    )
    values = {str(key): value for key, value in loader.construct_document(node).items()}
    flaws = dict.fromkeys(repeats, Flaw.REPEATED_KEY)
    return Frontmatter(values, key_lines, tuple(repeats), True, cut_short, flaws)


def _repair(block: Sequence[str]) -> tuple[list[str], Flaw]:
    """Quote bare values and expand tabs, as tolerant agents do. Return the lines and the flaws."""
    from hatch_skill_overlay.document.yaml_loader import nodes_or_none

    mended, kinds = [], Flaw(0)
    for line in block:
        match = None if line[0].isspace() else _KEY_LINE.fullmatch(line)
        if line.startswith("\t"):
            line, kinds = line.expandtabs(2), kinds | Flaw.TAB_INDENT
        elif match and match[2] and match[2][0] not in "'\"" and not nodes_or_none(line):
            kinds |= Flaw.UNQUOTED_COLON if ":" in match[2] else Flaw.UNQUOTED_SIGN
            line = f"{match[1]}: {quote(match[2])}\n"
        mended.append(line)
    return mended, kinds


def _find_key_lines(
    node: yaml.MappingNode, block: Sequence[str]
) -> tuple[dict[str, int], list[Diagnostic]]:
    """Return the line of each key, and an error for each key that is set twice."""
    index_at = _line_finder(block)
    lines: dict[str, int] = {}
    repeats = []
    for key_node, _ in node.value:
        key, line = str(key_node.value), index_at(key_node.start_mark.index) + 2
        if key in lines:
            hint = "Remove one of the two, because some agents ignore a skill that repeats a key."
            message = f"the key '{key}' is set twice"
            repeats.append(error("frontmatter.duplicate-key", message, None, line, hint))
        lines[key] = line
    return lines, repeats


def _read_simple_lines(block: Sequence[str], diagnostic: Diagnostic) -> Frontmatter:
    """Read the simple lines of broken YAML, so that the skill still has a name."""
    values, key_lines = {}, {}
    for number, line in enumerate(block, 2):
        if not line[0].isspace() and (match := _KEY_LINE.fullmatch(line)):
            values[match[1]] = (match[2] or "").strip("'\"")
            key_lines[match[1]] = number
    return Frontmatter(values, key_lines, (diagnostic,))


def _missing_frontmatter(lines: Sequence[str]) -> Frontmatter:
    """Return an empty frontmatter, with an error that says why the lines have none."""
    flaws = {}
    if lines and lines[0].rstrip() == "---":
        hint = "Add a line with '---' after the last key."
        found = error("frontmatter.unclosed", "the frontmatter has no closing line", None, 1, hint)
    elif _PREAMBLE.match("".join(lines)):
        message = "agents will misread this skill, because its frontmatter is not at the top"
        hint = "Make '---' the first line, and move any comments below the frontmatter."
        found = error("frontmatter.not-first", message, None, 1, hint)
    else:
        hint = "Start the file with four lines: '---', 'name: ...', 'description: ...' and '---'."
        found = error("frontmatter.missing", "the skill has no frontmatter", None, 1, hint)
        if any(map(str.strip, lines)):
            flaws[found] = Flaw.NO_FRONTMATTER
    return Frontmatter(diagnostics=(found,), flaws=flaws)


def _explain_yaml_error(problem: Exception, block: Sequence[str]) -> Diagnostic:
    from hatch_skill_overlay.document.yaml_loader import nodes_or_none

    marks = [getattr(problem, name, None) for name in ("problem_mark", "context_mark")]
    positions = [*(mark.index for mark in marks if mark), getattr(problem, "position", None)]
    indexes = [_line_finder(block)(each) for each in positions if each is not None]
    reason = getattr(problem, "problem", None) or str(problem).partition("\n")[0]
    message = f"the frontmatter is not valid YAML: {reason}"
    for index in indexes:
        if "\xa0" in block[index].partition(": ")[0]:
            return error("frontmatter.invalid", message, None, index + 2, NO_BREAK_SPACE_HINT)
    for index in indexes:
        match = _KEY_LINE.fullmatch(block[index])
        if match and match[2] and not nodes_or_none(block[index]):
            hint = f"Put the value in quotes, like this: {match[1]}: {quote(match[2])}"
            return error("frontmatter.invalid", message, None, index + 2, hint)
    hint = "Quote the value, and indent each of its later lines with spaces."
    return error("frontmatter.invalid", message, None, indexes[-1] + 2 if indexes else 2, hint)


def _line_finder(block: Sequence[str]) -> Callable[[int], int]:
    """Return a function from a position to its line's index. YAML would count U+2028 too."""
    ends = list(accumulate(map(len, block[:-1])))
    return lambda position: bisect_right(ends, position)


def _tool_as_written(item: object) -> str:
    """Return an item of a tool list as text, even if YAML has read it as a mapping."""
    # YAML reads the unquoted item `Bash(git commit: *)` as a mapping.
    if isinstance(item, dict):
        return " ".join(
            f"{key}: {rest}" if isinstance(rest, str) and "(" in str(key) else str(key)
            for key, rest in item.items()
            if rest is not False
        )
    return item if isinstance(item, str) else ""


def _split_outside_parentheses(text: str) -> Iterator[str]:
    start = depth = 0
    for piece in _TOOL_PIECE.finditer(text):
        if piece[0] == "(":
            depth += 1
        elif piece[0] == ")":
            depth = max(depth - 1, 0)
        elif not depth and not piece[0].replace(",", "").strip():
            if text.startswith("(", piece.end()):
                continue
            yield text[start : piece.start()]
            start = piece.end()
    yield text[start:].strip()
