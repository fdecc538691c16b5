"""Read all that the planner needs to know of one installed skill. Nothing is judged here."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import may_write
from hatch_skill_overlay.disk.git import (
    committed_content,
    git_root,
    head_commit,
    is_ignored,
    is_tracked,
    modified_below,
    was_committed_here,
)
from hatch_skill_overlay.disk.paths import is_looping_link, is_plain_path
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.names import FILES_FOLDER, SKILL_FILE, is_litter
from hatch_skill_overlay.document.text import searchable, text_or_none
from hatch_skill_overlay.document.validate import is_markdown
from hatch_skill_overlay.installed.checkouts import (
    checkout_version,
    marked_if_checkout,
    paths_into_checkout,
)
from hatch_skill_overlay.installed.copies import names_ever_added
from hatch_skill_overlay.installed.installers import INSTALL_RECORD, may_come_from_source
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.links import (
    FOLDER,
    FolderShape,
    below,
    links_file,
    remembered_links,
    steps_to,
    target_of,
)
from hatch_skill_overlay.installed.overlays import Overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Receipt, read_receipt
from hatch_skill_overlay.installed.seen import Seen, Sighting, parse_seen, seen_file
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import Record, content_id, git_files, is_utf8
from hatch_skill_overlay.overlay.precedence import files_of

_MOST_FILES, _LARGEST_TEXT = 200, 512 * 1024
"""A skill's folder may be a whole checkout. Beyond these limits, only named files are read."""


class OnDisk(NamedTuple):
    """One file of the skill as it is on disk, with the evidence of who wrote it."""

    data: bytes
    mode: int = 0o644
    is_newer: bool = False
    """Whether the file was written after we last saved a sighting of the skill."""
    behind: bytes | None = None
    """The content of the installer's file, if this file has replaced a link to that file."""
    original: bytes | None = None
    """The installer's file as its source has it, if that was looked up."""
    is_generated: bool = False
    """Whether the installer's file lies in a git checkout that does not track it."""
    is_committed: bool = False
    """Whether the file has changed, and the workspace's repository has committed that change."""
    is_pulled: bool = False
    """Whether the change was committed on another machine, or by a merge, rebase or cherry-pick."""
    is_private: bool = False
    """Whether the file has changed and git ignores it, while git shares the skill's record."""


@dataclass(frozen=True)
class Observed:
    """One installed skill and its surroundings, as they were read from disk."""

    skill: InstalledSkill
    places: Places
    record: Record
    overlays: Overlays
    files: Mapping[str, OnDisk]
    """The skill's text files, and every file that the command or the record names."""
    names: frozenset[str]
    """The names of all the skill's files."""
    named: frozenset[str]
    """The names of the files that the command asked for."""
    layout: FolderShape
    seen: Seen
    stored: Mapping[Path, bytes | None]
    """The content of each file outside the record that a plan may replace, such as the receipt."""
    mark: str
    """The state of the installer's record: its version, commit, lock hash or plugin folder."""
    version: str | None
    receipt: Receipt | None
    previous_files: Mapping[str, OnDisk]
    """The files in the folder where we last saw a plugin's skill, if the plugin has moved since."""
    redirects: Mapping[str, Mapping[str, str]]
    """For each file, the paths in `SKILL.md` that lead to a checkout's copy, and ours for each."""
    is_tracked: bool
    """Whether the workspace's repository tracks the skill, and so has its history."""
    has_originals: bool
    """Whether all of the installer's files were looked up, so that any other file was added."""
    can_remember: bool
    """Whether the personal store can be written. In a sandbox, only the workspace may be."""

    @property
    def seen_file(self) -> Path:
        """The file that stores how the skill looked when we last saw it."""
        return seen_file(self.skill, self.places.home)

    @property
    def is_same_folder(self) -> bool:
        """Whether the skill lies where we last saw it."""
        return self.seen.folder == str(self.skill.folder)

    @property
    def has_mark_changed(self) -> bool:
        """Whether the installer's record has changed, other than by a plugin's rollback."""
        has_changed = bool(self.seen.folder) and self.mark != self.seen.mark
        return has_changed and str(self.skill.folder) not in self.seen.earlier

    def last_sighting(self, name: str) -> Sighting | None:
        """Return the file as we last saw it, or as a run that was killed has written it."""
        seen = self.seen
        if (coming := seen.coming.get(name)) and coming.live == self.files[name].data:
            return coming
        known = seen.files if self.is_same_folder else seen.earlier.get(str(self.skill.folder), {})
        last = known.get(name)
        if last is None or last.source is None or last.live == last.upstream:
            return last
        # Without its snapshot the ledger is lost, and the user's text has to be adopted again.
        is_lost = self.record.snapshot(name, content_id(last.upstream)) is None
        return Sighting(last.upstream, last.upstream, last.upstream) if is_lost else last

    def on_disk(self, name: str) -> str:
        """Return a file's path from the skill's folder, in the spelling that it has on disk."""
        return self.skill.file.name if name == SKILL_FILE else name


