"""Fetch from git repositories with the user's own git, and keep each commit's files in the cache.

Git only brings the objects, and `trees.py` writes the files. Each fetch goes to a new folder, which
is renamed once it is whole and has a checksum. So two runs need no lock, and files that a kill or a
cleaner has damaged are fetched again.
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
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import unquote

from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import UNUSED_SECONDS, cache_folder
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.disk.paths import is_portable
from hatch_skill_overlay.document.secrets import REDACTED, redact_logins
from hatch_skill_overlay.document.text import digest, printable
from hatch_skill_overlay.installing.address import Address, full_ref_names
from hatch_skill_overlay.installing.trees import CommitTree, checksum_of

_T = TypeVar("_T")
_Progress = Callable[[str], None]

TIME_LIMIT_VARIABLE = "SKILL_OVERLAY_GIT_TIMEOUT"
_USUAL_TIME_LIMIT = 300
_COMMITS_KEPT = 5
_IN_USE_SECONDS = 3600
_HISTORY_DEPTH = 500
_IDS_PER_FETCH = 400
"""This many object ids fit into a command line on Windows."""
_COMMIT = re.compile(r"[0-9a-f]{4,64}")
_SHA1_DIGITS, _SHA256_DIGITS = 40, 64
_REMOTE = "skill-overlay"
_EVERY_REF = ("+refs/heads/*:refs/h/*", "+refs/tags/*:refs/t/*")
_ONLY_TREES = "--filter=blob:none"
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_REPOSITORY_VARIABLE = re.compile(
    r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|NAMESPACE|(ALTERNATE_)?OBJECT_DIRECTOR.*)"
)
"""The variables that point git at another repository when we are run from a git hook."""
_NEEDS_HISTORY = re.compile(r"unadvertised|not our ref|not support shallow|[Cc]ouldn't find remote")
_LOGIN_REFUSED = re.compile(
    r"Authentication failed|could not read (Username|Password)|Permission denied \(|"
    r"Host key verification|error: 40[13]|Access denied"
)
_UNREACHABLE = re.compile(
    r"Could not resolve|(Failed|Couldn't|unable) to connect|Connection (refused|timed out)|"
    r"unreachable|unable to look up"
)


class NoRepositoryError(SkillOverlayError):
    """Git found no repository that it may read, or is not installed. The URL may be a site's."""


class _NotServedError(NoRepositoryError):
    """The server gives no shallow copy, or no commit or file by its id alone."""


class _Clone(NamedTuple):
    """A temporary repository that has one commit."""

    folder: Path
    commit: str
    is_partial: bool
    """Whether the contents of the files are still on the server."""


