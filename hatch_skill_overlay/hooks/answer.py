"""`apply --hook`: answer Claude Code's `SessionStart` event, and never hold the agent up."""

from __future__ import annotations

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

from hatch_skill_overlay.cli.start import offer_repeat
from hatch_skill_overlay.disk.cache import Files
from hatch_skill_overlay.disk.paths import waiting_at_most
from hatch_skill_overlay.hooks.session_start import StartResult, heal

_LOCK_SECONDS = 2
_RUN_SECONDS = 20
_UNFINISHED = StartResult(
    False, "skill-overlay: could not finish; run 'skill-overlay apply' to see why.", None
)


def answer_hook() -> None:
    files = Files()
    answer, inputs = run_hook()
    sys.stdout.write(answer)
    if inputs is not None:
        with suppress(OSError):
            offer_repeat(files, inputs, answer, "")


def run_hook() -> tuple[str, set[Path] | None]:
    """The text to print, and the paths that it stands on; `None` if it must not be reused."""
    results = [_UNFINISHED]

    def run() -> None:
        try:
            with waiting_at_most(_LOCK_SECONDS):
                results.append(heal(Path.cwd()))
        except Exception:
            # Whatever it was, `apply` meets it too and reports it in full.
            return

    # Even a read can hang. To leave this thread behind is safe, as a run may be killed anywhere.
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(_RUN_SECONDS)
    healing = results[-1]
    return _answer(healing), healing.inputs


def _answer(healing: StartResult) -> str:
    answer: dict[str, object] = {}
    if healing.has_changed:
        answer["hookSpecificOutput"] = {"hookEventName": "SessionStart", "reloadSkills": True}
    if healing.notice:
        # This field is shown to the user. Plain output would become the agent's context.
        answer["systemMessage"] = healing.notice
    return json.dumps(answer, separators=(",", ":")) + "\n" if answer else ""
