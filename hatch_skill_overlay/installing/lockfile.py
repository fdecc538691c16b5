"""Read and write `skill-overlay.lock`, which says where each installed skill came from.

A workspace's lock may have come with a clone, and the skills that it installs get committed. So
nothing in a lock is trusted, and it reads a local source outside the workspace only once the user
has named that source there. `.sources/named.json` in the personal store remembers those sources.

A matching commit and digest alone are not enough. They prove only that the lock's author has seen
another lock with that entry, such as a personal lock among published dotfiles.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hatch_skill_overlay.context.agents import BY_HOST, Home
from hatch_skill_overlay.context.packages import PACKAGE_PREFIX
from hatch_skill_overlay.context.settings import read_toml
from hatch_skill_overlay.context.skill_files import Bounds
from hatch_skill_overlay.context.trust import lock_from_format_1, workspace_identity
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.disk.paths import absolute_path, is_plain_path
from hatch_skill_overlay.disk.reader import parse_stored, real_path, require_known_format
from hatch_skill_overlay.document.names import INSTALL_LOCK, is_skill_file
from hatch_skill_overlay.document.text import encoded_like, read_text, to_lf
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import require_real
from hatch_skill_overlay.installing.address import (
    Address,
    SourceKind,
    bad_source,
    parse_package,
    parse_remote,
    require_safe,
)
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.search import as_wrapper_file

_LOCK_FORMAT = 1
_HEADING = "# Written by skill-overlay. 'skill-overlay install' restores these skills.\n"
_TABLE = "[[skills]]"
_MEND = "Nothing was changed. Fix the entry, or restore the file from git or a backup."
_NAMED_SOURCES = ".sources/named.json"
_NAMED_SOURCES_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class LockEntry:
    """One locked skill, for all the hosts that have the same files of that skill."""

    name: str
    source: str
    """A git URL, the URL of a site's index, `py:PACKAGE` or a path."""
    path: str = ""
    """A folder in the repository; or, in the personal lock, a package's environment."""
    skill: str = ""
    """The skill's name in the source, if that differs from `name`."""
    project: str = ""
    """The name of the project that made the skill. The project's wheel and zips have it too."""
    label: str = ""
    """The skill's id in the catalog that it was picked from."""
    ref: str = ""
    commit: str = ""
    version: str = ""
    """The package's version."""
    digest: str
    hosts: tuple[str, ...]
    line: int | None = field(default=None, compare=False)

    @property
    def name_in_source(self) -> str:
        return self.skill or self.name

    @property
    def origin(self) -> str:
        """The source as people are shown it, with the folder if it is one of a repository."""
        return f"{self.source}/{self.path}" if self.commit and self.path else self.source

    def is_same_version(self, other: LockEntry) -> bool:
        """Return whether both have the same version of the skill, whatever their commits."""
        return (self.digest, self.version) == (other.digest, other.version)


