"""The input of both hooks: the agent's event, and what earlier calls have left in the cache.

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
_HEALED = (__file__, "healed")
_SESSIONS_KEPT = 16


def keep_handovers(
    here: str, name: str | None, reads: Reads, handovers: Mapping[str, Handover]
) -> None:
    """Cache the handovers until a file in `reads` changes. With no `name`, they cover all."""
    if states := reads.cacheable_states():
        store_cached([(_key(here, name), [states, handovers])])


def known_handovers(here: str, name: str) -> dict[str, Handover] | None:
    """Return the cached handovers that cover this skill, or `None` if none is still valid."""
    for key in (_key(here, name), _key(here, None)):
        if (known := load_cached(key)) and are_unchanged(known[0]):
            return dict(known[1])
    return None


def keep_unhealed(session: str, loaded: Mapping[str, Loaded]) -> None:
    """Remember the text that this session may have loaded before we restored its skills."""
    sessions = load_cached(_HEALED) or {}
    _, earlier = sessions.pop(session, (0, {}))
    sessions[session] = time.time(), {**loaded, **earlier}
    store_cached([(_HEALED, dict(list(sessions.items())[-_SESSIONS_KEPT:]))])


def forget_unhealed(session: str) -> None:
    sessions = load_cached(_HEALED) or {}
    if sessions.pop(session, None):
        store_cached([(_HEALED, sessions)])


def has_unhealed() -> bool:
    return bool(load_cached(_HEALED))


def unhealed(session: str) -> tuple[float, dict[str, Loaded]]:
    """Return when we restored skills as this session started, and what they were before."""
    healed_at, skills = (load_cached(_HEALED) or {}).get(session, (0, {}))
    return healed_at, skills


def _key(here: str, name: str | None) -> object:
    return __file__, here, name, relevant_environment()


_WAIT_SECONDS = 2


def read_event() -> dict[str, object]:
    """Return the JSON object on standard input, or an empty one if none comes in time."""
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
    return next((each for each in events if isinstance(each, dict)), {})
