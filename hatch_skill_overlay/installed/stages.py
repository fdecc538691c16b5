"""Turn what was decided for a skill into changes to files, in an order that survives a kill.

The store comes first, with what is about to be written. Then come the skill's files, and
`SKILL.md` last of those: once its stamp is there, a missing overlay is one that the user deleted.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.disk.commit import Change, LinkChange, Plan, Stage
from hatch_skill_overlay.disk.paths import folded
from hatch_skill_overlay.document.names import OVERLAY_FILE, OWN_FILES
from hatch_skill_overlay.document.text import searchable, text_in
from hatch_skill_overlay.installed import messages
from hatch_skill_overlay.installed.copies import is_copy
from hatch_skill_overlay.installed.evidence import Judge, LiveFile
from hatch_skill_overlay.installed.installers import FOLDER, INSTALL_RECORD, links_data, links_file
from hatch_skill_overlay.installed.keeping import private_copies, private_files
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.release import Release, receipt_for
from hatch_skill_overlay.installed.seen import Seen, Sighting
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import LEDGER, Record, git_files


class Incoming(NamedTuple):
    """Upstream's files as `install` brings them."""

    release: Release
    mark: str
    """What the installer's record will be."""
    dropped: tuple[str, ...] = ()
    """The files of the installed version that this one lacks."""
    is_rollback: bool = False


class Findings(NamedTuple):
    """What a decision has found, beside its plan."""

    files: Mapping[str, LiveFile]
    overlay_files: Iterable[Change]
    seen: Seen
    notes: Mapping[str, str]
    judge: Judge


def with_stages(
    plan: SkillPlan, observed: Observed, findings: Findings, incoming: Incoming | None
) -> SkillPlan:
    """The plan, with every change to a file that it takes."""
    skill, layout, record = plan.skill, observed.layout, plan.record
    assert record is not None
    our_files = [observed.on_disk(f.live.name) for f in plan.files if f.live.is_ours]
    standing = {} if skill.checkout else layout.standing(our_files)
    writes, relinked = _live_changes(plan, observed, findings, incoming, standing)
    replaced, unfolded = layout.unfolding(writes)
    links = {**standing, **replaced}
    gone = {*relinked, *(name for name, change in writes.items() if change.new is None)}
    folded = layout.foldable(standing, writes.keys() - gone, gone) if not plan.is_blocked else []
    strays = () if plan.is_blocked else layout.differences(standing, gone - relinked.keys())
    last = [writes.pop(skill.file.name)] if skill.file.name in writes else []
    live: list[Stage] = [
        tuple(LinkChange(skill.folder / name, inner) for name, inner in unfolded.items()),
        (*writes.values(), *last, *relinked.values()),
        tuple(LinkChange(skill.folder / name, target) for name, target in strays),
        *((LinkChange(skill.folder / name, standing[name]),) for name in folded),
    ]
    if incoming and not plan.is_blocked:
        live = _between_receipts(live, observed, incoming)
    first = _restored(plan, observed, findings, outdated=True)
    needs_writing = any(live) or bool(first)
    if not (needs_writing or plan.is_blocked):
        record.settle_merge()

    now = _seen_now(observed, findings, incoming)
    end = _seen_afterwards(
        plan, observed, findings, now, [*writes.values(), *last], links, relinked
    )
    end = replace(end, mark=incoming.mark) if incoming else end
    linked = {**layout.links, **{name: standing[name] for name in relinked}}
    end = replace(
        end,
        links={
            n: t
            for n, t in linked.items()
            if n in end.files.keys() - writes.keys() - replaced.keys()
        },
    )
    coming = {n: each for n, each in end.files.items() if each != now.files.get(n)}
    start = replace(now, coming=coming) if needs_writing else end
    remaining = {n: target for n, target in links.items() if n not in (*relinked, *folded)}
    store = _Store(observed)
    saving = (
        *first.values(),
        *findings.overlay_files,
        *store.git_files(record),
        *record.changes(),
        *private_copies(observed),
        *store.changes(start, {**layout.remembered, **links} if needs_writing else remaining),
    )
    # Installers, editors and our other runs may have been faster.
    guards = (
        [Change(record.path, record.stored[LEDGER], record.stored[LEDGER])]
        if not record.is_changed
        else []
    )
    present = (f.live for f in plan.files if f.live.name in observed.files)
    guards += (Change(each.path, each.data, each.data) for each in present)
    closing = (
        (*_closing_changes(plan, record), *store.changes(end, remaining)) if needs_writing else ()
    )
    stages = ((*guards, *saving), *live, closing)
    said = list(messages.lost_source(plan.files[0].live, observed, standing))
    return replace(
        plan,
        links=standing,
        needs_writing=needs_writing,
        changes=Plan(stages, folder=skill.folder, if_changed=messages.changed_meanwhile),
        diagnostics=(*observed.places.without_ignored(said), *plan.diagnostics),
    )