@dataclass(frozen=True)
class Lock:
    """The lock of a workspace, or the personal lock."""

    file: Path
    workspace: Path | None
    entries: tuple[LockEntry, ...] = ()
    is_half_merged: bool = False
    """Whether the file has git's conflict markers around entries that do not clash."""
    allowed_paths: Collection[Path] = ()
    """The places outside the workspace that the user has just named with `--allow-source`."""
    may_read_commits: bool = False
    """Whether the user lets this run restore the locked commit of any local git repository."""

    @property
    def scope(self) -> Layer:
        return Layer.WORKSPACE if self.workspace else Layer.PERSONAL

    def find(self, name: str, host: str) -> LockEntry | None:
        """Return the entry of the skill with this name in the host's skills folder."""
        folder = self._skills_folder_of(host)
        for entry in self.entries:
            if entry.name == name and folder in map(self._skills_folder_of, entry.hosts):
                return entry
        return None

    def with_entries(self, entries: Iterable[LockEntry]) -> Lock:
        """Return the lock with these entries. Each also counts for hosts that share its folders."""
        by_name: dict[str, list[LockEntry]] = {}
        for entry in self.entries:
            by_name.setdefault(entry.name, []).append(entry)
        for entry in entries:
            folders, hosts = set(map(self._skills_folder_of, entry.hosts)), list(entry.hosts)
            kept = []
            for old in by_name.get(entry.name, ()):
                is_same = replace(old, hosts=entry.hosts) == entry
                hosts += (h for h in old.hosts if is_same or self._skills_folder_of(h) in folders)
                if others := tuple(host for host in old.hosts if host not in hosts):
                    kept.append(replace(old, hosts=others))
            ordered = tuple(sorted(dict.fromkeys(hosts), key=self._skills_folder_of))
            by_name[entry.name] = [*kept, replace(entry, hosts=ordered)]
        return replace(self, entries=_sort_by_name(e for group in by_name.values() for e in group))

    def without(self, name: str, hosts: Collection[str]) -> Lock:
        """Return the lock without these hosts' copies of the named skill."""
        entries = (
            replace(e, hosts=tuple(h for h in e.hosts if h not in hosts)) if e.name == name else e
            for e in self.entries
        )
        return replace(self, entries=tuple(entry for entry in entries if entry.hosts))

    def as_change(self) -> Change:
        """Return the change that writes the lock's file, or removes it if no skill is left."""
        old = reader.bytes_or_none(self.file)
        text = f"{_HEADING}version = {_LOCK_FORMAT}\n" + "".join(map(_entry_as_toml, self.entries))
        if old and b"\r" in old:
            text = text.replace("\n", "\r\n")
        return Change(self.file, old, encoded_like(old or b"", text) if self.entries else None)

    def address_of(self, entry: LockEntry) -> Address:
        """Return the entry's address. Before reading from it, ask `allowed_address`."""
        try:
            os.fsencode(entry.source + entry.name)
            if entry.source.startswith(PACKAGE_PREFIX):
                # A workspace's lock may not choose the environment that is read.
                environment = "" if self.workspace else entry.path
                return replace(parse_package(entry.source), environment=environment)
            kind = SourceKind.GIT if entry.commit else SourceKind.PATH
            local_path = _find_local_path(entry.source, self.workspace or self.file.parent)
            address = parse_remote(entry.source) or Address(kind, str(local_path))
            if address.ref or address.path or address.skill:
                hint = "Give them as the entry's 'path', 'ref' and 'skill'."
                raise bad_source("this entry's 'source' names a folder, a ref or a skill", hint)
            if address.kind is SourceKind.SITE and (entry.ref or entry.path or entry.commit):
                raise bad_source("a site has no 'path', 'ref' or 'commit'", _MEND)
            return require_safe(replace(address, path=entry.path, ref=entry.ref))
        except UnicodeError:
            message = "this entry has characters that your locale does not support"
            hint = "Use a UTF-8 locale."
            raise _invalid_lock_error(message, self.file, entry.line, hint) from None
        except SkillOverlayError as problem:
            [found] = problem.diagnostics
            raise _invalid_lock_error(found.message, self.file, entry.line, found.hint) from None

    def _skills_folder_of(self, host: str) -> str:
        return str(BY_HOST[host].install_folder(self.workspace))


def lock_file(home: Home, workspace: Path | None) -> Path:
    """Return the path of the workspace's lock, or of the personal lock if there is no workspace."""
    return (workspace or home.store) / INSTALL_LOCK


def open_lock(home: Home, workspace: Path | None) -> Lock:
    """Return a workspace's lock, or the personal lock, which may be a link into dotfiles."""
    file = lock_file(home, workspace)
    if workspace:
        require_real(workspace, file, is_shared=False)
    return read_lock(real_path(file) if reader.is_link(file) else file, workspace)


def read_lock(file: Path, workspace: Path | None) -> Lock:
    """Read a lock. Where git could not merge two additions, take the entries of both sides."""
    if not reader.lexists(file):
        return Lock(file, workspace)
    sides = dict.fromkeys(_split_conflict_sides(to_lf(read_text(file))))
    every = (entry for text in sides for entry in _parse_entries(text, file))
    # Two commits with the same files of a skill are no clash.
    entries = _sort_by_name({replace(entry, commit=""): entry for entry in every}.values())
    seen: set[tuple[str, str]] = set()
    for entry in entries:
        copies = {(entry.name, host) for host in entry.hosts}
        if seen & copies:
            message = f"the lock has two versions of '{entry.name}'"
            hint = "Keep one of its entries, and take out any conflict markers."
            raise _invalid_lock_error(message, file, entry.line, hint)
        seen |= copies
    return Lock(file, workspace, entries, is_half_merged=len(sides) > 1)


