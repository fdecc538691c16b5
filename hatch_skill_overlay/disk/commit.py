"""Plan changes to files, and carry them out. Other programs never see a half-written file.

A `Plan` is a plain value, and `commit` is the only function that applies one. A run that is killed
leaves each file either old or new, and the next run removes its temporary files. `locked` keeps two
runs of one user from writing at the same time.
"""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    may_be_held_open,
    os_error,
)
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX, path_key
from hatch_skill_overlay.disk.reader import (
    bytes_or_none,
    link_target,
    names_in,
    reporting_os_errors,
)

_LONGEST_WRITE_SECONDS = 60
_PAUSES = (0.01, 0.05, 0.2, 0.5, 1)
"""The seconds between tries. A virus scanner or an indexer soon closes a file again."""
_serial = count()

_STAGED, _RETIRED = ".skill-overlay-new", ".skill-overlay-old"
"""The suffixes of the new and the old entry while a link and a folder are swapped."""
_NO_LINKS_HINT = (
    "Replace this link by a copy of the folder, or allow links (on Windows: Developer Mode)."
)
_AT_FDCWD = -100
_SWAP = 2
"""The flag `RENAME_EXCHANGE` on Linux, and `RENAME_SWAP` on macOS."""

LOCK_FILE = ".lock"

_give_up_at: ContextVar[float | None] = ContextVar("give_up_at", default=None)
_held: ContextVar[Path | None] = ContextVar("held", default=None)


@dataclass(frozen=True)
class Change:
    """The content of one file before and after a change. `None` means that there is no file."""

    path: Path
    old: bytes | None
    new: bytes | None
    mode: int | None = None
    """The new permissions. `None` keeps those of the old file."""
    is_hand_edited: bool = False
    """Whether somebody else wrote the old content. Replacing it needs force and a saved copy."""
    is_recoverable: bool = False
    """Whether the new content can be fetched again, so that we need not wait for the disk."""

    @classmethod
    def to(cls, path: Path, new: bytes | None, mode: int | None = None) -> Change:
        """Return the change from the file's present content to `new`."""
        return cls(path, bytes_or_none(path), new, mode)

    @property
    def needs_writing(self) -> bool:
        """Whether the content or the mode changes. If not, `commit` only checks the file."""
        return self.old != self.new or (self.mode is not None and self.new is not None)

    @property
    def state(self) -> Literal["missing", "stale", "orphaned"]:
        """How the file on disk differs: it is absent, has old content, or is to be removed."""
        return "missing" if self.old is None else "orphaned" if self.new is None else "stale"


@dataclass(frozen=True)
class LinkChange:
    """A link that is made, removed, or replaced by a folder of links."""

    path: Path
    new: str | Mapping[str, str] | None
    """The link's target, or the target of each link in the folder; `None` removes the link."""
    copy: bytes | None = None
    """The content to write instead where links are not allowed, as for most users of Windows."""


Stage = tuple[Change | LinkChange, ...]
"""Changes whose new files are all on disk before any of them replaces an old file."""


def _changed_file_error(path: Path) -> Diagnostic:
    message = "this file was not written, because another program has just changed it"
    return error("file.changed", message, path, hint="Run the command again.")


@dataclass(frozen=True)
class Plan:
    """The changes that a command wants to make to files, in stages.

    The stages are ordered so that, after a kill at any write, a new plan leads to the same result.
    """

    stages: tuple[Stage, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    """The problems found while planning. `commit` refuses a plan that has an error."""
    folder: Path | None = None
    """Below this folder, `commit` also removes the folders that a removal leaves empty."""
    if_changed: Callable[[Path], Diagnostic] = _changed_file_error
    """The function that builds the error for a file that has changed since it was planned."""

    @classmethod
    def of(cls, *stages: Iterable[Change | LinkChange], folder: Path | None = None) -> Plan:
        """Return a plan with one stage for each group of changes."""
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
        """The final content of each file that the plan writes or removes."""
        return {each.path: each.new for each in self.changes if each.needs_writing}


_Listener = Callable[[Sequence[Change]], object]
_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)


def commit(plan: Plan) -> None:
    """Carry out the plan's stages in order. Raise if a file has changed since it was planned."""
    if plan.failed:
        raise SkillOverlayError(*plan.diagnostics)
    tidied: set[str] = set()
    for stage in filter(None, plan.stages):
        changes = _not_yet_made([each for each in stage if isinstance(each, Change)], plan)
        _tell_listener([each for each in changes if each.needs_writing])
        links = [each for each in stage if isinstance(each, LinkChange)]
        paths = [each.path for each in changes if each.needs_writing or each.new is None]
        for folder in set(map(os.path.dirname, (*paths, *(each.path for each in links)))) - tidied:
            remove_temporary_files(folder)
            tidied.add(folder)
        writes = [each for each in changes if each.new is not None and each.needs_writing]
        removals = [each.path for each in changes if each.new is None]
        # The disk may be full, so other old files stay until the new files are written.
        early = _removals_in_the_way(removals, [each.path for each in writes])
        _remove(early, plan.folder)
        _write_together(writes)
        _remove([path for path in removals if path not in early], plan.folder)
        for link in links:
            _change_link(link)


