"""The entry point. A run that would only repeat the last one ends here, before click is loaded."""

from __future__ import annotations

import gc
import os
import sys

from hatch_skill_overlay.disk.cache import HOOK_ARGUMENTS, USE_HOOK_ARGUMENTS, repeat_last_run


def main() -> None:
    # click handles Ctrl+C and a closed pipe too, but only once it runs.
    try:
        _run()
        if sys.stdout:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit("\nAborted!")
    except BrokenPipeError:
        # Python would try to write the rest again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    finally:
        # Otherwise Python looks through every object for cycles as it exits.
        gc.freeze()


def _run() -> None:
    """Print cached output, answer a hook or start the CLI, importing only what that needs."""
    if repeat_last_run():
        return
    # Imports make many small objects that stay, so a collection among them would find nothing.
    gc.set_threshold(100_000)
    if sys.argv[1:] == HOOK_ARGUMENTS:
        from hatch_skill_overlay.hooks.session_start import answer_hook

        answer_hook()
    elif sys.argv[1:] == USE_HOOK_ARGUMENTS:
        from hatch_skill_overlay.hooks.use import answer_use

        answer_use()
    elif sys.argv[1:] or not _has_event():
        from hatch_skill_overlay.cli.main import main as run_command

        run_command()


def _has_event() -> bool:
    """Return whether an agent's event is on standard input.

    Cursor and VS Code run Claude Code's hooks without their arguments. The exit code of a usage
    error would block such an editor.
    """
    from hatch_skill_overlay.hooks.memory import event_or_none

    return not os.isatty(0) and event_or_none() is not None
