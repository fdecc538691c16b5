"""What the agents' own settings say of skills, and of our hooks."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.installed_skill import Way
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.last_run import USE_HOOK_ARGUMENTS
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.foreign_data import (
    list_under,
    read_foreign_toml,
    read_json,
    read_settings,
    table_under,
    value_at,
)

USE_EVENTS = ("UserPromptExpansion", "PostToolUse")
"""Claude Code's events for a slash command, and for the model's own call of a skill."""

_Verdict = Callable[[object, Way, str], bool | None]
"""Whether settings turn off the skill of this name; `None` if they do not mention it."""


def has_use_hook(home: Home) -> bool:
    """Whether Claude Code calls us in both of the ways in which a skill is invoked."""
    settings = read_json(home.claude / "settings.json")

    def calls_us(event: str) -> bool:
        groups = list_under(settings, "hooks", event)
        return any(_is_use_hook(hook) for group in groups for hook in list_under(group, "hooks"))

    return value_at(settings, "disableAllHooks") is not True and all(map(calls_us, USE_EVENTS))


def command_line(hook: object) -> str:
    """What an entry in an agent's list of hooks runs, as one line."""
    command = value_at(hook, "command") or value_at(hook, "bash") or ""
    return " ".join(map(str, [command, *list_under(hook, "args")]))


def runs_us(line: str, arguments: Sequence[str]) -> bool:
    return bool(re.search(rf"skill[-_]overlay\S* {' '.join(arguments)}\b", line))


def _is_use_hook(hook: object) -> bool:
    program = str(value_at(hook, "command"))
    is_gone = list_under(hook, "args") and os.path.isabs(program) and not reader.exists(program)
    return runs_us(command_line(hook), USE_HOOK_ARGUMENTS) and not is_gone


class Switches:
    """The settings with which a user turns a skill off."""

    def __init__(self, home: Home, workspaces: Sequence[Path]) -> None:
        self._home, self._workspaces = home, workspaces
        self._settings: dict[str, list[tuple[Path, object]]] = {}

    def turning_off(self, way: Way, name: str) -> Path | None:
        """The settings file that keeps the agent from loading the skill, if any."""
        if way.host not in _SWITCHES:
            return None
        for path, settings in self._of(way.host):
            if (is_off := _SWITCHES[way.host][2](settings, way, name)) is not None:
                return path if is_off else None
        return None

    def runs_hooks(self) -> bool:
        """Whether Claude Code does, in these workspaces."""
        answers = (value_at(settings, "disableAllHooks") for _, settings in self._of(CLAUDE))
        return next((each for each in answers if each is not None), False) is not True

    def _of(self, host: str) -> list[tuple[Path, object]]:
        if host not in self._settings:
            self._settings[host] = list(self._read(host))
        return self._settings[host]

    def _read(self, host: str) -> Iterator[tuple[Path, object]]:
        """The agent's settings, the strongest first."""
        personal, shared, _ = _SWITCHES[host]
        paths = [workspace / name for workspace in self._workspaces for name in shared]
        for path in (*paths, self._home.path_for(host, personal)):
            yield path, read_foreign_toml(path) if path.suffix == ".toml" else read_settings(path)


def _in_claude(settings: object, way: Way, name: str) -> bool | None:
    if way.plugin:
        is_on = value_at(settings, "enabledPlugins", way.plugin)
        return None if is_on is None else is_on is False
    choice = value_at(settings, "skillOverrides", name)
    return None if choice is None else bool(choice == "off")


def _in_codex(settings: object, way: Way, name: str) -> bool:
    if way.plugin and value_at(settings, "plugins", way.plugin, "enabled") is False:
        return True
    entries = [
        entry
        for entry in list_under(settings, "skills", "config")
        if value_at(entry, "name") == name
        or real_path(Path(str(value_at(entry, "path")))) == real_path(way.file)
    ]
    return value_at(entries, -1, "enabled") is False


def _in_opencode(settings: object, _: Way, name: str) -> bool | None:
    rules = table_under(settings, "permission", "skill")
    answers = [answer for pattern, answer in rules.items() if fnmatchcase(name, pattern)]
    return answers[-1] == "deny" if answers else None


def _listed_at(*route: str) -> _Verdict:
    return lambda settings, _, name: name in list_under(settings, *route) or None


_SWITCHES: dict[str, tuple[str, tuple[str, ...], _Verdict]] = {
    CLAUDE: (
        ".claude/settings.json",
        (".claude/settings.local.json", ".claude/settings.json"),
        _in_claude,
    ),
    "codex": (".codex/config.toml", (), _in_codex),
    "copilot": (".copilot/settings.json", (), _listed_at("disabledSkills")),
    "gemini": (
        ".gemini/settings.json",
        (".gemini/settings.json",),
        _listed_at("skills", "disabled"),
    ),
    "opencode": (".config/opencode/opencode.json", ("opencode.json",), _in_opencode),
}
"""For each agent its personal file, its files in a workspace, and how to read them."""
