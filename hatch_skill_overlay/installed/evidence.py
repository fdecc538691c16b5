"""Tell upstream's text from the user's in each file of an installed skill, by evidence alone.

- The installer's record has moved: the difference is upstream's.
- That record stands still, git shows the checkout as changed, or our stamp is still there: it is
  the user's.
- Otherwise, or if it is large, its origin is unknown, and both versions are kept.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from hatch_skill_overlay.compose import Base, Composed, compose
from hatch_skill_overlay.disk.reader import require_known_format
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.comments import (
    APPLY_OWNER_PREFIX,
    Stamp,
    add_stamp,
    reads_the_same,
    split_stamp,
)
from hatch_skill_overlay.document.names import FOR_ALL, SKILL_FILE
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
from hatch_skill_overlay.installed.copies import is_copy, kept_overlays, layers_for
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.observe import Observed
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
    with_overlays: str = ""
    """The text of `after`, together with the text that was typed into the overlays' blocks."""
    lacks_trust: bool = False
    """Whether the change is the user's, but lies in a workspace that is not trusted yet."""

    @property
    def may_be_accident(self) -> bool:
        """Whether the change empties the file, or deletes lines that all skills share."""
        shared = (texts for path, texts in self.overlays.items() if path.parent.name == FOR_ALL)
        is_emptied = bool(self.before) and not self.after.strip()
        return is_emptied or any(len(lines_in(new)) < len(lines_in(old)) for old, new in shared)


@dataclass(frozen=True)
class LiveFile:
    """A file that the agent reads, together with the upstream text behind it."""

    name: str
    path: Path
    data: bytes
    source: bytes | None
    """The installer's own file. `None` if a layer adds the file."""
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

    def as_made_from(self, upstream: bytes) -> LiveFile:
        """Return a copy that counts as a file that we made from this upstream text."""
        return replace(self, source=upstream, upstream=upstream, made_from=upstream)

    def as_added(self) -> LiveFile:
        """Return a copy that counts as a file that a layer adds, with no upstream."""
        return replace(self, source=None, upstream=b"", made_from=b"")


def owner_of(skill: InstalledSkill) -> str:
    """Return the owner to name in the skill's stamp.

    The owner tells our stamp from a shipped stamp when the store is gone. `install` removes shipped
    stamps, so its skills in a workspace can have the same owner and bytes in each clone.
    """
    return _owner_id_for(skill.places[0] if skill.workspace and skill.has_receipt else skill.folder)


def is_owner(stamp: Stamp, skill: InstalledSkill) -> bool:
    """Return whether the stamp names this installed skill as its owner."""
    return stamp.owner in (_owner_id_for(skill.folder), owner_of(skill))


def is_our_stamp(stamp: Stamp, skill: InstalledSkill, record: Record) -> bool:
    """Return whether we or a teammate wrote the stamp. A fork may ship its author's stamp."""
    return is_owner(stamp, skill) or record.written.knows_stamp(stamp.output)


def _owner_id_for(place: str | Path) -> str:
    return APPLY_OWNER_PREFIX + digest(os.fsencode(place))[:8]


