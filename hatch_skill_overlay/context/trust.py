"""The workspaces that the user trusts. Hooks use overlays and settings only from these.

Trust belongs to a repository and not to its path. We put a random mark into its `.git` folder,
which no clone copies, and list that mark in the user's own store.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.diagnostics import note
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import bytes_or_empty, parse_stored, real_path
from hatch_skill_overlay.document.names import INSTALL_LOCK
from hatch_skill_overlay.document.text import digest

_VERSION = 2
_MARK_FILE = "skill-overlay-id"
_BY_PATH = "path:"
"""The prefix of an identity from format 1, which knew a workspace only by its path."""


def is_trusted(workspace: Path, home: Home) -> bool:
    listed, folder = _read_trusted(home), real_path(workspace)
    return bool(listed) and (_identity(folder) in listed or f"{_BY_PATH}{folder}" in listed)


def trusted_paths(home: Home) -> list[Path]:
    """Return the path that each workspace had when it was trusted. Raise for a newer format."""
    return list(map(Path, _read_trusted(home).values()))


def lock_from_format_1(workspace: Path, home: Home) -> Path:
    """Return the path of the install lock as it was when a version 1 trust list approved it.

    In that format, the sources in a trusted workspace's lock needed no approval of their own.
    """
    folder = real_path(workspace)
    is_unbound = f"{_BY_PATH}{folder}" in _read_trusted(home)
    return folder / INSTALL_LOCK if is_unbound else _saved_lock_path(_identity(folder), home)


def plan_trust(workspaces: Iterable[Path], home: Home) -> Plan:
    """Return the plan that trusts these workspaces, with a note for each new one.

    The plan also ties each entry of format 1 to the repository that is now at its path.
    """
    listed = _read_trusted(home)
    new = [each for each in dict.fromkeys(map(real_path, workspaces)) if not is_trusted(each, home)]
    unbound = [Path(listed.pop(key)) for key in list(listed) if key.startswith(_BY_PATH)]
    if not (new or unbound):
        return Plan()
    marks: dict[Path, bytes] = {}
    locks: dict[Path, bytes] = {}
    for folder in filter(reader.is_dir, (*unbound, *new)):
        file = _mark_file(folder)
        if file and not bytes_or_empty(file) and os.access(file.parent, os.W_OK):
            marks.setdefault(file, os.urandom(16).hex().encode())
        identity = _identity(folder, marks.get(file) if file else None)
        listed[identity] = str(folder)
        if folder in unbound and (data := bytes_or_empty(folder / INSTALL_LOCK)):
            locks[_saved_lock_path(identity, home)] = data
    text = json.dumps({"version": _VERSION, "workspaces": listed}, indent=1, sort_keys=True)
    stages = (
        tuple(Change.to(path, mark) for path, mark in (marks | locks).items()),
        (Change.to(_trust_file(home), f"{text}\n".encode()),),
    )
    message = "this folder is now trusted, so its overlays and template commands are used"
    return Plan(stages, tuple(note("workspace.trusted", message, folder) for folder in new))


def workspace_identity(workspace: Path) -> str:
    """Return an id that tells this workspace from another that is later put at its path."""
    return _identity(real_path(workspace))


def _trust_file(home: Home) -> Path:
    """Return the list's path in the user's store. A file in a workspace could come with a clone."""
    return home.store / ".trust" / "workspaces.json"


def _saved_lock_path(identity: str, home: Home) -> Path:
    """Return where the user's store keeps a copy of this workspace's install lock."""
    return _trust_file(home).with_name(f"{digest(os.fsencode(identity))[:16]}.lock")


def _identity(folder: Path, new_mark: bytes | None = None) -> str:
    """Return a folder's id: its repository's random id and its subpath, or its inode and path."""
    file, root = _mark_file(folder), git_root(folder)
    if file and root and (mark := new_mark or bytes_or_empty(file)):
        return f"{mark.decode(errors='replace')}/{folder.relative_to(root).as_posix()}"
    kind = "repository" if root else "folder"
    return f"{kind}:{os.stat(folder).st_ino if reader.is_dir(folder) else 0}:{folder}"


def _mark_file(folder: Path) -> Path | None:
    """Return the file in `.git` with the repository's random id. Worktrees share the main one."""
    if (root := git_root(folder)) is None or reader.is_link(own := root / ".git"):
        return None
    if reader.is_file(own):
        entry = absolute_path(_read_path_file(own).removeprefix("gitdir:").strip(), root)
        # Any download can name a trusted repository, so the repository must name the worktree too.
        is_listed = real_path(absolute_path(_read_path_file(entry / "gitdir"), entry)) == own
        if not (is_listed and entry.parent.name == "worktrees"):
            return None
        own = entry.parents[1]
    return None if reader.is_link(own / _MARK_FILE) else own / _MARK_FILE


def _read_path_file(path: Path) -> str:
    return os.fsdecode(bytes_or_empty(path)).strip()


def _read_trusted(home: Home) -> dict[str, str]:
    """Return the path of each trusted workspace by its identity. A damaged list trusts nothing."""

    def parse(document: Any) -> dict[str, str]:
        if document["version"] == 1:
            return {f"{_BY_PATH}{path}": str(path) for path in document["workspaces"]}
        return {key: str(path) for key, path in document["workspaces"].items()}

    path = _trust_file(home)
    return parse_stored(bytes_or_empty(path), path, _VERSION, parse) or {}