class Repositories:
    """The servers of one run. No server is asked the same thing twice, even if it failed."""

    def __init__(self, progress: _Progress | None = None) -> None:
        self._progress = progress
        self._answers: dict[Hashable, Any] = {}

    def refs(self, address: Address) -> dict[str, str]:
        """Return the commit of each branch and tag, by its full name."""
        return self.once(("refs", address.location), lambda: _list_refs(address))

    def newest_commit(self, address: Address, locked: str = "") -> str:
        """Return the commit of the address's ref, perhaps abbreviated. A tag stays at `locked`."""
        ref = address.ref or "HEAD"
        if is_full_commit(ref) or (_COMMIT.fullmatch(ref) and locked.startswith(ref)):
            return locked or ref
        refs = self.refs(address)
        for name in full_ref_names(ref):
            if commit := refs.get(f"{name}^{{}}") or refs.get(name):
                return locked if locked and name.startswith("refs/tags/") else commit
        if _COMMIT.fullmatch(ref):
            return ref
        names = [name.split("/", 2)[-1] for name in refs if not name.endswith("}")]
        hint = f"{did_you_mean(ref, names)}Name a branch, a tag or a commit, as in #main."
        what = f"branch or tag '{ref}'" if address.ref else "default branch"
        problem = error("git.failed", f"{address.location} has no {what}", hint=hint)
        raise SkillOverlayError(problem) if refs else NoRepositoryError(problem)

    def check_out(self, address: Address, commit: str) -> tuple[str, Path]:
        """Return the full commit id, and a root that has the address's folder at that commit."""
        key = ("files", address.location, address.path, commit)
        folder = self.once(key, lambda: _cached(address, commit) or self._download(address, commit))
        return folder.parent.name, folder

    def fetch_history(self, address: Address) -> Path:
        """Return a clone whose `FETCH_HEAD` has the ref's latest commits, for this run."""

        def fetch() -> Path:
            clone = self._new_repository(address)
            self._fetch(address, clone, [address.ref or "HEAD"], f"--depth={_HISTORY_DEPTH}")
            return clone

        return self.once(("history", address.location, address.ref), fetch)

    def once(self, key: Hashable, ask: Callable[[], _T]) -> _T:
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

    def _download(self, address: Address, commit: str) -> Path:
        """Put the files of the address's folder into the cache, and return their root."""
        clone = self.once(("clone", address.location, commit), lambda: self._clone(address, commit))
        listing = _run_git(address, clone.folder, "ls-tree", "-rz", clone.commit).stdout
        root, new = _root_in_cache(address, clone.commit), self._temporary_folder()
        written = new / "whole" / root.name
        with reader.reporting_os_errors("write"), tempfile.TemporaryFile(dir=new) as objects:
            copy_blobs = partial(self._copy_blobs, address, clone, objects)
            CommitTree(listing, objects, copy_blobs).write(address.path, written)
        _checksum_file(written).write_text(checksum_of(written))
        root.parents[1].mkdir(exist_ok=True)
        # Another run may have fetched the same, and be reading it.
        if not _is_intact(root):
            shutil.rmtree(root.parent, ignore_errors=True)
            try:
                os.replace(written.parent, root.parent)
            except OSError:
                if not _is_intact(root):
                    raise
        prune_versions(root.parents[2])
        return root

    def _clone(self, address: Address, commit: str) -> _Clone:
        """Fetch the commit. For one folder of it, leave the files' contents on the server."""
        if self._progress:
            self._progress(f"Fetching {address.location}\n")
        folder = self._new_repository(address, commit, is_partial=bool(address.path))
        filters = [_ONLY_TREES] if address.path else []
        try:
            said = self._fetch(address, folder, [commit], "--depth=1", *filters)
        except _NotServedError:
            # Some servers, and an abbreviated commit, need all of history.
            said = self._fetch(address, folder, _EVERY_REF, *filters)
        if (found := ask_git(folder, "rev-parse", f"{commit}^{{commit}}")) is None:
            message = f"{address.location} has no branch, tag or commit '{commit}'"
            hint = (
                "Check the name. If the author deleted that commit, 'update' gets the newest one."
            )
            raise SkillOverlayError(error("git.failed", message, hint=hint))
        is_partial = bool(filters) and "filtering not recognized" not in said
        return _Clone(folder, found.decode().strip(), is_partial)

    def _copy_blobs(
        self, address: Address, clone: _Clone, output: IO[bytes], ids: Sequence[str]
    ) -> None:
        """Append the blobs to `output`. Git by itself would fetch each missing one on its own."""
        try:
            for start in range(0, len(ids) if clone.is_partial else 0, _IDS_PER_FETCH):
                self._fetch(address, clone.folder, ids[start:][:_IDS_PER_FETCH], _ONLY_TREES)
        except _NotServedError:
            # This server gives no single files, so all of the commit is needed after all.
            clone_whole = partial(self._clone, replace(address, path=""), clone.commit)
            clone = self.once(("whole", address.location, clone.commit), clone_whole)
        asked = "".join(f"{each}\n" for each in ids)
        _run_git(address, clone.folder, "cat-file", "--batch", stdin=asked, output=output)

    def _new_repository(self, address: Address, commit: str = "", is_partial: bool = False) -> Path:
        """Return an empty repository with the source's hash function, and no template's files."""
        example = commit if is_full_commit(commit) else next(iter(self.refs(address).values()), "")
        folder = self._temporary_folder()
        config = "[core]\nrepositoryFormatVersion = 1\n[extensions]\n"
        config += "objectFormat = sha256\n" if len(example) == _SHA256_DIGITS else ""
        # Newer gits set this themselves, but 2.26 refuses a filter without it.
        config += f"partialClone = {_REMOTE}\n" if is_partial else ""
        for name in ("objects", "refs"):
            (folder / ".git" / name).mkdir(parents=True)
        (folder / ".git/HEAD").write_bytes(b"ref: refs/heads/main\n")
        (folder / ".git/config").write_bytes(config.encode())
        return folder

    def _temporary_folder(self) -> Path:
        """Return a new folder in the cache, which is removed at the end of the run."""
        Path(cache_folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        (parent := Path(cache_folder(), "git", "temporary")).mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".", dir=parent, ignore_cleanup_errors=True)
        weakref.finalize(self, folder.cleanup)
        return Path(folder.name)

    def _fetch(self, address: Address, clone: Path, wanted: Collection[str], *options: str) -> str:
        """Fetch these refs or objects into the clone, and return git's remarks."""
        options += ("--no-tags", "--progress" if self._progress else "--quiet")
        command = ("fetch", *options, "--", _REMOTE, *wanted)
        return _run_git(address, clone, *command, progress=self._progress).stderr


