"""Tell which suggestions a workspace has already, and give it those that were picked."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.catalog import join, prs
from hatch_skill_overlay.catalog.catalog import (
    Catalog,
    CatalogEntry,
    EntryForm,
    SuggestionKind,
    require_inside,
)
from hatch_skill_overlay.catalog.choices import Choice, choose
from hatch_skill_overlay.catalog.detect import detect
from hatch_skill_overlay.catalog.opening import destination_of_picks
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    warning,
)
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.paths import link_between
from hatch_skill_overlay.disk.plan import Change, Plan
from hatch_skill_overlay.disk.reader import content_of, link_target
from hatch_skill_overlay.document.names import OWN_FILES
from hatch_skill_overlay.document.text import encoded_like, read_text
from hatch_skill_overlay.installing.add import from_source
from hatch_skill_overlay.installing.carry import carry_in
from hatch_skill_overlay.installing.locks import source_text
from hatch_skill_overlay.installing.source import open_source
from hatch_skill_overlay.installing.wanted import SourceReading, Wanted
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.records.lockfile import lock_of
from hatch_skill_overlay.sources.address import parse_address
from hatch_skill_overlay.sources.installed.overlays import existing_overlay, safest_place
from hatch_skill_overlay.sources.release import Release
from hatch_skill_overlay.sources.repositories import Repositories
from hatch_skill_overlay.targets.agent.apply import apply_plan
from hatch_skill_overlay.targets.agent.destination import Destination
from hatch_skill_overlay.targets.agent.index import InstalledIndex
from hatch_skill_overlay.targets.agent.install import plan_installs
from hatch_skill_overlay.targets.agent.install_plan import Action, Install, link_refusal
from hatch_skill_overlay.targets.agent.plan import plan_skill
from hatch_skill_overlay.targets.agent.recovery import recover, writing

PROJECT_FILE = ".promptscript/project.prs"


@dataclass(frozen=True)
class Suggestions:
    catalog: Catalog
    places: Places
    destination: Destination
    workspace: Path
    index: InstalledIndex
    repositories: Repositories
    choices: tuple[Choice, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class PickResult:
    """One thing that a pick did, or found done."""

    id: str
    action: str
    """An install's action, `joined` or `recorded`."""
    path: Path | None = None
    diagnostics: tuple[Diagnostic, ...] = ()


def suggestions_for(places: Places, catalog: Catalog, repositories: Repositories) -> Suggestions:
    """The catalog's suggestions for the workspace, marked if installed. Writes nothing."""
    destination = destination_of_picks(places)
    assert destination.workspace is not None
    index = InstalledIndex(places)
    found = Suggestions(catalog, places, destination, destination.workspace, index, repositories)
    findings = detect(found.workspace, catalog.root)
    choices, cycles = choose(catalog, findings, destination.host)
    problems = [*catalog.diagnostics, *findings.diagnostics, *cycles]
    marked: list[Choice] = []
    for choice in choices:
        try:
            is_installed = all(_is_installed(each, found) for each in (choice, *choice.needs))
            clash = _inherit_conflict(choice, found)
        except SkillOverlayError:
            # It is reported if the user picks it.
            is_installed, clash = False, None
        problems += [clash] if clash else []
        # Two plugins' skills of one name cannot both be installed.
        name = choice.entry.id.rpartition(":")[2]
        is_second = any(each.entry.id.rpartition(":")[2] == name for each in marked)
        marked.append(
            replace(choice, is_installed=is_installed, is_checked=not (clash or is_second))
        )
    return replace(found, choices=tuple(marked), diagnostics=tuple(problems))


def take(picks: Sequence[Choice], found: Suggestions) -> list[PickResult]:
    """Carry out the picks. One that fails holds up no other, and every problem is in the result."""
    recover(found.places)
    steps: dict[str, PickResult] = {}
    owners: dict[str, str] = {}
    for pick in picks:
        try:
            for step in (s for each in (*pick.needs, pick) for s in _take(each, found, owners)):
                steps.setdefault(step.id, step)
        except SkillOverlayError as problem:
            steps[pick.entry.id] = PickResult(
                pick.entry.id, Action.REFUSED, None, problem.diagnostics
            )
    return list(steps.values())


