"""Tell whether each agent loads an installed skill, and if not, why."""

from __future__ import annotations

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from types import MappingProxyType

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, Agent, Namesakes, host_named
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import USE_HOOK_ARGUMENTS
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.data import (
    list_under,
    read_foreign_toml,
    read_json,
    read_settings,
    table_under,
    value_at,
)
from hatch_skill_overlay.document.flaws import Flaw
from hatch_skill_overlay.document.frontmatter import parse_frontmatter
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import searchable, split_lines
from hatch_skill_overlay.document.validate import check_frontmatter
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill, Way

_RENAME_HINT = "Remove or rename one. To adapt a skill in one workspace, use an overlay alone."


@dataclass(frozen=True)
class Reach:
    """What one agent makes of a skill."""

    agent: Agent
    name: str
    """What it calls the skill."""
    file: Path
    obstacle: Diagnostic | None = None
    """Why it does not load that file."""
    rival: Path | None = None
    """A namesake that it may load instead, as it keeps either."""
    is_turned_off: bool = False
    is_hooked: bool = False
    """Whether it calls us as it loads the skill, here."""


class Readers:
    """The user's agents, as they look at the installed skills."""

    def __init__(
        self,
        installed: Sequence[InstalledSkill],
        places: Places,
        expected: Mapping[Path, bytes] = MappingProxyType({}),
    ) -> None:
        """`expected` has each `SKILL.md` that an install is about to write."""
        self._expected = expected
        self._workspaces = places.workspaces
        self._switches = Switches(places.home, places.workspaces)
        self._namesakes: dict[tuple[str, str], list[tuple[InstalledSkill, Way]]] = defaultdict(list)
        for skill in installed:
            for way in skill.ways:
                if (
                    way.host in skill.hosts
                    and not way.is_too_deep
                    and skill.file.name == SKILL_FILE
                ):
                    self._namesakes[way.host, _called(skill, way)].append((skill, way))

    def of(self, skill: InstalledSkill, planned: bytes | None = None) -> tuple[Reach, ...]:
        """One for each of its agents. `planned` is its `SKILL.md`, if we write that."""
        found = []
        for host in skill.hosts:
            ways = sorted((way for way in skill.ways if way.host == host), key=self._rank)
            reaches = [self._reach(skill, way, planned) for way in ways]
            found += [each for each in reaches if not each.obstacle][:1] or reaches[:1]
        return tuple(found)

    def loads(self, skill: InstalledSkill, way: Way) -> bool:
        return self._reach(skill, way, None).obstacle is None

    def circumstances(self, skill: InstalledSkill) -> object:
        """All that decides the skill's reach beside files of its own: settings and namesakes."""
        return [
            (
                self._switches.turning_off(way, _called(skill, way)),
                [
                    pair
                    for pair in self._namesakes[way.host, _called(skill, way)]
                    if pair[0] is not skill
                ],
            )
            for way in skill.ways
            if way.host in skill.hosts
        ], skill.is_hooked and self._switches.runs_hooks()

    def namesakes_of(self, skill: InstalledSkill) -> list[InstalledSkill]:
        """The skill and all that an agent calls the same; none if it has no namesake."""
        pairs = (p for way in skill.ways for p in self._namesakes[way.host, _called(skill, way)])
        skills = list({other.file: other for other, _ in pairs}.values())
        return skills if skills[1:] else []

    def hidden(self, skill: InstalledSkill) -> Iterator[Diagnostic]:
        """A warning if a namesake hides the skill from one of its agents."""
        obstacles = (each.obstacle for each in self.of(skill, self._expected.get(skill.file)))
        yield from [each for each in obstacles if each and each.id == "installed.hidden"][:1]

    def _reach(self, skill: InstalledSkill, way: Way, planned: bytes | None) -> Reach:
        agent, name = BY_HOST[way.host], _called(skill, way)
        is_hooked = skill.is_hooked and way.host == CLAUDE and self._switches.runs_hooks()
        reach = Reach(agent, name, way.file, is_hooked=is_hooked)
        if way.other_project:
            message = f"{agent.title} loads this plugin only in {way.other_project}"
            found = warning("installed.not-loaded", message, way.file, hint="Install it here too.")
            return replace(reach, obstacle=found, is_turned_off=True)
        if flaw := next(_flaws(skill, way, planned), None):
            return replace(reach, obstacle=flaw)
        if settings := self._switches.turning_off(way, name):
            message = f"this turns '{name}' off, so {agent.title} does not load it"
            found = warning("installed.not-loaded", message, settings, hint="Turn it on again.")
            return replace(reach, obstacle=found, is_turned_off=True)
        rivals = [
            (other, its)
            for other, its in self._namesakes[way.host, name]
            if other.file != skill.file
            if not any(_flaws(other, its, self._expected.get(other.file)))
        ]
        if not rivals or agent.namesakes is Namesakes.BOTH_LOAD:
            return reach
        other, its = min(rivals, key=lambda pair: self._rank(pair[1]))
        if agent.namesakes is Namesakes.EITHER_WINS or self._rank(its) == self._rank(way):
            return replace(reach, rival=its.file)
        if self._rank(its) > self._rank(way):
            return reach
        message = f"{other.qualified_name} has the same name, and hides this skill in {agent.title}"
        found = warning("installed.hidden", message, skill.file, hint=_RENAME_HINT)
        return replace(reach, obstacle=found)

    def _rank(self, way: Way) -> tuple[bool, int, int]:
        """Lower wins."""
        agent = BY_HOST[way.host]
        folders = agent.project_folders if way.workspace else agent.personal_folders
        return (
            (way.workspace is None) is not (agent.namesakes is Namesakes.PERSONAL_WINS),
            folders.index(way.skills_folder) if way.skills_folder in folders else len(folders),
            self._workspaces.index(way.workspace) if way.workspace in self._workspaces else 0,
        )


