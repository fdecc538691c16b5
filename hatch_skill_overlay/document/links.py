"""Find the links in Markdown that are meant to lead to a file beside it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.document.markdown import find_in_prose, outline
from hatch_skill_overlay.document.text import split_lines

_LINK = r"""
      (?<!\\)\]\(\s*(?:<([^<>\n]+)>|((?:[^\s()]|\([^\s()]*\))+))(?=\s*\)|\s+["'(])
    | ^[ ]{0,3}\[[^\]^][^\]]*\]:[ \t]*(?:<([^<>\n]+)>|(\S+))(?=\s*$|\s+["'(])
    | <(?:a|img)\b[^<>]*?\s(?:href|src)=["']([^"'\n]+)["']
    """
_SIGNS = (r"\](?:\(|: *)(?!https?:|#)\S", r"href=.(?!https?:|#)", r"src=.(?!https?:)")
"""A text with none of these has no such link. Each is quick to look for, but not all at once."""
_NO_FILE = r"^(?:[A-Za-z][\w+.-]*:|[#/~?@]|www\.)|[${}<>*|\[\]]|%[sd]|\.\.\.|…"
"""An address, a path from a root, or a pattern that somebody is to fill in."""


class Link(NamedTuple):
    href: str
    """As it is written."""
    target: str
    """The path that it leads to, from the folder that the file's own name starts in."""
    line: int
    from_top: str | None = None
    """Where it leads if it is read from that folder, as the specification has agents do."""


def relative_links(text: str, file: str) -> Iterator[Link]:
    """The links outside code in the Markdown file of this name."""
    if not any(re.search(sign, text) for sign in _SIGNS):
        return
    lines = split_lines(text)
    for index, match in find_in_prose(
        re.compile(_LINK, re.VERBOSE), lines, outline(lines, body_start(lines)).kinds
    ):
        href = next(filter(None, match.groups()))
        if not re.search(_NO_FILE, href):
            path = unquote(re.split(r"[#?]", re.sub(r"\\([^\w.])", r"\1", href))[0])
            target = posixpath.normpath(posixpath.join(posixpath.dirname(file), path))
            if "\0" not in target:
                from_top = None if path.startswith("..") else posixpath.normpath(path)
                yield Link(href, target, index + 1, from_top)
