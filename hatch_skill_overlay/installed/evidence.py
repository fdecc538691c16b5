"""Tell upstream's text from the user's in each file of an installed skill, by evidence alone.

- The installer's record has moved: the difference is upstream's.
- That record stands still, git shows the checkout as changed, or our stamp is still there: it is
  the user's.
- Otherwise, or if it is large, its origin is unknown, and both versions are kept.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from hatch_skill_overlay.compose import Base, Composed, compose
from hatch_skill_overlay.disk.reader import require_known_format
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document import comments as stamp_format
from hatch_skill_overlay.document.comments import (
    APPLY_OWNER_PREFIX,
    Stamp,
    add_stamp,
    reads_the_same,
    split_stamp,
)
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import (
    decode,
    digest,
    searchable,
    text_digest,
    text_or_none,
    to_lf,
)
from hatch_skill_overlay.document.validate import is_markdown
from hatch_skill_overlay.edits.diff import changed_lines
from hatch_skill_overlay.edits.merge import merge_edit
from hatch_skill_overlay.edits.replay import replay
from hatch_skill_overlay.installed.by_hand import lines_in, sides_of, typed_into, with_name_of
from hatch_skill_overlay.installed.checkouts import undeliverable_by_hook
from hatch_skill_overlay.installed.copies import is_copy, kept_overlays
from hatch_skill_overlay.installed.keeping import layers_for
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.observe import Observed, OnDisk
from hatch_skill_overlay.installed.seen import Sighting
from hatch_skill_overlay.installed.skill import InstalledSkill, Origin
from hatch_skill_overlay.installed.store import Record, content_id
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.pointer import without_pointer, without_stamp_and_pointer

LARGE = 50
"""The most lines that a change by hand may have, if we are to adopt it without asking."""


class HandEdits(Enum):
    """How a command treats the changes by hand that no earlier run has seen."""

    JUDGE = auto()
    """The evidence decides whose changes they are."""
    ADOPT = auto()
    """Changes that the evidence shows to be the user's are adopted, however large or old."""
    CAPTURE = auto()
    """The user says that the changes are theirs."""
    DISCARD = auto()
    TAKE_AS_UPSTREAM = auto()


class Difference(NamedTuple):
    """A change to one file that is not known to be upstream's."""

    file: str
    before: str | None
    """The file before the change, without overlays. `None` if the file was added."""
    after: str
    upstream: bytes | None
    """The installer's text that `before` was made from. `None` for a file of the user's own."""
    is_yours: bool = True
    overlays: Mapping[Path, tuple[str, str]] = MappingProxyType({})
    """Each overlay's text before and after the user typed into its block of the file."""
    whole: str = ""
    """The text of `after`, together with what was typed into the overlays' blocks."""
    lacks_trust: bool = False
    """Whether the change is the user's, but lies in a workspace that is not trusted yet."""


@dataclass(frozen=True)
class LiveFile:
    """A file that the agent reads, together with the upstream text behind it."""

    name: str
    path: Path
    data: bytes
    source: bytes | None
    """The installer's own file. `None` if a layer adds this one."""
    upstream: bytes
    """The installer's file without the text that the user typed into it."""
    made_from: bytes | None = None
    """The upstream text from which we made this file, or `None` if the installer wrote it."""
    stamp: Stamp | None = None
    """The file's stamp, if the stamp is ours."""
    is_hand_edited: bool = False
    """Whether the file was changed by hand, and must stay as it is until the user decides."""
    is_formatted: bool = False
    """Whether a formatter may have added empty lines to the text that we wrote."""
    is_merged: bool = False
    """Whether git has merged the file from two branches."""

    @property
    def is_ours(self) -> bool:
        """Whether we wrote this file, and not the installer."""
        return self.made_from is not None

    @property
    def text(self) -> str:
        """The file's text, without our stamp."""
        whole = decode(self.data, self.path)
        return split_stamp(whole, APPLY_OWNER_PREFIX)[0] if self.name == SKILL_FILE else whole

    @property
    def upstream_text(self) -> str:
        return decode(self.upstream, self.path)


