"""Answer a run that would only repeat the last one, before anything slow is imported."""

from __future__ import annotations

import os
import sys

from hatch_skill_overlay.disk.cache import recall, remember
from hatch_skill_overlay.disk.reads import Reads, are_as_noted

HOOK_ARGUMENTS = ["apply", "--hook"]
USE_HOOK_ARGUMENTS = ["show", "--hook"]

_ENDS_OF_FOLDER_VARIABLES = ("HOME", "USERPROFILE", "_CONFIG_DIR", "_CACHE_DIR", "_PROJECT_DIR")
_STARTS_OF_VARIABLES = ("SKILL_OVERLAY_", "GIT_CONFIG", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEF")


def offer_repeat(reads: Reads, out: str, err: str) -> None:
    """Keep what this run printed. It wrote nothing, nor would it while `reads` are unchanged."""
    if _is_repeatable() and (states := reads.for_cache()):
        remember([(_run_key(), [states, out, err])])


def repeat_last_run() -> bool:
    """Print what the same run printed last time, if nothing that it read has changed."""
    try:
        last = recall(_run_key()) if _is_repeatable() else None
    except OSError:  # The current folder is gone.
        return False
    if last is None or not are_as_noted(last[0]):
        return False
    for stream, text in zip((sys.stdout, sys.stderr), last[1:], strict=True):
        if stream:
            stream.buffer.write(text.encode(errors="backslashreplace"))
    return True


def deciding_variables() -> list[tuple[str, str]]:
    """The environment, as far as it may decide a run."""
    return sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith(_STARTS_OF_VARIABLES) or name.endswith(_ENDS_OF_FOLDER_VARIABLES)
    )


def _is_repeatable() -> bool:
    """Whether this is the hook, or a build that prints to no terminal and so has no colour."""
    is_plain_build = sys.argv[1:2] == ["build"] and not (sys.stderr and sys.stderr.isatty())
    return is_plain_build or sys.argv[1:3] == HOOK_ARGUMENTS


def _run_key() -> object:
    """All but files that decides a run: its words, its folder and its environment."""
    return __file__, sys.argv[1:], os.getcwd(), deciding_variables()
