"""Read the `hosts` setting: for each host, what it gets otherwise than the source has it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from hatch_skill_overlay.diagnostics import did_you_mean
from hatch_skill_overlay.document.fitting import Fit

Readers = Mapping[str, Callable[[object], Any]]


class HostKeyError(ValueError):
    """A fault in one host's table. Its text is the hint."""

    def __init__(self, host: str, key: str, hint: str) -> None:
        super().__init__(hint)
        self.host, self.key = host, key


def read_fit(host: str, table: object, shared: Readers) -> Fit:
    """`shared` reads the keys that are the project's settings too."""
    readers = {**shared, "drop-keys": _keys, "keep-keys": _keys, "replace": _pairs}
    if not isinstance(table, Mapping):
        raise HostKeyError(host, "", f"Give a table with some of: {', '.join(readers)}.")
    values = {}
    for key, raw in table.items():
        if key not in readers:
            hint = f"{did_you_mean(str(key), readers)}A host has: {', '.join(readers)}."
            raise HostKeyError(host, key, hint)
        try:
            values[key.replace("-", "_")] = readers[key](raw)
        except ValueError as problem:
            raise HostKeyError(host, key, str(problem)) from None
    if "drop-keys" in table and "keep-keys" in table:
        raise HostKeyError(host, "keep-keys", "Give either 'drop-keys' or 'keep-keys'.")
    return Fit(**values)


def _keys(value: object) -> tuple[str, ...]:
    if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        raise ValueError('Give a list of frontmatter keys: ["hooks", "allowed-tools"]')
    return tuple(value)


def _pairs(value: object) -> dict[str, str]:
    pairs = dict(value) if isinstance(value, Mapping) else {"": ""}
    if not all(old and isinstance(old, str) and isinstance(new, str) for old, new in pairs.items()):
        raise ValueError('Give a table of texts, both in quotes: { "CLAUDE.md" = "AGENTS.md" }')
    return pairs
