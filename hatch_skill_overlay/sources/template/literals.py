"""Braces that are text rather than Jinja: those we spare, and those we escape."""

from __future__ import annotations

import re

from hatch_skill_overlay.document.text import split_lines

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
