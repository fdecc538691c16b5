"""Read the manifests of plugins and marketplaces, and list the plugins that agents installed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hatch_skill_overlay.context.agents import CLAUDE, Home
from hatch_skill_overlay.context.skill_files import FileSelection, SkillSource
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path, subfolders
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import (
    list_under,
    parse_json,
    read_json,
    table_under,
    text_under,
    value_at,
)

PLUGIN_FOLDER = ".claude-plugin"
PLUGIN_MANIFEST = f"{PLUGIN_FOLDER}/plugin.json"
MARKETPLACE = f"{PLUGIN_FOLDER}/marketplace.json"

_MANIFEST_FOLDERS = (".*-plugin", ".agents/plugins", ".github/plugin")
"""Glob patterns for the folders that hold the manifests of a plugin or a marketplace."""
ROOT_MANIFEST = "plugin.json"
"""The manifest of an Agent Plugins package. Other programs use this name too."""
PLUGIN_FILES = (*_MANIFEST_FOLDERS, ".mcp.json", ".lsp.json", ROOT_MANIFEST, "mcp.json")
"""The files and folders that agents read at the root of a plugin or a marketplace."""

_PLUGIN_PARTS = (".*-plugin/plugin.json", "commands/*.md", "agents/*.md", "hooks/hooks.json")
_PATH_KEYS = ("skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "outputStyles")

_HOSTS = (CLAUDE, "workbuddy", "codex")


def is_plugin(folder: Path) -> bool:
    """Return whether the folder has any part of a plugin. A plugin needs no manifest."""
    has_part = any(any(reader.glob(folder, pattern)) for pattern in _PLUGIN_PARTS)
    return has_part or b"agent-plugins.org" in reader.bytes_or_empty(folder / ROOT_MANIFEST)


def is_plugin_or_marketplace(folder: Path) -> bool:
    return is_plugin(folder) or any(any(reader.glob(folder, each)) for each in _MANIFEST_FOLDERS)


def with_plugin_names(skills: Sequence[SkillSource], selection: FileSelection) -> list[SkillSource]:
    """Return the skills, each with its plugin's name and whether another plugin has its name."""
    root, read = selection.root, selection.files.read
    listed = {
        path: entry.get("name")
        for entry, folder in marketplace_entries(parse_json(read(root / MARKETPLACE)), root)
        for path in (folder, *(absolute_path(each, folder) for each in _declared_skills(entry)))
    }

    def is_below_root(folder: Path, depth: int) -> bool:
        size = len(root.parts)
        return folder.parts[:size] == root.parts and len(folder.parts) >= size + depth

    @cache
    def plugin_at(folder: Path) -> str | None:
        name = value_at(parse_json(read(folder / PLUGIN_MANIFEST)), "name") or listed.get(folder)
        if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name):
            return name
        return plugin_at(folder.parent) if is_below_root(folder, 1) else None

    def plugin_of(folder: Path) -> str | None:
        # The manifest of a plugin is optional.
        is_in_one = folder.parts[-2:-1] == ("skills",) and is_below_root(folder, 3)
        return plugin_at(folder) or (folder.parents[1].name if is_in_one else None)

    skills = [skill._replace(plugin=plugin_of(skill.folder)) for skill in skills]
    owners = Counter(name for name, _ in {(s.folder.name.casefold(), s.plugin) for s in skills})
    return [
        skill._replace(has_namesake=True)
        if skill.plugin and owners[skill.folder.name.casefold()] > 1
        else skill
        for skill in skills
    ]


def manifest_paths_for(skills: Sequence[SkillSource], root: Path) -> list[Path]:
    """Return every path at which a manifest could affect these skills."""
    folders = {each for skill in skills for each in skill.file.parents} - {*root.parents}
    return [root / MARKETPLACE, *(folder / PLUGIN_MANIFEST for folder in sorted(folders))]


