"""Plan the install or removal of one skill's files.

A skill is planned as `apply` plans it, but with the release as its upstream. Only files that the
folder's receipt proves to be ours are replaced, and nothing is written through a link.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import filterfalse
from pathlib import Path

from hatch_skill_overlay.context.trust import trusted_paths
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    diagnostics_of,
    error,
    has_errors,
    unique,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import Reads
from hatch_skill_overlay.disk.commit import Change, Plan, is_stage_unchanged
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX, folders_above, link_between, path_key
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.names import SKILL_FILE, WRAPPER_FILE, is_skill_file
from hatch_skill_overlay.installed.advice import with_advice
from hatch_skill_overlay.installed.commit import commit_skill, writing
from hatch_skill_overlay.installed.copies import names_ever_added
from hatch_skill_overlay.installed.decide import Wish, decide, keep_copy_of
from hatch_skill_overlay.installed.discover import Expected, find_installed
from hatch_skill_overlay.installed.evidence import Judge, LiveFile
from hatch_skill_overlay.installed.installers import (
    INSTALL_RECORD,
    installed_from,
    record_from,
    record_in,
    record_paths,
)
from hatch_skill_overlay.installed.ledger import UNINSTALLED, Event, LedgerEntry
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.observe import Observed, observe
from hatch_skill_overlay.installed.overlays import find_overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import AgentViews
from hatch_skill_overlay.installed.release import (
    Receipt,
    Release,
    check_name,
    read_receipt,
    receipt_for,
)
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.stages import Incoming
from hatch_skill_overlay.installed.store import open_record
from hatch_skill_overlay.installed.untouched import UntouchedSkills
from hatch_skill_overlay.installing.destination import Destination
from hatch_skill_overlay.installing.forecast import Forecast


class _TakenError(SkillOverlayError):
    """Somebody else's skill, file or link stands where the skill would go."""


class Action(StrEnum):
    """What a command did with a skill, or would do."""

    INSTALLED = "installed"
    UPGRADED = "upgraded"
    REPAIRED = "repaired"
    UNCHANGED = "unchanged"
    OUTDATED = "outdated"
    HELD = "held"
    DROPPED = "dropped"
    REFUSED = "refused"


@dataclass(frozen=True)
class Install:
    """The install of one skill, either planned or done."""

    release: Release
    skill: InstalledSkill
    action: Action = Action.INSTALLED
    receipt: Receipt | None = None
    """The record of the version that was installed before."""
    plan: SkillPlan | None = None
    """The skill as it is after the install, with the user's layers. `None` if it is refused."""
    forecast: Forecast = field(default_factory=Forecast)
    remarks: tuple[Diagnostic, ...] = ()
    force: bool = False
    is_rollback: bool = False
    is_taken: bool = False
    """Whether the skill is refused because something that we did not write stands in its way."""

    @property
    def needs_writing(self) -> bool:
        return self.action in (Action.INSTALLED, Action.UPGRADED, Action.REPAIRED)

    @property
    def goes_ahead(self) -> bool:
        """Whether the skill is neither refused, dropped nor held."""
        return self.plan is not None and self.action is not Action.HELD

    @property
    def dropped_files(self) -> list[str]:
        """The installed version's files that the release lacks."""
        old = self.receipt.names if self.receipt else []
        return [name for name in old if name not in self.release.files]

    @property
    def old_files(self) -> dict[str, bytes]:
        """The installed version's files, without the user's changes."""
        if not (self.plan and self.receipt):
            return {}
        replaced = self.plan.replaced.items()
        return {name: live.upstream for name, live in replaced if name in self.receipt.files}

    @property
    def saved(self) -> tuple[Path, ...]:
        """The copies of the files that `--force` replaces."""
        return self.plan.saved if self.plan else ()

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        planned = self.plan.diagnostics if self.plan and self.action is not Action.HELD else ()
        return unique([*self.release.diagnostics, *planned, *self.remarks])

    def with_remarks(self, *found: Diagnostic) -> Install:
        return replace(self, remarks=(*self.remarks, *found))

    def refused(self, *reasons: Diagnostic) -> Install:
        """Return a copy that is marked as refused for these reasons, and has no plan."""
        return replace(self.with_remarks(*reasons), action=Action.REFUSED, plan=None)


def plan_installs(
    releases: Sequence[Release], destination: Destination, index: InstalledIndex
) -> list[Install]:
    """Plan the files of each prepared release, with the user's layers. This writes nothing."""
    return list(plan_in_turn(releases, destination, index))


