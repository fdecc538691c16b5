"""Read and check the settings, for the Hatch hook, the MkDocs plugin and the command line."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, Literal

from hatch_skill_overlay.diagnostics import (
    DIAGNOSTIC_IDS,
    Diagnostic,
    SkillOverlayError,
    closest,
    did_you_mean,
    error,
    unique,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import compile_patterns, stays_inside
from hatch_skill_overlay.document.frontmatter import NO_BREAK_SPACE_HINT
from hatch_skill_overlay.document.hosts import HostSettings
from hatch_skill_overlay.document.names import RESERVED_VARIABLES
from hatch_skill_overlay.document.text import (
    DEEP_OR_LONG_TOML,
    SETTINGS_DEPTH,
    ValueLimitError,
    line_at,
    parse_toml,
    read_text,
    require_within_limits,
    split_lines,
    to_lf,
    value_at,
)
from hatch_skill_overlay.overlay.layers import BOTH, LayerChoice, parse_layers

PYPROJECT = "pyproject.toml"
SETTINGS_FILE = "skill-overlay.toml"
OWN_TABLE = "tool.skill-overlay"
HOOK_TABLE = "tool.hatch.build.hooks.skill-overlay"
HATCH_HOOK_KEYS = frozenset(
    {
        "dependencies",
        "enable-by-default",
        "require-runtime-dependencies",
        "require-runtime-features",
    }
)

_LIMIT_HINT = "Simplify the value, or put it in quotes to make it text."
_Readers = Mapping[str, Callable[[object], Any]]
"""For each key, a function that parses its value, or raises `ValueError` with a hint."""


class Permission(Enum):
    """Whether a template may run the project's code. The caller decides, and never a file."""

    IF_TRUSTED = auto()
    GIVEN = auto()
    """By `--allow-commands`."""
    HOSTED = auto()
    """Under Hatch, MkDocs or pytest, which run the project's code in this Python anyway."""
    NEVER = auto()


