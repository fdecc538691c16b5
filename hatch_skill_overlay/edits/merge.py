"""Replay one edit onto a new upstream: place its hunks, then ask whether they may go in unasked.

The three texts are the `base` that was edited, `yours` (`local` in the public API), and `upstream`.
"""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from hatch_skill_overlay.document.text import line_end, split_lines
from hatch_skill_overlay.edits.align import Alignment, hunks_of
from hatch_skill_overlay.edits.carry import carry_hunk, carry_paragraph
from hatch_skill_overlay.edits.context import SectionChange, breaks_syntax, doubt_about
from hatch_skill_overlay.edits.diff import Hunk, kept, lines_of
from hatch_skill_overlay.edits.likeliest import describe_hunks, likeliest_place
from hatch_skill_overlay.edits.outcome import Clash, Outcome, Status
from hatch_skill_overlay.edits.text_lines import (
    Splice,
    TextLines,
    gist,
    language_of,
    spliced,
    splices_between,
    step_number,
)

_BYTE_ORDER_MARK = "\ufeff"


class _Placement(NamedTuple):
    """What must change in upstream, in order, or else the hunks that have no place."""

    splices: list[Splice]
    failed: list[Hunk]


def merge_edit(
    base: str,
    local: str,
    upstream: str,
    path: str | os.PathLike[str] | None = None,
    *,
    propose: bool = False,
) -> str | None:
    """Return `upstream` with the edit that turned `base` into `local`, or None if in doubt.

    With `propose`, the result is also returned where upstream has changed the edit's context, and
    somebody should read it first. The file's `path` tells its language, and is not read. Without
    a path the text is taken for Markdown, unless it starts as a script or as JSON does.
    """
    outcome = replay_edit(base, local, upstream, path)
    return outcome.proposal if propose and outcome.text is None else outcome.text


def replay_edit(
    base: str, local: str, upstream: str, path: str | os.PathLike[str] | None = None
) -> Outcome:
    """Merge as `merge_edit` does, and also return the proposal or the reasons for a refusal."""
    if upstream in (base, local):
        return Outcome(Status.APPLIED, local)
    alignment, yours, hunks = _compare(base, local, upstream, path)
    old, theirs = alignment.base, alignment.upstream
    if theirs.lines == old.lines:
        splices = splices_between(old.lines, yours.lines)
        return Outcome(Status.APPLIED, _spliced_text(upstream, theirs, splices))
    if theirs.lines == yours.lines:
        return Outcome(Status.APPLIED, upstream)
    splices, failed = _place_once(alignment, yours, hunks)
    if failed:
        return _refusal(alignment, yours, failed)
    if not splices:
        return Outcome(Status.APPLIED, upstream)

    result = theirs.spliced(splices)
    edit = SectionChange.around(old, yours, hunks[0].start, hunks[-1].stop)
    merge = SectionChange.around(theirs, result, splices[0].start, splices[-1].stop)
    if breaks_syntax(edit, merge):
        return _refusal(alignment, yours, hunks)
    text = _spliced_text(upstream, theirs, splices)
    if (doubt := doubt_about(edit, merge, alignment, hunks)) is None:
        return Outcome(Status.APPLIED, text)
    first, *others = describe_hunks(alignment, yours, hunks)
    first = replace(first, was_under=doubt.was_under, now_under=doubt.now_under)
    return Outcome(Status.CONFLICT, clashes=(first, *others), proposal=text)


def clashes_in(base: str, local: str, text: str, path: str) -> tuple[Clash, ...]:
    """Return each hunk of an edit with its likeliest place in a text, such as another file's."""
    return describe_hunks(*_compare(base, local, text, path))


def merge_at_likeliest_place(base: str, local: str, upstream: str, path: str) -> str | None:
    """Merge, and put your words at the likeliest place of each hunk that has no certain one.

    Return `None` if a hunk has no likely place either.
    """
    if (text := merge_edit(base, local, upstream, path, propose=True)) is not None:
        return text
    alignment, yours, hunks = _compare(base, local, upstream, path)
    guesses = {}
    for hunk in _place_once(alignment, yours, hunks).failed:
        if not (place := likeliest_place(alignment, yours, hunk)) or not place.splice:
            return None
        guesses[hunk] = place.splice
    splices, failed = _place_hunks(alignment, yours, hunks, guesses)
    return None if failed else _spliced_text(upstream, alignment.upstream, splices)


