"""A note's text as it goes into a file: as typed, and unable to disturb the text around it."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from hatch_skill_overlay.document.markdown import LineKind, outline
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.validate import check_leftovers

_BULLET = "- "
_CUT = "\uffff"
_NOTHING_LEFT = re.compile(rf"[\s>*+\d.){_CUT}-]*")


def as_entry(text: str) -> str:
    """One line as a list item, and several as they are.

    What would be read as a heading, a directive or a placeholder is put in a fence.
    """
    lines = split_lines(f"{text}\n")
    structure = outline(lines)
    has_comment = any(line.lstrip().startswith("<!--") for line in lines)
    if structure.headings or structure.unclosed or has_comment or any(check_leftovers(lines)):
        return fenced(text)
    return f"{text}\n" if len(lines) > 1 or text.startswith(_BULLET) else f"{_BULLET}{text}\n"


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}\n"


def gap_between(last_line: str, entry: str) -> str:
    """The empty line that parts an entry from the text above it, unless it goes on with a list."""
    is_in_list = last_line.startswith(_BULLET) and entry.startswith(_BULLET)
    return "" if is_in_list or not last_line.strip() else "\n"


def is_written(sentence: str, text: str) -> bool:
    """Whether the text has this very sentence, and not just a longer one that ends with it."""
    start = r"(?:^[ \t]*(?:(?:[-*+>]|\d+[.)]) +)*|[.!?] +)"
    end = r"(?!\S)" if sentence.endswith((".", "!", "?")) else r"(?:[.!?](?!\S)|[ \t\r]*$)"
    return bool(re.search(start + _with_any_breaks(sentence) + end, text, re.MULTILINE))


def without_sentences(text: str, sentences: Sequence[str], unwanted: Collection[str]) -> str:
    """The text with some of its sentences cut out, and all else in its place.

    A note with code stays whole, since the code and its prose explain each other.
    """
    if unwanted and set(sentences) <= set(unwanted):
        return ""
    if not unwanted or LineKind.CODE in outline(split_lines(text)).kinds:
        return text
    kept, place = "", 0
    for sentence in sentences:
        if found := re.compile(rf"{_with_any_breaks(sentence)}[ \t]*").search(text, place):
            kept += text[place : found.start()] + (_CUT if sentence in unwanted else found[0])
            place = found.end()
    lines = (
        line.replace(_CUT, "").rstrip() if _CUT in line else line
        for line in (kept + text[place:]).split("\n")
        if not (_CUT in line and _NOTHING_LEFT.fullmatch(line))
    )
    return "\n".join(lines).strip("\n")


def _with_any_breaks(sentence: str) -> str:
    return r"\s+".join(map(re.escape, sentence.split()))
