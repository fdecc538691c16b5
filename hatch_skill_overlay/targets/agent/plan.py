"""What one installed skill should be: upstream, plus edits, plus overlays.

`apply`, its dry run, `status`, `diff`, `show` and the preview all read this one plan.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.compose import Base, compose
from hatch_skill_overlay.context.installed_skill import InstalledSkill, Origin
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.settings import Settings
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.document.frontmatter import version_in
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.stamp import Stamp, add_stamp
from hatch_skill_overlay.document.text import decode, split_lines, text_digest, to_lf
from hatch_skill_overlay.edits import Status, line_origins
from hatch_skill_overlay.edits.replay import Edit, EditResult, line_owners, replay
from hatch_skill_overlay.overlay.following import check_unplaced
from hatch_skill_overlay.overlay.layers import Layer, Line, Span
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.records.installer_links import (
    Links,
    foldable,
    link_differences,
    links_not_replaced,
    remembered_links,
    target_of,
)
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.store import Record, content_id, is_utf8, open_record
from hatch_skill_overlay.sources.installed.anchors import earlier_texts, track_anchors
from hatch_skill_overlay.sources.installed.git_merges import (
    is_on_another_branch,
    with_merge_decided,
)
from hatch_skill_overlay.sources.installed.live_file import (
    InstallerVisit,
    LiveFile,
    name_in_folder,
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
)
from hatch_skill_overlay.sources.installed.rollbacks import is_rolled_back, with_latest_overlay
from hatch_skill_overlay.sources.installed.upstream import (
    HandEdits,
    keep_hand_edit,
    lacks_history,
    restart_history,
    with_upstream_decided,
)
from hatch_skill_overlay.sources.personal.tracked import exposed_warnings
from hatch_skill_overlay.targets.agent import git_messages, messages
from hatch_skill_overlay.targets.agent.whereabouts import Texts, with_places


class State(StrEnum):
    UNTOUCHED = "untouched"
    """It has no change of yours."""
    CURRENT = "current"
    PENDING = "pending"
    """`apply` has something to write."""
    UPDATED = "updated"
    """This run wrote it."""
    BLOCKED = "blocked"


@dataclass(frozen=True)
class FilePlan:
    live: LiveFile
    edited: bytes
    """Upstream with the edits that apply, as UTF-8."""
    wanted: bytes | None
    """`None` if the file is to be as it was installed."""

    @property
    def base(self) -> str:
        return self.edited.decode()

    @property
    def needs_writing(self) -> bool:
        if self.wanted is None:
            return self.live.is_ours
        # Git may check a committed skill out with other line ends.
        return to_lf(decode(self.wanted)) != to_lf(decode(self.live.data))


@dataclass(frozen=True)
class SkillPlan:
    skill: InstalledSkill
    record: Record | None = None
    """With what this plan adds to it. `None` if the skill could not be planned."""
    version: str = ""
    files: tuple[FilePlan, ...] = ()
    """`SKILL.md` first."""
    edits: tuple[EditResult, ...] = ()
    overlays: Overlays = field(default_factory=Overlays)
    merged: Merged | None = None
    links: Mapping[str, str] = field(default_factory=dict)
    was_upgraded: bool = False
    was_rolled_back: bool = False
    is_blocked: bool = False
    """The live files must stay as they are; `diagnostics` says why."""
    saved: tuple[Path, ...] = ()
    """The copies of hand edits that this plan undoes."""
    was_written: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def state(self) -> State:
        if self.is_blocked:
            return State.BLOCKED
        if self.was_written:
            return State.UPDATED
        if self.needs_writing:
            return State.PENDING
        return State.CURRENT if self.record and self.record.ledger.has_changes else State.UNTOUCHED

    @property
    def is_yours(self) -> bool:
        """Whether you changed this skill, or a change of yours is just leaving it."""
        return self.state is not State.UNTOUCHED

    @cached_property
    def needs_writing(self) -> bool:
        """Whether the live skill differs from the plan."""
        folder = self.skill.folder
        if self.overlays.to_restore or self.overlays.outdated:
            return True
        if self.is_blocked:
            return any(file.live.unconflicted for file in self.files)
        return bool(
            any(file.needs_writing for file in self.files)
            or any(link_differences(folder, self.links))
            or foldable(folder, self.links)
        )

    def blame(self) -> Iterator[Line]:
        if self.merged is None or self.record is None:
            return
        own = [result for result in self.edits if result.edit.file == SKILL_FILE]
        upstream, path = self.files[0].live.upstream_text, self._upstream_file(self.record)
        owners = line_owners(without_our_marks(upstream), own)
        indexes = line_origins(split_lines(upstream), split_lines(without_our_marks(upstream)))
        for line in self.merged.blame():
            if line.layer is Layer.BASE and line.number:
                owner = owners[line.number - 1]
                if isinstance(owner, Edit):
                    line = Line(line.text, Layer.EDIT, self.record.edit_path(owner))
                else:
                    index = indexes[owner - 1]
                    line = Line(line.text, Layer.BASE, path, None if index is None else index + 1)
            yield line

    def _upstream_file(self, record: Record) -> Path | None:
        """The file that holds upstream's `SKILL.md` now; the live one may have our lines too."""
        main = self.files[0].live
        if main.data == main.upstream:
            return main.path
        paths = [record.folder / e.snapshot for e in record.ledger.of(Event.UPSTREAM, SKILL_FILE)]
        if main.inner_path in self.links:
            paths.append(target_of(self.skill.folder, main.inner_path, self.links))
        present = filter(reader.is_file, reversed(paths))
        return next((path for path in present if read_bytes(path) == main.upstream), None)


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
        return _plan(skill, places, record, overlays, hand_edits)
    except SkillOverlayError as problem:
        has_layers = overlays and (overlays.inside or overlays.attached)
        if record and not (record.ledger.has_changes or has_layers):
            found = tuple(replace(each, severity="warning") for each in problem.diagnostics)
            return SkillPlan(skill, diagnostics=found)
        return SkillPlan(skill, is_blocked=True, diagnostics=problem.diagnostics)


