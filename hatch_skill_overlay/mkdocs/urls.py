"""Where each skill and each of its files lies in the site, and how pages link to them.

As in MkDocs, a URI is the path of a page's source, such as `skills/qa.md`. A URL is its address.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote

from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import text_or_none

SEARCH_INDEX = "search/search_index.json"
FILES_ID = "so-files"
FILES_ANCHOR = f"#{FILES_ID}"
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif")
PATH_LIKE_WORD = re.compile(r"(?<![\w./~${}@+-])[\w./~${}@+-]*\w")
INDEX_NAMES = ("index", "README")
"""MkDocs takes a page with such a name for the page of the folder around it."""

_DOWNLOADS = (*IMAGES, ".zip", ".gz", ".ttf", ".otf", ".woff2", ".docx", ".xlsx", ".pptx", ".pdf")
_SKILL_FOLDER_VARIABLE = re.compile(r"[${]+\w*(skill_?(dir|root|path)|base_?dir)\w*\}*", re.I)


def file_uri(folder: str, path: str, content: bytes) -> str:
    """Return the URI of a skill's file: a page for text, and a download for anything else.

    No file keeps a name that a browser would run, such as `.html`.
    """
    if text_or_none(content) is None:
        suffix = "" if path.lower().endswith(_DOWNLOADS) else ".bin"
    else:
        suffix = "_.md" if posixpath.basename(path) in INDEX_NAMES else ".md"
    return f"{folder}/files/{path}{suffix}"


def is_web_link(href: str) -> bool:
    return bool(re.match(r"https?://|mailto:", href, re.IGNORECASE))


def looks_like_path(word: str) -> bool:
    return "." in word or "/" in word


def paths_meant_by(word: str, skill: str) -> Iterator[str]:
    """Yield the paths from the skill's folder that a word may mean, the likeliest first.

    Skills name a file from their own folder, from the folder of all skills, or by where it is
    installed, as in `~/.claude/skills/kit/review/checklist.md`.
    """
    parts = word.split("/")
    if _SKILL_FOLDER_VARIABLE.fullmatch(parts[0]):
        yield posixpath.normpath("/".join(parts[1:]))
        return
    if parts[0] not in ("", "~"):
        yield posixpath.normpath(word)
    # Any other path that merely ends like a skill's file belongs to the user's project.
    starts = range(parts.index("skills") + 1, len(parts)) if "skills" in parts else [0]
    for first, *rest in (parts[start:] for start in starts):
        if rest and first not in ("", "~", ".", ".."):
            yield posixpath.normpath("/".join(rest if first == skill else ["..", first, *rest]))


@cache
def _url_of(uri: str, use_directory_urls: bool) -> str:
    return File(uri, None, "", use_directory_urls).url


@dataclass(frozen=True)
class Links:
    """Turns the links of one page into relative URLs."""

    page: File
    targets: Mapping[str, str]
    """The URI of each file and folder that a link can lead to, by `SKILL_FOLDER/PATH`."""
    skill_folder: str
    file: str
    """The path, from the skill's folder, of the file that the page shows."""

    def url_of_uri(self, uri: str) -> str:
        """Return the URL, relative to this page, of the page with this source path."""
        source, uses_folders = uri.removesuffix(FILES_ANCHOR), self.page.use_directory_urls
        target, here = _url_of(source, uses_folders), _url_of(self.page.src_uri, uses_folders)
        return get_relative_url(target, here) + uri.removeprefix(source)

    def url_of_link(self, href: str) -> str | None:
        """Return the URL for a link in the text, or `None` if it leads to no page or a script."""
        if href.startswith("#") or is_web_link(href):
            return href
        _, mark, fragment = href.partition("#")
        url = self._first_url(self._linked_paths(href))
        return url if url is None or "#" in url else f"{url}{mark}{fragment}"

    def url_of_word(self, word: str) -> str | None:
        """Return the URL of the other file that a word in backticks names, if there is one."""
        skill = posixpath.basename(self.skill_folder).rpartition(":")[2]
        if not (paths := list(paths_meant_by(word, skill))):
            return None
        paths += self._linked_paths(word)[:1]
        url = None if self.file in paths else self._first_url(paths)
        # A plain word such as `test` may name a script, but hardly a folder or another skill.
        is_file = self.targets.get(f"{self.skill_folder}/{word}", "#").count("#") == 0
        return url if is_file or looks_like_path(word) else None

    def _linked_paths(self, href: str) -> list[str]:
        """Return where a link leads from its file, and then from the skill's folder."""
        path = unquote(re.split(r"[#?]", href)[0])
        from_file = posixpath.normpath(posixpath.join(posixpath.dirname(self.file), path))
        return [from_file] if path.startswith("..") else [from_file, path]

    def _first_url(self, paths: Iterable[str]) -> str | None:
        """Return the URL of the first of these paths that the site has a page or download for."""
        for path in paths:
            target = posixpath.normpath(posixpath.join(self.skill_folder, path))
            skill_uri = self.targets.get(posixpath.normpath(f"{target}/{SKILL_FILE}"))
            if uri := skill_uri or self.targets.get(target):
                return self.url_of_uri(uri)
        return None
