"""The one writer. A reader sees the old file or the new one, never a part."""

from __future__ import annotations

import errno
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Literal

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    os_error,
)
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX, folded
from hatch_skill_overlay.disk.reader import content_of, link_target, names_in

# PART: A plan: the changes to files that a command wants, as a value. `commit` carries it out.


@dataclass(frozen=True)
class Change:
    """One file before and after. `None` stands for no file."""

    path: Path
    old: bytes | None
    new: bytes | None
    mode: int | None = None
    """`None` keeps that of the file which is replaced."""
    is_hand_edited: bool = False
    """The old content is not ours, so it may go only by force, and after a copy."""

    @classmethod
    def to(cls, path: Path, new: bytes | None, mode: int | None = None) -> Change:
        """The change from what is there now."""
        return cls(path, content_of(path), new, mode)

    @property
    def needs_writing(self) -> bool:
        """Whether the content or the mode is to be set.

        If not, `commit` only makes sure that the file is still as it was.
        """
        return self.old != self.new or (self.mode is not None and self.new is not None)

    @property
    def state(self) -> Literal["missing", "stale", "orphaned"]:
        return "missing" if self.old is None else "orphaned" if self.new is None else "stale"


@dataclass(frozen=True)
class LinkChange:
    """A link that comes or goes, or that gives way to a folder of links."""

    path: Path
    new: str | Mapping[str, str] | None
    """The link's target, or the target of each link in the folder; `None` removes the link."""
    copy: bytes | None = None
    """Is written instead where links may not be made, as for most users of Windows."""


Stage = tuple[Change | LinkChange, ...]


def _changed_meanwhile(path: Path) -> Diagnostic:
    message = "this file changed while the command ran, so it is left as it is"
    return error("file.changed", message, path, hint="Run this again.")


