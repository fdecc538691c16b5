"""The copies that a record keeps of an overlay's files, and of the overlay for all skills."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document.names import FILES_FOLDER, FOR_ALL, OVERLAY_FILE
from hatch_skill_overlay.document.text import decode
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import Record
from hatch_skill_overlay.overlay.parse import Overlay, OverlayFile, parse_overlay

_DELETED = "taken out of the skill: you deleted it"


def track_for_all(overlay: Overlay | None, record: Record) -> None:
    """Record a copy of the overlay for all skills if it is new, or that it is gone."""
    last, name = record.ledger.overlay_for_all, f"{FOR_ALL}/{OVERLAY_FILE}"
    data = overlay.text.encode() if overlay else None
    if data is not None and not (last and is_copy(record.content_of(last), data)):
        record.keep_copy(LedgerEntry(Event.FOR_ALL, file=name, what="copy kept"), data)
    elif data is None and last:
        record.add(LedgerEntry(Event.FOR_ALL, file=name, what="taken out of the skill"))


def track_files(overlays: Iterable[Overlay], is_for_all: bool, record: Record) -> None:
    """Record a copy of each new file that the overlays add, and each file that is gone."""
    start, known = _name_prefix(is_for_all), record.ledger.files
    files = {start + file.name: file for overlay in overlays for file in overlay.files}
    for name, file in files.items():
        last = known.get(name)
        # Git keeps only the executable bit, so the others may differ from clone to clone.
        is_known = last and not (_mode_in(last) ^ file.mode) & 0o100
        copy = record.content_of(last) if last and is_known else None
        if not (is_copy(copy, file.data) if record.is_shared else copy == file.data):
            entry = LedgerEntry(Event.FILE, file=name, what="copy kept", why=f"mode {file.mode:o}")
            record.keep_copy(entry, file.data)
    for name in (name for name in known if name.startswith(start) and name not in files):
        record.add(LedgerEntry(Event.FILE, file=name, what=_DELETED))


def kept_files(record: Record, folder: Path, is_for_all: bool = False) -> tuple[OverlayFile, ...]:
    """Return the record's copies of an overlay's files, as if the overlay lay in this folder."""
    start = _name_prefix(is_for_all)
    return tuple(
        OverlayFile(inner, folder / FILES_FOLDER / inner, data, _mode_in(entry))
        for name, entry in record.ledger.files.items()
        if (inner := name.removeprefix(start)) != name
        and (data := record.content_of(entry)) is not None
    )


def kept_overlays(skill: InstalledSkill, record: Record) -> Iterator[Overlay]:
    """Yield the overlays that the record lists as being in the skill, the weakest first."""
    for entry in filter(None, (record.ledger.overlay_for_all, record.ledger.overlay)):
        if overlay := kept_overlay(entry, skill, record):
            yield overlay


def kept_overlay(entry: LedgerEntry, skill: InstalledSkill, record: Record) -> Overlay | None:
    """Return the overlay of which this row names a copy, or `None` if the copy is lost."""
    if (data := record.content_of(entry)) is None:
        return None
    is_for_all = entry.event is Event.FOR_ALL
    folder = skill.folder / FOR_ALL if is_for_all else skill.folder
    overlay = parse_overlay(decode(data), skill.scope, folder / OVERLAY_FILE)
    return replace(overlay, files=kept_files(record, folder, is_for_all))


def kept_grant(skill: InstalledSkill, record: Record) -> Overlay | None:
    """Return the overlay that enforces the skill's `X.yaml`. It exists only in the record."""
    if (entry := record.ledger.grant) is None:
        return None
    path = record.folder / entry.snapshot
    if (data := record.content_of(entry)) is None:
        message = f"the copy of the grant of {entry.why} is missing or was changed"
        hint = "Run 'skill-overlay install' with its X.yaml again."
        raise SkillOverlayError(error("store.damaged", message, path, hint=hint))
    return parse_overlay(decode(data), skill.scope, path)


def names_ever_added(record: Record) -> set[str]:
    return {entry.file.partition(f"{FILES_FOLDER}/")[2] for entry in record.ledger.of(Event.FILE)}


def is_copy(copy: bytes | None, data: bytes) -> bool:
    """Return whether the two contents are equal but for their line ends."""
    return copy is not None and copy.splitlines() == data.splitlines()


def _name_prefix(is_for_all: bool) -> str:
    return f"{FOR_ALL}/{FILES_FOLDER}/" if is_for_all else f"{FILES_FOLDER}/"


def _mode_in(entry: LedgerEntry) -> int:
    digits = entry.why.removeprefix("mode ")
    return int(digits, 8) & 0o777 if digits and not digits.strip("01234567") else 0o644
