"""Bring `mkdocs serve` up to date as soon as anything that the skills stand on changes."""

from __future__ import annotations

import logging
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mkdocs.exceptions import PluginError
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import get_plugin_logger

from hatch_skill_overlay.diagnostics import Diagnostic, has_errors
from hatch_skill_overlay.disk.reader import entries_in
from hatch_skill_overlay.disk.reads import Reads, are_as_noted, state_of

if TYPE_CHECKING:
    from hatch_skill_overlay.disk.reads import State

_POLL_SECONDS, _QUIET_SECONDS, _MOST_QUIET_WAITS = 0.05, 0.025, 40
_REST_PER_LOOK = 4
"""With very many files, looking at them takes at most a fifth of a core."""
_PRIVATE = ("_rebuild_cond", "_want_rebuild", "_epoch_cond", "_visible_epoch", "_wanted_epoch")


class Remedy(Enum):
    """What it takes for the browser to show a change."""

    NOTHING = auto()
    RELOAD = auto()
    REBUILD = auto()


class Poller:
    """Watches what `memory` has read, and calls `refresh` with the paths that changed.

    MkDocs has no public way to reload a browser without a build, or to start one at once. Where
    its private attributes are missing, each change is a build, after its own half-second poll.
    """

    def __init__(
        self,
        server: LiveReloadServer,
        memory: Memory,
        refresh: Callable[[Collection[str]], Remedy],
        turn: threading.RLock,
    ) -> None:
        self._turn = turn
        self._server, self._memory, self._refresh = server, memory, refresh
        self._stopped = threading.Event()
        self._folder = tempfile.TemporaryDirectory(prefix="skill-overlay-")
        server.watch(self._folder.name)
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._folder.cleanup()

    def _poll(self) -> None:
        handled: object = None
        rest = _POLL_SECONDS
        while not self._stopped.wait(rest):
            start = time.thread_time()
            with self._turn:
                changes = self._memory.changes()
            rest = max(_POLL_SECONDS, (time.thread_time() - start) * _REST_PER_LOOK)
            # Until the build that was asked for has begun, the same changes show again.
            if changes and changes != handled:
                self._wait_for_quiet(changes)
                self._follow(changes)
            handled = changes

    def _wait_for_quiet(self, paths: Collection[str]) -> None:
        """Wait until an editor has stopped writing, but not for ever."""
        for _ in range(_MOST_QUIET_WAITS):
            states = {path: state_of(path) for path in paths}
            if self._stopped.wait(_QUIET_SECONDS) or are_as_noted(states):
                return

    def _follow(self, paths: Collection[str]) -> None:
        server = self._server
        if not all(hasattr(server, name) for name in _PRIVATE):
            Path(self._folder.name, "stamp").write_text(str(time.time_ns()), encoding="ascii")
            return
        # No build starts while we hold this.
        with server._rebuild_cond:
            is_building = server._want_rebuild or server._visible_epoch != server._wanted_epoch
            remedy = Remedy.REBUILD if is_building else self._try_refresh(paths)
            if remedy is Remedy.REBUILD:
                server._want_rebuild = True
                server._rebuild_cond.notify_all()
            elif remedy is Remedy.RELOAD:
                with server._epoch_cond:
                    server._visible_epoch = server._wanted_epoch = server._wanted_epoch + 1
                    server._epoch_cond.notify_all()

    def _try_refresh(self, paths: Collection[str]) -> Remedy:
        try:
            with self._turn:
                return self._refresh(paths)
        except Exception as problem:  # The build meets it again and reports it; we keep watching.
            log.debug(f"Building the whole site, after: {problem!r}")
            return Remedy.REBUILD


# PART: What a running server keeps from one plan to the next, and which files it has to watch.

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


# PART: Tell MkDocs' log what is wrong, at the level that makes a build pass or fail as it should.

log = get_plugin_logger("skill-overlay")


def report_build(diagnostics: Sequence[Diagnostic], root: Path) -> None:
    if has_errors(diagnostics):
        raise PluginError("\n".join(found.format(root) for found in diagnostics))
    for found in diagnostics:
        log.log(_level(found), found.format(root))


def report_live(diagnostics: Iterable[Diagnostic], root: Path, strict: bool) -> None:
    """Log the diagnostics of a running server.

    This never fails the rebuild, after which the server would hang every request.
    """
    for found in diagnostics:
        log.log(logging.INFO if strict else _level(found), found.format(root))


def _level(found: Diagnostic) -> int:
    # Advice says how a valid skill could be better, which is no reason to hold back a site.
    if found.severity == "note" or found.id.startswith("advice."):
        return logging.INFO
    return logging.ERROR if found.is_error else logging.WARNING
