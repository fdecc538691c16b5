"""Plan an installed skill and carry the plan out: lock, recover, commit and verify."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hatch_skill_overlay.context.trust import plan_trust
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, diagnostics_of
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import note_unknown_input
from hatch_skill_overlay.disk.commit import (
    LinkChange,
    Plan,
    commit,
    finish_swap,
    interrupted_swaps,
    is_stage_unchanged,
    locked,
    remove_temporary_files,
)
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.disk.reader import link_target, reporting_os_errors
from hatch_skill_overlay.document.names import OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.installed import messages
from hatch_skill_overlay.installed.advice import with_advice
from hatch_skill_overlay.installed.decide import AS_RECORDED, Wish, decide
from hatch_skill_overlay.installed.discover import find_installed, skills_folders
from hatch_skill_overlay.installed.links import FOLDER, has_remembered_links, remembered_links
from hatch_skill_overlay.installed.observe import observe
from hatch_skill_overlay.installed.overlays import Overlays, find_overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.renames import visible_stores
from hatch_skill_overlay.installed.seen import seen_file
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import Record, git_files, open_record


def plan_skill(
    skill: InstalledSkill,
    places: Places,
    record: Record | None = None,
    wish: Wish = AS_RECORDED,
    *,
    overlays: Overlays | None = None,
    named: Collection[str] = (),
) -> SkillPlan:
    """Observe the skill and return its plan, made from `record` or else its stored record.

    This changes nothing and never raises, so a skill that cannot be planned holds up no other.
    """
    try:
        record = record or open_record(skill)
        overlays = overlays or find_overlays(skill, places)
        observed = observe(skill, places, record, overlays, named, wish.originals)
        if SKILL_FILE not in observed.files and not wish.incoming:
            reader.read_bytes(skill.file)  # This raises, and says why.
        return with_advice(decide(observed, wish), observed, wish.incoming)
    except (SkillOverlayError, OSError) as problem:
        found = diagnostics_of(problem, "read")
    if not record or record.ledger.has_changes or (overlays and overlays.every) or wish.incoming:
        return SkillPlan(skill, is_blocked=True, diagnostics=found)
    return SkillPlan(skill, diagnostics=tuple(replace(d, severity="warning") for d in found))


def commit_skill(
    plan: SkillPlan,
    places: Places,
    replan: Callable[[], SkillPlan] | None = None,
    store_only: bool = False,
) -> SkillPlan:
    """Carry out the plan, and return it marked as done.

    If a file has changed since the plan was made, `replan` makes a new plan while we hold the lock.
    With `store_only`, only the store is written, and the skill's own files stay as they are.
    """
    if not plan.changes.has_work:
        return plan
    with writing(places):
        if replan and not is_stage_unchanged(plan.changes.stages[0]):
            plan = replan()
        changes = replace(plan.changes, stages=plan.changes.stages[: 1 if store_only else None])
        if not places.is_hook_run and (plan.edits or plan.overlays.within or plan.grant):
            notes = trust([plan.skill.workspace], places)
            plan = replace(plan, diagnostics=(*plan.diagnostics, *notes))
        commit(changes)
        for path, data in changes.outcome.items():
            is_live = data is not None and path.is_relative_to(plan.skill.folder)
            if is_live and reader.bytes_or_none(path) != data:
                raise SkillOverlayError(messages.changed_meanwhile(path))
    # The changes hold whole files, which nobody needs any more.
    return replace(plan, was_written=plan.needs_writing and not store_only, changes=Plan())


def keep_seen(plan: SkillPlan, places: Places) -> SkillPlan:
    """Save only the skill's sighting, in the personal store, and return the plan unchanged."""
    paths = (*git_files(places.home.store, places.home), seen_file(plan.skill, places.home))
    saving = [each for stage in plan.changes.stages[:1] for each in stage if each.path in paths]
    with suppress(SkillOverlayError):
        commit_skill(SkillPlan(plan.skill, changes=Plan.of(saving)), places)
    return plan


def apply_skill(skill: InstalledSkill, places: Places, wish: Wish) -> SkillPlan:
    """Plan the skill and carry the plan out, and put any failure in the result."""
    return apply_plan(plan_skill(skill, places, wish=wish), places, wish)


def apply_plan(
    plan: SkillPlan, places: Places, wish: Wish = AS_RECORDED, store_only: bool = False
) -> SkillPlan:
    """Carry out a plan that was made from the stored record, and put any failure in the result."""
    replan = partial(plan_skill, plan.skill, places, wish=wish)
    overlay = plan.skill.folder / OVERLAY_FILE
    every = (each for stage in plan.changes.stages for each in stage)
    gains_overlay = any(isinstance(each, LinkChange) and each.path == overlay for each in every)
    try:
        # Read without the lock, another run's half-done work may look like an obstacle.
        if plan.is_blocked and reader.is_dir(places.home.store):
            with writing(places):
                return commit_skill(replan(), places, store_only=store_only)
        done = commit_skill(plan, places, replan, store_only)
        if gains_overlay and not store_only:
            # The overlay is new in the checkout, and only now has a link in the skill's folder.
            done = replace(commit_skill(replan(), places), was_written=True, saved=done.saved)
    except SkillOverlayError as problem:
        note_unknown_input()  # The next run may succeed with the same files.
        if not (plan.is_yours or plan.unsettled):
            return plan  # Only the sighting could not be saved.
        found = (*plan.diagnostics, *problem.diagnostics)
        return replace(plan, is_blocked=True, diagnostics=found)
    return done


@contextmanager
def writing(places: Places) -> Iterator[None]:
    """Hold the lock that keeps this user's other runs from writing.

    There is one lock, in the personal store, so that no lock file lies in a checkout.
    """
    with locked(places.home.store), reporting_os_errors("write"):
        yield


def trust(workspaces: Iterable[Path | None], places: Places) -> tuple[Diagnostic, ...]:
    """Trust these workspaces, and return a note for each one that was not trusted before."""
    folders = list(filter(None, workspaces))
    if not ((folders or places.is_hook_run) and plan_trust(folders, places.home).stages):
        return ()
    with writing(places):
        commit(plan := plan_trust(folders, places.home))
    return plan.diagnostics


def recover(places: Places) -> None:
    """Finish the work that a killed run left half done. Until then a skill may not be found."""
    _finish_swaps([folder.path for folder in skills_folders(places)], places)
    skills = find_installed(places) if has_remembered_links(places.home) else []
    parents = [
        (skill.folder / name).parent
        for skill in skills
        for name in remembered_links(places.home, skill.folder).keys() - {FOLDER}
    ]
    _finish_swaps(parents, places)
    for store, is_shared in visible_stores(places).items():
        for folder, _, files in () if is_shared and link_target(store) else os.walk(store):
            if any(name.endswith(TEMPORARY_SUFFIX) for name in files):
                remove_temporary_files(folder)


def _finish_swaps(parents: Sequence[Path], places: Places) -> None:
    """Finish each interrupted swap of a link and a folder."""
    if interrupted_swaps(parents):
        with writing(places):
            for path in interrupted_swaps(parents):
                finish_swap(path)
