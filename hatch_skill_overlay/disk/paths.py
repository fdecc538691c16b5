"""The one place that writes: a reader sees the old file or the new one, never a part."""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PureWindowsPath

from hatch_skill_overlay.diagnostics import SkillOverlayError, os_error

TEMPORARY_SUFFIX = ".skill-overlay-tmp"
LOCK_FILE = ".lock"

_AT_FDCWD = -100
_SWAP = 2
"""`RENAME_EXCHANGE` on Linux, and `RENAME_SWAP` on macOS."""

_give_up_at: ContextVar[float | None] = ContextVar("give_up_at", default=None)

Write = tuple[Path, bytes, int | None]
"""A path, its new content, and its mode (`None` keeps that of the file it replaces)."""


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Write one file. A link at `path` is replaced, not written through."""
    write_together([(path, data, mode)])


def write_disposable(path: Path, data: bytes) -> None:
    """For a private file that can be made again: nobody waits for the disk, or hears of failure."""
    temporary = _temporary_beside(path)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        temporary.write_bytes(data)
        os.replace(temporary, path)
    except OSError:
        with suppress(OSError):
            temporary.unlink()


def write_together(writes: Iterable[Write]) -> None:
    """Write several files, replacing none of them until all are safely on disk."""
    staged: list[tuple[Path, Path]] = []
    path = None
    try:
        for path, data, mode in writes:
            # Otherwise only the rename would fail, when other files are replaced already.
            if path.is_dir() and not path.is_symlink():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
            temporary = _temporary_beside(path)
            staged.append((temporary, path))
            _stage(temporary, data, _current_mode(path) if mode is None else mode)
        for temporary, path in staged:
            _replace(temporary, path)
        staged.clear()
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "write", path)) from None
    finally:
        for temporary, _ in staged:
            with suppress(OSError):
                temporary.unlink()


def remove(path: Path, up_to: Path) -> None:
    """Remove a file, and the folders below `up_to` that this leaves empty."""
    try:
        _make_replaceable(path)
        path.unlink(missing_ok=True)
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "remove", path)) from None
    with suppress(OSError):
        for folder in path.parents:
            if folder == up_to or not folder.is_relative_to(up_to):
                break
            folder.rmdir()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The system frees the lock if this one is killed."""
    from filelock import FileLock

    lock = FileLock(folder / LOCK_FILE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        end = _give_up_at.get()
        lock.acquire(timeout=-1 if end is None else max(0, end - time.monotonic()))
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "write to", folder)) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """Once this time has passed, a lock that another run holds is an error."""
    token = _give_up_at.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _give_up_at.reset(token)


def sweep(folder: Path) -> None:
    """Remove the temporary files of a run that was killed. Call it only under a lock."""
    for path in folder.glob(f".*{TEMPORARY_SUFFIX}"):
        with suppress(OSError):
            path.unlink()


def littered(folder: Path) -> list[Path]:
    """The folders, from this one down, that hold a temporary file."""
    return [
        Path(parent)
        for parent, _, names in os.walk(folder)
        if any(name.endswith(TEMPORARY_SUFFIX) for name in names)
    ]


def write_link(path: Path, target: str) -> None:
    """Make `path` a link, replacing the file that is there."""
    temporary = _temporary_beside(path)
    try:
        temporary.symlink_to(target, target_is_directory=(path.parent / target).is_dir())
        _replace(temporary, path)
    except OSError as problem:
        with suppress(OSError):
            temporary.unlink()
        raise SkillOverlayError(os_error(problem, "link", path)) from None


def exchange(one: Path, other: Path) -> bool:
    """Swap two names in one step. `False`, with nothing changed, where the system cannot."""
    if sys.platform == "win32":
        return False
    import ctypes

    system, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    if hasattr(system, "renameat2"):
        return not system.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _SWAP)
    return hasattr(system, "renamex_np") and not system.renamex_np(first, second, _SWAP)


def link_target(path: Path) -> str | None:
    """What a link, or a junction on Windows, says; `None` for anything else."""
    try:
        target = os.readlink(path)
    except (OSError, ValueError):
        return None
    # Windows gives an absolute target in its long form, which would equal no path that we know.
    return target.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")


def real_path(path: Path) -> Path:
    """Like `Path.resolve`, but a loop of links raises nothing on any Python."""
    return Path(os.path.realpath(path))


def loops(link: Path) -> bool:
    """Whether a link leads to a folder that the link itself lies in."""
    target = real_path(link)
    return any(real_path(parent).is_relative_to(target) for parent in link.parents)


def absolute_path(path: str | os.PathLike[str], base: Path | None = None) -> Path:
    """Expand `~`, anchor at `base` and fold `..`, without following links."""
    return Path(os.path.abspath(os.path.join(base or "", os.path.expanduser(path))))


def stays_inside(name: str) -> bool:
    """Whether a relative path read from a file stays below its folder, on every system."""
    path = PureWindowsPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name


def link_between(folder: Path, path: Path) -> Path | None:
    """The first link that a write to `path` would pass through on its way from `folder`."""
    for part in path.relative_to(folder).parts[:-1]:
        folder /= part
        if link_target(folder):
            return folder
    return None


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")


def _stage(temporary: Path, data: bytes, mode: int | None) -> None:
    temporary.parent.mkdir(parents=True, exist_ok=True)
    with temporary.open("xb") as file:
        if mode is not None:
            temporary.chmod(mode)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _replace(temporary: Path, path: Path) -> None:
    _make_replaceable(path)
    os.replace(temporary, path)


def _make_replaceable(path: Path) -> None:
    # Windows refuses to replace or remove a read-only file.
    if os.name == "nt" and path.is_file() and not path.is_symlink():
        path.chmod(0o666)


def _current_mode(path: Path) -> int | None:
    try:
        return path.stat().st_mode & 0o777
    except OSError:
        return None
