"""`install SOURCE`: take a source's skills as it has them now."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, some_of, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import WRAPPER_FILE, is_valid_name
from hatch_skill_overlay.installed.installers import record_in
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Release
from hatch_skill_overlay.installing.address import ARCHIVE_ENDING, SourceKind, package_key
from hatch_skill_overlay.installing.destination import Destination
from hatch_skill_overlay.installing.lockfile import LockEntry, address_of, lock_of
from hatch_skill_overlay.installing.restore import dropped_warnings
from hatch_skill_overlay.installing.source import OpenSource, SourceReading, Wanted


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


# PART: Tell an upgrade from a skill of the same name that comes from another source.

_VERSION_IN_NAME = re.compile(
    r"(?:^v|[-_.]v?)\d[\w.+-]*$|-(main|master|[0-9a-f]{7,40})$| ?\(\d+\)$"
)
_COMMON_NAMES = frozenset({"skills", "agent-skills", "claude-skills", "my-skills"})
"""Too many projects have these for the name to tell one from another."""


def with_rival_judged(wanted: Wanted, force: bool) -> Wanted:
    """Refuse the skill if it would replace another source's; with `force`, say that it does."""
    record, old = record_in(wanted.folder), wanted.old
    if not (record and record.spares_overlay and record.source):
        return wanted
    # A pin says itself what it wraps, and dropping one has its own refusal.
    if any(each.endswith(f"/{WRAPPER_FILE}") for each in (record.source, wanted.release.source)):
        return wanted
    if _is_same_source(old, wanted) if old else _may_be_same_source(record.source, wanted):
        return wanted
    first = "/".join(filter(None, [old.source, old.commit and old.path])) if old else record.source
    message = f"'{wanted.entry.name}' was installed from {first}, and this is another source"
    if force:
        hint = "Your overlays and edits now go into this one."
        return wanted.remarked(warning("install.other-source", message, wanted.folder, hint=hint))
    hint = "'install --force' replaces it, and 'install --as NAME' puts this one beside it."
    return wanted.remarked(error("install.other-source", message, wanted.folder, hint=hint))


def is_from(entry: LockEntry, wanted: Wanted) -> bool:
    """Whether the source that has the wanted skill would have the entry's too, if it were there."""
    before, now = address_of(entry, wanted.lock), address_of(wanted.entry, wanted.lock)
    if before.kind is not now.kind:
        return False
    if now.kind is SourceKind.GIT:
        is_below = PurePath(before.path).is_relative_to(now.path)
        return before.repository == now.repository and is_below
    is_wheel = before.name.endswith(".whl") and now.name.endswith(".whl")
    return before.location == now.location or (is_wheel and entry.project == wanted.entry.project)


def _is_same_source(old: LockEntry, wanted: Wanted) -> bool:
    new = wanted.entry
    if old.digest == new.digest:
        return True
    (plugin, _, skill), (new_plugin, _, new_skill) = (
        (each.skill or each.name).rpartition(":") for each in (old, new)
    )
    if skill != new_skill or (plugin and new_plugin and plugin != new_plugin):
        return False
    before, now = address_of(old, wanted.lock), address_of(new, wanted.lock)
    if before.kind is now.kind is SourceKind.GIT:
        is_one = before.repository == now.repository
        return is_one and _nest(PurePath(before.path), PurePath(now.path))
    is_built = any(
        e.kind is SourceKind.PACKAGE or ARCHIVE_ENDING.search(e.name) for e in (before, now)
    )
    if old.project and new.project and (is_built or old.project not in _COMMON_NAMES):
        return old.project == new.project
    if before.is_local and now.is_local:
        if _nest(real_path(Path(before.location)), real_path(Path(now.location))):
            return True
        if before.name == now.name:
            return not reader.exists(before.location)  # It was moved.
    elif before.name == now.name and not (old.project or new.project):
        return False
    one, other = (
        {_without_version(a.name), e.project} - {""} for a, e in ((before, old), (now, new))
    )
    return _without_version(before.name) == _without_version(now.name) or bool(
        (one & other) - _COMMON_NAMES
    )


def _may_be_same_source(label: str, wanted: Wanted) -> bool:
    """For a skill that is in no lock, whose record has only the name of a folder or a file."""
    release = wanted.release
    folders = release.path.parts if release.path else ()
    names = {release.name, release.project, release.source, *folders}
    is_just_the_skill = _without_version(release.source) == package_key(release.name)
    return is_just_the_skill or _without_version(label) in map(_without_version, names - {""})


def _nest(one: PurePath, other: PurePath) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _without_version(name: str) -> str:
    """`kit` for `kit-1.2.zip`, `kit-main` and `kit (1).zip`: downloads of one thing."""
    return package_key(_VERSION_IN_NAME.sub("", ARCHIVE_ENDING.sub("", name)))
