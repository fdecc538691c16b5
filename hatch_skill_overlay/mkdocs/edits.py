"""Where each edit stands in a file, and what it took away there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape

from hatch_skill_overlay.document.text import split_lines, to_lf
from hatch_skill_overlay.edits import line_origins
from hatch_skill_overlay.edits.replay import Edit, EditResult


@dataclass(frozen=True)
class EditedStretch:
    """One stretch that an edit changed. Lines are counted from 1, in the file with all edits."""

    entry: Edit
    added: frozenset[int]
    removed: str
    last: int
    """Its last line; for a deletion, the line above."""


def changes_in(upstream: str, results: Iterable[EditResult]) -> tuple[EditedStretch, ...]:
    lines, changes = split_lines(to_lf(upstream)), list[EditedStretch]()
    for result in results:
        if result.text is not None:
            new_lines = split_lines(to_lf(result.text))
            origins = enumerate(line_origins(lines, new_lines), 1)
            kept = {old + 1: new for new, old in origins if old is not None}
            changes = [_moved(change, kept) for change in changes]
            changes += _stretches(result.edit, lines, new_lines, kept)
            lines = new_lines
    return tuple(sorted(changes, key=lambda change: change.last))


def edit_note(change: EditedStretch, anchor: str) -> str:
    """The label of a change, with the text that it replaced."""
    entry, removed = change.entry, change.removed.strip("\n")
    verb = "replaced" if change.added else "deleted"
    was = f' <span class="so-muted">· {verb}:</span><del>{escape(removed)}</del>' if removed else ""
    return (
        f'<div class="so-note so-edit" id="{anchor}" role="note" aria-label="Edit {entry.id}"'
        f' tabindex="-1"><span class="so-badge so-edit">Edit {entry.id}</span> '
        f"{escape(entry.why)}{was}</div>\n"
    )


def _moved(change: EditedStretch, kept: dict[int, int]) -> EditedStretch:
    added = frozenset(kept[number] for number in change.added if number in kept)
    if change.last in kept:
        return replace(change, added=added, last=kept[change.last])
    # A later edit rewrote that line, so both labels stand below what it wrote.
    below = min((new for old, new in kept.items() if old > change.last), default=None)
    last = below - 1 if below else max(kept.values(), default=0) + 1
    return replace(change, added=added, last=last)


def _stretches(
    entry: Edit, old_lines: Sequence[str], new_lines: Sequence[str], kept: dict[int, int]
) -> Iterator[EditedStretch]:
    old_above = new_above = 0
    for old, new in [*kept.items(), (len(old_lines) + 1, len(new_lines) + 1)]:
        added = [number for number in range(new_above + 1, new) if new_lines[number - 1].strip()]
        removed = "".join(old_lines[old_above : old - 1])
        if added or removed.strip():
            yield EditedStretch(entry, frozenset(added), removed, added[-1] if added else new_above)
        old_above, new_above = old, new
