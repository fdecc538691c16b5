"""Our hooks in the settings of the user's agents."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hatch_skill_overlay.context.agents import AGENTS, CLAUDE, Agent, StartHook
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, note, warning
from hatch_skill_overlay.disk.cache import HOOK_ARGUMENTS, USE_HOOK_ARGUMENTS
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import content_of, real_path
from hatch_skill_overlay.document.data import list_under, value_at, without_comments
from hatch_skill_overlay.installed.reach import USE_EVENTS, command_line, runs_us
from hatch_skill_overlay.setup.journal import (
    FileKind,
    SetupOffer,
    as_lf_text,
    propose_rewrite,
    unreadable,
)

_PROGRAM = "skill-overlay"
_AS_MODULE = ("-P", "-m", "hatch_skill_overlay")
"""Without -P, a package of our name in the repository would run in our place."""


class _WantedHook(NamedTuple):
    event: str
    arguments: Sequence[str]
    hook: Mapping[str, object]
    entry: Mapping[str, object]
    """The hook as an item of its event's list."""


def hook_offers(home: Home) -> Iterator[SetupOffer]:
    """An offer for Claude Code, and one for each other agent that the user has."""
    for agent in AGENTS:
        if agent.start_hook and (agent.host == CLAUDE or home.has(agent.host)):
            yield _offer(agent, agent.start_hook, home)


def without_hooks(text: str, before: str, after: str, path: Path) -> str:
    """Take out the hooks that `after` added, and whatever held nothing else."""
    old, new = (
        [(r[1], hook) for r, hook in _hooks(each, path).items()] for each in (before, after)
    )
    added = [each for each in new if each not in old]
    while routes := [r for r, hook in _hooks(text, path).items() if (r[1], hook) in added]:
        text = _without_hook_at(text, routes[0])
    for route in (*{("hooks", event): None for event, _ in added}, ("hooks",)):
        is_empty = value_at(_parse(text, path), *route) in ([], {})
        if is_empty and value_at(_parse(before, path), *route) is None:
            text = without_member(text, route)
    return text


def _offer(agent: Agent, start: StartHook, home: Home) -> SetupOffer:
    """A link, as with dotfiles, stays one: the change is made where it leads."""
    path, wanted = real_path(home.path_for(agent.host, start.file)), list(_wanted(agent, start))
    title = f"Bring your changes back whenever {agent.title} starts"
    title += ", and hand them over as it uses a skill" if agent.host == CLAUDE else ""

    def with_hooks(text: str) -> str:
        text = text if text.strip() else "{}\n"
        if not (start.is_grouped or "version" in _parse(text, path)):
            text = with_member(text, (), 1, "version")
        for each in wanted:
            text = _with_hook(text, each, path)
        return text

    try:
        changes = propose_rewrite(FileKind.HOOK, path, with_hooks)
    except SkillOverlayError as problem:
        message = "without the hook, an upgrade needs 'skill-overlay apply'"
        entries = json.dumps({each.event: [each.entry] for each in wanted})
        hint = f"To add it yourself, put this in 'hooks': {entries}"
        missing = warning("init.by-hand", message, path, hint=hint)
        return SetupOffer(title, diagnostics=(*problem.diagnostics, missing))
    found = list(_obstacles(as_lf_text(changes[0].new if changes else content_of(path)), path))
    if changes and start.next_step:
        message = f"{agent.title} runs a new hook only once you allow it"
        found.append(note("init.hook-new", message, path, start.next_step))
    return SetupOffer(title, changes, tuple(found))


def _program() -> list[str]:
    """Our program with its full path: the agent's `PATH` need not hold our environment."""
    started = absolute_path(sys.argv[0])
    folders = [started.parent] if started.stem == _PROGRAM else []
    for folder in (*folders, Path(sysconfig.get_path("scripts"))):
        if program := shutil.which(str(folder / _PROGRAM)):
            return [Path(program).as_posix()]
    return [Path(sys.executable).as_posix(), *_AS_MODULE]


