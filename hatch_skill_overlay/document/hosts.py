"""Fit a skill to one host: replace words, drop frontmatter keys, and write Codex's policy file."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.frontmatter import body_start, key_line_ranges, parse_frontmatter
from hatch_skill_overlay.document.text import decode, encoded_like, line_end, split_lines, value_at

_KEY = re.compile(r"""["']?([^\s#"'-][^"':\n]*?)["']?[ \t]*:""")
_NEVER_REPLACED = (
    rf"{comments.PREFIX}:begin(?s:.*?){comments.PREFIX}:end[^\n]*",
    rf"{comments.PREFIX}[^\n]*",
    comments.PLACEHOLDER.pattern,
)
"""Patterns for overlays that were built in, for our comments and for the placeholder."""

MANUAL_KEY = "disable-model-invocation"
POLICY_FILE = "agents/openai.yaml"
"""Codex ignores the `MANUAL_KEY`, and reads a policy from this file instead."""

_POLICY_KEYS = ("policy", "allow_implicit_invocation")
_CLAUDE_VARIABLE = re.compile(
    r"\$\{?(ARGUMENTS|CLAUDE_(?:SKILL_DIR|PROJECT_DIR|SESSION_ID|EFFORT|PLUGIN_(?:ROOT|DATA)))"
    r"\b(?!:?-)"
)
"""A variable that Claude Code fills in, unless the text gives a default for the shell."""


@dataclass(frozen=True)
class HostSettings:
    """The settings of one host: how its copy of a skill differs from the source."""

    variables: Mapping[str, object] = field(default_factory=dict)
    drop_keys: tuple[str, ...] = ()
    keep_keys: tuple[str, ...] | None = None
    replace: Mapping[str, str] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()

    @property
    def has_keys(self) -> bool:
        """Whether the settings drop any frontmatter keys."""
        return bool(self.drop_keys) or self.keep_keys is not None

    def drops(self, key: str) -> bool:
        return key in self.drop_keys or (self.keep_keys is not None and key not in self.keep_keys)


class HostChange(NamedTuple):
    """One change that was made to a file for a host, described in `words`."""

    file: str
    """The changed file's path, relative to the skill's folder."""
    words: str


class Fitted(NamedTuple):
    """A text as adapted to one host, with a description of each change."""

    text: str
    numbers: Sequence[int]
    """The number that each line had in the original text."""
    changes: Sequence[str]


def fit_text(
    text: str, fit: HostSettings, is_skill: bool, spared: Collection[str] = ()
) -> Fitted | None:
    """Fit the text to a host, or return `None` if nothing changes. Texts in `spared` are kept."""
    has_keys = is_skill and fit.has_keys
    if not (has_keys or any(old in text for old in fit.replace) or "\n" in "".join(fit.replace)):
        return None
    lines = split_lines(text)
    dropped = dict(_dropped_entries(lines, fit)) if has_keys else {}
    gone = {index for indexes in dropped.values() for index in indexes}
    numbers = [index + 1 for index in range(len(lines)) if index not in gone]
    result = _replace_texts("".join(lines[n - 1] for n in numbers), numbers, fit.replace, spared)
    changes = [*(f"drops the key '{key}'" for key in dropped), *result.changes]
    return result._replace(changes=changes) if changes else None


def can_drop_keys_safely(text: str, fit: HostSettings) -> bool:
    """Return whether deleting the lines of the dropped keys removes those keys and nothing else."""
    if not fit.has_keys:
        return True
    without = fit_text(text, replace(fit, replace={}), is_skill=True)
    before, after = (
        {k: str(v).strip() for k, v in parse_frontmatter(split_lines(each)).values.items()}
        for each in (text, without.text if without else text)
    )
    return after == {key: value for key, value in before.items() if not fit.drops(key)}


