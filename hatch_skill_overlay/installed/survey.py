"""Plan or apply all installed skills, or the named ones, and notice the skills that are gone."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, some_of, unique
from hatch_skill_overlay.disk.cache import Reads
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.installed.arrival import Arrivals
from hatch_skill_overlay.installed.commit import apply_plan, apply_skill, plan_skill, trust
from hatch_skill_overlay.installed.decide import AS_RECORDED, Wish
from hatch_skill_overlay.installed.decisions import Decision, decisions_in
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.hook_health import idle_hook_warnings
from hatch_skill_overlay.installed.move import follow_prefixes
from hatch_skill_overlay.installed.names import matching, resolve
from hatch_skill_overlay.installed.overlays import existing_overlay, other_scope
from hatch_skill_overlay.installed.places import Places, trusted_part
from hatch_skill_overlay.installed.renames import (
    MOVED_TO,
    former_skill,
    gone_skill,
    orphaned_records,
    orphaned_records_named,
)
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import Record, open_record
from hatch_skill_overlay.installed.untouched import UntouchedSkills
from hatch_skill_overlay.overlay.anchors import unmatched_anchor_warnings
from hatch_skill_overlay.overlay.layers import Layer

_Handle = Callable[[InstalledSkill], SkillPlan]
"""A function that plans one skill, and may carry the plan out."""
_Recall = Callable[[InstalledSkill], SkillPlan | None]
"""A function that returns a skill's result from a cache, if that is still valid."""


@dataclass(frozen=True)
class Survey:
    """The plans of several installed skills, and in `general` the problems of no single skill."""

    plans: tuple[SkillPlan, ...]
    arrivals: Arrivals
    general: tuple[Diagnostic, ...] = ()
    renames: tuple[Decision, ...] = ()
    """The decision for each changed skill that is gone."""

    @cached_property
    def decisions(self) -> list[Decision]:
        """Everything that waits for the user's answer."""
        return [*(each for plan in self.plans for each in decisions_in(plan)), *self.renames]

    def checked(self) -> Survey:
        """Return the survey with the warnings about changes that do not reach an agent."""
        return replace(self, plans=tuple(map(self.arrivals.checked, self.plans)))

    def with_idle_hooks(self) -> Survey:
        """Return the survey with a warning for each hook of ours that will not run here."""
        places, hosts = self.arrivals.places, {h for plan in self.plans for h in plan.skill.hosts}
        idle = places.without_ignored(idle_hook_warnings(places, hosts))
        return replace(self, general=(*self.general, *idle))

    @property
    def yours(self) -> list[SkillPlan]:
        """The plans of the skills that the user has changed."""
        return [plan for plan in self.plans if plan.is_yours]

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """All diagnostics. A fault in an overlay for all skills comes once, and names them."""
        alike: dict[object, list[tuple[Diagnostic, str]]] = defaultdict(list)
        for plan in self.plans:
            # `general` has the warning about a lost source, with a better hint.
            for each in (each for each in plan.diagnostics if each != plan.lost_source):
                key = (each.id, each.path, each.line) if _is_for_all(each) else each
                alike[key].append((each, plan.skill.name))
        found = list(self.general)
        for group in alike.values():
            first, names = group[0][0], some_of({name for _, name in group}, 3)
            message = f"{first.message}, in {names}" if _is_for_all(first) else first.message
            found.append(replace(first, message=message))
        return unique(found)


def survey(places: Places, names: Sequence[str] = (), wish: Wish = AS_RECORDED) -> Survey:
    """Return the plans that `apply` would carry out for the named skills, or for all."""
    places = replace(places, assumes_trust=True)
    found = _survey_changed(places, names, partial(plan_skill, places=places, wish=wish), wish)
    return found.checked().with_idle_hooks()


def handle_each(
    skills: Sequence[InstalledSkill], handle: _Handle, recall: _Recall
) -> tuple[SkillPlan, ...]:
    """Return each skill's result, from `recall` or else from `handle`.

    Text that was typed into one skill may go into an overlay that other skills share. All skills
    are then handled again, and each keeps the result of the pass that first had to write it.
    """
    plans = tuple(recall(skill) or handle(skill) for skill in skills)
    if not any(plan.adopted_into and plan.was_written for plan in plans):
        return plans
    return tuple(
        second if second.needs_writing and not first.was_written else first
        for first, second in zip(plans, map(handle, skills), strict=True)
    )


def survey_with(
    places: Places,
    names: Sequence[str],
    handle: _Handle,
    installed: Sequence[InstalledSkill] = (),
    recall: _Recall = lambda _: None,
) -> Survey:
    """Handle the named skills, or all, and report the skills that are gone."""
    installed = list(installed) or find_installed(places, named=names)
    chosen = [] if names else installed
    general: list[Diagnostic] = []
    renames: list[tuple[Diagnostic, Decision]] = []
    for name in names:
        try:
            if gone := _gone_records(name, places, installed):
                renames.append(gone_skill(gone[0], installed, has_namesake=len(gone) > 1))
            elif (skill := resolve(name, installed)) not in chosen:
                chosen.append(skill)
        except SkillOverlayError as problem:
            general += problem.diagnostics

    plans = handle_each(chosen, handle, recall)
    arrivals = Arrivals(installed, places, plans)
    if not names:
        gone_skills, orphans = places.remembered("strays", installed, partial(_strays, arrivals))
        unmatched = unmatched_anchor_warnings(each for plan in plans for each in plan.searches)
        renames, general = list(gone_skills), [*orphans, *unmatched]
    for plan in plans:
        if plan.lost_source and plan.record:
            renames.append(gone_skill(plan.record, installed, found=plan.lost_source))
    shown = places.without_ignored([*dict(renames), *general])
    decisions = tuple(each for found, each in dict(renames).items() if found in shown)
    return Survey(plans, arrivals, (*places.diagnostics, *shown), decisions)


