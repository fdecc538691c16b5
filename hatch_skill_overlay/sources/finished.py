"""Take the finished skills of a folder or an archive as they are."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.search.contents import skill_contents
from hatch_skill_overlay.context.search.finder import Found, find_skills
from hatch_skill_overlay.context.search.left_out import blind_spots, look_elsewhere, not_taken
from hatch_skill_overlay.context.search.selection import Selection
from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, os_error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document.links import relative_links
from hatch_skill_overlay.document.names import SKILL_FILE, unknown_skill
from hatch_skill_overlay.document.side_files import check_side_file, is_markdown
from hatch_skill_overlay.document.text import text_in
from hatch_skill_overlay.sources.project.broken_links import (
    broken_link,
    with_folders,
    works_side_by_side,
)
from hatch_skill_overlay.sources.project.outputs import as_left_out, at_source_lines
from hatch_skill_overlay.sources.release import File, Offer, Release, own_name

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
