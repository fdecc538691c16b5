"""A skill in its source folder, and the rules for which files a source may read and ship."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS, Home, workspace_folders
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.disk.paths import (
    folders_above,
    is_version_control,
    lies_in,
    match_patterns,
    name_from_root,
)
from hatch_skill_overlay.disk.reader import FILE_BYTES, MIB, FolderEntry, bytes_or_empty, real_path
from hatch_skill_overlay.document.names import (
    OUTPUT_MANIFEST,
    TEMPLATE_SUFFIX,
    is_litter,
    is_template,
)

EVERY_TEMPLATE = (f"*{TEMPLATE_SUFFIX}",)
"""The `copy` patterns that make every template a plain file."""

SOURCE_FILES, SOURCE_BYTES, SOURCE_SECONDS = 10_000, FILE_BYTES, 60
"""The limits on all the skills that are taken from a stranger's source at one time."""

Entries = Mapping[str, FolderEntry]

_PRIVATE_FOLDERS = frozenset(
    {
        *(folder.partition("/")[0] for folder in PROJECT_FOLDERS if folder != ".github/skills"),
        *(".idea", ".vscode", "node_modules"),
    }
)
"""The folders that are left out at any depth, since they hold personal settings or are huge."""
_SECRET_FILE = re.compile(
    r"\.env(?:rc|\.(?!.*(?:example|sample|template|tmpl|dist)).+)?|(?:CLAUDE|AGENTS)\.local\.md"
)

_OUTSIDE = "this file links to a place outside the project, or inside .git"
_COPY_HINT = "Replace the link with a copy of the file."


class SkillSource(NamedTuple):
    """A skill's template, or its plain `SKILL.md`."""

    file: Path
    in_own_folder: bool = True
    """False if the file lies directly in the source folder. Its frontmatter then names it."""
    apart: tuple[Path, ...] = ()
    """The folders of other skills that lie below this skill's folder, and are no part of it."""
    plugin: str | None = None
    has_namesake: bool = False
    """Whether another plugin has a skill of this name."""

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def is_template(self) -> bool:
        return is_template(self.file)

    def label(self, name: str) -> str:
        """Return the skill's name for messages, which is `PLUGIN:NAME` if `name` is ambiguous."""
        return f"{self.plugin}:{name}" if self.has_namesake else name

    def accepted_names(self, name: str) -> set[str]:
        """Return the names by which a user may ask for the skill."""
        return {name, f"{self.plugin}:{name}"} if self.plugin else {name}

    def overlay_names(self, name: str) -> list[str]:
        """Return the names of the folders that may hold the skill's overlay, the usual first."""
        qualified = [f"{self.plugin}--{name}"] if self.plugin else []
        return qualified if self.has_namesake else [name, *qualified]


class SourceFiles:
    """A reader of a source's files on disk. Subclasses read archives and other sources."""

    def entries(self, folder: Path) -> Entries:
        """Return the folder's entries, sorted by name. Raise `OSError` if it cannot be listed."""
        return reader.entries_in(folder)

    def read(self, path: Path) -> bytes:
        """Return the file's content, which is empty if the file cannot be read."""
        return bytes_or_empty(path) if reader.is_file(path) else b""


class ListedFiles(SourceFiles):
    """A reader of a source that sees only the given paths below its root."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._folders: dict[Path, dict[str, FolderEntry]] = {}
        for name in names:
            for each in (*folders_above(name), name):
                place = root / each
                entry = FolderEntry(is_folder=each != name)
                self._folders.setdefault(place.parent, {})[place.name] = entry

    def entries(self, folder: Path) -> Entries:
        return dict(sorted(self._folders.get(folder, {}).items()))


class FileSelection(NamedTuple):
    """The rules for which files of a source count. Patterns are as in a `.gitignore` in `root`."""

    root: Path
    out: Path | None = None
    exclude: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    files: SourceFiles = SourceFiles()

    def excludes(self, path: Path, is_folder: bool = False) -> bool:
        return bool(self.exclude) and bool(match_patterns(self.exclude, path, self.root, is_folder))

    def includes_explicitly(self, path: Path, is_folder: bool) -> bool:
        """Return whether a `!` pattern names this path itself, and not only a folder around it."""
        match = match_patterns(self.exclude, path, self.root, is_folder) if self.exclude else None
        if match is not False:
            return False
        is_parent_included = match_patterns(self.exclude, path.parent, self.root, True) is False
        is_named = any(pattern.rstrip("/").endswith(path.name) for pattern in self.exclude)
        return is_named or not is_parent_included

    def renders(self, path: Path) -> bool:
        """Return whether the file is a template that we render, and do not copy."""
        is_named_so = is_template(path) and path.name != TEMPLATE_SUFFIX
        if not is_named_so or self.copy == EVERY_TEMPLATE:
            return False
        return not (self.copy and match_patterns(self.copy, path, self.root))

    def output_path(self, path: Path) -> Path:
        """Return the path that the file has after a build in place."""
        return path.with_name(path.name[: -len(TEMPLATE_SUFFIX)]) if self.renders(path) else path

    def resolved_path(self, path: Path) -> Path:
        """Return the path with its links resolved, except for links that lead to the root."""
        real, root = real_path(path), real_path(self.root)
        return self.root / real.relative_to(root) if real.is_relative_to(root) else real

    def is_generated(self, folder: Path, entries: Entries) -> bool:
        """Return whether the folder is a build's output, or a Python or conda environment."""
        marks = (OUTPUT_MANIFEST, "pyvenv.cfg", "conda-meta")
        return folder == self.out or any(name in entries for name in marks)


