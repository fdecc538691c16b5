"""Add to a plan what only the world around the skill can tell. None of it changes the plan."""

from __future__ import annotations

from dataclasses import replace

from hatch_skill_overlay.diagnostics import unique
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.edits.replay import Edit
from hatch_skill_overlay.installed import messages
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.own_text import check_own_text
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.stages import Incoming
from hatch_skill_overlay.records.store import Record


def with_advice(plan: SkillPlan, observed: Observed, incoming: Incoming | None) -> SkillPlan:
    """The plan, with what is wrong with the user's own text and with each edit that fails."""
    record, places = plan.record, observed.places
    if record is None or not (plan.edits or plan.overlays.every):
        return plan
    elsewhere = [each for each in plan.edits if _is_on_another_branch(each.edit, record)]
    found = [
        *(() if plan.is_blocked else check_own_text(plan, observed, incoming)),
        *messages.left_in_checkout(plan),
        *messages.of_edits(plan.skill, [e for e in plan.edits if e not in elsewhere], record),
        *(messages.left_behind(plan.skill, each.edit, record) for each in elsewhere),
    ]
    return replace(plan, diagnostics=unique([*plan.diagnostics, *places.without_ignored(found)]))


def _is_on_another_branch(edit: Edit, record: Record) -> bool:
    """Whether only other commits have the edit's texts.

    A cherry-pick brings the rows above the picked ones along, and `git revert` may leave a row.
    """
    if edit.texts or not record.is_shared:
        return False
    path = record.edit_path(edit).relative_to(record.folder).as_posix()
    commits = ask_git(record.folder, "rev-list", "-1", "--all", "--reflog", "--", path)
    return bool(commits) and ask_git(record.folder, "cat-file", "-e", f":./{path}") is None
