"""Python packages as sources: find one without importing it, and notice that it was upgraded."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, did_you_mean, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, stays_inside
from hatch_skill_overlay.document.names import is_skill_file
from hatch_skill_overlay.document.text import read_json, text_under, value_at
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.address import (
    PACKAGE_PREFIX,
    Address,
    bad_source,
    normalize_package_name,
)
from hatch_skill_overlay.installing.lockfile import Lock, lock_file, open_lock
from hatch_skill_overlay.project.project import PACKAGE_SKILLS

_SITE_FOLDERS = ("lib/*/site-packages", "Lib/site-packages")


class Package(NamedTuple):
    """A Python package that is installed in an environment."""

    name: str
    version: str
    dist_info: Path
    environment: Path

    def list_files(self) -> tuple[Path, list[str]]:
        """Return a folder, and the paths in that folder of the files that may belong to skills."""
        text = reader.bytes_or_empty(self.dist_info / "RECORD").decode(errors="replace")
        names = [row[0] for row in csv.reader(text.splitlines()) if row and stays_inside(row[0])]
        has_skills = any(is_skill_file(name.rpartition("/")[2]) for name in names)
        origin = read_json(self.dist_info / "direct_url.json")
        if has_skills or not value_at(origin, "dir_info", "editable"):
            return self.dist_info.parent, names
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        root = Path(url2pathname(urlsplit(text_under(origin, "url")).path))
        folders = [each for pattern in PACKAGE_SKILLS for each in reader.glob(root, pattern)]
        paths = (path for folder in folders for path in reader.everything_below(folder))
        return root, [p.relative_to(root).as_posix() for p in paths if not reader.is_dir(p)]


class Outdated(NamedTuple):
    """A warning that a skill's Python package has another version than its lock says."""

    name: str
    """The skill's name; empty for a lock that cannot be read."""
    diagnostic: Diagnostic


def find_package(address: Address, places: Places) -> Package:
    """Return the package from this project's environment, or else from the one it came from."""
    name = address.location
    earlier = absolute_path(address.environment) if address.environment else None
    environments = [each for each in (_current_environment(places), earlier) if each]
    if not environments:
        message = f"cannot look for {name}: no Python environment is active, and there is no .venv"
        hint = "Activate the project's environment, or run this in the project."
        raise bad_source(message, hint)
    known = [each for environment in environments for each in _list_packages(environment)]
    if found := next((each for each in known if each.name == name), None):
        return found
    hint = f"{did_you_mean(name, [each.name for each in known])}Install it there first."
    message = f"this environment has no package '{name}'"
    raise bad_source(message, hint, environments[0])


def outdated_packages(places: Places) -> Iterator[Outdated]:
    """Yield a warning for each locked skill whose package has another version now."""
    for workspace in (*places.workspaces, None):
        # Most locks have no package, and are not worth parsing at every start of an agent.
        data = reader.bytes_or_empty(lock_file(places.home, workspace)).replace(b"\0", b"")
        if PACKAGE_PREFIX.encode() in data:
            try:
                found = list(_outdated_skills_in_lock(open_lock(places.home, workspace), places))
            except SkillOverlayError as problem:
                found = [Outdated("", replace(d, severity="warning")) for d in problem.diagnostics]
            yield from (each for each in found if places.without_ignored([each.diagnostic]))


def _outdated_skills_in_lock(lock: Lock, places: Places) -> Iterator[Outdated]:
    for entry in (each for each in lock.entries if each.source.startswith(PACKAGE_PREFIX)):
        address = lock.address_of(entry)
        # An environment that is not set up yet says nothing about the skill.
        with suppress(SkillOverlayError):
            name, now, *_ = find_package(address, places)
            if now != entry.version:
                message = f"'{entry.name}' is from {name} {entry.version}, and you now have {now}"
                hint = f"Run 'skill-overlay update {entry.name}'."
                found = warning("install.outdated", message, lock.file, entry.line, hint)
                yield Outdated(entry.name, found)


def _current_environment(places: Places) -> Path | None:
    """Return the active environment, or else the nearest `.venv`. Conda's base comes last."""
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    conda = os.environ.get("CONDA_PREFIX")
    if active := os.environ.get("VIRTUAL_ENV") or (None if is_base else conda):
        return Path(active)
    nearby = (folder / ".venv" for folder in (Path.cwd(), *places.workspaces))
    return next(filter(reader.is_dir, nearby), Path(conda) if conda else None)


def _list_packages(environment: Path) -> Iterator[Package]:
    for pattern in _SITE_FOLDERS:
        for folder in reader.glob(environment, f"{pattern}/*.dist-info"):
            name, _, version = folder.stem.rpartition("-")
            yield Package(normalize_package_name(name), version, folder, environment)
