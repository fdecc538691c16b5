"""Look into other programs' JSON and TOML. What we cannot read there tells us nothing."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.document.text import decode
from hatch_skill_overlay.document.toml import parse_toml


def parse_json(data: bytes) -> object:
    try:
        return json.loads(data) if data else None
    except (ValueError, RecursionError):
        return None


def read_json(path: Path) -> object:
    return parse_json(bytes_in(path))


def read_settings(path: Path) -> object:
    """Like `read_json`, for a file that people write, and in which some agents allow comments."""
    return parse_json(without_comments(decode(bytes_in(path), errors="replace")).encode())


def without_comments(text: str) -> str:
    """JSON with spaces for its comments, so that all else keeps its place."""

    def blank(match: re.Match[str]) -> str:
        return match[0] if match[0][0] == '"' else re.sub(r"[^\r\n]", " ", match[0])

    return re.sub(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*[\s\S]*?\*/', blank, text)


def read_foreign_toml(path: Path) -> object:
    try:
        return parse_toml(decode(data, errors="replace")) if (data := bytes_in(path)) else None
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
