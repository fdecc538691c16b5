"""Take a skill's personal layers off before a copy of it goes to other people."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, note
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.comments import has_personal_mark
from hatch_skill_overlay.document.names import OWN_FILES, SKILL_FILE
from hatch_skill_overlay.document.stamp import APPLIED, Stamp, split_stamp
from hatch_skill_overlay.document.text import decode, text_in
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.receipt import Receipt, read_receipt
from hatch_skill_overlay.records.store import (
    Record,
    open_record,
    read_record,
    record_folders,
    store_for,
)
from hatch_skill_overlay.records.written import content_id
from hatch_skill_overlay.sources.installed.discover import find_installed
from hatch_skill_overlay.sources.installed.live_file import is_owner
from hatch_skill_overlay.sources.personal.marks import marked_error, without_personal_blocks


def without_personal_layers(
    path: Path, files: Mapping[str, bytes], places: Places
) -> tuple[dict[str, bytes], tuple[Diagnostic, ...]]:
    """Return a skill's files as other people may have them, and a note if that changed any.

    `path` is the skill's `SKILL.md`. It may be a personal skill, a copy of one, or any other skill.
    Raises if the skill has personal layers and upstream's text is not known.
    """
    stamp = split_stamp(decode(files[SKILL_FILE], errors="replace"), APPLIED)[1]
    owners = _personal_skills(path, stamp, places)
    records = [*map(open_record, owners), *_records_with_stamp(stamp, places.home)]
    receipt = read_receipt(path.parent) if records else None
    if records:
        require_no_variables(records[0], receipt or next(iter(owners), None), path)
    shared = {}
    for name, data in files.items():
        if not any(_was_added(name, data, record, receipt) for record in records):
            upstream = _upstream(name, data, stamp, records, receipt) if records else data
            if upstream is None:
                raise SkillOverlayError(_unknown_upstream(name, path))
            shared[name] = without_built_in_text(name, upstream, path)
    if shared == files:
        return shared, ()
    message = "your personal changes to this skill are left out, since other people get the result"
    return shared, (note("publish.personal", message, path),)


def without_built_in_text(name: str, data: bytes, path: Path) -> bytes:
    """Return the file without personal text that a build put into it, or raise if that fails."""
    text = text_in(data) or ""
    if name == SKILL_FILE and has_personal_mark(text):
        raise SkillOverlayError(marked_error(path))
    shared = without_personal_blocks(text, name)
    return data if shared == text else shared.encode()


def require_no_variables(
    record: Record, installed: InstalledSkill | Receipt | None, path: Path
) -> None:
    """Raise if the skill was rendered with personal variables, since its snapshots hold them too.

    For a skill that is no longer installed, the overlays that its record has kept tell.
    """
    if record.is_shared:
        return
    if installed.variables if installed else _had_variables(record):
        message = "this skill was rendered with your personal variables, which others would get"
        hint = "Install it from its source with '--scope workspace', and start from that copy."
        raise SkillOverlayError(error("publish.personal", message, path, hint=hint))


def _had_variables(record: Record) -> bool:
    entries = (*record.ledger.of(Event.OVERLAY), *record.ledger.of(Event.FOR_ALL))
    texts = (decode(record.content_of(each) or b"", errors="replace") for each in entries)
    return any(parse_overlay(text, Layer.PERSONAL, record.path).header.variables for text in texts)


def _personal_skills(path: Path, stamp: Stamp | None, places: Places) -> list[InstalledSkill]:
    """Return the personal skills that lie at this path, or that the stamp was written for."""
    folder = real_path(path.parent)
    return [
        skill
        for skill in find_installed(places, None if stamp else {path.parent.name, folder.name})
        if not (skill.workspace or skill.checkout)
        and (real_path(skill.folder) == folder or (stamp and is_owner(stamp, skill)))
    ]


def _records_with_stamp(stamp: Stamp | None, home: Home) -> list[Record]:
    """Return the personal records that know the stamp. Their skills may be gone by now."""
    if stamp is None:
        return []
    stores = (home.store, store_for(home, None, ".workbuddy/skills"))
    records = (read_record(folder, False) for each in stores for folder in record_folders(each))
    return [record for record in records if record.written.knows_stamp(stamp.output)]


def _was_added(name: str, data: bytes, record: Record, receipt: Receipt | None) -> bool:
    """Return whether an overlay added this file, even if it was changed by hand afterwards."""
    if receipt and name in receipt.files:
        return False
    kept = (e for key, e in record.ledger.files.items() if key.endswith(f"{OWN_FILES}/{name}"))
    contents = (data, *(record.content_of(entry) or b"" for entry in kept))
    return any(record.written.has_added(name, each) for each in contents)


def _upstream(
    name: str, data: bytes, stamp: Stamp | None, records: Sequence[Record], receipt: Receipt | None
) -> bytes | None:
    """Return the file as its installer wrote it, or `None` if no snapshot has that."""
    known = [entry.id for record in records for entry in record.ledger.of(Event.UPSTREAM, name)]

    def snapshots(*ids: str) -> list[bytes]:
        found = (record.snapshot(name, each) for each in ids for record in records)
        return [each for each in found if each is not None]

    text = decode(data, errors="replace")
    if receipt and name in receipt.files:
        found = [each for each in (data, *snapshots(*known)) if receipt.covers(name, each)]
        if found or not (stamp and name == SKILL_FILE):
            return next(iter(found), None)
    if stamp and name == SKILL_FILE:
        ids = [stamp.base]
    else:
        ids = [each for r in records if (each := r.written.upstream_behind(name, text))]
    # While the stamp is there no installer came, so an edited file was changed further by hand.
    is_edited = stamp and any(record.ledger.of(Event.EDIT, name) for record in records)
    if not ids and (not is_edited or content_id(data) in known):
        return data
    return next(iter(snapshots(*(ids or known[-1:]))), None)


def _unknown_upstream(name: str, path: Path) -> Diagnostic:
    message = f"{name} has personal changes, and your store does not have upstream's text of it"
    hint = "Other people would get those changes. Start from the skill as its author gave it."
    return error("publish.personal", message, path, hint=hint)
