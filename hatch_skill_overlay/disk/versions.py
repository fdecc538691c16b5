"""Read what an earlier run stored. No release guesses at the format of a later one."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from hatch_skill_overlay.diagnostics import SkillOverlayError, error

_T = TypeVar("_T")


def require_known_format(version: int, newest: int, path: Path) -> None:
    if version > newest:
        message, hint = "a newer skill-overlay wrote this file", "Upgrade hatch-skill-overlay."
        raise SkillOverlayError(error("format.newer", message, path, hint=hint))


def parse_stored(
    data: bytes, path: Path, newest: int, parse: Callable[[Any], _T], key: str = "version"
) -> _T | None:
    """What `parse` makes of a JSON file of ours, or `None` if the file is damaged."""
    try:
        document = json.loads(data)
        require_known_format(document[key], newest, path)
        return parse(document)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
