"""Find the skills of a source, and name those that are left out.

This is the one search behind `build`, `check` and `install`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hatch_skill_overlay.context.plugins import PLUGIN_FOLDER, with_plugin_names
from hatch_skill_overlay.context.settings import PYPROJECT, SETTINGS_FILE
from hatch_skill_overlay.context.skill_files import (
    Entries,
    FileSelection,
    SkillSource,
    setting_line,
)
from hatch_skill_overlay.diagnostics import Diagnostic, MissingSkillsError, note, some_of, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import is_looping_link, name_from_root
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import (
    is_litter,
    is_skill_file,
    is_template,
    unknown_skill_error,
)
from hatch_skill_overlay.document.text import count

OUTPUT_FOLDERS = frozenset({"dist", "site", "out"})

_SEARCHED_HIDDEN_FOLDERS = (".curated", ".experimental", ".system")
_FIXTURES = frozenset(
    {"fixtures", "__fixtures__", "test-fixtures", "testdata", "test-data", "test_data", "__tests__"}
)
_TESTS = frozenset({"test", "tests"})
_RESOURCES = frozenset({"assets", "references", "reference", "resources", "scripts"})
_ROOT_MARKS = frozenset({".git", PLUGIN_FOLDER})
"""A folder with one of these is a repository or a plugin, wherever it lies."""
_TOP_MARKS = _ROOT_MARKS | {".github", ".gitignore", "skills", PYPROJECT, SETTINGS_FILE}
"""The folder where a search starts is a repository if it has one of these."""
_DEPTH_OUTSIDE_SOURCES = 6
_Groups = Sequence[Sequence[SkillSource]]
_NameOf = Callable[[SkillSource], str]


@dataclass
class Found:
    """The result of a search for skills, in the order of the paths."""

    skills: list[SkillSource] = field(default_factory=list)
    nested: list[SkillSource] = field(default_factory=list)
    """Files of other skills, which are skills only when they are asked for by name."""
    fixtures: list[Path] = field(default_factory=list)
    unfinished: list[Path] = field(default_factory=list)
    """The folders that have another tool's template, and no `SKILL.md`."""
    excluded: list[Path] = field(default_factory=list)
    skipped_links: list[Path] = field(default_factory=list)
    """Links to folders that the search reaches anyway."""
    failures: dict[Path, OSError] = field(default_factory=dict)
    """Folders that cannot be listed, and links that lead nowhere."""


@dataclass
class _OuterSkill:
    """A skill, while the search is below its folder."""

    source: SkillSource
    is_collection: bool
    """Whether its folder is also the root of a collection of skills."""
    text: bytes = b""
    """Its `SKILL.md`, if only a mention there can tell that a skill below is one of its files."""
    separate_skills: list[Path] = field(default_factory=list)

    def owns(self, folder: Path) -> bool:
        """Return whether the skill in this folder counts as files of the outer skill."""
        inner = folder.relative_to(self.source.folder)
        is_mentioned = os.fsencode(f"{inner.as_posix()}/") in self.text
        return not self.is_collection or inner.parts[0] in _RESOURCES or is_mentioned


def find_skills(
    tops: Sequence[Path],
    selection: FileSelection,
    roots: Collection[Path] = (),
    is_one_skill: bool = False,
) -> Found:
    """Search these folders to any depth. A skill directly in one of `roots` has no own folder.

    With `is_one_skill`, a skill directly in one of `tops` takes the skills below it as its files.
    """
    found = Found()
    for top in tops:
        _search(top, top in roots, is_one_skill, selection, found)
    found.skills = with_plugin_names(_without_repeats(found.skills), selection)
    files, folders = {s.file for s in found.skills}, {s.folder for s in found.skills}
    found.nested = [skill for skill in found.nested if skill.file not in files]
    found.fixtures = [folder for folder in found.fixtures if folder not in folders]
    return found


def skill_at(file: Path, selection: FileSelection | None = None) -> SkillSource:
    """Return the skill whose `SKILL.md` or template this is, wherever it lies."""
    found = find_skills([file.parent], selection or FileSelection(file.parent)).skills
    apart = next((skill.apart for skill in found if skill.folder == file.parent), ())
    return SkillSource(file, apart=apart)


