"""What the frontmatter asks for, and what an agent's tools stand for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hatch_skill_overlay.document.frontmatter import Frontmatter, body_start, split_tools
from hatch_skill_overlay.pins.needs.code import shell_clues
from hatch_skill_overlay.pins.needs.model import (
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
    SECRETS,
    SHELL,
    WEB_FETCH,
    WEB_READ,
    WEB_SEARCH,
    WEB_WRITE,
    Clue,
    Source,
)

# By name in lower case, without underscores, across the agents.
_TOOLS = {
    (FS_READ, FS_READ): "fsread read glob grep ls notebookread readfile readmanyfiles "
    "listdirectory",
    (FS_WRITE, FS_WRITE): "fswrite write edit multiedit notebookedit writefile editfile applypatch",
    (SHELL, SHELL): "shellexec bash shell powershell runshellcommand runinterminal terminal exec",
    (WEB_READ, WEB_FETCH): "webfetch fetch",
    (WEB_READ, WEB_SEARCH): "websearch googlewebsearch",
}
_READING_VERBS = re.compile(
    r"(?<![a-z])(?:get|list|search|read|fetch|find|query|view|show|describe|resolve|lookup|status"
    r"|log|diff|snapshot|screenshot|navigate|scrape|crawl|docs?|context|ask|check)(?![a-z])"
)
_WRITING_VERBS = re.compile(
    r"(?<![a-z])(?:create|update|delete|remove|add|send|post|write|edit|set|merge|push|move"
    r"|execute|run|upload|publish|deploy|save)(?![a-z])"
)
_LOCAL_SERVERS = {"filesystem": (FS_READ, FS_WRITE), "git": (GIT_READ, GIT_WRITE)}


def needs_of_tool(tool: str) -> list[tuple[str, str]]:
    """The scopes of an agent's tool, each with our name for the tool."""
    name = tool.partition("(")[0].strip()
    if name == "*":
        return list(_TOOLS)
    if not name.startswith("mcp__"):
        plain = name.lower().replace("_", "").replace(".", "")
        return [need for need, names in _TOOLS.items() if plain in names.split()]
    server, _, action = name.removeprefix("mcp__").partition("__")
    read, write = _LOCAL_SERVERS.get(server, (WEB_READ, WEB_WRITE))
    action = re.sub("(?<=[a-z])(?=[A-Z])", "_", action).lower()
    if action == "ask_user_question":
        return []
    if _WRITING_VERBS.search(action):
        return [(write, name)]
    return [(read, name)] if _READING_VERBS.search(action) else [(read, name), (write, name)]


def declared_clues(frontmatter: Frontmatter, lines: Sequence[str]) -> Iterator[Clue]:
    block = lines[: body_start(lines)]
    for key in ("allowed-tools", "allowed_tools", "tools"):
        start = frontmatter.key_lines.get(key, 0)
        value = frontmatter.values.get(key)
        if start and not frontmatter.readable:
            value = [value, *_lines_below(block, start)]
        for tool in split_tools(value):
            yield from _tool_clues(tool, key, _line_of(tool, block, start))
    if start := frontmatter.key_lines.get("hooks", 0):
        yield from _hook_clues(block, start)


def _tool_clues(tool: str, key: str, line: int) -> Iterator[Clue]:
    reason = f"{key} lists {tool}"
    needs = needs_of_tool(tool)
    for scope, ours in needs:
        yield Clue(scope, ours, line, reason, Source.DECLARED)
    if needs == [(SHELL, SHELL)]:
        command = tool.partition("(")[2].removesuffix(")").replace(":*", " *")
        for clue in shell_clues(command, line, Source.DECLARED):
            if clue.scope != SHELL:
                yield replace(clue, reason=reason)


def _hook_clues(block: Sequence[str], start: int) -> Iterator[Clue]:
    below = _lines_below(block, start)
    for index, text in enumerate([block[start - 1], *below]):
        line = start + index
        if match := re.search(r"""\bcommand["']?:[ \t]*(\S.*)""", text):
            command = match[1].strip()
            if command[0] in "|>":
                command = "\n".join(_nested(block, line))
            elif command[0] in "'\"":
                quote = command[0]
                command = command[1:].rpartition(quote)[0].replace('\\"', '"').replace("''", "'")
            yield Clue(SHELL, SHELL, line, "a hook runs a command", Source.DECLARED)
            yield from shell_clues(command, line + (match[1][0] in "|>"), Source.DECLARED)
        elif re.search(r"\burl:[ \t]*\S", text):
            yield Clue(WEB_WRITE, None, line, "a hook posts to a URL", Source.DECLARED)
        elif re.search(r"\ballowedEnvVars:", text):
            yield Clue(SECRETS, None, line, "a hook sends variables", Source.DECLARED)


def _lines_below(block: Sequence[str], line: int) -> list[str]:
    """The value of a key as text, which still works where the YAML is broken."""
    return [text.strip().removeprefix("- ") for text in _nested(block, line)]


def _nested(block: Sequence[str], line: int) -> Iterator[str]:
    indent = len(block[line - 1]) - len(block[line - 1].lstrip())
    for text in block[line:-1]:
        if text[: indent + 1].strip() and not text.startswith("- "):
            return
        yield text.rstrip()


def _line_of(tool: str, block: Sequence[str], start: int) -> int:
    return next((n for n, text in enumerate(block[start - 1 :], start) if tool in text), start)
