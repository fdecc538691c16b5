"""The one way to look at files. Each look is noted, for the caches and the watchers.

A question about a path that cannot be reached is answered with no.
"""

from __future__ import annotations

import json
import os
import stat
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hatch_skill_overlay.diagnostics import SkillOverlayError, error, os_error
from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.disk.reads import note_read

AnyPath = str | os.PathLike[str]


class FolderEntry(NamedTuple):
    is_folder: bool
    is_link: bool = False


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    """The file's content. A pipe is read too, but one that nobody writes to is not waited for."""
    note_read(path)
    try:
        with open(path, "rb", opener=_open_at_once) as file:
            found = os.fstat(file.fileno())
            if stat.S_ISREG(found.st_mode):
                require_small(found.st_size, limit, path)
                return file.read()
            if stat.S_ISFIFO(found.st_mode) and sys.platform != "win32":
                os.set_blocking(file.fileno(), True)
            data = file.read(limit + 1) or b""
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "read", path)) from None
    require_small(len(data), limit, path)
    return data


def bytes_in(path: Path) -> bytes:
    """The file's content, or none if it is missing, unreadable or past the limit."""
    try:
        return read_bytes(path)
    except SkillOverlayError:
        return b""


def start_of(path: Path, size: int) -> bytes:
    """The file's first bytes, or none if it cannot be read."""
    note_read(path)
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError:
        return b""


def content_of(path: Path) -> bytes | None:
    """The file's content, or `None` if no file is there."""
    return read_bytes(path) if is_file(path) else None


def require_small(size: int, limit: int, path: Path | None) -> None:
    if size > limit:
        message = f"this is larger than the limit of {limit // limits.MIB} MiB"
        hint = "Split it, or keep its data outside the skill."
        raise SkillOverlayError(error("file.too-large", message, path, hint=hint))


def status(path: Path) -> os.stat_result:
    """Like `os.stat`, and raises as that does."""
    note_read(path)
    return os.stat(path)


def modified_at(path: Path) -> int:
    """When the file was last written, in nanoseconds; 0 if that is not known."""
    try:
        return status(path).st_mtime_ns
    except OSError:
        return 0


def permissions_of(path: Path) -> int:
    """Raises `OSError`."""
    return status(path).st_mode & 0o777


def is_file(path: AnyPath) -> bool:
    return _kind(path) == stat.S_IFREG


def is_dir(path: AnyPath) -> bool:
    return _kind(path) == stat.S_IFDIR


def exists(path: AnyPath) -> bool:
    return _kind(path) is not None


def lexists(path: AnyPath) -> bool:
    """Whether anything is there, if only a link that leads nowhere."""
    return exists(path) or os.path.islink(path)


def is_surely_there(path: Path) -> bool:
    """Like `lexists`, for a file that must not pass for missing if we may not look."""
    try:
        status(path)
    except PermissionError as problem:
        raise SkillOverlayError(os_error(problem, "read", path)) from None
    except OSError:
        return lexists(path)
    return True


def is_link(path: AnyPath) -> bool:
    note_read(path, with_content=False)
    return os.path.islink(path)


def link_target(path: Path) -> str | None:
    """What a link, or a junction on Windows, says; `None` for anything else."""
    note_read(path, with_content=False)
    try:
        target = os.readlink(path)
    except (OSError, ValueError):
        return None
    # Windows gives an absolute target in its long form, which would equal no path that we know.
    return target.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")


def real_path(path: Path) -> Path:
    """Like `Path.resolve`, but neither a loop of links nor a name that no file can have raises."""
    note_read(path, with_content=False)
    try:
        return Path(os.path.realpath(path))
    except ValueError:
        return Path(os.path.abspath(path))


def entries_in(folder: Path) -> dict[str, FolderEntry]:
    """What the folder holds, by name and in order. Raises `OSError`."""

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
    """The names in a folder, in order; none if it cannot be listed."""
    note_read(folder)
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def subfolders(folder: Path) -> list[Path]:
    """The folders in a folder, and the links to such, but no hidden one."""
    names = (name for name in names_in(folder) if not name.startswith("."))
    return [path for name in names if is_dir(path := folder / name)]


def glob(folder: Path, pattern: str) -> list[Path]:
    """The paths below the folder that match a pattern such as `*/SKILL.md`, in order."""
    paths = [folder]
    for part in pattern.split("/"):
        if "*" in part:
            paths = [each / n for each in paths for n in names_in(each) if fnmatchcase(n, part)]
        else:
            paths = [each / part for each in paths if lexists(each / part)]
    return paths


def everything_below(folder: Path) -> Iterator[Path]:
    """Each file, link and folder at any depth. No link is followed."""
    for name in names_in(folder):
        yield (path := folder / name)
        if is_dir(path) and not is_link(path):
            yield from everything_below(path)


def _kind(path: AnyPath) -> int | None:

    note_read(path, with_content=False)
    try:
        return stat.S_IFMT(os.stat(path).st_mode)
    except (OSError, ValueError):
        return None


def _open_at_once(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


# PART: Read what an earlier run stored. No release guesses at the format of a later one.

_T = TypeVar("_T")


def require_known_format(version: int, newest: int, path: Path) -> None:
    if version > newest:
        message, hint = "a newer skill-overlay wrote this file", "Upgrade hatch-skill-overlay."
        raise SkillOverlayError(error("format.newer", message, path, hint=hint))


def parse_stored(
    data: bytes, path: Path, newest: int, parse: Callable[[Any], _T], key: str = "version"
) -> _T | None:
    """What `parse` makes of a JSON file of ours, or `None` if the file is damaged."""
    try:
        document = json.loads(data)
        require_known_format(document[key], newest, path)
        return parse(document)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
