"""Answer a browser's requests for the skills' pages, in front of MkDocs' own server.

A page is made when it is asked for, so that a save costs one page and no build of the site.
"""

from __future__ import annotations

import json
import posixpath
import threading
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from jinja2 import Template
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.contrib.search import SearchPlugin
from mkdocs.livereload import LiveReloadServer
from mkdocs.structure.pages import Page
from mkdocs.utils.templates import TemplateContext

from hatch_skill_overlay.mkdocs.pages import Site
from hatch_skill_overlay.mkdocs.search import search_entries
from hatch_skill_overlay.mkdocs.urls import SEARCH_INDEX

STAND_IN = Template('<meta http-equiv="refresh" content="1">')
"""What MkDocs' build writes for a skill's page. A browser that gets it mid-build asks again."""

_CHANGES = "skill-overlay-changes"
"""The address at which the script of an open page waits for a new version of the site."""
_LONGEST_WAIT_SECONDS = 60


class PageServer:
    """Serves the deferred pages and their search entries, and tells open pages of each change."""

    _site: Site
    _config: MkDocsConfig

    def __init__(self, lock: threading.Condition) -> None:
        self.deferred: dict[str, tuple[Page, Template, TemplateContext]] = {}
        """The pages that MkDocs' build has prepared and not rendered, by their path in the site."""
        self._lock = lock
        self._version = ""
        self._known_entries: dict[str, tuple[object, list[dict[str, object]]]] = {}

    def show(self, site: Site, config: MkDocsConfig) -> None:
        """Serve this site from now on, and reload the open pages."""
        with self._lock:
            self._site, self._config, self._version = site, config, uuid.uuid4().hex
            self._lock.notify_all()

    def attach_to(self, server: LiveReloadServer) -> None:
        """Make MkDocs' server pass requests for the skills' pages and search index to us."""
        build, mkdocs_app = server.builder, server.get_app()
        assert mkdocs_app is not None

        def build_alone() -> None:
            with self._lock:
                build()

        def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            path = environ["PATH_INFO"].encode("latin-1").decode("utf-8", "ignore")
            path = path.removeprefix(server.mount_path) + "index.html" * path.endswith("/")
            path = posixpath.normpath(f"/{path}").lstrip("/")
            if path == SEARCH_INDEX:
                kind, text = "application/json", self._search_index()
            elif path == _CHANGES:
                kind, text = "text/event-stream", self._next_change(environ["QUERY_STRING"])
            else:
                kind, text = "text/html", self._render_page(path)
            if text is None:
                return mkdocs_app(environ, start_response)
            start_response("200 OK", [("Content-Type", kind)])
            return [text.encode(errors="xmlcharrefreplace")]

        server.builder = build_alone
        server.set_app(app)

    def _next_change(self, version: str) -> str:
        """Wait until the site has another version, and return a server-sent event."""
        with self._lock:
            is_new = self._lock.wait_for(lambda: self._version != version, _LONGEST_WAIT_SECONDS)
        return "data: changed\n\n" if is_new else "retry: 100\n\n"

    def _render_page(self, path: str) -> str | None:
        with self._lock:
            if path not in self.deferred:
                return None
            page, template, context = self.deferred[path]
            html, document = self._site.render(page.file)
            page.content = f'{html}<div hidden data-so-changes="/{_CHANGES}?{self._version}"></div>'
            page.toc, page.active = document.table_of_contents(), True
            try:
                output = template.render(context)
                return self._config.plugins.on_post_page(output, page=page, config=self._config)
            finally:
                page.active = False

    def _search_index(self) -> str | None:
        """Return the built search index, with the deferred pages in the place of the stand-ins."""
        with self._lock:
            site, config = self._site, self._config
            pages = [page for page, _, _ in self.deferred.values()]
            try:
                index = json.loads(Path(config.site_dir, SEARCH_INDEX).read_bytes())
            except FileNotFoundError:
                return None
        urls = {page.url for page in pages}
        entries = [each for each in index["docs"] if each["location"].partition("#")[0] not in urls]
        is_plain = any(type(plugin) is SearchPlugin for plugin in config.plugins.values())
        for page in pages:
            if not (site_page := site.pages[page.file.src_uri]).is_searched:
                continue
            inputs = site_page.view, page.url, page.title, is_plain
            known = self._known_entries.get(page.url)
            if known is None or known[0] != inputs:
                with self._lock:
                    _, document = site.render(page.file, is_for_search=True)
                title, sections, boost = str(page.title), document.sections, site_page.boost
                known = inputs, search_entries(page.url, title, sections, boost, is_plain)
                self._known_entries[page.url] = known
                time.sleep(0.001)  # A thread that waits for the lock gets it now.
            entries += known[1]
        # A prebuilt index would lack these pages. Without one, the browser makes its own.
        index.pop("index", None)
        return json.dumps({**index, "docs": entries})
