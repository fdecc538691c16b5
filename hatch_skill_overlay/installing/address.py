"""Parse what the user typed as a source: a path, a git repository, a site or a Python package."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from hatch_skill_overlay.context.packages import PACKAGE_PREFIX, normalize_package_name
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, folders_above, stays_inside
from hatch_skill_overlay.document.names import is_skill_file

PROTOCOLS = ("https", "http", "ssh", "git", "file")
ARCHIVE_ENDING = re.compile(r"\.(zip|skill|whl|tgz|tar(\.\w+)?)$", re.IGNORECASE)

_URL = re.compile(r"(?:git\+)?([a-z][\w+]*)://(?:([^/]*)@)?(.*)", re.DOTALL)
_SCP_LIKE = re.compile(r"(?:\w[\w.-]*@\w[\w.-]*|\w[\w-]*\.[\w.-]+):(?!:)")
_SHORT_FORM = re.compile(r"(?:(github|gitlab)(?::|\.com/))?(\w[\w.-]*/[\w.-]+)(/[^#@]*)?")
_HOST = re.compile(r"(\w[\w.-]*|\[[\w:]+\])(:\d+)?(/|$)")
_GIT_HOST = re.compile(
    r"https?://(www\.)?(github\.com|gitlab\.com|bitbucket\.org|codeberg\.org|dev\.azure\.com)/"
)
_INDEX = re.compile(
    r"(.+/\.well-known/(?:agent-)?skills)(?:/index\.json|/([^/.]+)(?:/SKILL\.md)?)?"
)
_WEB_PAGES = (
    r"raw\.githubusercontent\.com(/[^/]+/[^/]+)/(.+)",
    r"(github\.com/[^/]+/[^/]+)/(?:tree|blob|raw|releases/tag|commit(?=/[0-9a-f]{7}))/(.+)",
    r"(bitbucket\.org/[^/]+/[^/]+)/(?:src|branch)/(.+)",
    r"(.+?)/-/(?:tree|blob|raw|tags|commit)/(.+)",
    r"(?!github\.com/|.*\.git/)([^/]+/[^/]+/.+?)/(?:tree|blob|src/(?:branch|tag|commit))/(.+)",
)
"""The pages of git hosts. Each has a repository, and then a ref that a folder may follow."""
_BITBUCKET_SERVER = re.compile(r"(.+)/(projects|users)/([^/]+)/repos/([^/]+)(?:/browse(?:/(.*))?)?")
_AZURE_REFS = {"GB": "refs/heads/", "GT": "refs/tags/", "GC": ""}
_VIEW_KEYS = re.compile(r"tab|plain|raw|_a|display|utm_\w+")
"""The keys of a query that only choose how a page looks, or that say where its link was found."""
# GitLab's groups nest, so outside GitHub only `.git/` ends the repository.
_REPOSITORY_AND_FOLDER = re.compile(r"(github\.com/[^/]+/[^/]+|.+?\.git)/(.+)")


class SourceError(SkillOverlayError):
    """What the user named is no source: it is misspelt, missing or of another kind."""


class SourceKind(Enum):
    PATH = auto()
    GIT = auto()
    SITE = auto()
    PACKAGE = auto()


@dataclass(frozen=True)
class Address:
    """Where a source of skills lies."""

    kind: SourceKind
    location: str
    """An absolute path, a package's name, or the URL of a repository or an index with no login."""
    path: str = ""
    """A folder in the repository."""
    ref: str = ""
    skill: str = ""
    environment: str = ""
    """The Python environment that a package was installed from before."""
    login: str = field(default="", repr=False, compare=False)
    """The text before the URL's `@`. It goes to that server, and nowhere else."""
    is_page: bool = field(default=False, compare=False)
    """Whether the address is a web page's, so that `path` may begin with the rest of the ref."""

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.location)

    @property
    def repository(self) -> str:
        """A key that is the same for every spelling of one repository's URL."""
        bare = re.sub(r"^\w+://([^/]*@)?(localhost(?=/))?|^[\w.-]+@", "", self.location)
        return bare.replace(":", "/").removesuffix("/.git").removesuffix(".git").casefold()

    @property
    def name(self) -> str:
        """The last part of the location; or, for a site, its host and path."""
        if self.kind is SourceKind.SITE:
            return self.location.partition("://")[2].rpartition("/.well-known/")[0]
        last = re.split(r"[/\\:]", self.location.removesuffix("/.git"))[-1]
        return unquote(last).removesuffix(".git") if self.kind is SourceKind.GIT else last

    @property
    def may_be_site(self) -> bool:
        """Whether this is a URL that says nothing of git, so that only its server can tell."""
        is_git = self.ref or self.path or self.location.endswith(".git")
        return self.location.startswith("http") and not (is_git or _GIT_HOST.match(self.location))

    def settled(self, refs: Collection[str]) -> Address:
        """Return the address with the longest ref that it can mean, of these full names.

        A ref may hold a `/` or an `@`, which also stand before a folder and a skill.
        """
        start = "/".join(filter(None, [self.ref, self.path if self.is_page else ""]))
        path = "" if self.is_page else self.path
        readings = [(f"{start}@{self.skill}", path, "")] if self.skill else []
        readings.append((start, path, self.skill))
        for ref in reversed(folders_above(start) if self.is_page else []):
            readings.append((ref, start[len(ref) + 1 :], self.skill))
        for ref, path, skill in readings:
            if any(name in refs for name in full_ref_names(ref)):
                short = re.sub(r"^refs/(heads|tags)/", "", ref)
                if next((name for name in full_ref_names(short) if name in refs), None) == ref:
                    ref = short
                return require_safe(replace(self, ref=ref, path=path, skill=skill, is_page=False))
        return self


