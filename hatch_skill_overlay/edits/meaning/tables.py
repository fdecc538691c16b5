"""Whether an edit to a Markdown table stays in its columns."""

from __future__ import annotations

import re

from hatch_skill_overlay.edits.meaning.parents import Spot

_DASHES = re.compile(r":?-+:?")


def is_row(spot: Spot) -> bool:
    """Whether the line is in a table, which may do without its outer pipes."""
    if spot.kind or spot.tree.block(spot.at) or "|" not in spot.text:
        return spot.kind == "|"
    return any(all(map(_DASHES.fullmatch, row)) for row in _rows(spot)[1:2])


def added_row_fits(local: Spot, result: Spot) -> bool:
    """Whether the table has the columns, in the same order, for which the row was written."""
    columns = _columns(local, result)
    return columns == list(range(len(_header(result))))


def changed_cells_fit(base: Spot, local: Spot, upstream: Spot, result: Spot) -> bool:
    """Whether the merge changed a row in just those columns in which the user did."""
    old, new = ({row[0] for row in _rows(each)} for each in (base, upstream))
    name, new_name = _cells(base.text)[0], _cells(upstream.text)[0]
    if name != new_name and (new_name in old or name in new) and not new_name.isdigit():
        return False  # That is another row.
    if len(_cells(base.text)) != len(_cells(local.text)):
        return added_row_fits(local, result)
    columns = dict(enumerate(_columns(base, upstream)))
    return _changed_cells(upstream, result) <= {columns.get(i) for i in _changed_cells(base, local)}


def is_sound(local: Spot, upstream: Spot, result: Spot) -> bool:
    """Whether the merge made no row longer than another, and gave none the name of another."""
    mine, theirs, both = map(_oddities, (local, upstream, result))
    return all(each <= max(a, b) for each, a, b in zip(both, mine, theirs, strict=True))


def _oddities(spot: Spot) -> tuple[int, int]:
    rows = _rows(spot)
    return len(set(map(len, rows))) > 1, len(rows) - len({row[0] for row in rows})


def _columns(one: Spot, other: Spot) -> list[int | None]:
    """Where each column of one table is in the other.

    A new title in its place is a new name, if the values below it have stayed.
    """
    titles, others = _header(one), _header(other)

    def is_renamed(index: int) -> bool:
        values = [{(row[0], *row[index : index + 1]) for row in _rows(t)[2:]} for t in (one, other)]
        changed = {row[0] for row in values[0] - values[1]} & {row[0] for row in values[1]}
        return not (titles[index] in others or others[index] in titles or changed)

    def place(index: int, title: str) -> int | None:
        if len(titles) == len(others) and (others[index] == title or is_renamed(index)):
            return index
        return others.index(title) if title in others else None

    return [place(index, title) for index, title in enumerate(titles)]


def _changed_cells(before: Spot, after: Spot) -> set[int]:
    pairs = zip(_cells(before.text), _cells(after.text), strict=False)
    return {index for index, (old, new) in enumerate(pairs) if old != new}


def _header(spot: Spot) -> list[str]:
    return next(iter(_rows(spot)), [])


def _rows(spot: Spot) -> list[list[str]]:
    """The table that the line is in, or is right below."""
    page, start, stop = spot.tree.page, spot.at, spot.at
    while "|" in page.line(start - 1):
        start -= 1
    while "|" in page.line(stop):
        stop += 1
    return list(map(_cells, page.lines[start:stop]))


def _cells(row: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", row.strip().removeprefix("|").removesuffix("|"))
    return [cell.strip(" *`").lower() for cell in cells]