def plan_in_turn(
    releases: Sequence[Release],
    destination: Destination,
    index: InstalledIndex,
    force: bool = False,
    is_rollback: bool = False,
) -> Iterator[Install]:
    """Find the installed skills now, but plan each release only when its turn comes.

    A plan holds a skill's files several times over, until it is carried out.
    """
    places, installs, expected = index.places, [], {}
    for release in releases:
        name = release.name
        if errors := list(check_name(name, release.path)):
            name, release = "unnamed", release.with_diagnostics(errors)
        skill = destination.skill_called(name, index)
        installs.append(Install(release, skill, force=force, is_rollback=is_rollback))
        if release.files and not has_errors(release.diagnostics):
            record = record_from(vars(receipt_for(release)))
            expected[skill.file] = Expected(release.files[SKILL_FILE].data, record)
    skills = find_installed(places, expected=expected)
    by_file = {skill.file: skill for skill in skills}
    readers = AgentViews(skills, places, {file: each.main for file, each in expected.items()})
    untouched = UntouchedSkills(places, f"install {destination.path}")

    def plan(install: Install) -> Install:
        skill = by_file.get(install.skill.file, install.skill)
        # Warn both of a new skill that another hides, and of a skill that the new one hides.
        hidden = [d for each in readers.namesakes_of(skill) for d in readers.hidden(each)]
        done = _plan_unless_untouched(replace(install, skill=skill), places, untouched)
        if install is installs[-1]:
            untouched.save()
        links = done.release.check_links() if done.needs_writing else ()
        found = without_ignored_warnings([*links, *done.release.diagnostics, *hidden], places)
        return replace(done, release=replace(done.release, diagnostics=found))

    return map(plan, installs)


def try_install(release: Release, destination: Destination, index: InstalledIndex) -> Install:
    """Return what installing this release would do, without looking at any other skill."""
    skill = index.as_found(destination.skill_called(release.name, index))
    return _plan_or_refuse(Install(release, skill), index.places)


def commit_install(
    install: Install, places: Places, backup: Callable[[Install], Iterable[Change]] = lambda _: ()
) -> Install:
    """Write a planned install. `backup` gives the changes to make before the old files go."""
    # Read without the lock, another run's half-done work may have looked like a reason to refuse.
    is_worth_retrying = (
        install.action is Action.REFUSED
        and not has_errors(install.release.diagnostics)
        and reader.exists(install.skill.folder / INSTALL_RECORD)
    )
    has_work = install.plan and install.plan.changes.has_work
    if install.action is Action.HELD or not (has_work or is_worth_retrying):
        return install
    try:
        with writing(places):
            if not _is_plan_current(install):
                install = _plan_or_refuse(install, places)
            if (plan := install.plan) is None:
                return install
            if install.needs_writing:
                stages = (tuple(backup(install)), *plan.changes.stages)
                plan = replace(plan, changes=replace(plan.changes, stages=stages))
            return replace(install, plan=replace(commit_skill(plan, places), replaced={}))
    except SkillOverlayError as problem:
        return install.refused(*problem.diagnostics)


def plan_removal(
    skill: InstalledSkill, places: Places, force: bool
) -> tuple[Plan, tuple[Path, ...]]:
    """Return the plan that removes the files we wrote, and the copies that `force` saves.

    The receipt goes last, so that after a kill the remaining files are still known to be ours.
    """
    # A removal meets the same obstacles as the install of a release with no files.
    empty = Install(Release(skill.name, {}, None, ""), skill, receipt=_require_ours(skill.folder))
    _require_free_paths(empty)
    overlays = find_overlays(skill, places)
    observed = observe(skill, places, open_record(skill), overlays, empty.dropped_files)
    # A file that the user has added just stays.
    ours = {*empty.dropped_files, *names_ever_added(observed.record)}
    observed = replace(observed, files={n: f for n, f in observed.files.items() if n in ours})
    lives = Judge(observed).files
    # Deciding puts the user's changes by hand into the record, so they return with the skill.
    plan = decide(observed, Wish()) if SKILL_FILE in observed.files else SkillPlan(skill)
    record = (plan.record or observed.record).copy()
    to_save = _files_to_save(replace(empty, force=force), lives)
    saved = tuple(keep_copy_of(live, "'uninstall --force' removed it", record) for live in to_save)
    if not record.ledger.was_uninstalled:
        record.add(LedgerEntry(Event.SAVED, what=UNINSTALLED))
    added = {name for name, live in lives.items() if live.source is None} | set(plan.added.names)
    gone = (
        [skill.folder / name for name in sorted({*added, *empty.dropped_files} - {SKILL_FILE})],
        [skill.folder / SKILL_FILE],
        [] if plan.offered else [observed.seen_file],
        [skill.folder / INSTALL_RECORD],
    )
    stages = ([Change.to(path, None) for path in paths] for paths in gone)
    adopted = (each for each in plan.changes.changes if each.path in plan.adopted_into)
    removal = Plan.of([*adopted, *record.changes()], *stages, folder=skill.folder.parent)
    notes = tuple(each for each in plan.diagnostics if each in plan.adoption_notes)
    return replace(removal, diagnostics=notes), saved


