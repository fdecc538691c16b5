"""Diffs of an installed skill: what you changed, and what the last upgrade did."""

from __future__ import annotations

from collections.abc import Iterator

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, to_lf, unified_diff
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record


def your_changes(plan: SkillPlan) -> Iterator[str]:
    """A diff for each file, from upstream to the planned file or to the hand-edited live one."""
    for file in plan.files:
        live, yours = file.live, file.finished
        if live.is_hand_edited:
            yours = live.text
        elif live.name == SKILL_FILE and plan.merged:
            yours = plan.merged.text
        yield _diff(live.upstream_text, yours, f"upstream/{live.name}", f"yours/{live.name}")


def failed_edits(plan: SkillPlan) -> Iterator[str]:
    """A diff of each edit that does not apply, as it was made."""
    for edit in (each.edit for each in plan.edits if each.text is None):
        if edit.texts:
            yield _diff(*edit.texts, f"before/{edit.file}", f"failed-{edit.id}/{edit.file}")


def unsettled_changes(plan: SkillPlan) -> Iterator[str]:
    """A diff for each change whose origin is unknown, with its id and its date."""
    for change in plan.offered:
        before, after = decode(change.before or b""), decode(change.after)
        name = f"unsettled-{change.id}/{change.file}"
        yield _diff(before, after, f"before/{change.file}", f"{name}\t{change.date}")


def edits_alone(record: Record) -> Iterator[str]:
    """A diff of each edit as it was made, for a skill that is no longer installed."""
    for entry in record.ledger.edits:
        if texts := record.texts_of(entry):
            yield _diff(*texts, f"upstream/{entry.file}", f"{entry.id}/{entry.file}")


def last_upgrade(record: Record) -> Iterator[str]:
    """A diff for each file that we keep snapshots of, from its last other content to the newest."""
    snapshots = record.ledger.of(Event.UPSTREAM)
    for name in dict.fromkeys(entry.file for entry in snapshots):
        texts = (
            (entry, to_lf(decode(data)))
            for entry in reversed(snapshots)
            if entry.file == name and (data := record.content_of(entry)) is not None
        )
        if newest := next(texts, None):
            new, new_text = newest
            for old, old_text in texts:
                # A new version that left this file as it was did not change it.
                if old_text != new_text or old.version != new.version:
                    yield _diff(
                        old_text, new_text, f"{old.version}/{name}", f"{new.version}/{name}"
                    )
                    break


def _diff(old: str, new: str, old_name: str, new_name: str) -> str:
    return unified_diff(to_lf(old), to_lf(new), old_name, new_name)
