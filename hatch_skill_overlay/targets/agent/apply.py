"""Carry out a plan: the store first, then the live files.

A run may be killed between any two writes. Each leaves a state from which the next plan leads to
the same end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, os_error
from hatch_skill_overlay.disk.paths import (
    LOCK_FILE,
    link_target,
    littered,
    locked,
    remove,
    sweep,
    write_atomically,
    write_link,
    write_together,
)
from hatch_skill_overlay.document.names import OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.document.text import decode, read_bytes
from hatch_skill_overlay.records import installer_links as linking
from hatch_skill_overlay.records.store import Record, require_real, store_for
from hatch_skill_overlay.records.trust import trust_workspaces
from hatch_skill_overlay.sources.installed.discover import find_installed, skills_folders
from hatch_skill_overlay.sources.installed.upstream import HandEdits
from hatch_skill_overlay.targets.agent.plan import SkillPlan, plan_skill
from hatch_skill_overlay.targets.agent.survey import Survey, stores_of, survey


def apply_skills(
    places: Places, names: Sequence[str] = (), hand_edits: HandEdits = HandEdits.REPORT
) -> Survey:
    """Returns the plans that were carried out."""
    found = survey(places, names, hand_edits)
    # In a fresh clone all may be in place, and the user has vouched for it all the same.
    trust_workspaces(found.yours, places)
    # Each plan gives way to its outcome, so that the texts of all skills are not held twice.
    plans, found = list(found.plans), replace(found, plans=())
    for index, plan in enumerate(plans):
        plans[index] = apply_plan(plan, places, hand_edits)
    return replace(found, plans=tuple(plans))


def apply_plan(
    plan: SkillPlan, places: Places, hand_edits: HandEdits = HandEdits.REPORT
) -> SkillPlan:
    """Take the lock only if there is something to write, and then plan again under it."""
    if not (plan.needs_writing or (plan.record and plan.record.is_changed) or plan.is_blocked):
        return plan
    try:
        with holding(plan.skill):
            overlay = plan.skill.folder / OVERLAY_FILE
            was_linked = link_target(overlay)
            plan = plan_skill(plan.skill, places, hand_edits=hand_edits)
            done = carry_out(plan, places)
            if link_target(overlay) and not was_linked:
                # It is new in the checkout, and only now in sight.
                again = carry_out(plan_skill(plan.skill, places, hand_edits=hand_edits), places)
                done = replace(again, was_written=True, saved=done.saved)
            return done
    except SkillOverlayError as problem:
        return replace(plan, is_blocked=True, diagnostics=(*plan.diagnostics, *problem.diagnostics))


@contextmanager
def holding(skill: InstalledSkill) -> Iterator[None]:
    """Keep every other run away from the skill and its record."""
    with _holding(skill.store, skill.workspace is not None):
        try:
            yield
        except OSError as problem:
            raise SkillOverlayError(os_error(problem, "write")) from None


def carry_out(plan: SkillPlan, places: Places) -> SkillPlan:
    """Needs the lock. Returns the plan, marked with whether it changed the live skill."""
    if plan.record is None:
        return plan
    trust_workspaces([plan], places)
    plan.record.save()
    if not plan.needs_writing:
        return plan
    _require_unchanged(plan)
    _write(plan, places)
    _note_writes(plan, plan.record)
    _verify(plan, places)
    return replace(plan, was_written=True)


def finish_swaps(places: Places) -> None:
    """Tidy up after a killed run. A skill whose folder it was swapping may not even be found."""
    for folder in {folder.path: folder for folder in skills_folders(places)}.values():
        store = store_for(places.home, folder.workspace, folder.place)
        _finish_swaps_in([folder.path], store, folder.workspace is not None)
    for skill in find_installed(places):
        links = linking.remembered_links(places.home, skill.folder)
        parents = [(skill.folder / name).parent for name in links if name != linking.FOLDER]
        _finish_swaps_in(parents, skill.store, skill.workspace is not None)
    for store, is_shared in stores_of(places).items():
        _sweep_store(store, is_shared, places.home)


def _finish_swaps_in(parents: Sequence[Path], store: Path, is_shared: bool) -> None:
    if linking.interrupted_swaps(parents):
        with _holding(store, is_shared):
            for path in linking.interrupted_swaps(parents):
                linking.finish_swap(path)


def _sweep_store(store: Path, is_shared: bool, home: Home) -> None:
    if is_shared and link_target(store):
        return
    for folder in littered(store):
        # Runs that hold other stores' locks write the links too, so those have their own.
        is_memory = folder == linking.memory_folder(home)
        with locked(folder) if is_memory else _holding(store, is_shared):
            sweep(folder)


@contextmanager
def _holding(store: Path, is_shared: bool) -> Iterator[None]:
    require_real(store, store / LOCK_FILE, is_shared)
    with locked(store):
        yield


def _require_unchanged(plan: SkillPlan) -> None:
    """Installers and editors heed no lock of ours, and saving the record took time."""
    for file in plan.files:
        if not file.live.path.is_file() or read_bytes(file.live.path) != file.live.data:
            raise _changed_meanwhile(file.live.path)


def _write(plan: SkillPlan, places: Places) -> None:
    folder, links = plan.skill.folder, dict(plan.links)
    # The stamp comes last: with it there, a missing overlay would be one that the user deleted.
    due = [] if plan.is_blocked else [file for file in reversed(plan.files) if file.needs_writing]
    contents = {OVERLAY_FILE: plan.overlays.to_restore} if plan.overlays.to_restore else {}
    relinked = {}
    for file in due:
        name = file.live.inner_path
        if file.wanted is None and _can_link(folder, name, links):
            relinked[name] = file.live.upstream
        else:
            contents[name] = file.live.upstream if file.wanted is None else file.wanted

    for name in contents:
        _make_real(folder, name, links, places)
    linking.remember_links(places.home, folder, links)
    for parent in {(folder / name).parent for name in [*contents, *relinked]}:
        sweep(parent)
    write_together((folder / name, data, None) for name, data in contents.items())
    for name, upstream in relinked.items():
        try:
            write_link(folder / name, links.pop(name))
        except SkillOverlayError:
            # Windows lets few users make a link. Installers leave a copy there too.
            write_atomically(folder / name, upstream)
    _follow_checkout(folder, links)
    linking.remember_links(places.home, folder, links)


def _follow_checkout(folder: Path, links: dict[str, str]) -> None:
    """Give each unfolded folder its checkout's entries, and fold those with nothing of ours."""
    for path, target in list(linking.link_differences(folder, links)):
        sweep(path.parent)
        if target:
            write_link(path, target)
        else:
            remove(path, path.parent)
    while unfolded := linking.foldable(folder, links):
        linking.fold(folder / unfolded, links.pop(unfolded))


