"""The names of scopes and tools, which name covers which, and a skill's need for one.

A scope says what a skill may do, as in `web.read`. A tool is an agent's means of doing so.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

FS_READ = "fs.read"
FS_WRITE = "fs.write"
SHELL = "shell.exec"
GIT_READ = "git.read"
GIT_WRITE = "git.write"
WEB_READ = "web.read"
WEB_WRITE = "web.write"
SECRETS = "secrets.read"
SCOPES = (FS_READ, FS_WRITE, SHELL, GIT_READ, GIT_WRITE, WEB_READ, WEB_WRITE, SECRETS)
WRITE_SCOPES = frozenset({FS_WRITE, GIT_WRITE, WEB_WRITE})

# The tools for files and the shell have the names of their scopes.
WEB_FETCH = "web.fetch"
WEB_SEARCH = "web.search"
CLAUDE_TOOLS = {
    FS_READ: ("Read", "Glob", "Grep"),
    FS_WRITE: ("Write", "Edit", "MultiEdit", "NotebookEdit"),
    SHELL: ("Bash", "PowerShell"),
    WEB_FETCH: ("WebFetch",),
    WEB_SEARCH: ("WebSearch",),
}

_SCOPE_ALIASES = {
    **dict.fromkeys((FS_READ, GIT_READ), ("repo:read", "repo.read")),
    **dict.fromkeys((FS_WRITE, GIT_WRITE), ("repo:write", "repo.write")),
}
# By scope and tool, what the agents call that tool, in lower case and without `_` or `.`.
_AGENT_TOOLS = {
    (FS_READ, FS_READ): "fsread read glob grep ls notebookread readfile readmanyfiles "
    "listdirectory",
    (FS_WRITE, FS_WRITE): "fswrite write edit multiedit notebookedit writefile editfile applypatch",
    (SHELL, SHELL): "shellexec bash shell powershell runshellcommand runinterminal terminal exec",
    (WEB_READ, WEB_FETCH): "webfetch fetch",
    (WEB_READ, WEB_SEARCH): "websearch googlewebsearch",
}
_LOCAL_MCP_SERVERS = {"filesystem": (FS_READ, FS_WRITE), "git": (GIT_READ, GIT_WRITE)}
_READING_VERB = re.compile(
    r"get|list|search|read|fetch|find|query|view|show|describe|resolve|lookup|status|log|diff"
    r"|snapshot|screenshot|navigate|scrape|crawl|docs?|context|ask|check"
)
_WRITING_VERB = re.compile(
    r"create|update|delete|remove|add|send|post|write|edit|set|merge|push|move|execute|run|upload"
    r"|publish|deploy|save"
)


def covers_scope(granted: str, scope: str) -> bool:
    """Return whether one granted scope includes another scope.

    `repo:*` covers one more segment. A star anywhere else, as in `fs.*`, is no wildcard.
    """
    if granted.endswith(":*") and scope.startswith(granted[:-1]):
        segment = scope.removeprefix(granted[:-1])
        return bool(segment) and ":" not in segment
    return granted == scope


def meets(granted: Iterable[str], scope: str) -> bool:
    """Return whether the scope is granted, under our name or under another in public use."""
    names = (scope, *_SCOPE_ALIASES.get(scope, ()))
    return any(covers_scope(each, name) for each in granted for name in names)


def grants_tool(granted: Iterable[str], tool: str) -> bool:
    """Return whether the tool is granted. `mcp__mail` and `mcp__mail__*` grant a whole server."""
    names = {our_tool_name(tool)}
    if tool.startswith("mcp__"):
        server = "__".join(tool.split("__")[:2])
        names |= {server, f"{server}__*"}
    return not names.isdisjoint(map(our_tool_name, granted))


def tools_for_scopes(scopes: Collection[str]) -> list[str]:
    """Return the tools that the scopes call for, for a grant that lists no tools."""
    return [tool for scope, tool in _AGENT_TOOLS if meets(scopes, scope)]


def our_tool_name(name: str) -> str:
    """Return our name for a tool, given either our name or Claude Code's."""
    bare = name.partition("(")[0].strip()
    return next((tool for tool, names in CLAUDE_TOOLS.items() if bare in names), name)


def scopes_of_tool(tool: str) -> list[tuple[str, str]]:
    """Return the scopes that an agent's tool uses, each with our name for the tool."""
    name = tool.partition("(")[0].strip()
    if name == "*":
        return list(_AGENT_TOOLS)
    if not name.startswith("mcp__"):
        plain = name.lower().replace("_", "").replace(".", "")
        return [pair for pair, names in _AGENT_TOOLS.items() if plain in names.split()]
    server, _, action = name.removeprefix("mcp__").partition("__")
    read, write = _LOCAL_MCP_SERVERS.get(server, (WEB_READ, WEB_WRITE))
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", action).lower())
    if words == ["ask", "user", "question"]:
        return []
    if any(map(_WRITING_VERB.fullmatch, words)):
        return [(write, name)]
    if any(map(_READING_VERB.fullmatch, words)):
        return [(read, name)]
    return [(read, name), (write, name)]


UNBOUNDED = "unbounded"
"""A need's `scope` where the skill runs code that no pin covers, such as a download."""


@dataclass(frozen=True)
class Need:
    """A scope that a skill uses, with the line that shows it."""

    scope: str
    line: int
    reason: str
    tool: str | None = SHELL
    """The agent's tool that meets the need, if the skill shows which."""
    command: str = ""
    """The command that has the need, if there is one, as in `gh pr create`."""
    file: str = ""
    excerpt: str = ""
    """A short piece of the line, without secrets."""


@dataclass(frozen=True)
class NeedsFound:
    """Everything that the finder learned about one skill."""

    needs: tuple[Need, ...] = ()
    """The needs in the order of `SCOPES`, and within a scope the strongest evidence first."""
    unbounded: tuple[Need, ...] = ()
    """The lines that run code which no pin covers."""
    commands: tuple[str, ...] = ()
    """Each program that the skill runs, with its subcommands, as in `gh pr create`."""

    @property
    def programs(self) -> list[str]:
        return sorted({command.split()[0] for command in self.commands})
