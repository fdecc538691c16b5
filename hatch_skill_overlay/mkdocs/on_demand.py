"""Make a page of a served site when a browser asks for it, so that a save costs one page."""

from __future__ import annotations

import copy
import json
import posixpath
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jinja2 import Template
from jinja2.bccache import Bucket, BytecodeCache
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.livereload import LiveReloadServer
from mkdocs.structure.pages import Page
from mkdocs.theme import Theme
from mkdocs.utils import write_file
from mkdocs.utils.templates import TemplateContext

from hatch_skill_overlay.mkdocs.site import (
    PagePlan,
    searchable_headings,
    searchable_html,
    table_of_contents,
)

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIEnvironment

STAND_IN = Template("<!-- skill-overlay writes this page when a browser asks for it. -->")


@dataclass
class _Slot:
    """A page that MkDocs' build has left to us."""

    page: Page
    template: Template
    context: TemplateContext
    written: PagePlan | None = None


class OnDemand:
    """The pages that are still to be written, between MkDocs' server and the browser."""

    def __init__(self, turn: threading.RLock) -> None:
        self._turn = turn
        self._plans: Mapping[str, PagePlan] = {}
        self._slots: dict[str, _Slot] = {}
        self._search = SearchEntries(turn)
        self._version = 0

    def begin_build(self, plans: Mapping[str, PagePlan]) -> None:
        self._slots = {}
        self.show(plans)

    def defer(self, page: Page, context: TemplateContext, template: Template) -> None:
        self._slots[page.file.dest_uri] = _Slot(page, template, context)

    def show(self, plans: Mapping[str, PagePlan]) -> None:
        """Serve these pages from now on. They are keyed by their sources in the site."""
        with self._turn:
            self._plans = plans
            self._version += 1

    def attach(self, server: LiveReloadServer) -> None:
        build, serve = server.builder, server.get_app()
        assert serve is not None

        def builder(*arguments: Any) -> None:
            with self._turn:
                build(*arguments)

        def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            path = environ["PATH_INFO"].encode("latin-1").decode("utf-8", "ignore")
            path = path.removeprefix(server.mount_path) + "index.html" * path.endswith("/")
            name = posixpath.normpath(f"/{path}").lstrip("/")
            status, headers, body = self._response(name, lambda start: serve(environ, start))
            if name == SEARCH_INDEX and status.startswith("200"):
                body = self._with_our_entries(body)
                headers = [("Content-Type", "application/json"), ("Content-Length", f"{len(body)}")]
            start_response(status, headers)
            return [body]

        server.builder = builder
        server.set_app(app)

    def _response(
        self, name: str, serve: Callable[[Any], Iterable[bytes]]
    ) -> tuple[str, list[tuple[str, str]], bytes]:
        """MkDocs' answer, once the page is written. If the site changed meanwhile, its next."""
        starts: list[tuple[str, list[tuple[str, str]]]] = []
        while True:
            with self._turn:
                version = self._version
                if slot := self._slots.get(name):
                    self._write(slot)
            pieces = serve(lambda status, headers: starts.append((status, headers)))
            body = b"".join(pieces)
            getattr(pieces, "close", lambda: None)()
            if version == self._version:
                return *starts[-1], body

    def _write(self, slot: _Slot) -> None:
        page, config = slot.page, slot.context["config"]
        plan = self._plans[page.file.src_uri]
        if slot.written is plan:
            return
        page.content, page.toc = plan.content.html, table_of_contents(plan)
        page.active, options = True, stop_downloads(config.theme)
        try:
            output = slot.template.render(slot.context)
            output = config.plugins.on_post_page(output, page=page, config=config)
        finally:
            page.active = False
            config.theme.update(options)
        write_file(output.encode(errors="xmlcharrefreplace"), page.file.abs_dest_path)
        slot.written = plan

    def _with_our_entries(self, index: bytes) -> bytes:
        with self._turn:
            slots, plans = list(self._slots.values()), self._plans
        if not slots:
            return index
        pages = [(slot.page, plans[slot.page.file.src_uri]) for slot in slots]
        return self._search.added_to(index, pages, slots[0].context["config"])


