"""Every folder in which an agent, a plugin or the user keeps skills."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.agents import AGENTS, BY_HOST, PROJECT_FOLDERS, Nesting
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.plugins import Plugin, live_plugins, plugin_in
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import link_target, real_path, subfolders
from hatch_skill_overlay.document.names import OWN_FILES, SKILL_FILE
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import Origin

_DEEPEST = 6
"""As far as Codex looks."""


@dataclass(frozen=True)
class SkillsFolder:
    given: Path
    """As the agent has it."""
    place: str
    hosts: tuple[str, ...]
    usual_name: str = ""
    """That of the agent's folder which it is, or lies in."""
    workspace: Path | None = None
    origin: Origin | None = None
    plugin: Plugin | None = None
    is_checkout: bool = False
    only: str | None = None
    """The one subfolder that counts, if not all do."""
    nesting: Nesting = Nesting.FLAT
    """What it takes to see the skills in it."""

    @cached_property
    def path(self) -> Path:
        """With links followed: an agent's whole folder may be one, as with dotfiles."""
        return real_path(self.given)


def skills_folders(places: Places) -> Iterator[SkillsFolder]:
    """The folders, also those that are not there yet. The home folder's come first."""
    home = places.home
    yield from _personal_folders(home)
    connectors = home.workbuddy / "connectors" / "skills"
    yield SkillsFolder(connectors, ".workbuddy/connectors", ("workbuddy",), origin=Origin.CONNECTOR)
    for plugin in live_plugins(home, places.workspaces):
        yield from (_plugin_folder(plugin, path) for path in plugin.skill_paths)
    for path in (absolute_path(name, home.path) for name in places.personal.skill_folders):
        yield SkillsFolder(path, place_from(home.path, path), ())
    for workspace in places.workspaces:
        for name, hosts in _PROJECT_HOSTS.items():
            yield SkillsFolder(workspace / name, name, hosts, name, workspace)
    root = places.project.root
    for path in places.project.skill_folders if root in places.workspaces else ():
        yield SkillsFolder(path, place_from(root, path), (), workspace=root)


def plugins_in_skills_folder(home: Home) -> Iterator[SkillsFolder]:
    for folder in subfolders(home.claude / "skills"):
        if skill_file_in(folder) is None and (plugin := plugin_in(folder)):
            yield from (_plugin_folder(plugin, path) for path in plugin.skill_paths)


def place_from(top: Path, path: Path) -> str:
    return (path.relative_to(top) if path.is_relative_to(top) else path).as_posix().lstrip("/")


def skill_file_in(folder: Path) -> Path | None:
    names = (SKILL_FILE, SKILL_FILE.lower())
    return next((folder / name for name in names if reader.is_file(folder / name)), None)


def folders_below(top: SkillsFolder, home: Home) -> Iterator[SkillsFolder]:
    """The groups in a skills folder, and the skills too if one of your agents looks below those."""
    nestings = {host: BY_HOST[host].nesting for host in top.hosts}
    if top.only or (top.origin and Nesting.ANYWHERE not in nestings.values()):
        return
    enters_skills = any(n is Nesting.ANYWHERE and home.has(host) for host, n in nestings.items())
    level, seen = [top], {top.path}
    for _ in range(_DEEPEST - 1):
        level = [each for above in level for each in _one_down(above, enters_skills, seen)]
        yield from level


def _one_down(above: SkillsFolder, enters_skills: bool, seen: set[Path]) -> Iterator[SkillsFolder]:
    for path in subfolders(above.given):
        is_skill = skill_file_in(path) is not None
        if path.name in ("node_modules", OWN_FILES) or (is_skill and not enters_skills):
            continue
        folder = replace(
            above,
            given=path,
            place=f"{above.place}/{path.name}",
            is_checkout=above.is_checkout or link_target(path) is not None,
            nesting=max(above.nesting, Nesting.ANYWHERE if is_skill else Nesting.GROUPS),
        )
        if folder.path not in seen:
            seen.add(folder.path)
            yield folder


def _personal_folders(home: Home) -> Iterator[SkillsFolder]:
    readers: dict[tuple[str, Path], list[str]] = defaultdict(list)
    for (host, name), path in home.folders.items():
        readers[name, path].append(host)
    taken: set[str] = set()
    for (name, path), hosts in readers.items():
        # A variable has moved this folder for one agent only, and each needs records of its own.
        if name not in taken:
            yield SkillsFolder(path, name, tuple(hosts), name)
        elif any(map(home.has, hosts)):
            yield SkillsFolder(path, f"{hosts[0]}/{name}", tuple(hosts), name)
        taken.add(name)


def _plugin_folder(plugin: Plugin, given: Path) -> SkillsFolder:
    """One of a plugin's skills folders, marked if it is somebody's checkout.

    The cache may be moved as a whole, but a link that leaves it leads to a checkout.
    """
    is_one_skill = skill_file_in(given) is not None
    path, cache, real_cache = real_path(given), plugin.cache, real_path(plugin.cache)
    is_listed_in_cache = given.is_relative_to(cache) or given.is_relative_to(real_cache)
    is_linked = is_listed_in_cache or link_target(plugin.folder) or link_target(given)
    is_foreign = not path.is_relative_to(real_cache) and bool(is_linked or git_root(path))
    return SkillsFolder(
        given.parent if is_one_skill else given,
        f".{plugin.host}/plugins/cache/{plugin.marketplace}/{plugin.name}",
        (plugin.host,),
        origin=Origin.PLUGIN,
        plugin=plugin,
        is_checkout=is_foreign or plugin.is_checkout,
        only=given.name if is_one_skill else None,
    )


def _hosts_reading(name: str) -> tuple[str, ...]:
    return tuple(agent.host for agent in AGENTS if name in agent.project_folders)


_PROJECT_HOSTS = {name: _hosts_reading(name) for name in PROJECT_FOLDERS}
