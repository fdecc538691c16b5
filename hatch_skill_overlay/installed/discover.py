"""Find the skills folders of all agents and plugins, and each skill in them once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from hatch_skill_overlay.context.agents import (
    AGENTS,
    BY_HOST,
    CLAUDE,
    PROJECT_FOLDERS,
    Home,
    Nesting,
)
from hatch_skill_overlay.context.plugins import Plugin, loaded_plugins, plugin_in
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import absolute_path, lies_in
from hatch_skill_overlay.disk.reader import link_target, real_path, subfolders
from hatch_skill_overlay.document.frontmatter import frontmatter_text
from hatch_skill_overlay.document.names import FILES_FOLDER, SKILL_FILE, is_skill_file
from hatch_skill_overlay.document.text import printable, searchable
from hatch_skill_overlay.installed.checkouts import FRONTMATTER_BYTES, source_of
from hatch_skill_overlay.installed.hook_health import has_use_hook
from hatch_skill_overlay.installed.installers import InstallerRecord, locked_skills, record_in
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import NAMED_BY_PATH, InstalledSkill, Origin, Route
from hatch_skill_overlay.installed.store import places_named_by_path, store_for

_DEEPEST = 6
"""How many folders deep we look for skills. That is as far as Codex looks."""
_MOST_LINKS_FOLLOWED = 40


@dataclass(frozen=True)
class SkillsFolder:
    """A folder whose subfolders may be skills."""

    given: Path
    """The folder's path as the agent spells it, with no link resolved."""
    place: str
    """The folder's path from its workspace or the home folder, as a store names the folder."""
    hosts: tuple[str, ...]
    usual_name: str = ""
    """The usual name of the agent's skills folder that this folder is or lies in."""
    workspace: Path | None = None
    origin: Origin | None = None
    plugin: Plugin | None = None
    is_checkout: bool = False
    only: str | None = None
    """The name of the one subfolder that counts, if the others do not."""
    nesting: Nesting = Nesting.FLAT
    """How deep an agent has to look in order to see the skills in this folder."""

    @cached_property
    def path(self) -> Path:
        """The real path. An agent's whole folder may be a link, as with dotfiles."""
        return real_path(self.given)


class Expected(NamedTuple):
    """A skill as `install` is about to write it."""

    main: bytes
    record: InstallerRecord


def find_installed(
    places: Places,
    among: Collection[str] | None = None,
    named: Iterable[str] = (),
    expected: Mapping[Path, Expected] = MappingProxyType({}),
) -> list[InstalledSkill]:
    """Return all installed skills, or only the top-level skills whose names are in `among`.

    A path in `named` adds the skill at that path, wherever it is. The `expected` skills, which are
    given by the paths of their `SKILL.md`, count as installed.
    """
    home = places.home
    search = partial(_search, places, among, named, expected)
    findings = places.remembered("findings", (among, named, expected), search)
    locks = {root: locked_skills(home, root) for root in (None, *places.workspaces)}
    machine = _Machine(home, locks, cache(home.has), has_use_hook(home), expected)
    agents = places.memory and [machine.has_agent(host) for host in BY_HOST]
    shared = places.remembered("machine", (locks, machine.has_use_hook, agents), object)
    skills: dict[tuple[Path, str], InstalledSkill] = {}
    for file, (owner, own) in findings.items():
        describe = partial(_installed_skill, file, owner, own, machine)
        skill = places.remembered(("installed", file), (owner, own, shared), describe)
        # A plugin may list two folders of one name, and its agent takes the first.
        skills.setdefault((skill.store, skill.places[0]), skill)
    named_skills = _with_overlay_names(list(skills.values()))
    return sorted(named_skills, key=lambda skill: (skill.name, skill.qualified_name))


def _search(
    places: Places, among: Collection[str] | None, named: Iterable[str], expected: Collection[Path]
) -> dict[Path, tuple[SkillsFolder, list[_Finding]]]:
    """Return each skill's `SKILL.md`, with the folder that owns it and all that lead to it."""
    home = places.home
    new = {file.parents[1] for file in expected}
    every = skills_folders(places)
    folders = [each for each in every if reader.is_dir(each.given) or (new and each.path in new)]
    if among is None:
        folders += _plugins_in_skills_folder(home)
        folders += [below for top in folders for below in _folders_below(top, home)]
    # Where two of them are one folder, the first owns it: the home folder's before a workspace's.
    owners = {f.path: f for f in reversed(folders) if not (f.is_checkout or f.only or f.nesting)}
    findings = _find_in(folders, owners, among)
    for file in {*expected} - findings.keys():
        around = (each for each in folders if each.path == file.parents[1] and not each.only)
        if ways := [_Finding(each, file.parent.name) for each in around]:
            findings[file] = ways
    if by_path := _find_in(_folders_by_path(places, named), owners, among):
        known = set(map(real_path, findings))
        findings |= {file: each for file, each in by_path.items() if real_path(file) not in known}
    return {f: (owners.get(f.parent.parent) or own[0].folder, own) for f, own in findings.items()}


