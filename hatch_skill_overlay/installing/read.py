"""Read the skills of a local source: a project, a folder, an archive or a Python package."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST, PROJECT_FOLDERS
from hatch_skill_overlay.context.overlays import OverlayFinder
from hatch_skill_overlay.context.packages import Package, normalize_package_name
from hatch_skill_overlay.context.settings import PYPROJECT, Permission, Table
from hatch_skill_overlay.context.skill_files import (
    EVERY_TEMPLATE,
    BoundedFiles,
    Bounds,
    FileSelection,
    ListedFiles,
    SkillSource,
    SourceTotal,
)
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    MissingSkillsError,
    SkillOverlayError,
    error,
    note,
    os_error,
    short_path,
    some_of,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, pattern_for
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document.markdown import relative_links
from hatch_skill_overlay.document.names import (
    FOR_ALL,
    SKILL_FILE,
    is_in_overlay,
    is_litter,
    is_skill_file,
    valid_name_from,
)
from hatch_skill_overlay.document.text import text_or_none
from hatch_skill_overlay.document.validate import check_side_file, is_markdown
from hatch_skill_overlay.installed.release import File, Offer, Release, digest_of_variables
from hatch_skill_overlay.installing.address import bad_source
from hatch_skill_overlay.installing.archive import Archive
from hatch_skill_overlay.installing.choice import (
    builds_for,
    internal_note,
    is_internal,
    is_internal_release,
    needed_siblings,
    plugin_notes,
)
from hatch_skill_overlay.installing.packages import files_of_package
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.project.commands import BUILD_FIRST
from hatch_skill_overlay.project.contents import (
    personal_blocks_cut_warning,
    skill_contents,
    without_personal_blocks,
)
from hatch_skill_overlay.project.finder import (
    Found,
    find_skills,
    find_skills_elsewhere,
    left_out_skill_notes,
    looks_like_root,
    require_named,
    unreadable_place_warnings,
)
from hatch_skill_overlay.project.links import (
    broken_link_warnings,
    output_paths,
    with_folders,
    works_side_by_side,
)
from hatch_skill_overlay.project.out_folder import sources_changed_since_build
from hatch_skill_overlay.project.outputs import as_left_out, at_source_lines
from hatch_skill_overlay.project.project import (
    Audience,
    Project,
    choose_layers,
    find_root,
    load_project,
)
from hatch_skill_overlay.project.rendering import Placement, has_foreign_output, render_project
from hatch_skill_overlay.project.skills import BuiltSkill, own_name, skill_name_of
from hatch_skill_overlay.project.templates import Renderer

_DOWNLOAD_FOLDER = re.compile(r"-(?:main|master|v?\d[\w.]*|[0-9a-f]{7,40})$|^package$")
"""How git hosts and npm name the top folder of an archive."""
_WHAT_TO_NAME = (
    "Give a folder or an archive that contains skills.\n"
    "  A Python package ships its skills in PACKAGE/.agents/skills/."
)
_BY_NAME = "To install one of them, add its name, or give its folder as the source."
_HINTS_FOR_INSTALLERS = {
    "source.left-out": _BY_NAME,
    "source.nested": _BY_NAME,
    "file.left-out": (
        "If the skill needs one of these files, copy it by hand. Upgrades will keep it."
    ),
}


@dataclass(frozen=True)
class LocalReader:
    """Reads the named skills of a source, or all, for one host and one user."""

    names: Collection[str]
    host: str
    lookup: OverlayFinder
    """Finds the installing user's overlays."""
    scopes: frozenset[Layer]
    """The scopes whose overlays give variables to the templates."""

    def offer(self, source: Path | Package) -> Offer:
        """Return the source's skills, or raise if it has none."""
        path = source.dist_info if isinstance(source, Package) else absolute_path(source)
        if isinstance(source, Package):
            offer = self._skills_in_package(source).offer(self)
        elif not reader.exists(path):
            raise bad_source("this path does not exist", _WHAT_TO_NAME, path)
        elif reader.is_dir(path) or is_skill_file(path.name):
            offer = self._read_folder(path if reader.is_dir(path) else path.parent)
        else:
            offer = _skills_in_archive(Archive(path)).offer(self)
        if not self.names:
            offer = _without_internal_skills(offer, path)
        if not offer.releases:
            message = f"this source contains no {SKILL_FILE} for {self.host}"
            empty = error("source.empty", message, path, hint=_WHAT_TO_NAME)
            raise MissingSkillsError(empty, *_for_installers(offer.remarks))
        releases = [_without_personal_text(each) for each in offer.releases]
        releases = [replace(e, diagnostics=_for_installers(e.diagnostics)) for e in releases]
        return Offer(releases, _for_installers(offer.remarks))

    def own_builds(
        self, sources: Sequence[SkillSource], selection: FileSelection
    ) -> tuple[list[SkillSource], list[Diagnostic]]:
        """Return the skills in the builds that the host is to get, and notes on that choice."""
        return builds_for(BY_HOST[self.host], Layer.WORKSPACE in self.scopes, sources, selection)

    def _skills_in_package(self, package: Package) -> _FinishedSkills:
        root, names = files_of_package(package)
        read = file_reader(Bounds(root, self.lookup.home, is_foreign=True))
        selection = FileSelection(root, copy=EVERY_TEMPLATE, files=ListedFiles(root, names))
        name = package.name
        return _FinishedSkills(selection, read, name, name, package.version, name)

    def _read_folder(self, folder: Path) -> Offer:
        """Return a folder's skills, rendered if it has our templates and otherwise as they are."""
        files = BoundedFiles(Bounds(folder, self.lookup.home, is_foreign=True))
        found = find_skills([folder], FileSelection(folder, files=files)).skills
        templates = [source for source in found if source.is_template]
        has_own_templates = sum(map(has_foreign_output, templates)) * 2 < len(templates)
        root = find_root(folder)
        project = self._load_project(root) if root and (root == folder or templates) else None
        sources = [s for s in project.skills if s.file.is_relative_to(folder)] if project else []
        if not sources and root != folder:
            project = self._load_project(folder) if has_own_templates else None
            sources = list(project.skills) if project else []
        is_ours = has_own_templates or bool(project and project.uses_tool and sources)
        if project and not is_ours and root == folder:
            project = replace(project, settings=replace(project.settings, copy=EVERY_TEMPLATE))
            sources = list(project.skills)
        if project and sources and (is_ours or root == folder):
            releases, remarks = self._render(project, sources)
        else:
            read = file_reader(files.bounds)
            selection = FileSelection(folder, copy=EVERY_TEMPLATE, files=files)
            finished = _FinishedSkills(selection, read, folder.name, folder.name)
            releases, remarks = finished.offer(self)
            remarks += tuple(files.warnings())
        if templates and not is_ours:
            message = "the source's own SKILL.md is installed, and its .tmpl files are not used"
            hint = "If they are this tool's templates, add an empty skill-overlay.toml there."
            remarks += (note("template.foreign", message, folder, hint),)
        return Offer(releases, remarks)

    def _load_project(self, root: Path) -> Project:
        """Load a stranger's project, with no workspace but its own or the installing user's."""
        project = load_project(root, Table({}, permission=Permission.NEVER), is_foreign=True)
        project = project.without_outer_workspace(self.lookup.workspaces)
        if project.settings.workspace is None and project.bounds.folders == (root,):
            return replace(project, settings=replace(project.settings, workspace=str(root)))
        return project

    def _render(self, project: Project, sources: Sequence[SkillSource]) -> Offer:
        """Render the project's templates for the host, without the user's own overlays."""
        try:
            _ = project.kits
        except SkillOverlayError as problem:
            return self._without_kits(project, sources, problem)
        layers = choose_layers(project, Audience.PUBLIC)
        unknown = set(self.names).difference(*(s.accepted_names(s.folder.name) for s in sources))
        others = [each for each in project.elsewhere if each.name in unknown]
        selection, offered = project.selection, sources
        sources = [*sources, *find_skills(others, selection).skills]
        notes = [] if self.names else list(plugin_notes(sources, selection))
        if not project.uses_tool:  # Otherwise the project's settings say where its skills are.
            if self.names:
                name_of = partial(skill_name_of, renderer=Renderer(project, self.host))
                sources = require_named(self.names, [sources, project.found.nested], name_of)
            sources, choices = self.own_builds(sources, selection)
            notes += choices
        if not self.names and tuple(offered) == project.skills != tuple(sources):
            notes += project.remarks
        render = partial(
            render_project,
            project,
            Audience.PUBLIC,
            host=self.host,
            form=Placement.INSTALLED,
            installer=self._find_overlays,
        )
        rendering = render(names=self.names, layers=layers, sources=sources)
        # The user's own overlay comes in as a layer. Built in, it would reach every workspace.
        own = [skill.source for skill in rendering.skills if self._has_users_overlay(skill)]
        plain = {skill.source: skill for skill in render(layers=frozenset(), sources=own).skills}
        releases, total = [], SourceTotal(project.root)
        for skill in (plain.get(each.source, each) for each in rendering.skills):
            needs_code = any(each.lacks_permission for each in skill.renderings)
            finished = _built_by_author(skill.source, project, total) if needs_code else None
            releases.append(finished or _release_from_built_skill(skill, project))
        excluded = rendering.project.excluded_by_host or ()
        public = [s for s in offered if s.in_own_folder and s.file not in excluded]
        every = {each.folder.name for each in project.skills} | {e.name for e in project.elsewhere}
        releases = _with_siblings(releases, {s.folder.name: s for s in public}, every, selection)
        return Offer(releases, (*rendering.remarks, *notes))

    def _without_kits(
        self, project: Project, sources: Sequence[SkillSource], problem: SkillOverlayError
    ) -> Offer:
        """Return the finished skills of a project whose kit is missing, or raise `problem`."""
        if self.names:
            sources = require_named(self.names, [sources], lambda source: source.folder.name)
        total = SourceTotal(project.root)
        releases = [_built_by_author(source, project, total) for source in sources]
        if not all(releases):
            raise problem
        return Offer(list(filter(None, releases)), () if self.names else project.remarks)

    def _find_overlays(self, names: Sequence[str], called: Collection[str]) -> Sequence[Overlay]:
        """Return the installing user's overlays for a skill with these names."""
        return self.lookup.find(self.scopes, names, None, called, scopes=self.scopes)[0]

    def _has_users_overlay(self, skill: BuiltSkill) -> bool:
        """Return whether the skill was built with the installing user's workspace overlay."""
        names = [*skill.overlay_names, FOR_ALL]
        users = set(map(real_path, self.lookup.candidates(Layer.WORKSPACE, names, None)))
        return any(real_path(overlay.path) in users for overlay in skill.overlays)


