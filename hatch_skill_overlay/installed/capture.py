"""Adopt changes that were made by hand, for `edit --capture` and `init`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.installed.adoption import Capture
from hatch_skill_overlay.installed.checkouts import checkout_error
from hatch_skill_overlay.installed.commit import apply_skill, commit_skill, plan_skill
from hatch_skill_overlay.installed.decide import Wish
from hatch_skill_overlay.installed.edit import Edited
from hatch_skill_overlay.installed.evidence import HandEdits
from hatch_skill_overlay.installed.ledger import BY_HAND
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.survey import Survey, survey_with

FindOriginals = Callable[[InstalledSkill], Mapping[str, bytes] | None]
"""A function that returns a skill's files as its source has them, if they can be fetched."""


def capture_edit(
    skill: InstalledSkill,
    places: Places,
    capture: Capture,
    find_originals: FindOriginals,
    base: Path | None,
) -> Edited:
    """Record one skill's changes by hand. `base` is the changed file as it was installed."""
    file = capture.file or SKILL_FILE
    if base:
        originals: Mapping[str, bytes] | None = {file: read_bytes(base)}
        capture = capture._replace(file=file)
    else:
        originals = find_originals(skill)

    def plan_from(asked: Capture, files: Mapping[str, bytes] | None) -> SkillPlan:
        named = [asked.file] if asked.file else []
        return plan_skill(skill, places, wish=Wish(capture=asked, originals=files), named=named)

    def checked_plan() -> SkillPlan:
        plan = plan_from(capture, originals)
        if not (plan.has_adopted or originals) and (committed := _committed_content(skill, file)):
            plan = plan_from(capture._replace(file=file), {file: committed})
        plan.require_record()
        # A hook may have been faster.
        is_kept = not capture.change and any(each.edit.why == BY_HAND for each in plan.edits)
        if not (plan.has_adopted or plan.needs_writing or is_kept):
            raise SkillOverlayError(_nothing_to_capture_error(plan, capture, bool(originals)))
        if plan.beyond_grant:
            raise SkillOverlayError(*plan.beyond_grant)
        return plan

    plan = commit_skill(checked_plan(), places, checked_plan)
    record = plan.require_record()
    # A run that was stopped may have got the change into the ledger, and no further.
    entries = plan.adopted or (() if plan.adopted_into else tuple(record.ledger.edits[-1:]))
    what = "; ".join([*(each.what for each in entries), *(path.name for path in plan.adopted_into)])
    snapshot = record.folder / entries[0].snapshot if entries else None
    return Edited(plan, what, next(iter(entries), None), snapshot)


def capture_all(places: Places, why: str, find_originals: FindOriginals) -> Survey:
    """Adopt in every skill the changes by hand that the evidence or the original files prove."""

    def capture(skill: InstalledSkill) -> SkillPlan:
        wish = Wish(HandEdits.ADOPT, Capture(why), originals=find_originals(skill))
        return apply_skill(skill, places, wish)

    return survey_with(places, (), capture).checked()


def plan_adoption(
    skill: InstalledSkill, places: Places, originals: Mapping[str, bytes] | None
) -> SkillPlan:
    """Return the plan that adopts every proven change by hand, however large, and no other."""
    return plan_skill(skill, places, wish=Wish(HandEdits.ADOPT, originals=originals))


def _committed_content(skill: InstalledSkill, name: str) -> bytes | None:
    """Return the file as the last commit of the user's own repository has it."""
    path = real_path(skill.path_of(name))
    data = ask_git(path.parent, "cat-file", "blob", f"HEAD:./{path.name}")
    return None if skill.origin is Origin.OWN else data


def _nothing_to_capture_error(plan: SkillPlan, capture: Capture, has_original: bool) -> Diagnostic:
    skill, path = plan.skill, plan.skill.path_of(capture.file or SKILL_FILE)
    if skill.checkout and plan.unsettled:
        return checkout_error(skill)
    if capture.change:
        hint = f"'skill-overlay diff {skill.name_to_type}' shows the id of each unsettled change."
        message = f"'{skill.name}' has no change '{capture.change}'"
        return error("edit.not-found", message, hint=hint)
    if skill.origin is Origin.OWN:
        message, hint = "this skill is your own, so there is nothing to record", "Change it freely."
    elif has_original or plan.files[0].live.is_ours:
        message, hint = "you have not changed this file", "Nothing was recorded."
    else:
        message = "your changes were not recorded, as there is no original to compare with"
        hint = "Get the author's unchanged file, and add --base PATH/TO/ORIGINAL."
    return error("edit.refused", message, path, hint=hint)
