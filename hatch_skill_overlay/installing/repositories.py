"""Fetch from git repositories with the user's own git, and keep each commit's files in the cache.

Each fetch goes to a new folder, which is renamed once it is whole. So a kill leaves nothing that a
later run would trust, and two runs need no lock.
"""

from __future__ import annotations

import atexit
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import UNUSED_SECONDS, cache_folder
from hatch_skill_overlay.disk.paths import is_portable
from hatch_skill_overlay.document.secrets import REDACTED, redact_logins
from hatch_skill_overlay.document.text import digest, printable
from hatch_skill_overlay.installing.address import PROTOCOLS, Address

_T = TypeVar("_T")
_Progress = Callable[[str], None]

_TIME_LIMIT_VARIABLE = "SKILL_OVERLAY_GIT_TIMEOUT"
_USUAL_TIME_LIMIT = 300
_COMMITS_KEPT = 5
_IN_USE_SECONDS = 3600
_HISTORY_DEPTH = 500
_COMMIT = re.compile(r"[0-9a-f]{4,40}")
_AS_COMMITTED = b"* -text -eol -filter -ident -working-tree-encoding\n"
"""Attributes that outrank the repository's own, so that no filter runs and no byte changes."""
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_REPOSITORY_VARIABLE = re.compile(
    r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|NAMESPACE|(ALTERNATE_)?OBJECT_DIRECTOR.*)"
)
"""The variables that point git at another repository when we are run from a git hook."""
_NEEDS_HISTORY = re.compile(r"unadvertised|not our ref|not support shallow|couldn't find remote")
_LOGIN_REFUSED = re.compile(
    r"Authentication failed|could not read (Username|Password)|Permission denied \(|"
    r"Host key verification|error: 40[13]|Access denied"
)
_UNREACHABLE = re.compile(
    r"Could not resolve|(Failed|Couldn't|unable) to connect|Connection (refused|timed out)|"
    r"unreachable|unable to look up"
)


class _GitOutput(NamedTuple):
    """The result of one git command."""

    has_failed: bool
    stdout: str
    stderr: str