@dataclass(frozen=True)
class _FinishedSkills:
    """A source that does not use this tool. Nothing is rendered, and no overlay comes along."""

    selection: FileSelection
    read: Callable[[Path], File]
    label: str
    root_name: str
    """The name for a skill at the root whose frontmatter has no valid name."""
    version: str | None = None
    project: str = ""
    is_one_skill: bool = False
    """Whether the root is a skill's own folder, so that the skills below it are its files."""

    def offer(self, local: LocalReader) -> Offer:
        """Return the skills that the reader names, or all. The source may have none."""
        found, others = self._search()
        names, sources, root = local.names, found.skills, self.selection.root
        if names and sources:
            sources = require_named(names, [sources, found.nested, others], self._name_of)
        sources, notes = local.own_builds(sources, self.selection)
        neighbours = {self._name_of(source): source for source in (*found.skills, *sources)}

        @cache
        def paths_of(name: str) -> set[str]:
            source = neighbours.get(name)
            return output_paths(source, self.selection, in_project=False) if source else set()

        total, public = SourceTotal(root), {self._name_of(each): each for each in found.skills}
        releases = [self.read_skill(source, paths_of, total) for source in sources]
        every = {*neighbours, *map(self._name_of, others)}
        if not (names and releases):
            notes += unreadable_place_warnings(found)
            notes += left_out_skill_notes(found, [each.folder for each in others], [root], root)
            notes += plugin_notes(found.skills, self.selection)
        return Offer(_with_siblings(releases, public, every, self.selection), tuple(notes))

    def _search(self) -> tuple[Found, list[SkillSource]]:
        """Return the skills to take, and the skills that lie elsewhere and are left out.

        Skills in hidden folders count if there are no others, or if a package ships them.
        """
        selection, root = self.selection, self.selection.root
        found = find_skills([root], selection, is_one_skill=self.is_one_skill)
        if not found.skills:
            found.skills = find_skills([root / name for name in PROJECT_FOLDERS], selection).skills
        others = find_skills(find_skills_elsewhere(found, selection), selection).skills
        is_wheel = self.version is not None
        taken = [s for s in others if not found.skills or (is_wheel and ".agents" in s.file.parts)]
        found.skills += taken
        return found, [source for source in others if source not in taken]

    def _name_of(self, source: SkillSource) -> str:
        """Return a skill's folder name, or its frontmatter's name in the root or `skills/`."""
        if source.folder == self.selection.root:
            return own_name(self.selection.files.read(source.file), self.root_name)
        if source.folder.name == "skills":
            return own_name(self.selection.files.read(source.file), "skills")
        return source.folder.name

    def read_skill(
        self, source: SkillSource, paths_of: Callable[[str], set[str]], total: SourceTotal
    ) -> Release:
        """Read one skill. `paths_of` gives the paths of a neighbour, which links may lead to."""
        name, contents = self._name_of(source), skill_contents(source, self.selection)
        paths = {SKILL_FILE: source.file}
        paths |= {path.relative_to(source.folder).as_posix(): path for path in contents.files}
        found = [as_left_out(os_error(e, "read", path)) for path, e in contents.failures.items()]
        found += contents.notes(source.folder, self.selection)
        files: dict[str, File] = {}
        for inner, path in paths.items():
            try:
                files[inner] = self.read(path)
            except SkillOverlayError as problem:
                is_main = inner == SKILL_FILE
                found += problem.diagnostics if is_main else map(as_left_out, problem.diagnostics)
            total.add(1, len(files[inner].data) if inner in files else 0)
        for inner in (inner for inner in files if inner != SKILL_FILE):
            faults = check_side_file(inner, text_or_none(files[inner].data) or "")
            found += at_source_lines(list(faults), paths[inner])
        own = with_folders(files)

        def works(target: str) -> bool:
            return works_side_by_side(target, name, lambda n: own if n == name else paths_of(n))

        def check_links() -> Iterator[Diagnostic]:
            for inner in filter(is_markdown, files):
                broken = list(_broken_links(inner, files[inner], source.folder, works))
                yield from _for_installers(at_source_lines(broken, paths[inner]))

        release = Release(name, files, self.version, self.label, source.file, tuple(found))
        return replace(release, plugin=source.plugin, project=self.project, check_links=check_links)


