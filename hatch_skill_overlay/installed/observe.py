"""Read all that the planner needs to know of one installed skill. Nothing is judged here."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import (
    committed_content,
    git_root,
    head_of,
    is_ignored,
    is_tracked,
    modified_below,
    was_committed_here,
)
from hatch_skill_overlay.disk.lock import may_write
from hatch_skill_overlay.disk.paths import is_safe, loops
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.names import OWN_FILES, SKILL_FILE, is_litter
from hatch_skill_overlay.document.text import searchable, text_in
from hatch_skill_overlay.document.validate import is_markdown
from hatch_skill_overlay.installed.checkouts import (
    checkout_version,
    paths_into_checkout,
    sparing_git,
)
from hatch_skill_overlay.installed.copies import names_ever_added
from hatch_skill_overlay.installed.installers import (
    FOLDER,
    INSTALL_RECORD,
    is_upstreams,
    links_file,
    remembered_links,
    steps_to,
    target_of,
)
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.overlays import Overlays
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Receipt, read_receipt
from hatch_skill_overlay.installed.seen import Seen, Sighting, parse_seen, seen_file
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import Record, git_files, is_utf8
from hatch_skill_overlay.overlay.precedence import files_of

# PART: Installers link to checkouts, and we never write through a link.
# PART:
# PART: A linked file that we change becomes a real one. A linked folder above it is unfolded: it
# PART: becomes
# PART: a real folder of links. We remember each target, to follow it and to put the link back.
# PART: Each path
# PART: here starts at the skill's folder, which is itself called `FOLDER`.


@dataclass(frozen=True)
class FolderShape:
    """The links and folders of a skill, as they were observed."""

    remembered: Mapping[str, str] = field(default_factory=dict)
    """What each link said that we have replaced."""
    links: Mapping[str, str] = field(default_factory=dict)
    """What each link says that is there now."""
    entries: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The names in each folder."""
    behind: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The names in the folder that a remembered link leads to."""

    def is_linked(self, name: str) -> bool:
        return any(step in self.links for step in steps_to(name))

    def standing(self, our_files: Collection[str]) -> dict[str, str]:
        """The remembered links that still count. An installer may have replaced some."""
        kept = {name: self.remembered[name] for name in our_files if name in self.remembered}
        for name in sorted(self.remembered, key=len, reverse=True):
            if name in self.entries and not self.is_linked(name):
                holds_ours = any(name in steps_to(other)[:-1] for other in kept)
                if holds_ours or self._own_links(name, self.remembered[name]):
                    kept[name] = self.remembered[name]
        return kept

    def unfolding(self, names: Iterable[str]) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
        """The links that must go before we write these files, and what each folder then holds."""
        replaced: dict[str, str] = {}
        unfolded: dict[str, dict[str, str]] = {}
        for name in names:
            for step in steps_to(name):
                above, _, entry = step.rpartition("/")
                inner = None if step == FOLDER else unfolded.get(above or FOLDER)
                if target := self.links.get(step) if inner is None else inner.get(entry):
                    replaced[step] = target
                    if step != name:
                        unfolded[step] = _links_into(target, self.entries[step])
        return replaced, unfolded

    def differences(
        self, standing: Mapping[str, str], removed: Collection[str]
    ) -> Iterator[tuple[str, str | None]]:
        """The links that unfolded folders lack (with their target) or have too many (`None`)."""
        for name in sorted(standing.keys() & self.behind.keys() & self.entries.keys()):
            wanted = _links_into(standing[name], self.behind[name])
            for entry, target in wanted.items():
                if entry not in self.entries[name] or below(name, entry) in removed:
                    yield below(name, entry), target
            for entry in sorted(self._own_links(name, standing[name]) - wanted.keys()):
                yield below(name, entry), None

    def foldable(
        self, standing: Mapping[str, str], written: Collection[str], gone: Collection[str]
    ) -> list[str]:
        """The unfolded folders that hold only their own links afterwards, the deepest first.

        `gone` are the real files that are removed, or that become links again.
        """
        folded: list[str] = []

        def is_clear(name: str) -> bool:
            if name in gone or name in folded:
                return True
            inner = [below(name, entry) for entry in self.entries.get(name, ())]
            return bool(inner) and name not in self.links and all(map(is_clear, inner))

        for name in sorted(standing.keys() & self.behind.keys(), key=len, reverse=True):
            others = set(self.entries.get(name, ())) - self._own_links(name, standing[name])
            is_needed = any(name in steps_to(each) for each in written)
            if not is_needed and all(is_clear(below(name, entry)) for entry in others):
                folded.append(name)
        return folded

    def _own_links(self, name: str, target: str) -> set[str]:
        own = _links_into(target, self.entries.get(name, ()))
        return {
            entry for entry, inner in own.items() if self.links.get(below(name, entry)) == inner
        }


def below(folder: str, entry: str) -> str:
    return entry if folder == FOLDER else f"{folder}/{entry}"


def _links_into(target: str, entries: Iterable[str]) -> dict[str, str]:
    """The links of an unfolded folder. A relative link stays relative, as it may be committed."""
    # With a link to `.git`, git would take our folder for the checkout.
    return {n: os.path.join(os.pardir, target, n) for n in sorted(entries) if n != ".git"}


_MOST_FILES, _LARGEST_TEXT = 200, 512 * 1024
"""A skill's folder may be a whole checkout. Beyond these limits, only named files are read."""


