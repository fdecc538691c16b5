"""The plugins that agents have installed, and where each has its skills."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.search.plugins import (
    MARKETPLACE,
    PLUGIN_MANIFEST,
    declared_skills,
    marketplace_entries,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path, subfolders
from hatch_skill_overlay.document.foreign_data import read_json, table_under, text_under, value_at
from hatch_skill_overlay.document.names import SKILL_FILE

_HOSTS = (CLAUDE, "workbuddy", "codex")


class Plugin(NamedTuple):
    host: str
    name: str
    marketplace: str
    version: str | None
    folder: Path
    """Where the agent loads it from."""
    cache: Path
    called: str
    """Its name to the agent, which its own manifest may give."""
    skill_paths: tuple[Path, ...]
    """Each is a skill, or a folder of skills."""
    is_checkout: bool = False
    """Whether it is known to be loaded from somebody's folder, such as its marketplace's."""
    other_project: str = ""
    commit: str = ""
    """The commit of its source that was installed, if its agent's list says."""
    updated: str = ""
    clone: str = ""
    """The folder in which its agent keeps the marketplace."""


def plugin_folders(home: Home) -> dict[Path, str]:
    """Each agent's `plugins` folder, with its host."""
    return {home.path_for(host, f".{host}/plugins"): host for host in _HOSTS}


def live_plugins(home: Home, workspaces: Sequence[Path]) -> Iterator[Plugin]:
    """Of each plugin the version that its agent loads. Older ones linger beside it."""
    for root, host in plugin_folders(home).items():
        listed = table_under(read_json(root / "installed_plugins.json"), "plugins")
        markets = read_json(root / "known_marketplaces.json") if listed else None
        for key, entries in listed.items():
            if entry := _live_entry(
                entries if isinstance(entries, list) else [entries], workspaces
            ):
                market = value_at(markets, key.partition("@")[2])
                plugin = _listed_plugin(host, key, entry, market, root / "cache")
                project = text_under(entry, "projectPath")
                is_here = not project or real_path(Path(project)) in map(real_path, workspaces)
                yield plugin if is_here else plugin._replace(other_project=project)
        yield from _unlisted_plugins(host, root / "cache", listed)


def plugin_in(folder: Path) -> Plugin | None:
    """The plugin that somebody put right into Claude Code's skills folder, if this is one."""
    manifest = (
        read_json(folder / PLUGIN_MANIFEST) if reader.is_file(folder / PLUGIN_MANIFEST) else None
    )
    if not (name := text_under(manifest, "name")) or Path(name).name != name:
        return None
    paths = _skill_paths(folder, ["skills", *declared_skills(manifest)])
    is_checkout = reader.exists(folder / ".git")
    return Plugin(CLAUDE, name, "skills-dir", None, folder, folder.parent, name, paths, is_checkout)


def _listed_plugin(host: str, key: str, entry: object, market: object, cache: Path) -> Plugin:
    name, _, marketplace = key.partition("@")
    folder = absolute_path(text_under(entry, "installPath"), cache)
    declared, own_folder = table_under(entry, "entryDeclarations"), None
    is_folder = value_at(market, "source", "source") in ("directory", "file")
    if (location := text_under(market, "installLocation")) and (is_folder or not declared):
        root = Path(location)
        for each, place in marketplace_entries(table_under(read_json(root / MARKETPLACE)), root):
            if each.get("name") == name:
                declared = {**each, "relativeSource": each["source"]}
                own_folder = place if is_folder else None
    if is_folder and location and not own_folder and text_under(declared, "relativeSource"):
        own_folder = absolute_path(text_under(declared, "relativeSource"), Path(location))
    folder = own_folder or folder
    manifest = read_json(folder / PLUGIN_MANIFEST)
    names = [*declared_skills(manifest), *declared_skills(declared)]
    # Several plugins may share a marketplace's root, and then each has only what its entry lists.
    is_shared = text_under(declared, "relativeSource") in (".", "./") and declared_skills(declared)
    paths = _skill_paths(folder, names if is_shared else ["skills", *names])
    version = text_under(entry, "version")
    return Plugin(
        host,
        name,
        marketplace,
        None if version == "unknown" or own_folder else version,
        folder,
        cache,
        text_under(manifest, "name") or name,
        paths,
        is_checkout=own_folder is not None,
        commit=text_under(entry, "gitCommitSha"),
        updated=text_under(entry, "lastUpdated"),
        clone=location,
    )


def _unlisted_plugins(host: str, cache: Path, listed: Mapping[str, Any]) -> Iterator[Plugin]:
    # With a list, a plugin that it lacks was uninstalled, unless it is one of the agent's own.
    markets = [each for each in subfolders(cache) if not listed or each.name.endswith("-builtin")]
    for plugin in (each for market in markets for each in subfolders(market)):
        name, marketplace, versions = plugin.name, plugin.parent.name, subfolders(plugin)
        if versions and f"{name}@{marketplace}" not in listed:
            folder = max(versions, key=_recency)
            own = read_json(folder / f".{host}-plugin" / "plugin.json")
            names = declared_skills(own or read_json(folder / PLUGIN_MANIFEST))
            # In Codex the manifest's paths replace the usual folder.
            paths = _skill_paths(folder, names if host == "codex" and names else ["skills", *names])
            yield Plugin(host, name, marketplace, folder.name, folder, cache, name, paths)


def _skill_paths(plugin: Path, names: Sequence[str]) -> tuple[Path, ...]:
    """Those of the paths that the plugin has; with none, the plugin itself if it is a skill."""
    paths = dict.fromkeys(absolute_path(name, plugin) for name in names)
    found = tuple(path for path in paths if path.is_relative_to(plugin) and reader.is_dir(path))
    return found or ((plugin,) if reader.is_file(plugin / SKILL_FILE) else ())


def _live_entry(entries: Sequence[object], workspaces: Sequence[Path]) -> object:
    here = set(map(real_path, workspaces))

    def rank(entry: object) -> int:
        project = text_under(entry, "projectPath")
        return 1 if not project else 0 if real_path(Path(project)) in here else 2

    return min((e for e in entries if text_under(e, "installPath")), key=rank, default=None)


def _recency(version: Path) -> tuple[bool, tuple[int, ...], int]:
    """A sort key for a plugin's version folders, the newest highest.

    An orphaned one is lowest. Numbered versions sort by number, and others by when they were made.
    """
    parts = version.name.removeprefix("v").split(".")
    numbers = tuple(map(int, parts)) if len(parts) > 1 and all(map(str.isdecimal, parts)) else ()
    return not reader.exists(version / ".orphaned_at"), numbers, reader.status(version).st_mtime_ns
