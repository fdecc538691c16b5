"""The store: for each skill a ledger, and every text that the ledger names.

    <skill>/ledger.md
    <skill>/<upstream version>/<file>.orig    what the installer wrote
    <skill>/_edits/<id>.before, <id>.after    a file on either side of an edit
    <skill>/_copies/<digest>/<file>           overlays, and files that were changed by hand
    <skill>/_written.txt                      contents that we know to be upstream plus edits

No snapshot, edit or row is ever deleted or rewritten.

A plugin's skill is `PLUGIN--NAME`. A second skill of one name gets `@` and a digest as a suffix,
and one that was named by its path `@path-` and a digest. A second content of one version goes to
`<upstream version>+<digest>/`. Each store has a `.gitattributes`, which keeps line ends and merges
ledgers by union, so that a team or a repository of dotfiles can share it.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

from hatch_skill_overlay.context.agents import WRITTEN_FILE, Home
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import LOCK_FILE, Change
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX, link_between
from hatch_skill_overlay.disk.reader import link_target, read_bytes
from hatch_skill_overlay.document.comments import STAMP_ENTRY, written_key
from hatch_skill_overlay.document.text import decode, digest, read_text, searchable, text_or_none
from hatch_skill_overlay.edits.replay import Edit
from hatch_skill_overlay.installed.ledger import (
    FIRST_SEEN,
    REPLACES,
    SEEN_AGAIN,
    Event,
    Ledger,
    LedgerEntry,
    migrated,
    parse_heading,
    parse_ledger,
)
from hatch_skill_overlay.installed.skill import NAMED_BY_PATH, InstalledSkill

LEDGER = "ledger.md"
WORKSPACE_STORE = ".skill-overlay"
SAVED = "saved"

_NOT_SKILLS = ("overlays", SAVED)
_ATTRIBUTES = f"* -text\n{LEDGER} merge=union\n{WRITTEN_FILE} merge=union\n"
_IGNORED = f"/{LOCK_FILE}\n*{TEMPORARY_SUFFIX}\n!*.orig\n"
_HIDDEN_FOLDERS = "/.*/\n"
"""The hidden folders of the personal store hold local paths, and what this machine has seen."""

# In `_written.txt`, these stand in the place of a file's name.
ANCHOR = "/anchor"
"""The upstream in which an anchor first matched."""
_ADDED = "/added"
"""A content that we gave a file which an overlay adds."""
_LEDGER_STATE = "/ledger"
"""A state in which we left a workspace's ledger."""
_PATCH = "/patch"
"""An installer's patch to our file. Only releases before 0.3.0 wrote such lines."""


def content_id(data: bytes) -> str:
    """Return the short digest by which the store names this content."""
    return digest(data)[:16]


def store_for(home: Home, workspace: Path | None, place: str) -> Path:
    """Return the store that keeps the records of the skills in this workspace or place."""
    if workspace:
        return workspace / WORKSPACE_STORE
    return home.workbuddy_store if place.startswith(".workbuddy/") else home.store


def git_files(store: Path, home: Home) -> dict[Path, bytes]:
    """Return the `.gitattributes` and `.gitignore` that let git share a store."""
    ignored = _IGNORED + (_HIDDEN_FOLDERS if store == home.store else "")
    return {store / ".gitattributes": _ATTRIBUTES.encode(), store / ".gitignore": ignored.encode()}


def is_utf8(text: str) -> bool:
    """Return whether the text lacks the surrogates by which Python keeps a name's invalid bytes."""
    return not re.search("[\ud800-\udfff]", text)


