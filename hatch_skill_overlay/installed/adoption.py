"""Turn the user's changes by hand into edits and overlay text, and keep the unsettled ones."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, note
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.document.comments import begin, has_personal_mark, reads_the_same
from hatch_skill_overlay.document.names import FILES_FOLDER, SKILL_FILE
from hatch_skill_overlay.document.text import (
    decode,
    encoded_like,
    line_end,
    split_lines,
    text_digest,
    to_lf,
    with_line_end,
)
from hatch_skill_overlay.edits.diff import line_origins
from hatch_skill_overlay.edits.merge import merge_edit
from hatch_skill_overlay.edits.outcome import Status
from hatch_skill_overlay.edits.replay import replay
from hatch_skill_overlay.installed.by_hand import each_place, lines_in
from hatch_skill_overlay.installed.copies import is_copy
from hatch_skill_overlay.installed.evidence import Difference, LiveFile
from hatch_skill_overlay.installed.ledger import BY_HAND, Event, LedgerEntry
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.overlays import Overlays
from hatch_skill_overlay.installed.seen import Unsettled
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.stages import Incoming
from hatch_skill_overlay.installed.store import Record, content_id
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay, OverlayFile
from hatch_skill_overlay.overlay.pointer import without_stamp_and_pointer
from hatch_skill_overlay.overlay.precedence import files_of
from hatch_skill_overlay.overlay.slot import without_layer
from hatch_skill_overlay.project.personal import personal_mark_error

_KEPT_OF_OWN_SKILL = 20
_EXCERPT = 160


class Capture(NamedTuple):
    """What `edit --capture` asks for."""

    why: str = ""
    """The reason. With a reason each file gets one edit, and without, each changed place does."""
    file: str | None = None
    change: str | None = None
    """The id of an unsettled change, or of an edit by hand that is to get the reason."""
    only_proven: bool = False
    """Whether to leave a change unsettled if it may just as well be an installer's."""


