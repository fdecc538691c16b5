"""What no grant can make safe."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.document.invisible import check_invisible
from hatch_skill_overlay.document.secrets import find_secrets
from hatch_skill_overlay.pins.borrowed import Borrowed
from hatch_skill_overlay.pins.needs import NeedsFound


def secrets_in(borrowed: Borrowed) -> Iterator[Diagnostic]:
    for name, text in borrowed.texts.items():
        for secret in find_secrets(text):
            message = f"this line holds what looks like a real secret ({secret.kind})"
            hint = "Have its owner revoke it and take it out of the skill."
            yield error("secret.found", message, borrowed.path_of(name), secret.line, hint)


def unbounded_in(borrowed: Borrowed, findings: NeedsFound) -> Iterator[Diagnostic]:
    for found in findings.unbounded:
        message = f"no grant can bound this: {found.reason}: {found.excerpt}"
        hint = "Fork the skill, and replace the step by one whose content is fixed."
        yield error("wrap.unbounded", message, borrowed.path_of(found.file), found.line, hint)


def invisible_in(borrowed: Borrowed) -> Iterator[Diagnostic]:
    for name, text in borrowed.texts.items():
        yield from (replace(each, path=borrowed.path_of(name)) for each in check_invisible(text))
