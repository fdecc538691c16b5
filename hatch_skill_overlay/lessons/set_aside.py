"""Keep a note that passed for a duplicate, since that verdict can be wrong."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from hatch_skill_overlay.diagnostics import Diagnostic, note
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.installed.commit import writing
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import SAVED


def set_aside(text: str, skill: str, flags: Sequence[str], places: Places) -> Diagnostic:
    """Write the note to the personal store, whatever its scope, and say how to add it after all."""
    data = f"{text}\n".encode()
    path = places.home.store / SAVED / "notes" / f"{digest(data)[:12]}.md"
    with writing(places):
        commit(Plan.of([Change.to(path, data)]))
    command = ["skill-overlay", "note", "--file", str(path), "--skill", skill, "--as", "amendment"]
    message = f"this passes for a duplicate of {skill}, so it is set aside here"
    hint = f"To add it all the same: {shlex.join([*command, *flags])}"
    return note("note.set-aside", message, path, hint=hint)