def first_named(
    names: Collection[str], groups: _Groups, name_of: _NameOf
) -> dict[str, list[SkillSource]]:
    """Return for each name the skills that have it, from the first of the groups that has any."""
    found: dict[str, list[SkillSource]] = {name: [] for name in names}
    for group in groups:
        missing = {name for name, named in found.items() if not named}
        for source in group if missing else ():
            for name in source.accepted_names(name_of(source)) & missing:
                found[name].append(source)
    return found


def require_named(names: Collection[str], groups: _Groups, name_of: _NameOf) -> list[SkillSource]:
    """Return the `first_named` skills of all names in the groups' order, or raise for a name."""
    by_name = first_named(names, groups, name_of)
    if unknown := [name for name, named in by_name.items() if not named]:
        known = {source.label(name_of(source)) for source in groups[0]}
        raise MissingSkillsError(*(unknown_skill_error(name, known) for name in unknown))
    named = {source for each in by_name.values() for source in each}
    return list(dict.fromkeys(source for group in groups for source in group if source in named))


def looks_like_root(entries: Entries) -> bool:
    """Return whether a folder with these entries is the top of a repository or a plugin."""
    return not _TOP_MARKS.isdisjoint(entries)


def searched_paths(source: Path, out: Path) -> Iterator[Path]:
    """Yield every folder that a search of `source` visits, and the folders and links in those."""
    for folder, entries in _walk(source, FileSelection(source, out), Found()):
        yield folder
        for name, entry in entries.items():
            if _is_searched(name) and (entry.is_link or entry.is_folder) and folder / name != out:
                yield folder / name


def find_skills_elsewhere(found: Found, selection: FileSelection) -> list[Path]:
    """Return the folders of the skills that a search did not reach, hidden ones too.

    Copies of and links to the skills that it took do not count.
    """
    root, elsewhere = selection.root, []
    known = {*(s.folder for s in found.skills), *found.fixtures, *found.unfinished, *found.excluded}
    searched_whole = known - {root, *(skill.folder for skill in found.skills if skill.apart)}
    names = {skill.folder.name for skill in found.skills}
    pending = [root]
    while pending:
        folder = pending.pop()
        try:
            entries = selection.files.entries(folder)
        except OSError:
            continue
        parts = folder.relative_to(root).parts
        if parts and (selection.is_generated(folder, entries) or _is_fixture(folder, root)):
            continue
        if folder not in known and any(map(is_skill_file, entries)):
            is_link = all(entries[name].is_link for name in filter(is_skill_file, entries))
            is_copy = folder.name in names and any(map(_may_hold_copies, parts))
            if not (is_link or is_copy):
                elsewhere.append(folder)
            if parts:
                continue
        pending += (
            folder / name
            for name, entry in reversed(list(entries.items()))
            if entry.is_folder and not entry.is_link and len(parts) < _DEPTH_OUTSIDE_SOURCES
            if not (is_litter(name) or name in ("node_modules", "worktrees"))
            if folder / name not in searched_whole and not selection.excludes(folder / name, True)
            if not (name == "build" and selection.out and folder / name in selection.out.parents)
        )
    if not elsewhere:
        return []
    nested = {skill.folder for skill in found.nested}
    linked = {real_path(skill.file).parent for skill in found.skills}
    linked |= {real_path(skill.folder) for skill in found.skills}
    return [each for each in elsewhere if each not in nested and real_path(each) not in linked]


def source_setting_for(skills: Sequence[Path], sources: Sequence[Path], root: Path) -> str:
    """Return the `source` setting that adds the skills in these folders to the sources."""
    return _source_setting([*sources, *(_search_start_for(each, root) for each in skills)], root)


