"""Lay the skills out in the output, and warn of each relative link that leads nowhere there.

In the flat layout the skills lie side by side. `layout = "source"` keeps the source's tree, and
takes along the files that links lead to.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.plugins import (
    MARKETPLACE,
    PLUGIN_FILES,
    PLUGIN_MANIFEST,
    ROOT_MANIFEST,
    is_plugin,
    is_plugin_or_marketplace,
    paths_in_manifest,
)
from hatch_skill_overlay.context.skill_files import FileSelection, SkillSource, is_litter_or_private
from hatch_skill_overlay.diagnostics import Diagnostic, note, short_path, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, folders_above, name_from_root
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.markdown import Link
from hatch_skill_overlay.document.names import SKILL_FILE, TEMPLATE_SUFFIX, is_litter
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.validate import is_markdown, is_sample
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.contents import (
    Contents,
    Publication,
    list_contents,
    skill_contents,
)
from hatch_skill_overlay.project.outputs import OutputCollector, OutputFile, at_source_lines
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.skills import BuiltSkill
from hatch_skill_overlay.project.templates import Renderer

LinkTest = Callable[[BuiltSkill, str], bool]
"""Tells whether a path from a skill's folder exists in the output."""


def with_folders(names: Iterable[str]) -> set[str]:
    """Return these file paths and all their folders: every path that a link can lead to."""
    return {".", *(path for name in names for path in (name, *folders_above(name)))}


def output_paths(source: SkillSource, selection: FileSelection, in_project: bool) -> set[str]:
    """Return the paths that a link can lead to in a skill, without building that skill."""
    files = skill_contents(source, selection, in_project).files
    outputs = (selection.output_path(path).relative_to(source.folder) for path in files)
    return with_folders([SKILL_FILE, *(path.as_posix() for path in outputs)])


def source_of(path: Path) -> Path | None:
    """Return the template that gives this path, or else the path itself if it exists."""
    return next(filter(reader.exists, (Path(f"{path}{TEMPLATE_SUFFIX}"), path)), None)


def works_side_by_side(target: str, own: str, paths_of: Callable[[str], Collection[str]]) -> bool:
    """Return whether a link of the skill `own` works with all skills in one folder."""
    name, _, inner = posixpath.normpath(f"{own}/{target}").partition("/")
    return name == "." or (name != ".." and (inner or ".") in paths_of(name))


def works_in_place(skill: BuiltSkill, target: str) -> bool:
    """Return whether a link's target, or a template for it, exists in the source tree."""
    return source_of(absolute_path(target, skill.folder)) is not None


def flat_layout_link_test(
    skills: Sequence[BuiltSkill], neighbours: Sequence[SkillSource], project: Project
) -> LinkTest:
    """Return the test for links in the flat layout, where `neighbours` lie beside `skills`."""
    built = {skill.source: skill for skill in skills}
    sources = {source.folder.name: source for source in reversed(neighbours)}
    sources |= {skill.name: skill.source for skill in skills}

    @cache
    def paths_of(source: SkillSource | None) -> set[str]:
        if source is None:
            return set()
        if source in built:
            return with_folders(file.path for file in built[source].files)
        return output_paths(source, project.selection, in_project=True)

    def works(skill: BuiltSkill, target: str) -> bool:
        def paths_by_name(name: str) -> set[str]:
            return paths_of(skill.source if name == skill.name else sources.get(name))

        if works_side_by_side(target, skill.name, paths_by_name):
            return True
        # No build moves a skill that is not the project's, such as an installed one.
        is_beside = target.startswith("../") and not target.startswith("../..")
        return is_beside and skill.source not in neighbours and reader.exists(skill.folder / target)

    return works


def check_links(
    skill: BuiltSkill, works: LinkTest, source_layout_takes: Callable[[Path], bool]
) -> Iterator[Diagnostic]:
    """Warn of each broken link of the skill, at the template or overlay line that wrote it."""
    for file in skill.files:
        warnings: list[Diagnostic] = []
        for link in file.links:
            if works(skill, link.target):
                continue
            source = source_of(absolute_path(link.target, skill.folder))
            if source is None and link.from_skill_folder and works(skill, link.from_skill_folder):
                continue
            leaves_skill = link.target.startswith("..") or bool(skill.source.apart)
            layout_mends = bool(leaves_skill and source and source_layout_takes(source))
            warnings += broken_link_warnings(link, file.path, source is not None, layout_mends)
        if warnings and skill.merged and file.path == SKILL_FILE:
            for found in warnings:
                line = skill.with_origin(skill.merged.line(found.line or 1))
                yield replace(found, path=line.path, line=line.number)
        else:
            yield from at_source_lines(warnings, file.rendered or file.source)


