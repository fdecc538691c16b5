"""Read the conflict markers that git leaves in a file."""

from __future__ import annotations

import re
from collections.abc import Collection

from hatch_skill_overlay.document.stamp import APPLIED, split_stamp
from hatch_skill_overlay.document.text import to_lf
from hatch_skill_overlay.overlay.pointer import without_our_marks

_START = "<" * 7
_LABEL = r"(?: .*|\r)?"
_LINES = rf"(?:(?![<|=>]{{7}}{_LABEL}$).*\n)*"
_CONFLICT = re.compile(
    rf"^{_START}{_LABEL}\n({_LINES})(?:\|{{7}}{_LABEL}\n{_LINES})?"
    rf"={{7}}\r?\n({_LINES})>{{7}}{_LABEL}(?:\n|\Z)",
    re.MULTILINE,
)


def without_stamp_conflict(text: str) -> str:
    """The text with one side of a conflict that is only about our stamp and pointer.

    Git finds one whenever two branches each changed the skill.
    """

    def settled(conflict: re.Match[str]) -> str:
        sides: tuple[str, ...] = conflict.groups()
        stamped = [side for side in sides if split_stamp(side, APPLIED)[1]]
        is_ours = stamped and len(set(map(without_our_marks, sides))) == 1
        return max(stamped, key=len) if is_ours else conflict[0]

    return _CONFLICT.sub(settled, text) if _START in text else text


def sides_of(text: str, upstreams: Collection[str] = ()) -> list[str]:
    """The text as each branch would have it; only the text itself if it has no conflict.

    A conflict that one of `upstreams` has too is an author's example.
    """
    if _START not in text:
        return [text]

    def side(number: int) -> str:
        def chosen(conflict: re.Match[str]) -> str:
            is_example = any(to_lf(conflict[0]) in to_lf(each) for each in upstreams)
            return conflict[0 if is_example else number]

        return _CONFLICT.sub(chosen, text)

    return list(dict.fromkeys([side(1), side(2)]))
