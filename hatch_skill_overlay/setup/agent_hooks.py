"""Add our hooks to the JSON settings of the user's agents, and take them out again.

The settings are edited as text, so that their comments and layout stay as they are.
"""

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

from hatch_skill_overlay.context.agents import AGENTS, CLAUDE, Agent, Home, StartHook
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, note, warning
from hatch_skill_overlay.disk.cache import HOOK_ARGUMENTS, USE_HOOK_ARGUMENTS
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import bytes_or_none, real_path
from hatch_skill_overlay.document.text import list_under, value_at, without_comments
from hatch_skill_overlay.installed.reach import USE_EVENTS, command_line, runs_this_tool
from hatch_skill_overlay.setup.offers import (
    FileKind,
    SetupOffer,
    as_lf_text,
    propose_rewrite,
    unreadable_error,
)

_PROGRAM = "skill-overlay"
_AS_MODULE = ("-P", "-m", "hatch_skill_overlay")
"""Without -P, a package of our name in the repository would run in our place."""
_SEPARATORS = re.compile(r"[\s,:]*")

_Route = Sequence[str | int]
"""The keys and indexes that lead from the top of a JSON document to a value."""
_Hook = Mapping[str, object]


class _WantedHook(NamedTuple):
    """A hook that an agent should run, with our arguments, on one event."""

    event: str
    arguments: Sequence[str]
    hook: _Hook
    group: Mapping[str, str] | None
    """The other keys of the group that holds the hook. `None` if the agent has no groups."""

    @property
    def list_item(self) -> Mapping[str, object]:
        """The JSON value for the event's list: the hook, or a group that holds it."""
        return self.hook if self.group is None else {**self.group, "hooks": [self.hook]}


class _JsonMember(NamedTuple):
    """The place of an object's member, or of an array's item, in JSON text."""

    key: str | int
    start: int
    value_start: int
    end: int


def hook_offers(home: Home) -> Iterator[SetupOffer]:
    """Yield an offer for Claude Code, and for each other agent that the user has."""
    for agent in AGENTS:
        if agent.start_hook and (agent.host == CLAUDE or home.has(agent.host)):
            yield _offer_hooks(agent, agent.start_hook, home)


def without_hooks(text: str, before: str, after: str, path: Path) -> str:
    """Remove the hooks that `after` added to `before`, and containers that held nothing else."""
    _require_valid_settings(text, path)
    old = [(route[1], hook) for route, hook in _find_hooks(before).items()]
    new = [(route[1], hook) for route, hook in _find_hooks(after).items()]
    added = [each for each in new if each not in old]
    for route, hook in reversed(_find_hooks(text).items()):
        if (route[1], hook) in added:
            text = _without_hook(text, route)
    for route in [("hooks", event) for event, _ in added] + [("hooks",)]:
        if (
            value_at(_parse_jsonc(text), *route) in ([], {})
            and value_at(_parse_jsonc(before), *route) is None
        ):
            text = _without_member(text, route)
    return text


def _offer_hooks(agent: Agent, start: StartHook, home: Home) -> SetupOffer:
    """Return the offer to add our hooks to one agent's settings file."""
    # Settings that are a link into the user's dotfiles stay a link.
    path = real_path(home.path_for(agent.host, start.file))
    wanted = list(_wanted_hooks(agent, start))
    title = f"Bring your changes back whenever {agent.title} starts"
    title += ", and hand them over as it uses a skill" if agent.host == CLAUDE else ""

    def with_hooks(text: str) -> str:
        text = text if text.strip() else "{}\n"
        _require_valid_settings(text, path, [each.event for each in wanted])
        if not start.is_grouped and "version" not in _parse_jsonc(text):
            text = _with_member(text, (), 1, "version")
        for each in wanted:
            text = _with_hook(text, each)
        return text

    try:
        changes = propose_rewrite(FileKind.HOOK, path, with_hooks)
    except SkillOverlayError as problem:
        message = "without the hook, you have to run 'skill-overlay apply' after each upgrade"
        entries = json.dumps({each.event: [each.list_item] for each in wanted})
        hint = f"To add the hook yourself, put this in 'hooks': {entries}"
        missing = warning("init.by-hand", message, path, hint=hint)
        return SetupOffer(title, diagnostics=(*problem.diagnostics, missing))
    remarks = list(
        _idle_warnings(as_lf_text(changes[0].new if changes else bytes_or_none(path)), path)
    )
    if changes and start.next_step:
        message = f"{agent.title} runs a new hook only once you allow it"
        remarks.append(note("init.hook-idle", message, path, start.next_step))
    return SetupOffer(title, changes, remarks)


