"""What installers leave behind: their records, and their folders of plugins."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, folded
from hatch_skill_overlay.disk.reader import bytes_in, names_in, real_path
from hatch_skill_overlay.document.names import WRAPPER_FILE, is_litter

INSTALL_RECORD = ".skill-overlay-install.json"
"""What `skill-overlay install` leaves in a skill's folder."""
_RECORDS_IN_FOLDER = ("_skillhub_meta.json", INSTALL_RECORD)
_LOCK_FILES = ("skills-lock.json", ".agents/.skill-lock.json")
_RECORD_NAMES = frozenset({*_RECORDS_IN_FOLDER, *_LOCK_FILES})


@dataclass(frozen=True)
class InstallerRecord:
    version: str | None
    source: str | None = None
    spares_overlay: bool = False
    """Our own `install` leaves an overlay in the folder alone."""
    path: str | None = None
    """Where its `SKILL.md` lies in the source's repository."""


@dataclass(frozen=True)
class Plugin:
    name: str
    marketplace: str
    version: str | None
    folder: Path


def locked_skills(root: Path) -> dict[str, InstallerRecord]:
    """The skills that `npx skills` installed in a workspace or the home folder."""
    return {
        name: InstallerRecord(
            _text(entry, "computedHash", "skillFolderHash")[:12]
            or _text(entry, "updatedAt")
            or None,
            _text(entry, "source") or None,
            path=_text(entry, "skillPath") or None,
        )
        for lock in _LOCK_FILES
        for name, entry in _table(_read_json(root / lock), "skills").items()
    }


def record_in(folder: Path) -> InstallerRecord | None:
    for name in _RECORDS_IN_FOLDER:
        if reader.exists(folder / name):
            record = _read_json(folder / name)
            return InstallerRecord(
                _text(record, "version") or None,
                _text(record, "source") or None,
                spares_overlay=name == INSTALL_RECORD,
            )
    return None


def record_paths(folder: Path) -> list[Path]:
    """Where installers' records would lie in a workspace, the home folder or a skill's folder."""
    return [folder / name for name in (*_LOCK_FILES, *_RECORDS_IN_FOLDER)]


def live_plugins(agent_folder: Path, workspaces: Sequence[Path]) -> Iterator[Plugin]:
    """Of each plugin the version that the agent loads. Older ones linger beside it."""
    cache = agent_folder / "plugins" / "cache"
    listed = _table(_read_json(agent_folder / "plugins" / "installed_plugins.json"), "plugins")
    for key, entries in listed.items():
        name, _, marketplace = key.partition("@")
        if entry := _live_entry(entries if isinstance(entries, list) else [entries], workspaces):
            folder = absolute_path(_text(entry, "installPath"), cache)
            version = _text(entry, "version")
            yield Plugin(name, marketplace, None if version == "unknown" else version, folder)
    # With a list, a plugin that it lacks was uninstalled, unless it is one of the agent's own.
    markets = [each for each in subfolders(cache) if not listed or each.name.endswith("-builtin")]
    for plugin in (each for market in markets for each in subfolders(market)):
        versions = subfolders(plugin)
        if versions and f"{plugin.name}@{plugin.parent.name}" not in listed:
            newest = max(versions, key=_recency)
            yield Plugin(plugin.name, plugin.parent.name, newest.name, newest)


def subfolders(folder: Path) -> list[Path]:
    names = (name for name in names_in(folder) if not name.startswith("."))
    return [path for name in names if reader.is_dir(path := folder / name)]


def _live_entry(entries: Sequence[object], workspaces: Sequence[Path]) -> object:
    here = set(map(real_path, workspaces))

    def rank(entry: object) -> int:
        project = _text(entry, "projectPath")
        return 1 if not project else 0 if real_path(Path(project)) in here else 2

    return min((each for each in entries if _text(each, "installPath")), key=rank, default=None)


def _recency(version: Path) -> tuple[bool, tuple[int, ...], int]:
    """A sort key for a plugin's version folders, the newest highest.

    An orphaned one is lowest. Numbered versions sort by number, and others by when they were made.
    """
    parts = version.name.removeprefix("v").split(".")
    numbers = tuple(map(int, parts)) if len(parts) > 1 and all(map(str.isdecimal, parts)) else ()
    return not reader.exists(version / ".orphaned_at"), numbers, reader.status(version).st_mtime_ns


def _read_json(path: Path) -> object:
    """The file's JSON, or `None`: another program's file that we cannot read tells us nothing."""
    try:
        return json.loads(bytes_in(path))
    except (ValueError, RecursionError):
        return None


def _table(document: object, key: str) -> Mapping[str, Any]:
    value = document.get(key) if isinstance(document, dict) else None
    return value if isinstance(value, dict) else {}


def _text(document: object, *keys: str) -> str:
    values = (document.get(key) for key in keys) if isinstance(document, dict) else ()
    return next(
        (str(v).replace("\0", "") for v in values if v and isinstance(v, str | int | float)), ""
    )


def installed_from(folder: Path) -> str | None:
    """The name of the `X.yaml` that a skill came from. Such a copy is not what was pinned."""
    record = record_in(folder)
    name, _, file = (record.source or "" if record else "").rpartition("/")
    return name if file == WRAPPER_FILE else None


def is_upstreams(name: str) -> bool:
    """Whether a source may bring or remove this path: no overlay, litter or installer's record."""
    return folded(name) not in _RECORD_NAMES and not any(map(is_litter, folded(name).split("/")))
