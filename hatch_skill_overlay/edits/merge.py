"""Replay one edit onto a new upstream text: find its place, then ask whether it may go in."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from hatch_skill_overlay.document.text import line_end, split_lines
from hatch_skill_overlay.edits.align import ALIKE, Alignment
from hatch_skill_overlay.edits.carry import place_hunks
from hatch_skill_overlay.edits.context import Doubt, doubt_about
from hatch_skill_overlay.edits.diff import Hunk, diff, kept, likeness, lines_of, words_of
from hatch_skill_overlay.edits.likeliest import likeliest_place, refusal
from hatch_skill_overlay.edits.outcome import Clash, Outcome, Status
from hatch_skill_overlay.edits.text_lines import (
    Language,
    Splice,
    TextLines,
    gist,
    language_of,
    shape,
    spliced,
    splices_between,
)

_BYTE_ORDER_MARK = "\ufeff"


def merge_edit(
    base: str,
    local: str,
    upstream: str,
    path: str | os.PathLike[str] | None = None,
    *,
    propose: bool = False,
) -> str | None:
    """`upstream` with the edit that turned `base` into `local`, or None if that is not certain.

    With `propose`, it is also returned where upstream has changed the edit's context, and somebody
    should read it first. The file's `path` tells its language, and is not read. Without one the
    text is taken for Markdown, unless it starts as a script or as JSON does.
    """
    outcome = replay_edit(base, local, upstream, path)
    return outcome.proposal if propose and outcome.text is None else outcome.text


def replay_edit(
    base: str, local: str, upstream: str, path: str | os.PathLike[str] | None = None
) -> Outcome:
    """As `merge_edit`, and with the proposal or the reasons for a refusal."""
    if upstream in (base, local):
        return Outcome(Status.APPLIED, local)
    old, yours, theirs = _pages(base, local, upstream, path)
    hunks = hunks_of(old, yours)
    if theirs.lines == yours.lines or not hunks:
        return Outcome(Status.APPLIED, upstream)
    if theirs.lines == old.lines:
        splices = splices_between(old.lines, yours.lines)
        return Outcome(Status.APPLIED, _result_text(upstream, theirs, splices))
    alignment = Alignment(old, theirs)
    splices, failed = (_merge_json if _is_plain_json(old, yours, theirs) else _merge)(
        alignment, yours, hunks
    )
    if failed:
        return refusal(alignment, yours, failed)
    if not splices:
        return Outcome(Status.APPLIED, upstream)
    text, result = _result_text(upstream, theirs, splices), theirs.spliced(splices)
    before, after = _around(old, yours, hunks[0].start, hunks[-1].stop)
    now, merged = _around(theirs, result, splices[0].start, splices[-1].stop)
    if (flaws := result.unparsable(*merged)) and flaws > max(
        yours.unparsable(*after), theirs.unparsable(*now)
    ):
        return refusal(alignment, yours, hunks)
    doubt: Doubt | None = Doubt()  # In code and data, the context is the whole file.
    if theirs.language is Language.PROSE and not _has_swapped_neighbours(alignment, yours, hunks):
        doubt = doubt_about((old, yours, theirs, result), (before, after, now, merged))
    if doubt is None:
        return Outcome(Status.APPLIED, text)
    first, *others = refusal(alignment, yours, hunks).clashes
    return Outcome(Status.CONFLICT, None, (replace(first, **doubt._asdict()), *others), text)


def _has_swapped_neighbours(alignment: Alignment, local: TextLines, hunks: list[Hunk]) -> bool:
    """Whether the edit adds text between two lines that upstream has put in the other order."""
    base = alignment.old
    for hunk in (each for each in hunks if each.start == each.stop):
        below = base.below(hunk.stop - 1)
        top, bottom = alignment.place(base.above(hunk.start)), alignment.place(below)
        # The next section is no neighbour of what ends a section.
        is_apart = base.level(below) and not local.level(local.below(hunk.new_start - 1))
        if top is not None and bottom is not None and bottom < top and not is_apart:
            return True
    return False


def _around(page: TextLines, changed: TextLines, start: int, stop: int) -> list[tuple[int, int]]:
    """The whole sections in which the lines from `start` to `stop` were changed, in both texts."""
    start, stop = max(page.section(start - 1).start, 0), page.section(stop).stop
    return [(start, stop), (start, stop + len(changed) - len(page))]


def clashes_in(base: str, local: str, text: str, path: str) -> tuple[Clash, ...]:
    """Each hunk of an edit with its likeliest place in a text, such as another file's."""
    old, yours, theirs = _pages(base, local, text, path)
    return refusal(Alignment(old, theirs), yours, hunks_of(old, yours)).clashes


