"""Plan an installed skill and carry the plan out: lock, recover, commit and verify."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hatch_skill_overlay.context.trust import plan_trust
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, os_error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import (
    LinkChange,
    Plan,
    commit,
    finish_swap,
    interrupted_swaps,
    is_current,
    remove_strays,
)
from hatch_skill_overlay.disk.lock import locked
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.disk.reader import link_target
from hatch_skill_overlay.document.names import OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.installed import messages
from hatch_skill_overlay.installed.advice import with_advice
from hatch_skill_overlay.installed.decide import AS_RECORDED, Wish, decide
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.folders import skills_folders
from hatch_skill_overlay.installed.installers import FOLDER, remembered_links
from hatch_skill_overlay.installed.observe import observe
from hatch_skill_overlay.installed.overlays import Overlays, find_overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.renames import stores_of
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
    originals: Mapping[str, bytes] | None = None,
) -> SkillPlan:
    """Observe the skill and decide, from `record` or else its stored one. This changes nothing.

    It never raises: a skill that cannot be planned is blocked, and holds up no other.
    """
    try:
        record = record or open_record(skill)
        overlays = overlays or find_overlays(skill, places)
        observed = observe(skill, places, record, overlays, named, originals)
        if SKILL_FILE not in observed.files and not wish.incoming:
            reader.read_bytes(skill.file)  # This raises, and says why.
        return with_advice(decide(observed, wish), observed, wish.incoming)
    except (SkillOverlayError, OSError) as problem:
        found = (
            (os_error(problem, "read"),) if isinstance(problem, OSError) else problem.diagnostics
        )
        if record and not (
            record.ledger.has_changes or (overlays and overlays.every) or wish.incoming
        ):
            return SkillPlan(
                skill, diagnostics=tuple(replace(d, severity="warning") for d in found)
            )
        return SkillPlan(skill, is_blocked=True, diagnostics=found)


def commit_skill(
    plan: SkillPlan,
    places: Places,
    replan: Callable[[], SkillPlan] | None = None,
    store_only: bool = False,
) -> SkillPlan:
    """Carry out the plan, and return it marked as done.

    If a file has changed since the plan was made, `replan` makes another while we hold the lock.
    With `store_only`, what was seen is saved and the skill's own files stay as they are.
    """
    if not plan.changes.has_work:
        return plan
    with writing(places):
        if replan and not is_current(plan.changes.stages[0]):
            plan = replan()
        changes = replace(plan.changes, stages=plan.changes.stages[: 1 if store_only else None])
        if not places.is_unasked and (plan.edits or plan.overlays.within or plan.grant):
            said = trust([plan.skill.workspace], places)
            plan = replace(plan, diagnostics=(*plan.diagnostics, *said))
        commit(changes)
        for path, data in changes.outcome.items():
            if path.is_relative_to(plan.skill.folder) and data not in (
                None,
                reader.content_of(path),
            ):
                raise SkillOverlayError(messages.changed_meanwhile(path))
    # The changes hold whole files, which nobody needs any more.
    return replace(plan, was_written=plan.needs_writing and not store_only, changes=Plan())


def keep_seen(plan: SkillPlan, places: Places) -> SkillPlan:
    """Save only what was seen of the skill, which lies in the personal store."""
    paths = (*git_files(places.home.store, places.home), seen_file(plan.skill, places.home))
    own = [each for stage in plan.changes.stages[:1] for each in stage if each.path in paths]
    with suppress(SkillOverlayError):
        commit_skill(SkillPlan(plan.skill, changes=Plan.of(own)), places)
    return plan


def apply_plan(
    plan: SkillPlan,
    places: Places,
    wish: Wish = AS_RECORDED,
    store_only: bool = False,
) -> SkillPlan:
    """Like `commit_skill` for a plan from the stored record, but any failure is in the result."""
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
            # It is new in the checkout, and only now in sight.
            done = replace(commit_skill(replan(), places), was_written=True, saved=done.saved)
    except SkillOverlayError as problem:
        if not (plan.is_yours or plan.unsettled):
            return plan  # There was only what we saw to keep.
        return replace(plan, is_blocked=True, diagnostics=(*plan.diagnostics, *problem.diagnostics))
    return done


@contextmanager
def writing(places: Places) -> Iterator[None]:
    """Keep this person's other runs from writing. Plan inside it whatever is to be committed.

    There is one lock, in the personal store, so that none lies in a checkout.
    """
    with locked(places.home.store):
        try:
            yield
        except OSError as problem:
            raise SkillOverlayError(os_error(problem, "write")) from None


def trust(workspaces: Iterable[Path | None], places: Places) -> tuple[Diagnostic, ...]:
    """Trust the workspaces that a command concerns, and return a note for each that is new."""
    folders = list(filter(None, workspaces))
    if not ((folders or places.is_unasked) and plan_trust(folders, places.home).stages):
        return ()
    with writing(places):
        commit(plan := plan_trust(folders, places.home))
    return plan.diagnostics


def recover(places: Places, seen: Places | None = None) -> list[InstalledSkill]:
    """Finish what a killed run left. Call it first: until then a skill may not even be found.

    Returns the skills of `seen`, which may have more workspaces than we may write in.
    """
    _finish_swaps([folder.path for folder in skills_folders(places)], places)
    installed = find_installed(seen or places)
    parents = [
        (skill.folder / name).parent
        for skill in installed
        if skill.workspace in (None, *places.workspaces)
        for name in remembered_links(places.home, skill.folder).keys() - {FOLDER}
    ]
    if _finish_swaps(parents, places):
        installed = find_installed(seen or places)
    for store, is_shared in stores_of(places).items():
        for folder, _, files in () if is_shared and link_target(store) else os.walk(store):
            if any(name.endswith(TEMPORARY_SUFFIX) for name in files):
                remove_strays(Path(folder))
    return installed


def _finish_swaps(parents: Sequence[Path], places: Places) -> bool:
    """Returns whether there were any."""
    if were_interrupted := bool(interrupted_swaps(parents)):
        with writing(places):
            for path in interrupted_swaps(parents):
                finish_swap(path)
    return were_interrupted