def version_of(skill: InstalledSkill, upstream: str) -> str:
    return skill.version or version_in(upstream) or text_digest(upstream)[:12]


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
    was_reinstalled = not is_as_we_left_it and skill.origin is not Origin.OWN
    overlays = track_overlay(found, skill, places, record, was_reinstalled)
    if is_gap := lacks_history(main, skill):
        main, links = restart_history(main, skill, record, overlays.inside is not None), {}
    main = with_upstream_decided(main, skill, record, hand_edits)
    track_pointer(overlays, skill, places, record, main.upstream_text)
    track_anchors(overlays.inside, overlays.attached, record, main.upstream)

    version = version_of(skill, main.upstream_text)
    was_upgraded, visit = _since_last_time(main, version, skill, record)
    visit = InstallerVisit.ROLLBACK if is_rollback else visit
    others, results = _plan_others(skill, record, links, visit, hand_edits)
    first, merged, main_results = _plan_main(main, others, overlays, skill, record)
    files = (first, *others)
    by_id = {each.edit.id: _placed(each, skill, files) for each in (*main_results, *results)}
    links = links_not_replaced(
        skill.folder, links, [f.live.inner_path for f in files if f.live.is_ours]
    )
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
        diagnostics=(messages.gap(skill),)
        if is_gap
        else tuple(_lost_source_warning(main, skill, links)),
    )
    return _conclude(plan, record, merged, hand_edits, places.project.settings)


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
) -> tuple[FilePlan, Merged, Sequence[EditResult]]:
    """`SKILL.md` with your layers, and with a stamp unless it is to be as it was installed."""
    base, pointers = Base(without_our_marks(main.upstream_text)), record.ledger.pointers
    composed = compose(base, layers_of(skill, record.edits_of(SKILL_FILE), overlays.inside, record))
    # Most skills have no edits, and then one copy of the text serves.
    edited = main.upstream if (encoded := composed.edited.encode()) == main.upstream else encoded
    # The stamp also tells of an upgrade for the other files, so an edit of any file needs it.
    is_edited = composed.edited != base.text or any(f.wanted is not None for f in others)
    if not (is_edited or overlays.inside or pointers):
        return (
            FilePlan(main, edited, None),
            Merged((Span(edited, Layer.BASE, None, 1),)),
            composed.edits,
        )
    wanted = _stamped(composed.merged.text, main, skill)
    return FilePlan(main, edited, wanted), composed.merged, composed.edits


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
    plan: SkillPlan, record: Record, merged: Merged, hand_edits: HandEdits, settings: Settings
) -> SkillPlan:
    """Say what stands in the way, and add to the record what `apply` would note."""
    obstacles = [each for each in merged.diagnostics if each.is_error and each.path]
    remarks = list[Diagnostic]()
    for file in plan.files:
        live = file.live
        remarks += git_messages.undone_upgrades(live, record)
        wanted = merged.text if live.name == SKILL_FILE else file.base
        if not (live.is_hand_edited or live.is_merged) or to_lf(live.text) == to_lf(wanted):
            continue
        copy = keep_hand_edit(live, record)
        if not live.is_hand_edited:
            remarks.append(git_messages.composed_anew(live, plan.version, copy, record))
        elif hand_edits is HandEdits.DISCARD:
            plan = replace(plan, saved=(*plan.saved, copy))
        else:
            explain = git_messages.conflict if live.has_conflict else messages.hand_edit
            obstacles.append(explain(plan.skill, live))
    if plan.skill.checkout and (record.ledger.has_changes or plan.needs_writing):
        obstacles.append(messages.in_checkout(plan.skill))
        plan = replace(
            plan, overlays=replace(plan.overlays, to_restore=None, outdated=None), links={}
        )
    is_blocked = bool(obstacles) or plan.overlays.is_unreadable
    if not is_blocked:
        _record_outcome(plan, record)
    elsewhere = [each for each in plan.edits if is_on_another_branch(each.edit, record)]
    diagnostics = [
        *plan.diagnostics,
        *plan.overlays.diagnostics,
        *obstacles,
        *(() if is_blocked else remarks),
        *(each for each in merged.diagnostics if each.path),
        *_lost_anchors(plan.overlays.attached, merged, record),
        *messages.of_edits(plan.skill, [e for e in plan.edits if e not in elsewhere], record),
        *(git_messages.left_behind(plan.skill, each.edit, record) for each in elsewhere),
    ]
    if not (plan.skill.workspace or is_blocked):
        written = [f.live.path for f in plan.files if f.wanted is not None and f.needs_writing]
        diagnostics += exposed_warnings([*written, record.path] if written else ())
    # A setting of one project must not hide why a skill stays as it is.
    shown = {*obstacles, *settings.without_ignored(diagnostics)}
    return replace(
        plan, is_blocked=is_blocked, diagnostics=unique(filter(shown.__contains__, diagnostics))
    )


