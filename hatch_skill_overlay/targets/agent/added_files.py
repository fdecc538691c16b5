"""Plan the files that overlays add to an installed skill. They never replace one of upstream's."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.own_files import clash_warning, is_taken
from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import folded, is_safe
from hatch_skill_overlay.disk.plan import Change
from hatch_skill_overlay.overlay.parse import Overlay, OwnFile
from hatch_skill_overlay.overlay.precedence import files_of
from hatch_skill_overlay.records.installer_links import Links, is_linked, steps_to, target_of
from hatch_skill_overlay.records.installers import is_upstreams
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.copies import is_copy, names_ever_added


class AddedFiles(NamedTuple):
    names: tuple[str, ...] = ()
    """Those that the skill is to have."""
    changes: tuple[tuple[str, Change], ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()


def plan_added_files(
    skill: InstalledSkill, overlays: Sequence[Overlay], record: Record, links: Links
) -> AddedFiles:
    """The record notes each content before it is written, so that a later run knows it as ours."""
    wanted = {name: file for name, (_, file) in files_of(overlays).items()}
    names, changes, found = [], [], []
    for name in sorted(filter(is_safe, wanted.keys() | names_ever_added(record))):
        path, file = skill.folder / name, wanted.get(name)
        live = reader.content_of(path)
        is_ours = (
            live is not None
            and not is_linked(skill.folder, name)
            and record.written.has_added(name, live)
        )
        if file and _is_in_the_way(name, skill, links, is_ours):
            is_same = not is_ours and is_copy(live, file.data)
            found += [] if is_same else [clash_warning(file)]
            file = None
        if file:
            names.append(name)
            record.written.keep_added(name, file.data)
            if not _is_there(file, path, live):
                changes.append((name, Change(path, live, file.data, file.mode)))
        elif is_ours:
            changes.append((name, Change(path, live, None)))
    return AddedFiles(tuple(names), tuple(changes), tuple(found))


def _is_there(file: OwnFile, path: Path, live: bytes | None) -> bool:
    # Git may check a committed file out with other line ends, and keeps only the executable bit.
    is_same = live == file.data or (b"\0" not in file.data and _lf(live) == _lf(file.data))
    return is_same and not (reader.status(path).st_mode ^ file.mode) & 0o100


def _lf(data: bytes | None) -> bytes | None:
    return data and data.replace(b"\r\n", b"\n")


def _is_in_the_way(name: str, skill: InstalledSkill, links: Links, is_ours: bool) -> bool:
    """Whether upstream has this path, here or behind a link that we have unfolded."""
    if is_taken(name, ()) or not is_upstreams(name):
        return True
    for step in (each for each in steps_to(name)[:-1] if each in links):
        if reader.lexists(target_of(skill.folder, step, links) / Path(name).relative_to(step)):
            return True
    path = skill.folder / name
    above = (skill.folder / step for step in steps_to(name)[:-1])
    is_blocked = any(reader.lexists(each) and not reader.is_dir(each) for each in above)
    has_name = folded(path.name) in map(folded, reader.names_in(path.parent))
    return is_blocked or (has_name and not is_ours)
