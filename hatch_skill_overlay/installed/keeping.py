"""Keep a skill's overlays and anchors in its record, and restore overlays after an upgrade."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from hatch_skill_overlay.compose import Layers
from hatch_skill_overlay.diagnostics import Diagnostic, note, short_path, warning
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.document.names import FILES_FOLDER, FOR_ALL, OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.installed.by_hand import lines_in
from hatch_skill_overlay.installed.copies import (
    is_copy,
    kept_files,
    kept_grant,
    kept_overlay,
    track_files,
    track_for_all,
)
from hatch_skill_overlay.installed.ledger import Event, LedgerEntry
from hatch_skill_overlay.installed.links import FOLDER
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.overlays import Overlays, is_built_into, other_scope
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import Record
from hatch_skill_overlay.overlay.anchors import Sections, headings_for
from hatch_skill_overlay.overlay.parse import Anchor, Overlay, fold, parse_overlay
from hatch_skill_overlay.overlay.pointer import Pointer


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
    message = f"you {became} this overlay in another version of the plugin, so it is {became} here"
    hint = f"The older text is kept in {short_path(record.folder / old.snapshot, skill.folder)}"
    return replace(
        found.with_overlay(path, kept_overlay(last, skill, record) if copy else None, copy or b""),
        to_restore=copy,
        outdated=data,
        diagnostics=(*found.diagnostics, note("overlay.outdated", message, path, hint)),
    )


def track_overlay(
    found: Overlays, observed: Observed, record: Record, was_reinstalled: bool
) -> Overlays:
    """Record what became of the skill's own overlay, and restore it if an upgrade deleted it."""
    skill, last = observed.skill, record.ledger.overlay
    if found.outdated:
        return found
    path, copy = found.own or skill.folder / OVERLAY_FILE, record.content_of(last) if last else None
    was_inside = was_reinstalled and last is not None and last.file == OVERLAY_FILE
    is_gone = was_inside and OVERLAY_FILE not in observed.layout.entries.get(FOLDER, ())
    # The user may have moved it to a safer place.
    was_moved = bool(copy) and any(is_copy(copy, data) for data in found.contents.values())
    if last and copy is not None and is_gone and not (was_moved or found.is_unreadable):
        what = "restored: the upgrade had removed it"
        record.add(LedgerEntry(Event.OVERLAY, last.id, "", last.file, what, "", last.snapshot))
        # Files that are there are newer, or were restored by a run that was stopped.
        present = (file for each in found.within if each.path == path for file in each.files)
        files = {file.name: file for file in (*kept_files(record, skill.folder), *present)}
        overlay = parse_overlay(decode(copy, path), skill.scope, path)
        overlay = replace(overlay, files=tuple(files.values()), workspace=skill.workspace)
        found = replace(found.with_overlay(path, overlay, copy), to_restore=copy)
        # Whatever its records say, this installer has just shown what it does.
        return _with_warnings(found, _at_risk(found, replace(skill, loses_overlay=True)))
    if overlay_now := found.inside:
        data, name = found.contents[overlay_now.path], found.names[overlay_now.path]
        lost = list(_displaced_warnings(overlay_now, data, observed, record)) if was_inside else []
        if last is None or last.file != name or not is_copy(copy, data):
            record.keep_copy(LedgerEntry(Event.OVERLAY, file=name, what="copy kept"), data)
        return _with_warnings(found, [*lost, *_at_risk(found, skill)])
    if last and not found.is_unreadable:
        what = "taken out of the skill: it is gone, or is no longer this skill's to hold"
        record.add(LedgerEntry(Event.OVERLAY, file=last.file, what=what, snapshot=last.snapshot))
    return found


