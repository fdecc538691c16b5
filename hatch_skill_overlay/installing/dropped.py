"""Say that a source no longer has a skill that was installed from it, and guess its new name."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import suppress

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.installed.renames import likely_successor
from hatch_skill_overlay.installing.wanted import SourceReading
from hatch_skill_overlay.records.lockfile import LockEntry


def dropped_warnings(entries: Sequence[LockEntry], reading: SourceReading) -> list[Diagnostic]:
    """A warning for each entry, in their order."""
    texts: dict[str, bytes] = {}
    with suppress(SkillOverlayError):
        source = (
            reading.source.below(reading.source.root) if reading.source.commit else reading.source
        )
        offered = source.offer(reading.destination, (), reading.places) if entries else None
        releases = offered.releases if offered else ()
        texts = {e.name: e.files[SKILL_FILE].data for e in releases if SKILL_FILE in e.files}
    return [_dropped(entry, texts, reading) for entry in entries]


def _dropped(entry: LockEntry, texts: dict[str, bytes], reading: SourceReading) -> Diagnostic:
    folder, name = reading.destination.path / entry.name, shlex.quote(entry.name)
    message = f"{entry.source} no longer has '{entry.skill or entry.name}', which stays installed"
    flags = ""
    if len({host for e in reading.lock.entries if e.name == entry.name for host in e.hosts}) > 1:
        flags = "".join(f" --host {host}" for host in reading.destination.hosts)
        message += f" for {', '.join(reading.destination.hosts)}"
    hint = f"Remove it with 'skill-overlay uninstall {name}{flags}'."
    old = reader.bytes_in(folder / SKILL_FILE)
    if entry.commit and entry.path and (entry.skill or entry.name) in texts:
        message = f"{entry.source} no longer has '{entry.name}' in {entry.path}; it stays installed"
        address = shlex.quote(f"{entry.source}#{entry.ref}".rstrip("#"))
        hint = f"One of that name lies elsewhere in it: skill-overlay install {address} {name}"
    elif (index := likely_successor(entry.name, old, list(texts.items()))) is not None:
        new = list(texts)[index]
        hint = (
            f"Was it renamed to '{new}'? With that installed, "
            f"'skill-overlay move {name} {shlex.quote(new)}' takes your changes along.\n  {hint}"
        )
    return warning("install.dropped", message, folder, hint=hint)
