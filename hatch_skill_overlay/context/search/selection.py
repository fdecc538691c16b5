"""Which files of a source count: litter, and the `exclude` and `copy` settings."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.disk.paths import real_path
from hatch_skill_overlay.document.names import MANIFEST, TEMPLATE_SUFFIX, is_template
from hatch_skill_overlay.document.text import bytes_in

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

EVERY_TEMPLATE = (f"*{TEMPLATE_SUFFIX}",)
"""The `copy` patterns for a source that has no templates of ours."""


class FolderEntry(NamedTuple):
    is_folder: bool
    is_link: bool = False


Entries = Mapping[str, FolderEntry]


class SourceFiles:
    """Reads a source on disk. An archive has a reader of its own."""

    def entries(self, folder: Path) -> Entries:
        """What the folder holds, by name and in order. Raises `OSError`."""
        with os.scandir(folder) as scan:
            found = sorted(scan, key=lambda entry: entry.name)
            return {
                entry.name: FolderEntry(_is_folder(entry), entry.is_symlink()) for entry in found
            }

    def read(self, path: Path) -> bytes:
        """The file's bytes, or none if it cannot be read."""
        return bytes_in(path)


DISK = SourceFiles()


@dataclass(frozen=True)
class Selection:
    """The patterns are those of a `.gitignore` in `root`."""

    root: Path
    out: Path | None = None
    exclude: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    files: SourceFiles = DISK

    def excludes(self, path: Path, is_folder: bool = False) -> bool:
        return bool(self.exclude) and bool(verdict(self.exclude, path, self.root, is_folder))

    def asks_for(self, path: Path, is_folder: bool) -> bool:
        """Whether a `!` pattern names this very path, and not just a folder around it."""
        return bool(self.exclude) and (
            verdict(self.exclude, path, self.root, is_folder) is False
            and (
                verdict(self.exclude, path.parent, self.root, True) is not False
                or any(pattern.rstrip("/").endswith(path.name) for pattern in self.exclude)
            )
        )

    def renders(self, path: Path) -> bool:
        """Whether the file is a template of ours."""
        is_named_so = is_template(path) and path.name != TEMPLATE_SUFFIX
        if not is_named_so or self.copy == EVERY_TEMPLATE:
            return False
        return not (self.copy and verdict(self.copy, path, self.root))

    def output_of(self, path: Path) -> Path:
        """Where the file would lie once it is built in place."""
        return path.with_name(path.name[: -len(TEMPLATE_SUFFIX)]) if self.renders(path) else path

    def through_links(self, path: Path) -> Path:
        """Where the file really lies, as seen from the root."""
        real, root = real_path(path), real_path(self.root)
        return self.root / real.relative_to(root) if real.is_relative_to(root) else real

    def is_generated(self, folder: Path, entries: Entries) -> bool:
        marks = (MANIFEST, "pyvenv.cfg", "conda-meta")
        return folder == self.out or any(name in entries for name in marks)


@cache
def compile_patterns(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    """Raises `ValueError` for a pattern that git would not take."""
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


def setting_line(key: str, values: Iterable[str]) -> str:
    """A line to paste into the settings."""
    return f"{key} = {json.dumps(list(dict.fromkeys(values)), ensure_ascii=False)}"


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that loops.
        return False
