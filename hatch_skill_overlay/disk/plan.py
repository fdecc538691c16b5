"""A plan: the changes to files that a command wants, as a value. `commit` carries it out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hatch_skill_overlay.diagnostics import Diagnostic, error, has_errors
from hatch_skill_overlay.disk.reader import content_of


@dataclass(frozen=True)
class Change:
    """One file before and after. `None` stands for no file."""

    path: Path
    old: bytes | None
    new: bytes | None
    mode: int | None = None
    """`None` keeps that of the file which is replaced."""
    is_hand_edited: bool = False
    """The old content is not ours, so it may go only by force, and after a copy."""

    @classmethod
    def to(cls, path: Path, new: bytes | None, mode: int | None = None) -> Change:
        """The change from what is there now."""
        return cls(path, content_of(path), new, mode)

    @property
    def needs_writing(self) -> bool:
        """Whether the content or the mode is to be set.

        If not, `commit` only makes sure that the file is still as it was.
        """
        return self.old != self.new or (self.mode is not None and self.new is not None)

    @property
    def state(self) -> Literal["missing", "stale", "orphaned"]:
        return "missing" if self.old is None else "orphaned" if self.new is None else "stale"


@dataclass(frozen=True)
class LinkChange:
    """A link that comes or goes, or that gives way to a folder of links."""

    path: Path
    new: str | Mapping[str, str] | None
    """The link's target, or the target of each link in the folder; `None` removes the link."""
    copy: bytes | None = None
    """Is written instead where links may not be made, as for most users of Windows."""


Stage = tuple[Change | LinkChange, ...]


def _changed_meanwhile(path: Path) -> Diagnostic:
    message = "this file changed while the command ran, so it is left as it is"
    return error("file.changed", message, path, hint="Run this again.")


@dataclass(frozen=True)
class Plan:
    """Changes to files, in stages.

    Stages are ordered so that, after a kill at any write, a new plan leads to the same end.
    """

    stages: tuple[Stage, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    """With an error among them, the plan is not committed."""
    folder: Path | None = None
    """Below it, a folder that a removal leaves empty goes too."""
    if_changed: Callable[[Path], Diagnostic] = _changed_meanwhile
    """What to say of a file that is no longer as it was planned from."""

    @classmethod
    def of(cls, *stages: Iterable[Change | LinkChange], folder: Path | None = None) -> Plan:
        return cls(tuple(map(tuple, stages)), folder=folder)

    @property
    def failed(self) -> bool:
        return has_errors(self.diagnostics)

    @property
    def changes(self) -> Iterator[Change]:
        return (each for stage in self.stages for each in stage if isinstance(each, Change))

    @property
    def has_work(self) -> bool:
        every = (each for stage in self.stages for each in stage)
        return any(isinstance(each, LinkChange) or each.needs_writing for each in every)

    @property
    def outcome(self) -> dict[Path, bytes | None]:
        """What each file that it writes or removes holds in the end."""
        return {each.path: each.new for each in self.changes if each.needs_writing}
