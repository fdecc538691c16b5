"""Read the sources of a lock's entries again: at their commits, or at the newest ones."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from hatch_skill_overlay.context.bounds import Bounds
from hatch_skill_overlay.context.trust import earlier_lock, identity_of
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.disk.reader import bytes_in, parse_stored, real_path
from hatch_skill_overlay.document.names import SKILL_FILE, is_skill_file
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.renames import likely_successor
from hatch_skill_overlay.installing.address import Address, SourceKind
from hatch_skill_overlay.installing.destination import Destination, destinations
from hatch_skill_overlay.installing.lockfile import (
    Lock,
    LockEntry,
    address_of,
    environment_of,
    read_lock,
)
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.source import SourceReading, Wanted, open_source
from hatch_skill_overlay.pins.search import as_wrapper_file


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


# PART: Say that a source no longer has a skill that was installed from it, and guess its new name.


def dropped_warnings(entries: Sequence[LockEntry], reading: SourceReading) -> list[Diagnostic]:
    """A warning for each entry, in their order."""
    texts: dict[str, bytes] = {}
    with suppress(SkillOverlayError):
        source = (
            reading.source.below(reading.source.root) if reading.source.commit else reading.source
        )
        offered = source.offer(reading.destination, (), reading.places) if entries else None
        releases = offered.releases if offered else ()
        texts = {e.name: e.files[SKILL_FILE].data for e in releases if SKILL_FILE in e.files}
    return [_dropped(entry, texts, reading) for entry in entries]


def _dropped(entry: LockEntry, texts: dict[str, bytes], reading: SourceReading) -> Diagnostic:
    folder, name = reading.destination.path / entry.name, shlex.quote(entry.name)
    message = f"{entry.source} no longer has '{entry.skill or entry.name}', which stays installed"
    flags = ""
    if len({host for e in reading.lock.entries if e.name == entry.name for host in e.hosts}) > 1:
        flags = "".join(f" --host {host}" for host in reading.destination.hosts)
        message += f" for {', '.join(reading.destination.hosts)}"
    hint = f"Remove it with 'skill-overlay uninstall {name}{flags}'."
    old = reader.bytes_in(folder / SKILL_FILE)
    if entry.commit and entry.path and (entry.skill or entry.name) in texts:
        message = f"{entry.source} no longer has '{entry.name}' in {entry.path}; it stays installed"
        address = shlex.quote(f"{entry.source}#{entry.ref}".rstrip("#"))
        hint = f"One of that name lies elsewhere in it: skill-overlay install {address} {name}"
    elif (index := likely_successor(entry.name, old, list(texts.items()))) is not None:
        new = list(texts)[index]
        hint = (
            f"Was it renamed to '{new}'? With that installed, "
            f"'skill-overlay move {name} {shlex.quote(new)}' takes your changes along.\n  {hint}"
        )
    return warning("install.dropped", message, folder, hint=hint)


# PART: Keep a workspace's lock from reading a source outside the workspace that the user never
# PART: named.
# PART:
# PART: The lock may have come with a clone, and what it installs gets committed.

VERSION = 1


def allowed_address(entry: LockEntry, lock: Lock, places: Places) -> Address:
    """Return the entry's address. Raises if the user has to name that source first."""
    address = address_of(entry, lock)
    row = _row(address, lock, places)
    if row and row not in _named(places) and not _was_there_before(entry, lock, places):
        message = f"'{entry.name}' would be copied from {row[-1]}, which is outside the workspace"
        hint = f"If you want that, name the source once: {_command(address, entry)}"
        raise SkillOverlayError(error("lock.outside", message, lock.file, entry.line, hint))
    return address


def remember_sources(entries: Iterable[tuple[LockEntry, Lock]], places: Places) -> list[Change]:
    """Return the change that lets these locks read these entries' sources from now on."""
    sources = {(address_of(entry, lock), lock) for entry, lock in entries if lock.workspace}
    rows = {row for address, lock in sources if (row := _row(address, lock, places))}
    if not rows or rows <= (named := _named(places)):
        return []
    text = json.dumps({"version": VERSION, "sources": sorted(rows | named)}, indent=1)
    return [Change.to(_file(places), f"{text}\n".encode())]


def _was_there_before(entry: LockEntry, lock: Lock, places: Places) -> bool:
    assert lock.workspace is not None
    earlier = read_lock(earlier_lock(lock.workspace, places.home), lock.workspace)
    return any(each.source == entry.source for each in earlier.entries)


def _file(places: Places) -> Path:
    return places.home.store / ".sources" / "named.json"


def _named(places: Places) -> set[tuple[str, ...]]:
    """Return the stored rows. A damaged file allows nothing."""
    path = _file(places)
    rows = parse_stored(bytes_in(path), path, VERSION, lambda d: {*map(tuple, d["sources"])})
    return rows or set()


def _row(address: Address, lock: Lock, places: Places) -> tuple[str, ...]:
    """Return the workspace and each real path outside it that the source reads, if it reads any."""
    is_file_url = address.location.startswith("file://")
    if not (lock.workspace and (address.is_local or is_file_url)):
        return ()
    bounds = Bounds(lock.workspace, places.home, is_foreign=True)
    if address.kind is SourceKind.GIT:
        # Git follows files that lead to another repository, so only the clone itself is inside.
        path = real_path(_url_path(address.location) if is_file_url else Path(address.location))
        outside = [] if path in map(real_path, bounds.folders) else [path]
    else:
        paths = [Path(address.location, address.path)]
        if file := as_wrapper_file(paths[0]):
            paths += _wrapped_files(file, places)
        paths += [path.parent for path in paths if is_skill_file(path.name)]
        outside = [real_path(path) for path in paths if not bounds.contains(path)]
    return tuple(map(str, [identity_of(lock.workspace), *outside])) if outside else ()


def _url_path(url: str) -> Path:
    return Path("/" + unquote(url.removeprefix("file://")).partition("/")[2].replace("\0", ""))


def _wrapped_files(wrapper: Path, places: Places) -> list[Path]:
    """Return the skill that an `X.yaml` wraps. One that cannot be found is reported later."""
    from hatch_skill_overlay.pins.borrowed import wrapped_by
    from hatch_skill_overlay.pins.wrapper import require_wrapper

    with suppress(SkillOverlayError):
        return [wrapped_by(require_wrapper(wrapper), places).file]
    return []


def _command(address: Address, entry: LockEntry) -> str:
    source = address.location
    if address.kind is SourceKind.PATH:
        source = str(Path(source, address.path))
    elif address.ref or address.is_local:
        source += f"#{address.ref or 'HEAD'}"
    skill = entry.skill or entry.name
    words = ["skill-overlay", "install", source, skill, "--scope", "workspace"]
    words += [] if skill.rpartition(":")[2] == entry.name else ["--as", entry.name]
    words += [f"--host={host}" for host in entry.hosts if entry.hosts != ("claude",)]
    return shlex.join(words)