def unfilled_variables(text: str, host: str) -> Iterator[tuple[int, str]]:
    """Yield the line and name of each of Claude Code's variables that the host leaves as text.

    Claude Code itself fills in a plugin's variables only for a skill that it loads from a plugin.
    """
    if "CLAUDE_" in text or "ARGUMENTS" in text:
        for number, line in enumerate(split_lines(text), 1):
            names = _CLAUDE_VARIABLE.findall(line)
            yield from ((number, f"${n}") for n in names if host != "claude" or "PLUGIN" in n)


def is_manual(values: Mapping[str, object]) -> bool:
    """Return whether the frontmatter forbids the model to invoke the skill by itself."""
    return str(values.get(MANUAL_KEY)).lower() == "true"


def with_codex_policy(old: bytes | None, path: Path) -> tuple[bytes, list[Diagnostic]]:
    """Return the policy file, changed only so that Codex does not invoke the skill by itself."""
    from hatch_skill_overlay.document.yaml_editor import with_value
    from hatch_skill_overlay.document.yaml_loader import YAML_ERRORS, load

    old = old or b""
    try:
        text = decode(old, path)
        values = load(text)
        if values is None:
            start = f"{text.rstrip()}\n" if text.strip() else ""
            return f"{start}{_POLICY_KEYS[0]}:\n  {_POLICY_KEYS[1]}: false\n".encode(), []
        new = encoded_like(old, with_value(text, path, _POLICY_KEYS, False))
    except (SkillOverlayError, *YAML_ERRORS):
        message = "Codex may start this skill unasked, as the tool cannot update this file"
        hint = f"Fix the file's YAML, or set {'.'.join(_POLICY_KEYS)} to false yourself."
        return old, [warning("host.policy", message, path, hint=hint)]
    if value_at(values, *_POLICY_KEYS) is True:
        message = f"this file contradicts '{MANUAL_KEY}' in SKILL.md, so SKILL.md wins"
        return new, [warning("host.policy", message, path, hint="Remove one of the two settings.")]
    return new, []


def _dropped_entries(lines: Sequence[str], fit: HostSettings) -> Iterator[tuple[str, list[int]]]:
    """Yield each frontmatter key that the host drops, with the indexes of its lines."""
    block = lines[1 : max(body_start(lines) - 1, 1)]
    keys = dict.fromkeys(match[1] for line in block if (match := _KEY.match(line)))
    for key in filter(fit.drops, keys):
        yield key, [index + 1 for entry in key_line_ranges(block, key) for index in entry]


def _replace_texts(
    text: str, numbers: Sequence[int], pairs: Mapping[str, str], spared: Collection[str]
) -> Fitted:
    """Replace texts in one pass from left to right. If two start at one place, the longer wins."""
    if not pairs:
        return Fitted(text, numbers, [])
    end = line_end(text)
    pairs = {old.replace("\n", end): new.replace("\n", end) for old, new in pairs.items()}
    at_risk = [each for each in spared if any(old in each for old in pairs)]
    skipped = "|".join([*_NEVER_REPLACED, *map(re.escape, sorted(at_risk, key=len, reverse=True))])
    olds = "|".join(map(re.escape, sorted(pairs, key=len, reverse=True)))
    origins, places = list(numbers), dict[str, list[int]]()
    position = index = 0

    def substitute(match: re.Match[str]) -> str:
        nonlocal position, index
        if (old := match[1]) is None:
            return match[0]
        index += text.count("\n", position, match.start())
        position, new = match.end(), pairs[old]
        number = origins[min(index, len(origins) - 1)]
        origins[index + 1 : index + 1 + old.count("\n")] = [number] * new.count("\n")
        places.setdefault(old, []).append(index + 1)
        index += new.count("\n")
        return new

    result = re.sub(f"{skipped}|({olds})", substitute, text)
    changes = []
    for old, lines in places.items():
        where = "in line" if len(lines) == 1 else f"{len(lines)} times, from line"
        changes.append(f"replaces {old!r} by {pairs[old]!r} {where} {lines[0]}")
    return Fitted(result, origins, changes)
