"""`skill-overlay.lock`: where each installed skill came from, so that it can be had again."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.settings import Table, read_toml
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.disk.paths import absolute_path, is_safe
from hatch_skill_overlay.disk.reader import require_known_format
from hatch_skill_overlay.document.frontmatter import NO_BREAK_SPACE_HINT
from hatch_skill_overlay.document.names import LOCK_NAME
from hatch_skill_overlay.document.text import encoded_like, read_text, to_lf
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import require_real
from hatch_skill_overlay.installing.address import (
    PACKAGE_PREFIX,
    Address,
    SourceKind,
    checked,
    package_address,
    project_environment,
    remote_address,
)
from hatch_skill_overlay.overlay.layers import Layer

VERSION = 1

_HEADING = "# Written by skill-overlay. 'skill-overlay install' restores these skills.\n"
_TABLE = "[[skills]]"
_MEND = "Mend it, or restore the file from git or a backup. Nothing was changed."


@dataclass(frozen=True, kw_only=True)
class LockEntry:
    """One skill, for the hosts that have the same files of it."""

    name: str
    source: str
    """A git URL, `py:PACKAGE` or a path."""
    path: str = ""
    """A folder in the repository, or in the personal lock a package's environment."""
    skill: str = ""
    """What the source calls it, if not `name`."""
    project: str = ""
    """The name of the project that made it, which its wheel and its zips have too."""
    label: str = ""
    """Its id in the catalog that it was picked from."""
    ref: str = ""
    commit: str = ""
    version: str = ""
    """A package's."""
    digest: str
    hosts: tuple[str, ...]
    line: int | None = field(default=None, compare=False)

    @property
    def revision(self) -> str:
        return self.commit[:7] or self.version or self.digest.removeprefix("sha256:")[:7]


@dataclass(frozen=True)
class Lock:
    file: Path
    workspace: Path | None
    entries: tuple[LockEntry, ...] = ()
    is_half_merged: bool = False
    """Whether the file has git's conflict markers around entries that do not clash."""

    @property
    def scope(self) -> Layer:
        return Layer.WORKSPACE if self.workspace else Layer.PERSONAL

    def find(self, name: str, host: str) -> LockEntry | None:
        """The entry of the skill that lies where this host's would."""
        folder = self._folder_of(host)
        named = (entry for entry in self.entries if entry.name == name)
        return next((each for each in named if folder in map(self._folder_of, each.hosts)), None)

    def with_entries(self, entries: Iterable[LockEntry]) -> Lock:
        """The lock with these. Hosts that share a folder with theirs have their files too."""
        by_name: dict[str, list[LockEntry]] = {}
        for entry in self.entries:
            by_name.setdefault(entry.name, []).append(entry)
        for entry in entries:
            folders, hosts = set(map(self._folder_of, entry.hosts)), list(entry.hosts)
            kept = []
            for old in by_name.get(entry.name, ()):
                is_same = replace(old, hosts=entry.hosts) == entry
                hosts += (h for h in old.hosts if is_same or self._folder_of(h) in folders)
                if others := tuple(host for host in old.hosts if host not in hosts):
                    kept.append(replace(old, hosts=others))
            ordered = tuple(sorted(dict.fromkeys(hosts), key=self._folder_of))
            by_name[entry.name] = [*kept, replace(entry, hosts=ordered)]
        return replace(self, entries=_in_order(e for group in by_name.values() for e in group))

    def without(self, name: str, hosts: Collection[str]) -> Lock:
        entries = (
            replace(e, hosts=tuple(h for h in e.hosts if e.name != name or h not in hosts))
            for e in self.entries
        )
        return replace(self, entries=tuple(entry for entry in entries if entry.hosts))

    def change(self) -> Change:
        """What makes the file say this. A lock with no skill has no file."""
        text = f"{_HEADING}version = {VERSION}\n" + "".join(map(_table, self.entries))
        old = reader.content_of(self.file)
        new = encoded_like(
            old or b"", text.replace("\n", "\r\n") if b"\r" in (old or b"") else text
        )
        return Change(self.file, old, new if self.entries else None)

    def _folder_of(self, host: str) -> str:
        agent = BY_HOST[host]
        return str(agent.new_in_project if self.workspace else agent.new_in_home)