class Repositories:
    """The repositories of one run. No server is asked the same thing twice, even if it failed."""

    def __init__(self, progress: _Progress | None = None) -> None:
        self._progress = progress
        self._answers: dict[Hashable, Any] = {}

    def newest_commit(self, address: Address, locked: str = "") -> str:
        """Return the commit of the address's ref, perhaps abbreviated. A tag stays at `locked`."""
        ref = address.ref or "HEAD"
        if _COMMIT.fullmatch(ref) and (len(ref) == 40 or locked.startswith(ref)):
            return locked or ref
        refs = self._once(("refs", address.location), lambda: _list_refs(address))
        for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}"):
            if commit := refs.get(f"{name}^{{}}") or refs.get(name):
                return locked if locked and name.startswith("refs/tags/") else commit
        if _COMMIT.fullmatch(ref):
            return ref
        names = [name.split("/", 2)[-1] for name in refs if not name.endswith("}")]
        hint = f"{did_you_mean(ref, names)}Name a branch, a tag or a commit, as in #main."
        what = f"branch or tag '{ref}'" if address.ref else "default branch"
        raise SkillOverlayError(error("git.failed", f"{address.location} has no {what}", hint=hint))

    def check_out(self, address: Address, commit: str) -> tuple[str, Path]:
        """Return the full commit id, and a folder with its files. The cache needs no network."""
        commits = Path(cache_folder(), "git", digest(address.location.encode())[:12])
        name = address.name if is_portable(address.name) else "repository"
        known = [each for each in reader.names_in(commits) if each.startswith(commit)]
        if len(known) == 1 and reader.is_dir(commits / known[0] / name):
            full = known[0]
            with suppress(OSError):
                os.utime(commits / full)
        else:
            key = (address.location, commit)
            full = self._once(key, lambda: self._download(address, commit, commits, name))
        return full, commits / full / name

    def fetch_history(self, address: Address) -> Path:
        """Return a clone whose `FETCH_HEAD` has the ref's latest commits, until we exit."""

        def fetch() -> Path:
            clone = _new_clone(address, Path(cache_folder(), "git", "history"))
            done = self._run_git_fetch(address, clone, [address.ref or "HEAD"], _HISTORY_DEPTH)
            _require_success(done, address)
            return clone

        return self._once(("history", address.location, address.ref), fetch)

    def _once(self, key: Hashable, ask: Callable[[], _T]) -> _T:
        """Return or raise whatever `ask` did the first time that this key was given."""
        if key not in self._answers:
            try:
                self._answers[key] = ask()
            except SkillOverlayError as problem:
                self._answers[key] = problem
        answer: _T = self._answers[key]
        if isinstance(answer, SkillOverlayError):
            raise answer
        return answer

    def _download(self, address: Address, commit: str, commits: Path, name: str) -> str:
        """Put the commit's files into `commits/FULL_ID/name`, and return the full id."""
        if self._progress:
            self._progress(f"Fetching {address.location}\n")
        clone = _new_clone(address, commits)
        done = self._run_git_fetch(address, clone, [commit], depth=1)
        # Some servers, and an abbreviated commit, need all of history.
        if done.has_failed and _NEEDS_HISTORY.search(done.stderr):
            done = self._run_git_fetch(
                address, clone, ["+refs/heads/*:refs/h/*", "+refs/tags/*:refs/t/*"]
            )
        _require_success(done, address)
        found = _run_git(address, clone, "--git-dir=.git", "rev-parse", f"{commit}^{{commit}}")
        if found.has_failed:
            message = f"{address.location} has no branch, tag or commit '{commit}'"
            hint = "Check it. If upstream rewrote its history, 'update' moves on to what is there."
            raise SkillOverlayError(error("git.failed", message, hint=hint))
        full = found.stdout.strip()
        _write_files(address, full, clone / ".git", clone / "whole" / name)
        if not reader.is_dir(commits / full / name):
            os.replace(clone / "whole", commits / full)
        shutil.rmtree(clone, ignore_errors=True)
        _prune(commits.parent)
        return full

    def _run_git_fetch(
        self, address: Address, clone: Path, refs: list[str], depth: int = 0
    ) -> _GitOutput:
        command = ["--git-dir=.git", "fetch", "--no-tags"]
        command.append("--progress" if self._progress else "--quiet")
        if depth:
            command.append(f"--depth={depth}")
        url = _url_with_login(address)
        return _run_git(address, clone, *command, "--", url, *refs, progress=self._progress)


def _list_refs(address: Address) -> dict[str, str]:
    """Return the commit of each branch and tag that the server has."""
    patterns = ("HEAD", "refs/heads/*", "refs/tags/*", *filter(None, [address.ref]))
    url = _url_with_login(address)
    with tempfile.TemporaryDirectory() as folder:
        done = _run_git(address, Path(folder), "ls-remote", "--", url, *patterns)
    _require_success(done, address)
    return {name: commit for commit, name in re.findall(r"([0-9a-f]+)\t(.+)", done.stdout)}


