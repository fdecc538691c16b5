"""Add a catalog's overlay to the end of the workspace's, once."""

from __future__ import annotations

from hatch_skill_overlay.document.comments import PREFIX
from hatch_skill_overlay.document.markdown import missing_ending, outline
from hatch_skill_overlay.document.text import line_end, split_lines, to_lf, with_line_end
from hatch_skill_overlay.overlay.parse import Overlay, is_directive


def body_of(text: str, overlay: Overlay) -> str:
    """The overlay's text without frontmatter, which inside a file would be read as text."""
    numbers = [*(s.line for s in overlay.sections), *(each.line for each in overlay.anchors)]
    if not numbers:
        return ""
    start = min(numbers)
    body = "".join(split_lines(to_lf(text))[start - 1 :]).rstrip("\n") + "\n"
    return body + missing_ending(body)


def is_joined(existing: str, entry_id: str, body: str) -> bool:
    """Whether the overlay has the entry's text, or its mark, which outlasts a rewording."""
    text = f"\n{to_lf(existing)}\n"
    return _mark(entry_id) in text or f"\n{body}" in text


def addition(existing: str, entry_id: str, body: str) -> str:
    """What to append, in the line ends of the text that is there."""
    text = to_lf(existing)
    ready = text + missing_ending(text)
    if ready and not ready.endswith("\n\n"):
        ready += "\n"
    has_sections = outline(split_lines(ready)).headings or "<!--" in ready
    if has_sections and not _starts_a_section(body):
        # It would become part of the last section there, and go wherever that one is anchored.
        body = f"## From {entry_id}\n\n{body}"
    # Above the text, the mark would be a section of its own, and override a personal one.
    added = f"{ready[len(text) :]}{body}\n{_mark(entry_id)}\n"
    return with_line_end(added, line_end(existing))


def _mark(entry_id: str) -> str:
    return f"{PREFIX} joined {entry_id} -->"


def _starts_a_section(body: str) -> bool:
    headings = outline(split_lines(body)).headings
    is_heading = bool(headings) and headings[0].start == 0 and headings[0].level <= 2
    first = split_lines(body)[0]
    # A removal starts no section, so the text below it would still join the one above.
    return is_heading or (is_directive(first) and "remove" not in first.partition(":")[0].lower())
