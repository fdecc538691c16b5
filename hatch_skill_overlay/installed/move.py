"""Take a skill's edits and overlays to another skill, after a rename or a change of prefix.

The new skill gets everything before the old one gives anything up, so a kill loses nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

from hatch_skill_overlay.context.overlays import OverlayFinder
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    note,
    short_path,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, LinkChange, Plan, commit
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.names import FILES_FOLDER, OVERLAY_FILE, unknown_skill_error
from hatch_skill_overlay.document.text import decode, encoded_like, line_end, to_lf, with_line_end
from hatch_skill_overlay.installed.adoption import unused_id, without_personal_text
from hatch_skill_overlay.installed.checkouts import checkout_error
from hatch_skill_overlay.installed.commit import commit_skill, plan_skill, writing
from hatch_skill_overlay.installed.copies import is_copy, kept_files
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.for_others import require_shareable_edits
from hatch_skill_overlay.installed.ledger import Event, Ledger, LedgerEntry
from hatch_skill_overlay.installed.names import ambiguous_name, matching, resolve
from hatch_skill_overlay.installed.overlays import (
    Overlays,
    existing_overlays,
    pointer_path,
    safest_place,
)
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.renames import (
    MOVED_TO,
    former_skill,
    orphaned_records_named,
    qualified_name_of,
)
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import Record
from hatch_skill_overlay.overlay.layers import BOTH, Layer
from hatch_skill_overlay.overlay.parse import Overlay, OverlayFile, parse_overlay


@dataclass(frozen=True)
class OverlayMove:
    """The move of one overlay file, and of the files that it adds."""

    layer: Layer
    source: Path
    target: Path
    data: bytes
    """The content that the target is to have."""
    is_joined: bool
    """Whether the target had text of its own, to which the source's text is joined."""
    stays: bool
    """Whether the source stays, as it belongs to the store, a checkout or another skill too."""
    files: tuple[OverlayFile, ...] = ()
    """The files that the source overlay adds to the skill."""


@dataclass(frozen=True)
class Move:
    """The plan for moving the user's changes from one skill to another."""

    old: InstalledSkill
    """The skill to move from, which may no longer be installed."""
    old_record: Record
    """The old skill's record, with the rows that end its edits."""
    edits: tuple[LedgerEntry, ...]
    """The rows of the moved edits in the new skill's ledger."""
    overlays: tuple[OverlayMove, ...]
    plan: SkillPlan
    """The plan of the new skill, with the changes that it takes over."""
    record: Record
    """The new skill's record, with the moved edits."""
    warnings: tuple[Diagnostic, ...]

    @property
    def is_old_installed(self) -> bool:
        """Whether the skill that the changes move away from is still installed."""
        return reader.is_file(self.old.file)


def move_changes(
    old_name: str, new_name: str, places: Places, dry_run: bool, share_edits: bool
) -> Move:
    """Move the edits and overlays to the new skill, and apply them there."""
    move = _plan_move(old_name, new_name, places, share_edits)
    if dry_run:
        return move
    with writing(places):
        move = _plan_move(old_name, new_name, places, share_edits)
        commit(Plan.of(_overlay_writes(move.overlays)))
        plan = commit_skill(plan_skill(move.plan.skill, places, move.record), places)
        _clear_old_skill(move, places)
    return replace(move, plan=plan)


def follow_prefixes(installed: Sequence[InstalledSkill], places: Places) -> list[Diagnostic]:
    """Move the user's changes along when an installer, like gstack, switches its prefix.

    Both names then lead to one folder of the checkout. A refused move is left to the user. Return
    a note for each move.
    """
    by_folder, notes = {skill.folder: skill for skill in installed}, []
    for new in (each for each in installed if each.workspace in (None, *places.workspaces)):
        if (name := _name_before_prefix_switch(new)) is None:
            continue
        old = by_folder.get(new.folder.with_name(name))
        if old and (old.source != new.source or reader.is_link(old.file)):
            continue
        old_name = str(old.folder) if old else _former_name_with_edits(name, new, installed, places)
        if old_name:
            with suppress(SkillOverlayError):
                move_changes(old_name, str(new.folder), places, dry_run=False, share_edits=False)
                if old:
                    _remove_links(old, places)
                message = (
                    f"'{name}' is now installed as '{new.name}', and your changes were moved to it"
                )
                notes.append(note("installed.renamed", message, new.folder))
    return notes


