"""Notice that a plugin is back in an earlier folder, which holds your changes as they then were."""

from __future__ import annotations

from dataclasses import replace

from hatch_skill_overlay.context.installed_skill import InstalledSkill, Origin
from hatch_skill_overlay.diagnostics import note, short_path
from hatch_skill_overlay.disk.reader import link_target, read_bytes
from hatch_skill_overlay.document.names import OVERLAY_FILE
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.copies import is_copy, kept_overlay
from hatch_skill_overlay.sources.installed.live_file import LiveFile, owner_of
from hatch_skill_overlay.sources.installed.overlays import Overlays


def is_rolled_back(main: LiveFile, skill: InstalledSkill, record: Record) -> bool:
    """Whether a plugin is back in a folder that we wrote in earlier, and have left since."""
    if not (skill.origin is Origin.PLUGIN and main.stamp and main.is_ours):
        return False
    if (was_last := record.written.was_last_in(owner_of(skill))) is not None:
        return not was_last
    last = record.ledger.of(Event.UPSTREAM, main.name)[-1]
    return last.id != main.stamp.base or skill.version not in (None, last.version)


def with_latest_overlay(found: Overlays, skill: InstalledSkill, record: Record) -> Overlays:
    """The overlays as you last had them, where a plugin's earlier folder holds an older one."""
    path, entries = skill.folder / OVERLAY_FILE, record.ledger.of(Event.OVERLAY)
    if not (found.inside and found.inside.path == path and found.inside.text) or link_target(path):
        return found
    data = read_bytes(path)
    old = next((e for e in entries if e.id and is_copy(record.content_of(e), data)), None)
    if old is None:
        return found
    last = entries[-1]
    copy = record.content_of(last) if last.file == OVERLAY_FILE else None
    if last.id and (copy is None or is_copy(copy, data)):
        return found
    became = "changed" if copy else "deleted"
    message = f"you {became} this overlay in another version of the plugin, so it is {became} here"
    hint = f"The older text is kept in {short_path(record.folder / old.snapshot, skill.folder)}"
    return replace(
        found.with_inside(kept_overlay(last, skill, record) if copy else None),
        to_restore=copy,
        outdated=data,
        diagnostics=(*found.diagnostics, note("overlay.outdated", message, path, hint)),
    )
