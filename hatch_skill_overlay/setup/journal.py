"""Record each change before `init` makes it, and undo just those changes later.

The journal holds each file's content before and after. Undo restores a file that is still as `init`
left it. From a settings file that was edited since, undo takes out only what `init` added.
"""

from __future__ import annotations

import json
from collections import ChainMap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import (
    Change,
    Plan,
    before_each_write,
    commit,
    locked,
    remove_empty_folders,
    remove_temporary_files,
)
from hatch_skill_overlay.disk.reader import bytes_or_none, link_target, parse_stored, real_path
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import LEDGER, WORKSPACE_STORE
from hatch_skill_overlay.setup.agent_hooks import without_hooks
from hatch_skill_overlay.setup.offers import (
    FileKind,
    SetupChange,
    as_lf_text,
    by_hand_error,
    rewrite_content,
)
from hatch_skill_overlay.setup.workspace import without_build_hook, without_ignores, without_plugin

_JOURNAL_FILE = ".init/journal.json"
_VERSION = 1
_REMOVERS = {
    FileKind.HOOK: without_hooks,
    FileKind.GITIGNORE: without_ignores,
    FileKind.HATCH: without_build_hook,
    FileKind.MKDOCS: without_plugin,
}
"""Each takes a file's text now, its text before and after `init`, and its path."""

_Contents = dict[Path, bytes | None]


@dataclass(frozen=True)
class JournalStep:
    """Changes that are undone together or not at all, such as the files of one skill."""

    changes: tuple[SetupChange, ...]
    new_folders: tuple[Path, ...]
    workspace: Path | None


@dataclass(frozen=True)
class UndoPlan:
    """The changes that undo `init` here, and the other workspaces, which stay set up."""

    changes: Sequence[SetupChange]
    steps: Sequence[JournalStep]
    """The steps that the changes undo. Any other step stays in the journal for another try."""
    other_workspaces: Sequence[Path]
    diagnostics: Sequence[Diagnostic]

    @property
    def new_folders(self) -> set[Path]:
        return {folder for step in self.steps for folder in step.new_folders}


def read_journal(home: Home) -> list[JournalStep]:
    """Return the recorded steps of `init`, and raise if the journal is damaged."""
    path = home.store / _JOURNAL_FILE
    if not reader.lexists(path):
        return []
    steps = parse_stored(reader.read_bytes(path), path, _VERSION, _steps_from_json)
    if steps is None:
        message, hint = "this record of 'init' is damaged", "Delete it to start a new one."
        raise SkillOverlayError(error("store.damaged", message, path, hint=hint))
    return steps


def record_writes(
    paths: Sequence[Path], home: Home, workspace: Path | None
) -> AbstractContextManager[None]:
    """Journal every write at or below these paths, as one step for each file or skill there."""
    steps: dict[str, JournalStep] = {}

    def record(changes: Sequence[Change]) -> None:
        saved = list(steps.values())
        for change in changes:
            if top := next(filter(change.path.is_relative_to, paths), None):
                name = top.name if change.path == top else change.path.relative_to(top).parts[0]
                steps[name] = _with_change(steps.get(name, JournalStep((), (), workspace)), change)
        if saved != list(steps.values()):
            with locked(home.store):
                earlier = [step for step in read_journal(home) if step not in saved]
                _save_journal([*earlier, *steps.values()], home)

    return before_each_write(record)


def commit_changes(changes: Sequence[SetupChange], home: Home, workspace: Path | None) -> None:
    """Journal the changes, each as a step of its own, and then make them."""
    with locked(home.store), record_writes([change.path for change in changes], home, workspace):
        commit(Plan.of(changes))


def plan_undo(places: Places) -> UndoPlan:
    """Plan to undo what `init` did in the home folder and in the current workspace."""
    journal = read_journal(places.home)
    here = {None, *map(real_path, places.workspaces)}
    contents: _Contents = {}
    undone: list[JournalStep] = []
    problems: list[Diagnostic] = []
    for step in reversed([step for step in journal if step.workspace in here]):
        try:
            contents |= _contents_without_step(step, contents)
            undone.append(step)
        except SkillOverlayError as problem:
            problems += problem.diagnostics
    changes = [
        SetupChange(path, bytes_or_none(path), data)
        for path, data in contents.items()
        if data != bytes_or_none(path) and not _is_needed_by_a_ledger(path, contents)
    ]
    elsewhere = {step.workspace for step in journal} - here
    others = sorted(workspace for workspace in elsewhere if workspace and workspace.is_dir())
    return UndoPlan(changes, undone, others, problems)