def _plan_move(old_name: str, new_name: str, places: Places, share_edits: bool) -> Move:
    installed = find_installed(places, named=[old_name, new_name])
    new = resolve(new_name, installed)
    if new.checkout and not new.is_hooked:
        raise SkillOverlayError(checkout_error(new))
    old, old_record = _find_old_skill(old_name, new, installed, places)
    if old_record.ledger.edits and new.workspace and not old_record.is_shared:
        require_shareable_edits(old_record)
        if not share_edits:
            message = "nothing was moved, because the new skill is shared with your team"
            hint = "To move your personal edits there anyway, add --share-edits."
            raise SkillOverlayError(error("move.refused", message, new.file, hint=hint))
    before = plan_skill(new, places, named=[each.file for each in old_record.ledger.edits])
    record = before.require_unblocked().copy()
    edits = tuple(_copy_edit(each, old_record, before, record) for each in old_record.ledger.edits)
    others = [skill for skill in installed if skill not in (old, new)]
    overlays = tuple(_plan_overlay_moves(old, old_record, before, others, places))
    plan = plan_skill(new, places, record, overlays=_overlays_after_move(before, overlays, places))
    plan.require_unblocked()
    warnings = tuple(_left_behind_warnings(old, old_record, new))
    return Move(old, _without_layers(old_record, new), edits, overlays, plan, record, warnings)


def _find_old_skill(
    name: str, new: InstalledSkill, installed: Sequence[InstalledSkill], places: Places
) -> tuple[InstalledSkill, Record]:
    """Return the skill to move from, with its record. A former skill wins over a namesake."""
    # After a rename such as `qa` to `gstack-qa`, the old name leads to the new skill too.
    others = [skill for skill in installed if skill != new]
    found, gone = matching(name, others), orphaned_records_named(name, places, installed)
    exact = [skill.qualified_name for skill in found if name in (skill.name, skill.qualified_name)]
    changed = [qualified_name_of(record) for record in gone if record.ledger.has_changes]
    if changed and len(choices := [*changed, *exact]) > 1:
        raise ambiguous_name(name, choices)
    if gone and not exact:
        return former_skill(gone[0], installed), gone[0]
    if found:
        skill = resolve(name, others)
        return skill, plan_skill(skill, places).require_unblocked()
    if matching(name, [new]):
        message = f"'{name}' and '{new.name}' are the same skill"
        raise SkillOverlayError(
            error("move.refused", message, hint="Give the old name and the new name.")
        )
    # An overlay that no `apply` has seen has no ledger.
    record = Record(places.home.store / "_none", Ledger(name, name))
    skill = former_skill(record, installed)
    if not any(_overlays_to_move(skill, record, places)):
        raise SkillOverlayError(unknown_skill_error(name, {skill.name for skill in installed}))
    return skill, record


def _copy_edit(entry: LedgerEntry, old: Record, new: SkillPlan, record: Record) -> LedgerEntry:
    """Add the edit to the new skill's record, unless a killed run has done so already."""
    texts = old.texts_of(entry)
    if texts is None:
        message = f"the saved text is missing for edit {entry.id} ({entry.why})"
        hint = f"Drop it first: skill-overlay revert {old.ledger.name} {entry.id}"
        raise SkillOverlayError(error("store.damaged", message, old.path, hint=hint))
    entry = replace(entry, id=unused_id(entry.id, record))
    if entry.id in {each.id for each in record.ledger.edits}:
        return entry
    live = next((file.live for file in new.files if file.live.name == entry.file), None)
    # With the new skill's snapshot, the edit would pass for one that was made on its text.
    made_on = without_personal_text(old.read(entry.snapshot) or b"", new.skill) if live else b""
    snapshot = record.keep_upstream(entry.file, made_on, entry.version).snapshot if made_on else ""
    before, after = (without_personal_text(text.encode(), new.skill).decode() for text in texts)
    what = f"{entry.what}, moved from {old.ledger.name}"
    moved = LedgerEntry(Event.EDIT, entry.id, new.version, entry.file, what, entry.why, snapshot)
    return record.keep_edit(moved, before, after)


def _overlay_writes(overlays: Sequence[OverlayMove]) -> list[Change]:
    """Return the changes that write the moved overlays and their files."""
    files = [
        Change.to(each.target.with_name(FILES_FOLDER) / file.name, file.data, file.mode)
        for each in overlays
        for file in each.files
    ]
    texts = {each.target: each.data for each in overlays}
    return [*files, *(Change.to(path, data) for path, data in texts.items())]


def _without_layers(record: Record, new: InstalledSkill) -> Record:
    """Return a copy of the old skill's record in which none of the user's layers is in force."""
    emptied, what = record.copy(), MOVED_TO + new.name
    for entry in record.ledger.edits:
        emptied.add(LedgerEntry(Event.REVERT, entry.id, file=entry.file, what=what))
    if record.ledger.has_changes:
        emptied.add(LedgerEntry(Event.RESET, what=what))
    return emptied