@dataclass
class Record:
    """One skill's folder in a store. Additions stay in memory until `changes` are committed."""

    folder: Path
    ledger: Ledger
    is_shared: bool = False
    """Whether the record lies in a workspace, where a team may commit it."""
    new_entries: list[LedgerEntry] = field(default_factory=list)
    new_files: dict[str, bytes] = field(default_factory=dict)
    new_written: list[str] = field(default_factory=list)
    stored: dict[str, bytes | None] = field(default_factory=dict, compare=False, repr=False)
    """The content of each file as it was first read. Changes are planned against these."""

    @property
    def path(self) -> Path:
        """The path of the ledger's file."""
        return self.folder / LEDGER

    @property
    def is_changed(self) -> bool:
        """Whether the record has anything that is not saved yet."""
        return bool(self.new_entries or self.new_files or self.new_written)

    @property
    def is_merged(self) -> bool:
        """Whether git has joined the rows of two branches since the skill was last applied."""
        return self.is_shared and self.written.is_foreign_ledger(self.saved_entries)

    @property
    def saved_entries(self) -> tuple[LedgerEntry, ...]:
        return self.ledger.entries[: len(self.ledger.entries) - len(self.new_entries)]

    @property
    def written(self) -> Written:
        """The digests of the texts that we wrote for this skill, saved or not."""
        saved = searchable(self.read(WRITTEN_FILE)).splitlines()
        edit_ids = [entry.id for entry in self.ledger.of(Event.EDIT)]
        return Written(saved, self.new_written, edit_ids)

    def settle_merge(self) -> None:
        """Note that the live skill now follows the rows that git has merged."""
        if self.is_merged:
            self.written.keep_ledger(self.saved_entries)

    def copy(self) -> Record:
        """Return a copy to which rows can be added without changing this record."""
        added = (list(self.new_entries), dict(self.new_files), list(self.new_written))
        return Record(self.folder, self.ledger, self.is_shared, *added, self.stored)

    def as_saved(self) -> Record:
        """Return the record as it will be once its changes are committed."""
        stored = {**self.stored, **self._files_to_save()}
        return Record(self.folder, self.ledger, self.is_shared, stored=stored)

    def add(self, entry: LedgerEntry) -> LedgerEntry:
        """Append a row to the ledger in memory, to be saved later, and return it."""
        self.new_entries.append(entry)
        self.ledger = replace(self.ledger, entries=(*self.ledger.entries, entry))
        return entry

    def read(self, name: str) -> bytes | None:
        """Return a file of the record, or `None`. A link could lead anywhere, and is not read."""
        path = self.folder / name
        if name not in self.stored:
            is_plain = reader.is_file(path) and not link_target(path)
            is_inside = is_plain and not link_between(self.folder, path)
            self.stored[name] = read_bytes(path) if is_inside else None
        return self.new_files.get(name, self.stored[name])

    def content_of(self, entry: LedgerEntry) -> bytes | None:
        """Return the snapshot or copy that a row names, if it still has the row's digest."""
        data = self.read(entry.snapshot)
        return data if data is not None and content_id(data) == entry.id else None

    def snapshot(self, file: str, upstream_id: str) -> bytes | None:
        """Return the snapshot of upstream's file that has this id, if the record has it."""
        entries = (e for e in self.ledger.of(Event.UPSTREAM, file) if e.id == upstream_id)
        found = (data for e in entries if (data := self.content_of(e)) is not None)
        # Two branches may each have given the snapshot's name to another text.
        edits = self.ledger.of(Event.EDIT, file) if self.is_shared else []
        befores = (self.read(f"_edits/{edit.id}.before") for edit in edits)
        spares = (data for data in befores if data and content_id(data) == upstream_id)
        return next(chain(found, spares), None)

    def last_snapshot(self, file: str) -> bytes | None:
        """Return the snapshot that the ledger's last `upstream` row for this file names."""
        rows = self.ledger.of(Event.UPSTREAM, file)
        return self.content_of(rows[-1]) if rows else None

    def latest_snapshots(self, file: str) -> dict[LedgerEntry, bytes]:
        """Return the snapshots that nothing succeeds. Two merged branches may each have one."""
        latest: dict[str, LedgerEntry] = {}
        seen: set[str] = set()
        for entry in self.ledger.of(Event.UPSTREAM, file):
            was_seen = entry.id in seen and (entry.why or entry.id in latest)
            is_repeat = was_seen and not entry.replaces
            # A cherry-pick may bring a row without its snapshot.
            name = entry.snapshot
            if not is_repeat and (name in self.new_files or reader.is_file(self.folder / name)):
                kept = {k: e for k, e in latest.items() if entry.why and k not in entry.replaces}
                latest = kept | {entry.id: entry}
                seen.add(entry.id)
        contents = {entry: self.snapshot(file, entry.id) for entry in latest.values()}
        return {entry: data for entry, data in contents.items() if data is not None}

    def keep_upstream(self, file: str, data: bytes, version: str) -> LedgerEntry:
        """Add a snapshot of upstream's file unless it is the latest already, and return its row."""
        known, data_id = self.ledger.of(Event.UPSTREAM, file), content_id(data)
        latest = [entry.id for entry in self.latest_snapshots(file)] if self.is_shared else []
        others = [each for each in latest if each != data_id]
        if self.last_snapshot(file) == data and known[-1].version == version and not others:
            return known[-1]
        ends = chain(["", f"+{data_id[:8]}"], (f"+{data_id[:8]}-{number}" for number in count(1)))
        names = (f"{_folder_name(version)}{end}/{file}.orig" for end in ends)
        name = next(name for name in names if self.read(name) in (None, data))
        self._stage_file(name, data)
        what, why = "snapshot taken", ""
        if self.is_shared:
            why = REPLACES + " ".join(others) if others else SEEN_AGAIN if latest else FIRST_SEEN
        return self.add(LedgerEntry(Event.UPSTREAM, data_id, version, file, what, why, name))

    def keep_copy(self, entry: LedgerEntry, data: bytes) -> LedgerEntry:
        """Add a copy of a file, and return the row that names the copy."""
        # Not under its own name: a copy must be no skill and no overlay to any tool.
        name = f"_copies/{content_id(data)}/{posixpath.basename(entry.file)}.copy"
        self._stage_file(name, data)
        return self.add(replace(entry, id=content_id(data), snapshot=name))

    def keep_edit(self, entry: LedgerEntry, before: str, after: str) -> LedgerEntry:
        """Add an edit's row, with the file's text before and after the edit."""
        self._stage_file(f"_edits/{entry.id}.before", before.encode())
        self._stage_file(f"_edits/{entry.id}.after", after.encode())
        return self.add(entry)

    def edits(self) -> list[Edit]:
        """Return the edits that were not reverted, oldest first."""
        return [
            Edit(e.id, e.file, e.why, self.texts_of(e), text_or_none(self.read(e.snapshot) or b""))
            for e in self.ledger.edits
        ]

    def edits_of(self, file: str) -> list[Edit]:
        return [edit for edit in self.edits() if edit.file == file]

    def texts_about(self, file: str) -> Iterator[str]:
        """Yield every text that the record has for this file: snapshots, edits and overlays."""
        for entry in self.ledger.entries:
            if (entry.event, entry.file) == (Event.EDIT, file):
                yield from self.texts_of(entry) or ()
            is_snapshot = (entry.event, entry.file) == (Event.UPSTREAM, file)
            if is_snapshot or entry.event in (Event.OVERLAY, Event.FOR_ALL):
                yield searchable(self.content_of(entry))

    def edit_path(self, edit: Edit) -> Path:
        """Return the path of the stored file that holds the text after this edit."""
        return self.folder / "_edits" / f"{edit.id}.after"

    def texts_of(self, entry: LedgerEntry) -> tuple[str, str] | None:
        """Return the file's text before and after an edit, or `None` if the store lost either."""
        before, after = (self.read(f"_edits/{entry.id}.{side}") for side in ("before", "after"))
        if before is None or after is None:
            return None
        return before.decode(errors="replace"), after.decode(errors="replace")

    def changes(self) -> list[Change]:
        """Return the changes that save the additions."""
        files = self._files_to_save()
        for name in files:
            require_real(self.folder.parent, self.folder / name, self.is_shared)
        # Until the user changes the skill, nothing depends on a snapshot.
        spare = self.new_files if self.ledger.has_only_snapshots else ()
        return [
            Change(self.folder / name, self.stored[name], data, is_recoverable=name in spare)
            for name, data in files.items()
        ]

    def _files_to_save(self) -> dict[str, bytes]:
        """Return each file's new content. The ledger comes last, since it names the others."""
        if not self.is_changed:
            return {}
        files, written = dict(self.new_files), self.copy().written
        if self.is_shared and not self.is_merged:
            written.keep_ledger(self.ledger.entries)
        if written.added:
            lines = "".join(f"{line}\n" for line in written.added)
            files[WRITTEN_FILE] = _with_lines_appended(self.read(WRITTEN_FILE), lines)
        # Somebody's editor may have saved the ledger as UTF-16.
        old = decode(self.read(LEDGER) or self.ledger.heading().encode(), self.path)
        rows = "".join(map(str, self.new_entries))
        files[LEDGER] = _with_lines_appended(migrated(old, self.new_entries).encode(), rows)
        return files

    def _stage_file(self, name: str, data: bytes) -> None:
        if self.read(name) != data:
            self.new_files[name] = data


