"""Add to a file that is the user's, and leave it as their editor saved it."""

from __future__ import annotations

import os
from pathlib import Path

from hatch_skill_overlay.document.markdown import outline
from hatch_skill_overlay.document.text import encoding_of, read_bytes, split_lines


def content_of(path: Path) -> bytes | None:
    """`None` stands for no file."""
    return read_bytes(path) if os.path.lexists(path) else None


def encoded_like(old: bytes, text: str) -> bytes:
    """The text in the encoding of the old content, and with its byte order mark."""
    encoding = encoding_of(old)
    mark = "\ufeff".encode(encoding)
    return (mark if old.startswith(mark) else b"") + text.encode(encoding)


def closing(text: str) -> str:
    """What Markdown lacks at its end, so that no line, fence or comment takes in what follows."""
    end = "\n" if text and not text.endswith("\n") else ""
    unclosed = outline(split_lines(text + end)).unclosed
    return f"{end}{unclosed[1]}\n" if unclosed else end
