"""Check a workspace whole: its own skills, each `X.yaml`, and each runx graph."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.settings import Table
from hatch_skill_overlay.context.skill_files import EVERY_TEMPLATE, SkillSource
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    closest,
    error,
    unique,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import (
    FOR_ALL,
    OVERLAY_FILE,
    SKILL_FILE,
    WRAPPER_FILE,
    is_overlay_name,
    is_skill_file,
)
from hatch_skill_overlay.document.text import read_searchable, read_text, split_lines
from hatch_skill_overlay.document.validate import UPLOAD, check_leftovers
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.overlays import find_overlays
from hatch_skill_overlay.installed.places import Places, places_around
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.pins.search import WRAPPERS_FOLDER, is_yaml, wrapper_files, yaml_files
from hatch_skill_overlay.project.build import upload_warnings
from hatch_skill_overlay.project.finder import find_skills, skill_at
from hatch_skill_overlay.project.project import Audience, Project, find_root, load_project
from hatch_skill_overlay.project.rendering import Rendering, render_project, require_skills
from hatch_skill_overlay.project.skills import BuiltSkill

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.graph import GraphStep
    from hatch_skill_overlay.pins.lint import Governed


@dataclass(frozen=True)
class Report:
    skills: tuple[BuiltSkill, ...] = ()
    governed: tuple[Governed, ...] = ()
    steps: tuple[GraphStep, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()


def check_all(
    paths: Sequence[Path],
    here: Path,
    overrides: Table,
    layers: LayerChoice | None = None,
    registry: Path | None = None,
) -> Report:
    """Check all that lies at these paths, or with none the project that `here` lies in."""
    reports: dict[Path, Report] = {}
    loaded: dict[Path, SkillsReport] = {}
    unapplied: list[Diagnostic] = []
    for path in paths or [find_root(here) or here]:
        places = places_around(_settings_folder(path, here))
        if files := loaded_files(path, places):
            loaded[path] = check_loaded(files, load_project(places.project.root, overrides))
        if layers is None or layers:
            unapplied += layer_problems(path, places)
        if reader.is_dir(path) or _is_yaml_file(path):
            files = list(yaml_files(path, places.project.out)) if reader.is_dir(path) else [path]
            files += [] if paths else wrapper_files(places)
            reports[path] = _check_yaml(list(dict.fromkeys(files)), places, registry)
    governed = {each.wrapper.path: each for report in reports.values() for each in report.governed}
    steps = dict.fromkeys(step for report in reports.values() for step in report.steps)
    found = [each for report in reports.values() for each in report.diagnostics]

    checked = list(loaded.values())
    others = [path for path in paths if not (_is_yaml_file(path) or path in loaded)]
    if others or not (paths or loaded):
        borrowed = [*_borrowed_folders(list(governed.values())), *([registry] if registry else [])]
        governing = [path for path, report in reports.items() if report != Report()]
        checked.append(check_paths(others, here, overrides, layers, borrowed, governing))
    own = [each for report in checked for each in report.diagnostics]
    said = {(each.id, each.path, each.line) for each in own}
    own += (each for each in unapplied if (each.id, each.path, each.line) not in said)
    skills = tuple(skill for report in checked for skill in report.skills)
    return Report(skills, tuple(governed.values()), tuple(steps), unique([*own, *found]))


def _is_yaml_file(path: Path) -> bool:
    return is_yaml(path) and reader.is_file(path)


def _settings_folder(path: Path, here: Path) -> Path:
    """The folder whose settings and installed skills count for a path."""
    folder = path if reader.is_dir(path) else path.parent
    above = (each.parent for each in (folder, *folder.parents) if each.name == WRAPPERS_FOLDER)
    return find_root(folder) or next(above, here if path.is_relative_to(here) else folder)


def _may_be_graph(file: Path) -> bool:
    return "steps" in read_searchable(file)


def _check_yaml(files: Sequence[Path], places: Places, registry: Path | None) -> Report:
    graphs = list(filter(_may_be_graph, files))
    wrappers = [file for file in files if file.name == WRAPPER_FILE]
    if not (graphs or wrappers):
        return Report()
    from hatch_skill_overlay.pins.graph import bounded, read_steps
    from hatch_skill_overlay.pins.lint import examine_files

    project = places.project
    steps: list[GraphStep] = []
    found: list[Diagnostic] = []
    for file in graphs:
        try:
            steps += read_steps(file)
        except SkillOverlayError as problem:
            found += problem.diagnostics
    targets = filter(None, (step.target(project.root) for step in steps))
    in_reach = [*filter(is_yaml, targets), *(wrapper_files(places) if steps else ())]
    known = examine_files(dict.fromkeys([*wrappers, *in_reach]), places, registry)
    steps = [bounded(step, known, project) for step in steps]
    wanted = {*wrappers, *(step.overlay for step in steps)}
    governed = [each for each in known if each.wrapper.path in wanted]
    found += (each for one in governed for each in one.diagnostics)
    found += (each for step in steps for each in step.diagnostics)
    kept = project.settings.without_ignored(found)
    return Report((), tuple(governed), tuple(steps), kept)


def _borrowed_folders(governed: Sequence[Governed]) -> Iterator[Path]:
    for each in governed:
        if each.borrowed and not each.borrowed.plan:
            yield each.borrowed.file.parent
        if each.wrapper.registry:
            yield absolute_path(each.wrapper.registry, each.wrapper.root)


# PART: Check whatever the user points at: a project, a folder of skills, a skill or an overlay.


@dataclass(frozen=True)
class SkillsReport:
    skills: tuple[BuiltSkill, ...]
    diagnostics: tuple[Diagnostic, ...]


def check_paths(
    paths: Sequence[Path],
    here: Path,
    overrides: Table,
    layers: LayerChoice | None = None,
    borrowed: Sequence[Path] = (),
    may_be_empty: Sequence[Path] = (),
) -> SkillsReport:
    """Check the skills and overlays at these paths, or with none the project around `here`.

    Skills in a `borrowed` folder are not the user's to mend, so they count only if they are named
    or get built. A path in `may_be_empty` holds something else to check, and needs no skill.
    """
    by_root: dict[Path, list[Path]] = defaultdict(list)
    for path in paths or [find_root(here) or here]:
        folder = path if reader.is_dir(path) else path.parent
        by_root[find_root(folder) or (here if path.is_relative_to(here) else folder)].append(path)
    skills: list[BuiltSkill] = []
    diagnostics: list[Diagnostic] = []
    for root, own_paths in by_root.items():
        try:
            project = load_project(root, overrides)
            report = _check_in(project, own_paths, layers, not paths, borrowed, may_be_empty)
        except SkillOverlayError as problem:
            report = SkillsReport((), problem.diagnostics)
        skills += report.skills
        diagnostics += report.diagnostics
    return SkillsReport(tuple(skills), unique(diagnostics))


def check_loaded(files: Sequence[Path], project: Project) -> SkillsReport:
    """Check installed skills as an agent reads them: no template is rendered, no layer added."""
    settings = replace(project.settings, copy=EVERY_TEMPLATE)
    project = replace(project, settings=settings, links_may_leave=True)
    sources = list({real_path(file): skill_at(file, project.selection) for file in files}.values())
    rendering = render_project(project, Audience.YOU, layers=frozenset(), sources=sources)
    findings = project.settings.without_ignored(_check_finished_files(rendering, has_build=False))
    return SkillsReport(rendering.skills, (*_with_unloadable_as_errors(rendering, ()), *findings))


def _check_in(
    project: Project,
    paths: Sequence[Path],
    layers: LayerChoice | None,
    is_build_input: bool,
    borrowed: Sequence[Path],
    may_be_empty: Sequence[Path],
) -> SkillsReport:
    sources: list[SkillSource] = []
    findings: list[Diagnostic] = []
    for path in paths:
        overlays = list(_overlays_at(path, project))
        findings += (each for overlay in overlays for each in _check_overlay(overlay, project))
        try:
            found = _sources_at(path, project, bool(overlays) or path in may_be_empty)
            sources += (each for each in found if not _is_borrowed(each, path, project, borrowed))
        except SkillOverlayError as problem:
            findings += problem.diagnostics
    sources = list({real_path(source.file): source for source in sources}.values())
    # No build publishes an installed skill, so it may be a link to anywhere.
    built = {source for source in project.skills if not project.lookup.is_personal(source.file)}
    project = replace(project, links_may_leave=built.isdisjoint(sources))
    rendering = render_project(project, Audience.YOU, layers=layers, sources=sources)
    has_build = is_build_input or bool(project.settings_files)
    findings += _check_finished_files(rendering, has_build)
    findings += upload_warnings(rendering) if rendering.host == UPLOAD else ()
    kept = project.settings.without_ignored(findings)
    remarks = project.remarks if project.root in paths and project.skills else ()
    return SkillsReport(
        rendering.skills,
        (*_with_unloadable_as_errors(rendering, built if has_build else ()), *kept, *remarks),
    )


def _with_unloadable_as_errors(
    rendering: Rendering, built: Collection[SkillSource]
) -> Iterator[Diagnostic]:
    """The diagnostics, with what a build would mend as an error in a skill that no build takes."""
    unbuilt = {skill.source.file for skill in rendering.skills if skill.source not in built}
    for found in rendering.diagnostics:
        is_dropped = found.id == "file.unloadable" and found.path in unbuilt
        yield replace(found, severity="error") if is_dropped else found


def _is_borrowed(
    source: SkillSource, named: Path, project: Project, borrowed: Sequence[Path]
) -> bool:
    is_built = project.root not in project.sources and source in project.skills
    below = (folder for folder in borrowed if not named.is_relative_to(folder))
    return not is_built and any(map(source.file.is_relative_to, below))


def _sources_at(path: Path, project: Project, may_be_empty: bool) -> Sequence[SkillSource]:
    if not reader.lexists(path):
        hint = "Name a project, a folder of skills, a skill or an overlay."
        raise SkillOverlayError(
            error("file.inaccessible", "there is no such path", path, hint=hint)
        )
    if not reader.is_dir(path):
        return _sources_of_file(path, project)
    if path == project.root:
        if project.skills:
            return [_with_own_folder_if_lone(source, project) for source in project.skills]
        folders = [path / name for name in PROJECT_FOLDERS]
    else:
        folders = [path]
    known = {source.file: source for source in (*project.found.nested, *project.skills)}
    found = [
        known.get(source.file, source)
        for source in find_skills(folders, project.selection).skills
        if source.folder == path or source not in project.found.nested
    ]
    if found or may_be_empty:
        return found
    return require_skills(replace(project, settings=replace(project.settings, source=(str(path),))))


def _with_own_folder_if_lone(source: SkillSource, project: Project) -> SkillSource:
    """The source, marked as in its own folder if it is a lone skill with no project around it."""
    is_lone = source.folder == project.root and not (project.settings_files or source.apart)
    return source._replace(in_own_folder=True) if is_lone and not source.is_template else source


def _sources_of_file(path: Path, project: Project) -> Sequence[SkillSource]:
    if own := [source for source in project.skills if source.file == path]:
        return [_with_own_folder_if_lone(source, project) for source in own]
    if is_skill_file(path.name):
        return [skill_at(path)]
    if is_overlay_name(path.name):
        users = [source for source in project.skills if path.parent.name in _overlay_names(source)]
        beside = path.with_name(SKILL_FILE)
        return users or ([skill_at(beside)] if reader.is_file(beside) else [])
    is_input = (
        any(map(path.is_relative_to, project.search_folders))
        and project.root not in project.sources
    )
    if project.skills and (is_input or path in project.settings_files):
        return project.skills
    return [SkillSource(path, in_own_folder=False)]


def _overlay_names(source: SkillSource) -> list[str]:
    return source.overlay_names(source.folder.name)


def _overlays_at(path: Path, project: Project) -> Iterator[Path]:
    """Overlays that are checked even if no skill here takes them."""
    if path == project.root:
        for name in PROJECT_FOLDERS:
            yield from sorted(reader.glob(path / name, f"*/{OVERLAY_FILE}"))
    elif reader.is_dir(path):
        yield from sorted(
            [*reader.glob(path, OVERLAY_FILE), *reader.glob(path, f"*/{OVERLAY_FILE}")]
        )
    elif is_overlay_name(path.name) and reader.lexists(path):
        yield path


def _check_overlay(path: Path, project: Project) -> Iterator[Diagnostic]:
    try:
        yield from parse_overlay(read_text(path), Layer.WORKSPACE, path).diagnostics
    except SkillOverlayError as problem:
        yield from problem.diagnostics
    name = path.parent.name
    names = {
        each for source in project.skills for each in (source.folder.name, *_overlay_names(source))
    }
    is_unclaimed = name not in (*names, FOR_ALL) and not reader.exists(path.with_name(SKILL_FILE))
    if is_unclaimed and (meant := closest(name, names, cutoff=0.85)):
        message = f"this project has no skill '{name}' to take this overlay"
        hint = f"Did you mean '{meant}'? Then rename the overlay's folder."
        yield warning("overlay.unused", message, path, hint=hint)


def _check_finished_files(rendering: Rendering, has_build: bool) -> Iterator[Diagnostic]:
    """Check the files that an agent reads as they are: no build fills their placeholder."""
    built = set(rendering.project.skills) if has_build else set()
    for skill in rendering.skills:
        path = skill.folder / SKILL_FILE if skill.source.is_template else skill.source.file
        if (skill.source in built and not skill.source.is_template) or not reader.is_file(path):
            continue
        try:
            found = check_leftovers(split_lines(read_text(path)))
            yield from (replace(each, path=path) for each in found if each.is_error)
        except SkillOverlayError as problem:
            yield from problem.diagnostics


# PART: Check installed skills: what the agent loads, and whether your layers are in it.

_OF_THIS_MACHINE = ("overlay.section-changed", "overlay.widens", "installed.unsettled")
"""What depends on what this machine has seen before, and so cannot be a team's gate."""


