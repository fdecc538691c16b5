"""Add to and take from valid JSON as text, so that all the rest keeps its bytes."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from hatch_skill_overlay.document.foreign_data import without_comments

Route = Sequence[str | int]
"""The keys and indexes that lead from the top to a value."""

_GAP = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)


class _JsonMember(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def with_member(text: str, route: Route, value: object, key: str | None = None) -> str:
    """Put a value last in the array, or with a key in the object, that the route leads to."""
    bare = without_comments(text)
    start = _start_of(bare, route)
    members, close = _members(bare, start)
    found = _INDENT.search(re.sub(r"(?m)^[ \t]+$", "", bare))
    is_one_line = "\n" not in text.strip() and bool(_members(bare, _start_of(bare, ()))[0])
    step = None if is_one_line else found[0] if found else "  "
    member = json.dumps(value, indent=step, ensure_ascii=False)
    member = member if key is None else f"{json.dumps(key)}: {member}"
    outer = "" if step is None else "\n" + step * len(route)
    inner = outer + (step or "")
    member = inner + member.replace("\n", inner)
    if members:
        return f"{text[: members[-1].end]},{member}{text[members[-1].end :]}"
    remarks = text[start + 1 : close].rstrip()
    return f"{text[: start + 1]}{remarks}{member}{outer}{text[close:]}"


def without_member(text: str, route: Route) -> str:
    bare = without_comments(text)
    start = _start_of(bare, route[:-1])
    members, close = _members(bare, start)
    index = max(number for number, member in enumerate(members) if member.key == route[-1])
    if index:
        return text[: members[index - 1].end] + text[members[index].end :]
    if len(members) > 1:
        return text[: members[0].start] + text[members[1].start :]
    return text[: start + 1] + text[close:]


def _start_of(text: str, route: Route) -> int:
    start = _skip(text, 0)
    for key in route:
        # Of two equal keys the last counts.
        start = {member.key: member for member in _members(text, start)[0]}[key].value_start
    return start


def _members(text: str, start: int) -> tuple[list[_JsonMember], int]:
    """The members of the object or array at `start`, and the place of its closing bracket."""
    decoder, at = json.JSONDecoder(), _skip(text, start + 1)
    members: list[_JsonMember] = []
    while text[at] not in "]}":
        key, key_end = decoder.raw_decode(text, at) if text[start] == "{" else (len(members), at)
        value_start = _skip(text, key_end)
        members.append(_JsonMember(key, at, value_start, decoder.raw_decode(text, value_start)[1]))
        at = _skip(text, members[-1].end)
    return members, at


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at
