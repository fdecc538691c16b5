"""Read `allowed-tools` and `disallowed-tools`, however the author wrote them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

ALLOWED, BLOCKED = "allowed-tools", "disallowed-tools"

_PIECE = re.compile(r"[()]|[\s,]+|[^()\s,]+")


def split_tools(value: object) -> list[str]:
    """The tools of a list, or of a string with commas or spaces outside parentheses, each once."""
    items = value if isinstance(value, list | tuple) else [value]
    tools = (tool for item in items for tool in _split(_as_written(item)))
    return list(dict.fromkeys(filter(None, (tool.strip("[]'\"") for tool in tools))))


def _as_written(item: object) -> str:
    # YAML reads the unquoted item `Bash(git commit: *)` as a mapping.
    if isinstance(item, dict):
        return " ".join(
            f"{key}: {rest}" if isinstance(rest, str) and "(" in str(key) else str(key)
            for key, rest in item.items()
            if rest is not False
        )
    return item if isinstance(item, str) else ""


def _split(text: str) -> Iterator[str]:
    start = depth = 0
    for piece in _PIECE.finditer(text):
        if piece[0] == "(":
            depth += 1
        elif piece[0] == ")":
            depth = max(depth - 1, 0)
        elif not depth and not piece[0].replace(",", "").strip():
            if text.startswith("(", piece.end()):
                continue
            yield text[start : piece.start()]
            start = piece.end()
    yield text[start:].strip()


def widenings(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Each key by which the new frontmatter lets a skill do more, and in what way."""
    for key, verb, fewer, more in ((ALLOWED, "allows", old, new), (BLOCKED, "unblocks", new, old)):
        known = split_tools(fewer.get(key))
        if tools := [tool for tool in split_tools(more.get(key)) if tool not in known]:
            yield key, f"{verb} {', '.join(tools)}"
    if new.get("hooks") and new["hooks"] != old.get("hooks"):
        yield "hooks", "sets hooks, which run commands"
