"""What a user who has read the skill overrules: a need that we missed, or a harmless finding."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hatch_skill_overlay.diagnostics import Diagnostic, did_you_mean, error, warning
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.document.secrets import hide_logins, redact, without_secrets_of
from hatch_skill_overlay.pins.borrowed import Borrowed
from hatch_skill_overlay.pins.hazards import FINDING_ID, Finding
from hatch_skill_overlay.pins.needs import SCOPES, Evidence, Need
from hatch_skill_overlay.pins.scopes import meets
from hatch_skill_overlay.pins.wrapper import Wrapper, printable

_TOOL_OF_SCOPE = {
    **{scope: scope for scope in ("fs.read", "fs.write", "shell.exec")},
    **dict.fromkeys(("git.read", "git.write"), "shell.exec"),
    "web.read": "web.fetch",
}


@dataclass(frozen=True)
class Review:
    """The scopes of `--grant` and the findings of `--accept`, each with its reason."""

    granted: Mapping[str, str] = field(default_factory=dict)
    accepted: Mapping[str, str] = field(default_factory=dict)

    def faults(self, findings: Sequence[Finding], borrowed: Borrowed) -> Iterator[Diagnostic]:
        for scope in (each for each in self.granted if each not in SCOPES):
            hint = f"{did_you_mean(scope, SCOPES)}--grant takes: {', '.join(SCOPES)}."
            yield error("wrap.input", f"there is no scope {redact(scope)!r}", hint=hint)
        known = list(dict(findings))
        for typed in (each for each in self.accepted if each not in known):
            # Anything but an id may be the secret itself.
            what = typed if FINDING_ID.fullmatch(typed) else "with the id that --accept names"
            hint = f"It has: {', '.join(known)}." if known else "It has none, so leave that out."
            yield error("wrap.input", f"the skill has no finding {what}", borrowed.file, hint=hint)

    def recorded(self, old: Wrapper, findings: Sequence[Finding], borrowed: Borrowed) -> Wrapper:
        """The wrapper with this review, and with what still holds of the earlier ones."""
        granted = {s: why for s, why in old.granted.items() if meets(old.runner.scopes, s)}
        granted |= {s: storable(why, borrowed) for s, why in self.granted.items() if s in SCOPES}
        new = {finding: storable(why, borrowed) for finding, why in self.accepted.items()}
        accepted = {f: why for f, why in {**old.accepted, **new}.items() if f in dict(findings)}
        return replace(old, granted=granted, accepted=accepted)


def granted_needs(wrapper: Wrapper) -> list[Need]:
    return [
        Need(scope, _TOOL_OF_SCOPE.get(scope), Evidence(WRAPPER_FILE, 0, "you granted it", why))
        for scope, why in wrapper.granted.items()
    ]


def lapsed(old: Wrapper, new: Wrapper) -> Iterator[Diagnostic]:
    for finding in (each for each in old.accepted if each not in new.accepted):
        message = f"your acceptance of {finding} has lapsed, since that text changed or went"
        hint = "If the skill is rejected again, read the new finding."
        yield warning("wrap.lapsed", message, old.path, old.line, hint)


def storable(why: str, borrowed: Borrowed) -> str:
    for text in borrowed.texts.values():
        why = without_secrets_of(text, why)
    return printable(hide_logins(redact(why)))
