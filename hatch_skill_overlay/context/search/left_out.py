"""Name the skills that a search did not take, with the setting that would take them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from hatch_skill_overlay.context.search.finder import OUTPUT_FOLDERS, Found, is_fixture
from hatch_skill_overlay.context.search.selection import Selection, setting_line
from hatch_skill_overlay.diagnostics import Diagnostic, note, some_of, warning
from hatch_skill_overlay.disk.patterns import name_from_root
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import is_litter, is_skill_file
from hatch_skill_overlay.document.text import count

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
