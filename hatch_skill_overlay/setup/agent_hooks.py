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

from hatch_skill_overlay.context.agents import AGENTS, CLAUDE, Agent, StartHook
from hatch_skill_overlay.diagnostics import SkillOverlayError, warning
from hatch_skill_overlay.disk.cache import HOOK_ARGUMENTS, USE_HOOK_ARGUMENTS
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import bytes_or_none, real_path
from hatch_skill_overlay.document.text import value_at, without_comments
from hatch_skill_overlay.installed.hook_health import (
    USE_EVENTS,
    Hook,
    JsonRoute,
    awaiting_trust,
    find_hooks,
    is_dead,
    our_hooks,
    switched_off,
    words_of,
)
from hatch_skill_overlay.installed.places import Places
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


class _WantedHook(NamedTuple):
    """A hook that an agent should run, with our arguments, on one event."""

    agent: Agent
    start: StartHook
    event: str

    @property
    def arguments(self) -> list[str]:
        if self.agent.host != CLAUDE:
            return [*HOOK_ARGUMENTS, "--host", self.agent.host]
        return USE_HOOK_ARGUMENTS if self.event in USE_EVENTS else HOOK_ARGUMENTS

    def command(self, program: Sequence[str]) -> Hook:
        """Return the keys of the hook that runs this program, which may be Python with options."""
        line = _shell_line([*program, *self.arguments])
        # Claude Code needs no shell for `args`. Editors that read its settings drop them, and give
        # the rest to a shell. That is harmless only if the rest is our program, as one plain word.
        if self.agent.host == CLAUDE and line.split() == [program[0], *self.arguments]:
            return {"command": program[0], "args": self.arguments}
        return dict.fromkeys(self.start.command_keys, line)

    def list_item(self, old: Hook) -> Mapping[str, object]:
        """Return the value for the event's list. It keeps an `old` hook's other keys."""
        kept = {key: old[key] for key in old if key not in ("args", *self.start.command_keys)}
        hook = {"type": "command", **self.command(_own_command()), **self.start.options, **kept}
        matcher = {"matcher": "Skill"} if self.event == "PostToolUse" else {}
        return {**matcher, "hooks": [hook]} if self.start.is_grouped else hook


class _JsonMember(NamedTuple):
    """The place of an object's member, or of an array's item, in JSON text."""

    key: str | int
    start: int
    value_start: int
    end: int


def hook_offers(places: Places) -> Iterator[SetupOffer]:
    """Yield an offer for Claude Code, and for each other agent that the user has."""
    for agent in AGENTS:
        if agent.start_hook and (agent.host == CLAUDE or places.home.has(agent.host)):
            yield _offer_hooks(agent, agent.start_hook, places)


def without_hooks(text: str, before: str, after: str, path: Path) -> str:
    """Remove the hooks that `after` added to `before`, and containers that held nothing else."""
    _require_valid_settings(text, path)
    old = [(route[1], hook) for route, hook in find_hooks(_parse_jsonc(before)).items()]
    new = [(route[1], hook) for route, hook in find_hooks(_parse_jsonc(after)).items()]
    added = [each for each in new if each not in old]
    for route, hook in reversed(find_hooks(_parse_jsonc(text)).items()):
        if (route[1], hook) in added:
            text = _without_hook(text, route)
    for route in [("hooks", event) for event, _ in added] + [("hooks",)]:
        is_empty = value_at(_parse_jsonc(text), *route) in ([], {})
        if is_empty and value_at(_parse_jsonc(before), *route) is None:
            text = _without_member(text, route)
    return text


def _offer_hooks(agent: Agent, start: StartHook, places: Places) -> SetupOffer:
    """Return the offer to add our hooks to one agent's settings file."""
    # Settings that are a link into the user's dotfiles stay a link.
    path = real_path(places.home.path_for(agent.host, start.file))
    events = [start.event, *(USE_EVENTS if agent.host == CLAUDE else ())]
    wanted = [_WantedHook(agent, start, event) for event in events]
    title = f"Bring your changes back whenever {agent.title} starts"
    title += " or uses a skill" if agent.host == CLAUDE else ""

    def with_hooks(text: str) -> str:
        text = text if text.strip() else "{}\n"
        _require_valid_settings(text, path, events)
        if not start.is_grouped and "version" not in _parse_jsonc(text):
            text = _with_member(text, (), 1, "version")
        for each in wanted:
            text = _with_hook(text, each)
        return text

    try:
        changes = propose_rewrite(FileKind.HOOK, path, with_hooks)
    except SkillOverlayError as problem:
        message = "without the hook, you have to run 'skill-overlay apply' after each upgrade"
        entries = json.dumps({each.event: [each.list_item({})] for each in wanted})
        hint = f"To add the hook yourself, put this in 'hooks': {entries}"
        missing = warning("init.by-hand", message, path, hint=hint)
        return SetupOffer(title, diagnostics=(*problem.diagnostics, missing))
    settings = _parse_jsonc(as_lf_text(changes[0].new if changes else bytes_or_none(path)))
    remarks = [*switched_off(agent, settings, places), *awaiting_trust(agent, settings, places)]
    if all(map(_is_in_a_cache, our_hooks(settings, start.event).values())):
        message = "the hook may stop working, because this tool runs from a temporary install"
        hint = "Install this tool with 'uv tool install' or 'pipx install', and run 'init' again."
        remarks.append(warning("init.hook-idle", message, path, hint=hint))
    return SetupOffer(title, changes, remarks)


