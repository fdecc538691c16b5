"""Work out what one installed skill should be: upstream, plus edits, plus overlays.

`apply`, its dry run, `status`, `diff`, `show` and the preview all read this one plan.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hatch_skill_overlay.compose import Base, Composed, compose
from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.context.audience import is_shared_from_home
from hatch_skill_overlay.context.installed_skill import InstalledSkill, Origin
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import link_target
from hatch_skill_overlay.document.formatters import reads_the_same
from hatch_skill_overlay.document.frontmatter import version_in
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.stamp import Stamp, add_stamp
from hatch_skill_overlay.document.text import decode, split_lines, text_digest, to_lf
from hatch_skill_overlay.edits import Status
from hatch_skill_overlay.edits.replay import EditResult, replay
from hatch_skill_overlay.overlay.following import AnchorSearch, check_unplaced, search_anchors
from hatch_skill_overlay.overlay.layers import Layer, Span
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.records.installer_links import (
    Links,
    links_not_replaced,
    remembered_links,
    target_of,
)
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record, is_utf8, open_record
from hatch_skill_overlay.records.written import content_id
from hatch_skill_overlay.sources.installed.anchors import earlier_texts, track_anchors
from hatch_skill_overlay.sources.installed.checkouts import checkout_version
from hatch_skill_overlay.sources.installed.copies import track_files, track_for_all
from hatch_skill_overlay.sources.installed.git_merges import (
    is_on_another_branch,
    with_merge_decided,
)
from hatch_skill_overlay.sources.installed.live_file import (
    InstallerVisit,
    LiveFile,
    owner_of,
    read_main,
    read_other,
)
from hatch_skill_overlay.sources.installed.overlays import (
    Overlays,
    find_overlays,
    layers_of,
    track_overlay,
    track_pointer,
    with_only_effective,
)
from hatch_skill_overlay.sources.installed.rollbacks import is_rolled_back, with_latest_overlay
from hatch_skill_overlay.sources.installed.upstream import (
    HandEdits,
    keep_hand_edit,
    lacks_history,
    restart_history,
    with_upstream_decided,
)
from hatch_skill_overlay.targets.agent import git_messages, messages
from hatch_skill_overlay.targets.agent.added_files import AddedFiles, plan_added_files
from hatch_skill_overlay.targets.agent.bookkeeping import record_outcome
from hatch_skill_overlay.targets.agent.overlay_checks import (
    hidden_edit_warnings,
    key_faults,
    news,
    pinned_grant_errors,
)
from hatch_skill_overlay.targets.agent.own_text import check_own_text, checkout_obstacles
from hatch_skill_overlay.targets.agent.skill_plan import FilePlan, SkillPlan
from hatch_skill_overlay.targets.agent.whereabouts import Texts, with_places


def plan_skill(
    skill: InstalledSkill,
    places: Places,
    record: Record | None = None,
    *,
    hand_edits: HandEdits = HandEdits.REPORT,
    overlays: Overlays | None = None,
) -> SkillPlan:
    """Work out what the skill should be, from `record` or else its stored one. It changes neither.

    This never raises: a skill that cannot be planned is blocked, and holds up no other.
    """
    try:
        record = record.copy() if record else open_record(skill)
        overlays = overlays or find_overlays(skill, places)
        if overlays.every or record.ledger.edits:
            skill = sparing_git(skill, places)
        return _plan(skill, places, record, overlays, hand_edits)
    except SkillOverlayError as problem:
        if record and not (record.ledger.has_changes or (overlays and overlays.every)):
            found = tuple(replace(each, severity="warning") for each in problem.diagnostics)
            return SkillPlan(skill, diagnostics=found)
        return SkillPlan(skill, is_blocked=True, diagnostics=problem.diagnostics)


def sparing_git(skill: InstalledSkill, places: Places) -> InstalledSkill:
    """The skill, as a checkout if it lies in the home folder and git would pass its text on."""
    is_clone = reader.exists(skill.folder / ".git")
    if skill.checkout or skill.workspace or link_target(skill.folder):
        return skill
    if is_clone or is_shared_from_home(skill.file, places.home):
        return replace(skill, checkout=skill.folder)
    return skill


def version_of(skill: InstalledSkill, upstream: str) -> str:
    known = skill.version or checkout_version(skill)
    return known or version_in(upstream) or text_digest(upstream)[:12]


def _plan(
    skill: InstalledSkill, places: Places, record: Record, found: Overlays, hand_edits: HandEdits
) -> SkillPlan:
    if not is_utf8("".join(skill.places)):
        raise SkillOverlayError(messages.misnamed(skill))
    links = remembered_links(places.home, skill.folder)
    main = with_merge_decided(read_main(skill, record, links), skill, record, links)
    if is_rollback := is_rolled_back(main, skill, record):
        found = with_latest_overlay(found, skill, record)
    is_as_we_left_it = main.is_merged or (main.stamp and main.is_ours and not is_rollback)
    was_reinstalled = not is_as_we_left_it and skill.origin is not Origin.OWN and not skill.checkout
    overlays = track_overlay(found, skill, places, record, was_reinstalled)
    if is_gap := lacks_history(main, skill):
        main, links = restart_history(main, skill, record, bool(overlays.within)), {}
    main = with_upstream_decided(main, skill, record, hand_edits)
    overlays, searches = _tracked(overlays, main, skill, places, record)

    version = version_of(skill, main.upstream_text)
    was_upgraded, visit = _since_last_time(main, version, skill, record)
    visit = InstallerVisit.ROLLBACK if is_rollback else visit
    others, results = _plan_others(skill, record, links, visit, hand_edits)
    first, merged, composed = _plan_main(main, others, overlays, skill, record)
    files = (first, *others)
    by_id = {each.edit.id: _placed(each, skill, files) for each in (*composed.edits, *results)}
    links = links_not_replaced(
        skill.folder, links, [f.live.inner_path for f in files if f.live.is_ours]
    )
    added = AddedFiles()
    if not (skill.checkout or overlays.is_unreadable):
        added = plan_added_files(skill, overlays.within, record, links, was_reinstalled)
    plan = SkillPlan(
        skill,
        record,
        version,
        files,
        tuple(by_id[entry.id] for entry in record.ledger.edits),
        overlays,
        merged,
        links,
        was_upgraded,
        is_rollback,
        added=added,
        searches=searches,
        diagnostics=(messages.gap(skill),)
        if is_gap
        else tuple(_lost_source_warning(main, skill, links)),
    )
    return _conclude(plan, record, composed, hand_edits, places)


def _tracked(
    overlays: Overlays, main: LiveFile, skill: InstalledSkill, places: Places, record: Record
) -> tuple[Overlays, tuple[AnchorSearch, ...]]:
    """The overlays that have a say in this skill, noted in its record."""
    searches: list[AnchorSearch] = []
    if wide := [each for each in overlays.every if each.is_for_all and each.anchors]:
        text = replay(record.edits_of(SKILL_FILE), main.upstream_text)[0]
        searches = search_anchors(wide, text, earlier_texts(wide, skill, record))
    overlays = with_only_effective(overlays, searches)
    if not overlays.is_unreadable:
        track_for_all(next((e for e in reversed(overlays.within) if e.is_for_all), None), record)
        track_files([each for each in overlays.within if each is not overlays.inside], True, record)
        track_files(filter(None, [overlays.inside]), False, record)
    track_pointer(overlays, skill, places, record, main.upstream_text)
    track_anchors(overlays.every, skill, record, main.upstream)
    return overlays, tuple(searches)


def _placed(result: EditResult, skill: InstalledSkill, files: Sequence[FilePlan]) -> EditResult:
    if result.status is Status.APPLIED:
        return result
    texts = {f.live.name: Texts(f.base, decode(f.wanted or f.edited)) for f in files}
    return with_places(result, skill, texts)


def _since_last_time(
    main: LiveFile, version: str, skill: InstalledSkill, record: Record
) -> tuple[bool, InstallerVisit]:
    """Whether upstream has moved on since its last snapshot, and what its installer did."""
    snapshots = record.ledger.of(Event.UPSTREAM, SKILL_FILE)
    if not snapshots:
        return False, InstallerVisit.NONE if main.is_ours else InstallerVisit.AGAIN
    is_new_version = snapshots[-1].version != version
    last_text = decode(record.content_of(snapshots[-1]) or b"")
    has_moved = is_new_version or to_lf(last_text) != to_lf(main.upstream_text)
    if main.is_ours:
        # A version that comes from the text says nothing about who wrote the other files.
        is_new_record = is_new_version and skill.version is not None
        return has_moved, InstallerVisit.AGAIN if is_new_record else InstallerVisit.NONE
    # `install` takes the snapshot itself, so there the last replay tells what we had met.
    replayed_versions = [
        e.version for e in record.ledger.entries if e.event in (Event.EDIT, Event.REPLAY)
    ]
    is_new_to_us = has_moved or bool(record.ledger.edits and replayed_versions[-1] != version)
    return has_moved, InstallerVisit.UPGRADE if is_new_to_us else InstallerVisit.AGAIN


def _plan_others(
    skill: InstalledSkill,
    record: Record,
    links: Links,
    visit: InstallerVisit,
    hand_edits: HandEdits,
) -> tuple[list[FilePlan], list[EditResult]]:
    """Each file besides `SKILL.md` that was ever edited."""
    files, results = [], []
    for name in sorted({entry.file for entry in record.ledger.of(Event.EDIT)} - {SKILL_FILE}):
        live = read_other(name, skill, record, links, visit)
        live = live and with_merge_decided(live, skill, record, links)
        live = live and with_upstream_decided(live, skill, record, hand_edits)
        base, own = replay(record.edits_of(name), live.upstream_text if live else None)
        results += own
        if live:
            wanted = None if base == live.upstream_text else base.encode()
            files.append(FilePlan(live, base.encode(), wanted))
    return files, results


def _plan_main(
    main: LiveFile,
    others: Sequence[FilePlan],
    overlays: Overlays,
    skill: InstalledSkill,
    record: Record,
) -> tuple[FilePlan, Merged, Composed]:
    """`SKILL.md` with your layers, and with a stamp unless it is to be as it was installed."""
    base, pointers = Base(without_our_marks(main.upstream_text)), record.ledger.pointers
    edits = record.edits_of(SKILL_FILE)
    composed = compose(base, layers_of(skill, base.text, edits, overlays.within, record))
    # Most skills have no edits, and then one copy of the text serves.
    edited = main.upstream if (encoded := composed.edited.encode()) == main.upstream else encoded
    # The stamp also tells of an upgrade for the other files, so an edit of any file needs it.
    is_edited = composed.edited != base.text or any(f.wanted is not None for f in others)
    if not (is_edited or overlays.within or pointers or record.ledger.grant):
        return (
            FilePlan(main, edited, None),
            Merged((Span(edited, Layer.BASE, None, 1),)),
            composed,
        )
    wanted = _stamped(composed.merged.text, main, skill)
    return FilePlan(main, edited, wanted), composed.merged, composed


def _lost_source_warning(
    main: LiveFile, skill: InstalledSkill, links: Links
) -> Iterator[Diagnostic]:
    """Warn if the file that the installer's link led to is gone.

    Our real file in the link's place hides that.
    """
    if main.inner_path in links:
        target = target_of(skill.folder, main.inner_path, links)
        if not reader.is_file(target):
            yield messages.source_gone(skill, target)


def _stamped(text: str, main: LiveFile, skill: InstalledSkill) -> bytes:
    # A teammate's stamp is kept as it is, so that the committed file does not flip.
    owner = main.stamp.owner if main.stamp and main.is_ours else owner_of(skill)
    return add_stamp(text, Stamp(owner, content_id(main.upstream), text_digest(text))).encode()


def _conclude(
    plan: SkillPlan, record: Record, composed: Composed, hand_edits: HandEdits, places: Places
) -> SkillPlan:
    """Say what stands in the way, and add to the record what `apply` would note."""
    merged = plan.merged or composed.merged
    findings = [
        *(each for each in merged.diagnostics if each.path),
        *key_faults(composed, plan.skill),
    ]
    obstacles = [each for each in findings if each.is_error]
    obstacles += pinned_grant_errors(composed, plan.skill)
    remarks = list[Diagnostic]()
    for file in plan.files:
        live = file.live
        remarks += git_messages.undone_upgrades(live, record)
        wanted = merged.text if live.name == SKILL_FILE else file.base
        if not (live.is_hand_edited or live.is_merged) or reads_the_same(live.text, wanted):
            continue
        copy = keep_hand_edit(live, record)
        if not live.is_hand_edited:
            remarks.append(git_messages.composed_anew(live, plan.version, copy, record))
        elif hand_edits is HandEdits.DISCARD:
            plan = replace(plan, saved=(*plan.saved, copy))
        else:
            explain = git_messages.conflict if live.has_conflict else messages.hand_edit
            obstacles.append(explain(plan.skill, live))
    if plan.skill.checkout:
        obstacles += checkout_obstacles(plan, record)
        plan = replace(
            plan, overlays=replace(plan.overlays, to_restore=None, outdated=None), links={}
        )
    is_blocked = bool(obstacles) or plan.overlays.is_unreadable
    if not is_blocked:
        record_outcome(plan, record)
    elsewhere = [each for each in plan.edits if is_on_another_branch(each.edit, record)]
    diagnostics = [
        *plan.diagnostics,
        *plan.overlays.diagnostics,
        *obstacles,
        *(() if is_blocked else remarks),
        *findings,
        *plan.added.diagnostics,
        *hidden_edit_warnings(plan),
        *(() if is_blocked else news(plan, composed, record)),
        *_lost_anchors(plan, merged, record),
        *(() if is_blocked else check_own_text(plan, record, places)),
        *messages.of_edits(plan.skill, [e for e in plan.edits if e not in elsewhere], record),
        *(git_messages.left_behind(plan.skill, each.edit, record) for each in elsewhere),
    ]
    # A setting of one project must not hide why a skill stays as it is.
    shown = {*obstacles, *places.without_ignored(diagnostics)}
    return replace(
        plan, is_blocked=is_blocked, diagnostics=unique(filter(shown.__contains__, diagnostics))
    )


def _lost_anchors(plan: SkillPlan, merged: Merged, record: Record) -> Iterator[Diagnostic]:
    for overlay in (each for each in plan.overlays.beside if each.anchors):
        earlier = earlier_texts([overlay], plan.skill, record)
        is_followed = plan.skill.is_hooked and plan.skill.hosts == (CLAUDE,)
        found = check_unplaced(overlay, merged.lines, earlier, is_followed)
        # The heading may be one that an overlay in the file has cut out, or brought in.
        in_base = check_unplaced(overlay, split_lines(plan.files[0].base), earlier, is_followed)
        lines = {each.line for each in in_base}
        yield from (each for each in found if each.line in lines)