def file_reader(bounds: Bounds) -> Callable[[Path], File]:
    """Return a function that reads a source's file, and raises for a link out of its bounds."""

    @cache
    def may_read(path: Path) -> bool:
        return bounds.contains(path) and not is_in_overlay(real_path(path))

    def read(path: Path) -> File:
        # A file that is no link lies where its folder does, and folders are fewer.
        if not may_read(path if reader.is_link(path) else path.parent):
            message = "this file is a link to an overlay, to .git, or to a file outside the source"
            hint = "Replace the link with a copy, or install from the folder that it points to."
            raise SkillOverlayError(error("source.link", message, path, hint=hint))
        mode = reader.regular_file_status(path).st_mode
        return File(read_bytes(path), mode & 0o777)

    return read


def _skills_in_archive(archive: Archive) -> _FinishedSkills:
    root = archive.path
    top = {name: entry for name, entry in archive.entries(root).items() if not is_litter(name)}
    # One folder around everything is a repository's root, unless it is named for its skill.
    if len(top) == 1 and next(iter(top.values())).is_folder:
        folder = root / next(iter(top))
        has_skill = any(map(is_skill_file, archive.entries(folder)))
        is_renamed = own_name(archive.read(folder / SKILL_FILE), folder.name) != folder.name
        is_download = is_renamed and _DOWNLOAD_FOLDER.search(folder.name)
        if looks_like_root(archive.entries(folder)) or not has_skill or is_download:
            root = folder
    if b"skill-overlay" in archive.read(root / PYPROJECT) and archive.read(root / "PKG-INFO"):
        found = find_skills([root], FileSelection(root, files=archive)).skills
        if found and all(each.is_template for each in found):
            message = "this archive is an sdist, which has only templates and no built skills"
            hint = "Install the project's wheel, or unpack this and install from the folder."
            raise bad_source(message, hint, archive.path)
    return _FinishedSkills(
        FileSelection(root, copy=EVERY_TEMPLATE, files=archive),
        archive.file,
        archive.wheel_field("Name") or archive.path.name,
        valid_name_from(root.stem),
        archive.wheel_field("Version"),
        normalize_package_name(archive.project),
        is_one_skill=root == archive.path and (bool(archive.project) or not looks_like_root(top)),
    )


