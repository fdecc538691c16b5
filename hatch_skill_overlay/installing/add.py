"""`install SOURCE`: take a source's skills as it has them now."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, some_of
from hatch_skill_overlay.document.names import is_valid_name
from hatch_skill_overlay.installed.destination import Destination
from hatch_skill_overlay.installing.dropped import dropped_warnings
from hatch_skill_overlay.installing.rivals import is_from, with_rival_judged
from hatch_skill_overlay.installing.source import OpenSource
from hatch_skill_overlay.installing.wanted import SourceReading, Wanted
from hatch_skill_overlay.records.lockfile import lock_of
from hatch_skill_overlay.sources.release import Release


class Gathered(NamedTuple):
    wanted: list[Wanted]
    remarks: list[Diagnostic]
    """What there is to say of sources, and of skills that could not be had."""


def from_source(
    source: OpenSource,
    names: Sequence[str],
    destinations: Sequence[Destination],
    places: Places,
    *,
    force: bool = False,
    new_name: str | None = None,
) -> Gathered:
    """The named skills, or all, for each destination. Nothing is written."""
    found = Gathered([], [])
    for destination in destinations:
        reading = SourceReading(
            source, destination, lock_of(places.home, destination.workspace), places
        )
        releases, remarks = source.offer(destination, names, places)
        if new_name is None:
            wanted = reading.wanted(releases, names)
        else:
            _require_one(releases, new_name)
            wanted = [reading.wanted_as(releases, (*names, releases[0].name)[0], new_name)]
        found.wanted.extend(with_rival_judged(each, force) for each in wanted)
        found.remarks.extend([*remarks, *([] if names else _dropped(wanted, reading))])
    return found


def _require_one(releases: Sequence[Release], name: str) -> None:
    if not is_valid_name(name):
        hint = "Use lower-case letters, digits and single hyphens."
        raise SkillOverlayError(error("name.invalid", f"{name!r} is no skill's name", hint=hint))
    if len(names := {release.name for release in releases}) > 1:
        message = f"--as names one skill, and this would install {some_of(names)}"
        hint = "Name the one that you want after the source."
        raise SkillOverlayError(error("install.source", message, hint=hint))


def _dropped(wanted: Sequence[Wanted], reading: SourceReading) -> list[Diagnostic]:
    lock, host = reading.lock, reading.destination.host
    offered = {each.entry.skill or each.entry.name for each in wanted}
    absent = [
        entry
        for entry in lock.entries
        if (entry.skill or entry.name) not in offered
        and lock.find(entry.name, host) is entry
        and is_from(entry, wanted[0])
    ]
    # A skill in a hidden folder is offered only to those who name it.
    there = reading.find({entry.skill or entry.name for entry in absent}) if absent else {}
    return dropped_warnings([e for e in absent if (e.skill or e.name) not in there], reading)
