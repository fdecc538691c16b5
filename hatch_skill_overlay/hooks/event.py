"""Read what an agent says of the event that it calls us for, and never wait long for that."""

from __future__ import annotations

import json
import os
import threading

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