def _clear_old_skill(move: Move, places: Places) -> None:
    """Remove the old overlays with the folders that they leave empty, and then the old edits."""
    lookup, names = places.lookup_for(move.old.workspace), move.old.overlay_names
    paths = [path for layer in sorted(BOTH) for path in lookup.candidates(layer, names, None)]
    # A run that was stopped may have left such a folder.
    empty = [p for p in paths if reader.is_dir(p.parent) and not reader.names_in(p.parent)]
    for each in (each for each in move.overlays if not each.stays):
        commit(Plan.of((Change.to(f.path, None) for f in each.files), folder=each.source.parent))
    for path in (*empty, *(each.source for each in move.overlays if not each.stays)):
        commit(Plan.of([Change.to(path, None)], folder=path.parent.parent))
    if move.is_old_installed:
        commit_skill(plan_skill(move.old, places, move.old_record), places)
    else:
        commit(Plan.of(move.old_record.changes()))


def _left_behind_warnings(
    old: InstalledSkill, record: Record, new: InstalledSkill
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for a grant or overlays that the move does not carry over."""
    if grant := record.ledger.grant:
        message = f"'{new.name}' is unrestricted, as your restrictions stayed with {grant.why}"
        hint = f"Run 'skill-overlay wrap {new.name_to_type}', and install the file that it writes."
        yield warning("move.left-behind", message, new.file, hint=hint)
    if record.ledger.pointers and not old.workspace:
        message = f"if other workspaces have overlays for '{old.name}', those were not moved"
        hint = "Run the same command in each of those workspaces."
        yield note("move.left-behind", message, hint=hint)


def _overlays_to_move(
    old: InstalledSkill, record: Record, places: Places
) -> Iterator[tuple[Layer, Path]]:
    """Yield the skill's overlays, and the store's copy of one that was deleted with its folder."""
    for layer in sorted(BOTH):
        paths = existing_overlays(old, places, layer)
        yield from ((layer, path) for path in paths)
        last = record.ledger.overlay if layer is old.scope else None
        if last and last.file == OVERLAY_FILE and not reader.is_file(old.file):
            copy = record.content_of(last)
            if copy is not None and not any(is_copy(copy, reader.bytes_or_empty(p)) for p in paths):
                yield layer, record.folder / last.snapshot


def _overlays_after_move(plan: SkillPlan, moves: Sequence[OverlayMove], places: Places) -> Overlays:
    """Return the new skill's overlays as they will be once these moves are made."""
    found, skill = replace(plan.overlays, to_restore=None), plan.skill
    for move in moves:
        old = next((each for each in found.every if each.path == move.target), None)
        workspace = move.target.parents[3] if move.layer is Layer.WORKSPACE else None
        overlay = old or Overlay(move.layer, move.target, (), (), workspace=workspace)
        overlay = replace(overlay.with_text(decode(move.data)), files=(*overlay.files, *move.files))
        names = {move.target: pointer_path(overlay, places), **found.names}
        if overlay.layer is skill.scope:
            found = replace(found.with_overlay(move.target, overlay, move.data), names=names)
        else:
            beside = (*(each for each in found.beside if each is not old), overlay)
            found = replace(found, beside=beside, names=names)
    return found


def _plan_overlay_moves(
    old: InstalledSkill,
    record: Record,
    new: SkillPlan,
    others: Sequence[InstalledSkill],
    places: Places,
) -> Iterator[OverlayMove]:
    """Yield a move for each of the old skill's overlays that the new skill does not read yet."""
    arrived: dict[Path, bytes] = {}
    for layer, source in _overlays_to_move(old, record, places):
        existing = existing_overlays(new.skill, places, layer)
        if real_path(source) in map(real_path, existing):
            continue
        own = [
            o.path for o in (new.overlays.inside, new.overlays.attached) if o and o.layer is layer
        ]
        target = next(iter(own or existing), None) or _new_place(source, new.skill, layer, places)
        is_kept = source.is_relative_to(record.folder)  # It is the store's copy of a lost overlay.
        lookup = places.lookup_for(old.workspace)
        files = kept_files(record, old.folder) if is_kept else lookup.read(source, layer).files
        if layer is Layer.WORKSPACE and not is_kept:
            _require_still_private([source, *(file.path for file in files)], source, target, lookup)
        restored = new.overlays.to_restore if layer is new.skill.scope else None
        present = arrived.get(target) or restored or reader.bytes_or_none(target) or b""
        data = reader.bytes_or_none(source) or b""
        for file in files:
            other = target.with_name(FILES_FOLDER) / file.name
            if reader.bytes_or_none(other) not in (None, file.data):
                message = f"{short_path(other, Path.cwd())} already exists with other content"
                hint = "Nothing was moved. Rename or delete one of the two files, and try again."
                raise SkillOverlayError(error("move.refused", message, file.path, hint=hint))
        if present.strip():
            data = _join_overlays(present, data, old.name, layer, source, target)
        is_linked = link_target(source.parent) and real_path(source.parent) != old.folder
        is_shared = any(source in existing_overlays(each, places, layer) for each in others)
        stays = bool(is_kept or is_linked or is_shared)
        arrived[target] = data
        yield OverlayMove(layer, source, target, data, bool(present.strip()), stays, files)


def _require_still_private(
    paths: Sequence[Path], source: Path, target: Path, lookup: OverlayFinder
) -> None:
    """Raise if git ignores one of these files now, and would share that file after the move."""
    for path in filter(lookup.is_private, filter(reader.lexists, paths)):
        if not lookup.is_private(new := target.parent / path.relative_to(source.parent)):
            shown = short_path(new, Path.cwd())
            message = f"git would not ignore this private overlay at its new path, {shown}"
            hint = "Nothing was moved. Add the new path to .gitignore, and try again."
            raise SkillOverlayError(error("move.refused", message, path, hint=hint))


def _new_place(source: Path, new: InstalledSkill, layer: Layer, places: Places) -> Path:
    """Return the overlay's path under the new name: beside the old path, if that is safe."""
    path = source.parent.with_name(new.overlay_names[0]) / OVERLAY_FILE
    known = places.lookup_for(new.workspace).candidates(layer, new.overlay_names, None)
    is_at_risk = new.loses_overlay and real_path(path.parent) == real_path(new.folder)
    is_fit = path in known and not (is_at_risk or link_target(path.parent))
    return path if is_fit else safest_place(new, places, layer)


def _join_overlays(
    present: bytes, data: bytes, name: str, layer: Layer, source: Path, target: Path
) -> bytes:
    """Return both overlays in one text, in which every line keeps its anchor, or else raise."""
    own, moved = (to_lf(decode(each)).strip("\n") for each in (present, data))
    if f"\n{moved}\n" in f"\n{own}\n" or not moved:
        return present

    def placed_lines(*texts: str) -> set[tuple[object, ...]]:
        """Return each line with its anchor and its heading, and each key and variable."""
        overlays = [parse_overlay(text, layer, target) for text in texts]
        sections = (s for overlay in overlays for s in (*overlay.sections, *overlay.removals))
        # Below the top of a file, frontmatter would be text.
        keys = {(key.entry, "", key.is_addition) for each in overlays for key in each.header.keys}
        variables = {(name, "", "") for each in overlays for name in each.header.variables}
        return {*keys, *variables} | {
            (s.anchor and (s.anchor.side, s.anchor.target), s.title, line)
            for s in sections
            for _, line in s.lines
            if line.strip()
        }

    wanted = placed_lines(own, moved)
    # A heading of the first level ends every anchor.
    texts = [f"{own}\n\n{moved}\n", f"{moved}\n\n{own}\n", f"{own}\n\n# From {name}\n\n{moved}\n"]
    # If no text keeps every line under its heading, one that keeps the anchors will do.
    for compared in (itemgetter(0, 1, 2), itemgetter(0, 2)):
        for text in texts:
            if set(map(compared, wanted)) <= set(map(compared, placed_lines(text))):
                return encoded_like(present, with_line_end(text, line_end(decode(present))))
    message = f"this overlay cannot be joined with {short_path(target, Path.cwd())}"
    hint = "Nothing was moved. Copy this overlay's text into that file, and try again."
    raise SkillOverlayError(error("move.refused", message, source, hint=hint))


def _name_before_prefix_switch(skill: InstalledSkill) -> str | None:
    """Return the name that a linked skill would have with its checkout's prefix switched."""
    if not (skill.source and skill.own_name == skill.name and reader.is_link(skill.file)):
        return None
    bare, prefixed = skill.source.name, f"{skill.source.parent.name}-{skill.source.name}"
    return {bare: prefixed, prefixed: bare}.get(skill.name)


def _former_name_with_edits(
    name: str, new: InstalledSkill, installed: Sequence[InstalledSkill], places: Places
) -> str | None:
    """Return the qualified name of a former skill beside the new one, if it left edits behind."""
    place = f"{new.places[0].rpartition('/')[0]}/{name}"
    is_stored = reader.is_dir(new.store / name)
    for record in orphaned_records_named(name, places, installed) if is_stored else ():
        is_beside = (record.folder.parent, record.ledger.place) == (new.store, place)
        if is_beside and record.ledger.edits:
            return qualified_name_of(record)
    return None


def _remove_links(old: InstalledSkill, places: Places) -> None:
    """Remove the old skill's folder if only links are left. Our file kept its installer away."""
    paths = [old.folder / name for name in reader.names_in(old.folder)]
    if all(map(reader.is_link, paths)) and not reader.is_link(old.folder):
        links, emptied = [LinkChange(path, None) for path in paths], Change(old.file, None, None)
        with writing(places):
            commit(Plan.of(links, [emptied], folder=old.folder.parent))
