"""Give a workspace the suggestions that were picked."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hatch_skill_overlay.catalog import catalog, picks
from hatch_skill_overlay.catalog.catalog import (
    Catalog,
    CatalogEntry,
    EntryForm,
    SuggestionKind,
)
from hatch_skill_overlay.catalog.choices import Choice
from hatch_skill_overlay.catalog.picks import (
    PROJECT_FILE,
    Suggestions,
    base_and_overlays,
    inherit_conflict,
    is_recorded,
    overlay_path,
    planned_install,
    text_or_empty,
    wanted_of,
)
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    warning,
)
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.paths import link_between
from hatch_skill_overlay.disk.reader import content_of, link_target
from hatch_skill_overlay.document.text import encoded_like
from hatch_skill_overlay.installed.commit import apply_plan, plan_skill, recover, writing
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installing.add import from_source
from hatch_skill_overlay.installing.address import parse_address
from hatch_skill_overlay.installing.carry import carry_in
from hatch_skill_overlay.installing.install import Action, Install, link_refusal
from hatch_skill_overlay.installing.source import Wanted, open_source


@dataclass(frozen=True)
class PickResult:
    """One thing that a pick did, or found done."""

    id: str
    action: str
    """An install's action, `joined` or `recorded`."""
    path: Path | None = None
    diagnostics: tuple[Diagnostic, ...] = ()


@dataclass
class _Step:
    """What one pick, or one of its needs, comes to."""

    id: str
    results: list[PickResult] = field(default_factory=list)
    """What is settled before any skill is installed."""
    wanted: dict[str, Wanted] = field(default_factory=dict)
    """The skills to install, by the id of their result."""
    overlays: Sequence[tuple[CatalogEntry, str]] = ()
    """What is then joined to the overlay of its one skill."""


def take(picks: Sequence[Choice], found: Suggestions) -> list[PickResult]:
    """Carry out the picks. One that fails holds up no other, and every problem is in the result."""
    recover(found.places)
    owners: dict[str, str] = {}
    steps = [step for pick in picks for step in _steps_of(pick, found, owners)]
    wanted = {name: each for step in steps for name, each in step.wanted.items()}
    try:
        # All in one go, since each call reads and writes the whole lock.
        done = carry_in(list(wanted.values()), found.places, index=found.index)
        installs = dict(zip(wanted, done, strict=True))
    except SkillOverlayError as problem:
        steps = [_Step(s.id, [_refused(s.id, problem)]) if s.wanted else s for s in steps]
        installs = {}
    results: dict[str, PickResult] = {}
    for result in (each for step in steps for each in _finish(step, installs, found.places)):
        results.setdefault(result.id, result)
    return list(results.values())


def _steps_of(pick: Choice, found: Suggestions, owners: dict[str, str]) -> Iterator[_Step]:
    """The pick's needs and then itself, up to the first that fails.

    `owners` has the id that each skill's name went to in this run.
    """
    try:
        for each in (*pick.needs, pick):
            if each.entry.form is EntryForm.PRS:
                yield _Step(each.entry.id, [_record_import(each, found)])
            elif each.entry.form is EntryForm.OFFERED:
                yield _offered_step(each.entry, found, owners)
            else:
                yield _listed_step(each.entry, found, owners)
    except SkillOverlayError as problem:
        yield _Step(pick.entry.id, [_refused(pick.entry.id, problem)])


def _listed_step(entry: CatalogEntry, found: Suggestions, owners: dict[str, str]) -> _Step:
    base, overlays = base_and_overlays(entry, found.catalog)
    wanted = wanted_of(base, found)
    _claim(wanted.release.name, base, found.catalog, owners)
    planned = planned_install(wanted.release, found)
    if planned.action is Action.UPGRADED:
        _require_same_source(planned, found.catalog)
    if planned.action is Action.REFUSED:
        raise SkillOverlayError(*planned.diagnostics)
    if overlays:
        _require_real(overlay_path(planned.skill, found.places))
    return _Step(entry.id, wanted={base.id: wanted}, overlays=overlays)


