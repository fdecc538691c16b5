"""Bring `mkdocs serve` up to date as soon as anything that the skills stand on changes."""

from __future__ import annotations

import tempfile
import threading
import time
from collections.abc import Callable, Collection
from enum import Enum, auto
from pathlib import Path

from mkdocs.livereload import LiveReloadServer

from hatch_skill_overlay.disk.reads import are_as_noted, state_of
from hatch_skill_overlay.mkdocs.memory import Memory
from hatch_skill_overlay.mkdocs.report import log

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
