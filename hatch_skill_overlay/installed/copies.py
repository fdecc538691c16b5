"""A skill's overlays in its record: their copies, files, pointers and anchors.

From these copies an overlay is restored after an upgrade has deleted it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.compose import Layers
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    note,
    short_path,
    warning,
)
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.document.names import FILES_FOLDER, FOR_ALL, OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.installed.by_hand import lines_in
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.overlays import Overlays, is_built_into, other_scope
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import ANCHOR, Record
from hatch_skill_overlay.overlay.anchors import Sections, headings_for
from hatch_skill_overlay.overlay.parse import Anchor, Overlay, OverlayFile, fold, parse_overlay
from hatch_skill_overlay.overlay.pointer import Pointer


def is_copy(copy: bytes | None, data: bytes) -> bool:
    """Return whether the two contents are equal but for their line ends."""
    return copy == data or (copy is not None and copy.splitlines() == data.splitlines())


def layers_for(
    skill: InstalledSkill,
    record: Record,
    overlays: Sequence[Overlay],
    redirects: Mapping[str, Mapping[str, str]],
) -> Layers:
    """Return the layers of an installed skill that has these overlays in its file.

    A grant goes on last, so that no overlay unblocks a tool.
    """
    # A workspace's skill also serves teammates who have no hook.
    is_hooked, ledger = skill.is_hooked and not skill.workspace, record.ledger
    return Layers(
        record.edits(),
        [each.without_variables() for each in (*overlays, kept_grant(skill, record)) if each],
        Pointer(other_scope(skill), ledger.pointers, is_hooked, ledger.points_to_directives),
        first_matched_texts(overlays, record),
        redirects,
    )


def kept_overlays(skill: InstalledSkill, record: Record) -> list[Overlay]:
    """Return the overlays that the record lists as being in the skill, the weakest first."""
    rows = filter(None, (record.ledger.overlay_for_all, record.ledger.overlay))
    return list(filter(None, (_kept_overlay(row, skill, record) for row in rows)))


def kept_files(record: Record, folder: Path, is_for_all: bool = False) -> tuple[OverlayFile, ...]:
    """Return the record's copies of an overlay's files, as if the overlay lay in this folder."""
    start = _name_prefix(is_for_all)
    return tuple(
        OverlayFile(inner, folder / FILES_FOLDER / inner, data, _recorded_file_mode(entry))
        for name, entry in record.ledger.files.items()
        if (inner := name.removeprefix(start)) != name
        and (data := record.content_of(entry)) is not None
    )


def kept_grant(skill: InstalledSkill, record: Record) -> Overlay | None:
    """Return the overlay that enforces the skill's `X.yaml`. It exists only in the record."""
    if (entry := record.ledger.grant) is None:
        return None
    path = record.folder / entry.snapshot
    if (data := record.content_of(entry)) is None:
        message = f"the saved copy of the permissions for {entry.why} is missing or damaged"
        hint = "Run 'skill-overlay install' with the path of the skill's X.yaml again."
        raise SkillOverlayError(error("store.damaged", message, path, hint=hint))
    return parse_overlay(decode(data), skill.scope, path)


def names_ever_added(record: Record) -> set[str]:
    """Return the name of each file that an overlay has ever added to the skill."""
    return {entry.file.partition(f"{FILES_FOLDER}/")[2] for entry in record.ledger.of(Event.FILE)}


def with_latest_overlay(found: Overlays, skill: InstalledSkill, record: Record) -> Overlays:
    """Return the overlays as the user last had them, if a plugin's rollback set one back."""
    path, entries = found.own or skill.folder / OVERLAY_FILE, record.ledger.of(Event.OVERLAY)
    data = found.contents.get(path) if path in found.writable else None
    old = data and next((e for e in entries if e.id and is_copy(record.content_of(e), data)), None)
    if not (data and old):
        return found
    last = entries[-1]
    copy = record.content_of(last) if last.file == OVERLAY_FILE else None
    if last.id and (copy is None or is_copy(copy, data)):
        return found
    became = "changed" if copy else "deleted"
    message = f"this overlay was {became}, as you {became} it in another version of the plugin"
    hint = (
        "A backup of the previous text is in "
        f"{short_path(record.folder / old.snapshot, skill.folder)}"
    )
    return replace(
        found.with_overlay(path, _kept_overlay(last, skill, record) if copy else None, copy or b""),
        to_restore=copy,
        outdated=data,
        diagnostics=(*found.diagnostics, note("overlay.outdated", message, path, hint)),
    )


