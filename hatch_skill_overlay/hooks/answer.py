"""`apply --hook`: answer Claude Code's `SessionStart` event, and never hold the agent up."""

from __future__ import annotations

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

from hatch_skill_overlay.disk.last_run import offer_repeat
from hatch_skill_overlay.disk.lock import waiting_at_most
from hatch_skill_overlay.disk.reads import Reads
from hatch_skill_overlay.hooks.session_start import StartResult, apply_at_start

_LOCK_SECONDS = 2
_RUN_SECONDS = 20
_UNFINISHED = StartResult(
    False, "skill-overlay: could not finish; run 'skill-overlay apply' to see why.", False
)


def answer_hook() -> None:
    answer, reads = run_hook()
    sys.stdout.write(answer)
    if reads:
        with suppress(OSError):
            offer_repeat(reads, answer, "")


def run_hook() -> tuple[str, Reads | None]:
    """The text to print, and what it stands on; `None` if it must not be reused."""
    results: list[tuple[StartResult, Reads | None]] = [(_UNFINISHED, None)]

    def run() -> None:
        try:
            with waiting_at_most(_LOCK_SECONDS), Reads() as reads:
                results.append((apply_at_start(Path.cwd()), reads))
        except Exception:
            # Whatever it was, `apply` meets it too and reports it in full.
            return

    # Even a read can hang. To leave this thread behind is safe, as a run may be killed anywhere.
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(_RUN_SECONDS)
    result, reads = results[-1]
    return _answer(result), reads if result.is_settled else None


def _answer(result: StartResult) -> str:
    answer: dict[str, object] = {}
    if result.has_changed:
        answer["hookSpecificOutput"] = {"hookEventName": "SessionStart", "reloadSkills": True}
    if result.notice:
        # This field is shown to the user. Plain output would become the agent's context.
        answer["systemMessage"] = result.notice
    return json.dumps(answer, separators=(",", ":")) + "\n" if answer else ""
