"""What no grant can make safe: secrets, code that no pin covers, and invisible characters."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.document.secrets import (
    find_secrets,
    redact,
    redact_logins,
    redact_secrets_from,
)
from hatch_skill_overlay.document.text import digest, printable, to_lf
from hatch_skill_overlay.document.validate import check_invisible
from hatch_skill_overlay.pins.borrowed import BorrowedSkill
from hatch_skill_overlay.pins.scopes import NeedsFound
from hatch_skill_overlay.pins.wrapper import Wrapper

Finding = tuple[str, Diagnostic]
"""The id by which `--accept` waives a hazard, and the error that rejects the skill until then."""

FINDING_ID = re.compile(r"(?:secret|unbounded)-[0-9a-f]{16}")
_PARAGRAPH_BREAK = re.compile(r"\s*(?:$|```|~~~)")


def secret_findings(borrowed: BorrowedSkill) -> Iterator[Finding]:
    """Yield a finding for each likely secret in the skill's files."""
    for name, text in borrowed.texts.items():
        for secret in find_secrets(text):
            lines = to_lf(text).split("\n")[secret.line - 1 : secret.line + secret.more_lines]
            message = f"this line seems to contain a real secret ({secret.kind})"
            hint = "Ask the secret's owner to revoke it, and remove it from the skill."
            found = error("secret.found", message, borrowed.path_of(name), secret.line, hint)
            yield _finding("secret", [name, *lines], found)


def unbounded_findings(borrowed: BorrowedSkill, needs: NeedsFound) -> Iterator[Finding]:
    """Yield a finding for each step of the skill that runs code which no pin covers."""
    for each in needs.unbounded:
        text = to_lf(borrowed.texts[each.file])
        # What the step runs may be fetched anywhere in the file, so every URL is part of the id.
        urls = re.findall(r"\w://\S+", text)
        reviewed = [each.file, *_paragraph_around(text.split("\n"), each.line - 1), *urls]
        message = f"this step cannot be made safe, because it {each.reason}: {each.excerpt}"
        hint = "Make your own copy of the skill, and change the step to run no unknown code."
        found = error("wrap.unbounded", message, borrowed.path_of(each.file), each.line, hint)
        yield _finding("unbounded", reviewed, found)


def unwaived_errors(findings: Iterable[Finding], wrapper: Wrapper) -> list[Diagnostic]:
    """Return the errors of the findings that the user has not waived with `--accept`."""
    return [found for finding_id, found in findings if finding_id not in wrapper.accepted]


def invisible_characters(borrowed: BorrowedSkill) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each use of invisible characters in the skill's files."""
    for name, text in borrowed.texts.items():
        yield from (replace(each, path=borrowed.path_of(name)) for each in check_invisible(text))


def without_secrets(typed: str, borrowed: BorrowedSkill) -> str:
    """Return the user's words without any secret, such as one copied from the skill."""
    for text in borrowed.texts.values():
        typed = redact_secrets_from(text, typed)
    return printable(redact_logins(redact(typed)))


def _finding(kind: str, reviewed: Sequence[str], found: Diagnostic) -> Finding:
    """Return an id made from the reviewed text, and the error with a hint on how to waive it."""
    finding_id = f"{kind}-{digest(ascii(reviewed).encode())[:16]}"
    waiver = f"If the line is harmless, run 'wrap' again with --accept {finding_id} --why TEXT"
    return finding_id, replace(found, hint=f"{found.hint} {waiver}")


def _paragraph_around(lines: Sequence[str], index: int) -> Sequence[str]:
    gaps = [number for number, line in enumerate(lines) if _PARAGRAPH_BREAK.match(line)]
    start = max((number + 1 for number in gaps if number < index), default=0)
    return lines[start : min((number for number in gaps if number > index), default=len(lines))]
