"""Replay one edit onto a new upstream text: find its place, then ask whether it may go in."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from hatch_skill_overlay.document.text import line_end, split_lines
from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.carry import place_hunks
from hatch_skill_overlay.edits.clashes import refusal
from hatch_skill_overlay.edits.commas import has_plain_commas, with_commas, without_commas
from hatch_skill_overlay.edits.context import Doubt, doubt_about
from hatch_skill_overlay.edits.diff import Hunk, lines_of
from hatch_skill_overlay.edits.hunks import hunks_of
from hatch_skill_overlay.edits.languages import Language, language_of
from hatch_skill_overlay.edits.likeliest import likeliest_place
from hatch_skill_overlay.edits.outcome import Clash, Outcome, Status
from hatch_skill_overlay.edits.text_lines import Splice, TextLines, spliced, splices_between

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
