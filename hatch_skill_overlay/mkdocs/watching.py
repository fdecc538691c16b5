"""Watch the files that a served preview was made from, and cache what a change leaves valid."""

from __future__ import annotations

import stat
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mkdocs.livereload import LiveReloadServer

from hatch_skill_overlay.disk.cache import Reads, are_unchanged, state_of
from hatch_skill_overlay.disk.reader import entries_in

if TYPE_CHECKING:
    from hatch_skill_overlay.disk.cache import State

_T = TypeVar("_T")
_POLL_SECONDS, _QUIET_SECONDS, _MOST_QUIET_WAITS = 0.05, 0.025, 40
_PAUSE_PER_POLL = 4
"""With very many files, polling takes at most a fifth of a core."""
_KIND_LENGTH = 2
"""So many items of a state tell the kind of a path. The others tell whether its content changed."""
_UNKNOWN: State = ["unknown"]
"""No path is in this state, so the next poll finds the path changed."""


class _CacheEntry(NamedTuple):
    value: Any
    inputs: object
    states: tuple[Mapping[str, State], ...]
    """The state of each path that was read to make the value."""


class Cache:
    """Values by key, each of which holds until its inputs or the files that it read change."""

    def __init__(self) -> None:
        self.tree_version = 0
        """Grows when a path comes or goes, and stays when a file is only written to."""
        self._entries: dict[Hashable, _CacheEntry] = {}
        self._used: dict[Hashable, _CacheEntry] = {}
        self._watched: dict[str, State] = {}
        self._listings: dict[str, object] = {}

    def changed_paths(self) -> dict[str, State]:
        """Return each path that changed since it was read, with its state. Any thread may ask."""
        states = ((path, old, state_of(path)) for path, old in self._watched.items())
        return {path: new for path, old, new in states if _cut_like(new, old) != old}

    @contextmanager
    def planning(self, changed: Iterable[str]) -> Iterator[None]:
        """Drop the values that read the changed paths, and watch all that the block reads."""
        watched, states = dict(self._watched), {}
        for path in changed:
            old, new = watched[path], state_of(path)
            watched[path] = new if old is _UNKNOWN else _cut_like(new, old)
            is_same_kind = bool(new) and new[:_KIND_LENGTH] == old[:_KIND_LENGTH]
            # Many editors save by a rename, which touches the folder and leaves its names.
            listing = self._listings.pop(path, None)
            if is_same_kind and listing is not None and listing == _list_folder(path, new):
                self._listings[path] = listing
                continue
            states[path] = new
            if not (is_same_kind and stat.S_ISREG(int(new[0]))):
                self.tree_version += 1
        self._entries = {key: each for key, each in self._used.items() if _is_valid(each, states)}
        self._used = {}
        with Reads() as reads:
            yield
        for path, new in reads.states.items():
            old = watched.get(path, new)
            # If the path changed meanwhile, the values were made from different states of it.
            is_same = _cut_like(new, old) == _cut_like(old, new)
            watched[path] = max(old, new, key=len) if is_same else _UNKNOWN
            if len(new) > _KIND_LENGTH and stat.S_ISDIR(int(new[0])) and path not in self._listings:
                self._listings[path] = _list_folder(path, new)
        self._watched = watched

    def get(self, key: Hashable, inputs: object) -> Any:
        """Return the value that was stored for equal inputs, or `None`."""
        entry = self._entries.get(key)
        if entry is None or entry.inputs != inputs:
            return None
        self._used[key] = _CacheEntry(entry.value, inputs, entry.states)
        return entry.value

    def put(self, key: Hashable, inputs: object, value: object, *reads: Reads | None) -> None:
        """Store the value, unless one of its `reads` may miss a change."""
        if all(each and each.cacheable_states() is not None for each in reads):
            self._used[key] = _CacheEntry(
                value, inputs, tuple(each.states for each in reads if each)
            )

    def get_or_make(self, key: Hashable, inputs: object, make: Callable[[], _T]) -> _T:
        value: _T | None = self.get(key, inputs)
        if value is None:
            with Reads() as reads:
                value = make()
            self.put(key, inputs, value, reads)
        return value


class Poller:
    """A thread that polls the paths that the cache has read, and passes changed ones to `refresh`.

    Where `refresh` returns false, MkDocs has to build the site. MkDocs' own watcher cannot follow
    a path that is missing or replaced, so it watches one stamp file, which the thread then writes.
    """

    def __init__(
        self,
        server: LiveReloadServer,
        cache: Cache,
        refresh: Callable[[Collection[str]], bool],
        lock: threading.Condition,
    ) -> None:
        self._server, self._cache, self._refresh, self._lock = server, cache, refresh, lock
        self._stopped = threading.Event()
        self._stamp_folder = tempfile.TemporaryDirectory(prefix="skill-overlay-")
        server.watch(self._stamp_folder.name)
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._stamp_folder.cleanup()

    def _poll(self) -> None:
        """Until stopped, look for changed files, and refresh the preview or ask for a build."""
        handled: dict[str, State] = {}
        pause = _POLL_SECONDS
        while not self._stopped.wait(pause):
            if not self._server.observer.is_alive():
                continue  # MkDocs would miss the stamp.
            start = time.thread_time()
            with self._lock:
                changed = self._cache.changed_paths()
            pause = max(_POLL_SECONDS, (time.thread_time() - start) * _PAUSE_PER_POLL)
            # Until the build that was asked for has begun, the same changes show again.
            if changed and changed != handled:
                self._wait_for_editor(changed)
                with self._lock:
                    if not self._refresh(changed):
                        Path(self._stamp_folder.name, "stamp").write_bytes(b"%d" % time.time_ns())
            handled = changed

    def _wait_for_editor(self, paths: Collection[str]) -> None:
        """Wait until the paths have stopped changing, but not for ever."""
        for _ in range(_MOST_QUIET_WAITS):
            states = {path: state_of(path) for path in paths}
            if self._stopped.wait(_QUIET_SECONDS) or are_unchanged(states):
                return


def _cut_like(state: State, noted: State) -> State:
    """Shorten a path's state to the fields that `noted` has, so that the two can be compared."""
    return state[: max(len(noted), _KIND_LENGTH)]


def _list_folder(folder: str, state: State) -> object:
    """Return the folder's entries, or `None` if the folder is no longer in this state."""
    try:
        entries = entries_in(Path(folder))
    except OSError:
        return None
    return entries if state_of(folder) == state else None


def _is_valid(entry: _CacheEntry, changed: Mapping[str, State]) -> bool:
    """Return whether none of the paths that the cache entry was made from has changed."""
    for states in entry.states:
        for path in states.keys() & changed.keys():
            if _cut_like(changed[path], states[path]) != states[path]:
                return False
    return True