def lock_file(home: Home, workspace: Path | None) -> Path:
    return (workspace or home.store) / LOCK_NAME


def lock_of(home: Home, workspace: Path | None) -> Lock:
    """The lock of a workspace, or the person's own, which may be a link to their dotfiles."""
    file = lock_file(home, workspace)
    if workspace:
        require_real(workspace, file, is_shared=False)
    return read_lock(reader.real_path(file) if reader.is_link(file) else file, workspace)


def read_lock(file: Path, workspace: Path | None) -> Lock:
    """The lock, with the entries of both sides where git could not merge two additions."""
    if not reader.lexists(file):
        return Lock(file, workspace)
    sides = dict.fromkeys(_sides(to_lf(read_text(file))))
    # Two commits with the same files of a skill are no clash.
    every = (entry for text in sides for entry in _entries(text, file))
    entries = _in_order({replace(entry, commit=""): entry for entry in every}.values())
    seen: set[tuple[str, str]] = set()
    for entry in entries:
        if seen & (places := {(entry.name, host) for host in entry.hosts}):
            message = f"the lock has two versions of '{entry.name}'"
            hint = "Keep one of its entries, and take out any conflict markers."
            raise SkillOverlayError(error("lock.invalid", message, file, entry.line, hint))
        seen |= places
    return Lock(file, workspace, entries, len(sides) > 1)


def _in_order(entries: Iterable[LockEntry]) -> tuple[LockEntry, ...]:
    return tuple(sorted(entries, key=lambda entry: (entry.name, entry.hosts)))


def _table(entry: LockEntry) -> str:
    values = {key: value for key, value in vars(entry).items() if value and key != "line"}
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    return f"\n{_TABLE}\n{''.join(lines)}"


def _sides(text: str) -> Iterator[str]:
    """Our text and theirs. The other side's lines are empty, so that each keeps its number."""
    for wanted in "<=":
        side, lines = "", []
        for line in text.split("\n"):
            if is_marker := bool(re.match(r"([<|=>])\1{6}( |$)", line)):
                side = line[0].strip(">")
            lines.append(line if side in ("", wanted) and not is_marker else "")
        yield "\n".join(lines)


def _entries(text: str, file: Path) -> Iterator[LockEntry]:
    try:
        document = read_toml(file, text)
    except SkillOverlayError as problem:
        [first] = problem.diagnostics
        hint = NO_BREAK_SPACE_HINT if first.hint == NO_BREAK_SPACE_HINT else _MEND
        raise _invalid(first.message, file, first.line, hint) from None
    version, tables = document.get("version"), document.get("skills", [])
    if isinstance(version, int):
        require_known_format(version, VERSION, file)
    elif version is not None:
        hint = f"Write it without quotes: version = {VERSION}"
        raise _invalid(
            "'version' is no whole number", file, Table({}, file).line_of("version"), hint
        )
    if document and not (isinstance(version, int) and isinstance(tables, list)):
        raise _invalid(f"a lock has a 'version', and a {_TABLE} for each skill", file, 1)
    lines = (n for n, line in enumerate(text.split("\n"), 1) if line.strip() == _TABLE)
    for table in tables:
        line = next(lines, None)
        if fault := _fault(table if isinstance(table, dict) else {}):
            raise _invalid(f"this entry {fault}", file, line)
        yield LockEntry(**{**table, "hosts": tuple(table["hosts"])}, line=line)


def _fault(table: dict[str, Any]) -> str | None:
    """What is wrong with an entry. It may have come with a clone, so nothing in it is trusted."""
    texts = {each.name for each in fields(LockEntry)} - {"hosts", "line"}
    if key := next((k for k in ("name", "source", "digest", "hosts") if not table.get(k)), None):
        return f"has no '{key}'"
    for key, value in table.items():
        if key != "hosts" and not (key in texts and isinstance(value, str) and value.isprintable()):
            fault = "with an invisible character" if isinstance(value, str) else "that is no text"
            return f"has a '{key}' {fault}" if key in texts else f"has an unknown {key!r}"
    hosts = table["hosts"]
    if not (isinstance(hosts, list) and all(str(host) in BY_HOST for host in hosts)):
        return f"needs a list of 'hosts' from: {', '.join(BY_HOST)}"
    if "/" in table["name"] or not is_safe(table["name"]):
        return "has a 'name' that no folder can have"
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", table["digest"]):
        return "has a 'digest' that is no SHA-256"
    if not re.fullmatch(r"([0-9a-f]{40})?", table.get("commit", "")):
        return "has a 'commit' that is not given in full"
    return None


