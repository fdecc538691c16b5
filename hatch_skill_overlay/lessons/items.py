"""A note's text as Markdown list items, which cannot disturb the file around them."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable

from hatch_skill_overlay.document.markdown import outline
from hatch_skill_overlay.document.text import split_lines, to_lf
from hatch_skill_overlay.document.validate import check_leftovers

_FENCES = ("```", "~~~")


def as_items(texts: Iterable[str]) -> str:
    return "".join(map(_item, texts))


def is_written(sentence: str, text: str) -> bool:
    """Whether the text has this very sentence, and not just a longer one that ends with it."""
    words = r"\s+".join(map(re.escape, sentence.split()))
    start = r"(?:^[ \t]*(?:(?:[-*+>]|\d+[.)]) +)*|[.!?] +)"
    end = r"(?!\S)" if sentence.endswith((".", "!", "?")) else r"(?:[.!?](?!\S)|[ \t\r]*$)"
    return bool(re.search(start + words + end, text, re.MULTILINE))


def _item(text: str) -> str:
    is_indented_code = text.startswith(("    ", "\t")) and not text.lstrip().startswith(_FENCES)
    text = textwrap.dedent(to_lf(text)).strip()
    lines = split_lines(f"{text}\n")
    # As code, braces and placeholders are neither filled nor reported.
    if is_indented_code or any(check_leftovers(lines)):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        text = f"{fence}\n{text}\n{fence}"
    elif unclosed := outline(lines).unclosed:
        text += f"\n{unclosed[1]}"
    return f"- {textwrap.indent(text, '  ')[2:]}\n"
