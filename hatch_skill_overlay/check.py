"""Check whatever the user points at: skills, overlays, installed skills, `X.yaml` and graphs."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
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
    without_notes,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, are_nested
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
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice
from hatch_skill_overlay.overlay.parse import parse_overlay
from hatch_skill_overlay.pins.search import WRAPPERS_FOLDER, is_yaml, wrapper_files, yaml_files
from hatch_skill_overlay.project.finder import find_skills, skill_at
from hatch_skill_overlay.project.project import Audience, Project, find_root, load_project
from hatch_skill_overlay.project.rendering import render_project, require_skills
from hatch_skill_overlay.project.skills import BuiltSkill, unloadable_warnings

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.graph import GraphStep
    from hatch_skill_overlay.pins.lint import CheckedWrapper


@dataclass(frozen=True)
class Report:
    """What was checked, and the problems that were found."""

    skills: tuple[BuiltSkill, ...] = ()
    governed: tuple[CheckedWrapper, ...] = ()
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
    skill_reports: list[Report] = []
    yaml_reports: dict[Path, Report] = {}
    unapplied: list[Diagnostic] = []
    by_root: dict[Path, list[Path]] = defaultdict(list)
    for path in paths or [find_root(here) or here]:
        folder = path if reader.is_dir(path) else path.parent
        root, fallback = find_root(folder), here if path.is_relative_to(here) else folder
        workspaces = (e.parent for e in (folder, *folder.parents) if e.name == WRAPPERS_FOLDER)
        places = places_around(root or next(workspaces, fallback))
        is_yaml_file = is_yaml(path) and reader.is_file(path)
        if files := _files_that_agents_load(path, places):
            project = load_project(places.project.root, overrides)
            skill_reports.append(_check_installed(files, project))
        elif not is_yaml_file:
            by_root[root or fallback].append(path)
        if layers is None or layers:
            unapplied += _unapplied_layer_problems(path, places)
        if is_yaml_file or reader.is_dir(path):
            files = [path] if is_yaml_file else list(yaml_files(path, places.project.out))
            files += [] if paths else wrapper_files(places)
            yaml_reports[path] = _check_yaml(list(dict.fromkeys(files)), places, registry)

    governed = {e.wrapper.path: e for report in yaml_reports.values() for e in report.governed}
    steps = dict.fromkeys(step for report in yaml_reports.values() for step in report.steps)
    borrowed = [*_borrowed_folders(governed.values()), *([registry] if registry else [])]
    with_yaml = [path for path, report in yaml_reports.items() if report != Report()]
    for root, own_paths in by_root.items():
        try:
            project = load_project(root, overrides)
            skill_reports += _check_sources(
                project, own_paths, layers, not paths, borrowed, with_yaml
            )
        except SkillOverlayError as problem:
            skill_reports.append(Report(diagnostics=problem.diagnostics))

    found = [each for report in skill_reports for each in report.diagnostics]
    reported = {(each.id, each.path, each.line) for each in found}
    found += (each for each in unapplied if (each.id, each.path, each.line) not in reported)
    found += (each for report in yaml_reports.values() for each in report.diagnostics)
    skills = tuple(skill for report in skill_reports for skill in report.skills)
    return Report(skills, tuple(governed.values()), tuple(steps), unique(found))


def _check_yaml(files: Sequence[Path], places: Places, registry: Path | None) -> Report:
    """Check each `X.yaml` and each runx graph among these files."""
    graphs = [file for file in files if "steps" in read_searchable(file)]
    wrappers = [file for file in files if file.name == WRAPPER_FILE]
    if not (graphs or wrappers):
        return Report()
    from hatch_skill_overlay.pins.graph import bounded, read_steps
    from hatch_skill_overlay.pins.lint import check_wrapper_files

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
    known = check_wrapper_files(dict.fromkeys([*wrappers, *in_reach]), places, registry)
    steps = [bounded(step, known, project) for step in steps]
    wanted = {*wrappers, *(step.overlay for step in steps)}
    governed = [each for each in known if each.wrapper.path in wanted]
    found += (each for one in governed for each in one.diagnostics)
    found += (each for step in steps for each in step.diagnostics)
    return Report((), tuple(governed), tuple(steps), project.settings.without_ignored(found))


def _borrowed_folders(governed: Iterable[CheckedWrapper]) -> Iterator[Path]:
    """Yield the folders that hold other people's skills for an `X.yaml` to wrap."""
    for each in governed:
        if each.borrowed and not each.borrowed.plan:
            yield each.borrowed.file.parent
        if each.wrapper.registry:
            yield absolute_path(each.wrapper.registry, each.wrapper.root)


