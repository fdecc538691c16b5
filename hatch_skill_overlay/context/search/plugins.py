"""What the manifests of plugins and marketplaces say about a source."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.search.selection import Selection
from hatch_skill_overlay.context.search.skill_source import SkillSource
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.foreign_data import list_under, parse_json, table_under

PLUGIN_FOLDER = ".claude-plugin"
PLUGIN_MANIFEST = f"{PLUGIN_FOLDER}/plugin.json"
MARKETPLACE = f"{PLUGIN_FOLDER}/marketplace.json"

MANIFEST_FOLDERS = (".*-plugin", ".agents/plugins", ".github/plugin")
"""Where the agents keep the manifests of a plugin or a marketplace, as glob patterns."""
PLUGIN_FILES = (*MANIFEST_FOLDERS, ".mcp.json", ".lsp.json")
"""What agents read at the root of a plugin or a marketplace, where dot-files are held back."""

_PLUGIN_PARTS = (".*-plugin/plugin.json", "commands/*.md", "agents/*.md", "hooks/hooks.json")
_PATH_KEYS = ("skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "outputStyles")


def is_plugin(folder: Path) -> bool:
    """Whether the folder has any part of a plugin, which needs no manifest."""
    return any(any(reader.glob(folder, pattern)) for pattern in _PLUGIN_PARTS)


def is_plugin_or_marketplace(folder: Path) -> bool:
    return is_plugin(folder) or any(any(reader.glob(folder, each)) for each in MANIFEST_FOLDERS)


def with_plugins(skills: Sequence[SkillSource], selection: Selection) -> list[SkillSource]:
    """The skills, each with its plugin, and with whether another plugin has one of its name."""
    root, read = selection.root, selection.files.read
    listed = {
        path: entry.get("name")
        for entry, folder in marketplace_entries(_parse(read(root / MARKETPLACE)), root)
        for path in (folder, *(absolute_path(each, folder) for each in _paths(entry, ["skills"])))
    }

    def is_below_root(folder: Path, depth: int) -> bool:
        size = len(root.parts)
        return folder.parts[:size] == root.parts and len(folder.parts) >= size + depth

    @cache
    def plugin_at(folder: Path) -> str | None:
        name = _parse(read(folder / PLUGIN_MANIFEST)).get("name") or listed.get(folder)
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


def manifests_around(skills: Sequence[SkillSource], root: Path) -> list[Path]:
    """Every path at which a manifest would say something of these skills."""
    folders = {each for skill in skills for each in skill.file.parents} - {*root.parents}
    return [root / MARKETPLACE, *(folder / PLUGIN_MANIFEST for folder in sorted(folders))]


def paths_in_manifest(manifest: Path, data: bytes) -> Iterator[tuple[str, Path]]:
    """Each local path that a plugin's or a marketplace's manifest gives, and where it leads."""
    document, root = _parse(data), manifest.parents[1]
    yield from ((each, absolute_path(each, root)) for each in _paths(document, _PATH_KEYS))
    for entry, folder in marketplace_entries(document, root):
        yield entry["source"], folder
        yield from ((each, absolute_path(each, folder)) for each in _paths(entry, _PATH_KEYS))


def declared_skills(manifest: object) -> list[str]:
    """The paths in the `skills` of a plugin's manifest, or of its entry in a marketplace."""
    return list(_paths(table_under(manifest), ["skills"]))


def _parse(data: bytes) -> Mapping[str, Any]:
    return table_under(parse_json(data))


def marketplace_entries(
    document: Mapping[str, Any], root: Path
) -> Iterator[tuple[Mapping[str, Any], Path]]:
    """Each plugin that lies in the marketplace itself, with its folder."""
    [base] = list(_paths(table_under(document, "metadata"), ["pluginRoot"]))[:1] or ["."]
    for entry in map(table_under, list_under(document, "plugins")):
        source = entry.get("source")
        if isinstance(source, str) and _is_local(source):
            yield entry, absolute_path(source if source[0] == "." else f"{base}/{source}", root)


def _paths(table: Mapping[str, Any], keys: Sequence[str]) -> Iterator[str]:
    for value in map(table.get, keys):
        values = value if isinstance(value, list) else [value]
        yield from (each for each in values if isinstance(each, str) and _is_local(each))


def _is_local(path: str) -> bool:
    return bool(re.fullmatch(r"[\w.][^:$\0]*", path))