def _own_command() -> list[str]:
    """Return our program by its full path, since an agent's `PATH` may lack our environment."""
    started = absolute_path(sys.argv[0])
    folders = [started.parent] if started.stem == _PROGRAM else []
    for folder in (*folders, Path(sysconfig.get_path("scripts"))):
        if program := shutil.which(str(folder / _PROGRAM)):
            return [Path(program).as_posix()]
    return [Path(sys.executable).as_posix(), *_AS_MODULE]


def _wanted_hooks(agent: Agent, start: StartHook) -> Iterator[_WantedHook]:
    """Yield each hook that the agent's settings need in order to run this tool."""
    program, *words = _own_command()
    hook: _Hook
    if agent.host == CLAUDE:
        for event in (start.event, *USE_EVENTS):
            arguments = HOOK_ARGUMENTS if event == start.event else USE_HOOK_ARGUMENTS
            hook = {"type": "command", "command": program, "args": [*words, *arguments]}
            group = {"matcher": "Skill"} if event == "PostToolUse" else {}
            yield _WantedHook(event, arguments, hook, group)
        return
    words += (*HOOK_ARGUMENTS, "--host", agent.host)
    commands = {
        shell: _quote_command_for_shell(shell, program, words) for shell in start.command_keys
    }
    hook = {"type": "command", **commands, **start.options}
    yield _WantedHook(start.event, HOOK_ARGUMENTS, hook, {} if start.is_grouped else None)


def _quote_command_for_shell(shell: str, program: str, words: Sequence[str]) -> str:
    if shell == "powershell":
        return " ".join(["&", "'" + program.replace("'", "''") + "'", *words])
    return shlex.join([program, *words])


def _with_hook(text: str, wanted: _WantedHook) -> str:
    """Add the hook, unless a working hook of ours is there. An outdated hook is replaced."""
    ours = {
        route: hook
        for route, hook in _find_hooks(text).items()
        if route[1] == wanted.event and runs_this_tool(command_line(hook), wanted.arguments)
    }
    if any(hook == wanted.hook or not _is_outdated(hook, wanted) for hook in ours.values()):
        return text
    for route, old in reversed(ours.items()):
        text = _without_hook(text, route)
        # The user may have set more keys, such as a time limit.
        wanted = wanted._replace(hook={**old, **wanted.hook})
    events = _parse_jsonc(text).get("hooks")
    if events is None:
        return _with_member(text, (), {wanted.event: [wanted.list_item]}, "hooks")
    if wanted.event not in events:
        return _with_member(text, ["hooks"], [wanted.list_item], wanted.event)
    return _with_member(text, ["hooks", wanted.event], wanted.list_item)


def _without_hook(text: str, route: _Route) -> str:
    """Remove one hook from the JSON text, and its group if that holds no other hook."""
    is_alone_in_group = len(route) > 3 and len(value_at(_parse_jsonc(text), *route[:-1])) == 1
    return _without_member(text, route[:-2] if is_alone_in_group else route)


def _is_outdated(hook: _Hook, wanted: _WantedHook) -> bool:
    """Return whether the hook's program may vanish, or the hook has an earlier release's form."""
    is_old_form = "args" in wanted.hook and "args" not in hook
    is_unedited = _hook_command_as_argv(hook)[1:] in (
        [*wanted.arguments],
        [*_AS_MODULE, *wanted.arguments],
    )
    return _has_temporary_program(hook) or (is_old_form and is_unedited)


def _has_temporary_program(hook: _Hook) -> bool:
    """Return whether the hook's program is gone, or lies in a cache that may be cleaned."""
    program = Path(_hook_command_as_argv(hook)[0])
    # The environment itself is often tagged as a cache too, so look only above it.
    is_cached = any(os.path.exists(folder / "CACHEDIR.TAG") for folder in program.parents[2:])
    return program.is_absolute() and (is_cached or not os.path.exists(program))


def _hook_command_as_argv(hook: _Hook) -> list[str]:
    if "args" in hook:
        return list(map(str, [hook.get("command"), *list_under(hook, "args")]))
    try:
        return shlex.split(command_line(hook)) or [""]
    except ValueError:
        return [""]


def _idle_warnings(text: str, path: Path) -> Iterator[Diagnostic]:
    """Yield a warning for each reason why our hook will not run, or not for long."""
    if _parse_jsonc(text).get("disableAllHooks") is True:
        message, hint = "'disableAllHooks' keeps the hook from running", "Remove that setting."
        yield warning("init.hook-idle", message, path, hint=hint)
    ours = [
        hook
        for hook in _find_hooks(text).values()
        if runs_this_tool(command_line(hook), HOOK_ARGUMENTS)
    ]
    if all(map(_has_temporary_program, ours)):
        message = "the hook's program lies in a cache, as with uvx, and goes when that is cleaned"
        hint = "Install this tool with 'uv tool install' or 'pipx install', and run 'init' again."
        yield warning("init.hook-idle", message, path, hint=hint)


