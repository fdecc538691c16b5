"""What a running server keeps from one plan to the next, and which files it has to watch."""

from __future__ import annotations

import stat
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hatch_skill_overlay.disk.reader import entries_in
from hatch_skill_overlay.disk.reads import Reads, state_of

if TYPE_CHECKING:
    from hatch_skill_overlay.disk.reads import State

_T = TypeVar("_T")
_KIND = 2
"""So much of a state tells the kind of a path."""
_UNSURE: State = ["unsure"]
"""No path is in this state, so the next look finds it changed."""


class _Entry(NamedTuple):
    value: Any
    inputs: object
    states: tuple[Mapping[str, State], ...]


class Memory:
    """Values by key, each of which holds until its inputs or the files that it read change."""

    def __init__(self) -> None:
        self.shape = 0
        """Grows when a path comes or goes, and stays when a file is only written to."""
        self._entries: dict[Hashable, _Entry] = {}
        self._used: dict[Hashable, _Entry] = {}
        self._watched: dict[str, State] = {}
        self._listings: dict[str, object] = {}

    def changes(self) -> dict[str, State]:
        """Each path that is no longer as it was read, with its state now. Any thread may ask."""
        states = ((path, old, state_of(path)) for path, old in self._watched.items())
        return {path: new for path, old, new in states if _like(old, new) != old}

    @contextmanager
    def planning(self, changed: Iterable[str]) -> Iterator[None]:
        """A block that makes one plan. It gets nothing that stands on the changed paths."""
        watched = dict(self._watched)
        states = {}
        for path in changed:
            old, new = watched[path], state_of(path)
            watched[path] = new if old is _UNSURE else _like(old, new)
            is_same_kind = bool(new) and new[:_KIND] == old[:_KIND]
            # Many editors save by a rename, which touches the folder and leaves its names.
            listing = self._listings.pop(path, None)
            if is_same_kind and listing is not None and listing == _listing(path, new):
                self._listings[path] = listing
                continue
            states[path] = new
            self.shape += not (is_same_kind and stat.S_ISREG(int(new[0])))
        self._entries = {k: each for k, each in self._used.items() if _holds(each, states)}
        self._used = {}
        with Reads() as reads:
            yield
        for path, new in reads.states.items():
            old = watched.get(path, new)
            # If it changed meanwhile, the values of this plan stand on different states of it.
            is_same = _like(old, new) == _like(new, old)
            watched[path] = max(old, new, key=len) if is_same else _UNSURE
            if len(new) > _KIND and stat.S_ISDIR(int(new[0])) and path not in self._listings:
                self._listings[path] = _listing(path, new)
        self._watched = watched

    def find(self, key: Hashable, inputs: object) -> Any:
        """The value that was kept for equal inputs, or `None`."""
        entry = self._entries.get(key)
        if entry is None or entry.inputs != inputs:
            return None
        self._used[key] = _Entry(entry.value, inputs, entry.states)
        return entry.value

    def keep(self, key: Hashable, inputs: object, value: object, *reads: Reads | None) -> None:
        """Keep the value, unless one of its `reads` may miss a change."""
        if all(each and each.for_cache() is not None for each in reads):
            self._used[key] = _Entry(value, inputs, tuple(each.states for each in reads if each))

    def recall(self, key: Hashable, inputs: object, make: Callable[[], _T]) -> _T:
        """The value that was kept for equal inputs, or else a new one."""
        value: _T | None = self.find(key, inputs)
        if value is None:
            with Reads() as reads:
                value = make()
            self.keep(key, inputs, value, reads)
        return value


def _like(old: State, new: State) -> State:
    """As much of the new state as was noted of the old one."""
    return new[: max(len(old), _KIND)]


def _listing(folder: str, state: State) -> object:
    """What the folder holds; `None` unless it is still in this state."""
    try:
        entries = entries_in(Path(folder))
    except OSError:
        return None
    return entries if state_of(folder) == state else None


def _holds(entry: _Entry, changed: Mapping[str, State]) -> bool:
    for states in entry.states:
        for path in states.keys() & changed.keys():
            if _like(states[path], changed[path]) != states[path]:
                return False
    return True
