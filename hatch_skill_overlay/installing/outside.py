"""Keep a workspace's lock from reading a source outside the workspace that the user never named.

The lock may have come with a clone, and what it installs gets committed.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from hatch_skill_overlay.context.bounds import Bounds
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.trust import earlier_lock, identity_of
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.plan import Change
from hatch_skill_overlay.disk.reader import bytes_in, real_path
from hatch_skill_overlay.disk.versions import parse_stored
from hatch_skill_overlay.document.names import is_skill_file
from hatch_skill_overlay.installing.locks import address_of
from hatch_skill_overlay.pins.search import as_wrapper_file
from hatch_skill_overlay.records.lockfile import Lock, LockEntry, read_lock
from hatch_skill_overlay.sources.address import Address, SourceKind

VERSION = 1


def allowed_address(entry: LockEntry, lock: Lock, places: Places) -> Address:
    """Return the entry's address. Raises if the user has to name that source first."""
    address = address_of(entry, lock)
    row = _row(address, lock, places)
    if row and row not in _named(places) and not _was_there_before(entry, lock, places):
        message = f"'{entry.name}' would be copied from {row[-1]}, which is outside the workspace"
        hint = f"If you want that, name the source once: {_command(address, entry)}"
        raise SkillOverlayError(error("lock.outside", message, lock.file, entry.line, hint))
    return address


def remember_sources(entries: Iterable[tuple[LockEntry, Lock]], places: Places) -> list[Change]:
    """Return the change that lets these locks read these entries' sources from now on."""
    sources = {(address_of(entry, lock), lock) for entry, lock in entries if lock.workspace}
    rows = {row for address, lock in sources if (row := _row(address, lock, places))}
    if not rows or rows <= (named := _named(places)):
        return []
    text = json.dumps({"version": VERSION, "sources": sorted(rows | named)}, indent=1)
    return [Change.to(_file(places), f"{text}\n".encode())]


def _was_there_before(entry: LockEntry, lock: Lock, places: Places) -> bool:
    assert lock.workspace is not None
    earlier = read_lock(earlier_lock(lock.workspace, places.home), lock.workspace)
    return any(each.source == entry.source for each in earlier.entries)


def _file(places: Places) -> Path:
    return places.home.store / ".sources" / "named.json"


def _named(places: Places) -> set[tuple[str, ...]]:
    """Return the stored rows. A damaged file allows nothing."""
    path = _file(places)
    rows = parse_stored(bytes_in(path), path, VERSION, lambda d: {*map(tuple, d["sources"])})
    return rows or set()


def _row(address: Address, lock: Lock, places: Places) -> tuple[str, ...]:
    """Return the workspace and each real path outside it that the source reads, if it reads any."""
    is_file_url = address.location.startswith("file://")
    if not (lock.workspace and (address.is_local or is_file_url)):
        return ()
    bounds = Bounds(lock.workspace, places.home, is_foreign=True)
    if address.kind is SourceKind.GIT:
        # Git follows files that lead to another repository, so only the clone itself is inside.
        path = real_path(_url_path(address.location) if is_file_url else Path(address.location))
        outside = [] if path in map(real_path, bounds.folders) else [path]
    else:
        paths = [Path(address.location, address.path)]
        if file := as_wrapper_file(paths[0]):
            paths += _wrapped_files(file, places)
        paths += [path.parent for path in paths if is_skill_file(path.name)]
        outside = [real_path(path) for path in paths if not bounds.contains(path)]
    return tuple(map(str, [identity_of(lock.workspace), *outside])) if outside else ()


def _url_path(url: str) -> Path:
    return Path("/" + unquote(url.removeprefix("file://")).partition("/")[2].replace("\0", ""))


def _wrapped_files(wrapper: Path, places: Places) -> list[Path]:
    """Return the skill that an `X.yaml` wraps. One that cannot be found is reported later."""
    from hatch_skill_overlay.pins.borrowed import wrapped_by
    from hatch_skill_overlay.pins.wrapper import require_wrapper

    with suppress(SkillOverlayError):
        return [wrapped_by(require_wrapper(wrapper), places).file]
    return []


def _command(address: Address, entry: LockEntry) -> str:
    source = address.location
    if address.kind is SourceKind.PATH:
        source = str(Path(source, address.path))
    elif address.ref or address.is_local:
        source += f"#{address.ref or 'HEAD'}"
    skill = entry.skill or entry.name
    words = ["skill-overlay", "install", source, skill, "--scope", "workspace"]
    words += [] if skill.rpartition(":")[2] == entry.name else ["--as", entry.name]
    words += [f"--host={host}" for host in entry.hosts if entry.hosts != ("claude",)]
    return shlex.join(words)
