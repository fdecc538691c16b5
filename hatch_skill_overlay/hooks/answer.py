"""`apply --hook`: answer an agent's start-up event in its own protocol, and never hold it up."""

from __future__ import annotations

import json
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
from hatch_skill_overlay.hooks.memory import read_event
from hatch_skill_overlay.hooks.session_start import StartResult, apply_at_start

_LOCK_SECONDS = 2
_RUN_SECONDS = 20
_UNFINISHED = StartResult(
    False, "skill-overlay: could not finish; run 'skill-overlay apply' to see why.", False
)


def answer_hook(host: str = CLAUDE) -> None:
    """Run the start-up hook, print its answer, and cache the answer for the next start."""
    answer, reads = run_hook(host)
    sys.stdout.write(answer)
    if reads:
        with suppress(OSError):
            cache_run_output(reads, answer, "")


def run_hook(host: str = CLAUDE) -> tuple[str, Reads | None]:
    """Return the hook's answer, and the files that it depends on if it may be cached."""
    results: list[tuple[StartResult, Reads | None]] = [(_UNFINISHED, None)]

    def run() -> None:
        try:
            results.append(_run_and_remember(host))
        except Exception:
            # Whatever it was, `apply` meets it too and reports it in full.
            return

    # Even a read can hang. To leave this thread behind is safe, as a run may be killed anywhere.
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(_RUN_SECONDS)
    result, reads = results[-1]
    return _as_agents_json(result, host), reads


def _run_and_remember(host: str) -> tuple[StartResult, Reads | None]:
    """Apply the user's layers, and keep in the cache what the hook for a skill's use needs."""
    hook, here = BY_HOST[host].start_hook, os.getcwd()
    folder_key = hook and hook.folder_key
    if folder_key:
        here = str(next(iter(list_under(read_event(), folder_key)), here))
    with waiting_at_most(_LOCK_SECONDS), Reads() as reads:
        result = apply_at_start(Path(here))
    if host == CLAUDE and result.unhealed:
        memory.keep_unhealed(str(read_event().get("session_id")), result.unhealed)
    elif (
        host == CLAUDE
        and memory.has_unhealed()
        and (event := read_event()).get("source") == "resume"
    ):
        # A new process has loaded the healed text.
        memory.forget_unhealed(str(event.get("session_id")))
    if host == CLAUDE and result.handovers is not None:
        memory.keep_handovers(here, None, reads, result.handovers)
    return result, reads if result.is_settled and not folder_key else None


def _as_agents_json(result: StartResult, host: str) -> str:
    hook = BY_HOST[host].start_hook
    answer: dict[str, object] = {}
    if result.has_changed and host == CLAUDE:
        answer["hookSpecificOutput"] = {"hookEventName": "SessionStart", "reloadSkills": True}
    if result.notice and hook:
        # Plain output would become the agent's context, even where a field is shown to the user.
        is_shown = hook.notice_key == "systemMessage"
        answer[hook.notice_key] = result.notice if is_shown else f"Tell the user: {result.notice}"
    return json.dumps(answer, separators=(",", ":")) + "\n" if answer else ""