def sightings_of(files: Mapping[str, LiveFile], judge: Judge) -> dict[str, Sighting]:
    """The text files as they are. One that waits for a decision stays as it was last seen."""
    found = {}
    for name, live in files.items():
        upstream = None if live.source is None else live.upstream
        now = Sighting(live.data, live.source, upstream)
        is_open = live.is_hand_edited or name in judge.discarded
        if (own := judge.last(name) if is_open else now) and text_in(live.data) is not None:
            found[name] = own
    return found


def _live_changes(
    plan: SkillPlan,
    observed: Observed,
    findings: Findings,
    incoming: Incoming | None,
    standing: Mapping[str, str],
) -> tuple[dict[str, Change], dict[str, LinkChange]]:
    """The files to write or remove in the skill's folder, and those that become links again."""
    skill = plan.skill
    writes, relinked = _restored(plan, observed, findings, outdated=False), dict[str, LinkChange]()
    if plan.is_blocked or (skill.checkout and not incoming):
        return writes, relinked
    writes |= plan.added.changes
    if incoming:
        writes |= _upstream_changes(plan, observed, incoming)
    for file in () if incoming else plan.files:
        live, name = file.live, observed.on_disk(file.live.name)
        is_back = file.wanted is None and live.upstream == observed.files[live.name].behind
        if is_back and name in standing:
            relinked[name] = LinkChange(live.path, standing[name], live.upstream)
        elif file.needs_writing:
            writes[name] = Change(live.path, live.data, file.wanted or live.upstream)
    return writes, relinked


def _restored(
    plan: SkillPlan, observed: Observed, findings: Findings, outdated: bool
) -> dict[str, Change]:
    """The changes that bring an overlay back, or else that replace an `outdated` one."""
    skill, overlays, changes = plan.skill, plan.overlays, {}
    if skill.checkout or outdated != bool(overlays.outdated):
        return {}
    if overlays.inside and overlays.to_restore is not None:
        for file in (f for f in overlays.inside.files if f.name not in observed.own_files):
            changes[f"{OWN_FILES}/{file.name}"] = Change(file.path, None, file.data, file.mode)
    if overlays.to_restore is not None or overlays.outdated:
        # Until the overlay itself is back, a new plan restores its files again.
        path = skill.folder / OVERLAY_FILE
        changes[OVERLAY_FILE] = Change(path, overlays.outdated, overlays.to_restore)
    elif _has_lost_private(observed, findings):
        changes = {
            n: Change(skill.folder / n, None, data) for n, data in observed.seen.private.items()
        }
    return changes


def _has_lost_private(observed: Observed, findings: Findings) -> bool:
    names = observed.layout.entries.get(FOLDER, ())
    is_gone = OVERLAY_FILE not in names and OWN_FILES not in names
    is_unlinked = FOLDER not in observed.layout.links
    return bool(observed.seen.private) and is_gone and is_unlinked and findings.judge.was_rewritten


def _upstream_changes(plan: SkillPlan, observed: Observed, incoming: Incoming) -> dict[str, Change]:
    """The changes that put the incoming files in place, with the layers in them."""
    folder, changes = plan.skill.folder, {}
    # Where git would share the files, the layers arrive by hook.
    planned = {} if plan.skill.checkout else {file.live.name: file for file in plan.files}
    # Where case does not count, removing the old spelling of a name removes the file.
    respelt = set(map(folded, incoming.dropped))
    for name in (name for name in incoming.dropped if name not in plan.added.names):
        old = observed.files.get(name)
        changes[name] = Change(folder / name, old and old.data, None)
    for name, file in incoming.release.files.items():
        old, own = observed.files.get(name), planned.get(name)
        data = (own and own.wanted) or file.data
        has_mode = old and (os.name == "nt" or bool(old.mode & 0o100) == file.is_executable)
        is_there = old and (old.data == data or (own and own.wanted and not own.needs_writing))
        if folded(name) in respelt or not (has_mode and is_there):
            mode = 0o755 if file.is_executable else 0o644
            changes[name] = Change(folder / name, old and old.data, data, mode)
    return changes


