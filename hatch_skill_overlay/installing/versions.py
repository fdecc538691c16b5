"""Choose the version of each skill that a command wants. Nothing here writes.

install SOURCE       wanted_from_source   what the source has now
install              locked_versions      exactly what the lock says
update [--to REF]    newest_versions      the newest commit of the locked ref, or of REF
update --rollback    previous_versions    what was installed before
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

from hatch_skill_overlay.context.packages import normalize_package_name
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    has_errors,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import are_nested
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import (
    INSTALL_LOCK,
    SKILL_FILE,
    WRAPPER_FILE,
    require_valid_name,
)
from hatch_skill_overlay.installed.installers import record_in
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Release
from hatch_skill_overlay.installed.renames import likely_successor
from hatch_skill_overlay.installing.address import ARCHIVE_ENDING, SourceKind, require_safe
from hatch_skill_overlay.installing.destination import Destination, destinations
from hatch_skill_overlay.installing.lockfile import (
    Lock,
    LockEntry,
    allowed_address,
    lock_file,
    open_lock,
)
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.run import PreviousVersions
from hatch_skill_overlay.installing.source import (
    OpenSource,
    SourceForDestination,
    Wanted,
    open_source,
)
from hatch_skill_overlay.overlay.layers import Layer

_VERSION_IN_NAME = re.compile(
    r"(?:^v|[-_.]v?)\d[\w.+-]*$|-(main|master|[0-9a-f]{7,40})$| ?\(\d+\)$"
)
_COMMON_PROJECT_NAMES = frozenset({"skills", "agent-skills", "claude-skills", "my-skills"})
"""Too many projects have these names for the name to tell one project from another."""


def wanted_from_source(
    source: OpenSource,
    names: Sequence[str],
    destinations: Sequence[Destination],
    places: Places,
    *,
    force: bool = False,
    new_name: str | None = None,
) -> tuple[list[Wanted], list[Diagnostic]]:
    """Return the named skills, or all, for each destination, and the remarks on the source."""
    every: list[Wanted] = []
    remarks: list[Diagnostic] = []
    for destination in destinations:
        lock = open_lock(places.home, destination.workspace)
        reading = SourceForDestination(source, destination, lock, places)
        offer = source.offer(destination, names, places)
        if new_name is None:
            wanted = reading.wanted(offer.releases, names)
        else:
            _require_one_skill(offer.releases, new_name)
            skill = names[0] if names else offer.releases[0].name
            wanted = [reading.wanted_as(offer.releases, skill, new_name)]
        every += (each.with_remarks(*_check_same_source(each, force)) for each in wanted)
        remarks += offer.remarks
        for entry in () if names else _entries_not_offered(wanted, reading):
            remarks.append(_dropped_warning(entry, destination, offer.releases))
    return every, remarks


def select_locked(
    places: Places,
    scope: Layer | None,
    allowed_paths: Sequence[Path],
    names: Sequence[str] = (),
    hosts: Sequence[str] = (),
) -> list[Wanted]:
    """Return the locks' skills with these names and hosts, or all. Their files are not read yet."""
    locks = []
    for workspace in (*places.workspaces, None):
        is_in_scope = scope in (None, Layer.WORKSPACE if workspace else Layer.PERSONAL)
        if is_in_scope and reader.lexists(lock_file(places.home, workspace)):
            locks.append(replace(open_lock(places.home, workspace), allowed_paths=allowed_paths))
    if not locks:
        where = f"of scope {scope}" if scope else "in this project or in your home folder"
        message = f"there is no {INSTALL_LOCK} {where}"
        hint = "To add a skill, run 'skill-overlay install SOURCE'."
        raise SkillOverlayError(error("lock.invalid", message, hint=hint))
    known = {entry.name for lock in locks for entry in lock.entries}
    hint = "Only skills that 'skill-overlay install' installed are in a lock file."
    unknown = [
        error("skill.unknown", f"no lock lists '{name}'", hint=did_you_mean(name, known) + hint)
        for name in names
        if name not in known
    ]
    if unknown:
        raise SkillOverlayError(*unknown)
    found = [each for lock in locks for each in skills_of_lock(lock, names, places)]
    if hosts and not (found := [each for each in found if set(hosts) & set(each.entry.hosts)]):
        message, hint = (
            f"this tool has installed no skill for {', '.join(hosts)}",
            "To add a skill, run 'skill-overlay install SOURCE'.",
        )
        raise SkillOverlayError(error("skill.unknown", message, hint=hint))
    return found


