"""Parse what the user typed as a source: a path, a git repository or a Python package."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from urllib.parse import unquote

from hatch_skill_overlay.context.packages import PACKAGE_PREFIX, normalize_package_name
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, stays_inside
from hatch_skill_overlay.document.names import is_skill_file

PROTOCOLS = ("https", "http", "ssh", "git", "file")
ARCHIVE_ENDING = re.compile(r"\.(zip|skill|whl|tgz|tar(\.\w+)?)$", re.IGNORECASE)

_URL = re.compile(r"(?:git\+)?([a-z][\w+]*)://(?:([^/]*)@)?(.*)", re.DOTALL)
_SCP_LIKE = re.compile(r"(?:\w[\w.-]*@\w[\w.-]*|\w[\w-]*\.[\w.-]+):")
_SHORT_FORM = re.compile(r"(?:(github|gitlab)(?::|\.com/))?(\w[\w.-]*/[\w.-]+)(/[^#@]*)?")
_HOST = re.compile(r"(\w[\w.-]*|\[[\w:]+\])(:\d+)?(/|$)")
_WEB_PAGE = re.compile(r"([^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)(?:/(.*))?")
# GitLab's groups nest, so outside GitHub only `.git/` ends the repository.
_REPOSITORY_AND_FOLDER = re.compile(r"(github\.com/[^/]+/[^/]+|.+?\.git)/(.+)")


class SourceError(SkillOverlayError):
    """What the user named is no source: it is misspelt, missing or of another kind."""


class SourceKind(Enum):
    PATH = auto()
    GIT = auto()
    PACKAGE = auto()


@dataclass(frozen=True)
class Address:
    """Where a source of skills lies."""

    kind: SourceKind
    location: str
    """An absolute path, a URL without its login, or a package's name."""
    path: str = ""
    """A folder in the repository."""
    ref: str = ""
    skill: str = ""
    environment: str = ""
    """The Python environment that a package was installed from before."""
    login: str = field(default="", repr=False, compare=False)
    """The text before the URL's `@`. It goes to git, and nowhere else."""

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
        """The last part of the location."""
        last = re.split(r"[/\\:]", self.location.removesuffix("/.git"))[-1]
        return unquote(last).removesuffix(".git") if self.kind is SourceKind.GIT else last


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
        return _with_ref_and_skill(Address(SourceKind.GIT, str(repository)), f"#{fragment}")
    hint = "Name a folder or an archive, a git URL, OWNER/REPO or py:PACKAGE."
    raise bad_source("there is no such path", hint, path)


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
        raise bad_source(f"we do not fetch by {protocol}", f"Use one of: {', '.join(PROTOCOLS)}.")
    if protocol != "file" and not _HOST.match(rest):
        raise bad_source("this URL has no valid host", "In a password, write '/' as %2F.")
    if protocol == "ssh" and login[:1].isalnum():
        return _parse_repository(f"ssh://{login.partition(':')[0]}@", rest)
    return replace(_parse_repository(f"{protocol}://", rest), login=login)


def require_safe(address: Address) -> Address:
    """Return the address, or raise if git could take its ref for an option or its path escapes."""
    if re.search(r"^[-+]|[\s:~^*?\[\\\x00-\x1f]|\.\.", address.ref):
        raise bad_source(f"{address.ref!r} is not a valid ref", "Name a branch, a tag or a commit.")
    if address.path and not stays_inside(address.path):
        raise bad_source(f"{address.path!r} leads out of the repository", "Write it without '..'.")
    if not address.location.isprintable():
        raise bad_source("this source has a control character", "Type it again.")
    return address


def _parse_short_form(text: str) -> Address | None:
    """Return the address for `OWNER/REPO` and the like, unless it looks like a mistyped path."""
    short = _SHORT_FORM.match(text)
    if not short or text[short.end() : short.end() + 1] not in ("", "#", "@"):
        return None
    starts_at_a_folder = reader.exists(absolute_path(text.partition("/")[0]))
    if not short[1] and (starts_at_a_folder or ARCHIVE_ENDING.search(short[0])):
        return None
    return parse_remote(f"https://{short[1] or 'github'}.com/{text[short.start(2) :]}")


def _parse_repository(prefix: str, rest: str) -> Address:
    """Split the rest of a URL into the repository, a folder in it, a ref and a skill."""
    ending = re.search(r"#.*|(?<=[^/])@[^/]*$", rest, re.DOTALL)
    place = rest[: ending.start() if ending else None].partition("?")[0].rstrip("/")
    ref = path = ""
    if prefix.startswith("http") and (page := _WEB_PAGE.fullmatch(place)):
        place, ref, path = page[1], unquote(page[2]), unquote(page[3] or "")
    elif parts := _REPOSITORY_AND_FOLDER.fullmatch(place):
        place, path = parts.groups()
    elif ARCHIVE_ENDING.search(place) and not place.endswith(".skill"):
        raise bad_source("only git repositories are fetched", "Download the file, then name it.")
    folder, _, last = path.rpartition("/")
    if is_skill_file(last) or path == ".git":
        path = folder
    address = Address(SourceKind.GIT, prefix + place, path, ref)
    return _with_ref_and_skill(address, ending[0] if ending else "")


def _with_ref_and_skill(address: Address, ending: str) -> Address:
    """Return the address with the ending `#REF`, `@SKILL` or `#REF@SKILL`."""
    ref, _, skill = ending.removeprefix("#").partition("@")
    # Repositories of many packages name their tags like `kit@1.0.0`.
    if ref and (tag := re.fullmatch(r"#(.+?@v?\d+\.[^@]*)(?:@(.*))?", ending)):
        ref, skill = tag.groups("")
    return require_safe(replace(address, ref=unquote(ref) or address.ref, skill=skill))


def bad_source(message: str, hint: str, path: Path | None = None) -> SourceError:
    """Return the error to raise for a source that cannot be installed from."""
    return SourceError(error("install.source", message, path, hint=hint))
