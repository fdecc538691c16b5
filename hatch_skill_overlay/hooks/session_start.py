"""What happens when an agent starts: apply what is safe to apply unasked, and sum up the rest."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.context.overlay_lookup import workspace_folders
from hatch_skill_overlay.context.places import Places, places_around
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import has_errors
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.pins.workspace import examine_workspace
from hatch_skill_overlay.records.trust import trusted_workspaces
from hatch_skill_overlay.sources.installed.discover import find_installed
from hatch_skill_overlay.sources.installed.overlays import find_overlays
from hatch_skill_overlay.targets.agent.apply import apply_plan
from hatch_skill_overlay.targets.agent.plan import plan_skill
from hatch_skill_overlay.targets.agent.recovery import recover
from hatch_skill_overlay.targets.agent.skill_plan import SkillPlan

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.lint import Governed

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/-]{0,47}")
_NAMES_SHOWN = 3
_TROUBLES = {
    "edit.stale": "stale edits in",
    "edit.conflict": "conflicting edits in",
    "installed.edited": "changes by hand in",
    "overlay.anchor-missing": "lost anchors in",
    "overlay.anchor-ambiguous": "lost anchors in",
    "overlay.anchor-unsure": "lost anchors in",
    "installed.conflict": "git conflicts in",
}
_TRANSIENT_IDS = ("file.inaccessible", "installed.unverified")
"""What may be gone next time with no file changed, such as a lock that another run holds."""


@dataclass(frozen=True)
class StartResult:
    has_changed: bool
    notice: str
    """One line for the user; empty when all is well."""
    is_settled: bool
    """Whether the next run would end the same, if no file that this one read changes."""


def apply_at_start(here: Path) -> StartResult:
    places = places_around(here)
    trusted = trusted_workspaces(places.home)
    safe = _trusted_part(places, trusted)
    recover(safe)
    plans, untrusted = [], []
    for skill in find_installed(places):
        if skill.workspace and real_path(skill.workspace) not in trusted:
            untrusted.append(plan_skill(skill, places))
            continue
        plans.append(plan := apply_plan(plan_skill(skill, safe), safe))
        if not (skill.workspace or plan.overlays.attached) and _has_attached_overlay(plan, places):
            untrusted.append(plan_skill(skill, places))
    governed = examine_workspace(places)

    has_changed = any(plan.was_written for plan in plans)
    is_settled = not (
        has_changed
        or any(
            each.id in _TRANSIENT_IDS for plan in (*plans, *untrusted) for each in plan.diagnostics
        )
        or any(not each.borrowed and has_errors(each.diagnostics) for each in governed)
    )
    parts = [*_error_summary(plans), *_untrusted_summary(untrusted), *_drift_summary(governed)]
    return StartResult(
        has_changed,
        f"skill-overlay: {'; '.join(parts)}." if parts else "",
        is_settled,
    )


def _trusted_part(places: Places, trusted: Collection[Path]) -> Places:
    """The places without untrusted workspaces, whose settings could redirect a personal skill."""
    workspaces = tuple(each for each in places.workspaces if real_path(each) in trusted)
    project = places.project
    if not workspaces:
        project = Project(project.root, home=project.home)
    elif {*workspace_folders(project.root, project.home)}.isdisjoint(workspaces):
        # Anybody's settings can name a workspace that is trusted. There only its own count.
        project = places_around(workspaces[0]).project
    return replace(places, project=project, workspaces=workspaces)


def _has_attached_overlay(plan: SkillPlan, places: Places) -> bool:
    """Whether the skill has an overlay in this workspace. If not, it needs no second plan."""
    return find_overlays(plan.skill, places).attached is not None


def _error_summary(plans: Sequence[SkillPlan]) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for plan in plans:
        for each in plan.diagnostics:
            if each.is_error or each.id in _TROUBLES:
                trouble = _TROUBLES.get(each.id, "could not update")
                names.setdefault(trouble, []).append(plan.skill.name)
    if names:
        listed = ", ".join(f"{trouble} {_listed(own)}" for trouble, own in names.items())
        yield f"{listed} (see 'skill-overlay status')"


def _untrusted_summary(untrusted: Sequence[SkillPlan]) -> Iterator[str]:
    if number := sum(plan.needs_writing for plan in untrusted):
        yield (
            f"this workspace has changes for {count(number, 'skill')} "
            "(if you trust it, run 'skill-overlay apply' here once)"
        )


def _drift_summary(governed: Sequence[Governed]) -> Iterator[str]:
    stale = "runx.overlay.digest.stale"
    drifted = [each for each in governed if any(d.id == stale for d in each.diagnostics)]
    unread = [each for each in governed if not each.borrowed and has_errors(each.diagnostics)]
    for what, found in (("drift from the pin in", drifted), ("could not check", unread)):
        if found:
            names = _listed([each.wrapper.name for each in found])
            yield f"{what} {names} (see 'skill-overlay check')"


def _listed(names: Sequence[str]) -> str:
    """A few of the names, and the number of the rest.

    A name is the only text from a repository in the line, and then only if it is one word.
    """
    distinct = list(dict.fromkeys(names))
    shown = list(filter(_PLAIN_NAME.fullmatch, distinct))[:_NAMES_SHOWN]
    if not shown:
        return count(len(distinct), "skill")
    others = len(distinct) - len(shown)
    return ", ".join(shown) + (f" and {others} more" if others else "")
