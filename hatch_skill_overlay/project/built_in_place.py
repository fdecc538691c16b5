"""Tell the files that a build wrote beside a template from those that were edited by hand.

One digest for a whole file would conflict in every merge. Each generated file therefore has a
record with a checksum for each line, which git merges in the same way as the file itself. A like
record of a skill's sources tells an install whether the finished files are out of date.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.skill_files import Bounds
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.disk.git import ask_git, git_root, is_ignored
from hatch_skill_overlay.disk.paths import absolute_path, link_between, stays_inside
from hatch_skill_overlay.document.comments import (
    BUILD_OWNER_PREFIX,
    STAMP_VERSION,
    Stamp,
    split_stamp,
)
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import (
    read_searchable,
    searchable,
    split_lines,
    text_digest,
    to_lf,
)

_RECORDS = ".skill-overlay/_checksums"
_SOURCES = f"{_RECORDS}/sources"
_SUFFIX = ".sum"
_MOST_COMMITS = 30
_CONFLICT = re.compile(r"(?ms)^<{7} [^\n]*\n(.*?)(?:^\|{7}.*?)?^={7}\n(.*?)^>{7} [^\n]*\n")


@dataclass(frozen=True)
class BuiltInPlace:
    """What earlier builds wrote to one skill's own folder."""

    folder: Path
    owner: str = BUILD_OWNER_PREFIX
    """The start of the owner in the stamps that count."""

    @cached_property
    def stamp(self) -> Stamp | None:
        content = reader.bytes_or_empty(self.folder / SKILL_FILE)
        return split_stamp(searchable(content), self.owner)[1]

    @cached_property
    def names(self) -> list[str]:
        """The paths of the generated files, from the skill's folder."""
        top, records = self.folder / _RECORDS, self._record_tree
        names = {
            p.relative_to(top).with_suffix("").as_posix() for p in records if p.suffix == _SUFFIX
        }
        if self.stamp:
            names.update(filter(stays_inside, self.stamp.files), [SKILL_FILE])
        return sorted(name for name in names if not link_between(self.folder, self.folder / name))

    def wrote(self, name: str, content: bytes) -> bool:
        """Return whether builds wrote this content, or git merged it from what they wrote."""
        text = _without_stamp(content)
        digests = {**self.stamp.files, SKILL_FILE: self.stamp.output} if self.stamp else {}
        if digests.get(name) == text_digest(text):
            return True
        unknown = set(map(_checksums, _sides_of_conflicts(text)))
        for record in self._records(name):
            unknown -= _sides_of_conflicts(record)
            if _checksums(text) == record or not unknown:
                return True
        return False

    def is_ignored_by_git(self, root: Path) -> bool:
        """Return whether git would leave the `SKILL.md` or its record out of a commit."""
        paths = (self.folder / SKILL_FILE, self._record_path(SKILL_FILE))
        return any(is_ignored(path, root) for path in paths)

    @property
    def sources(self) -> str:
        """The last build's `sources_record`, if it left one."""
        path = self.folder / _SOURCES
        return "" if link_between(self.folder, path) else read_searchable(path)

    def record_changes(
        self, contents: Mapping[str, bytes], sources: str | None = None
    ) -> Iterator[Change]:
        """Yield the changes that leave a record of exactly these files, and of their sources."""
        if self.stamp:
            reader.require_known_format(self.stamp.version, STAMP_VERSION, self.folder / SKILL_FILE)
        records: dict[Path, str | None] = dict.fromkeys(map(self._record_path, self.names))
        for name, content in contents.items():
            records[self._record_path(name)] = _checksums(_without_stamp(content))
        for path, new in sorted({**records, self.folder / _SOURCES: sources}.items()):
            if not link_between(self.folder, path):
                old = reader.bytes_or_none(path)
                if new != (None if old is None else to_lf(searchable(old))):
                    yield Change(path, old, None if new is None else new.encode())

        # A killed run may have left an empty folder, which goes with any removal of a file in it.
        for path in filter(reader.is_dir, self._record_tree):
            if not reader.names_in(path):
                yield Change(path / "none", None, None)

    @cached_property
    def _record_tree(self) -> list[Path]:
        top = self.folder / _RECORDS
        is_own = reader.is_dir(top) and not link_between(self.folder, self.folder / _SOURCES)
        return list(reader.everything_below(top)) if is_own else []

    def _record_path(self, name: str) -> Path:
        return self.folder / _RECORDS / f"{name}{_SUFFIX}"

    def _records(self, name: str) -> Iterator[str]:
        """Yield the file's record, then its earlier ones, as git can restore the file alone."""
        path = self._record_path(name)
        if (record := reader.bytes_or_none(path)) is None:
            return
        yield to_lf(searchable(record))
        if git_root(self.folder):
            place = f"./{path.relative_to(self.folder).as_posix()}"
            log = ask_git(self.folder, "rev-list", "--all", f"-{_MOST_COMMITS}", "--", place) or b""
            for commit in ("HEAD", *log.decode().split()):
                if record := ask_git(self.folder, "cat-file", "blob", f"{commit}:{place}"):
                    yield to_lf(searchable(record))


def sources_record(paths: Iterable[Path], root: Path) -> str:
    """Return the name of each file, and below it the checksums of its lines."""
    names = {Path(os.path.relpath(path, root)).as_posix() for path in paths}
    return "".join(
        f"= {name}\n{_checksums(read_searchable(root / name))}" for name in sorted(names)
    )


def changed_sources(record: str, bounds: Bounds) -> list[Path]:
    """Return the files of a `sources_record` that are here, and now have another text."""
    found = re.findall(r"(?m)^= ([^\0\n]+)\n((?:[^=].*\n)*)", to_lf(record))
    recorded = {absolute_path(name, bounds.root): checksums for name, checksums in found}
    present = (path for path in recorded if bounds.contains(path) and reader.is_file(path))
    return [path for path in present if _checksums(read_searchable(path)) != recorded[path]]


def _without_stamp(content: bytes) -> str:
    return to_lf(split_stamp(searchable(content), BUILD_OWNER_PREFIX)[0])


def _checksums(text: str) -> str:
    return "".join(f"{text_digest(line)[:8]}\n" for line in split_lines(text))


def _sides_of_conflicts(text: str) -> set[str]:
    """Return the text with the one and with the other side of each of git's conflicts."""
    return {_CONFLICT.sub(side, text) for side in (r"\1", r"\2")}
