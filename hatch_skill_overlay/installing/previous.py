"""Keep the version before an upgrade in the personal store, for `update --rollback`.

.previous/<lock>/before.lock     each skill's entry before its files last changed
.previous/<lock>/last.lock       the entries that the latest run replaced
.previous/<lock>/<digest>.zip    upstream's files for each entry of before.lock
"""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.plan import Change
from hatch_skill_overlay.disk.versions import parse_stored
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.installing.wanted import Wanted
from hatch_skill_overlay.records.lockfile import Lock, LockEntry, read_lock
from hatch_skill_overlay.records.receipt import Receipt
from hatch_skill_overlay.sources.release import File, Release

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
