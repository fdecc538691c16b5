"""Find the hunks of a merge that would not mean in the result what they meant to the user."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import dedent
from typing import NamedTuple

from hatch_skill_overlay.edits.align import Alignment
from hatch_skill_overlay.edits.diff import Hunk
from hatch_skill_overlay.edits.languages import Language
from hatch_skill_overlay.edits.meaning import tables
from hatch_skill_overlay.edits.meaning.order import keeps_order
from hatch_skill_overlay.edits.meaning.parents import Spot, have_same_parents
from hatch_skill_overlay.edits.meaning.readings import adds_up, keeps_its_names, read
from hatch_skill_overlay.edits.meaning.tree import Block, ParentTree
from hatch_skill_overlay.edits.text_lines import Splice, TextLines, gist


@dataclass(frozen=True)
class _Passage:
    """The lines of one text that a hunk is about. There may be none."""

    tree: ParentTree
    start: int
    stop: int

    @property
    def lines(self) -> list[Spot]:
        return [Spot(self.tree, index) for index in self.tree.page.filled(self.start, self.stop)]

    @property
    def above(self) -> Spot:
        return Spot(self.tree, self.tree.page.above(self.start))

    @property
    def below(self) -> Spot:
        return Spot(self.tree, self.tree.page.below(self.stop - 1))

    @property
    def first(self) -> Spot:
        return next(iter(self.lines), Spot(self.tree, self.start))

    @property
    def block(self) -> Block | None:
        own = self.tree.block(self.first.at)
        return own if own or self.lines else self.tree.block(self.start - 1)


class _Carried(NamedTuple):
    """One hunk in each of the four texts."""

    base: _Passage
    local: _Passage
    upstream: _Passage
    result: _Passage


def misplaced_hunks(
    alignment: Alignment, local: TextLines, placed: Sequence[tuple[Splice, Hunk]]
) -> list[Hunk]:
    """The hunks that would lose their meaning if upstream got these splices."""
    if all(_is_in_untouched_section(alignment, *each) for each in placed):
        return []
    result = alignment.new.spliced([splice for splice, _ in placed])
    trees = [ParentTree(page) for page in (alignment.old, local, alignment.new, result)]
    verdicts: dict[tuple[Block | None, ...], bool | None] = {}
    misplaced, shift = [], 0
    for splice, hunk in placed:
        start = splice.start + shift
        shift += len(splice.lines) - (splice.stop - splice.start)
        carried = _Carried(
            _Passage(trees[0], hunk.start, hunk.stop),
            _Passage(trees[1], hunk.new_start, hunk.new_stop),
            _Passage(trees[2], splice.start, splice.stop),
            _Passage(trees[3], start, start + len(splice.lines)),
        )
        if (blocks := tuple(each.block for each in carried)) not in verdicts:
            verdicts[blocks] = _still_parses(carried)
        is_made = alignment.new.lines[splice.start : splice.stop] == splice.lines
        fits = is_made or _fits(carried, alignment, verdicts[blocks])
        if not (fits and _stays_under_its_parents(carried)):
            misplaced.append(hunk)
    return misplaced


def _is_in_untouched_section(alignment: Alignment, splice: Splice, hunk: Hunk) -> bool:
    """Whether upstream has the hunk's section as it was, below the same heading. Most are so."""
    base, upstream = alignment.old, alignment.new
    old, new = base.section(hunk.start - 1), upstream.section(splice.start - 1)
    return (
        base.has_once(old.start, upstream)
        and hunk.stop <= old.stop
        and base.lines[old.start : old.stop + 1] == upstream.lines[new.start : new.stop + 1]
        and have_same_parents(
            Spot(ParentTree(base), old.start), Spot(ParentTree(upstream), new.start)
        )
    )


def _fits(carried: _Carried, alignment: Alignment, still_parses: bool | None) -> bool:
    base, local, upstream = carried.base, carried.local, carried.upstream
    is_addition = bool(local.lines) and not base.lines
    return (
        (_is_safe_unparsed(carried, alignment) if still_parses is None else still_parses)
        and _leaves_its_neighbours_alone(carried, alignment)
        and _stays_in_its_columns(carried)
        and (not is_addition or _keeps_its_subject(carried, alignment))
        and (not is_addition or keeps_order(alignment, base.start, upstream.start, local.first))
    )


def _stays_under_its_parents(carried: _Carried) -> bool:
    one, other = carried.local.lines, carried.result.lines
    if not one:
        one, other = carried.base.lines, carried.upstream.lines
    return not (one and other) or all(have_same_parents(one[i], other[i]) for i in (0, -1))


def _leaves_its_neighbours_alone(carried: _Carried, alignment: Alignment) -> bool:
    """Whether the lines around it have upstream's parents, or those that the user gave them."""
    result = carried.result
    sides = ([each.above for each in carried], [each.below for each in carried])

    def is_same_line(old: Spot, mine: Spot, theirs: Spot) -> bool:
        return gist(mine.text) == gist(theirs.text) or alignment.place(old.at) == theirs.at

    if result.start == 0 and result.below.text.startswith("#!") and result.lines:
        return False
    return all(
        now.text != theirs.text  # Another hunk answers for that line.
        or have_same_parents(theirs, now)
        or (is_same_line(old, mine, theirs) and have_same_parents(mine, now))
        for old, mine, theirs, now in sides
        if now.text
    )


def _keeps_its_subject(carried: _Carried, alignment: Alignment) -> bool:
    """Whether an added comment is still above the line of code that it was written for."""
    last, subject = carried.local.lines[-1], carried.local.below
    is_about_it = last.is_comment and subject.at == last.at + 1 and subject.tree.block(subject.at)
    return not is_about_it or alignment.place(carried.base.below.at) == carried.upstream.below.at


def _stays_in_its_columns(carried: _Carried) -> bool:
    base, local, upstream, result = (each.first for each in carried)
    if not (carried.local.lines and tables.is_row(local)):
        return True
    if len(carried.base.lines) == len(carried.local.lines) == 1:
        fits = tables.changed_cells_fit(base, local, upstream, result)
    else:
        fits = tables.added_row_fits(local, result)
    return fits and tables.is_sound(local, upstream, result)


def _still_parses(carried: _Carried) -> bool | None:
    """Whether its code or data says what both sides meant; `None` if no parser can tell."""
    block = carried.local.block
    if block is None or block.language is Language.PROSE:
        return True
    base, local, upstream, result = map(_text_of_block, carried)
    mine, theirs = read(block.language, local), read(block.language, upstream)
    if mine is None or theirs is None:
        return None if keeps_its_names(local, upstream, result) else False
    both = read(block.language, result)
    return both is not None and adds_up(read(block.language, base), mine, theirs, both)


def _text_of_block(passage: _Passage) -> str:
    lines = passage.block.lines if passage.block else ()
    return dedent("".join(passage.tree.page.lines[index] + "\n" for index in lines))


def _is_safe_unparsed(carried: _Carried, alignment: Alignment) -> bool:
    """Whether upstream left alone the lines that a hunk changes, or the gap that it fills.

    That is asked in a file of code, but not of a passage that stands apart, such as a function.
    """
    base, upstream = carried.base, carried.upstream
    if alignment.old.language is Language.PROSE:
        return True
    if base.lines:
        return [each.text for each in base.lines] == [each.text for each in upstream.lines]
    added, page = carried.local.lines, carried.local.tree.page
    if not added or (page.is_blank(added[0].at - 1) and page.is_blank(added[-1].at + 1)):
        return True
    places = alignment.place(base.above.at), alignment.place(base.below.at)
    return places == (upstream.above.at, upstream.below.at)
