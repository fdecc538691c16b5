"""When an agent starts, apply what is safe to apply unasked, and sum up the rest in one line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors
from hatch_skill_overlay.disk.cache import Reads, ResultCache, relevant_environment
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import count, digest
from hatch_skill_overlay.hooks.memory import Handover, Loaded
from hatch_skill_overlay.hooks.session import Session, loaded_from
from hatch_skill_overlay.installed.arrival import Arrivals
from hatch_skill_overlay.installed.commit import apply_plan, recover, trust
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.messages import failed_edit
from hatch_skill_overlay.installed.move import follow_prefixes
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installing.packages import outdated_packages
from hatch_skill_overlay.overlay.anchors import AnchorSearch, unmatched_anchor_warnings
from hatch_skill_overlay.pins.workspace import check_workspace_wrappers

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.lint import CheckedWrapper

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/-]{0,47}")
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class StartResult:
    """The outcome of the start-up hook."""

    has_changed: bool
    notice: str
    """The one line for the user, which is empty when all is well."""
    is_settled: bool
    """Whether the next run would end the same, if no file changes that this run has read."""
    handovers: Mapping[str, Handover] | None = None
    """The handover for each name that invokes a changed skill, if Claude Code has the use hook."""
    unhealed: Mapping[str, Loaded] = field(default_factory=dict)
    """The state of each restored skill before this run wrote it, by the skill's path."""


def apply_at_start(here: Path) -> StartResult:
    """Bring the user's layers back into every skill that the hook may write."""
    with Reads() as reads:
        session = Session(here)
    trust([], session.places)  # This binds trust of format 1 to its repositories.
    installed = recover(session.safe, session.places)
    if followed := list(follow_prefixes(installed, session.safe)):
        installed = find_installed(session.places)
    arrivals = Arrivals(installed, session.safe)
    outcomes = dict(zip(installed, _restore_skills(here, session, reads, arrivals), strict=True))
    searches = (each for outcome in outcomes.values() for each in outcome.searches)
    orphans = session.safe.without_ignored(arrivals.orphans())
    governed = check_workspace_wrappers(session.places)
    parts = [
        *_error_summary(outcomes),
        *_lost_summary(session.safe.without_ignored(unmatched_anchor_warnings(searches))),
        *_orphan_summary(orphans, arrivals),
        *_untrusted_summary(sum(each.waits_for_trust for each in outcomes.values())),
        *_drift_summary(governed),
        *_outdated_summary(session.places),
    ]
    is_settled = not followed and all(each.is_settled for each in outcomes.values())
    is_settled &= not any(not each.borrowed and has_errors(each.diagnostics) for each in governed)
    handovers = None
    if is_settled and any(skill.is_hooked for skill in installed):
        called = session.called_by_claude(installed, arrivals.readers)
        handovers = {name: each for name, s in called.items() if (each := outcomes[s].handover)}
    return StartResult(
        bool(followed) or any(each.was_written for each in outcomes.values()),
        f"skill-overlay: {'; '.join(parts)}." if parts else "",
        is_settled,
        handovers,
        {str(skill.file): each.unhealed for skill, each in outcomes.items() if each.unhealed},
    )


def _error_summary(outcomes: Mapping[InstalledSkill, SkillOutcome]) -> Iterator[str]:
    by_command: dict[str, dict[str, list[str]]] = {}
    for skill, outcome in outcomes.items():
        for command, trouble in outcome.troubles:
            by_command.setdefault(command, {}).setdefault(trouble, []).append(skill.name)
    for command, names in by_command.items():
        listed = "; ".join(f"{trouble} {_listed(own)}" for trouble, own in names.items())
        first, *others = {name for own in names.values() for name in own}
        name = first if not others and _PLAIN_NAME.fullmatch(first) else "NAME"
        yield f"{listed} (see 'skill-overlay {command.replace('NAME', name)}')"


def _lost_summary(lost: Sequence[Diagnostic]) -> Iterator[str]:
    if lost:
        yield f"lost anchors in {FOR_ALL} (see 'skill-overlay status')"


def _orphan_summary(orphans: Sequence[Diagnostic], arrivals: Arrivals) -> Iterator[str]:
    if names := [each.path.parent.name for each in orphans if each.path]:
        meant = arrivals.likely_name(names[0]) if len(names) == 1 else None
        guess = f"did you mean {_listed([meant])}?" if meant else "see 'skill-overlay status'"
        yield f"no skill takes the overlay for {_listed(names)} ({guess})"


def _untrusted_summary(number: int) -> Iterator[str]:
    if number:
        yield (
            f"this workspace has changes for {count(number, 'skill')} "
            "(if you trust it, run 'skill-overlay apply' here once)"
        )


