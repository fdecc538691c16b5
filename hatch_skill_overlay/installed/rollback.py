"""When `install` or `update` returns to a version, give it the edits that it had."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import Diagnostic, note
from hatch_skill_overlay.document.text import decode
from hatch_skill_overlay.edits import Status
from hatch_skill_overlay.edits.replay import replay
from hatch_skill_overlay.installed.adoption import unused_id
from hatch_skill_overlay.installed.stages import Incoming
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.records.written import content_id

_SET_ASIDE = "set aside: it was made for another version"


def restore_edits(
    record: Record, incoming: Incoming, skill: InstalledSkill
) -> Iterator[Diagnostic]:
    """Bring back each edit that applied to this version, and that ended only because another came.

    The edits that took their place do not fit this version, so they are set aside. They return in
    the same way with the version that they were made for.
    """
    ledger = record.ledger
    for name in dict.fromkeys(entry.file for entry in ledger.of(Event.EDIT)):
        if (file := incoming.release.files.get(name)) is None:
            continue
        own = {e.snapshot for e in ledger.of(Event.UPSTREAM, name) if e.id == content_id(file.data)}
        rows = [
            e for e in ledger.entries if e.file == name and e.event in (Event.EDIT, Event.REPLAY)
        ]
        had = {e.id for e in rows if e.snapshot in own and not _has_failed(e)}
        last = {entry.id: entry for entry in rows}
        ends = {entry.id: entry.what for entry in ledger.of(Event.REVERT, name)}
        restored = [
            _restore(entry, record)
            for entry in {e.id: e for e in ledger.of(Event.EDIT, name)}.values()
            if entry.id in had & ends.keys()
            if _has_failed(last[entry.id]) or ends[entry.id] == _SET_ASIDE
        ]
        if not (any(restored) or incoming.is_rollback):
            continue
        for result in replay(record.edits_of(name), without_our_marks(decode(file.data)))[1]:
            edit = result.edit
            if result.status is not Status.APPLIED and edit.texts:
                record.add(LedgerEntry(Event.REVERT, edit.id, file=name, what=_SET_ASIDE))
                message = (
                    f"edit {edit.id} ({edit.why}) does not fit this version, so it is set aside"
                )
                hint = "It returns with the version that it was made for."
                yield note("edit.set-aside", message, skill.path_of(name), hint)


def _has_failed(entry: LedgerEntry) -> bool:
    return entry.event is Event.REPLAY and entry.what != Status.APPLIED


def _restore(entry: LedgerEntry, record: Record) -> bool:
    """Record the edit again under a new id, unless a later edit has its very texts."""
    texts, edits = record.texts_of(entry), record.ledger.of(Event.EDIT, entry.file)
    if texts is None or any(record.texts_of(e) == texts for e in edits[edits.index(entry) + 1 :]):
        return False
    again = LedgerEntry(Event.EDIT, unused_id(entry.id, record), *astuple(entry)[2:7])
    record.keep_edit(again, *texts)
    return True
