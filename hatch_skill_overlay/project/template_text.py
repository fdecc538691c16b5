"""What the process that renders templates is asked, and what it answers."""

from __future__ import annotations

import os
import pickle
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.text import split_lines


class TemplateText(NamedTuple):
    path: Path
    text: str


class Job(NamedTuple):
    source: TemplateText
    variables: Mapping[str, object]
    seconds: float
    traced: bool = False
    """Whether to mark each line of the output with its origin."""
    following: Path | None = None
    """The template that is likely to come next, to compile while this one's text is checked."""
    imports: tuple[str, ...] = ()
    """The partials whose macros every template has."""


class Result(NamedTuple):
    text: str | None
    """`None` if the template failed."""
    diagnostics: tuple[Diagnostic, ...] = ()
    missing: str | None = None
    """The name that could not be included, if the last diagnostic is about that."""
    is_plain: bool = False
    """Whether all braces in the template are text, so that it is its own output."""


Load = Callable[[str], TemplateText | tuple[Diagnostic, ...]]
"""Gives the partial of a name, or else why it cannot be read; no reason if there is none."""

COSTLY_HINT = "Shorten its loops and its values, or move the data to a file of its own."


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def too_slow(seconds: float) -> str:
    return f"the template ran for over {seconds:g} seconds"


# PART: Braces that are text rather than Jinja: those we spare, and those we escape.

_LITERAL = re.compile(
    r"""
    \{(?:
        (?P<raw>%[-+]?\s*raw\s*[-+]?%\}(?s:.*?)(?:\{%[-+]?\s*endraw\s*[-+]?%\}|\Z))
      | (?<=\$\{)\{(?:[^\n]{0,1000}?\}\})?   # A GitHub Actions expression.
      | (?<=\$\{)\#                         # A length in the shell.
      | \#(?=\w)                            # A heading's id, or a Svelte block.
      | \{\ *USER_OVERLAY\ *\}\}            # Filled after rendering.
    )
    """,
    re.VERBOSE,
)
_OPENER = re.compile(r"\{[{%#]")
_SPAN = re.compile(r"[${]*\{[{%#](?:.*[}%#]\})?[{%#]*")
_RAW_END = re.compile(r"\{%(?=[-+]?\s*endraw)")


def mask_literals(source: str) -> tuple[str, str]:
    """Hide literal braces from Jinja. Returns the source, and the character that stands for `{`."""
    # Unicode reserves these code points for a program's internal use.
    mask = next(chr(code) for code in range(0xFDD0, 0x10FFFF) if chr(code) not in source)
    return _LITERAL.sub(
        lambda found: found[0] if found["raw"] else found[0].replace("{", mask), source
    ), mask


def may_have_syntax(source: str) -> bool:
    """Like `has_syntax`, but quick for any text, and true for literal braces too."""
    return bool(_OPENER.search(source))


def has_syntax(source: str) -> bool:
    first = _OPENER.search(source)
    if first is None:
        return False
    # A tag is never literal, so most templates need no look at the rest.
    is_tag = first[0] == "{%"
    return is_tag or bool(_OPENER.search(mask_literals(source)[0]))


def escape(text: str) -> str:
    """A template that renders to exactly this text."""
    return "".join(_escape_line(line) if has_syntax(line) else line for line in split_lines(text))


def _escape_line(line: str) -> str:
    def keep_raw(match: re.Match[str]) -> str:
        # `{% endraw %}` as text is split over two raw blocks.
        text = _RAW_END.sub("{%{% endraw %}{% raw %}", match[0])
        return f"{{% raw %}}{text}{{% endraw %}}"

    return _SPAN.sub(keep_raw, line)


# PART: Which template line each rendered line came from.
# PART:
# PART: Jinja keeps no such record. So, only when somebody asks, the template is rendered a second
# PART: time
# PART: with a mark before each piece of its text, and the marks are read off the result.

# No case, space or quote in a mark, so that filters such as `upper` and `indent` spare it.
_MARK = re.compile("\U0010fffe([0-9a-fA-F]*):([0-9]+)\U0010ffff")


class LineOrigin(NamedTuple):
    path: Path
    line: int | None


def mark_lines(text: str, path: Path, first_line: int) -> str:
    name = os.fsencode(path).hex()
    lines = enumerate(split_lines(text) or [""], first_line)
    return "".join(f"\U0010fffe{name}:{number}\U0010ffff{line}" for number, line in lines)


def without_marks(text: str) -> str:
    return _MARK.sub("", text)


def read_origins(marked: str, rendered: str, template: Path) -> list[LineOrigin]:
    """One origin for each line of `rendered`."""
    origin = LineOrigin(template, None)
    texts, origins = [], []
    for line in split_lines(marked):
        marks = list(_MARK.finditer(line))
        # Of several marks at the start, the last is the innermost: a macro's rather than its call.
        while len(marks) > 1 and marks[0].end() == marks[1].start():
            del marks[0]
        if marks:
            origin = LineOrigin(Path(os.fsdecode(bytes.fromhex(marks[0][1]))), int(marks[0][2]))
        texts.append(without_marks(line).strip())
        origins.append(origin)
    wanted = [line.strip() for line in split_lines(rendered)]
    return origins if texts == wanted else _align(texts, origins, wanted, template)


def _align(
    texts: list[str], origins: list[LineOrigin], wanted: list[str], path: Path
) -> list[LineOrigin]:
    """The origins of the lines that match between the marked and the plain rendering.

    A filter such as `trim` acts otherwise on marked text.
    """
    from difflib import SequenceMatcher

    aligned = [LineOrigin(path, None)] * len(wanted)
    for old, new, size in SequenceMatcher(None, texts, wanted).get_matching_blocks():
        aligned[new : new + size] = origins[old : old + size]
    return aligned