def without_ignored_warnings(found: Sequence[Diagnostic], places: Places) -> tuple[Diagnostic, ...]:
    """Apply the `ignore` setting, which never hides the reason why a skill was not installed."""
    shown = set(places.without_ignored(found))
    return unique(each for each in found if each.is_error or each in shown)


def link_error(path: Path) -> Diagnostic:
    """Return the error for a link that stands where we would write."""
    message = "this path is a link, so writing to it would change a file somewhere else"
    hint = "Replace the link with a copy of what it points to, and try again."
    return error("install.taken", message, path, hint=hint)


def _plan_unless_untouched(install: Install, places: Places, untouched: UntouchedSkills) -> Install:
    """Plan the install, unless the skill had this very version last time, and is untouched."""
    release, skill = install.release, install.skill
    record = record_in(skill.folder)
    if has_errors(release.diagnostics) or not (record and record.mark == skill.mark):
        return _plan_or_refuse(install, places)
    inputs = release.path, [file.is_executable for file in release.files.values()]
    if known := untouched.recall(skill, inputs):
        return replace(install, action=Action.UNCHANGED, receipt=receipt_for(release), plan=known)
    with Reads() as reads:
        install = _plan_or_refuse(install, places)
    if install.action is Action.UNCHANGED and install.plan and not install.remarks:
        untouched.remember(skill, install.plan, reads, inputs)
    return install


def _plan_or_refuse(install: Install, places: Places) -> Install:
    """Plan the install anew. If that fails, return it marked as refused, and do not raise."""
    install = replace(install, remarks=(), is_taken=False)
    if has_errors(install.release.diagnostics):
        return install.refused()
    if not install.release.files:
        return replace(install, action=Action.DROPPED)
    try:
        install = install.with_remarks(*_check_limits_stay(install))
        install = replace(install, receipt=_require_ours(install.skill.folder))
        return _plan(install, places)
    except (SkillOverlayError, OSError) as problem:
        refused = install.refused(*diagnostics_of(problem, "use"))
        return replace(refused, is_taken=isinstance(problem, _TakenError))


def _plan(install: Install, places: Places) -> Install:
    """Plan the install with the user's layers, and raise if anything stands in its way."""
    release, skill, receipt = install.release, install.skill, install.receipt
    if release.path and real_path(release.path) == skill.file:
        # The user's edits would become upstream, and no `revert` could take them out again.
        message = "a skill cannot be installed from its own installed folder"
        hint = "Give the repository or folder that the skill came from."
        raise SkillOverlayError(error("install.source", message, release.path, hint=hint))
    _require_free_paths(install)
    if skill.workspace:
        trusted_paths(places.home)  # A list that we cannot add to must stop us before a write.
    record, overlays = open_record(skill), find_overlays(skill, places)
    if record.ledger.was_uninstalled:
        record.add(LedgerEntry(Event.SAVED, version=release.version or "", what="installed again"))
    # The installed files are judged by the installed receipt, and not by the coming one.
    present = replace(skill, mark=record_from(vars(receipt)).mark if receipt else "")
    observed = observe(present, places, record, overlays, [*release.files, *install.dropped_files])
    to_save = _files_to_save(install, Judge(observed).files)
    saved = tuple(keep_copy_of(live, "'install --force' replaced it", record) for live in to_save)
    action, incoming = _action_for(install, observed, replaces_files=bool(to_save)), None
    if action is not Action.UNCHANGED:
        incoming = Incoming(release, skill.mark, tuple(install.dropped_files), install.is_rollback)
    wish = Wish(incoming=incoming, forced=[live.name for live in to_save])
    plan = with_advice(decide(observed, wish), observed, incoming)
    if plan.is_blocked and incoming:
        # The new files would be left without the user's layers.
        raise SkillOverlayError(*(each for each in plan.diagnostics if each.is_error))
    return replace(install, action=action, plan=replace(plan, saved=saved))


def _is_plan_current(install: Install) -> bool:
    """Return whether no other run has touched the skill since it was planned."""
    stages = install.plan.changes.stages if install.plan else ()
    is_store_current = bool(stages) and is_stage_unchanged(stages[0])
    return is_store_current and read_receipt(install.skill.folder) == install.receipt


def _action_for(install: Install, observed: Observed, replaces_files: bool) -> Action:
    """Return what the install does, judged by the folder's receipt, its files and their modes."""
    release, receipt = install.release, install.receipt
    if not (receipt and receipt.files):
        return Action.INSTALLED
    # The same files by another way, such as a skill's folder for its parent, are no upgrade.
    if replace(receipt, source=release.source, unfinished={}) != receipt_for(release):
        return Action.UPGRADED
    if replaces_files or receipt.unfinished or release.files.keys() - observed.files.keys():
        return Action.REPAIRED
    has_modes = os.name == "nt" or all(
        bool(observed.files[name].mode & 0o100) == file.is_executable
        for name, file in release.files.items()
    )
    return Action.UNCHANGED if has_modes else Action.UPGRADED


