"""Find the installed skills of every agent, each once however many links lead to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.agents import AGENTS, Home
from hatch_skill_overlay.context.installed_skill import InstalledSkill, Origin
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.frontmatter import text_at
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import decode
from hatch_skill_overlay.records.installers import (
    InstallerRecord,
    Plugin,
    live_plugins,
    locked_skills,
    record_in,
    subfolders,
)
from hatch_skill_overlay.records.store import store_for

_FRONTMATTER_BYTES = 16_384
_LONGEST_CHAIN = 40


@dataclass(frozen=True)
class SkillsFolder:
    path: Path
    """With links followed: an agent's whole folder may be one, as with dotfiles."""
    place: str
    hosts: tuple[str, ...]
    workspace: Path | None = None
    origin: Origin | None = None
    plugin: str | None = None
    version: str | None = None
    is_checkout: bool = False


def find_installed(places: Places, among: Collection[str] | None = None) -> list[InstalledSkill]:
    """All skills, or only those whose folder has one of the names in `among`."""
    folders = list(skills_folders(places))
    # Where two of them are one folder, the first owns it: the home folder's before a workspace's.
    owners = {folder.path: folder for folder in reversed(folders) if folder.is_checkout}
    owners |= {folder.path: folder for folder in reversed(folders) if not folder.is_checkout}
    ways: dict[Path, list[tuple[SkillsFolder, str]]] = {}
    for folder in folders:
        paths = (
            subfolders(folder.path) if among is None else map(folder.path.joinpath, sorted(among))
        )
        for path in paths:
            if file := _skill_file(path):
                ways.setdefault(_real_place(file, owners), []).append((folder, path.name))
    locks = {root: locked_skills(root or places.home.path) for root in (None, *places.workspaces)}
    skills = [
        _installed_skill(file, owners[file.parent.parent], own, locks, places.home)
        for file, own in ways.items()
    ]
    return sorted(_with_overlay_names(skills), key=lambda skill: (skill.name, skill.qualified_name))


def skills_folders(places: Places) -> Iterator[SkillsFolder]:
    home = places.home
    for agent in AGENTS:
        for place, path in zip(agent.personal_folders, home.folders_of(agent), strict=True):
            yield SkillsFolder(real_path(path), place, (agent.host,))
    connectors = real_path(home.workbuddy / "connectors" / "skills")
    yield SkillsFolder(connectors, ".workbuddy/connectors", ("workbuddy",), None, Origin.CONNECTOR)
    for host, root in (("claude", home.claude), ("workbuddy", home.workbuddy)):
        for plugin in live_plugins(root, places.workspaces):
            place = f".{host}/plugins/cache/{plugin.marketplace}/{plugin.name}"
            yield _plugin_folder(plugin, place, host, root / "plugins" / "cache")
    for workspace in places.workspaces:
        for agent in AGENTS:
            for place in agent.project_folders:
                yield SkillsFolder(real_path(workspace / place), place, (agent.host,), workspace)


def _plugin_folder(plugin: Plugin, place: str, host: str, cache: Path) -> SkillsFolder:
    """The plugin's skills folder, marked if it is somebody's checkout.

    The cache may be moved as a whole, but a link that leaves it leads to a checkout.
    """
    given = plugin.folder / "skills"
    path, real_cache = real_path(given), real_path(cache)
    is_listed_in_cache = given.is_relative_to(cache) or given.is_relative_to(real_cache)
    is_linked = is_listed_in_cache or link_target(plugin.folder) or link_target(given)
    is_foreign = not path.is_relative_to(real_cache) and bool(is_linked or git_root(path))
    return SkillsFolder(
        path, place, (host,), None, Origin.PLUGIN, plugin.name, plugin.version, is_foreign
    )


def _skill_file(folder: Path) -> Path | None:
    names = (SKILL_FILE, SKILL_FILE.lower())
    return next((folder / name for name in names if reader.is_file(folder / name)), None)


