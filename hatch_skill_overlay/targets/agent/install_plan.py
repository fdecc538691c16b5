"""What installing one skill would do to its folder, and what forbids it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.trust import trusted_paths
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    os_error,
    unique,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import (
    TEMPORARY_SUFFIX,
    folded,
    folders_above,
    is_safe,
    link_between,
)
from hatch_skill_overlay.disk.plan import Change, Plan
from hatch_skill_overlay.disk.reader import link_target, read_bytes, real_path
from hatch_skill_overlay.document.names import SKILL_FILE, WRAPPER_FILE, is_skill_file
from hatch_skill_overlay.records.installers import INSTALL_RECORD, installed_from, record_paths
from hatch_skill_overlay.records.ledger import UNINSTALLED, Event, LedgerEntry
from hatch_skill_overlay.records.receipt import Receipt, read_receipt
from hatch_skill_overlay.records.store import Record, open_record
from hatch_skill_overlay.sources.installed.copies import names_ever_added
from hatch_skill_overlay.sources.release import File, Release, receipt_for
from hatch_skill_overlay.targets.agent.plan import plan_skill
from hatch_skill_overlay.targets.agent.skill_plan import SkillPlan

_HAND_EDIT = "installed.edited"
_SETTLED_BY_AN_UPGRADE = (_HAND_EDIT, "edit.stale", "edit.conflict")


class Action(StrEnum):
    INSTALLED = "installed"
    UPGRADED = "upgraded"
    UNCHANGED = "unchanged"
    REFUSED = "refused"


@dataclass(frozen=True)
class Install:
    release: Release
    skill: InstalledSkill
    action: Action
    receipt: Receipt | None = None
    """What was installed before."""
    layers: SkillPlan | None = None
    """Your changes, on the files as they are after the install."""
    plan: Plan = field(default_factory=Plan)
    """What puts upstream's files in place."""
    saved: tuple[Path, ...] = ()
    """The copies of the files that go only by force."""
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def needs_writing(self) -> bool:
        return self.action in (Action.INSTALLED, Action.UPGRADED)

    @property
    def dropped(self) -> list[str]:
        old = self.receipt.names if self.receipt else []
        return [name for name in old if name not in self.release.files]

    def refused(self, *reasons: Diagnostic) -> Install:
        found = (*self.release.diagnostics, *reasons)
        return replace(self, action=Action.REFUSED, layers=None, saved=(), diagnostics=found)

    def with_layers(self, layers: SkillPlan) -> Install:
        found = (*self.release.diagnostics, *layers.diagnostics)
        return replace(self, layers=layers, diagnostics=found)


def plan_install(release: Release, skill: InstalledSkill, places: Places, force: bool) -> Install:
    """Plan the files of a prepared release. This never raises: a refusal holds up no other."""
    found = (*release.diagnostics, *_dropped_limits(release, skill.folder, force))
    shown = {
        *(each for each in found if each.is_error),
        *places.without_ignored(found),
    }
    release = replace(release, diagnostics=unique(filter(shown.__contains__, found)))
    install = Install(release, skill, Action.INSTALLED)
    try:
        return (
            install.refused() if has_errors(release.diagnostics) else _plan(install, places, force)
        )
    except SkillOverlayError as problem:
        return install.refused(*problem.diagnostics)
    except OSError as problem:
        return install.refused(os_error(problem, "use"))


def plan_removal(
    skill: InstalledSkill, places: Places, force: bool
) -> tuple[Plan, tuple[Path, ...]]:
    """The plan that removes what we wrote, and the copies of what goes only by force.

    The receipt goes last, so that after a kill the rest is still known for ours.
    """
    receipt = _require_ours(skill.folder)
    nothing = Install(Release(skill.name, {}, None, ""), skill, Action.INSTALLED, receipt)
    layers = plan_skill(skill, places) if reader.is_file(skill.file) else None
    reasons = list(dict.fromkeys(_obstacles(nothing)))
    if layers and layers.is_blocked and layers.record is None:
        reasons += layers.diagnostics
    to_save = [] if reasons else list(_files_not_ours(nothing, layers))
    if reasons := reasons or ([] if force else [_in_the_way_error(n, nothing) for n in to_save]):
        raise SkillOverlayError(*reasons)
    record = layers.record.copy() if layers and layers.record else open_record(skill)
    saved = tuple(_keep_copy(n, skill, record, "'uninstall --force' removed it") for n in to_save)
    if not record.ledger.was_uninstalled:
        record.add(LedgerEntry(Event.SAVED, what=UNINSTALLED))
    added = [
        name
        for name in filter(is_safe, names_ever_added(record))
        if not link_between(skill.folder, path := skill.folder / name)
        and reader.is_file(path)
        and record.written.has_added(name, read_bytes(path))
    ]
    side_files = sorted({*added, *nothing.dropped} - {SKILL_FILE})
    stages = (
        [Change.to(skill.folder / n, None) for n in names]
        for names in (side_files, [SKILL_FILE], [INSTALL_RECORD])
    )
    return Plan.of(record.changes(), *stages, folder=skill.folder.parent), saved


