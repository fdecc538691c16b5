"""Decide what one installed skill should be: upstream, plus edits, plus overlays.

`decide` is the one planner, for `apply`, `install`, `update`, `move`, the hooks and the preview.
It writes nothing. Beside what was observed it reads only snapshots, which never change.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hatch_skill_overlay.compose import Base, Composed, Layers, compose
from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.diagnostics import Diagnostic, unique
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.document.frontmatter import text_at, version_in
from hatch_skill_overlay.document.hosts import MANUAL_KEY, is_manual
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.stamp import (
    APPLIED,
    Stamp,
    add_stamp,
    reads_the_same,
    split_stamp,
)
from hatch_skill_overlay.document.text import (
    decode,
    searchable,
    split_lines,
    text_digest,
    text_in,
    to_lf,
)
from hatch_skill_overlay.edits.diff import line_origins
from hatch_skill_overlay.edits.likeliest import LIKELY, resemblance
from hatch_skill_overlay.edits.merge import clashes_in, replay_edit
from hatch_skill_overlay.edits.outcome import Clash, Status
from hatch_skill_overlay.edits.replay import EditResult, replay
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
    pinned_grant_errors,
)
from hatch_skill_overlay.installed.by_hand import lines_in
from hatch_skill_overlay.installed.copies import is_copy
from hatch_skill_overlay.installed.evidence import (
    HandEdits,
    Judge,
    LiveFile,
    is_owner,
    owner_of,
)
from hatch_skill_overlay.installed.installers import is_upstreams
from hatch_skill_overlay.installed.keeping import (
    anchors_beside,
    earlier_texts,
    layers_for,
    track_layers,
    track_overlay,
    with_latest_overlay,
)
from hatch_skill_overlay.installed.ledger import BY_HAND, Event, LedgerEntry
from hatch_skill_overlay.installed.observe import FolderShape, Observed
from hatch_skill_overlay.installed.overlays import Overlays, is_built_into, with_only_effective
from hatch_skill_overlay.installed.seen import Sighting
from hatch_skill_overlay.installed.skill import Origin
from hatch_skill_overlay.installed.skill_plan import AddedFiles, FilePlan, SkillPlan
from hatch_skill_overlay.installed.stages import Findings, Incoming, sightings_of, with_stages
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
from hatch_skill_overlay.overlay.pointer import without_our_marks, without_pointer
from hatch_skill_overlay.overlay.precedence import files_of
from hatch_skill_overlay.overlay.slot import without_layer


class Wish(NamedTuple):
    """What a command asks for, beside what the record and the overlays say."""

    hand_edits: HandEdits = HandEdits.JUDGE
    capture: Capture | None = None
    incoming: Incoming | None = None
    """Another upstream, which is to replace the skill's files."""
    dismissed: str | None = None
    """The id of an unsettled change that is not the user's."""


AS_RECORDED = Wish()


def decide(observed: Observed, wish: Wish) -> SkillPlan:
    """The whole plan: the skill's texts, the outcome of each edit, and every change to a file."""
    return _Decision(observed, wish).plan()


def version_of(known: str | None, upstream: str) -> str:
    return known or version_in(upstream) or text_digest(upstream)[:12]


