"""Replay a file's edits on its upstream. Each is judged alone, so one failure blocks no other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hatch_skill_overlay.document.text import split_lines, to_lf
from hatch_skill_overlay.edits import Clash, Status, line_origins, replay_edit
from hatch_skill_overlay.records.ledger import LedgerEntry
from hatch_skill_overlay.records.store import Record


@dataclass(frozen=True)
class EditResult:
    entry: LedgerEntry
    status: Status
    clashes: tuple[Clash, ...] = ()
    text: str | None = None
    """The file with this edit and those before it; `None` unless it was applied."""


def replay(record: Record, file: str, upstream: str | None) -> tuple[str, list[EditResult]]:
    """`upstream` is `None` for a file that is gone."""
    text, results = upstream or "", []
    for entry in record.ledger.edits:
        if entry.file != file:
            continue
        texts = record.texts_of(entry)
        if texts is None or upstream is None:
            results.append(EditResult(entry, Status.STALE))
            continue
        outcome = replay_edit(*texts, text)
        results.append(EditResult(entry, outcome.status, outcome.clashes, outcome.text))
        text = text if outcome.text is None else outcome.text
    return text, results


def line_owners(upstream: str, results: Sequence[EditResult]) -> list[int | LedgerEntry]:
    """For each line of the result, its number in upstream, or the edit that wrote it."""
    lines = split_lines(to_lf(upstream))
    owners: list[int | LedgerEntry] = list(range(1, len(lines) + 1))
    for result in results:
        if result.text is not None:
            new_lines = split_lines(to_lf(result.text))
            origins = line_origins(lines, new_lines)
            owners = [result.entry if old is None else owners[old] for old in origins]
            lines = new_lines
    return owners
