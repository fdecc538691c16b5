"""Heal each installed skill as an agent starts, and remember those that need nothing."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.disk.last_run import deciding_variables
from hatch_skill_overlay.disk.memo import Memo
from hatch_skill_overlay.disk.reads import Reads
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.hooks.memory import Handover, Loaded
from hatch_skill_overlay.hooks.session import Session, loaded_from
from hatch_skill_overlay.installed.arrival import Arrivals
from hatch_skill_overlay.installed.commit import apply_plan
from hatch_skill_overlay.installed.overlay_checks import SAID_ONCE
from hatch_skill_overlay.overlay.following import AnchorSearch

_TROUBLES = {
    "edit.stale": "stale edits in",
    "edit.conflict": "conflicting edits in",
    "installed.edited": "changes of unknown origin hold up",
    "overlay.anchor-missing": "lost anchors in",
    "overlay.anchor-ambiguous": "lost anchors in",
    "overlay.anchor-unsure": "lost anchors in",
    "installed.conflict": "git conflicts in",
    "installed.not-loaded": "an agent does not load",
    "installed.hidden": "a namesake hides",
    "installed.twice": "two live copies of",
    "installed.missing": "upstream has removed or renamed",
    "overlay.section-changed": "upstream changed a section that you replace or remove in",
    "overlay.widens": "a layer now allows more tools or sets hooks in",
    "overlay.file-clash": "a file of yours is left out of",
    "edit.hidden": "an overlay hides an edit in",
    "edit.bypassed": "the agent may read a copy without your changes in",
    "text.missing-file": "your text names a missing file in",
    "text.past-cut": "your text will not outlast compaction in",
}
_TRANSIENT_IDS = ("file.inaccessible", "installed.unverified")
"""What may be gone next time with no file changed, such as a lock that another run holds."""


class SkillOutcome(NamedTuple):
    """What the hook needs to know of one skill."""

    troubles: Sequence[Sequence[str]]
    """Each with the command that tells more."""
    searches: Sequence[AnchorSearch]
    waits_for_trust: bool
    handover: Handover | None
    is_settled: bool = True
    was_written: bool = False
    unhealed: Loaded | None = None


def heal_skills(
    here: Path, session: Session, setup: Reads, arrivals: Arrivals
) -> list[SkillOutcome]:
    """Each skill's outcome. One that was settled is only worked out again once it may differ."""
    memo = Memo((__file__, str(here), deciding_variables()))
    is_same_setup = memo.get("setup")
    memo.put("setup", True, setup)
    outcomes = []
    for skill in arrivals.installed:
        name = digest(ascii((skill, arrivals.circumstances(skill))).encode())[:32]
        if is_same_setup and (fields := memo.get(name)):
            outcomes.append(SkillOutcome(*fields))
            continue
        with Reads() as reads:
            outcomes.append(outcome := _heal(skill, session, arrivals))
        memo.put(name, outcome, reads if outcome.is_settled else None)
    if outcomes:
        memo.save()
    return outcomes


def _heal(skill: InstalledSkill, session: Session, arrivals: Arrivals) -> SkillOutcome:
    plan, is_trusted = session.plan(skill), session.trusts(skill)
    is_held = any(each.is_yours for each in plan.offered)
    waits = is_held or session.waits_for_trust(plan)
    unhealed = loaded_from(plan) if is_trusted and plan.needs_writing and skill.is_hooked else None
    had_work = plan.changes.has_work
    plan = apply_plan(plan, session.safe) if is_trusted else session.remember(plan)
    is_passing = any(each.id in (*SAID_ONCE, *_TRANSIENT_IDS) for each in plan.diagnostics)
    is_settled = not ((had_work and is_trusted) or unhealed or is_passing)
    troubles = [
        (SAID_ONCE.get(each.id, "status"), _TROUBLES.get(each.id, "could not update"))
        for each in (arrivals.checked(plan).diagnostics if is_trusted and plan.is_yours else ())
        if each.is_error or (each.id in _TROUBLES and each.severity != "note")
    ]
    if any(each.proposal for each in plan.edits) and is_trusted:
        has_others = any(e.status == "CONFLICT" and not e.proposal for e in plan.edits)
        troubles = [
            each for each in troubles if has_others or each[1] != _TROUBLES["edit.conflict"]
        ]
        troubles.append(("apply", "a proposal waits for your word in"))
    if plan.adopted or plan.adopted_into:
        troubles.append(
            ("diff NAME', and undo with 'revert NAME ID", "kept your changes by hand in")
        )
    if plan.has_unsettled_news and not (plan.is_blocked or is_held):
        troubles.append(("diff NAME", "changes that may be yours or upstream's in"))
    searches = plan.searches if is_trusted else ()
    is_asked_for = is_settled and any(way.host == CLAUDE for way in skill.ways)
    handover = session.handover(plan) if is_asked_for else None
    return SkillOutcome(troubles, searches, waits, handover, is_settled, plan.was_written, unhealed)
