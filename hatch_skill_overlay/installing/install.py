"""Install skills: plan each with the release as its upstream, and commit that as `apply` does."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from pathlib import Path

from hatch_skill_overlay.context.trust import trusted_paths
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    os_error,
    unique,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit, is_current
from hatch_skill_overlay.disk.paths import (
    TEMPORARY_SUFFIX,
    folded,
    folders_above,
    link_between,
)
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.names import SKILL_FILE, WRAPPER_FILE, is_skill_file
from hatch_skill_overlay.installed.advice import with_advice
from hatch_skill_overlay.installed.commit import commit_skill, writing
from hatch_skill_overlay.installed.copies import names_ever_added
from hatch_skill_overlay.installed.decide import Wish, decide, keep_copy_of
from hatch_skill_overlay.installed.discover import Expected, find_installed
from hatch_skill_overlay.installed.evidence import Judge, LiveFile
from hatch_skill_overlay.installed.for_others import without_personal_layers
from hatch_skill_overlay.installed.installers import (
    INSTALL_RECORD,
    InstallerRecord,
    installed_from,
    record_from,
    record_paths,
)
from hatch_skill_overlay.installed.ledger import UNINSTALLED, Event, LedgerEntry
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.observe import Observed, observe
from hatch_skill_overlay.installed.overlays import find_overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import Readers
from hatch_skill_overlay.installed.release import (
    File,
    Offer,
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
from hatch_skill_overlay.installing.address import Distribution
from hatch_skill_overlay.installing.destination import Destination, skill_at, with_sharer_judged
from hatch_skill_overlay.installing.read import Installer, read_source
from hatch_skill_overlay.overlay.layers import Layer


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


# PART: What installing one skill would do to its folder, and what forbids it.


class Action(StrEnum):
    INSTALLED = "installed"
    UPGRADED = "upgraded"
    UNCHANGED = "unchanged"
    HELD = "held"
    REFUSED = "refused"


@dataclass(frozen=True)
class Install:
    release: Release
    skill: InstalledSkill
    action: Action
    receipt: Receipt | None = None
    """What was installed before."""
    layers: SkillPlan | None = None
    """The plan of the skill as it is after the install. `None` if that is refused."""
    remarks: tuple[Diagnostic, ...] = ()
    force: bool = False
    is_rollback: bool = False

    @property
    def needs_writing(self) -> bool:
        return self.action in (Action.INSTALLED, Action.UPGRADED)

    @property
    def dropped(self) -> list[str]:
        old = self.receipt.names if self.receipt else []
        return [name for name in old if name not in self.release.files]

    @property
    def saved(self) -> tuple[Path, ...]:
        """The copies of the files that go only by force."""
        return self.layers.saved if self.layers else ()

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        own = self.layers.diagnostics if self.layers and self.action is not Action.HELD else ()
        return unique([*self.release.diagnostics, *own, *self.remarks])

    @property
    def old_files(self) -> dict[str, bytes]:
        """The installed version's files, without the user's changes."""
        lives, names = (
            self.layers.replaced if self.layers else {},
            self.receipt and self.receipt.files,
        )
        return {name: live.upstream for name, live in lives.items() if name in (names or ())}

    def remarked(self, *found: Diagnostic) -> Install:
        return replace(self, remarks=(*self.remarks, *found))

    def refused(self, *reasons: Diagnostic) -> Install:
        return replace(self.remarked(*reasons), action=Action.REFUSED, layers=None)

    def has_same_receipt(self) -> bool:
        return read_receipt(self.skill.folder) == self.receipt

    def planned_again(self, places: Places) -> Install:
        again = plan_install(self.release, self.skill, places, self.force, self.is_rollback)
        return again.remarked(*(each for each in self.remarks if not each.is_error))


def plan_install(
    release: Release, skill: InstalledSkill, places: Places, force: bool, is_rollback: bool = False
) -> Install:
    """Plan a prepared release, for the skill that it will be. A refusal is in the result."""
    found = (*release.diagnostics, *_dropped_limits(release, skill.folder, force))
    shown = {*(each for each in found if each.is_error), *places.without_ignored(found)}
    release = replace(release, diagnostics=unique(filter(shown.__contains__, found)))
    install = Install(release, skill, Action.INSTALLED, force=force, is_rollback=is_rollback)
    try:
        return install.refused() if has_errors(release.diagnostics) else _plan(install, places)
    except SkillOverlayError as problem:
        return install.refused(*problem.diagnostics)
    except OSError as problem:
        return install.refused(os_error(problem, "use"))


def plan_removal(
    skill: InstalledSkill, places: Places, force: bool
) -> tuple[Plan, tuple[Path, ...]]:
    """The plan that removes what we wrote, and the copies of what goes only by force.

    The receipt goes last, so that after a kill the rest is still known for ours.
    """
    receipt = _require_ours(skill.folder)
    nothing = Install(Release(skill.name, {}, None, ""), skill, Action.INSTALLED, receipt)
    if obstacles := list(dict.fromkeys(_obstacles(nothing))):
        raise SkillOverlayError(*obstacles)
    observed = observe(
        skill, places, open_record(skill), find_overlays(skill, places), nothing.dropped
    )
    # A file that the user has added just stays.
    ours = {*nothing.dropped, *names_ever_added(observed.record)}
    observed = replace(observed, files={n: f for n, f in observed.files.items() if n in ours})
    lives = Judge(observed).files
    plan = (
        decide(observed, Wish())
        if SKILL_FILE in observed.files
        else SkillPlan(skill, observed.record)
    )
    assert plan.record is not None
    # The user's changes by hand are in the record by now, and return with the skill.
    to_save = list(_files_not_ours(nothing, lives))
    if to_save and not force:
        raise SkillOverlayError(*(_in_the_way_error(live.name, nothing) for live in to_save))
    record = plan.record.copy()
    saved = tuple(keep_copy_of(live, "'uninstall --force' removed it", record) for live in to_save)
    if not record.ledger.was_uninstalled:
        record.add(LedgerEntry(Event.SAVED, what=UNINSTALLED))
    added = {name for name, live in lives.items() if live.source is None} | set(plan.added.names)
    others = sorted({*added, *nothing.dropped} - {SKILL_FILE})
    gone = (
        [skill.folder / name for name in others],
        [skill.folder / SKILL_FILE],
        [] if plan.offered else [observed.seen_file],
        [skill.folder / INSTALL_RECORD],
    )
    stages = ([Change.to(path, None) for path in paths] for paths in gone)
    adopted = (each for each in plan.changes.changes if each.path in plan.adopted_into)
    removal = Plan.of([*adopted, *record.changes()], *stages, folder=skill.folder.parent)
    notes = tuple(each for each in plan.diagnostics if each.id == "edit.adopted")
    return replace(removal, diagnostics=notes), saved


def _plan(install: Install, places: Places) -> Install:
    release, skill = install.release, install.skill
    receipt = _require_ours(skill.folder)
    if release.path and real_path(release.path) == skill.file:
        # Your edits in it would become upstream, which no `revert` could take out again.
        message, hint = "this is the installed skill itself", "Name the source that it came from."
        return install.refused(error("install.source", message, release.path, hint=hint))
    install = replace(install, receipt=receipt)
    if obstacles := list(dict.fromkeys(_obstacles(install))):
        return install.refused(*obstacles)
    if skill.workspace:
        trusted_paths(places.home)  # A list that we cannot add to must stop us before a write.
    record, overlays = open_record(skill), find_overlays(skill, places)
    if record.ledger.was_uninstalled:
        record.add(LedgerEntry(Event.SAVED, version=release.version or "", what="installed again"))
    # What is there is judged by the record that is there.
    present = replace(skill, mark=record_from(vars(receipt)).mark if receipt else "")
    observed = observe(present, places, record, overlays, [*release.files, *install.dropped])
    in_the_way = list(_files_not_ours(install, Judge(observed).files))
    if in_the_way and not install.force:
        return install.refused(*(_in_the_way_error(live.name, install) for live in in_the_way))
    saved = [keep_copy_of(live, "'install --force' replaced it", record) for live in in_the_way]
    is_in_place = not in_the_way and _is_in_place(install, observed)
    incoming = Incoming(release, skill.mark, tuple(install.dropped), install.is_rollback)
    wish = Wish(incoming=None if is_in_place else incoming)
    layers = with_advice(decide(observed, wish), observed, wish.incoming)
    if layers.is_blocked and not is_in_place:
        # The new files would be left without your layers.
        return install.refused(*(each for each in layers.diagnostics if each.is_error))
    action = Action.UPGRADED if receipt and receipt.files else Action.INSTALLED
    action = Action.UNCHANGED if is_in_place else action
    return replace(install, action=action, layers=replace(layers, saved=tuple(saved)))


def _dropped_limits(release: Release, folder: Path, force: bool) -> Iterator[Diagnostic]:
    """An error if a plain copy would replace a bounded one; with `force`, a warning."""
    if release.source.endswith(f"/{WRAPPER_FILE}") or not (wrapped := installed_from(folder)):
        return
    message = f"this skill was installed from the X.yaml of {wrapped}, and a plain copy has none "
    message += "of its limits"
    hint = "Install that X.yaml to keep them; or --force drops them."
    found = error("wrap.limits-dropped", message, folder, hint=hint)
    forced = replace(found, severity="warning", hint="Install that X.yaml to get them back.")
    yield forced if force else found


def _require_ours(folder: Path) -> Receipt | None:
    """The folder's receipt, if any.

    Raises for a link, or a skill that we did not install. A folder with no skill in it is free,
    such as one that holds only an overlay.
    """
    if link_target(folder):
        raise SkillOverlayError(link_refusal(folder))
    receipt = read_receipt(folder)
    has_skill = reader.is_dir(folder) and any(map(is_skill_file, reader.names_in(folder)))
    has_other_record = any(
        reader.exists(p) for p in record_paths(folder) if p.name != INSTALL_RECORD
    )
    if has_skill and (receipt is None or has_other_record):
        message = "this skill is your own or another installer's, and we replace only what we wrote"
        hint = "Move it away first, or choose another --scope, --host or name (--as NAME)."
        raise SkillOverlayError(error("install.taken", message, folder, hint=hint))
    return receipt


def _obstacles(install: Install) -> Iterator[Diagnostic]:
    """An error for each link or foreign path in the way, which not even force removes."""
    folder, dropped = install.skill.folder, set(install.dropped)
    for name in (*install.release.files, *sorted(dropped), INSTALL_RECORD):
        path = folder / name
        if link := link_between(folder, path) or (path if link_target(path) else None):
            yield link_refusal(link)
        elif name not in dropped and (other := _wrong_kind(folder, name, dropped)):
            message = f"this is not ours, and stands where the skill's {name} would go"
            yield error("install.taken", message, other, hint="Move it away.")


def _wrong_kind(folder: Path, name: str, dropped: Collection[str]) -> Path | None:
    for above in ("", *folders_above(name)):
        if reader.exists(folder / above) and not reader.is_dir(folder / above):
            return None if above in dropped else folder / above
    path = folder / name
    if reader.is_dir(path):
        inside = (
            p
            for p in reader.everything_below(path)
            if not (reader.is_dir(p) or p.suffix == TEMPORARY_SUFFIX)
        )
        is_ours = all(each.relative_to(folder).as_posix() in dropped for each in inside)
        return None if is_ours and any(name in folders_above(each) for each in dropped) else path
    return path if reader.exists(path) and not reader.is_file(path) else None


def _files_not_ours(install: Install, lives: Mapping[str, LiveFile]) -> Iterator[LiveFile]:
    """The files that would go, and are neither upstream's nor upstream's with the user's layers."""
    receipt, files = install.receipt, install.release.files
    respelt = {folded(name): name for name in install.dropped}
    for name in (*files, *install.dropped):
        # A file that an overlay added has its own copy, and gives way to upstream's.
        if (live := lives.get(name)) is None or live.source is None:
            continue
        spellings = (name, respelt.get(folded(name), name))
        contents = (live.data,) if live.is_hand_edited else (live.data, live.upstream)
        if receipt and any(receipt.covers(n, each) for n in spellings for each in contents):
            continue
        if (receipt and name in receipt.names) or live.data != files[name].data:
            yield live


def _is_in_place(install: Install, observed: Observed) -> bool:
    def has_mode(name: str, file: File) -> bool:
        return os.name == "nt" or bool(observed.files[name].mode & 0o100) == file.is_executable

    # The same files by another way, such as a skill's folder for its parent, are no upgrade.
    receipt = install.receipt and replace(install.receipt, source=install.release.source)
    return receipt == receipt_for(install.release) and all(
        name in observed.files and has_mode(name, file)
        for name, file in install.release.files.items()
    )


def _in_the_way_error(name: str, install: Install) -> Diagnostic:
    path, force = install.skill.folder / name, "--force saves a copy, then goes on."
    if not (install.receipt and name in install.receipt.names):
        message = "we did not write this file, and the skill now has one of its name"
        return error("install.taken", message, path, hint=f"Move it away; or {force}")
    command = f"skill-overlay edit {shlex.quote(install.skill.name_to_type)} --capture"
    message = "this file was changed by hand, so the skill is left as it is"
    return error("install.edited", message, path, hint=f"Record it with '{command}'; or {force}")


def link_refusal(path: Path) -> Diagnostic:
    hint = "Uninstall the skill that it belongs to, or replace the link by a copy."
    return error("install.link", "this is a link, and we never write through one", path, hint=hint)
