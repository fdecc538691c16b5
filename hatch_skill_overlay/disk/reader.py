"""Read files and folders. Every read is noted, for the caches and the watchers.

A test such as `is_file` returns false for a path that cannot be reached.
"""

from __future__ import annotations

import json
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hatch_skill_overlay.diagnostics import SkillOverlayError, error, os_error
from hatch_skill_overlay.disk.cache import note_read

MIB = 2**20
TEXT_BYTES = 8 * MIB
"""The limit on a file that is read as text, and on a template's output."""
FILE_BYTES = 256 * MIB
"""The limit on any other file, and on an unpacked archive."""

_AnyPath = str | os.PathLike[str]
_T = TypeVar("_T")


class FolderEntry(NamedTuple):
    is_folder: bool
    is_link: bool = False


@contextmanager
def reporting_os_errors(action: str, path: Path | None = None) -> Iterator[None]:
    """Turn an `OSError` in the block into our error. `action` is a verb, such as `read`."""
    try:
        yield
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, action, path)) from None


def read_bytes(path: Path, limit: int = FILE_BYTES) -> bytes:
    """Return the file's content. Read a pipe too, but do not wait for one that has no writer."""
    note_read(path)
    with reporting_os_errors("read", path), open(path, "rb", opener=_open_without_waiting) as file:
        found = os.fstat(file.fileno())
        if stat.S_ISREG(found.st_mode):
            require_small(found.st_size, limit, path)
            return file.read()
        if stat.S_ISFIFO(found.st_mode) and sys.platform != "win32":
            os.set_blocking(file.fileno(), True)
        data = file.read(limit + 1) or b""
    require_small(len(data), limit, path)
    return data


def bytes_or_empty(path: Path) -> bytes:
    """Return the file's content, which is empty if the file is missing, unreadable or too large."""
    try:
        return read_bytes(path)
    except SkillOverlayError:
        return b""


def first_bytes(path: Path, size: int) -> bytes:
    """Return the file's first bytes, which are empty if the file cannot be read."""
    note_read(path)
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError:
        return b""


def bytes_or_none(path: Path) -> bytes | None:
    """Return the file's content, or `None` if there is no file. Raise if it cannot be read."""
    return read_bytes(path) if is_file(path) else None


def require_small(size: int, limit: int, path: Path | None) -> None:
    if size > limit:
        message = f"this file is larger than the limit of {limit // MIB} MiB"
        hint = "Split the file, or move its data out of the skill."
        raise SkillOverlayError(error("file.too-large", message, path, hint=hint))


def status(path: Path) -> os.stat_result:
    """Return `os.stat` of the path. Raise `OSError` if that fails."""
    note_read(path)
    return os.stat(path)


def regular_file_status(path: Path) -> os.stat_result:
    """Return the file's status. Raise if it cannot be reached, or is a pipe or a device."""
    with reporting_os_errors("read", path):
        found = status(path)
    if not stat.S_ISREG(found.st_mode):
        message = "this path is neither a file nor a folder"
        raise SkillOverlayError(error("file.inaccessible", message, path, hint="Remove it."))
    return found


def modified_at(path: Path) -> int:
    """Return when the file was last written, in nanoseconds, or 0 if that is unknown."""
    try:
        return status(path).st_mtime_ns
    except OSError:
        return 0


def permissions_of(path: Path) -> int:
    """Return the file's permission bits. Raise `OSError` if they cannot be read."""
    return status(path).st_mode & 0o777


def is_file(path: _AnyPath) -> bool:
    return _file_type(path) == stat.S_IFREG


def is_dir(path: _AnyPath) -> bool:
    return _file_type(path) == stat.S_IFDIR


def exists(path: _AnyPath) -> bool:
    return _file_type(path) is not None


def lexists(path: _AnyPath) -> bool:
    """Return whether anything is at the path, even a broken link."""
    return exists(path) or os.path.islink(path)


def exists_or_raise(path: Path) -> bool:
    """Return `lexists` of the path, but raise if permission to look is denied."""
    try:
        status(path)
    except PermissionError as problem:
        raise SkillOverlayError(os_error(problem, "read", path)) from None
    except OSError:
        return lexists(path)
    return True


def is_link(path: _AnyPath) -> bool:
    note_read(path, with_content=False)
    return os.path.islink(path)


def link_target(path: Path) -> str | None:
    """Return the target of a link or of a Windows junction, or `None` for any other path."""
    note_read(path, with_content=False)
    try:
        target = os.readlink(path)
    except (OSError, ValueError):
        return None
    # Windows gives an absolute target in its long form, which would equal no path that we know.
    return target.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")


def real_path(path: Path) -> Path:
    """Resolve the path's links. Unlike `Path.resolve`, never raise for a loop or a bad name."""
    note_read(path, with_content=False)
    try:
        real = os.path.realpath(path)
        return path if real == str(path) else Path(real)
    except ValueError:
        return Path(os.path.abspath(path))


def entries_in(folder: Path) -> dict[str, FolderEntry]:
    """Return the folder's entries, sorted by name. Raise `OSError` if it cannot be listed."""
    note_read(folder)
    with os.scandir(folder) as scan:
        found = sorted(scan, key=lambda entry: entry.name)
    return {
        entry.name: FolderEntry(is_dir(entry.path), True)
        if entry.is_symlink()
        else FolderEntry(entry.is_dir())
        for entry in found
    }


def names_in(folder: Path) -> list[str]:
    """Return the sorted names in a folder, or none if it cannot be listed."""
    note_read(folder)
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def subfolders(folder: Path) -> list[Path]:
    """Return the folders and links to folders in a folder, without the hidden ones."""
    paths = (folder / name for name in names_in(folder) if not name.startswith("."))
    return list(filter(is_dir, paths))


def glob(folder: Path, pattern: str) -> list[Path]:
    """Return the sorted paths below the folder that match a pattern such as `*/SKILL.md`."""
    paths = [folder]
    for part in pattern.split("/"):
        if "*" in part:
            paths = [each / n for each in paths for n in names_in(each) if fnmatchcase(n, part)]
        else:
            paths = [each / part for each in paths if lexists(each / part)]
    return paths


def everything_below(folder: Path) -> Iterator[Path]:
    """Yield each file, link and folder at any depth, without following links."""
    for name in names_in(folder):
        path = folder / name
        yield path
        if is_dir(path) and not is_link(path):
            yield from everything_below(path)


def require_known_format(version: int, newest: int, path: Path) -> None:
    """Raise if a later release wrote the file, since its format must not be guessed at."""
    if version > newest:
        message, hint = "a newer skill-overlay wrote this file", "Upgrade hatch-skill-overlay."
        raise SkillOverlayError(error("format.newer", message, path, hint=hint))


def parse_stored(
    data: bytes, path: Path, newest: int, parse: Callable[[Any], _T], key: str = "version"
) -> _T | None:
    """Pass a JSON file that we stored to `parse`. Return the result, or `None` if it is damaged."""
    try:
        document = json.loads(data)
        require_known_format(document[key], newest, path)
        return parse(document)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _file_type(path: _AnyPath) -> int | None:
    note_read(path, with_content=False)
    try:
        return stat.S_IFMT(os.stat(path).st_mode)
    except (OSError, ValueError):
        return None


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
