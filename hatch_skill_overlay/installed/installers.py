"""The records that installers leave behind, in a skill's folder or in a lock file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import path_key
from hatch_skill_overlay.document.names import WRAPPER_FILE, is_litter
from hatch_skill_overlay.document.text import digest, read_json, table_under, text_under

INSTALL_RECORD = ".skill-overlay-install.json"
"""The file that `skill-overlay install` leaves in a skill's folder."""
_RECORDS_IN_FOLDER = ("_skillhub_meta.json", INSTALL_RECORD)
_LOCK_FILES = ("skills-lock.json", ".agents/.skill-lock.json")
_LOCK_MARKS = ("computedHash", "skillFolderHash", "wellKnownDigest", "updatedAt")
_RECORD_NAMES = frozenset({*_RECORDS_IN_FOLDER, *_LOCK_FILES})


@dataclass(frozen=True)
class InstallerRecord:
    """The facts that an installer has noted about one skill."""

    version: str | None
    source: str | None = None
    spares_overlay: bool = False
    """Whether an upgrade keeps an overlay in the skill's folder, as our own `install` does."""
    path: str | None = None
    """The path of the skill's `SKILL.md` in the source's repository."""
    variables: str = ""
    """The digest of the overlay variables with which `install` rendered the skill."""
    mark: str = ""
    """The parts of the record that change whenever the installer writes the skill."""
    digest: str = ""
    """The hash that `npx skills` noted of the source's folder: a SHA-256, or a git tree id."""
    location: str = ""
    """The path or the git URL that `npx skills` read."""
    ref: str = ""


def locked_skills(home: Home, workspace: Path | None) -> dict[str, InstallerRecord]:
    """Return the entries in the locks of `npx skills`, by the name of each skill's folder."""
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
            location=_source_location(entry),
            ref=text_under(entry, "ref"),
        )
        for lock in locks
        for name, entry in table_under(read_json(lock), "skills").items()
        # A key is the raw `name`, and the folder a tamer form of it.
        for folder in (name, re.sub(r"[^a-z0-9._]+", "-", name.lower()).strip(".-"))
    }


def record_in(folder: Path) -> InstallerRecord | None:
    """Return the installer's record that lies in this skill's folder, if there is one."""
    for name in _RECORDS_IN_FOLDER:
        if reader.exists(folder / name):
            return record_from(read_json(folder / name), name)
    return None


def record_from(document: object, name: str = INSTALL_RECORD) -> InstallerRecord:
    """Parse the JSON of an installer's record. `name` is the name of the record's file."""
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
    """Return where installers' records would lie in a workspace, a home or a skill's folder."""
    return [folder / name for name in (*_LOCK_FILES, *_RECORDS_IN_FOLDER)]


def installed_from(folder: Path) -> str | None:
    """Return the name of the `X.yaml` from which the skill was installed, if there is one."""
    record = record_in(folder)
    name, _, file = (record.source or "" if record else "").rpartition("/")
    return name if file == WRAPPER_FILE else None


def may_come_from_source(name: str) -> bool:
    """Return whether a source may supply this path: no overlay, litter or installer's record."""
    return path_key(name) not in _RECORD_NAMES and not any(
        map(is_litter, path_key(name).split("/"))
    )


def _source_location(entry: object) -> str:
    """Return the git URL or path in an installer's lock entry, or "" if it has none."""
    kind, source = text_under(entry, "sourceType"), text_under(entry, "sourceUrl", "source")
    if kind == "github" and ":" not in source:
        return f"https://github.com/{source}.git"
    return source if kind in ("github", "gitlab", "git", "local") else ""
