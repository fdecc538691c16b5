"""Choose the version that each locked skill is to move to: the newest, a named one, or the last."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.destination import skill_at
from hatch_skill_overlay.installed.index import InstalledIndex
from hatch_skill_overlay.installing.outside import allowed_address
from hatch_skill_overlay.installing.previous import Previous, release_of
from hatch_skill_overlay.installing.restore import (
    Locked,
    SourceAnswer,
    each_locked,
    exactly,
    look_up,
)
from hatch_skill_overlay.installing.wanted import Wanted, digest_of
from hatch_skill_overlay.records.lockfile import Lock
from hatch_skill_overlay.records.receipt import read_receipt
from hatch_skill_overlay.sources.address import checked
from hatch_skill_overlay.sources.release import Release
from hatch_skill_overlay.sources.repositories import Repositories


def chosen(locks: Sequence[Lock], names: Sequence[str], places: Places) -> list[Locked]:
    """The entries with these names, or all."""
    known = {entry.name for lock in locks for entry in lock.entries}
    if unknown := [name for name in names if name not in known]:
        hint = "Install it once more from its source. After another installer, run 'apply'."
        raise SkillOverlayError(
            *(
                error("lock.unknown", f"no lock has '{n}'", hint=did_you_mean(n, known) + hint)
                for n in unknown
            )
        )
    return [
        each
        for lock in locks
        for each in each_locked(lock, lock.entries, places)
        if not names or each.entry.name in names
    ]


def newest(
    locked: Sequence[Locked],
    places: Places,
    repositories: Repositories,
    to: str | None = None,
    only_moved: bool = False,
) -> list[SourceAnswer]:
    """Each skill at the newest commit of its ref, or at `to`.

    With `only_moved`, a repository with no new commit is not read, and nothing is wanted of it.
    """
    if to is not None:
        _require_one_repository(locked)
    goals, answers = [], []
    for each in locked:
        try:
            goal = _at_newest(each, places, repositories, to)
        except SkillOverlayError as problem:
            answers.append(SourceAnswer(each, None, problem.diagnostics))
            continue
        if only_moved and each.entry.commit and goal.entry.commit == each.entry.commit:
            answers.append(SourceAnswer(each))
        else:
            goals.append(goal)
    return [*answers, *look_up(goals, places, repositories)]


def before(
    locked: Sequence[Locked], is_named: bool, places: Places, repositories: Repositories
) -> list[SourceAnswer]:
    """Each named skill as it was before it last changed; with none, what the last run moved."""
    answers = list(_before(locked, is_named, places, repositories))
    if not answers:
        hint = "A version is kept from the first upgrade on. 'update --to REF' takes any commit."
        raise SkillOverlayError(error("update.no-previous", "nothing to roll back", hint=hint))
    return answers


def _before(
    locked: Sequence[Locked], is_named: bool, places: Places, repositories: Repositories
) -> Iterator[SourceAnswer]:
    index = InstalledIndex(places)
    stores = {each.lock.file: Previous(each.lock.workspace, places) for each in locked}
    earlier = {file: s.versions if is_named else s.last_run for file, s in stores.items()}
    for lock, entry, destination in locked:
        if old := earlier[lock.file].find(entry.name, destination.host):
            goal = Locked(lock, replace(old, hosts=entry.hosts, line=None), destination)
            if release := stores[lock.file].files_of(old):
                [ready] = destination.prepare([release])
                yield SourceAnswer(goal, Wanted(ready, destination, lock, goal.entry))
            elif old.digest == entry.digest and (release := _installed(goal, index)):
                yield SourceAnswer(goal, Wanted(release, destination, lock, goal.entry))
            else:
                yield from exactly([goal], places, repositories)


def _installed(locked: Locked, index: InstalledIndex) -> Release | None:
    """The skill as it is installed, for an entry of which only the commit or version goes back."""
    skill = index.as_found(skill_at(locked.destination, locked.entry.name, index))
    if (receipt := read_receipt(skill.folder)) is None:
        return None
    plan = plan_skill(skill, index.places, named=receipt.files)
    release = release_of(skill.folder, receipt, {f.live.name: f.live.upstream for f in plan.files})
    if release is None or not (
        release.variables or digest_of(release.files) == locked.entry.digest
    ):
        return None
    return replace(release, version=locked.entry.version or release.version, is_prepared=True)


def _at_newest(
    locked: Locked, places: Places, repositories: Repositories, to: str | None
) -> Locked:
    entry = locked.entry
    if not entry.commit:
        return locked
    ref = entry.ref if to is None else "" if to == "HEAD" else to
    address = checked(replace(allowed_address(entry, locked.lock, places), ref=ref))
    commit = repositories.newest(address, entry.commit if to is None else "")
    return locked._replace(entry=replace(entry, ref=ref, commit=commit))


def _require_one_repository(locked: Sequence[Locked]) -> None:
    sources = {each.entry.source for each in locked}
    if len(sources) > 1 or not all(each.entry.commit for each in locked):
        message = f"--to needs skills of one git repository, not of {', '.join(sorted(sources))}"
        hint = "Name the skills to move. A package or a folder has only the version that is there."
        raise SkillOverlayError(error("git.ref", message, hint=hint))