class OnDisk(NamedTuple):
    """One file of the skill."""

    data: bytes
    mode: int = 0o644
    is_newer: bool = False
    """Whether it was written after we last noted what we saw."""
    behind: bytes | None = None
    """The installer's file, if this one stands in the place of a link to that."""
    original: bytes | None = None
    """The installer's file as its source has it, if that was looked up."""
    is_generated: bool = False
    """Whether the installer's file lies in a git checkout that does not track it."""
    is_committed: bool = False
    """Whether it has changed, and the workspace's repository has it just so."""
    is_pulled: bool = False
    """Whether that commit was made elsewhere, or by a merge, a rebase or a cherry-pick."""
    is_private: bool = False
    """Whether it has changed, and git ignores it in a workspace whose store it would share."""


@dataclass(frozen=True)
class Observed:
    skill: InstalledSkill
    places: Places
    record: Record
    overlays: Overlays
    files: Mapping[str, OnDisk]
    """Its text files, and all that are named. `SKILL.md` is called so however it is spelt."""
    names: frozenset[str] = frozenset()
    """The names of all its files."""
    named: frozenset[str] = frozenset()
    layout: FolderShape = field(default_factory=FolderShape)
    seen: Seen = field(default_factory=Seen)
    stored: Mapping[Path, bytes | None] = field(default_factory=dict)
    """The files of the personal store that a plan may replace, and the skill's receipt."""
    mark: str = ""
    """The state of the installer's record: its version, commit, lock hash or plugin folder."""
    version: str | None = None
    receipt: Receipt | None = None
    lingering: Mapping[str, OnDisk] = field(default_factory=dict)
    """The files in the plugin's folder that we saw last, if it has moved to another since."""
    redirects: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For a file, each path in `SKILL.md` that leads to a checkout's copy of it, with ours."""
    is_tracked: bool = False
    """Whether the workspace's repository tracks the skill, and so has its history."""
    has_originals: bool = False
    """Whether all of the installer's files were looked up, so that any other one was added."""
    can_remember: bool = True
    """Whether the personal store can be written. In a sandbox, only the workspace may be."""

    @property
    def seen_file(self) -> Path:
        return seen_file(self.skill, self.places.home)

    @property
    def is_kept_by_git(self) -> bool:
        """Whether the workspace tracks it and nothing tells of an installer, as with its own."""
        return self.is_tracked and not (self.mark or self.record.ledger.has_changes)

    @property
    def own_files(self) -> set[str]:
        """The names of the files that an overlay in the skill's folder has there."""
        own = (each for each in self.overlays.within if each.path == self.overlays.own)
        return {file.name for each in own for file in each.files}

    def on_disk(self, name: str) -> str:
        """A file's path from the skill's folder, spelt as on disk."""
        return self.skill.file.name if name == SKILL_FILE else name


