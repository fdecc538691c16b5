"""Check an `X.yaml` against the skill that it wraps, and explain any drift from the pin."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.secrets import redact, redact_logins
from hatch_skill_overlay.document.text import searchable, to_lf, unified_diff
from hatch_skill_overlay.installed.installers import installed_from
from hatch_skill_overlay.installed.ledger import BY_HAND, Event
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.pins.borrowed import BorrowedSkill, find_wrapped_skill
from hatch_skill_overlay.pins.denials import find_denials, is_denied
from hatch_skill_overlay.pins.grant import check_runner, ungranted_needs
from hatch_skill_overlay.pins.hazards import invisible_characters, secret_findings, unwaived_errors
from hatch_skill_overlay.pins.needs.find import find_needs
from hatch_skill_overlay.pins.scopes import SHELL, Need, meets
from hatch_skill_overlay.pins.wrapper import Pin, Wrapper, pin_digest, read_wrapper

_COMMITS_SEARCHED = 20


class PinState(StrEnum):
    """Whether a wrapped skill still matches the digests in its `X.yaml`."""

    PINNED = "pinned"
    STALE = "stale"
    UNPINNED = "unpinned"
    UNVERIFIED = "unverified"
    """The skill, or the `X.yaml` itself, could not be read."""


@dataclass(frozen=True)
class Drift:
    """How a skill differs from its pin."""

    files: tuple[str, ...]
    """The files that were changed, added or removed."""
    causes: tuple[str, ...]
    diff: str
    """The diff since the pin, which is empty if neither the store nor git has the pinned text."""
    new_needs: Mapping[str, Need]
    """The scopes and tools that the skill has come to need, and that are not granted."""
    undenied: tuple[str, ...]
    """The skill's commands that a prohibition covers, and that only a new pin will deny."""
    is_personal_hand_edit: bool
    """Whether a personal skill was changed by hand. A new pin does not take such a change in."""

    def diagnostic(self, wrapper: Wrapper) -> Diagnostic:
        """Return the warning that the skill no longer matches the wrapper's pin."""
        change = f"{' and '.join(self.causes)} changed {', '.join(self.files)}"
        message = f"{wrapper.name} has changed since you pinned it: {change}"
        needs = [f"{w} ({n.file}:{n.line})" for w, n in self.new_needs.items()]
        if needs:
            message += f"; it needs {', '.join(needs)}, which you have not permitted"
        if commands := ", ".join(self.undenied):
            message += f"; it runs {commands}, which you forbade and is not yet denied"
        hint = f"Review the change, then accept it with '{wrapper.command('wrap')} --repin'."
        if self.is_personal_hand_edit:
            hint = "Undo your change, or keep it with 'skill-overlay edit --capture --why TEXT'."
        return warning("runx.overlay.digest.stale", message, wrapper.path, wrapper.line, hint)


@dataclass(frozen=True)
class CheckedWrapper:
    """The result of checking one `X.yaml`. It has no `borrowed` if the skill could not be read."""

    wrapper: Wrapper
    borrowed: BorrowedSkill | None = None
    drift: Drift | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    has_secret: bool = False
    """Whether the skill holds a secret that the user has not waived. `ignore` has no say here."""

    @property
    def state(self) -> PinState:
        if self.borrowed is None:
            return PinState.UNVERIFIED
        if self.wrapper.pin is None:
            return PinState.UNPINNED
        return PinState.STALE if self.drift else PinState.PINNED

    def covers(self, skills: Iterable[InstalledSkill]) -> bool:
        """Return whether the `X.yaml` wraps one of the skills, or one was installed from it."""
        file = self.borrowed.file if self.borrowed else None
        return any(s.file == file or installed_from(s.folder) == self.wrapper.name for s in skills)


def check_wrapper_files(
    files: Iterable[Path], places: Places, registry: Path | None = None
) -> list[CheckedWrapper]:
    """Check each of the files that wraps a skill, and drop the diagnostics that are ignored."""
    results = []
    for file in files:
        try:
            if wrapper := read_wrapper(file):
                results.append(examine(wrapper, places, registry))
        except SkillOverlayError as problem:
            results.append(CheckedWrapper(Wrapper(file), diagnostics=problem.diagnostics))
    return [replace(each, diagnostics=places.without_ignored(each.diagnostics)) for each in results]


def examine(wrapper: Wrapper, places: Places, registry: Path | None = None) -> CheckedWrapper:
    """Check the grant of an `X.yaml`, its pin, and its skill for secrets and invisible text."""
    found = [each for runner in wrapper.runners for each in check_runner(runner, wrapper.path)]
    if wrapper.pin is None:
        message = "this file has no checksum of the skill, so changes to it would go unnoticed"
        hint = f"To pin the skill, run '{wrapper.command('wrap')}'."
        found.append(warning("wrap.unpinned", message, wrapper.path, wrapper.line, hint))
    if "://" in wrapper.target:
        message = "this pin cannot be checked, because the skill is not on this computer"
        hint = "Copy the skill into your repository, and run 'wrap' on that copy."
        found.append(warning("wrap.unverified", message, wrapper.path, wrapper.line, hint))
        return CheckedWrapper(wrapper, diagnostics=tuple(found))
    try:
        borrowed = find_wrapped_skill(wrapper, places, registry)
        drift = find_drift(wrapper, borrowed)
        found += [drift.diagnostic(wrapper)] if drift else []
        secrets = unwaived_errors(secret_findings(borrowed), wrapper)
        found += (*secrets, *invisible_characters(borrowed))
    except SkillOverlayError as problem:
        return CheckedWrapper(wrapper, diagnostics=(*problem.diagnostics, *found))
    return CheckedWrapper(wrapper, borrowed, drift, tuple(found), has_secret=bool(secrets))


