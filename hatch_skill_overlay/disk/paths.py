"""The rules for paths: which stay inside a folder, which every system can hold, and links."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from hatch_skill_overlay.disk.reader import link_target, real_path

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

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


# PART: Patterns as in a `.gitignore`.


@cache
def compile_patterns(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    """The patterns, compiled. Raises `ValueError` for a pattern that git would not take."""
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


def verdict(
    patterns: tuple[str, ...], path: Path, root: Path, is_folder: bool = False
) -> bool | None:
    """True if the patterns match the path, false if a `!` pattern does, and else `None`."""
    name = name_from_root(path, root) + ("/" if is_folder else "")
    return compile_patterns(patterns).check_file(name).include


def name_from_root(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root) if path.drive == root.drive else path).as_posix()


def pattern_for(path: Path, root: Path) -> str:
    """The pattern that matches just this path."""
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", name_from_root(path, root))
