"""Parse JSON and TOML, and pick values out of documents whose shape is not certain.

Most of these files belong to other programs, so a missing or damaged file reads as `None`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.document.text import line_at, read_searchable, searchable

_TOO_DEEP = f"this is nested more than {limits.SETTINGS_DEPTH} deep"
_TOO_LONG = f"this has a number of over {limits.DIGITS:,} digits"
_KEY_PART = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*\.[ \t]*"""
_DEEP_KEY = rf"(?m)(?:^|[\[{{,])[ \t]*(?:{_KEY_PART}){{{limits.SETTINGS_DEPTH}}}"


def parse_json(data: bytes) -> object:
    try:
        return json.loads(searchable(data)) if data else None
    except (ValueError, RecursionError):
        return None


def read_json(path: Path) -> object:
    return parse_json(bytes_in(path))


def read_agent_settings(path: Path) -> object:
    """Read TOML, or JSON that may have comments. Return `None` for a missing or invalid file."""
    text = read_searchable(path)
    try:
        return parse_toml(text) if path.suffix == ".toml" else json.loads(without_comments(text))
    except (ValueError, RecursionError):
        return None


def without_comments(text: str) -> str:
    """Return JSON with spaces in the place of its comments, so that all positions stay the same."""

    def blank(match: re.Match[str]) -> str:
        return match[0] if match[0][0] == '"' else re.sub(r"[^\r\n]", " ", match[0])

    return re.sub(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*[\s\S]*?\*/', blank, text)


def value_at(document: Any, *route: str | int) -> Any:
    """Return the value that these keys and indexes lead to, or `None`."""
    try:
        for key in route:
            document = document[key]
    except (LookupError, TypeError):
        return None
    return document


def table_under(document: object, *route: str) -> Mapping[str, Any]:
    value = value_at(document, *route)
    return value if isinstance(value, dict) else {}


def list_under(document: object, *route: str | int) -> Sequence[Any]:
    value = value_at(document, *route)
    return value if isinstance(value, list) else []


def text_under(document: object, *keys: str) -> str:
    """Return the first text or number that one of these keys has, as text."""
    for key in keys:
        value = value_at(document, key)
        if value and isinstance(value, str | int | float):
            return str(value).replace("\0", "")
    return ""


class ExcessError(ValueError):
    """A value is nested too deep, or has a number that is too long for Python to print."""

    def __init__(self, reason: str, key: str | None = None, line: int | None = None) -> None:
        super().__init__(reason)
        self.key, self.line = key, line


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. Raise `ValueError` if it is invalid or passes a limit."""
    import tomllib

    # The parser's time and memory grow with the square of a key's parts.
    if text.count(".") > 1000 and (line := _first_line_matching(_DEEP_KEY, text)):
        raise ExcessError(_TOO_DEEP, line=line)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise ExcessError(
            _TOO_DEEP, line=_first_line_matching(r"(?:[\[{][^\[\]{}]*){32}", text)
        ) from None
    except ValueError:
        raise ExcessError(_TOO_LONG, line=_first_line_matching(r"[\d_]{640}", text)) from None
    require_modest(document)
    return document


def require_modest(value: object, key: str | None = None, depth: int = 0) -> None:
    """Raise if the value is nested too deep, or holds a number that is too long."""
    if depth > limits.SETTINGS_DEPTH:
        raise ExcessError(_TOO_DEEP, key)
    if isinstance(value, int) and abs(value) >= 10**limits.DIGITS:
        raise ExcessError(_TOO_LONG, key)
    if isinstance(value, Mapping):
        for name, item in value.items():
            require_modest(name, key, depth + 1)
            require_modest(item, str(name), depth + 1)
    elif isinstance(value, list):
        for item in value:
            require_modest(item, key, depth + 1)


def _first_line_matching(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return line_at(text, found.start()) if found else None
