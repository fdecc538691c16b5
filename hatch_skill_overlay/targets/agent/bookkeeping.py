"""Note in a skill's record what its plan writes, so that a later run knows it as ours."""

from __future__ import annotations

from hatch_skill_overlay.context.installed_skill import Origin
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.side_files import is_markdown
from hatch_skill_overlay.document.text import decode, text_digest
from hatch_skill_overlay.edits import Status
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.live_file import (
    name_in_folder,
    owner_of,
)
from hatch_skill_overlay.targets.agent.skill_plan import SkillPlan


def record_outcome(plan: SkillPlan, record: Record) -> None:
    snapshots = {}
    record.settle_merge()
    for file in plan.files:
        live = file.live
        has_edits = any(result.edit.file == live.name for result in plan.edits)
        # Another branch may still have the edits that this one has reverted.
        is_followed = has_edits or (
            record.is_shared and record.ledger.of(Event.UPSTREAM, live.name)
        )
        if is_followed or live.is_ours or (live.name == SKILL_FILE and record.ledger.has_changes):
            snapshots[live.name] = record.keep_upstream(
                live.name, live.upstream, plan.version
            ).snapshot
        if live.is_merged and file.needs_writing and not live.is_hand_edited:
            # Once the merge is settled, only this tells a run after a kill what the file is.
            record.written.keep(live.name, decode(live.data), live.upstream)
        if file.wanted is not None and live.name != SKILL_FILE:
            record.written.keep(live.name, file.base, live.upstream)
            record.written.keep_time(live.name, None if file.needs_writing else live.written)
        elif file.wanted is not None and plan.merged:
            record.written.keep_stamp(text_digest(plan.merged.text), live.upstream)
        if file.wanted is not None and is_markdown(live.name):
            record.written.keep_unformatted(live.name, decode(file.wanted), live.upstream)
    outcomes = {entry.id: (Status.APPLIED.value, entry.snapshot) for entry in record.ledger.edits}
    outcomes |= {entry.id: (entry.what, entry.snapshot) for entry in record.ledger.of(Event.REPLAY)}
    for result in plan.edits:
        entry, snapshot = result.edit, snapshots.get(result.edit.file, "")
        if outcomes[entry.id] != (result.status.value, snapshot):
            status = result.status.value
            record.add(
                LedgerEntry(Event.REPLAY, entry.id, plan.version, entry.file, status, "", snapshot)
            )
    if plan.skill.origin is Origin.PLUGIN and record.ledger.entries:
        _record_folder(plan, record)


def _record_folder(plan: SkillPlan, record: Record) -> None:
    """Note what a plugin's folder holds, since a rollback may bring us back to it."""
    owner = owner_of(plan.skill)
    if record.written.was_last_in(owner) is None and not (record.is_changed or plan.needs_writing):
        return
    for file in plan.files[1:]:
        for text in ("", file.base):
            record.written.keep(
                name_in_folder(file.live.name, plan.skill), text, file.live.upstream
            )
    # A rollback lasts until its files are written.
    record.written.keep_folder("" if plan.was_rolled_back and plan.needs_writing else owner)
