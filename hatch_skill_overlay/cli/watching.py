"""The loop behind `--watch`."""

from __future__ import annotations

import time
from collections.abc import Callable

from hatch_skill_overlay.cli import output
from hatch_skill_overlay.diagnostics import SkillOverlayError, os_error
from hatch_skill_overlay.disk.reads import Reads, are_as_noted, state_of

_POLL_SECONDS = 0.1


def watch_with(run: Callable[[], object]) -> None:
    """Call `run` now, and again whenever something that it read changes."""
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


def _wait_for_quiet(reads: Reads) -> None:
    """Wait until an installer or an editor has stopped writing."""
    while True:
        states = {path: state_of(path)[: len(old) or None] for path, old in reads.states.items()}
        time.sleep(_POLL_SECONDS)
        if are_as_noted(states):
            return


def _run_once(run: Callable[[], object]) -> Reads:
    with Reads() as reads:
        try:
            run()
        except SkillOverlayError as problem:
            output.print_diagnostics(problem.diagnostics)
        except OSError as problem:
            output.print_diagnostics([os_error(problem, "use")])
    return reads
