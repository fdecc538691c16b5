"""Install what is wanted: keep the version before, write the skills, and then their locks."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hatch_skill_overlay.diagnostics import warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.reader import parse_stored
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.installed.commit import trust, writing
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import File, Receipt, Release
from hatch_skill_overlay.installing.destination import Destination
from hatch_skill_overlay.installing.forecast import forecast_of, reasons_to_hold
from hatch_skill_overlay.installing.install import Action, Install, commit_install, plan_installs
from hatch_skill_overlay.installing.lockfile import Lock, LockEntry, lock_of, read_lock
from hatch_skill_overlay.installing.restore import remember_sources
from hatch_skill_overlay.installing.source import Wanted, digest_of


def carry_in(
    wanted: Sequence[Wanted],
    places: Places,
    *,
    force: bool = False,
    dry_run: bool = False,
    index: InstalledIndex | None = None,
    may_hold: bool = False,
    accepts: bool = False,
) -> list[Install]:
    """What became of each, in their order. What a lock asks for is never held back."""
    installs = plan_wanted(wanted, index or InstalledIndex(places), force)
    for number, install in enumerate(installs if may_hold and not force else ()):
        outlook = install.receipt and forecast_of(install)
        if reasons := list(reasons_to_hold(install, outlook, accepts)) if outlook else []:
            installs[number] = replace(install.remarked(*reasons), action=Action.HELD)
    return installs if dry_run else commit_wanted(wanted, installs, places)


def plan_wanted(
    wanted: Sequence[Wanted], index: InstalledIndex, force: bool, is_rollback: bool = False
) -> list[Install]:
    wanted = [each if _is_lockable(each) else _with_unlocked_warning(each) for each in wanted]
    if not is_rollback:
        _require_readable_notes(wanted, index.places)
    if any(_concerned_workspaces(wanted, index.places)):
        index = InstalledIndex(replace(index.places, assumes_trust=True))
    by_destination: dict[Destination, list[int]] = {}
    for number, each in enumerate(wanted):
        by_destination.setdefault(each.destination, []).append(number)
    installs: dict[int, Install] = {}
    for destination, numbers in by_destination.items():
        releases = [wanted[number].release for number in numbers]
        planned = plan_installs(releases, destination, index, force, is_rollback)
        installs |= zip(numbers, planned, strict=True)
    return [installs[number] for number in range(len(wanted))]


def commit_wanted(
    wanted: Sequence[Wanted], planned: list[Install], places: Places, is_rollback: bool = False
) -> list[Install]:
    """Write the planned skills, and then the locks of those that were not refused.

    A rollback keeps no version before, so that to run it again changes nothing.
    """
    going = [each for each, install in zip(wanted, planned, strict=True) if install.layers]
    said = trust(_concerned_workspaces(going, places), places)
    installs = []
    for each in wanted:
        first = (lambda _: ()) if is_rollback else partial(_version_before, each, places)
        # Each plan gives way to its outcome, so that the files of all skills are not held twice.
        installs.append(commit_install(planned.pop(0), places, first))
    pairs = zip(wanted, installs, strict=True)
    done = [each for each, install in pairs if install.action not in (Action.REFUSED, Action.HELD)]
    if not is_rollback:
        _remember_sources(done, places)
    _write_locks(filter(_is_lockable, done), places, is_rollback)
    return [each.remarked(*said) for each in installs[:1]] + installs[1:]


def _concerned_workspaces(wanted: Sequence[Wanted], places: Places) -> Iterator[Path | None]:
    """The workspaces that skills go into, and those whose own skills are installed."""
    for each in wanted:
        yield each.destination.workspace
        if each.release.is_checked and (path := each.release.path):
            yield from filter(path.is_relative_to, places.workspaces)


def _remember_sources(done: Sequence[Wanted], places: Places) -> None:
    """Each of these sources was named by the user just now, or was allowed before."""
    entries = [(each.entry, each.lock) for each in done if _is_lockable(each)]
    if remember_sources(entries, places):
        with writing(places):
            commit(Plan.of(remember_sources(entries, places)))


def _require_readable_notes(wanted: Sequence[Wanted], places: Places) -> None:
    """Raise now for what would stop `_write_locks`, and leave skills ahead of their lock."""
    for workspace in {each.lock.workspace for each in wanted if each.old != each.entry}:
        Previous(workspace, places).after(())


def _write_locks(done: Iterable[Wanted], places: Places, is_rollback: bool) -> None:
    by_lock: dict[object, list[Wanted]] = {}
    for each in done:
        by_lock.setdefault(each.lock.file, []).append(each)
    moved = []
    for own in by_lock.values():
        if _differs(own[0].lock, own):
            with writing(places):
                # Another run may have added to it meanwhile.
                lock = lock_of(places.home, own[0].lock.workspace)
                notes, tidying = (
                    ([], []) if is_rollback else Previous(lock.workspace, places).after(own)
                )
                change = lock.with_entries(each.entry for each in own).change()
                commit(Plan.of(notes, [change], tidying))
            moved += [lock.workspace] if any(each.needs_writing for each in notes) else []
    if moved:
        # A rollback with no names undoes one run, and not what an earlier one did to another lock.
        others = (
            Previous(w, places).last_run for w in (*places.workspaces, None) if w not in moved
        )
        with writing(places):
            commit(Plan.of(replace(each, entries=()).change() for each in others))


def _version_before(wanted: Wanted, places: Places, install: Install) -> Iterator[Change]:
    """The change that keeps the installed version's files, for a rollback."""
    old, receipt = wanted.old, install.receipt
    if not (old and receipt) or old.digest == wanted.entry.digest:
        return
    release = release_of(install.skill.folder, receipt, install.old_files)
    # After a pull, the lock may be ahead of what is installed.
    if release and (release.variables or digest_of(release.files) == old.digest):
        yield Previous(wanted.lock.workspace, places).keep_files(old, release)


