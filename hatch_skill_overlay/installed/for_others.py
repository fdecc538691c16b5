"""Take a skill's personal layers off before a copy of it goes to other people."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, note
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.comments import (
    APPLY_OWNER_PREFIX,
    Stamp,
    has_personal_mark,
    split_stamp,
)
from hatch_skill_overlay.document.names import FILES_FOLDER, SKILL_FILE, is_skill_file
from hatch_skill_overlay.document.text import searchable, text_or_none
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.evidence import is_our_stamp, is_owner
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Receipt, read_receipt
from hatch_skill_overlay.installed.store import (
    Record,
    content_id,
    open_record,
    read_record,
    record_folders,
)
from hatch_skill_overlay.project.contents import without_personal_blocks
from hatch_skill_overlay.project.personal import personal_mark_error


def without_personal_layers(
    path: Path, files: Mapping[str, bytes], places: Places
) -> tuple[dict[str, bytes], tuple[Diagnostic, ...]]:
    """Return a skill's files as other people may have them, and a note if that changed any.

    `path` is the skill's `SKILL.md`. It may be a personal skill, a copy of one, or any other skill.
    Raises if the skill has personal layers and upstream's text is not known.
    """
    main = _main_file(path)
    # A skill's other Markdown file may be named as if it were a skill of its own.
    inner = SKILL_FILE if main == path else path.relative_to(main.parent).as_posix()
    text = searchable(files[SKILL_FILE] if main == path else reader.bytes_or_empty(main))
    stamp = split_stamp(text, APPLY_OWNER_PREFIX)[1]
    records = _personal_records(main, stamp, places)
    receipt = read_receipt(main.parent) if records else None
    shared = {}
    for key, data in files.items():
        name = inner if key == SKILL_FILE else key
        is_added = any(_was_added(name, data, record, receipt) for record in records)
        if is_added and key != SKILL_FILE:
            continue
        upstream = _upstream_content(name, data, stamp, records, receipt) if records else data
        if is_added or upstream is None:
            raise SkillOverlayError(_unknown_upstream_error(name, path))
        shared[key] = without_built_in_text(key, upstream, path)
    if shared == files:
        return shared, ()
    message = "your personal changes are left out, because other people may get this copy"
    return shared, (note("publish.personal", message, path),)


def without_built_in_text(name: str, data: bytes, path: Path) -> bytes:
    """Return the file without personal text that a build put into it, or raise if that fails.

    It fails for the values of personal variables, which no comments enclose.
    """
    text = text_or_none(data) or ""
    if name == SKILL_FILE and has_personal_mark(text):
        raise SkillOverlayError(personal_mark_error(path))
    shared = without_personal_blocks(text, name)
    return data if shared == text else shared.encode()


def require_shareable_edits(record: Record) -> None:
    """Raise if the edits' stored texts may hold personal variables, in any of the skill's files.

    Such variables leave a mark in `SKILL.md`, and so in its snapshots.
    """
    for entry in record.ledger.of(Event.UPSTREAM, SKILL_FILE) if record.ledger.edits else ():
        without_built_in_text(SKILL_FILE, record.content_of(entry) or b"", record.path)


def _main_file(path: Path) -> Path:
    """Return the `SKILL.md` of the skill that this file belongs to, or else the file itself."""
    if path.suffix.lower() != ".md" or is_skill_file(path.name):
        return path
    return next(filter(reader.is_file, (folder / SKILL_FILE for folder in path.parents)), path)


def _personal_records(path: Path, stamp: Stamp | None, places: Places) -> list[Record]:
    """Return the records of the personal skill that this is or was copied from.

    That skill may be gone by now, and then only a record that knows the stamp is left.
    """
    folder = real_path(path.parent)
    skills = find_installed(places, None if stamp else {path.parent.name, folder.name})
    here = [skill for skill in skills if real_path(skill.folder) == folder and not skill.checkout]
    stamped = [skill for skill in skills if stamp and is_owner(stamp, skill)]
    owner = next((skill for skill in (*stamped, *here) if not skill.workspace), None)
    records = [open_record(owner)] if owner else []
    # A workspace's skill may have the very same changes as a personal one, and they are the team's.
    if stamp and (owner or not any(is_our_stamp(stamp, s, open_record(s)) for s in here)):
        stores = (places.home.store, places.home.workbuddy_store)
        every = (read_record(each, False) for store in stores for each in record_folders(store))
        records += (record for record in every if record.written.knows_stamp(stamp.output))
    return records


def _was_added(name: str, data: bytes, record: Record, receipt: Receipt | None) -> bool:
    """Return whether an overlay added this file, even if it was changed by hand afterwards."""
    if receipt and name in receipt.files:
        return False
    kept = (e for key, e in record.ledger.files.items() if key.endswith(f"{FILES_FOLDER}/{name}"))
    contents = (data, *(record.content_of(entry) or b"" for entry in kept))
    return any(record.written.has_added(name, each) for each in contents)


def _upstream_content(
    name: str, data: bytes, stamp: Stamp | None, records: Sequence[Record], receipt: Receipt | None
) -> bytes | None:
    """Return the file as its installer wrote it, or `None` if no snapshot has that."""
    known = [entry.id for record in records for entry in record.ledger.of(Event.UPSTREAM, name)]

    def snapshots(*ids: str) -> list[bytes]:
        found = (record.snapshot(name, each) for each in ids for record in records)
        return [each for each in found if each is not None]

    text = searchable(data)
    if receipt and name in receipt.files:
        found = [each for each in (data, *snapshots(*known)) if receipt.covers(name, each)]
        if found or not (stamp and name == SKILL_FILE):
            return next(iter(found), None)
    if stamp and name == SKILL_FILE:
        ids = [stamp.base]
    else:
        ids = [each for r in records if (each := r.written.upstream_behind(name, text))]
    # While the stamp is there no installer came, so a file of ours was changed further by hand.
    is_edited = stamp and known
    if not ids and (not is_edited or content_id(data) in known):
        return data
    return next(iter(snapshots(*(ids or known[-1:]))), None)


def _unknown_upstream_error(name: str, path: Path) -> Diagnostic:
    message = f"your personal changes cannot be left out without the author's original {name}"
    hint = "Get a fresh copy of the skill from its author, and build from that copy."
    return error("publish.personal", message, path, hint=hint)