def _find_hooks(text: str) -> dict[_Route, _Hook]:
    """Return every hook by its route, whether it stands in a group or right in an event's list."""
    events = _parse_jsonc(text).get("hooks", {})
    found: dict[_Route, object] = {}
    for event in events:
        for number, item in enumerate(list_under(events, event)):
            route, group = ("hooks", event, number), list_under(item, "hooks")
            found.update({(*route, "hooks", index): hook for index, hook in enumerate(group)})
            if not group:
                found[route] = item
    return {route: hook for route, hook in found.items() if isinstance(hook, dict)}


def _parse_jsonc(text: str) -> Any:
    return json.loads(without_comments(text)) if text.strip() else {}


def _require_valid_settings(text: str, path: Path, events: Sequence[str] = ()) -> None:
    """Raise unless the text is a JSON object whose `hooks`, and these events, can be added to."""
    try:
        settings = _parse_jsonc(text)
    except json.JSONDecodeError as problem:
        raise unreadable_error(
            f"this is not valid JSON: {problem.msg}", path, problem.lineno
        ) from None
    except (ValueError, RecursionError):
        raise unreadable_error(
            "this JSON is too deep, or has too long a number", path, None
        ) from None

    def wrong_form(key: str, form: str) -> SkillOverlayError:
        line = text.partition(f'"{key}"')[0].count("\n") + 1
        return unreadable_error(f"'{key}' must be {form}", path, line)

    if not isinstance(settings, dict):
        raise unreadable_error("the settings must be a JSON object", path, 1)
    hooks = settings.get("hooks", {})
    if not isinstance(hooks, dict):
        raise wrong_form("hooks", "an object")
    for event in events:
        if not isinstance(hooks.get(event, []), list):
            raise wrong_form(event, "a list")


def _with_member(text: str, route: _Route, value: object, key: str | None = None) -> str:
    """Append a value to the array, or with a key to the object, that the route leads to."""
    code = without_comments(text)
    opening, members, closing = _find_container(code, route)
    is_one_line = "\n" not in text.strip() and bool(_parse_jsonc(text))
    first_indent = re.search(r"(?m)^[ \t]+(?=\S)", code)
    indent = first_indent[0] if first_indent else "  "
    outer = "" if is_one_line else "\n" + indent * len(route)
    inner = "" if is_one_line else outer + indent
    member = json.dumps(value, indent=None if is_one_line else indent, ensure_ascii=False)
    if key is not None:
        member = f"{json.dumps(key)}: {member}"
    member = inner + member.replace("\n", inner)
    if members:
        return f"{text[: members[-1].end]},{member}{text[members[-1].end :]}"
    comments = text[opening + 1 : closing].rstrip()
    return f"{text[: opening + 1]}{comments}{member}{outer}{text[closing:]}"


def _without_member(text: str, route: _Route) -> str:
    """Remove the value that the route leads to, with its key and comma. Comments beside it stay."""
    code = without_comments(text)
    opening, members, closing = _find_container(code, route[:-1])
    index = max(number for number, member in enumerate(members) if member.key == route[-1])
    member = members[index]
    if index:
        start, end = members[index - 1].end, member.end
    elif len(members) > 1:
        start, end = member.start, members[1].start
    else:
        start, end = opening + 1, closing
    beside = (*range(start, member.start), *range(member.end, end))
    comments = "".join(text[position] for position in beside if code[position] != ",")
    return text[:start] + (comments if comments.strip() else "") + text[end:]


def _find_container(code: str, route: _Route) -> tuple[int, list[_JsonMember], int]:
    """Return the opening bracket, the members and the closing bracket of an object or array."""
    if route:
        # Of two equal keys the last counts.
        siblings = {member.key: member for member in _find_container(code, route[:-1])[1]}
        opening = siblings[route[-1]].value_start
    else:
        opening = _skip_separators(code, 0)
    decode = json.JSONDecoder().raw_decode
    members: list[_JsonMember] = []
    position = _skip_separators(code, opening + 1)
    while code[position] not in "]}":
        key, key_end = decode(code, position) if code[opening] == "{" else (len(members), position)
        value_start = _skip_separators(code, key_end)
        members.append(_JsonMember(key, position, value_start, decode(code, value_start)[1]))
        position = _skip_separators(code, members[-1].end)
    return opening, members, position


def _skip_separators(code: str, position: int) -> int:
    separators = _SEPARATORS.match(code, position)
    return separators.end() if separators else position