def lock_source_text(address: Address, lock: Lock, places: Places) -> str:
    """Return the address as the `source` of a lock entry."""
    if address.kind is SourceKind.PACKAGE:
        return PACKAGE_PREFIX + address.location
    if address.is_local:
        return portable_path(Path(address.location), lock, places)
    return address.location


def portable_path(path: Path, lock: Lock, places: Places) -> str:
    """Return the path from the lock's workspace or from `~`; nothing if it is on another drive."""
    if lock.workspace is None:
        home = places.home.path
        return f"~/{path.relative_to(home).as_posix()}" if home in path.parents else path.as_posix()
    with suppress(ValueError):
        text = Path(os.path.relpath(path, lock.workspace)).as_posix()
        return text if text.partition("/")[0] in (".", "..") else f"./{text}"
    return ""


def allowed_address(entry: LockEntry, lock: Lock, places: Places) -> Address:
    """Return the entry's address, or raise if the user has to name that source first."""
    address = lock.address_of(entry)
    needed = _permission_needed(address, lock.workspace, places)
    if not (lock.workspace and needed) or needed in _read_permissions(places):
        return address
    if address.kind is SourceKind.GIT and entry.commit and lock.may_read_commits:
        return address
    if any(Path(needed[-1]).is_relative_to(real_path(each)) for each in lock.allowed_paths):
        return address
    # Earlier releases kept no list of named sources, so the lock that the user had then counts.
    earlier = read_lock(lock_from_format_1(lock.workspace, places.home), lock.workspace)
    if any(each.source == entry.source for each in earlier.entries):
        return address
    message = f"'{entry.name}' would be copied from {needed[-1]}, which is outside the workspace"
    hint = f"To allow that, run this command again with: --allow-source {shlex.quote(needed[-1])}"
    raise SkillOverlayError(error("lock.outside", message, lock.file, entry.line, hint))


def allow_sources(entries: Iterable[tuple[Lock, LockEntry]], places: Places) -> list[Change]:
    """Return the change, if any, that lets each lock read its entry's source from now on."""
    sources = {(lock.address_of(e), lock.workspace) for lock, e in entries if lock.workspace}
    needed = {_permission_needed(*source, places) for source in sources} - {()}
    if not needed or needed <= (stored := _read_permissions(places)):
        return []
    document = {"version": _NAMED_SOURCES_FORMAT, "sources": sorted(needed | stored)}
    text = json.dumps(document, indent=1)
    return [Change.to(places.home.store / _NAMED_SOURCES, f"{text}\n".encode())]


def _permission_needed(address: Address, workspace: Path | None, places: Places) -> tuple[str, ...]:
    """Return the workspace and the paths outside it that the source reads, or `()` if none."""
    is_file_url = address.location.startswith("file://")
    if not (workspace and (address.is_local or is_file_url)):
        return ()
    bounds = Bounds(workspace, places.home, is_foreign=True)
    if address.kind is SourceKind.GIT:
        location = address.location
        if is_file_url:
            location = "/" + unquote(location[len("file://") :]).partition("/")[2].replace("\0", "")
        # Git follows files that lead to another repository, so only the clone itself is inside.
        path = real_path(Path(location))
        outside = [] if path in map(real_path, bounds.folders) else [path]
    else:
        paths = _with_wrapped_skill(Path(address.location, address.path), places)
        paths += [path.parent for path in paths if is_skill_file(path.name)]
        outside = [real_path(path) for path in paths if not bounds.contains(path)]
    return tuple(map(str, [workspace_identity(workspace), *outside])) if outside else ()


def _with_wrapped_skill(path: Path, places: Places) -> list[Path]:
    """Return the path and, if it names an `X.yaml`, the file of the skill that is wrapped."""
    if wrapper := as_wrapper_file(path):
        from hatch_skill_overlay.pins.borrowed import find_wrapped_skill
        from hatch_skill_overlay.pins.wrapper import require_wrapper

        # A skill that cannot be found is reported when the source is read.
        with suppress(SkillOverlayError):
            return [path, find_wrapped_skill(require_wrapper(wrapper), places).file]
    return [path]


