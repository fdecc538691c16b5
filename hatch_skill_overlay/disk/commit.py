"""The one writer. A reader sees the old file or the new one, never a part."""

from __future__ import annotations

import errno
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, os_error
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX, folded
from hatch_skill_overlay.disk.plan import Change, LinkChange, Plan, Stage
from hatch_skill_overlay.disk.reader import content_of
from hatch_skill_overlay.disk.swap import swap_in_folder, swap_in_link

Listener = Callable[[Sequence[Change]], object]

_LONGEST_WRITE_SECONDS = 60
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_serial = count()


def commit(plan: Plan) -> None:
    """Carry out the stages in order. No file of a stage is replaced until all are on disk."""
    if plan.failed:
        raise SkillOverlayError(*plan.diagnostics)
    for stage in plan.stages:
        changes = _not_yet_made([each for each in stage if isinstance(each, Change)], plan)
        _tell_listener([each for each in changes if each.needs_writing])
        links = [each for each in stage if isinstance(each, LinkChange)]
        paths = [each.path for each in changes if each.needs_writing or each.new is None]
        for folder in {path.parent for path in (*paths, *(each.path for each in links))}:
            remove_strays(folder)
        writes = [each for each in changes if each.new is not None and each.needs_writing]
        removals = [each.path for each in changes if each.new is None]
        # What is not in the way stays until the new files are safe, in case the disk is full.
        early = _in_the_way(removals, [each.path for each in writes])
        _remove(early, plan.folder)
        _write_together(writes)
        _remove([path for path in removals if path not in early], plan.folder)
        for link in links:
            _change_link(link)


@contextmanager
def before_each_write(listener: Listener | None) -> Iterator[None]:
    """Tell `listener` the changes of each stage before they are made."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def remove_strays(folder: Path) -> None:
    """Remove the temporary files that a killed run left in the folder."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(TEMPORARY_SUFFIX) and not _is_in_use(folder / name):
                os.unlink(folder / name)


def remove_empty_folders(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def is_current(stage: Stage) -> bool:
    """Whether each file of the stage is still as the plan found it."""
    return all(content_of(each.path) == each.old for each in stage if isinstance(each, Change))


def _not_yet_made(changes: Sequence[Change], plan: Plan) -> list[Change]:
    """Leave out what a rival run has done, and raise for any other file that has moved on."""
    now = {each.path: content_of(each.path) for each in changes}
    end = plan.outcome
    for change in changes:
        if now[change.path] not in (change.old, change.new, end.get(change.path, change.new)):
            raise SkillOverlayError(plan.if_changed(change.path))
    return [each for each in changes if now[each.path] == each.old]


def _tell_listener(changes: Sequence[Change]) -> None:
    if changes and (listener := _listener.get()):
        with before_each_write(None):
            listener(changes)


def _in_the_way(removals: Sequence[Path], writes: Sequence[Path]) -> list[Path]:
    """The removals that must come before the writes.

    They are old files where a folder must come, in a folder where a file must come, or in other
    case.
    """
    if not removals:
        return []

    def keys(paths: Iterable[Path]) -> set[str]:
        return {folded(path.as_posix()) for path in paths}

    files = keys(writes)
    taken = files | keys({folder for path in writes for folder in path.parents})
    return [path for path in removals if taken & keys([path]) or files & keys(path.parents)]


def _write_together(changes: Sequence[Change]) -> None:
    staged: list[tuple[Path, Path]] = []
    path = None
    try:
        for change in changes:
            path = change.path
            # Otherwise only the rename would fail, when other files are replaced already.
            if path.is_dir() and not path.is_symlink():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
            staged.append((_temporary_beside(path), path))
            _write_new(staged[-1][0], change)
        for temporary, path in staged:
            _replace(temporary, path)
        staged.clear()
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "write", path)) from None
    finally:
        for temporary, _ in staged:
            with suppress(OSError):
                temporary.unlink()


def _write_new(temporary: Path, change: Change) -> None:
    mode = change.mode
    if mode is None and change.path.exists():
        mode = change.path.stat().st_mode & 0o777
    temporary.parent.mkdir(parents=True, exist_ok=True)
    with temporary.open("xb") as file:
        if mode is not None:
            temporary.chmod(mode)
        file.write(change.new or b"")
        file.flush()
        os.fsync(file.fileno())


def _remove(paths: Iterable[Path], up_to: Path | None) -> None:
    """Remove each file that is still there, and the folders below `up_to` that are then empty."""
    for path in paths:
        try:
            if path.is_file() or path.is_symlink():
                _make_replaceable(path)
                path.unlink(missing_ok=True)
        except OSError as problem:
            raise SkillOverlayError(os_error(problem, "remove", path)) from None
        remove_empty_folders(folder for folder in path.parents if up_to in folder.parents)


def _change_link(change: LinkChange) -> None:
    path = change.path
    if change.new is None:
        _remove([path], None)
    elif not isinstance(change.new, str):
        swap_in_folder(path, change.new)
    elif path.is_dir() and not path.is_symlink():
        swap_in_link(path, change.new)
    else:
        temporary = _temporary_beside(path)
        try:
            temporary.symlink_to(change.new, (path.parent / change.new).is_dir())
            _replace(temporary, path)
        except OSError as problem:
            with suppress(OSError):
                temporary.unlink()
            if change.copy is None:
                raise SkillOverlayError(os_error(problem, "link", path)) from None
            _write_together([Change(path, None, change.copy)])


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".{os.getpid()}-{next(_serial)}{TEMPORARY_SUFFIX}")


def _is_in_use(temporary: Path) -> bool:
    """Whether another run, which its name tells, may be about to rename this file."""
    owner = re.match(r"\.(\d{1,9})-", temporary.name)
    if owner is None or int(owner[1]) == os.getpid():
        return False
    if os.name == "nt":  # There, asking a process whether it lives would end it.
        return time.time() - temporary.lstat().st_mtime < _LONGEST_WRITE_SECONDS
    try:
        os.kill(int(owner[1]), 0)
    except OSError as problem:
        return not isinstance(problem, ProcessLookupError)
    return True


def _replace(temporary: Path, path: Path) -> None:
    _make_replaceable(path)
    os.replace(temporary, path)


def _make_replaceable(path: Path) -> None:
    # Windows refuses to replace or remove a read-only file.
    if os.name == "nt" and path.is_file() and not path.is_symlink():
        path.chmod(0o666)
