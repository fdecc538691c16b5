"""Tell whether each agent loads an installed skill, and if not, why."""

from __future__ import annotations

import codecs
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, Agent, Namesakes, host_named
from hatch_skill_overlay.context.installed_skill import InstalledSkill, Way
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.document.flaws import Flaw
from hatch_skill_overlay.document.frontmatter import parse_frontmatter
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode, split_lines
from hatch_skill_overlay.document.validate import check_frontmatter
from hatch_skill_overlay.records.agent_settings import Switches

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
    frontmatter = parse_frontmatter(split_lines(decode(data, errors="replace")))
    for found in check_frontmatter(frontmatter, skill.folder.name, host_named(way.host)):
        if found.is_error:
            yield dropped(found.message, found.hint, skill.file, found.line)
