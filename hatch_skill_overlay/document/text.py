"""Decode and encode text, split it into lines, and digest and compare it."""

from __future__ import annotations

import codecs
import hashlib
import io
from pathlib import Path

import webencodings

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.disk.reader import bytes_in, read_bytes, require_small


def read_text(path: Path) -> str:
    text = decode(read_bytes(path, limits.TEXT_BYTES), path)
    if "\0" in text:
        line = line_at(text, text.index("\0"))
        message = "this holds a zero byte, as UTF-16 without its mark does"
        raise SkillOverlayError(error("file.encoding", message, path, line, "Save it as UTF-8."))
    return text


def decode(data: bytes, path: Path | None = None) -> str:
    """Return UTF-8, or UTF-16 with its byte order mark, as text. Line ends stay as they are."""
    require_small(len(data), limits.TEXT_BYTES, path)
    try:
        return webencodings.decode(data, "utf-8", "strict")[0].lstrip("\ufeff")
    except UnicodeDecodeError as problem:
        read, encoding = problem.object, problem.encoding
        line = to_lf(read[: problem.start].decode(encoding, "replace")).count("\n") + 1
        message = f"byte 0x{read[problem.start]:02x} is not valid {encoding.upper()}"
        hint = "Retype the character there, and save the file as UTF-8."
        raise SkillOverlayError(error("file.encoding", message, path, line, hint)) from None


def searchable(data: bytes | None) -> str:
    """Return any bytes as text to search or to show. It may be lossy, so never write it back."""
    return webencodings.decode(data or b"", "utf-8")[0].lstrip("\ufeff")


def read_searchable(path: Path) -> str:
    """Return the file as `searchable` text, which is empty if the file cannot be read."""
    return searchable(bytes_in(path))


def text_in(data: bytes) -> str | None:
    """Decode the bytes, or return `None` if they are no text."""
    try:
        text = decode(data)
    except SkillOverlayError:
        return None
    return None if "\0" in text else text


def is_utf8_data(data: bytes) -> bool:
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


def count(number: int, noun: str) -> str:
    """Return the number with its noun: `1 skill`, `2 skills`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
