"""Install skills: upstream's files first, then your layers by the same plan as `apply`.

The record names both the old and the new contents before any file changes, so after a kill at any
write the next install knows each file for ours.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, os_error
from hatch_skill_overlay.disk.paths import remove, sweep, write_atomically, write_together
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import read_bytes
from hatch_skill_overlay.records.installers import INSTALL_RECORD
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.receipt import receipt_for
from hatch_skill_overlay.records.store import open_record
from hatch_skill_overlay.sources.installed.names import hidden_skills
from hatch_skill_overlay.sources.portable_paths import check_name, folded, folders_above
from hatch_skill_overlay.sources.release import File, Release, prepare
from hatch_skill_overlay.targets.agent.apply import apply_plan, carry_out, holding
from hatch_skill_overlay.targets.agent.destination import Destination, skill_at
from hatch_skill_overlay.targets.agent.index import InstalledIndex
from hatch_skill_overlay.targets.agent.install_plan import Action, Install, has_mode, plan_install
from hatch_skill_overlay.targets.agent.plan import plan_skill


def install_skills(
    releases: Sequence[Release],
    destination: Destination,
    places: Places,
    *,
    force: bool = False,
    dry_run: bool = False,
    finder: InstalledIndex | None = None,
) -> list[Install]:
    """Check each skill and install it, unless it is refused. Every problem is in the result."""
    finder = finder or InstalledIndex(places)
    installs = []
    for release in prepare(releases, destination.host):
        name = release.name if not any(check_name(release.name, None)) else "unnamed"
        skill = skill_at(destination, name, places)
        install = Install(release, finder.as_found(skill), Action.REFUSED)
        try:
            install = plan_install(release, install.skill, places, force)
            installs.append(install if dry_run else _carry_out(install, finder, force))
        except OSError as problem:
            installs.append(install.refused(os_error(problem, "use")))
        except SkillOverlayError as problem:
            installs.append(install.refused(*problem.diagnostics))
    return [_with_hidden(install, finder) for install in installs]


def _carry_out(install: Install, finder: InstalledIndex, force: bool) -> Install:
    places = finder.places
    if install.action is Action.UNCHANGED and install.layers:
        return install.with_layers(apply_plan(install.layers, places))
    # Read without the lock, another run's half-done work may look like a reason to refuse.
    if not (install.needs_writing or os.path.exists(install.skill.folder / INSTALL_RECORD)):
        return install
    with holding(install.skill):
        install = plan_install(install.release, finder.as_found(install.skill), places, force)
        if install.action is Action.REFUSED:
            return install
        if install.needs_writing:
            install = _save_what_goes(install)
            _write_upstream(install)
        skill = finder.as_found(install.skill)
        return replace(install, skill=skill).with_layers(
            carry_out(plan_skill(skill, places), places)
        )


def _save_what_goes(install: Install) -> Install:
    # The plan for the old files notes an overlay that the user deleted. Once the stamp is gone,
    # it would seem to be an installer's doing, and come back.
    record = (install.layers and install.layers.record) or open_record(install.skill)
    saved = []
    for name in install.to_save:
        entry = LedgerEntry(Event.SAVED, file=name, what="copy kept: 'install --force' replaced it")
        entry = record.keep_copy(entry, read_bytes(install.skill.folder / name))
        saved.append(record.folder / entry.snapshot)
    record.save()
    return replace(install, saved=tuple(saved))


def _write_upstream(install: Install) -> None:
    folder, files = install.skill.folder, install.release.files
    goal = receipt_for(install.release)
    start = install.receipt or replace(goal, files={})
    for parent in {(folder / name).parent for name in (*files, *install.dropped)}:
        sweep(parent)
    write_atomically(folder / INSTALL_RECORD, start.on_the_way_to(goal).encode())

    # What is not in the way stays until the new files are safe, in case the disk is full.
    taken = {folded(path) for name in files for path in (name, *folders_above(name))}
    new = set(map(folded, files))
    early = [
        name
        for name in install.dropped
        if folded(name) in taken or new.intersection(folders_above(folded(name)))
    ]
    _remove(install, early)
    write_together(
        (folder / name, file.data, 0o755 if file.is_executable else 0o644)
        for name, file in files.items()
        if not _is_there(folder / name, file)
    )
    _remove(install, [name for name in install.dropped if name not in early])

    # With this snapshot, `edit --capture` has a base for a first change by hand.
    record = open_record(install.skill)
    record.keep_upstream(SKILL_FILE, files[SKILL_FILE].data, goal.version)
    record.save()
    write_atomically(folder / INSTALL_RECORD, goal.encode())


def _is_there(path: Path, file: File) -> bool:
    return path.is_file() and has_mode(path, file) and read_bytes(path) == file.data


def _remove(install: Install, names: Sequence[str]) -> None:
    folder = install.skill.folder
    for name in names:
        path = folder / name
        # A run that was killed may have removed the file, and only some of its folders.
        while not path.parent.is_dir() and path.parent != folder:
            path = path.parent
        if not os.path.lexists(path) or (path == folder / name and path.is_file()):
            remove(path, folder)


def _with_hidden(install: Install, finder: InstalledIndex) -> Install:
    """Warn both of a new skill that another hides, and of one that a new skill hides."""
    hidden = hidden_skills(finder.namesakes(install.skill))
    found = [each for skill, each in hidden if skill.name == install.skill.name]
    return replace(install, diagnostics=(*install.diagnostics, *found))
