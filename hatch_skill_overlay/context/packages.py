"""Find a project's Python environment, and the packages in it, without importing any of them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.document.text import read_json, text_under, value_at

PACKAGE_PREFIX = "py:"

_SITE_FOLDERS = ("lib/*/site-packages", "Lib/site-packages")


class Package(NamedTuple):
    """A Python package that is installed in an environment."""

    name: str
    version: str
    dist_info: Path
    environment: Path

    def installed_files(self) -> list[str]:
        """Return the paths of the package's files, from the folder that holds `dist_info`."""
        import csv

        text = reader.bytes_or_empty(self.dist_info / "RECORD").decode(errors="replace")
        return [row[0] for row in csv.reader(text.splitlines()) if row and stays_inside(row[0])]

    def editable_root(self) -> Path | None:
        """Return the folder of the package's project, if it is an editable install."""
        origin = read_json(self.dist_info / "direct_url.json")
        if not value_at(origin, "dir_info", "editable"):
            return None
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(text_under(origin, "url")).path))


def normalize_package_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def current_environment(folders: Iterable[Path]) -> Path | None:
    """Return the active environment, or else a `.venv` in `folders`. Conda's base comes last."""
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    conda = os.environ.get("CONDA_PREFIX")
    if active := os.environ.get("VIRTUAL_ENV") or (None if is_base else conda):
        return Path(active)
    nearby = (folder / ".venv" for folder in folders)
    return next(filter(reader.is_dir, nearby), Path(conda) if conda else None)


def list_packages(environment: Path, sites: Iterable[Path] = ()) -> Iterator[Package]:
    """Yield the packages in the folders `sites`, by default those of the environment."""
    for site in sites or (
        each for name in _SITE_FOLDERS for each in reader.glob(environment, name)
    ):
        for folder in reader.glob(site, "*.dist-info"):
            name, _, version = folder.stem.rpartition("-")
            yield Package(normalize_package_name(name), version, folder, environment)