def _with_siblings(
    releases: Sequence[Release],
    offered: Mapping[str, SkillSource],
    every: Collection[str],
    selection: FileSelection,
) -> list[Release]:
    """Tell each release the skills that its source offers, and which of `every` skill it needs."""
    read = selection.files.read
    public = frozenset(name for name, each in offered.items() if not is_internal(read(each.file)))
    return [replace(e, siblings=public, needs=needed_siblings(e, every)) for e in releases]


def _without_internal_skills(offer: Offer, source: Path) -> Offer:
    """Leave out the skills for the source's maintainers, unless the source is just that skill."""
    internal = {each.name for each in offer.releases if is_internal_release(each)}
    # An archive of one skill may have a folder around it.
    path = offer.releases[0].path if len(offer.releases) == 1 else None
    own = [path, *path.parents[: 1 if reader.is_dir(source) else 2]] if path else []
    if not internal or source in own:
        return offer
    public = [each for each in offer.releases if not is_internal_release(each)]
    return Offer(public, (*offer.remarks, internal_note(internal)))


def _built_by_author(source: SkillSource, project: Project, total: SourceTotal) -> Release | None:
    """Return a skill that we cannot render, from the files of a build in place or into `out`."""
    places = [*([source.folder] if source.is_template else []), project.out / source.folder.name]
    built = (f for f in places if project.bounds.contains(f) and reader.is_file(f / SKILL_FILE))
    changed = {folder: list(sources_changed_since_build(folder, project)) for folder in built}
    if not changed:
        return None
    folder = min(changed, key=lambda each: bool(changed[each]))
    message = "you get the author's built copy, as the template needs code that is not run"
    found = note("template.foreign", message, folder)
    if newer := [short_path(each, project.root) for each in changed[folder]]:
        message = f"this built skill is out of date, because it is older than {some_of(newer)}"
        found = error("output.stale", message, folder, hint=BUILD_FIRST)
    templates = filter(project.selection.renders, reader.everything_below(folder))
    exclude = (*project.settings.exclude, *(pattern_for(each, project.root) for each in templates))
    selection = FileSelection(project.root, exclude=exclude, files=BoundedFiles(project.bounds))
    read, label = file_reader(project.bounds), project.name or project.root.name
    finished = _FinishedSkills(selection, read, label, valid_name_from(label), project.version)
    release = finished.read_skill(source._replace(file=folder / SKILL_FILE), lambda _: set(), total)
    release = replace(release, project=normalize_package_name(project.name or ""))
    return release.with_diagnostics([found])


