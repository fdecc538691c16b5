"""The rules for paths: which stay inside a folder, which every system can hold, and links."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from hatch_skill_overlay.disk.reader import link_target, real_path

TEMPORARY_SUFFIX = ".skill-overlay-tmp"

_UNSAFE = re.compile(r"[\\:\x00-\x1f\x7f\ud800-\udfff]")
_LONGEST_PART = 255
_VERSION_CONTROL = frozenset({".git", ".hg", ".svn"})


def absolute_path(path: str | os.PathLike[str], base: Path | None = None) -> Path:
    """Expand `~`, anchor at `base` and fold `..`, without following links."""
    return Path(os.path.abspath(os.path.join(base or "", os.path.expanduser(path))))


def stays_inside(name: str) -> bool:
    """Whether a relative path read from a file stays below its folder, on every system."""
    path = PureWindowsPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name


def lies_in(path: Path, folder: Path) -> bool:
    """Whether the path is in the folder, and not among the files of its version control."""
    size = len(folder.parts)
    return path.is_relative_to(folder) and not is_version_control(path.parts[size:])


def is_version_control(parts: Iterable[str]) -> bool:
    """Whether a path with these parts leads into `.git` or its like, which may hold tokens."""
    return not _VERSION_CONTROL.isdisjoint(map(str.lower, parts))


def link_between(folder: Path, path: Path) -> Path | None:
    """The first link that a write to `path` would pass through on its way from `folder`."""
    for part in path.relative_to(folder).parts[:-1]:
        folder /= part
        if link_target(folder):
            return folder
    return None


def loops(link: Path) -> bool:
    """Whether a link leads to a folder that the link itself lies in."""
    target = real_path(link)
    return any(real_path(parent).is_relative_to(target) for parent in link.parents)


def is_safe(name: str) -> bool:
    """Whether the path names one file below its folder. Windows drops a final dot or space."""
    return not _UNSAFE.search(name) and all(
        part.rstrip(". ") and len(part.encode()) <= _LONGEST_PART for part in name.split("/")
    )


def folded(name: str) -> str:
    """A key that is equal for two paths that some file system takes for one."""
    import unicodedata

    parts = unicodedata.normalize("NFC", name).casefold().split("/")
    return "/".join(part.rstrip(". ") for part in parts)


def folders_above(name: str) -> list[str]:
    return [name[:index] for index, letter in enumerate(name) if letter == "/"]