def track_layers(found: Overlays, skill: InstalledSkill, record: Record, upstream: bytes) -> None:
    """Record the overlay for all skills, the overlays' files, the pointers and the anchors."""
    if not found.is_unreadable:
        for_all = next((each for each in reversed(found.within) if each.is_for_all), None)
        track_for_all(for_all, record)
        track_files([each for each in found.within if each is not found.inside], True, record)
        track_files(filter(None, [found.inside]), False, record)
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
    track_anchors(found.within, skill, record, upstream)


def private_files(observed: Observed) -> dict[str, bytes]:
    """Return the files of a personal overlay that lies in the folder of a workspace's skill."""
    files: dict[str, bytes] = {}
    for overlay in observed.overlays.beside if observed.skill.workspace else ():
        if overlay.path == observed.overlays.own:
            files |= {f"{FILES_FOLDER}/{file.name}": file.data for file in overlay.files}
            files |= {OVERLAY_FILE: overlay.text.encode()} if overlay.text else {}
    return files


def private_copies(observed: Observed) -> Iterator[Change]:
    """Yield the removal of a shared store's copies of an overlay that git has come to ignore."""
    record, found = observed.record, observed.overlays
    private = [each for each in found.beside if each.workspace]
    if not (record.is_shared and private):
        return
    texts = [each.text.encode() for each in private] + [f.data for o in private for f in o.files]
    names = {found.names[each.path] for each in private}
    if any(each.path == found.own for each in private):
        names.add(OVERLAY_FILE)
    in_use = {found.names[each.path] for each in found.within}
    kinds = (Event.OVERLAY, Event.FOR_ALL, Event.FILE)
    copies = {e.snapshot: e for e in record.ledger.entries if e.id and e.event in kinds}
    for name, entry in copies.items():
        data = record.content_of(entry)
        is_private = entry.file in names or any(is_copy(data, each) for each in texts)
        if data is not None and is_private and entry.file not in in_use:
            yield Change(record.folder / name, data, None)


def layers_for(observed: Observed, overlays: Sequence[Overlay]) -> Layers:
    """Return the layers of an installed skill that has these overlays in its file.

    A grant goes on last, so that no overlay unblocks a tool.
    """
    skill, record, ledger = observed.skill, observed.record, observed.record.ledger
    # A workspace's skill also serves teammates who have no hook.
    is_hooked = skill.is_hooked and not skill.workspace
    return Layers(
        record.edits(),
        [each.without_variables() for each in (*overlays, kept_grant(skill, record)) if each],
        Pointer(other_scope(skill), ledger.pointers, is_hooked, ledger.points_to_directives),
        earlier_texts(overlays, record),
        {} if skill.checkout else observed.redirects,
    )


def _with_warnings(found: Overlays, warnings: Iterable[Diagnostic]) -> Overlays:
    return replace(found, diagnostics=(*found.diagnostics, *warnings))


def _displaced_warnings(
    overlay: Overlay, data: bytes, observed: Observed, record: Record
) -> Iterator[Diagnostic]:
    """Warn if an upgrade deleted an overlay, and the overlay in use now lacks some of its text."""
    last = record.ledger.overlay
    was_taken = observed.skill.loses_overlay or overlay.path != observed.overlays.own
    copy = record.content_of(last) if last and was_taken else None
    if last and copy and lines_in(decode(copy)) - lines_in(decode(data)):
        message = "an upgrade took this overlay, and the one in use now lacks some of its text"
        hint = "Copy what you still want from this file into the new one."
        yield warning("overlay.displaced", message, record.folder / last.snapshot, hint=hint)
    present = {f"{FILES_FOLDER}/{file.name}" for file in overlay.files}
    for name, entry in record.ledger.files.items():
        if name.startswith(f"{FILES_FOLDER}/") and name not in present:
            message = f"your {name} is gone since the upgrade, and this is its copy"
            hint = "If you still want it, copy it back."
            yield warning("overlay.displaced", message, record.folder / entry.snapshot, hint=hint)


