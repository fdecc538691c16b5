"""Read an overlay's frontmatter: the keys that it changes, its variables and its skills."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    warning,
)
from hatch_skill_overlay.document.frontmatter import NO_BREAK_SPACE_HINT, entries_of
from hatch_skill_overlay.document.names import FOR_ALL, RESERVED_VARIABLES

if TYPE_CHECKING:
    from hatch_skill_overlay.document.yaml_editor import YamlValue

_KEYS = ("set", "add", "variables", "skills")
_KEY_LINE = rf"""["']?(?:{"|".join(_KEYS)})["']?\s*:\s*(?:[#\[{{].*|\S*)\s*"""


class KeyChange(NamedTuple):
    """One key below `set` or `add`."""

    is_addition: bool
    key: str
    value: object
    """To set `None` removes the key."""
    line: int
    entry: str
    """The key and its value as lines of a skill's frontmatter, spelt as the user did."""


class Header(NamedTuple):
    """What an overlay's frontmatter says."""

    keys: tuple[KeyChange, ...] = ()
    variables: Mapping[str, object] = MappingProxyType({})
    variables_line: int | None = None
    skills: tuple[str, ...] | None = None
    """Patterns of the names that an overlay for all skills is narrowed to."""


NO_HEADER = Header()


def opens_key(line: str) -> bool:
    """Tell whether the line starts one of an overlay's keys, in any spelling, and is no prose."""
    return bool(re.fullmatch(_KEY_LINE, line))


def at_margin(block: Sequence[str]) -> list[str]:
    """Return the lines without the indent of the first key, as far as they have it."""
    lines, margin = [], None
    for line in block:
        if line.strip() and not line.lstrip().startswith("#"):
            if margin is None:
                margin = line[: len(line) - len(line.lstrip())]
            margin = margin if line.startswith(margin) else ""
        lines.append(line.removeprefix(margin or "") if margin is not None else line.lstrip(" \t"))
    return lines


def read_header(block: Sequence[str], first: int, path: Path) -> tuple[Header, list[Diagnostic]]:
    """Read the lines between the two `---`. `first` is the number of the first of them."""
    known = {index for key in _KEYS for entry in entries_of(block, key) for index in entry}
    found = [
        _unknown_key_warning(line.partition(":")[0].strip(" \t\n"), path, first + index)
        for index, line in enumerate(block)
        if index not in known and line[0] not in " \t\n-#"
    ]
    if not known:
        return NO_HEADER, found
    # Only our keys are parsed, so that a fault in another one costs nothing.
    lines = (line if index in known else "\n" for index, line in enumerate(block))
    try:
        return _parse_header("\n" * (first - 1) + "".join(lines), path, found), found
    except SkillOverlayError as problem:
        return NO_HEADER, [*found, *problem.diagnostics]


def _unknown_key_warning(key: str, path: Path, line: int) -> Diagnostic:
    message = f"'{key}' is no key of an overlay, so it is left out"
    hint = did_you_mean(key, _KEYS) or "To change the skill's frontmatter, put it below 'set:'."
    hint = NO_BREAK_SPACE_HINT if "\xa0" in key else hint
    return warning("overlay.frontmatter", message, path, line, hint.strip())


def _parse_header(text: str, path: Path, found: list[Diagnostic]) -> Header:
    """Return the header and add its warnings to `found`, or raise its errors."""
    from hatch_skill_overlay.document.yaml_editor import parse_yaml
    from hatch_skill_overlay.document.yaml_loader import ERRORS, load, load_as_typed

    document = parse_yaml(text, path)
    tables = {key: document[key].table() for key in ("set", "add", "variables")}
    try:
        loaded: Any = load(text)
        typed: Any = load_as_typed(text)
    except ERRORS as problem:
        raise document.invalid(f"this cannot be read: {problem}", "Quote the value.") from None
    values = {key: list((loaded.get(key) or {}).items()) for key in tables}
    if any(not isinstance(name, str) for pairs in values.values() for name, _ in pairs):
        raise document.invalid("YAML does not read one of these keys as text", "Quote the key.")
    if any(name not in tables[key] for key, pairs in values.items() for name, _ in pairs):
        raise document.invalid("an overlay takes no keys by '<<'", "Write each of them out.")
    keys = tuple(
        _key_change(action == "add", key, value, typed[action].get(key), tables[action][key], text)
        for action in ("set", "add")
        for key, value in values[action]
    )
    if faults := list(_header_errors(keys, tables["variables"], path)):
        raise SkillOverlayError(*faults)
    for change in (each for each in keys if each.is_addition and isinstance(each.value, str)):
        rest = re.search(r"\s(#\S+)", change.entry)
        if rest and rest[1].strip("\"'") not in str(change.value):
            message = f"YAML takes ' #' for a comment, so the text ends before {rest[1]!r}"
            hint = "Put it in double quotes."
            found.append(warning("overlay.frontmatter", message, path, change.line, hint))
    for name, value in values["variables"]:
        if not isinstance(value, bool) and typed["variables"].get(name) != value:
            message = f"YAML reads the variable '{name}' as {value}, which is not how it is typed"
            line, hint = tables["variables"][name].line, "To keep a spelling, put it in quotes."
            found.append(warning("overlay.frontmatter", message, path, line, hint))
    skills = document["skills"]
    if skills and path.parent.name != FOR_ALL:
        message = f"'skills' counts only in the folder {FOR_ALL}, so it is left out"
        found.append(warning("overlay.frontmatter", message, path, skills.line, "Remove it."))
    patterns = skills.texts() if skills else None
    return Header(keys, dict(values["variables"]), document["variables"].line, patterns)


def _key_change(
    is_addition: bool, key: str, value: object, typed: object, at: YamlValue, text: str
) -> KeyChange:
    """Return the change, with the user's own lines for its entry wherever they can be copied."""
    from textwrap import dedent

    from hatch_skill_overlay.document.yaml_editor import inline_yaml
    from hatch_skill_overlay.document.yaml_loader import value_of

    lines = text.splitlines(keepends=True)[at.line - 1 :]
    margin = len(lines[0]) - len(lines[0].lstrip(" "))
    below = (n for n, line in enumerate(lines) if line.strip() and line[:margin].strip())
    block = dedent("".join(lines[: next(below, len(lines))])).splitlines(keepends=True)
    # `1.10` and dates stay as they were typed: as text, where they cannot be copied.
    written = next(("".join(block[e.start : e.stop]) for e in entries_of(block, key)), "")
    if not written and at.node:  # It stands in braces.
        written = f"{inline_yaml(key)}: {text[at.node.start_mark.index : at.node.end_mark.index]}\n"
    is_faithful = written and value_of(written) == value and "&" not in written.partition("\n")[0]
    entry = written if is_faithful else f"{inline_yaml(key)}: {inline_yaml(typed)}\n"
    return KeyChange(is_addition, key, typed if is_addition else value, at.line, entry)


def _header_errors(
    keys: Sequence[KeyChange], variables: Mapping[str, YamlValue], path: Path
) -> Iterator[Diagnostic]:
    for change in keys:
        if change.key == "name":
            hint = "Remove the line. For a skill of another name, use 'skill-overlay new --from'."
            yield error("overlay.key", "an overlay cannot change 'name'", path, change.line, hint)
        elif change.is_addition and (change.value is None or isinstance(change.value, dict)):
            message = f"'add' takes a text or a list for '{change.key}'"
            yield error("overlay.key", message, path, change.line, "Use 'set' for anything else.")
    for name in (name for name in RESERVED_VARIABLES if name in variables):
        message = f"every template has the variable '{name}' already"
        yield error("overlay.key", message, path, variables[name].line, "Rename it.")
