"""Render a template in a process of its own, which a runaway cannot take us down with.

One or two processes serve all the templates of a run. They are started anew, since a fork is
neither on Windows nor safe among the threads of `mkdocs serve`.
"""

from __future__ import annotations

import atexit
import faulthandler
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from datetime import time as time_of_day
from pathlib import Path
from typing import Any

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.document.text import read_text, to_lf
from hatch_skill_overlay.project.jinja import Run
from hatch_skill_overlay.project.sandbox import LimitError
from hatch_skill_overlay.project.template_text import (
    COSTLY_HINT,
    Job,
    Load,
    Result,
    TemplateText,
    send,
    too_slow,
)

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
        from hatch_skill_overlay.project.jinja import Run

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
        paths = [*map(os.path.abspath, filter(None, sys.path)), str(Path(__file__).parents[2])]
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


# PART: The process that renders templates. The system bounds its time and memory, whatever the
# PART: step.
# PART:
# PART: It asks `bounded`, which started it, for each partial, and sends `None` when it is ready
# PART: for a job.

_TICK_SECONDS = 0.25


def main() -> None:
    """Answer jobs until the input ends."""
    _limit_memory()
    # The imports made no garbage, and compiling makes little.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    while True:
        job = _answer_to(None)
        with _time_limit(job.seconds):
            result = Run(job, _answer_to).render()
        send(sys.stdout.buffer, result)
        if job.following:
            # Whatever goes wrong here does so again when that template's turn comes.
            with _time_limit(job.seconds), suppress(Exception):
                source = TemplateText(job.following, to_lf(read_text(job.following)))
                Run(job._replace(source=source), _answer_to).compile()


def _answer_to(message: object) -> Any:
    send(sys.stdout.buffer, message)
    return pickle.load(sys.stdin.buffer)


def _limit_memory() -> None:
    """Let this process grow by no more than the limit. Only Linux enforces that."""
    if sys.platform == "linux":
        import resource

        # A lower limit may be in force already.
        with suppress(OSError, ValueError), open("/proc/self/statm", "rb") as sizes:
            most = int(sizes.read().split()[0]) * resource.getpagesize() + limits.TEMPLATE_MEMORY
            resource.setrlimit(resource.RLIMIT_AS, (most, most))


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raise in the block once its time is up, and end the process if a step does not heed that."""

    # Time on the processor, so that a busy machine does not fail a build.
    deadline = time.process_time() + seconds

    def check_time(*_: object) -> None:
        if time.process_time() > deadline:
            raise LimitError(too_slow(seconds), COSTLY_HINT)

    if sys.platform == "win32":
        # It has no such timers, so this goes by the clock, with room to spare.
        faulthandler.dump_traceback_later(seconds * 3, exit=True)
        yield
        faulthandler.cancel_dump_traceback_later()
    else:
        signal.signal(signal.SIGALRM, check_time)
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
        signal.setitimer(signal.ITIMER_PROF, seconds + 1)
        yield
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)