def find_record(name: str, places: Places) -> tuple[InstalledSkill | None, Record]:
    """Return the named skill with its record, or only the record if the skill is gone."""
    installed = find_installed(places, named=[name])
    if gone := _gone_records(name, places, installed):
        return None, gone[0]
    skill = resolve(name, installed)
    return skill, open_record(skill)


def apply_skills(
    places: Places, names: Sequence[str] = (), wish: Wish = AS_RECORDED, trusts: bool = True
) -> Survey:
    """Apply the user's layers to the named skills, or to all, and return each outcome.

    With `trusts`, the user vouches for the workspaces that have anything for those skills.
    """
    places = replace(places, assumes_trust=trusts)
    installed = find_installed(places, named=names)
    followed = [] if names else follow_prefixes(installed, places)
    apply = partial(apply_skill, places=places, wish=wish)
    found = _survey_changed(places, names, apply, wish, () if followed else installed)
    if trusts and not (names and all(plan.record is None for plan in found.plans)):
        # In a fresh clone all may be in place, and the user has vouched for it all the same.
        concerned = [plan.skill.workspace for plan in found.plans if plan.is_yours]
        concerned += (each.workspace for plan in found.yours for each in plan.overlays.beside)
        overlays = () if names else places.lookup_for(None).all_overlays(Layer.WORKSPACE)
        idle = {w for w in places.workspaces for each in overlays if w == each.parents[3]}
        # The hook may keep a change by hand to an installer's skill only in a trusted workspace.
        idle.update(p.skill.workspace for p in found.plans if p.skill.workspace and p.skill.mark)
        concerned += (each for each in sorted(idle) if places.runs_no_code(each))
        found = replace(found, general=(*found.general, *trust(concerned, places)))
    return replace(found, general=(*followed, *found.general)).checked().with_idle_hooks()


def renew_pointers(places: Places) -> Iterator[Diagnostic]:
    """Reword the pointers in the home folder's skills, after the hook was added or removed."""
    places = trusted_part(places, is_home_only=True)
    for plan in (plan_skill(skill, places) for skill in find_installed(places)):
        if plan.record and plan.record.ledger.pointers and not plan.skill.checkout:
            yield from (each for each in apply_plan(plan, places).diagnostics if each.is_error)


def _survey_changed(
    places: Places,
    names: Sequence[str],
    handle: _Handle,
    wish: Wish,
    installed: Sequence[InstalledSkill] = (),
) -> Survey:
    """Like `survey_with`, but a plain run over all skills skips those that are still untouched."""
    if names or wish != AS_RECORDED:
        return survey_with(places, names, handle, installed)
    untouched = UntouchedSkills(places, "apply")

    def handle_and_remember(skill: InstalledSkill) -> SkillPlan:
        with Reads() as reads:
            plan = handle(skill)
        untouched.remember(skill, plan, reads)
        return plan

    found = survey_with(places, (), handle_and_remember, installed, untouched.recall)
    untouched.save()
    return found


def _strays(arrivals: Arrivals) -> tuple[list[tuple[Diagnostic, Decision]], list[Diagnostic]]:
    """Return the changed skills that are gone, and warnings of other changes with no skill."""
    places, installed = arrivals.places, arrivals.installed
    records, faults = orphaned_records(places, installed)
    uses = Counter(each.ledger.name for each in records)
    records = [each for each in records if _holds_changes(each, places, installed)]
    reported = [name for each in records for name in former_skill(each, installed).overlay_names]
    gone = [gone_skill(each, installed, uses[each.ledger.name] > 1) for each in records]
    return gone, [*faults, *arrivals.orphans(but=reported)]


def _gone_records(name: str, places: Places, installed: Sequence[InstalledSkill]) -> list[Record]:
    """Return the records of the former skills of this name, unless an installed skill has it."""
    return [] if matching(name, installed) else orphaned_records_named(name, places, installed)


def _holds_changes(record: Record, places: Places, installed: Sequence[InstalledSkill]) -> bool:
    """Return whether the user has changes for this former skill that now reach no skill."""
    ledger = record.ledger
    if ledger.was_uninstalled:
        return False
    if ledger.edits or ledger.overlay or ledger.grant:
        return True
    # `move` reaches neither other workspaces nor a teammate's home folder.
    was_moved = any(entry.what.startswith(MOVED_TO) for entry in ledger.entries[-1:])
    if not (ledger.pointers or was_moved):
        return False
    skill = former_skill(record, installed)
    path = existing_overlay(skill, places, other_scope(skill))
    return path is not None and all(path.parent.name not in s.overlay_names for s in installed)


def _is_for_all(found: Diagnostic) -> bool:
    """Return whether the diagnostic is about the overlay for all skills."""
    return found.path is not None and found.path.parent.name == FOR_ALL