def _note_writes(plan: SkillPlan, record: Record) -> None:
    """A text that is no longer live must not pass for ours if upstream ships it one day."""
    for file in () if plan.is_blocked else plan.files:
        if file.needs_writing and (file.wanted is None or file.live.name == SKILL_FILE):
            record.forget_written(file.live.name, decode(file.live.data))
        elif file.needs_writing:
            record.keep_time(file.live.name, file.live.written)
    record.save()


def _can_link(folder: Path, name: str, links: linking.Links) -> bool:
    return name in links and linking.target_of(folder, name, links).is_file()


def _make_real(folder: Path, name: str, links: dict[str, str], places: Places) -> None:
    """Remember each link on the way to a file before anything replaces it."""
    for step in linking.steps_to(name):
        if target := link_target(folder / step):
            links[step] = target
            linking.remember_links(places.home, folder, links)
            if step != name:
                linking.unfold(folder / step, target)


def _verify(plan: SkillPlan, places: Places) -> None:
    """Read it all back: every layer is present if a new plan finds nothing to do."""
    after = plan_skill(plan.skill, places, overlays=replace(plan.overlays, to_restore=None))
    if not plan.is_blocked and (after.needs_writing or after.is_blocked):
        raise _changed_meanwhile(plan.skill.file)


def _changed_meanwhile(path: Path) -> SkillOverlayError:
    message = "the skill changed again while your changes were being put in"
    hint = "Wait for the installer to finish, then run 'skill-overlay apply'."
    return SkillOverlayError(error("installed.unverified", message, path, hint=hint))