def observe(
    skill: InstalledSkill,
    places: Places,
    record: Record,
    overlays: Overlays,
    named: Collection[str] = (),
    originals: Mapping[str, bytes] | None = None,
) -> Observed:
    """Read the skill's files, links and last sighting. The skill's folder need not exist.

    `originals` are files as the source has them. They are all of the installer's files, unless some
    files are `named`.
    """
    if not is_utf8("".join(skill.places)):
        message = "this skill's name is not valid UTF-8, so no change to it can be recorded"
        raise SkillOverlayError(error("file.encoding", message, skill.folder, hint="Rename it."))
    home, folder, seen_path = places.home, skill.folder, seen_file(skill, places.home)
    paths = [seen_path, links_file(home, folder), folder / INSTALL_RECORD]
    paths += git_files(skill.store, home) | git_files(home.store, home)
    stored = {path: reader.bytes_or_none(path) for path in (*paths, *overlays.writable.values())}
    seen = parse_seen(stored[seen_path], seen_path)
    seen = replace(seen, earlier={f: each for f, each in seen.earlier.items() if reader.is_dir(f)})
    seen_at = _changed_at(reader.status(seen_path)) if stored[seen_path] else 0

    has_originals = bool(originals) and not named
    is_upgraded = seen.folder and skill.mark and not seen.mark.startswith(skill.mark)
    if places.originals and not originals and is_upgraded and str(folder) not in seen.earlier:
        originals = places.originals(skill, places)
    wanted = {*named, *files_of(overlays.within), *_recorded_file_names(record, seen)}
    layout, names = _layout_of(skill, remembered_links(home, folder), wanted)
    reading = _FileReader(skill, places, layout, seen, seen_at, originals or {})
    if lost := {n: t for n, t in seen.links.items() if n in names and not layout.is_linked(n)}:
        # Many editors put a file in the place of a link. An installer may too, in an upgrade.
        linked = replace(reading, layout=replace(layout, remembered={**lost, **layout.remembered}))
        reading = linked if linked.mark and linked.mark == seen.mark else reading
    files = {SKILL_FILE: reading.file(SKILL_FILE)} if reader.is_file(skill.file) else {}
    for name in sorted(set(names) - {skill.file.name, SKILL_FILE}):
        if found := reading.file(name) if name in wanted else reading.text_file(name):
            files[name] = found

    # Git is asked only about a skill that has changed, or that has a layer.
    changed = [name for name, file in files.items() if _has_changed(file, seen.files.get(name))]
    if overlays.every or record.ledger.edits or (changed and (seen.files or originals)):
        skill = marked_if_checkout(skill, places)
    elif reader.exists(folder / ".git"):
        skill = replace(skill, checkout=folder)
    tracked = bool(skill.workspace and (changed or seen.unsettled) and is_tracked(skill.file))
    if skill.workspace and changed and (seen.files or record.ledger.has_changes):
        modified = modified_below(folder)
        files |= {n: _as_git_sees(files[n], skill.path_of(n), record, modified) for n in changed}
    edited = {*changed, *(each.file for each in record.ledger.edits), *named}
    if any(overlay.anchors for overlay in overlays.within):
        edited.update(filter(is_markdown, files))
    return Observed(
        skill,
        places,
        record,
        overlays,
        files,
        frozenset(names),
        frozenset(named),
        reading.layout,
        seen,
        stored,
        reading.mark,
        skill.version or checkout_version(skill),
        _receipt_in(folder),
        _previous_files(seen) if seen.folder != str(folder) else {},
        _redirects(skill, files, seen, edited - {SKILL_FILE}),
        tracked,
        has_originals,
        may_write(home.store),
    )


