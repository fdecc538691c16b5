"""Remove the files that `install` wrote, and the skill's entry in the lock. All else stays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.agents import AGENTS
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Plan, commit
from hatch_skill_overlay.installed.commit import writing
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.installers import INSTALL_RECORD
from hatch_skill_overlay.installed.names import InstalledIndex, matching
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.destination import Destination, destinations, skill_at
from hatch_skill_overlay.installing.install import plan_removal
from hatch_skill_overlay.installing.lockfile import lock_of, locks_in_sight
from hatch_skill_overlay.overlay.layers import Layer


@dataclass(frozen=True)
class Uninstalled:
    name: str
    destination: Destination
    kept: tuple[Path, ...] = ()
    """The files in its folder that are not ours."""
    saved: tuple[Path, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    """With errors if it was refused."""

    @property
    def folder(self) -> Path:
        return self.destination.path / self.name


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
    everywhere = list(_destinations(places, scope, hosts))
    chosen = [
        Uninstalled(n, each)
        for n in dict.fromkeys(names)
        for each in _holding(n, everywhere, places)
    ]
    index, results = InstalledIndex(places), []
    for each in chosen:
        try:
            _require_all_sharers(each, hosts, places)
            if dry_run:
                results.append(_planned(each, index, force)[0])
                continue
            with writing(places):
                result, plan = _planned(each, index, force)
                commit(plan)
                results.append(result)
        except SkillOverlayError as problem:
            results.append(replace(each, diagnostics=problem.diagnostics))
    return results


def _require_all_sharers(found: Uninstalled, hosts: Sequence[str], places: Places) -> None:
    destination = found.destination
    entry = lock_of(places.home, destination.workspace).find(found.name, destination.host)
    sharers = [host for host in entry.hosts if host in destination.hosts] if entry else []
    if hosts and (others := [host for host in sharers if host not in hosts]):
        message = f"this folder is also the copy of {', '.join(others)}"
        hint = "To remove it, name each of these hosts too."
        raise SkillOverlayError(error("install.taken", message, found.folder, hint=hint))


def _planned(found: Uninstalled, index: InstalledIndex, force: bool) -> tuple[Uninstalled, Plan]:
    places, destination = index.places, found.destination
    plan, saved = Plan(), tuple[Path, ...]()
    # A link to another agent's copy is the user's own.
    if reader.lexists(found.folder / INSTALL_RECORD) and not reader.is_link(found.folder):
        skill = index.as_found(skill_at(destination, found.name, index))
        plan, saved = plan_removal(skill, places, force)
    paths = reader.everything_below(found.folder)
    kept = tuple(p for p in paths if not reader.is_dir(p) and p not in plan.outcome)
    lock = lock_of(places.home, destination.workspace)
    if (rest := lock.without(found.name, destination.hosts)) != lock:
        plan = replace(plan, stages=(*plan.stages, (rest.change(),)))
    return replace(found, kept=kept, saved=saved, diagnostics=plan.diagnostics), plan


def _destinations(
    places: Places, scope: Layer | None, hosts: Sequence[str]
) -> Iterator[Destination]:
    for workspace in (*places.workspaces, None):
        own = Layer.WORKSPACE if workspace else Layer.PERSONAL
        able = [agent.host for agent in AGENTS if agent.project_folders or not workspace]
        for each in destinations(places, own, able, workspace) if scope in (None, own) else ():
            if not hosts or set(hosts) & set(each.hosts):
                yield each


def _holding(name: str, everywhere: Sequence[Destination], places: Places) -> list[Destination]:
    locks = locks_in_sight(places)
    locked = {(e.name, lock.workspace, h) for lock in locks for e in lock.entries for h in e.hosts}
    found = [
        each
        for each in everywhere
        if Path(name).name == name != ".."
        and (
            any((name, each.workspace, host) in locked for host in each.hosts)
            or reader.is_file(each.path / name / INSTALL_RECORD)
        )
    ]
    if len({each.workspace is None for each in found}) > 1:
        message = f"'{name}' is installed both for you and in the workspace"
        hint = "Choose with --scope personal or --scope workspace."
        raise SkillOverlayError(error("skill.ambiguous", message, hint=hint))
    if found:
        return [each for each in found if each.workspace == found[0].workspace]
    installed = find_installed(places)
    if others := matching(name, installed):
        message = f"'install' did not put '{name}' there, and we remove only what we wrote"
        hint = "Check --scope and --host, or remove it the way that it was installed."
        raise SkillOverlayError(error("install.taken", message, others[0].folder, hint=hint))
    hint = f"{did_you_mean(name, [each.name for each in installed])}'status' lists the skills."
    raise SkillOverlayError(error("skill.unknown", f"no skill is installed as '{name}'", hint=hint))
