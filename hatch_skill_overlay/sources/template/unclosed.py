"""Find the tag that a template leaves open. Jinja notices it only later, often at the very end."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

import jinja2

_CLOSERS = {"{{": "}}", "{%": "%}"}
_INNERMOST = re.compile(r"innermost block that needs to be closed is '(\w+)'")
_WRONG_END = re.compile(r"unknown tag '(end\w*)'")
_UNKNOWN_TAG = re.compile(r"unknown tag '(?!end)")


class OpenTag(NamedTuple):
    line: int
    opener: str
    closer: str


def unclosed_tag(problem: jinja2.TemplateSyntaxError) -> OpenTag | None:
    """The tag whose missing end is the cause of the problem, if there is one."""
    source, message = problem.source or "", problem.message or ""
    tags, last = _tags(source)
    if (block := _INNERMOST.search(message)) and not _UNKNOWN_TAG.search(message):
        name, opened = block[1], list[int]()
        wrong_end = _WRONG_END.search(message)
        for line, words in tags:
            if wrong_end and line == problem.lineno and words[:1] == [wrong_end[1]]:
                break
            if words[:1] == [name] and not (name == "set" and _is_assignment(words)):
                opened.append(line)
            elif words[:1] == [f"end{name}"]:
                del opened[-1:]
        # An end tag that matches no block at all is itself at fault.
        is_stray = wrong_end and [wrong_end[1][3:]] not in (words[:1] for _, words in tags)
        if opened and not is_stray:
            return OpenTag(opened[-1], f"{{% {name} %}}", f"{{% end{name} %}}")
        return None
    if last and last.line <= problem.lineno:
        own_line, *later = source.split("\n")[last.line - 1 :]
        rest = "\n".join([own_line.rpartition(last.opener)[2], *later])
        if last.closer not in re.split(r"\{[{%]", rest)[0]:
            return last
    return None


def _tags(source: str) -> tuple[list[tuple[int, list[str]]], OpenTag | None]:
    """The line and the words of each `{% %}`, and the tag in which the reading ended, if any."""
    tags: list[tuple[int, list[str]]] = []
    last, words = None, list[str]()
    with suppress(jinja2.TemplateSyntaxError):
        for line, kind, text in jinja2.Environment().lex(source):
            if kind in ("block_begin", "variable_begin"):
                opener = text.strip()[:2]
                last, words = OpenTag(line, opener, _CLOSERS[opener]), []
                tags += [(line, words)] if kind == "block_begin" else []
            elif kind in ("block_end", "variable_end"):
                last = None
            elif last and kind != "whitespace":
                words.append(text)
    return tags, last


def _is_assignment(words: list[str]) -> bool:
    """Whether a `set` has its value in the tag, and so needs no end."""
    return next((word for word in words if word in ("=", "|")), None) == "="
