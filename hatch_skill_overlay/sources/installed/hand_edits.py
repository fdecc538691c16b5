"""Take your overlays off an installed file that was changed by hand, to find that change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain

from hatch_skill_overlay.compose import Base, compose
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.formatters import is_gap
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, line_end, split_lines, text_digest, to_lf
from hatch_skill_overlay.edits import line_origins
from hatch_skill_overlay.edits.replay import replay
from hatch_skill_overlay.overlay.layers import Layer, Line
from hatch_skill_overlay.overlay.place import Merged
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.copies import kept_overlays
from hatch_skill_overlay.sources.installed.live_file import LiveFile
from hatch_skill_overlay.sources.installed.overlays import layers_of


def without_layers(live: LiveFile, skill: InstalledSkill, record: Record) -> tuple[str, str]:
    """A hand-edited file before and after that change, with edits and without overlays."""
    assert live.made_from is not None
    upstream = decode(live.made_from, live.path)
    if live.stamp is None:
        return replay(record.edits_of(live.name), upstream)[0], live.text
    guesses = _what_we_may_have_written(without_our_marks(upstream), skill, record)
    latest, output = next(guesses), live.stamp.output
    exact = (each for each in chain([latest], guesses) if text_digest(each[1].text) == output)
    before, written = next(exact, latest)
    return before, _carry_over(live, list(written.blame()), before)


def _what_we_may_have_written(
    upstream: str, skill: InstalledSkill, record: Record
) -> Iterator[tuple[str, Merged]]:
    """The file without and with overlays, newest first: the ledger may be ahead of the file."""
    entries = record.ledger.entries
    changes = (
        Event.EDIT,
        Event.REVERT,
        Event.OVERLAY,
        Event.FOR_ALL,
        Event.FILE,
        Event.GRANT,
        Event.POINTER,
        Event.RESET,
    )
    earlier = [index for index, entry in enumerate(entries) if entry.event in changes]
    for size in (len(entries), *reversed(earlier)):
        ledger = replace(record.ledger, entries=entries[:size])
        then = replace(record, ledger=ledger)
        overlays = list(kept_overlays(skill, then))
        # The hook may have come or gone since.
        for each in (skill, replace(skill, is_hooked=not skill.is_hooked)):
            layers = layers_of(each, upstream, then.edits_of(SKILL_FILE), overlays, then)
            composed = compose(Base(upstream), layers)
            yield composed.edited, composed.merged


def _carry_over(live: LiveFile, written: Sequence[Line], base: str) -> str:
    """Make in `base` the changes that lead from what we wrote to the live file."""
    lines = split_lines(live.text)
    origins = line_origins([_content(line.text) for line in written], list(map(_content, lines)))
    kept = [i for i, origin in enumerate(origins) if origin is not None or not is_gap(lines, i)]
    lines, origins = [lines[i] for i in kept], [origins[i] for i in kept]
    _require_overlays_whole(live, written, origins)
    # What stands for each line of the base. Number 0 is the place above its first line.
    result = [[], *([line] for line in split_lines(base))]
    numbers = list(accumulate((_base_number(line) for line in written), max))
    for index in set(range(len(written))).difference(origins):
        result[_base_number(written[index])] = []
    for index, above in _additions(origins):
        result[0 if above is None else numbers[above]].append(lines[index])
    new = list(chain.from_iterable(result))
    end = line_end(base)
    ended = (line if line.endswith(("\n", "\r")) else line + end for line in new[:-1])
    return "".join([*ended, *new[-1:]])


def _base_number(line: Line) -> int:
    return (line.number or 0) if line.layer is Layer.BASE else 0


def _additions(origins: Sequence[int | None]) -> Iterator[tuple[int, int | None]]:
    """The index of each new line, with that of the written line which it follows."""
    above = None
    for index, origin in enumerate(origins):
        if origin is None:
            yield index, above
        else:
            above = origin


def _require_overlays_whole(
    live: LiveFile, written: Sequence[Line], origins: Sequence[int | None]
) -> None:
    first_added = {above: index for index, above in reversed(list(_additions(origins)))}
    kept, in_block = set(origins), False
    for index, line in enumerate(written):
        is_layer = line.layer is not Layer.BASE
        if is_layer and line.text.startswith(comments.PREFIX):
            in_block = ":begin " in line.text
        is_lost = is_layer and index not in kept and line.text.strip()
        if is_lost or (in_block and index in first_added):
            # Lines count from 1, and the stamp is one more.
            raise _in_overlay_error(live, first_added.get(index, index) + 2)


def _content(line: str) -> str:
    return to_lf(line).removesuffix("\n") + "\n"


def _in_overlay_error(live: LiveFile, line: int) -> SkillOverlayError:
    message = "this change by hand lies in text that an overlay or the pointer put there"
    hint = "Make it in the overlay and undo it here; 'apply --force' saves a copy, then undoes all."
    return SkillOverlayError(error("edit.in-overlay", message, live.path, line, hint))