def is_full_commit(text: str) -> bool:
    return len(text) in (_SHA1_DIGITS, _SHA256_DIGITS) and bool(_COMMIT.fullmatch(text))


def _list_refs(address: Address) -> dict[str, str]:
    """Return the commit of each branch and tag that the server has."""
    patterns = ("HEAD", "refs/heads/*", "refs/tags/*", *filter(None, [address.ref]))
    with tempfile.TemporaryDirectory() as folder:
        done = _run_git(address, Path(folder), "ls-remote", "--", _REMOTE, *patterns)
    found = re.findall(r"^([0-9a-f]{40,64})\t(.+)", done.stdout, re.MULTILINE)
    return {name: commit for commit, name in found}


def _root_in_cache(address: Address, commit: str) -> Path:
    """Return the root of a commit's files, which has only those for the address's folder."""
    key = digest(os.fsencode(f"{address.location}\0{address.path}"))[:12]
    name = address.name if is_portable(address.name) else "repository"
    return Path(cache_folder(), "git", key, commit, name)


def _cached(address: Address, commit: str) -> Path | None:
    """Return an intact root in the cache that has the address's folder at this commit."""
    for fetched in dict.fromkeys([address, replace(address, path="")]):
        commits = _root_in_cache(fetched, commit).parents[1]
        known = [each for each in reader.names_in(commits) if each.startswith(commit)]
        if len(known) == 1 and _is_intact(root := _root_in_cache(fetched, known[0])):
            with suppress(OSError):
                os.utime(root.parent)
            return root
    return None


def _checksum_file(root: Path) -> Path:
    return root.with_name(f"{root.name}.sum")


def _is_intact(root: Path) -> bool:
    with suppress(OSError):
        return _checksum_file(root).read_bytes() == checksum_of(root).encode()
    return False


def prune_versions(cache: Path) -> None:
    """Remove the versions that nobody has asked for lately, and the leftovers of killed runs."""
    for commits in reader.subfolders(cache):
        ages = ((time.time() - reader.modified_at(f) / 1e9, f) for f in reader.glob(commits, "*"))
        for number, (age, folder) in enumerate(sorted(ages)):
            if age > (UNUSED_SECONDS if number < _COMMITS_KEPT else _IN_USE_SECONDS):
                shutil.rmtree(folder, ignore_errors=True)


