"""A syrupy extension that keeps each snapshot, of a text or a whole skill, as a Markdown file."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

from syrupy.assertion import SnapshotAssertion
from syrupy.extensions.amber import AmberSnapshotExtension
from syrupy.extensions.amber.serializer import AmberDataSerializer
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import digest, text_or_none, to_lf

_HEADING = re.compile(r"^==> (.+) <==\n", re.MULTILINE)
_EXECUTABLE = "(executable)\n"
_HAS_EXECUTABLE_BIT = os.name != "nt"


@runtime_checkable
class _Skill(Protocol):
    files: Mapping[str, bytes]
    executables: Collection[str]


class MarkdownSnapshotExtension(SingleFileSnapshotExtension):
    """Text is stored as it is. Line ends do not count, since git may convert them."""

    file_extension = "md"
    _write_mode = WriteMode.TEXT

    def serialize(self, data: object, **options: Any) -> str:
        if isinstance(data, _Skill):
            paths = sorted(data.files, key=lambda path: (path != SKILL_FILE, path))
            return "\n".join(_section_for(path, data) for path in paths)
        text = data if isinstance(data, str) else AmberDataSerializer.serialize(data, **options)
        return to_lf(text)

    def matches(self, *, serialized_data: object, snapshot_data: object) -> bool:
        """Compare with the stored text. A system without executable bits does not compare them."""
        return serialized_data == _comparable(snapshot_data)

    def diff_lines(self, serialized_data: str | bytes, snapshot_data: str | bytes) -> Iterator[str]:
        """Name the files of a skill that differ, and then show the changes file by file."""
        new, old = _sections_of(str(serialized_data)), _sections_of(_comparable(snapshot_data))
        changed = [path for path in old | new if old.get(path) != new.get(path)]
        if not (new and old and changed):
            yield from super().diff_lines(serialized_data, snapshot_data)
            return
        labels = {
            path: "added" if path not in old else "removed" if path not in new else "changed"
            for path in changed
        }
        # pytest shows only the first few lines, unless it is run with `-vv`.
        if len(changed) > 1:
            yield ", ".join(f"{path} ({label})" for path, label in labels.items())
        for path, label in labels.items():
            yield f"==> {path} ({label}) <=="
            yield from super().diff_lines(new.get(path, ""), old.get(path, ""))


class _BriefAssertion(SnapshotAssertion):
    """Pytest shows a failed test's arguments, where syrupy would give the whole stored text."""

    def __repr__(self) -> str:
        return "snapshot"


def as_markdown(snapshot: SnapshotAssertion) -> SnapshotAssertion:
    """Return the assertion with our extension, unless the user has chosen another."""
    if snapshot.extension_class is AmberSnapshotExtension:
        snapshot = snapshot.use_extension(MarkdownSnapshotExtension)
        snapshot.__class__ = _BriefAssertion
    return snapshot


def _section_for(path: str, skill: _Skill) -> str:
    """Return a heading with the file's path, and below it the text, or else a digest."""
    content = skill.files[path]
    if (text := text_or_none(content)) is None:
        text = f"(binary, {len(content):,} bytes, sha256:{digest(content)})\n"
    # A line of the file must not pass for the heading of another file.
    text = re.sub(r"(?m)^(?=\\*==> )", r"\\", to_lf(text))
    if text and not text.endswith("\n"):
        text += "\n(no line end)\n"
    return f"==> {path} <==\n{_EXECUTABLE if path in skill.executables else ''}{text}"


def _sections_of(snapshot: str) -> dict[str, str]:
    """Return the text below each heading by its path, or nothing if this is no whole skill."""
    before, *parts = _HEADING.split(f"{snapshot}\n")
    return {} if before else dict(zip(parts[::2], (text[:-1] for text in parts[1::2]), strict=True))


def _comparable(stored: object) -> str:
    text = str(stored).removeprefix("\ufeff")
    return text if _HAS_EXECUTABLE_BIT else text.replace(f" <==\n{_EXECUTABLE}", " <==\n")