def skills_of_lock(lock: Lock, names: Sequence[str], places: Places) -> Iterator[Wanted]:
    """Yield the named skills, or all, once for each folder. Their files are not read yet."""
    for entry in (each for each in lock.entries if not names or each.name in names):
        unread = Release(entry.name, {}, None, entry.source)
        for destination in destinations(places, lock.scope, entry.hosts, lock.workspace):
            yield Wanted(unread, destination, lock, replace(entry, hosts=destination.hosts))


def locked_versions(
    skills: Sequence[Wanted], places: Places, repositories: Repositories
) -> Iterator[Wanted]:
    """Yield each skill exactly as its entry has it, or else with an error."""
    if "file" in os.environ.get("GIT_ALLOW_PROTOCOL", "").split(":"):
        # With this setting, git lets a clone's submodules read a local repository at one commit.
        skills = [replace(e, lock=replace(e.lock, may_read_commits=True)) for e in skills]
    for asked, found in _read_sources(skills, places, repositories):
        entry, release = asked.entry, found.release
        if not release.files:
            found = asked.with_remarks(*(replace(d, severity="error") for d in release.diagnostics))
        elif found.entry.digest != entry.digest and not has_errors(release.diagnostics):
            found = found.with_remarks(_digest_error(entry, asked.lock, found.entry.version))
        yield replace(found, entry=entry)


def newest_versions(
    skills: Sequence[Wanted], places: Places, repositories: Repositories, to: str | None = None
) -> Iterator[Wanted]:
    """Yield each skill at the newest commit of its ref, or of the ref `to`."""
    sources = {each.entry.source for each in skills}
    if to is not None and (len(sources) > 1 or not all(each.entry.commit for each in skills)):
        message = f"--to needs skills of one git repository, not of {', '.join(sorted(sources))}"
        hint = "Name the skills to move. A package or a folder has no other versions."
        raise SkillOverlayError(error("git.failed", message, hint=hint))
    to_read = []
    for each in skills:
        try:
            to_read.append(replace(each, entry=_at_newest_commit(each, places, repositories, to)))
        except SkillOverlayError as problem:
            yield each.with_remarks(*problem.diagnostics)
    yield from (found for _, found in _read_sources(to_read, places, repositories))


def previous_versions(
    skills: Sequence[Wanted], places: Places, repositories: Repositories, are_named: bool
) -> list[Wanted]:
    """Return named skills as they were before they last changed; or else undo the latest run."""
    stores = {each.lock.file: PreviousVersions(each.lock.workspace, places) for each in skills}
    earlier = {
        file: store.before_last_change() if are_named else store.before_last_run()
        for file, store in stores.items()
    }
    # An interrupted update has left its skills ahead of the lock, which has their old versions.
    ahead = [each for each in skills if stores[each.lock.file].was_cut_short(each.entry)]
    found = []
    for each in skills if are_named else ahead or skills:
        old = earlier[each.lock.file].find(each.entry.name, each.destination.host)
        if stores[each.lock.file].was_cut_short(each.entry):
            old = each.entry
        if old is None:
            continue
        goal = replace(each, entry=replace(old, hosts=each.entry.hosts, line=None))
        if release := stores[each.lock.file].load_files(old):
            found.append(replace(goal, release=each.destination.prepare(release)))
        else:
            found += locked_versions([goal], places, repositories)
    if not found:
        hint = "To go back to a certain commit, run 'update --to REF'."
        raise SkillOverlayError(
            error("update.no-previous", "there is no earlier version to roll back to", hint=hint)
        )
    return found


