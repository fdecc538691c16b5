"""Add edits to a skill's record that no `edit` command has spelt out.

The user's changes by hand become edits and overlay text, or are kept as unsettled. A return to an
earlier version of the skill brings that version's edits back.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, note
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.document.comments import begin, has_personal_mark, reads_the_same
from hatch_skill_overlay.document.frontmatter import version_in
from hatch_skill_overlay.document.names import FILES_FOLDER, SKILL_FILE
from hatch_skill_overlay.document.text import (
    decode,
    digest,
    encoded_like,
    line_end,
    text_digest,
    to_lf,
    with_line_end,
)
from hatch_skill_overlay.edits.diff import diff
from hatch_skill_overlay.edits.merge import merge_edit
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import replay
from hatch_skill_overlay.installed.by_hand import each_place, lines_in
from hatch_skill_overlay.installed.copies import is_copy
from hatch_skill_overlay.installed.evidence import Difference, HandEdits, Judge, LiveFile
from hatch_skill_overlay.installed.ledger import BY_HAND, Event, LedgerEntry
from hatch_skill_overlay.installed.overlays import Overlays
from hatch_skill_overlay.installed.release import Release
from hatch_skill_overlay.installed.seen import Unsettled
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.store import Record, content_id
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay, OverlayFile
from hatch_skill_overlay.overlay.pointer import without_stamp_and_pointer
from hatch_skill_overlay.overlay.precedence import files_of
from hatch_skill_overlay.overlay.slot import without_layer
from hatch_skill_overlay.project.personal import personal_mark_error

_MOST_QUIET_CHANGES = 20
"""How many unsettled changes we keep of a skill whose changes get no warning."""
_EXCERPT_LENGTH = 160
_SET_ASIDE = "set aside: it was made for another version"


class Capture(NamedTuple):
    """The options of `edit --capture`."""

    why: str = ""
    """The reason. With a reason each file gets one edit, and without, each changed place does."""
    file: str | None = None
    change: str | None = None
    """The id of an unsettled change, or of an edit by hand that is to get the reason."""


class Adoption:
    """Puts the changes that a judge has found into the record and the overlays."""

    def __init__(
        self, judge: Judge, record: Record, overlays: Overlays, capture: Capture | None
    ) -> None:
        self.judge, self.record, self.overlays, self.capture = judge, record, overlays, capture
        self.observed, self.files = judge.observed, dict(judge.files)
        self.unsettled = list(self.observed.seen.unsettled)
        self.edits: list[LedgerEntry] = []
        self.overlay_changes: dict[Path, Change] = {}
        self.disowned: dict[str, str] = {}
        """The digest of each file that the user calls the author's, and `install` did not write."""
        self._has_new_unsettled = False

    def adopt_all(self, previous: Judge | None, dismissed: str | None) -> None:
        """Adopt or keep each change. `previous` has judged a plugin's previous folder."""
        observed, judge = self.observed, self.judge
        if previous:
            self._take(previous.differences, is_rewrite=False)
        for live in self.files.values() if observed.has_mark_changed else ():
            self._end_edits_that_upstream_has(live)
        if judge.choice is HandEdits.TAKE_AS_UPSTREAM and not dismissed:
            self.unsettled.clear()
        if self.overlays.may_record:
            self._adopt_unsettled([each for each in self.unsettled if each.is_yours])
        is_rewrite = judge.was_reinstalled and not observed.mark
        is_upgrade = is_rewrite and any(map(_brings_new_version, judge.differences))
        self._take((e for e in judge.differences if e.is_yours or not is_upgrade), is_rewrite)
        self.unsettled = [each for each in self.unsettled if each.id != dismissed]
        if dismissed or judge.choice is HandEdits.TAKE_AS_UPSTREAM:
            self.disowned = dict(self._unlike_receipt())
        if self.capture and judge.choice is not HandEdits.ADOPT:
            self._capture_earlier(self.capture)
        for name in judge.discarded:
            # A change that an upgrade has wiped from the file stays on offer.
            lines = lines_in(self.files[name].text)
            self.unsettled = [e for e in self.unsettled if e.file != name or e.added_lines - lines]

    def offers(self) -> tuple[tuple[Unsettled, ...], tuple[Unsettled, ...], bool]:
        """Return the changes to offer, the changes to warn of, and whether the warning is news."""
        observed = self.observed
        wiped = tuple(e for e in self.unsettled if _is_wiped(e, self.files.get(e.file)))
        offered = wiped if observed.skill.origin is Origin.OWN else tuple(self.unsettled)
        shown = tuple(e for e in offered if e in wiped or not (self._is_quiet or e.is_rewrite))

        # With no installer's record, a new difference is most often an upgrade or the user's own
        # skill, so a hook keeps quiet about it.
        is_likely_harmless = self.judge.was_reinstalled or observed.places.is_hook_run
        is_new = self._has_new_unsettled and bool(observed.mark or not is_likely_harmless)
        has_changed = self._has_new_unsettled or observed.has_mark_changed
        was_just_wiped = has_changed and any(each in observed.seen.unsettled for each in wiped)
        return offered, shown, bool(shown) and (is_new or was_just_wiped)

    @property
    def _is_quiet(self) -> bool:
        """Whether the skill is the user's own, or is tracked by git and has no known installer."""
        has_installer = self.observed.mark or self.record.ledger.has_changes
        is_own = self.observed.skill.origin is Origin.OWN
        return is_own or (self.observed.is_tracked and not has_installer)

    @property
    def _version(self) -> str:
        """The version that is installed now, before any new version comes."""
        observed, main = self.observed, self.judge.files.get(SKILL_FILE)
        known = observed.receipt.version if observed.receipt else observed.version
        return version_of(known, main.upstream_text if main else "")

    def _unlike_receipt(self) -> Iterator[tuple[str, str]]:
        """Yield the name and digest of each settled file whose upstream text the receipt lacks."""
        if receipt := self.observed.receipt:
            settled = self.files.keys() - {each.file for each in self.unsettled}
            for name in sorted(settled & receipt.files.keys()):
                if not receipt.covers(name, upstream := self.files[name].upstream):
                    yield name, digest(upstream)

    def _take(self, differences: Iterable[Difference], is_rewrite: bool) -> None:
        """Adopt each of the user's differences, and keep both versions of any other."""
        for found in differences:
            before = None if found.before is None else found.before.encode()
            lines = lines_in(found.after)
            # This change supersedes the earlier changes to the same text that it contains.
            self.unsettled = [
                each
                for each in self.unsettled
                if (each.file, each.before) != (found.file, before) or each.added_lines - lines
            ]
            if found.is_yours and self._adopt(found):
                continue
            texts = (before, (found.with_overlays or found.after).encode(), found.upstream)
            today = time.strftime("%Y-%m-%d")
            change = Unsettled(found.file, *texts, today, found.lacks_trust, is_rewrite)
            known = next((e for e in self.observed.seen.unsettled if e.id == change.id), None)
            self._has_new_unsettled |= known is None
            self.unsettled = [*(e for e in self.unsettled if e.id != change.id), known or change]
        if self._is_quiet:
            del self.unsettled[:-_MOST_QUIET_CHANGES]

    def _capture_earlier(self, capture: Capture) -> None:
        """Adopt a change that an earlier run left unsettled, or give edits by hand a reason."""
        changes = [each for each in self.unsettled if capture.file in (None, each.file)]
        if capture.change:
            chosen = [each for each in changes if each.id == capture.change]
        elif self.edits or self.overlay_changes:
            return
        else:
            # A change that came and went again is hardly upstream's.
            wiped = [each for each in changes if _is_wiped(each, self.files.get(each.file))]
            chosen = wiped or list({each.file: each for each in changes}.values())
        self._adopt_unsettled(chosen)
        for entry in self.record.ledger.edits if capture.why and not chosen else ():
            is_meant = entry.id == capture.change if capture.change else entry.why == BY_HAND
            if is_meant and capture.file in (None, entry.file):
                self.edits.append(self.record.add(replace(entry, why=capture.why)))

    def _end_edits_that_upstream_has(self, live: LiveFile) -> None:
        """End a file's edits by hand once upstream has them all, as after the user's own commit."""
        edits = [each for each in self.record.edits_of(live.name) if each.why == BY_HAND]
        old = self.record.last_snapshot(live.name) if edits else None
        if old is None or old == live.upstream or any(e.file == live.name for e in self.unsettled):
            return
        base, new = decode(old), live.upstream_text
        edited = replay(edits, base)[0]
        if edited != base and merge_edit(base, edited, new, live.name, propose=True) == new:
            for edit in edits:
                what = "ended: upstream has this text now"
                self.record.add(LedgerEntry(Event.REVERT, edit.id, self._version, live.name, what))

    def _adopt_unsettled(self, changes: Sequence[Unsettled]) -> None:
        """Make these changes the user's, the oldest first."""
        for change in reversed([each for each in changes if self._adopt(_as_yours(each))]):
            self.unsettled.remove(change)
            live = self.files.get(change.file)
            if live is None or change.upstream is None:
                continue
            if is_copy(live.upstream, change.after):
                # The change has passed for upstream's text until now.
                live = replace(live, upstream=change.upstream, made_from=change.upstream)
            elif live.made_from == change.upstream and not _is_wiped(change, live):
                live = replace(live, is_hand_edited=False)
            self.files[live.name] = live

    def _adopt(self, change: Difference) -> bool:
        """Put the change into a layer, and return whether it has found a place there."""
        if change.before is None or change.upstream is None:
            return self._keep_file(change)
        texts, present = {}, {each.path: each for each in self.overlays.within}
        for path, versions in change.overlays.items():
            now = present.get(path)
            text = merge_edit(*versions, now.text, propose=True) if now else None
            if text is None:
                live = self.files[change.file]
                self.files[live.name] = replace(live, is_hand_edited=live.is_ours)
                return False
            texts[path] = text
        for path, text in texts.items():
            self._plan_overlay_write(present[path], text)
        if not (reads_the_same(change.before, change.after) and change.overlays):
            self._record_hand_edits(change.file, change.before, change.after, change.upstream)
        return True

    def _record_hand_edits(self, file: str, before: str, after: str, upstream: bytes) -> None:
        record, why = self.record, (self.capture and self.capture.why) or BY_HAND
        if file == SKILL_FILE:
            upstream = without_personal_text(upstream, self.observed.skill)
        known = (e for e in record.ledger.of(Event.UPSTREAM, file) if e.id == content_id(upstream))
        snapshot = next(known, None) or record.keep_upstream(file, upstream, self._version)
        text = replay(record.edits_of(file), without_stamp_and_pointer(decode(upstream)))[0]
        for old, new in each_place(before, after) if why == BY_HAND else [(before, after)]:
            # The id follows from the change, so a second run or a teammate records the same edit.
            edit_id = unused_id(f"e{text_digest(f'{file} {old} {new}')[:6]}", record)
            merged = merge_edit(old, new, text, file, propose=True)
            if merged == text or edit_id in {each.id for each in record.ledger.edits}:
                continue
            text = text if merged is None else merged
            what, version = summary(old, new), snapshot.version
            entry = LedgerEntry(Event.EDIT, edit_id, version, file, what, why, snapshot.snapshot)
            self.edits.append(record.keep_edit(entry, old, new))

    def _plan_overlay_write(self, old: Overlay, text: str) -> None:
        if text != old.text:
            present, real = self.overlays.contents[old.path], self.overlays.writable[old.path]
            data = encoded_like(present, with_line_end(text, line_end(decode(present))))
            self.overlays = self.overlays.with_overlay(old.path, old.with_text(text), data)
            self.overlay_changes[old.path] = Change(real, self.observed.stored[real], data)

    def _keep_file(self, change: Difference) -> bool:
        """Put an added file among an overlay's files, and return whether that was possible."""
        overlays, skill = self.overlays, self.observed.skill
        overlay, old = files_of(overlays.within).get(change.file) or (overlays.inside, None)
        if overlay is None or overlay.path not in (*overlays.writable, overlays.safe_place):
            if old or overlays.safe_place is None:
                return False
            overlay = Overlay(skill.scope, overlays.safe_place, (), (), workspace=skill.workspace)
        if old and decode(old.data) not in (change.before, change.after):
            return False
        data, found = change.after.encode(), self.observed.files.get(change.file)
        if (live := self.files.get(change.file)) and live.text == change.after:
            data, self.files[live.name] = live.data, live.as_added()
        path = old.path if old else overlay.path.with_name(FILES_FOLDER) / change.file
        file = OverlayFile(change.file, path, data, found.mode if found else 0o644)
        files = (*(each for each in overlay.files if each.name != file.name), file)
        content = overlays.contents.get(overlay.path, b"")
        self.overlays = overlays.with_overlay(overlay.path, replace(overlay, files=files), content)
        self.overlay_changes[path] = Change(path, old.data if old else None, data, file.mode)
        return True


