"""Work out a grant's scopes and tools, check them, and say how much Claude Code can enforce."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.diagnostics import Diagnostic, error, some_of, warning
from hatch_skill_overlay.document.frontmatter import (
    DISALLOWED_TOOLS,
    parse_frontmatter,
    split_tools,
)
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.document.text import read_searchable, split_lines
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.pins.scopes import (
    CLAUDE_TOOLS,
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
    SHELL,
    WEB_FETCH,
    WEB_READ,
    Need,
    grants_tool,
    meets,
    our_tool_name,
    scopes_of_tool,
    tools_for_scopes,
)
from hatch_skill_overlay.pins.wrapper import Runner, Wrapper

# Scopes are open strings, so any other scope may change things or read secrets.
_HARMLESS_SCOPES = frozenset({FS_READ, GIT_READ, WEB_READ, "repo:read", "repo.read"})
_TOOL_BY_SCOPE = {
    **dict.fromkeys((SHELL, GIT_READ, GIT_WRITE), SHELL),
    FS_READ: FS_READ,
    FS_WRITE: FS_WRITE,
    WEB_READ: WEB_FETCH,
}


@dataclass(frozen=True)
class Limits:
    """The tools that an installed skill blocks, with sentences on what is and is not enforced."""

    disallowed_tools: tuple[str, ...]
    enforced: tuple[str, ...]
    not_enforced: tuple[str, ...]


def needs_added_by_user(reasons: Mapping[str, str]) -> list[Need]:
    """Return a need for each scope of `--grant`, given the user's reason for each."""
    return [
        Need(scope, 0, "you granted it", _TOOL_BY_SCOPE.get(scope), file=WRAPPER_FILE, excerpt=why)
        for scope, why in reasons.items()
    ]


def narrowest_grant(
    needs: Sequence[Need],
    only_scopes: Collection[str] = (),
    only_tools: Collection[str] = (),
    withheld: Collection[str] = (),
) -> Runner:
    """Return the least grant that meets the needs, within the limits of `--scope` and `--tool`."""
    pairs = {(need.scope, need.tool) for need in needs}
    # A skill that shows no need may still be given `fs.read` by name: the agent must read it.
    if not pairs and FS_READ in only_scopes:
        pairs = {(FS_READ, FS_READ)}
    scopes = {scope for scope, _ in pairs if not only_scopes or meets(only_scopes, scope)}
    scopes -= set(withheld)
    tools = {tool for scope, tool in pairs if tool and scope in scopes}
    # The shell can do anything, so it comes only with its own scope.
    tools -= {SHELL} - scopes
    if only_tools or only_scopes:
        tools = {tool for tool in tools if grants_tool(only_tools, tool)}
    if tools and only_tools and not only_scopes:
        # A scope that none of these tools could use is not part of the narrowest grant.
        scopes &= {scope for scope, tool in pairs if tool is None or tool in tools}
    return Runner(scopes=tuple(sorted(scopes)), tools=tuple(sorted(tools)))


def without_scopes(runner: Runner, withheld: set[str]) -> Runner:
    """Return the grant without the withheld scopes, and without the tools that only those use."""
    scopes = [scope for scope in runner.scopes if not any(meets([scope], w) for w in withheld)]
    tools = []
    for tool in runner.tools:
        used = {scope for scope, _ in scopes_of_tool(tool)}
        if not used or used - withheld:
            tools.append(tool)
    return replace(runner, scopes=tuple(scopes), tools=tuple(tools))


def with_scopes(runner: Runner, added: Collection[str]) -> Runner:
    """Return the grant with the scopes of `--grant` added, and their tools if it lists tools."""
    scopes = (*runner.scopes, *(scope for scope in added if not meets(runner.scopes, scope)))
    needed = filter(None, map(_TOOL_BY_SCOPE.get, added))
    missing = {tool for tool in needed if not grants_tool(runner.tools, tool)}
    missing -= {SHELL} - set(scopes)
    tools = (*runner.tools, *sorted(missing)) if runner.tools or not runner.scopes else ()
    return replace(runner, scopes=scopes, tools=tools)


def newly_allowed(old: Runner, new: Runner) -> list[str]:
    """Return the scopes and tools that the new grant allows and the old grant did not."""
    scopes = [s for s in new.scopes if "*" not in old.scopes and not meets(old.scopes, s)]
    if not old.tools or "*" in old.tools:
        return scopes
    tools = [t for t in new.tools if t not in scopes and not grants_tool(old.tools, t)]
    return scopes + ([f"the tool {t}" for t in tools] if new.tools else ["tools without a list"])


def ungranted_needs(needs: Sequence[Need], *runners: Runner) -> dict[str, Need]:
    """Return each scope, then each tool, that no runner grants, with its strongest evidence."""
    scopes = [scope for runner in runners for scope in runner.scopes]
    tools = [tool for runner in runners for tool in runner.tools]
    found: dict[str, Need] = {}
    for need in needs:
        if not meets(scopes, need.scope):
            found.setdefault(need.scope, need)
    for need in needs if tools else ():
        tool = need.tool
        if tool and not (need.scope in found or tool in found or grants_tool(tools, tool)):
            found.setdefault(f"the tool {tool}", need)
    return found