@dataclass(frozen=True)
class Plan:
    """Changes to files, in stages.

    Stages are ordered so that, after a kill at any write, a new plan leads to the same end.
    """

    stages: tuple[Stage, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    """With an error among them, the plan is not committed."""
    folder: Path | None = None
    """Below it, a folder that a removal leaves empty goes too."""
    if_changed: Callable[[Path], Diagnostic] = _changed_meanwhile
    """What to say of a file that is no longer as it was planned from."""

    @classmethod
    def of(cls, *stages: Iterable[Change | LinkChange], folder: Path | None = None) -> Plan:
        return cls(tuple(map(tuple, stages)), folder=folder)

    @property
    def failed(self) -> bool:
        return has_errors(self.diagnostics)

    @property
    def changes(self) -> Iterator[Change]:
        return (each for stage in self.stages for each in stage if isinstance(each, Change))

    @property
    def has_work(self) -> bool:
        every = (each for stage in self.stages for each in stage)
        return any(isinstance(each, LinkChange) or each.needs_writing for each in every)

    @property
    def outcome(self) -> dict[Path, bytes | None]:
        """What each file that it writes or removes holds in the end."""
        return {each.path: each.new for each in self.changes if each.needs_writing}


Listener = Callable[[Sequence[Change]], object]

_LONGEST_WRITE_SECONDS = 60
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_serial = count()


def commit(plan: Plan) -> None:
    """Carry out the stages in order. No file of a stage is replaced until all are on disk."""
    if plan.failed:
        raise SkillOverlayError(*plan.diagnostics)
    for stage in plan.stages:
        changes = _not_yet_made([each for each in stage if isinstance(each, Change)], plan)
        _tell_listener([each for each in changes if each.needs_writing])
        links = [each for each in stage if isinstance(each, LinkChange)]
        paths = [each.path for each in changes if each.needs_writing or each.new is None]
        for folder in {path.parent for path in (*paths, *(each.path for each in links))}:
            remove_strays(folder)
        writes = [each for each in changes if each.new is not None and each.needs_writing]
        removals = [each.path for each in changes if each.new is None]
        # What is not in the way stays until the new files are safe, in case the disk is full.
        early = _in_the_way(removals, [each.path for each in writes])
        _remove(early, plan.folder)
        _write_together(writes)
        _remove([path for path in removals if path not in early], plan.folder)
        for link in links:
            _change_link(link)


@contextmanager
def before_each_write(listener: Listener | None) -> Iterator[None]:
    """Tell `listener` the changes of each stage before they are made."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def remove_strays(folder: Path) -> None:
    """Remove the temporary files that a killed run left in the folder."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(TEMPORARY_SUFFIX) and not _is_in_use(folder / name):
                os.unlink(folder / name)


def remove_empty_folders(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def is_current(stage: Stage) -> bool:
    """Whether each file of the stage is still as the plan found it."""
    return all(content_of(each.path) == each.old for each in stage if isinstance(each, Change))


def _not_yet_made(changes: Sequence[Change], plan: Plan) -> list[Change]:
    """Leave out what a rival run has done, and raise for any other file that has moved on."""
    now = {each.path: content_of(each.path) for each in changes}
    end = plan.outcome
    for change in changes:
        if now[change.path] not in (change.old, change.new, end.get(change.path, change.new)):
            raise SkillOverlayError(plan.if_changed(change.path))
    return [each for each in changes if now[each.path] == each.old]


def _tell_listener(changes: Sequence[Change]) -> None:
    if changes and (listener := _listener.get()):
        with before_each_write(None):
            listener(changes)


def _in_the_way(removals: Sequence[Path], writes: Sequence[Path]) -> list[Path]:
    """The removals that must come before the writes.

    They are old files where a folder must come, in a folder where a file must come, or in other
    case.
    """
    if not removals:
        return []

    def keys(paths: Iterable[Path]) -> set[str]:
        return {folded(path.as_posix()) for path in paths}

    files = keys(writes)
    taken = files | keys({folder for path in writes for folder in path.parents})
    return [path for path in removals if taken & keys([path]) or files & keys(path.parents)]


def _write_together(changes: Sequence[Change]) -> None:
    staged: list[tuple[Path, Path]] = []
    path = None
    try:
        for change in changes:
            path = change.path
            # Otherwise only the rename would fail, when other files are replaced already.
            if path.is_dir() and not path.is_symlink():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
            staged.append((_temporary_beside(path), path))
            _write_new(staged[-1][0], change)
        for temporary, path in staged:
            _replace(temporary, path)
        staged.clear()
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "write", path)) from None
    finally:
        for temporary, _ in staged:
            with suppress(OSError):
                temporary.unlink()


def _write_new(temporary: Path, change: Change) -> None:
    mode = change.mode
    if mode is None and change.path.exists():
        mode = change.path.stat().st_mode & 0o777
    temporary.parent.mkdir(parents=True, exist_ok=True)
    with temporary.open("xb") as file:
        if mode is not None:
            temporary.chmod(mode)
        file.write(change.new or b"")
        file.flush()
        os.fsync(file.fileno())


def _remove(paths: Iterable[Path], up_to: Path | None) -> None:
    """Remove each file that is still there, and the folders below `up_to` that are then empty."""
    for path in paths:
        try:
            if path.is_file() or path.is_symlink():
                _make_replaceable(path)
                path.unlink(missing_ok=True)
        except OSError as problem:
            raise SkillOverlayError(os_error(problem, "remove", path)) from None
        remove_empty_folders(folder for folder in path.parents if up_to in folder.parents)


def _change_link(change: LinkChange) -> None:
    path = change.path
    if change.new is None:
        _remove([path], None)
    elif not isinstance(change.new, str):
        swap_in_folder(path, change.new)
    elif path.is_dir() and not path.is_symlink():
        swap_in_link(path, change.new)
    else:
        temporary = _temporary_beside(path)
        try:
            temporary.symlink_to(change.new, (path.parent / change.new).is_dir())
            _replace(temporary, path)
        except OSError as problem:
            with suppress(OSError):
                temporary.unlink()
            if change.copy is None:
                raise SkillOverlayError(os_error(problem, "link", path)) from None
            _write_together([Change(path, None, change.copy)])


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".{os.getpid()}-{next(_serial)}{TEMPORARY_SUFFIX}")


