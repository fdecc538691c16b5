"""Move skills to other versions, and hold back those that would lose an edit or leave a pin."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, error, has_errors, warning
from hatch_skill_overlay.installed.index import InstalledIndex
from hatch_skill_overlay.installed.install_plan import Action, Install
from hatch_skill_overlay.installing.carry import commit_wanted, plan_wanted
from hatch_skill_overlay.installing.forecast import Forecast, forecast_of
from hatch_skill_overlay.installing.holding import reasons_to_hold
from hatch_skill_overlay.installing.restore import SourceAnswer
from hatch_skill_overlay.pins.lint import Governed, PinState
from hatch_skill_overlay.pins.workspace import examine_workspace
from hatch_skill_overlay.records.lockfile import LockEntry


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
