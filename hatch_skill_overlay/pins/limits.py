"""As much of a grant as Claude Code can enforce, and in plain words what it cannot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hatch_skill_overlay.diagnostics import some_of
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.pins.needs import needs_of_tool
from hatch_skill_overlay.pins.scopes import CLAUDE_TOOLS, SHELL, allows, tool_name, tools_for
from hatch_skill_overlay.pins.wrapper import Wrapper


@dataclass(frozen=True)
class Limits:
    disallowed_tools: tuple[str, ...]
    enforced: tuple[str, ...]
    not_enforced: tuple[str, ...]


def approved_outside(wrapper: Wrapper, approved: Sequence[str]) -> list[str]:
    """The pre-approved tools that are not granted. One such as `AskUserQuestion` needs no grant."""
    return [tool for tool in approved if needs_of_tool(tool) and not allows(_tools(wrapper), tool)]


def to_block(wrapper: Wrapper, approved: Sequence[str]) -> list[str]:
    """The entries for `disallowed-tools`, for a skill that pre-approves these tools."""
    granted = _tools(wrapper)
    if SHELL in granted:
        # To block `Read` would only send the agent to `cat`.
        blocked = [f"{shell}({each} *)" for each in wrapper.denied for shell in CLAUDE_TOOLS[SHELL]]
    else:
        names = (name for tool, own in CLAUDE_TOOLS.items() if tool not in granted for name in own)
        blocked = [name for name in names if not (name == "Read" and "fs.write" in granted)]
    # To block a whole server would block those of its tools that are granted.
    return blocked + [
        tool
        for tool in approved_outside(wrapper, approved)
        if tool.startswith("mcp__") and not any(allows([tool], each) for each in granted)
    ]


def limits_of(
    wrapper: Wrapper, disallowed: Sequence[str], programs: Sequence[str], hosts: Sequence[str]
) -> Limits:
    tools = ", ".join(disallowed)
    blocks = f"Claude Code blocks these tools for the turn in which the skill runs: {tools}."
    enforced = (blocks,) if tools and "claude" in hosts else ()
    return Limits(tuple(disallowed), enforced, tuple(_gaps(wrapper, programs, hosts)))


def _gaps(wrapper: Wrapper, programs: Sequence[str], hosts: Sequence[str]) -> Iterator[str]:
    granted, others = _tools(wrapper), ", ".join(host for host in hosts if host != "claude")
    yield f"Only Claude Code honours 'disallowed-tools'{others and f', not {others}'}."
    yield "It blocks tools and commands, not scopes, and nothing in later turns."
    if SHELL in granted:
        yield "The shell is granted, and a shell can do anything, so file and web tools stay free."
        if programs:
            yield f"The skill runs {some_of(programs, 20)}. Other programs stay free too."
        if wrapper.denied:
            yield (
                "A denied command still runs from a script, through 'sh -c', or with its words "
                "in another order, as in 'git -C . push'."
            )
    elif "fs.write" in granted and "fs.read" not in granted:
        yield "Read stays free, since Claude Code changes only a file that it has read."
    yield from (f"You accepted {finding}: {why}" for finding, why in wrapper.accepted.items())
    yield "Hooks, subagents and tools that are not named, such as other MCP tools, stay free."
    yield f"We write and check {WRAPPER_FILE}, and do not promise that runx enforces it."


def _tools(wrapper: Wrapper) -> set[str]:
    """The tools that are granted; with no list, those that the scopes call for, never all."""
    return set(map(tool_name, wrapper.runner.tools or tools_for(wrapper.runner.scopes)))