def _read_sources(
    skills: Sequence[Wanted], places: Places, repositories: Repositories
) -> Iterator[tuple[Wanted, Wanted]]:
    """Yield each skill, paired with what its source has. A source that fails holds up no other."""
    groups: dict[object, list[Wanted]] = {}
    for each in skills:
        entry = each.entry
        key = (each.destination, entry.source, entry.path, entry.ref, entry.commit)
        groups.setdefault(key, []).append(each)
    for group in groups.values():
        try:
            found = list(_read_one_source(group, places, repositories))
        except SkillOverlayError as problem:
            found = [each.with_remarks(*problem.diagnostics) for each in group]
        yield from zip(group, found, strict=True)


def _read_one_source(
    skills: Sequence[Wanted], places: Places, repositories: Repositories
) -> Iterator[Wanted]:
    """Read the source that these locked skills share, and yield each as that source has it."""
    first = skills[0]
    address = allowed_address(first.entry, first.lock, places)
    source = open_source(address, places, repositories, first.entry.commit)
    reading = SourceForDestination(source, first.destination, first.lock, places)
    releases = reading.find({each.entry.name_in_source for each in skills})
    offered: list[Release] = []
    if any(each.entry.name_in_source not in releases for each in skills):
        with suppress(SkillOverlayError):
            offered = source.offer(first.destination, (), places).releases
    for each in skills:
        entry, skill = each.entry, each.entry.name_in_source
        if skill in releases:
            yield reading.wanted_as(releases[skill], skill, entry.name).labelled(entry.label)
        else:
            found = _dropped_warning(entry, each.destination, offered)
            siblings = offered[0].siblings if offered else frozenset()
            dropped = replace(each.release, siblings=siblings, diagnostics=(found,))
            yield replace(each, release=dropped)


def _at_newest_commit(
    skill: Wanted, places: Places, repositories: Repositories, to: str | None
) -> LockEntry:
    """Return the skill's lock entry, moved to the newest commit of its ref or of `to`."""
    entry = skill.entry
    if not entry.commit:
        return entry
    ref = entry.ref if to is None else "" if to == "HEAD" else to
    address = require_safe(replace(allowed_address(entry, skill.lock, places), ref=ref))
    commit = repositories.newest_commit(address, entry.commit if to is None else "")
    return replace(entry, ref=ref, commit=commit)


def _digest_error(entry: LockEntry, lock: Lock, version: str) -> Diagnostic:
    """Return the error for a source that, at this package version, has other files than locked."""
    name = entry.name
    message = f"the files of '{name}' in {entry.source} have changed since they were locked"
    hint = f"To accept the changed files, run 'skill-overlay update {name}'."
    if entry.version != version:
        hint = f"The lock has version {entry.version}, and you have {version}. {hint}"
    return error("lock.digest", message, lock.file, entry.line, hint)


def _require_one_skill(releases: Sequence[Release], new_name: str) -> None:
    """Raise unless the name given with `--as` is valid, and just one skill would get it."""
    require_valid_name(new_name)
    if len(names := {release.name for release in releases}) > 1:
        message = f"--as names one skill, and this would install {some_of(names)}"
        hint = "Name the skill that you want after the source."
        raise SkillOverlayError(error("install.source", message, hint=hint))


def _entries_not_offered(
    wanted: Sequence[Wanted], reading: SourceForDestination
) -> list[LockEntry]:
    """Return the entries of the skills that came from this source, and that it no longer has."""
    lock, offered = reading.lock, {each.entry.name_in_source for each in wanted}
    absent = [
        entry
        for entry in lock.entries
        if entry.name_in_source not in offered
        and lock.find(entry.name, reading.destination.host) is entry
        and _lies_in_source_of(entry, wanted[0])
    ]
    # A skill in a hidden folder is offered only to those who name it.
    hidden = reading.find({entry.name_in_source for entry in absent}) if absent else {}
    return [entry for entry in absent if entry.name_in_source not in hidden]


def _lies_in_source_of(entry: LockEntry, wanted: Wanted) -> bool:
    """Return whether the entry's skill came from the source that the wanted skill comes from."""
    before, now = wanted.lock.address_of(entry), wanted.lock.address_of(wanted.entry)
    if before.kind is now.kind is SourceKind.GIT:
        is_below = PurePath(before.path).is_relative_to(now.path)
        return before.repository == now.repository and is_below
    if before.name.endswith(".whl") and now.name.endswith(".whl"):
        return entry.project == wanted.entry.project
    return (before.kind, before.location) == (now.kind, now.location)


