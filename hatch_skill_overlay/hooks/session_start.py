"""What happens when an agent starts: apply what is safe to apply unasked, and sum up the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors
from hatch_skill_overlay.disk.reads import Reads
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.hooks.healing import SkillOutcome, heal_skills
from hatch_skill_overlay.hooks.memory import Handover, Loaded
from hatch_skill_overlay.hooks.session import Session
from hatch_skill_overlay.installed.arrival import Arrivals
from hatch_skill_overlay.installed.commit import recover, trust
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.prefixes import follow_prefixes
from hatch_skill_overlay.installing.outdated import outdated_packages
from hatch_skill_overlay.overlay.following import found_nowhere
from hatch_skill_overlay.pins.workspace import examine_workspace

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.lint import Governed

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/-]{0,47}")
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class StartResult:
    has_changed: bool
    notice: str
    """One line for the user; empty when all is well."""
    is_settled: bool
    """Whether the next run would end the same, if no file that this one read changes."""
    handovers: Mapping[str, Handover] | None = None
    """For each name that invokes a skill of yours in Claude Code, if they will be asked for."""
    unhealed: Mapping[str, Loaded] = field(default_factory=dict)
    """What the skills that needed healing were, by path."""


def apply_at_start(here: Path) -> StartResult:
    with Reads() as reads:
        session = Session(here)
    trust([], session.places)  # This binds trust of format 1 to its repositories.
    installed = recover(session.safe, session.places)
    if followed := list(follow_prefixes(installed, session.safe)):
        installed = find_installed(session.places)
    arrivals = Arrivals(installed, session.safe)
    outcomes = dict(zip(installed, heal_skills(here, session, reads, arrivals), strict=True))
    searches = (each for outcome in outcomes.values() for each in outcome.searches)
    orphans = session.safe.without_ignored(arrivals.orphans())
    governed = examine_workspace(session.places)
    parts = [
        *_error_summary(outcomes),
        *_lost_summary(session.safe.without_ignored(found_nowhere(searches))),
        *_orphan_summary(orphans, arrivals),
        *_untrusted_summary(sum(each.waits_for_trust for each in outcomes.values())),
        *_drift_summary(governed),
        *_outdated_summary(session.places),
    ]
    is_settled = not followed and all(each.is_settled for each in outcomes.values())
    is_settled &= not any(not each.borrowed and has_errors(each.diagnostics) for each in governed)
    handovers = None
    if is_settled and any(skill.is_hooked for skill in installed):
        called = session.called_by_claude(installed, arrivals.readers)
        handovers = {name: each for name, s in called.items() if (each := outcomes[s].handover)}
    return StartResult(
        bool(followed) or any(each.was_written for each in outcomes.values()),
        f"skill-overlay: {'; '.join(parts)}." if parts else "",
        is_settled,
        handovers,
        {str(skill.file): each.unhealed for skill, each in outcomes.items() if each.unhealed},
    )


def _error_summary(outcomes: Mapping[InstalledSkill, SkillOutcome]) -> Iterator[str]:
    by_command: dict[str, dict[str, list[str]]] = {}
    for skill, outcome in outcomes.items():
        for command, trouble in outcome.troubles:
            by_command.setdefault(command, {}).setdefault(trouble, []).append(skill.name)
    for command, names in by_command.items():
        listed = "; ".join(f"{trouble} {_listed(own)}" for trouble, own in names.items())
        first, *others = {name for own in names.values() for name in own}
        name = first if not others and _PLAIN_NAME.fullmatch(first) else "NAME"
        yield f"{listed} (see 'skill-overlay {command.replace('NAME', name)}')"


def _lost_summary(lost: Sequence[Diagnostic]) -> Iterator[str]:
    if lost:
        yield f"lost anchors in {FOR_ALL} (see 'skill-overlay status')"


def _orphan_summary(orphans: Sequence[Diagnostic], arrivals: Arrivals) -> Iterator[str]:
    if names := [each.path.parent.name for each in orphans if each.path]:
        meant = arrivals.likely_name(names[0]) if len(names) == 1 else None
        guess = f"did you mean {_listed([meant])}?" if meant else "see 'skill-overlay status'"
        yield f"no skill takes the overlay for {_listed(names)} ({guess})"


def _untrusted_summary(number: int) -> Iterator[str]:
    if number:
        yield (
            f"this workspace has changes for {count(number, 'skill')} "
            "(if you trust it, run 'skill-overlay apply' here once)"
        )


def _drift_summary(governed: Sequence[Governed]) -> Iterator[str]:
    stale = "runx.overlay.digest.stale"
    drifted = [each for each in governed if any(d.id == stale for d in each.diagnostics)]
    unread = [each for each in governed if not each.borrowed and has_errors(each.diagnostics)]
    for what, found in (("drift from the pin in", drifted), ("could not check", unread)):
        if found:
            names = _listed([each.wrapper.name for each in found])
            yield f"{what} {names} (see 'skill-overlay check')"


def _outdated_summary(places: Places) -> Iterator[str]:
    if names := [each.name for each in outdated_packages(places) if each.name]:
        yield f"the Python package has changed for {_listed(names)} (run 'skill-overlay update')"


def _listed(names: Sequence[str]) -> str:
    """A few of the names, and the number of the rest.

    A name is the only text from a repository in the line, and then only if it is one word.
    """
    distinct = list(dict.fromkeys(names))
    shown = list(filter(_PLAIN_NAME.fullmatch, distinct))[:_NAMES_SHOWN]
    if not shown:
        return count(len(distinct), "skill")
    others = len(distinct) - len(shown)
    return ", ".join(shown) + (f" and {others} more" if others else "")