def _check_limits_stay(install: Install) -> Iterator[Diagnostic]:
    """Raise if a plain copy would replace one that an `X.yaml` limits; with `force`, warn."""
    folder = install.skill.folder
    if install.release.source.endswith(f"/{WRAPPER_FILE}") or not (name := installed_from(folder)):
        return
    message = f"a copy from this source lacks the restrictions that you set on {name}"
    hint = "To keep them, install the X.yaml that 'wrap' wrote. To drop them, add --force."
    found = error("wrap.limits-dropped", message, folder, hint=hint)
    if not install.force:
        raise SkillOverlayError(found)
    yield replace(found, severity="warning", hint="To get them back, install its X.yaml.")


def _require_ours(folder: Path) -> Receipt | None:
    """Return the folder's receipt, if any. Raise for a link, or a skill that we did not install.

    A folder with no skill in it is free, such as one that holds only an overlay.
    """
    if link_target(folder):
        raise _TakenError(link_error(folder))
    receipt = read_receipt(folder)
    has_skill = reader.is_dir(folder) and any(map(is_skill_file, reader.names_in(folder)))
    other_records = (path for path in record_paths(folder) if path.name != INSTALL_RECORD)
    if has_skill and (receipt is None or any(map(reader.exists, other_records))):
        message = "this skill was not replaced, because this tool did not install it"
        hint = "Move this folder away, or install under another name with --as NAME."
        raise _TakenError(error("install.taken", message, folder, hint=hint))
    return receipt


def _require_free_paths(install: Install) -> None:
    """Raise for each link or foreign path in the way. Not even `--force` removes those."""
    folder, dropped, found = install.skill.folder, set(install.dropped_files), []
    names = (*install.release.files, *sorted(dropped), INSTALL_RECORD)
    for name in names if reader.lexists(folder) else ():
        path = folder / name
        if link := link_between(folder, path) or (path if link_target(path) else None):
            found.append(link_error(link))
        elif name not in dropped and (other := _path_of_wrong_kind(folder, name, dropped)):
            message = f"this path is not part of the skill, and blocks the skill's file {name}"
            found.append(error("install.taken", message, other, hint="Move it away."))
    if found:
        raise _TakenError(*unique(found))


def _path_of_wrong_kind(folder: Path, name: str, dropped: Collection[str]) -> Path | None:
    """Return a file where `name` needs a folder, or the reverse, unless the install drops it."""
    for above in ("", *folders_above(name)):
        if reader.exists(folder / above) and not reader.is_dir(folder / above):
            return None if above in dropped else folder / above
    path = folder / name
    if reader.is_dir(path):
        files = filterfalse(reader.is_dir, reader.everything_below(path))
        names = (f.relative_to(folder).as_posix() for f in files if f.suffix != TEMPORARY_SUFFIX)
        is_ours = all(each in dropped for each in names)
        return None if is_ours and any(name in folders_above(each) for each in dropped) else path
    return path if reader.exists(path) and not reader.is_file(path) else None


def _files_to_save(install: Install, lives: Mapping[str, LiveFile]) -> list[LiveFile]:
    """Return the changed or foreign files that `--force` backs up. Without it, raise for them."""
    receipt, files = install.receipt or Receipt("", ""), install.release.files
    old_spellings = {path_key(name): name for name in install.dropped_files}
    found = []
    for name in (*files, *install.dropped_files):
        # A file that an overlay added has its own copy, and gives way to upstream's.
        if (live := lives.get(name)) is None or live.source is None:
            continue
        spellings = (name, old_spellings.get(path_key(name), name))
        contents = (live.data,) if live.is_hand_edited else (live.data, live.upstream)
        is_ours = any(receipt.covers(each, data) for each in spellings for data in contents)
        if not is_ours and (name in receipt.names or live.data != files[name].data):
            found.append(live)
    if found and not install.force:
        raise _TakenError(*(_in_the_way_error(f.name, install.skill, receipt) for f in found))
    return found


def _in_the_way_error(name: str, skill: InstalledSkill, receipt: Receipt) -> Diagnostic:
    """Return the error for a hand-edited or foreign file that the install would replace."""
    path, force = skill.folder / name, "add --force to replace the file and keep a copy."
    if name not in receipt.names:
        message = "this file was added by hand, and the new version has a file of the same name"
        return error("install.taken", message, path, hint=f"Move your file away, or {force}")
    command = f"skill-overlay edit {shlex.quote(skill.name_to_type)} --capture"
    message = "the skill was not replaced, because this file was changed by hand"
    return error(
        "install.edited", message, path, hint=f"Record the change with '{command}', or {force}"
    )
