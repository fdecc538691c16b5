"""A page's text and headings, in the forms that search plugins and themes read."""

from __future__ import annotations

from html import escape

from mkdocs.structure.toc import AnchorLink, TableOfContents

from hatch_skill_overlay.mkdocs.body import PageSection
from hatch_skill_overlay.mkdocs.pages import TOP
from hatch_skill_overlay.mkdocs.site import PagePlan
from hatch_skill_overlay.mkdocs.urls import FILES_ID


def searchable_html(page: PagePlan) -> str:
    """The skill's text alone: once, and without labels or paths."""

    def html(section: PageSection) -> str:
        heading = f'<h2 id="{section.id}">{escape(section.title)}</h2>' if section.level else ""
        return f"{heading}<p>{escape(section.text)}</p>"

    title = f'<h1 id="{TOP}">{escape(page.title)}</h1>'
    return title + "".join(map(html, page.content.sections)) if page.is_searched else ""


def searchable_headings(page: PagePlan) -> TableOfContents:
    """The page's headings as plain text.

    MkDocs' search takes its titles from here, and escapes them itself.
    """
    return TableOfContents(
        [
            AnchorLink(section.title, section.id, 2)
            for section in page.content.sections
            if section.level
        ]
    )


def table_of_contents(page: PagePlan) -> TableOfContents:
    """The page's headings below one root.

    Material shows only what lies below a page's first `h1`.
    """
    root = AnchorLink(escape(page.title), TOP, 1)
    sections = page.content.sections
    headings = [section for section in sections if section.level and section.id != FILES_ID]
    has_title = [section.level for section in headings].count(1) == 1
    if has_title and headings[0].level == 1:
        del headings[0]  # The root stands for it.
    parents = [(0, root)]
    for section in headings:
        level = max(section.level, 2) if has_title else section.level
        while parents[-1][0] >= level:
            parents.pop()
        link = AnchorLink(escape(section.title), section.id, len(parents) + 1)
        parents[-1][1].children.append(link)
        parents.append((level, link))
    root.children += (AnchorLink(s.title, s.id, 2) for s in sections if s.id == FILES_ID)
    return TableOfContents([root])
