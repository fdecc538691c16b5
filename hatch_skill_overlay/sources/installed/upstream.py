"""Settle what upstream is when the live file alone cannot tell."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill, Origin
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document.text import decode
from hatch_skill_overlay.edits import merge_edit
from hatch_skill_overlay.overlay.pointer import without_our_marks, without_pointer
from hatch_skill_overlay.overlay.slot import without_layer
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.records.written import content_id
from hatch_skill_overlay.sources.installed.hand_edits import without_layers
from hatch_skill_overlay.sources.installed.live_file import LiveFile, is_owner


class HandEdits(Enum):
    """What to do with a live file that somebody changed after we wrote it."""

    REPORT = auto()
    DISCARD = auto()
    TAKE_AS_UPSTREAM = auto()


def with_upstream_decided(
    live: LiveFile, skill: InstalledSkill, record: Record, choice: HandEdits
) -> LiveFile:
    """The live file, with a change by hand taken as upstream where that is right.

    It is on request, and in your own skill, whose upstream you are.
    """
    if not (
        live.is_hand_edited and (skill.origin is Origin.OWN or choice is HandEdits.TAKE_AS_UPSTREAM)
    ):
        return live
    if live.has_conflict:
        return live
    try:
        before, after = without_layers(live, skill, record)
    except SkillOverlayError:
        if choice is HandEdits.DISCARD:
            return live
        raise
    # An installer that patches the file in place leaves your edits in it. They are not upstream's.
    without_edits = merge_edit(before, without_our_marks(decode(live.made_from or b"")), after)
    upstream = after if without_edits is None else without_edits
    if live.linked is not None:
        return _patched(live, upstream, live.linked, record)
    return replace(live, upstream=upstream.encode(), is_hand_edited=False)


def _patched(live: LiveFile, text: str, linked: bytes, record: Record) -> LiveFile:
    """The live file with this text as upstream, until the file behind its link changes."""
    made_from = without_our_marks(decode(live.made_from or b""))
    patched = merge_edit(made_from, text, without_our_marks(live.upstream_text))
    if patched is None:
        message = "this file and the one that its link led to have both changed, in the same words"
        hint = "'apply --force' saves a copy of this one, then follows the link."
        raise SkillOverlayError(error("installed.edited", message, live.path, hint=hint))
    upstream = patched.encode()
    if is_patched := upstream != linked:
        record.written.keep_patch(live.name, linked, upstream)
    return replace(live, upstream=upstream, is_hand_edited=False, is_patched=is_patched)


def keep_hand_edit(live: LiveFile, record: Record) -> Path:
    """Keep a copy of a hand-edited file in the record, and return the copy's path.

    The next upgrade may come before the user records the change.
    """
    copies = (e for e in record.ledger.of(Event.SAVED, live.name) if e.id == content_id(live.data))
    how = "changed by hand" if live.is_hand_edited else "merged by git"
    entry = LedgerEntry(Event.SAVED, file=live.name, what=f"copy kept: it was {how}")
    return record.folder / (next(copies, None) or record.keep_copy(entry, live.data)).snapshot


def lacks_history(main: LiveFile, skill: InstalledSkill) -> bool:
    """Whether we stamped this very file, and the store no longer has its snapshot."""
    return bool(main.stamp and not main.is_ours and is_owner(main.stamp, skill))


def restart_history(
    main: LiveFile, skill: InstalledSkill, record: Record, has_overlay: bool
) -> LiveFile:
    """Start afresh from the live file. Earlier edits stay in it, as part of upstream."""
    what = "gap: the earlier history is missing, so edits made before now count as upstream"
    record.keep_copy(LedgerEntry(Event.GAP, file=main.name, what=what), main.data)
    text = without_pointer(main.text)
    upstream = (without_layer(text, skill.scope) if has_overlay else text).encode()
    record.written.keep(main.name, decode(main.data), upstream)
    return replace(main, upstream=upstream, made_from=upstream)
