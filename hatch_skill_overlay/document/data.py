"""Look into other programs' JSON and TOML. What we cannot read there tells us nothing."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.document.text import read_searchable, searchable


def parse_json(data: bytes) -> object:
    try:
        return json.loads(data) if data else None
    except (ValueError, RecursionError):
        return None


def read_json(path: Path) -> object:
    return parse_json(bytes_in(path))


def read_settings(path: Path) -> object:
    """Like `read_json`, for a file that people write, and in which some agents allow comments."""
    return parse_json(without_comments(read_searchable(path)).encode())


def without_comments(text: str) -> str:
    """JSON with spaces for its comments, so that all else keeps its place."""

    def blank(match: re.Match[str]) -> str:
        return match[0] if match[0][0] == '"' else re.sub(r"[^\r\n]", " ", match[0])

    return re.sub(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*[\s\S]*?\*/', blank, text)


def read_foreign_toml(path: Path) -> object:
    try:
        return parse_toml(searchable(data)) if (data := bytes_in(path)) else None
    except ValueError:
        return None


def value_at(document: Any, *route: str | int) -> Any:
    """The value that these keys and indexes lead to, or `None`."""
    try:
        for key in route:
            document = document[key]
    except (LookupError, TypeError):
        return None
    return document


def table_under(document: object, *route: str) -> Mapping[str, Any]:
    return value if isinstance(value := value_at(document, *route), dict) else {}


def list_under(document: object, *route: str | int) -> Sequence[Any]:
    return value if isinstance(value := value_at(document, *route), list) else []


def text_under(document: object, *keys: str) -> str:
    """The first of these keys' values that is a text or a number."""
    values = (value_at(document, key) for key in keys)
    return next(
        (str(v).replace("\0", "") for v in values if v and isinstance(v, str | int | float)), ""
    )


# PART: Parse TOML, and refuse the values that Python could neither print nor copy.

_TOO_DEEP = f"this is nested more than {limits.SETTINGS_DEPTH} deep"
_TOO_LONG = f"this has a number of over {limits.DIGITS:,} digits"
_KEY_PART = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*\.[ \t]*"""
_DEEP_KEY = rf"(?m)(?:^|[\[{{,])[ \t]*(?:{_KEY_PART}){{{limits.SETTINGS_DEPTH}}}"


@dataclass
class ExcessError(ValueError):
    reason: str
    key: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return self.reason

    def diagnostic(self, path: Path | None, line: int | None) -> Diagnostic:
        hint = "Simplify the value, or write it as text, in quotes."
        return error("settings.invalid", self.reason, path, line, hint)


def parse_toml(text: str) -> dict[str, Any]:
    """The document. Raises `ValueError` for any text that gives none."""
    import tomllib

    # The parser's time and memory grow with the square of a key's parts.
    if text.count(".") > 1000 and (line := _line_of(_DEEP_KEY, text)):
        raise ExcessError(_TOO_DEEP, line=line)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise ExcessError(_TOO_DEEP, line=_line_of(r"(?:[\[{][^\[\]{}]*){32}", text)) from None
    except ValueError:
        raise ExcessError(_TOO_LONG, line=_line_of(r"[\d_]{640}", text)) from None
    require_modest(document)
    return document


def require_modest(value: object, key: str | None = None, depth: int = 0) -> None:
    """Raise for a value that is nested too deep, or holds too long a number."""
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


def _line_of(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return text.count("\n", 0, found.start()) + 1 if found else None
