"""Compare the files that a build wants with those on disk, and plan the difference."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    error,
    short_path,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import link_between
from hatch_skill_overlay.disk.plan import Change, Plan
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.formatters import before_formatting, reads_the_same
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import digest, unified_diff

IsOurs = Callable[[bytes], bool]
"""Whether a file's content is what we last wrote there."""


@dataclass(frozen=True)
class Update:
    """How an output differs from what a build wants, and the plan that follows from that."""

    root: Path
    """The project, where copies of edited files are kept."""
    folder: Path
    """All changes lie below it."""
    changes: tuple[Change, ...] = ()
    first: tuple[Change, ...] = ()
    last: tuple[Change, ...] = ()
    """Bookkeeping, which is no output: the ignore file comes before it, and the manifest after."""
    problems: tuple[Diagnostic, ...] = ()
    force: bool = False
    outputs: tuple[Path, ...] = ()
    """Every file that an output folder is to hold, changed or not."""
    is_stamped: bool = False
    """Whether each `SKILL.md` is the record of its skill's other files, and so follows them."""

    @property
    def to_do(self) -> list[Change]:
        return [change for change in self.changes if self.force or not change.is_hand_edited]

    @property
    def copies(self) -> dict[Path, Change]:
        """By the path of each edited file that is replaced, what saves it first."""
        folder = self.root / ".skill-overlay" / "saved"

        def saving(path: Path, content: bytes) -> Change:
            return Change.to(
                folder / f"{path.parent.name}-{digest(content)[:12]}" / path.name, content
            )

        return {c.path: saving(c.path, c.old or b"") for c in self.to_do if c.is_hand_edited}

    @cached_property
    def plan(self) -> Plan:
        edits = (
            ()
            if self.force
            else (_hand_edit_diagnostic(c) for c in self.changes if c.is_hand_edited)
        )
        if copies := list(self.copies.values()):
            # A copy may hold personal text.
            copies.insert(0, Change.to(copies[0].path.parents[1] / ".gitignore", b"*\n"))
        stamps = [c for c in self.to_do if self.is_stamped and c.path.name == SKILL_FILE]
        others = [c for c in self.to_do if not (self.is_stamped and c.path.name == SKILL_FILE)]
        stages = (copies, [*self.first, *others], stamps, self.last)
        return Plan(tuple(map(tuple, stages)), (*self.problems, *edits), self.folder)

    def findings(self) -> list[Diagnostic]:
        """What `--check` reports: each change is an error."""
        return [*self.problems, *map(_out_of_date, self.changes)]


def diff_of_output(change: Change, relative_to: Path) -> str:
    name = short_path(change.path, relative_to)
    if change.old == change.new:
        return f"The mode of {name} differs\n"
    try:
        old, new = (change.old or b"").decode(), (change.new or b"").decode()
    except UnicodeDecodeError:
        return f"Binary file {name} differs\n"
    old_name = "/dev/null" if change.old is None else f"a/{name}"
    return unified_diff(old, new, old_name, "/dev/null" if change.new is None else f"b/{name}")


def compare(path: Path, new: bytes | None, mode: int | None, is_ours: IsOurs) -> Iterator[Change]:
    """The change, if any, that makes the file at `path` hold `new`, or removes it for `None`."""
    if not reader.is_file(path):
        if new is not None:
            yield Change(path, None, new, mode)
        return
    old = read_bytes(path)
    if old != new and not (path.suffix == ".md" and _is_only_formatted(old, new, is_ours)):
        yield Change(path, old, new, mode, is_hand_edited=not _was_ours(old, is_ours))
    # Git keeps only the executable bit, so the others may differ from clone to clone.
    elif mode is not None and (reader.status(path).st_mode ^ mode) & 0o100 and os.name != "nt":
        yield Change(path, old, new, mode)


def _is_only_formatted(old: bytes, new: bytes | None, is_ours: IsOurs) -> bool:
    """Whether we wrote the file as it should be, and a formatter has added empty lines."""
    if new is None or old.count(b"\n") <= new.count(b"\n"):
        return False
    texts = (each.decode(errors="replace") for each in (old, new))
    return reads_the_same(*texts) and is_ours(new) and not _is_stale(old, new, is_ours)


def _is_stale(old: bytes, new: bytes, is_ours: IsOurs) -> bool:
    """Whether the extra empty lines are our own, from an earlier source."""
    return is_ours(old) and comments.PREFIX.encode() not in new


def _was_ours(content: bytes, is_ours: IsOurs) -> bool:
    if is_ours(content) or comments.PREFIX.encode() not in content:
        return is_ours(content)
    text = content.decode(errors="surrogateescape")
    return bool(before_formatting(text, lambda t: is_ours(t.encode(errors="surrogateescape"))))


def unfinished_removals(folder: Path, names: Iterable[str]) -> list[Change]:
    """A run that was killed may have removed one of these files, and not yet its folder."""
    paths = (folder / name for name in names if not link_between(folder, folder / name))
    return [Change(path, None, None) for path in paths if not reader.lexists(path)]


def _hand_edit_diagnostic(change: Change) -> Diagnostic:
    if change.new is None:
        message = "no skill makes this file any more, but it was edited by hand, so it stays"
        hint = "Delete it, or build with --force, which saves a copy first."
        return warning("output.edited", message, change.path, hint=hint)
    message = "this file was edited by hand, or not written by a build"
    hint = "Move your change into the template or an overlay. --force saves a copy, then writes."
    return error("output.edited", message, change.path, _first_difference(change), hint)


def _first_difference(change: Change) -> int:
    old, new = (change.old or b"").splitlines(), (change.new or b"").splitlines()
    pairs = enumerate(zip(old, new, strict=False), 1)
    return next((n for n, (one, other) in pairs if one != other), min(len(old), len(new)) + 1)


def _out_of_date(change: Change) -> Diagnostic:
    hint = "Run the same build without --check."
    if change.state == "missing":
        return error("output.missing", "this output is missing", change.path, hint=hint)
    if change.state == "orphaned":
        return error("output.orphaned", "no skill makes this any more", change.path, hint=hint)
    if change.is_hand_edited:
        return _hand_edit_diagnostic(change)
    return error("output.stale", "this output is out of date", change.path, hint=hint)