def full_ref_names(ref: str) -> tuple[str, ...]:
    """Return the names that a ref may stand for, in the order in which git tries them."""
    return ref, f"refs/tags/{ref}", f"refs/heads/{ref}"


def parse_address(text: str) -> Address:
    """Return the address that the text names. A path that exists always wins."""
    path = absolute_path(text)
    if reader.exists(path):
        is_bare = reader.is_file(path / "HEAD") and reader.is_dir(path / "objects")
        return Address(SourceKind.GIT if is_bare else SourceKind.PATH, str(path))
    if text.startswith(PACKAGE_PREFIX):
        return parse_package(text)
    if address := parse_remote(text) or _parse_short_form(text):
        return address
    folder, _, fragment = text.partition("#")
    if fragment and reader.is_dir(repository := absolute_path(folder)):
        return _with_ending(Address(SourceKind.GIT, str(repository)), f"#{fragment}")
    hint = "Name a folder or an archive, a git URL, OWNER/REPO, a site's URL or py:PACKAGE."
    raise bad_source("this path does not exist", hint, path)


def parse_package(text: str) -> Address:
    """Return the address for `py:PACKAGE` or `py:PACKAGE@SKILL`."""
    name, _, skill = text.removeprefix(PACKAGE_PREFIX).partition("@")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name):
        hint = "Write py:NAME, with no version: the version in your environment is taken."
        raise bad_source("this is not the name of a Python package", hint)
    return Address(SourceKind.PACKAGE, normalize_package_name(name), skill=skill)


def parse_remote(text: str) -> Address | None:
    """Return the address if the text is a URL or reads `git@host:path`."""
    if start := _SCP_LIKE.match(text):
        return _parse_repository(start[0], text[start.end() :])
    if not (url := _URL.fullmatch(text)):
        return None
    protocol, login, rest = url.groups("")
    if protocol not in PROTOCOLS:
        hint = f"Use one of: {', '.join(PROTOCOLS)}."
        raise bad_source(f"cannot fetch by the protocol {protocol}", hint)
    if protocol != "file" and not _HOST.match(rest):
        raise bad_source("this URL has no valid host", "In a password, write '/' as %2F.")
    if protocol == "ssh" and login[:1].isalnum():
        return _parse_repository(f"ssh://{login.partition(':')[0]}@", rest)
    return replace(_parse_repository(f"{protocol}://", rest), login=login)


def require_safe(address: Address) -> Address:
    """Return the address, or raise if git could take its ref for an option or its path escapes."""
    if re.search(r"^[-+]|[\s:~^*?\[\\\x00-\x1f]|\.\.", address.ref):
        raise bad_source(
            f"{address.ref!r} is not a valid name in git", "Name a branch, a tag or a commit."
        )
    if address.path and not stays_inside(address.path):
        raise bad_source(
            f"{address.path!r} leads out of the repository", "Write the path without '..'."
        )
    if not address.location.isprintable():
        raise bad_source("this source has a control character", "Type it again.")
    return address


def _parse_short_form(text: str) -> Address | None:
    """Return the address for `OWNER/REPO` and the like, unless it looks like a mistyped path."""
    short = _SHORT_FORM.match(text)
    if not short or text[short.end() : short.end() + 1] not in ("", "#", "@", "?"):
        return None
    starts_at_a_folder = reader.exists(absolute_path(text.partition("/")[0]))
    if not short[1] and (starts_at_a_folder or ARCHIVE_ENDING.search(short[0])):
        return None
    return parse_remote(f"https://{short[1] or 'github'}.com/{text[short.start(2) :]}")


