"""Read and write `X.yaml`, the "wrapper" that holds the pin and the grant of one borrowed skill.

The format is the one that runx's `overlay` skill described. Today's runx does not read it.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, error, short_path
from hatch_skill_overlay.disk.reader import require_known_format
from hatch_skill_overlay.document.text import digest, printable, read_text
from hatch_skill_overlay.document.yaml_editor import OneLine, YamlValue, parse_yaml, with_value
from hatch_skill_overlay.pins.search import WRAPPERS_FOLDER

DENIABLE_COMMAND = re.compile(r"[\w./][\w ./:=@+-]*", re.ASCII)
"""The text that may stand in an agent's rule for a command."""

_FORMAT = 2
_OVERLAY = ("runx", "overlay")
_WRAPS: tuple[tuple[str, ...], ...] = (("wraps",), (*_OVERLAY, "wraps"))
_PINNED_DIGEST = (*_OVERLAY, "pinned_digest")


@dataclass(frozen=True)
class Runner:
    """One named grant of an `X.yaml`: the scopes and tools that the skill may use."""

    name: str = "default"
    type: str = "agent"
    scopes: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    line: int | None = None


@dataclass(frozen=True)
class Pin:
    """The digests of a skill's `SKILL.md` and of its other files."""

    digest: str
    files: Mapping[str, str] | None = None
    """The digest of each bundled file; `None` if somebody else wrote the pin."""
    upstream: str | None = None
    """The digest of `SKILL.md` without the user's layers, if it had any."""

    @property
    def short(self) -> str:
        """The digest, cut to 12 hex digits for display."""
        return self.digest[: len("sha256:") + 12]


@dataclass(frozen=True)
class Wrapper:
    """The content of an `X.yaml`."""

    path: Path
    skill: str = ""
    ref: str | None = None
    wrapped_path: str | None = None
    registry: str | None = None
    pin: Pin | None = None
    runners: tuple[Runner, ...] = (Runner(),)
    line: int | None = None
    """The line of the key `wraps`."""
    denied: tuple[str, ...] = ()
    """Commands that the shell is not to run."""
    granted: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The scopes that the user added, each with the reason."""
    accepted: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The ids of the findings that the user waived, each with the reason."""
    prohibitions: tuple[str, ...] = ()
    """The intents that forbid something, so that a new pin can deny the commands that it brings."""

    @property
    def decisions(self) -> list[tuple[str, str]]:
        """The denied commands, added scopes and waived findings, as labelled lines."""
        return [
            *([("Denies", ", ".join(self.denied))] if self.denied else []),
            *(("Granted", f"{scope}: {why}") for scope, why in self.granted.items()),
            *(("Accepted", f"{finding}: {why}") for finding, why in self.accepted.items()),
        ]

    @property
    def name(self) -> str:
        return self.skill or self.path.parent.name

    @property
    def target(self) -> str:
        """The path or ref of the wrapped skill."""
        return self.wrapped_path or self.ref or ""

    @property
    def runner(self) -> Runner:
        """The grant called `default`, or else the first grant."""
        return next((each for each in self.runners if each.name == "default"), self.runners[0])

    @property
    def root(self) -> Path:
        """The folder at which the relative paths in this `X.yaml` start."""
        above = (folder for folder in self.path.parents if folder.name == WRAPPERS_FOLDER)
        return next(above, self.path).parent

    def command(self, verb: str) -> str:
        """Return the command line that runs `wrap` or `install` on this file."""
        path = short_path(self.path, Path.cwd())
        return f"skill-overlay {verb} {shlex.quote(path) if ' ' in path else path}"


def pin_digest(data: bytes) -> str:
    return f"sha256:{digest(data)}"


def read_wrapper(path: Path) -> Wrapper | None:
    """Read an `X.yaml`, or return `None` if it wraps nothing, as the manifests of runx do not."""
    if WRAPPERS_FOLDER in path.parts:
        return require_wrapper(path)
    return _parse_wrapper(parse_yaml(read_text(path), path))


def require_wrapper(path: Path) -> Wrapper:
    """Read an `X.yaml`, and raise if it wraps nothing."""
    if wrapper := _parse_wrapper(parse_yaml(read_text(path), path)):
        return wrapper
    message = "this file does not say which skill it is for, as it has no key 'wraps'"
    hint = "Add 'wraps: {path: ...}', or create the file with 'skill-overlay wrap SKILL'."
    raise SkillOverlayError(error("runx.overlay.skill.missing", message, path, 1, hint))


def _parse_wrapper(document: YamlValue) -> Wrapper | None:
    ours = document.at(_OVERLAY)
    wraps = [value for value in map(document.at, _WRAPS) if value]
    if not wraps:
        return None
    if (version := ours["format"].text()).isdecimal():
        require_known_format(int(version[:9]), _FORMAT, document.path)
    refs = ((each["ref"] if each.is_table else each).text() for each in wraps)
    paths = (each["path"].text() for each in wraps if each.is_table)
    runners = tuple(starmap(_read_runner, document["runners"].table().items()))
    return Wrapper(
        document.path,
        document["skill"].text(),
        next(filter(None, refs), None),
        next(filter(None, paths), None),
        ours["registry"].text() or None,
        _read_pin(document),
        runners or (Runner(line=document["runners"].line),),
        wraps[0].line,
        tuple(map(_parse_denied_command, ours["denied_commands"].items())),
        _read_reasons(ours["granted"]),
        _read_reasons(ours["accepted"]),
        tuple(printable(each.text()) for each in ours["prohibitions"].items()),
    )