def paths_in_manifest(manifest: Path, data: bytes) -> Iterator[tuple[str, Path]]:
    """Yield each local path in a manifest, as it is written and as an absolute path."""
    document, root = parse_json(data), manifest.parents[1]
    yield from ((each, absolute_path(each, root)) for each in _local_paths(document, _PATH_KEYS))
    for entry, folder in marketplace_entries(document, root):
        yield entry["source"], folder
        yield from ((each, absolute_path(each, folder)) for each in _local_paths(entry, _PATH_KEYS))


def marketplace_entries(document: object, root: Path) -> Iterator[tuple[Mapping[str, Any], Path]]:
    """Yield the entry and the folder of each plugin that lies inside the marketplace."""
    base = next(_local_paths(value_at(document, "metadata"), ["pluginRoot"]), ".")
    for entry in map(table_under, list_under(document, "plugins")):
        source = entry.get("source")
        if isinstance(source, str) and _is_plain_relative_path(source):
            yield entry, absolute_path(source if source[0] == "." else f"{base}/{source}", root)


class Plugin(NamedTuple):
    """A plugin that an agent has installed."""

    host: str
    name: str
    marketplace: str
    version: str | None
    folder: Path
    """The folder that the agent loads the plugin from."""
    cache: Path
    called: str
    """The name that the agent uses for the plugin. The plugin's own manifest may set it."""
    skill_paths: tuple[Path, ...]
    """The plugin's skills, and its folders of skills."""
    is_checkout: bool = False
    """Whether the agent loads the plugin from somebody's working folder, and not from a copy."""
    other_project: str = ""
    commit: str = ""
    """The commit that was installed, if the agent's list names it."""
    updated: str = ""
    clone: str = ""
    """The folder in which the agent keeps the plugin's marketplace."""


def plugin_folders(home: Home) -> dict[Path, str]:
    """Return each agent's `plugins` folder, with the agent's host name."""
    return {home.path_for(host, f".{host}/plugins"): host for host in _HOSTS}


def loaded_plugins(home: Home, workspaces: Sequence[Path]) -> Iterator[Plugin]:
    """Yield the version of each plugin that its agent loads. Older ones may still be on disk."""
    for root, host in plugin_folders(home).items():
        listed = table_under(read_json(root / "installed_plugins.json"), "plugins")
        markets = read_json(root / "known_marketplaces.json") if listed else None
        for key, entries in listed.items():
            if entry := _live_entry(entries, workspaces):
                market = value_at(markets, key.partition("@")[2])
                plugin = _listed_plugin(host, key, entry, market, root / "cache")
                yield plugin._replace(other_project=_other_project(entry, workspaces))
        yield from _unlisted_plugins(host, root / "cache", listed)


def plugin_in(folder: Path) -> Plugin | None:
    """Return the plugin in this subfolder of Claude Code's skills folder, if it is one."""
    if not reader.is_file(folder / PLUGIN_MANIFEST):
        return None
    manifest = read_json(folder / PLUGIN_MANIFEST)
    name = text_under(manifest, "name")
    if not name or Path(name).name != name:
        return None
    paths = _skill_paths(folder, ["skills", *_declared_skills(manifest)])
    is_checkout = reader.exists(folder / ".git")
    return Plugin(CLAUDE, name, "skills-dir", None, folder, folder.parent, name, paths, is_checkout)


def _declared_skills(manifest: object) -> list[str]:
    """Return the `skills` paths of a plugin's manifest, or of its entry in a marketplace."""
    return list(_local_paths(manifest, ["skills"]))


def _local_paths(table: object, keys: Sequence[str]) -> Iterator[str]:
    """Yield the relative paths that a manifest's table has under these keys."""
    for value in map(table_under(table).get, keys):
        values = value if isinstance(value, list) else [value]
        yield from (
            each for each in values if isinstance(each, str) and _is_plain_relative_path(each)
        )


