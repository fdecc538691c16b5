"""Codex ignores `disable-model-invocation`, and has a policy in a file of its own for it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.document.foreign_data import value_at
from hatch_skill_overlay.document.text import decode, encoded_like

MANUAL_KEY = "disable-model-invocation"
POLICY_FILE = "agents/openai.yaml"

_KEYS = ("policy", "allow_implicit_invocation")


def is_manual(values: Mapping[str, object]) -> bool:
    return str(values.get(MANUAL_KEY)).lower() == "true"


def with_policy(old: bytes | None, path: Path) -> tuple[bytes, list[Diagnostic]]:
    """The file that keeps Codex from invoking a skill by itself. All else in `old` stays."""
    from hatch_skill_overlay.document.yaml_editor import with_value
    from hatch_skill_overlay.document.yaml_loader import ERRORS, load

    old = old or b""
    try:
        if (values := load(text := decode(old, path))) is None:
            start = f"{text.rstrip()}\n" if text.strip() else ""
            return f"{start}{_KEYS[0]}:\n  {_KEYS[1]}: false\n".encode(), []
        new = encoded_like(old, with_value(text, path, _KEYS, False))
    except (SkillOverlayError, *ERRORS):
        message = (
            "the policy cannot be joined to this file, so Codex may invoke the skill by itself"
        )
        hint = f"Mend its YAML, or set {'.'.join(_KEYS)} to false in it."
        return old, [warning("host.policy", message, path, hint=hint)]
    if value_at(values, *_KEYS) is True:
        message = f"this lets Codex invoke the skill, but '{MANUAL_KEY}' forbids it, and wins"
        return new, [warning("host.policy", message, path, hint="Take one of the two out.")]
    return new, []