@dataclass(frozen=True)
class Written:
    """The lines of `_written.txt`: a digest of each text that we wrote, and of its upstream.

    Where two lines are about the same text, the later line holds.
    """

    saved: Sequence[str]
    added: list[str]
    """The record's own list of new lines, which the record saves with its other changes."""
    edit_ids: Sequence[str]

    def upstream_behind(self, file: str, text: str) -> str | None:
        """Return the id of the upstream from which we made this text, or `None` if we did not."""
        if not (self.saved or self.added):
            return None
        key, edits = written_key(file, text), set(self.edit_ids)
        for line in reversed([*self.saved, *self.added]):
            fields = line.split()
            if len(fields) > 1 and fields[0] == key and edits.issuperset(fields[2:]):
                return None if fields[1] == "-" else fields[1]
        return None

    def keep(self, file: str, text: str, upstream: bytes | None) -> None:
        """Note that we made this text from this upstream. With `None`, forget the text again.

        The line names the latest edit, and counts only once that is in the ledger. Otherwise a
        capture that was cut short would leave a change by hand unrecorded and unprotected.
        """
        upstream_id = None if upstream is None else content_id(upstream)
        if self.upstream_behind(file, text) != upstream_id:
            fields = [upstream_id, *self.edit_ids[-1:]] if upstream_id else ["-"]
            self.added.append(" ".join([written_key(file, text), *fields]))

    def knows_stamp(self, output: str) -> bool:
        """Return whether we, or a teammate, wrote a stamp with this digest."""
        return self.upstream_behind(STAMP_ENTRY, output) is not None

    def is_patch(self, file: str, linked: bytes, patched: bytes) -> bool:
        """Return whether `patched` is known as an installer's patch of the `linked` file."""
        return self.upstream_behind(_PATCH, f"{file} {content_id(linked + patched)}") is not None

    def keep_added(self, name: str, data: bytes, is_there: bool = True) -> None:
        """Note that we added this file to the skill, or else that we removed it again."""
        self.keep(_ADDED, f"{name}\n{data.decode('latin-1')}", b"" if is_there else None)

    def has_added(self, name: str, data: bytes) -> bool:
        """Return whether we added a file of this name and content to the skill."""
        return self.upstream_behind(_ADDED, f"{name}\n{data.decode('latin-1')}") is not None

    def keep_ledger(self, entries: Iterable[LedgerEntry]) -> None:
        """Note a state in which we leave a workspace's ledger, and that we note such states."""
        for rows in ("", _without_dates(entries)):
            self.keep(_LEDGER_STATE, rows, b"")

    def is_foreign_ledger(self, entries: Iterable[LedgerEntry]) -> bool:
        """Return whether these rows differ from every state in which we have left the ledger."""
        has_states = self.upstream_behind(_LEDGER_STATE, "") is not None
        return has_states and not self.upstream_behind(_LEDGER_STATE, _without_dates(entries))