def version_of(known: str | None, upstream: str) -> str:
    """Return the known version, or else the version in the frontmatter, or the text's digest."""
    return known or version_in(upstream) or text_digest(upstream)[:12]


def unused_id(edit_id: str, record: Record) -> str:
    """Return the id, or another if it was once reverted, since a revert holds for good."""
    while edit_id in {each.id for each in record.ledger.of(Event.REVERT)}:
        edit_id = f"e{text_digest(edit_id)[:6]}"
    return edit_id


def without_personal_text(upstream: bytes, skill: InstalledSkill) -> bytes:
    """Return upstream without built-in personal text, if git shares the skill's store."""
    text = decode(upstream, skill.file)
    if skill.workspace and has_personal_mark(text):
        raise SkillOverlayError(personal_mark_error(skill.file))
    if skill.workspace and begin(Layer.PERSONAL) in text:
        return without_layer(text, Layer.PERSONAL).encode()
    return upstream


def summary(before: str, after: str) -> str:
    """Return the changed words, short enough for a row of the ledger."""
    old, new = to_lf(before).split("\n"), to_lf(after).split("\n")
    hunks = diff(old, new)
    removed = " ".join(line for each in hunks for line in old[each.start : each.stop]).split()
    added = " ".join(line for each in hunks for line in new[each.new_start : each.new_stop]).split()
    same = next((i for i, (a, b) in enumerate(zip(removed, added, strict=False)) if a != b), 0)
    start = same - 6 if same > 12 else 0
    if removed and added:
        return f"{_quote_words_from(removed, start)} → {_quote_words_from(added, start)}"
    if removed or added:
        return f"{'added' if added else 'removed'} {_quote_words_from(added or removed, 0)}"
    return "blank lines"


