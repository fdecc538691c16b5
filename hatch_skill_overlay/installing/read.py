"""Read whatever the user names as a source: a project, a folder, a skill or an archive."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.bounds import BoundedFiles, Bounds
from hatch_skill_overlay.context.overlays import Lookup
from hatch_skill_overlay.context.skill_files import (
    EVERY_TEMPLATE,
    ListedFiles,
    Selection,
    SkillSource,
)
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    note,
    os_error,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document.markdown import relative_links
from hatch_skill_overlay.document.names import (
    FOR_ALL,
    SKILL_FILE,
    is_in_overlay,
    is_litter,
    is_skill_file,
    name_from,
    unknown_skill,
)
from hatch_skill_overlay.document.text import text_in
from hatch_skill_overlay.document.validate import check_side_file, is_markdown
from hatch_skill_overlay.installed.release import (
    File,
    Offer,
    Release,
    digest_of_variables,
    own_name,
)
from hatch_skill_overlay.installing.address import Distribution, package_key
from hatch_skill_overlay.installing.archive import Archive
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.project.contents import skill_contents
from hatch_skill_overlay.project.finder import (
    Found,
    blind_spots,
    find_skills,
    look_elsewhere,
    looks_like_root,
    not_taken,
)
from hatch_skill_overlay.project.links import broken_link, with_folders, works_side_by_side
from hatch_skill_overlay.project.outputs import as_left_out, at_source_lines
from hatch_skill_overlay.project.personal import cut_warning, without_personal_blocks
from hatch_skill_overlay.project.project import (
    Audience,
    Project,
    choose_layers,
    find_root,
    load_project,
)
from hatch_skill_overlay.project.rendering import Placement, render_project
from hatch_skill_overlay.project.skills import BuiltSkill
from hatch_skill_overlay.project.ways_out import has_foreign_output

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


# PART: Take the finished skills of a folder or an archive as they are.

_BY_NAME = "To install one, give its name, or its folder as the source."


@dataclass(frozen=True)
class Finished:
    """A source that does not use this tool. Nothing is rendered, and no overlay comes along."""

    selection: Selection
    read: Callable[[Path], File]
    label: str
    root_name: str
    """For a skill at the root whose frontmatter has no valid name."""
    version: str | None = None
    project: str = ""

    def offer(self, names: Collection[str]) -> Offer:
        """The skills with these names, or all; none if the source has none."""
        found, others = self._search()
        sources = self._named(names, found, others) if names else found.skills
        neighbours = {self._name_of(source): source for source in found.skills}
        neighbours |= {self._name_of(source): source for source in sources}

        @cache
        def paths_of(name: str) -> set[str]:
            source = neighbours.get(name)
            files = skill_contents(source, self.selection).files if source else []
            inner = (path.relative_to(source.folder).as_posix() for path in files if source)
            return with_folders([SKILL_FILE, *inner]) if source else set()

        releases = [self._release(source, paths_of) for source in sources]
        root, folders = self.selection.root, [source.folder for source in others]
        remarks = () if names else (*blind_spots(found), *not_taken(found, folders, [root], root))
        return Offer(releases, for_installers(remarks))

    def _search(self) -> tuple[Found, list[SkillSource]]:
        """The skills to take, and those that lie elsewhere and are left out.

        Skills in hidden folders count if there are no others, or if a package ships them.
        """
        selection, root = self.selection, self.selection.root
        found = find_skills([root], selection)
        if not found.skills:
            in_agents = find_skills([root / name for name in PROJECT_FOLDERS], selection)
            found.skills = in_agents.skills
        others = find_skills(look_elsewhere(found, selection), selection).skills
        is_wheel = self.version is not None
        taken = [s for s in others if not found.skills or (is_wheel and ".agents" in s.file.parts)]
        found.skills += taken
        return found, [source for source in others if source not in taken]

    def _named(
        self, names: Collection[str], found: Found, others: Sequence[SkillSource]
    ) -> list[SkillSource]:
        chosen: list[SkillSource] = []
        unknown = []
        for name in names:
            matches = (
                [source for source in group if name in source.answers_to(self._name_of(source))]
                for group in (found.skills, found.nested, others)
            )
            chosen += (sources := next(filter(None, matches), []))
            unknown += [] if sources else [name]
        if unknown and found.skills:
            known = {source.label(self._name_of(source)) for source in found.skills}
            raise SkillOverlayError(*(unknown_skill(name, known) for name in unknown))
        return list(dict.fromkeys(chosen))

    def _name_of(self, source: SkillSource) -> str:
        if source.folder == self.selection.root:
            return own_name(self.selection.files.read(source.file), self.root_name)
        if source.folder.name == "skills":
            return own_name(self.selection.files.read(source.file), source.folder.name)
        return source.folder.name

    def _release(self, source: SkillSource, paths_of: Callable[[str], set[str]]) -> Release:
        name, contents = self._name_of(source), skill_contents(source, self.selection)
        paths = {path.relative_to(source.folder).as_posix(): path for path in contents.files}
        found = [as_left_out(os_error(e, "read", path)) for path, e in contents.failures.items()]
        found += for_installers(contents.notes(source.folder, self.selection))
        files: dict[str, File] = {}
        for inner, path in (paths := {SKILL_FILE: source.file, **paths}).items():
            try:
                files[inner] = self.read(path)
            except SkillOverlayError as problem:
                is_main = inner == SKILL_FILE
                found += problem.diagnostics if is_main else map(as_left_out, problem.diagnostics)
        own = with_folders(files)

        def works(target: str) -> bool:
            return works_side_by_side(target, name, lambda n: own if n == name else paths_of(n))

        found += self._check(files, paths, source, works)
        release = Release(name, files, self.version, self.label, source.file, tuple(found))
        return replace(release, plugin=source.plugin, project=self.project)

    def _check(
        self,
        files: Mapping[str, File],
        paths: Mapping[str, Path],
        source: SkillSource,
        works: Callable[[str], bool],
    ) -> Iterator[Diagnostic]:
        for inner, file in files.items():
            text = text_in(file.data) or ""
            links = relative_links(text, inner) if is_markdown(inner) else ()
            found = [] if inner == SKILL_FILE else list(check_side_file(inner, text))
            for link in (each for each in links if not works(each.target)):
                if not (link.from_top and works(link.from_top)):
                    found += broken_link(link, inner, reader.exists(source.folder / link.target))
            yield from for_installers(at_source_lines(found, paths[inner]))


def for_installers(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """The diagnostics without advice, and without hints that name a setting.

    Both are for the skill's author.
    """
    hints = {
        "source.left-out": _BY_NAME,
        "source.nested": _BY_NAME,
        "file.left-out": "If the skill needs one, copy it by hand: an upgrade leaves it alone.",
    }
    return tuple(
        replace(each, hint=hints[each.id])
        if "= [" in (each.hint or "") and each.id in hints
        else each
        for each in diagnostics
        if not each.id.startswith("advice.") and each.id != "file.unloadable"
    )