@dataclass(frozen=True)
class Settings:
    """A project's checked settings, merged from its files and the command line."""

    source: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    layout: Literal["flat", "source"] | None = None
    out: str = "build/skills"
    wheel_dir: str | None = None
    variables: Mapping[str, object] = field(default_factory=dict)
    imports: tuple[str, ...] = ()
    commands: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    extends: tuple[str, ...] = ()
    host: str = "claude"
    hosts: Mapping[str, HostSettings] = field(default_factory=dict)
    overlays: LayerChoice = BOTH
    workspace: str | None = None
    skill_folders: tuple[str, ...] = ()
    ignore: frozenset[str] = frozenset()
    assigned: tuple[str, ...] = ()
    """The names of the variables that the command line set. No overlay overrides them."""
    permission: Permission = Permission.IF_TRUSTED

    def without_ignored(self, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
        """Return each diagnostic once, without those that `ignore` names.

        An error in reading, rendering or writing is kept, since the output would be incomplete.
        """
        return unique(
            each for each in diagnostics if not (each.id in self.ignore and each.can_be_ignored)
        )


@dataclass(frozen=True)
class Table:
    """A table of settings as it was written. `label` is its name, such as `tool.skill-overlay`."""

    values: Mapping[str, object]
    path: Path | None = None
    label: str = ""
    assignments: tuple[tuple[str, str], ...] = ()
    """Variables from the command line, each a dotted name and the text of its value."""
    permission: Permission | None = None

    def line_of(self, key: str) -> int | None:
        """Search the file for the line that sets the key, since TOML parsers keep no positions."""
        if self.path is None or not reader.is_file(self.path):
            return None
        lines = split_lines(read_text(self.path))
        start = next((index for index, line in enumerate(lines) if self.label in line), 0)
        setter = re.compile(rf"""(?:^|[\s{{,."']){re.escape(key)}["']?\s*[=.\]:]""")
        return next((i + 1 for i in range(start, len(lines)) if setter.search(lines[i])), None)

    def error_at(self, key: str, message: str, hint: str) -> Diagnostic:
        """Return an error that points at the line that sets the key."""
        return error("settings.invalid", message, self.path, self.line_of(key), hint)


def read_toml(path: Path, text: str | None = None) -> dict[str, Any]:
    """Parse the TOML file, or `text` in its place. Raise with the line of any fault."""
    text = to_lf(read_text(path) if text is None else text)
    try:
        return parse_toml(text)
    except ValueLimitError as problem:
        found = re.search(DEEP_OR_LONG_TOML, text)
        message, line, hint = str(problem), found and line_at(text, found.start()), _LIMIT_HINT
    except ValueError as problem:
        reason, _, place = str(problem).partition(" (at ")
        message, number = f"this file is not valid TOML: {reason}", re.search(r"line (\d+)", place)
        line = int(number[1]) if number else len(split_lines(text))
        hint = 'Write each setting as key = "value", with straight quotes.'
        if "\xa0" in "".join(split_lines(text)[line - 1 : line]):
            hint = NO_BREAK_SPACE_HINT
    raise SkillOverlayError(error("settings.invalid", message, path, line, hint))


def table_at(document: Mapping[str, Any], label: str, path: Path) -> Table | None:
    """Return the table with this dotted name, or `None` if the document lacks it."""
    keys = label.split(".")
    if (value := value_at(document, *keys)) is None:
        return None
    if not isinstance(value, Mapping):
        hint = f"Write [{label}] on a line of its own, with its keys below."
        raise SkillOverlayError(Table({}, path).error_at(keys[-1], f"{label} is not a table", hint))
    return Table(value, path, label)


def own_tables(root: Path, pyproject: Mapping[str, Any]) -> Iterator[Table]:
    """Yield the tables that hold our settings for this folder, weakest first."""
    # The hook's table also serves the CLI and the preview, so that they show the skills that Hatch
    # builds. Its `overlays` is a choice about archives alone.
    if hook := table_at(pyproject, HOOK_TABLE, root / PYPROJECT):
        skipped = {*HATCH_HOOK_KEYS, "overlays"}
        yield replace(hook, values={k: v for k, v in hook.values.items() if k not in skipped})
    own = table_at(pyproject, OWN_TABLE, root / PYPROJECT)
    tools = table_at(pyproject, "tool", root / PYPROJECT)
    if tools and not own and (key := closest("skill-overlay", tools.values, cutoff=0.8)):
        message, hint = f"this tool ignores the table [tool.{key}]", f"Did you mean [{OWN_TABLE}]?"
        raise SkillOverlayError(tools.error_at(key, message, hint))
    path = root / SETTINGS_FILE
    if reader.is_file(path):
        if own and own.values:
            message = f"settings are given both in this file and in [{OWN_TABLE}] of {PYPROJECT}"
            hint = "Move all the settings into one of the two files."
            raise SkillOverlayError(error("settings.invalid", message, path, 1, hint))
        document = read_toml(path)
        own = table_at(document, OWN_TABLE, path) or Table(document, path)
    if own:
        yield own


def place_of_setting(key: str, settings_files: Sequence[Path]) -> tuple[Path | None, int | None]:
    """Return the file and the line that set the key."""
    for path in reversed(settings_files):
        if line := Table({}, path).line_of(key):
            return path, line
    return None, None


def merge_tables(tables: Iterable[Table]) -> Settings:
    """Check the tables and return their settings. Raise with every fault that was found.

    A later table overrides an earlier one. It overrides `variables` and `hosts` entry by entry.
    """
    values: dict[str, Any] = {}
    variables: dict[str, object] = {}
    hosts: dict[str, HostSettings] = {}
    assigned: list[str] = []
    problems: list[Diagnostic] = []
    for table in tables:
        try:
            require_within_limits(table.values)
        except ValueLimitError as problem:
            found = error("settings.invalid", str(problem), table.path, hint=_LIMIT_HINT)
            raise SkillOverlayError(found) from None
        own = read_values(table, _READERS, problems)
        own_variables = own.pop("variables", {})
        # A table's hosts outrank its own variables, but not those of a later table.
        for host, fit in hosts.items():
            kept = {name: v for name, v in fit.variables.items() if name not in own_variables}
            hosts[host] = replace(fit, variables=kept)
        for host, written in own.pop("hosts", {}).items():
            hosts[host] = _read_host_settings(Table(written, table.path, f"hosts.{host}"), problems)
        variables |= own_variables
        values |= own | ({"permission": table.permission} if table.permission else {})
        for name, text in table.assignments:
            variable = name.partition(".")[0]
            assigned.append(variable)
            variables = _with_assignment(variables, name, text)
            for host, fit in hosts.items():
                if variable in fit.variables:
                    changed = _with_assignment(fit.variables, name, text)
                    hosts[host] = replace(fit, variables=changed)
    if problems:
        raise SkillOverlayError(*unique(problems))
    return Settings(**values, variables=variables, hosts=hosts, assigned=tuple(assigned))


def parse_host(value: object) -> str:
    """Check a host's name and return it. It must be one word, since it becomes a folder's name."""
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w.-]*", value):
        raise ValueError("Name one agent in one word, such as 'claude' or 'codex'.")
    return value


