"""Move skills to other versions, and hold back those that would lose an edit or leave a pin."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    has_errors,
    warning,
)
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Release, read_receipt
from hatch_skill_overlay.installing.address import checked
from hatch_skill_overlay.installing.carry import Previous, commit_wanted, plan_wanted, release_of
from hatch_skill_overlay.installing.destination import skill_at
from hatch_skill_overlay.installing.forecast import Forecast, forecast_of, reasons_to_hold
from hatch_skill_overlay.installing.install import Action, Install
from hatch_skill_overlay.installing.lockfile import Lock, LockEntry
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.restore import (
    Locked,
    SourceAnswer,
    allowed_address,
    each_locked,
    exactly,
    look_up,
)
from hatch_skill_overlay.installing.source import Wanted, digest_of
from hatch_skill_overlay.pins.lint import Governed, PinState
from hatch_skill_overlay.pins.workspace import examine_workspace


class UpdateAction(StrEnum):
    INSTALLED = "installed"
    UPGRADED = "upgraded"
    UNCHANGED = "unchanged"
    OUTDATED = "outdated"
    HELD = "held"
    DROPPED = "dropped"
    REFUSED = "refused"


@dataclass(frozen=True)
class SkillUpdate:
    answer: SourceAnswer
    action: UpdateAction
    install: Install | None = None
    """What was done. For a skill that is held, and in a dry run, what would be."""
    forecast: Forecast = field(default_factory=Forecast)
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def new(self) -> LockEntry:
        return self.answer.wanted.entry if self.answer.wanted else self.answer.locked.entry

    @property
    def old(self) -> LockEntry:
        lock, entry, destination = self.answer.locked
        return lock.find(entry.name, destination.host) or entry


def compared(answer: SourceAnswer) -> SkillUpdate:
    """How the source's skill stands against the lock. Nothing that is installed is looked at."""
    if answer.problems:
        action = UpdateAction.REFUSED if has_errors(answer.problems) else UpdateAction.DROPPED
        return SkillUpdate(answer, action, diagnostics=answer.problems)
    found = SkillUpdate(answer, UpdateAction.UNCHANGED)
    is_same = (found.old.digest, found.old.version) == (found.new.digest, found.new.version)
    return found if is_same else replace(found, action=UpdateAction.OUTDATED)


def update_skills(
    answers: Sequence[SourceAnswer],
    places: Places,
    *,
    force: bool = False,
    dry_run: bool = False,
    is_rollback: bool = False,
    accepts: bool = False,
    agrees: Callable[[Install, Forecast], bool] = lambda *_: False,
) -> list[SkillUpdate]:
    """A real run acts on the same forecast that a dry run shows.

    `agrees` may ask the user about a version that would be held back.
    """

    def holds(install: Install, outlook: Forecast) -> Sequence[Diagnostic]:
        reasons = [] if force or is_rollback else list(reasons_to_hold(install, outlook, accepts))
        return () if not reasons or agrees(install, outlook) else reasons

    pins = [each for each in examine_workspace(places) if each.wrapper.pin and each.borrowed]
    # Going back is the way to a pin that an install has left.
    pins = [each for each in pins if not (is_rollback and each.state is PinState.STALE)]
    updates = list(map(compared, answers))
    wanted = {number: each.wanted for number, each in enumerate(answers) if each.wanted}
    planned = plan_wanted(list(wanted.values()), InstalledIndex(places), force, is_rollback)
    for number, install in zip(wanted, planned, strict=True):
        updates[number] = _foreseen(updates[number], install, places, pins, holds)
    going = [number for number in wanted if updates[number].action is not UpdateAction.HELD]
    installs = [own for number in going if (own := updates[number].install)]
    if not dry_run:
        installs = commit_wanted(
            [wanted[number] for number in going], installs, places, is_rollback
        )
    for number, install in zip(going, installs, strict=True):
        found = () if install.action is Action.REFUSED else updates[number].diagnostics
        updates[number] = replace(
            updates[number],
            action=UpdateAction(install.action),
            install=install,
            diagnostics=(*install.diagnostics, *found),
        )
    return updates


def _foreseen(
    found: SkillUpdate,
    install: Install,
    places: Places,
    pins: Sequence[Governed],
    holds: Callable[[Install, Forecast], Sequence[Diagnostic]],
) -> SkillUpdate:
    if (outlook := forecast_of(install)) is None:
        return replace(found, install=install)
    own = [each for each in pins if each.borrowed and each.borrowed.file == install.skill.file]
    reasons = list(_pinned(install, own)) or holds(install, outlook)
    action = UpdateAction.HELD if reasons else found.action
    news = places.without_ignored(_news(install, outlook))
    return SkillUpdate(found.answer, action, install, outlook, (*reasons, *news))


def _pinned(install: Install, pins: Sequence[Governed]) -> Iterator[Diagnostic]:
    name = install.release.name
    for pin in pins:
        message = f"'{name}' is held back, since this pins it"
        hint = f"To move on, install it from its source, then run '{pin.wrapper.command('wrap')}'."
        yield error("update.pinned", message, pin.wrapper.path, pin.wrapper.line, hint)


def _news(install: Install, outlook: Forecast) -> Iterator[Diagnostic]:
    if more := [*outlook.tools, *(f"needs {each}" for each in outlook.needs)]:
        message = f"the new version of '{install.release.name}' {'; '.join(more)}"
        hint = f"Read upstream's changes. 'update {install.release.name} --rollback' goes back."
        yield warning("update.widens", message, install.skill.file, hint=hint)


# PART: Choose the version that each locked skill is to move to: the newest, a named one, or the
# PART: last.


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