def _compare(
    base: str, local: str, upstream: str, path: str | os.PathLike[str] | None
) -> tuple[Alignment, TextLines, list[Hunk]]:
    """Return the base aligned with upstream, the edited lines, and the edit's hunks."""
    texts = [text.removeprefix(_BYTE_ORDER_MARK) for text in (base, local, upstream)]
    language = language_of(path, texts[-1])
    old, yours, theirs = (TextLines(lines_of(text), language) for text in texts)
    return Alignment(old, theirs), yours, hunks_of(old, yours)


def _refusal(alignment: Alignment, yours: TextLines, failed: list[Hunk]) -> Outcome:
    """Return a conflict if upstream has text at the place of any failed hunk, and else `STALE`."""
    clashes = describe_hunks(alignment, yours, failed)
    has_place = any(clash.theirs for clash in clashes)
    return Outcome(Status.CONFLICT if has_place else Status.STALE, clashes=clashes)


def _spliced_text(upstream: str, theirs: TextLines, splices: Sequence[Splice]) -> str:
    """Return the result with upstream's line ends and byte order mark, and with its last end."""
    text = upstream.removeprefix(_BYTE_ORDER_MARK)
    mark = upstream[: len(upstream) - len(text)]
    lacks_last_end = bool(text) and not text.endswith(("\n", "\r"))
    if "\r" not in text:
        lines = spliced(theirs.lines, splices)
        return mark + "\n".join(lines if lacks_last_end else [*lines, ""])
    end = line_end(text)
    with_ends = [Splice(start, stop, [line + end for line in new]) for start, stop, new in splices]
    text = "".join(spliced(split_lines(text + end if lacks_last_end else text), with_ends))
    return mark + (text.removesuffix("\n").removesuffix("\r") if lacks_last_end else text)


def _place_once(alignment: Alignment, yours: TextLines, hunks: list[Hunk]) -> _Placement:
    """Place the hunks. If they could be placed again in the result, their place was not certain."""
    placement = _place_hunks(alignment, yours, hunks, {})
    if placement.splices:
        again = Alignment(alignment.base, alignment.upstream.spliced(placement.splices))
        if _place_hunks(again, yours, hunks, {}).splices:
            return _Placement([], hunks)
    return placement


def _place_hunks(
    alignment: Alignment, yours: TextLines, hunks: list[Hunk], guesses: Mapping[Hunk, Splice]
) -> _Placement:
    """Work out each hunk's replacement in upstream. `guesses` gives those of some hunks."""
    base, upstream = alignment.base, alignment.upstream
    lists = list(_lists_that_both_changed(alignment, yours, hunks))
    steps = {index for your_steps, _ in lists for index in your_steps}
    found = {
        hunk: guesses.get(hunk) or carry_hunk(alignment, yours, hunk)
        for hunk in hunks
        if not (hunk.new_start in steps and _only_renumbers(base, yours, hunk))
    }
    _retry_by_paragraph(alignment, yours, found)
    placed = {hunk: splice for hunk, splice in found.items() if splice}
    made = {
        hunk for hunk, (start, stop, new) in placed.items() if upstream.lines[start:stop] == new
    }
    failed = (found.keys() - placed) | (_lost_moves(alignment, yours, placed) - made)
    # Where upstream has moved the lines as you did, they must not be removed from their new place.
    moved = {placed[hunk][:2] for hunk in made if placed[hunk].lines}
    for hunk, (start, stop, new) in list(placed.items()):
        if not new and (upstream.below(start - 1), upstream.above(stop) + 1) in moved:
            del placed[hunk]
    in_order = sorted(placed, key=lambda hunk: (placed[hunk][:2], hunk))
    for one, other in pairwise(in_order):
        if placed[one].stop > placed[other].start:
            failed |= {one, other}
    if failed:
        return _Placement([], sorted(failed))
    splices = [placed[hunk] for hunk in in_order if hunk not in made]
    if lists:
        splices = _with_renumbering(upstream, splices, [their_steps for _, their_steps in lists])
    return _Placement(splices, [])


