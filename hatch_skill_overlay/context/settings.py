"""The one loader of settings, for the Hatch hook, the MkDocs plugin and the CLI."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    unique,
)
from hatch_skill_overlay.disk import limits, reader
from hatch_skill_overlay.disk.paths import compile_patterns, stays_inside
from hatch_skill_overlay.document.data import ExcessError, parse_toml, require_modest
from hatch_skill_overlay.document.frontmatter import NO_BREAK_SPACE_HINT
from hatch_skill_overlay.document.hosts import Fit
from hatch_skill_overlay.document.names import RESERVED_VARIABLES
from hatch_skill_overlay.document.text import read_text, split_lines, to_lf
from hatch_skill_overlay.overlay.layers import BOTH, LayerChoice, parse_layers

PYPROJECT = "pyproject.toml"
SETTINGS_FILE = "skill-overlay.toml"
HOOK_TABLE = "tool.hatch.build.hooks.skill-overlay"
HATCH_HOOK_KEYS = frozenset(
    {
        "dependencies",
        "enable-by-default",
        "require-runtime-dependencies",
        "require-runtime-features",
    }
)
_FAILURES = (
    *("edit.", "file.", "format.", "hatch.", "install.", "installed.", "output.", "publish."),
    *("settings.", "source.", "store.", "template.", "name.duplicate", "overlay.outside"),
    *("host.keys", "overlay.key", "overlay.widens-grant"),
)


@dataclass(frozen=True)
class Settings:
    source: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    layout: Literal["flat", "source"] = "flat"
    out: str = "build/skills"
    wheel_dir: str | None = None
    variables: Mapping[str, object] = field(default_factory=dict)
    imports: tuple[str, ...] = ()
    host: str = "claude"
    hosts: Mapping[str, Fit] = field(default_factory=dict)
    overlays: LayerChoice = BOTH
    workspace: str | None = None
    skill_folders: tuple[str, ...] = ()
    ignore: frozenset[str] = frozenset()
    assigned: tuple[str, ...] = ()
    """The variables that the command line has set, which no overlay overrides."""

    def without_ignored(self, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
        """The diagnostics, each once, without those that `ignore` names.

        It silences no failure to read, render or write: something would be missing.
        """
        return unique(
            each
            for each in diagnostics
            if each.id not in self.ignore or (each.is_error and each.id.startswith(_FAILURES))
        )


@dataclass(frozen=True)
class Table:
    """Settings as somebody wrote them. `label` names the table, as in `tool.skill-overlay`."""

    values: Mapping[str, object]
    path: Path | None = None
    label: str = ""
    assignments: tuple[tuple[str, str], ...] = ()
    """Variables from the command line, each a dotted name and the text of its value."""

    def line_of(self, key: str) -> int | None:
        """The line that sets the key. TOML parsers keep no positions, so this is a search."""
        if self.path is None or not reader.is_file(self.path):
            return None
        lines = split_lines(read_text(self.path))
        start = next((index for index, line in enumerate(lines) if self.label in line), 0)
        setter = re.compile(rf"""(?:^|[\s{{,."']){re.escape(key)}["']?\s*[=.\]:]""")
        return next((i + 1 for i in range(start, len(lines)) if setter.search(lines[i])), None)


def read_toml(path: Path, text: str | None = None) -> dict[str, Any]:
    """The file's values, or those of `text` in its place."""
    text = to_lf(read_text(path) if text is None else text)
    try:
        return parse_toml(text)
    except ExcessError as problem:
        line = problem.line or (Table({}, path).line_of(problem.key) if problem.key else None)
        raise SkillOverlayError(problem.diagnostic(path, line)) from None
    except ValueError as problem:
        reason, _, place = str(problem).partition(" (at ")
        number = re.search(r"line (\d+)", place)
        line = int(number[1]) if number else len(split_lines(text))
        hint = 'Write each setting as key = "value", with straight quotes.'
        if "\xa0" in "".join(split_lines(text)[line - 1 : line]):
            hint = NO_BREAK_SPACE_HINT
        raise SkillOverlayError(
            error("settings.invalid", f"this is not valid TOML: {reason}", path, line, hint)
        ) from None


def table_at(document: Mapping[str, Any], label: str, path: Path) -> Table | None:
    """The table with this dotted name, if the document has it."""
    value: object = document
    for key in filter(None, label.split(".")):
        if not isinstance(value, Mapping) or key not in value:
            return None
        value = value[key]
    if not isinstance(value, Mapping):
        hint = f"Write [{label}] on a line of its own, with its keys below."
        line = Table({}, path).line_of(label.rpartition(".")[2])
        raise SkillOverlayError(error("settings.invalid", f"{label} is no table", path, line, hint))
    return Table(value, path, label)


def merge_tables(tables: Iterable[Table]) -> Settings:
    """The settings that the tables give.

    Later tables override earlier ones; `variables` do so one by one.
    """
    values: dict[str, Any] = {}
    problems: list[Diagnostic] = []
    for table in tables:
        try:
            require_modest(table.values)
        except ExcessError as problem:
            line = table.line_of(problem.key) if problem.key else None
            raise SkillOverlayError(problem.diagnostic(table.path, line)) from None
        # A table's hosts outrank its own variables, and not those of a later table.
        for key, raw in sorted(table.values.items(), key=lambda pair: pair[0] == "hosts"):
            if key not in _READERS:
                problems.append(_unknown_key(table, key))
                continue
            try:
                value = _READERS[key](raw)
            except ValueError as problem:
                problems.append(_invalid(table, key, problem))
                continue
            if key == "variables":
                values["hosts"] = _outranked(values.get("hosts", {}), value)
            if key in ("variables", "hosts"):
                value = {**values.get(key, {}), **value}
            values[key.replace("-", "_")] = value
        for name, text in table.assignments:
            values["variables"] = _assigned(values.get("variables", {}), name, text)
            values["hosts"] = {
                host: replace(fit, variables=_assigned(fit.variables, name, text))
                if name.partition(".")[0] in fit.variables
                else fit
                for host, fit in values.get("hosts", {}).items()
            }
            values["assigned"] = (*values.get("assigned", ()), name.partition(".")[0])
    if problems:
        raise SkillOverlayError(*dict.fromkeys(problems))
    return Settings(**values)


def _outranked(hosts: Mapping[str, Fit], names: Collection[str]) -> dict[str, Fit]:
    return {
        host: replace(fit, variables={k: v for k, v in fit.variables.items() if k not in names})
        for host, fit in hosts.items()
    }


def _invalid(table: Table, key: str, problem: ValueError) -> Diagnostic:
    message, line = f"{_full_key(table, key)} cannot be {table.values[key]!r}", table.line_of(key)
    if isinstance(problem, HostKeyError):
        label = f"{key}.{problem.host}"
        line = replace(table, label=label).line_of(problem.key or problem.host) or line
        message = f"{_full_key(table, f'{label}.{problem.key}'.rstrip('.'))} is not valid"
    return error("settings.invalid", message, table.path, line, str(problem))


def parse_host(value: object) -> str:
    """The host's name, checked. It becomes a folder's name, so it is one plain word."""
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w.-]*", value):
        raise ValueError("Name one agent in one word, such as 'claude' or 'codex'.")
    return value


def parse_assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not (sign and all(name.split("."))):
        raise ValueError("Write KEY=VALUE, as in base_branch=main.")
    if name.count(".") >= limits.SETTINGS_DEPTH:
        raise ValueError(f"A name has at most {limits.SETTINGS_DEPTH} parts.")
    _variables({name.partition(".")[0]: value})
    return name, value


def _assigned(table: object, name: str, text: str) -> dict[str, object]:
    """The table with a value set: text, unless it replaces a number, a list or true or false."""
    values = dict(table) if isinstance(table, Mapping) else {}
    key, _, rest = name.partition(".")
    if rest and name not in values:
        return {**values, key: _assigned(values.get(key), rest, text)}
    if isinstance(values.get(name, ""), str):
        return {**values, name: text}
    try:
        return {**values, name: parse_toml(f"value = {text}")["value"]}
    except ValueError:
        message = f"'{name}' is no text in the settings, and {text!r} is no value of another kind"
        hint = 'Write it as in TOML: true, 3, ["a", "b"], or "text" with its quotes.'
        raise SkillOverlayError(error("settings.invalid", message, hint=hint)) from None


def _unknown_key(table: Table, key: str) -> Diagnostic:
    hint = f"{did_you_mean(key, KEYS)}The settings are: {', '.join(KEYS)}."
    message = f"{_full_key(table, key)} is not a setting"
    return error("settings.unknown-key", message, table.path, table.line_of(key), hint)


def _full_key(table: Table, key: str) -> str:
    return f"'{table.label}.{key}'" if table.label else f"'{key}'"


def _folder(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError('Give the path of one folder, in quotes: "skills".')
    return value.replace("\\", "/")


def _folders(value: object) -> tuple[str, ...]:
    if not value:
        raise ValueError('Give a folder, or a list of them: ["skills", "plugins"]')
    return tuple(map(_folder, value if isinstance(value, list) else [value]))


def _patterns(value: object) -> tuple[str, ...]:
    patterns: tuple[Any, ...] = tuple(value if isinstance(value, list) else [value])
    hint = 'Give a list of patterns as in .gitignore, with forward slashes: ["drafts/", "*.log"]'
    if not all(isinstance(each, str) and not re.search(r"\\\w", each) for each in patterns):
        raise ValueError(hint)
    try:
        compile_patterns(patterns)
    except ValueError:
        raise ValueError(hint) from None
    return tuple(re.sub(r"^(!?)\./", r"\1/", each) for each in patterns)


def _layout(value: object) -> object:
    if value not in ("flat", "source"):
        raise ValueError('Use "flat" for one folder per skill, or "source" to keep the tree.')
    return value


def _wheel_folder(value: object) -> str:
    folder = _folder(value)
    if folder != "." and not stays_inside(folder):
        raise ValueError('Give a path inside the wheel, such as "my_package/skills".')
    return folder.strip("/")


def _variables(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise ValueError('Give a table: variables = { test_command = "pytest" }')
    for name in RESERVED_VARIABLES:
        if name in value:
            raise ValueError(f"Rename '{name}': every template has that variable already.")
    return {str(name): item for name, item in value.items()}


def _hosts(value: object) -> dict[str, Fit]:
    if not isinstance(value, Mapping):
        raise ValueError("Give a table for each host, such as [tool.skill-overlay.hosts.codex].")
    shared = {"variables": _variables, "exclude": _patterns}
    return {parse_host(host): read_fit(host, table, shared) for host, table in value.items()}


def _imports(value: object) -> tuple[str, ...]:
    names: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and stays_inside(name) for name in names):
        raise ValueError('Give a list of partials, as you would include them: ["macros.md"]')
    return tuple(names)


def _layers(value: object) -> LayerChoice:
    if isinstance(value, list):
        value = ",".join(map(str, value)) or "none"
    return parse_layers(str(value))


def _ids(value: object) -> frozenset[str]:
    from hatch_skill_overlay.diagnostics import DIAGNOSTIC_IDS

    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError('Give a list of diagnostic ids: ignore = ["advice.long"]')
    for item in value:
        if item not in DIAGNOSTIC_IDS:
            guess = did_you_mean(item, DIAGNOSTIC_IDS)
            raise ValueError(f"{guess}No diagnostic has the id '{item}'.")
    return frozenset(value)


_READERS: Mapping[str, Callable[[object], Any]] = {
    "source": _folders,
    "exclude": _patterns,
    "copy": _patterns,
    "layout": _layout,
    "out": _folder,
    "wheel-dir": _wheel_folder,
    "variables": _variables,
    "imports": _imports,
    "host": parse_host,
    "hosts": _hosts,
    "overlays": _layers,
    "workspace": _folder,
    "skill-folders": _folders,
    "ignore": _ids,
}
KEYS = tuple(_READERS)


# PART: Read the `hosts` setting: for each host, what it gets otherwise than the source has it.

Readers = Mapping[str, Callable[[object], Any]]


class HostKeyError(ValueError):
    """A fault in one host's table. Its text is the hint."""

    def __init__(self, host: str, key: str, hint: str) -> None:
        super().__init__(hint)
        self.host, self.key = host, key


def read_fit(host: str, table: object, shared: Readers) -> Fit:
    """`shared` reads the keys that are the project's settings too."""
    readers = {**shared, "drop-keys": _keys, "keep-keys": _keys, "replace": _pairs}
    if not isinstance(table, Mapping):
        raise HostKeyError(host, "", f"Give a table with some of: {', '.join(readers)}.")
    values = {}
    for key, raw in table.items():
        if key not in readers:
            hint = f"{did_you_mean(str(key), readers)}A host has: {', '.join(readers)}."
            raise HostKeyError(host, key, hint)
        try:
            values[key.replace("-", "_")] = readers[key](raw)
        except ValueError as problem:
            raise HostKeyError(host, key, str(problem)) from None
    if "drop-keys" in table and "keep-keys" in table:
        raise HostKeyError(host, "keep-keys", "Give either 'drop-keys' or 'keep-keys'.")
    return Fit(**values)


def _keys(value: object) -> tuple[str, ...]:
    if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        raise ValueError('Give a list of frontmatter keys: ["hooks", "allowed-tools"]')
    return tuple(value)


def _pairs(value: object) -> dict[str, str]:
    pairs = dict(value) if isinstance(value, Mapping) else {"": ""}
    if not all(old and isinstance(old, str) and isinstance(new, str) for old, new in pairs.items()):
        raise ValueError('Give a table of texts, both in quotes: { "CLAUDE.md" = "AGENTS.md" }')
    return pairs