class Judge:
    """Judges each file of a skill. The results are in `files`, `differences` and `discarded`."""

    def __init__(
        self, observed: Observed, choice: HandEdits = HandEdits.JUDGE, forced: Collection[str] = ()
    ) -> None:
        self.observed, self.choice, self._forced = observed, choice, forced
        self.files: dict[str, LiveFile] = {}
        self.differences: list[Difference] = []
        self.discarded: list[str] = []
        self.was_reinstalled = True
        """Whether an installer has written the skill since we last saw it."""
        if SKILL_FILE in observed.files:
            main = self.files[SKILL_FILE] = _FileJudge(self, SKILL_FILE).live_file()
            last = observed.last_sighting(SKILL_FILE)
            was_ours = last.is_ours if last else observed.record.ledger.has_changes
            self.was_reinstalled = observed.has_mark_changed or (was_ours and not main.is_ours)
        for name in sorted(observed.files.keys() - {SKILL_FILE}):
            self.files[name] = _FileJudge(self, name).live_file()

    def sightings(self, files: Mapping[str, LiveFile]) -> dict[str, Sighting]:
        """Return a sighting of each text file. A file that awaits a decision keeps its last one."""
        sightings = {}
        for name, live in files.items():
            is_open = live.is_hand_edited or name in self.discarded
            now = Sighting(live.data, live.source, live.upstream)
            sighting = self.observed.last_sighting(name) if is_open else now
            if sighting and text_or_none(live.data) is not None:
                sightings[name] = sighting
        return sightings

    def record_difference(self, change: Difference, is_in_our_file: bool = True) -> bool:
        """Add the change to the results, and return whether it stays out of upstream's text."""
        observed, skill, choice = self.observed, self.observed.skill, self.choice
        is_own = skill.origin is Origin.OWN
        if choice is HandEdits.TAKE_AS_UPSTREAM or (is_own and change.upstream is not None):
            if change.overlays:
                self.differences.append(change._replace(after=change.before or "", is_yours=True))
            if is_own:
                offer = change._replace(is_yours=False, overlays={}, with_overlays="")
                self.differences.append(offer)
            return False
        if is_own and change.before is None:
            return False
        is_discarded = choice is HandEdits.DISCARD or change.file in self._forced
        if is_discarded and change.before and (change.is_yours or is_in_our_file):
            self.discarded.append(change.file)
            return True

        texts = (change.before or "", change.after)
        size = sum(changed_lines(*each) for each in (texts, *change.overlays.values()))
        is_proven = change.is_yours and not observed.files[change.file].is_private
        is_yours = is_proven and (size <= LARGE or choice is HandEdits.ADOPT)
        is_yours &= not change.may_be_accident
        is_yours |= choice is HandEdits.CAPTURE
        if skill.checkout:
            is_yours &= skill.is_hooked and not any(
                undeliverable_by_hook(skill, change.file, *texts)
            )
        if is_yours and not observed.overlays.may_record:
            change, is_yours = change._replace(lacks_trust=True), False
        self.differences.append(change._replace(is_yours=is_yours))
        return is_yours