def loaded_files(path: Path, places: Places) -> list[Path]:
    """The `SKILL.md` files that agents load from this part of the home folder, if it is one."""
    tops = [top for top in places.home.skills_folders if path.is_relative_to(top)]
    is_project = places.project.settings_files and not places.project.is_just_home
    if not tops or (is_project and places.project.root.is_relative_to(tops[0])):
        return []
    ways = (w for s in find_installed(places) for w in s.ways if w.host in s.hosts)
    return sorted({w.file for w in ways if w.file.is_relative_to(path) and not w.is_too_deep})


def layer_problems(path: Path, places: Places) -> Iterator[Diagnostic]:
    """What keeps the edits and the overlays at this path out of their installed skills."""
    folders = (w / name for w in places.workspaces for name in PROJECT_FOLDERS)
    near = (f for f in (*folders, *places.home.skills_folders) if _overlap(f, path))
    if not any(map(reader.is_dir, near)):
        return
    places, project = replace(places, assumes_trust=True), places.project
    built = {each.folder for each in project.skills} if project.settings_files else set()
    for skill in (each for each in find_installed(places) if each.folder not in built):
        overlays = find_overlays(skill, places)
        is_here = any(_overlap(each.parent, path) for each in _files_of(skill))
        if not (is_here or any(each.path.is_relative_to(path) for each in overlays.every)):
            continue
        plan = plan_skill(skill, places, overlays=overlays)
        found = [*plan.diagnostics, *_stale(plan)] if plan.is_yours else []
        yield from places.without_ignored(
            each
            for each in found
            if each.severity != "note" and each.id not in _OF_THIS_MACHINE
            if is_here or (each.path and each.path.is_relative_to(path))
        )


def _files_of(skill: InstalledSkill) -> Sequence[Path]:
    return [skill.file, *(way.file for way in skill.ways)]


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _stale(plan: SkillPlan) -> Iterator[Diagnostic]:
    if plan.state is State.PENDING:
        message = "this skill does not match its overlays and its ledger"
        hint = f"Run 'skill-overlay apply {shlex.quote(plan.skill.name_to_type)}'"
        hint += ", and commit the result." if plan.skill.workspace else "."
        yield warning("installed.stale", message, plan.skill.file, hint=hint)


# PART: `check`: validate skills, overlays, pins and graphs.
