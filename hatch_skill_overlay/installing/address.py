"""Tell what the user means by a source: a path, a git repository or a Python package."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path, stays_inside
from hatch_skill_overlay.document.data import read_json, text_under, value_at
from hatch_skill_overlay.document.names import is_skill_file

PACKAGE_PREFIX = "py:"
PROTOCOLS = ("https", "http", "ssh", "git", "file")
ARCHIVE_ENDING = re.compile(r"\.(zip|skill|whl|tgz|tar(\.\w+)?)$", re.IGNORECASE)

_GIT_HOSTS = {"github": "https://github.com", "gitlab": "https://gitlab.com"}
_URL = re.compile(r"(?:git\+)?([a-z][\w+]*)://(?:([^/]*)@)?(.*)", re.DOTALL)
_SCP_LIKE = re.compile(r"(?:\w[\w.-]*@\w[\w.-]*|\w[\w-]*\.[\w.-]+):")
_SHORT = re.compile(r"(?:(github|gitlab):|(github|gitlab)\.com/)?(\w[\w.-]*/[\w.-]+)(/[^#@]*)?")
_HOST = re.compile(r"(\w[\w.-]*|\[[\w:]+\])(:\d+)?(/|$)")
_PAGE = re.compile(r"([^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)(?:/(.*))?")
_BELOW = re.compile(r"(github\.com/[^/]+/[^/]+|.+?\.git)/(.+)")


class SourceKind(Enum):
    PATH = auto()
    GIT = auto()
    PACKAGE = auto()


@dataclass(frozen=True)
class Address:
    kind: SourceKind
    location: str
    """An absolute path, a URL without its login, or a package's name."""
    path: str = ""
    """A folder in the repository."""
    ref: str = ""
    skill: str = ""
    login: str = field(default="", repr=False, compare=False)
    """What was typed before the URL's `@`. It goes to git, and nowhere else."""

    @property
    def is_local(self) -> bool:
        return self.kind is not SourceKind.PACKAGE and os.path.isabs(self.location)

    @property
    def repository(self) -> str:
        """The same for each spelling of one repository's URL."""
        bare = re.sub(r"^\w+://([^/]*@)?(localhost(?=/))?|^[\w.-]+@", "", self.location)
        return bare.replace(":", "/").removesuffix("/.git").removesuffix(".git").casefold()

    @property
    def name(self) -> str:
        """The last part of the location."""
        last = re.split(r"[/\\:]", self.location.removesuffix("/.git"))[-1]
        return unquote(last).removesuffix(".git") if self.kind is SourceKind.GIT else last


def parse_address(text: str, base: Path | None = None) -> Address:
    """What the text names. A path that exists, from `base` or the current folder, always wins."""
    if reader.exists(path := absolute_path(text, base)):
        is_bare = reader.is_file(path / "HEAD") and reader.is_dir(path / "objects")
        return Address(SourceKind.GIT if is_bare else SourceKind.PATH, str(path))
    if text.startswith(PACKAGE_PREFIX):
        return package_address(text)
    if address := remote_address(text) or _short_address(text, base):
        return address
    folder, _, fragment = text.partition("#")
    if fragment and reader.is_dir(repository := absolute_path(folder, base)):
        return _with_ending(Address(SourceKind.GIT, str(repository)), f"#{fragment}")
    hint = "Name a folder or an archive, a git URL, OWNER/REPO or py:PACKAGE."
    raise SkillOverlayError(error("install.source", "there is no such path", path, hint=hint))


def package_address(text: str) -> Address:
    name, _, skill = text.removeprefix(PACKAGE_PREFIX).partition("@")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name):
        hint = "Write py:NAME, with no version: the one in your environment is taken."
        raise _invalid("this is no name of a Python package", hint)
    return Address(SourceKind.PACKAGE, package_key(name), skill=skill)


