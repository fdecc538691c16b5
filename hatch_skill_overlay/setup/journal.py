"""The record of what `init` did, which is saved before anything that it describes."""

from __future__ import annotations

import json
import stat
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import (
    Change,
    Plan,
    Stage,
    before_each_write,
    commit,
    remove_empty_folders,
    remove_strays,
)
from hatch_skill_overlay.disk.lock import locked
from hatch_skill_overlay.disk.reader import link_target, parse_stored, read_bytes
from hatch_skill_overlay.document.text import (
    decode,
    encoded_like,
    line_end,
    searchable,
    to_lf,
    unified_diff,
    with_line_end,
)

VERSION = 1


class FileKind(StrEnum):
    """The kind of a changed file, which tells how to undo the change after later edits."""

    HOOK = "hook"
    GITIGNORE = "gitignore"
    HATCH = "hatch"
    MKDOCS = "mkdocs"
    FILE = "file"


@dataclass(frozen=True, kw_only=True)
class SetupChange(Change):
    kind: FileKind = FileKind.FILE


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
    if not reader.lexists(path):
        return []
    steps = parse_stored(read_bytes(path), path, VERSION, lambda d: [*map(_step, d["steps"])])
    if steps is None:
        message, hint = "this record of 'init' is damaged", "Delete it to start a new one."
        raise SkillOverlayError(error("store.damaged", message, path, hint=hint))
    return steps


def plan_setup(changes: Sequence[SetupChange], home: Home, workspace: Path | None) -> Plan:
    """The plan that journals the changes, each as a step of its own, and then makes them."""
    steps = [JournalStep((each,), _missing_parents(each.path), workspace) for each in changes]
    stages = (
        _unchanged(changes),
        *_save_stages([*read_journal(home), *steps], home),
        tuple(changes),
    )
    return Plan(stages, if_changed=_changed_since_shown)


def make_changes(changes: Sequence[SetupChange], home: Home, workspace: Path | None) -> None:
    with locked(home.store):
        commit(plan_setup(changes, home, workspace))


def recording(
    folders: Sequence[Path], home: Home, workspace: Path | None
) -> AbstractContextManager[None]:
    """Note all that is committed at or below these paths, as one step for each skill."""
    steps: dict[str, JournalStep] = {}

    def note_stage(changes: Sequence[Change]) -> None:
        noted = list(steps.values())
        for change in changes:
            for top in [each for each in folders if change.path.is_relative_to(each)][:1]:
                name = (*change.path.relative_to(top).parts, top.name)[0]
                steps[name] = _with_change(steps.get(name, JournalStep((), (), workspace)), change)
        if noted != list(steps.values()):
            with locked(home.store):
                earlier = [step for step in read_journal(home) if step not in noted]
                commit(Plan(_save_stages([*earlier, *steps.values()], home)))

    return before_each_write(note_stage)


def take_back(changes: Sequence[Change], steps: Sequence[JournalStep], home: Home) -> None:
    """Make the changes that undo these steps, and then forget the steps."""
    with locked(home.store):
        commit(Plan((tuple(changes),), if_changed=_changed_since_shown))
        folders = {each for step in steps for each in step.new_folders}
        for folder in folders | {change.path.parent for step in steps for change in step.changes}:
            remove_strays(folder)
        remove_empty_folders(folders)
        commit(Plan(_save_stages([step for step in read_journal(home) if step not in steps], home)))


def _with_change(step: JournalStep, change: Change) -> JournalStep:
    """The step with one more change. A file may have several, since a kill may come between."""
    changes = (*step.changes, SetupChange(change.path, change.old, change.new))
    folders = sorted({*step.new_folders, *_missing_parents(change.path)})
    return replace(step, changes=changes, new_folders=tuple(folders))


def _unchanged(changes: Sequence[Change]) -> Stage:
    return tuple(Change(each.path, each.old, each.old) for each in changes)


