"""A record's `_written.txt`: digests of what we wrote, each with the upstream behind it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hatch_skill_overlay.document.text import digest, text_digest

_FORGOTTEN = "-"
_STAMPS = "/stamp"
"""Stands in `_written.txt` where a file's name would. No file has this name."""
_LEDGERS = "/ledger"
"""Likewise, for each state in which we left a workspace's ledger."""
_PATCHES = "/patch"
"""Likewise, for an upstream that stood in for the text behind a link, before 0.3.0."""
_ANCHORS = "/anchor"
"""Likewise, for the upstream in which an anchor first matched."""
_ADDED = "/added"
"""Likewise, for each content that we gave a file of yours in the skill."""


def content_id(data: bytes) -> str:
    return digest(data)[:16]


@dataclass(frozen=True)
class Written:
    """The file's lines. Of two about one thing, the later holds."""

    saved: Sequence[str]
    added: list[str]
    """The record's own list, which it saves with its other changes."""
    edit_ids: Sequence[str]

    def upstream_behind(self, file: str, text: str) -> str | None:
        """The id of the upstream that we made this text from, if we did."""
        if not (self.saved or self.added):
            return None
        key, edits = _key(file, text), set(self.edit_ids)
        for line in reversed([*self.saved, *self.added]):
            fields = line.split()
            if len(fields) > 1 and fields[0] == key and edits.issuperset(fields[2:]):
                return None if fields[1] == _FORGOTTEN else fields[1]
        return None

    def keep(self, file: str, text: str, upstream: bytes) -> None:
        """Note that we made this text from this upstream, since only `SKILL.md` has a stamp.

        The line names the latest edit, and counts only once that is in the ledger. Otherwise a
        capture that was cut short would leave a change by hand unrecorded and unprotected.
        """
        if self.upstream_behind(file, text) != content_id(upstream):
            fields = [_key(file, text), content_id(upstream), *self.edit_ids[-1:]]
            self.added.append(" ".join(fields))

    def forget(self, file: str, text: str) -> None:
        """Stop counting this text as ours: upstream may ship the very same change."""
        if self.upstream_behind(file, text):
            self.added.append(f"{_key(file, text)} {_FORGOTTEN}")

    def keep_stamp(self, output: str, upstream: bytes) -> None:
        self.keep(_STAMPS, output, upstream)

    def knows_stamp(self, output: str) -> bool:
        """Whether we, or a teammate who shares this record, stamped a text with this digest."""
        return self.upstream_behind(_STAMPS, output) is not None

    def is_patch(self, file: str, linked: bytes, patched: bytes) -> bool:
        return self.upstream_behind(_PATCHES, f"{file} {content_id(linked + patched)}") is not None

    def keep_anchor(self, key: str, upstream: bytes | None) -> None:
        """Note the upstream in which an anchor first matched; `None` forgets it."""
        if upstream is None:
            self.forget(_ANCHORS, key)
        else:
            self.keep(_ANCHORS, key, upstream)

    def anchored_in(self, key: str) -> str | None:
        """The id of the upstream in which the anchor first matched."""
        return self.upstream_behind(_ANCHORS, key)

    def keep_added(self, name: str, data: bytes, is_there: bool = True) -> None:
        """Note that we put this file into the skill, or that it is ours no more."""
        if is_there:
            self.keep(_ADDED, _added_key(name, data), b"")
        else:
            self.forget(_ADDED, _added_key(name, data))

    def has_added(self, name: str, data: bytes) -> bool:
        return self.upstream_behind(_ADDED, _added_key(name, data)) is not None

    def keep_ledger(self, rows: str) -> None:
        """Note a state in which we leave a workspace's ledger."""
        for each in ("", rows):
            self.keep(_LEDGERS, each, b"")

    def is_foreign_ledger(self, rows: str) -> bool:
        """Whether states of the ledger were noted, and this is none of them."""
        return bool(self.upstream_behind(_LEDGERS, "")) and not self.upstream_behind(_LEDGERS, rows)


def _added_key(name: str, data: bytes) -> str:
    return f"{name}\n{data.decode('latin-1')}"


def _key(file: str, text: str) -> str:
    return text_digest(f"{file}\n{text}")