def wrapper_text(wrapper: Wrapper, text: str) -> str:
    """Return the file's text, which may be empty, with this pin and grant and no other change."""
    assert wrapper.pin is not None
    path, runner, pin = wrapper.path, wrapper.runner, wrapper.pin
    document = parse_yaml(text, path)
    old = _parse_wrapper(document)
    if old is None or (old.ref, old.wrapped_path) != (wrapper.ref, wrapper.wrapped_path):
        # On one line, since a tool that lists these files may read only the rest of that line.
        by_path = OneLine(path=wrapper.wrapped_path, version=pin.digest)
        text = with_value(text, path, ["skill"], wrapper.skill)
        for keys in [keys for keys in _WRAPS if document.at(keys)] or _WRAPS[:1]:
            text = with_value(text, path, keys, by_path if wrapper.wrapped_path else wrapper.ref)
        document = parse_yaml(text, path)
    own = ("runners", runner.name)
    # The file stays at format 1 while it can, so that a teammate's earlier release reads it.
    values: dict[tuple[str, ...], object] = {
        (*own, "type"): runner.type,
        (*own, *_scope_keys(document.at(own))): runner.scopes,
        (*own, *_tool_keys(document.at(own))): runner.tools,
        (*_OVERLAY, "format"): _FORMAT if wrapper.decisions else 1,
        **dict.fromkeys(_pin_keys(document) or [_PINNED_DIGEST], pin.digest),
        (*_OVERLAY, "upstream_digest"): pin.upstream,
        (*_OVERLAY, "registry"): wrapper.registry,
        (*_OVERLAY, "denied_commands"): wrapper.denied,
        (*_OVERLAY, "granted"): wrapper.granted,
        (*_OVERLAY, "accepted"): wrapper.accepted,
        (*_OVERLAY, "prohibitions"): wrapper.prohibitions,
    }
    for keys, value in values.items():
        if value or document.at(keys):
            text = with_value(text, path, keys, value)
    # An empty table says that there were none, so that a script which comes later is drift.
    return with_value(text, path, (*_OVERLAY, "bundled_files"), pin.files)


def _parse_denied_command(value: YamlValue) -> str:
    if not DENIABLE_COMMAND.fullmatch(value.text()):
        hint = "Give its first words, such as 'git push', without stars, commas or brackets."
        raise value.invalid("an agent cannot deny a command that is written in this way", hint)
    return value.text()


def _read_reasons(table: YamlValue) -> dict[str, str]:
    """Return the reason for each key of `granted` or `accepted`, and raise if one is empty."""
    for value in table.table().values():
        if not value.text():
            raise value.invalid(
                f"{value.label} has no reason", "Add your reason on this line, after the colon."
            )
    return {key: printable(value.text()) for key, value in table.table().items()}


def _pin_keys(document: YamlValue) -> list[tuple[str, ...]]:
    """Return each key under which the file has the pin. A `version` may also be just a version."""
    versions = [(*keys, "version") for keys in _WRAPS if document.at(keys).is_table]
    pins = [keys for keys in versions if document.at(keys).text().lower().startswith("sha256")]
    return [*pins, _PINNED_DIGEST] if document.at(_PINNED_DIGEST) else pins


def _read_pin(document: YamlValue) -> Pin | None:
    """Return the digests that an `X.yaml` pins, if any. Raise if it has two different pins."""
    values, ours = list(map(document.at, _pin_keys(document))), document.at(_OVERLAY)
    digests = {value.text().lower() for value in values}
    if len(digests) > 1:
        hint = "Delete the pin that is out of date."
        raise values[-1].invalid("the file has two different pins", hint)
    bundled = ours["bundled_files"]
    files = {name: value.text() for name, value in bundled.table().items()} if bundled else None
    return Pin(digests.pop(), files, ours["upstream_digest"].text() or None) if digests else None


def _scope_keys(runner: YamlValue) -> tuple[str, ...]:
    """Return the YAML key path of the runner's scopes: `scopes` or `runx.scopes`."""
    return ("runx", "scopes") if runner["runx"]["scopes"] and not runner["scopes"] else ("scopes",)


def _tool_keys(runner: YamlValue) -> tuple[str, ...]:
    """Return the YAML key path of the runner's tools: `runx.allowed_tools` or `allowed_tools`."""
    is_plain = runner["allowed_tools"] and not runner["runx"]["allowed_tools"]
    return ("allowed_tools",) if is_plain else ("runx", "allowed_tools")


def _read_runner(name: str, value: YamlValue) -> Runner:
    """Parse one named grant under `runners` in an `X.yaml`."""
    scopes, tools = value.at(_scope_keys(value)), value.at(_tool_keys(value))
    return Runner(name, value["type"].text() or "agent", scopes.texts(), tools.texts(), value.line)
