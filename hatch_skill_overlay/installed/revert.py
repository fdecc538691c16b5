"""Take one edit, or all layers, out of a skill. The ledger and its texts stay."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.reader import link_target, read_bytes
from hatch_skill_overlay.document.names import FILES_FOLDER, OVERLAY_FILE
from hatch_skill_overlay.installed.commit import apply_skill, commit_skill, plan_skill, writing
from hatch_skill_overlay.installed.decide import Wish
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.evidence import HandEdits
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.links import FOLDER
from hatch_skill_overlay.installed.overlays import Overlays, find_overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import Record, open_record, read_record
from hatch_skill_overlay.overlay.parse import Overlay


@dataclass(frozen=True)
class Reverted:
    """The result of one `revert` command for one skill."""

    edits: tuple[LedgerEntry, ...]
    plan: SkillPlan | None = None
    """The skill's new plan, or `None` if the skill is no longer installed."""
    overlays: tuple[Path, ...] = ()
    """Overlay files that remain, and that the next `apply` would put in again."""
    moved: Path | None = None
    """The overlay's new path, if it lay in a folder that has become a link again."""
    dismissed: bool = False
    """Whether the id was that of an unsettled change, which now counts as upstream's."""


def find_edit(record: Record, edit_id: str) -> LedgerEntry:
    """Return the row of the edit with this id, or raise if the skill has no such edit."""
    edits = {entry.id: entry for entry in record.ledger.edits}
    if edit_id not in edits:
        name = record.ledger.name
        hint = f"{did_you_mean(edit_id, edits)}To list the edits, run 'skill-overlay log {name}'."
        message = f"'{name}' has no edit '{edit_id}'"
        raise SkillOverlayError(error("edit.not-found", message, hint=hint))
    return edits[edit_id]


def revert_skill(
    skill: InstalledSkill, places: Places, edit_id: str | None, hand_edits: HandEdits
) -> Reverted:
    """Undo one edit, or with no id put the skill back as its installer left it."""
    plain = plan_skill(skill, places, overlays=Overlays())
    if edit_id in {each.id for each in plain.offered}:
        # One that holds the skill up is in its file, and stays there as upstream's.
        choice = HandEdits.TAKE_AS_UPSTREAM if plain.is_blocked else hand_edits
        plan = apply_skill(skill, places, Wish(choice, dismissed=edit_id))
        return Reverted((), plan, dismissed=True)
    if edit_id:
        _edits_to_undo(plain.record or open_record(skill), edit_id)
    elif not (plain.is_yours or plain.links):
        return Reverted((), SkillPlan(skill))
    with writing(places):
        # This first plan copies an overlay that changed, and restores one that an upgrade took.
        before = plan_skill(skill, places, wish=Wish(hand_edits))
        if before.record is None or any(file.live.is_hand_edited for file in before.files):
            before.require_unblocked()
        commit_skill(before, places)
        record = open_record(skill)
        edits = _record_reverts(record, edit_id)
        plan = plan_skill(skill, places, record, overlays=None if edit_id else Overlays())
        plan = replace(commit_skill(plan, places), saved=before.saved)
        if edit_id:
            return Reverted(edits, plan)
        if moved := _move_overlay_out(plan, places):
            commit_skill(plan_skill(skill, places, overlays=Overlays()), places)
    found = find_overlays(skill, places)
    return Reverted(edits, plan, tuple(map(_file_or_folder_of, found.every)), moved)


def revert_all(places: Places, hand_edits: HandEdits) -> list[Reverted]:
    """Put every skill in sight back as its installer left it. One that fails holds up no other."""
    done = []
    for skill in find_installed(places):
        try:
            done.append(revert_skill(skill, places, None, hand_edits))
        except SkillOverlayError as problem:
            blocked = SkillPlan(skill, is_blocked=True, diagnostics=problem.diagnostics)
            done.append(Reverted((), blocked))
    return [each for each in done if each.plan and (each.plan.record or each.plan.is_blocked)]


def revert_record(record: Record, edit_id: str | None, places: Places) -> Reverted:
    """Undo one edit, or all layers, in the record of a skill that is no longer installed."""
    with writing(places):
        record = read_record(record.folder, record.is_shared)
        edits = _record_reverts(record, edit_id)
        commit(Plan.of(record.changes()))
    return Reverted(edits)


def _file_or_folder_of(overlay: Overlay) -> Path:
    """Return the overlay's file, or the folder of its added files if it has only those."""
    return overlay.path if reader.lexists(overlay.path) else overlay.path.with_name(FILES_FOLDER)


def _edits_to_undo(record: Record, edit_id: str | None) -> list[LedgerEntry]:
    """Return the named edit, or all edits. Return none if the named edit is undone already.

    An edit may be named twice, since the run that undid it may have been killed halfway.
    """
    if edit_id in {entry.id for entry in record.ledger.of(Event.REVERT)}:
        return []
    if edit_id == Event.GRANT and record.ledger.of(Event.GRANT):
        return [replace(grant, id=Event.GRANT)] if (grant := record.ledger.grant) else []
    return [find_edit(record, edit_id)] if edit_id else record.ledger.edits


def _record_reverts(record: Record, edit_id: str | None) -> tuple[LedgerEntry, ...]:
    """Add ledger rows that undo one edit, or all if no id is given, and return the undone."""
    edits = _edits_to_undo(record, edit_id)
    for entry in edits:
        row = LedgerEntry(Event.REVERT, entry.id, file=entry.file, what=f"undone: {entry.what}")
        record.add(replace(row, event=Event.GRANT, id="") if entry.event is Event.GRANT else row)
    if not edit_id:
        record.add(LedgerEntry(Event.RESET, what="back to what the installer wrote"))
    return tuple(edits)


def _move_overlay_out(plan: SkillPlan, places: Places) -> Path | None:
    """Move the overlay out of a folder that is to be a link again, and return its new path."""
    skill = plan.skill
    path = skill.folder / OVERLAY_FILE
    is_linked = link_target(skill.folder) or link_target(path)
    if FOLDER not in plan.links or is_linked or not reader.is_file(path):
        return None
    data, record = read_bytes(path), open_record(skill)
    what = "copy kept: its folder is a link again"
    copy = record.keep_copy(LedgerEntry(Event.SAVED, file=OVERLAY_FILE, what=what), data)
    safe = places.home.stored_overlays / skill.overlay_names[0] / OVERLAY_FILE
    is_free = not skill.workspace and (
        not reader.lexists(safe) or reader.bytes_or_none(safe) == data
    )
    moved = [Change.to(safe, data)] if is_free else []
    files = places.lookup_for(skill.workspace).read(path, skill.scope).files if is_free else ()
    moved += (Change.to(safe.with_name(FILES_FOLDER) / f.name, f.data, f.mode) for f in files)
    gone = [*(Change(file.path, file.data, None) for file in files), Change(path, data, None)]
    commit(Plan.of(record.changes(), moved, gone, folder=skill.folder))
    return safe if is_free else record.folder / copy.snapshot
