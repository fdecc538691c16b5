"""Read whatever the user names as a source: a project, a folder, a skill, a wheel or a zip."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from hatch_skill_overlay.agents import PROJECT_FOLDERS
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, os_error
from hatch_skill_overlay.files import real_path
from hatch_skill_overlay.installed.install.archive import read_archive
from hatch_skill_overlay.installed.install.destination import Destination
from hatch_skill_overlay.installed.install.release import File, Release, own_name
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.overlay.find import Lookup, is_overlay_name
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.render.plan import (
    Audience,
    choose_layers,
    plan_skills,
    require_skills,
    unknown_skill,
)
from hatch_skill_overlay.render.project import Project, find_root, load_project
from hatch_skill_overlay.render.skills import PlannedSkill
from hatch_skill_overlay.render.sources import (
    SKILL_FILE,
    SkillSource,
    companion_files,
    find_skills,
    is_skill_file,
)
from hatch_skill_overlay.text import read_bytes


def read_source(
    path: Path, names: Collection[str], destination: Destination, places: Places
) -> list[Release]:
    """The named skills, or all of them, as they are for this destination."""
    if not os.path.exists(path):
        hint = "Name a project, a folder of skills, a skill, a wheel or a zip on this computer."
        raise SkillOverlayError(error("install.source", "there is no such path", path, hint=hint))
    if path.is_dir() or is_skill_file(path.name):
        releases = _read_folder(path if path.is_dir() else path.parent, destination, places)
    else:
        releases = read_archive(path)
    known = {release.name for release in releases}
    if unknown := [name for name in names if name not in known]:
        raise SkillOverlayError(*(unknown_skill(name, known) for name in unknown))
    return [release for release in releases if not names or release.name in names]


def _read_folder(folder: Path, destination: Destination, places: Places) -> list[Release]:
    found = list(find_skills(folder, None))
    root = find_root(folder)
    has_templates = any(source.is_template for source in found)
    if root == folder or has_templates:
        project = load_project(root or folder)
        sources = [source for source in project.skills if source.file.is_relative_to(folder)]
        if not sources and root != folder:
            project = load_project(folder)
            sources = list(project.skills)
        if sources:
            lookup = places.lookup_for(destination.workspace)
            return list(_render(project, sources, destination.host, lookup))
    found = found or [s for name in PROJECT_FOLDERS for s in find_skills(folder / name, None)]
    bounds = Project(folder)
    return [_copy(source, bounds) for source in found or require_skills(bounds)]


def _render(
    project: Project, sources: Sequence[SkillSource], host: str, users: Lookup
) -> Iterator[Release]:
    layers = choose_layers(project, Audience.SHARED, None) - {Layer.PERSONAL}
    plan = plan_skills(project, Audience.SHARED, host=host, layers=layers, sources=sources)
    own = [skill.source for skill in plan.skills if _has_users_overlay(skill, users)]
    plain = plan_skills(project, Audience.SHARED, host=host, layers=frozenset(), sources=own)
    without_overlay = {skill.source: skill for skill in plain.skills}
    for skill in (without_overlay.get(each.source, each) for each in plan.skills):
        found = [each for each in skill.diagnostics if not each.id.startswith("advice.")]
        files = {}
        for file in skill.files:
            try:
                files[file.path] = File(file.read(), file.mode)
            except SkillOverlayError as problem:
                found += problem.diagnostics
        label = project.name or project.root.name
        yield Release(skill.name, files, project.version, label, skill.source.file, tuple(found))


def _has_users_overlay(skill: PlannedSkill, users: Lookup) -> bool:
    """Such an overlay comes in as the user's layer. Built in, it would reach every workspace."""
    supplied = set(map(real_path, users.candidates(Layer.WORKSPACE, [skill.name], None)))
    return any(real_path(overlay.path) in supplied for overlay in skill.overlays)


def _copy(source: SkillSource, bounds: Project) -> Release:
    """A finished skill is taken as it is: nothing is rendered, and no overlay comes along."""
    problems: list[Diagnostic] = []

    def unlisted(folder: Path, problem: OSError) -> None:
        problems.append(os_error(problem, "read", folder))

    others = companion_files(source, bounds.root.parent, bounds.root, unlisted)
    paths = {path.relative_to(source.folder).as_posix(): path for path in others}
    files = {}
    for name, path in {SKILL_FILE: source.file, **paths}.items():
        try:
            files[name] = read_file(path, source.folder, bounds)
        except SkillOverlayError as problem:
            problems += problem.diagnostics
    name = source.folder.name
    if source.folder == bounds.root and SKILL_FILE in files:
        name = own_name(files[SKILL_FILE].data, name)
    return Release(name, files, None, bounds.root.name, source.file, tuple(problems))


def read_file(path: Path, skill_folder: Path, bounds: Project) -> File:
    real = real_path(path)
    is_inside = real.is_relative_to(real_path(skill_folder)) or bounds.contains(path)
    if not is_inside or is_overlay_name(real.name):
        message = "this is a link to an overlay, or to a file outside the source"
        hint = "Replace the link by a copy, or install from the folder that it leads to."
        raise SkillOverlayError(error("source.link", message, path, hint=hint))
    if not path.is_file():
        message = "this is neither a file nor a folder"
        raise SkillOverlayError(error("file.inaccessible", message, path, hint="Remove it."))
    return File(read_bytes(path), path.stat().st_mode & 0o777)
