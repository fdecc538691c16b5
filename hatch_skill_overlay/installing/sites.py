"""Read the skills that a site lists in its `.well-known/agent-skills` index, in either version.

Each skill becomes one archive in the cache, which is then read like any other archive.
"""

from __future__ import annotations

import io
import netrc
import os
import re
import threading
import zipfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions

from hatch_skill_overlay.context.skill_files import SourceTotal
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    MissingSkillsError,
    SkillOverlayError,
    error,
    note,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import cache_folder, write_cache_file
from hatch_skill_overlay.disk.paths import is_plain_path, stays_inside
from hatch_skill_overlay.disk.reader import FILE_BYTES, MIB
from hatch_skill_overlay.document.names import SKILL_FILE, is_valid_name, unknown_skill_error
from hatch_skill_overlay.document.secrets import redact_logins
from hatch_skill_overlay.document.text import (
    digest,
    list_under,
    parse_json,
    printable,
    text_under,
    value_at,
)
from hatch_skill_overlay.installed.release import Release
from hatch_skill_overlay.installing.address import Address, SourceKind, bad_source
from hatch_skill_overlay.installing.archive import ARCHIVE_ENTRIES
from hatch_skill_overlay.installing.choice import (
    internal_note,
    is_internal_release,
    needed_siblings,
)
from hatch_skill_overlay.installing.read import LocalReader
from hatch_skill_overlay.installing.repositories import explain_timeout, prune_versions, time_limit
from hatch_skill_overlay.project.well_known import INDEX, SCHEMA

_T = TypeVar("_T")

_INDEXES = (INDEX, ".well-known/skills/index.json")
_INDEX_BYTES = 8 * MIB
_MOST_REDIRECTS = 10
_CONNECTIONS = 8
_LOGIN_HINT = "If the site needs a login, put your login in ~/.netrc."
_LONGEST_SILENCE = 30
_FOR_THE_OWNER = "Try again later. If the problem remains, tell the site's owner."
_FAILURES = {
    exceptions.ProxyError: "your proxy cannot be reached, or refuses the request",
    exceptions.SSLError: "no secure connection could be made, or its certificate is not trusted",
    exceptions.NameResolutionError: "no server with that name was found",
    exceptions.TimeoutError: "the server is down, or cannot be reached",
    ValueError: "this is not a valid URL",
}
"""Plain words for the HTTP library's errors. A refused connection is a `TimeoutError` there."""


class _RefusedError(SkillOverlayError):
    """The server answered that it has no such file for us."""


class _Download(NamedTuple):
    url: str
    """The URL after any redirects."""
    data: bytes


class _Client:
    """Downloads for one site, within one limit of size for all of them."""

    def __init__(self, address: Address) -> None:
        self._url, self._login = address.location, unquote(address.login)
        # A lock holds no login, so `update` finds it where git and curl do.
        with suppress(OSError, ValueError, netrc.NetrcParseError):
            if known := netrc.netrc().hosts.get(urlsplit(self._url).hostname or ""):
                self._login = self._login or f"{known[0]}:{known[2]}"
        self._pool_for = cache(_new_pool)
        self._proxies, self._lock, self._size = getproxies(), threading.Lock(), 0

    def get(self, url: str, limit: int = FILE_BYTES, base: str = "") -> _Download:
        """Download a URL, which may be relative to `base`."""
        try:
            for _ in range(_MOST_REDIRECTS):
                url = urljoin(base, url)
                with self._request(url, base) as response:
                    if not (target := response.get_redirect_location()):
                        return _Download(url, self._read(response, url, limit))
                base, url = url, target
            reason = "it redirects too often"
        except (exceptions.HTTPError, OSError, ValueError) as problem:
            cause = problem.reason if isinstance(problem, exceptions.MaxRetryError) else problem
            reasons = (words for kind, words in _FAILURES.items() if isinstance(cause, kind))
            reason = next(reasons, "the server broke off its answer")
        hint = "Check the URL and the network, then try again."
        raise bad_source(f"cannot download {_shown(url)}: {reason}", hint)

    def _request(self, url: str, base: str) -> urllib3.BaseHTTPResponse:
        parts = urlsplit(url)
        if parts.scheme != "https" and (parts.scheme != "http" or base.startswith("https:")):
            message = f"{_shown(base)} leads to {_shown(url)}, which is not an https URL"
            raise bad_source(message, _FOR_THE_OWNER)
        # The login is not for a host that the site sends us on to.
        login = self._login if parts[:2] == urlsplit(self._url)[:2] else ""
        headers = urllib3.make_headers(user_agent="skill-overlay", basic_auth=_as_pair(login))
        proxy = self._proxies.get(parts.scheme) or self._proxies.get("all", "")
        pool = self._pool_for(proxy if proxy and not proxy_bypass(parts.netloc) else "")
        return pool.request("GET", url, headers=headers, redirect=False, preload_content=False)

    def _read(self, response: urllib3.BaseHTTPResponse, url: str, limit: int) -> bytes:
        if response.status != 200:
            message = f"{_shown(url)} answered with HTTP status {response.status}"
            hint = _LOGIN_HINT if response.status in (401, 403) else _FOR_THE_OWNER
            raise _RefusedError(error("install.source", message, hint=hint))
        data = bytearray()
        for chunk in response.stream():
            data += chunk
            with self._lock:
                self._size += len(chunk)
            _require_small(len(data), limit, _shown(url))
            _require_small(self._size, FILE_BYTES, "the download from this site")
        return bytes(data)


