"""Decide what one installed skill should be: upstream, plus edits, plus overlays.

`decide` is the one planner, for `apply`, `install`, `update`, `move`, the hooks and the preview. It
writes nothing. Apart from what was observed, it reads only snapshots, which never change.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.compose import Base, Composed, Layers, compose
from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.document.comments import (
    APPLY_OWNER_PREFIX,
    STAMP_ENTRY,
    Stamp,
    add_stamp,
    reads_the_same,
    split_stamp,
)
from hatch_skill_overlay.document.frontmatter import frontmatter_text, version_in
from hatch_skill_overlay.document.hosts import MANUAL_KEY, is_manual
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, searchable, text_digest, text_or_none, to_lf
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import replay
from hatch_skill_overlay.installed import messages
from hatch_skill_overlay.installed.adoption import (
    Adoption,
    Capture,
    is_wiped,
    restore_edits,
    without_personal_text,
)
from hatch_skill_overlay.installed.advice import (
    checkout_obstacles,
    hidden_edit_warnings,
    key_faults,
    lost_anchors,
    news,
    override_notes,
    pinned_grant_errors,
)
from hatch_skill_overlay.installed.by_hand import lines_in
from hatch_skill_overlay.installed.copies import is_copy
from hatch_skill_overlay.installed.decisions import with_likeliest_places
from hatch_skill_overlay.installed.evidence import HandEdits, Judge, LiveFile, is_owner, owner_of
from hatch_skill_overlay.installed.installers import may_come_from_source
from hatch_skill_overlay.installed.keeping import (
    anchors_beside,
    earlier_texts,
    layers_for,
    track_layers,
    track_overlay,
    with_latest_overlay,
)
from hatch_skill_overlay.installed.ledger import BY_HAND, Event, LedgerEntry
from hatch_skill_overlay.installed.links import FolderShape
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.overlays import Overlays, is_built_into, with_only_effective
from hatch_skill_overlay.installed.seen import Sighting
from hatch_skill_overlay.installed.skill import Origin
from hatch_skill_overlay.installed.skill_plan import AddedFiles, FilePlan, SkillPlan
from hatch_skill_overlay.installed.stages import Incoming, Staging
from hatch_skill_overlay.installed.store import Record, content_id
from hatch_skill_overlay.overlay.anchors import (
    AnchorSearch,
    Earlier,
    Others,
    lost_cuts,
    search_anchors,
)
from hatch_skill_overlay.overlay.layers import Layer, Span
from hatch_skill_overlay.overlay.parse import Anchor, Overlay
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.pointer import without_pointer, without_stamp_and_pointer
from hatch_skill_overlay.overlay.precedence import files_of
from hatch_skill_overlay.overlay.slot import without_layer


class Wish(NamedTuple):
    """What a command asks of the planner, beyond following the record and the overlays."""

    hand_edits: HandEdits = HandEdits.JUDGE
    capture: Capture | None = None
    incoming: Incoming | None = None
    """A new version from `install` or `update`, which is to replace the skill's files."""
    dismissed: str | None = None
    """The id of an unsettled change that the user says is not theirs."""


AS_RECORDED = Wish()


def decide(observed: Observed, wish: Wish) -> SkillPlan:
    """Return the skill's plan: its texts, the outcome of each edit, and every change to a file."""
    return _Decision(observed, wish).plan()


def version_of(known: str | None, upstream: str) -> str:
    """Return the known version, or else the one in the frontmatter, or else the text's digest."""
    return known or version_in(upstream) or text_digest(upstream)[:12]


def _treatment_of_hand_edits(wish: Wish, observed: Observed) -> HandEdits:
    """Return how to treat new changes by hand. `edit --capture` may mean an earlier change."""
    if wish.capture is None:
        return wish.hand_edits
    if wish.capture.only_proven:
        return HandEdits.ADOPT
    for change in observed.seen.unsettled:
        last, now = observed.seen.files.get(change.file), observed.files.get(change.file)
        was_there = last and change.added_lines & lines_in(decode(last.live))
        if was_there and not (now and was_there & lines_in(searchable(now.data))):
            return HandEdits.JUDGE  # An upgrade has just wiped it.
    return HandEdits.JUDGE if wish.capture.change else HandEdits.CAPTURE


