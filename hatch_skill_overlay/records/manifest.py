"""The list of what a build wrote to its output folder."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.disk.versions import parse_stored
from hatch_skill_overlay.document.names import MANIFEST
from hatch_skill_overlay.document.text import digest

VERSION = 1


class ManifestEntry(NamedTuple):
    skill: str
    sha256: str
    unfinished: Sequence[str] = ()
    """What else the file may be, until the build that began to write it is done."""

    def matches(self, content: bytes) -> bool:
        return digest(content) in (self.sha256, *self.unfinished)

    def on_the_way_to(self, goal: ManifestEntry) -> ManifestEntry:
        return self._replace(unfinished=sorted({*self.unfinished, goal.sha256}))


def read_manifest(out: Path) -> dict[str, ManifestEntry]:
    """The entries by path. A damaged manifest reads as empty: then no changed file is ours."""

    def entries(document: Any) -> dict[str, ManifestEntry]:
        files = document["files"].items()
        return {name: ManifestEntry(**entry) for name, entry in files if stays_inside(name)}

    return parse_stored(bytes_in(out / MANIFEST), out / MANIFEST, VERSION, entries) or {}


def manifest_data(entries: Mapping[str, ManifestEntry]) -> bytes:
    files = {
        name: {key: value for key, value in entry._asdict().items() if value != ()}
        for name, entry in sorted(entries.items())
    }
    return json.dumps({"version": VERSION, "files": files}, indent=1).encode() + b"\n"
