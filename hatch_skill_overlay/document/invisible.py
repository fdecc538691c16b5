"""Find characters that an agent reads and a reviewer does not see."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.document.text import count, split_lines

_ALWAYS = (
    "\u115f\u1160\u180e\u200b\u202a-\u202e\u2060-\u2064\u2066-\u206f\u3164\ufeff\uffa0"
    "\U000e0000-\U000e007f"
)
_MODIFIERS = "\u200c-\u200f\ufe00-\ufe0f\U000e0100-\U000e01ef"
"""Emoji and many scripts need one or two of these after a character."""
_ASCII = bytes(range(128))
_RUN = f"[{_ALWAYS}{_MODIFIERS}]+"
_HARMLESS = (
    f"(?<=[^\x00-\x7f])[{_MODIFIERS}]{{1,2}}"
    "|(?<=[0-9#*])\ufe0f"  # A keycap.
    "|[\u200e\u200f]"  # A mark of direction, which reorders no word.
    "|(?<=\U0001f3f4)[\U000e0030-\U000e007a]{4,6}\U000e007f"  # A region's flag.
)


def check_invisible(text: str) -> Iterator[Diagnostic]:
    """One warning for the text, at the first such character."""
    # The pattern is slow on a long text, of which little is beyond ASCII.
    beyond = text.encode(errors="replace").translate(None, _ASCII).decode()
    if not (beyond and re.search(_RUN, beyond)):
        return
    harmless = re.compile(_HARMLESS)
    runs = [run for run in re.finditer(_RUN, text) if not harmless.fullmatch(text, *run.span())]
    if runs:
        hidden = "".join(run[0] for run in runs)
        message = (
            f"this file has {count(len(hidden), 'invisible character')}, which an agent reads and "
            f"a person does not see; the first is U+{ord(hidden[0]):04X}"
        )
        hint = "Look at the line in an editor that shows them, and delete them."
        yield warning("text.invisible", message, None, _line_at(text, runs[0].start()), hint)


def _line_at(text: str, position: int) -> int:
    return len(split_lines(text[: position + 1]))
