"""Where each skill and each of its files lies in the site, and how pages link to them."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import text_in

INDEX = "index.md"
INSTALLED = "installed/"
HOSTS = "for/"
_INDEX_NAMES = ("index", "README")
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif")
_DOWNLOADS = (*IMAGES, ".zip", ".gz", ".ttf", ".otf", ".woff2", ".docx", ".xlsx", ".pptx", ".pdf")


def page_uri(slug: str) -> str:
    """A page's source, below the plugin's folder. MkDocs takes `index.md` for the folder's own."""
    return f"{slug}/index.md" if posixpath.basename(slug) in _INDEX_NAMES else f"{slug}.md"


def file_uri(slug: str, path: str, content: bytes) -> str:
    """The source in the site for one of a skill's files.

    Text gets a page. Nothing keeps a name that a browser would run, such as `.html`.
    """
    if text_in(content) is not None:
        is_folders_own = posixpath.basename(path) in _INDEX_NAMES
        return f"{slug}/files/{path}{'_' if is_folders_own else ''}.md"
    return f"{slug}/files/{path}{'' if path.lower().endswith(_DOWNLOADS) else '.bin'}"


@dataclass(frozen=True)
class Links:
    """Resolves the links of one page."""

    uri: str
    directory_urls: bool
    path: str = ""
    """The file that the page shows, as `skill/path`."""
    targets: frozenset[tuple[str, str]] = frozenset()
    """Each file that can be linked to, as `skill/path`, with its source in the site."""

    def to_uri(self, uri: str) -> str:
        target, here = self._url(uri), posixpath.dirname(self._url(self.uri))
        relative = posixpath.relpath(f"/{target}", f"/{here}")
        return quote(relative + ("/" if target.endswith("/") or not target else ""))

    def resolve(self, href: str) -> str | None:
        """The URL for a link in the text; `None` if it leads nowhere, or to a script."""
        if href.startswith("#") or is_web(href):
            return href
        path, mark, fragment = href.partition("#")
        wanted = posixpath.join(posixpath.dirname(self.path), unquote(path.partition("?")[0]))
        wanted, targets = posixpath.normpath(wanted), dict(self.targets)
        uri = targets.get(wanted) or targets.get(f"{wanted}/{SKILL_FILE}")
        return uri and f"{self.to_uri(uri)}{mark}{fragment}"

    def _url(self, uri: str) -> str:
        if not uri.endswith(".md"):
            return uri
        folder, name = posixpath.split(uri.removesuffix(".md"))
        if name in _INDEX_NAMES:
            return posixpath.join(folder, "" if self.directory_urls else "index.html")
        return posixpath.join(folder, f"{name}/" if self.directory_urls else f"{name}.html")


def is_web(href: str) -> bool:
    return bool(re.match(r"https?://|mailto:", href, re.IGNORECASE))
