"""The comment that marks a `SKILL.md` which we wrote in place, and shows a later hand edit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from hatch_skill_overlay.document.comments import PREFIX
from hatch_skill_overlay.document.formatters import before_formatting
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.text import line_end, split_lines, text_digest

VERSION = 1
APPLIED = "apply-"
"""How the owner starts in the stamp of an installed skill."""
BUILT = "build-"
"""Likewise, for a skill that was built in place."""

_STAMP = re.compile(
    rf"(?<![^\r\n]){PREFIX}:stamp v(?P<version>\d{{1,9}}) (?P<fields>[^\r\n]*) -->[ \t]*"
    r"(?P<end>\r\n|\r|\n|\Z)"
)


@dataclass(frozen=True)
class Stamp:
    owner: str
    """Tells our stamp from one that came with somebody else's file."""
    base: str
    output: str
    """The digest of the file without this stamp."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The digests of files written beside it, which can hold no comment of ours."""
    version: int = VERSION

    def __str__(self) -> str:
        files = "".join(
            f" file:{quote(name).replace('--', '-%2D')}={digest}"
            for name, digest in sorted(self.files.items())
        )
        fields = f"owner={self.owner} base={self.base} output={self.output}{files}"
        return f"{PREFIX}:stamp v{self.version} {fields} -->"


def add_stamp(text: str, stamp: Stamp) -> str:
    """Put the stamp below the frontmatter; without one at the end, where it is no description."""
    lines, end = split_lines(text), line_end(text)
    index = body_start(lines) or len(lines)
    if index and not lines[index - 1].endswith(("\n", "\r")):
        return f"{text}{end}{stamp}"
    return "".join([*lines[:index], f"{stamp}{end}", *lines[index:]])


def split_stamp(text: str, owner: str) -> tuple[str, Stamp | None]:
    """Undo `add_stamp` for the first stamp whose owner starts so. Others are part of the text.

    What a formatter did around our comments is undone too, if nothing else has changed.
    """
    rest, stamp = _split_stamp(text, owner)
    if stamp and text_digest(rest) != (output := stamp.output):
        plain = before_formatting(text, lambda t: text_digest(_split_stamp(t, owner)[0]) == output)
        return _split_stamp(plain, owner) if plain else (rest, stamp)
    return rest, stamp


def _split_stamp(text: str, owner: str) -> tuple[str, Stamp | None]:
    if f"owner={owner}" not in text:
        return text, None
    for match in _STAMP.finditer(text):
        fields = dict(pair.partition("=")[::2] for pair in match["fields"].split())
        if not fields.get("owner", "").startswith(owner):
            continue
        files = {
            unquote(key.removeprefix("file:")): value
            for key, value in fields.items()
            if key.startswith("file:")
        }
        base, output = fields.get("base", ""), fields.get("output", "")
        stamp = Stamp(fields["owner"], base, output, files, int(match["version"]))
        before = text[: match.start()]
        if not match["end"]:
            before = before.removesuffix("\n").removesuffix("\r")
        return before + text[match.end() :], stamp
    return text, None
