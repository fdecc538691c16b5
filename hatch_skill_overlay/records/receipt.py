"""The record in an installed skill's folder, which says what we wrote there."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import is_safe
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.disk.versions import parse_stored
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.records.installers import INSTALL_RECORD, is_upstreams

FORMAT = 1


@dataclass(frozen=True)
class Receipt:
    source: str
    version: str
    files: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file as upstream has it."""
    unfinished: Mapping[str, list[str]] = field(default_factory=dict)
    """What else the files may be, until the install that began to write them is done."""
    variables: str = ""
    """The digest of the overlays' variables that it was rendered with, if any."""

    @property
    def names(self) -> list[str]:
        return sorted({*self.files, *self.unfinished})

    def covers(self, name: str, data: bytes) -> bool:
        """Whether we installed this content, with either line end: git may have converted them."""
        known = {self.files.get(name), *self.unfinished.get(name, ())}
        lf = data.replace(b"\r\n", b"\n")
        return any(digest(each) in known for each in (data, lf, lf.replace(b"\n", b"\r\n")))

    def on_the_way_to(self, goal: Receipt) -> Receipt:
        added = {n: sorted({d, *self.unfinished.get(n, ())}) for n, d in goal.files.items()}
        return replace(self, unfinished={**self.unfinished, **added})

    def encode(self) -> bytes:
        document = {"format": FORMAT, **vars(self)}
        for key in (key for key in ("unfinished", "variables") if not document[key]):
            del document[key]
        return (json.dumps(document, indent=1) + "\n").encode()


def digest_of_variables(variables: Mapping[str, object]) -> str:
    return digest(ascii(sorted(variables.items())).encode())[:16] if variables else ""


def read_receipt(folder: Path) -> Receipt | None:
    """The folder's receipt, if it has one. Raises if it is damaged.

    It may have come with a clone, so its paths are trusted no more than an archive's.
    """
    path = folder / INSTALL_RECORD
    if not reader.lexists(path):
        return None
    receipt = parse_stored(read_bytes(path), path, FORMAT, _receipt, key="format")
    if receipt and all(is_safe(name) and is_upstreams(name) for name in receipt.names):
        return receipt
    message = "this record is damaged, so we cannot tell which files are ours"
    hint = "Restore it from git or a backup, or move the skill's folder away and install again."
    raise SkillOverlayError(error("install.damaged", message, path, hint=hint))


def _receipt(document: Any) -> Receipt:
    return Receipt(
        str(document["source"]),
        str(document["version"]),
        {name: str(value) for name, value in document["files"].items()},
        {name: list(map(str, each)) for name, each in document.get("unfinished", {}).items()},
        str(document.get("variables", "")),
    )
