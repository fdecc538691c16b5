"""Everything that the plugin adds to a site, by its path below the plugin's folder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from html import escape

from mkdocs.structure.toc import AnchorLink, TableOfContents

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.mkdocs.body import PageSection
from hatch_skill_overlay.mkdocs.pages import (
    TOP,
    Content,
    file_page,
    gone_page,
    index_page,
    skill_page,
)
from hatch_skill_overlay.mkdocs.preview import Preview
from hatch_skill_overlay.mkdocs.urls import FILES_ID, INDEX, Links, Targets, page_uri
from hatch_skill_overlay.mkdocs.view import SkillView


@dataclass(frozen=True)
class PagePlan:
    """All that a page is made from. Its content is made when it is first needed."""

    title: str
    make: Callable[..., Content]
    arguments: tuple[object, ...]
    links: Links
    is_searched: bool = True

    @cached_property
    def content(self) -> Content:
        return self.make(self.links, *self.arguments)

    def for_search(self) -> PagePlan:
        """The page if its content is made already, or else one that has only its words."""
        is_made = "content" in vars(self)
        return self if is_made else replace(self, links=replace(self.links, is_for_search=True))

    @property
    def is_gone(self) -> bool:
        return self.make is gone_page


@dataclass(frozen=True)
class Site:
    pages: dict[str, PagePlan] = field(default_factory=dict)
    downloads: dict[str, bytes] = field(default_factory=dict)
    nav: list[str] = field(default_factory=list)
    targets: Targets = field(default_factory=Targets)
    by_slug: dict[str, tuple[object, Site]] = field(default_factory=dict)
    """Each skill's part of the site, with its inputs, for the next site to take over."""

    @property
    def outline(self) -> object:
        """All that MkDocs' own build takes from the site. While it stays, no build is needed."""
        return self.nav, self.downloads, [(uri, page.title) for uri, page in self.pages.items()]

    def pages_below(self, folder: str, has_home: bool) -> dict[str, PagePlan]:
        """The pages by their sources in the site. With `has_home`, the index is at its top too."""
        pages = {f"{folder}/{uri}": page for uri, page in self.pages.items()}
        if has_home:
            links = replace(self.pages[INDEX].links, prefix=f"{folder}/")
            pages[INDEX] = replace(self.pages[INDEX], title="Home", links=links, is_searched=False)
        return pages


def make_site(preview: Preview, directory_urls: bool, previous: Site) -> Site:
    """The pages and downloads for the skills. Those that are unchanged come from `previous`."""
    paths, problems = preview.paths, preview.problems
    skills = list(_with_distinct_slugs(preview.views))
    listed = tuple(view for view in skills if not view.is_variant)
    uris: dict[str, str] = {}
    for view in skills:
        uris |= view.link_targets
    # Of a skill and a file of the skill around it, a link means the skill.
    uris |= {view.path_of_skill: page_uri(view.slug) for view in skills}
    targets = previous.targets if previous.targets.uris == uris else Targets(uris)

    arguments = (listed, (*problems, *preview.index_only), paths, preview.grants)
    index = PagePlan("Skills", index_page, arguments, Links(INDEX, directory_urls))
    nav = [INDEX, *(page_uri(view.slug) for view in listed)]
    site = Site({INDEX: _unless_known(index, previous)}, nav=nav, targets=targets)
    for view in skills:
        inputs = view, problems, targets, directory_urls
        old_inputs, part = previous.by_slug.get(view.slug) or (None, previous)
        if old_inputs != inputs:
            shown = replace(view, diagnostics=(*problems, *view.diagnostics)) if problems else view
            part = _part_of(shown, targets, directory_urls, previous)
        site.by_slug[view.slug] = inputs, part
        site.pages.update(part.pages)
        site.downloads.update(part.downloads)
    if paths.is_local and (gone := [uri for uri in previous.pages if uri not in site.pages]):
        # The server's own 404 page never reloads, so a window that lands on it is stuck there.
        taken = {uri.casefold() for uri in site.pages}
        for uri in (each for each in gone if each.casefold() not in taken):
            links = Links(uri, directory_urls)
            page = PagePlan("Removed", gone_page, (problems, paths), links, is_searched=False)
            site.pages[uri] = _unless_known(page, previous)
    return site


def _part_of(view: SkillView, targets: Targets, directory_urls: bool, previous: Site) -> Site:
    """The pages and downloads of one skill."""
    part = Site()
    links = partial(
        Links,
        directory_urls=directory_urls,
        folder=view.folder,
        targets=targets,
        missing=view.missing,
    )

    def add(title: str, make: Callable[..., Content], own: Links, *arguments: object) -> None:
        page = PagePlan(title, make, arguments, own, not view.is_variant)
        part.pages[own.uri] = _unless_known(page, previous)

    add(view.name, skill_page, links(page_uri(view.slug), file=SKILL_FILE), view)
    changes = dict(view.installed.file_changes) if view.installed else {}
    for path, content in view.files:
        if (uri := view.file_uris[path]).endswith(".md"):
            arguments = view.name, view.slug, content, changes.get(path, ()), view.added_by(path)
            add(f"{view.name}/{path}", file_page, links(uri, file=path), *arguments)
        else:
            part.downloads[uri] = content
    return part


def _unless_known(page: PagePlan, previous: Site) -> PagePlan:
    """The page, or its equal from before, whose content may be made already."""
    known = previous.pages.get(page.links.uri)
    return known if known and known == page else page


def _with_distinct_slugs(views: Iterable[SkillView]) -> Iterator[SkillView]:
    """The views by name, each with a slug of its own.

    Two skills of one name are an error, which each needs a page to show.
    """
    taken: set[str] = set()
    for view in sorted(views, key=lambda view: view.name):
        while view.slug.casefold() in taken:
            view = replace(view, namesakes=view.namesakes + 1)
        taken.add(view.slug.casefold())
        yield view


# PART: A page's text and headings, in the forms that search plugins and themes read.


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