def observe(
    skill: InstalledSkill,
    places: Places,
    record: Record,
    overlays: Overlays,
    named: Collection[str] = (),
    originals: Mapping[str, bytes] | None = None,
) -> Observed:
    """Read the skill, whose folder need not exist. `originals` are files as their source has them.

    They are all of the installer's files, unless some are `named`.
    """
    if not is_utf8("".join(skill.places)):
        message = "this skill's name is not valid UTF-8, so no change to it can be recorded"
        raise SkillOverlayError(error("file.encoding", message, skill.folder, hint="Rename it."))
    home, folder = places.home, skill.folder
    paths = [seen_file(skill, home), links_file(home, folder)]
    paths += (*git_files(skill.store, home), *git_files(home.store, home))
    stored = {path: reader.content_of(path) for path in (*paths, folder / INSTALL_RECORD)}
    stored |= {path: reader.content_of(path) for path in overlays.writable.values()}
    seen = _with_folders_that_exist(parse_seen(stored[paths[0]], paths[0]), skill)
    wanted = {*named, *files_of(overlays.within), *_names_on_record(record, seen)}
    layout, names = _layout_of(skill, remembered_links(home, folder), wanted)
    seen_at = _changed_at(reader.status(paths[0])) if stored[paths[0]] else 0
    has_originals = bool(originals) and not named
    is_upgraded = seen.folder and skill.mark and not seen.mark.startswith(skill.mark)
    if places.originals and not originals and is_upgraded and str(folder) not in seen.earlier:
        originals = places.originals(skill, places)
    reading = _Reading(skill, places, layout, seen, seen_at, originals)
    if lost := {n: t for n, t in seen.links.items() if n in names and not layout.is_linked(n)}:
        # Many editors put a file in the place of a link. An installer may too, in an upgrade.
        linked = replace(reading, layout=replace(layout, remembered={**lost, **layout.remembered}))
        reading = linked if linked.mark and linked.mark == seen.mark else reading
    files = {SKILL_FILE: reading.file(SKILL_FILE)} if reader.is_file(skill.file) else {}
    for name in sorted(set(names) - {skill.file.name, SKILL_FILE}):
        if found := reading.file(name) if name in wanted else reading.text_file(name):
            files[name] = found
    changed = [n for n, f in files.items() if f.original or _differs(f, seen.files.get(n))]
    if overlays.every or record.ledger.edits or (changed and (seen.files or originals)):
        skill = sparing_git(skill, places)
    elif reader.exists(folder / ".git"):
        skill = replace(skill, checkout=folder)
    tracked = bool(skill.workspace and (changed or seen.unsettled) and is_tracked(skill.file))
    if skill.workspace and changed and (seen.files or record.ledger.has_changes):
        files |= _as_git_sees(skill, {name: files[name] for name in changed}, record)
    edited = {*changed, *(each.file for each in record.ledger.edits), *named} - {SKILL_FILE}
    if any(overlay.anchors for overlay in overlays.within):
        edited |= set(filter(is_markdown, files)) - {SKILL_FILE}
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
        reading.lingering(),
        _redirects(skill, files, seen, edited) if edited and SKILL_FILE in files else {},
        tracked,
        has_originals,
        may_write(home.store),
    )


def is_newer_than_seen(skill: InstalledSkill, home: Home) -> bool:
    """Whether a file of the skill was written after we last noted what we saw. This reads none."""
    paths = (skill.folder / name for name in _layout_of(skill, {}, ())[1])
    try:
        seen_at = _changed_at(reader.status(seen_file(skill, home)))
        return any(_changed_at(reader.status(path)) >= seen_at for path in paths)
    except OSError:
        return True


@dataclass
class _Reading:
    skill: InstalledSkill
    places: Places
    layout: FolderShape
    seen: Seen
    seen_at: int
    originals: Mapping[str, bytes] | None

    @cached_property
    def checkout(self) -> Path | None:
        """The root of the installer's git checkout. The user's own repositories are none."""
        skill, home = self.skill, self.places.home
        source = self._behind(skill.file.name) or real_path(skill.file)
        if (root := git_root(source.parent)) is None:
            return None
        own = (home.path, *home.skills_folders, *filter(None, [skill.workspace]))
        return None if any(real_path(each).is_relative_to(root) for each in own) else root

    @cached_property
    def mark(self) -> str:
        if self.checkout and (commit := head_of(self.checkout)):
            return f"{self.skill.mark} {self.checkout} {commit}"
        is_linked = self.layout.remembered or self.layout.is_linked(self.skill.file.name)
        return self.skill.mark or (is_linked and checkout_version(self.skill)) or ""

    def text_file(self, name: str) -> OnDisk | None:
        """The file, unless it is large, binary, or not this skill's to copy."""
        with suppress(OSError, SkillOverlayError):
            if reader.status(self.skill.folder / name).st_size <= _LARGEST_TEXT:
                return found if text_in((found := self.file(name)).data) is not None else None
        return None

    def file(self, name: str) -> OnDisk:
        path = self.skill.path_of(name)
        inner = path.relative_to(self.skill.folder).as_posix()
        is_linked = self.layout.is_linked(inner)
        if name != SKILL_FILE and is_linked:
            self._require_shareable(path)
        data, status = reader.read_bytes(path), reader.status(path)
        source = None if is_linked else self._behind(inner)
        behind = reader.content_of(source) if source else None
        found = OnDisk(data, status.st_mode & 0o777, _changed_at(status) > self.seen_at, behind)
        if self.originals and name in self.originals:
            return found._replace(original=self.originals[name])
        last, own = self.seen.files.get(name), data if behind is None else behind
        is_new = last is None or last.source != own or self.mark != self.seen.mark
        if self.checkout and is_new:
            real = source if source and behind is not None else real_path(path)
            if real.is_relative_to(self.checkout):
                original = committed_content(real, own, self.checkout)
                return found._replace(original=original, is_generated=original is None)
        return found

    def lingering(self) -> dict[str, OnDisk]:
        """Something may have been typed into a plugin's folder after we last saw it."""
        seen, files = self.seen, {}
        for name in seen.files if seen.folder != str(self.skill.folder) else ():
            if (data := reader.content_of(Path(seen.folder, name))) is not None:
                files[name] = OnDisk(data)
        return files if SKILL_FILE in files else {}

    def _behind(self, name: str) -> Path | None:
        """Where the file is in the checkout, by the nearest link on its way that we replaced."""
        folder, remembered = self.skill.folder, self.layout.remembered
        for step in reversed(steps_to(name)):
            if step in remembered:
                return real_path(target_of(folder, step, remembered) / Path(name).relative_to(step))
        return None

    def _require_shareable(self, path: Path) -> None:
        """A link that came with a clone must not get a private file copied into the workspace."""
        skill = self.skill
        if skill.workspace:
            source = self._behind(skill.file.name) or real_path(skill.file)
            if not any(
                map(real_path(path).is_relative_to, (real_path(skill.workspace), source.parent))
            ):
                message = "this is a link to a file outside both the workspace and the skill"
                hint = "Replace it by a copy."
                raise SkillOverlayError(error("edit.file", message, path, hint=hint))