def broken_link_warnings(
    link: Link, file: str, is_in_source: bool, layout_mends: bool = False
) -> Iterator[Diagnostic]:
    """Yield the warning for a link that leads nowhere, unless the link is only an example."""
    if not is_in_source and (is_sample(file) or link.href.replace("-", "_").isidentifier()):
        return
    message = f"the link '{link.href}' points to a file that the built skill does not have"
    hint = "Correct the link. If the link is only an example, put it in backticks."
    if layout_mends:
        hint = 'To include files from outside the skill\'s folder, set: layout = "source"'
    elif is_in_source:
        hint = "Move its target into the skill's folder, or link to the target's URL."
    yield warning("link.broken", message, None, link.line, hint)


def may_be_linked_in(path: Path, project: Project) -> bool:
    """Return whether a link may bring this file or folder into the output."""
    selection, is_folder = project.selection, reader.is_dir(path)
    is_private = is_litter_or_private(path, project.root)
    is_wanted = not is_private or selection.includes_explicitly(path, is_folder)
    # An agent's folder also holds notes for the team.
    if not (is_wanted or is_folder) and is_markdown(path.name) and ".local." not in path.name:
        parts = name_from_root(path, project.root).split("/")
        is_wanted = not any(each in ("skills", "node_modules") or is_litter(each) for each in parts)
    is_inside = any(map(path.is_relative_to, (project.root, *project.sources)))
    is_built = path.is_relative_to(project.out)
    return is_wanted and is_inside and not is_built and not selection.excludes(path, is_folder)


class Tree(NamedTuple):
    """The output of `layout = "source"`, apart from the skills themselves."""

    top: Path
    """The folder of the source that becomes the top of the output."""
    shared: tuple[OutputFile, ...]
    """The files that belong to no skill, by their paths from `top`."""
    paths: set[str]
    """Every file and folder of the output."""
    inputs: tuple[Path, ...]
    """The sources and the partials of the shared files."""
    listed: tuple[Path, ...]
    """The folders whose files were taken."""
    diagnostics: tuple[Diagnostic, ...]

    def has(self, skill: BuiltSkill, target: str) -> bool:
        """Return whether the output has `target`, a path relative to the skill's folder."""
        return name_from_root(absolute_path(target, skill.folder), self.top) in self.paths