def check_runner(runner: Runner, path: Path | None, hint: str = "") -> Iterator[Diagnostic]:
    """Yield an error if the grant names no scopes, or a warning if it lists no tools."""
    if not runner.scopes or "*" in runner.scopes:
        message = "this file gives the skill no permissions, as 'scopes' is missing, empty or '*'"
        hint = (
            hint
            or f"Under 'scopes:', list the permissions that the skill needs, such as {FS_READ}."
        )
        yield error("runx.overlay.scope.empty", message, path, runner.line, hint)
    elif not runner.tools or "*" in runner.tools:
        scopes = ", ".join(runner.scopes)
        message = f"this file lists no tools, although it permits {scopes}"
        hint = hint or "Under the runner's 'runx:', add a line such as 'allowed_tools: [fs.read]'."
        yield warning("runx.overlay.tools.unbounded", message, path, runner.line, hint)


def can_harm_with_any_tool(runner: Runner) -> bool:
    """Return whether the grant can change things or read secrets with any tool at all."""
    return "*" in runner.tools or not (runner.tools or _HARMLESS_SCOPES.issuperset(runner.scopes))


def approved_but_not_granted(wrapper: Wrapper, approved: Sequence[str]) -> list[str]:
    """Return the skill's pre-approved tools that need a scope and are not in the grant."""
    granted = _granted_tools(wrapper)
    return [tool for tool in approved if scopes_of_tool(tool) and not grants_tool(granted, tool)]


def tools_to_block(wrapper: Wrapper, approved: Sequence[str]) -> list[str]:
    """Return the entries for `disallowed-tools`, for a skill that pre-approves these tools."""
    granted = _granted_tools(wrapper)
    if SHELL in granted:
        # To block `Read` would only send the agent to `cat`.
        blocked = [f"{shell}({each} *)" for each in wrapper.denied for shell in CLAUDE_TOOLS[SHELL]]
    else:
        names = (name for tool, own in CLAUDE_TOOLS.items() if tool not in granted for name in own)
        blocked = [name for name in names if not (name == "Read" and FS_WRITE in granted)]
    for tool in approved_but_not_granted(wrapper, approved):
        # To block a whole MCP server would block those of its tools that are granted.
        if tool.startswith("mcp__") and not any(grants_tool([tool], each) for each in granted):
            blocked.append(tool)
    return blocked


def denied_commands(plan: SkillPlan) -> tuple[str, ...]:
    """Return the commands that Claude Code denies the skill now, going by its live file."""
    if not any(each.agent.host == CLAUDE and not each.obstacle for each in plan.reaches):
        return ()
    frontmatter = parse_frontmatter(split_lines(read_searchable(plan.skill.file)))
    tools = split_tools(frontmatter.values.get(DISALLOWED_TOOLS))
    return tuple(rule[1] for tool in tools if (rule := re.fullmatch(r"Bash\((.+)[ :]\*\)", tool)))


def describe_enforcement(
    wrapper: Wrapper, disallowed: Sequence[str], programs: Sequence[str], hosts: Sequence[str]
) -> Limits:
    """Describe what is and is not enforced when the skill is installed for these hosts."""
    tools = ", ".join(disallowed)
    blocks = f"Claude Code blocks these tools for the turn in which the skill runs: {tools}."
    enforced = (blocks,) if tools and "claude" in hosts else ()
    not_enforced = tuple(_describe_unenforced_limits(wrapper, programs, hosts))
    return Limits(tuple(disallowed), enforced, not_enforced)


def _describe_unenforced_limits(
    wrapper: Wrapper, programs: Sequence[str], hosts: Sequence[str]
) -> Iterator[str]:
    granted, others = _granted_tools(wrapper), ", ".join(host for host in hosts if host != "claude")
    yield f"Only Claude Code honours 'disallowed-tools'{others and f', not {others}'}."
    yield "That key blocks tools and commands for one turn. It does not enforce scopes."
    if SHELL in granted:
        yield "File and web tools are not blocked, since the skill may use the shell anyway."
        if programs:
            yield f"The skill runs {some_of(programs, 20)}. Other programs are not blocked either."
        if wrapper.denied:
            yield (
                "A denied command still runs from a script, through 'sh -c', or with its words "
                "in another order, as in 'git -C . push'."
            )
    elif FS_WRITE in granted and FS_READ not in granted:
        yield "Read is not blocked, since Claude Code changes only a file that it has read."
    yield from (f"You accepted {finding}: {why}" for finding, why in wrapper.accepted.items())
    yield "Hooks, subagents and unlisted tools, such as other MCP tools, are not blocked."
    yield f"Today's runx does not read {WRAPPER_FILE}, and we do not promise that runx ever will."


def _granted_tools(wrapper: Wrapper) -> set[str]:
    """Return the tools that the grant lists, or if it lists none, those that its scopes need."""
    return set(map(our_tool_name, wrapper.runner.tools or tools_for_scopes(wrapper.runner.scopes)))
