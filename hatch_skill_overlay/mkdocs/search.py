"""Give MkDocs' and Material's search a page's words: once, and without labels or paths."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape

from mkdocs.structure.toc import AnchorLink, TableOfContents

from hatch_skill_overlay.mkdocs.commonmark import TITLE_ID, PageSection

_EXCERPT = re.compile(r"\S.{0,200}(?= |$)|\S+")
"""Material shows the whole paragraph that has a hit, so the words come in short paragraphs."""


def words_to_index(sections: Sequence[PageSection]) -> tuple[str, TableOfContents]:
    """Return the content and the contents from which a search plugin makes a page's entries."""
    top, *rest = sections
    html = f'<h1 id="{TITLE_ID}">{escape(top.title)}</h1>{_paragraphs(top.text)}'
    for section in rest:
        html += f'<h2 id="{section.id}">{escape(section.title)}</h2>{_paragraphs(section.text)}'
    # MkDocs' search takes its titles from here, and escapes them itself.
    return html, TableOfContents([AnchorLink(_title(top, each), each.id, 2) for each in rest])


def search_entries(
    url: str, title: str, sections: Sequence[PageSection], boost: float, is_plain: bool
) -> list[dict[str, object]]:
    """Return the entries that a search plugin would make of the same page.

    MkDocs' own plugin `is_plain`: it writes plain text, and all of it in the page's first entry.
    Any other is taken to write HTML, as Material's does.
    """
    entries: list[dict[str, object]] = []
    for section in sections:
        entries.append({"location": f"{url}#{section.id}" if section.id else url})
        if is_plain:
            entries[-1] |= {"title": _title(sections[0], section), "text": section.text}
        else:
            own_title = escape(section.title, quote=False)
            entries[-1] |= {"title": own_title, "text": _paragraphs(section.text), "boost": boost}
    if is_plain:
        words = " ".join(f"{section.title} {section.text}" for section in sections)
        entries[0] |= {"title": title, "text": " ".join(words.split())}
    return entries


def _title(top: PageSection, section: PageSection) -> str:
    """Return a hit's title with the page's name, which MkDocs' own search would not show."""
    return f"{top.title}: {section.title}"


def _paragraphs(text: str) -> str:
    return " ".join(f"<p>{escape(each, quote=False)}</p>" for each in _EXCERPT.findall(text))
