"""Decode files as text, JSON or TOML, and split, digest and compare text.

Most JSON belongs to other programs, so a missing or damaged file reads as `None`.
"""

from __future__ import annotations

import codecs
import hashlib
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import webencodings

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.reader import TEXT_BYTES, bytes_or_empty, read_bytes, require_small

SETTINGS_DEPTH = 64
DIGITS = 1000
"""The limit on a number in TOML or YAML. Python refuses numbers of some thousand digits."""

_TOO_DEEP = f"this value is nested more than {SETTINGS_DEPTH} levels deep"
_TOO_LONG = f"this file has a number of over {DIGITS:,} digits"
_KEY_PART = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*\.[ \t]*"""
_DEEP_KEY = rf"(?m)(?:^|[\[{{,])[ \t]*(?:{_KEY_PART}){{{SETTINGS_DEPTH}}}"
DEEP_OR_LONG_TOML = _DEEP_KEY + r"|(?:[\[{][^\[\]{}]*){32}|\w{640}"
"""A pattern that finds the place of a `ValueLimitError`, since TOML parsers keep no positions."""


def read_text(path: Path) -> str:
    text = decode(read_bytes(path, TEXT_BYTES), path)
    if "\0" in text:
        line = line_at(text, text.index("\0"))
        message = "this file has a NUL character, so it may be UTF-16 without a byte order mark"
        raise SkillOverlayError(
            error("file.encoding", message, path, line, "Save the file as UTF-8.")
        )
    return text


def decode(data: bytes, path: Path | None = None) -> str:
    """Return UTF-8, or UTF-16 with its byte order mark, as text. Line ends stay as they are."""
    require_small(len(data), TEXT_BYTES, path)
    try:
        return webencodings.decode(data, "utf-8", "strict")[0].lstrip("\ufeff")
    except UnicodeDecodeError as problem:
        read, encoding = problem.object, problem.encoding
        line = to_lf(read[: problem.start].decode(encoding, "replace")).count("\n") + 1
        message = f"byte 0x{read[problem.start]:02x} is not valid {encoding.upper()}"
        hint = "Retype the character on that line, and save the file as UTF-8."
        raise SkillOverlayError(error("file.encoding", message, path, line, hint)) from None


def searchable(data: bytes | None) -> str:
    """Return any bytes as text to search or to show. It may be lossy, so never write it back."""
    return webencodings.decode(data or b"", "utf-8")[0].lstrip("\ufeff")


def read_searchable(path: Path) -> str:
    """Return the file as `searchable` text, which is empty if the file cannot be read."""
    return searchable(bytes_or_empty(path))


def text_or_none(data: bytes) -> str | None:
    """Decode the bytes, or return `None` if they are no text."""
    try:
        text = decode(data)
    except SkillOverlayError:
        return None
    return None if "\0" in text else text


def is_utf8_data(data: bytes) -> bool:
    """Return whether the bytes lack a UTF-16 byte order mark, and so are read as UTF-8."""
    return not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def encoded_like(old: bytes, text: str) -> bytes:
    """Encode the text as the old content was encoded, and keep its byte order mark."""
    encoding = webencodings.decode(old[:3], "utf-8")[1]
    mark = webencodings.encode("\ufeff", encoding)
    return (mark if old.startswith(mark) else b"") + webencodings.encode(text, encoding)


def split_lines(text: str) -> list[str]:
    """Return the lines with their ends. Unlike in `splitlines`, U+2028 and the like end no line."""
    if any(each in text for each in "\v\f\x1c\x1d\x1e\x85\u2028\u2029"):
        return io.StringIO(text, newline="").readlines()
    return text.splitlines(keepends=True)


def line_at(text: str, position: int) -> int:
    """Return the number of the line that holds the character at this position."""
    return len(split_lines(text[: position + 1]))


def line_end(text: str) -> str:
    """Return the line end that most of the text uses."""
    if "\r" not in text:
        return "\n"
    crlf = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}
    return max(counts, key=counts.__getitem__)


def to_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def with_line_end(text: str, end: str) -> str:
    return to_lf(text).replace("\n", end)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def text_digest(text: str) -> str:
    """Return a short digest of the text, which is the same for any line ends."""
    return digest(to_lf(text).encode(errors="surrogateescape"))[:16]


def unified_diff(old: str, new: str, old_name: str, new_name: str) -> str:
    import difflib

    lines = difflib.unified_diff(split_lines(old), split_lines(new), old_name, new_name)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def printable(text: str) -> str:
    """Return somebody else's text on one line, without control codes for a terminal."""
    return "".join(filter(str.isprintable, " ".join(text.split())))


def count(number: int, noun: str) -> str:
    """Return the number with its noun: `1 skill`, `2 skills`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def estimate_tokens(text: str) -> int:
    """Return about how many tokens the text has, at four bytes for each."""
    return (len(text.encode(errors="replace")) + 3) // 4


def parse_json(data: bytes) -> object:
    try:
        return json.loads(searchable(data)) if data else None
    except (ValueError, RecursionError):
        return None


def read_json(path: Path) -> object:
    return parse_json(bytes_or_empty(path))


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
    """Return the mapping under these nested keys, or an empty one."""
    value = value_at(document, *route)
    return value if isinstance(value, dict) else {}


def list_under(document: object, *route: str | int) -> Sequence[Any]:
    """Return the list under these nested keys, or an empty one."""
    value = value_at(document, *route)
    return value if isinstance(value, list) else []


def text_under(document: object, *keys: str) -> str:
    """Return the first text or number that one of these keys has, as text."""
    for key in keys:
        value = value_at(document, key)
        if value and isinstance(value, str | int | float):
            return str(value).replace("\0", "")
    return ""


class ValueLimitError(ValueError):
    """A value is nested too deep, or has a number that is too long for Python to print."""


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. Raise `ValueError` if it is invalid or passes a limit."""
    import tomllib

    # The parser's time and memory grow with the square of a key's parts.
    if text.count(".") > 1000 and re.search(_DEEP_KEY, text):
        raise ValueLimitError(_TOO_DEEP)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise ValueLimitError(_TOO_DEEP) from None
    except ValueError:
        raise ValueLimitError(_TOO_LONG) from None
    require_within_limits(document)
    return document


def require_within_limits(value: object, depth: int = 0) -> None:
    """Raise if the value is nested too deep, or holds a number that is too long."""
    if depth > SETTINGS_DEPTH:
        raise ValueLimitError(_TOO_DEEP)
    if isinstance(value, int) and abs(value) >= 10**DIGITS:
        raise ValueLimitError(_TOO_LONG)
    if isinstance(value, Mapping | list):
        for item in (*value, *value.values()) if isinstance(value, Mapping) else value:
            require_within_limits(item, depth + 1)
