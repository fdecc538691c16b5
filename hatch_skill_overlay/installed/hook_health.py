"""Recognise our hooks in an agent's settings, and tell why one of them will not run."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hatch_skill_overlay.context.agents import AGENTS, CLAUDE, Agent, Home
from hatch_skill_overlay.diagnostics import Diagnostic, note, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import HOOK_ARGUMENTS, USE_HOOK_ARGUMENTS
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.text import list_under, read_agent_settings, table_under, value_at
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import AgentSettings

USE_EVENTS = ("UserPromptExpansion", "PostToolUse")
"""Claude Code's events for a slash command, and for the model's own call of a skill."""
_OFF_SWITCHES = {
    CLAUDE: (("disableAllHooks",), True),
    "copilot": (("disableAllHooks",), True),
    "codex": (("features", "hooks"), False),
    "gemini": (("hooksConfig", "enabled"), False),
}
"""For each agent, the setting and its value that turn all hooks off."""
_NO_HEALING = "so your changes do not come back after an upgrade"

JsonRoute = Sequence[str | int]
"""The keys and indexes that lead from the top of a JSON document to a value."""
Hook = Mapping[str, object]


def find_hooks(settings: object) -> dict[JsonRoute, Hook]:
    """Return every hook by its route, whether it stands in a group or right in an event's list."""
    found: dict[JsonRoute, object] = {}
    for event in table_under(settings, "hooks"):
        for number, item in enumerate(list_under(settings, "hooks", event)):
            route, group = ("hooks", event, number), list_under(item, "hooks")
            found.update({(*route, "hooks", index): hook for index, hook in enumerate(group)})
            if not group:
                found[route] = item
    return {route: hook for route, hook in found.items() if isinstance(hook, dict)}


def our_hooks(settings: object, event: str) -> dict[JsonRoute, Hook]:
    """Return the hooks that run this tool on the event, by their routes."""
    arguments = USE_HOOK_ARGUMENTS if event in USE_EVENTS else HOOK_ARGUMENTS
    ours = re.compile(rf"skill[-_]overlay\S* {' '.join(arguments)}\b")
    hooks = find_hooks(settings).items()
    return {r: hook for r, hook in hooks if r[1] == event and ours.search(" ".join(words_of(hook)))}


def words_of(hook: Hook) -> list[str]:
    """Return the program that the hook runs, and its arguments."""
    command = str(hook.get("command") or hook.get("bash") or "")
    if "args" not in hook:
        with suppress(ValueError):
            # PowerShell may have '&' before the program.
            return shlex.split(command.removeprefix("&")) or [""]
    return [command, *map(str, list_under(hook, "args"))]


def is_dead(hook: Hook) -> bool:
    """Return whether the hook's program is gone, or the Python that its first line names."""
    program = Path(os.path.expanduser(words_of(hook)[0]))
    if not program.is_absolute():
        return False
    if not (reader.is_file(program) and os.access(program, os.X_OK)):
        return True
    # If the path of its Python is long or has a space, a script starts as a shell script.
    python = re.match(
        rb"""#!/bin/sh\n'''exec' ["'](/.*?)["'] |#!(/\S+)""", reader.first_bytes(program, 1024)
    )
    return bool(python and not reader.exists(os.fsdecode(python[1] or python[2])))


def has_use_hook(home: Home) -> bool:
    """Return whether Claude Code calls us both for a slash command and for the model's call."""
    settings = read_agent_settings(home.claude / "settings.json")
    is_lacking = any(all(map(is_dead, our_hooks(settings, each).values())) for each in USE_EVENTS)
    return not (is_lacking or value_at(settings, "disableAllHooks") is True)