def _parse_repository(prefix: str, rest: str) -> Address:
    """Split the rest of a URL into the repository or index, a folder, a ref and a skill."""
    ending = re.search(r"#.*|(?<=[^/=])@[^/&#]*$", rest, re.DOTALL)
    place, _, query = rest[: ending.start() if ending else None].partition("?")
    address = _with_query(_parse_place(prefix, place.rstrip("/")), query)
    folder, _, last = address.path.rpartition("/")
    if is_skill_file(last) or address.path == ".git":
        address = replace(address, path=folder)
    address = _with_ending(address, ending[0] if ending else "")
    if address.kind is SourceKind.SITE and (address.ref or address.path):
        hint = "Name only its URL, and the skills."
        raise bad_source("the URL of a site cannot name a ref or a folder", hint)
    return address


def _parse_place(prefix: str, place: str) -> Address:
    """Return the address for a URL that has no query, fragment or `@SKILL`."""
    if prefix.startswith("http"):
        place = re.sub(r"^www\.(?=github\.com/)", "", place)
        for pattern in _WEB_PAGES:
            if page := re.fullmatch(pattern, place):
                location = prefix + re.sub("^/", "github.com/", page[1])
                ref, _, path = unquote(page[2]).partition("/")
                if place[: page.start(2)].endswith("/branch/"):  # A tag may have the same name.
                    ref = f"refs/heads/{ref}"
                return Address(SourceKind.GIT, location, path, ref, is_page=True)
        if page := _BITBUCKET_SERVER.fullmatch(place):
            owner = f"~{page[3]}" if page[2] == "users" else page[3]
            location = f"{prefix}{page[1]}/scm/{owner}/{page[4]}.git"
            return Address(SourceKind.GIT, location, unquote(page[5] or ""))
        if not _GIT_HOST.match(prefix + place) and (index := _INDEX.fullmatch(place)):
            return Address(SourceKind.SITE, f"{prefix}{index[1]}/index.json", skill=index[2] or "")
    if parts := _REPOSITORY_AND_FOLDER.fullmatch(place):
        return Address(SourceKind.GIT, prefix + parts[1], parts[2].lstrip("/"))
    if "/" in place and ARCHIVE_ENDING.search(place) and not place.endswith(".skill"):
        hint = "Download the file, then name it."
        raise bad_source("only git repositories and sites with an index are fetched", hint)
    return Address(SourceKind.GIT, prefix + place)


def _with_query(address: Address, query: str) -> Address:
    """Return the address with the ref and the folder that a query names. Refuse any other key."""
    for key, value in parse_qsl(query.replace("+", "%2B"), keep_blank_values=True):
        if key in ("ref", "at"):
            address = _with_ref(address, value)
        elif key == "version" and value[:2] in _AZURE_REFS:
            address = _with_ref(address, _AZURE_REFS[value[:2]] + value[2:])
        elif key == "ref_type" and value in ("heads", "tags") and address.ref:
            address = replace(address, ref=f"refs/{value}/{address.ref}")
        elif key == "path" and not address.path:
            address = replace(address, path=value.strip("/"), is_page=False)
        elif not _VIEW_KEYS.fullmatch(key):
            # A word with no value may be a token.
            part = f"{key!r} in this URL's query" if value else "this URL's query"
            hint = "Remove that part. To choose a folder and a branch, write URL.git/PATH#BRANCH."
            raise bad_source(f"{part} is not supported", hint)
    return address


def _with_ending(address: Address, ending: str) -> Address:
    """Return the address with the ending `#REF`, `@SKILL` or `#REF@SKILL`."""
    text = ending.removeprefix("#")
    # No skill has a name like the end of the tags `@acme/kit` and `kit@1.0.0`.
    parts = re.fullmatch(r"(.*)@(?!v?\d+\.)([^@/]*)" if ending != text else "()@(.*)", text)
    ref, skill = map(unquote, parts.groups() if parts else (text, ""))
    if skill and address.skill not in ("", skill):
        message = f"this address names two skills, {address.skill!r} and {skill!r}"
        raise bad_source(message, "Take one out.")
    return require_safe(replace(_with_ref(address, ref), skill=skill or address.skill))


def _with_ref(address: Address, ref: str) -> Address:
    """Return the address with this ref, or raise if it names another one already."""
    if not (ref and address.ref):
        return replace(address, ref=ref or address.ref)
    if ref in full_ref_names(address.ref) or address.ref in full_ref_names(ref):
        return replace(address, ref=max(ref, address.ref, key=len), is_page=False)
    if address.is_page and f"{address.ref}/{address.path}/".startswith(f"{ref}/"):
        path = address.path[len(ref) - len(address.ref) :]
        return replace(address, ref=ref, path=path, is_page=False)
    message = f"this address names two refs, {address.ref!r} and {ref!r}"
    hint = "Remove one of them. What follows a '#' is a ref, not a place in a page."
    raise bad_source(message, hint)


def bad_source(message: str, hint: str, path: Path | None = None) -> SourceError:
    """Return the error to raise for a source that cannot be installed from."""
    return SourceError(error("install.source", message, path, hint=hint))
