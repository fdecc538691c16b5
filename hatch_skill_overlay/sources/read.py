"""Read whatever the user names as a source: a project, a folder, a skill or an archive."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.audience import Audience, choose_layers
from hatch_skill_overlay.context.bounds import BoundedFiles, Bounds
from hatch_skill_overlay.context.overlay_lookup import Lookup
from hatch_skill_overlay.context.project import Project, find_root, load_project
from hatch_skill_overlay.context.search.finder import find_skills, looks_like_root
from hatch_skill_overlay.context.search.selection import EVERY_TEMPLATE, ListedFiles, Selection
from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.diagnostics import (
    SkillOverlayError,
    error,
    note,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document.names import (
    FOR_ALL,
    SKILL_FILE,
    is_in_overlay,
    is_litter,
    is_skill_file,
    name_from,
)
from hatch_skill_overlay.document.text import text_in
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.records.receipt import digest_of_variables
from hatch_skill_overlay.sources.address import package_key
from hatch_skill_overlay.sources.archive import Archive
from hatch_skill_overlay.sources.finished import Finished, for_installers
from hatch_skill_overlay.sources.packages import Distribution
from hatch_skill_overlay.sources.personal.marks import (
    cut_warning,
    without_personal_blocks,
)
from hatch_skill_overlay.sources.project.rendering import Placement, render_project
from hatch_skill_overlay.sources.project.skills import BuiltSkill
from hatch_skill_overlay.sources.project.ways_out import has_foreign_output
from hatch_skill_overlay.sources.release import File, Offer, Release, own_name

_DOWNLOADED = re.compile(r"-(?:main|master|v?\d[\w.]*|[0-9a-f]{7,40})$|^package$")
"""How git hosts and npm name the folder in an archive."""


class Installer(NamedTuple):
    """Whoever installs: how to find their overlays, and the scope that they install for."""

    lookup: Lookup
    scope: Layer | None
    """`None` for a result that is the same for everybody."""

    def overlays(self, names: Sequence[str], called: Collection[str]) -> Sequence[Overlay]:
        own = frozenset(filter(None, [self.scope]))
        return self.lookup.find(own, names, None, called, scopes=own)[0]


def read_source(
    source: str | Path | Distribution, names: Collection[str], host: str, user: Installer
) -> Offer:
    """The named skills, or all, for one host.

    This is where each kind of local source is told from the others.
    """
    if isinstance(source, Distribution):
        path, hint = source.metadata, "A package ships skills in PACKAGE/.agents/skills/."
        offer = _in_package(source, user.lookup).offer(names)
    else:
        path = absolute_path(source)
        offer, hint = _read_path(path, names, host, user)
    if not offer.releases:
        message = f"there is no {SKILL_FILE} in this"
        if any(each.id == "host.excluded" for each in offer.remarks):
            message, hint = f"{host} gets no such skill of this", "Choose another --host."
        empty = error("source.empty", message, path, hint=hint)
        raise SkillOverlayError(empty, *offer.remarks)
    return offer._replace(releases=list(map(_without_personal_blocks, offer.releases)))


def _read_path(path: Path, names: Collection[str], host: str, user: Installer) -> tuple[Offer, str]:
    """What is there, and the hint in case that is nothing."""
    if not reader.exists(path):
        hint = "Name a project, a folder of skills, a skill or an archive on this computer."
        raise SkillOverlayError(error("install.source", "there is no such path", path, hint=hint))
    if reader.is_dir(path) or is_skill_file(path.name):
        offer = _read_folder(path if reader.is_dir(path) else path.parent, names, host, user)
        return offer, "Name a project, a folder of skills, a skill or an archive."
    hint = "If it holds a project's templates, unpack it and install from the folder."
    return _in_archive(Archive(path)).offer(names), hint


def _in_package(package: Distribution, users: Lookup) -> Finished:
    root, names = package.files()
    selection = Selection(root, copy=EVERY_TEMPLATE, files=ListedFiles(root, names))
    read = partial(read_file, bounds=Bounds(root, users.home, is_foreign=True))
    return Finished(selection, read, package.name, package.name, package.version, package.name)


def _without_personal_blocks(release: Release) -> Release:
    """The release without built-in personal text in its other files. `prepare` has the skill's."""
    files, found = dict(release.files), list(release.diagnostics)
    for name, file in release.files.items():
        text = "" if name == SKILL_FILE else text_in(file.data) or ""
        if (shared := without_personal_blocks(text, name)) != text:
            files[name] = replace(file, data=shared.encode())
            found.append(cut_warning(release.path.parent / name if release.path else Path(name)))
    return replace(release, files=files, diagnostics=tuple(found))