def is_newer_than_seen(skill: InstalledSkill, home: Home) -> bool:
    """Return whether a file of the skill is newer than its last sighting, without reading any."""
    paths = (skill.folder / name for name in _layout_of(skill, {}, ())[1])
    try:
        seen_at = _changed_at(reader.status(seen_file(skill, home)))
        return any(_changed_at(reader.status(path)) >= seen_at for path in paths)
    except OSError:
        return True


@dataclass
class _FileReader:
    """Reads a skill's files, and looks up the original of each one that has changed."""

    skill: InstalledSkill
    places: Places
    layout: FolderShape
    seen: Seen
    seen_at: int
    originals: Mapping[str, bytes]

    @cached_property
    def source_folder(self) -> Path:
        """The real folder of the installer's `SKILL.md`."""
        return (self._behind(self.skill.file.name) or real_path(self.skill.file)).parent

    @cached_property
    def checkout(self) -> Path | None:
        """The root of the installer's git checkout. The user's own repositories do not count."""
        skill, home = self.skill, self.places.home
        if (root := git_root(self.source_folder)) is None:
            return None
        own = (home.path, *home.skills_folders, *filter(None, [skill.workspace]))
        return None if any(real_path(each).is_relative_to(root) for each in own) else root

    @cached_property
    def mark(self) -> str:
        """The state of the installer's record, including its checkout's commit."""
        if self.checkout and (commit := head_commit(self.checkout)):
            return f"{self.skill.mark} {self.checkout} {commit}"
        is_linked = self.layout.remembered or self.layout.is_linked(self.skill.file.name)
        return self.skill.mark or (is_linked and checkout_version(self.skill)) or ""

    def text_file(self, name: str) -> OnDisk | None:
        """Return the file, or `None` if it is large, binary, unreadable or unsafe to copy."""
        with suppress(OSError, SkillOverlayError):
            if reader.status(self.skill.folder / name).st_size <= _LARGEST_TEXT:
                found = self.file(name)
                return None if text_or_none(found.data) is None else found
        return None

    def file(self, name: str) -> OnDisk:
        """Read one of the skill's files, with the installer's original if that is known."""
        path = self.skill.path_of(name)
        inner = path.name if name == SKILL_FILE else name
        is_linked = self.layout.is_linked(inner)
        if name != SKILL_FILE and is_linked:
            self._require_shareable(path)
        data, status = reader.read_bytes(path), reader.status(path)
        source = None if is_linked else self._behind(inner)
        behind = reader.bytes_or_none(source) if source else None
        found = OnDisk(data, status.st_mode & 0o777, _changed_at(status) > self.seen_at, behind)
        if name in self.originals:
            return found._replace(original=self.originals[name])
        last, installers = self.seen.files.get(name), data if behind is None else behind
        is_new = last is None or last.source != installers or self.mark != self.seen.mark
        if self.checkout and is_new:
            real = source if source and behind is not None else real_path(path)
            if real.is_relative_to(self.checkout):
                original = committed_content(real, installers, self.checkout)
                return found._replace(original=original, is_generated=original is None)
        return found

    def _behind(self, name: str) -> Path | None:
        """Return the file's path in the checkout, by the nearest link above it that we replaced."""
        folder, remembered = self.skill.folder, self.layout.remembered
        for step in reversed(steps_to(name)):
            if step in remembered:
                return real_path(target_of(folder, step, remembered) / Path(name).relative_to(step))
        return None

    def _require_shareable(self, path: Path) -> None:
        """Raise if a link that came with a clone would copy a private file into the workspace."""
        if self.skill.workspace is None:
            return
        allowed = (real_path(self.skill.workspace), self.source_folder)
        if not any(map(real_path(path).is_relative_to, allowed)):
            message = "this path is a link to a file outside both the workspace and the skill"
            hint = "Replace the link with a copy."
            raise SkillOverlayError(error("edit.refused", message, path, hint=hint))


def _previous_files(seen: Seen) -> dict[str, OnDisk]:
    """Return the files in the plugin's previous folder, where the user may have typed."""
    contents = {name: reader.bytes_or_none(Path(seen.folder, name)) for name in seen.files}
    files = {name: OnDisk(data) for name, data in contents.items() if data is not None}
    return files if SKILL_FILE in files else {}


