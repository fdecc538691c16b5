"""Tell what a live file is: the installer's, ours, or ours and then changed by hand."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.disk.versions import require_known_format
from hatch_skill_overlay.document.comments import begin, has_personal_mark
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.stamp import APPLIED, VERSION, Stamp, add_stamp, split_stamp
from hatch_skill_overlay.document.text import decode, digest, text_digest
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.slot import without_layer
from hatch_skill_overlay.records.installer_links import Links, is_linked, target_of
from hatch_skill_overlay.records.installers import INSTALL_RECORD
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.records.written import content_id
from hatch_skill_overlay.sources.installed.conflicts import without_stamp_conflict
from hatch_skill_overlay.sources.personal.marks import marked_error


class InstallerVisit(Enum):
    """What `SKILL.md` and the installer's records say happened since we last wrote."""

    NONE = auto()
    AGAIN = auto()
    """The installer was here, or a run of ours stopped before it wrote the stamp."""
    UPGRADE = auto()
    """The installer was here, with something that we have not met."""
    ROLLBACK = auto()
    """A plugin is back in a folder that we wrote in earlier, and have left since."""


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
    is_formatted: bool = False
    """Whether it differs from what we wrote only in empty lines."""
    linked: bytes | None = None
    """What the link that this file replaced leads to."""
    is_patched: bool = False
    """Whether upstream is a change that an installer made here, and not behind the link."""
    is_merged: bool = False
    """Whether git put it together from two branches."""
    has_conflict: bool = False
    """Whether git left a conflict in it that the ledger cannot settle."""
    passed_over: tuple[LedgerEntry, ...] = ()
    """The snapshots that the other branch was on, and that this file does not follow."""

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
    def unconflicted(self) -> bytes | None:
        """Our file without git's conflict about the stamp; `None` if it has none."""
        whole = decode(self.data, self.path) if self.stamp and self.is_ours else ""
        return None if (text := without_stamp_conflict(whole)) == whole else text.encode()

    @property
    def upstream_text(self) -> str:
        return decode(self.upstream, self.path)


def owner_of(skill: InstalledSkill) -> str:
    """The owner to name in the skill's stamp.

    It tells our stamp from a shipped one when the store is gone. `install` takes shipped ones
    out, so in a workspace its skills can have the same owner, and so the same bytes, in each clone.
    """
    is_restorable = skill.workspace and reader.exists(skill.folder / INSTALL_RECORD)
    return _owner(skill.places[0] if is_restorable else skill.folder)


def is_owner(stamp: Stamp, skill: InstalledSkill) -> bool:
    return stamp.owner in (_owner(skill.folder), owner_of(skill))


def _owner(place: str | Path) -> str:
    return APPLIED + digest(os.fsencode(place))[:8]


def without_personal_text(upstream: bytes, skill: InstalledSkill) -> bytes:
    """Upstream without built-in personal text, if the skill is a workspace's.

    A workspace's store gets committed.
    """
    text = decode(upstream, skill.file)
    if skill.workspace and has_personal_mark(text):
        raise SkillOverlayError(marked_error(skill.file))
    if skill.workspace and begin(Layer.PERSONAL) in text:
        return without_layer(text, Layer.PERSONAL).encode()
    return upstream


def read_main(skill: InstalledSkill, record: Record, links: Links) -> LiveFile:
    live = _read_main(skill, record, links)
    return replace(live, upstream=without_personal_text(live.upstream, skill))


def is_our_stamp(stamp: Stamp, skill: InstalledSkill, record: Record) -> bool:
    """Whether we or a teammate wrote it. A fork of the skill may ship its author's."""
    return is_owner(stamp, skill) or record.written.knows_stamp(stamp.output)


def name_in_folder(name: str, skill: InstalledSkill) -> str:
    """A file's name for notes that hold in one of a plugin's folders only."""
    return f"/{owner_of(skill)}/{name}"


def _split_stamp(whole: str) -> tuple[str, Stamp | None]:
    return split_stamp(without_stamp_conflict(whole), APPLIED)