@dataclass
class Adoption:
    """Adds changes by hand to the record and the overlays that it is given."""

    observed: Observed
    record: Record
    overlays: Overlays
    files: dict[str, LiveFile]
    version: str
    capture: Capture | None = None
    edits: list[LedgerEntry] = field(default_factory=list)
    overlay_files: dict[Path, Change] = field(default_factory=dict)
    """The changes to overlay files that hold the typed text and the added files."""
    has_new_unsettled: bool = False

    def __post_init__(self) -> None:
        self.unsettled = list(self.observed.seen.unsettled)

    def take(self, differences: Iterable[Difference], is_rewrite: bool = False) -> None:
        """Adopt each of the user's differences, and keep both versions of any other."""
        for found in differences:
            before = None if found.before is None else found.before.encode()
            after = (found.whole or found.after).encode()
            change = Unsettled(found.file, before, after, found.upstream, time.strftime("%Y-%m-%d"))
            change = change._replace(is_yours=found.lacks_trust, is_rewrite=is_rewrite)
            self.forget_contained(found.file, found.after, before)
            if not (found.is_yours and self._adopt(found)):
                known = next((e for e in self.observed.seen.unsettled if e.id == change.id), None)
                self.has_new_unsettled |= known is None
                others = (each for each in self.unsettled if each.id != change.id)
                self.unsettled = [*others, known or change]
        if self.observed.skill.origin is Origin.OWN or self.observed.is_kept_by_git:
            del self.unsettled[:-_KEPT_OF_OWN_SKILL]

    def forget_contained(self, file: str, text: str, before: bytes | None) -> None:
        """Forget the unsettled changes to this file whose lines are all in the newer `text`."""
        lines = lines_in(text)
        self.unsettled = [
            each
            for each in self.unsettled
            if (each.file, each.before) != (file, before) or not each.added_lines <= lines
        ]

    def forget_live(self, live: LiveFile) -> None:
        """Forget the unsettled changes that are still in this file, and keep those that it lost."""
        lines = lines_in(live.text)
        self.unsettled = [
            each for each in self.unsettled if each.file != live.name or each.added_lines - lines
        ]

    def capture_earlier(self, capture: Capture) -> None:
        """Adopt a change that an earlier run left unsettled, or give edits by hand a reason."""
        own = [each for each in self.unsettled if capture.file in (None, each.file)]
        if capture.only_proven:
            return
        if capture.change:
            chosen = [each for each in own if each.id == capture.change]
        elif self.edits or self.overlay_files:
            return
        else:
            # A change that came and went again is hardly upstream's.
            wiped = [each for each in own if is_wiped(each, self.files.get(each.file))]
            chosen = wiped or list({each.file: each for each in own}.values())
        self.adopt_unsettled(chosen)
        for entry in self.record.ledger.edits if capture.why and not chosen else ():
            is_meant = entry.id == capture.change if capture.change else entry.why == BY_HAND
            if is_meant and capture.file in (None, entry.file):
                self.edits.append(self.record.add(replace(entry, why=capture.why)))

    def retire_taken_over(self, live: LiveFile) -> None:
        """End a file's edits by hand once upstream has them all, as after the user's own commit."""
        edits = [each for each in self.record.edits_of(live.name) if each.why == BY_HAND]
        snapshots = self.record.ledger.of(Event.UPSTREAM, live.name) if edits else []
        old = self.record.content_of(snapshots[-1]) if snapshots else None
        if old is None or old == live.upstream or any(e.file == live.name for e in self.unsettled):
            return
        base, new = decode(old), live.upstream_text
        edited = replay(edits, base)[0]
        if edited != base and merge_edit(base, edited, new, live.name, propose=True) == new:
            for edit in edits:
                what = "ended: upstream has this text now"
                self.record.add(LedgerEntry(Event.REVERT, edit.id, self.version, live.name, what))

    def adopt_unsettled(self, changes: Sequence[Unsettled]) -> None:
        """Make these changes the user's, the oldest first."""
        for change in reversed([each for each in changes if self._adopt(_as_yours(each))]):
            self.unsettled.remove(change)
            live = self.files.get(change.file)
            if live is None or change.upstream is None:
                continue
            if is_copy(live.upstream, change.after):
                # It has passed for upstream's text until now.
                live = replace(live, upstream=change.upstream, made_from=change.upstream)
            elif live.made_from == change.upstream and not is_wiped(change, live):
                live = replace(live, is_hand_edited=False)
            self.files[live.name] = live

    def _adopt(self, found: Difference) -> bool:
        """Put the change into a layer, and return whether it has found a place there."""
        if found.before is None or found.upstream is None:
            return self._keep_file(found)
        texts = {path: self._overlay_with(path, *each) for path, each in found.overlays.items()}
        if None in texts.values():
            live = self.files[found.file]
            self.files[live.name] = replace(live, is_hand_edited=live.is_ours)
            return False
        for path, text in texts.items():
            self._write_overlay(path, text or "")
        if not (reads_the_same(found.before, found.after) and found.overlays):
            self._keep_edits(found.file, found.before, found.after, found.upstream)
        return True

    def _keep_edits(self, file: str, before: str, after: str, upstream: bytes) -> None:
        record, why = self.record, (self.capture and self.capture.why) or BY_HAND
        if file == SKILL_FILE:
            upstream = without_personal_text(upstream, self.observed.skill)
        known = (e for e in record.ledger.of(Event.UPSTREAM, file) if e.id == content_id(upstream))
        snapshot = next(known, None) or record.keep_upstream(file, upstream, self.version)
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

    def _overlay_with(self, path: Path, before: str, after: str) -> str | None:
        """Return the overlay's text with the change, or `None` if that place has changed since."""
        now = next((each.text for each in self.overlays.within if each.path == path), None)
        return None if now is None else merge_edit(before, after, now, propose=True)

    def _write_overlay(self, path: Path, text: str) -> None:
        [old] = (each for each in self.overlays.within if each.path == path)
        if text != old.text:
            present = self.overlays.contents[path]
            data = encoded_like(present, with_line_end(text, line_end(decode(present))))
            self.overlays = self.overlays.with_overlay(path, old.with_text(text), data)
            real = self.overlays.writable[path]
            self.overlay_files[path] = Change(real, self.observed.stored[real], data)

    def _keep_file(self, found: Difference) -> bool:
        """Put an added file among an overlay's files, and return whether that was possible."""
        overlays, skill = self.overlays, self.observed.skill
        overlay, old = files_of(overlays.within).get(found.file) or (overlays.inside, None)
        if overlay is None or overlay.path not in (*overlays.writable, overlays.safe_place):
            if old or overlays.safe_place is None:
                return False
            overlay = Overlay(skill.scope, overlays.safe_place, (), (), workspace=skill.workspace)
        live, on_disk = self.files.get(found.file), self.observed.files.get(found.file)
        is_live = live is not None and live.text == found.after
        data = live.data if live and is_live else found.after.encode()
        if old and decode(old.data) not in (found.before, found.after):
            return False
        path = old.path if old else overlay.path.with_name(FILES_FOLDER) / found.file
        file = OverlayFile(found.file, path, data, on_disk.mode if on_disk else 0o644)
        files = (*(each for each in overlay.files if each.name != file.name), file)
        content = overlays.contents.get(overlay.path, b"")
        self.overlays = overlays.with_overlay(overlay.path, replace(overlay, files=files), content)
        self.overlay_files[path] = Change(path, old.data if old else None, data, file.mode)
        if live and is_live:
            self.files[live.name] = replace(live, source=None, upstream=b"", made_from=b"")
        return True


