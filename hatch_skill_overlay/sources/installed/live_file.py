"""Tell what a live file is: the installer's, ours, or ours and then changed by hand."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document.comments import PREFIX, begin
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.stamp import APPLIED, VERSION, Stamp, split_stamp
from hatch_skill_overlay.document.text import decode, digest, text_digest
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.slot import without_layer
from hatch_skill_overlay.records.installer_links import Links, is_linked, target_of
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record, content_id
from hatch_skill_overlay.records.versions import require_known_format

_STAMP_LINE = rf"{PREFIX}:stamp .*\n"
_TWO_STAMPS = re.compile(
    rf"^<{{7}}.*\n({_STAMP_LINE})(?:\|{{7}}.*\n(?:{_STAMP_LINE})?)?={{7}}\r?\n{_STAMP_LINE}>{{7}}.*\n",
    re.MULTILINE,
)


class InstallerVisit(Enum):
    """What `SKILL.md` and the installer's records say happened since we last wrote."""

    NONE = auto()
    AGAIN = auto()
    """The installer was here, or a run of ours stopped before it wrote the stamp."""
    UPGRADE = auto()
    """The installer was here, with something that we have not met."""


@dataclass(frozen=True)
class LiveFile:
    name: str
    path: Path
    data: bytes
    upstream: bytes
    made_from: bytes | None = None
    """The upstream that we made this file from; `None` if the file is the installer's."""
    stamp: Stamp | None = None
    is_hand_edited: bool = False

    @property
    def is_ours(self) -> bool:
        return self.made_from is not None

    @property
    def written(self) -> int:
        return reader.modified_at(self.path)

    @property
    def inner_path(self) -> str:
        """Its path from the skill's folder, spelt as on disk."""
        return self.path.name if self.name == SKILL_FILE else self.name

    @property
    def text(self) -> str:
        """The file's text, without our stamp."""
        whole = decode(self.data, self.path)
        return _split_stamp(whole)[0] if self.name == SKILL_FILE else whole

    @property
    def upstream_text(self) -> str:
        return decode(self.upstream, self.path)


def owner_of(skill: InstalledSkill) -> str:
    """The owner to name in the skill's stamp.

    It tells our stamp from a shipped one when the store is gone.
    """
    return APPLIED + digest(os.fsencode(skill.folder))[:8]


def without_personal_text(upstream: bytes, skill: InstalledSkill) -> bytes:
    """Upstream without built-in personal text, if the skill is a workspace's.

    A workspace's store gets committed.
    """
    text = decode(upstream, skill.file)
    if skill.workspace and begin(Layer.PERSONAL) in text:
        return without_layer(text, Layer.PERSONAL).encode()
    return upstream


def read_main(skill: InstalledSkill, record: Record, links: Links) -> LiveFile:
    live = _read_main(skill, record, links)
    return replace(live, upstream=without_personal_text(live.upstream, skill))


def _split_stamp(whole: str) -> tuple[str, Stamp | None]:
    # When two branches each changed the skill, git finds a conflict in the stamp.
    return split_stamp(_TWO_STAMPS.sub(r"\1", whole) if "<<<<<<<" in whole else whole, APPLIED)


def _read_main(skill: InstalledSkill, record: Record, links: Links) -> LiveFile:
    data = read_bytes(skill.file)
    whole = decode(data, skill.file)
    text, stamp = _split_stamp(whole)
    live = LiveFile(SKILL_FILE, skill.file, data, data, stamp=stamp)
    if is_linked(skill.folder, skill.file.name):
        return replace(live, stamp=None)
    if stamp:
        require_known_format(stamp.version, VERSION, skill.file)
    if captured := record.upstream_behind(SKILL_FILE, whole):
        return _made_from(captured, live, skill, record, links)
    # A fork of the skill may ship its author's stamp, on a base that we have a snapshot of.
    if stamp is None or not (stamp.owner == owner_of(skill) or record.knows_stamp(stamp.output)):
        return live
    return _made_from(stamp.base, live, skill, record, links, text_digest(text) != stamp.output)


def read_other(
    name: str, skill: InstalledSkill, record: Record, links: Links, visit: InstallerVisit
) -> LiveFile | None:
    """Read a file besides `SKILL.md`; `None` if it is missing.

    With no stamp of its own, a changed file is a hand edit unless an installer came.
    """
    path = skill.folder / name
    if not reader.is_file(path):
        return None
    _require_shareable(path, skill, links)
    data = read_bytes(path)
    live = LiveFile(name, path, data, data)
    if is_linked(skill.folder, name):
        return live
    known = record.ledger.of(Event.UPSTREAM, name)
    has_edits = any(edit.file == name for edit in record.ledger.edits)
    # Upstream may ship your very edit. Then only the time shows that the file is no longer ours.
    was_replaced = visit is not InstallerVisit.NONE and record.was_rewritten(name, live.written)
    if was_replaced or (
        visit is InstallerVisit.UPGRADE and (skill.is_replaced_whole or not has_edits)
    ):
        record.forget_written(name, live.text)
    if upstream_id := record.upstream_behind(name, live.text):
        return _made_from(upstream_id, live, skill, record, links)
    is_known = content_id(data) in {entry.id for entry in known}
    if visit is not InstallerVisit.NONE or is_known or not (known and has_edits):
        return live
    return _made_from(known[-1].id, live, skill, record, links, by_hand=True)


def _require_shareable(path: Path, skill: InstalledSkill, links: Links) -> None:
    """Raise if a workspace skill's file leads outside both the workspace and the skill.

    A link that came with a clone must not get a private file copied into the workspace.
    """
    name = skill.file.name
    source = target_of(skill.folder, name, links) if name in links else skill.file
    if skill.workspace:
        bounds = (real_path(skill.workspace), real_path(source).parent)
        if not any(map(real_path(path).is_relative_to, bounds)):
            message = "this is a link to a file outside both the workspace and the skill"
            raise SkillOverlayError(error("edit.file", message, path, hint="Replace it by a copy."))


def _made_from(
    upstream_id: str,
    live: LiveFile,
    skill: InstalledSkill,
    record: Record,
    links: Links,
    by_hand: bool = False,
) -> LiveFile:
    """The live file, marked as ours and as made from this upstream.

    With no snapshot the store is lost, so the file stays unmarked.
    """
    made_from = record.snapshot(live.name, upstream_id)
    if made_from is None:
        return live
    name = live.inner_path
    target = target_of(skill.folder, name, links) if name in links else None
    upstream = read_bytes(target) if target and reader.is_file(target) else made_from
    return replace(live, upstream=upstream, made_from=made_from, is_hand_edited=by_hand)
