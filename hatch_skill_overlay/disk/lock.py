"""Keep two runs of one user from writing at the same time."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from hatch_skill_overlay.disk.reader import reporting_os_errors

LOCK_FILE = ".lock"

_give_up_at: ContextVar[float | None] = ContextVar("give_up_at", default=None)
_held: ContextVar[Path | None] = ContextVar("held", default=None)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, unless this run already does. The system frees it after a kill.

    A run that may not write to the folder, as in a sandbox, takes no lock. `commit` still refuses a
    file that another run has changed.
    """
    if _held.get() == folder or not may_write(folder):
        yield
        return
    from filelock import FileLock

    lock = FileLock(folder / LOCK_FILE)
    with reporting_os_errors("write to", folder):
        folder.mkdir(parents=True, exist_ok=True)
        deadline = _give_up_at.get()
        lock.acquire(timeout=-1 if deadline is None else max(0, deadline - time.monotonic()))
    token = _held.set(folder)
    try:
        yield
    finally:
        _held.reset(token)
        lock.release()


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """Make `locked` raise, and not wait for another run, once this many seconds have passed."""
    token = _give_up_at.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _give_up_at.reset(token)


def may_write(folder: Path) -> bool:
    return os.access(next(filter(os.path.exists, (folder, *folder.parents))), os.W_OK)