def _as_git_sees(
    skill: InstalledSkill, files: Mapping[str, OnDisk], record: Record
) -> Iterator[tuple[str, OnDisk]]:
    """The changed files of a workspace's skill, with what the repository makes of each."""
    modified = modified_below(skill.folder)
    for name, found in files.items():
        path = skill.path_of(name)
        is_private = not is_tracked(path) and is_ignored(path) and not is_ignored(record.path)
        is_committed = is_tracked(path) and path not in modified
        is_pulled = is_committed and record.ledger.has_changes and not was_committed_here(path)
        yield (
            name,
            found._replace(is_committed=is_committed, is_pulled=is_pulled, is_private=is_private),
        )


def _receipt_in(folder: Path) -> Receipt | None:
    """A damaged receipt is no evidence. `install` reports it."""
    with suppress(SkillOverlayError):
        return read_receipt(folder)
    return None


def _changed_at(status: os.stat_result) -> int:
    """When the file came to be as it is. An installer may keep the time of its source."""
    return max(status.st_mtime_ns, status.st_ctime_ns)


def _differs(found: OnDisk, last: Sighting | None) -> bool:
    return last is None or found.data != last.live or found.behind not in (None, last.source)


def _names_on_record(record: Record, seen: Seen) -> Iterator[str]:
    yield from (entry.file for entry in record.ledger.of(Event.UPSTREAM))
    yield from (entry.file for entry in record.ledger.of(Event.EDIT))
    yield from filter(is_safe, names_ever_added(record))
    yield from (each.file for each in seen.unsettled)


def _with_folders_that_exist(seen: Seen, skill: InstalledSkill) -> Seen:
    earlier = {folder: files for folder, files in seen.earlier.items() if reader.is_dir(folder)}
    return replace(seen, earlier=earlier)


def _layout_of(
    skill: InstalledSkill, remembered: Mapping[str, str], wanted: Collection[str]
) -> tuple[FolderShape, list[str]]:
    """The skill's folders and links, and its files, nearest first. Inner skills are left out."""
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
        listed = _entries_in(top / folder)
        entries[folder] = listed.keys()
        is_foreign = folder != FOLDER and SKILL_FILE in listed
        for entry, kind in listed.items():
            name = below(folder, entry)
            if kind.is_link and (target := link_target(top / name)):
                links[name] = target
            is_plain = not (is_foreign or is_litter(entry) or entry[0] == ".") and _is_plain(name)
            if kind.is_folder:
                is_entered = is_plain and not (kind.is_link and loops(top / name))
                folders += [name] if is_entered or name in needed else []
            elif name in wanted or (
                is_plain and name.endswith(suffix) and len(names) < _MOST_FILES
            ):
                names += [name] if reader.is_file(top / name) else []
    behind = {
        name: reader.names_in(path)
        for name in remembered
        if reader.is_dir(path := target_of(top, name, remembered))
    }
    return FolderShape(remembered, links, entries, behind), names


def _entries_in(folder: Path) -> dict[str, reader.FolderEntry]:
    try:
        return reader.entries_in(folder)
    except OSError:
        return {}


def _is_plain(name: str) -> bool:
    """Whether a store can hold the name, and it is no overlay, export or installer's record."""
    is_ours = name == OWN_FILES or fnmatchcase(name, "AMENDMENT*.yaml")
    return is_safe(name) and name == name.strip() and is_upstreams(name) and not is_ours


def _redirects(
    skill: InstalledSkill, files: Mapping[str, OnDisk], seen: Seen, names: Collection[str]
) -> dict[str, dict[str, str]]:
    main, last = files[SKILL_FILE], seen.files.get(SKILL_FILE)
    texts = filter(None, {main.data, main.behind, last and last.upstream})
    text = "\n".join(searchable(each) for each in texts)
    return {name: dict(paths_into_checkout(text, skill, [name])) for name in names}
