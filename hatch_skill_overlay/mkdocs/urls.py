"""Where each skill and each of its files lies in the site, and how pages link to them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import text_in

INDEX = "index.md"
INSTALLED = "installed/"
HOSTS = "for/"
FILES_ID = "so-files"
FILE_LIST = f"#{FILES_ID}"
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


@dataclass(frozen=True, eq=False)
class Targets:
    """The source in the site of each file and folder that can be linked to, by `skill/path`.

    It is large and all pages share it, so it is compared by identity.
    """

    uris: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Links:
    """Resolves the links of one page."""

    uri: str
    directory_urls: bool
    folder: str = ""
    file: str = ""
    """The skill's folder, and the file in it that the page shows."""
    targets: Targets = field(default=Targets())
    missing: frozenset[str] = frozenset()
    """The links of the skill that lead to nothing on disk, as paths from its folder."""
    prefix: str = ""
    """The way to the plugin's folder, for a page that stands outside it."""
    is_for_search: bool = False
    """Whether only the page's words are wanted, which spares the work on its HTML."""

    def to_uri(self, uri: str) -> str:
        anchor = FILE_LIST if uri.endswith(FILE_LIST) else ""
        uri = uri.removesuffix(FILE_LIST)
        target, here = self._url(uri), posixpath.dirname(self._url(self.uri))
        relative = self.prefix + posixpath.relpath(f"/{target}", f"/{here}")
        return quote(relative + ("/" if target.endswith("/") or not target else "")) + anchor

    def resolve(self, href: str) -> str | None:
        """The URL for a link in the text; `None` if it leads to no page, or to a script."""
        if href.startswith("#") or is_web(href):
            return href
        _, mark, fragment = href.partition("#")
        url = self._first_of(self._paths_of(href))
        return url if url is None or "#" in url else f"{url}{mark}{fragment}"

    def is_missing(self, href: str) -> bool:
        return self._paths_of(href)[0] in self.missing

    def named(self, word: str) -> str | None:
        """The URL of the other file that a word in backticks names, if any."""
        skill = posixpath.basename(self.folder).rpartition(":")[2]
        if not (paths := list(paths_named(word, skill))):
            return None
        paths += self._paths_of(word)[:1]
        return None if self.file in paths else self._first_of(paths)

    def _paths_of(self, href: str) -> tuple[str, str]:
        """Where a link leads from its file, and from the skill's folder, as agents read it."""
        path = unquote(re.split(r"[#?]", href)[0])
        from_file = posixpath.normpath(posixpath.join(posixpath.dirname(self.file), path))
        return from_file, from_file if path.startswith("..") else path

    def _first_of(self, paths: Iterable[str]) -> str | None:
        uris = self.targets.uris
        for path in paths:
            wanted = posixpath.normpath(posixpath.join(self.folder, path))
            as_skill = uris.get(posixpath.normpath(f"{wanted}/{SKILL_FILE}"))
            if uri := as_skill or uris.get(wanted):
                return self.to_uri(uri)
        return None

    def _url(self, uri: str) -> str:
        if not uri.endswith(".md"):
            return uri
        folder, name = posixpath.split(uri.removesuffix(".md"))
        if name in _INDEX_NAMES:
            return posixpath.join(folder, "" if self.directory_urls else "index.html")
        return posixpath.join(folder, f"{name}/" if self.directory_urls else f"{name}.html")


def is_web(href: str) -> bool:
    return bool(re.match(r"https?://|mailto:", href, re.IGNORECASE))


# PART: Which of a skill's files a word of its text may name.

WORD = re.compile(r"(?<![\w./~${}@+-])[\w./~${}@+-]*\w")
_OWN_FOLDER = re.compile(r"[${]+\w*(skill_?(dir|root|path)|base_?dir)\w*\}*", re.IGNORECASE)


def paths_named(word: str, skill: str) -> Iterator[str]:
    """The paths from the folder of this skill that the word may mean, the likeliest first.

    Skills name a file from their own folder, from the folder of all skills, or by where it is
    installed, as in `~/.claude/skills/kit/review/checklist.md`.
    """
    if "." not in word:
        return
    parts = word.split("/")
    if _OWN_FOLDER.fullmatch(parts[0]):
        yield posixpath.normpath("/".join(parts[1:]))
        return
    if parts[0] not in ("", "~"):
        yield posixpath.normpath(word)
    # Any other path that merely ends like a skill's file is one of the user's project.
    starts = [0] if "skills" not in parts else range(parts.index("skills") + 1, len(parts))
    for first, *rest in (parts[start:] for start in starts):
        if rest and first not in ("", "~", ".", ".."):
            yield posixpath.normpath("/".join(rest if first == skill else ["..", first, *rest]))
