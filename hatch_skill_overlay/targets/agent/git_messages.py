"""What we tell the user about a committed skill that git has merged or set back."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import Diagnostic, error, note, short_path, warning
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.edits.replay import Edit
from hatch_skill_overlay.records.ledger import LedgerEntry
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.records.written import content_id
from hatch_skill_overlay.sources.installed.live_file import LiveFile


def composed_anew(live: LiveFile, version: str, copy: Path, record: Record) -> Diagnostic:
    message = f"after git's merge, this file is made anew from upstream {version} and the ledger"
    return note("installed.merged", message, live.path, f"Git's is kept as {_shown(copy, record)}")


def conflict(skill: InstalledSkill, live: LiveFile) -> Diagnostic:
    lines = enumerate(split_lines(decode(live.unconflicted or live.data)), 1)
    line = next((number for number, text in lines if text.startswith("<" * 7)), None)
    message = (
        "git left a conflict here that the ledger cannot settle, so the skill is left as it is"
    )
    name = shlex.quote(skill.name_to_type)
    hint = f"Resolve it, keeping either stamp. Then run: skill-overlay apply {name}"
    return error("installed.conflict", message, live.path, line, hint)


def left_behind(skill: InstalledSkill, edit: Edit, record: Record) -> Diagnostic:
    message = f"edit {edit.id} ({edit.why}) is left out: git has its row here, and not its commit"
    command = f"skill-overlay revert {shlex.quote(skill.name_to_type)} {edit.id}"
    hint = f"Merge or pick that commit. Or drop the edit, also for later merges: {command}"
    return warning("edit.left-behind", message, record.path, hint=hint)


def undone_upgrades(live: LiveFile, record: Record) -> Iterator[Diagnostic]:
    """Warn of each upstream that the ledger has reached, and that our file does not follow."""
    entries = list(live.passed_over)
    if record.is_shared and live.stamp and live.is_ours and not live.is_merged:
        own = content_id(live.upstream)
        if live.linked is None and own == live.stamp.base:
            entries = [entry for entry in record.latest_snapshots(live.name) if entry.id != own]
    return (_undone(live, entry, record) for entry in entries)


def _undone(live: LiveFile, entry: LedgerEntry, record: Record) -> Diagnostic:
    message = f"the ledger has reached upstream {entry.version}, but git left this file on another"
    snapshot = _shown(record.folder / entry.snapshot, record)
    hint = f"If that is not meant, upgrade again or copy {snapshot} over it. Then run 'apply'."
    return warning("installed.set-back", message, live.path, hint=hint)


def _shown(path: Path, record: Record) -> str:
    return short_path(path, record.folder.parent.parent)