def idle_hook_warnings(places: Places, hosts: Collection[str]) -> Iterator[Diagnostic]:
    """Warn of each hook of ours that will not run. Only the `hosts` have to trust it here."""
    for agent in AGENTS:
        if not agent.start_hook:
            continue
        path = places.home.path_for(agent.host, agent.start_hook.file)
        settings = read_agent_settings(path)
        events = [our_hooks(settings, each) for each in (agent.start_hook.event, *USE_EVENTS)]
        for hooks in (list(each.values()) for each in events if each):
            if all(map(is_dead, hooks)):
                message = f"{agent.title} cannot run {words_of(hooks[0])[0]}, {_NO_HEALING}"
                hint = "Run 'skill-overlay init' to repair the hook."
                yield warning("init.hook-idle", message, path, hint=hint)
        yield from switched_off(agent, settings, places)
        if agent.host in hosts:
            yield from awaiting_trust(agent, settings, places)


def switched_off(agent: Agent, settings: object, places: Places) -> Iterator[Diagnostic]:
    """Warn if a setting turns our start-up hook off. `settings` is the agent's file of hooks."""
    if not (agent.start_hook and agent.host in _OFF_SWITCHES):
        return
    files, (keys, off) = AgentSettings(agent.host, places), _OFF_SWITCHES[agent.host]
    for route, hook in our_hooks(settings, agent.start_hook.event).items():
        switches = {".".join(keys): files.file_with(*keys) if files.get(*keys) is off else None}
        for path, each in files.files:
            if (hook.get("name") or hook.get("command")) in list_under(
                each, "hooksConfig", "disabled"
            ):
                switches["hooksConfig.disabled"] = path
            if agent.host == "codex" and _codex_state(each, route, places).get("enabled") is False:
                switches["hooks.state"] = path
        for key, file in switches.items():
            if file:
                message = f"'{key}' turns the hook off in {agent.title}, {_NO_HEALING}"
                hint = "Remove that setting, or run 'skill-overlay apply' after each upgrade."
                yield warning("init.hook-idle", message, file, hint=hint)


def awaiting_trust(agent: Agent, settings: object, places: Places) -> Iterator[Diagnostic]:
    """Yield a note if our start-up hook runs only once the user trusts it, or this folder."""
    if not (agent.start_hook and (hooks := our_hooks(settings, agent.start_hook.event))):
        return
    path = places.home.path_for(agent.host, agent.start_hook.file)
    if agent.host == "codex":
        config = read_agent_settings(path.with_name("config.toml"))
        if not any("trusted_hash" in _codex_state(config, route, places) for route in hooks):
            message = "Codex will not run the new hook until you approve it"
            yield note("init.hook-idle", message, path, hint="Type /hooks in Codex to approve it.")
    elif agent.host == "gemini" and not _gemini_trusts(Path.cwd(), settings, path.parent):
        message = "Gemini CLI will not run the hook here, because it does not trust this folder"
        yield note(
            "init.hook-idle", message, path, hint="Type /permissions in Gemini CLI to trust it."
        )


def _codex_state(config: object, route: JsonRoute, places: Places) -> Mapping[str, object]:
    """Return what Codex has noted of the user's choices for the hook at this route."""
    for key, state in table_under(config, "hooks", "state").items():
        file, _, place = key.rpartition(":session_start:")
        is_ours = real_path(Path(file).parent) == real_path(places.home.own_folder("codex"))
        if is_ours and place == f"{route[2]}:{route[-1]}":
            return table_under(state)
    return {}


def _gemini_trusts(folder: Path, settings: object, own_folder: Path) -> bool:
    """Return whether Gemini CLI trusts the folder. Its longest rule that fits decides."""
    if chosen := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE"):
        return chosen == "true"
    rules = table_under(read_agent_settings(own_folder / "trustedFolders.json"))
    levels = [
        level
        for rule, level in sorted(rules.items(), key=lambda pair: len(pair[0]))
        if real_path(folder).is_relative_to(
            real_path(Path(rule).parent if level == "TRUST_PARENT" else Path(rule))
        )
    ]
    is_unasked = value_at(settings, "security", "folderTrust", "enabled") is False
    return is_unasked or (bool(levels) and levels[-1] != "DO_NOT_TRUST")
