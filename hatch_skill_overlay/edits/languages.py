"""Which language a file or a code block is in, as far as a merge needs to know."""

from __future__ import annotations

import os
import re
from enum import Enum, auto


class Language(Enum):
    PROSE = auto()
    """Markdown or plain text."""
    JSON = auto()
    BARE_JSON = auto()
    """JSON without the commas that end its lines."""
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
