"""A template's text: which braces are Jinja's, and how the text goes to the worker and back."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk.reader import MIB
from hatch_skill_overlay.document.text import split_lines

TEMPLATE_MEMORY = 512 * MIB
COSTLY_HINT = "Shorten the template's loops, or move large data to a separate file."
JINJA_OPENER = re.compile(r"\{[{%#]")

_LITERAL_BRACES = re.compile(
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
_TEXT_TO_ESCAPE = re.compile(r"[${]*\{[{%#](?:.*[}%#]\})?[{%#]*")
_RAW_END = re.compile(r"\{%(?=[-+]?\s*endraw)")

OriginSpan = tuple[int, str, int, int]
"""Output lines that come from one place: the first output line, the template's path, its line, and
a step, which is 1 for the template's own text and 0 for the lines of a printed value."""


RequestKind = Literal["partial", "why missing", "file", "commands", "project"]


class NotAllowedError(SkillOverlayError):
    """A template needs the project's code to run, and the user has not allowed that."""


class TemplateText(NamedTuple):
    """A template's source text, and the file that it was read from."""

    path: Path
    text: str


class RenderJob(NamedTuple):
    """A template for the worker process to render."""

    template: TemplateText
    variables: Mapping[str, object]
    seconds: float
    imports: tuple[str, ...]
    """The partials whose macros every template can use."""
    tables: Mapping[RequestKind, Sequence[str]]
    """The keys of `project` and `commands`. A value is asked for only once a template uses it."""
    compiled: bytes | None
    """The `compiled` of an earlier result, empty to ask for a first one, or `None` to get none."""


class JobResult(NamedTuple):
    """The worker's answer to a `RenderJob`."""

    text: str | None
    """`None` if the template failed."""
    diagnostics: tuple[Diagnostic, ...]
    origins: Sequence[OriginSpan] = ()
    hit_limit: bool = False
    compiled: bytes | None = None
    """The template's code if it is new, which spares a later job of this text the compiling."""


class Request(NamedTuple):
    """What a running template needs from the parent process."""

    kind: RequestKind
    name: str
    region: str | None = None


Ask = Callable[[Request], object]
"""Returns the value, or a `SkillOverlayError`, which without a path lies at the template's line."""


def template_failure(message: str, hint: str) -> SkillOverlayError:
    return SkillOverlayError(error("template.failed", message, hint=hint))


def mask_literal_braces(source: str) -> tuple[str, str]:
    """Return the source with literal braces hidden from Jinja, and the character that hides `{`."""
    # Unicode reserves these code points for a program's internal use.
    mask = next(chr(code) for code in range(0xFDD0, 0x10FFFF) if chr(code) not in source)

    def hide(found: re.Match[str]) -> str:
        return found[0] if found["raw"] else found[0].replace("{", mask)

    return _LITERAL_BRACES.sub(hide, source), mask


def escape(text: str) -> str:
    """Return a template that renders to exactly this text."""
    return "".join(map(_escape_line, split_lines(text)))


def _escape_line(line: str) -> str:
    def wrap_in_raw(match: re.Match[str]) -> str:
        # `{% endraw %}` as text is split over two raw blocks.
        text = _RAW_END.sub("{%{% endraw %}{% raw %}", match[0])
        return f"{{% raw %}}{text}{{% endraw %}}"

    has_syntax = JINJA_OPENER.search(mask_literal_braces(line)[0])
    return _TEXT_TO_ESCAPE.sub(wrap_in_raw, line) if has_syntax else line
