"""What no grant can make safe, unless the user has read it and accepts it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.document.invisible import check_invisible
from hatch_skill_overlay.document.secrets import find_secrets
from hatch_skill_overlay.document.text import digest, to_lf
from hatch_skill_overlay.pins.borrowed import Borrowed
from hatch_skill_overlay.pins.needs import NeedsFound
from hatch_skill_overlay.pins.wrapper import Wrapper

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