def _as_git_sees(found: OnDisk, path: Path, record: Record, modified: Collection[Path]) -> OnDisk:
    """Return a changed file of a workspace's skill, with what git knows about that file."""
    is_private = not is_tracked(path) and is_ignored(path) and not is_ignored(record.path)
    is_committed = is_tracked(path) and path not in modified
    is_pulled = is_committed and record.ledger.has_changes and not was_committed_here(path)
    return found._replace(is_committed=is_committed, is_pulled=is_pulled, is_private=is_private)


def _receipt_in(folder: Path) -> Receipt | None:
    """Return the folder's receipt. A damaged receipt is no evidence, and `install` reports it."""
    with suppress(SkillOverlayError):
        return read_receipt(folder)
    return None


def _changed_at(status: os.stat_result) -> int:
    """Return when the file last changed. An installer may copy its source's modification time."""
    return max(status.st_mtime_ns, status.st_ctime_ns)


def _has_changed(found: OnDisk, last: Sighting | None) -> bool:
    """Return whether the file differs from its last sighting, or may differ from its original."""
    if last is None or found.original:
        return True
    return found.data != last.live or found.behind not in (None, last.source)


def _recorded_file_names(record: Record, seen: Seen) -> set[str]:
    names = {e.file for e in record.ledger.entries if e.event in (Event.UPSTREAM, Event.EDIT)}
    names.update(each.file for each in seen.unsettled)
    return names.union(filter(is_plain_path, names_ever_added(record)))


def _layout_of(
    skill: InstalledSkill, remembered: Mapping[str, str], wanted: Collection[str]
) -> tuple[FolderShape, list[str]]:
    """Return the skill's folders and links, and its files' names. Inner skills are left out."""
    top, names = skill.folder, list[str]()
    links = {FOLDER: target} if (target := link_target(top)) else {}
    entries: dict[str, Collection[str]] = {}
    needed = {step for name in (*wanted, *remembered) for step in steps_to(name)}
    # Only the prose of a clone can reach the agent by hook.
    suffix = ".md" if reader.exists(top / ".git") else ""
    folders = [FOLDER] if reader.is_dir(top) else []
    for folder in folders:
        if folder not in needed and len(names) >= _MOST_FILES:
            continue
        listed = {}
        with suppress(OSError):
            listed = reader.entries_in(top / folder)
        entries[folder] = listed.keys()
        is_inner_skill = folder != FOLDER and SKILL_FILE in listed
        for entry, kind in listed.items():
            name = below(folder, entry)
            if kind.is_link and (target := link_target(top / name)):
                links[name] = target
            is_plain = _is_skills_own_file(name) and not is_inner_skill
            if kind.is_folder:
                is_entered = is_plain and not (kind.is_link and is_looping_link(top / name))
                folders += [name] if is_entered or name in needed else []
                continue
            is_taken = is_plain and name.endswith(suffix) and len(names) < _MOST_FILES
            if (is_taken or name in wanted) and reader.is_file(top / name):
                names.append(name)
    behind = {
        name: reader.names_in(path)
        for name in remembered
        if reader.is_dir(path := target_of(top, name, remembered))
    }
    return FolderShape(remembered, links, entries, behind), names


def _is_skills_own_file(name: str) -> bool:
    """Return whether a store can hold the name, and it is no litter, overlay, export or record."""
    last_part = name.rpartition("/")[2]
    is_hidden = is_litter(last_part) or last_part.startswith(".")
    is_ours = name == FILES_FOLDER or fnmatchcase(name, "AMENDMENT*.yaml")
    can_be_stored = is_plain_path(name) and name == name.strip()
    return can_be_stored and may_come_from_source(name) and not (is_hidden or is_ours)


def _redirects(
    skill: InstalledSkill, files: Mapping[str, OnDisk], seen: Seen, names: Collection[str]
) -> dict[str, dict[str, str]]:
    """Return, for each of these files, the paths in `SKILL.md` to point at our copy instead."""
    if skill.checkout or not names or SKILL_FILE not in files:
        return {}
    main, last = files[SKILL_FILE], seen.files.get(SKILL_FILE)
    texts = filter(None, {main.data, main.behind, last and last.upstream})
    text = "\n".join(searchable(each) for each in texts)
    return {name: dict(paths_into_checkout(text, skill, [name])) for name in names}
