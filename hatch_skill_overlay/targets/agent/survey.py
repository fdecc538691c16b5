"""Plan every installed skill, or the named ones, and notice those that are gone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill, qualify
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.records.store import (
    Record,
    open_record,
    read_record,
    record_folders,
    store_for,
)
from hatch_skill_overlay.sources.installed.discover import find_installed
from hatch_skill_overlay.sources.installed.names import hidden_skills, matching, resolve
from hatch_skill_overlay.sources.installed.upstream import HandEdits
from hatch_skill_overlay.targets.agent import messages
from hatch_skill_overlay.targets.agent.plan import SkillPlan, plan_skill


@dataclass(frozen=True)
class Survey:
    plans: tuple[SkillPlan, ...]
    general: tuple[Diagnostic, ...] = ()
    """Problems that are no one plan's."""

    @property
    def yours(self) -> list[SkillPlan]:
        return [plan for plan in self.plans if plan.is_yours]

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return unique([*self.general, *(each for plan in self.plans for each in plan.diagnostics)])


def survey(
    places: Places, names: Sequence[str] = (), hand_edits: HandEdits = HandEdits.REPORT
) -> Survey:
    installed = find_installed(places)
    chosen, general = ([], []) if names else (installed, list(_missing_warnings(places, installed)))
    for name in names:
        try:
            if not matching(name, installed) and (
                record := _orphaned_record_named(name, places, installed)
            ):
                general.append(messages.missing(record, installed))
            elif (skill := resolve(name, installed)) not in chosen:
                chosen.append(skill)
        except SkillOverlayError as problem:
            general += problem.diagnostics
    general += (found for skill, found in hidden_skills(installed) if skill in chosen)
    plans = tuple(plan_skill(skill, places, hand_edits=hand_edits) for skill in chosen)
    return Survey(plans, (*places.diagnostics, *places.project.settings.without_ignored(general)))


def find_record(name: str, places: Places) -> tuple[InstalledSkill | None, Record]:
    """A skill with its record, or the record alone of one that is no longer installed."""
    installed = find_installed(places)
    if not matching(name, installed) and (
        record := _orphaned_record_named(name, places, installed)
    ):
        return None, record
    skill = resolve(name, installed)
    return skill, open_record(skill)


def stores_of(places: Places) -> dict[Path, bool]:
    """Each store in sight, and whether it is a workspace's."""
    own = {store_for(places.home, None, place): False for place in ("", ".workbuddy/")}
    return {store_for(places.home, each, ""): True for each in places.workspaces} | own


def _orphaned_records(
    places: Places, installed: Sequence[InstalledSkill]
) -> Iterator[Record | SkillOverlayError]:
    claimed = {(skill.store, place) for skill in installed for place in skill.places}
    for store, is_shared in stores_of(places).items():
        for folder in record_folders(store):
            try:
                record = read_record(folder, is_shared)
            except SkillOverlayError as problem:
                yield problem
                continue
            if (store, record.ledger.place) not in claimed:
                yield record


def _missing_warnings(places: Places, installed: Sequence[InstalledSkill]) -> Iterator[Diagnostic]:
    for found in _orphaned_records(places, installed):
        if isinstance(found, SkillOverlayError):
            yield from found.diagnostics
        elif found.ledger.edits or found.ledger.overlay:
            yield messages.missing(found, installed)


def _orphaned_record_named(
    name: str, places: Places, installed: Sequence[InstalledSkill]
) -> Record | None:
    def names_of(record: Record) -> tuple[str, ...]:
        ledger, scope = record.ledger, Layer.WORKSPACE if record.is_shared else Layer.PERSONAL
        return (
            ledger.name,
            ledger.name.rpartition(":")[2],
            qualify(scope, ledger.place, ledger.name),
        )

    records = (found for found in _orphaned_records(places, installed) if isinstance(found, Record))
    named = [record for record in records if name in names_of(record)]
    return max(named, key=lambda record: record.ledger.has_changes, default=None)
