"""Where `include`, `import` and `extends` may read from."""

from __future__ import annotations

from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import did_you_mean, short_path
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE, is_overlay_name


class Includes(NamedTuple):
    project: Project
    skill_folder: Path

    @property
    def folders(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys([self.skill_folder, *self.project.search_folders]))

    def find(self, name: str) -> Path | None:
        path = self._first(name)
        return None if path is None or self._objection(path) else path

    def explain_missing(self, name: str) -> tuple[str, str]:
        """The message and the hint for a name that `find` did not give."""
        if (path := self._first(name)) and (objection := self._objection(path)):
            return f"'{name}' cannot be included: {objection}", "Move the text into a partial."
        places = ", ".join(f"{short_path(folder, self.project.root)}/" for folder in self.folders)
        if not _is_plain(name):
            hint = f"Name a file below one of these, without '..' or hidden folders: {places}"
            return f"'{name}' cannot be included from there", hint
        parent = PureWindowsPath(name).parent.as_posix()
        neighbours = {
            path.relative_to(folder).as_posix()
            for folder in self.folders
            for path in reader.glob(folder / parent, "*")
        }
        hint = f"{did_you_mean(name, neighbours)}It is looked for in: {places}"
        return f"there is no file '{name}' to include", hint

    def _candidates(self, name: str) -> list[Path]:
        parts = PureWindowsPath(name).parts
        return [folder.joinpath(*parts) for folder in self.folders] if _is_plain(name) else []

    def _first(self, name: str) -> Path | None:
        return next((path for path in self._candidates(name) if reader.is_file(path)), None)

    def _objection(self, path: Path) -> str | None:
        if is_overlay_name(path.name) or is_overlay_name(real_path(path).name):
            return "an overlay is never run as a template"
        if path.name == SKILL_FILE and reader.exists(path.with_name(SKILL_TEMPLATE)):
            return "it is the output of the template beside it"
        if not self.project.contains(path):
            return "it is a link to a file outside the project, or in its .git"
        return None


def _is_plain(name: str) -> bool:
    return stays_inside(name) and not any(
        part.startswith(".") for part in PureWindowsPath(name).parts
    )