def insist_on_edit(base: str, local: str, upstream: str, path: str) -> str | None:
    """`upstream` with the user's words at the likeliest place of each hunk that a merge refuses.

    `None` if a hunk has no such place.
    """
    if (text := merge_edit(base, local, upstream, path, propose=True)) is not None:
        return text
    old, yours, theirs = pages = _pages(base, local, upstream, path)
    if is_json := _is_plain_json(*pages):
        old, yours, theirs = map(without_commas, pages)
    alignment, hunks = Alignment(old, theirs), hunks_of(old, yours)
    given: dict[Hunk, Splice] = {}
    failed = _merge(alignment, yours, hunks)[1]
    for hunk in {*failed, *place_hunks(alignment, yours, hunks).failed}:
        if not (place := likeliest_place(alignment, yours, hunk)) or not place.splice:
            return None
        given[hunk] = place.splice
    if (splices := place_hunks(alignment, yours, hunks, given=given).splices()) is None:
        return None
    if is_json:
        splices = splices_between(pages[2].lines, with_commas(spliced(theirs.lines, splices)))
    return _result_text(upstream, pages[2], splices)


def _pages(
    base: str, local: str, upstream: str, path: str | os.PathLike[str] | None
) -> list[TextLines]:
    texts = [text.removeprefix(_BYTE_ORDER_MARK) for text in (base, local, upstream)]
    language = language_of(path, texts[-1])
    return [TextLines(lines_of(text), language) for text in texts]


def _is_plain_json(*pages: TextLines) -> bool:
    return all(page.language is Language.JSON and has_plain_commas(page) for page in pages)


def _merge(
    alignment: Alignment, local: TextLines, hunks: list[Hunk]
) -> tuple[list[Splice], list[Hunk]]:
    """What must change in upstream, in order, and the hunks that have no certain place."""
    splices, failed = _placed(alignment, local, hunks)
    if splices:
        # If the edit could be made again in the result, its place was not certain.
        again = Alignment(alignment.old, alignment.new.spliced(splices))
        if _placed(again, local, hunks)[0]:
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


def _placed(
    alignment: Alignment, local: TextLines, hunks: list[Hunk]
) -> tuple[list[Splice], list[Hunk]]:
    placement = place_hunks(alignment, local, hunks)
    splices = placement.splices()
    return ([], placement.failed or hunks) if splices is None else (splices, [])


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


# PART: Merge JSON without the commas that end its lines: both sides add one when they append.


def without_commas(page: TextLines) -> TextLines:
    return TextLines([line.removesuffix(",") for line in page.lines], page.language)


def with_commas(lines: Sequence[str]) -> list[str]:
    """The lines, with a comma after each value that another follows."""
    result = list(lines)
    for index, following in pairwise(i for i, line in enumerate(lines) if line.strip()):
        if not (lines[index].endswith(("{", "[", ":")) or lines[following].lstrip()[0] in "}]"):
            result[index] += ","
    return result


def has_plain_commas(page: TextLines) -> bool:
    return with_commas(without_commas(page).lines) == page.lines


# PART: Cut an edit into the smallest changes that each mean something alone.

_LOOKAHEAD = 8
_LONGEST_SLIDE = 50


