"""How a borrowed skill differs from its pin, and who did that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.secrets import hide_logins, redact
from hatch_skill_overlay.document.text import decode, to_lf, unified_diff
from hatch_skill_overlay.pins.borrowed import Borrowed
from hatch_skill_overlay.pins.grant import ungranted
from hatch_skill_overlay.pins.needs import Need, find_needs
from hatch_skill_overlay.pins.wrapper import Pin, Wrapper, pin_of
from hatch_skill_overlay.records.ledger import Event
from hatch_skill_overlay.sources.installed.live_file import LiveFile

_COMMITS_SEARCHED = 20


@dataclass(frozen=True)
class Drift:
    files: tuple[str, ...]
    """Those that changed, came or went."""
    causes: tuple[str, ...]
    diff: str
    """Empty if neither the store nor git has the pinned content."""
    ungranted: Mapping[str, Need]
    """The scopes and tools that the skill needs now, and does not have."""

    def diagnostic(self, wrapper: Wrapper) -> Diagnostic:
        message = (
            f"{wrapper.name} no longer matches its pin: "
            f"{' and '.join(self.causes)} changed {', '.join(self.files)}"
        )
        needs = [f"{w} ({n.evidence.file}:{n.evidence.line})" for w, n in self.ungranted.items()]
        if needs:
            message += f"; it needs {', '.join(needs)}, which the pin did not grant"
        hint = f"Review the change, then move the pin with '{wrapper.command('wrap')} --repin'."
        return warning("runx.overlay.digest.stale", message, wrapper.path, wrapper.line, hint)


def find_drift(wrapper: Wrapper, borrowed: Borrowed) -> Drift | None:
    pinned, now = wrapper.pin, borrowed.pin
    if pinned is None:
        return None
    old = {SKILL_FILE: pinned.digest, **(pinned.files or {})}
    new = {SKILL_FILE: now.digest, **(now.files or {} if pinned.files is not None else {})}
    files = tuple(name for name in old | new if old.get(name) != new.get(name))
    if not files:
        return None
    return Drift(
        files,
        tuple(dict.fromkeys(_cause(name, old.get(name), pinned, borrowed) for name in files)),
        "".join(_diff(name, old.get(name), pinned, borrowed) for name in files),
        ungranted(find_needs(borrowed.texts).needs, *wrapper.runners),
    )


def _live(name: str, borrowed: Borrowed) -> LiveFile | None:
    files = borrowed.plan.files if borrowed.plan else ()
    return next((file.live for file in files if file.live.name == name), None)


def _content(name: str, borrowed: Borrowed) -> bytes:
    return borrowed.data if name == SKILL_FILE else borrowed.bundled.get(name, b"")


def _cause(name: str, digest: str | None, pinned: Pin, borrowed: Borrowed) -> str:
    lf = _content(name, borrowed).replace(b"\r\n", b"\n")
    if lf and digest in (pin_of(lf), pin_of(lf.replace(b"\n", b"\r\n"))):
        return "a conversion of line ends"
    live = _live(name, borrowed)
    if live and live.is_hand_edited:
        return "an edit by hand"
    # What upstream was at the pin. Of another file we know that only if it had no edits then.
    before = (pinned.upstream or digest) if name == SKILL_FILE else digest
    if live and pin_of(live.made_from or live.upstream) == before:
        return "your own layers"
    return "upstream"


def _diff(name: str, digest: str | None, pinned: Pin, borrowed: Borrowed) -> str:
    new, label = _content(name, borrowed), "pinned"
    old = _content_with_digest(digest, name, borrowed) if digest else b""
    if old is None and name == SKILL_FILE and pinned.upstream:
        # The store has what upstream wrote, and not that with the layers of the time.
        old, label = _content_with_digest(pinned.upstream, name, borrowed), "pinned-upstream"
        live = _live(name, borrowed)
        if live and live.made_from not in (None, old):
            new = live.made_from or b""
    if old is None:
        return ""
    # Before the diff is cut: a hunk may show the middle of a key, and not what marks it as one.
    before, after = (redact(to_lf(decode(data, errors="replace"))) for data in (old, new))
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