def _own_command() -> list[str]:
    """Return our program by its full path, since an agent's `PATH` may lack our environment."""
    started = absolute_path(sys.argv[0])
    folders = [started.parent] if started.stem == _PROGRAM else []
    for folder in (*folders, Path(sysconfig.get_path("scripts"))):
        if program := shutil.which(str(folder / _PROGRAM)):
            return [Path(program).as_posix()]
    return [Path(sys.executable).as_posix(), *_AS_MODULE]


def _shell_line(words: Sequence[str]) -> str:
    """Return a line that sh, PowerShell and cmd all take for this program with plain arguments.

    PowerShell takes a line that starts with a quote for text, and no other shell knows its remedy,
    `&`. So the quote starts within the path, as in `C:/Users/"Jo Doe/skill-overlay.exe"`.
    """
    program, *arguments = words
    if odd := re.search(r"[^/]*[^\w/:.+~-].*", program, re.DOTALL):
        quoted = shlex.quote(odd[0]) if re.search(r'[$`"\\]', odd[0]) else f'"{odd[0]}"'
        program = program[: odd.start()] + quoted
    return " ".join([program, *arguments])


def _with_hook(text: str, wanted: _WantedHook) -> str:
    """Add the hook, unless a working hook of ours is there. An outdated hook is replaced."""
    ours, own = our_hooks(_parse_jsonc(text), wanted.event), wanted.command(_own_command())
    if any(own.items() <= hook.items() or not _is_outdated(hook, wanted) for hook in ours.values()):
        return text
    for route in reversed(ours):
        text = _without_hook(text, route)
    item = wanted.list_item(next(iter(ours.values()), {}))
    events = _parse_jsonc(text).get("hooks")
    if events is None:
        return _with_member(text, (), {wanted.event: [item]}, "hooks")
    if wanted.event not in events:
        return _with_member(text, ["hooks"], [item], wanted.event)
    return _with_member(text, ["hooks", wanted.event], item)


def _without_hook(text: str, route: JsonRoute) -> str:
    """Remove one hook from the JSON text, and its group if that holds no other hook."""
    is_alone_in_group = len(route) > 3 and len(value_at(_parse_jsonc(text), *route[:-1])) == 1
    return _without_member(text, route[:-2] if is_alone_in_group else route)


def _is_outdated(hook: Hook, wanted: _WantedHook) -> bool:
    """Return whether the hook's program may vanish, or the hook has an earlier release's form."""
    words = words_of(hook)
    is_unedited = words[1:] in (wanted.arguments, [*_AS_MODULE, *wanted.arguments])
    is_old_form = (
        is_unedited
        and os.path.isabs(words[0])
        and not wanted.command(words[: -len(wanted.arguments)]).items() <= hook.items()
    )
    return is_old_form or is_dead(hook) or _is_in_a_cache(hook)


def _is_in_a_cache(hook: Hook) -> bool:
    """Return whether the hook's program lies in a cache that may be cleaned."""
    # The environment itself is often tagged as a cache too, so look only above it.
    folders = Path(words_of(hook)[0]).parents[2:]
    return any(each.is_absolute() and os.path.exists(each / "CACHEDIR.TAG") for each in folders)


def _parse_jsonc(text: str) -> Any:
    return json.loads(without_comments(text)) if text.strip() else {}


def _require_valid_settings(text: str, path: Path, events: Sequence[str] = ()) -> None:
    """Raise unless the text is a JSON object whose `hooks`, and these events, can be added to."""
    try:
        settings = _parse_jsonc(text)
    except json.JSONDecodeError as problem:
        reason = f"this file is not valid JSON: {problem.msg}"
        raise unreadable_error(reason, path, problem.lineno) from None
    except (ValueError, RecursionError):
        raise unreadable_error("this JSON is too deep, or has too long a number", path) from None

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


def _with_member(text: str, route: JsonRoute, value: object, key: str | None = None) -> str:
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


def _without_member(text: str, route: JsonRoute) -> str:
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


def _find_container(code: str, route: JsonRoute) -> tuple[int, list[_JsonMember], int]:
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
