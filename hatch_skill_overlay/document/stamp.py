"""The comment that marks a `SKILL.md` which we wrote in place, and shows a later hand edit."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from urllib.parse import quote, unquote

from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.comments import PREFIX
from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.text import line_end, split_lines, text_digest, to_lf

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


# PART: See past the empty lines that a formatter, such as Prettier, adds to Markdown.

_KIND = re.compile(
    rf"{comments.PREFIX}:(stamp|slot|personal|(?:begin|end) (?:personal|workspace|pointer)) "
)
_MOST_KINDS = 11


def is_gap(lines: Sequence[str], index: int) -> bool:
    """Whether this is an empty line next to a comment of ours."""
    around = lines[max(index - 1, 0) : index + 2]
    return not lines[index].strip() and any(map(comments.is_ours, around))


def without_empty_lines(text: str) -> str:
    return "".join(line for line in split_lines(to_lf(text)) if line.strip())


def reads_the_same(one: str, other: str) -> bool:
    """Whether two texts differ at most in their line ends and empty lines."""
    return one == other or without_empty_lines(one) == without_empty_lines(other)


def before_formatting(text: str, is_as_written: Callable[[str], bool]) -> str | None:
    """The text as we wrote it, if it has only gained empty lines around our comments since.

    Of what we wrote only a digest may be left, and some of those lines were there already. A
    formatter treats like places alike, so each choice of the kinds of place is tried.
    """
    lines = split_lines(text) if comments.PREFIX in text else []
    gaps: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index in range(1, len(lines) - 1):
        if not lines[index].strip() and any(
            around := (_kind(lines[index - 1]), _kind(lines[index + 1]))
        ):
            gaps[around].append(index)
    kinds = [kind for kind in gaps if not _is_always_ours(*kind)][:_MOST_KINDS]
    for size in range(len(kinds), 0, -1):
        for chosen in combinations(kinds, size):
            kept = list(lines)
            for index in (index for kind in chosen for index in gaps[kind]):
                kept[index] = ""
            if is_as_written(candidate := "".join(kept)):
                return candidate
    return None


def _kind(line: str) -> str:
    return match[1] if (match := _KIND.match(line)) else ""


def _is_always_ours(above: str, below: str) -> bool:
    return below.startswith("begin") or (above.startswith("end") and above != "end pointer")


STAMPS = "/stamp"
"""Stands for a stamp in `_written.txt`, where a file's name would stand. No file has this name."""


def written_key(file: str, text: str) -> str:
    """Return the digest under which a store's `_written.txt` lists this text of this file."""
    return text_digest(f"{file}\n{text}")
