"""A wrapped skill as a release to install, with as much of its grant as an agent can enforce."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.bounds import Bounds
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document.frontmatter import body_start, parse_frontmatter
from hatch_skill_overlay.document.names import SKILL_FILE, WRAPPER_FILE, unknown_skill
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.tools import split_tools
from hatch_skill_overlay.document.yaml_editor import with_value
from hatch_skill_overlay.pins.borrowed import Borrowed
from hatch_skill_overlay.pins.grant import is_risky
from hatch_skill_overlay.pins.hazards import unbounded_in
from hatch_skill_overlay.pins.lint import examine
from hatch_skill_overlay.pins.needs import find_needs, needs_of_tool
from hatch_skill_overlay.pins.scopes import CLAUDE_TOOLS, allows, meets, tool_name
from hatch_skill_overlay.pins.wrapper import Runner, Wrapper, require_wrapper
from hatch_skill_overlay.sources.read import read_file
from hatch_skill_overlay.sources.release import Release

_SCOPE_OF_TOOL = {"web.fetch": "web.read", "web.search": "web.read"}


@dataclass(frozen=True)
class Limits:
    disallowed_tools: tuple[str, ...]
    enforced: tuple[str, ...]
    not_enforced: tuple[str, ...]


@dataclass(frozen=True)
class Bounded:
    release: Release
    disallowed: tuple[str, ...]
    reads_to_write: bool
    """Whether `Read` is left free though it is not granted."""

    def limits(self, hosts: Sequence[str]) -> Limits:
        tools = ", ".join(self.disallowed)
        blocks = f"Claude Code blocks these tools for the turn in which the skill runs: {tools}."
        enforced = (blocks,) if tools and "claude" in hosts else ()
        return Limits(self.disallowed, enforced, tuple(self._gaps(hosts)))

    def _gaps(self, hosts: Sequence[str]) -> Iterator[str]:
        others = ", ".join(host for host in hosts if host != "claude")
        yield f"Only Claude Code honours 'disallowed-tools'{others and f', not {others}'}."
        yield "It blocks whole tools, not scopes, and nothing in later turns."
        if self.reads_to_write:
            yield "Read stays free, since Claude Code changes only a file that it has read."
        if "Bash" not in self.disallowed:
            yield "The shell is granted, and a shell can do anything that the blocked tools can."
        yield "Hooks, subagents and tools that are not named, such as other MCP tools, stay free."
        yield f"We write and check {WRAPPER_FILE}, and do not promise that runx enforces it."


def bounded_release(path: Path, names: Sequence[str], places: Places) -> Bounded:
    """The release of the skill that an `X.yaml` wraps. Raises unless its pin and grant are sound.

    The `ignore` setting has no say here: it quiets reports, and this is a refusal.
    """
    governed = examine(require_wrapper(path), places)
    wrapper, borrowed = governed.wrapper, governed.borrowed
    is_tolerable = not is_risky(wrapper.runner)
    reasons = [
        replace(each, severity="error")
        for each in governed.diagnostics
        if not (each.id == "runx.overlay.tools.unbounded" and is_tolerable)
    ]
    if borrowed:
        reasons += unbounded_in(borrowed, find_needs(borrowed.texts))
        own = borrowed.ref.name
        reasons += (unknown_skill(name, {own}) for name in names if name != own)
    if borrowed and borrowed.plan:
        message = "this wraps a skill that is installed already, and we never change a wrapped file"
        hint = "Move the skill to a folder such as vendor/, wrap it there, and install that."
        reasons.append(error("wrap.installed", message, path, wrapper.line, hint))
    if reasons or borrowed is None:
        raise SkillOverlayError(*reasons)
    return with_grant(wrapper, borrowed)


def with_grant(wrapper: Wrapper, borrowed: Borrowed) -> Bounded:
    granted = _granted(wrapper.runner)
    text, disallowed = _with_limits(borrowed, granted)
    bounds = Bounds(borrowed.file.parent, Home.current(), is_foreign=True)
    # Only what the pin covers, and as it was read when the pin was checked.
    files = {
        name: replace(read_file(borrowed.path_of(name), bounds), data=data)
        for name, data in {**borrowed.bundled, SKILL_FILE: text.encode()}.items()
    }
    source = f"{wrapper.name}/{WRAPPER_FILE}"
    release = Release(borrowed.ref.name, files, borrowed.ref.version, source, borrowed.file)
    return Bounded(release, disallowed, "fs.read" not in granted and "Read" not in disallowed)


def _granted(runner: Runner) -> set[str]:
    """The tools that the runner grants; with no list, those that its scopes call for, never all."""
    by_scope = (t for t in CLAUDE_TOOLS if meets(runner.scopes, _SCOPE_OF_TOOL.get(t, t)))
    return set(map(tool_name, runner.tools or by_scope))


def _with_limits(borrowed: Borrowed, granted: set[str]) -> tuple[str, tuple[str, ...]]:
    lines = split_lines(borrowed.texts[SKILL_FILE])
    frontmatter, stop = parse_frontmatter(lines), body_start(lines)
    if errors := [each for each in frontmatter.diagnostics if each.is_error]:
        raise SkillOverlayError(*(replace(each, path=borrowed.file) for each in errors))
    approved = split_tools(frontmatter.values.get("allowed-tools"))
    # A tool such as `AskUserQuestion` needs no grant.
    outside = [tool for tool in approved if needs_of_tool(tool) and not allows(granted, tool)]
    own = split_tools(frontmatter.values.get("disallowed-tools"))
    blocked = [
        name for tool, names in CLAUDE_TOOLS.items() if tool not in granted for name in names
    ]
    if "fs.write" in granted:
        blocked = [name for name in blocked if name != "Read"]
    # To block a whole server would block those of its tools that are granted.
    servers = [
        tool
        for tool in outside
        if tool.startswith("mcp__") and not any(allows([tool], each) for each in granted)
    ]
    disallowed = tuple(dict.fromkeys([*own, *blocked, *servers]))
    # The opening `---` is YAML too, and keeps the line numbers right.
    block = "".join(lines[: stop - 1])
    if outside:
        kept = [tool for tool in approved if tool not in outside]
        block = with_value(block, borrowed.file, ["allowed-tools"], kept)
    if len(disallowed) > len(own):
        block = with_value(block, borrowed.file, ["disallowed-tools"], disallowed)
    return block + "".join(lines[stop - 1 :]), disallowed