class TreeBuilder:
    """Collects the source folders, the plugins that they lie in, and all that links lead to."""

    def __init__(
        self, skills: Sequence[BuiltSkill], renderer: Renderer, publication: Publication | None
    ) -> None:
        self._skills, self._publication = skills, publication
        self._project = project = renderer.project
        self._outputs = OutputCollector(renderer)
        # These two are keyed by where each file would lie in the source's tree.
        self._finished = {s.folder / file.path: file for s in skills for file in s.files}
        self._shared: dict[Path, OutputFile] = {}
        files = [file for skill in skills for file in skill.files]
        self._by_real_source = {real_path(file.source): file for file in files}
        self._seen = {file.source for file in files}
        self._skill_folders = {skill.folder for skill in project.skills}
        self._skill_folders.update(project.elsewhere, project.found.fixtures)
        self._targets_to_follow: list[Path] = []
        self._followed: set[Path] = set()
        self._linked_ancestors: list[Path] = []
        self._listed: set[Path] = set()
        self._withheld: list[Path] = []

    def build(self) -> Tree:
        """Collect the files that belong to no skill, and return the output's tree."""
        sources, root = self._project.sources, self._project.root
        above = (each for source in sources for each in source.parents if each.is_relative_to(root))
        tops = (e for e in above if is_plugin_or_marketplace(e) or reader.exists(e / ROOT_MANIFEST))
        starts = [*sources, *tops]
        for folder in sources:
            self._add_folder(folder)
        for folder in starts:
            self._add_plugin_files(folder)
        for skill in self._skills:
            if skill.source.apart:
                self._add_links_to_skills(skill_contents(skill.source, self._project.selection))
            self._targets_to_follow += _authors_link_targets(skill)
        while self._targets_to_follow:
            self._add_link_target(self._targets_to_follow.pop())
        return self._tree(usual_top=Path(os.path.commonpath(starts)))

    def _add_folder(self, folder: Path) -> None:
        """Add a folder whole, but for the skills in it."""
        if folder in self._listed or folder in self._skill_folders:
            return
        selection = self._project.selection
        contents = list_contents(folder, selection, self._skill_folders, in_project=True)
        self._listed.update(contents.folders)
        self._outputs.report_left_out(contents, folder)
        for path in contents.files:
            self._add_file(path)
        self._add_links_to_skills(contents)

    def _add_plugin_files(self, folder: Path) -> None:
        if is_plugin(folder):
            self._add_folder(folder)
        for path in (each for pattern in PLUGIN_FILES for each in reader.glob(folder, pattern)):
            if not self._project.selection.excludes(path, reader.is_dir(path)):
                self._add_file_or_folder(path)

    def _add_link_target(self, target: Path) -> None:
        source = source_of(target)
        if source is None or target in self._followed:
            return
        self._followed.add(target)
        if not self._project.selection.renders(source):
            source = target
        if target in self._finished or not may_be_linked_in(source, self._project):
            return
        if any(target in folder.parents for folder in self._project.sources):
            # A link to the repository itself is no reason to publish all of it.
            self._linked_ancestors.append(target)
        else:
            self._add_file_or_folder(source)

    def _add_file_or_folder(self, path: Path) -> None:
        (self._add_folder if reader.is_dir(path) else self._add_file)(path)

    def _add_file(self, path: Path) -> None:
        if path in self._seen:
            return
        self._seen.add(path)
        place = self._project.selection.output_path(path)
        if self._publication and self._publication.withholds(path):
            self._withheld.append(path)
        elif finished := self._by_real_source.get(real_path(path)):
            # A symbolic link to a skill's file gives the finished file.
            self._shared[place] = finished._replace(source=path, content=finished.read(), links=())
        elif file := self._outputs.add(path, path.parent, path.parent, path.parent.name):
            links = (*file.links, *_manifest_links(file))
            self._shared[place] = file._replace(links=links)
            self._targets_to_follow += (absolute_path(link.target, path.parent) for link in links)

    def _add_links_to_skills(self, contents: Contents) -> None:
        """Give each symbolic link to a skill's folder the finished files of that skill."""
        for link in contents.links_to_skills:
            target = real_path(link)
            for place, file in self._finished.items():
                real = real_path(place.parent) / place.name
                if real.is_relative_to(target):
                    copy = link / real.relative_to(target)
                    source = copy.with_name(file.source.name)
                    self._shared[copy] = file._replace(source=source, content=file.read(), links=())

    def _tree(self, usual_top: Path) -> Tree:
        """Assemble the tree. Its top is `usual_top`, or higher if a linked file lies outside."""
        root = self._project.root
        rendered = [each for skill in self._skills for each in skill.renderings]
        rendered += (file.rendered for file in self._shared.values() if file.rendered)
        partials = {path for skill in self._skills for path in skill.partials}
        partials.update(path for each in rendered for path in each.partials)
        included = partials - {path for each in rendered for path in each.quoted}
        shared = {
            place: file
            for place, file in sorted(self._shared.items())
            if place not in self._finished
            if file.source not in included or place in self._followed
        }
        folders = [usual_top, *self._linked_ancestors, *(place.parent for place in shared)]
        top = Path(os.path.commonpath(folders))
        paths = with_folders(name_from_root(place, top) for place in (*self._finished, *shared))
        # A partial that gives no file was also rendered on its own, and may fail in that way alone.
        mere_partials = partials - {file.source for file in shared.values()}
        real_faults = {d for f in shared.values() if f.rendered for d in f.rendered.diagnostics}
        found = self._outputs.diagnostics
        found = [each for each in found if each.path not in mere_partials or each in real_faults]
        found += _check_shared_links(shared, top, paths)
        if top != usual_top:
            reached = (*shared, *self._linked_ancestors)
            outside = next(each for each in reached if not each.is_relative_to(usual_top))
            name, below = short_path(outside, root), name_from_root(usual_top, top)
            message = (
                f"the output has an extra folder level, {below}/, so that links to {name} work"
            )
            found.append(note("layout.raised", message))
        if self._publication:
            found += self._publication.withheld_notes(self._withheld, root)
        files = (file._replace(path=name_from_root(place, top)) for place, file in shared.items())
        inputs = (*(file.source for file in shared.values()), *sorted(partials))
        return Tree(top, tuple(files), paths, inputs, tuple(self._listed), tuple(found))


def _check_shared_links(
    shared: dict[Path, OutputFile], top: Path, paths: set[str]
) -> Iterator[Diagnostic]:
    """Warn of each link in a shared file that works in the source and not in the output."""
    for place, file in shared.items():
        for link in file.links:
            target = absolute_path(link.target, place.parent)
            if name_from_root(target, top) not in paths and source_of(target):
                warnings = broken_link_warnings(link, file.path, is_in_source=True)
                yield from at_source_lines(warnings, file.rendered or file.source)


def _authors_link_targets(skill: BuiltSkill) -> Iterator[Path]:
    """Yield where the skill's links lead. A link in an overlay brings no file into the output."""
    for file in skill.files:
        merged = skill.merged if file.path == SKILL_FILE else None
        for link in file.links:
            if merged is None or merged.line(link.line).layer is Layer.BASE:
                yield absolute_path(link.target, skill.folder)


def _manifest_links(file: OutputFile) -> Iterator[Link]:
    """Yield the paths that a plugin's or a marketplace's manifest names, as links."""
    place = file.source.with_name(file.path)
    if place.match(PLUGIN_MANIFEST) or place.match(MARKETPLACE):
        data = file.read()
        lines = split_lines(data.decode(errors="replace"))
        for href, target in paths_in_manifest(place, data):
            line = next((n for n, text in enumerate(lines, 1) if f'"{href}"' in text), 1)
            yield Link(href, name_from_root(target, place.parent), line)
