"""Take a skill's edits and overlays to another skill, as after a rename.

The new skill gets everything before the old one gives anything up, so a kill loses nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, note, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.plan import Change, Plan
from hatch_skill_overlay.document.names import OWN_FILES, unknown_skill
from hatch_skill_overlay.installed.adoption import unused_id, without_personal_text
from hatch_skill_overlay.installed.checkouts import in_checkout
from hatch_skill_overlay.installed.commit import commit_skill, plan_skill, writing
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.for_others import require_shareable_edits
from hatch_skill_overlay.installed.former_skills import (
    MOVED_TO,
    former_skill,
    orphaned_records_named,
    qualified_name_of,
)
from hatch_skill_overlay.installed.move_overlays import (
    OverlayMove,
    overlays_of,
    plan_overlay_moves,
    with_moved,
)
from hatch_skill_overlay.installed.names import matching, resolve
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.overlay.layers import BOTH
from hatch_skill_overlay.records.ledger import Event, Ledger, LedgerEntry
from hatch_skill_overlay.records.store import Record


@dataclass(frozen=True)
class Move:
    old: InstalledSkill
    """It may be installed no longer."""
    old_record: Record
    """With the rows that give its changes up."""
    edits: tuple[LedgerEntry, ...]
    """As the new skill's ledger has them."""
    overlays: tuple[OverlayMove, ...]
    plan: SkillPlan
    """The new skill, with what it takes over."""
    record: Record
    """The new skill's, with the edits."""
    warnings: tuple[Diagnostic, ...]

    @property
    def is_old_installed(self) -> bool:
        return reader.is_file(self.old.file)


def move_changes(
    old_name: str, new_name: str, places: Places, dry_run: bool, share_edits: bool
) -> Move:
    """Move the edits and overlays, and apply them."""
    move = _plan_move(old_name, new_name, places, share_edits)
    if dry_run:
        return move
    with writing(places):
        move = _plan_move(old_name, new_name, places, share_edits)
        commit(Plan.of(_arrivals(move.overlays)))
        plan = commit_skill(plan_skill(move.plan.skill, places, move.record), places)
        _give_up(move, places)
    return replace(move, plan=plan)


def _plan_move(old_name: str, new_name: str, places: Places, share_edits: bool) -> Move:
    installed = find_installed(places, named=[old_name, new_name])
    new = resolve(new_name, installed)
    if new.checkout and not new.is_hooked:
        raise SkillOverlayError(in_checkout(new))
    old, old_record = _find_old(old_name, new, installed, places)
    if old_record.ledger.edits and new.workspace and not old_record.is_shared:
        require_shareable_edits(old_record)
        if not share_edits:
            message = "your personal edits would go into a workspace's skill, which gets committed"
            hint = "To give them to the team, add --share-edits. Nothing was moved."
            raise SkillOverlayError(error("move.refused", message, new.file, hint=hint))
    before = plan_skill(new, places, named=[each.file for each in old_record.ledger.edits])
    record = _writable_record(before)
    edits = tuple(_take_edit(each, old_record, before, record) for each in old_record.ledger.edits)
    others = [skill for skill in installed if skill not in (old, new)]
    overlays = tuple(plan_overlay_moves(old, old_record, before, others, places))
    plan = plan_skill(new, places, record, overlays=with_moved(before, overlays, places))
    _writable_record(plan)
    warnings = tuple(_warnings(old, old_record, new))
    return Move(old, _emptied(old_record, new), edits, overlays, plan, record, warnings)


def _find_old(
    name: str, new: InstalledSkill, installed: Sequence[InstalledSkill], places: Places
) -> tuple[InstalledSkill, Record]:
    """The skill to move from, with its record. One that is gone comes before a mere namesake."""
    # After a rename such as `qa` to `gstack-qa`, the old name leads to the new skill too.
    others = [skill for skill in installed if skill != new]
    found, gone = matching(name, others), orphaned_records_named(name, places, installed)
    exact = [skill.qualified_name for skill in found if name in (skill.name, skill.qualified_name)]
    changed = [qualified_name_of(record) for record in gone if record.ledger.has_changes]
    if changed and len(choices := [*changed, *exact]) > 1:
        message, hint = (
            f"{len(choices)} skills go by '{name}'",
            f"Name one of them: {', '.join(choices)}",
        )
        raise SkillOverlayError(error("skill.ambiguous", message, hint=hint))
    if gone and not exact:
        return former_skill(gone[0], installed), gone[0]
    if found:
        skill = resolve(name, others)
        return skill, _writable_record(plan_skill(skill, places))
    if matching(name, [new]):
        message = f"'{name}' and '{new.name}' are the same skill"
        raise SkillOverlayError(error("move.refused", message, hint="Give the old name first."))
    # An overlay that no `apply` has seen has no ledger.
    record = Record(places.home.store / "_none", Ledger(name, name))
    skill = former_skill(record, installed)
    if not any(overlays_of(skill, record, places)):
        raise SkillOverlayError(unknown_skill(name, {skill.name for skill in installed}))
    return skill, record


