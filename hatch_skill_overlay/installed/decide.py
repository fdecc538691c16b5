"""Decide what one installed skill should be: upstream, plus edits, plus overlays.

`decide` is the one planner, for `apply`, `install`, `update`, `move`, the hooks and the preview. It
writes nothing. Apart from what was observed, it reads only snapshots, which never change.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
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
from hatch_skill_overlay.document.frontmatter import frontmatter_text
from hatch_skill_overlay.document.hosts import MANUAL_KEY, is_manual
from hatch_skill_overlay.document.names import OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.document.text import decode, searchable, text_digest, text_or_none, to_lf
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import replay
from hatch_skill_overlay.installed import advice, copies, messages
from hatch_skill_overlay.installed.adoption import (
    Adoption,
    Capture,
    restore_edits,
    version_of,
    without_personal_text,
)
from hatch_skill_overlay.installed.by_hand import lines_in
from hatch_skill_overlay.installed.copies import is_copy
from hatch_skill_overlay.installed.decisions import with_likeliest_places
from hatch_skill_overlay.installed.evidence import HandEdits, Judge, LiveFile, is_owner, owner_of
from hatch_skill_overlay.installed.installers import may_come_from_source
from hatch_skill_overlay.installed.ledger import BY_HAND, Event, LedgerEntry
from hatch_skill_overlay.installed.links import FOLDER, FolderShape
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.overlays import Overlays, is_built_into, without_idle_overlays
from hatch_skill_overlay.installed.skill import Origin
from hatch_skill_overlay.installed.skill_plan import AddedFiles, FilePlan, SkillPlan
from hatch_skill_overlay.installed.stages import Incoming, Staging
from hatch_skill_overlay.installed.store import Record, content_id
from hatch_skill_overlay.overlay.anchors import lost_cuts, search_anchors
from hatch_skill_overlay.overlay.layers import Layer, Span
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.pointer import without_pointer, without_stamp_and_pointer
from hatch_skill_overlay.overlay.precedence import files_of
from hatch_skill_overlay.overlay.slot import without_layer


class Wish(NamedTuple):
    """A command's request to the planner, beyond following the record and the overlays."""

    hand_edits: HandEdits = HandEdits.JUDGE
    capture: Capture | None = None
    incoming: Incoming | None = None
    """A new version from `install` or `update`, which is to replace the skill's files."""
    dismissed: str | None = None
    """The id of an unsettled change that the user says is not theirs."""
    originals: Mapping[str, bytes] | None = None
    """The skill's files as its source has them, if the command has looked them up."""
    forced: Collection[str] = ()
    """The files whose unexplained changes `install --force` discards."""


AS_RECORDED = Wish()


def decide(observed: Observed, wish: Wish) -> SkillPlan:
    """Return the skill's plan: its texts, the outcome of each edit, and every change to a file."""
    return _SkillPlanner(observed, wish).plan()


def keep_copy_of(live: LiveFile, reason: str, record: Record) -> Path:
    """Keep a copy of a live file in the record, and return the copy's path."""
    known = (e for e in record.ledger.of(Event.SAVED, live.name) if e.id == content_id(live.data))
    entry = LedgerEntry(Event.SAVED, file=live.name, what=f"copy kept: {reason}")
    return record.folder / (next(known, None) or record.keep_copy(entry, live.data)).snapshot


