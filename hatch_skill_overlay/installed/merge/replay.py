"""Replay one edit onto a new upstream text."""

from __future__ import annotations

from hatch_skill_overlay.installed.merge.diff import diff, kept, lines_of
from hatch_skill_overlay.installed.merge.outcome import Clash, Outcome, Status
from hatch_skill_overlay.text import line_end, split_lines


def merge_edit(base: str, local: str, upstream: str) -> str | None:
    """`upstream` with the edit that turned `base` into `local`, or None if that is not safe."""
    return replay_edit(base, local, upstream).text


def replay_edit(base: str, local: str, upstream: str) -> Outcome:
    if upstream == base:
        return Outcome(Status.APPLIED, local)
    old, yours, theirs = lines_of(base), lines_of(local), lines_of(upstream)
    places = {-1: -1, len(old): len(theirs), **dict(kept(old, theirs))}
    result, end, clashes = split_lines(upstream), line_end(upstream), []
    for start, stop, new_start, new_stop in reversed(diff(old, yours)):
        new = yours[new_start:new_stop]
        above = next(places[i] for i in range(start - 1, -2, -1) if i in places) + 1
        below = next(places[i] for i in range(stop, len(old) + 1) if i in places)
        if theirs[above:below] == new:
            continue
        if start < stop and all(
            places.get(i) == places.get(start, -9) + i - start for i in range(start, stop)
        ):
            above, below = places[start], places[start] + stop - start
        elif start < stop or above < below:
            parts = (old[start:stop], new, theirs[above:below])
            was, mine, now = ("\n".join(part) for part in parts)
            clashes.append(Clash(was, mine, now, above + 1 if now else None))
            continue
        result[above:below] = [line + end for line in new]
    if clashes:
        status = Status.CONFLICT if any(clash.theirs for clash in clashes) else Status.STALE
        return Outcome(status, None, tuple(reversed(clashes)))
    return Outcome(Status.APPLIED, "".join(result))
