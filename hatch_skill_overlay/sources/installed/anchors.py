"""Remember in which upstream each anchor of an installed skill's overlays first matched."""

from __future__ import annotations

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.overlay.anchors import matching_headings
from hatch_skill_overlay.overlay.following import Earlier, Sections
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Anchor, Overlay, fold, parse_overlay
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record


def earlier_texts(overlay: Overlay | None, record: Record, is_attached: bool = False) -> Earlier:
    """For each anchor that the record knows, the upstream in which it first matched."""
    keys = _keys(overlay, is_attached)
    snapshots = {anchor: _first_upstream(key, record) for anchor, key in keys.items()}
    return {anchor: decode(data) for anchor, data in snapshots.items() if data is not None}


def track_anchors(
    inside: Overlay | None, attached: Overlay | None, record: Record, upstream: bytes
) -> None:
    """Note the anchors that are new, and forget those that you took out."""
    before, now = _keys_last_applied(record), _keys(inside, is_attached=False)
    for key in before.difference(now.values()):
        record.written.keep_anchor(key, None)
    snapshots = record.ledger.of(Event.UPSTREAM, SKILL_FILE)
    for anchor, key in (*now.items(), *_keys(attached, is_attached=True).items()):
        first = _first_upstream(key, record)
        if first is None and key in before and snapshots:
            # An earlier release applied it, and noted no anchors.
            first = record.content_of(snapshots[-1])
        is_older = first is not None and first != upstream and _matches(anchor, first)
        record.written.keep_anchor(key, first if is_older else upstream)


def _first_upstream(key: str, record: Record) -> bytes | None:
    first = record.written.anchored_in(key)
    return record.snapshot(SKILL_FILE, first) if first else None


def _matches(anchor: Anchor, upstream: bytes) -> bool:
    headings = Sections(split_lines(decode(upstream))).headings
    return len(matching_headings(anchor.target, headings)) == 1


def _keys(overlay: Overlay | None, is_attached: bool) -> dict[Anchor, str]:
    """What each anchor is remembered by.

    A skill has one attached overlay for each workspace or teammate, and no copy of them that would
    tell when an anchor went. So there the key also has the file, and the title below the anchor.
    """
    if overlay is None:
        return {}
    keys: dict[Anchor, str] = {}
    for section in overlay.sections:
        if section.anchor:
            owner = f" {str(overlay.path)!a} {section.title}" if is_attached else ""
            keys.setdefault(section.anchor, fold(section.anchor.target) + owner)
    return keys


def _keys_last_applied(record: Record) -> set[str]:
    saved = [entry for entry in record.ledger.of(Event.OVERLAY) if entry not in record.new_entries]
    text = decode(record.content_of(saved[-1]) or b"") if saved else ""
    overlay = parse_overlay(text, Layer.PERSONAL, record.path) if "<!--" in text else None
    return set(_keys(overlay, is_attached=False).values())
