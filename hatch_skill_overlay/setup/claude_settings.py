"""Our `SessionStart` hook in Claude Code's `settings.json`."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import content_of, real_path
from hatch_skill_overlay.records.journal import FileKind
from hatch_skill_overlay.setup.json_text import Route, with_member, without_member
from hatch_skill_overlay.setup.rewrite import SetupOffer, as_lf_text, propose_rewrite, unreadable

_PROGRAM = "skill-overlay"
_EVENT = ("hooks", "SessionStart")
_OURS = re.compile(r"skill[-_]overlay\S* apply --hook\b")


def hook_command() -> str:
    """The hook's command, with a full path: the agent's `PATH` need not hold our environment."""
    started = absolute_path(sys.argv[0])
    folders = [started.parent] if started.stem == _PROGRAM else []
    for folder in (*folders, Path(sysconfig.get_path("scripts"))):
        if program := shutil.which(str(folder / _PROGRAM)):
            return shlex.join([Path(program).as_posix(), "apply", "--hook"])
    # Without -P, a package of our name in the repository would run in our place.
    python = [Path(sys.executable).as_posix(), "-P", "-m", "hatch_skill_overlay"]
    return shlex.join([*python, "apply", "--hook"])


def offer_hook(title: str, home: Home) -> SetupOffer:
    """The offer to add our hook to the user's settings.

    A link, as with dotfiles, stays one: the change is made where it leads.
    """
    path = real_path(home.claude / "settings.json")
    try:
        changes = propose_rewrite(FileKind.HOOK, path, lambda text: _with_hook(text, path))
    except SkillOverlayError as problem:
        message = "without the hook, an upgrade needs 'skill-overlay apply'"
        hint = (
            f"To add it yourself, put this in the list hooks.SessionStart: {json.dumps(_group())}"
        )
        missing = warning("init.by-hand", message, path, hint=hint)
        return SetupOffer(title, diagnostics=(*problem.diagnostics, missing))
    text = as_lf_text(changes[0].new if changes else content_of(path))
    return SetupOffer(title, changes, tuple(_obstacles(text, path)))


def without_hook(text: str, before: str, after: str, path: Path) -> str:
    """Take out the hook that `after` added, and whatever held nothing else."""
    old, new = ({*_hooks(each, path).values()} for each in (before, after))
    while routes := [r for r, command in _hooks(text, path).items() if command in new - old]:
        text = _without_hook_at(text, routes[0])
    for route in (_EVENT, _EVENT[:1]):
        if _at(_parse(text, path), route) in ([], {}) and _at(_parse(before, path), route) is None:
            text = without_member(text, route)
    return text


def _obstacles(text: str, path: Path) -> Iterator[Diagnostic]:
    if _parse(text, path).get("disableAllHooks") is True:
        message, hint = "'disableAllHooks' keeps the hook from running", "Remove that setting."
        yield warning("init.hook-idle", message, path, hint=hint)
    if all(map(_is_temporary, _our_hooks(text, path).values())):
        message = "the hook's program lies in a cache, as with uvx, and goes when that is cleaned"
        hint = "Install this tool with 'uv tool install' or 'pipx install', and run 'init' again."
        yield warning("init.hook-idle", message, path, hint=hint)


def _group() -> dict[str, object]:
    return {"hooks": [{"type": "command", "command": hook_command()}]}


def _with_hook(text: str, path: Path) -> str:
    ours = _our_hooks(text, path)
    if any(each == hook_command() or not _is_temporary(each) for each in ours.values()):
        return text
    for route in reversed(ours):
        text = _without_hook_at(text, route)
    text, group = text if text.strip() else "{}\n", _group()
    settings = _parse(text, path)
    if "hooks" not in settings:
        return with_member(text, (), {"SessionStart": [group]}, "hooks")
    if "SessionStart" not in settings["hooks"]:
        return with_member(text, ["hooks"], [group], "SessionStart")
    return with_member(text, _EVENT, group)


def _our_hooks(text: str, path: Path) -> dict[Route, str]:
    return {route: each for route, each in _hooks(text, path).items() if _OURS.search(each)}


def _is_temporary(command: str) -> bool:
    """Whether the hook's program is in an environment that was moved or deleted, or soon may be."""
    try:
        program = Path(shlex.split(command)[0])
    except ValueError:
        return False
    # The environment itself is often tagged as a cache too, so look only above it.
    is_cached = any(os.path.exists(each / "CACHEDIR.TAG") for each in program.parents[2:])
    return program.is_absolute() and (is_cached or not os.path.exists(program))


def _without_hook_at(text: str, route: Route) -> str:
    is_alone = len(_at(json.loads(text), route[:-1])) == 1
    return without_member(text, route[:-2] if is_alone else route)


def _hooks(text: str, path: Path) -> dict[Route, str]:
    """Each command that runs when a session starts."""
    return {
        (*_EVENT, number, "hooks", index): command
        for number, group in enumerate(_at(_parse(text, path), _EVENT) or ())
        if isinstance(hooks := _at(group, ["hooks"]), list)
        for index, hook in enumerate(hooks)
        if isinstance(command := _at(hook, ["command"]), str)
    }


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as problem:
        raise unreadable(f"this is not valid JSON: {problem.msg}", path, problem.lineno) from None
    except (ValueError, RecursionError):
        raise unreadable("this JSON is too deep, or has too long a number", path, None) from None
    if not isinstance(settings, dict):
        raise unreadable("the settings must be a JSON object", path, 1)
    hooks = settings.get("hooks", {})
    if not isinstance(hooks, dict) or not isinstance(hooks.get("SessionStart", []), list):
        line = text.partition('"hooks"')[0].count("\n") + 1
        raise unreadable("'hooks' must be an object, and its 'SessionStart' a list", path, line)
    return settings


def _at(value: Any, route: Route) -> Any:
    try:
        for key in route:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value
