"""Plan every installed skill, or the named ones, and notice those that are gone."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, some_of, unique
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.installed import messages
from hatch_skill_overlay.installed.arrival import Arrivals
from hatch_skill_overlay.installed.commit import apply_plan, plan_skill, trust
from hatch_skill_overlay.installed.decide import AS_RECORDED, Wish
from hatch_skill_overlay.installed.decisions import Decision, decisions_in
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.move import follow_prefixes
from hatch_skill_overlay.installed.names import matching, resolve
from hatch_skill_overlay.installed.overlays import existing_overlay, other_scope
from hatch_skill_overlay.installed.places import Places, trusted_part
from hatch_skill_overlay.installed.renames import (
    MOVED_TO,
    former_skill,
    orphaned_records,
    orphaned_records_named,
    rename_decision,
    with_move_named,
)
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import Record, open_record
from hatch_skill_overlay.overlay.anchors import found_nowhere
from hatch_skill_overlay.overlay.layers import Layer


@dataclass(frozen=True)
class Survey:
    plans: tuple[SkillPlan, ...]
    arrivals: Arrivals
    general: tuple[Diagnostic, ...] = ()
    """Problems that are no one plan's."""

    @cached_property
    def decisions(self) -> list[Decision]:
        installed = self.arrivals.installed
        gone = [each.path for each in self.general if each.id == "installed.missing"]
        records = [each.record for each in self.plans if each.record and _has_lost_source(each)]
        former = orphaned_records(self.arrivals.places, installed) if gone else ()
        records += (each for each in former if isinstance(each, Record) and each.path in gone)
        names = Counter(each.ledger.name for each in records)
        return [
            *(decision for plan in self.plans for decision in decisions_in(plan)),
            *(rename_decision(each, installed, names[each.ledger.name] > 1) for each in records),
        ]

    def checked(self) -> Survey:
        """The survey, with each plan held against the agents."""
        return replace(self, plans=tuple(map(self.arrivals.checked, self.plans)))

    @property
    def yours(self) -> list[SkillPlan]:
        return [plan for plan in self.plans if plan.is_yours]

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """All of them. Where the survey has a plan's problem too, it has the better hint."""
        known = {(each.id, each.path) for each in self.general if each.id == "installed.missing"}
        alike: dict[object, list[tuple[Diagnostic, str]]] = defaultdict(list)
        for plan in self.plans:
            for each in (d for d in plan.diagnostics if (d.id, d.path) not in known):
                is_for_all = each.path and each.path.parent.name == FOR_ALL
                alike[(each.id, each.path, each.line) if is_for_all else each].append(
                    (each, plan.skill.name)
                )
        return unique([*self.general, *map(_said_once, alike.values())])


def _has_lost_source(plan: SkillPlan) -> bool:
    return any(each.id == "installed.missing" for each in plan.diagnostics)


def _said_once(alike: Sequence[tuple[Diagnostic, str]]) -> Diagnostic:
    """The first of the diagnostics. One about an overlay for all skills names the skills."""
    first = alike[0][0]
    if not (first.path and first.path.parent.name == FOR_ALL):
        return first
    return replace(first, message=f"{first.message}, in {some_of({name for _, name in alike}, 3)}")


def survey(
    places: Places,
    names: Sequence[str] = (),
    wish: Wish = AS_RECORDED,
) -> Survey:
    """What `apply` would do."""
    places = replace(places, assumes_trust=True)
    return plan_skills(places, names, lambda skill: plan_skill(skill, places, wish=wish)).checked()


def plan_skills(
    places: Places, names: Sequence[str], planner: Callable[[InstalledSkill], SkillPlan]
) -> Survey:
    """The survey, yet to be `checked`."""
    installed = find_installed(places, named=names)
    arrivals = Arrivals(installed, places)
    chosen, general = ([], []) if names else (installed, list(_left_without_skill(arrivals)))
    for name in names:
        try:
            if not matching(name, installed) and (
                gone := orphaned_records_named(name, places, installed)
            ):
                general.append(_missing(gone[0], installed, len(gone) > 1))
            elif (skill := resolve(name, installed)) not in chosen:
                chosen.append(skill)
        except SkillOverlayError as problem:
            general += problem.diagnostics
    plans = tuple(map(planner, chosen))
    general += (
        with_move_named(found, plan.record, installed)
        for plan in plans
        for found in plan.diagnostics
        if found.id == "installed.missing" and plan.record
    )
    general += () if names else found_nowhere(each for plan in plans for each in plan.searches)
    return Survey(plans, arrivals, (*places.diagnostics, *places.without_ignored(general)))


