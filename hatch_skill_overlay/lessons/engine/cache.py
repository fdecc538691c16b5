"""Keep what is slow to work out, under the digest of what it was worked out from.

SQLite makes each write atomic and lets runs share the file. Nothing here can fail a match: a
damaged cache is started afresh, and one that cannot be written is done without.
"""

from __future__ import annotations

import hashlib
import sqlite3
import zlib
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

FILE_NAME = "match-3.sqlite"
"""The number goes up whenever passages, words or vectors are made or stored in another way."""

_LARGEST = 500_000_000
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def key_of(*parts: str) -> bytes:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).digest()[:16]


@dataclass(frozen=True)
class Cache:
    folder: Path | None

    def read(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        if self.folder is None:
            return found
        path = self.folder / FILE_NAME
        query = "SELECT CAST(value AS BLOB), checksum FROM items WHERE key = ?"
        with suppress(OSError, sqlite3.Error):
            if path.is_file():
                with closing(sqlite3.connect(path, timeout=2)) as database:
                    database.execute("BEGIN")
                    for key in keys:
                        value, checksum = database.execute(query, (key,)).fetchone() or (b"", None)
                        if zlib.crc32(key + (value or b"")) == checksum:
                            found[key] = value
        return found

    def write(self, items: Mapping[bytes, bytes]) -> None:
        if self.folder is None or not items:
            return
        path = self.folder / FILE_NAME
        with suppress(OSError, sqlite3.Error):
            # It holds the text of personal overlays.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if path.is_symlink() or (path.exists() and path.stat().st_size > _LARGEST):
                path.unlink()
            try:
                _insert(path, items)
            except sqlite3.Error as problem:
                if problem.sqlite_errorcode & 0xFF in _DAMAGED:
                    path.unlink()
                    _insert(path, items)


def _insert(path: Path, items: Mapping[bytes, bytes]) -> None:
    rows = [(key, value, zlib.crc32(key + value)) for key, value in items.items()]
    with closing(sqlite3.connect(path, timeout=2)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS items (key BLOB PRIMARY KEY, value, checksum)")
        database.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", rows)
