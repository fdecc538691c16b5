"""Find the skills of a source: the one search behind `build`, `check` and `install`."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hatch_skill_overlay.context.plugins import PLUGIN_FOLDER, with_plugins
from hatch_skill_overlay.context.settings import PYPROJECT, SETTINGS_FILE
from hatch_skill_overlay.context.skill_files import Entries, Selection, SkillSource, setting_line
from hatch_skill_overlay.diagnostics import Diagnostic, note, some_of, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import loops, name_from_root
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import is_litter, is_skill_file, is_template
from hatch_skill_overlay.document.text import count

OUTPUT_FOLDERS = frozenset({"dist", "site", "out"})

_HIDDEN_GROUPS = (".curated", ".experimental", ".system")
_FIXTURES = frozenset(
    {"fixtures", "__fixtures__", "test-fixtures", "testdata", "test-data", "test_data", "__tests__"}
)
_TESTS = frozenset({"test", "tests"})
_RESOURCES = frozenset({"assets", "references", "reference", "resources", "scripts"})
_ROOT_MARKS = frozenset({".git", PLUGIN_FOLDER})
"""A folder with one of these is a repository or a plugin, wherever it lies."""
_TOP_MARKS = _ROOT_MARKS | {".github", ".gitignore", "skills", PYPROJECT, SETTINGS_FILE}
"""Where a search starts, these tell so too."""


@dataclass
class Found:
    """What a search met, in the order of the paths."""

    skills: list[SkillSource] = field(default_factory=list)
    nested: list[SkillSource] = field(default_factory=list)
    """Files of other skills, which are skills only when they are asked for by name."""
    fixtures: list[Path] = field(default_factory=list)
    unfinished: list[Path] = field(default_factory=list)
    """The folders that have another tool's template, and no `SKILL.md`."""
    excluded: list[Path] = field(default_factory=list)
    links: list[Path] = field(default_factory=list)
    """Linked folders that were not followed, as the search reaches them anyway."""
    failures: dict[Path, OSError] = field(default_factory=dict)
    """Folders that cannot be listed, and links that lead nowhere."""


@dataclass
class _EnclosingSkill:
    """A skill, while the search is below its folder."""

    source: SkillSource
    is_root: bool
    text: bytes = b""
    """Where only the text can tell whether a skill below is one of its files."""
    apart: list[Path] = field(default_factory=list)

    def keeps(self, folder: Path) -> bool:
        inner = folder.relative_to(self.source.folder)
        is_mentioned = os.fsencode(f"{inner.as_posix()}/") in self.text
        return not self.is_root or inner.parts[0] in _RESOURCES or is_mentioned


def find_skills(tops: Sequence[Path], selection: Selection, roots: Collection[Path] = ()) -> Found:
    """Search these folders to any depth. A skill directly in one of `roots` has no own folder."""
    found = Found()
    for top in tops:
        _search(top, top in roots, selection, found)
    found.skills = with_plugins(_each_once(found.skills), selection)
    files = {skill.file for skill in found.skills}
    found.nested = [skill for skill in found.nested if skill.file not in files]
    found.fixtures = [
        folder for folder in found.fixtures if folder not in {f.parent for f in files}
    ]
    return found


def skill_at(file: Path, selection: Selection | None = None) -> SkillSource:
    """The skill of this file, wherever it lies."""
    found = find_skills([file.parent], selection or Selection(file.parent)).skills
    apart = next((skill.apart for skill in found if skill.folder == file.parent), ())
    return SkillSource(file, apart=apart)


def looks_like_root(entries: Entries) -> bool:
    return not _TOP_MARKS.isdisjoint(entries)


def is_fixture(folder: Path, top: Path) -> bool:
    """Whether the folder lies among test fixtures.

    A skill may be called `tests`, and so may a group of them below `skills`.
    """
    above = folder.parts[len(top.parts) : -1]
    before_skills = (top.name, *above, "skills").index("skills")
    return not (_FIXTURES.isdisjoint(above) and _TESTS.isdisjoint(above[:before_skills]))


def source_tree(source: Path, out: Path) -> Iterator[Path]:
    """Every folder that may come to hold a skill or a partial, and every link that may break."""
    for folder, entries in _walk(source, Selection(source, out), Found()):
        yield folder
        # One that is skipped today may turn into a source.
        yield from (
            folder / name
            for name, entry in entries.items()
            if _may_matter(name) and (entry.is_link or entry.is_folder) and folder / name != out
        )


def _each_once(skills: Sequence[SkillSource]) -> list[SkillSource]:
    """The skills without repeats.

    Folders may overlap, and a link may lead to a skill that is found anyway.
    """
    if len({skill.folder.name for skill in skills}) == len(skills):
        return list(skills)
    ordered = sorted(skills, key=lambda skill: reader.is_link(skill.file))
    taken = set({_identity(skill): skill for skill in reversed(ordered)}.values())
    return [skill for skill in dict.fromkeys(skills) if skill in taken]


