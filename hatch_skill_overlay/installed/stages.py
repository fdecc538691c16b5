"""Turn what was decided for a skill into changes to files, in an order that survives a kill.

The store comes first, with what is about to be written. Then come the skill's files, and
`SKILL.md` last of those: once its stamp is there, a missing overlay is one that the user deleted.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.disk.commit import Change, LinkChange, Plan, Stage
from hatch_skill_overlay.disk.paths import path_key
from hatch_skill_overlay.document.names import FILES_FOLDER, OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.document.text import searchable, text_or_none
from hatch_skill_overlay.installed import messages
from hatch_skill_overlay.installed.adoption import Adoption
from hatch_skill_overlay.installed.copies import is_copy, private_files, removals_of_private_copies
from hatch_skill_overlay.installed.installers import INSTALL_RECORD
from hatch_skill_overlay.installed.links import FOLDER, links_data, links_file
from hatch_skill_overlay.installed.observe import Observed
from hatch_skill_overlay.installed.release import Release, receipt_for
from hatch_skill_overlay.installed.seen import Seen, Sighting
from hatch_skill_overlay.installed.skill import Origin
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installed.store import LEDGER, git_files
from hatch_skill_overlay.overlay.precedence import files_of


class Incoming(NamedTuple):
    """Upstream's files as `install` brings them."""

    release: Release
    mark: str
    """The state that the installer's record will have afterwards."""
    dropped: tuple[str, ...] = ()
    """The files of the installed version that the new version lacks."""
    is_rollback: bool = False


