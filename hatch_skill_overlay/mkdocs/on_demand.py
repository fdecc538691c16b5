"""Make a page of a served site when a browser asks for it, so that a save costs one page."""

from __future__ import annotations

import posixpath
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jinja2 import Template
from mkdocs.livereload import LiveReloadServer
from mkdocs.structure.pages import Page
from mkdocs.utils import write_file
from mkdocs.utils.templates import TemplateContext

from hatch_skill_overlay.mkdocs.contents import table_of_contents
from hatch_skill_overlay.mkdocs.search import SEARCH_INDEX, SearchEntries
from hatch_skill_overlay.mkdocs.site import PagePlan
from hatch_skill_overlay.mkdocs.theme import stop_downloads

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
