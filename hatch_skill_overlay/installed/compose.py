"""Put your overlays on an installed `SKILL.md`, and take them off one that was changed by hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.installed.live import STAMP_KIND, LiveFile
from hatch_skill_overlay.installed.merge import line_origins
from hatch_skill_overlay.installed.overlays import other_scope
from hatch_skill_overlay.installed.pointer import with_pointer, without_pointer
from hatch_skill_overlay.installed.replay import replay
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import Record
from hatch_skill_overlay.overlay.layers import Layer, Line
from hatch_skill_overlay.overlay.parse import Overlay, parse_overlay
from hatch_skill_overlay.overlay.place import Merged, apply_overlays
from hatch_skill_overlay.skill import comments
from hatch_skill_overlay.skill.stamp import split_stamp
from hatch_skill_overlay.text import decode, split_lines, text_digest, to_lf


def bare(upstream: str) -> str:
    """Upstream without the stamp and the pointer of somebody else's `apply`."""
    return without_pointer(split_stamp(upstream, STAMP_KIND)[0])


def compose(
    base: str, overlay: Overlay | None, skill: InstalledSkill, pointers: Sequence[str]
) -> Merged:
    merged = apply_overlays(base, [overlay] if overlay else [])
    return with_pointer(merged, other_scope(skill), pointers)


def without_layers(live: LiveFile, skill: InstalledSkill, record: Record) -> tuple[str, str]:
    """A hand-edited file before and after that change, with edits and without overlays."""
    assert live.made_from is not None
    upstream = decode(live.made_from, live.path)
    if live.stamp is None:
        return replay(record, live.name, upstream)[0], live.text
    before = replay(record, live.name, bare(upstream))[0]
    guesses = _what_we_may_have_written(before, skill, record)
    latest = next(guesses)
    if text_digest(latest.text) != live.stamp.output:
        latest = next((g for g in guesses if text_digest(g.text) == live.stamp.output), latest)
    return before, _carry_over(live, list(latest.blame()), before)


def _what_we_may_have_written(base: str, skill: InstalledSkill, record: Record) -> Iterator[Merged]:
    """Newest first: the overlay may have changed since, and `apply` stopped at the hand edit."""
    entries = record.ledger.entries
    changes = (Event.OVERLAY, Event.POINTER)
    for size in (
        len(entries),
        *(i for i in reversed(range(len(entries))) if entries[i].event in changes),
    ):
        ledger = replace(record.ledger, entries=entries[:size])
        copy = ledger.overlay and record.content_of(ledger.overlay)
        overlay = parse_overlay(decode(copy), skill.scope, skill.file) if copy else None
        yield compose(base, overlay, skill, ledger.pointers)


def _carry_over(live: LiveFile, written: Sequence[Line], base: str) -> str:
    """Make in `base` the changes that lead from what we wrote to the live file."""
    lines = split_lines(live.text)
    origins = line_origins([_content(line.text) for line in written], list(map(_content, lines)))
    added: dict[int, list[int]] = defaultdict(list)
    previous = -1
    for index, origin in enumerate(origins):
        if origin is None:
            added[previous].append(index)
        else:
            previous = origin
    kept, base_lines = set(origins), split_lines(base)
    inserted = {0: [lines[index] for index in added[-1]]}
    dropped, number, in_block = set(), 0, False
    for index, line in enumerate(written):
        if line.layer is Layer.BASE:
            number = line.number or number
            if index not in kept:
                dropped.add(number)
        elif line.text.startswith(comments.PREFIX):
            in_block = ":begin " in line.text
        is_lost = line.layer is not Layer.BASE and index not in kept and line.text.strip()
        if is_lost or (in_block and added[index]):
            raise _in_overlay(live, added[index][0] + 2 if added[index] else index + 2)
        inserted.setdefault(number, []).extend(lines[each] for each in added[index])
    result = inserted[0]
    for number, text in enumerate(base_lines, 1):
        result += [*([] if number in dropped else [text]), *inserted.get(number, [])]
    ended = (line if line.endswith(("\n", "\r")) else f"{line}\n" for line in result[:-1])
    return "".join([*ended, *result[-1:]])


def _content(line: str) -> str:
    return to_lf(line).removesuffix("\n") + "\n"


def _in_overlay(live: LiveFile, line: int) -> SkillOverlayError:
    message = "this change by hand lies in text that an overlay or the pointer put there"
    hint = "Make it in the overlay and undo it here; 'apply --force' saves a copy, then undoes all."
    return SkillOverlayError(error("edit.in-overlay", message, live.path, line, hint))
