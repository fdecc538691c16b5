"""The changes that `init` offers to make, and how it edits the text of other programs' files."""

from __future__ import annotations

import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, warning
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.disk.reader import lexists, link_target, read_bytes
from hatch_skill_overlay.document.text import (
    decode,
    encoded_like,
    line_end,
    searchable,
    split_lines,
    to_lf,
    unified_diff,
    with_line_end,
)
from hatch_skill_overlay.edits.diff import line_origins

DISTRIBUTION = "hatch-skill-overlay"


class FileKind(StrEnum):
    """The kind of a changed file, which tells how to undo the change after later edits."""

    HOOK = "hook"
    GITIGNORE = "gitignore"
    HATCH = "hatch"
    MKDOCS = "mkdocs"
    FILE = "file"


@dataclass(frozen=True, kw_only=True)
class SetupChange(Change):
    """A change that `init` makes to one file."""

    kind: FileKind = FileKind.FILE

    def diff(self, name: str) -> str:
        old, new = as_lf_text(self.old), as_lf_text(self.new)
        if "\0" in old + new:
            return f"Binary file {name}\n"
        return unified_diff(old, new, "/dev/null" if self.old is None else name, name)


@dataclass(frozen=True)
class SetupOffer:
    """Changes that the user accepts or declines together."""

    title: str
    changes: Sequence[SetupChange] = ()
    diagnostics: Sequence[Diagnostic] = ()
    summary: Sequence[tuple[str, Path, str]] = ()
    """An action, a path and a purpose for each change that a diff would only bury."""


def propose_rewrite(kind: FileKind, path: Path, rewrite: Callable[[str], str]) -> list[SetupChange]:
    """Return the change that `rewrite` makes to the file, if any. Raise if we may not write it."""
    before = read_bytes(path) if lexists(path) else None
    after = rewrite_content(before, path, rewrite)
    if after == before:
        return []
    if link_target(path):
        reason = "this file is not changed, because it is a link"
        raise by_hand_error(reason, path, "Make the change in the file that it links to.")
    # Our write is a rename, which would replace a read-only file all the same.
    if before is not None and not path.stat().st_mode & stat.S_IWUSR:
        raise by_hand_error("this file is read-only", path, "Make it writable, and run this again.")
    return [SetupChange(path, before, after, kind=kind)]


def rewrite_content(data: bytes | None, path: Path, rewrite: Callable[[str], str]) -> bytes | None:
    """Pass the content to `rewrite` as LF text, and restore its encoding and line ends.

    Each line that stays keeps its own line end. A new line gets the commonest.
    """
    text = decode(data or b"", path)
    new = rewrite(to_lf(text))
    if new == to_lf(text):
        return data
    old, lines = split_lines(text), split_lines(with_line_end(new, line_end(text)))
    for index, origin in enumerate(line_origins(old, lines)):
        # A file's last line may have no end, and may gain one or lose it.
        if origin is not None and old[origin][-1] in "\r\n" and lines[index][-1] in "\r\n":
            lines[index] = old[origin]
    return encoded_like(data or b"", "".join(lines))


def as_lf_text(data: bytes | None) -> str:
    """Decode the bytes leniently, as text with LF line ends."""
    return to_lf(searchable(data))


def by_hand_error(reason: str, path: Path, hint: str) -> SkillOverlayError:
    """Return the error for a change that is not safe for us, so that the user has to make it."""
    return SkillOverlayError(warning("init.by-hand", reason, path, hint=hint))


def unreadable_error(reason: str, path: Path, line: int | None = None) -> SkillOverlayError:
    """Return the error for a settings file that cannot be parsed, and so is left unchanged."""
    hint = "The file was not changed. Fix the file, and run the command again."
    return SkillOverlayError(error("settings.invalid", reason, path, line, hint))
