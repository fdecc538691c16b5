"""Follow a skill that its installer has linked anew with or without a prefix, as gstack does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, note
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.plan import Change, LinkChange, Plan
from hatch_skill_overlay.installed.commit import writing
from hatch_skill_overlay.installed.former_skills import orphaned_records_named, qualified_name_of
from hatch_skill_overlay.installed.move import move_changes


def follow_prefixes(installed: Sequence[InstalledSkill], places: Places) -> Iterator[Diagnostic]:
    """Move your changes to each skill's new name. Both names lead to one folder of the checkout.

    A move that is refused is left to the user, whom the survey tells of it.
    """
    by_folder = {skill.folder: skill for skill in installed}
    for new in (each for each in installed if each.workspace in (None, *places.workspaces)):
        if (name := _other_name(new)) is None:
            continue
        old = by_folder.get(new.folder.with_name(name))
        if old and (old.source != new.source or reader.is_link(old.file)):
            continue
        if wanted := str(old.folder) if old else _with_changes(name, new, installed, places):
            with suppress(SkillOverlayError):
                move_changes(wanted, str(new.folder), places, dry_run=False, share_edits=False)
                if old:
                    _remove_links(old, places)
                message = f"'{name}' is now installed as '{new.name}', and your changes went along"
                yield note("installed.renamed", message, new.folder)


def _other_name(skill: InstalledSkill) -> str | None:
    """What a linked skill is called with the prefix switched. Its text has the present name."""
    if not (skill.source and skill.own_name == skill.name and reader.is_link(skill.file)):
        return None
    bare, prefixed = skill.source.name, f"{skill.source.parent.name}-{skill.source.name}"
    return {bare: prefixed, prefixed: bare}.get(skill.name)


def _with_changes(
    name: str, new: InstalledSkill, installed: Sequence[InstalledSkill], places: Places
) -> str | None:
    """The qualified name of a skill that lay beside the new one, if it left edits behind."""
    place = f"{new.places[0].rpartition('/')[0]}/{name}"
    is_stored = reader.is_dir(new.store / name)
    for record in orphaned_records_named(name, places, installed) if is_stored else ():
        is_beside = (record.folder.parent, record.ledger.place) == (new.store, place)
        if is_beside and record.ledger.edits:
            return qualified_name_of(record)
    return None


def _remove_links(old: InstalledSkill, places: Places) -> None:
    """Remove the old folder if it has only links again. The installer spared it for our file."""
    paths = [old.folder / name for name in reader.names_in(old.folder)]
    if all(map(reader.is_link, paths)) and not reader.is_link(old.folder):
        with writing(places):
            links, emptied = (
                [LinkChange(path, None) for path in paths],
                Change(old.file, None, None),
            )
            commit(Plan.of(links, [emptied], folder=old.folder.parent))