def _lost_anchors(attached: Overlay | None, merged: Merged, record: Record) -> Iterator[Diagnostic]:
    if attached and attached.anchors:
        earlier = earlier_texts(attached, record, is_attached=True)
        yield from check_unplaced(attached, merged.lines, earlier)


def _record_outcome(plan: SkillPlan, record: Record) -> None:
    snapshots = {}
    record.settle_merge()
    for file in plan.files:
        live = file.live
        has_edits = any(result.edit.file == live.name for result in plan.edits)
        # Another branch may still have the edits that this one has reverted.
        is_followed = has_edits or (
            record.is_shared and record.ledger.of(Event.UPSTREAM, live.name)
        )
        if is_followed or live.is_ours or (live.name == SKILL_FILE and record.ledger.has_changes):
            snapshots[live.name] = record.keep_upstream(
                live.name, live.upstream, plan.version
            ).snapshot
        if live.is_merged and file.needs_writing and not live.is_hand_edited:
            # Once the merge is settled, only this tells a run after a kill what the file is.
            record.keep_written(live.name, decode(live.data), live.upstream)
        if file.wanted is not None and live.name != SKILL_FILE:
            record.keep_written(live.name, file.base, live.upstream)
            record.keep_time(live.name, None if file.needs_writing else live.written)
        elif file.wanted is not None and plan.merged:
            record.keep_stamp(text_digest(plan.merged.text), live.upstream)
    outcomes = {entry.id: (Status.APPLIED.value, entry.snapshot) for entry in record.ledger.edits}
    outcomes |= {entry.id: (entry.what, entry.snapshot) for entry in record.ledger.of(Event.REPLAY)}
    for result in plan.edits:
        entry, snapshot = result.edit, snapshots.get(result.edit.file, "")
        if outcomes[entry.id] != (result.status.value, snapshot):
            status = result.status.value
            record.add(
                LedgerEntry(Event.REPLAY, entry.id, plan.version, entry.file, status, "", snapshot)
            )
    if plan.skill.origin is Origin.PLUGIN and record.ledger.entries:
        _record_folder(plan, record)


def _record_folder(plan: SkillPlan, record: Record) -> None:
    """Note what a plugin's folder holds, since a rollback may bring us back to it."""
    owner = owner_of(plan.skill)
    if record.was_last_in(owner) is None and not (record.is_changed or plan.needs_writing):
        return
    for file in plan.files[1:]:
        for text in ("", file.base):
            record.keep_written(
                name_in_folder(file.live.name, plan.skill), text, file.live.upstream
            )
    # A rollback lasts until its files are written.
    record.keep_folder("" if plan.was_rolled_back and plan.needs_writing else owner)