def restore_edits(
    record: Record, release: Release, is_rollback: bool, skill: InstalledSkill
) -> Iterator[Diagnostic]:
    """Bring back the edits that applied to the version to which `install` or `update` returns.

    The edits that took their place do not fit this version, so they are set aside. They return in
    the same way with the version that they were made for.
    """
    for name in sorted({each.file for each in record.ledger.of(Event.EDIT)} & release.files.keys()):
        data = release.files[name].data
        if not (_restore_edits_of(name, data, record) or is_rollback):
            continue
        _, results = replay(record.edits_of(name), without_stamp_and_pointer(decode(data)))
        for edit in (e.edit for e in results if e.status is not Status.APPLIED and e.edit.texts):
            record.add(LedgerEntry(Event.REVERT, edit.id, file=name, what=_SET_ASIDE))
            message = (
                f"your edit {edit.id} ({edit.why}) is saved but off, as it is for another version"
            )
            hint = "The edit returns if you install the version that you made it for."
            yield note("edit.set-aside", message, skill.path_of(name), hint)


def _restore_edits_of(file: str, upstream: bytes, record: Record) -> bool:
    """Record anew the edits that applied to this upstream, and that ended when they did not fit."""
    ledger, edits = record.ledger, record.ledger.of(Event.EDIT, file)
    snapshots = {
        e.snapshot for e in ledger.of(Event.UPSTREAM, file) if e.id == content_id(upstream)
    }
    rows = [e for e in ledger.entries if e.file == file and e.event in (Event.EDIT, Event.REPLAY)]
    applied = {
        each.id for each in rows if each.snapshot in snapshots and not _is_failed_replay(each)
    }
    last_rows = {each.id: each for each in rows}
    ends = {each.id: each.what for each in ledger.of(Event.REVERT, file)}
    for index, edit in enumerate(edits):
        if edit.id in applied & ends.keys() and (texts := record.texts_of(edit)):
            was_unfit = _is_failed_replay(last_rows[edit.id]) or ends[edit.id] == _SET_ASIDE
            if was_unfit and all(record.texts_of(later) != texts for later in edits[index + 1 :]):
                again = LedgerEntry(Event.EDIT, unused_id(edit.id, record), *astuple(edit)[2:7])
                record.keep_edit(again, *texts)
    return record.ledger != ledger


