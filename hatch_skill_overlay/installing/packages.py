"""Python packages as sources: find their skills, and notice that a package was upgraded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.packages import (
    PACKAGE_PREFIX,
    Package,
    current_environment,
    list_packages,
)
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, did_you_mean, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.names import is_skill_file
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.address import Address, bad_source
from hatch_skill_overlay.installing.lockfile import Lock, lock_file, open_lock
from hatch_skill_overlay.project.project import PACKAGE_SKILLS


class Outdated(NamedTuple):
    """A warning that a skill's Python package has another version than its lock says."""

    name: str
    """The skill's name; empty for a lock that cannot be read."""
    diagnostic: Diagnostic


def find_package(address: Address, places: Places) -> Package:
    """Return the package from this project's environment, or else from the one it came from."""
    name = address.location
    earlier = absolute_path(address.environment) if address.environment else None
    current = current_environment([Path.cwd(), *places.workspaces])
    environments = [each for each in (current, earlier) if each]
    if not environments:
        message = f"cannot look for {name}: no Python environment is active, and there is no .venv"
        hint = "Activate the project's environment, or run this in the project."
        raise bad_source(message, hint)
    known = [each for environment in environments for each in list_packages(environment)]
    if found := next((each for each in known if each.name == name), None):
        return found
    hint = f"{did_you_mean(name, [each.name for each in known])}Install it there first."
    message = f"this environment has no package '{name}'"
    raise bad_source(message, hint, environments[0])


def files_of_package(package: Package) -> tuple[Path, list[str]]:
    """Return a folder, and the paths in that folder of the files that may belong to skills."""
    names = package.installed_files()
    has_skills = any(is_skill_file(name.rpartition("/")[2]) for name in names)
    if has_skills or (root := package.editable_root()) is None:
        return package.dist_info.parent, names
    folders = [each for pattern in PACKAGE_SKILLS for each in reader.glob(root, pattern)]
    paths = (path for folder in folders for path in reader.everything_below(folder))
    return root, [p.relative_to(root).as_posix() for p in paths if not reader.is_dir(p)]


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
                message = (
                    f"'{entry.name}' came from {name} {entry.version}, "
                    f"but that package is now at {now}"
                )
                hint = f"Run 'skill-overlay update {entry.name}'."
                found = warning("install.outdated", message, lock.file, entry.line, hint)
                yield Outdated(entry.name, found)