class _Decision:
    """The steps of one decision. They add to a copy of the record, which the plan then saves."""

    def __init__(self, observed: Observed, wish: Wish) -> None:
        self.record = observed.record.copy()
        self.observed, self.wish = replace(observed, record=self.record), wish
        self.skill, self.seen = observed.skill, observed.seen
        self.diagnostics: list[Diagnostic] = []
        self.saved: list[Path] = []
        self.judge = Judge(observed, _treatment_of_hand_edits(wish, observed))
        self.files = dict(self.judge.files)

    def plan(self) -> SkillPlan:
        record, skill, incoming = self.record, self.skill, self.wish.incoming
        is_back = self._is_rolled_back()
        overlays = self.observed.overlays
        overlays = with_latest_overlay(overlays, skill, record) if is_back else overlays
        adoption, earlier_folders = self._adopt(overlays)
        old = self.files.get(SKILL_FILE)
        is_as_left = old and (old.is_merged or (old.stamp and old.is_ours and not is_back))
        was_reinstalled = not (is_as_left or skill.origin is Origin.OWN or skill.checkout)
        overlays = track_overlay(adoption.overlays, self.observed, record, was_reinstalled)
        replaced = {n: live for n, live in self.files.items() if incoming}
        self._settle_upstream(bool(overlays.within))

        main = self.files[SKILL_FILE]
        version = version_of(self.observed.version, main.upstream_text)
        was_upgraded = self._was_upgraded(main, version)
        anchors, earlier = anchors_beside(overlays.beside, self.seen.anchors, record, main.upstream)
        base = self._base()
        others = base.others(overlays.every)
        overlays, searches, lost = self._effective(overlays, earlier, others)
        track_layers(overlays, skill, record, main.upstream)
        layers = layers_for(self.observed, overlays.within)
        composed = self._compose(base, layers)
        files = self._file_plans(composed, overlays)
        plain = Merged((Span(files[0].edited, Layer.BASE, None, 1),))
        plan = SkillPlan(
            skill,
            record,
            version,
            files,
            with_likeliest_places(composed.edits, self.files, files),
            overlays,
            composed.merged if files[0].wanted else plain,
            was_upgraded=was_upgraded,
            was_rolled_back=is_back or bool(incoming and incoming.is_rollback),
            added=self._added_files(composed, overlays),
            searches=searches,
            lost_cuts=lost,
            others={**others, **composed.others},
            layers=layers,
            earlier={**earlier, **(layers.earlier or {})},
            adopted=tuple(adoption.edits),
            adopted_into=tuple(adoption.overlay_files),
            replaced=replaced,
            is_install=incoming is not None,
        )
        notes = dict(self.seen.notes)
        plan = self._conclude(plan, composed, adoption, notes)
        seen = replace(self.seen, anchors=anchors, earlier=earlier_folders, notes=notes)
        seen = replace(seen, unsettled=tuple(adoption.unsettled))
        changes = adoption.overlay_files.values()
        staging = Staging(plan, self.observed, self.judge, self.files, changes, seen, incoming)
        return staging.staged_plan()

    def _is_rolled_back(self) -> bool:
        """Return whether a plugin is back in a folder that we wrote in before its last upgrade."""
        main = self.files.get(SKILL_FILE)
        if not (self.skill.origin is Origin.PLUGIN and main and main.stamp and main.is_ours):
            return False
        if self.seen.folder:
            return not self.judge.is_same_folder
        last = self.record.ledger.of(Event.UPSTREAM, SKILL_FILE)[-1]
        return last.id != main.stamp.base or self.skill.version not in (None, last.version)

    def _adopt(self, overlays: Overlays) -> tuple[Adoption, dict[str, Mapping[str, Sighting]]]:
        """Adopt the changes by hand. Also return the sightings of a plugin's other folders."""
        observed, seen, main = self.observed, self.seen, self.files.get(SKILL_FILE)
        known = observed.receipt.version if observed.receipt else observed.version
        version = version_of(known, main.upstream_text if main else "")
        adoption = Adoption(observed, self.record, overlays, self.files, version, self.wish.capture)
        earlier = {f: files for f, files in seen.earlier.items() if f != str(self.skill.folder)}
        if observed.lingering:
            skill = replace(self.skill, file=Path(seen.folder, SKILL_FILE))
            then = replace(observed, skill=skill, files=observed.lingering, mark=seen.mark)
            judge = Judge(replace(then, layout=FolderShape(), named=frozenset()))
            adoption.take(judge.differences)
            if any(live.is_ours for live in judge.files.values()):
                earlier[seen.folder] = judge.sightings(judge.files)
        for live in self.files.values() if self.judge.has_moved else ():
            adoption.retire_taken_over(live)
        if self.wish.hand_edits is HandEdits.TAKE_AS_UPSTREAM and not self.wish.dismissed:
            adoption.unsettled.clear()
        if overlays.may_record:
            adoption.adopt_unsettled([each for each in adoption.unsettled if each.is_yours])
        adoption.take(self.judge.differences, self.judge.was_reinstalled and not observed.mark)
        adoption.unsettled = [e for e in adoption.unsettled if e.id != self.wish.dismissed]
        if self.wish.capture:
            adoption.capture_earlier(self.wish.capture)
        for name in self.judge.discarded:
            self.saved.append(keep_copy_of(self.files[name], "it was changed by hand", self.record))
            adoption.forget_live(self.files[name])
        return adoption, earlier

    def _settle_upstream(self, has_overlay: bool) -> None:
        """Give each file the upstream text from which it is to be made."""
        skill, files, incoming = self.skill, self.files, self.wish.incoming
        if incoming:
            for name, file in incoming.release.files.items():
                old = files.get(name) or LiveFile(name, skill.path_of(name), b"", None, b"")
                new = replace(old, source=file.data, upstream=file.data, made_from=file.data)
                files[name] = replace(new, is_hand_edited=False, is_merged=False)
            for name in incoming.dropped:
                files.pop(name, None)
            self.diagnostics += restore_edits(self.record, incoming, skill)
        main = files[SKILL_FILE]
        if main.stamp and not main.is_ours and is_owner(main.stamp, skill):
            what = "gap: the earlier history is missing, so edits made before now count as upstream"
            self.record.keep_copy(LedgerEntry(Event.GAP, file=main.name, what=what), main.data)
            text = without_pointer(main.text)
            upstream = (without_layer(text, skill.scope) if has_overlay else text).encode()
            main = replace(main, source=upstream, upstream=upstream, made_from=upstream)
            without_links = replace(self.observed.layout, remembered={})
            self.observed = replace(self.observed, layout=without_links)
            self.diagnostics.append(messages.gap(skill))
        files[SKILL_FILE] = replace(main, upstream=without_personal_text(main.upstream, skill))
        if self.observed.mark and any(e.event is Event.RESET for e in self.record.new_entries):
            # The installer's links come back, whatever was typed behind them.
            for name, live in files.items():
                found, inner = self.observed.files[name], self.observed.on_disk(name)
                if live.source and (found.behind or self.observed.layout.is_linked(inner)):
                    files[name] = replace(live, upstream=live.source)

    def _was_upgraded(self, main: LiveFile, version: str) -> bool:
        last = self.record.ledger.of(Event.UPSTREAM, SKILL_FILE)[-1:]
        return any(
            each.version != version or not is_copy(self.record.content_of(each), main.upstream)
            for each in last
        )

    def _effective(
        self, overlays: Overlays, earlier: Earlier, others: Others
    ) -> tuple[Overlays, tuple[AnchorSearch, ...], tuple[tuple[Overlay, Anchor], ...]]:
        """Return the overlays that change this skill, their anchors' matches and lost cuts."""
        own, text = [each for each in overlays.every if each.anchors], ""
        if own:
            text = replay(self.record.edits_of(SKILL_FILE), self.files[SKILL_FILE].upstream_text)[0]
        earlier = {**earlier, **earlier_texts(own, self.record)}
        searches = search_anchors(own, text, earlier, others)
        lost = lost_cuts((o for o in own if not is_built_into(text, o)), text, earlier, others)
        return with_only_effective(overlays, searches), tuple(searches), tuple(lost)

    def _base(self) -> Base:
        files, observed, incoming = self.files, self.observed, self.wish.incoming
        text = without_stamp_and_pointer(files[SKILL_FILE].upstream_text)
        added = {n for n in files if files[n].source is None and not observed.files[n].behind}
        dropped = incoming.dropped if incoming else ()
        names = {*observed.names, *files} - {*added, *dropped, SKILL_FILE}
        return Base(text, None, names, lambda name: files[name].upstream if name in files else b"")

    def _compose(self, base: Base, layers: Layers) -> Composed:
        # An installer's record must not come from an overlay either.
        names = {
            *base.names,
            *(n for n in files_of(layers.overlays) if not may_come_from_source(n)),
        }
        # A skill that its author made manual-only is taken as it is.
        needs_policy = any(BY_HOST[host].needs_policy for host in self.skill.hosts)
        needs_policy &= bool(layers.overlays or layers.edits) and not self.skill.checkout
        needs_policy = needs_policy and not is_manual(
            {MANUAL_KEY: frontmatter_text(base.text, MANUAL_KEY)}
        )
        return compose(base._replace(names=names), replace(layers, needs_policy=needs_policy))

    def _file_plans(self, composed: Composed, overlays: Overlays) -> tuple[FilePlan, ...]:
        """Plan `SKILL.md`, and each other file of upstream's that a layer or the command names."""
        main, edits = self.files[SKILL_FILE], self.record.ledger.of(Event.EDIT)
        edited = composed.edited.encode()
        # Most skills have no edits, and then one copy of the text serves.
        edited = main.upstream if edited == main.upstream else edited
        plans = [FilePlan(main, edited, self._wanted_main(composed, overlays))]
        named = () if self.wish.incoming else self.observed.named
        concerned = {*named, *composed.files, *(entry.file for entry in edits)}
        for name, live in sorted(self.files.items()):
            is_ours = live.is_ours and live.data != live.upstream and not self.wish.incoming
            if name != SKILL_FILE and live.source is not None and (name in concerned or is_ours):
                wanted = composed.files[name].data if name in composed.files else None
                edited = composed.others.get(name, "").encode() or wanted or b""
                edited = edited or (text_or_none(live.upstream) or "").encode()
                plans.append(FilePlan(live, edited, wanted))
        return tuple(plans)

    def _may_stay_unstamped(self, main: LiveFile, edited: str) -> bool:
        """Return whether the user typed all the edits, and a record would show an upgrade.

        The file then stays as the user left it, even if it is a link.
        """
        is_all_by_hand = all(each.why == BY_HAND for each in self.record.ledger.edits)
        is_there = main.stamp is None and to_lf(decode(main.data)) == to_lf(edited)
        return is_there and is_all_by_hand and bool(self.observed.mark)

    def _added_files(self, composed: Composed, overlays: Overlays) -> AddedFiles:
        """Return the files that only the layers have, and the changes that add or remove them."""
        if self.skill.checkout or overlays.is_unreadable:
            return AddedFiles()
        present = {name: live for name, live in self.files.items() if live.source is None}
        wanted = {n: f for n, f in composed.files.items() if n in present or n not in self.files}
        changes = [(n, Change(f.path, f.data, None)) for n, f in present.items() if n not in wanted]
        for name, file in wanted.items():
            found, mode = self.observed.files.get(name), file.added[1].mode if file.added else 0o644
            self.record.written.keep_added(name, file.data)
            # Git may check a committed file out with other line ends, and keeps one mode bit.
            is_shared = self.record.is_shared and b"\0" not in file.data
            old = found.data if found else None
            is_same = is_copy(old, file.data) if is_shared else old == file.data
            if not (found and is_same) or (found.mode ^ mode) & (0o100 if is_shared else 0o777):
                path = self.skill.folder / name
                changes.append((name, Change(path, old, file.data, mode)))
        return AddedFiles(tuple(wanted), tuple(changes))

    def _conclude(
        self, plan: SkillPlan, composed: Composed, adoption: Adoption, notes: dict[str, str]
    ) -> SkillPlan:
        """Add the obstacles and warnings to the plan, and the plan's outcome to the record."""
        skill, places = self.skill, self.observed.places
        overlay_faults = [each for each in composed.merged.diagnostics if each.path]
        findings = [*overlay_faults, *key_faults(composed, skill)]
        beyond_grant = tuple(pinned_grant_errors(composed, skill))
        obstacles = [*(each for each in findings if each.is_error), *beyond_grant]
        obstacles += (messages.hand_edit(skill, f) for f in self.files.values() if f.is_hand_edited)
        if skill.checkout:
            obstacles += checkout_obstacles(plan, self.record)
        else:
            findings += (
                replace(d, path=skill.folder / d.path) for d in composed.file_diagnostics if d.path
            )
        is_blocked = bool(obstacles) or plan.overlays.is_unreadable
        if not is_blocked:
            for file in plan.files:
                self.diagnostics += self._after_git(file, composed, plan.version)
            _record_outcome(plan, self.record)

        unplaced = tuple(lost_anchors(plan))
        plan = replace(
            self._with_unsettled(plan, adoption),
            is_blocked=is_blocked,
            saved=tuple(self.saved),
            news=() if is_blocked else tuple(news(plan, composed, notes)),
            adoption_notes=tuple(messages.adopted(plan)),
            anchor_faults=(*overlay_faults, *unplaced),
            beyond_grant=beyond_grant,
        )
        found = [
            *self.diagnostics,
            *plan.adoption_notes,
            *messages.unsettled(plan, has_record=bool(self.observed.mark)),
            *plan.overlays.diagnostics,
            *obstacles,
            *findings,
            *hidden_edit_warnings(plan),
            *plan.news,
            *(() if is_blocked else override_notes(plan, places.project.root)),
            *unplaced,
        ]
        return plan.reporting(found, places, obstacles)

    def _with_unsettled(self, plan: SkillPlan, adoption: Adoption) -> SkillPlan:
        """Return the plan with the changes of unknown origin that are worth the user's time."""
        wiped = tuple(e for e in adoption.unsettled if is_wiped(e, self.files.get(e.file)))
        offered = wiped if self.skill.origin is Origin.OWN else tuple(adoption.unsettled)
        is_quiet = self.observed.is_kept_by_git
        shown = tuple(e for e in offered if e in wiped or not (is_quiet or e.is_rewrite))

        # With no installer's record, a new difference is most often an upgrade or the user's own
        # skill, so a hook keeps quiet about it.
        is_likely_harmless = self.judge.was_reinstalled or self.observed.places.is_unasked
        is_new = adoption.has_new_unsettled and bool(self.observed.mark or not is_likely_harmless)
        has_changed = adoption.has_new_unsettled or self.judge.has_moved
        was_just_wiped = has_changed and any(each in self.seen.unsettled for each in wiped)
        has_news = bool(shown) and (is_new or was_just_wiped)
        return replace(plan, offered=offered, unsettled=shown, has_unsettled_news=has_news)

    def _wanted_main(self, composed: Composed, overlays: Overlays) -> bytes | None:
        """Return the `SKILL.md` to write, or `None` if it is to be as it was installed."""
        ledger, main, text = self.record.ledger, self.files[SKILL_FILE], composed.merged.text
        has_inserts = overlays.within or ledger.pointers or ledger.grant
        if not (has_inserts or composed.files or ledger.edits):
            return None
        if not (has_inserts or self.wish.incoming):
            is_edited = composed.edited != composed.base.text
            if not (is_edited or composed.files):
                return None
            if text == composed.edited and self._may_stay_unstamped(main, text):
                return main.data if is_edited else None
        if text == composed.base.text and not (composed.files or overlays.within):
            return None
        # A teammate's stamp is kept as it is, so that the committed file does not flip.
        owner = main.stamp.owner if main.stamp and main.is_ours else owner_of(self.skill)
        return add_stamp(text, Stamp(owner, content_id(main.upstream), text_digest(text))).encode()

    def _after_git(self, file: FilePlan, composed: Composed, version: str) -> Iterator[Diagnostic]:
        """Save a copy of a file that git has merged, and warn if git has undone an upgrade."""
        live, record = file.live, self.record
        # Git may have left an older file, or one of two upgrades.
        is_gits = (live.is_merged or live.stamp) and live.made_from == live.upstream == live.source
        if record.is_shared and is_gits and not self.wish.incoming:
            for entry, data in record.latest_snapshots(live.name).items():
                if data != live.upstream:
                    yield messages.set_back(live, entry, record)
        wanted = composed.merged.text if live.name == SKILL_FILE else file.finished
        if live.is_merged and not reads_the_same(live.text, wanted):
            copy = keep_copy_of(live, "it was merged by git", record)
            yield messages.composed_anew(live, version, copy, record)


