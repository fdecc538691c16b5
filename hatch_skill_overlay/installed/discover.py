"""Find the installed skills of every agent, each once however many links lead to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, Nesting
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, lies_in
from hatch_skill_overlay.disk.reader import link_target, real_path, subfolders
from hatch_skill_overlay.document.frontmatter import text_at
from hatch_skill_overlay.document.names import is_skill_file
from hatch_skill_overlay.document.text import searchable
from hatch_skill_overlay.installed.checkouts import FRONTMATTER_BYTES, source_of
from hatch_skill_overlay.installed.folders import (
    SkillsFolder,
    folders_below,
    plugins_in_skills_folder,
    skill_file_in,
    skills_folders,
)
from hatch_skill_overlay.installed.installers import InstallerRecord, locked_skills, record_in
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.reach import has_use_hook
from hatch_skill_overlay.installed.skill import NAMED_BY_PATH, InstalledSkill, Origin, Way
from hatch_skill_overlay.installed.store import places_named_by_path, store_for

_LONGEST_CHAIN = 40


class Expected(NamedTuple):
    """A skill as `install` is about to write it."""

    main: bytes
    record: InstallerRecord


class _Sighting(NamedTuple):
    folder: SkillsFolder
    alias: str
    """The name of the skill's folder there."""


class _Setting(NamedTuple):
    """What is the same for all skills."""

    home: Home
    locks: Mapping[Path | None, Mapping[str, InstallerRecord]]
    has_agent: Callable[[str], bool]
    has_use_hook: bool
    expected: Mapping[Path, Expected]


def find_installed(
    places: Places,
    among: Collection[str] | None = None,
    named: Iterable[str] = (),
    expected: Mapping[Path, Expected] = MappingProxyType({}),
) -> list[InstalledSkill]:
    """All skills, or only those that lie right in a skills folder and have a name in `among`.

    A path in `named` adds the skill there, wherever that is. The `expected` skills, by the paths of
    their `SKILL.md`, count as installed.
    """
    home = places.home
    new = {file.parents[1] for file in expected}
    folders = [
        f for f in skills_folders(places) if reader.is_dir(f.given) or (new and f.path in new)
    ]
    if among is None:
        folders += plugins_in_skills_folder(home)
        folders += [below for top in folders for below in folders_below(top, home)]
    # Where two of them are one folder, the first owns it: the home folder's before a workspace's.
    owners = {f.path: f for f in reversed(folders) if not (f.is_checkout or f.only or f.nesting)}
    sightings = _sightings(folders, owners, among)
    for file in expected.keys() - sightings.keys():
        around = (each for each in folders if each.path == file.parents[1] and not each.only)
        if ways := [_Sighting(each, file.parent.name) for each in around]:
            sightings[file] = ways
    if by_path := _sightings(folders_by_path(places, named), owners, among):
        known = set(map(real_path, sightings))
        sightings |= {file: each for file, each in by_path.items() if real_path(file) not in known}
    locks = {root: locked_skills(home, root) for root in (None, *places.workspaces)}
    setting = _Setting(home, locks, cache(home.has), has_use_hook(home), expected)
    skills: dict[tuple[Path, str], InstalledSkill] = {}
    for file, own in sightings.items():
        owner = owners.get(file.parent.parent) or own[0].folder
        skill = _installed_skill(file, owner, own, setting)
        # A plugin may list two folders of one name, and its agent takes the first.
        skills.setdefault((skill.store, skill.places[0]), skill)
    named_skills = _with_overlay_names(list(skills.values()))
    return sorted(named_skills, key=lambda skill: (skill.name, skill.qualified_name))


def _sightings(
    folders: Iterable[SkillsFolder], owners: Collection[Path], among: Collection[str] | None
) -> dict[Path, list[_Sighting]]:
    found: dict[Path, list[_Sighting]] = {}
    for folder in folders:
        names = [folder.only] if folder.only else among
        paths = (
            subfolders(folder.path) if names is None else [folder.path / n for n in sorted(names)]
        )
        for path in paths:
            if (among is None or path.name in among) and (file := skill_file_in(path)):
                found.setdefault(_real_place(file, owners), []).append(_Sighting(folder, path.name))
    return found


