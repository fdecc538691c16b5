"""The placeholder that authors write, and the comments that we write into a skill.

One of those comments is the stamp, whose digest reveals later edits by hand.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from urllib.parse import quote, unquote

from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.text import line_end, split_lines, text_digest, to_lf

PLACEHOLDER = re.compile(r"<<USER_OVERLAY>>|\{\{ *USER_OVERLAY *\}\}")
PREFIX = "<!-- skill-overlay"
SLOT = f"{PREFIX}:slot -->"
PERSONAL_MARK = f"{PREFIX}:personal -->"
"""The mark of a skill that has personal changes outside any `begin` and `end` comments."""
OVERLAY_HEADING = "## User overlay (SKILL.local.md)"

STAMP_VERSION = 1
APPLY_OWNER_PREFIX = "apply-"
"""The prefix of the owner in the stamp of an installed skill."""
BUILD_OWNER_PREFIX = "build-"
"""The prefix of the owner in the stamp of a skill that was built in place."""

_STAMP = re.compile(
    rf"(?<![^\r\n]){PREFIX}:stamp v(?P<version>\d{{1,9}}) (?P<fields>[^\r\n]*) -->[ \t]*"
    r"(?P<end>\r\n|\r|\n|\Z)"
)

_COMMENT_KIND = re.compile(
    rf"{PREFIX}:(stamp|slot|personal|(?:begin|end) (?:personal|workspace|pointer)) "
)
_MOST_KINDS = 11

STAMP_ENTRY = "/stamp"
"""The name under which `_written.txt` lists stamps. No file can have this name."""


def begin(layer: str) -> str:
    """Return the HTML comment that opens a layer's inserted text."""
    return f"{PREFIX}:begin {layer} -->"


def end(layer: str) -> str:
    """Return the HTML comment that closes a layer's inserted text."""
    return f"{PREFIX}:end {layer} -->"


def has_personal_mark(text: str) -> bool:
    return PERSONAL_MARK in text and PERSONAL_MARK in map(str.rstrip, text.splitlines())


def is_ours(line: str) -> bool:
    """Return whether the line is one of the comments that we write."""
    return line.lstrip().startswith(f"{PREFIX}:") and line.rstrip().endswith("-->")


@dataclass(frozen=True)
class Stamp:
    """The comment in a written skill whose digests reveal later edits by hand."""

    owner: str
    """An id that tells our stamp from a stamp that came with somebody else's file."""
    base: str = ""
    output: str = ""
    """The digest of the file without this stamp. It is empty if a record holds checksums."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The digests of the other files that were written, since those cannot hold a stamp."""
    version: int = STAMP_VERSION

    def __str__(self) -> str:
        files = "".join(
            f" file:{quote(name).replace('--', '-%2D')}={digest}"
            for name, digest in sorted(self.files.items())
        )
        digests = f" base={self.base} output={self.output}{files}" if self.output else ""
        return f"{PREFIX}:stamp v{self.version} owner={self.owner}{digests} -->"


def add_stamp(text: str, stamp: Stamp) -> str:
    """Put the stamp below the frontmatter, or else last, where it cannot pass for a description."""
    lines, newline = split_lines(text), line_end(text)
    index = body_start(lines) or len(lines)
    if index and not lines[index - 1].endswith(("\n", "\r")):
        return f"{text}{newline}{stamp}"
    return "".join([*lines[:index], f"{stamp}{newline}", *lines[index:]])


def split_stamp(text: str, owner: str) -> tuple[str, Stamp | None]:
    """Return the text without the first stamp whose owner has this prefix, and that stamp.

    Empty lines that a formatter added around our comments go too, if nothing else has changed.
    """
    rest, stamp = _remove_stamp(text, owner)
    if stamp and (output := stamp.output) and text_digest(rest) != output:
        plain = before_formatting(text, lambda t: text_digest(_remove_stamp(t, owner)[0]) == output)
        return _remove_stamp(plain, owner) if plain else (rest, stamp)
    return rest, stamp


def is_blank_beside_our_comment(lines: Sequence[str], index: int) -> bool:
    """Return whether the line at this index is empty and next to one of our comments."""
    around = lines[max(index - 1, 0) : index + 2]
    return not lines[index].strip() and any(map(is_ours, around))


def reads_the_same(one: str, other: str) -> bool:
    """Return whether two texts differ only in their line ends and empty lines."""
    return one == other or _non_empty_lines(one) == _non_empty_lines(other)


def before_formatting(text: str, is_as_written: Callable[[str], bool]) -> str | None:
    """Return the text as we wrote it, if it has only gained empty lines around our comments.

    A formatter such as Prettier adds those lines. Only a digest of our text may be left, and our
    text had some of them already. A formatter treats all gaps between the same kinds of comment
    alike, so each combination of kinds is removed in turn, until `is_as_written` accepts the text.
    """
    lines = split_lines(text) if PREFIX in text else []
    gaps: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index in range(1, len(lines) - 1):
        if not lines[index].strip():
            around = _comment_kind(lines[index - 1]), _comment_kind(lines[index + 1])
            if any(around):
                gaps[around].append(index)
    kinds = [kind for kind in gaps if not _is_own_gap(*kind)][:_MOST_KINDS]
    for size in range(len(kinds), 0, -1):
        for chosen in combinations(kinds, size):
            kept = list(lines)
            for index in (index for kind in chosen for index in gaps[kind]):
                kept[index] = ""
            if is_as_written(candidate := "".join(kept)):
                return candidate
    return None


def written_key(file: str, text: str) -> str:
    """Return the digest under which a store's `_written.txt` lists this text of this file."""
    return text_digest(f"{file}\n{text}")


def _remove_stamp(text: str, owner: str) -> tuple[str, Stamp | None]:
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


def _non_empty_lines(text: str) -> list[str]:
    return [line for line in split_lines(to_lf(text)) if line.strip()]


def _comment_kind(line: str) -> str:
    """Return which of our comments the line is, such as `stamp`, or "" if it is none."""
    return match[1] if (match := _COMMENT_KIND.match(line)) else ""


def _is_own_gap(above: str, below: str) -> bool:
    """Return whether we ourselves write an empty line between comments of these kinds."""
    return below.startswith("begin") or (above.startswith("end") and above != "end pointer")
