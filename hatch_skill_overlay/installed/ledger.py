"""`ledger.md`: a skill's history as a Markdown table, for people and for us.

An entry is one line, so git can merge two branches' entries by keeping both. In a cell, a
backslash escapes itself, `|`, `<` and line ends. Lines that are no rows are passed over.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field
from enum import StrEnum
from pathlib import Path
from urllib.parse import quote, unquote

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import require_known_format
from hatch_skill_overlay.document.comments import PREFIX
from hatch_skill_overlay.document.text import to_lf

_VERSION = 2
FIRST_SEEN, SEEN_AGAIN, REPLACES = "first seen", "same text", "replaces "
"""The reasons of an `upstream` row in a shared ledger, whose rows git may have reordered."""

BY_HAND = "changed by hand"
"""The reason of an edit that was typed into the file, until the user gives a better one."""
UNINSTALLED = "uninstalled"
"""The column "What changed" in the last row of a skill that `uninstall` removed."""

_COLUMNS = ("Event", "Id", "Upstream version", "File", "What changed", "Why", "Snapshot", "Date")
_HEADER = re.compile(rf"^ *{PREFIX}:ledger v(\d{{1,9}}) skill=(\S+) place=(\S+) -->", re.MULTILINE)
_CELL = re.compile(r"(?>((?:[^|\\]|\\.)*))\|")
_ESCAPES = {"\\": "\\\\", "|": "\\|", "<": "\\<", "\n": "\\n", "\r": "\\r"}
_UNESCAPES = {escaped: plain for plain, escaped in _ESCAPES.items()}


class Event(StrEnum):
    """The kind of a ledger's row."""

    UPSTREAM = "upstream"
    """We met a new version of one of upstream's files, and took its snapshot."""
    EDIT = "edit"
    REPLAY = "replay"
    REVERT = "revert"
    OVERLAY = "overlay"
    """We copied or restored the skill's overlay. A row with no id says that it was deleted."""
    POINTER = "pointer"
    RESET = "reset"
    """The skill is back as it was installed, so earlier overlays and pointers no longer count."""
    SAVED = "saved"
    GAP = "gap"
    # Format 2 has these as well.
    FOR_ALL = "for-all"
    """Like `OVERLAY`, for the overlay for all skills."""
    FILE = "file"
    """Like `OVERLAY`, for one of an overlay's files."""
    GRANT = "grant"
    """An overlay blocks the tools that an `X.yaml` does not grant. The reason names that file."""


@dataclass(frozen=True)
class LedgerEntry:
    """One row of a ledger."""

    event: Event
    id: str = ""
    version: str = ""
    file: str = ""
    what: str = ""
    why: str = ""
    snapshot: str = ""
    """The path of the row's snapshot or copy, relative to the ledger."""
    date: str = field(default_factory=lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))

    @property
    def replaces(self) -> list[str]:
        """For a row that records a new snapshot, the ids of the older ones that it replaces."""
        return self.why.split()[1:] if self.why.startswith(REPLACES) else []

    def __str__(self) -> str:
        return _table_row(
            [re.sub(r"[\\|<\n\r]", lambda m: _ESCAPES[m[0]], v) for v in astuple(self)]
        )


