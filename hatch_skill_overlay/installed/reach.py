"""Tell whether each agent loads an installed skill, by the agent's rules and settings."""

from __future__ import annotations

import codecs
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from types import MappingProxyType

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, Agent, Namesakes, host_named
from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.frontmatter import Flaw, parse_frontmatter
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import (
    list_under,
    read_agent_settings,
    searchable,
    split_lines,
    table_under,
    value_at,
)
from hatch_skill_overlay.document.validate import check_frontmatter
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill, Route

_RENAME_HINT = "Rename one of the two skills, or keep one and put the differences in an overlay."


@dataclass(frozen=True)
class Reach:
    """Whether one agent loads a skill, and from which file."""

    agent: Agent
    name: str
    """The name by which the agent calls the skill."""
    file: Path
    obstacle: Diagnostic | None = None
    """The reason why the agent does not load that file, if it does not."""
    rival: Path | None = None
    """A skill of the same name that the agent may load instead, since it keeps either."""
    is_turned_off: bool = False
    is_hidden: bool = False
    """Whether the agent loads another skill of this name instead."""
    is_hooked: bool = False
    """Whether the agent calls our hook when it loads the skill in this workspace."""
    misses_description: bool = False
    """Whether the agent's list of skills lacks the user's change to the description."""


class AgentViews:
    """How each of the user's agents sees the installed skills."""

    def __init__(
        self,
        installed: Sequence[InstalledSkill],
        places: Places,
        expected: Mapping[Path, bytes] = MappingProxyType({}),
    ) -> None:
        """Take the skills. `expected` has each `SKILL.md` that an install is about to write."""
        self._expected, self._places = expected, places
        self._settings_of = cache(lambda host: AgentSettings(host, places))
        self._namesakes = defaultdict[tuple[str, str], list[tuple[InstalledSkill, Route]]](list)
        for skill in installed:
            for way in skill.ways if skill.file.name == SKILL_FILE else ():
                if way.host in skill.hosts and not way.is_too_deep:
                    self._namesakes[way.host, _agents_name_for(skill, way)].append((skill, way))

    def of(self, skill: InstalledSkill, planned: bytes | None = None) -> tuple[Reach, ...]:
        """Return a `Reach` for each of the skill's agents. `planned` is its next `SKILL.md`."""
        found = []
        for host in skill.hosts:
            ways = sorted((way for way in skill.ways if way.host == host), key=self._rank)
            reaches = [self._reach(skill, way, planned) for way in ways]
            found += [each for each in reaches if not each.obstacle][:1] or reaches[:1]
        return tuple(found)

    def loads(self, skill: InstalledSkill, way: Route) -> bool:
        """Return whether the agent loads the skill by this route."""
        return self._reach(skill, way, None).obstacle is None

    def cache_key(self, skill: InstalledSkill) -> object:
        """Return the settings and namesakes that decide whether the agents load the skill."""
        found: list[object] = [skill.is_hooked and self._runs_hooks()]
        for way in (each for each in skill.ways if each.host in skill.hosts):
            name = _agents_name_for(skill, way)
            found.append(self._file_turning_off(way, name))
            found += (
                pair for pair in self._namesakes[way.host, name] if pair[0].file != skill.file
            )
        return found

    def namesakes_of(self, skill: InstalledSkill) -> list[InstalledSkill]:
        """Return the skill and all others that an agent calls the same, or none if it is alone."""
        keys = [(way.host, _agents_name_for(skill, way)) for way in skill.ways]
        skills = {other.file: other for key in keys for other, _ in self._namesakes[key]}
        return list(skills.values()) if len(skills) > 1 else []

    def hidden(self, skill: InstalledSkill) -> list[Diagnostic]:
        """Return a warning if a skill of the same name hides this skill from one of its agents."""
        reaches = self.of(skill, self._expected.get(skill.file))
        return [each.obstacle for each in reaches if each.obstacle and each.is_hidden][:1]

    def _reach(self, skill: InstalledSkill, way: Route, planned: bytes | None) -> Reach:
        """Return whether an agent loads the skill by this route, and what hinders it."""
        agent, name = BY_HOST[way.host], _agents_name_for(skill, way)
        is_hooked = skill.is_hooked and way.host == CLAUDE and self._runs_hooks()
        reach = Reach(agent, name, way.file, is_hooked=is_hooked)
        if way.other_project:
            message = f"{agent.title} loads this plugin only in {way.other_project}"
            found = warning("installed.not-loaded", message, way.file, hint="Install it here too.")
            return replace(reach, obstacle=found, is_turned_off=True)
        if flaw := next(_reasons_to_drop(skill, way, planned), None):
            return replace(reach, obstacle=flaw)
        if settings := self._file_turning_off(way, name):
            message = f"this file turns '{name}' off, so {agent.title} does not load it"
            found = warning(
                "installed.not-loaded", message, settings, hint="Turn the skill on again."
            )
            return replace(reach, obstacle=found, is_turned_off=True)
        rivals = [
            (other, its)
            for other, its in self._namesakes[way.host, name]
            if other.file != skill.file
            if not any(_reasons_to_drop(other, its, self._expected.get(other.file)))
        ]
        if not rivals or agent.namesakes is Namesakes.BOTH_LOAD:
            return reach
        other, its = min(rivals, key=lambda pair: self._rank(pair[1]))
        if agent.namesakes is Namesakes.EITHER_WINS or self._rank(its) == self._rank(way):
            return replace(reach, rival=its.file)
        if self._rank(its) > self._rank(way):
            return reach
        message = f"{agent.title} loads {other.qualified_name} instead, as it has the same name"
        found = warning("installed.hidden", message, skill.file, hint=_RENAME_HINT)
        return replace(reach, obstacle=found, is_hidden=True)

    def _rank(self, way: Route) -> tuple[bool, int, int]:
        """Return the route's rank among skills of one name. The agent loads the lowest."""
        agent, workspaces = BY_HOST[way.host], self._places.workspaces
        folders = agent.project_folders if way.workspace else agent.personal_folders
        return (
            (way.workspace is None) is not (agent.namesakes is Namesakes.PERSONAL_WINS),
            folders.index(way.skills_folder) if way.skills_folder in folders else len(folders),
            workspaces.index(way.workspace) if way.workspace in workspaces else 0,
        )

    def _file_turning_off(self, way: Route, name: str) -> Path | None:
        """Return the settings file that keeps the agent from loading the skill, if there is one."""
        for path, settings in self._settings_of(way.host).files if way.host in _SWITCHES else ():
            if (is_off := _SWITCHES[way.host][0](settings, way, name)) is not None:
                return path if is_off else None
        return None

    def _runs_hooks(self) -> bool:
        """Return whether Claude Code runs hooks in these workspaces."""
        return self._settings_of(CLAUDE).get("disableAllHooks") is not True


