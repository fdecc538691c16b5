"""Carry out `install`, `update` or `uninstall` for many skills, and keep their locks true."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.context.agents import AGENTS
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    has_errors,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.reader import parse_stored
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.installed.commit import trust, writing
from hatch_skill_overlay.installed.decisions import Decision
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.installers import INSTALL_RECORD
from hatch_skill_overlay.installed.names import InstalledIndex, matching
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import File, Receipt, Release, receipt_for
from hatch_skill_overlay.installing.destination import Destination, destinations
from hatch_skill_overlay.installing.forecast import forecast_upgrade
from hatch_skill_overlay.installing.install import (
    Action,
    Install,
    commit_install,
    plan_in_turn,
    plan_removal,
)
from hatch_skill_overlay.installing.lockfile import (
    Lock,
    LockEntry,
    allow_sources,
    open_lock,
    read_lock,
)
from hatch_skill_overlay.installing.news import remember_offered, unmet_need_warnings
from hatch_skill_overlay.installing.source import Wanted, lock_digest
from hatch_skill_overlay.overlay.layers import Layer

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.lint import CheckedWrapper

_ZIP_FORMAT = 1
_BATCH_SIZE = 50
"""Planning all skills before the first write takes too much memory, and one at a time is slow."""
_REASONS_TO_HOLD = {
    "proposal": "your edit {} needs your decision",
    "conflict": "your edit {} conflicts with the new version",
    "anchor": "the new version lacks the section for your '{}'",
}


@dataclass(frozen=True)
class HoldRule:
    """Decides whether to hold an upgrade back, for `update` and for a second `install`."""

    accepts: bool = False
    """Whether `--accept` has answered every proposal."""
    ask: Callable[[Install, list[Decision]], bool] | None = None
    """Asks whether the user takes a version in spite of its open decisions and new tools."""
    pins: Sequence[CheckedWrapper] | None = None
    """For `update`, the workspace's `X.yaml` files. A pinned skill stays, whatever the answers."""

    def apply(self, install: Install) -> Install:
        """Return the planned install with its forecast, and held if there is a reason."""
        plan, receipt, release = install.plan, install.receipt, install.release
        if not (plan and receipt and receipt.files) or receipt.files == receipt_for(release).files:
            return install
        install = replace(install, forecast=forecast_upgrade(plan, install.old_files, release))
        reasons = list(self._pin_errors(install)) or list(self._decision_errors(install))
        return replace(install.with_remarks(*reasons), action=Action.HELD) if reasons else install

    def _pin_errors(self, install: Install) -> Iterator[Diagnostic]:
        """Yield an error for each `X.yaml` that pins the skill that would be upgraded."""
        if self.pins is None:
            return
        held = f"'{install.release.name}' was not updated, because"
        upgrade = "To upgrade anyway, run 'skill-overlay install SOURCE'"
        own = [pin for pin in self.pins if pin.borrowed and pin.borrowed.file == install.skill.file]
        for pin in own:
            # Going back is the way to return to a pin that an install has left.
            if (wrapper := pin.wrapper).pin and not (install.is_rollback and pin.drift):
                message = f"{held} this file pins its version"
                hint = f"{upgrade}, then '{wrapper.command('wrap')} --repin'."
                yield error("update.held", message, wrapper.path, wrapper.line, hint)
        if install.plan and install.plan.grant and not (own or install.is_rollback):
            message = f"{held} an X.yaml in another folder pins its version"
            yield error("update.held", message, install.skill.file, hint=f"{upgrade}.")

    def _decision_errors(self, install: Install) -> Iterator[Diagnostic]:
        """Yield an error if the upgrade breaks an edit or adds tools, unless the user agrees."""
        decisions, tools = install.forecast.decisions, install.forecast.new_tools
        waiting = [each for each in decisions if not (self.accepts and each.kind == "proposal")]
        reasons = [_REASONS_TO_HOLD[each.kind].format(each.id) for each in waiting]
        reasons += (f"it now {each}" for each in tools)
        is_forced = install.force or install.is_rollback
        if not reasons or is_forced or (self.ask and self.ask(install, waiting)):
            return
        message = f"'{install.release.name}' was not updated, because {', and '.join(reasons)}"
        hint = "To see the changes, add --dry-run. To update anyway, add --force."
        if not tools and all(each.kind == "proposal" for each in waiting):
            hint = f"To update and accept the proposed edit, add --accept.\n  {hint}"
        yield error("update.held", message, install.skill.file, hint=hint)