def skills_folders(places: Places) -> Iterator[SkillsFolder]:
    """Yield every skills folder, even one that does not exist yet. Personal folders come first."""
    home = places.home
    yield from _personal_folders(home)
    connectors = home.workbuddy / "connectors" / "skills"
    yield SkillsFolder(connectors, ".workbuddy/connectors", ("workbuddy",), origin=Origin.CONNECTOR)
    for plugin in loaded_plugins(home, places.workspaces):
        yield from (_plugin_folder(plugin, path) for path in plugin.skill_paths)
    for path in (absolute_path(name, home.path) for name in places.personal.skill_folders):
        yield SkillsFolder(path, _place_from(home.path, path), ())
    for workspace in places.workspaces:
        for name in PROJECT_FOLDERS:
            hosts = tuple(agent.host for agent in AGENTS if name in agent.project_folders)
            yield SkillsFolder(workspace / name, name, hosts, name, workspace)
    root = places.project.root
    for path in places.project.skill_folders if root in places.workspaces else ():
        yield SkillsFolder(path, _place_from(root, path), (), workspace=root)


def path_in(word: str) -> Path | None:
    """Return the folder that a word on the command line names, or `None` for a plain name."""
    if word != "." and Path(word).name == word:
        return None
    path = absolute_path(word)
    return path.parent if is_skill_file(path.name) else path


class _Finding(NamedTuple):
    """A skills folder in which a skill was found."""

    folder: SkillsFolder
    alias: str
    """The name of the skill's folder in that skills folder."""


class _Machine(NamedTuple):
    """The facts about this machine that are the same for all skills."""

    home: Home
    locks: Mapping[Path | None, Mapping[str, InstallerRecord]]
    has_agent: Callable[[str], bool]
    has_use_hook: bool
    expected: Mapping[Path, Expected]


def _plugins_in_skills_folder(home: Home) -> Iterator[SkillsFolder]:
    for folder in subfolders(home.claude / "skills"):
        if _skill_file_in(folder) is None and (plugin := plugin_in(folder)):
            yield from (_plugin_folder(plugin, path) for path in plugin.skill_paths)


def _place_from(top: Path, path: Path) -> str:
    """Return the path as a store names it: relative to `top`, and with forward slashes."""
    return (path.relative_to(top) if path.is_relative_to(top) else path).as_posix().lstrip("/")


def _skill_file_in(folder: Path) -> Path | None:
    names = (SKILL_FILE, SKILL_FILE.lower())
    return next((folder / name for name in names if reader.is_file(folder / name)), None)


def _folders_below(top: SkillsFolder, home: Home) -> Iterator[SkillsFolder]:
    """Yield the subfolders of a skills folder in which one of the user's agents finds skills."""
    nestings = {host: BY_HOST[host].nesting for host in top.hosts}
    if top.only or (top.origin and Nesting.ANYWHERE not in nestings.values()):
        return
    enters_skills = any(n is Nesting.ANYWHERE and home.has(host) for host, n in nestings.items())
    level, seen = [top], {top.path}
    for _ in range(_DEEPEST - 1):
        above, level = level, []
        for parent in above:
            for path in subfolders(parent.given):
                is_skill = _skill_file_in(path) is not None
                if path.name in ("node_modules", FILES_FOLDER) or (is_skill and not enters_skills):
                    continue
                folder = replace(
                    parent,
                    given=path,
                    place=f"{parent.place}/{path.name}",
                    is_checkout=parent.is_checkout or link_target(path) is not None,
                    nesting=max(parent.nesting, Nesting.ANYWHERE if is_skill else Nesting.GROUPS),
                )
                if folder.path not in seen:
                    seen.add(folder.path)
                    level.append(folder)
        yield from level


def _personal_folders(home: Home) -> Iterator[SkillsFolder]:
    """Yield the agents' skills folders in the user's home, each with its readers."""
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
    """Return one of a plugin's skills folders, marked if it is somebody's checkout.

    The plugin cache may be moved as a whole, but a link that leaves it leads to a checkout.
    """
    is_one_skill = _skill_file_in(given) is not None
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