class AgentSettings:
    """An agent's settings in the user's home folder and in the current workspaces."""

    def __init__(self, host: str, places: Places) -> None:
        _, personal, shared = _SWITCHES[host]
        paths = [workspace / name for workspace in places.workspaces for name in shared]
        paths.append(places.home.path_for(host, personal))
        self.files = [(path, read_agent_settings(path)) for path in paths]
        """Each settings file with its content, the strongest first."""

    def file_with(self, *keys: str) -> Path | None:
        """Return the strongest file that sets these nested keys."""
        return next((path for path, each in self.files if value_at(each, *keys) is not None), None)

    def get(self, *keys: str) -> object:
        """Return the value that the agent uses for these nested keys, or `None`."""
        values = (value_at(each, *keys) for _, each in self.files)
        return next((each for each in values if each is not None), None)


def _agents_name_for(skill: InstalledSkill, way: Route) -> str:
    if BY_HOST[way.host].names_skills_by_folder or not skill.own_name:
        return way.name
    plugin, colon, _ = way.name.rpartition(":")
    return f"{plugin}{colon}{skill.own_name}"


def _reasons_to_drop(
    skill: InstalledSkill, way: Route, planned: bytes | None
) -> Iterator[Diagnostic]:
    """Yield the faults of the skill's file for which the agent drops it, whatever its settings."""
    agent = BY_HOST[way.host]

    def dropped(why: str, hint: str | None, path: Path, line: int | None = None) -> Diagnostic:
        message = f"{agent.title} does not load this skill, because {why}"
        return warning("installed.not-loaded", message, path, line, hint)

    if way.is_too_deep:
        hint = "Move or link the skill directly into the agent's skills folder."
        yield dropped("its folder is nested too deep", hint, way.file.parents[1])
    if skill.file.name != SKILL_FILE:
        yield dropped(f"the file is not named exactly {SKILL_FILE}", "Rename the file.", skill.file)
    if not agent.drops:
        return
    data = reader.bytes_or_empty(skill.file) if planned is None else planned
    if agent.drops & Flaw.BYTE_ORDER_MARK and data.startswith(codecs.BOM_UTF8):
        yield dropped("it starts with a byte order mark", "Save it without.", skill.file, 1)
    is_replaced = planned is not None and reader.real_path(way.file.parent) == skill.folder
    if agent.drops & Flaw.LINKED_FILE and reader.is_link(way.file) and not is_replaced:
        yield dropped("it is a link", "Link the skill's folder instead.", way.file)
    frontmatter = parse_frontmatter(split_lines(searchable(data)))
    for found in check_frontmatter(frontmatter, skill.folder.name, host_named(way.host)):
        if found.is_error:
            yield dropped(found.message, found.hint, skill.file, found.line)


