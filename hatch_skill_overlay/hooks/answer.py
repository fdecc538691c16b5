"""`apply --hook`: answer an agent's start-up event in its own protocol, and never hold it up."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE
from hatch_skill_overlay.disk.cache import Reads, cache_run_output
from hatch_skill_overlay.disk.commit import waiting_at_most
from hatch_skill_overlay.document.text import list_under
from hatch_skill_overlay.hooks import memory
from hatch_skill_overlay.hooks.session_start import StartResult, apply_at_start

_LOCK_SECONDS = 2
_RUN_SECONDS = 20
_UNFINISHED = "skill-overlay: could not finish; run 'skill-overlay apply' to see why."


def answer_hook(host: str = CLAUDE) -> None:
    """Run the start-up hook, print its answer, and cache the answer for the next start."""
    answer, reads = run_hook(host)
    sys.stdout.write(answer)
    if reads:
        with suppress(OSError):
            cache_run_output(reads, answer, "")


def run_hook(host: str = CLAUDE) -> tuple[str, Reads | None]:
    """Return the hook's answer, and the files that it depends on if it may be cached."""
    hook = BY_HOST[host].start_hook
    folder_key = hook and hook.folder_key
    results = [StartResult(_UNFINISHED)]

    def run() -> None:
        # Whatever goes wrong, `apply` meets it too and reports it in full.
        with suppress(Exception), waiting_at_most(_LOCK_SECONDS):
            folders = list_under(memory.read_event(), folder_key) if folder_key else ()
            result = apply_at_start(Path(str(folders[0]) if folders else os.getcwd()))
            if host == CLAUDE:
                memory.remember_restored(result.before_restoring)
            results.append(result)

    # Even a read can hang. To leave this thread behind is safe, as a run may be killed anywhere.
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(_RUN_SECONDS)
    result = results[-1]

    answer: dict[str, object] = {}
    if result.has_changed and host == CLAUDE:
        answer["hookSpecificOutput"] = {"hookEventName": "SessionStart", "reloadSkills": True}
    if result.notice and hook:
        # Plain output would become the agent's context, even where a field is shown to the user.
        is_shown = hook.notice_key == "systemMessage"
        answer[hook.notice_key] = result.notice if is_shown else f"Tell the user: {result.notice}"
    # The cache is keyed by the current folder, and not by a folder that the event names.
    return memory.as_output(answer), None if folder_key else result.reads
