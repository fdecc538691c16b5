"""Guess what a skill that is gone was renamed to, and name the command that follows it."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, closest
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import searchable
from hatch_skill_overlay.installed.decisions import ACCEPT, DROP, Decision
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.names import matching
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill, qualify
from hatch_skill_overlay.installed.store import Record, read_record, record_folders, store_for
from hatch_skill_overlay.overlay.layers import Layer

_COMPARED_BYTES = 500_000
_LIKELY = 0.5
"""The share of its own lines that a renamed skill keeps. A similar name makes up for half."""


def with_move_named(
    missing: Diagnostic,
    record: Record,
    installed: Sequence[InstalledSkill],
    has_namesake: bool = False,
) -> Diagnostic:
    """The warning about a skill that is gone, with the `move` that takes your changes along."""
    old, new = _names_for_move(record, installed, has_namesake)
    if new is None:
        hint = f"{missing.hint}\n  If it was renamed: skill-overlay move {shlex.quote(old)} NEW"
    else:
        command = shlex.join(["skill-overlay", "move", old, new.name_to_type])
        hint = f"Was it renamed to '{new.name}'? Then run: {command}\n  {missing.hint}"
    return replace(missing, hint=hint)


def rename_decision(
    record: Record, installed: Sequence[InstalledSkill], has_namesake: bool = False
) -> Decision:
    old, new = _names_for_move(record, installed, has_namesake)
    question = f"'{record.ledger.name}' is gone, and your changes to it reach no skill."
    commands: dict[str, tuple[str, ...]] = {DROP: ("revert", old)}
    if new:
        question += f" Was it renamed to '{new.name}'? Accept to move them there."
        commands = {ACCEPT: ("move", old, new.name_to_type), **commands}
    return Decision("rename", old, old, question, record.path, commands=commands)


def _names_for_move(
    record: Record, installed: Sequence[InstalledSkill], has_namesake: bool
) -> tuple[str, InstalledSkill | None]:
    """What to call the skill that is gone, and the skill that it has most likely become."""
    others = [
        skill
        for skill in installed
        if skill.store != record.folder.parent or record.ledger.place not in skill.places
    ]
    new = _likely_skill(record, [s for s in others if bool(s.workspace) == record.is_shared])
    is_taken = has_namesake or matching(
        record.ledger.name, [skill for skill in others if skill != new]
    )
    return qualified_name_of(record) if is_taken else record.ledger.name, new


def _likely_skill(record: Record, skills: Sequence[InstalledSkill]) -> InstalledSkill | None:
    snapshots = record.ledger.of(Event.UPSTREAM, SKILL_FILE)
    text = record.content_of(snapshots[-1]) or b"" if snapshots else b""
    others = [(each.bare_name, reader.start_of(each.file, _COMPARED_BYTES)) for each in skills]
    index = likely_successor(record.ledger.name.rpartition(":")[2], text, others)
    return None if index is None else skills[index]


def likely_successor(name: str, text: bytes, others: Sequence[tuple[str, bytes]]) -> int | None:
    """The index of the name and text that this skill has most likely become, if any."""
    old = _lines(text)
    kept = [old & _lines(data) for _, data in others]
    # The skills of one kit may share a long preamble, which tells none of them apart.
    holders = Counter(line for lines in kept for line in lines)
    own = {line for line in old if holders[line] < 3}

    def score(other: str, lines: set[str]) -> float:
        is_similar = name in other or other in name or closest(name, [other])
        by_name = _LIKELY if other == name else _LIKELY / 2 if is_similar else 0
        return by_name + len(lines & own) / max(len(own), 1)

    scores = [score(other, lines) for (other, _), lines in zip(others, kept, strict=True)]
    best = max(scores, default=0)
    return scores.index(best) if best >= _LIKELY else None


def _lines(data: bytes) -> set[str]:
    """The lines that have words, besides the one that names the skill."""
    lines = map(str.strip, searchable(data).splitlines())
    return {line for line in lines if re.search(r"\w", line) and not line.startswith("name:")}


# PART: The skills that are no longer installed, as their records show them.

MOVED_TO = "moved to "
"""How the rows start with which `move` closes a ledger."""


def stores_of(places: Places) -> dict[Path, bool]:
    """Each store in sight, and whether it is a workspace's."""
    own = {store_for(places.home, None, place): False for place in ("", ".workbuddy/")}
    return {store_for(places.home, each, ""): True for each in places.workspaces} | own


def orphaned_records(
    places: Places, installed: Sequence[InstalledSkill]
) -> Iterator[Record | SkillOverlayError]:
    claimed = {(skill.store, place) for skill in installed for place in skill.places}
    for store, is_shared in stores_of(places).items():
        for folder in record_folders(store):
            try:
                record = read_record(folder, is_shared)
            except SkillOverlayError as problem:
                yield problem
                continue
            if (store, record.ledger.place) not in claimed:
                yield record


def orphaned_records_named(
    name: str, places: Places, installed: Sequence[InstalledSkill]
) -> list[Record]:
    """The records of that name whose skills are gone, first those with changes of yours."""

    def names_of(record: Record) -> tuple[str, ...]:
        own = record.ledger.name
        return own, own.rpartition(":")[2], own.replace(":", "--"), qualified_name_of(record)

    records = (found for found in orphaned_records(places, installed) if isinstance(found, Record))
    named = [record for record in records if name in names_of(record)]
    return sorted(named, key=lambda record: not record.ledger.has_changes)


def qualified_name_of(record: Record) -> str:
    scope = Layer.WORKSPACE if record.is_shared else Layer.PERSONAL
    return qualify(scope, record.ledger.place, record.ledger.name)


def former_skill(record: Record, installed: Sequence[InstalledSkill]) -> InstalledSkill:
    """A stand-in for the skill, with no files, by which its overlays can be looked up."""
    ledger, store = record.ledger, record.folder.parent
    seen = [
        Path(e.file).parent.name for e in (*ledger.of(Event.OVERLAY), *ledger.of(Event.POINTER))
    ]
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