class SiteIndex:
    """A site's index. A skill is downloaded when it is first asked for."""

    def __init__(self, address: Address, index: _Download, client: _Client) -> None:
        self.address, self._index_url, self._client = address, index.url, client
        self.folder = Path(cache_folder(), "sites", digest(address.location.encode())[:12])
        document = parse_json(index.data)
        if (schema := value_at(document, "$schema")) not in (None, SCHEMA):
            message = f"{address.location} has the unknown format {printable(str(schema))[:200]}"
            raise bad_source(message, "Try a newer version of skill-overlay.")
        self._has_digests = schema is not None
        self._entries: dict[str, list[object]] = {}
        for entry in list_under(document, "skills"):
            self._entries.setdefault(text_under(entry, "name"), []).append(entry)
        self._archives: dict[str, Future[Path]] = {}

    def read(self, local: LocalReader) -> tuple[dict[str, Release], tuple[Diagnostic, ...]]:
        """Return the reader's skills by their names in the index, and the remarks on the site.

        A skill that cannot be had comes with an error and no files, and holds up no other.
        """
        known = list(filter(is_valid_name, self._entries))
        if unknown := [name for name in local.names if name not in known]:
            raise MissingSkillsError(*(unknown_skill_error(name, known) for name in unknown))
        remarks = []
        if not local.names and (invalid := [repr(n) for n in self._entries if n not in known]):
            message = (
                f"these skills are left out, because their names are not valid: {some_of(invalid)}"
            )
            remarks.append(warning("source.unreadable", message, hint=_FOR_THE_OWNER))
        names = [name for name in known if not local.names or name in local.names]
        new = {name: partial(self._download, name) for name in names if name not in self._archives}
        self._archives |= _run_within_time_limit(new, self.address)
        releases, total = {}, SourceTotal(self.folder)
        for name in names:
            releases[name] = self._release(name, local)
            # The remarks are all that a listing shows of a skill that cannot be had.
            remarks += () if releases[name].files else releases[name].diagnostics
            files = releases[name].files.values()
            total.add(len(files), sum(len(file.data) for file in files))
            needs = needed_siblings(releases[name], known)
            releases[name] = replace(releases[name], siblings=frozenset(known), needs=needs)
        if not local.names and (internal := [n for n in names if is_internal_release(releases[n])]):
            releases = {name: each for name, each in releases.items() if name not in internal}
            remarks.append(internal_note(internal))
        if not releases:
            message = f"{self.address.location} lists no skills"
            raise MissingSkillsError(error("source.empty", message, hint=_FOR_THE_OWNER), *remarks)
        for folder in reader.subfolders(self.folder.parent) if new else ():
            prune_versions(folder)
        return releases, tuple(remarks)

    def _release(self, name: str, local: LocalReader) -> Release:
        site = self.address.name
        try:
            found = replace(local, names=()).offer(self._archives[name].result()).releases
        except SkillOverlayError as problem:
            return Release(name, {}, None, site, diagnostics=problem.diagnostics)
        release, *others = sorted(found, key=lambda each: len(each.path.parts if each.path else ""))
        if others:
            message = (
                f"other skills in this archive are left out: {some_of([e.name for e in others])}"
            )
            release = release.with_diagnostics([note("source.left-out", message, release.path)])
        # The site counts as the project, whatever an archive says of itself.
        return replace(release, source=site, project=site, plugin=None)

    def _download(self, name: str) -> Path:
        """Return an archive in the cache that has the skill's files."""
        entry, *namesakes = self._entries[name]
        if namesakes:
            raise self._flawed(name, "is listed more than once")
        if not self._has_digests:
            data = _zipped(self._listed_files(name, entry))
            return self._store(name, digest(data), name, data)
        kind, url = text_under(entry, "type"), text_under(entry, "url")
        expected = re.fullmatch(r"sha256:([0-9a-f]{64})", text_under(entry, "digest").lower())
        if not (kind in ("archive", "skill-md") and url and expected):
            raise self._flawed(name, "needs a 'url', a SHA-256 'digest', and a known 'type'")
        file = name if kind == "archive" else SKILL_FILE
        data = reader.bytes_or_empty(self.folder / name / expected[1][:16] / file)
        if digest(data) != expected[1]:
            data = self._client.get(url, base=self._index_url).data
        if digest(data) != expected[1]:
            raise self._flawed(name, "has a digest that does not match the downloaded file")
        path = self._store(name, expected[1], file, data)
        return path if file == name else self._store(name, expected[1], name, _zipped({file: data}))

    def _listed_files(self, name: str, entry: object) -> dict[str, bytes]:
        """Download a skill of the index's older version, which names each file and no digest."""
        files = list_under(entry, "files")
        if not 0 < len(files) <= ARCHIVE_ENTRIES:
            raise self._flawed(name, f"needs a list of 1 to {ARCHIVE_ENTRIES:,} 'files'")
        for file in files:
            if not (isinstance(file, str) and stays_inside(file) and is_plain_path(file)):
                raise self._flawed(name, f"lists {file!r}, which is not a plain path in its folder")
        get = partial(self._client.get, base=self._index_url)
        return {file: get(quote(f"{name}/{file}")).data for file in files}

    def _store(self, name: str, version: str, file: str, data: bytes) -> Path:
        path = self.folder / name / version[:16] / file
        if reader.bytes_or_none(path) != data:
            os.makedirs(cache_folder(), mode=0o700, exist_ok=True)
            write_cache_file(str(path), data)
        with suppress(OSError):
            os.utime(path.parent)
        return path

    def _flawed(self, name: str, fault: str) -> SkillOverlayError:
        return bad_source(f"in {self.address.location}, '{name}' {fault}", _FOR_THE_OWNER)