def left_out_skill_notes(
    found: Found, elsewhere: Sequence[Path], sources: Sequence[Path], root: Path
) -> Iterator[Diagnostic]:
    """Yield a note for each kind of skill that is left out, with the setting that takes it."""
    hidden = [e for e in elsewhere if any(map(_may_hold_copies, e.relative_to(root).parts))]
    for folders in filter(None, ([each for each in elsewhere if each not in hidden], hidden)):
        skills = count(len(folders), "skill")
        message = (
            f"skipped {skills} outside the main folder of skills: {_list_names(folders, root)}"
        )
        hint = f"To include them, set: {source_setting_for(folders, sources, root)}"
        yield note("source.left-out", message, hint=hint)
    if found.fixtures:
        message = (
            "these folders look like test fixtures, "
            f"so they are skipped: {_list_names(found.fixtures, root)}"
        )
        line = _source_setting([*sources, found.fixtures[0]], root)
        yield note("source.left-out", message, hint=f"If one of them is a real skill, set: {line}")
    if found.unfinished:
        message = "these folders are skipped, as the 'copy' setting lists their templates"
        hint = "Generate each SKILL.md first, or remove the templates from that setting."
        yield note(
            "source.left-out", f"{message}: {_list_names(found.unfinished, root)}", hint=hint
        )
    if nested := [skill.folder for skill in found.nested]:
        message = "these skills are inside another skill, so they count as its files"
        line = _source_setting([*sources, nested[0]], root)
        hint = f"To build one as a skill too, ask for it by name, or set: {line}"
        yield note("source.nested", f"{message}: {_list_names(nested, root)}", hint=hint)


def skipped_link_notes(found: Found, root: Path) -> Iterator[Diagnostic]:
    """Yield a note on the links that give a skill a second name, which is not built."""
    if not found.skipped_links:
        return
    names = {real_path(skill.folder): skill.folder.name for skill in found.skills}
    if links := [e for e in found.skipped_links if names.get(real_path(e), e.name) != e.name]:
        message = f"these links to other skills are left out: {_list_names(links, root)}"
        yield note("source.left-out", message, hint='To keep them, set: layout = "source"')


def unreadable_place_warnings(found: Found) -> Iterator[Diagnostic]:
    """Warn of each unreadable place that may hide a skill. A skill reports those inside itself."""
    folders = {skill.folder for skill in found.skills}
    for path, problem in sorted(found.failures.items()):
        if folders.isdisjoint(path.parents):
            message = f"this path cannot be searched for skills: {problem.strerror}"
            hint = "If the path is a broken link, remove it. Otherwise, check its permissions."
            yield warning("source.unreadable", message, path, hint=hint)


def _search(
    top: Path, is_root: bool, is_one_skill: bool, selection: FileSelection, found: Found
) -> None:
    """Add each skill below `top` to `found`, as taken, nested or left out."""
    skills: dict[Path, _OuterSkill] = {}
    for folder, entries in _walk(top, selection, found):
        files = [folder / n for n, e in entries.items() if is_skill_file(n) and not e.is_folder]
        if not files:
            continue
        outer = next((skills[each] for each in folder.parents if each in skills), None)
        is_owned = bool(outer and outer.owns(folder))
        if outer and not is_owned:
            outer.separate_skills.append(folder)
        file = _best_skill_file(files, selection)
        if _is_fixture(folder, top):
            found.fixtures += [] if is_owned else [folder]
        elif file is None:
            left_out = found.excluded if any(map(selection.excludes, files)) else found.unfinished
            left_out += [] if is_owned else [folder]
        elif is_owned and not is_template(file):
            found.nested.append(SkillSource(file))
        elif folder == top and not is_one_skill:
            skills[folder] = _skill_at_top(file, is_root, entries, selection)
        else:
            is_collection = folder.name == "skills" or not _ROOT_MARKS.isdisjoint(entries)
            skills[folder] = _OuterSkill(SkillSource(file), is_collection and folder != top)
    found.skills += (s.source._replace(apart=tuple(s.separate_skills)) for s in skills.values())


def _skill_at_top(
    file: Path, is_root: bool, entries: Entries, selection: FileSelection
) -> _OuterSkill:
    """Return the skill in the folder where a search starts, which may also be a collection."""
    source = SkillSource(file, in_own_folder=not is_root)
    if is_root or looks_like_root(entries) or file.parent.name == "skills":
        return _OuterSkill(source, is_collection=True)
    return _OuterSkill(source, file.parent.parent.name != "skills", selection.files.read(file))


def _best_skill_file(files: Sequence[Path], selection: FileSelection) -> Path | None:
    """Choose among a folder's skill files: our template first, and then the right spelling."""
    ours = (file for file in files if selection.renders(file) or not is_template(file))
    usable = (file for file in ours if not selection.excludes(file))
    return min(usable, key=lambda file: (-len(file.name), file.name), default=None)