def _check_sources(
    project: Project,
    paths: Sequence[Path],
    layers: LayerChoice | None,
    is_default_path: bool,
    borrowed: Sequence[Path],
    may_be_empty: Sequence[Path],
) -> Iterator[Report]:
    """Check the skills and overlays at these paths of one project.

    The project's own skills are checked together, as a build has them. Any others are checked with
    those of the same path or agent's folder, so two agents may each have a copy of one skill.

    Skills in a `borrowed` folder are not the user's to mend, so they count only if they are named
    or get built. A path in `may_be_empty` holds something else to check, and needs no skill.
    """
    own = set(project.skills)
    sources: dict[Path, tuple[Path | None, SkillSource]] = {}
    found: list[Diagnostic] = []
    for path in paths:
        overlays = _overlays_at(path, project)
        found += (each for overlay in overlays for each in _check_overlay(overlay, project))
        unnamed = [folder for folder in borrowed if not path.is_relative_to(folder)]
        try:
            for place, source in _skills_at(path, project, bool(overlays) or path in may_be_empty):
                is_built = project.root not in project.sources and source in own
                if is_built or not any(map(source.file.is_relative_to, unnamed)):
                    sources[real_path(source.file)] = None if source in own else place, source
        except SkillOverlayError as problem:
            found += problem.diagnostics
    sets: dict[Path | None, list[SkillSource]] = {}
    for key, source in sources.values():
        sets.setdefault(key, []).append(source)
    # No build publishes an installed skill, so it may be a link to anywhere.
    is_installed = all(project.lookup.is_personal(source.file) for source in sets.get(None, ()))
    project = replace(project, links_may_leave=is_installed)
    built = own if is_default_path or project.settings_files else set()
    # With no skill at all, the settings and the host are still checked.
    yield from (_check_skills(each, project, layers, built) for each in sets.values() or [[]])
    found += project.remarks if project.root in paths and own else ()
    yield Report(diagnostics=project.settings.without_ignored(found))


def _check_installed(files: Sequence[Path], project: Project) -> Report:
    """Check installed skills as an agent reads them: no template is rendered, no layer added."""
    settings = replace(project.settings, copy=EVERY_TEMPLATE)
    project = replace(project, settings=settings, links_may_leave=True)
    sources = list({real_path(file): skill_at(file, project.selection) for file in files}.values())
    return _check_skills(sources, project, layers=frozenset(), built=())


def _check_skills(
    sources: Sequence[SkillSource],
    project: Project,
    layers: LayerChoice | None,
    built: Collection[SkillSource],
) -> Report:
    """Check skills that lie together. What a build would mend is an error, unless it is `built`."""
    rendering = render_project(project, Audience.YOU, layers=layers, sources=sources)
    unloadable: set[Diagnostic] = set()
    more = list(rendering.upload_warnings()) if rendering.host == UPLOAD else []
    for source in (skill.source for skill in rendering.skills):
        if source not in built or project.lookup.is_personal(source.file):
            unloadable.update(unloadable_warnings(source.file, rendering.host))
        if source.is_template:
            more += _check_finished_file(source.folder / SKILL_FILE)
        elif source not in built:
            more += _check_finished_file(source.file)
    found = [replace(d, severity="error") if d in unloadable else d for d in rendering.diagnostics]
    return Report(rendering.skills, diagnostics=(*found, *project.settings.without_ignored(more)))


def _check_finished_file(path: Path) -> list[Diagnostic]:
    """Check a `SKILL.md` that an agent reads as it is, so that no build fills its placeholder."""
    try:
        lines = split_lines(read_text(path)) if reader.is_file(path) else []
    except SkillOverlayError as problem:
        return list(problem.diagnostics)
    return [replace(each, path=path) for each in check_leftovers(lines) if each.is_error]


def _skills_at(path: Path, project: Project, may_be_empty: bool) -> list[tuple[Path, SkillSource]]:
    """Return each skill at the path, with the path or the agent's folder in which it was found."""
    if not reader.lexists(path):
        message = "this path does not exist"
        hint = "Name a project, a folder of skills, a skill or an overlay."
        raise SkillOverlayError(error("file.inaccessible", message, path, hint=hint))
    if not reader.is_dir(path) or (path == project.root and project.skills):
        return [(path, source) for source in _skills_using(path, project)]
    folders = [path / name for name in PROJECT_FOLDERS] if path == project.root else [path]
    known = {source.file: source for source in (*project.found.nested, *project.skills)}
    found = [
        (folder, known.get(source.file, source))
        for folder in folders
        for source in find_skills([folder], project.selection).skills
        if source.folder == path or source not in project.found.nested
    ]
    if found or may_be_empty:
        return found
    settings = replace(project.settings, source=(str(path),))
    return [(path, source) for source in require_skills(replace(project, settings=settings))]