def _new_clone(address: Address, parent: Path) -> Path:
    """Return an empty repository in a hidden folder of the cache. It is removed when we exit."""
    Path(cache_folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
    parent.mkdir(parents=True, exist_ok=True)
    clone = Path(tempfile.mkdtemp(prefix=".", dir=parent))
    atexit.register(shutil.rmtree, clone, ignore_errors=True)
    _run_git(address, clone, "init", "--quiet", "--template=", "--object-format=sha1")
    return clone


def _write_files(address: Address, commit: str, git_folder: Path, folder: Path) -> None:
    """Check the commit's files out into the folder, with no filter or line-end conversion."""
    folder.mkdir(parents=True)
    (git_folder / "info").mkdir(exist_ok=True)
    (git_folder / "info" / "attributes").write_bytes(_AS_COMMITTED)
    command = (f"--git-dir={git_folder}", f"--work-tree={folder}", "read-tree", "--reset", "-u")
    _require_success(_run_git(address, folder, *command, commit), address)
    # This marks the root for us, and keeps git from taking a repository further up for this one.
    (folder / ".git").touch()


def _prune(cache: Path) -> None:
    """Remove the commits that nobody has asked for lately, and the leftovers of killed runs."""
    for commits in reader.subfolders(cache):
        ages = ((time.time() - reader.modified_at(f) / 1e9, f) for f in reader.glob(commits, "*"))
        for number, (age, folder) in enumerate(sorted(ages)):
            if age > (UNUSED_SECONDS if number < _COMMITS_KEPT else _IN_USE_SECONDS):
                # The rename comes first, so that a half-removed commit is never taken for whole.
                with suppress(OSError):
                    shutil.rmtree(folder.rename(folder.with_name(f".{folder.name.lstrip('.')}")))


def _run_git(
    address: Address, folder: Path, *arguments: str, progress: _Progress | None = None
) -> _GitOutput:
    """Run git in the folder, within the time limit. It may ask for a login only in a terminal."""
    is_attended = bool(sys.stdin and sys.stdin.isatty())
    environment = {k: v for k, v in os.environ.items() if not _REPOSITORY_VARIABLE.fullmatch(k)}
    environment |= {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    environment.setdefault("GIT_ALLOW_PROTOCOL", ":".join(PROTOCOLS))
    if not is_attended:
        environment["GIT_TERMINAL_PROMPT"] = "0"
    # A credential helper would store the password that the URL brings.
    settings = [*_SETTINGS, *(["credential.helper="] if ":" in address.login else [])]
    command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
    limit = _git_timeout_seconds()
    # Files, since a pipe stays open for as long as any of git's own children lives.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile("a+b") as stderr:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=not is_attended,
            )
        except FileNotFoundError:
            hint = "Install git, or download the source and name its folder."
            raise SkillOverlayError(error("git.failed", "git is not found", hint=hint)) from None
        said, has_ended, deadline = "", False, time.monotonic() + limit
        try:
            while not has_ended:
                if time.monotonic() > deadline:
                    message = f"{address.location} did not answer within {limit:g} seconds"
                    hint = f"Try again, or allow more seconds with {_TIME_LIMIT_VARIABLE}."
                    raise SkillOverlayError(error("git.failed", message, hint=hint))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                has_ended = process.returncode is not None
                stderr.seek(0)
                shown, said = len(said), _hide_login(stderr.read(), address)
                if progress:
                    progress(said[shown:])
        finally:
            _kill_if_running(process, has_own_group=not is_attended)
        stdout.seek(0)
        return _GitOutput(bool(process.returncode), stdout.read().decode(errors="replace"), said)


def _require_success(done: _GitOutput, address: Address) -> None:
    """Raise an error with git's own reason if git has failed."""
    if not done.has_failed:
        return
    line = re.search(r"(?:^|\r)(?:fatal|error|ssh): ([^\r\n]*)", done.stderr, re.MULTILINE)
    reason = printable(line[1]) if line else "git was stopped"
    url = address.location
    if _LOGIN_REFUSED.search(done.stderr):
        message = f"{url} refused the login, or is not there: {reason}"
        hint = f"Check the name. If it is private, log in so that 'git ls-remote {url}' works."
        raise SkillOverlayError(error("git.failed", message, hint=hint))
    if _UNREACHABLE.search(done.stderr):
        hint = "Check the network and the host's name, then run this again."
        raise SkillOverlayError(error("git.failed", f"cannot reach {url}: {reason}", hint=hint))
    hint = "Check the name and that you may read the repository, then run this again."
    raise SkillOverlayError(error("git.failed", f"cannot fetch {url}: {reason}", hint=hint))


def _git_timeout_seconds() -> float:
    try:
        return float(os.environ.get(_TIME_LIMIT_VARIABLE) or _USUAL_TIME_LIMIT)
    except ValueError:
        message, hint = f"{_TIME_LIMIT_VARIABLE} is not a number", "Give seconds, such as 600."
        raise SkillOverlayError(error("settings.invalid", message, hint=hint)) from None


def _kill_if_running(process: subprocess.Popen[bytes], has_own_group: bool) -> None:
    if process.poll() is None:
        if has_own_group and sys.platform != "win32":
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def _url_with_login(address: Address) -> str:
    login = f"{address.login}@" if address.login else ""
    return address.location.replace("://", f"://{login}", 1)


def _hide_login(data: bytes, address: Address) -> str:
    """Return git's output without the URL's password, or a token that stands for the user."""
    text, secret = data.decode(errors="replace"), address.login.split(":", 1)[-1]
    if secret:
        text = text.replace(secret, REDACTED).replace(unquote(secret), REDACTED)
    return redact_logins(text)