def _is_fixture(folder: Path, top: Path) -> bool:
    """Return whether the folder lies below a folder of tests or test data inside `top`."""
    # A skill may be called `tests`, and so may a group of skills below `skills`.
    above = folder.parts[len(top.parts) : -1]
    before_skills = (top.name, *above, "skills").index("skills")
    return not (_FIXTURES.isdisjoint(above) and _TESTS.isdisjoint(above[:before_skills]))


def _without_repeats(skills: Sequence[SkillSource]) -> list[SkillSource]:
    """Return each skill once. Source folders may overlap, and a link may lead to a found skill."""
    if len({skill.folder.name for skill in skills}) == len(skills):
        return list(skills)
    by_real_place: dict[tuple[str, Path], SkillSource] = {}
    for skill in sorted(skills, key=lambda skill: reader.is_link(skill.file)):
        # A linked `SKILL.md` with other files beside it is a skill of its own.
        is_mere_link = reader.is_link(skill.file) and len(reader.names_in(skill.folder)) == 1
        folder = real_path(skill.file).parent if is_mere_link else real_path(skill.folder)
        by_real_place.setdefault((skill.folder.name, folder), skill)
    kept = set(by_real_place.values())
    return [skill for skill in dict.fromkeys(skills) if skill in kept]


def _walk(top: Path, selection: FileSelection, found: Found) -> Iterator[tuple[Path, Entries]]:
    """Yield each folder to search, with its entries. Record in `found` the paths that are not."""
    link_targets: set[Path] = set()
    pending = [top]
    while pending:
        folder = pending.pop()
        try:
            entries = selection.files.entries(folder)
        except OSError as problem:
            found.failures[folder], entries = problem, {}
        # A skill may itself be called `site`.
        has_output_name = folder.name in OUTPUT_FOLDERS and not any(map(is_skill_file, entries))
        if folder != top and (has_output_name or selection.is_generated(folder, entries)):
            continue
        yield folder, entries
        for name, entry in reversed(list(entries.items())):
            if not ((entry.is_folder or entry.is_link) and _is_searched(name)):
                continue
            path = folder / name
            if selection.excludes(path, entry.is_folder):
                found.excluded.append(path)
            elif not entry.is_folder:
                _record_if_broken(path, found)
            elif not entry.is_link or _leads_somewhere_new(path, top, link_targets):
                pending.append(path)
            else:
                found.skipped_links.append(path)


def _is_searched(name: str) -> bool:
    is_hidden = name.startswith(".") and name not in _SEARCHED_HIDDEN_FOLDERS
    return not (is_hidden or name == "node_modules" or is_litter(name))


def _record_if_broken(link: Path, found: Found) -> None:
    try:
        reader.status(link)
    except OSError as problem:
        found.failures[link] = problem


def _leads_somewhere_new(link: Path, top: Path, link_targets: set[Path]) -> bool:
    """Return whether a link leads to a folder that the search does not reach anyway."""
    target, top = real_path(link), real_path(top)
    if target in link_targets or is_looping_link(link):
        return False
    link_targets.add(target)
    return not (
        target.is_relative_to(top) and all(map(_is_searched, target.relative_to(top).parts))
    )


def _may_hold_copies(folder_name: str) -> bool:
    """Return whether the folder is hidden or a build's output, so its skills may be copies."""
    return folder_name.startswith(".") or folder_name in OUTPUT_FOLDERS


def _search_start_for(skill: Path, root: Path) -> Path:
    """Return the highest folder from which a search reaches this skill's folder."""
    parts = skill.relative_to(root).parts
    end = 1 + max((i for i, part in enumerate(parts) if _may_hold_copies(part)), default=0)
    if parts[end : end + 1] == ("skills",):
        end += 1
    return root.joinpath(*parts[:end])


def _source_setting(folders: Sequence[Path], root: Path) -> str:
    return setting_line("source", (name_from_root(each, root) for each in folders))


def _list_names(folders: Sequence[Path], root: Path) -> str:
    """Return the paths of the first few folders from `root`, as a list for a message."""
    return some_of([name_from_root(folder, root) for folder in folders], 5)