def track_overlay(
    found: Overlays, skill: InstalledSkill, record: Record, was_reinstalled: bool, is_there: bool
) -> Overlays:
    """Record what became of the skill's own overlay, and restore it if an upgrade deleted it.

    `is_there` tells whether the skill's folder has a file of the overlay's name.
    """
    if found.outdated:
        return found
    last, path = record.ledger.overlay, found.own or skill.folder / OVERLAY_FILE
    copy = record.content_of(last) if last else None
    was_exposed = was_reinstalled and last is not None and last.file == OVERLAY_FILE
    # The user may have moved the overlay to a safer place.
    was_moved = bool(copy) and any(is_copy(copy, data) for data in found.contents.values())
    was_deleted = was_exposed and not (is_there or was_moved or found.is_unreadable)
    warnings: list[Diagnostic] = []
    if last and copy is not None and was_deleted:
        what = "restored: the upgrade had removed it"
        record.add(LedgerEntry(Event.OVERLAY, last.id, "", last.file, what, "", last.snapshot))
        # Files that are there are newer, or were restored by a run that was stopped.
        present = (file for each in found.within if each.path == path for file in each.files)
        files = {file.name: file for file in (*kept_files(record, skill.folder), *present)}
        overlay = parse_overlay(decode(copy, path), skill.scope, path)
        overlay = replace(overlay, files=tuple(files.values()), workspace=skill.workspace)
        found = replace(found.with_overlay(path, overlay, copy), to_restore=copy)
        # Whatever its records say, this installer has just shown what it does.
        skill = replace(skill, loses_overlay=True)
    elif found.inside:
        data, name = found.contents[found.inside.path], found.names[found.inside.path]
        if was_exposed:
            warnings += _displaced_warnings(found.inside, found, skill, record)
        if last is None or last.file != name or not is_copy(copy, data):
            record.keep_copy(LedgerEntry(Event.OVERLAY, file=name, what="copy kept"), data)
    elif last and not found.is_unreadable:
        what = "taken out of the skill: it is gone, or is no longer this skill's to hold"
        record.add(LedgerEntry(Event.OVERLAY, file=last.file, what=what, snapshot=last.snapshot))
    warnings += _at_risk_warning(found, skill)
    return replace(found, diagnostics=(*found.diagnostics, *warnings))


def track_layers(found: Overlays, skill: InstalledSkill, record: Record, upstream: bytes) -> None:
    """Record the overlay for all skills, the overlays' files, the pointers and the anchors."""
    if not found.is_unreadable:
        _track_overlay_for_all(found, record)
        _track_files([each for each in found.within if each is not found.inside], True, record)
        _track_files(filter(None, [found.inside]), False, record)
    for overlay in (each for each in found.beside if each.path not in found.unpointed):
        name = found.names[overlay.path]
        cuts = any(anchor.cuts for anchor in overlay.anchors)
        does_more = overlay.is_for_all or overlay.files or cuts
        if name in record.ledger.pointers and (record.ledger.points_to_directives or not does_more):
            continue
        if not is_built_into(decode(upstream), overlay):
            what = f"refers the agent to the {other_scope(skill)} overlay"
            why = "it does more than add text" if does_more else ""
            record.add(LedgerEntry(Event.POINTER, file=name, what=what, why=why))
    _track_anchors(found.within, skill, record, upstream)


def private_files(found: Overlays, skill: InstalledSkill) -> dict[str, bytes]:
    """Return the files of a personal overlay that lies in the folder of a workspace's skill."""
    overlay = next((each for each in found.beside if each.path == found.own), None)
    if overlay is None or not skill.workspace:
        return {}
    files = {f"{FILES_FOLDER}/{file.name}": file.data for file in overlay.files}
    return files | ({OVERLAY_FILE: overlay.text.encode()} if overlay.text else {})