def _identity(skill: SkillSource) -> tuple[str, Path]:
    """A key that is equal for two ways to one skill.

    A linked `SKILL.md` with files beside it is another skill.
    """
    is_only_link = reader.is_link(skill.file) and len(reader.names_in(skill.folder)) == 1
    return skill.folder.name, real_path(skill.file).parent if is_only_link else real_path(
        skill.folder
    )


def _search(top: Path, is_root: bool, selection: Selection, found: Found) -> None:
    enclosing_skills: dict[Path, _EnclosingSkill] = {}
    around: dict[Path, _EnclosingSkill | None] = {}
    for folder, entries in _walk(top, selection, found):
        enclosing = around[folder] = enclosing_skills.get(folder.parent) or around.get(
            folder.parent
        )
        names = [n for n, entry in entries.items() if is_skill_file(n) and not entry.is_folder]
        if not names:
            continue
        is_kept = bool(enclosing and enclosing.keeps(folder))
        if enclosing and not is_kept:
            enclosing.apart.append(folder)
        file = _skill_file([folder / name for name in names], selection)
        if is_fixture(folder, top):
            found.fixtures += [] if is_kept else [folder]
        elif file is None:
            is_excluded = any(selection.excludes(folder / name) for name in names)
            (found.excluded if is_excluded else found.unfinished).extend(
                [] if is_kept else [folder]
            )
        elif is_kept and not is_template(file):
            found.nested.append(SkillSource(file))
        elif folder == top:
            enclosing_skills[folder] = _at_top(file, is_root, entries, selection)
        else:
            is_marked = folder.name == "skills" or not _ROOT_MARKS.isdisjoint(entries)
            enclosing_skills[folder] = _EnclosingSkill(SkillSource(file), is_marked)
    found.skills += (
        each.source._replace(apart=tuple(each.apart)) for each in enclosing_skills.values()
    )


def _at_top(file: Path, is_root: bool, entries: Entries, selection: Selection) -> _EnclosingSkill:
    """The skill in the folder where a search starts.

    That folder is either one skill, or a collection with a skill at its root.
    """
    source = SkillSource(file, in_own_folder=not is_root)
    if is_root or looks_like_root(entries) or file.parent.name == "skills":
        return _EnclosingSkill(source, is_root=True)
    return _EnclosingSkill(source, file.parent.parent.name != "skills", selection.files.read(file))


def _skill_file(files: Sequence[Path], selection: Selection) -> Path | None:
    """The file that stands for the skill, if any is usable.

    A template of ours beats a plain file, and the right spelling beats any other.
    """
    usable = (
        file
        for file in files
        if (selection.renders(file) or not is_template(file)) and not selection.excludes(file)
    )
    return min(usable, key=lambda file: (-len(file.name), file.name), default=None)


def _may_matter(name: str) -> bool:
    is_hidden = name.startswith(".") and name not in _HIDDEN_GROUPS
    return not (is_hidden or name == "node_modules" or is_litter(name))


def _walk(top: Path, selection: Selection, found: Found) -> Iterator[tuple[Path, Entries]]:
    seen: set[Path] = set()
    pending = [top]
    while pending:
        folder = pending.pop()
        try:
            entries = selection.files.entries(folder)
        except OSError as problem:
            found.failures[folder], entries = problem, {}
        if folder != top and _is_output(folder, entries, selection):
            continue
        yield folder, entries
        for name, entry in reversed(list(entries.items())):
            if not ((entry.is_folder or entry.is_link) and _may_matter(name)):
                continue
            path = folder / name
            if selection.excludes(path, entry.is_folder):
                found.excluded.append(path)
            elif not entry.is_folder:
                _note_if_broken(path, found)
            elif not entry.is_link or _is_new_link(path, top, seen):
                pending.append(path)
            else:
                found.links.append(path)


def _note_if_broken(link: Path, found: Found) -> None:
    try:
        reader.status(link)
    except OSError as problem:
        found.failures[link] = problem


def _is_output(folder: Path, entries: Entries, selection: Selection) -> bool:
    # A skill may itself be called `site`.
    is_named_so = folder.name in OUTPUT_FOLDERS and not any(map(is_skill_file, entries))
    return is_named_so or selection.is_generated(folder, entries)


def _is_new_link(link: Path, top: Path, seen: set[Path]) -> bool:
    """Whether a linked folder leads to skills that the search does not reach anyway."""
    target = real_path(link)
    if target in seen or loops(link):
        return False
    seen.add(target)
    real_top = real_path(top)
    return not target.is_relative_to(real_top) or not all(
        map(_may_matter, target.relative_to(real_top).parts)
    )


# PART: Name the skills that a search did not take, with the setting that would take them.

_DEEPEST = 6