def _choice(wish: Wish, observed: Observed) -> HandEdits:
    """What the command says of new differences. `edit --capture` may mean an earlier one."""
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
        self.said: list[Diagnostic] = []
        self.saved: list[Path] = []
        self.judge = Judge(observed, _choice(wish, observed))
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
        was_upgraded = self._has_moved_on(main, version)
        anchors, earlier = anchors_beside(overlays.beside, self.seen.anchors, record, main.upstream)
        base = self._base()
        others = base.others(overlays.every)
        overlays, searches, lost = self._effective(overlays, earlier, others)
        track_layers(overlays, skill, record, main.upstream)
        layers = layers_for(self.observed, overlays.within)
        composed = self._compose(base, layers)
        files = self._file_plans(composed, overlays)
        plan = SkillPlan(
            skill,
            record,
            version,
            files,
            self._placed(composed.edits, files),
            overlays,
            composed.merged if files[0].wanted else _plain(files[0].edited),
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
        seen = replace(
            self.seen, anchors=anchors, earlier=earlier_folders, unsettled=tuple(adoption.unsettled)
        )
        outcome = Findings(self.files, adoption.overlay_files.values(), seen, notes, self.judge)
        return with_stages(plan, self.observed, outcome, incoming)

    def _is_rolled_back(self) -> bool:
        """Whether a plugin is back in a folder that we wrote in earlier, and have left since."""
        main = self.files.get(SKILL_FILE)
        if not (self.skill.origin is Origin.PLUGIN and main and main.stamp and main.is_ours):
            return False
        if self.seen.folder:
            return not self.judge.is_same_folder
        last = self.record.ledger.of(Event.UPSTREAM, SKILL_FILE)[-1]
        return last.id != main.stamp.base or self.skill.version not in (None, last.version)

    def _adopt(self, overlays: Overlays) -> tuple[Adoption, dict[str, Mapping[str, Sighting]]]:
        """Take in the changes by hand. Also returns what we leave in a plugin's other folders."""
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
                earlier[seen.folder] = sightings_of(judge.files, judge)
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
        """Give each file the upstream that it is to be made from."""
        skill, files, incoming = self.skill, self.files, self.wish.incoming
        if incoming:
            for name, file in incoming.release.files.items():
                old = files.get(name) or LiveFile(name, skill.path_of(name), b"", None, b"")
                new = replace(old, source=file.data, upstream=file.data, made_from=file.data)
                files[name] = replace(new, is_hand_edited=False, is_merged=False)
            for name in incoming.dropped:
                files.pop(name, None)
            self.said += restore_edits(self.record, incoming, skill)
        main = files[SKILL_FILE]
        if main.stamp and not main.is_ours and is_owner(main.stamp, skill):
            what = "gap: the earlier history is missing, so edits made before now count as upstream"
            self.record.keep_copy(LedgerEntry(Event.GAP, file=main.name, what=what), main.data)
            text = without_pointer(main.text)
            upstream = (without_layer(text, skill.scope) if has_overlay else text).encode()
            main = replace(main, source=upstream, upstream=upstream, made_from=upstream)
            self.observed = replace(
                self.observed, layout=replace(self.observed.layout, remembered={})
            )
            self.said.append(messages.gap(skill))
        files[SKILL_FILE] = replace(main, upstream=without_personal_text(main.upstream, skill))
        if self.observed.mark and any(e.event is Event.RESET for e in self.record.new_entries):
            # The installer's links come back, whatever was typed behind them.
            for name, live in files.items():
                found, inner = self.observed.files[name], self.observed.on_disk(name)
                if live.source and (found.behind or self.observed.layout.is_linked(inner)):
                    files[name] = replace(live, upstream=live.source)

    def _has_moved_on(self, main: LiveFile, version: str) -> bool:
        last = self.record.ledger.of(Event.UPSTREAM, SKILL_FILE)[-1:]
        return any(
            each.version != version or not is_copy(self.record.content_of(each), main.upstream)
            for each in last
        )

    def _effective(
        self, overlays: Overlays, earlier: Earlier, others: Others
    ) -> tuple[Overlays, tuple[AnchorSearch, ...], tuple[tuple[Overlay, Anchor], ...]]:
        """The overlays that have a say, where those for all skills matched, and the lost cuts."""
        own, text = [each for each in overlays.every if each.anchors], ""
        if own:
            text = replay(self.record.edits_of(SKILL_FILE), self.files[SKILL_FILE].upstream_text)[0]
        earlier = {**earlier, **earlier_texts(own, self.record)}
        searches = search_anchors(own, text, earlier, others)
        lost = lost_cuts((o for o in own if not is_built_into(text, o)), text, earlier, others)
        return with_only_effective(overlays, searches), tuple(searches), tuple(lost)

    def _base(self) -> Base:
        files, observed, incoming = self.files, self.observed, self.wish.incoming
        text = without_our_marks(files[SKILL_FILE].upstream_text)
        added = {
            n for n, live in files.items() if live.source is None and not observed.files[n].behind
        }
        names = {*observed.names, *files} - added - {*(incoming.dropped if incoming else ())}
        return Base(
            text, None, names - {SKILL_FILE}, lambda n: files[n].upstream if n in files else b""
        )

    def _compose(self, base: Base, layers: Layers) -> Composed:
        # An installer's record must not come from an overlay either.
        names = {*base.names, *(n for n in files_of(layers.overlays) if not is_upstreams(n))}
        # A skill that its author made manual-only is taken as it is.
        needs_policy = any(BY_HOST[host].needs_policy for host in self.skill.hosts)
        needs_policy &= bool(layers.overlays or layers.edits) and not self.skill.checkout
        needs_policy = needs_policy and not is_manual({MANUAL_KEY: text_at(base.text, MANUAL_KEY)})
        return compose(base._replace(names=names), replace(layers, needs_policy=needs_policy))

    def _file_plans(self, composed: Composed, overlays: Overlays) -> tuple[FilePlan, ...]:
        """`SKILL.md`, and each other file of upstream's that a layer or the command concerns."""
        ledger, main = self.record.ledger, self.files[SKILL_FILE]
        named = () if self.wish.incoming else self.observed.named
        concerned = {*named, *composed.files, *(entry.file for entry in ledger.of(Event.EDIT))}
        others = []
        for name, live in sorted(self.files.items()):
            is_ours = live.is_ours and live.data != live.upstream and not self.wish.incoming
            if name != SKILL_FILE and live.source is not None and (name in concerned or is_ours):
                wanted = composed.files[name].data if name in composed.files else None
                plain = composed.others.get(name, "").encode() or wanted
                others.append(
                    FilePlan(live, plain or (text_in(live.upstream) or "").encode(), wanted)
                )
        # Most skills have no edits, and then one copy of the text serves.
        edited = (
            main.upstream if (encoded := composed.edited.encode()) == main.upstream else encoded
        )
        text, wanted = composed.merged.text, None
        if overlays.within or ledger.pointers or ledger.grant or composed.files or ledger.edits:
            is_plain = not (
                overlays.within or ledger.pointers or ledger.grant or self.wish.incoming
            )
            if is_plain and composed.edited == composed.base.text and not composed.files:
                wanted = None
            elif (
                is_plain
                and text == composed.edited
                and self._may_stay_unstamped(main, composed.edited)
            ):
                wanted = main.data if composed.edited != composed.base.text else None
            else:
                # A teammate's stamp is kept as it is, so that the committed file does not flip.
                owner = main.stamp.owner if main.stamp and main.is_ours else owner_of(self.skill)
                stamp = Stamp(owner, content_id(main.upstream), text_digest(text))
                is_changed = text != composed.base.text or composed.files or overlays.within
                wanted = add_stamp(text, stamp).encode() if is_changed else None
        return (FilePlan(main, edited, wanted), *others)

    def _may_stay_unstamped(self, main: LiveFile, edited: str) -> bool:
        """Whether the file has all its edits by hand already, and a record tells of an upgrade.

        It then stays as the user left it, even if it is a link.
        """
        is_all_by_hand = all(each.why == BY_HAND for each in self.record.ledger.edits)
        is_there = main.stamp is None and to_lf(decode(main.data)) == to_lf(edited)
        return is_there and is_all_by_hand and bool(self.observed.mark)

    def _added_files(self, composed: Composed, overlays: Overlays) -> AddedFiles:
        """The files that upstream lacks and the layers add, and the changes that this takes."""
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
            is_same = found and (
                is_copy(found.data, file.data) if is_shared else found.data == file.data
            )
            if not (found and is_same) or (found.mode ^ mode) & (0o100 if is_shared else 0o777):
                path = self.skill.folder / name
                changes.append((name, Change(path, found and found.data, file.data, mode)))
        return AddedFiles(tuple(wanted), tuple(changes))

    def _placed(
        self, results: Sequence[EditResult], files: Sequence[FilePlan]
    ) -> tuple[EditResult, ...]:
        if all(each.status is Status.APPLIED for each in results):
            return tuple(results)
        plain = {name: text_in(live.upstream) for name, live in self.files.items()}
        texts = {name: Texts(text, text) for name, text in plain.items() if text}
        texts |= {f.live.name: Texts(f.base, f.finished) for f in files}
        return tuple(with_places(each, texts) for each in results)

    def _conclude(
        self, plan: SkillPlan, composed: Composed, adoption: Adoption, notes: dict[str, str]
    ) -> SkillPlan:
        """Say what stands in the way, and add to the record what the plan writes."""
        skill, record = self.skill, self.record
        findings = [
            *(d for d in composed.merged.diagnostics if d.path),
            *key_faults(composed, skill),
        ]
        obstacles = [each for each in findings if each.is_error]
        obstacles += pinned_grant_errors(composed, skill)
        obstacles += (messages.hand_edit(skill, f) for f in self.files.values() if f.is_hand_edited)
        obstacles += checkout_obstacles(plan, record) if skill.checkout else ()
        is_blocked = bool(obstacles) or plan.overlays.is_unreadable
        if not is_blocked:
            for file in plan.files:
                self.said += self._after_git(file, composed, plan.version)
            _record_outcome(plan, record)
        wiped = tuple(e for e in adoption.unsettled if is_wiped(e, self.files.get(e.file)))
        offered = wiped if skill.origin is Origin.OWN else tuple(adoption.unsettled)
        is_quiet = self.observed.is_kept_by_git
        shown = tuple(e for e in offered if e in wiped or not (is_quiet or e.is_rewrite))
        has_news = bool(shown) and self._has_unsettled_news(adoption)
        plan = replace(plan, is_blocked=is_blocked, offered=offered, unsettled=shown)
        plan = replace(plan, has_unsettled_news=has_news)
        faults = (replace(d, path=skill.folder / d.path) for d in composed.file_faults if d.path)
        diagnostics = [
            *self.said,
            *messages.adopted(plan),
            *messages.unsettled(plan, has_record=bool(self.observed.mark)),
            *plan.overlays.diagnostics,
            *obstacles,
            *findings,
            *(() if skill.checkout else faults),
            *hidden_edit_warnings(plan),
            *(() if is_blocked else news(plan, composed, notes, self.observed.places.project.root)),
            *lost_anchors(plan),
        ]
        # A setting of one project must not hide why a skill stays as it is.
        kept = {*obstacles, *self.observed.places.without_ignored(diagnostics)}
        diagnostics = list(filter(kept.__contains__, diagnostics))
        return replace(plan, saved=tuple(self.saved), diagnostics=unique(diagnostics))

    def _has_unsettled_news(self, adoption: Adoption) -> bool:
        """Whether a change of unknown origin is new, or an earlier one has just been wiped.

        With no record, it is most often an upgrade or the user's own skill, so a hook keeps quiet.
        """
        is_quiet = self.judge.was_reinstalled or self.observed.places.is_unasked
        if adoption.has_new_unsettled and (self.observed.mark or not is_quiet):
            return True
        has_changed = adoption.has_new_unsettled or self.judge.has_moved
        earlier = (
            each for each in self.seen.unsettled if has_changed and each in adoption.unsettled
        )
        return any(is_wiped(each, self.files.get(each.file)) for each in earlier)

    def _after_git(self, file: FilePlan, composed: Composed, version: str) -> Iterator[Diagnostic]:
        """Save a copy of a file that git has merged, and say if git has undone an upgrade."""
        live, record = file.live, self.record
        # Git may have left an older file, or one of two upgrades.
        is_gits = (live.is_merged or live.stamp) and live.made_from == live.upstream == live.source
        if record.is_shared and is_gits and not self.wish.incoming:
            others = (
                e for e, data in record.latest_snapshots(live.name).items() if data != live.upstream
            )
            yield from (messages.set_back(live, each, record) for each in others)
        wanted = composed.merged.text if live.name == SKILL_FILE else file.finished
        if live.is_merged and not reads_the_same(live.text, wanted):
            copy = keep_copy_of(live, "it was merged by git", record)
            yield messages.composed_anew(live, version, copy, record)


def keep_copy_of(live: LiveFile, reason: str, record: Record) -> Path:
    """Keep a copy of a live file in the record, and return the copy's path."""
    copies = (e for e in record.ledger.of(Event.SAVED, live.name) if e.id == content_id(live.data))
    entry = LedgerEntry(Event.SAVED, file=live.name, what=f"copy kept: {reason}")
    return record.folder / (next(copies, None) or record.keep_copy(entry, live.data)).snapshot


def _plain(text: bytes) -> Merged:
    return Merged((Span(text, Layer.BASE, None, 1),))


def _record_outcome(plan: SkillPlan, record: Record) -> None:
    """Note what the plan writes, so that another machine or a teammate knows it as ours."""
    snapshots = {}
    for file in plan.files:
        live, is_main = file.live, file.live.name == SKILL_FILE
        has_edits = any(result.edit.file == live.name for result in plan.edits)
        # Another branch may still have the edits that this one has reverted.
        is_followed = has_edits or (
            record.is_shared and record.ledger.of(Event.UPSTREAM, live.name)
        )
        if (
            is_followed
            or file.wanted
            or live.is_ours
            or (is_main and (plan.is_install or record.ledger.has_changes))
        ):
            snapshots[live.name] = record.keep_upstream(
                live.name, live.upstream, plan.version
            ).snapshot
        stamp = split_stamp(decode(file.wanted), APPLIED)[1] if is_main and file.wanted else None
        if stamp:
            record.written.keep_stamp(stamp.output, live.upstream)
        elif file.wanted is not None:
            record.written.keep(live.name, decode(file.wanted), live.upstream)
    outcomes = {entry.id: (Status.APPLIED.value, entry.snapshot) for entry in record.ledger.edits}
    outcomes |= {entry.id: (entry.what, entry.snapshot) for entry in record.ledger.of(Event.REPLAY)}
    for result in plan.edits:
        edit, outcome = result.edit, (result.status.value, snapshots.get(result.edit.file, ""))
        if outcomes[edit.id] != outcome:
            record.add(
                LedgerEntry(
                    Event.REPLAY, edit.id, plan.version, edit.file, outcome[0], "", outcome[1]
                )
            )


# PART: Give each failed edit its likeliest place: a file of the skill, and a line as you see it.

_CLEARLY_ALIKE = 0.6


class Texts(NamedTuple):
    edited: str
    """Upstream with the edits that apply."""
    finished: str
    """With our stamp and your overlays too."""


def with_places(result: EditResult, planned: Mapping[str, Texts]) -> EditResult:
    """The result with its clashes placed. `planned` has the skill's text files, by name."""
    edit = result.edit
    if result.status is Status.APPLIED or edit.texts is None:
        return result
    own = planned.get(edit.file, Texts("", ""))
    again = replay_edit(*edit.texts, own.edited, edit.file)
    clashes = [_in_file(clash, edit.file, own) for clash in again.clashes or result.clashes]
    if (proposal := again.proposal or again.text) not in (None, own.edited) and own.edited:
        texts = (own.edited, proposal or "")
        return replace(result, status=Status.CONFLICT, clashes=tuple(clashes), proposal=texts)
    lost = [clash for clash in clashes if _likeness(clash, clash.theirs) < LIKELY]
    suffix = PurePosixPath(edit.file).suffix.lower()
    others = {n: t for n, t in planned.items() if n != edit.file and n.lower().endswith(suffix)}
    for clash in lost:
        scores = {name: _likeness(clash, texts.edited) for name, texts in others.items()}
        best = max(scores, key=scores.__getitem__, default=None)
        if best and scores[best] >= _CLEARLY_ALIKE:
            for there in clashes_in(*edit.texts, others[best].edited, best):
                if there.theirs and (there.base, there.yours) == (clash.base, clash.yours):
                    clashes[clashes.index(clash)] = _in_file(there, best, others[best])
                    break
    is_here = any(clash.file == edit.file for clash in clashes)
    return replace(
        result, status=result.status if is_here else Status.STALE, clashes=tuple(clashes)
    )


def _likeness(clash: Clash, text: str) -> float:
    return resemblance(clash.base.splitlines(), text.splitlines())


def _in_file(clash: Clash, name: str, texts: Texts) -> Clash:
    if clash.line is None:
        return clash
    origins = line_origins(split_lines(texts.edited), split_lines(texts.finished))
    line = origins.index(clash.line - 1) + 1 if clash.line - 1 in origins else clash.line
    return replace(clash, file=name, line=line)