def _read_main(skill: InstalledSkill, record: Record, links: Links) -> LiveFile:
    data = read_bytes(skill.file)
    whole = decode(data, skill.file)
    text, stamp = _split_stamp(whole)
    live = LiveFile(SKILL_FILE, skill.file, data, data, stamp=stamp)
    if is_linked(skill.folder, skill.file.name):
        return replace(live, stamp=None)
    if stamp:
        require_known_format(stamp.version, VERSION, skill.file)
    if captured := record.written.upstream_behind(SKILL_FILE, whole):
        return _made_from(captured, live, skill, record, links)
    if stamp is None or not is_our_stamp(stamp, skill, record):
        return live
    is_changed = text_digest(text) != stamp.output
    if is_changed and record.written.upstream_behind_formatted(SKILL_FILE, whole):
        live, is_changed = replace(live, is_formatted=True), False
    elif not is_changed and add_stamp(text, stamp) != whole:
        live = replace(live, is_formatted=True)
    return _made_from(stamp.base, live, skill, record, links, is_changed)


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
    if visit is InstallerVisit.ROLLBACK:
        return _as_we_left_it(live, skill, record, links)
    known = record.ledger.of(Event.UPSTREAM, name)
    has_edits = any(edit.file == name for edit in record.ledger.edits)
    # Upstream may ship your very edit. Then only the time shows that the file is no longer ours.
    was_replaced = visit is not InstallerVisit.NONE and record.written.was_rewritten(
        name, live.written
    )
    if was_replaced or (
        visit is InstallerVisit.UPGRADE and (skill.is_replaced_whole or not has_edits)
    ):
        record.written.forget(name, live.text)
    if upstream_id := record.written.upstream_behind(name, live.text):
        return _made_from(upstream_id, live, skill, record, links)
    is_known = content_id(data) in {entry.id for entry in known}
    if visit is not InstallerVisit.NONE or is_known or not (known and has_edits):
        return live
    if upstream_id := record.written.upstream_behind_formatted(name, live.text):
        return _made_from(upstream_id, replace(live, is_formatted=True), skill, record, links)
    return _made_from(known[-1].id, live, skill, record, links, by_hand=True)


def _as_we_left_it(live: LiveFile, skill: InstalledSkill, record: Record, links: Links) -> LiveFile:
    """Read a file of a plugin's earlier folder, by what was noted for that folder."""
    name = name_in_folder(live.name, skill)
    if upstream_id := record.written.upstream_behind(name, ""):
        if upstream_id != content_id(live.data):
            by_hand = record.written.upstream_behind(name, live.text) is None
            return _made_from(upstream_id, live, skill, record, links, by_hand)
    else:
        # An earlier release of this tool noted no folders, so the version has to tell.
        entries = record.ledger.of(Event.UPSTREAM, live.name)
        own = [entry.id for entry in entries if entry.version == skill.version]
        if record.written.upstream_behind(live.name, live.text) in own and own[-1] != content_id(
            live.data
        ):
            return _made_from(own[-1], live, skill, record, links)
    record.written.forget(live.name, live.text)
    return live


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
    return (
        live if made_from is None else as_made_from(made_from, live, skill, record, links, by_hand)
    )


def as_made_from(
    made_from: bytes,
    live: LiveFile,
    skill: InstalledSkill,
    record: Record,
    links: Links,
    by_hand: bool,
) -> LiveFile:
    """The live file, marked as ours. Where it replaced a link, upstream is what that led to."""
    name = live.inner_path
    target = target_of(skill.folder, name, links) if name in links else None
    linked = read_bytes(target) if target and reader.is_file(target) else None
    is_patched = linked is not None and record.written.is_patch(live.name, linked, made_from)
    upstream = made_from if linked is None or is_patched else linked
    if live.name == SKILL_FILE:
        upstream = without_personal_text(upstream, skill)
    return replace(
        live,
        upstream=upstream,
        made_from=made_from,
        is_hand_edited=by_hand,
        linked=linked,
        is_patched=is_patched,
    )