def removals_of_private_copies(found: Overlays, record: Record) -> Iterator[Change]:
    """Yield the removal of a shared store's copies of an overlay that has become personal.

    Either git has come to ignore that overlay, or the user has moved it to the home folder.
    """
    if not (record.is_shared and (personal := found.beside)):
        return
    texts = [each.text.encode() for each in personal] + [f.data for o in personal for f in o.files]
    ignored = [each for each in personal if each.workspace]
    names = {found.names[each.path] for each in ignored}
    if any(each.path == found.own for each in ignored):
        names.add(OVERLAY_FILE)
    in_use = {found.names[each.path] for each in found.within}
    kinds = (Event.OVERLAY, Event.FOR_ALL, Event.FILE)
    entries = (e for e in record.ledger.entries if e.id and e.event in kinds)
    copies = {e.snapshot: (e.file, record.content_of(e)) for e in entries if e.file not in in_use}
    names |= {
        file for file, data in copies.values() if data and any(is_copy(data, t) for t in texts)
    }
    for name, (file, data) in copies.items():
        if data is not None and file in names:
            yield Change(record.folder / name, data, None)


def first_matched_texts(overlays: Iterable[Overlay], record: Record) -> dict[Anchor, str]:
    """Return for each anchor of these overlays the upstream text in which it first matched."""
    snapshots = {anchor: _first_matched(key, record) for anchor, key in _anchor_keys(overlays)}
    return {anchor: decode(data) for anchor, data in snapshots.items() if data is not None}


def anchors_outside_file(
    overlays: Sequence[Overlay], known: Mapping[str, bytes], record: Record, upstream: bytes
) -> tuple[dict[str, bytes], dict[Anchor, str]]:
    """Return where the anchors of overlays outside the file first matched, by key and by anchor.

    Only this machine remembers them, since a team's store must not depend on a personal overlay.
    The overlays of other workspaces are out of sight, so nothing is forgotten.
    """
    by_key, by_anchor = dict(known), {}
    for overlay in overlays:
        for section in (*overlay.sections, *overlay.removals):
            if (anchor := section.anchor) and anchor not in by_anchor:
                key = f"{fold(anchor.target)} {str(overlay.path)!a} {section.title}"
                first = known.get(key) or _first_matched(key, record)
                by_key[key] = _text_to_remember(anchor, first, upstream)
                by_anchor[anchor] = decode(by_key[key])
    return by_key, by_anchor


def _kept_overlay(entry: LedgerEntry, skill: InstalledSkill, record: Record) -> Overlay | None:
    """Return the overlay of which this row names a copy, or `None` if the copy is lost."""
    if (data := record.content_of(entry)) is None:
        return None
    is_for_all = entry.event is Event.FOR_ALL
    folder = skill.folder / FOR_ALL if is_for_all else skill.folder
    overlay = parse_overlay(decode(data), skill.scope, folder / OVERLAY_FILE)
    return replace(overlay, files=kept_files(record, folder, is_for_all))


def _track_overlay_for_all(found: Overlays, record: Record) -> None:
    """Record a copy of the overlay for all skills if it is new, or that it is gone."""
    last, name = record.ledger.overlay_for_all, f"{FOR_ALL}/{OVERLAY_FILE}"
    texts = [each.text.encode() for each in found.within if each.is_for_all]
    if texts and not (last and is_copy(record.content_of(last), texts[-1])):
        record.keep_copy(LedgerEntry(Event.FOR_ALL, file=name, what="copy kept"), texts[-1])
    elif last and not texts:
        record.add(LedgerEntry(Event.FOR_ALL, file=name, what="taken out of the skill"))


def _track_files(overlays: Iterable[Overlay], is_for_all: bool, record: Record) -> None:
    """Record a copy of each new file that the overlays add, and each file that is gone."""
    start, known = _name_prefix(is_for_all), record.ledger.files
    files = {start + file.name: file for overlay in overlays for file in overlay.files}
    for name, file in files.items():
        last = known.get(name)
        # Git keeps only the executable bit, so the others may differ from clone to clone.
        has_same_mode = last and not (_recorded_file_mode(last) ^ file.mode) & 0o100
        copy = record.content_of(last) if last and has_same_mode else None
        if not (is_copy(copy, file.data) if record.is_shared else copy == file.data):
            entry = LedgerEntry(Event.FILE, file=name, what="copy kept", why=f"mode {file.mode:o}")
            record.keep_copy(entry, file.data)
    for name in (name for name in known if name.startswith(start) and name not in files):
        record.add(
            LedgerEntry(Event.FILE, file=name, what="taken out of the skill: you deleted it")
        )


