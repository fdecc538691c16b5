"""The loop behind `--watch`."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from hatch_skill_overlay.cli import output
from hatch_skill_overlay.diagnostics import SkillOverlayError, os_error
from hatch_skill_overlay.targets.watch import Watch

_POLL_SECONDS = 0.1


def watch_with(run: Callable[[], Iterable[Path]]) -> None:
    """Call `run` now, and again whenever one of the paths that it returns changes."""
    try:
        watch = _run_once(run, Watch({}))
        output.say("Watching for changes. Stop with Ctrl+C.")
        while True:
            time.sleep(_POLL_SECONDS)
            if watch.changed():
                watch = _run_once(run, _settled(watch))
    except KeyboardInterrupt:
        output.say("Stopped watching.")


def _settled(watch: Watch) -> Watch:
    """Wait until an installer or an editor has stopped writing."""
    while watch.changed():
        watch = watch.renewed()
        time.sleep(_POLL_SECONDS)
    return watch


def _run_once(run: Callable[[], Iterable[Path]], watch: Watch) -> Watch:
    try:
        return watch.following(run())
    except SkillOverlayError as problem:
        output.print_diagnostics(problem.diagnostics)
    except OSError as problem:
        output.print_diagnostics([os_error(problem, "use")])
    return watch
