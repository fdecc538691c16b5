"""Bring an installed skill into line with its plan: the store first, and the stamp last."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.plan import Change, LinkChange, Plan, Stage
from hatch_skill_overlay.disk.reader import link_target
from hatch_skill_overlay.document.names import OVERLAY_FILE, OWN_FILES, SKILL_FILE
from hatch_skill_overlay.document.text import decode
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.records import installer_links
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.copies import is_copy
from hatch_skill_overlay.sources.installed.discover import find_installed
from hatch_skill_overlay.sources.installed.live_file import owner_of
from hatch_skill_overlay.sources.installed.sight import trusted_part
from hatch_skill_overlay.sources.installed.upstream import HandEdits
from hatch_skill_overlay.targets.agent.plan import plan_skill
from hatch_skill_overlay.targets.agent.recovery import trust, writing
from hatch_skill_overlay.targets.agent.skill_plan import SkillPlan
from hatch_skill_overlay.targets.agent.survey import Survey, plan_skills


def apply_skills(
    places: Places,
    names: Sequence[str] = (),
    hand_edits: HandEdits = HandEdits.REPORT,
    trusts: bool = True,
) -> Survey:
    """Apply your layers to these skills, or to all, and return what became of each."""
    places = replace(places, assumes_trust=trusts)
    found = plan_skills(places, names, hand_edits)
    if trusts and not (names and all(plan.record is None for plan in found.plans)):
        # In a fresh clone all may be in place, and the user has vouched for it all the same.
        concerned = [plan.skill.workspace for plan in found.yours]
        concerned += (each.workspace for plan in found.yours for each in plan.overlays.beside)
        overlays = () if names else places.lookup_for(None).all_overlays(Layer.WORKSPACE)
        concerned += (w for w in places.workspaces for o in overlays if w == o.parents[3])
        found = replace(found, general=(*found.general, *trust(concerned, places)))
    # Each plan gives way to its outcome, so that the texts of all skills are not held twice.
    plans, found = list(found.plans), replace(found, plans=())
    for index, plan in enumerate(plans):
        plans[index] = apply_plan(plan, places, hand_edits)
    return replace(found, plans=tuple(plans)).checked()


def renew_pointers(places: Places) -> Iterator[Diagnostic]:
    """Word the pointers of the home folder's skills anew, once the hook has come or gone."""
    places = trusted_part(places, is_home_only=True)
    for plan in (plan_skill(skill, places) for skill in find_installed(places)):
        if plan.record and plan.record.ledger.pointers and not plan.skill.checkout:
            yield from (each for each in apply_plan(plan, places).diagnostics if each.is_error)


def apply_plan(
    plan: SkillPlan, places: Places, hand_edits: HandEdits = HandEdits.REPORT
) -> SkillPlan:
    """Carry out the plan. The lock is taken only if it has work, which is then planned again."""
    if not (plan.needs_writing or (plan.record and plan.record.is_changed) or plan.is_blocked):
        return plan
    try:
        with writing(places):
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


def carry_out(plan: SkillPlan, places: Places) -> SkillPlan:
    """Commit a plan that was made under the lock. Returns it, marked if the live skill changed."""
    if plan.record is None:
        return plan
    if not places.is_unasked and (plan.edits or plan.overlays.within or plan.grant):
        said = trust([plan.skill.workspace], places)
        plan = replace(plan, diagnostics=(*plan.diagnostics, *said))
    assert plan.record is not None
    saving = Plan.of(plan.record.changes())
    if not plan.needs_writing:
        commit(saving)
        return plan
    stages, links = _live_stages(plan, places)
    commit(Plan((*saving.stages, *stages), folder=plan.skill.folder, if_changed=_changed_meanwhile))
    _follow_checkout(plan.skill.folder, links, places)
    commit(Plan.of(_with_writes_noted(plan, plan.record.as_saved()).changes()))
    _verify_applied(plan, places)
    return replace(plan, was_written=True)


