"""Make `mkdocs serve` rebuild as soon as anything that the skills stand on changes."""

from __future__ import annotations

import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from mkdocs.livereload import LiveReloadServer

from hatch_skill_overlay.disk.reads import Reads

_POLL_SECONDS = 0.05


class Poller:
    def __init__(self, server: LiveReloadServer, current_reads: Callable[[], Reads]) -> None:
        self._server = server
        self._current_reads = current_reads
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
        reported = None
        while not self._stopped.wait(_POLL_SECONDS):
            # One request for each build is enough: the one that follows notes its own reads.
            reads = self._current_reads()
            if reads is not reported and reads.have_changed():
                reported = reads
                self._request_rebuild()

    def _request_rebuild(self) -> None:
        condition = getattr(self._server, "_rebuild_cond", None)
        if condition is not None and hasattr(self._server, "_want_rebuild"):
            with condition:
                self._server._want_rebuild = True
                condition.notify_all()
        else:
            # The public way, which waits for MkDocs' own half-second poll.
            Path(self._folder.name, "stamp").write_text(str(time.time_ns()), encoding="ascii")