# PART: Add the skills to the search index of a served site, reading only the pages that changed.

SEARCH_INDEX = "search/search_index.json"


class SearchEntries:
    """The entries of each of our pages, as the site's own search plugin writes them."""

    def __init__(self, turn: threading.RLock) -> None:
        self._turn = turn
        self._lock = threading.Lock()
        self._by_url: dict[str, tuple[object, bytes]] = {}

    def added_to(
        self, index: bytes, pages: Sequence[tuple[Page, PagePlan]], config: MkDocsConfig
    ) -> bytes:
        """The built index, with these pages in the place of their stand-ins."""
        if (indexer := _indexer_of(config)) is None:
            return index
        settings, urls = (type(indexer), repr(indexer.config)), {page.url for page, _ in pages}
        with self._lock:
            known, self._by_url = self._by_url, {}
            for page, plan in (each for each in pages if each[1].is_searched):
                # Where its links lead makes no difference to a page's words.
                inputs = settings, plan.make, plan.arguments
                old_inputs, entries = known.get(page.url, (None, b""))
                if old_inputs != inputs:
                    with self._turn:
                        entries = _as_json(_entries_of(page, plan.for_search(), indexer))
                    time.sleep(0.001)  # Whoever waits for a turn gets it now.
                self._by_url[page.url] = inputs, entries
            ours = [entries for _, entries in self._by_url.values()]
        fields = json.loads(index)
        # Without a prebuilt index, which would lack our pages, the browser makes its own.
        fields.pop("index", None)
        others = [e for e in fields.pop("docs") if e["location"].partition("#")[0] not in urls]
        entries = b",".join(filter(None, [_as_json(others), *ours]))
        return b'{"docs":[%b],%b}' % (entries, _as_json(fields))


def _indexer_of(config: MkDocsConfig) -> Any:
    """The `SearchIndex` of MkDocs' or Material's search plugin."""
    found = (getattr(plugin, "search_index", None) for plugin in config.plugins.values())
    return next((each for each in found if hasattr(each, "add_entry_from_context")), None)


def _entries_of(page: Page, plan: PagePlan, indexer: Any) -> object:
    page = copy.copy(page)
    page.content, page.toc = searchable_html(plan), searchable_headings(plan)
    own = type(indexer)(**indexer.config)
    own.add_entry_from_context(page)
    return own.entries if hasattr(own, "entries") else getattr(own, "_entries", [])


def _as_json(container: object) -> bytes:
    """The items of a list or a table, without its brackets."""
    return json.dumps(container, separators=(",", ":"), default=str)[1:-1].encode()


# PART: What we change about the theme: no downloads on our pages, and no compiling on each save.

_DOWNLOADS = ("highlightjs", "font")
_EMPTY_SHEETS = '<style id="hljs-light"></style><style id="hljs-dark"></style>'


class CompiledTemplates(BytecodeCache):
    """A cache of the theme's compiled templates that outlives a rebuild.

    Jinja drops an entry whose template has changed.
    """

    def __init__(self) -> None:
        self._entries: dict[str, bytes] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        if bucket.key in self._entries:
            bucket.bytecode_from_string(self._entries[bucket.key])

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._entries[bucket.key] = bucket.bytecode_to_string()


def stop_downloads(theme: Theme) -> dict[str, object]:
    """Turn off the theme's downloads.

    Returns the options as they were, for the site's other pages.
    """
    before = {key: theme[key] for key in _DOWNLOADS if key in theme}
    theme.update(dict.fromkeys(before, False))
    return before


def with_working_dark_mode(html: str) -> str:
    """The page with empty highlight.js style sheets, if its dark mode lacks them.

    MkDocs' dark mode switches two such sheets, and throws if they are missing.
    """
    head, end, body = html.partition("</head>")
    if end and 'js/darkmode.js"' in body and 'id="hljs-light"' not in head:
        return f"{head}{_EMPTY_SHEETS}{end}{body}"
    return html