def _find_in(
    folders: Iterable[SkillsFolder], owners: Collection[Path], among: Collection[str] | None
) -> dict[Path, list[_Finding]]:
    """Return for each skill's `SKILL.md` the skills folders that lead to it."""
    found: dict[Path, list[_Finding]] = {}
    for folder in folders:
        names = [folder.only] if folder.only else among
        named = [folder.path / name for name in sorted(names or ())]
        for path in subfolders(folder.path) if names is None else named:
            if (among is None or path.name in among) and (file := _skill_file_in(path)):
                found.setdefault(_file_behind_links(file, owners), []).append(
                    _Finding(folder, path.name)
                )
    return found


def _file_behind_links(file: Path, owners: Collection[Path]) -> Path:
    """Follow links for as long as they lead to a skill in another agent's folder."""
    for _ in range(_MOST_LINKS_FOLLOWED):
        if target := link_target(file.parent):
            other = file.parent.parent / target / file.name
        elif target := link_target(file):
            other = file.parent / target
        else:
            break
        folder = real_path(other.parent.parent)
        if folder not in owners or other.parent.name == ".." or other.name != file.name:
            break
        file = folder / other.parent.name / other.name
    return file


def _installed_skill(
    file: Path, owner: SkillsFolder, findings: Sequence[_Finding], machine: _Machine
) -> InstalledSkill:
    """Describe the skill at this file, with its names, origin and routes to agents."""
    expected = machine.expected.get(file)
    data = expected.main if expected else reader.first_bytes(file, FRONTMATTER_BYTES)
    start = searchable(data[:FRONTMATTER_BYTES])
    own_name, plugin, name = frontmatter_text(start, "name"), owner.plugin, file.parent.name
    if plugin and owner.given / name == plugin.folder:
        # The plugin is the skill, and its folder is named for its version.
        name, findings = plugin.name, [s for s in findings if s.folder.plugin == plugin]
    record = expected.record if expected else record_in(file.parent)
    record = record or machine.locks[owner.workspace].get(name)
    mark = record.mark if record else ""
    if plugin and not owner.is_checkout and plugin.marketplace != "skills-dir":
        mark = f"{plugin.folder} {plugin.version} {plugin.commit} {plugin.updated}"
    is_linked = bool(link_target(file) or link_target(file.parent))
    has_installer = record or is_linked or reader.exists(file.parent / ".git")
    is_own = not has_installer and str(frontmatter_text(start, "agent_created")).lower() == "true"
    in_scope = [s for s in findings if s.folder.workspace == owner.workspace and not plugin]
    places = [f"{folder.place}/{alias}" for folder, alias in [(owner, name), *in_scope]]
    # From a local source `npx skills` keeps no record, but lays the skill out as always.
    is_linked_to = owner.place == ".agents/skills" and len(set(places)) > 1 and not is_own
    is_replaced_whole = bool(record or owner.origin or is_linked_to)
    ways = [way for each in findings for way in _routes_to(each, file.name, own_name)]
    source = None if plugin else source_of(file, machine.home)
    is_claudes = any(way.host == CLAUDE and not way.is_too_deep for way in ways)
    # The event of a model's call comes when a forked skill has already run.
    is_forked = machine.has_use_hook and frontmatter_text(start, "context") == "fork"
    return InstalledSkill(
        name=f"{plugin.name}:{name}" if plugin else name,
        file=file,
        places=tuple(dict.fromkeys(places)),
        hosts=_agents_reading([each.folder for each in findings], machine.has_agent),
        workspace=owner.workspace,
        store=store_for(machine.home, owner.workspace, owner.place),
        origin=owner.origin or (Origin.OWN if is_own else Origin.MARKETPLACE),
        version=(plugin and plugin.version) or (record.version if record else None),
        source_name=_source_name(owner, record, source),
        own_name=own_name,
        overlay_names=tuple(dict.fromkeys([name, *(each.alias for each in in_scope)])),
        is_replaced_whole=is_replaced_whole and not owner.is_checkout,
        loses_overlay=is_replaced_whole and not (record and record.spares_overlay),
        checkout=owner.path if owner.is_checkout else None,
        ways=tuple(ways),
        short_name=_short_name(name, own_name, source, owner),
        source=source,
        mark=mark,
        has_receipt=bool(record and record.spares_overlay),
        variables=record.variables if record else "",
        is_nested=owner.nesting is not Nesting.FLAT,
        is_hooked=machine.has_use_hook and is_claudes and not is_forked,
    )