def _invalid(message: str, file: Path, line: int | None, hint: str = _MEND) -> SkillOverlayError:
    return SkillOverlayError(error("lock.invalid", message, file, line, hint))


# PART: The locks in sight, and how an address is written in one and read back.


def locks_in_sight(places: Places, scope: Layer | None = None) -> list[Lock]:
    """Those of the workspaces, nearest first, and then the person's own."""
    workspaces = [each for each in (*places.workspaces, None) if scope in (None, _scope_of(each))]
    present = (each for each in workspaces if reader.lexists(lock_file(places.home, each)))
    return [lock_of(places.home, workspace) for workspace in present]


def source_text(address: Address, lock: Lock, places: Places) -> str:
    if address.kind is SourceKind.PACKAGE:
        return PACKAGE_PREFIX + address.location
    return path_text(Path(address.location), lock, places) if address.is_local else address.location


def path_text(path: Path, lock: Lock, places: Places) -> str:
    """A path that holds on another machine: from the workspace, or from `~`.

    It is empty if the workspace is on another drive.
    """
    if lock.workspace is None:
        home = places.home.path
        return f"~/{path.relative_to(home).as_posix()}" if home in path.parents else path.as_posix()
    with suppress(ValueError):
        text = Path(os.path.relpath(path, lock.workspace)).as_posix()
        return text if text.partition("/")[0] in (".", "..") else f"./{text}"
    return ""


def address_of(entry: LockEntry, lock: Lock) -> Address:
    try:
        if not _can_be_named(entry.source + entry.name):
            hint = "Use a UTF-8 locale."
            raise SkillOverlayError(error("lock.invalid", "this locale cannot spell it", hint=hint))
        if entry.source.startswith(PACKAGE_PREFIX):
            return package_address(entry.source)
        kind = SourceKind.GIT if entry.commit else SourceKind.PATH
        local = Address(kind, str(_local_path(entry.source, lock.workspace or lock.file.parent)))
        address = remote_address(entry.source) or local
        return checked(replace(address, path=entry.path, ref=entry.ref))
    except SkillOverlayError as problem:
        [found] = problem.diagnostics
        refusal = error("lock.invalid", found.message, lock.file, entry.line, found.hint)
        raise SkillOverlayError(refusal) from None


def environment_of(entry: LockEntry, lock: Lock) -> str:
    """Return the environment that a package came from. A workspace's lock may not name one."""
    return "" if lock.workspace else entry.path


def environments(places: Places, earlier: str = "") -> list[Path]:
    """Where to look for a package: in this project's environment, then in the one it came from."""
    current = project_environment([Path.cwd(), *places.workspaces])
    return [*filter(None, [current, absolute_path(earlier) if earlier else None])]


def _local_path(text: str, start: Path) -> Path:
    """A lock from macOS may spell an accent otherwise than git names the folder elsewhere."""
    spellings = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
    paths = [absolute_path(each, start) for each in dict.fromkeys(spellings)]
    return next(filter(reader.lexists, paths), paths[0]) if paths[1:] else paths[0]


def _can_be_named(text: str) -> bool:
    with suppress(UnicodeError):
        return bool(os.fsencode(text))
    return False


def _scope_of(workspace: Path | None) -> Layer:
    return Layer.WORKSPACE if workspace else Layer.PERSONAL


def required_locks(places: Places, scope: Layer | None) -> list[Lock]:
    if locks := locks_in_sight(places, scope):
        return locks
    message = f"there is no {LOCK_NAME} {f'of scope {scope}' if scope else 'here or in your store'}"
    hint = "'skill-overlay install SOURCE' writes it. After another installer, run 'apply'."
    raise SkillOverlayError(error("lock.missing", message, hint=hint))