def _has_mode(path: Path, file: File) -> bool:
    return os.name == "nt" or bool(reader.status(path).st_mode & 0o100) == file.is_executable


def _plan(install: Install, places: Places, force: bool) -> Install:
    release, skill = install.release, install.skill
    receipt = _require_ours(skill.folder)
    if release.path and real_path(release.path) == skill.file:
        # Your edits in it would become upstream, which no `revert` could take out again.
        message, hint = "this is the installed skill itself", "Name the source that it came from."
        return install.refused(error("install.source", message, release.path, hint=hint))
    install = replace(install, receipt=receipt)
    if obstacles := list(dict.fromkeys(_obstacles(install))):
        return install.refused(*obstacles)
    layers = plan_skill(skill, places) if reader.is_file(skill.file) else None
    if layers and layers.is_blocked and layers.record is None:
        # Without the record, your edits would pass for changes by hand.
        return install.refused(*layers.diagnostics)
    if skill.workspace:
        trusted_paths(places.home)  # A list that we cannot add to must stop us before a write.
    # A file that an overlay added has its own copy, and gives way to upstream's.
    added = layers.added.names if layers else ()
    to_save = tuple(name for name in _files_not_ours(install, layers) if name not in added)
    if to_save and not force:
        return install.refused(*(_in_the_way_error(name, install) for name in to_save))
    if layers and not to_save and _is_in_place(install):
        return replace(install, action=Action.UNCHANGED).with_layers(layers)
    if layers and layers.is_blocked:
        # The new files would be left without your layers.
        errors = (each for each in layers.diagnostics if each.is_error)
        if reasons := [each for each in errors if each.id not in _SETTLED_BY_AN_UPGRADE]:
            return install.refused(*reasons)
    record = _record_to_go_on(install, layers)
    saved = tuple(
        _keep_copy(name, skill, record, "'install --force' replaced it") for name in to_save
    )
    if record.ledger.was_uninstalled:
        record.add(LedgerEntry(Event.SAVED, version=release.version or "", what="installed again"))
    return replace(
        install,
        action=Action.UPGRADED if receipt and receipt.files else Action.INSTALLED,
        plan=_plan_files(install, record),
        saved=saved,
        diagnostics=release.diagnostics,
    )


def _record_to_go_on(install: Install, layers: SkillPlan | None) -> Record:
    """The record with what the plan for the old files notes, such as an overlay that was deleted.

    Once the stamp is gone, that would seem to be an installer's doing, and the overlay come back.
    But a teammate's record may have come with a pull, ahead of files that git does not track.
    """
    record = open_record(install.skill)
    latest = record.ledger.of(Event.UPSTREAM, SKILL_FILE)[-1:] if record.is_shared else ()
    old, new = install.receipt and install.receipt.version, install.release.version
    is_ahead = any(each.version == new != old for each in latest)
    return layers.record.copy() if layers and layers.record and not is_ahead else record


def _dropped_limits(release: Release, folder: Path, force: bool) -> Iterator[Diagnostic]:
    """An error if a plain copy would replace a bounded one; with `force`, a warning."""
    if release.source.endswith(f"/{WRAPPER_FILE}") or not (wrapped := installed_from(folder)):
        return
    message = f"this skill was installed from the X.yaml of {wrapped}, and a plain copy has none "
    message += "of its limits"
    hint = "Install that X.yaml to keep them; or --force drops them."
    found = error("wrap.limits-dropped", message, folder, hint=hint)
    forced = replace(found, severity="warning", hint="Install that X.yaml to get them back.")
    yield forced if force else found


def _keep_copy(name: str, skill: InstalledSkill, record: Record, why: str) -> Path:
    entry = LedgerEntry(Event.SAVED, file=name, what=f"copy kept: {why}")
    return record.folder / record.keep_copy(entry, read_bytes(skill.folder / name)).snapshot


def _plan_files(install: Install, record: Record) -> Plan:
    """The stages that put upstream's files in place.

    The receipt names both the old and the new contents before any file changes, so after a kill at
    any write the next install knows each file for ours.
    """
    folder, files = install.skill.folder, install.release.files
    goal = receipt_for(install.release)
    start = (install.receipt or replace(goal, files={})).on_the_way_to(goal).encode()
    first = Plan.of(record.changes(), [Change.to(folder / INSTALL_RECORD, start)])
    # Where case does not count, removing the old spelling of a name removes the file.
    respelt = set(map(folded, install.dropped))
    changes = [Change.to(folder / name, None) for name in install.dropped]
    changes += (
        Change.to(folder / name, file.data, 0o755 if file.is_executable else 0o644)
        for name, file in files.items()
        if folded(name) in respelt or not _is_there(folder / name, file)
    )
    with reader.as_if_written(first.outcome):
        # With this snapshot, `edit --capture` has a base for a first change by hand.
        after = record.as_saved()
        after.keep_upstream(SKILL_FILE, files[SKILL_FILE].data, goal.version)
        last = (after.changes(), [Change.to(folder / INSTALL_RECORD, goal.encode())])
    return Plan.of(*first.stages, changes, *last, folder=folder)


