"""Plan the files that overlays add to an installed skill. They never replace one of upstream's."""

from __future__ import annotations

from collections.abc import Collection, Sequence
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
from hatch_skill_overlay.records.receipt import read_receipt
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.copies import is_copy, names_ever_added


class AddedFiles(NamedTuple):
    names: tuple[str, ...] = ()
    """Those that the skill is to have."""
    changes: tuple[tuple[str, Change], ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()


def plan_added_files(
    skill: InstalledSkill,
    overlays: Sequence[Overlay],
    record: Record,
    links: Links,
    was_reinstalled: bool,
) -> AddedFiles:
    """The record notes each content before it is written, so that a later run knows it as ours."""
    wanted = {name: file for name, (_, file) in files_of(overlays).items()}
    known = sorted(filter(is_safe, wanted.keys() | names_ever_added(record)))
    ours = {name for name in known if _is_ours(name, skill, record, was_reinstalled)}
    leaving = {skill.folder / name for name in ours - wanted.keys()}
    names, changes, found = [], [], []
    for name in known:
        path, file = skill.folder / name, wanted.get(name)
        live = reader.content_of(path)
        if file and _is_in_the_way(name, skill, links, name in ours, leaving):
            is_same = name not in ours and is_copy(live, file.data)
            found += [] if is_same else [clash_warning(file)]
            file = None
        if file:
            names.append(name)
            record.written.keep_added(name, file.data)
            if name not in ours or not _is_there(file, path, live, record.is_shared):
                changes.append((name, Change(path, live, file.data, file.mode)))
        elif name in ours:
            changes.append((name, Change(path, live, None)))
    return AddedFiles(tuple(names), tuple(changes), tuple(found))


def _is_ours(name: str, skill: InstalledSkill, record: Record, was_reinstalled: bool) -> bool:
    """Whether we wrote this file. Once upstream ships the very same, it is theirs."""
    live = reader.content_of(path := skill.folder / name)
    if live is None or is_linked(skill.folder, name) or not record.written.has_added(name, live):
        return False
    receipt = read_receipt(skill.folder)
    is_rewritten = was_reinstalled and record.written.is_added_later(name, reader.modified_at(path))
    if name in receipt.files if receipt else is_rewritten:
        record.written.keep_added(name, live, is_there=False)
        return False
    return True


def _is_there(file: OwnFile, path: Path, live: bytes | None, is_shared: bool) -> bool:
    # Git may check a committed file out with other line ends, and keeps only the executable bit.
    is_same = live == file.data or (
        is_shared and b"\0" not in file.data and _lf(live) == _lf(file.data)
    )
    bits = 0o100 if is_shared else 0o777
    return is_same and not (reader.permissions_of(path) ^ file.mode) & bits


def _lf(data: bytes | None) -> bytes | None:
    return data and data.replace(b"\r\n", b"\n")


def _is_in_the_way(
    name: str, skill: InstalledSkill, links: Links, is_ours: bool, leaving: Collection[Path]
) -> bool:
    """Whether upstream has this path, here or behind a link that we have unfolded."""
    if is_taken(name, ()) or not is_upstreams(name):
        return True
    for step in (each for each in steps_to(name)[:-1] if each in links):
        if reader.lexists(target_of(skill.folder, step, links) / Path(name).relative_to(step)):
            return True
    path = skill.folder / name
    above = {skill.folder / step for step in steps_to(name)[:-1]}.difference(leaving)
    is_blocked = any(reader.lexists(each) and not reader.is_dir(each) for each in above)
    alike = (
        path.parent / n for n in reader.names_in(path.parent) if folded(n) == folded(path.name)
    )
    return is_blocked or not (is_ours or all(_is_leaving(each, leaving) for each in alike))


def _is_leaving(path: Path, leaving: Collection[Path]) -> bool:
    files = [each for each in reader.everything_below(path) if not reader.is_dir(each)]
    return all(each in leaving for each in files or [path])
