"""Rules for paths: which stay inside a folder, which are portable, and which match a pattern."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePath, PureWindowsPath
from typing import TYPE_CHECKING

from hatch_skill_overlay.disk.reader import link_target, real_path

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

TEMPORARY_SUFFIX = ".skill-overlay-tmp"

_UNSAFE = re.compile(r"[\\:\x00-\x1f\x7f\ud800-\udfff]")
_REFUSED_BY_WINDOWS = re.compile(
    # A sign, a dot or space that Windows would drop, or a device's name with any extension.
    r'[<>"|?*]|[. ](/|$)|(^|/)(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *([./]|$)',
    re.IGNORECASE | re.ASCII,
)
_LONGEST_PART = 255
_VERSION_CONTROL = frozenset({".git", ".hg", ".svn"})


def absolute_path(path: str | os.PathLike[str], base: Path | None = None) -> Path:
    """Return the path from `base`, with `~` and `..` resolved. Links are not followed."""
    return Path(os.path.abspath(os.path.join(base or "", os.path.expanduser(path))))


def stays_inside(name: str) -> bool:
    """Return whether a relative path stays below its folder, on every operating system."""
    path = PureWindowsPath(name)
    # On Windows, `folder / "a:b"` is on drive A.
    if os.name == "nt" and any(PureWindowsPath(part).drive for part in path.parts):
        return False
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name


def lies_in(path: Path, folder: Path) -> bool:
    """Return whether the path is in the folder, and outside any `.git`, `.hg` or `.svn` there."""
    size = len(folder.parts)
    return path.is_relative_to(folder) and not is_version_control(path.parts[size:])


def are_nested(one: PurePath, other: PurePath) -> bool:
    """Return whether the paths are the same, or one lies below the other."""
    return one.is_relative_to(other) or other.is_relative_to(one)


def is_version_control(parts: Iterable[str]) -> bool:
    """Return whether a path's parts include a folder like `.git`, which may hold tokens."""
    return not _VERSION_CONTROL.isdisjoint(map(str.lower, parts))


def link_between(folder: Path, path: Path) -> Path | None:
    """Return the first link to a folder on the way from `folder` down to `path`, if any."""
    for part in path.relative_to(folder).parts[:-1]:
        folder /= part
        if link_target(folder):
            return folder
    return None


def is_looping_link(link: Path) -> bool:
    """Return whether a link leads to a folder that contains the link."""
    target = real_path(link)
    return any(real_path(parent).is_relative_to(target) for parent in link.parents)


def is_portable(name: str) -> bool:
    """Return whether every system takes the path for a file below its folder."""
    return is_plain_path(name) and not _REFUSED_BY_WINDOWS.search(name)


def is_plain_path(name: str) -> bool:
    """Return whether the path is below its folder everywhere, and this system can write it.

    This is the rule for what users have already. What goes to other people must be portable.
    """
    if os.name == "nt" and _REFUSED_BY_WINDOWS.search(name):
        return False
    return not _UNSAFE.search(name) and all(
        part.rstrip(". ") and len(part.encode()) <= _LONGEST_PART for part in name.split("/")
    )


def path_key(name: str) -> str:
    """Return a key that is equal for two paths if some file system treats them as the same."""
    import unicodedata

    parts = unicodedata.normalize("NFC", name).casefold().split("/")
    return "/".join(part.rstrip(". ") for part in parts)


def folders_above(name: str) -> list[str]:
    """Return the parent folders of a relative path: `a` and `a/b` for `a/b/c`."""
    return [name[:index] for index, letter in enumerate(name) if letter == "/"]


@cache
def compile_patterns(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    """Compile patterns as in a `.gitignore`. Raise `ValueError` if git would refuse one."""
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


def match_patterns(
    patterns: tuple[str, ...], path: Path, root: Path, is_folder: bool = False
) -> bool | None:
    """Return true if the patterns match the path, false if a `!` pattern does, and else `None`."""
    name = name_from_root(path, root) + ("/" if is_folder else "")
    return compile_patterns(patterns).check_file(name).include


def name_from_root(path: Path, root: Path) -> str:
    """Return the path relative to the root, with forward slashes."""
    return Path(os.path.relpath(path, root) if path.drive == root.drive else path).as_posix()


def pattern_for(path: Path, root: Path) -> str:
    """Return the `.gitignore` pattern that matches only this path."""
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", name_from_root(path, root))