@contextmanager
def before_each_write(listener: _Listener | None) -> Iterator[None]:
    """Call `listener` with the changes of each stage, just before they are made."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def remove_temporary_files(folder: Path | str) -> None:
    """Remove the temporary files that a killed run left in the folder."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(TEMPORARY_SUFFIX) and not _is_in_use(Path(folder, name)):
                _change_entry(os.unlink, Path(folder, name))


def remove_empty_folders(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def is_stage_unchanged(stage: Stage) -> bool:
    """Return whether each file is as the plan found it, or was since created just as planned."""
    changes = (each for each in stage if isinstance(each, Change))
    return all(bytes_or_none(e.path) in (e.old, e.new if e.old is None else e.old) for e in changes)


def exchange(one: Path, other: Path) -> bool:
    """Swap two paths in one step. Return false, and change nothing, if the system cannot."""
    if sys.platform == "win32":
        return False
    import ctypes

    system, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    if hasattr(system, "renameat2"):
        return not system.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _SWAP)
    return hasattr(system, "renamex_np") and not system.renamex_np(first, second, _SWAP)


def interrupted_swaps(parents: Iterable[Path]) -> set[Path]:
    """Return the paths in these folders where a swap of a link and a folder was interrupted."""
    return {
        parent / name[1:].removesuffix(suffix)
        for parent in parents
        for name in names_in(parent)
        for suffix in (_STAGED, _RETIRED)
        if name.startswith(".") and name[2:].endswith(suffix)
    }


def finish_swap(path: Path) -> None:
    """Clean up after a swap of a link and a folder. If `path` is missing, restore the old one."""
    staged, retired = _hidden_path_beside(path, _STAGED), _hidden_path_beside(path, _RETIRED)
    with reporting_os_errors("replace", path):
        if not os.path.lexists(path) and os.path.lexists(retired):
            os.rename(retired, path)
        _remove_links(staged)
        _remove_links(retired)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, unless this run already does. The system frees it after a kill.

    A run that may not write to the folder, as in a sandbox, takes no lock. `commit` still refuses a
    file that another run has changed.
    """
    if _held.get() == folder or not may_write(folder):
        yield
        return
    from filelock import FileLock

    lock = FileLock(folder / LOCK_FILE)
    with reporting_os_errors("write to", folder):
        folder.mkdir(parents=True, exist_ok=True)
        deadline = _give_up_at.get()
        lock.acquire(timeout=-1 if deadline is None else max(0, deadline - time.monotonic()))
    token = _held.set(folder)
    try:
        yield
    finally:
        _held.reset(token)
        lock.release()


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """Make `locked` raise, and not wait for another run, once this many seconds have passed."""
    token = _give_up_at.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _give_up_at.reset(token)


def may_write(folder: Path) -> bool:
    """Return whether the folder, or else its nearest existing parent, is writable."""
    return os.access(next(filter(os.path.exists, (folder, *folder.parents))), os.W_OK)


def _not_yet_made(changes: Sequence[Change], plan: Plan) -> list[Change]:
    """Return the changes that no other run has made yet. Raise if a file has other content."""
    now = {each.path: bytes_or_none(each.path) for each in changes}
    end = plan.outcome
    for change in changes:
        if now[change.path] not in (change.old, change.new, end.get(change.path, change.new)):
            raise SkillOverlayError(plan.if_changed(change.path))
    return [each for each in changes if now[each.path] == each.old]


def _tell_listener(changes: Sequence[Change]) -> None:
    """Pass the changes to the listener of `before_each_write`, but not the listener's own."""
    if changes and (listener := _listener.get()):
        with before_each_write(None):
            listener(changes)


def _removals_in_the_way(removals: Sequence[Path], writes: Sequence[Path]) -> list[Path]:
    """Return the removals that must come before the writes.

    These are files where a folder must go, files in a folder where a file must go, and files whose
    names differ from a new file's only in case.
    """
    if not removals:
        return []

    def keys(paths: Iterable[Path]) -> set[str]:
        return {path_key(path.as_posix()) for path in paths}

    files = keys(writes)
    taken = files | keys({folder for path in writes for folder in path.parents})
    return [path for path in removals if taken & keys([path]) or files & keys(path.parents)]


def _write_together(changes: Sequence[Change]) -> None:
    """Write every new file under a temporary name, and then rename them all."""
    staged: list[tuple[Path, Path]] = []
    try:
        for change in changes:
            staged.append((_temporary_path_beside(change.path), change.path))
            with reporting_os_errors("write", change.path):
                _write_temporary(staged[-1][0], change)
        for temporary, path in staged:
            with reporting_os_errors("write", path):
                _change_entry(partial(os.replace, temporary), path)
        staged.clear()
    finally:
        for temporary, _ in staged:
            with suppress(OSError):
                _change_entry(os.unlink, temporary)