def _wanted(agent: Agent, start: StartHook) -> Iterator[_WantedHook]:
    program, *words = _program()
    hook: dict[str, object]
    if agent.host == CLAUDE:
        uses = ((event, USE_HOOK_ARGUMENTS) for event in USE_EVENTS)
        for event, arguments in ((start.event, HOOK_ARGUMENTS), *uses):
            hook = {"type": "command", "command": program, "args": [*words, *arguments]}
            matcher = {"matcher": "Skill"} if event == "PostToolUse" else {}
            yield _WantedHook(event, arguments, hook, {**matcher, "hooks": [hook]})
        return
    words += (*HOOK_ARGUMENTS, "--host", agent.host)
    commands = {key: _shell_line(key, program, words) for key in start.command_keys}
    hook = {"type": "command", **commands, **start.options}
    yield _WantedHook(
        start.event, HOOK_ARGUMENTS, hook, {"hooks": [hook]} if start.is_grouped else hook
    )


def _shell_line(shell: str, program: str, words: Sequence[str]) -> str:
    if shell == "powershell":
        return " ".join(["&", "'" + program.replace("'", "''") + "'", *words])
    return shlex.join([program, *words])


def _with_hook(text: str, wanted: _WantedHook, path: Path) -> str:
    if not isinstance(_parse(text, path).get("hooks", {}).get(wanted.event, []), list):
        line = text.partition(f'"{wanted.event}"')[0].count("\n") + 1
        raise unreadable(f"'{wanted.event}' must be a list", path, line)
    ours = {
        route: hook
        for route, hook in _hooks(text, path).items()
        if route[1] == wanted.event and runs_us(command_line(hook), wanted.arguments)
    }
    if any(hook == wanted.hook or not _is_outdated(hook, wanted) for hook in ours.values()):
        return text
    for route in reversed(ours):
        text = _without_hook_at(text, route)
    entry = wanted.entry
    if options := {k: v for old in ours.values() for k, v in old.items() if k not in wanted.hook}:
        # Such as a time limit that the user has set.
        hook = {**wanted.hook, **options}
        entry = {**entry, "hooks": [hook]} if "hooks" in entry else hook
    settings = _parse(text, path)
    if "hooks" not in settings:
        return with_member(text, (), {wanted.event: [entry]}, "hooks")
    if wanted.event not in settings["hooks"]:
        return with_member(text, ["hooks"], [entry], wanted.event)
    return with_member(text, ["hooks", wanted.event], entry)


def _is_outdated(hook: Mapping[str, object], wanted: _WantedHook) -> bool:
    """Whether it has lost its program, or is just as an earlier release wrote it."""
    words = _words(hook)
    is_as_written = words[1:] in ([*wanted.arguments], [*_AS_MODULE, *wanted.arguments])
    return _is_temporary(hook) or ("args" in wanted.hook and "args" not in hook and is_as_written)


def _obstacles(text: str, path: Path) -> Iterator[Diagnostic]:
    if _parse(text, path).get("disableAllHooks") is True:
        message, hint = "'disableAllHooks' keeps the hook from running", "Remove that setting."
        yield warning("init.hook-idle", message, path, hint=hint)
    hooks = _hooks(text, path).values()
    if all(_is_temporary(hook) for hook in hooks if runs_us(command_line(hook), HOOK_ARGUMENTS)):
        message = "the hook's program lies in a cache, as with uvx, and goes when that is cleaned"
        hint = "Install this tool with 'uv tool install' or 'pipx install', and run 'init' again."
        yield warning("init.hook-idle", message, path, hint=hint)


def _words(hook: Mapping[str, object]) -> list[str]:
    if "args" in hook:
        return list(map(str, [hook.get("command"), *list_under(hook, "args")]))
    try:
        return shlex.split(command_line(hook)) or [""]
    except ValueError:
        return [""]


def _is_temporary(hook: Mapping[str, object]) -> bool:
    """Whether the hook's program is in an environment that was moved or deleted, or soon may be."""
    program = Path(_words(hook)[0])
    # The environment itself is often tagged as a cache too, so look only above it.
    is_cached = any(os.path.exists(each / "CACHEDIR.TAG") for each in program.parents[2:])
    return program.is_absolute() and (is_cached or not os.path.exists(program))


