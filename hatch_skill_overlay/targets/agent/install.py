"""Install skills: upstream's files first, then your layers by the same plan as `apply`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, has_errors, os_error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.plan import Plan
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.records.installers import INSTALL_RECORD
from hatch_skill_overlay.sources.for_others import without_personal_layers
from hatch_skill_overlay.sources.installed.reach import Readers
from hatch_skill_overlay.sources.packages import Distribution
from hatch_skill_overlay.sources.portable_paths import check_name
from hatch_skill_overlay.sources.read import Installer, read_source
from hatch_skill_overlay.sources.release import Offer, Release
from hatch_skill_overlay.targets.agent.apply import apply_plan, carry_out
from hatch_skill_overlay.targets.agent.destination import Destination, skill_at
from hatch_skill_overlay.targets.agent.index import InstalledIndex
from hatch_skill_overlay.targets.agent.install_plan import Action, Install, plan_install
from hatch_skill_overlay.targets.agent.plan import plan_skill
from hatch_skill_overlay.targets.agent.recovery import writing
from hatch_skill_overlay.targets.agent.sharing import with_sharer_judged


def offer_for(
    destination: Destination,
    source: str | Path | Distribution,
    names: Collection[str],
    places: Places,
    plain: bool = False,
) -> Offer:
    """What a source has for this destination. With `plain`, without the user's variables."""
    scope = Layer.WORKSPACE if destination.workspace else Layer.PERSONAL
    user = Installer(places.lookup_for(destination.workspace), None if plain else scope)
    offer = read_source(source, names, destination.host, user)
    for host in destination.hosts[1:]:
        offer = with_sharer_judged(
            offer, destination, host, partial(read_source, source, names, host, user)
        )
    if destination.workspace:
        return offer._replace(releases=[_for_others(each, places) for each in offer.releases])
    return offer


def _for_others(release: Release, places: Places) -> Release:
    """Return the release without personal layers, or with an error if they cannot be taken off."""
    if release.path is None or SKILL_FILE not in release.files:
        return release
    contents = {name: file.data for name, file in release.files.items()}
    try:
        contents, found = without_personal_layers(release.path, contents, places)
    except SkillOverlayError as problem:
        return replace(release, files={}, diagnostics=problem.diagnostics)
    files = {name: replace(release.files[name], data=data) for name, data in contents.items()}
    return replace(release, files=files, diagnostics=(*release.diagnostics, *found))


def plan_installs(
    releases: Sequence[Release],
    destination: Destination,
    index: InstalledIndex,
    force: bool = False,
) -> Iterator[Install]:
    """Check each skill, and plan its files. Every problem is in the result."""
    for release in destination.prepare(releases):
        yield plan_install(
            release, index.as_found(_skill_for(release, destination, index)), index.places, force
        )


def _skill_for(release: Release, destination: Destination, index: InstalledIndex) -> InstalledSkill:
    name = release.name if not any(check_name(release.name, None)) else "unnamed"
    return skill_at(destination, name, index)


def install_skills(
    releases: Sequence[Release],
    destination: Destination,
    places: Places,
    *,
    force: bool = False,
    dry_run: bool = False,
    index: InstalledIndex | None = None,
) -> list[Install]:
    """Install each skill that is not refused. A dry run reads on as if it had."""
    index = index or InstalledIndex(places)
    ready = list(destination.prepare(releases))
    installs = {} if dry_run else _install_new(ready, destination, index)
    rest = [number for number in range(len(ready)) if number not in installs]
    plans = plan_installs([ready[number] for number in rest], destination, index, force)
    step = (
        partial(_dry_run, index=index) if dry_run else partial(_carry_out, index=index, force=force)
    )
    installs |= {number: _tried(step, each) for number, each in zip(rest, plans, strict=True)}
    done = [installs[number] for number in range(len(ready))]
    return done if dry_run else _with_hidden_warnings(done, index)


def _tried(step: Callable[[Install], Install], install: Install) -> Install:
    try:
        install = step(install)
    except OSError as problem:
        install = install.refused(os_error(problem, "use"))
    except SkillOverlayError as problem:
        install = install.refused(*problem.diagnostics)
    # A plan holds the old files too, which nobody needs any more.
    return replace(install, plan=Plan())


def _install_new(
    releases: Sequence[Release], destination: Destination, index: InstalledIndex
) -> dict[int, Install]:
    """Install those that have no folder yet, by their numbers: under one lock, with one search."""
    places = index.places
    new = {
        number: release
        for number, release in enumerate(releases)
        if not (has_errors(release.diagnostics) or reader.lexists(destination.path / release.name))
    }

    def write(install: Install) -> Install:
        commit(install.plan)
        return install

    def add_layers(install: Install) -> Install:
        skill = found.get(install.skill.file, install.skill)
        return replace(install, skill=skill).with_layers(
            carry_out(plan_skill(skill, places), places)
        )

    if len(new) < 2:
        return {}
    with writing(places):
        installs = {
            number: _tried(
                write, plan_install(each, _skill_for(each, destination, index), places, False)
            )
            for number, each in new.items()
        }
        found = {s.file: s for s in index.namesakes(*(each.skill for each in installs.values()))}
        return {
            n: _tried(add_layers, each) if each.needs_writing else each
            for n, each in installs.items()
        }


def _dry_run(install: Install, index: InstalledIndex) -> Install:
    with reader.as_if_written(index.foresee(install.skill, install.plan)):
        if install.needs_writing:
            skill = index.as_found(install.skill)
            install = replace(install, skill=skill, saved=())
            install = install.with_layers(plan_skill(skill, index.places))
        return _with_hidden_warnings([install], index)[0]


def _carry_out(install: Install, index: InstalledIndex, force: bool) -> Install:
    places = index.places
    if install.action is Action.UNCHANGED and install.layers:
        return install.with_layers(apply_plan(install.layers, places))
    # Read without the lock, another run's half-done work may look like a reason to refuse.
    if not (install.needs_writing or reader.exists(install.skill.folder / INSTALL_RECORD)):
        return install
    with writing(places):
        install = plan_install(install.release, index.as_found(install.skill), places, force)
        if install.action is Action.REFUSED:
            return install
        commit(install.plan)
        skill = index.as_found(install.skill)
        return replace(install, skill=skill).with_layers(
            carry_out(plan_skill(skill, places), places)
        )


def _with_hidden_warnings(installs: Sequence[Install], index: InstalledIndex) -> list[Install]:
    """Warn both of a new skill that another hides, and of one that a new skill hides."""

    def warned(install: Install) -> Install:
        skills = index.namesakes(install.skill)
        readers = Readers(skills, index.places)
        found = (each for skill in skills if skills[1:] for each in readers.hidden(skill))
        kept = index.places.without_ignored(found)
        return replace(install, diagnostics=(*install.diagnostics, *kept))

    return [warned(each) if index.may_have_namesake(each.skill) else each for each in installs]
