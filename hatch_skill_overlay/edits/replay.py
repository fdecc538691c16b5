"""Replay a file's edits on its upstream. Each is judged alone, so one failure blocks no other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hatch_skill_overlay.document.text import split_lines, to_lf
from hatch_skill_overlay.edits.diff import line_origins
from hatch_skill_overlay.edits.merge import replay_edit
from hatch_skill_overlay.edits.outcome import Clash, Outcome, Status


@dataclass(frozen=True)
class Edit:
    """A recorded change to one file of a skill."""

    id: str
    file: str
    why: str
    texts: tuple[str, str] | None
    """The file before and after; `None` if the store has lost them."""
    upstream: str | None = None
    """Upstream's file at the time."""


@dataclass(frozen=True)
class EditResult:
    """What became of one recorded edit when it was replayed on the upstream file."""

    edit: Edit
    status: Status
    clashes: tuple[Clash, ...] = ()
    text: str | None = None
    """The file with this edit and those before it; `None` unless it was applied."""
    proposal: tuple[str, str] | None = None
    """The file with all edits that apply, before and after this one is accepted."""

    @property
    def place(self) -> Clash | None:
        """The first clash for which a likely line in upstream was found."""
        return next((clash for clash in self.clashes if clash.line), None)


def replay(edits: Sequence[Edit], upstream: str | None) -> tuple[str, list[EditResult]]:
    """Return the file with the edits that apply, and each edit's result.

    `upstream` is `None` if the skill no longer has the file.
    """
    text, results = upstream or "", []
    for edit in edits:
        if edit.texts is None or upstream is None:
            results.append(EditResult(edit, Status.STALE))
            continue
        outcome = replay_edit(*edit.texts, text, edit.file)
        if outcome.proposal is not None and to_lf(edit.upstream or "") == to_lf(upstream):
            # Its context has changed only because you reverted another edit.
            outcome = Outcome(Status.APPLIED, outcome.proposal)
        results.append(EditResult(edit, outcome.status, outcome.clashes, outcome.text))
        text = text if outcome.text is None else outcome.text
    return text, results


def line_owners(upstream: str, results: Sequence[EditResult]) -> list[int | Edit]:
    """Return each merged line's number in upstream, or else the edit that wrote the line."""
    lines = split_lines(to_lf(upstream))
    owners: list[int | Edit] = list(range(1, len(lines) + 1))
    for result in results:
        if result.text is not None:
            new_lines = split_lines(to_lf(result.text))
            origins = line_origins(lines, new_lines)
            owners = [result.edit if old is None else owners[old] for old in origins]
            lines = new_lines
    return owners
