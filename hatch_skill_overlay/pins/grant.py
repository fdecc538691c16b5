"""The narrowest grant that meets a skill's needs, within what the user asked for."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, error, some_of, warning
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.pins.needs.declared import needs_of_tool
from hatch_skill_overlay.pins.needs.intent import read_intent
from hatch_skill_overlay.pins.needs.model import Need
from hatch_skill_overlay.pins.scopes import (
    CLAUDE_TOOLS,
    HARMLESS,
    SHELL,
    allows,
    meets,
    tool_name,
    tools_for,
)
from hatch_skill_overlay.pins.wrapper import Runner, Wrapper

LEAST = "fs.read"
"""A skill that shows no need may still be given this, by name: the agent must read the skill."""


@dataclass(frozen=True)
class GrantLimits:
    scopes: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    intent: str = ""
    objective: str = ""

    @property
    def replace_the_grant(self) -> bool:
        """Words alone only take from a grant that there is."""
        return bool(self.scopes or self.tools)

    @property
    def texts(self) -> dict[str, str]:
        """The words that were given, by their flag."""
        texts = {"--intent": self.intent, "--objective": self.objective}
        return {flag: text for flag, text in texts.items() if text.strip()}


@dataclass(frozen=True)
class Grant:
    scopes: tuple[str, ...]
    tools: tuple[str, ...]
    refused: tuple[str, ...] = ()
    """What the flags or the intent asked for, and the skill does not need."""


def narrowest(needs: Sequence[Need], limits: GrantLimits, gone: Collection[str] = ()) -> Grant:
    pairs = {(need.scope, need.tool) for need in needs}
    if not pairs and LEAST in limits.scopes:
        pairs = {(LEAST, LEAST)}
    needed = {scope for scope, _ in pairs}
    refused = [
        asked for asked in limits.scopes if not any(meets([asked], scope) for scope in needed)
    ]
    refused += sorted(
        {s for text in limits.texts.values() for s in read_intent(text).asked} - needed
    )
    scopes = {scope for scope in needed if not limits.scopes or meets(limits.scopes, scope)}
    scopes -= set(gone)
    # The shell can do anything, so it comes only with its own scope.
    tools = {tool for scope, tool in pairs if tool and scope in scopes}
    tools -= {SHELL} - scopes
    if limits.tools or limits.scopes:
        refused += [asked for asked in limits.tools if not any(allows([asked], t) for t in tools)]
        tools = {tool for tool in tools if allows(limits.tools, tool)}
    if tools and limits.tools and not limits.scopes:
        # A scope that none of these tools could use is not part of the narrowest grant.
        scopes &= {scope for scope, tool in pairs if tool is None or tool in tools}
    return Grant(tuple(sorted(scopes)), tuple(sorted(tools)), tuple(dict.fromkeys(refused)))


def kept(runner: Runner, needs: Sequence[Need], limits: GrantLimits, gone: set[str]) -> Grant:
    """The runner's grant, less the scopes that are ruled out.

    A new pin or intent is no reason to give what was withheld, or to take what was added by hand.
    """
    tools = (t for t in runner.tools if not _serves_only(t, gone))
    scopes: list[str] = []
    for scope in runner.scopes:
        # Of `repo:write` without `fs.write`, `git.write` is left.
        rest = [
            need.scope for need in needs if meets([scope], need.scope) and need.scope not in gone
        ]
        scopes += rest if any(meets([scope], each) for each in gone) else [scope]
    return Grant(tuple(dict.fromkeys(scopes)), tuple(tools), narrowest(needs, limits).refused)


def gained(old: Runner, new: Grant) -> list[str]:
    """What the new grant allows, and the old one did not."""
    scopes = [s for s in new.scopes if "*" not in old.scopes and not meets(old.scopes, s)]
    if not old.tools or "*" in old.tools:
        return scopes
    tools = [f"the tool {t}" for t in new.tools if t not in scopes and not allows(old.tools, t)]
    return scopes + (tools if new.tools else ["tools without a list"])


def _serves_only(tool: str, scopes: set[str]) -> bool:
    served = {scope for scope, _ in needs_of_tool(tool)}
    return bool(served) and served <= scopes


def widened(grant: Grant, needs: Sequence[Need]) -> Grant:
    """The grant with these needs met. Scopes that had no list of tools still have none."""
    scopes = (*grant.scopes, *(n.scope for n in needs if not meets(grant.scopes, n.scope)))
    wanted = {n.tool for n in needs if n.tool and not allows(grant.tools, n.tool)}
    wanted -= {SHELL} - set(scopes)
    tools = (*grant.tools, *sorted(wanted)) if grant.tools or not grant.scopes else ()
    refused = tuple(each for each in grant.refused if each not in scopes)
    return replace(grant, scopes=tuple(dict.fromkeys(scopes)), tools=tools, refused=refused)


def ungranted(needs: Sequence[Need], *runners: Runner) -> dict[str, Need]:
    """Each scope that none of them grants, then each such tool, with its strongest evidence."""
    scopes = [scope for runner in runners for scope in runner.scopes]
    tools = [tool for runner in runners for tool in runner.tools]
    found: dict[str, Need] = {}
    for need in needs:
        if not meets(scopes, need.scope):
            found.setdefault(need.scope, need)
    for need in needs if tools else ():
        tool = need.tool
        if tool and not (need.scope in found or tool in found or allows(tools, tool)):
            found.setdefault(f"the tool {tool}", need)
    return found


def check_runner(runner: Runner, path: Path | None, hint: str = "") -> Iterator[Diagnostic]:
    if not runner.scopes or "*" in runner.scopes:
        message = "there are no scopes, and an empty grant never means that all is allowed"
        message = "'*' names no scope, and no grant allows all" if runner.scopes else message
        hint = hint or f"List under 'scopes:' the least that the skill needs, such as {LEAST}."
        yield error("runx.overlay.scope.empty", message, path, runner.line, hint)
    elif not runner.tools or "*" in runner.tools:
        message = f"no list of tools bounds the scopes {', '.join(runner.scopes)}"
        hint = hint or "List the tools under 'runx: allowed_tools:' of the runner."
        yield warning("runx.overlay.tools.unbounded", message, path, runner.line, hint)


def is_risky(runner: Runner) -> bool:
    """Whether it can change things or read secrets with any tool at all."""
    return "*" in runner.tools or not (runner.tools or HARMLESS.issuperset(runner.scopes))


# PART: As much of a grant as Claude Code can enforce, and in plain words what it cannot.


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
