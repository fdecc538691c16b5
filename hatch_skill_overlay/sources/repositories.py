"""Fetch one commit of a git repository, and keep its files in the cache.

Each fetch goes to a new folder, which is renamed once it is whole. So a kill leaves nothing that a
later run would trust, and two runs need no lock.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import UNUSED_SECONDS, cache_folder
from hatch_skill_overlay.disk.paths import is_safe
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.sources.address import Address
from hatch_skill_overlay.sources.git_process import Progress, failure, run_git, url_for_git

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
