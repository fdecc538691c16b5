"""The list of what a build wrote to its output folder."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.document.names import MANIFEST
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.records.versions import parse_stored

VERSION = 1


class ManifestEntry(NamedTuple):
    skill: str
    sha256: str

    def matches(self, content: bytes) -> bool:
        return digest(content) == self.sha256


def read_manifest(out: Path) -> dict[str, ManifestEntry]:
    """The entries by path. A damaged manifest reads as empty: then no changed file is ours."""

    def entries(document: Any) -> dict[str, ManifestEntry]:
        files = document["files"].items()
        return {name: ManifestEntry(**entry) for name, entry in files if stays_inside(name)}

    return parse_stored(bytes_in(out / MANIFEST), out / MANIFEST, VERSION, entries) or {}


def manifest_data(entries: Mapping[str, ManifestEntry]) -> bytes:
    files = {name: entry._asdict() for name, entry in sorted(entries.items())}
    return json.dumps({"version": VERSION, "files": files}, indent=1).encode() + b"\n"