def parse_assignment(text: str) -> tuple[str, str]:
    """Split `KEY=VALUE` from the command line. Raise `ValueError` with a hint if it is invalid."""
    name, sign, value = text.partition("=")
    if not (sign and all(name.split("."))):
        raise ValueError("Write KEY=VALUE, as in base_branch=main.")
    if name.count(".") >= SETTINGS_DEPTH:
        raise ValueError(f"A name has at most {SETTINGS_DEPTH} parts.")
    _parse_variables({name.partition(".")[0]: value})
    return name, value


def read_values(table: Table, readers: _Readers, problems: list[Diagnostic]) -> dict[str, Any]:
    """Return the table's valid values by field name, and add an error for each other key."""
    values = {}
    for key, written in table.values.items():
        name = f"{table.label}.{key}" if table.label else key
        if key not in readers:
            hint = f"{did_you_mean(str(key), readers)}The settings are: {', '.join(readers)}."
            problems.append(table.error_at(key, f"'{name}' is not a setting", hint))
            continue
        try:
            values[key.replace("-", "_")] = readers[key](written)
        except ValueError as problem:
            problems.append(table.error_at(key, f"'{name}' cannot be {written!r}", str(problem)))
    return values


def _read_host_settings(table: Table, problems: list[Diagnostic]) -> HostSettings:
    """Return one host's settings, and add an error for each fault in them."""
    if "drop-keys" in table.values and "keep-keys" in table.values:
        message = f"'{table.label}' both drops and keeps keys"
        hint = "Give either 'drop-keys' or 'keep-keys'."
        problems.append(table.error_at("keep-keys", message, hint))
    return HostSettings(**read_values(table, _HOST_READERS, problems))


def _with_assignment(table: object, name: str, text: str) -> dict[str, object]:
    """Return the table with a value set. The value is text, unless it replaces another type."""
    values = dict(table) if isinstance(table, Mapping) else {}
    key, _, rest = name.partition(".")
    if rest and name not in values:
        return {**values, key: _with_assignment(values.get(key), rest, text)}
    if isinstance(values.get(name, ""), str):
        return {**values, name: text}
    try:
        return {**values, name: parse_toml(f"value = {text}")["value"]}
    except ValueError:
        message = f"{text!r} is not a valid value for the variable '{name}'"
        hint = 'Write a TOML value, such as true, 3, ["a", "b"], or "text" with its quotes.'
        raise SkillOverlayError(error("settings.invalid", message, hint=hint)) from None


