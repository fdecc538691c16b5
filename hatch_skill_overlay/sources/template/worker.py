"""The process that renders templates. The system bounds its time and memory, whatever the step.

It asks `bounded`, which started it, for each partial, and sends `None` when it is ready for a job.
"""

from __future__ import annotations

import faulthandler
import gc
import pickle
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hatch_skill_overlay.disk import limits
from hatch_skill_overlay.document.text import read_text, to_lf
from hatch_skill_overlay.sources.template.engine import Run
from hatch_skill_overlay.sources.template.job import COSTLY_HINT, TemplateText, send, too_slow
from hatch_skill_overlay.sources.template.sandbox import LimitError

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
