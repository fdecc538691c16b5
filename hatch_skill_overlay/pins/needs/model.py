"""The types that describe what a skill needs."""

from __future__ import annotations

from dataclasses import dataclass, field

from hatch_skill_overlay.pins.scopes import SHELL

UNBOUNDED = "unbounded"
"""A clue's `scope` where the skill runs code that no pin covers, such as a download."""


@dataclass(frozen=True)
class Clue:
    """A sign of a need on one line of a text, before the text's file is known."""

    scope: str
    line: int
    reason: str
    tool: str | None = SHELL
    command: str = ""


@dataclass(frozen=True)
class CitedLine:
    """The line of a skill that shows a need."""

    file: str
    line: int
    reason: str
    excerpt: str
    """A short piece of the line, without secrets."""


@dataclass(frozen=True)
class Need:
    """A scope that a skill uses at one place."""

    scope: str
    tool: str | None
    """The agent's tool that meets the need, if the skill shows which."""
    evidence: CitedLine
    command: str = field(default="", compare=False)
    """The command that has the need, if there is one, as in `gh pr create`."""


@dataclass(frozen=True)
class NeedsFound:
    """Everything that the finder learned about one skill."""

    needs: tuple[Need, ...] = ()
    """The needs in the order of `SCOPES`, and within a scope the strongest evidence first."""
    unbounded: tuple[CitedLine, ...] = ()
    """The lines that run code which no pin covers."""
    commands: tuple[str, ...] = ()
    """Each program that the skill runs, with its subcommands, as in `gh pr create`."""

    @property
    def programs(self) -> list[str]:
        return sorted({command.split()[0] for command in self.commands})


def printable(text: str) -> str:
    """Return the text on one line, without the control codes that would reach a terminal."""
    return "".join(filter(str.isprintable, " ".join(text.split())))
