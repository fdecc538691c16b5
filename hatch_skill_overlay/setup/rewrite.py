"""A change to one file, which can be shown, made and taken back."""

from __future__ import annotations

import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.plan import Change
from hatch_skill_overlay.disk.reader import link_target, read_bytes
from hatch_skill_overlay.document.text import (
    decode,
    encoded_like,
    line_end,
    to_lf,
    unified_diff,
    with_line_end,
)
from hatch_skill_overlay.records.journal import FileKind, SetupChange


@dataclass(frozen=True)
class SetupOffer:
    """Changes that are taken or left together."""

    title: str
    changes: tuple[SetupChange, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    whole: tuple[tuple[str, Path, str], ...] = ()
    """What comes or goes as a whole, which a diff would only bury: action, path and purpose."""


def diff_of(change: Change, name: str) -> str:
    old, new = as_lf_text(change.old), as_lf_text(change.new)
    if "\0" in old + new:
        return f"Binary file {name}\n"
    names = ("/dev/null" if data is None else name for data in (change.old, change.new))
    return unified_diff(old, new, *names)


def as_lf_text(data: bytes | None) -> str:
    return to_lf(decode(data or b"", errors="replace"))


def rewritten(data: bytes | None, path: Path, rewrite: Callable[[str], str]) -> bytes | None:
    """The content after `rewrite`, which sees plain LF text.

    The file keeps its encoding, its byte order mark and its line ends.
    """
    text = decode(data or b"", path)
    if (new := rewrite(to_lf(text))) == to_lf(text):
        return data
    return encoded_like(data or b"", with_line_end(new, line_end(text)))


def propose_rewrite(
    kind: FileKind, path: Path, rewrite: Callable[[str], str]
) -> tuple[SetupChange, ...]:
    before = read_bytes(path) if reader.lexists(path) else None
    if (after := rewritten(before, path, rewrite)) == before:
        return ()
    if link_target(path):
        raise by_hand("this is a link, and we do not write through one", path, "Edit its target.")
    # A rename would replace it all the same.
    if before is not None and not path.stat().st_mode & stat.S_IWUSR:
        raise by_hand("this file is read-only", path, "Make it writable, then run this again.")
    return (SetupChange(path, before, after, kind=kind),)


def appended(text: str, block: str) -> str:
    """The block at the end of the text, after an empty line."""
    if not text or text.endswith("\n\n"):
        return text + block
    return text + ("\n" if text.endswith("\n") else "\n\n") + block


def by_hand(reason: str, path: Path, hint: str) -> SkillOverlayError:
    return SkillOverlayError(warning("init.by-hand", reason, path, hint=hint))


def unreadable(reason: str, path: Path, line: int | None) -> SkillOverlayError:
    hint = "The file was left as it is. Mend it, then run this again."
    return SkillOverlayError(error("init.unreadable", reason, path, line, hint))