def _is_plain_relative_path(path: str) -> bool:
    return bool(re.fullmatch(r"[\w.][^:$\0]*", path))


def _listed_plugin(host: str, key: str, entry: object, market: object, cache: Path) -> Plugin:
    """Return the plugin that an `entry` of the agent's `installed_plugins.json` describes."""
    name, _, marketplace = key.partition("@")
    folder = absolute_path(text_under(entry, "installPath"), cache)
    declared, own_folder = table_under(entry, "entryDeclarations"), None
    is_folder = value_at(market, "source", "source") in ("directory", "file")
    if (location := text_under(market, "installLocation")) and (is_folder or not declared):
        root = Path(location)
        for each, place in marketplace_entries(read_json(root / MARKETPLACE), root):
            if each.get("name") == name:
                declared = {**each, "relativeSource": each["source"]}
                own_folder = place if is_folder else None
    if is_folder and location and not own_folder and text_under(declared, "relativeSource"):
        own_folder = absolute_path(text_under(declared, "relativeSource"), Path(location))
    folder = own_folder or folder
    manifest = read_json(folder / PLUGIN_MANIFEST)
    names = [*_declared_skills(manifest), *_declared_skills(declared)]
    # Several plugins may share a marketplace's root, and then each has only what its entry lists.
    is_shared = text_under(declared, "relativeSource") in (".", "./") and _declared_skills(declared)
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
    """Yield the newest version of each plugin in the cache that the agent's list lacks."""
    # If the agent keeps a list, only its built-in plugins count without being listed.
    markets = [each for each in subfolders(cache) if not listed or each.name.endswith("-builtin")]
    for plugin in (each for market in markets for each in subfolders(market)):
        name, marketplace, versions = plugin.name, plugin.parent.name, subfolders(plugin)
        if versions and f"{name}@{marketplace}" not in listed:
            folder = max(versions, key=_recency)
            own = read_json(folder / f".{host}-plugin" / "plugin.json")
            names = _declared_skills(own or read_json(folder / PLUGIN_MANIFEST))
            # In Codex the manifest's paths replace the usual folder.
            paths = _skill_paths(folder, names if host == "codex" and names else ["skills", *names])
            yield Plugin(host, name, marketplace, folder.name, folder, cache, name, paths)


def _skill_paths(plugin: Path, names: Sequence[str]) -> tuple[Path, ...]:
    """Return the named folders that exist, or else the plugin's own folder if that is a skill."""
    paths = dict.fromkeys(absolute_path(name, plugin) for name in names)
    found = tuple(path for path in paths if path.is_relative_to(plugin) and reader.is_dir(path))
    return found or ((plugin,) if reader.is_file(plugin / SKILL_FILE) else ())


def _live_entry(entries: object, workspaces: Sequence[Path]) -> object:
    """Return a plugin's entry for this project, or else for the user, or else for any project."""

    def rank(entry: object) -> tuple[bool, bool]:
        return bool(_other_project(entry, workspaces)), not text_under(entry, "projectPath")

    listed = entries if isinstance(entries, list) else [entries]
    return min((each for each in listed if text_under(each, "installPath")), key=rank, default=None)


def _other_project(entry: object, workspaces: Sequence[Path]) -> str:
    """Return the project that a plugin was installed for, unless that is one of the workspaces."""
    project = text_under(entry, "projectPath")
    return "" if not project or real_path(Path(project)) in map(real_path, workspaces) else project


def _recency(version: Path) -> tuple[bool, tuple[int, ...], int]:
    """Return a sort key for a plugin's version folders, which is highest for the newest.

    An orphaned folder is lowest. Numbered versions sort by number, and others by time.
    """
    parts = version.name.removeprefix("v").split(".")
    numbers = tuple(map(int, parts)) if len(parts) > 1 and all(map(str.isdecimal, parts)) else ()
    return not reader.exists(version / ".orphaned_at"), numbers, reader.status(version).st_mtime_ns