def _source_name(owner: SkillsFolder, record: InstallerRecord | None, source: Path | None) -> str:
    """Return the name of the plugin, the installer's source or the checkout that has a skill."""
    if owner.plugin:
        return owner.plugin.name
    checkout = git_root(source) if source else None
    return printable((record and record.source) or (checkout and checkout.name) or "")


def _routes_to(finding: _Finding, file_name: str, own_name: str | None) -> Iterator[Route]:
    """Yield the path and name by which each agent that reads the folder finds the skill."""
    folder, alias = finding
    plugin = folder.plugin
    name = f"{plugin.called}:{(folder.only and own_name) or alias}" if plugin else alias
    for host in folder.hosts:
        yield Route(
            host,
            folder.given / alias / file_name,
            name,
            folder.usual_name,
            folder.workspace,
            is_too_deep=folder.nesting > BY_HOST[host].nesting,
            plugin=f"{plugin.name}@{plugin.marketplace}" if plugin else None,
            other_project=plugin.other_project if plugin else "",
        )


def _agents_reading(
    folders: Sequence[SkillsFolder], has_agent: Callable[[str], bool]
) -> tuple[str, ...]:
    """Return the user's agents that read these folders, and any agent that owns one of them."""
    hosts = [
        host
        for folder in folders
        for host in folder.hosts
        if has_agent(host) or (host == folder.hosts[0] and folder.usual_name != ".agents/skills")
    ]
    return tuple(dict.fromkeys(hosts)) or folders[0].hosts[:1]


def _short_name(name: str, own_name: str | None, source: Path | None, owner: SkillsFolder) -> str:
    """Return the folder's name without a prefix that its installer has added."""
    if owner.origin is Origin.CONNECTOR:
        return name.removeprefix("connector-")
    endings = () if owner.plugin else (own_name, source and source.name)
    return next((each for each in endings if each and name.endswith(f"-{each}")), name)


def _with_overlay_names(skills: Sequence[InstalledSkill]) -> Iterator[InstalledSkill]:
    """Yield the skills, each with the names that its overlay's folder may have.

    A plugin's skill, or a prefixed one, also goes by its bare name while no other skill has that
    name. A nested skill leaves its names to a skill that lies directly in a skills folder.
    """
    taken = {n for s in skills if not s.is_nested for n in (s.name, s.bare_name)}
    rivals = [s for s in skills if not (s.is_nested and s.name in taken)]
    owners = Counter(bare for _, bare in {(skill.name, skill.bare_name) for skill in rivals})
    full_names = {skill.name for skill in rivals}
    users = Counter(n for s in rivals for n in {s.name, s.bare_name, *s.overlay_names})
    for skill in skills:
        if skill.is_nested and skill.name in taken:
            own = "--".join(skill.places[0].split("/")[-2:])
            yield replace(skill, overlay_names=(own,), is_ambiguous=True)
            continue
        names = [skill.name.replace(":", "--")] if ":" in skill.name else [*skill.overlay_names]
        bare = skill.bare_name
        if owners[bare] == 1 and bare not in full_names and bare not in names:
            names.append(bare)
        yield replace(skill, overlay_names=tuple(names), is_ambiguous=users[skill.name] > 1)


def _folders_by_path(places: Places, words: Iterable[str]) -> Iterator[SkillsFolder]:
    """Yield a skills folder for each skill that the user names by path, or has named so before."""
    workspaces = {real_path(each): each for each in reversed(places.workspaces)}
    home = real_path(places.home.path)
    for path in (*_paths_on_record(places), *filter(None, map(path_in, words))):
        parent = real_path(path.parent)
        if _skill_file_in(path):
            top = next((each for each in workspaces if lies_in(parent, each)), None)
            inner = parent.relative_to(top or home) if top or lies_in(parent, home) else parent
            place = f"{NAMED_BY_PATH}/{inner.as_posix()}"
            workspace = workspaces[top] if top else None
            yield SkillsFolder(parent, place, (), workspace=workspace, only=path.name)


def _paths_on_record(places: Places) -> Iterator[Path]:
    """Yield the paths of the skills that the user once named by path, and changed."""
    for workspace in (None, *places.workspaces):
        try:
            names = places_named_by_path(store_for(places.home, workspace, ""))
        except SkillOverlayError:  # The search for skills that are gone reports it.
            continue
        for path in (absolute_path(name, workspace or places.home.path) for name in names):
            # A store that came with a clone must not make us write outside that.
            if not workspace or lies_in(real_path(path.parent), real_path(workspace)):
                yield path
