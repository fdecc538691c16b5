"""Every problem, whoever finds it, is one `Diagnostic`."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Severity = Literal["error", "warning", "note"]
"""A note says what was left out on purpose. It is no problem, so it fails nothing."""


@dataclass(frozen=True)
class Diagnostic:
    """A problem, the place where it lies, and how to mend it."""

    id: str
    severity: Severity
    message: str
    path: Path | None = None
    line: int | None = None
    hint: str | None = None

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    def place(self, relative_to: Path | None = None) -> str:
        """`path:line`, or as much of it as is known."""
        if self.path is None:
            return ""
        path = short_path(self.path, relative_to)
        return f"{path}:{self.line}" if self.line else path

    def format(self, relative_to: Path | None = None) -> str:
        place = self.place(relative_to)
        text = f"{place}{': ' if place else ''}{self.severity}: {self.message} [{self.id}]"
        return f"{text}\n  {self.hint}" if self.hint else text

    def __str__(self) -> str:
        return self.format()


class SkillOverlayError(Exception):
    """A run cannot go on. `diagnostics` holds every reason that was found."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def error(
    id: str,  # noqa: A002
    message: str,
    path: Path | None = None,
    line: int | None = None,
    hint: str | None = None,
) -> Diagnostic:
    return Diagnostic(id, "error", message, path, line, hint)


def warning(
    id: str,  # noqa: A002
    message: str,
    path: Path | None = None,
    line: int | None = None,
    hint: str | None = None,
) -> Diagnostic:
    return Diagnostic(id, "warning", message, path, line, hint)


def note(
    id: str,  # noqa: A002
    message: str,
    path: Path | None = None,
    hint: str | None = None,
) -> Diagnostic:
    return Diagnostic(id, "note", message, path, None, hint)


def os_error(problem: OSError, action: str, path: Path | None = None) -> Diagnostic:
    """What the system refused, where `action` is a verb such as `read`."""
    if path is None and problem.filename:
        path = Path(problem.filename)
    return error(
        "file.inaccessible",
        f"cannot {action} it: {problem.strerror or problem}",
        path,
        hint="Check the path, its permissions and the free space, then run this again.",
    )


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.is_error for diagnostic in diagnostics)


def without_notes(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(each for each in diagnostics if each.severity != "note")


def unique(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Drop repeats, such as the fault in a partial that every skill includes."""
    return tuple(dict.fromkeys(diagnostics))


def some_of(names: Collection[str], most: int = 12) -> str:
    """The names in order, as in `a, b and 3 more`."""
    rest = len(names) - most
    return ", ".join(sorted(names)[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def closest(word: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    if not known:
        return None
    from difflib import get_close_matches

    matches = get_close_matches(word, known, n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(word: str, known: Collection[str]) -> str:
    """The opening sentence of a hint, with its trailing space; empty if nothing is close."""
    match = closest(word, known) or closest(word.lower(), known)
    return f"Did you mean '{match}'? " if match else ""


def short_path(path: Path, relative_to: Path | None) -> str:
    """A path as people write it: from the given folder, or from `~`."""
    if relative_to is None:
        return str(path)
    home = Path(os.path.expanduser("~"))
    # Without its `~/`, a personal path would read like a workspace's.
    if relative_to in path.parents and relative_to != home:
        return path.relative_to(relative_to).as_posix()
    if home in path.parents:
        return f"~/{path.relative_to(home).as_posix()}"
    return str(path)