def keep_copy_of(live: LiveFile, reason: str, record: Record) -> Path:
    """Keep a copy of a live file in the record, and return the copy's path."""
    copies = (e for e in record.ledger.of(Event.SAVED, live.name) if e.id == content_id(live.data))
    entry = LedgerEntry(Event.SAVED, file=live.name, what=f"copy kept: {reason}")
    return record.folder / (next(copies, None) or record.keep_copy(entry, live.data)).snapshot


def _record_outcome(plan: SkillPlan, record: Record) -> None:
    """Record what the plan writes, so that another machine or a teammate knows it as ours."""
    snapshots, ledger = {}, record.ledger
    for file in plan.files:
        name, upstream, is_main = file.live.name, file.live.upstream, file is plan.files[0]
        has_edits = any(result.edit.file == name for result in plan.edits)
        # Another branch may still have the edits that this branch has reverted.
        is_followed = record.is_shared and ledger.of(Event.UPSTREAM, name)
        is_base = is_main and (plan.is_install or ledger.has_changes)
        if has_edits or is_followed or is_base or file.wanted or file.live.is_ours:
            snapshots[name] = record.keep_upstream(name, upstream, plan.version).snapshot
        stamp = (
            split_stamp(decode(file.wanted), APPLY_OWNER_PREFIX)[1]
            if is_main and file.wanted
            else None
        )
        if stamp:
            record.written.keep(STAMP_ENTRY, stamp.output, upstream)
        elif file.wanted is not None:
            record.written.keep(name, decode(file.wanted), upstream)

    outcomes = {entry.id: (Status.APPLIED.value, entry.snapshot) for entry in ledger.edits}
    outcomes |= {entry.id: (entry.what, entry.snapshot) for entry in ledger.of(Event.REPLAY)}
    for result in plan.edits:
        edit, status, snapshot = (
            result.edit,
            result.status.value,
            snapshots.get(result.edit.file, ""),
        )
        if outcomes[edit.id] != (status, snapshot):
            row = LedgerEntry(Event.REPLAY, edit.id, plan.version, edit.file, status, "", snapshot)
            record.add(row)
