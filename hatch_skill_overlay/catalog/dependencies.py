"""The dependencies that the usual manifests of Python, Node, Go and Rust declare."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from hatch_skill_overlay.document.toml import parse_toml

Reader = Callable[[str], Iterator[str]]
"""Raises `ValueError` for a broken file."""

_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(<>=!~;@#\\]|--)")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_REQUIREMENTS_FILE = re.compile(
    r"(?:^|/)(?:requirements/[^/]+|requirements[^/]*|[^/]+[-_.]requirements)\.(?:txt|in)$"
)
_NODE_TABLES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
_CARGO_TABLES = ("dependencies", "dev-dependencies", "build-dependencies")


def normalise(name: str) -> str:
    """One spelling for a package, without extras, version, or Go's major-version suffix."""
    bare = re.split(r"(?<=.)[\s\[(<>=!~^;@]", name.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", re.sub(r"/v\d+$", "", bare)).lower()


def reader_for(path: str) -> tuple[str, Reader] | None:
    """The language that a file stands for, and how to read it."""
    if path.endswith((".txt", ".in")) and _REQUIREMENTS_FILE.search(path):
        return "python", _requirements
    return _READERS.get(path.rpartition("/")[2])


def _requirements(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if not line.lstrip().startswith("#") and (
            match := _REQUIREMENT.match(line) or _EGG.search(line)
        ):
            yield match[1]


def _pyproject(text: str) -> Iterator[str]:
    document = parse_toml(text)
    for keys in (
        "project dependencies",
        "project optional-dependencies *",
        "dependency-groups *",
        "tool uv dev-dependencies",
        "tool pdm dev-dependencies *",
        "tool hatch envs * dependencies",
        "tool hatch envs * extra-dependencies",
    ):
        for items in _at(document, *keys.split()):
            for item in items if isinstance(items, list) else ():
                yield from _requirements(item) if isinstance(item, str) else ()
    for keys in ("dependencies", "dev-dependencies", "group * dependencies"):
        names = _keys(document, "tool", "poetry", *keys.split())
        yield from (name for name in names if name != "python")


def _pipfile(text: str) -> Iterator[str]:
    document = parse_toml(text)
    for category in document:
        if category not in ("source", "requires", "scripts", "pipenv"):
            yield from _keys(document, category)


def _setup_cfg(text: str) -> Iterator[str]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as problem:
        raise ValueError(" ".join(problem.message.split())) from None
    document = {name: dict(section) for name, section in parser.items()}
    for keys in ("options install_requires", "options tests_require", "options.extras_require *"):
        for value in _at(document, *keys.split()):
            # On one line, a semicolon parts requirements; on several, it starts a marker.
            yield from _requirements(value if "\n" in value else value.replace(";", "\n"))


def _package_json(text: str) -> Iterator[str]:
    document = json.loads(text)
    for table in _NODE_TABLES:
        yield from _keys(document, table)


def _go_mod(text: str) -> Iterator[str]:
    # An indirect requirement is some library's choice, and says nothing about this project.
    code = re.sub(r"(?m)^.*//\s*indirect\b.*|//.*", "", text)
    for block, line in re.findall(r"(?m)^\s*require\b\s*(?:\(([^)]*)\)|(.*))", code):
        yield from re.findall(r'(?m)^\s*"?([^\s"]+)"?[ \t]+v', block or line)


def _cargo(text: str) -> Iterator[str]:
    document = parse_toml(text)
    for owner in (document, *_at(document, "workspace"), *_at(document, "target", "*")):
        for table in _CARGO_TABLES:
            for name in _keys(owner, table):
                yield str(next(_at(owner, table, name, "package"), name))


def _at(value: Any, *keys: str) -> Iterator[Any]:
    """The values at these keys, where `*` is every key."""
    if not keys:
        yield value
    elif isinstance(value, dict):
        for key in value if keys[0] == "*" else value.keys() & {keys[0]}:
            yield from _at(value[key], *keys[1:])


def _keys(value: Any, *keys: str) -> Iterator[str]:
    return (key for table in _at(value, *keys) if isinstance(table, dict) for key in table)


_READERS: dict[str, tuple[str, Reader]] = {
    "pyproject.toml": ("python", _pyproject),
    "Pipfile": ("python", _pipfile),
    "setup.cfg": ("python", _setup_cfg),
    "package.json": ("javascript", _package_json),
    "go.mod": ("go", _go_mod),
    "Cargo.toml": ("rust", _cargo),
}