def _between_receipts(live: list[Stage], observed: Observed, incoming: Incoming) -> list[Stage]:
    """The stages, after a receipt that names both the old and the new contents, and before the new.

    After a kill at any write, the next install then knows each file for ours.
    """
    path, goal = observed.skill.folder / INSTALL_RECORD, receipt_for(incoming.release)
    start = (observed.receipt or replace(goal, files={})).on_the_way_to(goal).encode()
    return [
        (Change(path, observed.stored[path], start),),
        *live,
        (Change(path, start, goal.encode()),),
    ]


def _seen_now(observed: Observed, findings: Findings, incoming: Incoming | None) -> Seen:
    """What was seen, which holds also if nothing is written."""
    judge = findings.judge
    files = sightings_of(judge.files if incoming else findings.files, judge)
    is_waiting = any(live.is_hand_edited for live in findings.files.values())
    is_kept = _has_lost_private(observed, findings)
    return replace(
        findings.seen,
        folder=str(observed.skill.folder),
        mark=observed.seen.mark
        if is_kept or (is_waiting and judge.is_same_folder)
        else observed.mark,
        files=files,
        coming={},
        former=tuple(sorted({*observed.seen.former, *observed.seen.files} - files.keys())),
        private=observed.seen.private if is_kept else private_files(observed),
    )


def _seen_afterwards(
    plan: SkillPlan,
    observed: Observed,
    findings: Findings,
    now: Seen,
    writes: Iterable[Change],
    links: Collection[str],
    relinked: Collection[str],
) -> Seen:
    if plan.is_blocked:
        return now
    written = {change.path: change.new for change in writes}
    files = {}
    for name in dict.fromkeys([*findings.files, *plan.added.names]):
        live, inner = findings.files.get(name), observed.on_disk(name)
        data = written.get(plan.skill.path_of(name), live.data if live else None)
        if data is None or text_in(data) is None:
            continue
        if live is None or name in plan.added.names:
            files[name] = Sighting(data, None, None)
        elif inner in relinked:
            files[name] = Sighting(live.upstream, live.upstream, live.upstream)
        elif live.source is not None:
            is_overwritten = live.path in written and inner not in links
            files[name] = Sighting(
                data, live.upstream if is_overwritten else live.source, live.upstream
            )
    overlays = {plan.overlays.names[each.path]: each.text.encode() for each in plan.overlays.within}
    former = tuple(sorted({*now.former, *now.files} - files.keys()))
    known = replace(now, files=files, former=former, overlays=overlays, notes=findings.notes)
    return replace(known, mark=observed.mark)


def _closing_changes(plan: SkillPlan, record: Record) -> list[Change]:
    """What the record notes last: that a merge is settled, and which texts are no longer live.

    Such a text must not pass for ours if upstream ships it.
    """
    saved = record.as_saved()
    if not plan.is_blocked:
        saved.settle_merge()
    for file in (f for f in plan.files if f.wanted is None and f.live.data and not plan.is_blocked):
        saved.written.forget(file.live.name, searchable(file.live.data))
    for name, change in () if plan.is_blocked else plan.added.changes:
        if change.old is not None and not (change.new and is_copy(change.old, change.new)):
            saved.written.keep_added(name, change.old, is_there=False)
    return saved.changes()


def _is_ours(sighting: Sighting | None) -> bool:
    return sighting is not None and sighting.live != sighting.source


class _Store:
    """The files of the personal store, as they are at each stage in turn."""

    def __init__(self, observed: Observed) -> None:
        self._observed, self._stored = observed, dict(observed.stored)
        self._seen = observed.seen

    def changes(self, seen: Seen, links: Mapping[str, str]) -> Iterator[Change]:
        observed, folder = self._observed, self._observed.skill.folder
        path, data = links_file(observed.places.home, folder), links_data(folder, links)
        if data != self._stored[path]:
            yield self._change(path, data)
        # Its time tells whether an installer has rewritten our file, so it must be the later.
        is_older = any(
            f.is_newer and _is_ours(seen.files.get(n)) for n, f in observed.files.items()
        )
        if observed.can_remember and (seen != self._seen or is_older):
            yield replace(self._change(observed.seen_file, seen.encode()), mode=0o600)
        self._seen = seen

    def git_files(self, record: Record) -> Iterator[Change]:
        home = self._observed.places.home
        files = git_files(home.store, home) if self._observed.can_remember else {}
        files |= git_files(record.folder.parent, home) if record.is_changed else {}
        for path, data in files.items():
            if self._stored[path] is None:
                yield self._change(path, data)

    def _change(self, path: Path, data: bytes | None) -> Change:
        old, self._stored[path] = self._stored[path], data
        return Change(path, old, data)