def unused_id(edit_id: str, record: Record) -> str:
    """Return the id, or another if it was once reverted, since a revert holds for good."""
    while edit_id in {each.id for each in record.ledger.of(Event.REVERT)}:
        edit_id = f"e{text_digest(edit_id)[:6]}"
    return edit_id


def _as_yours(change: Unsettled) -> Difference:
    before = None if change.before is None else decode(change.before)
    return Difference(change.file, before, decode(change.after), change.upstream)


def is_wiped(change: Unsettled, live: LiveFile | None) -> bool:
    """Return whether the file has lost this change, and the change would still fit into it."""
    if live is None or change.before is None:
        return live is None
    before, after = decode(change.before), decode(change.after)
    merged = merge_edit(before, after, live.text, change.file, propose=True)
    return merged not in (None, live.text) and not change.added_lines & lines_in(live.text)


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
    old, new = split_lines(to_lf(before)), split_lines(to_lf(after))
    origins = line_origins(old, new)
    kept = set(origins)
    removed = "".join(line for index, line in enumerate(old) if index not in kept).split()
    added = "".join(new[index] for index, origin in enumerate(origins) if origin is None).split()
    same = next((i for i, (a, b) in enumerate(zip(removed, added, strict=False)) if a != b), 0)
    start = same - 6 if same > 12 else 0
    if removed and added:
        return f"{_excerpt(removed, start)} → {_excerpt(added, start)}"
    if removed or added:
        return f"{'added' if added else 'removed'} {_excerpt(added or removed, 0)}"
    return "blank lines"


def _excerpt(words: list[str], start: int) -> str:
    text = " ".join(words[start:])
    return f'"{"…" if start else ""}{text[:_EXCERPT]}{"…" if len(text) > _EXCERPT else ""}"'


_SET_ASIDE = "set aside: it was made for another version"


def restore_edits(
    record: Record, incoming: Incoming, skill: InstalledSkill
) -> Iterator[Diagnostic]:
    """Bring back the edits that applied to the version to which `install` or `update` returns.

    The edits that took their place do not fit this version, so they are set aside. They return in
    the same way with the version that they were made for.
    """
    ledger = record.ledger
    for name in dict.fromkeys(entry.file for entry in ledger.of(Event.EDIT)):
        if (file := incoming.release.files.get(name)) is None:
            continue
        own = {e.snapshot for e in ledger.of(Event.UPSTREAM, name) if e.id == content_id(file.data)}
        events = (Event.EDIT, Event.REPLAY)
        rows = [entry for entry in ledger.entries if entry.file == name and entry.event in events]
        had = {e.id for e in rows if e.snapshot in own and not _has_failed(e)}
        last = {entry.id: entry for entry in rows}
        ends = {entry.id: entry.what for entry in ledger.of(Event.REVERT, name)}
        restored = [
            _restore(entry, record)
            for entry in {e.id: e for e in ledger.of(Event.EDIT, name)}.values()
            if entry.id in had & ends.keys()
            if _has_failed(last[entry.id]) or ends[entry.id] == _SET_ASIDE
        ]
        if not (any(restored) or incoming.is_rollback):
            continue
        for result in replay(record.edits_of(name), without_stamp_and_pointer(decode(file.data)))[
            1
        ]:
            edit = result.edit
            if result.status is not Status.APPLIED and edit.texts:
                record.add(LedgerEntry(Event.REVERT, edit.id, file=name, what=_SET_ASIDE))
                what = f"edit {edit.id} ({edit.why})"
                message = f"{what} does not fit this version, so it is set aside"
                hint = "It returns with the version that it was made for."
                yield note("edit.set-aside", message, skill.path_of(name), hint)


def _has_failed(entry: LedgerEntry) -> bool:
    return entry.event is Event.REPLAY and entry.what != Status.APPLIED


def _restore(entry: LedgerEntry, record: Record) -> bool:
    """Record the edit again under a new id, unless a later edit has the same texts."""
    texts, edits = record.texts_of(entry), record.ledger.of(Event.EDIT, entry.file)
    if texts is None or any(record.texts_of(e) == texts for e in edits[edits.index(entry) + 1 :]):
        return False
    again = LedgerEntry(Event.EDIT, unused_id(entry.id, record), *astuple(entry)[2:7])
    record.keep_edit(again, *texts)
    return True
