"""Work out how to take back what `init` did, and nothing that the user did since."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique, warning
from hatch_skill_overlay.files import link_target, real_path
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import LEDGER, WORKSPACE_STORE
from hatch_skill_overlay.installed.user_text import content_of
from hatch_skill_overlay.onboarding.change import Change, Kind, plain, rewritten
from hatch_skill_overlay.onboarding.claude_settings import without_hook
from hatch_skill_overlay.onboarding.gitignore import without_lines
from hatch_skill_overlay.onboarding.hatch_settings import without_build_hook
from hatch_skill_overlay.onboarding.journal import Step, read_journal
from hatch_skill_overlay.onboarding.mkdocs_settings import without_plugin

_REMOVERS = {
    Kind.HOOK: without_hook,
    Kind.GITIGNORE: without_lines,
    Kind.HATCH: without_build_hook,
    Kind.MKDOCS: without_plugin,
}

_Contents = dict[Path, bytes | None]


@dataclass(frozen=True)
class Undo:
    changes: tuple[Change, ...]
    steps: tuple[Step, ...]
    """Those that are then done with. One that could not be taken back waits for another try."""
    elsewhere: tuple[Path, ...]
    """The other workspaces that were set up, which stay so."""
    diagnostics: tuple[Diagnostic, ...]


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
        Change(Kind.FILE, path, content_of(path), data)
        for path, data in contents.items()
        if not _serves_other_records(path, contents)
    )
    others = {step.workspace for step in journal} - in_sight
    return Undo(
        tuple(change for change in changes if change.before != change.after),
        tuple(done),
        tuple(sorted(each for each in others if each and each.is_dir())),
        unique(found),
    )


def _serves_other_records(path: Path, contents: _Contents) -> bool:
    """The store's `.gitattributes` and the like are needed while it holds any record."""
    if path.parent.name != WORKSPACE_STORE:
        return False
    return any(contents.get(each, b"") is not None for each in path.parent.glob(f"*/{LEDGER}"))


def _taken_back(step: Step, so_far: _Contents) -> _Contents:
    contents: _Contents = {}
    for change in step.changes:
        # Dotfiles may have taken the settings in since.
        path = real_path(change.path) if change.kind is Kind.HOOK else change.path
        now = so_far[path] if path in so_far else content_of(path)
        if now in (None, change.before):
            continue
        if link_target(path):
            raise _kept(path)
        is_as_left = now == change.after and (path == change.path or change.before is not None)
        contents[path] = change.before if is_as_left else _without(change, now, path)
    return contents


def _without(change: Change, now: bytes | None, path: Path) -> bytes | None:
    if remover := _REMOVERS.get(change.kind):
        before, after = plain(change.before), plain(change.after)
        data = rewritten(now, path, lambda text: remover(text, before, after, path))
        if data != now or b"skill-overlay" not in (now or b""):
            return data
    raise _kept(path)


def _kept(path: Path) -> SkillOverlayError:
    message = "what 'init' added here has been changed since, so it is kept"
    return SkillOverlayError(warning("init.kept", message, path, hint="Remove it by hand."))
