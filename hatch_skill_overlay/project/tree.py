"""The output of `layout = "source"`: the skills in their places, and the files around them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hatch_skill_overlay.context.plugins import (
    MARKETPLACE,
    PLUGIN_FILES,
    PLUGIN_MANIFEST,
    is_plugin,
    is_plugin_or_marketplace,
    paths_in_manifest,
)
from hatch_skill_overlay.diagnostics import Diagnostic, note, os_error, short_path
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, name_from_root
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.markdown import Link
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.project.contents import list_contents, skill_contents
from hatch_skill_overlay.project.links import broken_link, may_be_shared, source_of, with_folders
from hatch_skill_overlay.project.outputs import OutputFile, Outputs, as_left_out, at_source_lines
from hatch_skill_overlay.project.publishing import Publication
from hatch_skill_overlay.project.skills import BuiltSkill
from hatch_skill_overlay.project.templates import Renderer


@dataclass(frozen=True)
class Tree:
    top: Path
    """The folder of the source that the output's own folder stands for."""
    shared: tuple[OutputFile, ...]
    """The files of no skill, by their paths from `top`."""
    paths: frozenset[str]
    """Every file and folder of the output."""
    inputs: tuple[Path, ...]
    """The sources and the partials of the shared files."""
    listed: tuple[Path, ...]
    """The folders whose files were taken."""
    diagnostics: tuple[Diagnostic, ...]

    def has(self, skill: BuiltSkill, target: str) -> bool:
        return name_from_root(absolute_path(target, skill.folder), self.top) in self.paths


def plan_tree(
    skills: Sequence[BuiltSkill], renderer: Renderer, publication: Publication | None
) -> Tree:
    """Take the source folders, the plugins that they lie in, and all that links lead to."""
    project = renderer.project
    builder = _TreeBuilder(skills, renderer, publication)
    starts = [*project.sources, *_plugin_roots(project.sources, project.root)]
    for folder in project.sources:
        builder.take(folder)
    for folder in starts:
        builder.take_plugin(folder)
    for skill in (each for each in skills if each.source.apart):
        builder.add_second_names(skill_contents(skill.source, project.selection).second_names)
    builder.follow([path for skill in skills for path in _authors_targets(skill)])
    return builder.tree(starts)