def _real_place(file: Path, owners: Collection[Path]) -> Path:
    """Follow links for as long as they lead to a skill in another agent's folder."""
    for _ in range(_LONGEST_CHAIN):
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
    file: Path, owner: SkillsFolder, sightings: Sequence[_Sighting], setting: _Setting
) -> InstalledSkill:
    expected = setting.expected.get(file)
    data = expected.main if expected else reader.start_of(file, FRONTMATTER_BYTES)
    start = searchable(data[:FRONTMATTER_BYTES])
    own_name, plugin, name = text_at(start, "name"), owner.plugin, file.parent.name
    if plugin and owner.given / name == plugin.folder:
        # The plugin is the skill, and its folder is named for its version.
        name, sightings = plugin.name, [s for s in sightings if s.folder.plugin == plugin]
    record = expected.record if expected else record_in(file.parent)
    record = record or setting.locks[owner.workspace].get(name)
    mark = record.mark if record else ""
    if plugin and not owner.is_checkout and plugin.marketplace != "skills-dir":
        mark = f"{plugin.folder} {plugin.version} {plugin.commit} {plugin.updated}"
    is_linked = bool(link_target(file) or link_target(file.parent))
    has_installer = record or is_linked or reader.exists(file.parent / ".git")
    is_own = not has_installer and (text_at(start, "agent_created") or "").lower() == "true"
    in_scope = [s for s in sightings if s.folder.workspace == owner.workspace and not plugin]
    places = [f"{folder.place}/{alias}" for folder, alias in [(owner, name), *in_scope]]
    # From a local source `npx skills` keeps no record, but lays the skill out as always.
    is_linked_to = owner.place == ".agents/skills" and len(set(places)) > 1 and not is_own
    is_replaced_whole = bool(record or owner.origin or is_linked_to)
    ways = [way for each in sightings for way in _ways(each, file.name, own_name)]
    source = None if plugin else source_of(file, setting.home)
    is_claudes = any(way.host == CLAUDE and not way.is_too_deep for way in ways)
    return InstalledSkill(
        name=f"{plugin.name}:{name}" if plugin else name,
        file=file,
        places=tuple(dict.fromkeys(places)),
        hosts=_hosts([each.folder for each in sightings], setting.has_agent),
        workspace=owner.workspace,
        store=store_for(setting.home, owner.workspace, owner.place),
        origin=owner.origin or (Origin.OWN if is_own else Origin.MARKETPLACE),
        version=(plugin and plugin.version) or (record.version if record else None),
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
        # The event of a model's call comes when a forked skill has already run.
        is_hooked=setting.has_use_hook and is_claudes and text_at(start, "context") != "fork",
    )


def _ways(sighting: _Sighting, file_name: str, own_name: str | None) -> Iterator[Way]:
    folder, alias = sighting
    plugin = folder.plugin
    name = f"{plugin.called}:{(folder.only and own_name) or alias}" if plugin else alias
    for host in folder.hosts:
        yield Way(
            host,
            folder.given / alias / file_name,
            name,
            folder.usual_name,
            folder.workspace,
            is_too_deep=folder.nesting > BY_HOST[host].nesting,
            plugin=f"{plugin.name}@{plugin.marketplace}" if plugin else None,
            other_project=plugin.other_project if plugin else "",
        )


def _hosts(folders: Sequence[SkillsFolder], has_agent: Callable[[str], bool]) -> tuple[str, ...]:
    """The user's agents among those that read the folders. To fill an agent's own is to have it."""
    hosts = [
        host
        for folder in folders
        for host in folder.hosts
        if has_agent(host) or (host == folder.hosts[0] and folder.usual_name != ".agents/skills")
    ]
    return tuple(dict.fromkeys(hosts)) or folders[0].hosts[:1]


def _short_name(name: str, own_name: str | None, source: Path | None, owner: SkillsFolder) -> str:
    if owner.origin is Origin.CONNECTOR:
        return name.removeprefix("connector-")
    endings = () if owner.plugin else (own_name, source and source.name)
    return next((each for each in endings if each and name.endswith(f"-{each}")), name)


def _with_overlay_names(skills: Sequence[InstalledSkill]) -> Iterator[InstalledSkill]:
    """The skills, each with the names that its overlay's folder may have.

    A plugin's skill, or a prefixed one, also goes by its bare name while no other has that. A
    nested skill leaves its names to one that lies right in a skills folder.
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


# PART: Skills that lie in no known folder, and that the user has named by their path.


def path_in(word: str) -> Path | None:
    """The folder that a word on the command line names, if it is a path and no plain name."""
    if word != "." and Path(word).name == word:
        return None
    path = absolute_path(word)
    return path.parent if is_skill_file(path.name) else path


def folders_by_path(places: Places, words: Iterable[str]) -> Iterator[SkillsFolder]:
    """A folder for each skill that these words name, or that a store remembers by its path."""
    workspaces = {real_path(each): each for each in reversed(places.workspaces)}
    home = real_path(places.home.path)
    for path in (*_remembered(places), *filter(None, map(path_in, words))):
        parent = real_path(path.parent)
        if skill_file_in(path):
            top = next((each for each in workspaces if lies_in(parent, each)), None)
            inner = parent.relative_to(top or home) if top or lies_in(parent, home) else parent
            place = f"{NAMED_BY_PATH}/{inner.as_posix()}"
            workspace = workspaces[top] if top else None
            yield SkillsFolder(parent, place, (), workspace=workspace, only=path.name)


def _remembered(places: Places) -> Iterator[Path]:
    for workspace in (None, *places.workspaces):
        try:
            names = places_named_by_path(store_for(places.home, workspace, ""))
        except SkillOverlayError:  # The search for skills that are gone reports it.
            continue
        for path in (absolute_path(name, workspace or places.home.path) for name in names):
            # A store that came with a clone must not make us write outside that.
            if not workspace or lies_in(real_path(path.parent), real_path(workspace)):
                yield path
