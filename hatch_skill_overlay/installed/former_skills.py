"""The skills that are no longer installed, as their records show them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill, qualify
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record, read_record, record_folders, store_for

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