def _release_from_built_skill(skill: BuiltSkill, project: Project) -> Release:
    files, found = {}, list(skill.diagnostics)
    for file in skill.files:
        try:
            files[file.path] = File(file.read(), file.mode)
        except SkillOverlayError as problem:
            found += problem.diagnostics
    label, source = project.name or project.root.name, skill.source
    release = Release(skill.name, files, project.version, label, source.file, tuple(found))
    variables = digest_of_variables(skill.given_variables)
    release = replace(release, project=normalize_package_name(project.name or ""))
    return replace(release, plugin=source.plugin, is_checked=True, variables=variables)


def _broken_links(
    name: str, file: File, folder: Path, works: Callable[[str], bool]
) -> Iterator[Diagnostic]:
    """Warn of each relative link in a Markdown file for which `works` is false."""
    for link in relative_links(text_or_none(file.data) or "", name):
        if not (works(link.target) or (link.from_skill_folder and works(link.from_skill_folder))):
            yield from broken_link_warnings(link, name, reader.exists(folder / link.target))


def _without_personal_text(release: Release) -> Release:
    """Cut built-in personal text out of the files beside `SKILL.md`. `prepare` does that file."""
    files, found = dict(release.files), []
    for name, file in release.files.items():
        text = "" if name == SKILL_FILE else text_or_none(file.data) or ""
        if (shared := without_personal_blocks(text, name)) != text:
            files[name] = replace(file, data=shared.encode())
            found.append(personal_blocks_cut_warning((release.path or Path()).parent / name))
    return replace(release, files=files).with_diagnostics(found)


def _for_installers(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Return the diagnostics without the advice and the hints that only an author can follow."""
    return tuple(
        replace(each, hint=each.hint and _HINTS_FOR_INSTALLERS.get(each.id, each.hint))
        for each in diagnostics
        if not each.is_for_author
    )
