"""Hold an `X.yaml` against the skill that it wraps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.secrets import hide_logins, redact
from hatch_skill_overlay.document.text import searchable, to_lf, unified_diff
from hatch_skill_overlay.installed.evidence import LiveFile
from hatch_skill_overlay.installed.installers import installed_from
from hatch_skill_overlay.installed.ledger import BY_HAND, Event
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.pins.borrowed import Borrowed, wrapped_by
from hatch_skill_overlay.pins.denials import denials, is_denied
from hatch_skill_overlay.pins.grant import check_runner, ungranted
from hatch_skill_overlay.pins.hazards import invisible_in, not_accepted, secrets_in
from hatch_skill_overlay.pins.needs.find import find_needs
from hatch_skill_overlay.pins.needs.model import Need, NeedsFound
from hatch_skill_overlay.pins.scopes import SHELL, meets
from hatch_skill_overlay.pins.wrapper import Pin, Wrapper, pin_of, read_wrapper


class PinState(StrEnum):
    PINNED = "pinned"
    STALE = "stale"
    UNPINNED = "unpinned"
    UNVERIFIED = "unverified"
    """The skill, or the `X.yaml` itself, could not be read."""


@dataclass(frozen=True)
class Governed:
    """A wrapper, and how its skill stands against it."""

    wrapper: Wrapper
    borrowed: Borrowed | None = None
    drift: Drift | None = None
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def state(self) -> PinState:
        if self.borrowed is None:
            return PinState.UNVERIFIED
        if self.wrapper.pin is None:
            return PinState.UNPINNED
        return PinState.STALE if self.drift else PinState.PINNED

    def covers(self, skills: Iterable[InstalledSkill]) -> bool:
        """Whether it wraps one of these, or one was installed from it."""
        file = self.borrowed.file if self.borrowed else None
        return any(s.file == file or installed_from(s.folder) == self.wrapper.name for s in skills)


def examine_files(
    files: Iterable[Path], places: Places, registry: Path | None = None
) -> list[Governed]:
    """Each wrapper among the files, checked against its skill.

    Manifests that wrap nothing are left out, and so are diagnostics that the settings ignore.
    """
    results = []
    for file in files:
        try:
            if wrapper := read_wrapper(file):
                results.append(examine(wrapper, places, registry))
        except SkillOverlayError as problem:
            results.append(Governed(Wrapper(file), diagnostics=problem.diagnostics))
    kept = places.without_ignored
    return [replace(each, diagnostics=kept(each.diagnostics)) for each in results]


def examine(wrapper: Wrapper, places: Places, registry: Path | None = None) -> Governed:
    found = [each for runner in wrapper.runners for each in check_runner(runner, wrapper.path)]
    place = (wrapper.path, wrapper.line)
    if wrapper.pin is None:
        hint = f"Pin it with '{wrapper.command('wrap')}'."
        found.append(warning("wrap.unpinned", "no pin holds the skill's content", *place, hint))
    if "://" in wrapper.target:
        message = "the skill lies at a URL, and we fetch nothing, so its pin is not checked"
        found.append(warning("wrap.unverified", message, *place, "Wrap a vendored copy."))
        return Governed(wrapper, diagnostics=tuple(found))
    try:
        borrowed = wrapped_by(wrapper, places, registry)
        drift = find_drift(wrapper, borrowed)
        found += [drift.diagnostic(wrapper)] if drift else []
        found += not_accepted(secrets_in(borrowed), wrapper)
        found += invisible_in(borrowed)
    except SkillOverlayError as problem:
        return Governed(wrapper, diagnostics=(*problem.diagnostics, *found))
    return Governed(wrapper, borrowed, drift, tuple(found))


# PART: How a borrowed skill differs from its pin, and who did that.

_COMMITS_SEARCHED = 20
_UPSTREAM = "pinned-upstream"


@dataclass(frozen=True)
class Drift:
    files: tuple[str, ...]
    """Those that changed, came or went."""
    causes: tuple[str, ...]
    diff: str
    """Empty if neither the store nor git has the pinned content."""
    ungranted: Mapping[str, Need]
    """The scopes and tools that the skill has come to need, and does not have."""
    undenied: tuple[str, ...] = ()
    """Its commands that a prohibition covers, and that only a new pin will deny."""
    outlasts_repin: bool = False
    """Whether a personal skill was changed by hand. No pin takes such a change in."""

    def diagnostic(self, wrapper: Wrapper) -> Diagnostic:
        message = (
            f"{wrapper.name} no longer matches its pin: "
            f"{' and '.join(self.causes)} changed {', '.join(self.files)}"
        )
        needs = [f"{w} ({n.evidence.file}:{n.evidence.line})" for w, n in self.ungranted.items()]
        if needs:
            message += f"; it needs {', '.join(needs)}, which the pin did not grant"
        if self.undenied:
            message += (
                f"; it runs {', '.join(self.undenied)}, which you forbade and is not yet denied"
            )
        hint = f"Review the change, then move the pin with '{wrapper.command('wrap')} --repin'."
        if self.outlasts_repin:
            hint = (
                "Review the change by hand, then keep it with 'edit --capture --why', or undo it."
            )
        return warning("runx.overlay.digest.stale", message, wrapper.path, wrapper.line, hint)


def find_drift(wrapper: Wrapper, borrowed: Borrowed) -> Drift | None:
    pinned, now = wrapper.pin, borrowed.pin
    if pinned is None:
        return None
    old = {SKILL_FILE: pinned.digest, **(pinned.files or {})}
    new = {SKILL_FILE: now.digest, **(now.files or {} if pinned.files is not None else {})}
    files = tuple(name for name in old | new if old.get(name) != new.get(name))
    # A personal skill's pin is upstream's text, so its digests do not show a change by hand.
    plan = borrowed.plan if borrowed.plan and not borrowed.plan.skill.workspace else None
    by_hand = _changed_by_hand(borrowed) if plan else []
    if not (files := tuple(dict.fromkeys([*files, *by_hand]))):
        return None
    found = find_needs(borrowed.texts)
    forbidden = denials(wrapper.prohibitions, found)
    earlier = {name: _pinned_content(name, old.get(name), pinned, borrowed) for name in files}
    if (known := _needs_at_the_pin(earlier, borrowed)) is not None:
        seen = set(map(_kind_of, known.needs))
        needs = [need for need in found.needs if _kind_of(need) not in seen]
    else:
        needs = [need for need in found.needs if need.scope not in forbidden.scopes]
    commands = forbidden.commands if meets(wrapper.runner.scopes, SHELL) else ()
    return Drift(
        files,
        tuple(dict.fromkeys(_cause(name, old.get(name), pinned, borrowed) for name in files)),
        "".join(_diff(name, *earlier[name], borrowed) for name in files),
        ungranted([n for n in needs if not is_denied(n.command, wrapper.denied)], *wrapper.runners),
        tuple(sorted(each for each in commands if not is_denied(each, wrapper.denied))),
        bool(by_hand),
    )


def _kind_of(need: Need) -> tuple[str, str | None, str]:
    """What stays the same when a need only moves to another line."""
    return need.scope, need.tool, need.evidence.reason


def _needs_at_the_pin(
    earlier: Mapping[str, tuple[bytes | None, str]], borrowed: Borrowed
) -> NeedsFound | None:
    """What the skill needed then, which the user has seen. `None` if its `SKILL.md` is lost."""
    if SKILL_FILE in earlier and earlier[SKILL_FILE][0] is None:
        return None
    texts = {name: searchable(data) for name, (data, _) in earlier.items()}
    return find_needs(borrowed.texts | texts)


def _changed_by_hand(borrowed: Borrowed) -> list[str]:
    """The files with a change that nobody has given a reason for, and no pin has taken in."""
    if (plan := borrowed.plan) is None:
        return []
    edits = plan.adopted if plan.skill.workspace else [each.edit for each in plan.edits]
    waiting = [each.live.name for each in plan.files if each.live.is_hand_edited]
    return [*waiting, *(each.file for each in edits if each.why == BY_HAND)]


def _live(name: str, borrowed: Borrowed) -> LiveFile | None:
    files = borrowed.plan.files if borrowed.plan else ()
    return next((file.live for file in files if file.live.name == name), None)


def _content(name: str, borrowed: Borrowed) -> bytes:
    return borrowed.data if name == SKILL_FILE else borrowed.bundled.get(name, b"")


def _cause(name: str, digest: str | None, pinned: Pin, borrowed: Borrowed) -> str:
    live = _live(name, borrowed)
    if name in _changed_by_hand(borrowed):
        return "an edit by hand"
    lf = _content(name, borrowed).replace(b"\r\n", b"\n")
    if lf and digest in (pin_of(lf), pin_of(lf.replace(b"\n", b"\r\n"))):
        return "a conversion of line ends"
    # What upstream was at the pin. Of another file we know that only if it had no edits then.
    before = (pinned.upstream or digest) if name == SKILL_FILE else digest
    if live and pin_of(live.made_from or live.upstream) == before:
        return "your own layers"
    return "upstream"


def _pinned_content(
    name: str, digest: str | None, pinned: Pin, borrowed: Borrowed
) -> tuple[bytes | None, str]:
    """The file as it was pinned, if that can be found, with a label for it."""
    old = _content_with_digest(digest, name, borrowed) if digest else b""
    if old is None and name == SKILL_FILE and pinned.upstream:
        # The store has what upstream wrote, and not that with the layers of the time.
        return _content_with_digest(pinned.upstream, name, borrowed), _UPSTREAM
    return old, "pinned"


def _diff(name: str, old: bytes | None, label: str, borrowed: Borrowed) -> str:
    new, live = _content(name, borrowed), _live(name, borrowed)
    if label == _UPSTREAM and live and live.made_from not in (None, old):
        new = live.made_from or b""
    elif live and name in _changed_by_hand(borrowed):
        new = live.data
    if old is None:
        return ""
    # Before the diff is cut: a hunk may show the middle of a key, and not what marks it as one.
    before, after = (redact(to_lf(searchable(data))) for data in (old, new))
    if "\0" in before + after:
        return ""
    return hide_logins(unified_diff(before, after, f"{label}/{name}", f"now/{name}"))


def _content_with_digest(digest: str, name: str, borrowed: Borrowed) -> bytes | None:
    return next(
        (data for data in _earlier_contents(name, borrowed) if pin_of(data) == digest), None
    )


def _earlier_contents(name: str, borrowed: Borrowed) -> Iterator[bytes]:
    """The file's earlier contents, from the store and from git: `wrap` itself copies nothing."""
    if borrowed.plan and (record := borrowed.plan.record):
        snapshots = (record.content_of(entry) for entry in record.ledger.of(Event.UPSTREAM, name))
        yield from filter(None, snapshots)
    path = real_path(borrowed.path_of(name))
    log = ask_git(path.parent, "rev-list", f"-{_COMMITS_SEARCHED}", "HEAD", "--", path.name)
    for commit in (log or b"").decode().split():
        yield ask_git(path.parent, "cat-file", "blob", f"{commit}:./{path.name}") or b""