def hunks_of(base: TextLines, local: TextLines) -> list[Hunk]:
    hunks = [part for hunk in _joined_hunks(base, local) for part in _split(base, local, hunk)]
    for position, hunk in enumerate(hunks):
        floor = hunks[position - 1].stop if position else 0
        ceiling = hunks[position + 1].start if position + 1 < len(hunks) else len(base)
        hunks[position] = _shifted_to_whole_blocks(base, local, hunk, floor, ceiling)
    return hunks


def _joined_hunks(base: TextLines, local: TextLines) -> list[Hunk]:
    """The diff's hunks, joined where only blank lines part them: that is one rewritten passage."""
    hunks: list[Hunk] = []
    for hunk in diff(base.lines, local.lines):
        if hunks and base.below(hunks[-1].stop - 1) >= hunk.start:
            hunks[-1] = hunks[-1]._replace(stop=hunk.stop, new_stop=hunk.new_stop)
        else:
            hunks.append(hunk)
    return hunks


def _split(base: TextLines, local: TextLines, hunk: Hunk) -> Iterator[Hunk]:
    """Give each reworded line a hunk of its own."""
    start, new_start = hunk.start, hunk.new_start
    for i, j in [*_reworded_pairs(base, local, hunk), (hunk.stop, hunk.new_stop)]:
        stop, new_stop = i, j
        while start < stop and new_start < new_stop and base.lines[start] == local.lines[new_start]:
            start, new_start = start + 1, new_start + 1
        while (
            start < stop
            and new_start < new_stop
            and base.lines[stop - 1] == local.lines[new_stop - 1]
        ):
            stop, new_stop = stop - 1, new_stop - 1
        if start < stop or new_start < new_stop:
            yield Hunk(start, stop, new_start, new_stop)
        if i < hunk.stop and base.lines[i] != local.lines[j]:
            yield Hunk(i, i + 1, j, j + 1)
        start, new_start = i + 1, j + 1


def _reworded_pairs(base: TextLines, local: TextLines, hunk: Hunk) -> Iterator[tuple[int, int]]:
    old, new = base.filled(hunk.start, hunk.stop), local.filled(hunk.new_start, hunk.new_stop)
    start = new_start = 0
    for i, j in [*kept(base.gists(old), local.gists(new)), (len(old), len(new))]:
        for index in old[start:i]:
            ahead = range(new_start, min(j, new_start + _LOOKAHEAD))
            scores = {k: _likeness(base.lines[index], local.lines[new[k]]) for k in ahead}
            best = max(scores, key=scores.__getitem__, default=None)
            if best is not None and scores[best] >= ALIKE:
                yield index, new[best]
                new_start = best + 1
        if i < len(old):
            yield old[i], new[j]
        start, new_start = i + 1, j + 1


def _likeness(line: str, other: str) -> float:
    if shape(line) != shape(other):
        return 0
    return likeness(frozenset(words_of(gist(line))), frozenset(words_of(gist(other))))


def _shifted_to_whole_blocks(
    base: TextLines, local: TextLines, hunk: Hunk, floor: int, ceiling: int
) -> Hunk:
    """The hunk, shifted so that it adds or removes whole blocks.

    A run that ends as its neighbour does can be read in several ways.
    """
    if hunk.start == hunk.stop:
        page, start, stop = local, hunk.new_start, hunk.new_stop
    elif hunk.new_start == hunk.new_stop:
        page, start, stop = base, hunk.start, hunk.stop
    else:
        return hunk
    up = down = 0
    while up < min(hunk.start - floor, _LONGEST_SLIDE):
        if page.lines[start - up - 1] != page.lines[stop - up - 1]:
            break
        up += 1
    while down < min(ceiling - hunk.stop, _LONGEST_SLIDE):
        if page.lines[start + down] != page.lines[stop + down]:
            break
        down += 1

    def wholeness(shift: int) -> tuple[bool, bool, int]:
        first = page.below(start + shift - 1)
        return shape(page.line(first)) == "#", page.is_blank(first - 1), shift

    shift = max(range(-up, down + 1), key=wholeness)
    return Hunk(*(index + shift for index in hunk))
