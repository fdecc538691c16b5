"""The records that installers leave behind."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import folded
from hatch_skill_overlay.disk.reader import bytes_in, parse_stored
from hatch_skill_overlay.document.data import read_json, table_under, text_under
from hatch_skill_overlay.document.names import WRAPPER_FILE, is_litter
from hatch_skill_overlay.document.text import digest

INSTALL_RECORD = ".skill-overlay-install.json"
"""What `skill-overlay install` leaves in a skill's folder."""
_RECORDS_IN_FOLDER = ("_skillhub_meta.json", INSTALL_RECORD)
_LOCK_FILES = ("skills-lock.json", ".agents/.skill-lock.json")
_LOCK_MARKS = ("computedHash", "skillFolderHash", "wellKnownDigest", "updatedAt")
_RECORD_NAMES = frozenset({*_RECORDS_IN_FOLDER, *_LOCK_FILES})


@dataclass(frozen=True)
class InstallerRecord:
    version: str | None
    source: str | None = None
    spares_overlay: bool = False
    """Our own `install` leaves an overlay in the folder alone."""
    path: str | None = None
    """Where its `SKILL.md` lies in the source's repository."""
    variables: str = ""
    mark: str = ""
    """All in the record that moves when the installer writes the skill."""
    digest: str = ""
    """What `npx skills` noted of the source's folder: a SHA-256, or a git tree id."""
    location: str = ""
    """The path or the git URL that `npx skills` read."""
    ref: str = ""


def locked_skills(home: Home, workspace: Path | None) -> dict[str, InstallerRecord]:
    """The skills that `npx skills` installed in a workspace or the home folder, by folder."""
    locks = [(workspace or home.path) / name for name in _LOCK_FILES]
    if not workspace and (state := home.moved.get("XDG_STATE_HOME")):
        locks.append(state / "skills" / ".skill-lock.json")
    return {
        folder: InstallerRecord(
            text_under(entry, "computedHash", "skillFolderHash")[:12]
            or text_under(entry, "updatedAt")
            or None,
            text_under(entry, "source") or None,
            path=text_under(entry, "skillPath") or None,
            mark=" ".join(filter(None, (text_under(entry, key) for key in _LOCK_MARKS))),
            digest=text_under(entry, "computedHash", "skillFolderHash"),
            location=_location_in(entry),
            ref=text_under(entry, "ref"),
        )
        for lock in locks
        for name, entry in table_under(read_json(lock), "skills").items()
        # A key is the raw `name`, and the folder a tamer form of it.
        for folder in (name, re.sub(r"[^a-z0-9._]+", "-", name.lower()).strip(".-"))
    }


def _location_in(entry: object) -> str:
    kind, source = text_under(entry, "sourceType"), text_under(entry, "sourceUrl", "source")
    if kind == "github" and ":" not in source:
        return f"https://github.com/{source}.git"
    return source if kind in ("github", "gitlab", "git", "local") else ""


def record_in(folder: Path) -> InstallerRecord | None:
    for name in _RECORDS_IN_FOLDER:
        if reader.exists(folder / name):
            return record_from(read_json(folder / name), name)
    return None


def record_from(document: object, name: str = INSTALL_RECORD) -> InstallerRecord:
    """What the record of this name says, which lies in a skill's folder."""
    version, is_ours = text_under(document, "version"), name == INSTALL_RECORD
    files = ascii(sorted(table_under(document, "files").items())) if is_ours else ""
    return InstallerRecord(
        version or None,
        text_under(document, "source") or None,
        spares_overlay=is_ours,
        variables=text_under(document, "variables"),
        mark=f"{version} {digest(files.encode())[:16]}" if version or is_ours else "",
    )


def record_paths(folder: Path) -> list[Path]:
    """Where installers' records would lie in a workspace, the home folder or a skill's folder."""
    return [folder / name for name in (*_LOCK_FILES, *_RECORDS_IN_FOLDER)]


def installed_from(folder: Path) -> str | None:
    """The name of the `X.yaml` that a skill came from. Such a copy is not what was pinned."""
    record = record_in(folder)
    name, _, file = (record.source or "" if record else "").rpartition("/")
    return name if file == WRAPPER_FILE else None


def is_upstreams(name: str) -> bool:
    """Whether a source may bring or remove this path: no overlay, litter or installer's record."""
    return folded(name) not in _RECORD_NAMES and not any(map(is_litter, folded(name).split("/")))


# PART: The record of an installer's links that we have replaced, by which we follow and restore
# PART: them.

VERSION = 1
FOLDER = "."
"""The name of the skill's folder itself among the remembered links."""

Links = Mapping[str, str]
"""What each link said, by its path from the skill's folder."""


def remembered_links(home: Home, folder: Path) -> dict[str, str]:
    def parse(document: Any) -> dict[str, str]:
        return {str(name): str(target) for name, target in document["links"].items()}

    path = links_file(home, folder)
    return parse_stored(bytes_in(path), path, VERSION, parse) or {}


def links_data(folder: Path, links: Links) -> bytes | None:
    document = {"version": VERSION, "folder": str(folder), "links": dict(sorted(links.items()))}
    return json.dumps(document, indent=1).encode() if links else None


def target_of(folder: Path, name: str, links: Links) -> Path:
    return (folder / name).parent / links[name]


def steps_to(name: str) -> list[str]:
    """The skill's folder, each folder below it, and at last the file."""
    parts = name.split("/")
    return [FOLDER, *("/".join(parts[: size + 1]) for size in range(len(parts)))]


def links_file(home: Home, folder: Path) -> Path:
    """The file that remembers a folder's links.

    It is in the personal store, since targets are local paths and must stay out of a workspace's.
    """
    return home.store / ".links" / f"{digest(os.fsencode(folder))[:16]}.json"