def _take(pick: Choice, found: Suggestions, owners: dict[str, str]) -> Iterator[PickResult]:
    """Carry out one pick. `owners` has the entry that each skill's name went to in this run."""
    if pick.entry.form is EntryForm.PRS:
        yield _record_import(pick, found)
        return
    if pick.entry.form is EntryForm.OFFERED:
        yield from _take_offered(pick.entry, found)
        return
    base, overlays = _base_and_overlays(pick.entry, found.catalog)
    wanted = _wanted(base, found)
    release = wanted.release
    if (owner := owners.setdefault(release.name, base.id)) != base.id:
        message = f"the skill of {owner} is called '{release.name}' too"
        hint = "Pick one of them, or make one extend the other."
        line = base.line
        raise SkillOverlayError(
            error("name.duplicate", message, found.catalog.manifest, line, hint)
        )
    planned = _planned(release, found)
    if planned.action is Action.UPGRADED:
        _require_same_source(planned, found.catalog)
    if planned.action is Action.REFUSED:
        raise SkillOverlayError(*planned.diagnostics)
    if overlays:
        _require_real(_overlay_path(planned.skill, found.places))
    [install] = carry_in([wanted], found.places, index=found.index)
    if install.action is Action.REFUSED:
        raise SkillOverlayError(*install.diagnostics)
    yield PickResult(base.id, install.action, install.skill.folder, install.diagnostics)
    for entry, body in overlays:
        yield _join(entry, body, install.skill, found.places)


def _take_offered(entry: CatalogEntry, found: Suggestions) -> Iterator[PickResult]:
    """Install as `install` would. Only now is a plugin's own repository fetched."""
    source, names = found.catalog.source, [entry.id]
    if entry.address:
        source, names = (
            open_source(parse_address(entry.address), found.places, found.repositories),
            [],
        )
    wanted, remarks = from_source(source, names, [found.destination], found.places)
    for each in carry_in(wanted, found.places, index=found.index):
        name = f"{entry.id}:{each.release.name}" if entry.address else entry.id
        yield PickResult(name, each.action, each.skill.folder, (*remarks, *each.diagnostics))


def _is_installed(choice: Choice, found: Suggestions) -> bool:
    if choice.entry.form is EntryForm.OFFERED:
        return _is_locked(choice.entry, found)
    if choice.entry.form is EntryForm.PRS:
        return _is_recorded(choice, _text_at(found.workspace / PROJECT_FILE))
    if not os.path.isdir(found.destination.path):
        return False
    base, overlays = _base_and_overlays(choice.entry, found.catalog)
    release = _wanted(base, found).release
    if not os.path.isdir(found.destination.path / release.name):
        return False
    planned = _planned(release, found)
    if planned.action is not Action.UNCHANGED:
        return False
    text = _text_at(_overlay_path(planned.skill, found.places))
    return all(join.is_joined(text, entry.id, body) for entry, body in overlays)


def _is_locked(entry: CatalogEntry, found: Suggestions) -> bool:
    lock = lock_of(found.places.home, found.workspace)
    address = parse_address(entry.address) if entry.address else found.catalog.source.address
    return any(
        (each.source, each.path) == (source_text(address, lock, found.places), address.path)
        and (entry.address or entry.id == (each.skill or each.name))
        and os.path.isdir(found.destination.path / each.name)
        for each in lock.entries
    )


def _base_and_overlays(
    entry: CatalogEntry, catalog: Catalog
) -> tuple[CatalogEntry, list[tuple[CatalogEntry, str]]]:
    """The skill to install, and the overlays on it with their text, the lowest first."""
    overlays: list[CatalogEntry] = []
    while entry.form is EntryForm.OVERLAY and entry.extends and entry not in overlays:
        overlays.insert(0, entry)
        entry = catalog.entries[entry.extends]
    if entry.form is not EntryForm.SKILL:
        top = overlays[-1] if overlays else entry
        message = f"the overlay {top.id} leads to no skill that can be installed"
        hint = "Let its 'extends' name an entry that is a skill's folder or template."
        raise SkillOverlayError(error("catalog.no-base", message, catalog.manifest, top.line, hint))
    return entry, [(each, _overlay_body(each, catalog)) for each in overlays]


def _overlay_body(entry: CatalogEntry, catalog: Catalog) -> str:
    if not os.path.isfile(entry.path):
        raise _missing(entry, catalog)
    text = read_text(entry.path)
    overlay = parse_overlay(text, Layer.WORKSPACE, entry.path)
    if has_errors(overlay.diagnostics):
        raise SkillOverlayError(*overlay.diagnostics)
    if overlay.header.keys or overlay.header.variables or entry.path.with_name(OWN_FILES).is_dir():
        message = "a catalog's overlay is joined to yours, so it can bring no frontmatter or files"
        hint = "Copy it into the workspace by hand."
        raise SkillOverlayError(error("catalog.invalid", message, entry.path, 1, hint))
    return join.body_of(text, overlay)


def _wanted(entry: CatalogEntry, found: Suggestions) -> Wanted:
    if not os.path.isdir(entry.path):
        raise _missing(entry, found.catalog)
    _require_contents_inside(entry, found.catalog)
    source, places = found.catalog.source.below(entry.path), found.places
    reading = SourceReading(
        source, found.destination, lock_of(places.home, found.workspace), places
    )
    for release in source.offer(found.destination, (), places).releases:
        if release.path and release.path.parent == entry.path:
            return reading.wanted([release])[0].labelled(entry.id)
    raise _missing(entry, found.catalog)


