"""Scopes and tools: which grant covers which need."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

HARMLESS = frozenset({"fs.read", "git.read", "web.read", "repo:read", "repo.read"})
"""Scopes are open strings, so any other may change things or read secrets."""

CLAUDE_TOOLS = {
    "fs.read": ("Read", "Glob", "Grep"),
    "fs.write": ("Write", "Edit", "MultiEdit", "NotebookEdit"),
    "shell.exec": ("Bash", "PowerShell"),
    "web.fetch": ("WebFetch",),
    "web.search": ("WebSearch",),
}
"""The tools of Claude Code that each of runx's stands for."""

SHELL = "shell.exec"
COMMAND = re.compile(r"[\w./][\w ./:=@+-]*", re.ASCII)
"""What may stand in an agent's rule for a command."""

_OTHER_NAMES = {
    "fs.read": ("repo:read", "repo.read"),
    "git.read": ("repo:read", "repo.read"),
    "fs.write": ("repo:write", "repo.write"),
    "git.write": ("repo:write", "repo.write"),
}


def covers(grant: str, scope: str) -> bool:
    """Whether the grant includes the scope.

    `repo:*` covers one more segment. A star anywhere else, as in `fs.*`, is no wildcard.
    """
    if grant.endswith(":*") and scope.startswith(grant[:-1]):
        segment = scope.removeprefix(grant[:-1])
        return bool(segment) and ":" not in segment
    return grant == scope


def meets(grants: Iterable[str], need: str) -> bool:
    """Whether a need that we found is granted, under our name for it or another in public use."""
    names = (need, *_OTHER_NAMES.get(need, ()))
    return any(covers(grant, name) for grant in grants for name in names)


def intersection(one: Collection[str], other: Collection[str]) -> list[str]:
    """What both grants allow: of a wildcard and a scope below it, the scope."""
    both = [scope for scope in one if any(covers(grant, scope) for grant in other)]
    both += [scope for scope in other if any(covers(grant, scope) for grant in one)]
    return list(dict.fromkeys(both))


def allows(grants: Iterable[str], tool: str) -> bool:
    """Whether one of the grants names the tool.

    `mcp__mail` and `mcp__mail__*` stand for every tool of that server.
    """
    server = "__".join(tool.split("__")[:2])
    names = {tool_name(tool), *((server, f"{server}__*") if tool.startswith("mcp__") else ())}
    return not names.isdisjoint(map(tool_name, grants))


def tools_for(scopes: Collection[str]) -> list[str]:
    """The tools that the scopes call for, where no list names any."""
    return [t for t in CLAUDE_TOOLS if meets(scopes, "web.read" if t.startswith("web.") else t)]


def tool_name(name: str) -> str:
    """Our name for a tool, given ours or Claude Code's."""
    whole = name.partition("(")[0].strip()
    return next((tool for tool, names in CLAUDE_TOOLS.items() if whole in names), name)
