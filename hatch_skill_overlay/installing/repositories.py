"""Fetch one commit of a git repository, and keep its files in the cache.

Each fetch goes to a new folder, which is renamed once it is whole. So a kill leaves nothing that a
later run would trust, and two runs need no lock.
"""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import UNUSED_SECONDS, cache_folder
from hatch_skill_overlay.disk.limits import GIT_SECONDS
from hatch_skill_overlay.disk.paths import is_safe
from hatch_skill_overlay.document.secrets import REDACTED, hide_logins
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.installing.address import PROTOCOLS, Address

_COMMIT = re.compile(r"[0-9a-f]{4,40}")
_AS_COMMITTED = b"* -text -eol -filter -ident -working-tree-encoding\n"
"""These outrank the repository's own attributes, so that no filter runs and no byte changes."""
_NEEDS_HISTORY = re.compile(r"unadvertised|not our ref|not support shallow|couldn't find remote")
_COMMITS_KEPT = 5
_IN_USE_SECONDS = 3600


class Repositories:
    """The repositories of one run, each of which is asked for its refs at most once."""

    def __init__(self, progress: Progress | None = None) -> None:
        self._progress = progress
        self._refs: dict[str, dict[str, str] | SkillOverlayError] = {}

    def newest(self, address: Address, locked: str = "") -> str:
        """The commit of the address's ref, perhaps abbreviated. A tag keeps the `locked` one."""
        ref = address.ref or "HEAD"
        if re.fullmatch(r"[0-9a-f]{40}", ref) or (
            _COMMIT.fullmatch(ref) and locked.startswith(ref)
        ):
            return locked or ref
        refs = self._listed(address)
        for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}"):
            if commit := refs.get(f"{name}^{{}}") or refs.get(name):
                return locked if locked and name.startswith("refs/tags/") else commit
        if _COMMIT.fullmatch(ref):
            return ref
        names = [name.split("/", 2)[-1] for name in refs if not name.endswith("}")]
        hint = f"{did_you_mean(ref, names)}Name a branch, a tag or a commit, as in #main."
        what = f"branch or tag '{ref}'" if address.ref else "default branch"
        raise SkillOverlayError(error("git.ref", f"{address.location} has no {what}", hint=hint))

    def files_of(self, address: Address, commit: str) -> tuple[str, Path]:
        """The commit in full, and a folder with its files. The cache answers without a network."""
        shelf = _cache() / digest(address.location.encode())[:12]
        name = address.name if is_safe(address.name) else "repository"
        known = [each for each in reader.names_in(shelf) if each.startswith(commit)]
        if len(known) == 1 and reader.is_dir(shelf / known[0] / name):
            commit = known[0]
            with suppress(OSError):
                os.utime(shelf / commit)
        else:
            with _scratch(shelf) as scratch:
                commit = self._fetch(address, commit, scratch)
                _check_out(address, commit, scratch, scratch / "whole" / name)
                if not reader.is_dir(shelf / commit / name):
                    os.replace(scratch / "whole", shelf / commit)
            _prune()
        return commit, shelf / commit / name

    def _listed(self, address: Address) -> dict[str, str]:
        if address.location not in self._refs:
            try:
                self._refs[address.location] = _list_refs(address)
            except SkillOverlayError as problem:
                self._refs[address.location] = problem
        if isinstance(refs := self._refs[address.location], SkillOverlayError):
            raise refs
        return refs

    def _fetch(self, address: Address, commit: str, folder: Path) -> str:
        """Fetch just the commit. Some servers, and an abbreviated one, need all of history."""
        if self._progress:
            self._progress(f"Fetching {address.location}\n")
        run_git(address, folder, "init", "--quiet", "--bare", "--template=", "--object-format=sha1")
        fetch = ("--git-dir=.", "fetch", "--no-tags", "--progress" if self._progress else "--quiet")
        url, everything = url_for_git(address), ("+refs/heads/*:refs/h/*", "+refs/tags/*:refs/t/*")
        done = run_git(
            address, folder, *fetch, "--depth=1", "--", url, commit, progress=self._progress
        )
        if done.has_failed and _NEEDS_HISTORY.search(done.err):
            done = run_git(address, folder, *fetch, "--", url, *everything, progress=self._progress)
        if done.has_failed:
            raise failure(address, done.err)
        found = run_git(address, folder, "--git-dir=.", "rev-parse", f"{commit}^{{commit}}")
        if found.has_failed:
            message = f"{address.location} has no branch, tag or commit '{commit}'"
            hint = "Check it. If upstream rewrote its history, 'update' moves on to what is there."
            raise SkillOverlayError(error("git.ref", message, hint=hint))
        return found.out.strip()


def _list_refs(address: Address) -> dict[str, str]:
    patterns = ("HEAD", "refs/heads/*", "refs/tags/*", *filter(None, [address.ref]))
    with tempfile.TemporaryDirectory() as folder:
        done = run_git(address, Path(folder), "ls-remote", "--", url_for_git(address), *patterns)
    if done.has_failed:
        raise failure(address, done.err)
    return {name: commit for commit, name in re.findall(r"([0-9a-f]+)\t(.+)", done.out)}


