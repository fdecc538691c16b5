"""A syrupy extension that keeps each snapshot as a Markdown file."""

from __future__ import annotations

from typing import Any

from syrupy.assertion import SnapshotAssertion
from syrupy.extensions.amber import AmberSnapshotExtension
from syrupy.extensions.amber.serializer import AmberDataSerializer
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from hatch_skill_overlay.document.text import to_lf


class MarkdownSnapshotExtension(SingleFileSnapshotExtension):
    """Text is stored as it is. Line ends do not count, since git may convert them."""

    file_extension = "md"
    _write_mode = WriteMode.TEXT

    def serialize(self, data: object, **options: Any) -> str:
        text = data if isinstance(data, str) else AmberDataSerializer.serialize(data, **options)
        return to_lf(text)


def as_markdown(snapshot: SnapshotAssertion) -> SnapshotAssertion:
    """Return the assertion with our extension, unless the user has chosen another."""
    is_default = snapshot.extension_class is AmberSnapshotExtension
    return snapshot.use_extension(MarkdownSnapshotExtension) if is_default else snapshot