def _at_risk(found: Overlays, skill: InstalledSkill) -> Iterator[Diagnostic]:
    """Warn if a personal overlay lies in a folder that each upgrade replaces."""
    overlay, is_exposed = found.inside, skill.loses_overlay and not skill.workspace
    if is_exposed and overlay and overlay.path == found.own and found.safe_place:
        message = "an upgrade deletes this overlay, and only what the last 'apply' saw comes back"
        what = f"it, with the folder {FILES_FOLDER}," if overlay.files else "it"
        safe_place = short_path(found.safe_place, skill.folder)
        hint = f"Move {what} where no installer reaches: {safe_place}"
        yield warning("overlay.at-risk", message, overlay.path, hint=hint)


def earlier_texts(overlays: Iterable[Overlay], record: Record) -> dict[Anchor, str]:
    """Return for each anchor of these overlays the upstream text in which it first matched."""
    snapshots = {anchor: _first_upstream(key, record) for anchor, key in _anchor_keys(overlays)}
    return {anchor: decode(data) for anchor, data in snapshots.items() if data is not None}


def track_anchors(
    overlays: Sequence[Overlay], skill: InstalledSkill, record: Record, upstream: bytes
) -> None:
    """Record the overlays' new anchors, and forget the anchors that the user has removed."""
    before, now = _keys_last_applied(skill, record), _anchor_keys(overlays)
    for key in before.difference(key for _, key in now):
        record.written.keep_anchor(key, None)
    snapshots = record.ledger.of(Event.UPSTREAM, SKILL_FILE)
    for anchor, key in now:
        first = _first_upstream(key, record)
        if first is None and key in before and snapshots:
            # An earlier release applied it, and noted no anchors.
            first = record.content_of(snapshots[-1])
        record.written.keep_anchor(key, _first_match(anchor, first, upstream))


def anchors_beside(
    overlays: Sequence[Overlay], known: Mapping[str, bytes], record: Record, upstream: bytes
) -> tuple[dict[str, bytes], dict[Anchor, str]]:
    """Return where the anchors of overlays outside the file first matched, by key and by anchor.

    Only this machine remembers them, since a team's store must not depend on a personal overlay.
    The overlays of other workspaces are out of sight, so nothing is forgotten.
    """
    kept, earlier = dict(known), {}
    for overlay in overlays:
        for section in (*overlay.sections, *overlay.removals):
            if (anchor := section.anchor) and anchor not in earlier:
                key = f"{fold(anchor.target)} {str(overlay.path)!a} {section.title}"
                first = known.get(key) or _first_upstream(key, record)
                kept[key] = _first_match(anchor, first, upstream)
                earlier[anchor] = decode(kept[key])
    return kept, earlier


def _first_match(anchor: Anchor, first: bytes | None, upstream: bytes) -> bytes:
    return (
        first if first and first != upstream and _matches_one_heading(anchor, first) else upstream
    )


def _first_upstream(key: str, record: Record) -> bytes | None:
    first = record.written.anchored_in(key)
    return record.snapshot(SKILL_FILE, first) if first else None


def _matches_one_heading(anchor: Anchor, upstream: bytes) -> bool:
    headings = Sections(split_lines(decode(upstream))).headings
    return len(headings_for(anchor, headings)) == 1


def _anchor_keys(overlays: Iterable[Overlay]) -> list[tuple[Anchor, str]]:
    """Return each anchor, with the key under which the record remembers it."""
    return [
        (anchor, fold(anchor.target) + (f" {FOR_ALL}" if overlay.is_for_all else ""))
        for overlay in overlays
        for anchor in overlay.anchors
    ]


def _keys_last_applied(skill: InstalledSkill, record: Record) -> set[str]:
    saved = [entry for entry in record.ledger.entries if entry not in record.new_entries]
    latest = {each.event: each for each in saved if each.event in (Event.OVERLAY, Event.FOR_ALL)}
    overlays = (kept_overlay(entry, skill, record) for entry in latest.values())
    return {key for _, key in _anchor_keys(filter(None, overlays))}
