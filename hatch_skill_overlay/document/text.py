"""Read files as text, whatever editor or shell saved them, and cut, digest and compare text."""

from __future__ import annotations

import codecs
import hashlib
import io
import os
import stat
import sys
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, error, os_error
from hatch_skill_overlay.disk import limits


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    """A pipe is read too, as for `--file <(…)`, but one that nobody writes to is not waited for."""
    try:
        with open(path, "rb", opener=_open_at_once) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                require_small(status.st_size, limit, path)
                return file.read()
            if stat.S_ISFIFO(status.st_mode) and sys.platform != "win32":
                os.set_blocking(file.fileno(), True)
            data = file.read(limit + 1) or b""
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "read", path)) from None
    require_small(len(data), limit, path)
    return data


def bytes_in(path: Path) -> bytes:
    """A file that is missing, unreadable or past the limit reads as empty."""
    try:
        return read_bytes(path)
    except SkillOverlayError:
        return b""


def read_text(path: Path) -> str:
    return decode(read_bytes(path, limits.TEXT_BYTES), path)


def _open_at_once(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def require_small(size: int, limit: int, path: Path | None) -> None:
    if size > limit:
        message = f"this is larger than the limit of {limit // limits.MIB} MiB"
        hint = "Split it, or keep its data outside the skill."
        raise SkillOverlayError(error("file.too-large", message, path, hint=hint))


def decode(data: bytes, path: Path | None = None) -> str:
    """Read UTF-8 or UTF-16, without the byte order mark and with the line ends as they are."""
    require_small(len(data), limits.TEXT_BYTES, path)
    encoding = encoding_of(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as problem:
        before = data[: problem.start].decode(encoding, "replace")
        raise SkillOverlayError(
            error(
                "file.encoding",
                f"byte 0x{data[problem.start]:02x} is not valid {encoding.upper()}",
                path,
                to_lf(before).count("\n") + 1,
                "Retype the character there, and save the file as UTF-8.",
            )
        ) from None


def decode_leniently(data: bytes) -> str:
    """For text that is only looked at, where a stray byte is no reason to stop."""
    return data.decode(encoding_of(data), "replace").lstrip("\ufeff")


def encoding_of(data: bytes) -> str:
    # Without a mark, UTF-16 shows in the zero byte beside each ASCII character.
    start = data[:200]
    if data.startswith(codecs.BOM_UTF16_LE) or start[1::2].count(0) > len(start) // 4:
        return "utf-16-le"
    if data.startswith(codecs.BOM_UTF16_BE) or start[::2].count(0) > len(start) // 4:
        return "utf-16-be"
    return "utf-8"


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, a form feed or U+2028 ends no line."""
    if any(each in text for each in "\v\f\x1c\x1d\x1e\x85\u2028\u2029"):
        return io.StringIO(text, newline="").readlines()
    return text.splitlines(keepends=True)


def line_end(text: str) -> str:
    """The line end that most of the text uses."""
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
    """A short digest that git's line-end conversion does not change."""
    return digest(to_lf(text).encode(errors="surrogateescape"))[:16]


def unified_diff(old: str, new: str, old_name: str, new_name: str) -> str:
    import difflib

    lines = difflib.unified_diff(split_lines(old), split_lines(new), old_name, new_name)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def count(number: int, noun: str) -> str:
    """`1 skill`, `2 skills`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