def _is_in_use(temporary: Path) -> bool:
    """Whether another run, which its name tells, may be about to rename this file."""
    owner = re.match(r"\.(\d{1,9})-", temporary.name)
    if owner is None or int(owner[1]) == os.getpid():
        return False
    if os.name == "nt":  # There, asking a process whether it lives would end it.
        return time.time() - temporary.lstat().st_mtime < _LONGEST_WRITE_SECONDS
    try:
        os.kill(int(owner[1]), 0)
    except OSError as problem:
        return not isinstance(problem, ProcessLookupError)
    return True


def _replace(temporary: Path, path: Path) -> None:
    _make_replaceable(path)
    os.replace(temporary, path)


def _make_replaceable(path: Path) -> None:
    # Windows refuses to replace or remove a read-only file.
    if os.name == "nt" and path.is_file() and not path.is_symlink():
        path.chmod(0o666)


# PART: Put a folder in the place of a link, or a link in the place of a folder. Only `commit` does.

_STAGED, _RETIRED = ".skill-overlay-new", ".skill-overlay-old"
_WITHOUT_LINKS = (
    "Replace this link by a copy of the folder, or allow links (on Windows: Developer Mode)."
)
_AT_FDCWD = -100
_SWAP = 2
"""`RENAME_EXCHANGE` on Linux, and `RENAME_SWAP` on macOS."""


def swap_in_folder(path: Path, links: Mapping[str, str]) -> None:
    """Replace the link at `path` by a folder that holds these links."""
    with _replacing(path) as staged:
        staged.mkdir()
        for name, target in links.items():
            try:
                (staged / name).symlink_to(target, (path / name).is_dir())
            except OSError as problem:
                found = os_error(problem, "make links in place of", path)
                raise SkillOverlayError(replace(found, hint=_WITHOUT_LINKS)) from None


def swap_in_link(path: Path, target: str) -> None:
    """Replace the folder at `path`, which holds only links, by one link."""
    with _replacing(path) as staged:
        staged.symlink_to(target, target_is_directory=True)


def exchange(one: Path, other: Path) -> bool:
    """Swap two names in one step. `False`, with nothing changed, where the system cannot."""
    if sys.platform == "win32":
        return False
    import ctypes

    system, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    if hasattr(system, "renameat2"):
        return not system.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _SWAP)
    return hasattr(system, "renamex_np") and not system.renamex_np(first, second, _SWAP)


def interrupted_swaps(parents: Iterable[Path]) -> set[Path]:
    """The paths in these folders whose swap was cut short."""
    return {
        parent / name[1:].removesuffix(suffix)
        for parent in parents
        for name in names_in(parent)
        for suffix in (_STAGED, _RETIRED)
        if name.startswith(".") and name[2:].endswith(suffix)
    }


def finish_swap(path: Path) -> None:
    """Keep whichever of the two is in place. With neither there, the old one comes back."""
    staged, retired = _beside(path, _STAGED), _beside(path, _RETIRED)
    with _reporting(path):
        if not os.path.lexists(path) and os.path.lexists(retired):
            os.rename(retired, path)
        _discard(staged)
        _discard(retired)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Give a path at which to make what then takes the place of `path`."""
    staged = _beside(path, _STAGED)
    finish_swap(path)
    try:
        with _reporting(path):
            yield staged
            # A plain rename cannot put a folder in a link's place, nor a link in a folder's.
            if not exchange(staged, path):
                os.rename(path, _beside(path, _RETIRED))
                os.rename(staged, path)
    except SkillOverlayError:
        with suppress(SkillOverlayError):
            finish_swap(path)
        raise
    finish_swap(path)


def _discard(path: Path) -> None:
    """Remove a link, or a folder of links. Any real file in it makes this fail."""
    if link_target(path):
        path.unlink()
    elif path.is_dir():
        for entry in path.iterdir():
            if link_target(entry):
                entry.unlink()
        path.rmdir()


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}{suffix}")


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "replace", path)) from None