def _drift_summary(governed: Sequence[CheckedWrapper]) -> Iterator[str]:
    drifted = [each for each in governed if each.drift and each.diagnostics]
    unread = [each for each in governed if not each.borrowed and has_errors(each.diagnostics)]
    for what, found in (("drift from the pin in", drifted), ("could not check", unread)):
        if found:
            names = _listed([each.wrapper.name for each in found])
            yield f"{what} {names} (see 'skill-overlay check')"


def _outdated_summary(places: Places) -> Iterator[str]:
    if names := [each.name for each in outdated_packages(places) if each.name]:
        yield f"the Python package has changed for {_listed(names)} (run 'skill-overlay update')"


def _listed(names: Sequence[str]) -> str:
    """Return a few of the names, and the number of the rest.

    A name is the only text from a repository in the line, and then only if it is one word.
    """
    distinct = list(dict.fromkeys(names))
    shown = list(filter(_PLAIN_NAME.fullmatch, distinct))[:_NAMES_SHOWN]
    if not shown:
        return count(len(distinct), "skill")
    others = len(distinct) - len(shown)
    return ", ".join(shown) + (f" and {others} more" if others else "")


_TROUBLES = {
    "edit.stale": "stale edits in",
    "edit.conflict": "conflicting edits in",
    "installed.edited": "git conflicts or changes of unknown origin hold up",
    "overlay.anchor-missing": "lost anchors in",
    "overlay.anchor-ambiguous": "lost anchors in",
    "overlay.anchor-unsure": "lost anchors in",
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
"""The words for each diagnostic in the hook's one line. It leaves other warnings to `status`."""
_COMMANDS = {"overlay.section-changed": "diff NAME --upstream", "overlay.widens": "diff NAME"}
"""The command that shows a trouble which is reported only once, and so not by `status`."""


class SkillOutcome(NamedTuple):
    """The start-up hook's result for one skill, in a form that the cache can hold."""

    troubles: Sequence[Sequence[str]]
    """For each trouble, the command that tells more and a few words that name the trouble."""
    searches: Sequence[AnchorSearch]
    waits_for_trust: bool
    handover: Handover | None
    is_settled: bool = True
    was_written: bool = False
    unhealed: Loaded | None = None


def _restore_skills(
    here: Path, session: Session, setup: Reads, arrivals: Arrivals
) -> list[SkillOutcome]:
    """Return each skill's outcome. A cached outcome serves until one of its files changes."""
    memo = ResultCache((__file__, str(here), relevant_environment()))
    is_same_setup = memo.get("setup")
    memo.put("setup", True, setup)
    outcomes = []
    for skill in arrivals.installed:
        name = digest(ascii((skill, arrivals.circumstances(skill))).encode())[:32]
        if is_same_setup and (fields := memo.get(name)):
            outcomes.append(SkillOutcome(*fields))
            continue
        with Reads() as reads:
            outcomes.append(outcome := _restore_skill(skill, session, arrivals))
        memo.put(name, outcome, reads if outcome.is_settled else None)
    if outcomes:
        memo.save()
    return outcomes


def _restore_skill(skill: InstalledSkill, session: Session, arrivals: Arrivals) -> SkillOutcome:
    plan, is_trusted = session.plan(skill), session.trusts(skill)
    is_held = any(each.is_yours for each in plan.offered)
    waits = is_held or session.waits_for_trust(plan)
    unhealed = loaded_from(plan) if is_trusted and plan.needs_writing and skill.is_hooked else None
    had_work = plan.changes.has_work
    plan = apply_plan(plan, session.safe) if is_trusted else session.remember(plan)
    is_settled = not ((had_work and is_trusted) or unhealed or plan.news or plan.has_failed)
    troubles = list(_troubles(arrivals.checked(plan))) if is_trusted and plan.is_yours else []
    if plan.has_adopted:
        troubles.append(
            ("diff NAME', and undo with 'revert NAME ID", "kept your changes by hand in")
        )
    if plan.has_unsettled_news and not (plan.is_blocked or is_held):
        troubles.append(("diff NAME", "changes that may be yours or upstream's in"))
    searches = plan.searches if is_trusted else ()
    is_asked_for = is_settled and any(way.host == CLAUDE for way in skill.ways)
    handover = session.handover(plan) if is_asked_for else None
    return SkillOutcome(troubles, searches, waits, handover, is_settled, plan.was_written, unhealed)


def _troubles(plan: SkillPlan) -> Iterator[tuple[str, str]]:
    """Yield for each trouble of the skill the command that tells more, and a few words."""
    record = plan.record
    proposals = [failed_edit(plan.skill, e, record) for e in plan.edits if e.proposal and record]
    for each in plan.diagnostics:
        if each in proposals:
            yield "apply", "a proposal waits for your word in"
        elif each.is_error or (each.id in _TROUBLES and each.severity != "note"):
            yield _COMMANDS.get(each.id, "status"), _TROUBLES.get(each.id, "could not update")
