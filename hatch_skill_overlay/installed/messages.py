"""The diagnostics about an installed skill, each with the command that settles it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, error, note, short_path, warning
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import count, decode, split_lines
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import Edit, EditResult
from hatch_skill_overlay.installed.by_hand import sides_of
from hatch_skill_overlay.installed.evidence import LiveFile
from hatch_skill_overlay.installed.ledger import BY_HAND, LedgerEntry
from hatch_skill_overlay.installed.links import target_of
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import Record


def hand_edit(skill: InstalledSkill, live: LiveFile) -> Diagnostic:
    """Return the error for a file that was changed by somebody unknown, or has a git conflict."""
    name = skill.shell_name
    if sides_of(text := decode(live.data), live.upstream_text)[1:]:
        lines = enumerate(split_lines(text), 1)
        line = next(number for number, each in lines if each.startswith("<" * 7))
        message = "git left a conflict here, so the skill is left as it is"
        hint = f"Resolve it, then run: skill-overlay apply {name}"
        return error("installed.edited", message, live.path, line, hint)
    hint = (
        f"If the change is yours, run: skill-overlay edit {name} --capture\n  "
        f"If an installer made it, run: skill-overlay apply {name} --upgraded\n  "
        f"To undo it and keep a copy, run: skill-overlay apply {name} --force"
    )
    message = "the skill was not updated, because it is unclear who changed this file"
    return error("installed.edited", message, live.path, hint=hint)


def adopted(plan: SkillPlan) -> Iterator[Diagnostic]:
    """Yield a note for the adopted changes by hand, which says how to undo them."""
    name, folder = plan.skill.shell_name, plan.skill.folder
    if edits := [each for each in plan.adopted if each.why == BY_HAND]:
        message = f"your manual change counts as edit {', '.join(each.id for each in edits)}"
        hint = (
            "To undo the change, run: "
            f"skill-overlay revert {name} {edits[0].id if len(edits) == 1 else 'ID'}\n  "
            f'To give a reason for it, run: skill-overlay edit {name} --capture --why "..."'
        )
        yield note("edit.adopted", message, plan.skill.path_of(edits[0].file), hint)
    for path in plan.adopted_into:
        message = f"your manual change goes into the file {short_path(path, folder.parents[2])}"
        yield note("edit.adopted", message, folder, "To undo the change, edit or delete that file.")


def unsettled(plan: SkillPlan, has_record: bool) -> Iterator[Diagnostic]:
    """Yield a diagnostic for the changes of unknown origin. With no record it is only a note."""
    is_waiting = any(file.live.is_hand_edited for file in plan.files)
    if is_waiting or not (plan.has_unsettled_news or (has_record and plan.unsettled)):
        return
    name = plan.skill.shell_name
    message = f"the tool cannot tell who made {count(len(plan.unsettled), 'change')} to this skill"
    hint = (
        f"To see what changed, run: skill-overlay diff {name}\n"
        f"  If you changed it, run: skill-overlay edit {name} --capture\n"
        f"  If the author did, run: skill-overlay apply {name} --upgraded"
    )
    if has_record:
        yield warning("installed.unsettled", message, plan.skill.folder, hint=hint)
    else:
        yield note("installed.unsettled", message, plan.skill.folder, hint)


def changed_meanwhile(path: Path) -> Diagnostic:
    """Return the error for a file that another program wrote while we did."""
    message = "another program changed the skill while your changes were being applied"
    hint = "Wait for the installer to finish, then run 'skill-overlay apply'."
    return error("installed.unverified", message, path, hint=hint)


def composed_anew(live: LiveFile, version: str, copy: Path, record: Record) -> Diagnostic:
    """Return the note that a file which git had merged was made anew."""
    message = f"after a git merge, this file was rebuilt from version {version} and your edits"
    hint = f"The file that git made is saved as {short_path(copy, record.folder.parent.parent)}"
    return note("installed.merged", message, live.path, hint)


def left_behind(skill: InstalledSkill, edit: Edit, record: Record) -> Diagnostic:
    """Return the warning for an edit whose row a cherry-pick brought without its texts."""
    message = f"edit {edit.id} ({edit.why}) is skipped, because it was committed on another branch"
    command = f"skill-overlay revert {skill.shell_name} {edit.id}"
    hint = f"To get the edit, merge that branch. To drop the edit, run: {command}"
    return warning("edit.left-behind", message, record.path, hint=hint)


def set_back(live: LiveFile, entry: LedgerEntry, record: Record) -> Diagnostic:
    """Return the warning that git has left a file on an older upstream than the ledger has."""
    message = f"git put back an older version of this file, in place of {entry.version}"
    snapshot = short_path(record.folder / entry.snapshot, record.folder.parent.parent)
    hint = f"Upgrade the skill again, or copy {snapshot} over this file. Then run 'apply'."
    return warning("installed.set-back", message, live.path, hint=hint)


def left_in_checkout(plan: SkillPlan) -> Iterator[Diagnostic]:
    """Warn if a checkout still has text that we once wrote into it."""
    if plan.skill.checkout and plan.files[0].live.stamp:
        message = (
            "this file still has your changes written into it, although a hook now delivers them"
        )
        hint = "Restore the file as its author gave it, for example with 'git restore'."
        yield warning("installed.checkout-written", message, plan.skill.file, hint=hint)


def lost_source(plan: SkillPlan, observed: Observed) -> Diagnostic | None:
    """Warn if the file is gone to which the installer's link led. Our real file hides that."""
    skill, name = plan.skill, plan.skill.file.name
    if name not in plan.links or observed.files[SKILL_FILE].behind is not None:
        return None
    message = f"the author has removed or renamed '{skill.name}', but your copy stays installed"
    hint = "To remove your copy, delete the skill's folder. Your edits will still be saved."
    target = absolute_path(target_of(skill.folder, name, plan.links))
    return warning("installed.missing", message, target, hint=hint)