def _differs(lock: Lock, wanted: Sequence[Wanted]) -> bool:
    return lock.is_half_merged or lock.with_entries(each.entry for each in wanted) != lock


def _is_lockable(wanted: Wanted) -> bool:
    entry = wanted.entry
    return bool(entry.source) and f"{entry.source}{entry.path}{entry.name}".isprintable()


def _with_unlocked_warning(wanted: Wanted) -> Wanted:
    message = "a lock cannot hold this source's path, so 'update' will not know the skill"
    hint = "Move the source to a plainly named folder on the workspace's drive."
    return wanted.remarked(warning("lock.left-out", message, wanted.release.path, hint=hint))


# PART: Keep the version before an upgrade in the personal store, for `update --rollback`.
# PART:
# PART: .previous/<lock>/before.lock     each skill's entry before its files last changed
# PART: .previous/<lock>/last.lock       the entries that the latest run replaced
# PART: .previous/<lock>/<digest>.zip    upstream's files for each entry of before.lock

VERSION = 1


def release_of(folder: Path, receipt: Receipt, upstream: Mapping[str, bytes]) -> Release | None:
    """An installed skill as it came. `None` unless `upstream` has all that the receipt names."""
    finished = replace(receipt, unfinished={})
    files = {
        name: File(data, reader.permissions_of(folder / name))
        for name, data in upstream.items()
        if finished.covers(name, data)
    }
    if not files or files.keys() != receipt.files.keys():
        return None
    return Release(folder.name, files, receipt.version, receipt.source, variables=receipt.variables)


class Previous:
    """What one lock's skills were before."""

    def __init__(self, workspace: Path | None, places: Places) -> None:
        place = digest(str(workspace).encode(errors="surrogateescape"))[:12]
        self._workspace = workspace
        self._folder = places.home.store / ".previous" / (place if workspace else "personal")

    @property
    def versions(self) -> Lock:
        return read_lock(self._folder / "before.lock", self._workspace)

    @property
    def last_run(self) -> Lock:
        return read_lock(self._folder / "last.lock", self._workspace)

    def keep_files(self, entry: LockEntry, release: Release) -> Change:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            about = [release.version, release.source, release.variables]
            archive.comment = json.dumps({"version": VERSION, "release": about}).encode()
            for name, file in release.files.items():
                member = zipfile.ZipInfo(name)
                member.external_attr = file.mode << 16
                archive.writestr(member, file.data, zipfile.ZIP_DEFLATED)
        return Change.to(self.zip_of(entry), buffer.getvalue())

    def files_of(self, entry: LockEntry) -> Release | None:
        """The release that was kept for this entry, unless it is gone or damaged."""
        path = self.zip_of(entry)
        with suppress(OSError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as archive:
            if about := parse_stored(archive.comment, path, VERSION, lambda d: d["release"]):
                members = archive.infolist()
                files = {m.filename: File(archive.read(m), m.external_attr >> 16) for m in members}
                return Release(entry.name, files, about[0], about[1], variables=about[2])
        return None

    def after(self, done: Sequence[Wanted]) -> tuple[list[Change], list[Change]]:
        """The changes that note the entries that these replace, and those that then tidy up."""
        versions, last = self.versions, self.last_run
        pairs = [(w.entry, replace(old, hosts=w.entry.hosts)) for w in done if (old := w.old)]
        # What was there before an `uninstall` is no earlier version of what comes now.
        for entry in (each.entry for each in done if each.old is None):
            versions, last = (each.without(entry.name, entry.hosts) for each in (versions, last))
        versions = versions.with_entries(old for new, old in pairs if old.digest != new.digest)
        # A new commit that changes some skills does not move the others.
        moved = [old for new, old in pairs if old.digest != new.digest]
        if moved := moved or [old for new, old in pairs if old.revision != new.revision]:
            last = replace(last, entries=()).with_entries(moved)
        needed = set(map(self.zip_of, versions.entries))
        unused = [path for path in reader.glob(self._folder, "*.zip") if path not in needed]
        return [versions.change(), last.change()], [Change.to(path, None) for path in unused]

    def zip_of(self, entry: LockEntry) -> Path:
        return self._folder / f"{entry.digest.removeprefix('sha256:')[:24]}.zip"
