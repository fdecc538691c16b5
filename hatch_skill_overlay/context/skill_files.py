"""A skill as it lies in its source, and the names that mark one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import folders_above, name_from_root, verdict
from hatch_skill_overlay.disk.reader import FolderEntry, bytes_in, real_path
from hatch_skill_overlay.document.names import MANIFEST, TEMPLATE_SUFFIX, is_litter, is_template


class SkillSource(NamedTuple):
    """A skill's template, or its plain `SKILL.md`."""

    file: Path
    in_own_folder: bool = True
    """False directly in the source folder, where the frontmatter names the skill."""
    apart: tuple[Path, ...] = ()
    """The folders of the other skills below a skill at a root, which are not its files."""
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
        """What the skill is called in messages: `PLUGIN:NAME` if the name alone is ambiguous."""
        return f"{self.plugin}:{name}" if self.has_namesake else name

    def answers_to(self, name: str) -> set[str]:
        """The names by which a user may ask for the skill."""
        return {name, f"{self.plugin}:{name}"} if self.plugin else {name}

    def overlay_names(self, name: str) -> list[str]:
        """The names of the folders that may hold its overlay, the usual one first."""
        qualified = [f"{self.plugin}--{name}"] if self.plugin else []
        return qualified if self.has_namesake else [name, *qualified]


# PART: Which files of a source count: litter, and the `exclude` and `copy` settings.

EVERY_TEMPLATE = (f"*{TEMPLATE_SUFFIX}",)
"""The `copy` patterns for a source that has no templates of ours."""


Entries = Mapping[str, FolderEntry]


class SourceFiles:
    """Reads a source on disk. An archive has a reader of its own."""

    def entries(self, folder: Path) -> Entries:
        """What the folder holds, by name and in order. Raises `OSError`."""
        return reader.entries_in(folder)

    def read(self, path: Path) -> bytes:
        """The file's bytes, or none if it cannot be read."""
        return bytes_in(path) if reader.is_file(path) else b""


DISK = SourceFiles()


class ListedFiles(SourceFiles):
    """A source that has only these paths below its root."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._folders: dict[Path, dict[str, FolderEntry]] = {}
        for name in names:
            for each in (*folders_above(name), name):
                place = root / each
                entry = FolderEntry(is_folder=each != name)
                self._folders.setdefault(place.parent, {})[place.name] = entry

    def entries(self, folder: Path) -> Entries:
        return dict(sorted(self._folders.get(folder, {}).items()))


class Selection(NamedTuple):
    """The rules for which files of a source count.

    The patterns are those of a `.gitignore` in `root`.
    """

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


def setting_line(key: str, values: Iterable[str]) -> str:
    """A line to paste into the settings."""
    return f"{key} = {json.dumps(list(dict.fromkeys(values)), ensure_ascii=False)}"


_PRIVATE = frozenset(
    {
        *(folder.partition("/")[0] for folder in PROJECT_FOLDERS if folder != ".github/skills"),
        *(".idea", ".vscode", "node_modules"),
    }
)


"""Left out at any depth, since they tend to hold personal settings or sheer bulk."""
_SECRET = re.compile(
    r"\.env(?:rc|\.(?!.*(?:example|sample|template|tmpl|dist)).+)?|(?:CLAUDE|AGENTS)\.local\.md"
)


def is_secret(name: str) -> bool:
    """Whether a file of this name tends to hold keys or one person's own instructions."""
    return bool(_SECRET.fullmatch(name))


def is_private_name(name: str) -> bool:
    """Return whether a file or folder of this name is left out of a skill unless asked for."""
    return name in _PRIVATE or is_secret(name)


def is_held_back(path: Path, root: Path) -> bool:
    """Whether the path, from the root down, passes through litter or what is held back."""
    return any(
        is_litter(part) or is_private_name(part) for part in name_from_root(path, root).split("/")
    )


# PART: Which skills and files a source has, and which are left out.
