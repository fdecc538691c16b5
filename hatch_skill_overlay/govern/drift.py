"""How a borrowed skill differs from its pin, and who did that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.files import real_path
from hatch_skill_overlay.git import ask_git
from hatch_skill_overlay.govern.borrowed import Borrowed
from hatch_skill_overlay.govern.needs import Need, find_needs
from hatch_skill_overlay.govern.scopes import meets
from hatch_skill_overlay.govern.wrapper import Pin, Wrapper, pin_of
from hatch_skill_overlay.installed.ledger import Event
from hatch_skill_overlay.render.sources import SKILL_FILE
from hatch_skill_overlay.skill.secrets import redact
from hatch_skill_overlay.text import unified_diff

_COMMITS_SEARCHED = 20


@dataclass(frozen=True)
class Drift:
    files: tuple[str, ...]
    """Those that changed, came or went."""
    causes: tuple[str, ...]
    diff: str
    """Empty if neither the store nor git has the pinned content."""
    ungranted: tuple[Need, ...]
    """The first evidence of each scope that the skill needs now, and does not have."""

    def diagnostic(self, wrapper: Wrapper) -> Diagnostic:
        message = (
            f"{wrapper.skill or 'the skill'} no longer matches its pin: "
            f"{' and '.join(self.causes)} changed {', '.join(self.files)}"
        )
        needs = [f"{n.scope} ({n.evidence.file}:{n.evidence.line})" for n in self.ungranted]
        if needs:
            message += f"; it now needs {', '.join(needs)}, which the pin did not grant"
        hint = "Review the change, then move the pin with 'skill-overlay wrap X.yaml --repin'."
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
    scopes = [scope for runner in wrapper.runners for scope in runner.scopes]
    needs = [need for need in find_needs(borrowed.texts).needs if not meets(scopes, need.scope)]
    return Drift(
        files,
        tuple(dict.fromkeys(_cause(name, old.get(name), pinned, borrowed) for name in files)),
        redact("".join(_diff(name, old.get(name), pinned, borrowed) for name in files)),
        tuple({need.scope: need for need in reversed(needs)}.values())[::-1],
    )


def _cause(name: str, digest: str | None, pinned: Pin, borrowed: Borrowed) -> str:
    files = borrowed.plan.files if borrowed.plan else ()
    live = next((file.live for file in files if file.live.name == name), None)
    if live and live.is_hand_edited:
        return "an edit by hand"
    # What upstream was at the pin. For another file we know only a content without edits.
    before = (pinned.upstream or digest) if name == SKILL_FILE else digest
    if live and pin_of(live.made_from or live.upstream) == before:
        return "your own layers"
    return "upstream"


def _diff(name: str, digest: str | None, pinned: Pin, borrowed: Borrowed) -> str:
    wanted = (digest, pinned.upstream if name == SKILL_FILE else None)
    old = (
        next((d for d in _earlier(name, borrowed) if pin_of(d) in wanted), None) if digest else b""
    )
    new = borrowed.data if name == SKILL_FILE else borrowed.bundled.get(name, b"")
    if old is None or b"\0" in old + new:
        return ""
    texts = (data.decode(errors="replace") for data in (old, new))
    return unified_diff(next(texts), next(texts), f"pinned/{name}", f"now/{name}")


def _earlier(name: str, borrowed: Borrowed) -> Iterator[bytes]:
    """`wrap` copies nothing, so the pinned content is known only from the store or from git."""
    if borrowed.plan and (record := borrowed.plan.record):
        snapshots = (record.content_of(entry) for entry in record.ledger.of(Event.UPSTREAM, name))
        yield from filter(None, snapshots)
    path = real_path(borrowed.path_of(name))
    log = ask_git(path.parent, "rev-list", f"-{_COMMITS_SEARCHED}", "HEAD", "--", path.name)
    for commit in (log or b"").decode().split():
        yield ask_git(path.parent, "cat-file", "blob", f"{commit}:./{path.name}") or b""