def open_record(skill: InstalledSkill) -> Record:
    """Return the skill's record in its store, or a new and empty record.

    The first skill of a name gets the folder of that name. A second gets a suffix.
    """
    name = _folder_name(skill.name.replace(":", "--"))
    folders = [skill.store / f"{name}@{_place_digest(place)}" for place in skill.places]
    if skill.places[0].startswith(f"{NAMED_BY_PATH}/"):
        folders = [skill.store / f"{name}@{NAMED_BY_PATH}-{_place_digest(skill.places[0])}"]
    elif name.lower() not in _NOT_SKILLS:
        folders.insert(0, skill.store / name)
    taken = [folder for folder in folders if reader.exists_or_raise(folder / LEDGER)]
    for folder in taken:
        if place_of_record(folder) in skill.places:
            return read_record(folder, skill.workspace is not None)
    free = next((folder for folder in folders if folder not in taken), None)
    if free is None:
        message, hint = "this history file belongs to another skill", "Move its folder away."
        raise SkillOverlayError(error("store.damaged", message, taken[-1] / LEDGER, hint=hint))
    ledger, nothing = Ledger(skill.name, skill.places[0]), dict.fromkeys([LEDGER])
    return Record(free, ledger, skill.workspace is not None, stored=nothing)


def read_record(folder: Path, is_shared: bool) -> Record:
    require_real(folder.parent, folder / LEDGER, is_shared)
    data = read_bytes(path := folder / LEDGER)
    return Record(folder, parse_ledger(decode(data, path), path), is_shared, stored={LEDGER: data})