def _real_place(file: Path, owners: Mapping[Path, SkillsFolder]) -> Path:
    """Follow links for as long as they lead to a skill in another agent's folder."""
    for _ in range(_LONGEST_CHAIN):
        if target := link_target(file.parent):
            other = file.parent.parent / target / file.name
        elif target := link_target(file):
            other = file.parent / target
        else:
            break
        folder = real_path(other.parent.parent)
        is_agents = folder in owners and not owners[folder].is_checkout
        if not is_agents or other.parent.name == ".." or other.name != file.name:
            break
        file = folder / other.parent.name / other.name
    return file


def _installed_skill(
    file: Path,
    owner: SkillsFolder,
    ways: Sequence[tuple[SkillsFolder, str]],
    locks: Mapping[Path | None, Mapping[str, InstallerRecord]],
    home: Home,
) -> InstalledSkill:
    name = file.parent.name
    start = decode(reader.start_of(file, _FRONTMATTER_BYTES), errors="replace")
    record = record_in(file.parent) or locks[owner.workspace].get(name)
    is_linked = bool(link_target(file) or link_target(file.parent))
    has_installer = record or is_linked or reader.exists(file.parent / ".git")
    is_own = not has_installer and (text_at(start, "agent_created") or "").lower() == "true"
    in_scope = [(folder, alias) for folder, alias in ways if folder.workspace == owner.workspace]
    places = [f"{folder.place}/{alias}" for folder, alias in [(owner, name), *in_scope]]
    # From a local source `npx skills` keeps no record, but lays the skill out as always.
    is_linked_to = owner.place == ".agents/skills" and len(set(places)) > 1 and not is_own
    is_replaced_whole = bool(record or owner.origin or is_linked_to)
    return InstalledSkill(
        name=f"{owner.plugin}:{name}" if owner.plugin else name,
        file=file,
        places=tuple(dict.fromkeys(places)),
        hosts=tuple(dict.fromkeys(host for folder, _ in ways for host in folder.hosts)),
        workspace=owner.workspace,
        store=store_for(home, owner.workspace, owner.place),
        origin=owner.origin or (Origin.OWN if is_own else Origin.MARKETPLACE),
        version=owner.version or (record.version if record else None),
        own_name=text_at(start, "name"),
        overlay_names=tuple(dict.fromkeys([name, *(alias for _, alias in in_scope)])),
        is_replaced_whole=is_replaced_whole,
        loses_overlay=is_replaced_whole and not (record and record.spares_overlay),
        checkout=owner.path if owner.is_checkout else None,
    )


def _with_overlay_names(skills: Sequence[InstalledSkill]) -> Iterator[InstalledSkill]:
    """The skills, each with the names that its overlay's folder may have.

    A plugin's skill, or a prefixed one, also goes by its bare name while no other has that.
    """
    owners = Counter(bare for _, bare in {(skill.name, bare_name(skill)) for skill in skills})
    taken = {skill.name for skill in skills}
    users = Counter(n for s in skills for n in {s.name, bare_name(s), *s.overlay_names})
    for skill in skills:
        names = [skill.name.replace(":", "--")] if ":" in skill.name else [*skill.overlay_names]
        bare = bare_name(skill)
        if owners[bare] == 1 and bare not in taken and bare not in names:
            names.append(bare)
        yield replace(skill, overlay_names=tuple(names), is_ambiguous=users[skill.name] > 1)


def bare_name(skill: InstalledSkill) -> str:
    """The name without its plugin, or without a prefix such as `gstack-` or `connector-`."""
    name = skill.folder.name
    if skill.origin is Origin.CONNECTOR:
        return name.removeprefix("connector-")
    is_prefixed = skill.own_name and name.endswith(f"-{skill.own_name}") and ":" not in skill.name
    return skill.own_name if skill.own_name and is_prefixed else name
