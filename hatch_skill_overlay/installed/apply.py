"""Carry out a plan: the store first, then the live files.

A run may be killed between any two writes. Each leaves a state from which the next plan leads to
the same end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, error, os_error
from hatch_skill_overlay.files import (
    LOCK_FILE,
    link_target,
    locked,
    remove,
    sweep,
    write_link,
    write_together,
)
from hatch_skill_overlay.installed import links as linking
from hatch_skill_overlay.installed.discover import find_installed, skills_folders
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.plan import SkillPlan, plan_skill
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import require_real, store_for
from hatch_skill_overlay.installed.survey import Survey, survey
from hatch_skill_overlay.installed.upstream import HandEdits
from hatch_skill_overlay.overlay.find import OVERLAY_FILE


def apply_skills(
    places: Places, names: Sequence[str] = (), hand_edits: HandEdits = HandEdits.REPORT
) -> Survey:
    """Returns the plans that were carried out."""
    found = survey(places, names, hand_edits)
    return replace(found, plans=tuple(apply_plan(plan, places, hand_edits) for plan in found.plans))


def apply_plan(
    plan: SkillPlan, places: Places, hand_edits: HandEdits = HandEdits.REPORT
) -> SkillPlan:
    """Take the lock only if there is something to write, and then plan again under it."""
    if not (plan.is_due or (plan.record and plan.record.is_changed) or plan.is_blocked):
        return plan
    try:
        with holding(plan.skill):
            plan = plan_skill(plan.skill, places, hand_edits=hand_edits)
            return carry_out(plan, places)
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
    plan.record.save()
    if not plan.is_due:
        return plan
    _write(plan, places)
    _verify(plan, places)
    return replace(plan, was_written=True)


def finish_swaps(places: Places) -> None:
    """A skill whose folder was being swapped cannot even be found until that is done."""
    for folder in {folder.path: folder for folder in skills_folders(places)}.values():
        if linking.interrupted_swaps([folder.path]):
            store = store_for(places.home, folder.workspace, folder.place)
            with _holding(store, folder.workspace is not None):
                for path in linking.interrupted_swaps([folder.path]):
                    linking.finish_swap(path)
    for skill in find_installed(places):
        links = linking.remembered_links(places.home, skill.folder)
        parents = {(skill.folder / name).parent for name in links if name != linking.FOLDER}
        if linking.interrupted_swaps(parents):
            with holding(skill):
                for path in linking.interrupted_swaps(parents):
                    linking.finish_swap(path)


@contextmanager
def _holding(store: Path, is_shared: bool) -> Iterator[None]:
    require_real(store, store / LOCK_FILE, is_shared)
    with locked(store):
        yield


def _write(plan: SkillPlan, places: Places) -> None:
    folder, links = plan.skill.folder, dict(plan.links)
    due = [] if plan.is_blocked else [file for file in reversed(plan.files) if file.is_due]
    relinked = [
        f.live for f in due if f.wanted is None and _can_link(folder, f.live.inner_path, links)
    ]
    contents = {
        file.live.inner_path: file.live.upstream if file.wanted is None else file.wanted
        for file in due
        if file.live not in relinked
    }
    restored = {OVERLAY_FILE: plan.overlays.to_restore} if plan.overlays.to_restore else {}
    for name in [*restored, *contents]:
        _make_real(folder, name, links, places)
    linking.remember_links(places.home, folder, links)
    for path in {(folder / name).parent for name in [*contents, *(f.inner_path for f in relinked)]}:
        sweep(path)
    # The stamp comes last: with it there, a missing overlay would be one that the user deleted.
    write_together((folder / name, data, None) for name, data in {**restored, **contents}.items())
    for live in relinked:
        write_link(live.path, links.pop(live.inner_path))
    for path, target in list(linking.drift(folder, links)):
        if target:
            write_link(path, target)
        else:
            remove(path, path.parent)
    while unfolded := linking.foldable(folder, links):
        linking.fold(folder / unfolded, links.pop(unfolded))
    linking.remember_links(places.home, folder, links)


def _can_link(folder: Path, name: str, links: linking.Links) -> bool:
    return name in links and linking.target_of(folder, name, links).is_file()


def _make_real(folder: Path, name: str, links: dict[str, str], places: Places) -> None:
    """Remember each link on the way to a file before anything replaces it."""
    for step in linking.way_to(name):
        if target := link_target(folder / step):
            links[step] = target
            linking.remember_links(places.home, folder, links)
            if step != name:
                linking.unfold(folder / step, target)


def _verify(plan: SkillPlan, places: Places) -> None:
    """Read it all back: every layer is present if a new plan finds nothing to do."""
    after = plan_skill(plan.skill, places, overlays=replace(plan.overlays, to_restore=None))
    if not plan.is_blocked and (after.is_due or after.is_blocked):
        message = "the skill changed again while your changes were being put in"
        hint = "Wait for the installer to finish, then run 'skill-overlay apply'."
        raise SkillOverlayError(error("installed.unverified", message, plan.skill.file, hint=hint))