def find_drift(wrapper: Wrapper, borrowed: BorrowedSkill) -> Drift | None:
    """Return how the skill differs from its pin, or `None` if it matches or has no pin."""
    pinned, now = wrapper.pin, borrowed.pin
    if pinned is None:
        return None
    old = {SKILL_FILE: pinned.digest, **(pinned.files or {})}
    new = {SKILL_FILE: now.digest, **(now.files or {} if pinned.files is not None else {})}
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    by_hand = _files_edited_by_hand(borrowed)
    # A personal skill's pin is upstream's text, so its digests do not show a change by hand.
    unseen = by_hand if borrowed.plan and not borrowed.plan.skill.workspace else []
    changes = {
        name: _explain_change(name, old.get(name), pinned, borrowed, name in by_hand)
        for name in (*changed, *unseen)
    }
    if not changes:
        return None
    found = find_needs(borrowed.texts)
    forbidden = find_denials(wrapper.prohibitions, found)
    if SKILL_FILE in changes and changes[SKILL_FILE].pinned_text is None:
        needs = [need for need in found.needs if need.scope not in forbidden.scopes]
    else:
        # The user has seen what the skill needed at the pin, even if that moved to another line.
        texts = borrowed.texts | {name: each.pinned_text or "" for name, each in changes.items()}
        seen = {(n.scope, n.tool, n.reason) for n in find_needs(texts).needs}
        needs = [n for n in found.needs if (n.scope, n.tool, n.reason) not in seen]
    needs = [need for need in needs if not is_denied(need.command, wrapper.denied)]
    commands = forbidden.commands if meets(wrapper.runner.scopes, SHELL) else ()
    return Drift(
        tuple(changes),
        tuple(dict.fromkeys(each.cause for each in changes.values())),
        "".join(each.diff for each in changes.values()),
        ungranted_needs(needs, *wrapper.runners),
        tuple(sorted(each for each in commands if not is_denied(each, wrapper.denied))),
        bool(unseen),
    )


class _FileChange(NamedTuple):
    """Who changed a pinned file, its text at the pin if that is known, and the diff."""

    cause: str
    pinned_text: str | None
    diff: str = ""


def _files_edited_by_hand(borrowed: BorrowedSkill) -> list[str]:
    """Return the names of the skill's files that were edited by hand with no reason given."""
    if (plan := borrowed.plan) is None:
        return []
    edits = plan.adopted if plan.skill.workspace else [each.edit for each in plan.edits]
    waiting = [each.live.name for each in plan.files if each.live.is_hand_edited]
    return [*waiting, *(each.file for each in edits if each.why == BY_HAND)]


def _explain_change(
    name: str, digest: str | None, pinned: Pin, borrowed: BorrowedSkill, is_by_hand: bool
) -> _FileChange:
    """Return who changed a file and how. `digest` is the file's pinned digest, if it has one."""
    files = borrowed.plan.files if borrowed.plan else ()
    live = next((file.live for file in files if file.live.name == name), None)
    new = borrowed.data if name == SKILL_FILE else borrowed.bundled.get(name, b"")
    # Of another file, upstream's digest at the pin is known only if the file had no edits then.
    upstream_digest = pinned.upstream if name == SKILL_FILE else None
    lf = new.replace(b"\r\n", b"\n")
    if is_by_hand:
        cause, new = "an edit by hand", live.data if live else new
    elif lf and digest in (pin_digest(lf), pin_digest(lf.replace(b"\n", b"\r\n"))):
        cause = "a conversion of line ends"
    elif live and pin_digest(live.made_from or live.upstream) == (upstream_digest or digest):
        cause = "your own layers"
    else:
        cause = "upstream"

    old, label = _find_old_content(name, digest, borrowed) if digest else b"", "pinned"
    if old is None and upstream_digest:
        # The store has what upstream wrote, but not that text with the layers of the time.
        old, label = _find_old_content(name, upstream_digest, borrowed), "pinned-upstream"
        if live and live.made_from not in (None, old):
            new = live.made_from or b""
    if old is None:
        return _FileChange(cause, None)
    # Redact first: a hunk may show the middle of a key, and not the line that marks it as a key.
    before, after = (redact(to_lf(searchable(data))) for data in (old, new))
    if "\0" in before + after:
        return _FileChange(cause, searchable(old))
    diff = unified_diff(before, after, f"{label}/{name}", f"now/{name}")
    return _FileChange(cause, searchable(old), redact_logins(diff))


def _find_old_content(name: str, digest: str, borrowed: BorrowedSkill) -> bytes | None:
    """Search the store and git for the file's content with this digest: `wrap` copies nothing."""
    if borrowed.plan and (record := borrowed.plan.record):
        for entry in record.ledger.of(Event.UPSTREAM, name):
            if (data := record.content_of(entry)) and pin_digest(data) == digest:
                return data
    path = real_path(borrowed.path_of(name))
    log = ask_git(path.parent, "rev-list", f"-{_COMMITS_SEARCHED}", "HEAD", "--", path.name)
    for commit in (log or b"").decode().split():
        data = ask_git(path.parent, "cat-file", "blob", f"{commit}:./{path.name}") or b""
        if pin_digest(data) == digest:
            return data
    return None
