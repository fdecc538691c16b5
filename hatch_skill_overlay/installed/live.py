"""Tell what a live file is: the installer's, ours, or ours and then changed by hand."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.links import Links, is_linked, target_of
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import Record, content_id
from hatch_skill_overlay.render.sources import SKILL_FILE
from hatch_skill_overlay.skill.comments import PREFIX
from hatch_skill_overlay.skill.stamp import VERSION, Stamp, split_stamp
from hatch_skill_overlay.text import decode, digest, read_bytes, text_digest

STAMP_KIND = "apply-"

_STAMP_LINE = rf"{PREFIX}:stamp .*\n"
_TWO_STAMPS = re.compile(
    rf"^<{{7}}.*\n({_STAMP_LINE})(?:\|{{7}}.*\n(?:{_STAMP_LINE})?)?={{7}}\r?\n{_STAMP_LINE}>{{7}}.*\n",
    re.MULTILINE,
)


@dataclass(frozen=True)
class LiveFile:
    name: str
    path: Path
    data: bytes
    text: str
    """Without the stamp."""
    upstream: bytes
    made_from: bytes | None = None
    """The upstream that we made this file from; `None` if the file is the installer's."""
    stamp: Stamp | None = None
    is_hand_edited: bool = False

    @property
    def is_ours(self) -> bool:
        return self.made_from is not None

    @property
    def inner_path(self) -> str:
        """Its path from the skill's folder, spelt as on disk."""
        return self.path.name if self.name == SKILL_FILE else self.name

    @property
    def upstream_text(self) -> str:
        return decode(self.upstream, self.path)


def owner_of(skill: InstalledSkill) -> str:
    """Lets us tell our stamp from a shipped one when the store is gone."""
    return STAMP_KIND + digest(os.fsencode(skill.folder))[:8]


def read_main(skill: InstalledSkill, record: Record, links: Links) -> LiveFile:
    data = read_bytes(skill.file)
    whole = decode(data, skill.file)
    # When two branches each changed the skill, git finds a conflict in the stamp.
    text, stamp = split_stamp(
        _TWO_STAMPS.sub(r"\1", whole) if "<<<<<<<" in whole else whole, STAMP_KIND
    )
    live = LiveFile(SKILL_FILE, skill.file, data, text, data, stamp=stamp)
    if is_linked(skill.folder, skill.file.name):
        return replace(live, stamp=None)
    if stamp and stamp.version > VERSION:
        message, hint = "a newer skill-overlay wrote this file", "Upgrade hatch-skill-overlay."
        raise SkillOverlayError(error("format.newer", message, skill.file, hint=hint))
    if captured := record.upstream_behind(SKILL_FILE, whole):
        return _made_from(captured, live, skill, record, links)
    if stamp is None:
        return live
    return _made_from(stamp.base, live, skill, record, links, text_digest(text) != stamp.output)


def read_other(
    name: str, skill: InstalledSkill, record: Record, links: Links, was_upgraded: bool
) -> LiveFile | None:
    """With no stamp of its own, a changed file is a hand edit unless the skill `was_upgraded`."""
    path = skill.folder / name
    if not os.path.isfile(path):
        return None
    data = read_bytes(path)
    live = LiveFile(name, path, data, decode(data, path), data)
    if is_linked(skill.folder, name):
        return live
    if upstream_id := record.upstream_behind(name, live.text):
        return _made_from(upstream_id, live, skill, record, links)
    known = record.ledger.of(Event.UPSTREAM, name)
    has_edits = any(edit.file == name for edit in record.ledger.edits)
    if was_upgraded or not (known and has_edits) or content_id(data) in {e.id for e in known}:
        return live
    return _made_from(known[-1].id, live, skill, record, links, by_hand=True)


def _made_from(
    upstream_id: str,
    live: LiveFile,
    skill: InstalledSkill,
    record: Record,
    links: Links,
    by_hand: bool = False,
) -> LiveFile:
    """With no snapshot it is not ours: upstream shipped the stamp, or the store is lost."""
    made_from = record.snapshot(live.name, upstream_id)
    if made_from is None:
        return live
    name = live.inner_path
    target = target_of(skill.folder, name, links) if name in links else None
    upstream = read_bytes(target) if target and os.path.isfile(target) else made_from
    return replace(live, upstream=upstream, made_from=made_from, is_hand_edited=by_hand)
