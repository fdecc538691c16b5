"""Limit the files that a source may read to its own, without those of its version control."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.home import Home, workspace_folders
from hatch_skill_overlay.context.skill_files import SourceFiles
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.disk.paths import is_version_control, lies_in
from hatch_skill_overlay.disk.reader import real_path

_OUTSIDE = "this leads out of the project, or into its version control's files"
_COPY_HINT = "Put a copy inside the project, in the place of the link or the path."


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

    def refusal_of(self, source: Path) -> str | None:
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
        return [
            warning("source.link", f"not read: {_OUTSIDE}", path, hint=_COPY_HINT)
            for path in dict.fromkeys(self.refused)
        ]
