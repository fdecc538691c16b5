"""Render a template in a process of its own, which a runaway cannot take us down with.

One or two processes serve all the templates of a run. They are started anew, since a fork is
neither on Windows nor safe among the threads of `mkdocs serve`.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import date
from datetime import time as time_of_day
from pathlib import Path
from typing import Any

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.sources.template.job import COSTLY_HINT, Job, Load, Result, send, too_slow

_START = f"""
import gc, sys
gc.disable()
sys.path[:] = sys.argv[1:]
from {__package__}.worker import main
main()
"""
_SCALARS = (str, int, float, bool, type(None))
_GONE = (OSError, EOFError, pickle.UnpicklingError)

_lock = threading.Lock()
_workers: dict[tuple[int, int], subprocess.Popen[bytes]] = {}
"""By the id of the process that started each, so that a fork of ours starts its own, and number."""


def render_bounded(job: Job, load: Load, number: int = 0, workers: int = 1) -> Result:
    """The job's result from the worker of this number; for a runaway, one that names the limit."""
    if not _is_data(job.variables):
        # Only a caller of the API can give Python objects, and those cannot leave its process.
        from hatch_skill_overlay.sources.template.engine import Run

        return Run(job, load).render()
    with _lock:
        result = None
        try:
            result = _converse(_ready_worker(number, workers, job.source.path), job, load)
        finally:
            # A runaway may have left it short of memory, or in mid-sentence.
            if result is None or any(each.id == "template.limit" for each in result.diagnostics):
                _stop_worker(number)
    if result is None:
        message = f"{too_slow(job.seconds)}, or out of memory, and was stopped"
        return Result(None, (error("template.limit", message, job.source.path, hint=COSTLY_HINT),))
    return result


def _converse(worker: subprocess.Popen[bytes], job: Job, load: Load) -> Result | None:
    """Give the worker the job and each partial that it asks for. `None` if it had to be stopped."""
    assert worker.stdin
    assert worker.stdout
    # The search for partials is work for the template too.
    deadline = time.thread_time() + job.seconds
    message: object = job
    while time.thread_time() < deadline:
        try:
            send(worker.stdin, message)
            answer = pickle.load(worker.stdout)
        except _GONE:
            break
        if isinstance(answer, Result):
            return answer
        message = load(answer)
    return None


def _ready_worker(number: int, workers: int, template: Path) -> subprocess.Popen[bytes]:
    """The worker, once it is ready for a job. The others start up meanwhile."""
    try:
        for each in range(workers):
            _started_worker(each)
        with suppress(*_GONE):
            return _when_ready(_started_worker(number))
        _stop_worker(number)
        return _when_ready(_started_worker(number))
    except _GONE as problem:
        message = f"cannot start the process that renders templates: {problem}"
        hint = f"Check that {sys.executable} runs, and can import jinja2."
        raise SkillOverlayError(error("template.failed", message, template, hint=hint)) from None


def _when_ready(worker: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
    assert worker.stdout
    pickle.load(worker.stdout)
    return worker


def _started_worker(number: int) -> subprocess.Popen[bytes]:
    if (key := (os.getpid(), number)) not in _workers:
        paths = [*map(os.path.abspath, filter(None, sys.path)), str(Path(__file__).parents[3])]
        # With -P, no module of the current folder is imported.
        _workers[key] = subprocess.Popen(
            [sys.executable or "", "-P", "-c", _START, *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=sys.prefix,
        )
    return _workers[key]


def _stop_worker(number: int) -> None:
    if worker := _workers.pop((os.getpid(), number), None):
        # Leaving the block closes the pipes, and waits.
        with suppress(OSError), worker:
            worker.kill()


@atexit.register
def _stop_workers() -> None:
    for _, number in list(_workers):
        _stop_worker(number)


def _is_data(value: Any) -> bool:
    """Whether the value is one that a settings file could give."""
    if type(value) is dict:
        return all(map(_is_data, value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_data, value))
    return type(value) in _SCALARS or isinstance(value, date | time_of_day)