def _called(skill: InstalledSkill, way: Way) -> str:
    if BY_HOST[way.host].goes_by_folder or not skill.own_name:
        return way.name
    plugin, colon, _ = way.name.rpartition(":")
    return f"{plugin}{colon}{skill.own_name}"


def _flaws(skill: InstalledSkill, way: Way, planned: bytes | None) -> Iterator[Diagnostic]:
    """What keeps the agent from loading the file, whatever its settings and other skills."""
    agent = BY_HOST[way.host]

    def dropped(why: str, hint: str | None, path: Path, line: int | None = None) -> Diagnostic:
        message = f"{agent.title} does not load this: {why}"
        return warning("installed.not-loaded", message, path, line, hint)

    if way.is_too_deep:
        hint = "Move or link each of its skills right into the skills folder."
        yield dropped("it does not look this deep", hint, way.file.parents[1])
    if skill.file.name != SKILL_FILE:
        yield dropped(f"it looks for {SKILL_FILE}, in that spelling", "Rename it.", skill.file)
    if not agent.drops:
        return
    data = reader.bytes_in(skill.file) if planned is None else planned
    if agent.drops & Flaw.BYTE_ORDER_MARK and data.startswith(codecs.BOM_UTF8):
        yield dropped("it starts with a byte order mark", "Save it without.", skill.file, 1)
    is_replaced = planned is not None and reader.real_path(way.file.parent) == skill.folder
    if agent.drops & Flaw.LINKED_FILE and reader.is_link(way.file) and not is_replaced:
        yield dropped("it is a link", "Link the skill's folder instead.", way.file)
    frontmatter = parse_frontmatter(split_lines(searchable(data)))
    for found in check_frontmatter(frontmatter, skill.folder.name, host_named(way.host)):
        if found.is_error:
            yield dropped(found.message, found.hint, skill.file, found.line)


# PART: What the agents' own settings say of skills, and of our hooks.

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