def place_of_record(folder: Path) -> str:
    """Return the place of the skill that this record belongs to, without parsing its rows."""
    return parse_heading(read_text(folder / LEDGER), folder / LEDGER).place


def record_folders(store: Path) -> list[Path]:
    """Return the store's folders that hold a skill's ledger."""
    return sorted(path.parent for path in reader.glob(store, f"*/{LEDGER}"))


def places_named_by_path(store: Path) -> list[str]:
    """Return the paths of the skills that the user once named by path, and then changed."""
    ledgers = reader.glob(store, f"*@{NAMED_BY_PATH}-*/{LEDGER}")
    return [place_of_record(path.parent).removeprefix(f"{NAMED_BY_PATH}/") for path in ledgers]


def require_real(store: Path, path: Path, is_shared: bool) -> None:
    """Raise if a link leads to this path in the store.

    The personal store may itself be a link, as with dotfiles. A store from a clone may not.
    """
    link = link_between(store.parent if is_shared else store, path)
    if link := link or (path if link_target(path) else None):
        message = "the tool cannot save your edits here, because this path is a symbolic link"
        raise SkillOverlayError(
            error("store.damaged", message, link, hint="Replace the link with a copy.")
        )


def _without_dates(entries: Iterable[LedgerEntry]) -> str:
    """Return the rows as text without their dates, so that a second run gives the same text."""
    return "".join(str(replace(entry, date="")) for entry in entries)


def _place_digest(place: str) -> str:
    return digest(place.encode(errors="surrogateescape"))[:8]


def _folder_name(text: str) -> str:
    """Return a folder name that every system allows, and that the store does not use itself."""
    name = re.sub(r"[^\w.+-]", "-", text)[:80].strip("._") or "unknown"
    is_reserved = re.fullmatch(r"ledger\.md|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name.lower())
    return f"v-{name}" if is_reserved else name


def _with_lines_appended(old: bytes | None, lines: str) -> bytes:
    gap = b"\n" if old and not old.endswith(b"\n") else b""
    return (old or b"") + gap + lines.encode(errors="backslashreplace")