def owner_of(skill: InstalledSkill) -> str:
    """Return the owner to name in the skill's stamp.

    The owner tells our stamp from a shipped stamp when the store is gone. `install` removes shipped
    stamps, so its skills in a workspace can have the same owner and bytes in each clone.
    """
    return _owner(skill.places[0] if skill.workspace and skill.has_receipt else skill.folder)


def is_owner(stamp: Stamp, skill: InstalledSkill) -> bool:
    return stamp.owner in (_owner(skill.folder), owner_of(skill))


def is_our_stamp(stamp: Stamp, skill: InstalledSkill, record: Record) -> bool:
    """Return whether we or a teammate wrote the stamp. A fork may ship its author's stamp."""
    return is_owner(stamp, skill) or record.written.knows_stamp(stamp.output)


def _owner(place: str | Path) -> str:
    return APPLY_OWNER_PREFIX + digest(os.fsencode(place))[:8]


@dataclass
class Judge:
    """Judges each file of a skill. The results are in `files`, `differences` and `discarded`."""

    observed: Observed
    choice: HandEdits = HandEdits.JUDGE
    files: dict[str, LiveFile] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    discarded: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.skill, self.record = self.observed.skill, self.observed.record
        self.seen = self.observed.seen
        self.is_same_folder = self.seen.folder == str(self.skill.folder)
        for name, found in self.observed.files.items():
            self.files[name] = self._judge(name, found)

    @cached_property
    def has_moved(self) -> bool:
        """Whether the installer's record has changed, other than by a plugin's rollback."""
        is_back = str(self.skill.folder) in self.seen.earlier and not self.is_same_folder
        return bool(self.seen.folder) and self.observed.mark != self.seen.mark and not is_back

    @cached_property
    def was_reinstalled(self) -> bool:
        """Whether an installer has written the skill since we last saw it."""
        if (main := self.files.get(SKILL_FILE)) is None:
            return True
        last = self.last(SKILL_FILE)
        was_ours = last.live != last.source if last else self.record.ledger.has_changes
        return self.has_moved or (was_ours and not main.is_ours)

    @property
    def was_rewritten(self) -> bool:
        """Whether an installer has written `SKILL.md` since we saw it, even with the same text."""
        main = self.observed.files.get(SKILL_FILE)
        return self.was_reinstalled or bool(main and main.is_newer and not self.differences)

    def _stands_still(self, name: str, found: OnDisk) -> bool:
        """Return whether we know that no installer has written this file since we saw it."""
        if self.has_moved or found.is_generated:
            return False
        if self.observed.mark:
            return bool(self.seen.folder)
        main = self.files.get(SKILL_FILE)
        last = self.last(SKILL_FILE) if main else None
        has_same_stamp = main and main.stamp and last and main.made_from == last.upstream
        is_elsewhere = found.behind is not None or self.observed.layout.is_linked(name)
        return bool(has_same_stamp) and not (is_elsewhere or self.observed.is_tracked)

    def last(self, name: str) -> Sighting | None:
        """Return the file as we last saw it, or as a run that was killed has written it."""
        seen, found = self.seen, self.observed.files[name]
        if (coming := seen.coming.get(name)) and coming.live == found.data:
            return coming
        known = seen.files if self.is_same_folder else seen.earlier.get(str(self.skill.folder), {})
        last = known.get(name)
        if last is None or last.upstream in (None, last.live):
            return last
        # Without its snapshot the ledger is lost, and the text is the user's to be taken again.
        is_lost = self.record.snapshot(name, content_id(last.upstream or b"")) is None
        return Sighting(last.upstream or b"", last.upstream, last.upstream) if is_lost else last

    def sightings(self, files: Mapping[str, LiveFile]) -> dict[str, Sighting]:
        """Return the sightings of the text files. A file that awaits a decision keeps its last."""
        found = {}
        for name, live in files.items():
            now = Sighting(live.data, live.source, None if live.source is None else live.upstream)
            is_open = live.is_hand_edited or name in self.discarded
            if (own := self.last(name) if is_open else now) and text_or_none(live.data) is not None:
                found[name] = own
        return found

    def _judge(self, name: str, found: OnDisk) -> LiveFile:
        """Return the file with its upstream, and note any difference that is not upstream's."""
        last = self.last(name)
        live = LiveFile(name, self.skill.path_of(name), found.data, found.data, found.data)
        is_linked = self.observed.layout.is_linked(self.observed.on_disk(name))
        if name != SKILL_FILE and not is_linked and self._is_added(name, found, last):
            return replace(live, source=None, upstream=b"", made_from=b"")
        if name != SKILL_FILE and text_or_none(found.data) is None:
            return live
        ours = None if is_linked else self._as_ours(live, found, last)
        if ours is None:
            upstream = self._upstream_in(name, found, found.data, last)
            made_from = None if upstream == live.data else upstream
            return replace(live, upstream=upstream, made_from=made_from)
        if found.behind is None or ours.made_from is None:
            return ours
        upstream = self._upstream_in(name, found, found.behind, last)
        if last is None and self.record.written.is_patch(name, found.behind, ours.made_from):
            upstream = ours.made_from
        if ours.upstream != ours.made_from:
            # An installer has patched our file, and the one behind the link may have moved on too.
            versions = decode(ours.made_from), ours.upstream_text, decode(upstream)
            patched = merge_edit(*versions, propose=True)
            if patched is None:
                return replace(ours, source=found.behind, upstream=upstream, is_hand_edited=True)
            upstream = patched.encode()
        return replace(ours, source=found.behind, upstream=upstream)

    def _is_added(self, name: str, found: OnDisk, last: Sighting | None) -> bool:
        """Return whether a layer added this file, and upstream does not ship its name yet."""
        receipt = self.observed.receipt
        if (receipt and name in receipt.files) or found.behind is not None:
            return found.behind is not None and self.record.written.has_added(name, found.data)
        if self._was_rewritten(found, last) and not receipt:
            return False
        is_on_record = self.record.written.has_added(name, found.data)
        if is_on_record and self._may_be_from_elsewhere(name, last):
            return True
        if last is None or last.source is not None:
            return False
        if not is_copy(last.live, found.data) and text_or_none(found.data) is not None:
            if self.was_reinstalled:
                return False
            self._note_difference(Difference(name, decode(last.live), decode(found.data), None))
        return True

    def _may_be_from_elsewhere(self, name: str, last: Sighting | None) -> bool:
        """Return whether a teammate, or a run that saved no sighting, may have written the file."""
        if self.record.is_shared or last:
            return self.record.is_shared
        if name == SKILL_FILE or SKILL_FILE not in self.files:
            return not self.has_moved
        is_new = self.has_moved or (self.was_reinstalled and self.skill.is_replaced_whole)
        return self.files[SKILL_FILE].stamp is not None or not is_new

    def _was_rewritten(self, found: OnDisk, last: Sighting | None) -> bool:
        """Return whether an installer has written this file, even with our own text."""
        if last is None or self.record.is_shared or not self.was_reinstalled:
            return False
        return found.is_newer or self.skill.is_replaced_whole

    def _as_ours(self, live: LiveFile, found: OnDisk, last: Sighting | None) -> LiveFile | None:
        """Return the file with the upstream that we made it from, or `None` if it is not ours."""
        name, record = live.name, self.record
        whole = decode(live.data, live.path)
        if merged := self._as_merged(live, whole):
            return merged
        text, stamp = (
            split_stamp(whole, APPLY_OWNER_PREFIX) if name == SKILL_FILE else (whole, None)
        )
        if stamp:
            require_known_format(stamp.version, stamp_format.STAMP_VERSION, live.path)
        if stamp and is_our_stamp(stamp, self.skill, record):
            return self._as_stamped(replace(live, stamp=stamp), whole, text, last)
        if name != SKILL_FILE and self._was_rewritten(found, last):
            return None
        if in_place := self._as_in_place_of_link(live, found, last):
            return in_place
        we_wrote = last is not None and last.live != last.source and last.upstream is not None
        if last and we_wrote and is_copy(last.live, live.data):
            is_formatted = not record.written.upstream_behind(name, whole)
            return _made_from(last.upstream, replace(live, is_formatted=is_formatted))
        is_unseen = self._may_be_from_elsewhere(name, last)
        written = record.written.upstream_behind(name, whole) if is_unseen else None
        if written and (made_from := record.snapshot(name, written)) is not None:
            return _made_from(made_from, live)
        if self.has_moved or self._is_known_upstream(name, found, live.data, last):
            return None
        if name == SKILL_FILE:
            return self._as_rewritten(live, whole, last) if last and we_wrote else None
        may_be_ours = we_wrote or not last or record.is_shared
        return self._as_changed(live, whole, last if we_wrote else None) if may_be_ours else None

    def _as_in_place_of_link(
        self, live: LiveFile, found: OnDisk, last: Sighting | None
    ) -> LiveFile | None:
        """Judge an unstamped file that we or an editor put where the installer had a link."""
        if last is None or last.upstream is None or found.behind in (None, live.data):
            return None
        ours, before, text = _made_from(last.upstream, live), decode(last.live), decode(live.data)
        if is_copy(last.live, live.data):
            return ours
        if self.has_moved or comments.PREFIX in before or with_name_of(before, text) == text:
            return None
        return self._settled_in(ours, Difference(live.name, before, text, last.upstream))

    def _as_stamped(self, live: LiveFile, whole: str, text: str, last: Sighting | None) -> LiveFile:
        """Judge a `SKILL.md` that still has our stamp."""
        assert live.stamp is not None
        if (base := self.record.snapshot(SKILL_FILE, live.stamp.base)) is None:
            return live  # The store has lost its history.
        is_seen = last is not None and last.live == live.data and last.upstream is not None
        ours = _made_from(base, replace(live, is_formatted=add_stamp(text, live.stamp) != whole))
        if text_digest(text) == live.stamp.output:
            return ours
        ours = replace(ours, is_formatted=True)
        if is_seen:
            return ours
        # A file with another base has come as a whole, as by a pull, and so may hold an upgrade.
        is_exchanged = self.has_moved and self.observed.files[SKILL_FILE].behind is None
        is_exchanged |= last is not None and last.upstream != base
        is_exchanged |= self._came_by_git(SKILL_FILE)
        return self._with_typed(ours, text, live.stamp.output, is_exchanged)

    def _as_rewritten(self, live: LiveFile, text: str, last: Sighting) -> LiveFile | None:
        """Judge a `SKILL.md` that has lost our comments. Return `None` if it is not our text."""
        written, stamp = split_stamp(decode(last.live), APPLY_OWNER_PREFIX)
        theirs, lines = lines_in(decode(last.upstream or b"")), lines_in(text)
        added = lines_in(written) - theirs
        from_overlays = added & lines_in(decode(b"\n".join(self.seen.overlays.values())))
        evidence = added if self.observed.mark else from_overlays
        if not (stamp and evidence and len(evidence & lines) * 2 >= len(evidence)):
            return None
        ours = _made_from(last.upstream, replace(live, stamp=replace(stamp, output="")))
        return self._with_typed(ours, text, stamp.output)

    def _as_changed(self, live: LiveFile, text: str, last: Sighting | None) -> LiveFile | None:
        """Judge a file other than `SKILL.md` that we wrote, and that no installer has changed."""
        if self.was_reinstalled:
            return None
        name, record, is_stamped = live.name, self.record, self.files[SKILL_FILE].stamp is not None
        snapshots, edits = record.ledger.of(Event.UPSTREAM, name), record.edits_of(name)
        is_unseen = self._may_be_from_elsewhere(name, last)
        # In a workspace, the last sighting may be that of another branch.
        if last and not (record.is_shared and edits):
            upstream, before = last.upstream, decode(last.live)
        elif snapshots and edits and (last or (is_stamped and is_unseen)):
            own = [each for each in snapshots if each.version == self.skill.version] or snapshots
            upstream = record.content_of(own[-1])
            before = replay(edits, decode(upstream or b""))[0]
        else:
            return None
        if upstream is None:
            return None
        ours = _made_from(upstream, replace(live, is_formatted=True))
        if self._came_by_git(name) and (new := self._with_unknown_upstream(ours, before, text)):
            return new
        # An installer that keeps no record may have written this one file, and so without edits.
        is_from_ours = changed_lines(before, text) <= changed_lines(decode(upstream), text)
        is_yours = is_from_ours or bool(self.observed.mark)
        return self._settled_in(ours, Difference(name, before, text, upstream, is_yours))

    def _came_by_git(self, name: str) -> bool:
        """Return whether git brought this text, and no record tells if it is an upgrade."""
        return self.observed.files[name].is_pulled and not self.observed.mark

    def _with_typed(
        self, ours: LiveFile, text: str, output: str, is_exchanged: bool = False
    ) -> LiveFile:
        """Find what was typed into our `SKILL.md`. `output` is the digest of what we wrote."""
        if sides_of(text, ours.upstream_text)[1:]:
            return replace(ours, is_hand_edited=True)
        compositions = self._compositions(without_stamp_and_pointer(ours.upstream_text))
        newest = next(compositions)
        candidates = chain([newest], compositions)
        exact = (each for each in candidates if text_digest(each[0].merged.text) == output)
        composed, overlays = (match := next(exact, None)) or newest
        if any(reads_the_same(each.merged.text, text) for each in (newest[0], composed)):
            return ours
        lines, sources = list(composed.merged.blame()), {o.path: o.text for o in overlays}
        # Only an overlay that is still there, and the user's to write, can take a change.
        writable = self.observed.overlays.writable if match and not is_exchanged else {}
        own = {path: each for path, each in sources.items() if path in writable}
        typed = typed_into(lines, text, composed.edited, own)
        new = is_exchanged and self._with_unknown_upstream(ours, newest[0].edited, typed.base)
        if new:
            return new
        changed = {path: (sources[path], new) for path, new in typed.overlays.items()}
        whole = typed_into(lines, text, composed.edited, {}).base if changed else ""
        texts = (composed.edited, typed.base, ours.upstream)
        return self._settled_in(ours, Difference(SKILL_FILE, *texts, bool(match), changed, whole))

    def _with_unknown_upstream(self, ours: LiveFile, edited: str, text: str) -> LiveFile | None:
        """Return our file, and take its text beyond the edits as upstream's until told otherwise.

        Return `None` if the file has no such text and git has not merged it.
        """
        old = without_stamp_and_pointer(ours.upstream_text)
        if reads_the_same(old, new := _without_edits(ours, edited, text)):
            return ours if ours.is_merged else None
        difference = Difference(ours.name, old, new, ours.upstream, is_yours=False)
        if not self.has_moved and self._note_difference(difference):
            return ours
        return replace(ours, source=new.encode(), upstream=new.encode())

    def _compositions(self, upstream: str) -> Iterator[tuple[Composed, Sequence[Overlay]]]:
        """Yield the texts that we may have written, newest first, since the ledger may be ahead."""
        observed, skill, entries = self.observed, self.skill, self.record.ledger.entries
        now = {observed.overlays.names[each.path]: each for each in observed.overlays.within}
        seen = [
            now.get(path, Overlay(skill.scope, Path(path), (), ())).with_text(decode(data))
            for path, data in self.seen.overlays.items()
        ]
        no_layers = (Event.UPSTREAM, Event.REPLAY)
        changes = [index for index, entry in enumerate(entries) if entry.event not in no_layers]
        base = Base(upstream, None, observed.files.keys() - {SKILL_FILE}, self._last_upstream)
        for size in (len(entries), *reversed(changes)):
            then = replace(self.record, ledger=replace(self.record.ledger, entries=entries[:size]))
            for overlays in (observed.overlays.within, seen, list(kept_overlays(skill, then))):
                # The hook may have come or gone since.
                for each in (skill, replace(skill, is_hooked=not skill.is_hooked)):
                    layers = layers_for(replace(observed, skill=each, record=then), overlays)
                    yield compose(base, layers), overlays

    def _last_upstream(self, name: str) -> bytes:
        snapshots = self.record.ledger.of(Event.UPSTREAM, name)
        kept = self.record.content_of(snapshots[-1]) if snapshots else None
        return kept or self.observed.files[name].data

    def _as_merged(self, live: LiveFile, whole: str) -> LiveFile | None:
        """Judge a file of ours that git has merged, which is made anew from the ledger's upstream.

        Text in the file that the record does not explain is of unknown origin.
        """
        name, record = live.name, self.record
        main = self.files.get(SKILL_FILE)
        if not record.is_shared:
            return None
        # A cherry-pick brings the rows of an earlier upgrade along, without their snapshots.
        rows = record.ledger.of(Event.UPSTREAM, name)[-1:]
        is_picked = any(record.content_of(each) is None for each in rows)
        is_merged = is_picked or record.is_merged or (main is not None and main.is_merged)
        if not (is_merged or "<<<<<<<" in whole):
            return None
        if not (latest := list(record.latest_snapshots(name).values())) or live.data in latest:
            return None
        sides = sides_of(whole, decode(latest[-1]))
        stamps = (split_stamp(side, APPLY_OWNER_PREFIX)[1] for side in sides if name == SKILL_FILE)
        own = [each for each in stamps if each and is_our_stamp(each, self.skill, record)]
        is_edited = name != SKILL_FILE and record.ledger.of(Event.EDIT, name)
        is_ours = own or is_edited or record.snapshot(name, content_id(live.data)) is not None
        if not (is_ours and (is_merged or sides[1:])):
            return None
        # Two branches may each have reached another upstream.
        nearest = min(reversed(latest), key=lambda d: len(lines_in(decode(d)) ^ lines_in(sides[0])))
        stamp = replace(own[0], output="") if own else None
        merged = _made_from(nearest, replace(live, stamp=stamp, is_merged=True))
        texts = [*record.texts_about(name), *(each.text for each in self.observed.overlays.within)]
        # In a skill of your own, what git made of your changes stands.
        known = set() if self.skill.origin is Origin.OWN else lines_in("\n".join(texts))
        unknown = {frozenset(lines_in(without_pointer(side)) - known): side for side in sides}
        fullest = [lines for lines in unknown if not any(lines < other for other in unknown)]
        if len(fullest) > 1:
            return replace(merged, is_hand_edited=True)
        lines, side = fullest[0], unknown[fullest[0]]
        if not lines:
            return merged
        if name == SKILL_FILE:
            return self._with_typed(
                merged, split_stamp(side, APPLY_OWNER_PREFIX)[0], "", is_exchanged=True
            )
        edited = replay(record.edits_of(name), merged.upstream_text)[0]
        return self._with_unknown_upstream(merged, edited, side)

    def _is_known_upstream(
        self, name: str, found: OnDisk, data: bytes, last: Sighting | None
    ) -> bool:
        receipt = self.observed.receipt
        if is_copy(found.original, data) or (receipt and receipt.covers(name, data)):
            return True
        if last and is_copy(last.upstream, data):
            return True
        return any(e.id == content_id(data) for e in self.record.ledger.of(Event.UPSTREAM, name))

    def _upstream_in(self, name: str, found: OnDisk, data: bytes, last: Sighting | None) -> bytes:
        """Return upstream's part of the installer's file, into which the user may have typed."""
        is_asked = self.choice in (HandEdits.ADOPT, HandEdits.CAPTURE)
        if last and last.source == data and last.upstream is not None:
            is_rewritten = self.skill.is_replaced_whole and found.is_newer
            is_taken_over = self.has_moved and (found.original == data or is_rewritten)
            known = data if is_taken_over else last.upstream
            if not (is_asked and found.original and not is_copy(found.original, known)):
                return known
        elif self._is_known_upstream(name, found, data, last) and not (is_asked and found.original):
            return data
        if last and last.source not in (None, data) and self._stands_still(name, found):
            before, upstream, is_proven = last.source, last.upstream, True
        elif original := found.original or self._as_installed(name):
            before, upstream, is_proven = original, original, True
        elif last and last.source is not None and not self.has_moved:
            if found.is_committed and self.choice is not HandEdits.CAPTURE:
                return data  # Git has both versions.
            before, upstream, is_proven = last.source, last.upstream, False
        else:
            if (is_yours := self._whose_new_file(name, found, last)) is not None:
                self._note_difference(Difference(name, None, decode(data), None, is_yours))
            return data
        return self._without_typed(name, before or b"", data, upstream or b"", is_proven)

    def _without_typed(
        self, name: str, before: bytes, data: bytes, upstream: bytes, is_yours: bool
    ) -> bytes:
        """Note the change from `before` to `data`, and return upstream's text without it."""
        old, new = searchable(before), decode(data)
        if name == SKILL_FILE and (renamed := with_name_of(old, new)) != old:
            old, upstream = renamed, with_name_of(decode(upstream), new).encode()
        if reads_the_same(old, new) and (is_markdown(name) or to_lf(old) == to_lf(new)):
            return data if before == upstream or old.encode() == upstream else upstream
        old, new = map(without_stamp_and_pointer, (old, new)) if name == SKILL_FILE else (old, new)
        is_ours = comments.PREFIX.encode() in data
        is_taken = self._note_difference(Difference(name, old, new, upstream, is_yours), is_ours)
        return upstream if is_taken else data

    def _as_installed(self, name: str) -> bytes | None:
        """Return the snapshot of a file as our own `install` wrote it."""
        receipt, entries = self.observed.receipt, self.record.ledger.of(Event.UPSTREAM, name)
        snapshots = map(self.record.content_of, reversed(entries)) if receipt else ()
        return next((s for s in snapshots if s and receipt and receipt.covers(name, s)), None)

    def _whose_new_file(self, name: str, found: OnDisk, last: Sighting | None) -> bool | None:
        """Return whether the user is known to have added this file, or `None` if the installer did.

        No upgrade removes a file that lies in a checkout.
        """
        observed = self.observed
        if last or name == SKILL_FILE or observed.layout.is_linked(name) or self.skill.checkout:
            return None
        if observed.has_originals:
            return None if observed.receipt and name in observed.receipt.names else True
        is_new = self.is_same_folder and found.is_newer and not self.has_moved
        is_yours = is_new and self._stands_still(name, found)
        return is_yours if is_yours or (is_new and not found.is_committed) else None

    def _settled_in(self, ours: LiveFile, found: Difference) -> LiveFile:
        """Return our file, after the typed text was adopted, left open or given to upstream."""
        assert found.before is not None
        is_blank = reads_the_same(found.before, found.after) and is_markdown(found.file)
        if (is_blank and not found.overlays) or self._note_difference(found):
            return ours
        if self.skill.origin is not Origin.OWN and self.choice is not HandEdits.TAKE_AS_UPSTREAM:
            return replace(ours, is_hand_edited=True)
        return replace(ours, upstream=_without_edits(ours, found.before, found.after).encode())

    def _note_difference(self, found: Difference, is_in_our_file: bool = True) -> bool:
        """Add the difference to the results, and return whether it stays out of upstream's text."""
        skill, is_own = self.skill, self.skill.origin is Origin.OWN
        if self.choice is HandEdits.TAKE_AS_UPSTREAM or (is_own and found.upstream is not None):
            if found.overlays:
                self.differences.append(found._replace(after=found.before or "", is_yours=True))
            if is_own:
                self.differences.append(found._replace(is_yours=False, overlays={}, whole=""))
            return False
        if is_own and found.before is None:
            return False
        texts = [(found.before or "", found.after), *found.overlays.values()]
        is_small = sum(changed_lines(*each) for each in texts) <= LARGE
        is_small |= self.choice is HandEdits.ADOPT
        if self.choice is HandEdits.DISCARD and found.before and (found.is_yours or is_in_our_file):
            self.discarded.append(found.file)
            return True
        can_arrive = not skill.checkout or (
            skill.is_hooked
            and not any(undeliverable_by_hook(skill, found.file, found.before or "", found.after))
        )
        is_proven = found.is_yours and is_small and not self.observed.files[found.file].is_private
        is_yours = can_arrive and (is_proven or self.choice is HandEdits.CAPTURE)
        lacks_trust = is_yours and not self.observed.overlays.may_record
        is_yours &= not lacks_trust
        self.differences.append(found._replace(is_yours=is_yours, lacks_trust=lacks_trust))
        return is_yours


def _without_edits(ours: LiveFile, edited: str, text: str) -> str:
    """Return upstream's text with the change from `edited` to `text`, and without the edits."""
    upstream = without_stamp_and_pointer(ours.upstream_text)
    patched = merge_edit(edited, upstream, text, ours.name, propose=True)
    return text if patched is None else patched


def _made_from(upstream: bytes | None, live: LiveFile) -> LiveFile:
    """Return the file, marked as made by us from this upstream."""
    assert upstream is not None
    return replace(live, source=upstream, upstream=upstream, made_from=upstream)