class _FileJudge:
    """Finds the upstream text behind one file, and hands any other change to the skill's `Judge`.

    A layer added the file, or we wrote it, or the installer did. The user may have typed into each.
    """

    def __init__(self, judge: Judge, name: str) -> None:
        self.judge, self.name, self.observed = judge, name, judge.observed
        self.skill, self.record = self.observed.skill, self.observed.record
        self.found, self.last = self.observed.files[name], self.observed.last_sighting(name)
        self.main = judge.files.get(SKILL_FILE)
        self.is_linked = self.observed.layout.is_linked(self.observed.on_disk(name))

    def live_file(self) -> LiveFile:
        """Work out who wrote the file on disk, and which upstream text is behind it."""
        name, data, behind = self.name, self.found.data, self.found.behind
        live = LiveFile(name, self.skill.path_of(name), data, data, data)
        if name != SKILL_FILE and not self.is_linked and self._is_added():
            return live.as_added()
        if name != SKILL_FILE and text_or_none(data) is None:
            return live
        ours = None if self.is_linked else self._as_ours(live)
        if ours is None:
            upstream = self._upstream_in(data)
            return (
                live if upstream == data else replace(live, upstream=upstream, made_from=upstream)
            )
        if behind is None or ours.made_from is None:
            return ours

        # Our file has replaced a link, whose target is still upstream.
        upstream = self._upstream_in(behind)
        if self.last is None and self.record.written.is_patch(name, behind, ours.made_from):
            upstream = ours.made_from
        if ours.upstream != ours.made_from:
            # An installer has patched our file, and the link's target may have moved on too.
            versions = decode(ours.made_from), ours.upstream_text, decode(upstream)
            patched = merge_edit(*versions, propose=True)
            if patched is None:
                return replace(ours, source=behind, upstream=upstream, is_hand_edited=True)
            upstream = patched.encode()
        return replace(ours, source=behind, upstream=upstream)

    # The evidence.

    def _is_untouched_by_installer(self) -> bool:
        """Return whether a record or our stamp shows that no upgrade came since the last run."""
        observed, main = self.observed, self.main
        if observed.has_mark_changed or self.found.is_generated:
            return False
        if observed.mark:
            return bool(observed.seen.folder)
        if self.found.behind is not None or self.is_linked or observed.is_tracked:
            return False
        last = observed.last_sighting(SKILL_FILE) if main else None
        return bool(main and main.stamp and last and main.made_from == last.upstream)

    def _is_rewritten_by_installer(self) -> bool:
        """Return whether an upgrade has written this bundled file, perhaps with our own text."""
        if self.name == SKILL_FILE or self.last is None or self.record.is_shared:
            return False
        return self.judge.was_reinstalled and (self.found.is_newer or self.skill.is_replaced_whole)

    def _may_be_written_unseen(self) -> bool:
        """Return whether a teammate, or a run that saved no sighting, may have written the file."""
        if self.record.is_shared or self.last:
            return self.record.is_shared
        if self.main is None:
            return not self.observed.has_mark_changed
        is_replaced = self.judge.was_reinstalled and self.skill.is_replaced_whole
        return self.main.stamp is not None or not (self.observed.has_mark_changed or is_replaced)

    def _is_pulled_without_record(self) -> bool:
        """Return whether git brought this text, and no record tells if it is an upgrade."""
        return self.found.is_pulled and not self.observed.mark

    def _is_known_upstream(self, data: bytes) -> bool:
        receipt, snapshots = self.observed.receipt, self.record.ledger.of(Event.UPSTREAM, self.name)
        return (
            is_copy(self.found.original, data)
            or bool(self.last and is_copy(self.last.upstream, data))
            or bool(receipt and receipt.covers(self.name, data))
            or any(each.id == content_id(data) for each in snapshots)
        )

    # A file that a layer added.

    def _is_added(self) -> bool:
        """Return whether a layer added this file, and upstream does not ship its name yet."""
        name, data, last, receipt = self.name, self.found.data, self.last, self.observed.receipt
        if self.found.behind is not None:
            return self.record.written.has_added(name, data)
        is_shipped = name in receipt.files if receipt else self._is_rewritten_by_installer()
        if is_shipped:
            return False
        if self._may_be_written_unseen() and self.record.written.has_added(name, data):
            return True
        if last is None or last.source is not None:
            return False
        if not is_copy(last.live, data) and text_or_none(data) is not None:
            if self.judge.was_reinstalled:
                return False
            self.judge.record_difference(Difference(name, decode(last.live), decode(data), None))
        return True

    # A file that we wrote.

    def _as_ours(self, live: LiveFile) -> LiveFile | None:
        """Return the file with the upstream that we made it from, or `None` if it is not ours."""
        name, record, last = self.name, self.record, self.last
        text = decode(live.data, live.path)
        if record.is_shared and (merged := self._as_merged(live, text)):
            return merged
        if name == SKILL_FILE and (stamp := split_stamp(text, APPLY_OWNER_PREFIX)[1]):
            require_known_format(stamp.version, comments.STAMP_VERSION, live.path)
            if is_our_stamp(stamp, self.skill, record):
                return self._as_stamped(replace(live, stamp=stamp), stamp)
        if self._is_rewritten_by_installer():
            return None
        if ours := self._as_in_place_of_link(live, text):
            return ours
        written = last if last and last.is_ours else None
        upstream_id = record.written.upstream_behind(name, text)
        if written and is_copy(written.live, live.data):
            return replace(live.as_made_from(written.upstream), is_formatted=not upstream_id)
        upstream = record.snapshot(name, upstream_id) if upstream_id else None
        if upstream is not None and self._may_be_written_unseen():
            return live.as_made_from(upstream)
        if self.observed.has_mark_changed or self._is_known_upstream(live.data):
            return None
        if name == SKILL_FILE:
            return self._as_unstamped(live, text, written) if written else None
        return None if self.judge.was_reinstalled else self._as_changed(live, text, written)

    def _as_stamped(self, live: LiveFile, stamp: Stamp) -> LiveFile:
        """Judge a `SKILL.md` that still has our stamp."""
        if (upstream := self.record.snapshot(SKILL_FILE, stamp.base)) is None:
            return live  # The store has lost its history.
        ours, text, last = live.as_made_from(upstream), live.text, self.last
        if text_digest(text) == stamp.output:
            return replace(ours, is_formatted=add_stamp(text, stamp) != decode(live.data))
        ours = replace(ours, is_formatted=True)
        if last and last.live == live.data:
            return ours
        # A file with another base has come as a whole, as by a pull, and so may hold an upgrade.
        may_be_upgrade = self.observed.has_mark_changed and self.found.behind is None
        may_be_upgrade |= last is not None and last.upstream != upstream
        may_be_upgrade |= self._is_pulled_without_record()
        return self._with_typed_text(ours, text, stamp.output, may_be_upgrade)

    def _as_in_place_of_link(self, live: LiveFile, text: str) -> LiveFile | None:
        """Judge an unstamped file that we or an editor put where the installer had a link."""
        last = self.last
        if last is None or last.source is None or self.found.behind in (None, live.data):
            return None
        ours, before = live.as_made_from(last.upstream), decode(last.live)
        if is_copy(last.live, live.data):
            return ours
        if (
            self.observed.has_mark_changed
            or comments.PREFIX in before
            or with_name_of(before, text) == text
        ):
            return None
        return self._with_change(ours, Difference(self.name, before, text, last.upstream))

    def _as_unstamped(self, live: LiveFile, text: str, written: Sighting) -> LiveFile | None:
        """Judge a `SKILL.md` that has lost our comments. It is ours if it has most of our lines."""
        stamp = split_stamp(decode(written.live), APPLY_OWNER_PREFIX)[1]
        our_lines = lines_in(decode(written.live)) - lines_in(decode(written.upstream))
        if not self.observed.mark:
            # This may be an upgrade in which upstream made the user's edits too.
            our_lines &= lines_in(decode(b"\n".join(self.observed.seen.overlays.values())))
        if not (stamp and our_lines and len(our_lines & lines_in(text)) * 2 >= len(our_lines)):
            return None
        ours = replace(live.as_made_from(written.upstream), stamp=stamp)
        return self._with_typed_text(ours, text, stamp.output)

    def _as_changed(self, live: LiveFile, text: str, written: Sighting | None) -> LiveFile | None:
        """Judge a bundled file that we may have written, and that no installer has changed."""
        record, edits = self.record, self.record.edits_of(self.name)
        snapshots = record.ledger.of(Event.UPSTREAM, self.name)
        is_unseen = self.main and self.main.stamp and self._may_be_written_unseen()
        upstream: bytes | None
        # In a workspace, the last sighting may be that of another branch.
        if written and not (record.is_shared and edits):
            upstream, before = written.upstream, decode(written.live)
        elif snapshots and edits and (written or is_unseen):
            of_version = [each for each in snapshots if each.version == self.skill.version]
            if (upstream := record.content_of((of_version or snapshots)[-1])) is None:
                return None
            before = replay(edits, decode(upstream))[0]
        else:
            return None
        ours = replace(live.as_made_from(upstream), is_formatted=True)
        if self._is_pulled_without_record() and (new := self._as_upgraded(ours, before, text)):
            return new
        # An installer that keeps no record may have written this one file, and so without edits.
        is_from_ours = changed_lines(before, text) <= changed_lines(decode(upstream), text)
        is_yours = is_from_ours or bool(self.observed.mark)
        return self._with_change(ours, Difference(self.name, before, text, upstream, is_yours))

    def _as_merged(self, live: LiveFile, text: str) -> LiveFile | None:
        """Judge a file of ours that git has merged, which is made anew from the ledger's upstream.

        Text in the file that the record does not explain is of unknown origin.
        """
        name, record = self.name, self.record
        # A cherry-pick brings the rows of an earlier upgrade along, without their snapshots.
        rows = record.ledger.of(Event.UPSTREAM, name)[-1:]
        is_picked = any(record.content_of(each) is None for each in rows)
        is_merged = is_picked or record.is_merged or (self.main and self.main.is_merged)
        if not (is_merged or "<<<<<<<" in text):
            return None
        if not (latest := list(record.latest_snapshots(name).values())) or live.data in latest:
            return None
        sides = sides_of(text, decode(latest[-1]))
        stamps = (split_stamp(side, APPLY_OWNER_PREFIX)[1] for side in sides if name == SKILL_FILE)
        stamp = next((s for s in stamps if s and is_our_stamp(s, self.skill, record)), None)
        is_edited = bool(record.ledger.of(Event.EDIT, name))
        if name == SKILL_FILE:
            # Git may take the stamp away with one branch's revert, and keep the other's edit.
            edits = filter(None, (each.texts for each in record.edits_of(name)))
            is_edited = any(lines_in(text) & (lines_in(new) - lines_in(old)) for old, new in edits)
        is_ours = stamp or is_edited or record.snapshot(name, content_id(live.data)) is not None
        if not (is_ours and (is_merged or sides[1:])):
            return None

        # Two branches may each have reached another upstream.
        nearest = min(reversed(latest), key=lambda d: len(lines_in(decode(d)) ^ lines_in(sides[0])))
        merged = replace(live.as_made_from(nearest), stamp=stamp, is_merged=True)
        texts = [*record.texts_about(name), *(each.text for each in self.observed.overlays.within)]
        # In a skill of the user's own, the text that git made of their changes stands.
        known = set() if self.skill.origin is Origin.OWN else lines_in("\n".join(texts))
        unknown = {side: lines_in(without_pointer(side)) - known for side in reversed(sides)}
        side = max(unknown, key=lambda each: len(unknown[each]))
        if any(lines - unknown[side] for lines in unknown.values()):
            return replace(merged, is_hand_edited=True)
        if not unknown[side]:
            return merged
        if name == SKILL_FILE:
            return self._with_typed_text(merged, split_stamp(side, APPLY_OWNER_PREFIX)[0], "", True)
        edited = replay(record.edits_of(name), merged.upstream_text)[0]
        return self._as_upgraded(merged, edited, side)

    def _with_typed_text(
        self, ours: LiveFile, text: str, written_digest: str, may_be_upgrade: bool = False
    ) -> LiveFile:
        """Find the text that was typed into our `SKILL.md`, and sort it by base and overlay."""
        if sides_of(text, ours.upstream_text)[1:]:
            return replace(ours, is_hand_edited=True)
        candidates = _compositions(self.observed, without_stamp_and_pointer(ours.upstream_text))
        newest = next(candidates)
        every = chain([newest], candidates)
        match = next((e for e in every if text_digest(e[0].merged.text) == written_digest), None)
        composed, overlays = match or newest
        if any(reads_the_same(each.merged.text, text) for each in (newest[0], composed)):
            return ours
        lines = list(composed.merged.blame())
        edited, _ = typed_into(lines, text, composed.edited, {})
        if may_be_upgrade and (new := self._as_upgraded(ours, newest[0].edited, edited)):
            return new
        # Only an overlay that is still there, and the user's to write, can take a change.
        writable = self.observed.overlays.writable if match and not may_be_upgrade else {}
        sources = {each.path: each.text for each in overlays if each.path in writable}
        base, typed = typed_into(lines, text, composed.edited, sources)
        changed = {path: (sources[path], new) for path, new in typed.items()}
        texts = (composed.edited, base, ours.upstream)
        return self._with_change(ours, Difference(SKILL_FILE, *texts, bool(match), changed, edited))

    def _with_change(self, ours: LiveFile, change: Difference) -> LiveFile:
        """Hand a change in our file to the judge, and return the file as the verdict leaves it."""
        before, after = change.before or "", change.after
        is_blank = reads_the_same(before, after) and is_markdown(self.name) and not change.overlays
        if is_blank or self.judge.record_difference(change):
            return ours
        if self.skill.origin is Origin.OWN or self.judge.choice is HandEdits.TAKE_AS_UPSTREAM:
            return replace(ours, upstream=_upstream_with_change(ours, before, after).encode())
        return replace(ours, is_hand_edited=True)

    def _as_upgraded(self, ours: LiveFile, edited: str, text: str) -> LiveFile | None:
        """Take the text beyond the edits for upstream's, and offer it as an unsettled change.

        Return `None` if the file has no such text and git has not merged it.
        """
        old = without_stamp_and_pointer(ours.upstream_text)
        if reads_the_same(old, new := _upstream_with_change(ours, edited, text)):
            return ours if ours.is_merged else None
        change = Difference(self.name, old, new, ours.upstream, is_yours=False)
        if not self.observed.has_mark_changed and self.judge.record_difference(change):
            return ours
        return replace(ours, source=new.encode(), upstream=new.encode())

    # A file that the installer wrote.

    def _upstream_in(self, data: bytes) -> bytes:
        """Return upstream's part of the installer's file, into which the user may have typed."""
        last, original = self.last, self.found.original
        has_mark_changed = self.observed.has_mark_changed
        must_compare = original and self.judge.choice in (HandEdits.ADOPT, HandEdits.CAPTURE)
        if last and last.source == data:
            is_rewritten = self.skill.is_replaced_whole and self.found.is_newer
            is_upgraded = has_mark_changed and (original == data or is_rewritten)
            known = data if is_upgraded else last.upstream
            if not must_compare or is_copy(original, known):
                return known
        elif self._is_known_upstream(data) and not must_compare:
            return data
        elif last and last.source is not None and self._is_untouched_by_installer():
            return self._without_change(last.source, data, last.upstream, is_yours=True)
        if original := original or self._as_we_installed_it():
            return self._without_change(original, data, original, is_yours=True)
        if last is None:
            self._judge_new_file(data)
        if last is None or last.source is None or has_mark_changed:
            return data
        if self.found.is_committed and self.judge.choice is not HandEdits.CAPTURE:
            return data  # Git has both versions.
        return self._without_change(last.source, data, last.upstream, is_yours=False)

    def _without_change(self, before: bytes, data: bytes, upstream: bytes, is_yours: bool) -> bytes:
        """Hand the change from `before` to `data` to the judge, and return upstream's text."""
        name, old, new = self.name, searchable(before), decode(data)
        is_pristine = before == upstream
        if name == SKILL_FILE and (renamed := with_name_of(old, new)) != old:
            old, upstream = renamed, with_name_of(decode(upstream), new).encode()
        if reads_the_same(old, new) and (is_markdown(name) or to_lf(old) == to_lf(new)):
            return data if is_pristine else upstream
        if name == SKILL_FILE:
            old, new = without_stamp_and_pointer(old), without_stamp_and_pointer(new)
        change = Difference(name, old, new, upstream, is_yours)
        has_our_comments = comments.PREFIX.encode() in data
        return upstream if self.judge.record_difference(change, has_our_comments) else data

    def _as_we_installed_it(self) -> bytes | None:
        """Return the snapshot of the file as our own `install` wrote it."""
        if (receipt := self.observed.receipt) is None:
            return None
        snapshots = map(self.record.content_of, self.record.ledger.of(Event.UPSTREAM, self.name))
        return next((each for each in snapshots if each and receipt.covers(self.name, each)), None)

    def _judge_new_file(self, data: bytes) -> None:
        """Hand a file that we never saw to the judge, unless the installer has added it."""
        observed, found = self.observed, self.found
        # No upgrade removes a file that lies in a checkout.
        if self.name == SKILL_FILE or self.is_linked or self.skill.checkout:
            return
        change = Difference(self.name, None, decode(data), None)
        if observed.has_originals:
            if not (observed.receipt and self.name in observed.receipt.names):
                self.judge.record_difference(change)
        elif observed.is_same_folder and found.is_newer and not observed.has_mark_changed:
            is_yours = self._is_untouched_by_installer()
            if is_yours or not found.is_committed:
                self.judge.record_difference(change._replace(is_yours=is_yours))