def _live_stages(plan: SkillPlan, places: Places) -> tuple[list[Stage], dict[str, str]]:
    """The changes to the skill's folder, and the links that are then to be remembered."""
    folder, restored = plan.skill.folder, plan.overlays.to_restore
    overlay = Change(folder / OVERLAY_FILE, plan.overlays.outdated, restored)
    own = plan.overlays.inside.files if plan.overlays.inside and restored is not None else ()
    changes = {f"{OWN_FILES}/{f.name}": Change.to(f.path, f.data, f.mode) for f in own}
    # Until the overlay itself is back, a new plan restores its files again.
    changes |= {OVERLAY_FILE: overlay} if overlay.needs_writing else {}
    changes |= () if plan.is_blocked else plan.added.changes
    relinked = {}
    main = plan.files[0].live
    if plan.is_blocked and main.unconflicted:
        changes[main.inner_path] = Change(main.path, main.data, main.unconflicted)
    # The stamp comes last: with it there, a missing overlay would be one that the user deleted.
    for file in (
        each for each in reversed(plan.files) if each.needs_writing and not plan.is_blocked
    ):
        live, name = file.live, file.live.inner_path
        if file.wanted is None and not live.is_patched and _can_link(folder, name, plan.links):
            relinked[name] = LinkChange(folder / name, plan.links[name], live.upstream)
        else:
            new = live.upstream if file.wanted is None else file.wanted
            changes[name] = Change(folder / name, live.data, new)
    replaced, unfoldings = installer_links.links_on_the_way(folder, changes)
    links = {**plan.links, **replaced}
    # Installers and editors heed no lock of ours, and saving the record took time.
    unchanged = (Change(each.live.path, each.live.data, each.live.data) for each in plan.files)
    stages: list[Stage] = [
        (*unchanged, *installer_links.links_change(places.home, folder, links)),
        tuple(unfoldings),
        (*changes.values(), *relinked.values()),
    ]
    return stages, {name: target for name, target in links.items() if name not in relinked}


def _can_link(folder: Path, name: str, links: installer_links.Links) -> bool:
    return name in links and reader.is_file(installer_links.target_of(folder, name, links))


def _follow_checkout(folder: Path, links: dict[str, str], places: Places) -> None:
    """Give each unfolded folder its checkout's entries, and fold those with nothing of ours."""
    commit(Plan.of(LinkChange(*each) for each in installer_links.link_differences(folder, links)))
    while name := installer_links.foldable(folder, links):
        commit(Plan.of([LinkChange(folder / name, links.pop(name))]))
    commit(Plan.of(installer_links.links_change(places.home, folder, links)))


def _with_writes_noted(plan: SkillPlan, record: Record) -> Record:
    """Note when each file was written, and forget the texts that are no longer live.

    Such a text must not pass for ours if upstream ships it one day.
    """
    for file in (each for each in plan.files if each.needs_writing and not plan.is_blocked):
        if file.wanted is None or file.live.name == SKILL_FILE or file.live.is_merged:
            record.written.forget(file.live.name, decode(file.live.data))
        if file.wanted is not None and file.live.name != SKILL_FILE:
            record.written.keep_time(file.live.name, file.live.written)
    for name, change in () if plan.is_blocked else plan.added.changes:
        if change.old is not None and not (change.new and is_copy(change.old, change.new)):
            record.written.keep_added(name, change.old, is_there=False)
        if change.new is not None:
            record.written.keep_added_time(name, reader.modified_at(change.path))
    if plan.was_rolled_back and not plan.is_blocked:
        record.written.keep_folder(owner_of(plan.skill))
    return record


def _verify_applied(plan: SkillPlan, places: Places) -> None:
    """Raise unless every layer is present, which it is if a new plan finds nothing to do."""
    after = plan_skill(
        plan.skill, places, overlays=replace(plan.overlays, to_restore=None, outdated=None)
    )
    if not plan.is_blocked and (after.needs_writing or after.is_blocked):
        raise SkillOverlayError(_changed_meanwhile(plan.skill.file))


def _changed_meanwhile(path: Path) -> Diagnostic:
    message = "the skill changed again while your changes were being put in"
    hint = "Wait for the installer to finish, then run 'skill-overlay apply'."
    return error("installed.unverified", message, path, hint=hint)