def package_key(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def remote_address(text: str) -> Address | None:
    """The address, if the text is a URL or reads `git@host:path`."""
    if start := _SCP_LIKE.match(text):
        return _in_repository(start[0], text[start.end() :])
    if not (url := _URL.fullmatch(text)):
        return None
    protocol, login, rest = url[1], url[2] or "", url[3]
    if protocol not in PROTOCOLS:
        raise _invalid(f"we do not fetch by {protocol}", f"Use one of: {', '.join(PROTOCOLS)}.")
    if protocol != "file" and not _HOST.match(rest):
        raise _invalid("this URL has no valid host", "In a password, write '/' as %2F.")
    if protocol == "ssh" and login[:1].isalnum():
        return _in_repository(f"ssh://{login.partition(':')[0]}@", rest)
    return replace(_in_repository(f"{protocol}://", rest), login=login)


def checked(address: Address) -> Address:
    """The address, unless git could take its ref for an option, or its path leads out."""
    if re.search(r"^[-+]|[\s:~^*?\[\\\x00-\x1f]|\.\.", address.ref):
        raise _invalid(f"{address.ref!r} is no ref", "Name a branch, a tag or a commit.")
    if address.path and not stays_inside(address.path):
        raise _invalid(f"{address.path!r} leads out of the repository", "Write it without '..'.")
    if not address.location.isprintable():
        raise _invalid("this source has a control character", "Type it again.")
    return address


def _short_address(text: str, base: Path | None) -> Address | None:
    """`owner/repo` and its like, unless it is more likely a mistyped path."""
    short = _SHORT.match(text)
    if not short or text[short.end() : short.end() + 1] not in ("", "#", "@"):
        return None
    host = short[1] or short[2]
    is_beside = reader.exists(absolute_path(text.partition("/")[0], base))
    if not host and (is_beside or ARCHIVE_ENDING.search(short[0])):
        return None
    # GitLab's groups nest, so there only `.git/` or `/-/tree/` ends the repository.
    start = text[short.start(3) :]
    return remote_address(f"{_GIT_HOSTS[host or 'github']}/{start}")


def _in_repository(prefix: str, rest: str) -> Address:
    ending = re.search(r"#.*|(?<=[^/])@[^/]*$", rest, re.DOTALL)
    place = rest[: ending.start() if ending else None].partition("?")[0].rstrip("/")
    ref = path = ""
    if prefix.startswith("http") and (page := _PAGE.fullmatch(place)):
        place, ref, path = page[1], unquote(page[2]), unquote(page[3] or "")
    elif below := _BELOW.fullmatch(place):
        place, path = below[1], below[2]
    elif ARCHIVE_ENDING.search(place) and not place.endswith(".skill"):
        raise _invalid("only git repositories are fetched", "Download the file, then name it.")
    if is_skill_file(path.rpartition("/")[2]):
        path = path.rpartition("/")[0]
    if path == ".git":
        path = ""
    address = Address(SourceKind.GIT, prefix + place, path, ref)
    return _with_ending(address, ending[0] if ending else "")


def _with_ending(address: Address, ending: str) -> Address:
    """The address with its `#REF`, `@SKILL` or `#REF@SKILL`."""
    ref, _, skill = ending.removeprefix("#").partition("@")
    if ref and (tag := re.fullmatch(r"#(.+?@v?\d+\.[^@]*)(?:@(.*))?", ending)):
        ref, skill = tag[1], tag[2] or ""  # As repositories of many packages name their tags.
    return checked(replace(address, ref=unquote(ref) or address.ref, skill=skill))


def _invalid(message: str, hint: str) -> SkillOverlayError:
    return SkillOverlayError(error("install.source", message, hint=hint))


# PART: Find a Python package's files in the project's environment, without importing it.

_SITE_FOLDERS = ("lib/*/site-packages", "Lib/site-packages")
_IN_A_PROJECT = ("*/.agents/skills", "src/*/.agents/skills")


class Distribution(NamedTuple):
    name: str
    version: str
    metadata: Path
    """Its `.dist-info` folder."""
    environment: Path

    def files(self) -> tuple[Path, list[str]]:
        """A folder, and the paths from it of the files that may belong to skills."""
        text = reader.bytes_in(self.metadata / "RECORD").decode(errors="replace")
        names = [row[0] for row in csv.reader(text.splitlines()) if row and stays_inside(row[0])]
        has_skills = any(is_skill_file(name.rpartition("/")[2]) for name in names)
        if has_skills or not (root := self._editable_project()):
            return self.metadata.parent, names
        folders = [each for pattern in _IN_A_PROJECT for each in reader.glob(root, pattern)]
        paths = (path for folder in folders for path in reader.everything_below(folder))
        return root, [p.relative_to(root).as_posix() for p in paths if not reader.is_dir(p)]

    def _editable_project(self) -> Path | None:
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        origin = read_json(self.metadata / "direct_url.json")
        if not value_at(origin, "dir_info", "editable"):
            return None
        return Path(url2pathname(urlsplit(text_under(origin, "url")).path))


def project_environment(workspaces: Sequence[Path]) -> Path | None:
    """The active environment, or else the nearest `.venv`. Conda's base is nobody's project."""
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    conda = os.environ.get("CONDA_PREFIX")
    if active := os.environ.get("VIRTUAL_ENV") or (None if is_base else conda):
        return Path(active)
    nearest = filter(reader.is_dir, (folder / ".venv" for folder in workspaces))
    return next(nearest, Path(conda) if conda else None)


def find_distribution(name: str, environments: Sequence[Path]) -> Distribution:
    """The package in the first of these environments that has it."""
    known = [each for environment in environments for each in _distributions(environment)]
    if found := next((each for each in known if each.name == name), None):
        return found
    if not environments:
        message = f"no Python environment is active, and there is no .venv, to look for {name} in"
        hint = "Activate the project's environment, or run this in the project."
        raise SkillOverlayError(error("package.missing", message, hint=hint))
    hint = f"{did_you_mean(name, [each.name for each in known])}Install it there first."
    message = f"this environment has no package '{name}'"
    raise SkillOverlayError(error("package.missing", message, environments[0], hint=hint))


def _distributions(environment: Path) -> Iterator[Distribution]:
    for pattern in _SITE_FOLDERS:
        for folder in reader.glob(environment, f"{pattern}/*.dist-info"):
            name, _, version = folder.stem.rpartition("-")
            yield Distribution(package_key(name), version, folder, environment)
