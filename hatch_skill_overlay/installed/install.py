"""Install skills: plan each with the release as its upstream, and commit that as `apply` does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, has_errors
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import commit, is_current
from hatch_skill_overlay.disk.plan import Change, Plan
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.installed.commit import commit_skill, writing
from hatch_skill_overlay.installed.destination import Destination, skill_at
from hatch_skill_overlay.installed.discover import Expected, find_installed
from hatch_skill_overlay.installed.for_others import without_personal_layers
from hatch_skill_overlay.installed.index import InstalledIndex
from hatch_skill_overlay.installed.install_plan import Action, Install, plan_install
from hatch_skill_overlay.installed.reach import Readers
from hatch_skill_overlay.installed.sharing import with_sharer_judged
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.records.installers import INSTALL_RECORD, InstallerRecord, record_from
from hatch_skill_overlay.sources.packages import Distribution
from hatch_skill_overlay.sources.portable_paths import check_name
from hatch_skill_overlay.sources.read import Installer, read_source
from hatch_skill_overlay.sources.release import Offer, Release, receipt_for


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
    is_rollback: bool = False,
) -> list[Install]:
    """Check each skill, and plan its files with your layers. Any problem is in the result."""
    ready = list(destination.prepare(releases))
    targets = [_skill_for(release, destination, index) for release in ready]
    expected = {
        skill.file: Expected(release.files[SKILL_FILE].data, _record_for(release))
        for release, skill in zip(ready, targets, strict=True)
        if not has_errors(release.diagnostics)
    }
    places = index.places
    skills = find_installed(places, expected=expected)
    by_file = {skill.file: skill for skill in skills}
    readers = Readers(skills, places, {file: each.main for file, each in expected.items()})
    installs = []
    for release, skill in zip(ready, targets, strict=True):
        install = plan_install(release, by_file.get(skill.file, skill), places, force, is_rollback)
        # Warn both of a new skill that another hides, and of one that a new skill hides.
        hidden = (d for each in readers.namesakes_of(install.skill) for d in readers.hidden(each))
        installs.append(install.remarked(*places.without_ignored(hidden)))
    return installs


def commit_install(
    install: Install, places: Places, first: Callable[[Install], Iterable[Change]] = lambda _: ()
) -> Install:
    """Carry out a planned install. `first` gives what has to be saved before its files go."""
    is_there = install.layers or reader.exists(install.skill.folder / INSTALL_RECORD)
    if install.action is Action.HELD or not is_there:
        return install
    try:
        with writing(places):
            # Read without the lock, another run's half-done work may look like a reason to refuse.
            stages = install.layers.changes.stages if install.layers else ()
            if not (stages and all(map(is_current, stages[:1])) and install.has_same_receipt()):
                install = install.planned_again(places)
            if install.layers is None:
                return install
            commit(Plan.of(first(install) if install.needs_writing else ()))
            done = commit_skill(install.layers, places)
            return replace(install, layers=replace(done, replaced={}))
    except SkillOverlayError as problem:
        return install.refused(*problem.diagnostics)


def _skill_for(release: Release, destination: Destination, index: InstalledIndex) -> InstalledSkill:
    name = release.name if not any(check_name(release.name, None)) else "unnamed"
    return skill_at(destination, name, index)


def _record_for(release: Release) -> InstallerRecord:
    return record_from(vars(receipt_for(release)))
