"""Warn of each relative link that leads nowhere in the output."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.context.skill_files import SkillSource, is_held_back
from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, name_from_root
from hatch_skill_overlay.document.markdown import Link
from hatch_skill_overlay.document.names import SKILL_FILE, TEMPLATE_SUFFIX, is_litter
from hatch_skill_overlay.document.validate import is_markdown, is_sample
from hatch_skill_overlay.project.contents import skill_contents
from hatch_skill_overlay.project.outputs import OutputFile, at_source_lines
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.skills import BuiltSkill

if TYPE_CHECKING:
    from hatch_skill_overlay.project.publishing import Publication

Works = Callable[[BuiltSkill, str], bool]
"""Whether a path from a skill's folder leads somewhere in the output."""

_ID = "link.broken"


def with_folders(names: Iterable[str]) -> set[str]:
    """Every path that a link can lead to, given those of the files."""
    paths = {"."}
    for name in names:
        while name and name not in paths:
            paths.add(name)
            name = posixpath.dirname(name)
    return paths


def works_side_by_side(target: str, own: str, paths_of: Callable[[str], Collection[str]]) -> bool:
    """Whether a link of the skill `own` leads somewhere, with all skills in one folder."""
    name, _, inner = posixpath.normpath(f"{own}/{target}").partition("/")
    return name == "." or (name != ".." and (inner or ".") in paths_of(name))


def in_flat_layout(
    skills: Sequence[BuiltSkill], neighbours: Sequence[SkillSource], project: Project
) -> Works:
    """The test of whether a link works with all skills in one folder.

    `neighbours` are built beside `skills`, though maybe not in this run.
    """
    by_name = {skill.name: skill for skill in skills}
    by_source = {skill.source: skill for skill in skills}

    @cache
    def own_paths(source: SkillSource) -> set[str]:
        return with_folders(file.path for file in by_source[source].files)

    @cache
    def paths_of(name: str) -> set[str]:
        if name in by_name:
            return own_paths(by_name[name].source)
        for source in (each for each in neighbours if each.folder.name == name):
            files = skill_contents(source, project.selection, in_project=True).files
            outputs = (project.selection.output_of(f).relative_to(source.folder) for f in files)
            return with_folders([SKILL_FILE, *(path.as_posix() for path in outputs)])
        return set()

    def works(skill: BuiltSkill, target: str) -> bool:
        def paths(name: str) -> set[str]:
            return own_paths(skill.source) if name == skill.name else paths_of(name)

        if works_side_by_side(target, skill.name, paths):
            return True
        # No build moves a skill that is not the project's, such as an installed one.
        is_beside = target.startswith("../") and not target.startswith("../..")
        is_foreign = is_beside and skill.source not in neighbours
        return is_foreign and reader.exists(skill.folder / target)

    return works


def in_place(skill: BuiltSkill, target: str) -> bool:
    return source_of(absolute_path(target, skill.folder)) is not None


def source_of(path: Path) -> Path | None:
    """The template that gives this path, or else the file or folder itself if it is there."""
    return next(filter(reader.exists, (Path(f"{path}{TEMPLATE_SUFFIX}"), path)), None)


def may_be_shared(path: Path, project: Project) -> bool:
    """Whether a link may bring this file or folder into the output."""
    selection, is_folder = project.selection, reader.is_dir(path)
    is_wanted = not is_held_back(path, project.root) or selection.asks_for(path, is_folder)
    # An agent's folder also holds notes for the team.
    if not (is_wanted or is_folder) and is_markdown(path.name) and ".local." not in path.name:
        parts = name_from_root(path, project.root).split("/")
        is_wanted = not any(each in ("skills", "node_modules") or is_litter(each) for each in parts)
    is_inside = any(map(path.is_relative_to, (project.root, *project.sources)))
    is_built = path.is_relative_to(project.out)
    return is_wanted and is_inside and not is_built and not selection.excludes(path, is_folder)


def with_link_warnings(
    skill: BuiltSkill,
    works: Works,
    project: Project,
    layout_helps: bool,
    publication: Publication | None,
) -> BuiltSkill:
    """The skill, with a warning for each of its broken links.

    `layout_helps` if the output would keep the source's tree under `layout = "source"`.
    """
    found: list[Diagnostic] = []
    for file in skill.files:
        for link in (each for each in file.links if not works(skill, each.target)):
            source = source_of(absolute_path(link.target, skill.folder))
            if source is None and link.from_top and works(skill, link.from_top):
                continue
            is_elsewhere = link.target.startswith("..") or bool(skill.source.apart)
            mends = (
                layout_helps and is_elsewhere and bool(source and may_be_shared(source, project))
            )
            mends = mends and not (source and publication and publication.withholds(source))
            warnings = broken_link(link, file.path, source is not None, mends)
            found += _at_origin(warnings, file, skill)
    return (
        replace(skill, diagnostics=project.settings.without_ignored([*skill.diagnostics, *found]))
        if found
        else skill
    )


def broken_link(
    link: Link, file: str, is_in_source: bool, layout_mends: bool = False
) -> Iterator[Diagnostic]:
    """The warning, unless the link only shows how to write one."""
    if not is_in_source and (is_sample(file) or link.href.replace("-", "_").isidentifier()):
        return
    message = f"the link '{link.href}' leads nowhere in the output"
    hint = "Correct it. If it is an example, put it in backticks."
    if layout_mends:
        message += '; layout = "source" would mend it'
        hint = "That setting keeps the source's tree, with the files that skills share."
    elif is_in_source:
        hint = "What it leads to is left out. Make that a file of the skill, or link to its URL."
    yield warning(_ID, message, None, link.line, hint)


def _at_origin(
    warnings: Iterable[Diagnostic], file: OutputFile, skill: BuiltSkill
) -> Iterator[Diagnostic]:
    if file.path != SKILL_FILE:
        yield from at_source_lines(warnings, file.rendered or file.source)
        return
    for found in warnings:
        line = list(skill.blame())[(found.line or 1) - 1]
        yield replace(found, path=line.path, line=line.number)