@dataclass(frozen=True)
class Uninstalled:
    """The result of removing one skill from one destination."""

    name: str
    folder: Path
    kept: tuple[Path, ...] = ()
    """The files in the folder that are not ours."""
    saved: tuple[Path, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    """An error among them means that the removal was refused."""


class PreviousVersions:
    """The versions that one lock's skills had before, which `update --rollback` returns to.

    They lie in a folder of the personal store, `.previous/<lock>/`:

        before.lock     each skill's entry before its files last changed
        last.lock       the entries that the latest run replaced
        <digest>.zip    upstream's files for each entry of before.lock
    """

    def __init__(self, workspace: Path | None, places: Places) -> None:
        key = digest(str(workspace).encode(errors="surrogateescape"))[:12]
        self._workspace = workspace
        self._folder = places.home.store / ".previous" / (key if workspace else "personal")

    def before_last_change(self) -> Lock:
        """Return each skill's lock entry as it was before the skill's files last changed."""
        return read_lock(self._folder / "before.lock", self._workspace)

    def before_last_run(self) -> Lock:
        """Return the lock entries that the latest run replaced."""
        return read_lock(self._folder / "last.lock", self._workspace)

    def was_cut_short(self, entry: LockEntry) -> bool:
        """Return whether a run began to replace this version, and ended before it recorded that."""
        path = self._saved_zip_path(entry)
        return path not in self._recorded_zips and reader.is_file(path)

    def save_files(self, entry: LockEntry, receipt: Receipt, files: Mapping[str, File]) -> Change:
        """Return the change that stores an installed version as a zip, for a later rollback."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            about = [receipt.version, receipt.source, receipt.variables]
            archive.comment = json.dumps({"version": _ZIP_FORMAT, "release": about}).encode()
            for name, file in files.items():
                member = zipfile.ZipInfo(name)
                member.external_attr = file.mode << 16
                archive.writestr(member, file.data, zipfile.ZIP_DEFLATED, compresslevel=1)
        change = Change.to(self._saved_zip_path(entry), buffer.getvalue())
        return replace(change, is_recoverable=bool(entry.commit))

    def load_files(self, entry: LockEntry) -> Release | None:
        """Return the release that was saved for this entry, unless it is gone or damaged."""
        path = self._saved_zip_path(entry)
        with suppress(OSError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as archive:
            if about := parse_stored(archive.comment, path, _ZIP_FORMAT, lambda d: d["release"]):
                members = archive.infolist()
                files = {m.filename: File(archive.read(m), m.external_attr >> 16) for m in members}
                return Release(entry.name, files, about[0], about[1], variables=about[2])
        return None

    def record(self, done: Sequence[Wanted]) -> tuple[list[Change], list[Change]]:
        """Return the changes that record the replaced entries, and those that remove old zips."""
        versions, last = self.before_last_change(), self.before_last_run()
        changed = []
        for each in done:
            new, old = each.entry, each.old_entry
            if old is None:
                # What was there before an `uninstall` is no earlier version of this skill.
                versions = versions.without(new.name, new.hosts)
                last = last.without(new.name, new.hosts)
            elif not old.is_same_version(new):
                changed.append(replace(old, hosts=new.hosts))
        versions = versions.with_entries(changed)
        if changed:
            last = replace(last, entries=()).with_entries(changed)
        needed = set(map(self._saved_zip_path, versions.entries))
        unused = [path for path in reader.glob(self._folder, "*.zip") if path not in needed]
        return [versions.as_change(), last.as_change()], [Change.to(path, None) for path in unused]

    @cached_property
    def _recorded_zips(self) -> set[Path]:
        return set(map(self._saved_zip_path, self.before_last_change().entries))

    def _saved_zip_path(self, entry: LockEntry) -> Path:
        return self._folder / f"{entry.digest.removeprefix('sha256:')[:24]}.zip"


def install_wanted(
    wanted: Sequence[Wanted],
    places: Places,
    *,
    force: bool = False,
    dry_run: bool = False,
    is_rollback: bool = False,
    is_update: bool = False,
    hold: HoldRule | None = None,
    index: InstalledIndex | None = None,
) -> list[Install]:
    """Plan each wanted skill, write those that are not held or refused, and then their locks.

    Returns what became of each, in the same order. A rollback saves no version, so that running
    it again changes nothing.
    """
    if any(_workspaces_to_trust(wanted, places)):
        index = InstalledIndex(replace(places, assumes_trust=True))
    # Raise now for a file that would stop us later, and leave the skills ahead of their lock.
    sound = [e for e in wanted if e.release.files and not has_errors(e.release.diagnostics)]
    has_lock_work = _plan_locks(sound, places, is_rollback, is_update).has_work
    planned = _plan_wanted_installs(wanted, index or InstalledIndex(places), force, is_rollback)
    if hold:
        # All questions come before the first write, so that Ctrl-C at one changes nothing.
        planned = list(map(hold.apply, planned)) if hold.ask else map(hold.apply, planned)
    outcomes, remarks, pending = [], list[Diagnostic](), zip(wanted, planned, strict=True)
    while batch := list(islice(pending, _BATCH_SIZE)):
        if not dry_run:
            going = [each for each, install in batch if install.goes_ahead]
            remarks += trust(_workspaces_to_trust(going, places), places)
        outcomes += batch if dry_run else _commit_batch(batch, places)
    installs = [install for _, install in outcomes]
    done = [each for each, install in outcomes if install.goes_ahead]
    if done and has_lock_work and not dry_run:
        with writing(places):
            commit(_plan_locks(done, places, is_rollback, is_update))
    if not dry_run and any(each.plan and each.plan.adopted_into for each in installs):
        from hatch_skill_overlay.installed.survey import apply_skills

        # Text that was typed into one skill has gone into an overlay, which others may share.
        apply_skills(places, trusts=False)
    remarks += unmet_need_warnings([each for each, install in outcomes if install.needs_writing])
    return [each.with_remarks(*remarks) for each in installs[:1]] + installs[1:]


def uninstall_skills(
    names: Sequence[str],
    places: Places,
    scope: Layer | None,
    hosts: Sequence[str],
    *,
    force: bool,
    dry_run: bool,
) -> list[Uninstalled]:
    """Remove each skill for these hosts, or for all. A name that is unclear stops everything."""
    locks = [open_lock(places.home, workspace) for workspace in (*places.workspaces, None)]
    candidates = []
    for lock in (each for each in locks if scope in (None, each.scope)):
        able = [agent.host for agent in AGENTS if agent.project_folders or not lock.workspace]
        for destination in destinations(places, lock.scope, able, lock.workspace):
            if not hosts or set(hosts) & set(destination.hosts):
                candidates.append((destination, lock))
    chosen = []
    for name in dict.fromkeys(names):
        chosen += [(name, each) for each in _destinations_with(name, candidates, places)]
    index, results = InstalledIndex(places), []
    for name, destination in chosen:
        try:
            with nullcontext() if dry_run else writing(places):
                result, plan = _plan_uninstall(name, destination, hosts, index, force)
                if not dry_run:
                    commit(plan)
        except SkillOverlayError as problem:
            result = Uninstalled(name, destination.path / name, diagnostics=problem.diagnostics)
        results.append(result)
    return results


def _plan_wanted_installs(
    wanted: Sequence[Wanted], index: InstalledIndex, force: bool, is_rollback: bool
) -> Iterable[Install]:
    planned = {}
    for destination in dict.fromkeys(each.destination for each in wanted):
        releases = [each.release for each in wanted if each.destination == destination]
        planned[destination] = plan_in_turn(releases, destination, index, force, is_rollback)
    return (next(planned[each.destination]) for each in wanted)


def _commit_batch(
    batch: Sequence[tuple[Wanted, Install]], places: Places
) -> list[tuple[Wanted, Install]]:
    """Write the planned skills under one lock, and pair each wanted skill with its outcome."""
    with writing(places) if any(install.needs_writing for _, install in batch) else nullcontext():
        return [
            (each, commit_install(install, places, partial(_save_installed_version, each, places)))
            for each, install in batch
        ]


def _workspaces_to_trust(wanted: Sequence[Wanted], places: Places) -> Iterator[Path | None]:
    """Yield the workspaces that skills go into, and those whose own templates are installed."""
    for each in wanted:
        yield each.destination.workspace
        if each.release.is_checked and (path := each.release.path):
            yield from filter(places.runs_no_code, filter(path.is_relative_to, places.workspaces))


def _save_installed_version(wanted: Wanted, places: Places, install: Install) -> Iterator[Change]:
    """Yield the change that saves the version about to be replaced, for a later rollback."""
    old, receipt = wanted.old_entry, install.receipt
    if install.is_rollback or not (old and receipt) or old.is_same_version(wanted.entry):
        return
    finished = replace(receipt, unfinished={})
    files = {
        name: File(data, reader.permissions_of(install.skill.folder / name))
        for name, data in install.old_files.items()
        if finished.covers(name, data)
    }
    # After a pull, the lock may be ahead of what is installed.
    is_locked_version = receipt.variables or lock_digest(files) == old.digest
    if files and files.keys() == receipt.files.keys() and is_locked_version:
        yield PreviousVersions(wanted.lock.workspace, places).save_files(old, receipt, files)


def _plan_locks(done: Iterable[Wanted], places: Places, is_rollback: bool, is_update: bool) -> Plan:
    """Return the plan that enters these skills in their locks, and records what they replace."""
    done = [each for each in done if each.is_lockable]
    records, locks, removals, moved = [], [], [], set()
    for workspace, known in {each.lock.workspace: each.lock for each in done}.items():
        own = [each for each in done if each.lock.workspace == workspace]
        entries = [each.entry for each in own]
        if known.with_entries(entries) == known and not known.is_half_merged:
            continue
        # The lock is read again, since another run may have added to it.
        locks.append(open_lock(places.home, workspace).with_entries(entries).as_change())
        if not is_rollback:
            recorded, removed = PreviousVersions(workspace, places).record(own)
            records += recorded
            removals += removed
            if any(each.needs_writing for each in recorded):
                moved.add(workspace)
    # A rollback with no names undoes one run, and not what an earlier run did to another lock.
    for workspace in {*places.workspaces, None} - moved if moved else ():
        last = PreviousVersions(workspace, places).before_last_run()
        records.append(replace(last, entries=()).as_change())
    # Each of these sources was named by the user just now, or was allowed before.
    allowed = [] if is_rollback else allow_sources([(e.lock, e.entry) for e in done], places)
    return Plan.of(allowed, records, locks, [*removals, *remember_offered(done, places, is_update)])


def _destinations_with(
    name: str, candidates: Sequence[tuple[Destination, Lock]], places: Places
) -> list[Destination]:
    """Return the destinations, all of one lock, in which `install` put the named skill."""
    found = [
        each
        for each, lock in candidates
        if lock.find(name, each.host)
        or (Path(name).name == name != ".." and reader.is_file(each.path / name / INSTALL_RECORD))
    ]
    if len({each.workspace is None for each in found}) > 1:
        message = f"'{name}' is installed both in your home folder and in the workspace"
        hint = "Choose with --scope personal or --scope workspace."
        raise SkillOverlayError(error("skill.unknown", message, hint=hint))
    if found:
        return [each for each in found if each.workspace == found[0].workspace]
    installed = find_installed(places)
    if others := matching(name, installed):
        message = f"'{name}' was not removed, because this tool did not install it"
        hint = "Check --scope and --host, or remove the skill the way that it was installed."
        raise SkillOverlayError(error("install.taken", message, others[0].folder, hint=hint))
    hint = (
        f"{did_you_mean(name, [each.name for each in installed])}To list the skills, "
        "run 'skill-overlay status'."
    )
    raise SkillOverlayError(
        error("skill.unknown", f"no installed skill is called '{name}'", hint=hint)
    )


def _plan_uninstall(
    name: str, destination: Destination, hosts: Sequence[str], index: InstalledIndex, force: bool
) -> tuple[Uninstalled, Plan]:
    """Return the result to report, and the plan that removes the skill and its lock entry."""
    places, folder = index.places, destination.path / name
    lock = open_lock(places.home, destination.workspace)
    entry = lock.find(name, destination.host)
    sharing = [host for host in entry.hosts if host in destination.hosts] if entry else []
    if hosts and (others := [host for host in sharing if host not in hosts]):
        message = f"this skill was not removed, because it is also used by {', '.join(others)}"
        hint = "To remove the skill for those agents too, add --host for each of them."
        raise SkillOverlayError(error("install.taken", message, folder, hint=hint))
    plan, saved = Plan(), tuple[Path, ...]()
    # A link to another agent's copy is the user's own.
    if reader.lexists(folder / INSTALL_RECORD) and not reader.is_link(folder):
        skill = index.as_found(destination.skill_called(name, index))
        plan, saved = plan_removal(skill, places, force)
    paths = reader.everything_below(folder)
    kept = tuple(path for path in paths if not reader.is_dir(path) and path not in plan.outcome)
    if (rest := lock.without(name, destination.hosts)) != lock:
        plan = replace(plan, stages=(*plan.stages, (rest.as_change(),)))
    return Uninstalled(name, folder, kept, saved, plan.diagnostics), plan
