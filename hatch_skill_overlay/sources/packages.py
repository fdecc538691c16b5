"""Find a Python package's files in the project's environment, without importing it."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.document.foreign_data import read_json, text_under, value_at
from hatch_skill_overlay.document.names import is_skill_file
from hatch_skill_overlay.sources.address import package_key

_SITE_FOLDERS = ("lib/*/site-packages", "Lib/site-packages")
_IN_A_PROJECT = ("*/.agents/skills", "src/*/.agents/skills")


class Distribution(NamedTuple):
    name: str
    version: str
    metadata: Path
    """Its `.dist-info` folder."""
    environment: Path

    def files(self) -> tuple[Path, list[str]]:
        """A folder, and the paths from it of the files that may belong to skills."""
        text = reader.bytes_in(self.metadata / "RECORD").decode(errors="replace")
        names = [row[0] for row in csv.reader(text.splitlines()) if row and stays_inside(row[0])]
        has_skills = any(is_skill_file(name.rpartition("/")[2]) for name in names)
        if has_skills or not (root := self._editable_project()):
            return self.metadata.parent, names
        folders = [each for pattern in _IN_A_PROJECT for each in reader.glob(root, pattern)]
        paths = (path for folder in folders for path in reader.everything_below(folder))
        return root, [p.relative_to(root).as_posix() for p in paths if not reader.is_dir(p)]

    def _editable_project(self) -> Path | None:
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        origin = read_json(self.metadata / "direct_url.json")
        if not value_at(origin, "dir_info", "editable"):
            return None
        return Path(url2pathname(urlsplit(text_under(origin, "url")).path))


def project_environment(workspaces: Sequence[Path]) -> Path | None:
    """The active environment, or else the nearest `.venv`. Conda's base is nobody's project."""
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    conda = os.environ.get("CONDA_PREFIX")
    if active := os.environ.get("VIRTUAL_ENV") or (None if is_base else conda):
        return Path(active)
    nearest = filter(reader.is_dir, (folder / ".venv" for folder in workspaces))
    return next(nearest, Path(conda) if conda else None)


def find_distribution(name: str, environments: Sequence[Path]) -> Distribution:
    """The package in the first of these environments that has it."""
    known = [each for environment in environments for each in _distributions(environment)]
    if found := next((each for each in known if each.name == name), None):
        return found
    if not environments:
        message = f"no Python environment is active, and there is no .venv, to look for {name} in"
        hint = "Activate the project's environment, or run this in the project."
        raise SkillOverlayError(error("package.missing", message, hint=hint))
    hint = f"{did_you_mean(name, [each.name for each in known])}Install it there first."
    message = f"this environment has no package '{name}'"
    raise SkillOverlayError(error("package.missing", message, environments[0], hint=hint))


def _distributions(environment: Path) -> Iterator[Distribution]:
    for pattern in _SITE_FOLDERS:
        for folder in reader.glob(environment, f"{pattern}/*.dist-info"):
            name, _, version = folder.stem.rpartition("-")
            yield Distribution(package_key(name), version, folder, environment)
