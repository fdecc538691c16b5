"""What one call of a hook leaves for the next, in the cache.

Every use of a skill comes through here, so this imports nothing slow.
"""

from __future__ import annotations

import json
import os
import threading
import time

from hatch_skill_overlay.disk.cache import deciding_variables, recall, remember
from hatch_skill_overlay.disk.reads import Reads, are_as_noted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import TypedDict

    class Loaded(TypedDict):
        """Of the `SKILL.md` that an agent has loaded."""

        changes: str
        """Those of the user's that it lacks."""
        attaches: list[str]
        """The paths in its pointer."""

    class Handover(TypedDict):
        """All that there may be to tell the agent when it uses one skill."""

        file: str
        loaded: Loaded
        other_files: str
        overlays: list[tuple[str, str, str]]
        """Of each of the other scope's: its path, its text, and notes for if it is attached."""
        waits_for_trust: bool

else:
    Loaded = Handover = dict

BARE = "?"
"""Starts the name of a plugin's skill without its plugin, which only the model may call."""
_HEALED = (__file__, "healed")
_SESSIONS_KEPT = 16


def keep_handovers(
    here: str, name: str | None, reads: Reads, handovers: Mapping[str, Handover]
) -> None:
    """Keep the handovers by name, for as long as `reads` hold. With no `name` they are all."""
    if states := reads.for_cache():
        remember([(_key(here, name), [states, handovers])])


def known_handovers(here: str, name: str) -> dict[str, Handover] | None:
    """Handovers that have this skill's if it has one; `None` if none are known that still hold."""
    for key in (_key(here, name), _key(here, None)):
        if (known := recall(key)) and are_as_noted(known[0]):
            return dict(known[1])
    return None


def keep_unhealed(session: str, loaded: Mapping[str, Loaded]) -> None:
    """Keep, by their paths, what the skills were that a session may have read before we healed."""
    sessions = recall(_HEALED) or {}
    _, earlier = sessions.pop(session, (0, {}))
    sessions[session] = time.time(), {**loaded, **earlier}
    remember([(_HEALED, dict(list(sessions.items())[-_SESSIONS_KEPT:]))])


def forget_unhealed(session: str) -> None:
    sessions = recall(_HEALED) or {}
    if sessions.pop(session, None):
        remember([(_HEALED, sessions)])


def has_unhealed() -> bool:
    return bool(recall(_HEALED))


def unhealed(session: str) -> tuple[float, dict[str, Loaded]]:
    """When we last healed as this session started, and what the skills were before."""
    healed_at, skills = (recall(_HEALED) or {}).get(session, (0, {}))
    return healed_at, skills


def _key(here: str, name: str | None) -> object:
    return __file__, here, name, deciding_variables()


# PART: Read what an agent says of the event that it calls us for, and never wait long for that.

_WAIT_SECONDS = 2


def read_event() -> dict[str, object]:
    """The JSON object on standard input; an empty one if none comes."""
    events: list[object] = []

    def read() -> None:
        data = b""
        try:
            # Not `sys.stdin`: Python cannot exit while a thread holds that.
            while not events and (more := os.read(0, 1 << 20)):
                data += more
                events.extend(_parsed(data))
        except OSError:
            return

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    thread.join(_WAIT_SECONDS)
    return next((each for each in events if isinstance(each, dict)), {})


def _parsed(data: bytes) -> list[object]:
    try:
        return [json.loads(data)]
    except ValueError:
        return []
