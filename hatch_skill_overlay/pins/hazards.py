"""What no grant can make safe, unless the user has read it and accepts it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hatch_skill_overlay.diagnostics import Diagnostic, did_you_mean, error, warning
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.document.secrets import (
    find_secrets,
    hide_logins,
    redact,
    without_secrets_of,
)
from hatch_skill_overlay.document.text import digest, to_lf
from hatch_skill_overlay.document.validate import check_invisible
from hatch_skill_overlay.pins.borrowed import Borrowed
from hatch_skill_overlay.pins.needs.model import SCOPES, Evidence, Need, NeedsFound
from hatch_skill_overlay.pins.scopes import meets
from hatch_skill_overlay.pins.wrapper import Wrapper, printable

Finding = tuple[str, Diagnostic]
"""An id that holds for as long as the bytes do, and the error that rejects the skill."""

FINDING_ID = re.compile(r"(?:secret|unbounded)-[0-9a-f]{16}")
_GAP = re.compile(r"\s*(?:$|```|~~~)")
_URL = re.compile(r"\w://\S+")


def secrets_in(borrowed: Borrowed) -> Iterator[Finding]:
    for name, text in borrowed.texts.items():
        for secret in find_secrets(text):
            lines = to_lf(text).split("\n")[secret.line - 1 : secret.line + secret.more_lines]
            message = f"this line holds what looks like a real secret ({secret.kind})"
            hint = "Have its owner revoke it and take it out of the skill."
            found = error("secret.found", message, borrowed.path_of(name), secret.line, hint)
            yield _finding("secret", [name, *lines], found)


def unbounded_in(borrowed: Borrowed, findings: NeedsFound) -> Iterator[Finding]:
    for each in findings.unbounded:
        text = to_lf(borrowed.texts[each.file])
        # What the step runs may be fetched, or named, anywhere above it.
        reviewed = [each.file, *_paragraph(text.split("\n"), each.line - 1), *_URL.findall(text)]
        message = f"no grant can bound this: {each.reason}: {each.excerpt}"
        hint = "Fork the skill, and replace the step by one whose content is fixed."
        found = error("wrap.unbounded", message, borrowed.path_of(each.file), each.line, hint)
        yield _finding("unbounded", reviewed, found)


def not_accepted(findings: Iterable[Finding], wrapper: Wrapper) -> list[Diagnostic]:
    return [found for finding_id, found in findings if finding_id not in wrapper.accepted]


def invisible_in(borrowed: Borrowed) -> Iterator[Diagnostic]:
    for name, text in borrowed.texts.items():
        yield from (replace(each, path=borrowed.path_of(name)) for each in check_invisible(text))


def _finding(kind: str, reviewed: Sequence[str], found: Diagnostic) -> Finding:
    finding_id = f"{kind}-{digest(ascii(reviewed).encode())[:16]}"
    way_past = (
        f"If you have read it and it is harmless, wrap with: --accept {finding_id} --why TEXT"
    )
    return finding_id, replace(found, hint=f"{found.hint} {way_past}")


def _paragraph(lines: Sequence[str], index: int) -> Sequence[str]:
    gaps = [number for number, line in enumerate(lines) if _GAP.match(line) and number != index]
    start = max((number + 1 for number in gaps if number < index), default=0)
    return lines[start : min((number for number in gaps if number > index), default=len(lines))]


# PART: What a user who has read the skill overrules: a need that we missed, or a harmless finding.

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