def _lost_moves(alignment: Alignment, yours: TextLines, placed: Mapping[Hunk, Splice]) -> set[Hunk]:
    """Return the hunks that insert a line which you moved, and upstream moved or removed too."""
    base, upstream = alignment.base, alignment.upstream
    lost = set()
    for index in (index for hunk in placed for index in range(hunk.start, hunk.stop)):
        line, nearby = base.lines[index], (base.above(index), index, base.below(index))
        matches = [base.unique_match(each, upstream) for each in nearby]
        places = [place for place in matches if place is not None]
        was_moved = matches[1] is not None and places != sorted(places)
        if alignment.words(line) and (was_moved or line not in upstream.counts):
            lost.add(gist(line))
    return {
        hunk
        for hunk in placed
        if not base.filled(hunk.start, hunk.stop)
        and lost.intersection(yours.gists(range(hunk.new_start, hunk.new_stop)))
    }


def _retry_by_paragraph(
    alignment: Alignment, yours: TextLines, found: dict[Hunk, Splice | None]
) -> None:
    """Try each hunk that has no splice in `found` again, with the rest of its paragraph."""
    base, hunks = alignment.base, list(found)
    paragraph = range(0)
    for hunk in [hunk for hunk in hunks if found[hunk] is None]:
        index = hunk.start if hunk.start < hunk.stop else hunk.start - 1
        if index in paragraph or base.is_blank(index):
            continue
        paragraph = base.paragraph(index)
        first = bisect_left(hunks, paragraph.start, key=lambda each: each.start)
        last = bisect_left(hunks, paragraph.stop + 1, key=lambda each: each.stop)
        if hunk not in (inside := hunks[first:last]):
            continue
        start = inside[0].new_start - (inside[0].start - paragraph.start)
        stop = inside[-1].new_stop + (paragraph.stop - inside[-1].stop)
        if splice := carry_paragraph(alignment, paragraph, yours.lines[start:stop]):
            for other in inside:
                found.pop(other, None)
            found[hunk] = splice


def _lists_that_both_changed(
    alignment: Alignment, yours: TextLines, hunks: list[Hunk]
) -> Iterator[tuple[list[int], list[int]]]:
    """Yield your steps and upstream's, for each numbered list that must be numbered anew."""
    base, upstream = alignment.base, alignment.upstream
    seen: set[int] = set()
    for hunk in hunks:
        for index in range(hunk.new_start, hunk.new_stop):
            if index in seen or step_number(yours.lines[index]) is None:
                continue
            mine = yours.steps(index)
            seen.update(mine)
            old = base.steps(hunk.start) or base.steps(base.above(hunk.start))
            if len(mine) == len(old) or set(base.gists(old)).isdisjoint(yours.gists(mine)):
                continue
            place = alignment.first_place(old)
            theirs = [] if place is None else upstream.steps(place)
            first_numbers = {
                (step_number(line) or 0) - offset
                for lines in (base[old], yours[mine], upstream[theirs])
                for offset, line in enumerate(lines)
            }
            if theirs and len(first_numbers) == 1 and upstream.gists(theirs) != base.gists(old):
                yield mine, theirs


def _only_renumbers(base: TextLines, yours: TextLines, hunk: Hunk) -> bool:
    old, new = range(hunk.start, hunk.stop), range(hunk.new_start, hunk.new_stop)
    return base.gists(old) == yours.gists(new)


def _with_renumbering(
    upstream: TextLines, splices: list[Splice], lists: list[list[int]]
) -> list[Splice]:
    """Return splices that also make these lists of upstream's steps count up."""
    merged = upstream.spliced(splices)
    places = dict(kept(upstream.lines, merged.lines))
    lines = list(merged.lines)
    for theirs in lists:
        steps = merged.steps(next((places[index] for index in theirs if index in places), -1))
        for number, index in enumerate(steps, step_number(upstream.lines[theirs[0]]) or 0):
            lines[index] = re.sub(r"\d+", str(number), lines[index], count=1)
    return splices_between(upstream.lines, lines)