def look_elsewhere(found: Found, selection: Selection) -> list[Path]:
    """The folders of the skills that a search does not reach, hidden ones too.

    A copy or a link of a taken skill is none.
    """
    root, elsewhere = selection.root, []
    known = {*(s.folder for s in found.skills), *found.fixtures, *found.unfinished, *found.excluded}
    whole = known - {root, *(skill.folder for skill in found.skills if skill.apart)}
    names = {skill.folder.name for skill in found.skills}
    pending = [root]
    while pending:
        folder = pending.pop()
        try:
            entries = selection.files.entries(folder)
        except OSError:
            continue
        parts = folder.relative_to(root).parts
        if parts and (selection.is_generated(folder, entries) or is_fixture(folder, root)):
            continue
        if folder not in known and any(map(is_skill_file, entries)):
            is_link = all(entries[name].is_link for name in filter(is_skill_file, entries))
            is_copy = folder.name in names and any(map(_holds_copies, parts))
            if not (is_link or is_copy):
                elsewhere.append(folder)
            if parts:
                continue
        pending += (
            path
            for name, entry in reversed(list(entries.items()))
            if entry.is_folder and not entry.is_link and len(parts) < _DEEPEST
            if not (is_litter(name) or name in ("node_modules", "worktrees"))
            if (path := folder / name) not in whole and not selection.excludes(path, True)
            if not (selection.out and selection.out.is_relative_to(path) and name == "build")
        )
    if not elsewhere:
        return []
    nested = {skill.folder for skill in found.nested}
    linked = {real_path(skill.file).parent for skill in found.skills}
    linked |= {real_path(skill.folder) for skill in found.skills}
    return [each for each in elsewhere if each not in nested and real_path(each) not in linked]


def source_line(folders: Sequence[Path], sources: Sequence[Path], root: Path) -> str:
    """The `source` setting that adds the skills in these folders to the sources."""
    groups = (_group_of(folder, root) for folder in folders)
    return setting_line("source", (name_from_root(each, root) for each in (*sources, *groups)))


def not_taken(
    found: Found, others: Sequence[Path], sources: Sequence[Path], root: Path
) -> Iterator[Diagnostic]:
    """A note for each kind of skill that is left out."""

    def names(folders: Sequence[Path]) -> str:
        return some_of([name_from_root(folder, root) for folder in folders], 5)

    hidden = [each for each in others if any(map(_holds_copies, each.relative_to(root).parts))]
    for folders in filter(None, ([each for each in others if each not in hidden], hidden)):
        message = (
            f"{count(len(folders), 'skill')} left out, as outside the source: {names(folders)}"
        )
        line = source_line(folders, sources, root)
        yield note("source.left-out", message, hint=f"To take them, set: {line}")
    if found.fixtures:
        message = f"left out as test fixtures: {names(found.fixtures)}"
        line = _source_line_with(found.fixtures[0], sources, root)
        yield note("source.left-out", message, hint=f"If one is a skill, name its folder: {line}")
    if found.unfinished:
        message = (
            f"left out, with another tool's template and no SKILL.md: {names(found.unfinished)}"
        )
        hint = "Run that tool first. If the template is for this one, take it out of 'copy'."
        yield note("source.left-out", message, hint=hint)
    if nested := [skill.folder for skill in found.nested]:
        message = f"kept as files of the skill around them, and not as skills: {names(nested)}"
        line = _source_line_with(nested[0], sources, root)
        hint = f"To have one as a skill too, ask for it by name, or set: {line}"
        yield note("source.nested", message, hint=hint)


def second_names(found: Found, root: Path) -> Iterator[Diagnostic]:
    """Name the linked folders under whose own names no skill is built."""
    real = {real_path(skill.folder): skill.folder.name for skill in found.skills if found.links}
    if links := [each for each in found.links if real.get(real_path(each), each.name) != each.name]:
        names = some_of([name_from_root(link, root) for link in links], 5)
        message = f"left out as links to skills that are taken under their own names: {names}"
        yield note("source.left-out", message, hint='To keep them, set: layout = "source"')


def blind_spots(found: Found) -> Iterator[Diagnostic]:
    """A warning for each place that may hide a skill. A skill reports those among its files."""
    folders = {skill.folder for skill in found.skills}
    for path, problem in sorted(found.failures.items()):
        if folders.isdisjoint(path.parents):
            message = f"any skill here is left out: {problem.strerror}"
            hint = "Mend the link or the permissions, or remove it."
            yield warning("source.unreadable", message, path, hint=hint)


def _source_line_with(folder: Path, sources: Sequence[Path], root: Path) -> str:
    return setting_line("source", (name_from_root(each, root) for each in (*sources, folder)))


def _holds_copies(name: str) -> bool:
    return name.startswith(".") or name in OUTPUT_FOLDERS


def _group_of(folder: Path, root: Path) -> Path:
    """The highest folder from which a search reaches this one."""
    parts = folder.relative_to(root).parts
    start = max((i for i, part in enumerate(parts) if _holds_copies(part)), default=0)
    return root.joinpath(
        *parts[: start + (2 if parts[start + 1 : start + 2] == ("skills",) else 1)]
    )
