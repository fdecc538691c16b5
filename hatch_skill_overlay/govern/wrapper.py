"""`X.yaml`: the pin and the grant of one borrowed skill, in either of its public shapes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.text import digest, read_text
from hatch_skill_overlay.yaml_file import OneLine, Value, flow, parse_yaml, with_value

VERSION = 1
WRAPPER_FILE = "X.yaml"
WRAPPERS_FOLDER = "skills-overlays"

_OURS = ("runx", "overlay")


@dataclass(frozen=True)
class Runner:
    name: str = "default"
    type: str = "agent"
    scopes: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    line: int | None = None
    scope_keys: tuple[str, ...] = ("scopes",)
    """Where below the runner the file has its scopes."""


@dataclass(frozen=True)
class Pin:
    digest: str
    files: Mapping[str, str] | None = None
    """The digest of each bundled file; `None` if somebody else wrote the pin."""
    upstream: str | None = None
    """That of the file without your own layers, if it had any."""


@dataclass(frozen=True)
class Wrapper:
    path: Path
    skill: str
    ref: str | None
    wrapped_path: str | None
    registry: str | None
    pin: Pin | None
    runners: tuple[Runner, ...]
    line: int | None = None
    """That of `wraps`."""
    pin_keys: tuple[tuple[str, ...], ...] = ()
    """Each place at which the file has the pin."""

    @property
    def runner(self) -> Runner:
        return next((each for each in self.runners if each.name == "default"), self.runners[0])

    @property
    def root(self) -> Path:
        """The folder that its paths start from."""
        above = (folder for folder in self.path.parents if folder.name == WRAPPERS_FOLDER)
        return next(above, self.path).parent


def pin_of(data: bytes) -> str:
    return f"sha256:{digest(data)}"


def read_wrapper(path: Path) -> Wrapper | None:
    """`None` for an `X.yaml` that wraps nothing: runx gives every skill's manifest that name."""
    return wrapper_in(parse_yaml(read_text(path), path))


def wrapper_in(document: Value) -> Wrapper | None:
    ours = document["runx"]["overlay"]
    keys, wraps = (
        (("wraps",), document["wraps"]) if document["wraps"] else ((*_OURS, "wraps"), ours["wraps"])
    )
    if not wraps and WRAPPERS_FOLDER not in document.path.parts:
        return None
    if ours["format"].text().isdecimal() and int(ours["format"].text()[:9]) > VERSION:
        message, hint = "a newer skill-overlay wrote this file", "Upgrade hatch-skill-overlay."
        raise SkillOverlayError(error("format.newer", message, document.path, hint=hint))
    pins: dict[tuple[str, ...], Value] = {(*_OURS, "pinned_digest"): ours["pinned_digest"]}
    if wraps.is_table and (
        wraps["version"].text().startswith("sha256") or not ours["pinned_digest"]
    ):
        pins[(*keys, "version")] = wraps["version"]
    pins = {place: value for place, value in pins.items() if value}
    runners = tuple(_runner(name, value) for name, value in document["runners"].table().items())
    return Wrapper(
        document.path,
        document["skill"].text(),
        (wraps["ref"] if wraps.is_table else wraps).text() or None,
        wraps["path"].text() or None if wraps.is_table else None,
        ours["registry"].text() or None,
        _pin(list(pins.values()), ours),
        runners or (Runner(line=document["runners"].line),),
        wraps.line,
        tuple(pins),
    )


def wrapper_text(wrapper: Wrapper, old_text: str | None) -> str:
    """A new file; or the old one with this pin and grant, and all else as it was."""
    assert wrapper.pin is not None
    runner, pin = wrapper.runner, wrapper.pin
    text, pin_keys = old_text or f"skill: {flow(wrapper.skill)}\n", wrapper.pin_keys
    old = wrapper_in(parse_yaml(text, wrapper.path))
    if old is None or (old.ref, old.wrapped_path) != (wrapper.ref, wrapper.wrapped_path):
        wraps = {"path": wrapper.wrapped_path, "version": pin.digest}
        # runx reads only the rest of the `wraps:` line.
        one_line = OneLine(wraps) if wrapper.wrapped_path else wrapper.ref
        text = with_value(text, wrapper.path, ["wraps"], one_line)
        pin_keys = tuple(keys for keys in (old.pin_keys if old else ()) if keys[0] != "wraps")
        pin_keys += (("wraps", "version"),) if wrapper.wrapped_path else ()
    pin_keys = pin_keys or ((*_OURS, "pinned_digest"),)
    values: dict[tuple[str, ...], object] = {
        ("runners", runner.name, "type"): runner.type,
        ("runners", runner.name, *runner.scope_keys): runner.scopes,
        ("runners", runner.name, "runx", "allowed_tools"): runner.tools,
        (*_OURS, "format"): VERSION,
        **dict.fromkeys(pin_keys, pin.digest),
        (*_OURS, "upstream_digest"): pin.upstream,
        (*_OURS, "registry"): wrapper.registry,
        (*_OURS, "bundled_files"): pin.files,
    }
    for keys, value in values.items():
        is_there = bool(_at(parse_yaml(text, wrapper.path), keys))
        if value or is_there or keys[-1] == "bundled_files":
            text = with_value(text, wrapper.path, keys, value)
    return text


def _at(value: Value, keys: tuple[str, ...]) -> Value:
    for key in keys:
        value = value[key]
    return value


def _pin(values: list[Value], ours: Value) -> Pin | None:
    digests = [value.text().lower() for value in values]
    for value, text in zip(values, digests, strict=True):
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", text):
            raise value.invalid(
                "this is no pin", "Write 'sha256:' and the 64 digits of the digest."
            )
        if text != digests[0]:
            raise value.invalid("the file has two different pins", "Keep the right one.")
    if not digests:
        return None
    bundled = ours["bundled_files"]
    files = {name: value.text() for name, value in bundled.table().items()} if bundled else None
    return Pin(digests[0], files, ours["upstream_digest"].text() or None)


def _runner(name: str, value: Value) -> Runner:
    keys = ("runx", "scopes") if value["runx"]["scopes"] and not value["scopes"] else ("scopes",)
    tools = value["runx"]["allowed_tools"] or value["allowed_tools"]
    kind = value["type"].text() or "agent"
    return Runner(name, kind, _at(value, keys).texts(), tools.texts(), value.line, keys)