def _read_permissions(places: Places) -> set[tuple[str, ...]]:
    """Return the outside sources that the user has allowed each workspace's lock to read."""
    path = places.home.store / _NAMED_SOURCES
    data = reader.bytes_or_empty(path)
    rows = parse_stored(data, path, _NAMED_SOURCES_FORMAT, lambda d: {*map(tuple, d["sources"])})
    return rows or set()


def _find_local_path(text: str, start: Path) -> Path:
    """Return the path however its accents are stored: macOS spells them otherwise than git."""
    spellings = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
    paths = [absolute_path(each, start) for each in dict.fromkeys(spellings)]
    return next(filter(reader.lexists, paths), paths[0])


def _sort_by_name(entries: Iterable[LockEntry]) -> tuple[LockEntry, ...]:
    return tuple(sorted(entries, key=lambda entry: (entry.name, entry.hosts)))


def _entry_as_toml(entry: LockEntry) -> str:
    values = {key: value for key, value in vars(entry).items() if value and key != "line"}
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    return f"\n{_TABLE}\n{''.join(lines)}"


def _split_conflict_sides(text: str) -> Iterator[str]:
    """Yield our side of a git conflict, then theirs. Every line keeps its number."""
    for wanted in "<=":
        side, lines = "", []
        for line in text.split("\n"):
            if is_marker := bool(re.match(r"([<|=>])\1{6}( |$)", line)):
                side = line[0].strip(">")
            lines.append(line if side in ("", wanted) and not is_marker else "")
        yield "\n".join(lines)


def _parse_entries(text: str, file: Path) -> Iterator[LockEntry]:
    """Yield the entries in a lock's TOML text, and raise if any part is invalid."""
    try:
        document = read_toml(file, text)
    except SkillOverlayError as problem:
        [first] = problem.diagnostics
        hint = f"{first.hint}\n  {_MEND}"
        raise _invalid_lock_error(first.message, file, first.line, hint) from None
    version, tables = document.get("version"), document.get("skills", [])
    if isinstance(version, int):
        require_known_format(version, _LOCK_FORMAT, file)
    if document and not (isinstance(version, int) and isinstance(tables, list)):
        raise _invalid_lock_error(
            f"this file needs a 'version', and a {_TABLE} table for each skill", file, 1
        )
    lines = (n for n, line in enumerate(text.split("\n"), 1) if line.strip() == _TABLE)
    for table in tables:
        line = next(lines, None)
        if fault := _find_fault(table if isinstance(table, dict) else {}):
            raise _invalid_lock_error(f"this entry {fault}", file, line)
        yield LockEntry(**{**table, "hosts": tuple(table["hosts"])}, line=line)


def _find_fault(table: dict[str, Any]) -> str | None:
    """Return what is wrong with an entry, as the end of a sentence."""
    for key in ("name", "source", "digest", "hosts"):
        if not table.get(key):
            return f"has no '{key}'"
    texts = {each.name for each in fields(LockEntry)} - {"hosts", "line"}
    for key, value in table.items():
        if key != "hosts" and not (key in texts and isinstance(value, str) and value.isprintable()):
            fault = "with an invisible character" if isinstance(value, str) else "that is not text"
            return f"has a '{key}' {fault}" if key in texts else f"has an unknown {key!r}"
    hosts = table["hosts"]
    if not (isinstance(hosts, list) and all(str(host) in BY_HOST for host in hosts)):
        return f"needs a list of 'hosts' from: {', '.join(BY_HOST)}"
    if "/" in table["name"] or not is_plain_path(table["name"]):
        return "has a 'name' that is not a valid folder name"
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", table["digest"]):
        return "has a 'digest' that is not a SHA-256"
    if not re.fullmatch(r"([0-9a-f]{40}|[0-9a-f]{64})?", table.get("commit", "")):
        return "has a 'commit' that is not a full hash"
    return None


def _invalid_lock_error(
    message: str, file: Path, line: int | None, hint: str | None = _MEND
) -> SkillOverlayError:
    return SkillOverlayError(error("lock.invalid", message, file, line, hint))