def _writable_record(plan: SkillPlan) -> Record:
    """A copy of the plan's record. Raises if the skill waits for a decision."""
    if plan.record is None:
        raise SkillOverlayError(*(replace(each, severity="error") for each in plan.diagnostics))
    if plan.is_blocked:
        raise SkillOverlayError(*(each for each in plan.diagnostics if each.is_error))
    return plan.record.copy()


def _take_edit(entry: LedgerEntry, old: Record, new: SkillPlan, record: Record) -> LedgerEntry:
    """Add the edit to the new skill's record, unless a run that was stopped has done so."""
    texts = old.texts_of(entry)
    if texts is None:
        message = f"the store has lost the text of edit {entry.id} ({entry.why})"
        hint = f"Drop it first: skill-overlay revert {old.ledger.name} {entry.id}"
        raise SkillOverlayError(error("store.damaged", message, old.path, hint=hint))
    entry = replace(entry, id=unused_id(entry.id, record))
    if entry.id in {each.id for each in record.ledger.edits}:
        return entry
    live = next((file.live for file in new.files if file.live.name == entry.file), None)
    # With the new skill's snapshot, the edit would pass for one that was made on its text.
    made_on = without_personal_text(old.read(entry.snapshot) or b"", new.skill) if live else b""
    snapshot = record.keep_upstream(entry.file, made_on, entry.version).snapshot if made_on else ""
    before, after = (without_personal_text(text.encode(), new.skill).decode() for text in texts)
    what = f"{entry.what}, moved from {old.ledger.name}"
    moved = LedgerEntry(Event.EDIT, entry.id, new.version, entry.file, what, entry.why, snapshot)
    return record.keep_edit(moved, before, after)


def _arrivals(overlays: Sequence[OverlayMove]) -> list[Change]:
    files = [
        Change.to(each.target.with_name(OWN_FILES) / file.name, file.data, file.mode)
        for each in overlays
        for file in each.files
    ]
    texts = {each.target: each.data for each in overlays}
    return [*files, *(Change.to(path, data) for path, data in texts.items())]


def _emptied(record: Record, new: InstalledSkill) -> Record:
    """A copy of the old skill's record in which nothing of yours counts any more."""
    emptied, what = record.copy(), MOVED_TO + new.name
    for entry in record.ledger.edits:
        emptied.add(LedgerEntry(Event.REVERT, entry.id, file=entry.file, what=what))
    if record.ledger.has_changes:
        emptied.add(LedgerEntry(Event.RESET, what=what))
    return emptied


def _give_up(move: Move, places: Places) -> None:
    """Remove the old overlays with the folders that they leave empty, then the old edits."""
    lookup, names = places.lookup_for(move.old.workspace), move.old.overlay_names
    paths = [path for layer in sorted(BOTH) for path in lookup.candidates(layer, names, None)]
    # A run that was stopped may have left such a folder.
    empty = [p for p in paths if reader.is_dir(p.parent) and not reader.names_in(p.parent)]
    for each in (each for each in move.overlays if not each.stays):
        commit(Plan.of((Change.to(f.path, None) for f in each.files), folder=each.source.parent))
    for path in (*empty, *(each.source for each in move.overlays if not each.stays)):
        commit(Plan.of([Change.to(path, None)], folder=path.parent.parent))
    if move.is_old_installed:
        commit_skill(plan_skill(move.old, places, move.old_record), places)
    else:
        commit(Plan.of(move.old_record.changes()))


def _warnings(old: InstalledSkill, record: Record, new: InstalledSkill) -> Iterator[Diagnostic]:
    if grant := record.ledger.grant:
        message = f"the grant of {grant.why} is not moved, so '{new.name}' is not bounded"
        hint = f"Run 'skill-overlay wrap {new.name_to_type}', and install its X.yaml."
        yield warning("move.unbounded", message, new.file, hint=hint)
    if record.ledger.pointers and not old.workspace:
        message = f"an overlay for '{old.name}' in any other workspace is not moved"
        hint = "Run the same command in each workspace that has one."
        yield note("move.elsewhere", message, hint=hint)