def _offered_step(entry: CatalogEntry, found: Suggestions, owners: dict[str, str]) -> _Step:
    """What `install` would take. Only now is a plugin's own repository fetched."""
    source, names, step = found.catalog.source, [entry.id], _Step(entry.id)
    if entry.address:
        address = parse_address(entry.address)
        source, names = open_source(address, found.places, found.repositories), []
    wanted, remarks = from_source(source, names, [found.destination], found.places)
    for each in wanted:
        name = f"{entry.id}:{each.release.name}" if entry.address else entry.id
        try:
            _claim(each.release.name, replace(entry, id=name), found.catalog, owners)
            step.wanted[name] = each.remarked(*remarks)
        except SkillOverlayError as problem:
            step.results.append(_refused(name, problem))
    return step


def _claim(name: str, entry: CatalogEntry, catalog: Catalog, owners: dict[str, str]) -> None:
    if (owner := owners.setdefault(name, entry.id)) != entry.id:
        message = f"the skill of {owner} is called '{name}' too"
        hint = "Pick one of them, or make one extend the other."
        raise SkillOverlayError(
            error("name.duplicate", message, catalog.manifest, entry.line, hint)
        )


def _finish(step: _Step, installs: Mapping[str, Install], places: Places) -> Iterator[PickResult]:
    """The step's results, once its skills are installed. It joins its overlays now."""
    yield from step.results
    for name in step.wanted:
        install = installs[name]
        yield PickResult(name, install.action, install.skill.folder, install.diagnostics)
        try:
            if step.overlays and install.action is Action.REFUSED:
                raise SkillOverlayError(*install.diagnostics)
            yield from (_join(entry, body, install.skill, places) for entry, body in step.overlays)
        except SkillOverlayError as problem:
            yield _refused(step.id, problem)


def _refused(name: str, problem: SkillOverlayError) -> PickResult:
    return PickResult(name, Action.REFUSED, None, problem.diagnostics)


def _require_same_source(planned: Install, catalog: Catalog) -> None:
    """Raise if the install would replace a skill that is not from the catalog."""
    if planned.receipt and planned.receipt.source not in catalog.entries:
        message = f"this skill was installed from '{planned.receipt.source}', not from the catalog"
        hint = "To take the catalog's in its place, move this folder away first."
        raise SkillOverlayError(error("install.taken", message, planned.skill.folder, hint=hint))


def _join(entry: CatalogEntry, body: str, skill: InstalledSkill, places: Places) -> PickResult:
    with writing(places):
        path = overlay_path(skill, places)
        text = text_or_empty(path)
        if picks.is_joined(text, entry.id, body):
            return PickResult(entry.id, Action.UNCHANGED, path)
        _rewrite(path, text + picks.addition(text, entry.id, body))
    return PickResult(
        entry.id, "joined", path, apply_plan(plan_skill(skill, places), places).diagnostics
    )


def _record_import(pick: Choice, found: Suggestions) -> PickResult:
    entry, path = pick.entry, found.workspace / PROJECT_FILE
    text = text_or_empty(path)
    if is_recorded(pick, text):
        return PickResult(entry.id, Action.UNCHANGED, path)
    if clash := inherit_conflict(pick, found):
        return PickResult(entry.id, Action.REFUSED, path, (clash,))
    _require_real(link_between(found.workspace, path) or path)
    start = text if text.strip() else catalog.new_project(found.workspace.name)
    word = SuggestionKind.INHERIT if pick.kind is SuggestionKind.INHERIT else SuggestionKind.USE
    _rewrite(path, catalog.with_import(start, word, entry.id))
    if os.path.isfile(entry.path):
        return PickResult(entry.id, "recorded", path)
    message = f"{entry.id} is recorded, but the catalog has no file for it"
    hint = "Check that the registry which PromptScript uses has it."
    absent = warning("catalog.no-file", message, found.catalog.manifest, entry.line, hint)
    return PickResult(entry.id, "recorded", path, (absent,))


def _rewrite(path: Path, text: str) -> None:
    commit(Plan.of([Change.to(path, encoded_like(content_of(path) or b"", text))]))


def _require_real(path: Path) -> None:
    if link_target(path):
        raise SkillOverlayError(link_refusal(path))