def _parse_folder(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError('Give the path of one folder, in quotes: "skills".')
    return value.replace("\\", "/")


def _parse_folders(value: object) -> tuple[str, ...]:
    if not value:
        raise ValueError('Give a folder, or a list of them: ["skills", "plugins"]')
    return tuple(map(_parse_folder, value if isinstance(value, list) else [value]))


def _parse_patterns(value: object) -> tuple[str, ...]:
    patterns: tuple[Any, ...] = tuple(value if isinstance(value, list) else [value])
    hint = 'Give a list of patterns as in .gitignore, with forward slashes: ["drafts/", "*.log"]'
    if not all(isinstance(each, str) and not re.search(r"\\\w", each) for each in patterns):
        raise ValueError(hint)
    try:
        compile_patterns(patterns)
    except ValueError:
        raise ValueError(hint) from None
    return tuple(re.sub(r"^(!?)\./", r"\1/", each) for each in patterns)


def _parse_layout(value: object) -> object:
    if value not in ("flat", "source"):
        raise ValueError('Use "flat" for one folder per skill, or "source" to keep the tree.')
    return value


def _parse_wheel_folder(value: object) -> str:
    folder = _parse_folder(value)
    if folder != "." and not stays_inside(folder):
        raise ValueError('Give a path inside the wheel, such as "my_package/skills".')
    return folder.strip("/")


def _parse_variables(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise ValueError('Give a table: variables = { test_command = "pytest" }')
    for name in RESERVED_VARIABLES:
        if name in value:
            raise ValueError(f"Rename '{name}': every template has that variable already.")
    return {str(name): item for name, item in value.items()}


def _parse_hosts(value: object) -> dict[str, Mapping[str, object]]:
    if not isinstance(value, Mapping) or not all(isinstance(v, Mapping) for v in value.values()):
        raise ValueError("Give a table for each host, such as [tool.skill-overlay.hosts.codex].")
    return {
        parse_host(host): {str(key): item for key, item in table.items()}
        for host, table in value.items()
    }


def _parse_imports(value: object) -> tuple[str, ...]:
    names: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and stays_inside(name) for name in names):
        raise ValueError('Give a list of partials, as you would include them: ["macros.md"]')
    return tuple(names)


def _parse_commands(value: object) -> dict[str, tuple[str, ...]]:
    lines = dict(value) if isinstance(value, Mapping) else {"": ""}
    for line in lines.values():
        is_list = isinstance(line, list) and line and line[0]
        if not (is_list and all(isinstance(each, str) and "\0" not in each for each in line)):
            raise ValueError(
                'Commands run without a shell, so give each as a list: usage = ["acme", "--help"]'
            )
    return {name: tuple(line) for name, line in lines.items()}


def _parse_kits(value: object) -> tuple[str, ...]:
    try:
        return tuple(map(_parse_folder, value if isinstance(value, list) else [value]))
    except ValueError:
        raise ValueError('Give a list of packages or folders: ["py:acme-kit", "kit"]') from None


def _parse_layer_choice(value: object) -> LayerChoice:
    if isinstance(value, list):
        value = ",".join(map(str, value)) or "none"
    return parse_layers(str(value))


def _parse_diagnostic_ids(value: object) -> frozenset[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError('Give a list of diagnostic ids: ignore = ["advice.long"]')
    for item in value:
        if item not in DIAGNOSTIC_IDS:
            guess = did_you_mean(item, DIAGNOSTIC_IDS)
            raise ValueError(f"{guess}No diagnostic has the id '{item}'.")
    return frozenset(value)


def _parse_frontmatter_keys(value: object) -> tuple[str, ...]:
    if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        raise ValueError('Give a list of frontmatter keys: ["hooks", "allowed-tools"]')
    return tuple(value)


def _parse_replacements(value: object) -> dict[str, str]:
    pairs = dict(value) if isinstance(value, Mapping) else {"": ""}
    if not all(old and isinstance(old, str) and isinstance(new, str) for old, new in pairs.items()):
        raise ValueError('Give a table of texts, both in quotes: { "CLAUDE.md" = "AGENTS.md" }')
    return pairs


_READERS: _Readers = {
    "source": _parse_folders,
    "exclude": _parse_patterns,
    "copy": _parse_patterns,
    "layout": _parse_layout,
    "out": _parse_folder,
    "wheel-dir": _parse_wheel_folder,
    "variables": _parse_variables,
    "imports": _parse_imports,
    "commands": _parse_commands,
    "extends": _parse_kits,
    "host": parse_host,
    "hosts": _parse_hosts,
    "overlays": _parse_layer_choice,
    "workspace": _parse_folder,
    "skill-folders": _parse_folders,
    "ignore": _parse_diagnostic_ids,
}
_HOST_READERS: _Readers = {
    "variables": _parse_variables,
    "exclude": _parse_patterns,
    "drop-keys": _parse_frontmatter_keys,
    "keep-keys": _parse_frontmatter_keys,
    "replace": _parse_replacements,
}
KEYS = tuple(_READERS)
