"""Which files a source may read: its own, and none of its version control's."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.overlays import workspace_folders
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
    """A source's root and the repository around it."""

    root: Path
    home: Home
    is_foreign: bool = False
    """Whether it may be a stranger's, whose settings and links then widen nothing."""
    allowed: tuple[Path, ...] = ()
    """Other folders, which the user has named."""

    @cached_property
    def folders(self) -> tuple[Path, ...]:
        """The root and its parents in the repository. A download is not of the one it lies in."""
        folders = workspace_folders(self.root, self.home)
        is_stray = self.is_foreign and folders[1:] and ask_git(self.root, "ls-files") == b""
        return folders[:1] if is_stray else folders

    def contains(self, path: Path) -> bool:
        """Whether the path, links followed, is the source's to read."""
        real = real_path(path)
        return lies_in(real, self._real_root) or any(
            lies_in(real, real_path(folder)) for folder in (*self.allowed, *self.folders)
        )

    def require(self, path: Path) -> None:
        if not self.contains(path):
            raise SkillOverlayError(error("source.link", _OUTSIDE, path, hint=_COPY_HINT))

    def refusal_of(self, source: Path) -> str | None:
        """Why this cannot be a source folder, if so. Your own project may name one elsewhere."""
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
    """Reads a source for the search. A file beyond its bounds counts as empty."""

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