def _is_failed_replay(entry: LedgerEntry) -> bool:
    return entry.event is Event.REPLAY and entry.what != Status.APPLIED


def _as_yours(change: Unsettled) -> Difference:
    """Return an unsettled change as a difference that counts as the user's own."""
    before = None if change.before is None else decode(change.before)
    return Difference(change.file, before, decode(change.after), change.upstream)


def _brings_new_version(change: Difference) -> bool:
    """Return whether the change replaces the version in the skill's frontmatter by another."""
    old, new = version_in(change.before or ""), version_in(change.after)
    return change.file == SKILL_FILE and bool(old and new) and old != new


def _is_wiped(change: Unsettled, live: LiveFile | None) -> bool:
    """Return whether the file has lost this change, and the change would still fit into it."""
    if live is None or change.before is None:
        return live is None
    before, after = decode(change.before), decode(change.after)
    merged = merge_edit(before, after, live.text, change.file, propose=True)
    return merged not in (None, live.text) and not change.added_lines & lines_in(live.text)


def _quote_words_from(words: list[str], start: int) -> str:
    text = " ".join(words[start:])
    end = "…" if len(text) > _EXCERPT_LENGTH else ""
    return f'"{"…" if start else ""}{text[:_EXCERPT_LENGTH]}{end}"'