class _SkillPlanner:
    """The steps of one decision. They add to a copy of the record, which the plan then saves."""

    def __init__(self, observed: Observed, wish: Wish) -> None:
        self.observed, self.wish, self.incoming = observed, wish, wish.incoming
        self.skill, self.record = observed.skill, observed.record.copy()
        self.judge = Judge(observed, _treatment_of_hand_edits(wish, observed), wish.forced)
        overlays, self.is_rolled_back = observed.overlays, self._is_rolled_back()
        if self.is_rolled_back:
            overlays = copies.with_latest_overlay(overlays, self.skill, self.record)
        self.adoption = Adoption(self.judge, self.record, overlays, wish.capture)
        self.files = self.adoption.files
        self.diagnostics: list[Diagnostic] = []

    def plan(self) -> SkillPlan:
        """Adopt changes by hand, settle upstream, match anchors, compose, and stage writes."""
        record, skill, seen, incoming = self.record, self.skill, self.observed.seen, self.incoming
        adoption, is_rolled_back = self.adoption, self.is_rolled_back
        previous = _judge_previous_folder(self.observed)
        adoption.adopt_all(previous, self.wish.dismissed)
        at_risk = (self.files[name] for name in (*self.judge.discarded, *adoption.disowned))
        saved = tuple(keep_copy_of(live, "it was changed by hand", record) for live in at_risk)

        # A missing overlay comes back only if an installer, and not the user, has deleted it.
        old = self.files.get(SKILL_FILE)
        is_as_left = old and (old.is_merged or (old.stamp and old.is_ours and not is_rolled_back))
        was_reinstalled = not (is_as_left or skill.origin is Origin.OWN or skill.checkout)
        is_there = OVERLAY_FILE in self.observed.layout.entries.get(FOLDER, ())
        overlays = copies.track_overlay(adoption.overlays, skill, record, was_reinstalled, is_there)
        replaced = dict(self.files) if incoming else {}
        self._settle_upstream(bool(overlays.within))

        main, base = self.files[SKILL_FILE], self._base()
        version = version_of(self.observed.version, main.upstream_text)
        last = record.ledger.of(Event.UPSTREAM, SKILL_FILE)[-1:]
        is_same_text = is_copy(record.last_snapshot(SKILL_FILE), main.upstream)
        was_upgraded = any(each.version != version or not is_same_text for each in last)

        # An overlay for all skills counts here only if it changes this skill.
        anchors, earlier = copies.anchors_outside_file(
            overlays.beside, seen.anchors, record, main.upstream
        )
        anchored = [each for each in overlays.every if each.anchors]
        edited = replay(record.edits_of(SKILL_FILE), main.upstream_text)[0] if anchored else ""
        matched = earlier | copies.first_matched_texts(anchored, record)
        others = base.others(anchored)
        searches = search_anchors(anchored, edited, matched, others)
        not_built_in = (each for each in anchored if not is_built_into(edited, each))
        lost = tuple(lost_cuts(not_built_in, edited, matched, others))
        overlays = without_idle_overlays(overlays, searches)

        copies.track_layers(overlays, skill, record, main.upstream)
        layers = copies.layers_for(skill, record, overlays.within, self.observed.redirects)
        composed = self._compose(base, layers)
        files = self._file_plans(composed, overlays)
        plain = Merged((Span(files[0].edited, Layer.BASE, None, 1),))
        offered, unsettled, has_unsettled_news = adoption.offers()
        plan = SkillPlan(
            skill,
            record,
            version,
            files,
            with_likeliest_places(composed.edits, self.files, files),
            overlays,
            composed.merged if files[0].wanted else plain,
            layers=layers,
            earlier={**earlier, **(layers.earlier or {})},
            adopted=tuple(adoption.edits),
            adopted_into=tuple(adoption.overlay_changes),
            offered=offered,
            unsettled=unsettled,
            has_unsettled_news=has_unsettled_news,
            replaced=replaced,
            is_install=incoming is not None,
            was_upgraded=was_upgraded,
            was_rolled_back=is_rolled_back or bool(incoming and incoming.is_rollback),
            saved=saved,
            added=self._added_files(composed, overlays),
            searches=tuple(searches),
            lost_cuts=lost,
            others={**others, **composed.others},
        )
        notes = dict(seen.notes)
        plan = self._conclude(plan, composed, notes)

        folders = {f: files for f, files in seen.earlier.items() if f != str(skill.folder)}
        if previous and any(live.is_ours for live in previous.files.values()):
            folders[seen.folder] = previous.sightings(previous.files)
        seen = replace(seen, anchors=anchors, earlier=folders, notes=notes)
        return Staging(plan, self.observed, adoption, incoming).staged_plan(seen)

    def _is_rolled_back(self) -> bool:
        """Return whether a plugin is back in a folder that we wrote in before its last upgrade."""
        main = self.judge.files.get(SKILL_FILE)
        if not (self.skill.origin is Origin.PLUGIN and main and main.stamp and main.is_ours):
            return False
        if self.observed.seen.folder:
            return not self.observed.is_same_folder
        last = self.record.ledger.of(Event.UPSTREAM, SKILL_FILE)[-1]
        return last.id != main.stamp.base or self.skill.version not in (None, last.version)

    def _settle_upstream(self, has_overlay: bool) -> None:
        """Give each file the upstream text from which it is to be made."""
        skill, record, files, incoming = self.skill, self.record, self.files, self.incoming
        if incoming:
            for name, file in incoming.release.files.items():
                old = files.get(name) or LiveFile(name, skill.path_of(name), b"", None, b"")
                new = old.as_made_from(file.data)
                files[name] = replace(new, is_hand_edited=False, is_merged=False)
            for name in incoming.dropped:
                files.pop(name, None)
            self.diagnostics += restore_edits(record, incoming.release, incoming.is_rollback, skill)
        main = files[SKILL_FILE]
        if main.stamp and not main.is_ours and is_owner(main.stamp, skill):
            what = "gap: the earlier history is missing, so edits made before now count as upstream"
            record.keep_copy(LedgerEntry(Event.GAP, file=main.name, what=what), main.data)
            text = without_pointer(main.text)
            text = without_layer(text, skill.scope) if has_overlay else text
            main = main.as_made_from(text.encode())
            without_links = replace(self.observed.layout, remembered={})
            self.observed = replace(self.observed, layout=without_links)
            self.diagnostics.append(messages.lost_history(skill))
        files[SKILL_FILE] = replace(main, upstream=without_personal_text(main.upstream, skill))
        if self.observed.mark and any(e.event is Event.RESET for e in record.new_entries):
            # The installer's links come back, whatever was typed behind them.
            for name, live in files.items():
                found, inner = self.observed.files[name], self.observed.on_disk(name)
                if live.source and (found.behind or self.observed.layout.is_linked(inner)):
                    files[name] = replace(live, upstream=live.source)

    def _base(self) -> Base:
        """Return upstream's text and files, on which the user's layers are composed."""
        files, observed = self.files, self.observed
        text = without_stamp_and_pointer(files[SKILL_FILE].upstream_text)
        added = {n for n in files if files[n].source is None and not observed.files[n].behind}
        dropped = self.incoming.dropped if self.incoming else ()
        names = {*observed.names, *files} - {*added, *dropped, SKILL_FILE}
        return Base(text, None, names, lambda name: files[name].upstream if name in files else b"")

    def _compose(self, base: Base, layers: Layers) -> Composed:
        """Compose the layers onto the base, and add a policy file if an agent needs one."""
        # An installer's record must not come from an overlay either.
        reserved = [name for name in files_of(layers.overlays) if not may_come_from_source(name)]
        needs_policy = any(BY_HOST[host].needs_policy for host in self.skill.hosts)
        needs_policy &= bool(layers.overlays or layers.edits) and not self.skill.checkout
        # A skill that its author made manual-only is taken as it is.
        if needs_policy and not is_manual({MANUAL_KEY: frontmatter_text(base.text, MANUAL_KEY)}):
            layers = replace(layers, needs_policy=True)
        return compose(base._replace(names={*base.names, *reserved}), layers)

    def _file_plans(self, composed: Composed, overlays: Overlays) -> tuple[FilePlan, ...]:
        """Plan `SKILL.md`, and each other file of upstream's that a layer or the command names."""
        main, edited = self.files[SKILL_FILE], composed.edited.encode()
        # Most skills have no edits, and then one copy of the text serves.
        edited = main.upstream if edited == main.upstream else edited
        plans = [FilePlan(main, edited, self._wanted_main(composed, overlays))]
        names = {*composed.files, *(entry.file for entry in self.record.ledger.of(Event.EDIT))}
        if not self.incoming:
            names.update(self.observed.named)
            names.update(n for n, f in self.files.items() if f.is_ours and f.data != f.upstream)
        for name in sorted(names & self.files.keys() - {SKILL_FILE}):
            if (live := self.files[name]).source is not None:
                wanted = composed.files[name].data if name in composed.files else None
                edited = composed.others.get(name, "").encode() or wanted or b""
                edited = edited or (text_or_none(live.upstream) or "").encode()
                plans.append(FilePlan(live, edited, wanted))
        return tuple(plans)

    def _wanted_main(self, composed: Composed, overlays: Overlays) -> bytes | None:
        """Return the `SKILL.md` to write, or `None` if it is to be as it was installed."""
        ledger, main, text = self.record.ledger, self.files[SKILL_FILE], composed.merged.text
        has_inserts = overlays.within or ledger.pointers or ledger.grant
        is_edited = composed.edited != composed.base.text
        changes_text = (has_inserts or is_edited) and text != composed.base.text
        if not (changes_text or composed.files or overlays.within):
            return None
        # If the user typed all the edits, and the installer's record would show an upgrade, the
        # file stays as the user left it, even if it is a link.
        is_all_by_hand = not has_inserts and all(each.why == BY_HAND for each in ledger.edits)
        may_stay = is_all_by_hand and self.observed.mark and not (self.incoming or main.stamp)
        if may_stay and text == composed.edited and to_lf(decode(main.data)) == to_lf(text):
            return main.data if is_edited else None
        # A teammate's stamp is kept as it is, so that the committed file does not flip.
        owner = main.stamp.owner if main.stamp and main.is_ours else owner_of(self.skill)
        return add_stamp(text, Stamp(owner, content_id(main.upstream), text_digest(text))).encode()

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
                changes.append((name, Change(self.skill.folder / name, old, file.data, mode)))
        return AddedFiles(tuple(wanted), tuple(changes))

    def _conclude(self, plan: SkillPlan, composed: Composed, notes: dict[str, str]) -> SkillPlan:
        """Add the obstacles and warnings to the plan, and the plan's outcome to the record."""
        skill, places = self.skill, self.observed.places
        findings = [each for each in composed.merged.diagnostics if each.path]
        findings += advice.frontmatter_faults(composed, skill)
        beyond_grant = tuple(advice.pinned_grant_errors(composed, skill))
        obstacles = [*(each for each in findings if each.is_error), *beyond_grant]
        obstacles += (messages.hand_edit(skill, f) for f in self.files.values() if f.is_hand_edited)
        if skill.checkout:
            obstacles += advice.checkout_obstacles(plan, self.record)
        else:
            in_files = composed.file_diagnostics
            findings += (replace(d, path=skill.folder / d.path) for d in in_files if d.path)
        is_blocked = bool(obstacles) or plan.overlays.is_unreadable
        if not is_blocked:
            for file in plan.files:
                self.diagnostics += self._after_git(file, composed, plan.version)
            _record_outcome(plan, self.record)

        plan = replace(
            plan,
            is_blocked=is_blocked,
            news=() if is_blocked else tuple(advice.news(plan, composed, notes)),
            adoption_notes=tuple(messages.adopted(plan)),
            beyond_grant=beyond_grant,
        )
        found = [
            *self.diagnostics,
            *plan.adoption_notes,
            *messages.unsettled(plan, has_record=bool(self.observed.mark)),
            *plan.overlays.diagnostics,
            *obstacles,
            *findings,
            *advice.hidden_edit_warnings(plan),
            *plan.news,
            *(() if is_blocked else advice.override_notes(plan, places.project.root)),
            *advice.lost_anchors(plan),
        ]
        return plan.reporting(found, places, obstacles)

    def _after_git(self, file: FilePlan, composed: Composed, version: str) -> Iterator[Diagnostic]:
        """Save a copy of a file that git has merged, and warn if git has undone an upgrade."""
        live, record = file.live, self.record
        # Git may have left an older file, or one of two upgrades.
        is_gits = (live.is_merged or live.stamp) and live.made_from == live.upstream == live.source
        if record.is_shared and is_gits and not self.incoming:
            for entry, data in record.latest_snapshots(live.name).items():
                if data != live.upstream:
                    yield messages.set_back(live, entry, record)
        wanted = composed.merged.text if live.name == SKILL_FILE else file.finished
        if live.is_merged and not reads_the_same(live.text, wanted):
            copy = keep_copy_of(live, "it was merged by git", record)
            yield messages.composed_anew(live, version, copy, record)