class Staging:
    """Works out the changes to files that carry out one decided plan."""

    def __init__(
        self, plan: SkillPlan, observed: Observed, adoption: Adoption, incoming: Incoming | None
    ) -> None:
        self.plan, self.observed, self.adoption, self.incoming = plan, observed, adoption, incoming
        self.skill, self.layout, self.record = plan.skill, observed.layout, adoption.record
        has_users_text = plan.overlays.every or adoption.unsettled or observed.seen.private
        self._is_all_upstreams = self.record.ledger.has_only_snapshots and not (
            has_users_text or self.skill.origin is Origin.OWN
        )
        ours = [observed.on_disk(file.live.name) for file in plan.files if file.live.is_ours]
        self.standing = {} if self.skill.checkout else self.layout.standing(ours)
        self.writes, self.relinked = self._live_changes()
        self.replaced, self.unfolded = self.layout.unfolding(self.writes)
        self.links = {**self.standing, **self.replaced}
        self._stored, self._last_saved = dict(observed.stored), observed.seen

    def staged_plan(self, seen: Seen) -> SkillPlan:
        """Return the plan with all its changes. `seen` has the plan's anchors and notes."""
        plan, record, observed = self.plan, self.record, self.observed
        live, remaining_links = self._live_stages()
        overlay_first = self._restored_overlay() if plan.overlays.outdated else {}
        needs_writing = any(live) or bool(overlay_first)
        if not (needs_writing or plan.is_blocked):
            record.settle_merge()

        before, after = self._seen_before_and_after(seen)
        saving = [*self._guards(), *overlay_first.values(), *self.adoption.overlay_changes.values()]
        saving += (*self._git_files(), *record.changes())
        if (receipt := observed.receipt) and self.adoption.disowned:
            # `update` replaces only the contents that the receipt lists.
            extended = receipt.on_the_way_to(replace(receipt, files=self.adoption.disowned))
            saving.append(self._store(self.skill.folder / INSTALL_RECORD, extended.encode()))
        saving += removals_of_private_copies(observed.overlays, record)
        if needs_writing:
            # After a kill, an install's first receipt tells upstream's files just as well.
            if not (self.incoming and self._is_all_upstreams):
                saving += self._remember(before, {**self.layout.remembered, **self.links})
            closing = (*self._closing_changes(), *self._remember(after, remaining_links))
        else:
            saving += self._remember(after, remaining_links)
            closing = ()
        stages = (tuple(saving), *live, closing)
        changes = Plan(stages, folder=self.skill.folder, if_changed=messages.changed_meanwhile)
        return replace(plan, links=self.standing, needs_writing=needs_writing, changes=changes)

    def _guards(self) -> Iterator[Change]:
        """Yield changes that write nothing, and fail if another program has changed the file."""
        if not self.record.is_changed:
            yield Change(self.record.path, self.record.stored[LEDGER], self.record.stored[LEDGER])
        for file in self.plan.files:
            if file.live.name in self.observed.files:
                yield Change(file.live.path, file.live.data, file.live.data)

    def _live_stages(self) -> tuple[list[Stage], dict[str, str]]:
        """Return the stages for the skill's folder, and the links that stay replaced afterwards."""
        folder, standing = self.skill.folder, self.standing
        removed = {name for name, change in self.writes.items() if change.new is None}
        refolded, strays = [], []
        if not self.plan.is_blocked:
            gone = {*removed, *self.relinked}
            refolded = self.layout.foldable(standing, self.writes.keys() - gone, gone)
            strays = list(self.layout.stray_links(standing, removed))
        main_last = sorted(self.writes, key=lambda name: name == self.skill.file.name)
        stages: list[Stage] = [
            tuple(LinkChange(folder / name, inner) for name, inner in self.unfolded.items()),
            (*(self.writes[name] for name in main_last), *self.relinked.values()),
            tuple(LinkChange(folder / name, target) for name, target in strays),
            *((LinkChange(folder / name, standing[name]),) for name in refolded),
        ]
        if self.incoming and not self.plan.is_blocked:
            # The first receipt lists the old and the new contents, so after a kill at any write
            # the next install knows each file as ours.
            path, goal = folder / INSTALL_RECORD, receipt_for(self.incoming.release)
            both = (self.observed.receipt or replace(goal, files={})).on_the_way_to(goal).encode()
            first = Change(path, self._stored[path], both, is_recoverable=not self.observed.receipt)
            stages = [(first,), *stages, (Change(path, both, goal.encode()),)]
        linked_again = {*self.relinked, *refolded}
        return stages, {n: target for n, target in self.links.items() if n not in linked_again}

    def _live_changes(self) -> tuple[dict[str, Change], dict[str, LinkChange]]:
        """Return the skill's files to write or remove, and the files that become links again."""
        plan = self.plan
        writes = {} if plan.overlays.outdated else self._restored_overlay()
        relinked: dict[str, LinkChange] = {}
        if plan.is_blocked or (self.skill.checkout and not self.incoming):
            return writes, relinked
        writes |= plan.added.changes
        if self.incoming:
            return writes | self._incoming_changes(self.incoming), relinked
        for file in plan.files:
            live, name = file.live, self.observed.on_disk(file.live.name)
            is_like_target = live.upstream == self.observed.files[live.name].behind
            if file.wanted is None and is_like_target and name in self.standing:
                relinked[name] = LinkChange(live.path, self.standing[name], live.upstream)
            elif file.needs_writing:
                writes[name] = Change(live.path, live.data, file.wanted or live.upstream)
        return writes, relinked

    def _incoming_changes(self, incoming: Incoming) -> dict[str, Change]:
        """Return the changes that put the new version's files in place, with the layers in them."""
        folder, changes = self.skill.folder, {}
        # Where git would share the files, the layers arrive by hook.
        planned = {} if self.skill.checkout else {file.live.name: file for file in self.plan.files}
        # Where case does not count, removing the old spelling of a name removes the file.
        respelt = set(map(path_key, incoming.dropped))
        for name in incoming.dropped:
            if name not in self.plan.added.names:
                old = self.observed.files.get(name)
                changes[name] = Change(folder / name, old and old.data, None)
        for name, file in incoming.release.files.items():
            old, own = self.observed.files.get(name), planned.get(name)
            data = (own and own.wanted) or file.data
            has_mode = old and (os.name == "nt" or bool(old.mode & 0o100) == file.is_executable)
            is_there = old and (old.data == data or (own and own.wanted and not own.needs_writing))
            if path_key(name) in respelt or not (has_mode and is_there):
                mode = 0o755 if file.is_executable else 0o644
                change = Change(folder / name, old and old.data, data, mode)
                changes[name] = replace(change, is_recoverable=self._is_all_upstreams)
        return changes

    def _restored_overlay(self) -> dict[str, Change]:
        """Return the changes that bring back an overlay which an upgrade removed or set back."""
        overlays, folder, changes = self.plan.overlays, self.skill.folder, {}
        if self.skill.checkout:
            return {}
        if overlays.inside and overlays.to_restore is not None:
            found = self.observed.overlays
            present = files_of(each for each in found.within if each.path == found.own)
            for file in (each for each in overlays.inside.files if each.name not in present):
                name = f"{FILES_FOLDER}/{file.name}"
                changes[name] = Change(file.path, None, file.data, file.mode)
        if overlays.to_restore is not None or overlays.outdated:
            # Until the overlay itself is back, a new plan restores its files again.
            path = folder / OVERLAY_FILE
            changes[OVERLAY_FILE] = Change(path, overlays.outdated, overlays.to_restore)
        elif self._has_lost_private_overlay:
            private = self.observed.seen.private
            changes = {name: Change(folder / name, None, data) for name, data in private.items()}
        return changes

    @property
    def _has_lost_private_overlay(self) -> bool:
        """Whether an installer has removed a personal overlay from a workspace skill's folder."""
        is_gone = {OVERLAY_FILE, FILES_FOLDER}.isdisjoint(self.layout.entries.get(FOLDER, ()))
        if not (self.observed.seen.private and is_gone) or FOLDER in self.layout.links:
            return False
        judge, main = self.adoption.judge, self.observed.files.get(SKILL_FILE)
        # The installer may have written the same text again.
        return judge.was_reinstalled or bool(main and main.is_newer and not judge.differences)

    def _seen_before_and_after(self, seen: Seen) -> tuple[Seen, Seen]:
        """Return what to remember before the skill's files are written, and what afterwards."""
        plan, observed, judge = self.plan, self.observed, self.adoption.judge
        files = judge.sightings(judge.files if self.incoming else self.adoption.files)
        new_files = files if plan.is_blocked else dict(self._sightings_after())
        is_lost = self._has_lost_private_overlay
        is_hand_edited = any(live.is_hand_edited for live in self.adoption.files.values())
        # Until it is dealt with, the next run must still see that the installer's record has moved.
        is_waiting = is_lost or (is_hand_edited and observed.is_same_folder)
        before = replace(
            seen,
            folder=str(self.skill.folder),
            mark=seen.mark if is_waiting else observed.mark,
            files=files,
            coming={name: each for name, each in new_files.items() if each != files.get(name)},
            private=seen.private if is_lost else private_files(observed.overlays, self.skill),
            unsettled=tuple(self.adoption.unsettled),
            former=tuple(sorted({*seen.former, *seen.files, *files} - new_files.keys())),
            notes=observed.seen.notes,
        )
        links = {**self.layout.links, **{name: self.standing[name] for name in self.relinked}}
        unwritten = new_files.keys() - self.writes.keys() - self.replaced.keys()
        links = {name: target for name, target in links.items() if name in unwritten}
        after = replace(before, files=new_files, links=links, coming={}, notes=seen.notes)
        if not plan.is_blocked:
            texts = {plan.overlays.names[o.path]: o.text.encode() for o in plan.overlays.within}
            mark = self.incoming.mark if self.incoming else observed.mark
            after = replace(after, mark=mark, overlays=texts)
        return before, after

    def _sightings_after(self) -> Iterator[tuple[str, Sighting]]:
        """Yield each text file's name, and how it will look once the writes are done."""
        written = {change.path: change.new for change in self.writes.values()}
        for name in dict.fromkeys([*self.adoption.files, *self.plan.added.names]):
            live, on_disk = self.adoption.files.get(name), self.observed.on_disk(name)
            data = written.get(self.skill.path_of(name), live.data if live else None)
            if data is None or text_or_none(data) is None:
                continue
            if live is None or name in self.plan.added.names:
                yield name, Sighting(data, None, b"")
            elif on_disk in self.relinked:
                yield name, Sighting(live.upstream, live.upstream, live.upstream)
            elif live.source is not None:
                is_overwritten = live.path in written and on_disk not in self.links
                source = live.upstream if is_overwritten else live.source
                yield name, Sighting(data, source, live.upstream)

    def _closing_changes(self) -> list[Change]:
        """Return the record's last changes, which settle a merge and forget texts that are gone.

        A text that we no longer write must not pass for ours if upstream ever ships it.
        """
        if self.plan.is_blocked:
            return []
        saved = self.record.as_saved()
        saved.settle_merge()
        for file in self.plan.files:
            if file.wanted is None and file.live.data:
                saved.written.keep(file.live.name, searchable(file.live.data), None)
        for name, change in self.plan.added.changes:
            if change.old is not None and not (change.new and is_copy(change.old, change.new)):
                saved.written.keep_added(name, change.old, is_there=False)
        return saved.changes()

    def _remember(self, seen: Seen, links: Mapping[str, str]) -> Iterator[Change]:
        """Yield the changes that save this sighting and these links in the personal store."""
        observed, folder = self.observed, self.skill.folder
        path, data = links_file(observed.places.home, folder), links_data(folder, links)
        if data != self._stored[path]:
            yield self._store(path, data)
        # The sighting must be newer than our files, or they would pass for an installer's.
        ours = (name for name, each in seen.files.items() if each.live != each.source)
        is_older = any(name in observed.files and observed.files[name].is_newer for name in ours)
        if observed.can_remember and (seen != self._last_saved or is_older):
            change = self._store(observed.seen_file, seen.encode())
            yield replace(change, mode=0o600, is_recoverable=self._is_all_upstreams)
        self._last_saved = seen

    def _git_files(self) -> Iterator[Change]:
        """Return the `.gitignore` and `.gitattributes` that the stores in use still lack."""
        home = self.observed.places.home
        files = git_files(home.store, home) if self.observed.can_remember else {}
        if self.record.is_changed:
            files |= git_files(self.record.folder.parent, home)
        return (Change(p, None, data) for p, data in files.items() if self._stored[p] is None)

    def _store(self, path: Path, data: bytes | None) -> Change:
        """Return a change to a store's file that follows on the earlier stages' changes to it."""
        old, self._stored[path] = self._stored[path], data
        return Change(path, old, data)