def _without_hook_at(text: str, route: Route) -> str:
    is_alone_in_group = (
        len(route) > 3 and len(value_at(json.loads(without_comments(text)), *route[:-1])) == 1
    )
    return without_member(text, route[:-2] if is_alone_in_group else route)


def _hooks(text: str, path: Path) -> dict[Route, dict[str, object]]:
    """Each hook of each event, whether it stands in a group or right in the event's list."""
    events = _parse(text, path).get("hooks", {})
    found: dict[Route, object] = {}
    for event in events:
        for number, entry in enumerate(list_under(events, event)):
            route, group = ("hooks", event, number), list_under(entry, "hooks")
            found.update({(*route, "hooks", index): hook for index, hook in enumerate(group)})
            if not group:
                found[route] = entry
    return {route: hook for route, hook in found.items() if isinstance(hook, dict)}


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(without_comments(text)) if text.strip() else {}
    except json.JSONDecodeError as problem:
        raise unreadable(f"this is not valid JSON: {problem.msg}", path, problem.lineno) from None
    except (ValueError, RecursionError):
        raise unreadable("this JSON is too deep, or has too long a number", path, None) from None
    if not isinstance(settings, dict):
        raise unreadable("the settings must be a JSON object", path, 1)
    if not isinstance(settings.get("hooks", {}), dict):
        line = text.partition('"hooks"')[0].count("\n") + 1
        raise unreadable("'hooks' must be an object", path, line)
    return settings


# PART: Add to and take from valid JSON as text, so that all the rest keeps its bytes.

Route = Sequence[str | int]
"""The keys and indexes that lead from the top to a value."""

_GAP = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)


class _JsonMember(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def with_member(text: str, route: Route, value: object, key: str | None = None) -> str:
    """Put a value last in the array, or with a key in the object, that the route leads to."""
    bare = without_comments(text)
    start = _start_of(bare, route)
    members, close = _members(bare, start)
    found = _INDENT.search(re.sub(r"(?m)^[ \t]+$", "", bare))
    is_one_line = "\n" not in text.strip() and bool(_members(bare, _start_of(bare, ()))[0])
    step = None if is_one_line else found[0] if found else "  "
    member = json.dumps(value, indent=step, ensure_ascii=False)
    member = member if key is None else f"{json.dumps(key)}: {member}"
    outer = "" if step is None else "\n" + step * len(route)
    inner = outer + (step or "")
    member = inner + member.replace("\n", inner)
    if members:
        return f"{text[: members[-1].end]},{member}{text[members[-1].end :]}"
    remarks = text[start + 1 : close].rstrip()
    return f"{text[: start + 1]}{remarks}{member}{outer}{text[close:]}"


def without_member(text: str, route: Route) -> str:
    bare = without_comments(text)
    start = _start_of(bare, route[:-1])
    members, close = _members(bare, start)
    index = max(number for number, member in enumerate(members) if member.key == route[-1])
    if index:
        return text[: members[index - 1].end] + text[members[index].end :]
    if len(members) > 1:
        return text[: members[0].start] + text[members[1].start :]
    return text[: start + 1] + text[close:]


def _start_of(text: str, route: Route) -> int:
    start = _skip(text, 0)
    for key in route:
        # Of two equal keys the last counts.
        start = {member.key: member for member in _members(text, start)[0]}[key].value_start
    return start


def _members(text: str, start: int) -> tuple[list[_JsonMember], int]:
    """The members of the object or array at `start`, and the place of its closing bracket."""
    decoder, at = json.JSONDecoder(), _skip(text, start + 1)
    members: list[_JsonMember] = []
    while text[at] not in "]}":
        key, key_end = decoder.raw_decode(text, at) if text[start] == "{" else (len(members), at)
        value_start = _skip(text, key_end)
        members.append(_JsonMember(key, at, value_start, decoder.raw_decode(text, value_start)[1]))
        at = _skip(text, members[-1].end)
    return members, at


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at
