"""Which template line each rendered line came from.

Jinja keeps no such record. So, only when somebody asks, the template is rendered a second time
with a mark before each piece of its text, and the marks are read off the result.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.document.text import split_lines

# No case, space or quote in a mark, so that filters such as `upper` and `indent` spare it.
_MARK = re.compile("\U0010fffe([0-9a-fA-F]*):([0-9]+)\U0010ffff")


class LineOrigin(NamedTuple):
    path: Path
    line: int | None


def mark_lines(text: str, path: Path, first_line: int) -> str:
    name = os.fsencode(path).hex()
    lines = enumerate(split_lines(text) or [""], first_line)
    return "".join(f"\U0010fffe{name}:{number}\U0010ffff{line}" for number, line in lines)


def without_marks(text: str) -> str:
    return _MARK.sub("", text)


def read_origins(marked: str, rendered: str, template: Path) -> list[LineOrigin]:
    """One origin for each line of `rendered`."""
    origin = LineOrigin(template, None)
    texts, origins = [], []
    for line in split_lines(marked):
        marks = list(_MARK.finditer(line))
        # Of several marks at the start, the last is the innermost: a macro's rather than its call.
        while len(marks) > 1 and marks[0].end() == marks[1].start():
            del marks[0]
        if marks:
            origin = LineOrigin(Path(os.fsdecode(bytes.fromhex(marks[0][1]))), int(marks[0][2]))
        texts.append(without_marks(line).strip())
        origins.append(origin)
    wanted = [line.strip() for line in split_lines(rendered)]
    return origins if texts == wanted else _align(texts, origins, wanted, template)


def _align(
    texts: list[str], origins: list[LineOrigin], wanted: list[str], path: Path
) -> list[LineOrigin]:
    """The origins of the lines that match between the marked and the plain rendering.

    A filter such as `trim` acts otherwise on marked text.
    """
    from difflib import SequenceMatcher

    aligned = [LineOrigin(path, None)] * len(wanted)
    for old, new, size in SequenceMatcher(None, texts, wanted).get_matching_blocks():
        aligned[new : new + size] = origins[old : old + size]
    return aligned
