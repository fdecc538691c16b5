"""The parts that both hooks share: the agent's event, and the cached results of earlier calls.

Every use of a skill comes through here, so this imports nothing slow.
"""

from __future__ import annotations

import json
import os
import threading
import time
from contextlib import suppress

from hatch_skill_overlay.disk.cache import (
    Reads,
    are_unchanged,
    load_cached,
    relevant_environment,
    store_cached,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import TypedDict

    class Loaded(TypedDict):
        """Facts about the `SKILL.md` that an agent has loaded."""

        changes: str
        """The user's changes that this file lacks, as instructions."""
        attaches: list[str]
        """The paths that this file's pointer names."""

    class Handover(TypedDict):
        """Everything that the hook may have to tell the agent when it uses one skill."""

        file: str
        loaded: Loaded
        other_files: str
        overlays: list[tuple[str, str, str]]
        """For each overlay outside the file: its path, its full and its short instructions."""
        waits_for_trust: bool

else:
    Loaded = Handover = dict

BARE = "?"
"""The prefix for a plugin skill's name without its plugin, by which only the model calls it."""
_RESTORED_KEY = (__file__, "restored")
_ADVICE_KEY = (__file__, "advice")
_SESSIONS_KEPT, _FOLDERS_KEPT = 16, 256
_WAIT_SECONDS = 2


def cache_handovers(
    here: str, name: str | None, reads: Reads, handovers: Mapping[str, Handover]
) -> None:
    """Cache the handovers until a file in `reads` changes. With no `name`, they cover all."""
    if states := reads.cacheable_states():
        store_cached([((__file__, here, name, relevant_environment()), [states, handovers])])


def cached_handovers(here: str, name: str) -> dict[str, Handover] | None:
    """Return the cached handovers that cover this skill, or `None` if none is still valid."""
    for covered in (name, None):
        cached = load_cached((__file__, here, covered, relevant_environment()))
        if cached and are_unchanged(cached[0]):
            return dict(cached[1])
    return None


def restored_by_session() -> dict[str, tuple[float, dict[str, Loaded]]]:
    """Return for each recent session when we restored its skills, and their earlier state."""
    return load_cached(_RESTORED_KEY) or {}


def remember_restored(before: Mapping[str, Loaded]) -> None:
    """Remember the skills as the starting session may have loaded them, before we restored them."""
    sessions = restored_by_session()
    event = read_event() if before or sessions else {}
    session = str(event.get("session_id"))
    _, earlier = sessions.pop(session, (0, {}))
    if before:
        sessions[session] = time.time(), {**before, **earlier}
    # A resumed session is a new process, which has loaded the restored text.
    if before or (earlier and event.get("source") == "resume"):
        store_cached([(_RESTORED_KEY, dict(list(sessions.items())[-_SESSIONS_KEPT:]))])


def remember_advice(here: str, advice: list[str]) -> list[str]:
    """Remember the advice that holds in this folder, and return what was never given in any."""
    by_folder: dict[str, list[str]] = load_cached(_ADVICE_KEY) or {}
    given = {each for known in by_folder.values() for each in known}
    if by_folder.pop(here, []) != advice:
        store_cached([(_ADVICE_KEY, dict([*by_folder.items(), (here, advice)][-_FOLDERS_KEPT:]))])
    return [each for each in advice if each not in given]


def as_output(answer: Mapping[str, object]) -> str:
    """Return a hook's answer as one line of JSON, or no text if the answer is empty."""
    return json.dumps(answer, separators=(",", ":")) + "\n" if answer else ""


def read_event() -> dict[str, object]:
    """Return the agent's event, or an empty one if none comes in time."""
    return event_or_none() or {}


def event_or_none() -> dict[str, object] | None:
    """Return the JSON object on standard input, if one comes in time."""
    events: list[object] = []

    def read() -> None:
        data = b""
        with suppress(OSError):
            # Not `sys.stdin`: Python cannot exit while a thread holds that.
            while not events and (more := os.read(0, 1 << 20)):
                data += more
                with suppress(ValueError):
                    events.append(json.loads(data))

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    thread.join(_WAIT_SECONDS)
    return next((each for each in events if isinstance(each, dict)), None)