def _dropped_warning(
    entry: LockEntry, destination: Destination, offered: Sequence[Release]
) -> Diagnostic:
    """Return the warning that the source lacks a skill, with the skill's likely new name."""
    folder, name = destination.path / entry.name, shlex.quote(entry.name)
    message = (
        f"'{entry.name_in_source}' is gone from its source ({entry.origin}), but stays installed"
    )
    flags = "".join(f" --host {host}" for host in destination.hosts)
    hint = f"To remove your copy, run 'skill-overlay uninstall {name}{flags}'."
    old = reader.bytes_or_empty(folder / SKILL_FILE)
    texts = {each.name: each.files[SKILL_FILE].data for each in offered if SKILL_FILE in each.files}
    if (index := likely_successor(entry.name, old, list(texts.items()))) is not None:
        new = list(texts)[index]
        move = f"run 'skill-overlay move {name} {shlex.quote(new)}' to keep your changes"
        hint = f"If the skill was renamed to '{new}', install that skill and {move}.\n  {hint}"
    return warning("install.dropped", message, folder, hint=hint)


def _check_same_source(wanted: Wanted, force: bool) -> Iterator[Diagnostic]:
    """Yield an error if the skill would replace another source's skill; with `force`, a warning."""
    record, old = record_in(wanted.folder), wanted.old_entry
    if not (record and record.spares_overlay and record.source):
        return
    # An `X.yaml` says itself what it wraps, and dropping its limits has a refusal of its own.
    if any(each.endswith(f"/{WRAPPER_FILE}") for each in (record.source, wanted.release.source)):
        return
    if _is_same_source(old, wanted) if old else _may_be_same_source(record.source, wanted.release):
        return
    first = old.origin if old else record.source
    message = f"you already have a skill '{wanted.entry.name}' from another source, {first}"
    if force:
        hint = "This install replaces that skill. Your overlays and edits carry over."
        yield warning("install.other-source", message, wanted.folder, hint=hint)
    else:
        hint = "Replace it with 'install --force', or keep both with 'install --as NAME'."
        yield error("install.other-source", message, wanted.folder, hint=hint)


def _is_same_source(old: LockEntry, wanted: Wanted) -> bool:
    """Return whether the wanted skill is a version of the locked one, and not just a namesake."""
    new = wanted.entry
    if old.digest == new.digest:
        return True
    plugin, _, skill = old.name_in_source.rpartition(":")
    new_plugin, _, new_skill = new.name_in_source.rpartition(":")
    if skill != new_skill or (plugin and new_plugin and plugin != new_plugin):
        return False
    before, now = wanted.lock.address_of(old), wanted.lock.address_of(new)
    if before.kind is now.kind is SourceKind.GIT:
        is_nested = are_nested(PurePath(before.path), PurePath(now.path))
        return before.repository == now.repository and is_nested
    is_built = any(
        each.kind is SourceKind.PACKAGE or ARCHIVE_ENDING.search(each.name)
        for each in (before, now)
    )
    if old.project and new.project and (is_built or old.project not in _COMMON_PROJECT_NAMES):
        return old.project == new.project
    are_local = before.is_local and now.is_local
    if are_local and are_nested(real_path(Path(before.location)), real_path(Path(now.location))):
        return True
    if before.name == now.name:
        return are_local and not reader.exists(before.location)  # It was moved.
    return _without_version(before.name) == _without_version(now.name)


def _may_be_same_source(label: str, release: Release) -> bool:
    """Guess from names alone whether a skill that is in no lock came from the release's source."""
    folders = release.path.parts if release.path else ()
    names = {release.name, release.project, release.source, *folders} - {""}
    is_just_the_skill = _without_version(release.source) == normalize_package_name(release.name)
    return is_just_the_skill or _without_version(label) in map(_without_version, names)


def _without_version(name: str) -> str:
    """Return `kit` for `kit-1.2.zip`, `kit-main` and `kit (1).zip`, downloads of one source."""
    return normalize_package_name(_VERSION_IN_NAME.sub("", ARCHIVE_ENDING.sub("", name)))