def _is_there(path: Path, file: File) -> bool:
    return reader.content_of(path) == file.data and _has_mode(path, file)


def _require_ours(folder: Path) -> Receipt | None:
    """The folder's receipt, if any.

    Raises for a link, or a skill that we did not install. A folder with no skill in it is free,
    such as one that holds only an overlay.
    """
    if link_target(folder):
        raise SkillOverlayError(link_refusal(folder))
    receipt = read_receipt(folder)
    has_skill = reader.is_dir(folder) and any(map(is_skill_file, reader.names_in(folder)))
    has_other_record = any(
        reader.exists(p) for p in record_paths(folder) if p.name != INSTALL_RECORD
    )
    if has_skill and (receipt is None or has_other_record):
        message = "this skill is your own or another installer's, and we replace only what we wrote"
        hint = "Move it away first, or choose another --scope, --host or name (--as NAME)."
        raise SkillOverlayError(error("install.taken", message, folder, hint=hint))
    return receipt


def _obstacles(install: Install) -> Iterator[Diagnostic]:
    """An error for each link or foreign path in the way, which not even force removes."""
    folder, dropped = install.skill.folder, set(install.dropped)
    for name in (*install.release.files, *sorted(dropped), INSTALL_RECORD):
        path = folder / name
        if link := link_between(folder, path) or (path if link_target(path) else None):
            yield link_refusal(link)
        elif name not in dropped and (other := _wrong_kind(folder, name, dropped)):
            message = f"this is not ours, and stands where the skill's {name} would go"
            yield error("install.taken", message, other, hint="Move it away.")


def _wrong_kind(folder: Path, name: str, dropped: Collection[str]) -> Path | None:
    for above in ("", *folders_above(name)):
        if reader.exists(folder / above) and not reader.is_dir(folder / above):
            return None if above in dropped else folder / above
    path = folder / name
    if reader.is_dir(path):
        inside = (
            p
            for p in reader.everything_below(path)
            if not (reader.is_dir(p) or p.suffix == TEMPORARY_SUFFIX)
        )
        is_ours = all(each.relative_to(folder).as_posix() in dropped for each in inside)
        return None if is_ours and any(name in folders_above(each) for each in dropped) else path
    return path if reader.exists(path) and not reader.is_file(path) else None


def _files_not_ours(install: Install, layers: SkillPlan | None) -> Iterator[str]:
    """The files that would go, and are neither upstream's nor upstream's with recorded changes."""
    receipt, files = install.receipt, install.release.files
    edited = {each.path for each in layers.diagnostics if each.id == _HAND_EDIT} if layers else ()
    lives = [file.live for file in layers.files if file.live.path not in edited] if layers else []
    bases = {live.name: live.made_from for live in lives if live.made_from is not None}
    respelt = {folded(name): name for name in install.dropped}
    for name in (*files, *install.dropped):
        if not reader.is_file(path := install.skill.folder / name):
            continue
        data, spellings = read_bytes(path), (name, respelt.get(folded(name), name))
        # `apply` may have taken a change by hand for upstream, so its base is checked too.
        contents = (data, bases.get(name, data))
        if not (receipt and any(receipt.covers(n, each) for n in spellings for each in contents)):
            is_listed = receipt and name in receipt.names
            if is_listed or data != files[name].data:
                yield name


def _is_in_place(install: Install) -> bool:
    paths = {install.skill.folder / name: file for name, file in install.release.files.items()}
    # The same files by another way, such as a skill's folder for its parent, are no upgrade.
    receipt = install.receipt and replace(install.receipt, source=install.release.source)
    return receipt == receipt_for(install.release) and all(
        reader.is_file(path) and _has_mode(path, file) for path, file in paths.items()
    )


def _in_the_way_error(name: str, install: Install) -> Diagnostic:
    path, force = install.skill.folder / name, "--force saves a copy, then goes on."
    if not (install.receipt and name in install.receipt.names):
        message = "we did not write this file, and the skill now has one of its name"
        return error("install.taken", message, path, hint=f"Move it away; or {force}")
    flag = "" if name == SKILL_FILE else f" --file {shlex.quote(name)}"
    skill = shlex.quote(install.skill.name_to_type)
    command = f'skill-overlay edit {skill}{flag} --capture --why "..."'
    message = "this file was changed by hand, so the skill is left as it is"
    return error("install.edited", message, path, hint=f"Record it with '{command}'; or {force}")


def link_refusal(path: Path) -> Diagnostic:
    hint = "Uninstall the skill that it belongs to, or replace the link by a copy."
    return error("install.link", "this is a link, and we never write through one", path, hint=hint)
