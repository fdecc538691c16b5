"""A note's text as it goes into a file: as typed, and unable to disturb the text around it."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from hatch_skill_overlay.document.markdown import outline
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.validate import check_leftovers

_BULLET = "- "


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
    words = r"\s+".join(map(re.escape, sentence.split()))
    return bool(re.search(start + words + end, text, re.MULTILINE))


def without_sentences(text: str, sentences: Sequence[str], unwanted: Collection[str]) -> str:
    """One line without some of its sentences.

    Several lines stay whole, as those of a list, a paste or a program explain each other.
    """
    kept = [each for each in sentences if each not in unwanted]
    return " ".join(kept) if unwanted and not (kept and "\n" in text) else text