def _treatment_of_hand_edits(wish: Wish, observed: Observed) -> HandEdits:
    """Return how to treat new changes by hand. `edit --capture` may mean an earlier change."""
    if wish.capture is None or wish.hand_edits is HandEdits.ADOPT:
        return wish.hand_edits
    for change in observed.seen.unsettled:
        last, now = observed.seen.files.get(change.file), observed.files.get(change.file)
        was_there = last and change.added_lines & lines_in(decode(last.live))
        if was_there and not (now and was_there & lines_in(searchable(now.data))):
            return HandEdits.JUDGE  # An upgrade has just wiped the change.
    return HandEdits.JUDGE if wish.capture.change else HandEdits.CAPTURE


def _judge_previous_folder(observed: Observed) -> Judge | None:
    """Judge the files in the folder that a plugin has left, where the user may have typed."""
    if not (files := observed.previous_files):
        return None
    skill = replace(observed.skill, file=Path(observed.seen.folder, SKILL_FILE))
    mark = observed.seen.mark
    return Judge(replace(observed, skill=skill, files=files, mark=mark, layout=FolderShape()))


def _record_outcome(plan: SkillPlan, record: Record) -> None:
    """Record the texts that the plan writes, so that a teammate's run knows them as ours."""
    snapshots, ledger = {}, record.ledger
    for file in plan.files:
        name, upstream = file.live.name, file.live.upstream
        has_edits = any(result.edit.file == name for result in plan.edits)
        # Another branch may still have the edits that this branch has reverted.
        is_followed = record.is_shared and ledger.of(Event.UPSTREAM, name)
        is_base = name == SKILL_FILE and (plan.is_install or ledger.has_changes)
        # A clone whose git converts line ends has no new upstream, and must stay clean.
        last = (is_followed and record.last_snapshot(name)) or upstream
        is_converted = last != upstream and last.splitlines() == upstream.splitlines()
        is_due = (is_followed or is_base) and not is_converted
        if has_edits or is_due or file.wanted or file.live.is_ours:
            snapshots[name] = record.keep_upstream(name, upstream, plan.version).snapshot
        if file.wanted is not None:
            text = decode(file.wanted)
            stamp = split_stamp(text, APPLY_OWNER_PREFIX)[1] if name == SKILL_FILE else None
            name, text = (STAMP_ENTRY, stamp.output) if stamp else (name, text)
            record.written.keep(name, text, upstream)

    outcomes = {entry.id: (Status.APPLIED.value, entry.snapshot) for entry in ledger.edits}
    outcomes |= {entry.id: (entry.what, entry.snapshot) for entry in ledger.of(Event.REPLAY)}
    for result in plan.edits:
        edit, status = result.edit, result.status.value
        snapshot = snapshots.get(edit.file, "")
        if outcomes[edit.id] != (status, snapshot):
            row = LedgerEntry(Event.REPLAY, edit.id, plan.version, edit.file, status, "", snapshot)
            record.add(row)