@dataclass
class _TreeBuilder:
    skills: Sequence[BuiltSkill]
    renderer: Renderer
    publication: Publication | None
    shared: dict[Path, OutputFile] = field(default_factory=dict)
    """By where each would lie in the source's tree."""
    outputs: Outputs = field(default_factory=Outputs)
    pending: list[Path] = field(default_factory=list)
    linked: set[Path] = field(default_factory=set)
    above: list[Path] = field(default_factory=list)
    listed: set[Path] = field(default_factory=set)
    withheld: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.project = project = self.renderer.project
        pairs = [(skill.folder / file.path, file) for skill in self.skills for file in skill.files]
        self.finished = dict(pairs)
        self.by_real_source = {real_path(file.source): file for _, file in pairs}
        self.seen = {file.source for _, file in pairs}
        others = (*project.elsewhere, *project.found.fixtures)
        self.apart = {*(skill.folder for skill in project.skills), *others}

    def take(self, folder: Path) -> None:
        """Take a folder whole, but for the skills in it."""
        if folder in self.listed or folder in self.apart:
            return
        contents = list_contents(folder, self.project.selection, self.apart, in_project=True)
        self.listed.update(contents.folders)
        for path, problem in contents.failures.items():
            self.outputs.findings.append(as_left_out(os_error(problem, "read", path)))
        self.outputs.findings += contents.without_plugin_files().notes(
            folder, self.project.selection
        )
        for path in contents.files:
            self._add(path)
        self.add_second_names(contents.second_names)

    def take_plugin(self, folder: Path) -> None:
        if is_plugin(folder):
            self.take(folder)
        for pattern in PLUGIN_FILES:
            for path in sorted(reader.glob(folder, pattern)):
                if not self.project.selection.excludes(path, reader.is_dir(path)):
                    (self.take if reader.is_dir(path) else self._add)(path)

    def follow(self, targets: Iterable[Path]) -> None:
        """Take what these links lead to, and what the files taken so far link to in turn."""
        self.pending += targets
        while self.pending:
            source = source_of(target := self.pending.pop())
            if target in self.linked or source is None:
                continue
            self.linked.add(target)
            if not self.project.selection.renders(source):
                source = target
            if target in self.finished or not may_be_shared(source, self.project):
                continue
            if any(target in folder.parents for folder in self.project.sources):
                # A link to the repository itself is no reason to publish all of it.
                self.above.append(target)
            elif reader.is_dir(source):
                self.take(source)
            else:
                self._add(source)

    def tree(self, starts: Sequence[Path]) -> Tree:
        rendered = [file.rendered for file in self.shared.values() if file.rendered]
        partials = {path for skill in self.skills for path in skill.partials}
        partials.update(path for each in rendered for path in each.partials)
        shared = {
            place: file
            for place, file in sorted(self.shared.items())
            if place not in self.finished and (file.source not in partials or place in self.linked)
        }
        usual = Path(os.path.commonpath(starts))
        top = Path(os.path.commonpath([usual, *self.above, *(place.parent for place in shared)]))
        paths = with_folders(name_from_root(place, top) for place in (*self.finished, *shared))
        findings = [*self.outputs.findings, *self._broken_links(shared, top, paths)]
        if outside := next(
            (each for each in (*shared, *self.above) if not each.is_relative_to(usual)), None
        ):
            name, root = short_path(outside, self.project.root), name_from_root(usual, top)
            message = f"the skills lie below {root}/ in the output, so that a link reaches {name}"
            findings.append(note("layout.raised", message))
        if self.publication:
            findings += self.publication.notes(self.withheld, self.project.root, "these files")
        unused = partials - {file.source for file in shared.values()}
        kept = (each for each in findings if not self._is_about_partial(each, unused, shared))
        return Tree(
            top,
            tuple(replace(file, path=name_from_root(place, top)) for place, file in shared.items()),
            frozenset(paths),
            (*(file.source for file in shared.values()), *sorted(partials)),
            tuple(self.listed),
            self.project.settings.without_ignored(kept),
        )

    def _is_about_partial(
        self, found: Diagnostic, partials: set[Path], shared: dict[Path, OutputFile]
    ) -> bool:
        """Whether only the rendering of a partial on its own gave this failure."""
        rendered = (file.rendered for file in shared.values() if file.rendered)
        return found.path in partials and not any(found in each.diagnostics for each in rendered)

    def _add(self, path: Path) -> None:
        if path in self.seen:
            return
        self.seen.add(path)
        place = self.project.selection.output_of(path)
        if self.publication and self.publication.withholds(path):
            self.withheld.append(path)
        elif finished := self.by_real_source.get(real_path(path)):
            # A link to a skill's file leads to the finished one.
            self.shared[place] = replace(finished, source=path, content=finished.read(), links=())
        else:
            known = len(self.outputs.files)
            self.outputs.add(path, path.parent, self.renderer, path.parent, path.parent.name)
            for file in self.outputs.files[known:]:
                self.shared[place] = file = replace(
                    file, links=(*file.links, *_manifest_links(file))
                )
                self.pending += (absolute_path(link.target, path.parent) for link in file.links)

    def add_second_names(self, links: Iterable[Path]) -> None:
        """Give each linked folder the finished files of the skills that it leads to."""
        for link in links:
            target = real_path(link)
            for place, file in self.finished.items():
                if (real := real_path(place.parent) / place.name).is_relative_to(target):
                    source = link / real.relative_to(target).with_name(file.source.name)
                    copy = replace(file, source=source, content=file.read(), links=())
                    self.shared[link / real.relative_to(target)] = copy

    def _broken_links(
        self, shared: dict[Path, OutputFile], top: Path, paths: set[str]
    ) -> Iterator[Diagnostic]:
        """Warn of each link in a shared file that works in the source and not in the output."""
        for place, file in shared.items():
            for link in file.links:
                target = absolute_path(link.target, place.parent)
                if name_from_root(target, top) not in paths and source_of(target):
                    yield from at_source_lines(
                        broken_link(link, file.path, True), file.rendered or file.source
                    )


def _plugin_roots(sources: Sequence[Path], root: Path) -> Iterator[Path]:
    for source in sources:
        above = (folder for folder in source.parents if folder.is_relative_to(root))
        yield from filter(is_plugin_or_marketplace, above)


def _authors_targets(skill: BuiltSkill) -> Iterator[Path]:
    """Where the skill's links lead, but for those in overlays.

    No overlay brings a file into the output by linking to it.
    """
    for file in (each for each in skill.files if each.links):
        lines = list(skill.merged.blame()) if skill.merged and file.path == SKILL_FILE else None
        for link in file.links:
            if lines is None or lines[link.line - 1].layer is Layer.BASE:
                yield absolute_path(link.target, skill.folder)


def _manifest_links(file: OutputFile) -> Iterator[Link]:
    place = file.source.with_name(file.path)
    if place.match(PLUGIN_MANIFEST) or place.match(MARKETPLACE):
        lines = split_lines((data := file.read()).decode(errors="replace"))
        for href, target in paths_in_manifest(place, data):
            line = next((n for n, text in enumerate(lines, 1) if f'"{href}"' in text), 1)
            yield Link(href, name_from_root(target, place.parent), line)
