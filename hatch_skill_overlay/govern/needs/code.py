"""What code does when it runs."""

from __future__ import annotations

from collections.abc import Iterator

from hatch_skill_overlay.govern.needs.model import SHELL, Clue, Source


def shell_clues(text: str, line: int, source: Source) -> Iterator[Clue]:
    if text.strip():
        yield Clue(SHELL, SHELL, line, "runs a command", source)
