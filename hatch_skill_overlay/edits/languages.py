"""Which language a file or a code block is in, as far as a merge needs to know."""

from __future__ import annotations

import json
import os
import re
import warnings
from collections.abc import Iterable
from enum import Enum, auto


class Language(Enum):
    PROSE = auto()
    """Markdown or plain text."""
    JSON = auto()
    YAML = auto()
    TOML = auto()
    PYTHON = auto()
    OTHER_CODE = auto()
    """Code that we have no parser for."""


_PROSE = ("", "md", "markdown", "mdx", "mdc", "txt", "text", "plaintext", "rst", "adoc")
_BY_NAME = {
    **dict.fromkeys(_PROSE, Language.PROSE),
    **dict.fromkeys(("yaml", "yml"), Language.YAML),
    **dict.fromkeys(("python", "python3", "py", "pyi"), Language.PYTHON),
    "json": Language.JSON,
    "toml": Language.TOML,
}
_TEMPLATE_SUFFIX = re.compile(r"\.(?:tmpl|template|j2|example|sample)$")
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')


def language_named(name: str) -> Language:
    """The language of this suffix, or of this word on a code fence."""
    return _BY_NAME.get(name.lower(), Language.OTHER_CODE)


def language_of(path: str | os.PathLike[str] | None, text: str) -> Language:
    """The language that the file's suffix tells, or else its first line."""
    name = _TEMPLATE_SUFFIX.sub("", os.path.basename(path or ""))
    if "." in name:
        return language_named(name.rpartition(".")[2])
    if text.startswith("#!"):
        return Language.PYTHON if "python" in text.partition("\n")[0] else Language.OTHER_CODE
    if _JSON_START.match(text):
        return Language.JSON
    # `README` and `LICENSE` are prose, and `Makefile` is not.
    return Language.PROSE if name == name.upper() else Language.OTHER_CODE


def parses(language: Language, text: str) -> bool:
    """Whether the text is valid and sets no key twice. A language without a parser always is."""
    try:
        if language is Language.PYTHON:
            with warnings.catch_warnings(action="ignore"):
                compile(text, "<merge>", "exec", dont_inherit=True)
        elif language is Language.JSON:
            json.loads(text, object_pairs_hook=lambda pairs: _once(key for key, _ in pairs))
        elif language is Language.TOML:
            import tomllib

            tomllib.loads(text)
        elif language is Language.YAML:
            _parse_yaml(text)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return False
    return True


def _parse_yaml(text: str) -> None:
    import yaml

    from hatch_skill_overlay.document.yaml_loader import ERRORS, Loader

    try:
        nodes = list(yaml.compose_all(text, Loader))
    except ERRORS as problem:
        raise ValueError from problem
    for node in nodes:
        if isinstance(node, yaml.MappingNode):
            _once(str(key.value) for key, _ in node.value)
            nodes += (value for _, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            nodes += node.value


def _once(keys: Iterable[str]) -> None:
    if len(listed := list(keys)) > len(set(listed)):
        raise ValueError