def commit_undo(undo: UndoPlan, home: Home) -> None:
    """Make the plan's changes, and then drop its steps from the journal."""
    with locked(home.store):
        commit(Plan.of(undo.changes))
        parents = {change.path.parent for step in undo.steps for change in step.changes}
        for folder in parents | undo.new_folders:
            remove_temporary_files(folder)
        remove_empty_folders(undo.new_folders)
        _save_journal([step for step in read_journal(home) if step not in undo.steps], home)


def _with_change(step: JournalStep, change: Change) -> JournalStep:
    """Add a change to the step. A file may have several, since a kill may come between them."""
    if not isinstance(change, SetupChange):
        change = SetupChange(change.path, change.old, change.new)
    missing = (folder for folder in change.path.parents if not reader.lexists(folder))
    new_folders = tuple(sorted({*step.new_folders, *missing}))
    return JournalStep((*step.changes, change), new_folders, step.workspace)


def _steps_from_json(document: Any) -> list[JournalStep]:
    steps = []
    for stored in document["steps"]:
        changes = tuple(
            SetupChange(
                Path(path), _encode_losslessly(old), _encode_losslessly(new), kind=FileKind(kind)
            )
            for kind, path, old, new in stored["changes"]
        )
        workspace = stored["workspace"] and Path(stored["workspace"])
        steps.append(JournalStep(changes, tuple(map(Path, stored["new_folders"])), workspace))
    return steps


def _save_journal(steps: Sequence[JournalStep], home: Home) -> None:
    path = home.store / _JOURNAL_FILE
    if not steps:
        commit(Plan.of([Change.to(path, None)]))
        return
    stored = [
        {
            "changes": [
                [c.kind, c.path, _decode_losslessly(c.old), _decode_losslessly(c.new)]
                for c in step.changes
            ],
            "new_folders": step.new_folders,
            "workspace": step.workspace,
        }
        for step in steps
    ]
    document = json.dumps({"version": _VERSION, "steps": stored}, indent=1, default=str)
    # The journal holds copies of the agents' settings, and those may hold keys.
    gitignore = path.with_name(".gitignore")
    hide = [] if reader.exists(gitignore) else [Change(gitignore, None, b"*\n")]
    commit(Plan.of(hide, [Change.to(path, document.encode(), 0o600)]))


def _decode_losslessly(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="surrogateescape")


def _encode_losslessly(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogateescape")


def _is_needed_by_a_ledger(path: Path, planned: _Contents) -> bool:
    """Return whether the file is at the top of a store that still holds a ledger after undo."""
    if path.parent.name != WORKSPACE_STORE:
        return False
    return any(planned.get(ledger, b"") is not None for ledger in path.parent.glob(f"*/{LEDGER}"))


def _contents_without_step(step: JournalStep, planned: _Contents) -> _Contents:
    """Return the step's files as they are once it is undone, after the `planned` contents."""
    contents: _Contents = {}
    known = ChainMap(contents, planned)
    for change in reversed(step.changes):
        # A dotfiles manager may have moved an agent's settings since, and left a link.
        path = real_path(change.path) if change.kind is FileKind.HOOK else change.path
        now = known[path] if path in known else bytes_or_none(path)
        if now in (None, change.old):
            continue
        is_as_written = now == change.new and not link_target(path)
        can_restore = is_as_written and (path == change.path or change.old is not None)
        contents[path] = change.old if can_restore else _without_change(change, now, path)
    return contents


def _without_change(change: SetupChange, now: bytes | None, path: Path) -> bytes | None:
    """Return an edited file without what `init` added. Raise if that cannot be told apart."""
    if (remove := _REMOVERS.get(change.kind)) and not link_target(path):
        before, after = as_lf_text(change.old), as_lf_text(change.new)
        data = rewrite_content(now, path, lambda text: remove(text, before, after, path))
        if data != now or b"skill-overlay" not in (now or b""):
            return data
    message = "'init --undo' left this file alone, because you have edited it"
    raise by_hand_error(
        message, path, "If you no longer want what 'init' added, delete that by hand."
    )
