"""Watch the files that a served preview was made from, and cache what a change leaves valid."""

from __future__ import annotations

import os
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mkdocs.livereload import LiveReloadServer

from hatch_skill_overlay.disk.cache import Reads, State, are_unchanged, state_of
from hatch_skill_overlay.disk.reader import entries_in

_T = TypeVar("_T")
_POLL_SECONDS, _QUIET_MILLISECONDS, _LONGEST_SAVE_MILLISECONDS = 0.1, 25, 1000
_HAS_EVENTS = sys.platform != "win32"
"""On Windows, a folder cannot be renamed while one inside it is watched. That breaks installers."""
_PAUSE_PER_POLL = 100 if _HAS_EVENTS else 4
"""The pause after a look at all paths, as a multiple of the time that the look took."""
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
        self.folders: set[str] = set()
        """The folders among the watched paths. A new set tells the watcher to start anew."""

    def changed_paths(self, among: Iterable[str] | None = None) -> dict[str, State]:
        """Return each path that changed since it was read, with its state. Any thread may ask."""
        watched = self._watched
        paths = watched if among is None else watched.keys() & set(among)
        states = ((path, watched[path], state_of(path)) for path in paths)
        return {path: new for path, old, new in states if _cut_like(new, old) != old}

    @contextmanager
    def planning(self, changed: Collection[str]) -> Iterator[None]:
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
            if len(new) > _KIND_LENGTH and _is_folder(new) and path not in self._listings:
                self._listings[path] = _list_folder(path, new)
        self._watched = watched
        # A changed folder may have been deleted and made again, and then needs a new watch.
        new_paths = (*states, *(path for path in reads.states if path not in self.folders))
        if folders := [path for path in new_paths if _is_folder(watched[path])]:
            self.folders = {*self.folders, *folders}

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
            states = tuple(each.states for each in reads if each)
            self._used[key] = _CacheEntry(value, inputs, states)

    def get_or_make(self, key: Hashable, inputs: object, make: Callable[[], _T]) -> _T:
        value: _T | None = self.get(key, inputs)
        if value is None:
            with Reads() as reads:
                value = make()
            self.put(key, inputs, value, reads)
        return value


class Watcher:
    """A thread that follows the paths that the cache has read, and passes changes to `refresh`.

    The system's events say at once where to look. They miss some changes, such as those behind a
    link or on a network drive, so all paths are polled too, as often as that costs little.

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
        self._stopped, self._next_poll = threading.Event(), 0.0
        self._stamp_folder = tempfile.TemporaryDirectory(prefix="skill-overlay-")
        server.watch(self._stamp_folder.name)
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._stamp_folder.cleanup()

    def _follow(self) -> None:
        """Until stopped, look for changed files, and refresh the preview or ask for a build."""
        handled: dict[str, State] = {}
        for touched in self._touched_paths():
            with self._lock:
                start, changed = time.thread_time(), self._cache.changed_paths(touched)
                if touched is None:
                    pause = (time.thread_time() - start) * _PAUSE_PER_POLL
                    self._next_poll = time.monotonic() + pause
                    # An editor may be in the middle of a save that no event has told of.
                    if changed and self._is_still_changing(changed):
                        self._next_poll = 0
                        continue
                # Until the build that was asked for has begun, the same changes show again.
                if changed and changed != handled and not self._refresh(changed):
                    Path(self._stamp_folder.name, "stamp").write_bytes(b"%d" % time.time_ns())
            handled = changed

    def _is_still_changing(self, states: Mapping[str, State]) -> bool:
        return self._stopped.wait(_QUIET_MILLISECONDS / 1000) or not are_unchanged(states)

    def _touched_paths(self) -> Iterator[set[str] | None]:
        """Yield the paths and folders of each burst of events, and `None` when a poll is due."""
        while not self._stopped.wait(_POLL_SECONDS):
            if not self._server.observer.is_alive():
                continue  # MkDocs would miss the stamp.
            if time.monotonic() > self._next_poll:
                yield None
            if _HAS_EVENTS:
                # A folder may be gone by now, or the system may allow no more watches.
                with suppress(OSError, RuntimeError):
                    yield from self._events_in(self._cache.folders)

    def _events_in(self, folders: set[str]) -> Iterator[set[str] | None]:
        """Yield as `_touched_paths` does, until there are other folders to watch."""
        import watchfiles

        bursts = watchfiles.watch(
            *filter(os.path.isdir, folders),
            self._stamp_folder.name,
            recursive=False,
            watch_filter=None,
            force_polling=False,
            ignore_permission_denied=True,
            step=_QUIET_MILLISECONDS,
            debounce=_LONGEST_SAVE_MILLISECONDS,
            rust_timeout=int(_POLL_SECONDS * 1000),
            yield_on_timeout=True,
            stop_event=self._stopped,
        )
        for number, events in enumerate(bursts):
            if events:
                yield {p for _, path in events for p in (path, os.path.dirname(path))}
            # No event tells of what changed before the watch began.
            if number == 0 or time.monotonic() > self._next_poll:
                yield None
            if self._cache.folders is not folders:
                return


def _is_folder(state: State) -> bool:
    return len(state) >= _KIND_LENGTH and stat.S_ISDIR(int(state[0]))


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
