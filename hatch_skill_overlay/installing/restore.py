"""Read the sources of a lock's entries again: at their commits, or at the newest ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors
from hatch_skill_overlay.installed.destination import Destination, destinations
from hatch_skill_overlay.installing.dropped import dropped_warnings
from hatch_skill_overlay.installing.locks import environment_of
from hatch_skill_overlay.installing.outside import allowed_address
from hatch_skill_overlay.installing.source import open_source
from hatch_skill_overlay.installing.wanted import SourceReading, Wanted
from hatch_skill_overlay.records.lockfile import Lock, LockEntry
from hatch_skill_overlay.sources.repositories import Repositories


class Locked(NamedTuple):
    """One entry of a lock, for one of its folders."""

    lock: Lock
    entry: LockEntry
    destination: Destination


class SourceAnswer(NamedTuple):
    """What an entry's source has for it."""

    locked: Locked
    wanted: Wanted | None = None
    problems: tuple[Diagnostic, ...] = ()
    """Why nothing is wanted: errors, or a warning that the source dropped the skill."""


def each_locked(lock: Lock, entries: Iterable[LockEntry], places: Places) -> Iterator[Locked]:
    for entry in entries:
        for destination in destinations(places, lock.scope, entry.hosts, lock.workspace):
            yield Locked(lock, replace(entry, hosts=destination.hosts), destination)


def look_up(
    locked: Sequence[Locked], places: Places, repositories: Repositories
) -> list[SourceAnswer]:
    """Each skill at its entry's commit. A source that fails holds up no other."""
    groups: dict[object, list[Locked]] = {}
    for each in locked:
        entry = each.entry
        key = (each.destination, entry.source, entry.path, entry.ref, entry.commit)
        groups.setdefault(key, []).append(each)
    found: list[SourceAnswer] = []
    for group in groups.values():
        try:
            found += _in_one_source(group, places, repositories)
        except SkillOverlayError as problem:
            found += (SourceAnswer(each, None, problem.diagnostics) for each in group)
    return found


def exactly(
    locked: Sequence[Locked], places: Places, repositories: Repositories
) -> list[SourceAnswer]:
    """Each skill as its entry has it, or else an error."""
    return list(map(_verified, look_up(locked, places, repositories)))


def _in_one_source(
    group: Sequence[Locked], places: Places, repositories: Repositories
) -> list[SourceAnswer]:
    lock, first, destination = group[0]
    address = allowed_address(first, lock, places)
    source = open_source(address, places, repositories, first.commit, environment_of(first, lock))
    reading = SourceReading(source, destination, lock, places)
    releases = reading.find({each.entry.skill or each.entry.name for each in group})
    found, gone = [], []
    for each in group:
        entry = each.entry
        if own := releases.get(skill := entry.skill or entry.name):
            wanted = reading.wanted_as(own, skill, entry.name)
            found.append(SourceAnswer(each, wanted.labelled(entry.label)))
        else:
            gone.append(each)
    warnings = dropped_warnings([each.entry for each in gone], reading)
    return [
        *found,
        *(SourceAnswer(each, None, (w,)) for each, w in zip(gone, warnings, strict=True)),
    ]


def _verified(found: SourceAnswer) -> SourceAnswer:
    (lock, entry, _), wanted = found.locked, found.wanted
    if wanted is None:
        return found._replace(problems=tuple(replace(d, severity="error") for d in found.problems))
    if wanted.entry.digest != entry.digest and not has_errors(wanted.release.diagnostics):
        message = f"{entry.source} has other files for '{entry.name}' than the lock's digest says"
        hint = f"See how they differ with 'skill-overlay update {entry.name} --dry-run'."
        if entry.version != wanted.entry.version:
            hint = (
                f"The lock has version {entry.version}, and you have {wanted.entry.version}. {hint}"
            )
        wanted = wanted.remarked(error("lock.digest", message, lock.file, entry.line, hint))
    return found._replace(wanted=replace(wanted, entry=entry))
