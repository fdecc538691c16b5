"""The locks in sight, and how an address is written in one and read back."""

from __future__ import annotations

import os
import unicodedata
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.names import LOCK_NAME
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.records.lockfile import Lock, LockEntry, lock_file, lock_of
from hatch_skill_overlay.sources.address import (
    PACKAGE_PREFIX,
    Address,
    SourceKind,
    checked,
    package_address,
    remote_address,
)
from hatch_skill_overlay.sources.packages import project_environment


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