def _require_contents_inside(entry: CatalogEntry, catalog: Catalog) -> None:
    """Raise if a link in the entry's folder leads out of the catalog.

    `install` lets links lead anywhere in the source's repository, which a catalog may not.
    """
    seen = set()
    for parent, folders, files in os.walk(entry.path, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
        seen.add(real)
        for path in (Path(parent, name) for name in (*folders, *files)):
            if link_target(path):
                require_inside(path, catalog.manifest, entry.line)


def _planned(release: Release, found: Suggestions) -> Install:
    [install] = plan_installs([release], found.destination, found.index)
    return install


def _require_same_source(planned: Install, catalog: Catalog) -> None:
    """Raise if the install would replace a skill that is not from the catalog."""
    if planned.receipt and planned.receipt.source not in catalog.entries:
        message = f"this skill was installed from '{planned.receipt.source}', not from the catalog"
        hint = "To take the catalog's in its place, move this folder away first."
        raise SkillOverlayError(error("install.taken", message, planned.skill.folder, hint=hint))


def _overlay_path(skill: InstalledSkill, places: Places) -> Path:
    # A skill that is yet to be installed has no names but its own.
    skill = replace(skill, overlay_names=skill.overlay_names or (skill.name,))
    return existing_overlay(skill, places, skill.scope) or safest_place(skill, places, skill.scope)


def _join(entry: CatalogEntry, body: str, skill: InstalledSkill, places: Places) -> PickResult:
    with writing(places):
        path = _overlay_path(skill, places)
        text = _text_at(path)
        if join.is_joined(text, entry.id, body):
            return PickResult(entry.id, Action.UNCHANGED, path)
        _rewrite(path, text + join.addition(text, entry.id, body))
    return PickResult(
        entry.id, "joined", path, apply_plan(plan_skill(skill, places), places).diagnostics
    )


def _record_import(pick: Choice, found: Suggestions) -> PickResult:
    entry, path = pick.entry, found.workspace / PROJECT_FILE
    text = _text_at(path)
    if _is_recorded(pick, text):
        return PickResult(entry.id, Action.UNCHANGED, path)
    if clash := _inherit_conflict(pick, found):
        return PickResult(entry.id, Action.REFUSED, path, (clash,))
    _require_real(link_between(found.workspace, path) or path)
    start = text if text.strip() else prs.new_project(found.workspace.name)
    word = SuggestionKind.INHERIT if pick.kind is SuggestionKind.INHERIT else SuggestionKind.USE
    _rewrite(path, prs.with_import(start, word, entry.id))
    if os.path.isfile(entry.path):
        return PickResult(entry.id, "recorded", path)
    message = f"{entry.id} is recorded, but the catalog has no file for it"
    hint = "Check that the registry which PromptScript uses has it."
    absent = warning("catalog.no-file", message, found.catalog.manifest, entry.line, hint)
    return PickResult(entry.id, "recorded", path, (absent,))


def _is_recorded(choice: Choice, text: str) -> bool:
    return any(each.path == choice.entry.id.removesuffix(".prs") for each in prs.imports(text))


def _inherit_conflict(choice: Choice, found: Suggestions) -> Diagnostic | None:
    """A warning if the project already inherits from another entry.

    A `.prs` file inherits from one other, and we do not replace the user's choice.
    """
    if choice.kind is not SuggestionKind.INHERIT or choice.entry.form is not EntryForm.PRS:
        return None
    text = _text_at(path := found.workspace / PROJECT_FILE)
    parent = next((each for each in prs.imports(text) if each.word == SuggestionKind.INHERIT), None)
    if parent is None or _is_recorded(choice, text):
        return None
    message = f"the project inherits {parent.path}, so it cannot inherit {choice.entry.id} too"
    hint = "To switch, remove this line and run this again."
    return warning("suggest.inherit", message, path, text.count("\n", 0, parent.end) + 1, hint)


def _text_at(path: Path) -> str:
    return read_text(path) if os.path.exists(path) else ""


def _rewrite(path: Path, text: str) -> None:
    commit(Plan.of([Change.to(path, encoded_like(content_of(path) or b"", text))]))


def _require_real(path: Path) -> None:
    if link_target(path):
        raise SkillOverlayError(link_refusal(path))


def _missing(entry: CatalogEntry, catalog: Catalog) -> SkillOverlayError:
    name = entry.path.relative_to(catalog.root).as_posix()
    message = f"{entry.id} has no skill or overlay at '{name}'"
    hint = "Let its 'path' name a skill's folder, a SKILL.local.md or a .prs file."
    return SkillOverlayError(error("catalog.missing", message, catalog.manifest, entry.line, hint))