def _compositions(observed: Observed, text: str) -> Iterator[tuple[Composed, Sequence[Overlay]]]:
    """Yield each `SKILL.md` that we may have made from upstream's text, with its overlays.

    The newest comes first. The ledger and the overlays may be ahead of the file.
    """
    skill, record, entries = observed.skill, observed.record, observed.record.ledger.entries

    def last_upstream(name: str) -> bytes:
        return record.last_snapshot(name) or observed.files[name].data

    now = {observed.overlays.names[each.path]: each for each in observed.overlays.within}
    seen = [
        now.get(path, Overlay(skill.scope, Path(path), (), ())).with_text(decode(data))
        for path, data in observed.seen.overlays.items()
    ]
    no_layers = (Event.UPSTREAM, Event.REPLAY)
    changes = [index for index, entry in enumerate(entries) if entry.event not in no_layers]
    base = Base(text, None, observed.files.keys() - {SKILL_FILE}, last_upstream)
    for size in (len(entries), *reversed(changes)):
        then = replace(record, ledger=replace(record.ledger, entries=entries[:size]))
        for overlays in (observed.overlays.within, seen, kept_overlays(skill, then)):
            # The hook may have come or gone since.
            for each in (skill, replace(skill, is_hooked=not skill.is_hooked)):
                yield compose(base, layers_for(each, then, overlays, observed.redirects)), overlays


def _upstream_with_change(ours: LiveFile, edited: str, text: str) -> str:
    """Return upstream's text with the change from `edited` to `text`, and without the edits."""
    upstream = without_stamp_and_pointer(ours.upstream_text)
    patched = merge_edit(edited, upstream, text, ours.name, propose=True)
    return text if patched is None else patched