def _read_folder(folder: Path, names: Collection[str], host: str, user: Installer) -> Offer:
    users = user.lookup
    root, files = find_root(folder), BoundedFiles(Bounds(folder, users.home, is_foreign=True))
    found = find_skills([folder], Selection(folder, files=files)).skills
    templates = [source for source in found if source.is_template]
    has_own_templates = sum(map(has_foreign_output, templates)) * 2 < len(templates)
    project = _foreign_project(root, users) if root and (root == folder or templates) else None
    sources = [s for s in project.skills if s.file.is_relative_to(folder)] if project else []
    if project is None or not (sources or root == folder):
        project = _foreign_project(folder, users) if has_own_templates else None
        sources = list(project.skills) if project else []
    is_ours = has_own_templates or bool(project and project.uses_tool and sources)
    if project and not is_ours and root == folder:
        project = replace(project, settings=replace(project.settings, copy=EVERY_TEMPLATE))
        sources = list(project.skills)
    if project and sources and (is_ours or root == folder):
        offer = _render(project, sources, names, host, user)
    else:
        offer = _finished_in(folder, names, files)
    if templates and not is_ours:
        message = "its templates seem to be another tool's, so the finished files are taken"
        hint = "If they are for this tool, add a skill-overlay.toml there; it may be empty."
        offer = offer._replace(
            remarks=(*offer.remarks, note("template.foreign", message, folder, hint))
        )
    return offer


def _foreign_project(root: Path, users: Lookup) -> Project:
    """The project, with no workspace but its own or the installing user's."""
    project = load_project(root, is_foreign=True).without_outer_workspace(users.workspaces)
    if project.settings.workspace is None and project.bounds.folders == (root,):
        return replace(project, settings=replace(project.settings, workspace=str(root)))
    return project


def _finished_in(folder: Path, names: Collection[str], files: BoundedFiles) -> Offer:
    selection = Selection(folder, copy=EVERY_TEMPLATE, files=files)
    read = partial(read_file, bounds=files.bounds)
    offer = Finished(selection, read, folder.name, folder.name).offer(names)
    return offer._replace(remarks=(*offer.remarks, *files.warnings()))


def _in_archive(archive: Archive) -> Finished:
    """The archive as a source of finished skills.

    One folder around everything is a repository's root, unless it is named for its skill.
    """
    root = archive.path
    inside = {name: entry for name, entry in archive.entries(root).items() if not is_litter(name)}
    if len(inside) == 1 and next(iter(inside.values())).is_folder:
        folder = root / next(iter(inside))
        has_skill = any(map(is_skill_file, archive.entries(folder)))
        is_renamed = own_name(archive.read(folder / SKILL_FILE), folder.name) != folder.name
        is_download = is_renamed and _DOWNLOADED.search(folder.name)
        if looks_like_root(archive.entries(folder)) or not has_skill or is_download:
            root = folder
    return Finished(
        Selection(root, copy=EVERY_TEMPLATE, files=archive),
        archive.file,
        archive.header("Name") or archive.path.name,
        name_from(root.stem),
        archive.header("Version"),
        package_key(archive.project),
    )


def _render(
    project: Project,
    sources: Sequence[SkillSource],
    names: Collection[str],
    host: str,
    user: Installer,
) -> Offer:
    layers = choose_layers(project, Audience.PUBLIC)
    unknown = set(names) - {name for s in sources for name in s.answers_to(s.folder.name)}
    others = [each for each in project.elsewhere if each.name in unknown]
    sources = [*sources, *find_skills(others, project.selection).skills]
    render = partial(
        render_project,
        project,
        Audience.PUBLIC,
        host=host,
        form=Placement.SEPARATE,
        installer=user.overlays,
    )
    rendering = render(names=names, layers=layers, sources=sources)
    own = [skill.source for skill in rendering.skills if _has_users_overlay(skill, user.lookup)]
    plain = {skill.source: skill for skill in render(layers=frozenset(), sources=own).skills}
    releases = [_release(plain.get(each.source, each), project) for each in rendering.skills]
    return Offer(
        releases, for_installers(d for d in rendering.remarks if d.id != "source.excludable")
    )


def _release(skill: BuiltSkill, project: Project) -> Release:
    # Installed skills lie side by side, so `prepare` judges their names.
    found = [each for each in for_installers(skill.diagnostics) if each.id != "name.duplicate"]
    files = {}
    for file in skill.files:
        try:
            files[file.path] = File(file.read(), file.mode)
        except SkillOverlayError as problem:
            found += problem.diagnostics
    label, source = project.name or project.root.name, skill.source
    release = Release(skill.name, files, project.version, label, source.file, tuple(found))
    variables = digest_of_variables(skill.given_variables)
    release = replace(release, project=package_key(project.name or ""))
    return replace(release, plugin=source.plugin, is_checked=True, variables=variables)


def _has_users_overlay(skill: BuiltSkill, users: Lookup) -> bool:
    """Whether one of the skill's overlays is also the installing user's.

    Such an overlay comes in as the user's layer. Built in, it would reach every workspace.
    """
    names = [*skill.overlay_names, FOR_ALL]
    supplied = set(map(real_path, users.candidates(Layer.WORKSPACE, names, None)))
    return any(real_path(overlay.path) in supplied for overlay in skill.overlays)


def read_file(path: Path, bounds: Bounds) -> File:
    if not bounds.contains(path) or is_in_overlay(real_path(path)):
        message = "this is a link to an overlay, into .git, or to a file outside the source"
        hint = "Replace the link by a copy, or install from the folder that it leads to."
        raise SkillOverlayError(error("source.link", message, path, hint=hint))
    if not reader.is_file(path):
        message = "this is neither a file nor a folder"
        raise SkillOverlayError(error("file.inaccessible", message, path, hint="Remove it."))
    return File(read_bytes(path), reader.status(path).st_mode & 0o777)
