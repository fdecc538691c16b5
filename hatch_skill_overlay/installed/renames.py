"""The skills that are no longer installed, and the skills that they were likely renamed to."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import searchable
from hatch_skill_overlay.installed.decisions import ACCEPT, DROP, Decision
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.names import matching
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill, qualify
from hatch_skill_overlay.installed.store import (
    WORKSPACE_STORE,
    Record,
    place_of_record,
    read_record,
    record_folders,
)
from hatch_skill_overlay.overlay.layers import Layer

_COMPARED_BYTES = 500_000
_LIKELY = 0.5
"""The share of its lines that a skill must have kept under another name."""
MOVED_TO = "moved to "
"""The start of the rows with which `move` closes the old skill's ledger."""


def gone_skill(
    record: Record,
    installed: Sequence[InstalledSkill],
    has_namesake: bool = False,
    found: Diagnostic | None = None,
) -> tuple[Diagnostic, Decision]:
    """Return the warning and the decision for a changed skill that upstream no longer has.

    Both name the `move` to its likely successor. `found` is the planner's warning, if it gave one.
    """
    name, home = record.ledger.name, (record.folder.parent, record.ledger.place)
    others = [s for s in installed if all((s.store, place) != home for place in s.places)]
    new = _likely_skill(record, [s for s in others if bool(s.workspace) == record.is_shared])
    is_taken = has_namesake or matching(name, [skill for skill in others if skill != new])
    old = qualified_name_of(record) if is_taken else name
    if found is None:
        message = f"'{name}' is no longer installed, but your changes to it are still saved"
        hint = f"To see your changes, run 'skill-overlay diff {name}'. To drop them, use 'revert'."
        found = warning("installed.missing", message, record.path, hint=hint)

    question = f"'{name}' is no longer installed, so your changes to it are not used."
    commands: dict[str, tuple[str, ...]] = {DROP: ("revert", old)}
    move = f"skill-overlay move {shlex.quote(old)}"
    hint = f"{found.hint}\n  If it was renamed: {move} NEW"
    if new:
        question += f" Was it renamed to '{new.name}'? Accept to move them there."
        commands = {ACCEPT: ("move", old, new.name_to_type), **commands}
        hint = f"Was it renamed to '{new.name}'? Then run: {move} {new.shell_name}\n  {found.hint}"
    decision = Decision("rename", old, old, question, record.path, commands=commands)
    return replace(found, hint=hint), decision


def likely_successor(name: str, text: bytes, others: Sequence[tuple[str, bytes]]) -> int | None:
    """Return the index of the skill in `others` that this skill has most likely become, if any."""
    old = _lines_with_words(text)
    kept = [old & _lines_with_words(data) for _, data in others]
    # The skills of one kit may share a long preamble, which tells none of them apart.
    holders = Counter(line for lines in kept for line in lines)
    own = {line for line in old if holders[line] < 3}
    scores = [
        len(lines & own) / max(len(own), 1) + (_LIKELY if other == name else 0)
        for (other, _), lines in zip(others, kept, strict=True)
    ]
    best = max(scores, default=0)
    return scores.index(best) if best >= _LIKELY else None


def visible_stores(places: Places) -> dict[Path, bool]:
    """Return each store that the command sees, and whether the store lies in a workspace."""
    personal = dict.fromkeys((places.home.store, places.home.workbuddy_store), False)
    return {each / WORKSPACE_STORE: True for each in places.workspaces} | personal


def orphaned_records(
    places: Places, installed: Sequence[InstalledSkill]
) -> tuple[list[Record], list[Diagnostic]]:
    """Return the records whose skills are gone, and an error for each that cannot be read."""
    claimed = {(skill.store, place) for skill in installed for place in skill.places}
    records: list[Record] = []
    errors: list[Diagnostic] = []
    for store, is_shared in visible_stores(places).items():
        for folder in record_folders(store):
            try:
                if (store, place_of_record(folder)) not in claimed:
                    records.append(read_record(folder, is_shared))
            except SkillOverlayError as problem:
                errors += problem.diagnostics
    return records, errors


def orphaned_records_named(
    name: str, places: Places, installed: Sequence[InstalledSkill]
) -> list[Record]:
    """Return the records of this name whose skills are gone. Changed skills come first."""

    def names_of(record: Record) -> tuple[str, ...]:
        own = record.ledger.name
        return own, own.rpartition(":")[2], own.replace(":", "--"), qualified_name_of(record)

    named = [each for each in orphaned_records(places, installed)[0] if name in names_of(each)]
    return sorted(named, key=lambda record: not record.ledger.has_changes)


def qualified_name_of(record: Record) -> str:
    """Return the name of the record's skill, qualified by its scope and place."""
    scope = Layer.WORKSPACE if record.is_shared else Layer.PERSONAL
    return qualify(scope, record.ledger.place, record.ledger.name)


def former_skill(record: Record, installed: Sequence[InstalledSkill]) -> InstalledSkill:
    """Return a stand-in for a skill that is gone, by which its overlays can be looked up."""
    ledger, store = record.ledger, record.folder.parent
    rows = (*ledger.of(Event.OVERLAY), *ledger.of(Event.POINTER))
    seen = [Path(row.file).parent.name for row in rows]
    bare = ledger.name.rpartition(":")[2]
    is_bare_free = all(skill.name != bare for skill in installed)
    names = [ledger.name.replace(":", "--"), *seen, bare if is_bare_free else ""]
    # The name comes from a command line or a cloned ledger, and must not lead to another folder.
    plain = (name for name in names if name.strip(".") and Path(name).name == name)
    return InstalledSkill(
        ledger.name,
        record.folder / "_gone" / SKILL_FILE,
        (ledger.place,),
        (),
        store.parent if record.is_shared else None,
        store,
        overlay_names=tuple(dict.fromkeys(plain)),
    )


def _likely_skill(record: Record, skills: Sequence[InstalledSkill]) -> InstalledSkill | None:
    """Return the skill that the record's skill was probably renamed to, if any."""
    text = record.last_snapshot(SKILL_FILE) or b""
    others = [(each.bare_name, reader.first_bytes(each.file, _COMPARED_BYTES)) for each in skills]
    index = likely_successor(record.ledger.name.rpartition(":")[2], text, others)
    return None if index is None else skills[index]


def _lines_with_words(data: bytes) -> set[str]:
    """Return the lines that have words, except for the line that names the skill."""
    lines = map(str.strip, searchable(data).splitlines())
    return {line for line in lines if re.search(r"\w", line) and not line.startswith("name:")}