def _name_prefix(is_for_all: bool) -> str:
    """Return how the ledger's names start for the files that an overlay adds."""
    return f"{FOR_ALL}/{FILES_FOLDER}/" if is_for_all else f"{FILES_FOLDER}/"


def _recorded_file_mode(entry: LedgerEntry) -> int:
    digits = entry.why.removeprefix("mode ")
    return int(digits, 8) & 0o777 if digits and not digits.strip("01234567") else 0o644


def _displaced_warnings(
    overlay: Overlay, found: Overlays, skill: InstalledSkill, record: Record
) -> Iterator[Diagnostic]:
    """Warn if an upgrade deleted an overlay, and the overlay in use now lacks some of its text."""
    last, was_deleted = record.ledger.overlay, skill.loses_overlay or overlay.path != found.own
    copy = record.content_of(last) if last and was_deleted else None
    if last and copy and lines_in(decode(copy)) - lines_in(decode(found.contents[overlay.path])):
        message = "an upgrade deleted your earlier overlay, and this file is a saved copy of it"
        hint = "Copy any text that you still want from this file into your current overlay."
        yield warning("overlay.displaced", message, record.folder / last.snapshot, hint=hint)
    present = {f"{FILES_FOLDER}/{file.name}" for file in overlay.files}
    for name, entry in record.ledger.files.items():
        if name.startswith(f"{FILES_FOLDER}/") and name not in present:
            message = f"an upgrade deleted your {name}, and this file is a saved copy of it"
            hint = "If you still want the file, copy it back."
            yield warning("overlay.displaced", message, record.folder / entry.snapshot, hint=hint)


def _at_risk_warning(found: Overlays, skill: InstalledSkill) -> Iterator[Diagnostic]:
    """Warn if a personal overlay lies in a folder that each upgrade replaces."""
    overlay, is_exposed = found.inside, skill.loses_overlay and not skill.workspace
    if is_exposed and overlay and overlay.path == found.own and found.safe_place:
        message = "upgrades delete this folder, so recent changes to this overlay could be lost"
        what = f"the overlay and {FILES_FOLDER}/" if overlay.files else "the overlay"
        hint = f"Move {what} to {short_path(found.safe_place, skill.folder)}"
        yield warning("overlay.at-risk", message, overlay.path, hint=hint)


def _track_anchors(
    overlays: Sequence[Overlay], skill: InstalledSkill, record: Record, upstream: bytes
) -> None:
    """Record the overlays' new anchors, and forget the anchors that the user has removed."""
    rows = {e.event: e for e in record.saved_entries if e.event in (Event.OVERLAY, Event.FOR_ALL)}
    last_applied = filter(None, (_kept_overlay(row, skill, record) for row in rows.values()))
    before, now = {key for _, key in _anchor_keys(last_applied)}, _anchor_keys(overlays)
    for key in before.difference(key for _, key in now):
        record.written.keep(ANCHOR, key, None)
    for anchor, key in now:
        first = _first_matched(key, record)
        if first is None and key in before:
            # An earlier release applied the overlay, and noted no anchors.
            first = record.last_snapshot(SKILL_FILE)
        record.written.keep(ANCHOR, key, _text_to_remember(anchor, first, upstream))


def _text_to_remember(anchor: Anchor, first: bytes | None, upstream: bytes) -> bytes:
    """Return the earlier upstream if the anchor names one heading there, or else the new one."""
    if not first or first == upstream:
        return upstream
    headings = Sections(split_lines(decode(first))).headings
    return first if len(headings_for(anchor, headings)) == 1 else upstream


def _first_matched(key: str, record: Record) -> bytes | None:
    """Return the snapshot in which the anchor with this key first matched."""
    upstream_id = record.written.upstream_behind(ANCHOR, key)
    return record.snapshot(SKILL_FILE, upstream_id) if upstream_id else None


def _anchor_keys(overlays: Iterable[Overlay]) -> list[tuple[Anchor, str]]:
    """Return each anchor, with the key under which the record remembers it."""
    return [
        (anchor, fold(anchor.target) + (f" {FOR_ALL}" if overlay.is_for_all else ""))
        for overlay in overlays
        for anchor in overlay.anchors
    ]
