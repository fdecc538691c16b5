"""Note which files a run reads, so that a cache or a watcher can tell when they have changed.

Every start of an agent runs this module, so it imports only what Python has loaded anyway.
"""

from __future__ import annotations

import os
import stat
import time
from contextlib import nullcontext
from contextvars import ContextVar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

State = list[int | str]
"""A path's mode and link target, then its two time stamps, size and inode.

A missing path has an empty state. If the content was not read, only the first two items are kept.
"""

_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
_SHORT_STATE = 2
"""The length of a state whose path's content was not read."""

_current: ContextVar[Reads | None] = ContextVar("reads", default=None)


class Reads:
    """The paths that were read inside a `with` block, each with its state before the read.

    Blocks can be nested. An outer block also gets the paths of the blocks inside it.
    """

    def __init__(self, *, is_watched: bool = True) -> None:
        self.states: dict[str, State] = {}
        self.unwatched: dict[str, State] = {}
        """The paths that outdate a cache but wake no watcher, such as the output."""
        self.is_complete = True
        """False once the run has used an input that is no file, such as git's history."""
        self._is_watched = is_watched
        self._outer = _current.get()
        self._began: int = self._outer._began if self._outer else time.time_ns()
        self._seen: dict[str, State] = self._outer._seen if self._outer else {}

    def __enter__(self) -> Reads:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        if outer := self._outer:
            _merge_states(self.states, outer.states if self._is_watched else outer.unwatched)
            _merge_states(self.unwatched, outer.unwatched)
            outer.is_complete &= self.is_complete

    def note(self, path: str, with_content: bool) -> bool:
        """Note a path and the folders above it, and return whether the path exists."""
        state = self.states.get(path)
        if state is None:
            # Below a missing folder there is nothing to look at.
            if (folder := os.path.dirname(path)) not in (path, "") and not self.note(folder, False):
                return False
        elif not with_content or len(state) != _SHORT_STATE:
            return bool(state)
        self.states[path] = state = self._state(path, with_content)
        return bool(state)

    def have_changed(self) -> bool:
        return not are_as_noted(self.states)

    def for_cache(self) -> dict[str, State] | None:
        """Return the states to cache, or `None` if a change could go unnoticed.

        Two writes within one tick of the file system's clock leave the same time stamp.
        """
        states = dict(self.unwatched)
        _merge_states(self.states, states)
        stamps = (int(each) for state in states.values() for each in state[2:4])
        if not (self.is_complete and all(map(self._is_older_than_a_tick, stamps))):
            return None
        return {path: state for path, state in states.items() if not _is_implied(path, states)}

    def adopt(self, states: Mapping[str, State]) -> bool:
        """Note the states behind a cached result, and return whether all are unchanged."""
        return all(self.adopt_one(path, old) for path, old in states.items())

    def adopt_one(self, path: str, old: State) -> bool:
        """Note the path's old state if it is unchanged, and return whether it is."""
        if self._state(path, len(old) > _SHORT_STATE) != old:
            return False
        if len(old) >= len(self.states.get(path, ())):
            self.states[path] = old
        return True

    def _state(self, path: str, with_content: bool) -> State:
        """Return the path's state, which is looked up only once in a run."""
        if path not in self._seen:
            self._seen[path] = state_of(path)
        return self._seen[path] if with_content else self._seen[path][:_SHORT_STATE]

    def _is_older_than_a_tick(self, stamp: int) -> bool:
        tick = _FINE_TICK_NS if stamp % 1_000_000_000 else _COARSE_TICK_NS
        return stamp < self._began - tick


def unwatched() -> Reads | nullcontext[None]:
    """Return a block whose reads outdate a cache but wake no watcher."""
    return Reads(is_watched=False) if _current.get() else nullcontext()


def own_reads() -> Reads | nullcontext[None]:
    """Return a block that collects its own reads, if the run notes reads at all."""
    return Reads() if _current.get() else nullcontext()


def note_read(path: str | os.PathLike[str], with_content: bool = True) -> None:
    """Note a read in the current `Reads`, if any. A folder's content is its list of names."""
    if reads := _current.get():
        reads.note(os.fspath(path), with_content)


def note_unknown_input() -> None:
    """Note that the run used an input that is no file, so that its result is not cached."""
    if reads := _current.get():
        reads.is_complete = False


def are_as_noted(states: Mapping[str, State]) -> bool:
    return all(state_of(path)[: len(old) or 1] == old for path, old in states.items())


def state_of(path: str) -> State:
    try:
        status, target = os.lstat(path), ""
    except (OSError, ValueError):
        return []
    if stat.S_ISLNK(status.st_mode):
        target = f"{os.readlink(path)}\0{os.path.realpath(path)}"
        status = os.stat(path) if os.path.exists(path) else status
    times = [status.st_mtime_ns, status.st_ctime_ns]
    return [status.st_mode, target, *times, status.st_size, status.st_ino]


def _merge_states(states: Mapping[str, State], into: dict[str, State]) -> None:
    for path, state in states.items():
        if path not in into or len(state) > len(into[path]):
            into[path] = state


def _is_implied(path: str, states: Mapping[str, State]) -> bool:
    """Return whether the path is missing and the state of its folder already shows that."""
    return not states[path] and len(states.get(os.path.dirname(path), ())) > _SHORT_STATE