def find_record(name: str, places: Places) -> tuple[InstalledSkill | None, Record]:
    """A skill with its record, or the record alone of one that is no longer installed."""
    installed = find_installed(places, named=[name])
    if not matching(name, installed) and (gone := orphaned_records_named(name, places, installed)):
        return None, gone[0]
    skill = resolve(name, installed)
    return skill, open_record(skill)


def _left_without_skill(arrivals: Arrivals) -> Iterator[Diagnostic]:
    """Warn of the records and the overlays that no installed skill takes."""
    places, installed = arrivals.places, arrivals.installed
    reported: list[str] = []
    records = list(orphaned_records(places, installed))
    names = Counter(each.ledger.name for each in records if isinstance(each, Record))
    for found in records:
        if isinstance(found, SkillOverlayError):
            yield from found.diagnostics
        elif not found.ledger.was_uninstalled and (
            found.ledger.edits
            or found.ledger.overlay
            or found.ledger.grant
            or _has_idle_overlay(found, places, installed)
        ):
            yield _missing(found, installed, names[found.ledger.name] > 1)
            reported += former_skill(found, installed).overlay_names
    yield from arrivals.orphans(but=reported)


def _missing(record: Record, installed: Sequence[InstalledSkill], has_namesake: bool) -> Diagnostic:
    return with_move_named(messages.missing(record), record, installed, has_namesake)


def _has_idle_overlay(record: Record, places: Places, installed: Sequence[InstalledSkill]) -> bool:
    """Whether the overlay that a former skill pointed to is still there, and no skill reads it."""
    # `move` reaches neither other workspaces nor a teammate's home folder.
    was_moved = any(entry.what.startswith(MOVED_TO) for entry in record.ledger.entries[-1:])
    if not (record.ledger.pointers or was_moved):
        return False
    skill = former_skill(record, installed)
    path = existing_overlay(skill, places, other_scope(skill))
    return path is not None and all(path.parent.name not in s.overlay_names for s in installed)


# PART: `apply`: bring every installed skill, or the named ones, into line with its plan.


def apply_skills(
    places: Places,
    names: Sequence[str] = (),
    wish: Wish = AS_RECORDED,
    trusts: bool = True,
) -> Survey:
    """Apply your layers to these skills, or to all, and return what became of each.

    With `trusts`, the user vouches for the workspaces that have anything for those skills.
    """
    places = replace(places, assumes_trust=trusts)
    followed = () if names else tuple(follow_prefixes(find_installed(places), places))
    found = plan_skills(
        places, names, lambda skill: apply_plan(plan_skill(skill, places, wish=wish), places, wish)
    )
    if trusts and not (names and all(plan.record is None for plan in found.plans)):
        # In a fresh clone all may be in place, and the user has vouched for it all the same.
        # The hook may keep a change by hand to an installer's skill only in a trusted workspace.
        concerned = [p.skill.workspace for p in found.plans if p.is_yours or p.skill.mark]
        concerned += (each.workspace for plan in found.yours for each in plan.overlays.beside)
        overlays = () if names else places.lookup_for(None).all_overlays(Layer.WORKSPACE)
        concerned += (w for w in places.workspaces for each in overlays if w == each.parents[3])
        found = replace(found, general=(*found.general, *trust(concerned, places)))
    return replace(found, general=(*followed, *found.general)).checked()


def renew_pointers(places: Places) -> Iterator[Diagnostic]:
    """Word the pointers of the home folder's skills anew, once the hook has come or gone."""
    places = trusted_part(places, is_home_only=True)
    for plan in (plan_skill(skill, places) for skill in find_installed(places)):
        if plan.record and plan.record.ledger.pointers and not plan.skill.checkout:
            yield from (each for each in apply_plan(plan, places).diagnostics if each.is_error)
