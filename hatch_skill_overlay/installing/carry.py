"""Install what is wanted: keep the version before, write the skills, and then their locks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, has_errors, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.plan import Plan
from hatch_skill_overlay.installing.outside import remember_sources
from hatch_skill_overlay.installing.previous import Previous, upstream_of
from hatch_skill_overlay.installing.wanted import Wanted, digest_of
from hatch_skill_overlay.records.lockfile import Lock, lock_of
from hatch_skill_overlay.records.receipt import read_receipt
from hatch_skill_overlay.sources.release import receipt_for
from hatch_skill_overlay.targets.agent.destination import skill_at
from hatch_skill_overlay.targets.agent.index import InstalledIndex
from hatch_skill_overlay.targets.agent.install import install_skills
from hatch_skill_overlay.targets.agent.install_plan import Action, Install
from hatch_skill_overlay.targets.agent.plan import plan_skill
from hatch_skill_overlay.targets.agent.recovery import trust, writing
from hatch_skill_overlay.targets.agent.skill_plan import SkillPlan


def carry_in(
    wanted: Sequence[Wanted],
    places: Places,
    *,
    force: bool = False,
    dry_run: bool = False,
    is_rollback: bool = False,
    index: InstalledIndex | None = None,
) -> list[Install]:
    """What became of each, in their order. The lock follows only those that were not refused.

    A rollback keeps no version before, so that to run it again changes nothing.
    """
    index = index or InstalledIndex(places)
    wanted = [each if _is_lockable(each) else _with_unlocked_warning(each) for each in wanted]
    if not is_rollback:
        _require_readable_notes(wanted, places)
    for each in () if dry_run or is_rollback else wanted:
        _keep_version_before(each, index)
    said = () if dry_run else trust(_concerned_workspaces(wanted, places), places)
    installs: list[Install] = []
    for destination, own in groupby(wanted, lambda each: each.destination):
        releases = [each.release for each in own]
        installs += install_skills(
            releases, destination, places, force=force, dry_run=dry_run, index=index
        )
    pairs = zip(wanted, installs, strict=True)
    done = [each for each, install in pairs if install.action is not Action.REFUSED]
    if not (dry_run or is_rollback):
        _remember_sources(done, places)
    if not dry_run:
        _write_locks(filter(_is_lockable, done), places, is_rollback)
    return [
        replace(each, diagnostics=(*each.diagnostics, *said)) for each in installs[:1]
    ] + installs[1:]


def _concerned_workspaces(wanted: Sequence[Wanted], places: Places) -> Iterator[Path | None]:
    """The workspaces that skills go into, and those whose own skills are installed."""
    for each in (each for each in wanted if not has_errors(each.release.diagnostics)):
        yield each.destination.workspace
        if each.release.is_checked and (path := each.release.path):
            yield from filter(path.is_relative_to, places.workspaces)


def _remember_sources(done: Sequence[Wanted], places: Places) -> None:
    """Each of these sources was named by the user just now, or was allowed before."""
    entries = [(each.entry, each.lock) for each in done if _is_lockable(each)]
    if remember_sources(entries, places):
        with writing(places):
            commit(Plan.of(remember_sources(entries, places)))


def _require_readable_notes(wanted: Sequence[Wanted], places: Places) -> None:
    """Raise now for what would stop `_write_locks`, and leave skills ahead of their lock."""
    for workspace in {each.lock.workspace for each in wanted if each.old != each.entry}:
        Previous(workspace, places).after(())


def _write_locks(done: Iterable[Wanted], places: Places, is_rollback: bool) -> None:
    by_lock: dict[object, list[Wanted]] = {}
    for each in done:
        by_lock.setdefault(each.lock.file, []).append(each)
    moved = []
    for own in by_lock.values():
        if _differs(own[0].lock, own):
            with writing(places):
                # Another run may have added to it meanwhile.
                lock = lock_of(places.home, own[0].lock.workspace)
                notes, tidying = (
                    ([], []) if is_rollback else Previous(lock.workspace, places).after(own)
                )
                change = lock.with_entries(each.entry for each in own).change()
                commit(Plan.of(notes, [change], tidying))
            moved += [lock.workspace] if any(each.needs_writing for each in notes) else []
    if moved:
        # A rollback with no names undoes one run, and not what an earlier one did to another lock.
        others = (
            Previous(w, places).last_run for w in (*places.workspaces, None) if w not in moved
        )
        with writing(places):
            commit(Plan.of(replace(each, entries=()).change() for each in others))


def installed_plan(wanted: Wanted, index: InstalledIndex) -> SkillPlan | None:
    """The plan of the skill that is there, if it is ours and the wanted one has other files."""
    if has_errors(wanted.release.diagnostics) or not reader.is_dir(wanted.folder):
        return None
    skill = index.as_found(skill_at(wanted.destination, wanted.entry.name, index))
    try:
        receipt = read_receipt(skill.folder)
    except SkillOverlayError:  # The install reports it.
        return None
    if receipt is None or receipt.files == receipt_for(wanted.release).files:
        return None
    return plan_skill(skill, index.places)


def _keep_version_before(wanted: Wanted, index: InstalledIndex) -> None:
    old, places = wanted.old, index.places
    if not old or old.digest == wanted.entry.digest or not (plan := installed_plan(wanted, index)):
        return
    release = upstream_of(plan)
    # After a pull, the lock may be ahead of what is installed.
    if release and (release.variables or digest_of(release.files) == old.digest):
        with writing(places):
            commit(Plan.of([Previous(wanted.lock.workspace, places).keep_files(old, release)]))


def _differs(lock: Lock, wanted: Sequence[Wanted]) -> bool:
    return lock.is_half_merged or lock.with_entries(each.entry for each in wanted) != lock


def _is_lockable(wanted: Wanted) -> bool:
    entry = wanted.entry
    return bool(entry.source) and f"{entry.source}{entry.path}{entry.name}".isprintable()


def _with_unlocked_warning(wanted: Wanted) -> Wanted:
    message = "a lock cannot hold this source's path, so 'update' will not know the skill"
    hint = "Move the source to a plainly named folder on the workspace's drive."
    return wanted.remarked(warning("lock.left-out", message, wanted.release.path, hint=hint))
