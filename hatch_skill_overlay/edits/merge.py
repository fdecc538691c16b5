"""Replay one edit onto a new upstream text: all of its hunks, or none."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from hatch_skill_overlay.document.text import line_end, split_lines
from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.clashes import refusal
from hatch_skill_overlay.edits.commas import has_plain_commas, with_commas, without_commas
from hatch_skill_overlay.edits.diff import Hunk, lines_of
from hatch_skill_overlay.edits.hunks import hunks_of
from hatch_skill_overlay.edits.insert import carry_addition
from hatch_skill_overlay.edits.languages import Language, language_of
from hatch_skill_overlay.edits.meaning.judge import misplaced_hunks
from hatch_skill_overlay.edits.numbering import find_recounts, recounted, without_renumbering
from hatch_skill_overlay.edits.outcome import Outcome, Status
from hatch_skill_overlay.edits.replacement import carry_change, carry_paragraph
from hatch_skill_overlay.edits.text_lines import Splice, TextLines, spliced, splices_between

_BYTE_ORDER_MARK = "\ufeff"


def merge_edit(
    base: str, local: str, upstream: str, path: str | os.PathLike[str] | None = None
) -> str | None:
    """`upstream` with the edit that turned `base` into `local`, or None if that is not safe.

    The file's `path` tells its language, and is not read. Without one the text is taken for
    Markdown, unless it starts as a script or as JSON does.
    """
    return replay_edit(base, local, upstream, path).text


def replay_edit(
    base: str, local: str, upstream: str, path: str | os.PathLike[str] | None = None
) -> Outcome:
    """As `merge_edit`, and with the reasons for a refusal."""
    if upstream in (base, local):
        return Outcome(Status.APPLIED, local)
    language = language_of(path, upstream.removeprefix(_BYTE_ORDER_MARK))
    old, yours, theirs = (
        TextLines(lines_of(text.removeprefix(_BYTE_ORDER_MARK)), language)
        for text in (base, local, upstream)
    )
    hunks = hunks_of(old, yours)
    if theirs.lines == yours.lines or not hunks:
        return Outcome(Status.APPLIED, upstream)
    if theirs.lines == old.lines:
        splices = splices_between(old.lines, yours.lines)
        return Outcome(Status.APPLIED, _result_text(upstream, theirs, splices))
    alignment = Alignment(old, theirs)
    is_json = language is Language.JSON and all(map(has_plain_commas, (old, yours, theirs)))
    splices, failed = (_merge_json if is_json else _merge)(alignment, yours, hunks)
    if failed:
        return refusal(alignment, yours, failed)
    return Outcome(Status.APPLIED, _result_text(upstream, theirs, splices))


def _merge(
    alignment: Alignment, local: TextLines, hunks: list[Hunk]
) -> tuple[list[Splice], list[Hunk]]:
    """What must change in upstream, in order, and the hunks that have no certain place."""
    splices, failed = _carry(alignment, local, hunks)
    if failed and (other := _carry(alignment, local, hunks, prefers_below=True))[0]:
        splices, failed = other
    if splices:
        # If the edit could be made again in the result, its place was not certain.
        again = Alignment(alignment.old, alignment.new.spliced(splices))
        if _carry(again, local, hunks, is_trial=True)[0]:
            return [], hunks
    return splices, failed


def _merge_json(
    alignment: Alignment, local: TextLines, hunks: list[Hunk]
) -> tuple[list[Splice], list[Hunk]]:
    """As `_merge`, with the commas taken off first and put back afterwards."""
    base, yours, theirs = map(without_commas, (alignment.old, local, alignment.new))
    splices, failed = _merge(Alignment(base, theirs), yours, hunks_of(base, yours))
    if failed:
        return [], hunks
    return splices_between(alignment.new.lines, with_commas(spliced(theirs.lines, splices))), []


def _carry(
    alignment: Alignment,
    local: TextLines,
    hunks: list[Hunk],
    *,
    prefers_below: bool = False,
    is_trial: bool = False,
) -> tuple[list[Splice], list[Hunk]]:
    """Place each hunk, and have the result judged. A trial that changes nothing needs no judge."""
    base, upstream = alignment.old, alignment.new
    recounts = find_recounts(alignment, local, hunks)
    hunks = without_renumbering(base, local, hunks, recounts)
    found = {
        hunk: carry_change(alignment, local, hunk)
        if base.filled(hunk.start, hunk.stop)
        else carry_addition(alignment, local, hunk, prefers_below)
        for hunk in hunks
    }
    _retry_by_paragraph(alignment, local, found)
    failed = [hunk for hunk, splice in found.items() if splice is None]
    placed = sorted(
        ((splice, hunk) for hunk, splice in found.items() if splice),
        key=lambda pair: (pair[0].start, pair[0].stop, pair[1]),
    )
    placed = _without_finished_moves(upstream, placed)
    for (one, hunk), (other, other_hunk) in pairwise(placed):
        if one.stop > other.start:
            failed += [hunk, other_hunk]
    if failed:
        return [], sorted(set(failed))
    splices = [splice for splice, _ in placed if not _is_already_made(upstream, splice)]
    if (splices or not is_trial) and (failed := misplaced_hunks(alignment, local, placed)):
        return [], sorted(failed)
    if not recounts:
        return splices, []
    counted = recounted(upstream, splices, recounts)
    return ([], hunks) if counted is None else (counted, [])


def _is_already_made(upstream: TextLines, splice: Splice) -> bool:
    return upstream.lines[splice.start : splice.stop] == splice.lines


def _without_finished_moves(
    upstream: TextLines, placed: list[tuple[Splice, Hunk]]
) -> list[tuple[Splice, Hunk]]:
    """The splices, less those that remove moved lines which upstream has in their new place."""
    made = {
        (splice.start, splice.stop)
        for splice, _ in placed
        if splice.lines and _is_already_made(upstream, splice)
    }
    return [
        (splice, hunk)
        for splice, hunk in placed
        if splice.lines
        or (upstream.below(splice.start - 1), upstream.above(splice.stop) + 1) not in made
    ]


def _retry_by_paragraph(
    alignment: Alignment, local: TextLines, found: dict[Hunk, Splice | None]
) -> None:
    """Give the hunks that failed line by line a second chance, with the rest of their paragraph."""
    base, hunks = alignment.old, list(found)
    paragraph = range(0)
    for hunk in [hunk for hunk in hunks if found[hunk] is None]:
        index = hunk.start if hunk.start < hunk.stop else hunk.start - 1
        if index in paragraph or base.is_blank(index):
            continue
        paragraph = base.paragraph(index)
        first = bisect_left(hunks, paragraph.start, key=lambda hunk: hunk.stop)
        last = bisect_left(hunks, paragraph.stop + 1, key=lambda hunk: hunk.start)
        inside = [
            h for h in hunks[first:last] if paragraph.start <= h.start and h.stop <= paragraph.stop
        ]
        if hunk not in inside:
            continue
        start = inside[0].new_start - (inside[0].start - paragraph.start)
        stop = inside[-1].new_stop + (paragraph.stop - inside[-1].stop)
        if splice := carry_paragraph(alignment, paragraph, local.lines[start:stop]):
            for other in inside:
                found.pop(other, None)
            found[hunk] = splice


def _result_text(upstream: str, page: TextLines, splices: Sequence[Splice]) -> str:
    """The result, with upstream's line ends, byte order mark and way of ending."""
    text = upstream.removeprefix(_BYTE_ORDER_MARK)
    mark = upstream[: len(upstream) - len(text)]
    is_open = bool(text) and not text.endswith(("\n", "\r"))
    if "\r" not in text:
        lines = spliced(page.lines, splices)
        return mark + "\n".join(lines if is_open else [*lines, ""])
    usual = line_end(text)
    raw = split_lines(text + usual if is_open else text)
    ended = []
    for start, stop, new in splices:
        ends = [raw[index][len(page.lines[index]) :] for index in range(start, stop)]
        ends += [usual] * (len(new) - len(ends))
        ended.append(
            Splice(start, stop, [line + end for line, end in zip(new, ends, strict=False)])
        )
    text = "".join(spliced(raw, ended))
    return mark + (text.removesuffix("\n").removesuffix("\r") if is_open else text)
