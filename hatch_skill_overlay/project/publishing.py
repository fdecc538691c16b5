"""What Hatch's `exclude` and git's ignore rules keep out of an archive or a site."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hatch_skill_overlay.context.settings import PYPROJECT, read_toml, table_at
from hatch_skill_overlay.context.skill_files import Selection, setting_line
from hatch_skill_overlay.diagnostics import Diagnostic, note, some_of
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root, ignored_below, is_ignored_by_files, is_pattern
from hatch_skill_overlay.disk.paths import name_from_root, pattern_for, verdict
from hatch_skill_overlay.disk.reader import real_path

Target = Literal["wheel", "sdist", "skill", "site"]


@dataclass(frozen=True)
class Publication:
    """The rules for one target of a project."""

    selection: Selection
    exclude: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    heeds_git: bool = True
    skills: frozenset[Path] = frozenset()
    """The folders of the skills that are withheld whole."""
    _ignored: dict[Path, frozenset[Path] | None] = field(default_factory=dict, compare=False)

    def withholds(self, path: Path) -> bool:
        """Whether the file stays out. Hatch excluding a template says nothing of its output."""
        names = (path, self.selection.output_of(path))
        if any(self._matches(self.artifacts, each) for each in names):
            return False
        if all(self._matches(self.exclude, each) for each in names) or self._is_ignored(path):
            return True
        if not self.skills.isdisjoint(path.parents):
            return True
        real = self.selection.through_links(path) if self.exclude else path
        return real != path and self.withholds(real)

    def would_leave_out(self, path: Path) -> bool:
        """Whether the file itself would stay out, if no build needed it."""
        is_left_out = self._matches(self.exclude, path) or self._is_ignored(path)
        return is_left_out and not self._matches(self.artifacts, path)

    def notes(self, paths: Sequence[Path], place: Path, what: str) -> Iterator[Diagnostic]:
        """Name what was withheld, by its path from `place`."""
        if paths:
            names = some_of([name_from_root(path, place) for path in paths])
            message = f"not published, as Hatch excludes or git ignores {what}: {names}"
            line = setting_line("artifacts", [pattern_for(paths[0], self.selection.root)])
            hint = f"To publish one all the same, name it under [tool.hatch.build]: {line}"
            yield note("publish.left-out", message, place, hint)

    def _matches(self, patterns: tuple[str, ...], path: Path) -> bool:
        return bool(patterns and verdict(patterns, path, self.selection.root))

    def _is_ignored(self, path: Path) -> bool:
        return self.heeds_git and any(
            map(self._git_ignores, {path, self.selection.through_links(path)})
        )

    def _git_ignores(self, path: Path) -> bool:
        root, path = real_path(self.selection.root), real_path(path.parent) / path.name
        top = git_root(path.parent)
        if top and top not in self._ignored:
            ignored = ignored_below(top)
            # A project that its repository ignores whole is not that repository's.
            is_outsider = ignored and not ignored.isdisjoint([root, *root.parents])
            self._ignored[top] = None if is_outsider else ignored
        if top is None or (ignored := self._ignored[top]) is None:
            return is_ignored_by_files(path, root)
        return path in ignored or not ignored.isdisjoint(path.parents)


def publication_of(selection: Selection, target: Target, from_sdist: bool) -> Publication:
    """The rules for a target, from Hatch's settings.

    Hatch lets a target's list replace the general one. Zips and sites also heed the wheel's.
    """
    general = _build_table(selection.root)
    targets = _table_in(general, "targets")
    own = {**general, **_table_in(targets, target)}
    tables = [own] if target in ("wheel", "sdist") else [general, _table_in(targets, "wheel"), own]

    def listed(key: str, *more: Mapping[str, Any]) -> tuple[str, ...]:
        values = (table.get(key) for table in (*tables, *more))
        patterns = (str(each) for v in values if isinstance(v, list | dict) for each in v)
        return tuple(filter(is_pattern, patterns))

    # An sdist has git's rules behind it, and no longer knows which files git tracked.
    heeds_git = not (from_sdist or own.get("ignore-vcs"))
    # The wheel is built from the sdist, which therefore needs the wheel's artifacts.
    wheel = _table_in(targets, "wheel")
    forced = tuple(f"/{name.removeprefix('./')}" for name in listed("force-include", wheel))
    artifacts = (*listed("artifacts", wheel), *forced)
    return Publication(selection, listed("exclude"), artifacts, heeds_git)


def _table_in(table: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """The table at this key. Any other value there is for Hatch to report."""
    return value if isinstance(value := table.get(key), dict) else {}


def _build_table(root: Path) -> Mapping[str, Any]:
    values: dict[str, Any] = {}
    for path, label in ((root / PYPROJECT, "tool.hatch.build"), (root / "hatch.toml", "build")):
        if reader.is_file(path) and (table := table_at(read_toml(path), label, path)):
            values = dict(table.values)
    return values