def open_site(address: Address, from_git: Sequence[Diagnostic]) -> SiteIndex:
    """Read a site's index. `from_git` says why the address, a site's root, is no repository."""
    client, reasons = _Client(address), []
    urls = [f"{address.location}/{each}" for each in _INDEXES] if from_git else [address.location]
    for url in urls:
        get = partial(client.get, url, _INDEX_BYTES)
        try:
            index = _run_within_time_limit({url: get}, address)[url].result()
        except _RefusedError as problem:
            reasons.append(problem.diagnostics[0].message)
            continue
        except SkillOverlayError as problem:
            raise SkillOverlayError(*problem.diagnostics, *from_git) from None
        if isinstance(value_at(parse_json(index.data), "skills"), list):
            return SiteIndex(replace(address, kind=SourceKind.SITE, location=url), index, client)
        reasons.append(f"{url} is not JSON with a list of 'skills'")
    hint = f"Give the URL of the folder that contains .well-known. {_LOGIN_HINT}"
    no_index = error(
        "install.source", f"the site's list of skills cannot be read: {reasons[0]}", hint=hint
    )
    raise SkillOverlayError(*from_git, no_index)


def _new_pool(proxy: str) -> urllib3.PoolManager:
    """Return a pool of connections, which go through the proxy unless that is empty."""
    retries = urllib3.Retry(1, respect_retry_after_header=False)
    options: dict[str, Any] = {"maxsize": _CONNECTIONS, "timeout": _LONGEST_SILENCE}
    if not proxy:
        return urllib3.PoolManager(retries=retries, **options)
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = _as_pair(unquote(url.auth or ""))
    options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=login)
    return urllib3.ProxyManager(url._replace(auth=None).url, retries=retries, **options)


def _run_within_time_limit(
    jobs: Mapping[str, Callable[[], _T]], address: Address
) -> dict[str, Future[_T]]:
    """Run a few jobs at a time, and return their outcomes.

    A socket's timeout does not stop a server that sends a byte now and then. So the jobs run in
    threads that neither the limit nor Ctrl-C has to wait for, as those of an executor would.
    """
    outcomes, pending, limit = {name: Future[_T]() for name in jobs}, list(jobs), time_limit()

    def work() -> None:
        with suppress(IndexError):
            while name := pending.pop():
                try:
                    outcomes[name].set_result(jobs[name]())
                except Exception as problem:
                    outcomes[name].set_exception(problem)

    for _ in range(min(len(jobs), _CONNECTIONS)):
        threading.Thread(target=work, daemon=True).start()
    is_late = wait(outcomes.values(), limit).not_done
    pending.clear()
    if is_late:
        raise bad_source(*explain_timeout(address, limit))
    return outcomes


def _zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, data)
    return buffer.getvalue()


def _require_small(size: int, limit: int, what: str) -> None:
    if size > limit:
        message = f"{what} is larger than the limit of {limit // MIB} MiB"
        hint = "Download the skills that you need, and install them from the folder."
        raise SkillOverlayError(error("file.too-large", message, hint=hint))


def _as_pair(login: str) -> str | None:
    """Return a login as `USER:PASSWORD`, where a token alone stands for the user."""
    return (login if ":" in login else f"{login}:") if login else None


def _shown(url: str) -> str:
    """Return a URL for a message, without the password or the query that may sign it."""
    return printable(redact_logins(url.partition("?")[0]))