def _write_temporary(temporary: Path, change: Change) -> None:
    mode = change.mode
    if os.path.exists(change.path):
        # Otherwise only the rename would fail, when other files are replaced already.
        if change.path.is_dir() and not change.path.is_symlink():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        mode = change.path.stat().st_mode & 0o777 if mode is None else mode
    elif not os.path.isdir(folder := os.path.dirname(temporary)):
        os.makedirs(folder, exist_ok=True)
    with open(temporary, "xb") as file:
        if mode is not None:
            os.chmod(temporary, mode)
        file.write(change.new or b"")
        if not change.is_recoverable:
            file.flush()
            os.fsync(file.fileno())


def _remove(paths: Iterable[Path], up_to: Path | None) -> None:
    """Remove each file that still exists, and the folders below `up_to` that are then empty."""
    for path in paths:
        with reporting_os_errors("remove", path):
            if path.is_file() or path.is_symlink():
                _change_entry(partial(Path.unlink, missing_ok=True), path)
        remove_empty_folders(folder for folder in path.parents if up_to in folder.parents)


def _change_link(change: LinkChange) -> None:
    """Make, replace or remove the link. Where links are not allowed, write its `copy`."""
    path = change.path
    if change.new is None:
        _remove([path], None)
    elif not isinstance(change.new, str):
        _replace_link_by_folder(path, change.new)
    elif path.is_dir() and not path.is_symlink():
        with _swapping(path) as staged:
            staged.symlink_to(change.new, target_is_directory=True)
    else:
        temporary = _temporary_path_beside(path)
        try:
            temporary.symlink_to(change.new, (path.parent / change.new).is_dir())
            _change_entry(partial(os.replace, temporary), path)
        except OSError as problem:
            with suppress(OSError):
                temporary.unlink()
            if change.copy is None:
                raise SkillOverlayError(os_error(problem, "link", path)) from None
            _write_together([Change(path, None, change.copy)])


def _temporary_path_beside(path: Path) -> Path:
    return path.with_name(f".{os.getpid()}-{next(_serial)}{TEMPORARY_SUFFIX}")


def _is_in_use(temporary: Path) -> bool:
    """Return whether the process that a temporary file is named after may still rename it."""
    owner = re.match(r"\.(\d{1,9})-", temporary.name)
    if owner is None or int(owner[1]) == os.getpid():
        return False
    if os.name == "nt":  # On Windows, `os.kill` would end the process.
        return time.time() - temporary.lstat().st_mtime < _LONGEST_WRITE_SECONDS
    try:
        os.kill(int(owner[1]), 0)
    except OSError as problem:
        return not isinstance(problem, ProcessLookupError)
    return True


def _change_entry(change: Callable[[Path], object], path: Path) -> None:
    """Replace or remove the path. Windows refuses that while a file is read-only, or is open."""
    with ExitStack() as on_failure:
        if os.name == "nt" and path.is_file() and not (path.is_symlink() or may_write(path)):
            path.chmod(stat.S_IWRITE)
            on_failure.callback(path.chmod, stat.S_IREAD)
        for pause in (*_PAUSES, None):
            try:
                change(path)
                break
            except OSError as problem:
                if pause is None or not may_be_held_open(problem):
                    raise
                time.sleep(pause)
        on_failure.pop_all()


def _replace_link_by_folder(path: Path, links: Mapping[str, str]) -> None:
    with _swapping(path) as staged:
        staged.mkdir()
        for name, target in links.items():
            try:
                (staged / name).symlink_to(target, (path / name).is_dir())
            except OSError as problem:
                found = os_error(problem, "create links at", path)
                raise SkillOverlayError(replace(found, hint=_NO_LINKS_HINT)) from None


@contextmanager
def _swapping(path: Path) -> Iterator[Path]:
    """Yield a path at which to make a link or a folder, and then swap it with `path`."""
    staged = _hidden_path_beside(path, _STAGED)
    finish_swap(path)
    try:
        with reporting_os_errors("replace", path):
            yield staged
            # A plain rename cannot put a folder in a link's place, nor a link in a folder's.
            if not exchange(staged, path):
                os.rename(path, _hidden_path_beside(path, _RETIRED))
                os.rename(staged, path)
    except SkillOverlayError:
        with suppress(SkillOverlayError):
            finish_swap(path)
        raise
    finish_swap(path)


def _remove_links(path: Path) -> None:
    """Remove a link, or a folder of links. Raise if the folder holds a real file."""
    if link_target(path):
        path.unlink()
    elif path.is_dir():
        for entry in path.iterdir():
            if link_target(entry):
                entry.unlink()
        path.rmdir()


def _hidden_path_beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}{suffix}")
