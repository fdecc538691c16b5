"""Compare wanted files with those on disk, and carry out the difference."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    short_path,
    warning,
)
from hatch_skill_overlay.disk.paths import Write, remove, write_together
from hatch_skill_overlay.document.text import digest, read_bytes, unified_diff

IsOurs = Callable[[bytes], bool]
"""Whether a file's content is what we last wrote there."""


@dataclass(frozen=True)
class Change:
    path: Path
    old: bytes | None
    new: bytes | None
    mode: int | None = None
    edited: bool = False
    """The old content is not ours, so it may be lost only with `--force`, and after a copy."""

    @property
    def state(self) -> Literal["missing", "stale", "orphaned"]:
        return "missing" if self.old is None else "orphaned" if self.new is None else "stale"

    def diff(self, relative_to: Path) -> str:
        name = short_path(self.path, relative_to)
        if self.old == self.new:
            return f"The mode of {name} differs\n"
        try:
            old, new = (self.old or b"").decode(), (self.new or b"").decode()
        except UnicodeDecodeError:
            return f"Binary file {name} differs\n"
        old_name = "/dev/null" if self.old is None else f"a/{name}"
        return unified_diff(old, new, old_name, "/dev/null" if self.new is None else f"b/{name}")


@dataclass(frozen=True)
class Update:
    root: Path
    """The project, where copies of edited files are kept."""
    folder: Path
    """All changes lie below it."""
    changes: tuple[Change, ...] = ()
    records: tuple[Change, ...] = ()
    """Changes to our own bookkeeping, which are no output."""
    problems: tuple[Diagnostic, ...] = ()
    force: bool = False

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        edits = () if self.force else (_edited(each) for each in self.changes if each.edited)
        return (*self.problems, *edits)

    @property
    def failed(self) -> bool:
        return has_errors(self.diagnostics)

    @property
    def to_do(self) -> list[Change]:
        return [change for change in self.changes if self.force or not change.edited]

    def findings(self) -> list[Diagnostic]:
        """What `--check` reports: each change is an error."""
        return [*self.problems, *map(_out_of_date, self.changes)]


def compare(path: Path, new: bytes | None, mode: int | None, is_ours: IsOurs) -> Iterator[Change]:
    """The change, if any, that makes the file at `path` hold `new`, or removes it for `None`."""
    if not os.path.isfile(path):
        if new is not None:
            yield Change(path, None, new, mode)
        return
    old = read_bytes(path)
    if old != new:
        yield Change(path, old, new, mode, edited=not is_ours(old))
    # Git keeps only the executable bit, so the others may differ from clone to clone.
    elif mode is not None and (path.stat().st_mode ^ mode) & 0o100 and os.name != "nt":
        yield Change(path, old, new, mode)


def carry_out(update: Update) -> list[tuple[Path, Path]]:
    """Make the changes. Returns each edited file that was replaced, with the path of its copy."""
    if update.failed:
        raise SkillOverlayError(*update.diagnostics)
    copies = _save_copies([change for change in update.to_do if change.edited], update.root)
    changes = [*update.to_do, *update.records]
    writes: list[Write] = [(c.path, c.new, c.mode) for c in changes if c.new is not None]
    removals = [change.path for change in changes if change.new is None]
    for path in _in_the_way(removals, [path for path, _, _ in writes]):
        remove(path, update.folder)
        removals.remove(path)
    write_together(writes)
    for path in removals:
        remove(path, update.folder)
    return copies


def _in_the_way(removals: Sequence[Path], writes: Sequence[Path]) -> list[Path]:
    """Old files where a folder must come, or in a folder where a file must come."""
    if not removals:
        return []
    files, folders = set(writes), {folder for path in writes for folder in path.parents}
    return [path for path in removals if path in folders or files.intersection(path.parents)]


def _save_copies(changes: Sequence[Change], root: Path) -> list[tuple[Path, Path]]:
    folder = root / ".skill-overlay" / "saved"
    writes: list[Write] = []
    copies = []
    for change in changes:
        content = change.old or b""
        copy = folder / f"{change.path.parent.name}-{digest(content)[:12]}" / change.path.name
        writes.append((copy, content, None))
        copies.append((change.path, copy))
    if writes:
        # A copy may hold personal text.
        write_together([(folder / ".gitignore", b"*\n", None), *writes])
    return copies


def _edited(change: Change) -> Diagnostic:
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
    if change.edited:
        return _edited(change)
    return error("output.stale", "this output is out of date", change.path, hint=hint)
