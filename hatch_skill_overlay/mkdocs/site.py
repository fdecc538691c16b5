"""Everything that the plugin adds to a site, by its path below the plugin's folder."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from posixpath import normpath

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import text_in
from hatch_skill_overlay.mkdocs.pages import Page, file_page, gone_page, index_page, skill_page
from hatch_skill_overlay.mkdocs.urls import INDEX, Links, file_uri, page_uri
from hatch_skill_overlay.mkdocs.view import GrantView, Paths, SkillView


@dataclass(frozen=True)
class Site:
    pages: dict[str, Page] = field(default_factory=dict)
    downloads: dict[str, bytes] = field(default_factory=dict)
    nav: list[str] = field(default_factory=list)
    by_input: dict[Hashable, Page] = field(default_factory=dict)
    """Lets the next site take over each page whose input is the same."""


def make_site(
    views: Iterable[SkillView],
    problems: Sequence[Diagnostic],
    paths: Paths,
    directory_urls: bool,
    previous: Site,
    index_only: Sequence[Diagnostic] = (),
    grants: Sequence[GrantView] = (),
) -> Site:
    """The pages and downloads for these skills.

    `problems` belong to no one skill, so every page shows them.
    """
    skills = list(_with_distinct_slugs(views))
    index = index_page(
        [view for view in skills if not view.is_variant],
        [*problems, *index_only],
        paths,
        Links(INDEX, directory_urls),
        grants,
    )
    site = Site(pages={INDEX: index}, nav=[INDEX])

    def add(uri: str, make: Callable[..., Page], *arguments: Hashable) -> None:
        page = previous.by_input.get(arguments) or make(*arguments)
        site.pages[uri] = site.by_input[arguments] = page

    neighbours = frozenset(
        (normpath(f"{view.folder}/{SKILL_FILE}"), page_uri(view.slug)) for view in skills
    )
    for view in skills:
        uris = {path: file_uri(view.slug, path, content) for path, content in view.files}
        own = {(normpath(f"{view.folder}/{path}"), uri) for path, uri in uris.items()}
        links = partial(Links, directory_urls=directory_urls, targets=neighbours | own)
        uri = page_uri(view.slug)
        view = replace(view, diagnostics=(*problems, *view.diagnostics))
        add(uri, skill_page, view, links(uri, path=f"{view.folder}/{SKILL_FILE}"))
        site.nav.extend([] if view.is_variant else [uri])
        for path, content in view.files:
            if (text := text_in(content)) is None:
                site.downloads[uris[path]] = content
            else:
                file_links = links(uris[path], path=f"{view.folder}/{path}")
                changes = dict(view.installed.file_changes).get(path, ()) if view.installed else ()
                add(uris[path], file_page, view.name, view.slug, path, text, file_links, changes)
        for each in (uri, *uris.values()) if view.is_variant else ():
            if each in site.pages:
                site.pages[each] = replace(site.pages[each], is_searched=False)
    if paths.is_local:
        # The server's own 404 page never reloads, so a window that lands on it is stuck there.
        taken = {uri.casefold() for uri in site.pages}
        for uri in previous.pages:
            if uri.casefold() not in taken:
                site.pages[uri] = gone_page(problems, paths, Links(uri, directory_urls))
    return site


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
