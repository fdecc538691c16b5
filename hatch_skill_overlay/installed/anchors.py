"""Remember in which upstream each anchor of an installed skill's overlays first matched."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.document.names import FOR_ALL, SKILL_FILE
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.installed.copies import kept_overlay
from hatch_skill_overlay.overlay.anchors import headings_for
from hatch_skill_overlay.overlay.following import Sections
from hatch_skill_overlay.overlay.parse import Anchor, Overlay, fold
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record


def earlier_texts(overlays: Iterable[Overlay], record: Record) -> dict[Anchor, str]:
    """For each anchor of the overlays in the file, the upstream in which it first matched."""
    snapshots = {anchor: _first_upstream(key, record) for anchor, key in _keys(overlays)}
    return {anchor: decode(data) for anchor, data in snapshots.items() if data is not None}


def track_anchors(
    overlays: Sequence[Overlay], skill: InstalledSkill, record: Record, upstream: bytes
) -> None:
    """Note the anchors that are new in the file's overlays, and forget those that you took out."""
    before, now = _keys_last_applied(skill, record), _keys(overlays)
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
    """Like the two above, for overlays outside the file: what to remember, and the earlier texts.

    Only this machine remembers them, since a team's store must not depend on anybody's own overlay.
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
    return first if first and first != upstream and _matches(anchor, first) else upstream


def _first_upstream(key: str, record: Record) -> bytes | None:
    first = record.written.anchored_in(key)
    return record.snapshot(SKILL_FILE, first) if first else None


def _matches(anchor: Anchor, upstream: bytes) -> bool:
    headings = Sections(split_lines(decode(upstream))).headings
    return len(headings_for(anchor, headings)) == 1


def _keys(overlays: Iterable[Overlay]) -> list[tuple[Anchor, str]]:
    """Each anchor, with what it is remembered by."""
    return [
        (anchor, fold(anchor.target) + (f" {FOR_ALL}" if overlay.is_for_all else ""))
        for overlay in overlays
        for anchor in overlay.anchors
    ]


def _keys_last_applied(skill: InstalledSkill, record: Record) -> set[str]:
    saved = [entry for entry in record.ledger.entries if entry not in record.new_entries]
    latest = {each.event: each for each in saved if each.event in (Event.OVERLAY, Event.FOR_ALL)}
    overlays = (kept_overlay(entry, skill, record) for entry in latest.values())
    return {key for _, key in _keys(filter(None, overlays))}
