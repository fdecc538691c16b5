"""The record of what `init` did, and the only way by which it writes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.paths import (
    link_target,
    locked,
    remove,
    write_atomically,
    write_together,
)
from hatch_skill_overlay.document.names import OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.document.text import read_bytes
from hatch_skill_overlay.document.user_text import content_of
from hatch_skill_overlay.records.installers import INSTALL_RECORD
from hatch_skill_overlay.records.versions import parse_stored
from hatch_skill_overlay.setup.rewrite import FileKind, SetupChange

VERSION = 1


@dataclass(frozen=True)
class JournalStep:
    """Changes that make sense only together, such as the files of one skill."""

    changes: tuple[SetupChange, ...]
    new_folders: tuple[Path, ...]
    workspace: Path | None


def journal_file(home: Home) -> Path:
    return home.store / ".init" / "journal.json"


def read_journal(home: Home) -> list[JournalStep]:
    path = journal_file(home)
    if not os.path.lexists(path):
        return []
    steps = parse_stored(read_bytes(path), path, VERSION, lambda d: [*map(_step, d["steps"])])
    if steps is None:
        message, hint = "this record of 'init' is damaged", "Delete it to start a new one."
        raise SkillOverlayError(error("store.damaged", message, path, hint=hint))
    return steps


def make(changes: Sequence[SetupChange], home: Home, workspace: Path | None) -> None:
    """The record comes first, so that nothing is ever added without it."""
    with locked(journal_file(home).parent):
        _require_unchanged(changes)
        steps = [JournalStep((each,), _missing_above(each.path), workspace) for each in changes]
        _save([*read_journal(home), *steps], home)
        _write(changes)


@contextmanager
def recording(folders: Sequence[Path], home: Home, workspace: Path | None) -> Iterator[None]:
    """Note what an installer does in these folders, as one step for each skill."""
    foreign = {path.parent for folder in folders for path in folder.glob(f"*/{SKILL_FILE}")}
    foreign = {each for each in foreign if not (each / INSTALL_RECORD).exists()}
    before = _files_in(folders, foreign)
    known = {path for folder in folders for path in (folder, *folder.parents) if path.exists()}
    known |= {parent for parent, _ in _walk(folders, foreign)}
    try:
        yield
    finally:
        after, by_name = _files_in(folders, foreign), dict[str, list[SetupChange]]()
        for path in sorted({*before, *after}):
            if before.get(path) != after.get(path):
                top = next(each for each in folders if each in path.parents)
                change = SetupChange(FileKind.FILE, path, before.get(path), after.get(path))
                by_name.setdefault(path.relative_to(top).parts[0], []).append(change)
        steps = []
        for changes in by_name.values():
            above = {folder for each in changes for folder in each.path.parents}
            steps.append(JournalStep(tuple(changes), tuple(sorted(above - known)), workspace))
        if steps:
            with locked(journal_file(home).parent):
                _save([*read_journal(home), *steps], home)


def take_back(changes: Sequence[SetupChange], steps: Sequence[JournalStep], home: Home) -> None:
    with locked(journal_file(home).parent):
        _require_unchanged(changes)
        _write(changes)
        for folder in sorted({each for step in steps for each in step.new_folders}, reverse=True):
            with suppress(OSError):
                folder.rmdir()
        _save([step for step in read_journal(home) if step not in steps], home)


def _require_unchanged(changes: Sequence[SetupChange]) -> None:
    for change in changes:
        if content_of(change.path) != change.before:
            message = "this file changed after the diff was shown, so it is left as it is"
            hint = "Run this again."
            raise SkillOverlayError(error("init.changed", message, change.path, hint=hint))


def _write(changes: Sequence[SetupChange]) -> None:
    write_together((each.path, each.after, None) for each in changes if each.after is not None)
    for change in changes:
        if change.after is None:
            remove(change.path, change.path.parent)


def _step(stored: Any) -> JournalStep:
    changes = (
        SetupChange(FileKind(kind), Path(name), _bytes(before), _bytes(after))
        for kind, name, before, after in stored["changes"]
    )
    workspace = stored["workspace"] and Path(stored["workspace"])
    return JournalStep(tuple(changes), tuple(map(Path, stored["new_folders"])), workspace)


def _save(steps: Sequence[JournalStep], home: Home) -> None:
    path = journal_file(home)
    if not steps:
        remove(path, path.parent)
        return
    listed = [
        {
            "changes": [[c.kind, c.path, _text(c.before), _text(c.after)] for c in step.changes],
            "new_folders": step.new_folders,
            "workspace": step.workspace,
        }
        for step in steps
    ]
    document = json.dumps({"version": VERSION, "steps": listed}, indent=1, default=str)
    # It holds copies of the agent's settings, and those may hold keys.
    ignore = path.with_name(".gitignore")
    if not ignore.exists():
        write_atomically(ignore, b"*\n")
    write_atomically(path, document.encode(), 0o600)


def _missing_above(path: Path) -> tuple[Path, ...]:
    return tuple(folder for folder in path.parents if not os.path.lexists(folder))


def _walk(folders: Sequence[Path], foreign: set[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Another installer's skill may be a huge checkout, and we touch no more than its overlay."""
    for folder in folders:
        for parent, subfolders, names in os.walk(folder):
            if is_foreign := Path(parent) in foreign:
                subfolders.clear()
            yield Path(parent), [OVERLAY_FILE] if is_foreign else names


def _files_in(folders: Sequence[Path], foreign: set[Path]) -> dict[Path, bytes]:
    paths = (parent / name for parent, names in _walk(folders, foreign) for name in names)
    return {path: read_bytes(path) for path in paths if path.is_file() and not link_target(path)}


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="surrogateescape")


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogateescape")
