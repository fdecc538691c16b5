"""Find what Claude Code acts on in a user's text, before the model reads it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from hatch_skill_overlay.diagnostics import Diagnostic, warning

_ARGUMENT = re.compile(r"(?<!\\)\$\d")
_COMMAND = re.compile(r"(?<!\S)!`|```!")


def check_arguments(lines: Iterable[tuple[int, str]]) -> Iterator[Diagnostic]:
    """Warn of each numbered line in which Claude Code puts an argument."""
    for number, line in lines:
        if match := _ARGUMENT.search(line):
            message = f"Claude Code replaces {match[0]} with an argument of the skill"
            hint = f"If that is not meant, write \\{match[0]}."
            yield warning("overlay.argument", message, None, number, hint)


def check_commands(lines: Iterable[tuple[int, str]]) -> Iterator[Diagnostic]:
    """Warn of each numbered line that Claude Code may run."""
    for number, line in lines:
        if _COMMAND.search(line):
            message = (
                "Claude Code takes a '!' at a backtick for a command to run as the skill loads"
            )
            hint = "If that is not meant, put a space between the two."
            yield warning("text.command", message, None, number, hint)
