"""Add the skills to the search index of a served site, reading only the pages that changed."""

from __future__ import annotations

import copy
import json
import threading
import time
from collections.abc import Sequence
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.pages import Page

from hatch_skill_overlay.mkdocs.contents import searchable_headings, searchable_html
from hatch_skill_overlay.mkdocs.site import PagePlan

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