def lost_history(skill: InstalledSkill) -> Diagnostic:
    """Return the warning that the store has lost the skill's history."""
    message = "the record of your edits is lost, so the next upgrade will erase them"
    hint = "To record them again, run 'edit NAME --capture --base ORIGINAL_FILE'."
    return warning("store.gap", message, skill.file, hint=hint)


def failed_edit(skill: InstalledSkill, result: EditResult, record: Record) -> Diagnostic:
    """Return the error for an edit that did not go in, with the commands that settle it."""
    edit, place, what = result.edit, result.place, f"edit {result.edit.id} ({result.edit.why})"
    redo = f"skill-overlay edit {skill.shell_name} --redo {edit.id}"
    ways_out = f"{redo}\n  To drop the edit, run: skill-overlay revert {skill.shell_name} {edit.id}"
    path, line = skill.path_of(edit.file), place.line if place else None
    hint = f"To rewrite it yourself, run: {ways_out}"
    if edit.texts is None:
        message = f"the saved text is missing for {what}"
        return error("store.damaged", message, record.edit_path(edit), hint=hint)
    if result.proposal:
        message = f"the author changed the text around your {what}, so you need to confirm it"
        hint = (
            "To accept the proposed text, run: "
            f"{redo} --mine\n  To rewrite it yourself, run: {ways_out}"
        )
        return error("edit.conflict", message, path, line, hint)
    if place is None:
        return error(
            "edit.stale",
            f"your {what} no longer fits, because the author removed the text",
            path,
            hint=hint,
        )

    message = f"the author changed the same words as your {what}"
    if place.file not in (None, edit.file):
        message = (
            f"your {what} is not applied, as the author moved its passage here from {edit.file}"
        )
    elif all(each.is_word_for_word for each in result.clashes):
        message = f"the author moved the text of your {what}, or changed the block around it"
    path = skill.path_of(place.file or edit.file)
    hint = f"To keep your words, run: {redo} --mine\n  To rewrite it yourself, run: {ways_out}"
    if result.status is Status.STALE:
        return error("edit.stale", message, path, line, hint)
    return error("edit.conflict", message, path, line, hint)