def _check_out(address: Address, commit: str, repository: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    (repository / "info").mkdir(exist_ok=True)
    (repository / "info" / "attributes").write_bytes(_AS_COMMITTED)
    place = (f"--git-dir={repository}", f"--work-tree={folder}")
    if (done := run_git(address, folder, *place, "read-tree", "--reset", "-u", commit)).has_failed:
        raise failure(address, done.err)
    # It marks the root for us, and keeps git from taking a repository further up for this one.
    (folder / ".git").touch()


def _cache() -> Path:
    return Path(cache_folder(), "git")


@contextmanager
def _scratch(shelf: Path) -> Iterator[Path]:
    Path(cache_folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
    shelf.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=shelf, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _prune() -> None:
    """Remove the commits that nobody has asked for lately, and what killed runs left."""
    for shelf in reader.subfolders(_cache()):
        ages = ((time.time() - reader.modified_at(f) / 1e9, f) for f in reader.glob(shelf, "*"))
        for number, (age, folder) in enumerate(sorted(ages)):
            if age > (UNUSED_SECONDS if number < _COMMITS_KEPT else _IN_USE_SECONDS):
                # Its name goes first, so that a half-removed commit is never taken for whole.
                with suppress(OSError):
                    shutil.rmtree(folder.rename(folder.with_name(f".{folder.name.lstrip('.')}")))


# PART: Run the user's own git against a remote, within a time limit, and explain why it failed.

Progress = Callable[[str], None]
TIME_LIMIT_VARIABLE = "SKILL_OVERLAY_GIT_TIMEOUT"

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_OF_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|NAMESPACE|(ALTERNATE_)?OBJECT_DIRECTOR.*)"
)
"""Set when we are run from a git hook."""
_REFUSED = re.compile(
    r"Authentication failed|could not read (Username|Password)|Permission denied \(|"
    r"Host key verification|error: 40[13]|Access denied"
)
_UNREACHED = re.compile(
    r"Could not resolve|(Failed|Couldn't|unable) to connect|Connection (refused|timed out)|"
    r"unreachable|unable to look up"
)
_ABSENT = re.compile(r"not found|not appear to be a git repo|not a git repo|error: 404")


class GitOutput(NamedTuple):
    has_failed: bool
    out: str
    err: str


def url_for_git(address: Address) -> str:
    login = f"{address.login}@" if address.login else ""
    return address.location.replace("://", f"://{login}", 1)


def run_git(
    address: Address, folder: Path, *arguments: str, progress: Progress | None = None
) -> GitOutput:
    """Run git in the folder. It may ask for a login only if somebody is there to answer."""
    is_attended = bool(sys.stdin and sys.stdin.isatty())
    environment = {k: v for k, v in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(k)}
    environment |= {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    environment.setdefault("GIT_ALLOW_PROTOCOL", ":".join(PROTOCOLS))
    environment |= {} if is_attended else {"GIT_TERMINAL_PROMPT": "0"}
    # A helper would store the password that the URL brings.
    settings = [*_SETTINGS, *(["credential.helper="] if ":" in address.login else [])]
    command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
    # Files, since a pipe stays open for as long as any of git's own children lives.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile("a+b") as err:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=not is_attended,
            )
        except FileNotFoundError:
            hint = "Install git, or download the source and name its folder."
            raise SkillOverlayError(error("git.missing", "git is not found", hint=hint)) from None
        said = ""
        try:
            limit = _time_limit()
            end = time.monotonic() + limit
            while process.poll() is None:
                if time.monotonic() > end:
                    message = f"{address.location} did not answer within {limit:g} seconds"
                    hint = f"Try again, or allow more seconds with {TIME_LIMIT_VARIABLE}."
                    raise SkillOverlayError(error("git.timeout", message, hint=hint))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                if progress:
                    err.seek(0)
                    now = _without_login(err.read(), address)
                    progress(now[len(said) :])
                    said = now
        finally:
            _stop(process, has_own_group=not is_attended)
        out.seek(0)
        err.seek(0)
        text = out.read().decode(errors="replace")
        return GitOutput(bool(process.returncode), text, _without_login(err.read(), address))


def failure(address: Address, said: str) -> SkillOverlayError:
    """The error for a git that could not list or fetch, with its own last word."""
    lines = [line for line in said.splitlines() if re.match(r"(fatal|error|ssh): ", line)]
    reason = lines[0].partition(": ")[2] if lines else "git was stopped"
    reason, place = "".join(filter(str.isprintable, reason)), address.location
    if _REFUSED.search(said):
        message = f"{place} refused the login, or is not there: {reason}"
        hint = f"Check the name. For a private one, log in so that 'git ls-remote {place}' works."
        return SkillOverlayError(error("git.login", message, hint=hint))
    if _UNREACHED.search(said):
        hint = "Check the network and the host's name, then run this again."
        return SkillOverlayError(error("git.network", f"cannot reach {place}: {reason}", hint=hint))
    hint = "Check the name, and that you may read it." if _ABSENT.search(said) else "Try again."
    return SkillOverlayError(error("git.failed", f"cannot fetch {place}: {reason}", hint=hint))


def _time_limit() -> float:
    try:
        return float(os.environ.get(TIME_LIMIT_VARIABLE) or GIT_SECONDS)
    except ValueError:
        message, hint = f"{TIME_LIMIT_VARIABLE} is no number", "Give it in seconds, such as 600."
        raise SkillOverlayError(error("settings.invalid", message, hint=hint)) from None


def _stop(process: subprocess.Popen[bytes], has_own_group: bool) -> None:
    if process.poll() is None:
        if has_own_group and sys.platform != "win32":
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def _without_login(data: bytes, address: Address) -> str:
    """Git's words without the password, or without a token that stands for the user."""
    text, secret = data.decode(errors="replace"), address.login.split(":", 1)[-1]
    for each in (secret, unquote(secret)) if secret else ():
        text = text.replace(each, REDACTED)
    return hide_logins(text)
