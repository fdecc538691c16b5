"""Remember in which upstream each anchor of an installed skill's overlays first matched."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.document.names import FOR_ALL, SKILL_FILE
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.overlay.anchors import matching_headings
from hatch_skill_overlay.overlay.following import Earlier, Sections
from hatch_skill_overlay.overlay.parse import Anchor, Overlay, fold
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.copies import kept_overlay


def earlier_texts(overlays: Iterable[Overlay], skill: InstalledSkill, record: Record) -> Earlier:
    """For each anchor that the record knows, the upstream in which it first matched."""
    snapshots = {anchor: _first_upstream(key, record) for anchor, key in _keys(overlays, skill)}
    return {anchor: decode(data) for anchor, data in snapshots.items() if data is not None}


def track_anchors(
    overlays: Sequence[Overlay], skill: InstalledSkill, record: Record, upstream: bytes
) -> None:
    """Note the anchors that are new, and forget those that you took out."""
    before, now = _keys_last_applied(skill, record), _keys(overlays, skill)
    for key in before.difference(key for _, key in now):
        record.written.keep_anchor(key, None)
    snapshots = record.ledger.of(Event.UPSTREAM, SKILL_FILE)
    for anchor, key in now:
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


def _keys(overlays: Iterable[Overlay], skill: InstalledSkill) -> list[tuple[Anchor, str]]:
    """What each anchor is remembered by.

    A skill has one attached overlay for each workspace or teammate, and no copy of them that would
    tell when an anchor went. So there the key also has the file, and the title below the anchor.
    """
    keys: dict[tuple[Path, Anchor], str] = {}
    for overlay in overlays:
        for section in (*overlay.sections, *overlay.removals):
            if section.anchor:
                owner = f" {FOR_ALL}" if overlay.is_for_all else ""
                if overlay.layer is not skill.scope:
                    owner = f" {str(overlay.path)!a} {section.title}"
                keys.setdefault((overlay.path, section.anchor), fold(section.anchor.target) + owner)
    return [(anchor, key) for (_, anchor), key in keys.items()]


def _keys_last_applied(skill: InstalledSkill, record: Record) -> set[str]:
    saved = [entry for entry in record.ledger.entries if entry not in record.new_entries]
    latest = {each.event: each for each in saved if each.event in (Event.OVERLAY, Event.FOR_ALL)}
    overlays = (kept_overlay(entry, skill, record) for entry in latest.values())
    return {key for _, key in _keys(filter(None, overlays), skill)}