def _changed_since_shown(path: Path) -> Diagnostic:
    message = "this file changed after the diff was shown, so it is left as it is"
    return error("init.changed", message, path, hint="Run this again.")


def _step(stored: Any) -> JournalStep:
    changes = (
        SetupChange(Path(name), _bytes(before), _bytes(after), kind=FileKind(kind))
        for kind, name, before, after in stored["changes"]
    )
    workspace = stored["workspace"] and Path(stored["workspace"])
    return JournalStep(tuple(changes), tuple(map(Path, stored["new_folders"])), workspace)


def _save_stages(steps: Sequence[JournalStep], home: Home) -> tuple[Stage, ...]:
    """The stages that make these the journal's steps."""
    path = journal_file(home)
    if not steps:
        return ((Change.to(path, None),),)
    listed = [
        {
            "changes": [[c.kind, c.path, _text(c.old), _text(c.new)] for c in step.changes],
            "new_folders": step.new_folders,
            "workspace": step.workspace,
        }
        for step in steps
    ]
    document = json.dumps({"version": VERSION, "steps": listed}, indent=1, default=str)
    # It holds copies of the agent's settings, and those may hold keys.
    ignore = path.with_name(".gitignore")
    first = () if reader.exists(ignore) else (Change(ignore, None, b"*\n"),)
    return first, (Change.to(path, document.encode(), 0o600),)


def _missing_parents(path: Path) -> tuple[Path, ...]:
    return tuple(folder for folder in path.parents if not reader.lexists(folder))


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="surrogateescape")


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogateescape")


# PART: A change to one file, which can be shown, made and taken back.


@dataclass(frozen=True)
class SetupOffer:
    """Changes that are taken or left together."""

    title: str
    changes: tuple[SetupChange, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    whole: tuple[tuple[str, Path, str], ...] = ()
    """What comes or goes as a whole, which a diff would only bury: action, path and purpose."""


def diff_of(change: Change, name: str) -> str:
    old, new = as_lf_text(change.old), as_lf_text(change.new)
    if "\0" in old + new:
        return f"Binary file {name}\n"
    names = ("/dev/null" if data is None else name for data in (change.old, change.new))
    return unified_diff(old, new, *names)


def as_lf_text(data: bytes | None) -> str:
    return to_lf(searchable(data))


def rewritten(data: bytes | None, path: Path, rewrite: Callable[[str], str]) -> bytes | None:
    """The content after `rewrite`, which sees plain LF text.

    The file keeps its encoding, its byte order mark and its line ends.
    """
    text = decode(data or b"", path)
    if (new := rewrite(to_lf(text))) == to_lf(text):
        return data
    return encoded_like(data or b"", with_line_end(new, line_end(text)))


def propose_rewrite(
    kind: FileKind, path: Path, rewrite: Callable[[str], str]
) -> tuple[SetupChange, ...]:
    before = read_bytes(path) if reader.lexists(path) else None
    if (after := rewritten(before, path, rewrite)) == before:
        return ()
    if link_target(path):
        raise by_hand("this is a link, and we do not write through one", path, "Edit its target.")
    # A rename would replace it all the same.
    if before is not None and not path.stat().st_mode & stat.S_IWUSR:
        raise by_hand("this file is read-only", path, "Make it writable, then run this again.")
    return (SetupChange(path, before, after, kind=kind),)


def appended(text: str, block: str) -> str:
    """The block at the end of the text, after an empty line."""
    if not text or text.endswith("\n\n"):
        return text + block
    return text + ("\n" if text.endswith("\n") else "\n\n") + block


def by_hand(reason: str, path: Path, hint: str) -> SkillOverlayError:
    return SkillOverlayError(warning("init.by-hand", reason, path, hint=hint))


def unreadable(reason: str, path: Path, line: int | None) -> SkillOverlayError:
    hint = "The file was left as it is. Mend it, then run this again."
    return SkillOverlayError(error("init.unreadable", reason, path, line, hint))