def setting_line(key: str, values: Iterable[str]) -> str:
    """Return a line of TOML that sets the key to this list, for the user to paste."""
    return f"{key} = {json.dumps(list(dict.fromkeys(values)), ensure_ascii=False)}"


def is_secret_name(name: str) -> bool:
    """Return whether a file of this name tends to hold keys or one person's own instructions."""
    return bool(_SECRET_FILE.fullmatch(name))


def is_private_name(name: str) -> bool:
    """Return whether a file or folder of this name is left out of a skill unless asked for."""
    return name in _PRIVATE_FOLDERS or is_secret_name(name)


def is_litter_or_private(path: Path, root: Path) -> bool:
    """Return whether any part of the path below the root is litter or has a private name."""
    parts = name_from_root(path, root).split("/")
    return any(is_litter(part) or is_private_name(part) for part in parts)


@dataclass
class SourceTotal:
    """The sum of what the skills of a stranger's source have cost so far."""

    root: Path
    is_limited: bool = True
    """False for the user's own project."""
    files: int = 0
    size: int = 0
    seconds: float = 0

    def add(self, files: int = 0, size: int = 0, started: float | None = None) -> None:
        """Add files, bytes, and the time since `started`. Raise once a limit is passed."""
        self.files, self.size = self.files + files, self.size + size
        self.seconds += time.monotonic() - started if started else 0
        for used, limit, words in (
            (self.files, SOURCE_FILES, f"{SOURCE_FILES:,} files"),
            (self.size, SOURCE_BYTES, f"{SOURCE_BYTES // MIB} MiB"),
            (self.seconds, SOURCE_SECONDS, f"{SOURCE_SECONDS} seconds to render"),
        ):
            if self.is_limited and used > limit:
                message = f"together, the skills in this source exceed the limit of {words}"
                hint = "Name only the skills that you need."
                raise SkillOverlayError(error("file.too-large", message, self.root, hint=hint))


@dataclass(frozen=True)
class Bounds:
    """The folders that a source may read: its root and the repository around it."""

    root: Path
    home: Home
    is_foreign: bool = False
    """Whether the source may be a stranger's. Its settings and links then widen nothing."""
    allowed: tuple[Path, ...] = ()
    """Other folders that the user has allowed."""

    @cached_property
    def folders(self) -> tuple[Path, ...]:
        """The root and its parents in the repository. An untracked download has only its root."""
        folders = workspace_folders(self.root, self.home)
        is_untracked = self.is_foreign and folders[1:] and ask_git(self.root, "ls-files") == b""
        return folders[:1] if is_untracked else folders

    def contains(self, path: Path) -> bool:
        """Return whether the source may read the file that this path leads to."""
        real = real_path(path)
        return lies_in(real, self._real_root) or any(
            lies_in(real, real_path(folder)) for folder in (*self.allowed, *self.folders)
        )

    def require(self, path: Path) -> None:
        """Raise if the source may not read the file that this path leads to."""
        if not self.contains(path):
            raise SkillOverlayError(error("source.link", _OUTSIDE, path, hint=_COPY_HINT))

    def why_no_source(self, source: Path) -> str | None:
        """Return why a folder cannot be a source. Only the user's own source may lie outside."""
        if self.contains(source):
            return None
        real = real_path(source)
        if is_version_control(real.parts):
            return "holds the files of version control"
        if real_path(self.home.path).is_relative_to(real):
            return "holds your whole home folder"
        return "lies outside the project" if self.is_foreign else None

    @cached_property
    def _real_root(self) -> Path:
        return real_path(self.root)


@dataclass(frozen=True)
class BoundedFiles(SourceFiles):
    """A reader of a source's files, for which a file outside the bounds is empty."""

    bounds: Bounds
    refused: list[Path] = field(default_factory=list, compare=False)

    def read(self, path: Path) -> bytes:
        if reader.is_file(path) and not self.bounds.contains(path):
            self.refused.append(path)
            return b""
        return super().read(path)

    def warnings(self) -> list[Diagnostic]:
        """Return a warning for each file that was not read because it lies out of bounds."""
        return [
            warning("source.link", f"{_OUTSIDE}, so it is ignored", path, hint=_COPY_HINT)
            for path in dict.fromkeys(self.refused)
        ]
