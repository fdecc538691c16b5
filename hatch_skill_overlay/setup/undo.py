"""Work out how to take back what `init` did, and nothing that the user did since."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique, warning
from hatch_skill_overlay.disk.reader import content_of, link_target, real_path
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import LEDGER, WORKSPACE_STORE
from hatch_skill_overlay.setup.agent_hooks import without_hooks
from hatch_skill_overlay.setup.journal import (
    FileKind,
    JournalStep,
    SetupChange,
    as_lf_text,
    read_journal,
    rewritten,
)
from hatch_skill_overlay.setup.project_settings import without_build_hook, without_plugin
from hatch_skill_overlay.setup.workspace import without_lines

_REMOVERS = {
    FileKind.HOOK: without_hooks,
    FileKind.GITIGNORE: without_lines,
    FileKind.HATCH: without_build_hook,
    FileKind.MKDOCS: without_plugin,
}

_Contents = dict[Path, bytes | None]


@dataclass(frozen=True)
class Undo:
    changes: tuple[SetupChange, ...]
    steps: tuple[JournalStep, ...]
    """Those that are then done with. One that could not be taken back waits for another try."""
    elsewhere: tuple[Path, ...]
    """The other workspaces that were set up, which stay so."""
    diagnostics: tuple[Diagnostic, ...]

    @property
    def empty_folders(self) -> list[Path]:
        """The folders that `init` made and that hold nothing any more, as after a killed undo."""
        folders = {folder for step in self.steps for folder in step.new_folders}
        return sorted(each for each in folders if each.is_dir() and not any(each.iterdir()))


def plan_undo(places: Places) -> Undo:
    in_sight, journal = {None, *map(real_path, places.workspaces)}, read_journal(places.home)
    contents: _Contents = {}
    done, found = [], list[Diagnostic]()
    for step in reversed([step for step in journal if step.workspace in in_sight]):
        try:
            contents |= _taken_back(step, contents)
            done.append(step)
        except SkillOverlayError as problem:
            found += problem.diagnostics
    changes = (
        SetupChange(path, content_of(path), data)
        for path, data in contents.items()
        if not _serves_other_records(path, contents)
    )
    others = {step.workspace for step in journal} - in_sight
    return Undo(
        tuple(change for change in changes if change.old != change.new),
        tuple(done),
        tuple(sorted(each for each in others if each and each.is_dir())),
        unique(found),
    )


def _serves_other_records(path: Path, contents: _Contents) -> bool:
    """Whether this is a store's own file, such as `.gitattributes`, that a record still needs."""
    if path.parent.name != WORKSPACE_STORE:
        return False
    return any(contents.get(each, b"") is not None for each in path.parent.glob(f"*/{LEDGER}"))


def _taken_back(step: JournalStep, so_far: _Contents) -> _Contents:
    contents: _Contents = {}
    known = ChainMap(contents, so_far)
    for change in reversed(step.changes):
        # Dotfiles may have taken the settings in since.
        path = real_path(change.path) if change.kind is FileKind.HOOK else change.path
        now = known[path] if path in known else content_of(path)
        if now in (None, change.old):
            continue
        if link_target(path):
            raise _kept_error(path)
        is_as_left = now == change.new and (path == change.path or change.old is not None)
        contents[path] = change.old if is_as_left else _without_change(change, now, path)
    return contents


def _without_change(change: SetupChange, now: bytes | None, path: Path) -> bytes | None:
    if remover := _REMOVERS.get(change.kind):
        before, after = as_lf_text(change.old), as_lf_text(change.new)
        data = rewritten(now, path, lambda text: remover(text, before, after, path))
        if data != now or b"skill-overlay" not in (now or b""):
            return data
    raise _kept_error(path)


def _kept_error(path: Path) -> SkillOverlayError:
    message = "what 'init' added here has been changed since, so it is kept"
    return SkillOverlayError(warning("init.kept", message, path, hint="Remove it by hand."))