@dataclass(frozen=True)
class Ledger:
    """The rows of one skill's ledger, and the layers that they leave in force."""

    name: str
    place: str
    entries: tuple[LedgerEntry, ...] = ()

    def heading(self) -> str:
        """Return the text that starts a ledger's file, down to the table's header."""
        return (
            f"# Changes to {' '.join(self.name.split())}\n\n"
            f"{PREFIX}:ledger v1 skill={_quoted(self.name)} place={_quoted(self.place)} -->\n\n"
            "`skill-overlay` adds a row for each event, and reads them all to make the skill.\n\n"
            f"{_table_row(_COLUMNS)}{_table_row(['---'] * len(_COLUMNS))}"
        )

    def of(self, event: Event, file: str | None = None) -> list[LedgerEntry]:
        """Return the rows of this event, for all files or for one file."""
        return [e for e in self.entries if e.event is event and file in (None, e.file)]

    @property
    def edits(self) -> list[LedgerEntry]:
        """The edits that were not reverted, oldest first."""
        reverted = {entry.id for entry in self.of(Event.REVERT)}
        return list({e.id: e for e in self.of(Event.EDIT) if e.id not in reverted}.values())

    @property
    def overlay(self) -> LedgerEntry | None:
        """The row of the skill's own overlay, if that is in the skill."""
        return self._in_force(Event.OVERLAY)

    @property
    def overlay_for_all(self) -> LedgerEntry | None:
        """The row of the overlay for all skills, if that is in the skill."""
        return self._in_force(Event.FOR_ALL)

    @property
    def grant(self) -> LedgerEntry | None:
        """The row of the tool grant that limits the skill, if one is in force."""
        return self._in_force(Event.GRANT)

    @property
    def files(self) -> dict[str, LedgerEntry]:
        """The rows of the files that overlays add to the skill, by their names in the ledger."""
        latest = {entry.file: entry for entry in self._rows_since_reset(Event.FILE)}
        return {name: entry for name, entry in latest.items() if entry.id}

    @property
    def points_to_directives(self) -> bool:
        """Whether an overlay behind the skill's pointer does more than add text."""
        return any(entry.why for entry in self._rows_since_reset(Event.POINTER))

    @property
    def pointers(self) -> list[str]:
        """The paths of the overlays to which the skill's file points."""
        return sorted({entry.file for entry in self._rows_since_reset(Event.POINTER)})

    @property
    def has_changes(self) -> bool:
        """Whether the user has any layer in force on the skill."""
        return any((self.edits, self.overlay, self.overlay_for_all, self.pointers, self.grant))

    @property
    def has_only_snapshots(self) -> bool:
        """Whether the ledger has never recorded anything but upstream's versions."""
        return all(entry.event is Event.UPSTREAM for entry in self.entries)

    @property
    def was_uninstalled(self) -> bool:
        return bool(self.entries) and self.entries[-1].what == UNINSTALLED

    def _in_force(self, event: Event) -> LedgerEntry | None:
        """Return the last row of this event, unless that row takes the layer out again."""
        return next((entry for entry in self._rows_since_reset(event)[-1:] if entry.id), None)

    def _rows_since_reset(self, event: Event) -> list[LedgerEntry]:
        entries: list[LedgerEntry] = []
        for entry in self.entries:
            if entry.event is Event.RESET:
                entries.clear()
            elif entry.event is event:
                entries.append(entry)
        return entries


def migrated(text: str, entries: Iterable[LedgerEntry]) -> str:
    """Return a ledger's text with the lowest format version that can hold these new rows."""
    if any(entry.event in (Event.FOR_ALL, Event.FILE, Event.GRANT) for entry in entries):
        return text.replace(f"{PREFIX}:ledger v1 ", f"{PREFIX}:ledger v2 ", 1)
    return text


def parse_heading(text: str, path: Path) -> Ledger:
    """Return the ledger's skill name and place, without reading its rows."""
    header = _HEADER.search(to_lf(text))
    if header is None:
        raise SkillOverlayError(_damaged_error("the line that names the skill is missing", path, 1))
    require_known_format(int(header[1]), _VERSION, path)
    return Ledger(unquote(header[2]), unquote(header[3]))


def parse_ledger(text: str, path: Path) -> Ledger:
    """Parse a ledger. Lines that are no rows, such as somebody's notes, are passed over."""
    heading, entries = parse_heading(text, path), []
    for number, line in enumerate(map(str.strip, to_lf(text).split("\n")), 1):
        if not line.startswith("|"):
            continue
        cells = list(_parse_table_row(line))
        if cells[:1] == [_COLUMNS[0]] or not line.strip("|-: "):
            continue
        if len(cells) != len(_COLUMNS) or cells[0] not in tuple(Event):
            raise SkillOverlayError(_damaged_error("this row is not a valid entry", path, number))
        entry = LedgerEntry(Event(cells[0]), *cells[1:])
        has_safe_paths = all(stays_inside(path) for path in (entry.file, entry.snapshot) if path)
        is_whole = entry.event is not Event.EDIT or (entry.id and entry.file)
        if not (is_whole and has_safe_paths and re.fullmatch(r"\w*", entry.id)):
            raise SkillOverlayError(_damaged_error("this row has a bad id or path", path, number))
        entries.append(entry)
    return Ledger(heading.name, heading.place, tuple(entries))


def _parse_table_row(row: str) -> Iterator[str]:
    position = 1
    while cell := _CELL.match(row, position):
        yield re.sub(r"\\.", lambda m: _UNESCAPES.get(m[0], m[0]), cell[1].strip(" "))
        position = cell.end()


def _table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _quoted(text: str) -> str:
    """Percent-encode a name or place for the ledger's header comment."""
    return quote(text, safe="/:@", errors="surrogateescape")


def _damaged_error(reason: str, path: Path, line: int) -> Diagnostic:
    hint = "Fix the line, or restore the file from git or a backup. Nothing was changed."
    return error(
        "store.damaged", f"the skill's history file is damaged: {reason}", path, line, hint
    )
