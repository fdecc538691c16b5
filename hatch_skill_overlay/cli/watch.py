"""The loop behind `build --watch` and `apply --watch`."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from hatch_skill_overlay.cli import output
from hatch_skill_overlay.disk.cache import Reads, are_unchanged, state_of

_POLL_SECONDS = 0.1


def run_on_every_change(run: Callable[[], None]) -> None:
    """Call `run` now, and again whenever a file that the last call read changes."""
    try:
        reads = _run_once(run)
        output.say("Watching for changes. Stop with Ctrl+C.")
        while True:
            time.sleep(_POLL_SECONDS)
            if reads.have_changed():
                _wait_for_quiet(reads)
                reads = _run_once(run)
    except KeyboardInterrupt:
        output.say("Stopped watching.")


def _run_once(run: Callable[[], None]) -> Reads:
    """Call `run`, and return the files that it read. A failure does not end the watch."""
    with Reads() as reads, suppress(SystemExit):
        output.reports_problems(run)()
    return reads


def _wait_for_quiet(reads: Reads) -> None:
    """Wait until an installer or an editor has stopped writing."""
    while True:
        states = {path: state_of(path)[: len(old) or None] for path, old in reads.states.items()}
        time.sleep(_POLL_SECONDS)
        if are_unchanged(states):
            return