def _run_git(
    address: Address,
    folder: Path,
    *arguments: str,
    progress: _Progress | None = None,
    stdin: str = "",
    output: IO[bytes] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run git within the time limit, and raise if it fails. Only a terminal is asked to log in."""
    is_attended = bool(sys.stdin and sys.stdin.isatty())
    environment = {k: v for k, v in os.environ.items() if not _REPOSITORY_VARIABLE.fullmatch(k)}
    environment |= {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    if reader.is_dir(folder / ".git"):
        environment["GIT_DIR"] = ".git"
    if not is_attended:
        environment["GIT_TERMINAL_PROMPT"] = "0"
    # A credential helper would store the password that the URL brings.
    settings = [*_SETTINGS, *(["credential.helper="] if ":" in address.login else [])]
    login = f"{address.login}@" if address.login else ""
    settings.append(f"remote.{_REMOTE}.url={address.location.replace('://', f'://{login}', 1)}")
    command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
    limit = time_limit()
    # Files, since a pipe stays open for as long as any of git's own children lives.
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile("a+b") as stderr,
    ):
        given.write(stdin.encode())
        given.seek(0)
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=given,
                stdout=output or stdout,
                stderr=stderr,
                start_new_session=not is_attended,
            )
        except FileNotFoundError:
            hint = "Install git, or download the source and name its folder."
            raise NoRepositoryError(error("git.failed", "git is not found", hint=hint)) from None
        said, has_ended, deadline = "", False, time.monotonic() + limit
        try:
            while not has_ended:
                if time.monotonic() > deadline:
                    message, hint = explain_timeout(address, limit)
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
        if process.returncode:
            raise _explain_failure(said, address.location)
        stdout.seek(0)
        text = stdout.read().decode(sys.getfilesystemencoding(), "surrogateescape")
        return subprocess.CompletedProcess(arguments, 0, text, said)


def _explain_failure(said: str, url: str) -> SkillOverlayError:
    """Return the error for a git command that failed, with git's own reason."""
    line = re.search(r"(?:^|\r)(?:fatal|error|ssh): ([^\r\n]*)", said, re.MULTILINE)
    reason = printable(line[1]) if line else "git was stopped"
    if re.fullmatch(r"transport '.*' not allowed", reason):
        hint = "Your git settings or GIT_ALLOW_PROTOCOL forbid this protocol. Use another URL."
        return SkillOverlayError(error("git.failed", f"cannot fetch {url}: {reason}", hint=hint))
    if _LOGIN_REFUSED.search(said):
        message = f"{url} refused your login, or does not exist: {reason}"
        hint = f"Check the URL. If it is private, log in so that 'git ls-remote {url}' works."
        return NoRepositoryError(error("git.failed", message, hint=hint))
    if _UNREACHABLE.search(said):
        hint = "Check your network connection and the server's name, then try again."
        return SkillOverlayError(error("git.failed", f"cannot reach {url}: {reason}", hint=hint))
    hint = "Check the URL and your access to the repository, then try again."
    kind = _NotServedError if _NEEDS_HISTORY.search(said) else NoRepositoryError
    return kind(error("git.failed", f"cannot fetch {url}: {reason}", hint=hint))


def explain_timeout(address: Address, limit: float) -> tuple[str, str]:
    """Return the message and the hint for a repository or a site that took too long."""
    message = f"{address.location} did not answer within {limit:g} seconds"
    return message, f"Try again, or set {TIME_LIMIT_VARIABLE} to a larger number of seconds."


def time_limit() -> float:
    """Return the seconds that one call of git, or the downloads from one site, may take."""
    try:
        return float(os.environ.get(TIME_LIMIT_VARIABLE) or _USUAL_TIME_LIMIT)
    except ValueError:
        message, hint = f"{TIME_LIMIT_VARIABLE} is not a number", "Give seconds, such as 600."
        raise SkillOverlayError(error("settings.invalid", message, hint=hint)) from None


def _kill_if_running(process: subprocess.Popen[bytes], has_own_group: bool) -> None:
    if process.poll() is None:
        if has_own_group and sys.platform != "win32":
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def _hide_login(data: bytes, address: Address) -> str:
    """Return git's output without the URL's password, or a token that stands for the user."""
    text, secret = data.decode(errors="replace"), address.login.split(":", 1)[-1]
    if secret:
        text = text.replace(secret, REDACTED).replace(unquote(secret), REDACTED)
    return redact_logins(text)
