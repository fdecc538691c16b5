"""Notice that a Python package was upgraded since its skills were installed. No network is used."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.address import PACKAGE_PREFIX, find_distribution
from hatch_skill_overlay.installing.lockfile import (
    Lock,
    address_of,
    environment_of,
    environments,
    lock_file,
    lock_of,
)


class Outdated(NamedTuple):
    name: str
    """The skill's; empty for a lock that cannot be read."""
    diagnostic: Diagnostic


def outdated_packages(places: Places) -> Iterator[Outdated]:
    for workspace in (*places.workspaces, None):
        # Most locks have no package, and are not worth parsing at every start of an agent.
        data = reader.bytes_in(lock_file(places.home, workspace)).replace(b"\0", b"")
        if PACKAGE_PREFIX.encode() in data:
            try:
                found = list(_outdated_in(lock_of(places.home, workspace), places))
            except SkillOverlayError as problem:
                found = [Outdated("", replace(d, severity="warning")) for d in problem.diagnostics]
            yield from (each for each in found if places.without_ignored([each.diagnostic]))


def _outdated_in(lock: Lock, places: Places) -> Iterator[Outdated]:
    for entry in (each for each in lock.entries if each.source.startswith(PACKAGE_PREFIX)):
        name = address_of(entry, lock).location
        folders = environments(places, environment_of(entry, lock))
        # An environment that is not set up yet says nothing about the skill.
        with suppress(SkillOverlayError):
            if (now := find_distribution(name, folders).version) != entry.version:
                message = f"'{entry.name}' is from {name} {entry.version}, and you now have {now}"
                hint = f"Run 'skill-overlay update {entry.name}'."
                found = warning("install.outdated", message, lock.file, entry.line, hint)
                yield Outdated(entry.name, found)