def _is_off_in_claude(settings: object, way: Route, name: str) -> bool | None:
    if way.plugin:
        is_on = value_at(settings, "enabledPlugins", way.plugin)
        return None if is_on is None else is_on is False
    choice = value_at(settings, "skillOverrides", name)
    return None if choice is None else bool(choice == "off")


def _is_off_in_codex(settings: object, way: Route, name: str) -> bool:
    if way.plugin and value_at(settings, "plugins", way.plugin, "enabled") is False:
        return True
    entries = [
        entry
        for entry in list_under(settings, "skills", "config")
        if value_at(entry, "name") == name
        or real_path(Path(str(value_at(entry, "path")))) == real_path(way.file)
    ]
    return value_at(entries, -1, "enabled") is False


def _is_off_in_copilot(settings: object, _: Route, name: str) -> bool:
    return name in list_under(settings, "disabledSkills")


def _is_off_in_gemini(settings: object, _: Route, name: str) -> bool | None:
    return name in list_under(settings, "skills", "disabled") or None


def _is_off_in_opencode(settings: object, _: Route, name: str) -> bool | None:
    rules = table_under(settings, "permission", "skill")
    answers = [answer for pattern, answer in rules.items() if fnmatchcase(name, pattern)]
    return answers[-1] == "deny" if answers else None


_CLAUDE_SETTINGS = ".claude/settings.json"
_SWITCHES = {
    CLAUDE: (
        _is_off_in_claude,
        _CLAUDE_SETTINGS,
        [".claude/settings.local.json", _CLAUDE_SETTINGS],
    ),
    "codex": (_is_off_in_codex, ".codex/config.toml", []),
    "copilot": (_is_off_in_copilot, ".copilot/settings.json", []),
    "gemini": (_is_off_in_gemini, ".gemini/settings.json", [".gemini/settings.json"]),
    "opencode": (_is_off_in_opencode, ".config/opencode/opencode.json", ["opencode.json"]),
}
"""For each agent: a test of its settings, its personal settings file, and those in a workspace.

The test tells whether the settings turn a skill off, or gives `None` to leave it to the next file.
"""