def _skills_using(file: Path, project: Project) -> Sequence[SkillSource]:
    """Return the skills to check for the root, a skill's file, an overlay or any other file."""
    if own := [source for source in project.skills if file in (project.root, source.file)]:
        return [_with_own_folder_if_lone(source, project) for source in own]
    if is_skill_file(file.name):
        return [skill_at(file)]
    if is_overlay_name(file.name):
        users = [s for s in project.skills if file.parent.name in s.overlay_names(s.folder.name)]
        beside = file.with_name(SKILL_FILE)
        return users or ([skill_at(beside)] if reader.is_file(beside) else [])
    is_in_source = any(map(file.is_relative_to, project.search_folders))
    is_partial = is_in_source and project.root not in project.sources
    if project.skills and (is_partial or file in project.settings_files):
        return project.skills
    return [SkillSource(file, in_own_folder=False)]


def _with_own_folder_if_lone(source: SkillSource, project: Project) -> SkillSource:
    """Let the folder name a plain skill that has no project around it."""
    is_lone = source.folder == project.root and not (project.settings_files or source.apart)
    return source._replace(in_own_folder=True) if is_lone and not source.is_template else source


def _overlays_at(path: Path, project: Project) -> list[Path]:
    """Return the overlays at this path, which are checked even if no skill takes them."""
    pattern = f"*/{OVERLAY_FILE}"
    if path == project.root:
        return [each for name in PROJECT_FOLDERS for each in reader.glob(path / name, pattern)]
    if reader.is_dir(path):
        return sorted([*reader.glob(path, OVERLAY_FILE), *reader.glob(path, pattern)])
    return [path] if is_overlay_name(path.name) and reader.lexists(path) else []


def _check_overlay(path: Path, project: Project) -> Iterator[Diagnostic]:
    try:
        yield from parse_overlay(read_text(path), Layer.WORKSPACE, path).diagnostics
    except SkillOverlayError as problem:
        yield from problem.diagnostics
    name = path.parent.name
    names = {n for s in project.skills for n in (s.folder.name, *s.overlay_names(s.folder.name))}
    is_unclaimed = name not in (*names, FOR_ALL) and not reader.exists(path.with_name(SKILL_FILE))
    if is_unclaimed and (meant := closest(name, names, cutoff=0.85)):
        message = f"this overlay is not used, because the project has no skill called '{name}'"
        hint = f"Did you mean '{meant}'? If so, rename the overlay's folder."
        yield warning("overlay.unused", message, path, hint=hint)


def _files_that_agents_load(path: Path, places: Places) -> list[Path]:
    """Return each `SKILL.md` that agents load from this path, if it is in their home folders."""
    tops = [top for top in places.home.skills_folders if path.is_relative_to(top)]
    is_project = places.project.settings_files and not places.project.is_just_home
    if not tops or (is_project and places.project.root.is_relative_to(tops[0])):
        return []
    ways = (w for s in find_installed(places) for w in s.ways if w.host in s.hosts)
    return sorted({w.file for w in ways if w.file.is_relative_to(path) and not w.is_too_deep})


def _unapplied_layer_problems(path: Path, places: Places) -> Iterator[Diagnostic]:
    """Yield what keeps the edits and overlays at this path out of their installed skills."""
    folders = [each / name for each in places.workspaces for name in PROJECT_FOLDERS]
    folders += places.home.skills_folders
    if not any(are_nested(folder, path) and reader.is_dir(folder) for folder in folders):
        return
    places, project = replace(places, assumes_trust=True), places.project
    built = {each.folder for each in project.skills} if project.settings_files else set()
    for skill in (each for each in find_installed(places) if each.folder not in built):
        overlays = find_overlays(skill, places)
        files = (skill.file, *(way.file for way in skill.ways))
        is_here = any(are_nested(file.parent, path) for file in files)
        if not (is_here or any(each.path.is_relative_to(path) for each in overlays.every)):
            continue
        plan = plan_skill(skill, places, overlays=overlays)
        found = [*plan.diagnostics, *_stale_warnings(plan)] if plan.is_yours else []
        # What depends on this machine's past cannot be a team's gate.
        yield from places.without_ignored(
            each
            for each in without_notes(found)
            if not (each in plan.news or each.is_about_this_machine)
            if is_here or (each.path and each.path.is_relative_to(path))
        )


def _stale_warnings(plan: SkillPlan) -> Iterator[Diagnostic]:
    if plan.state is State.PENDING:
        message = "this skill does not contain the latest version of its overlays and edits"
        hint = f"Run 'skill-overlay apply {shlex.quote(plan.skill.name_to_type)}'"
        hint += ", and commit the result." if plan.skill.workspace else "."
        yield warning("installed.stale", message, plan.skill.file, hint=hint)
