"""Ask git about files and their history. Nothing here changes a repository.

Whether git ignores or tracks a file decides who gets its text. Those functions therefore never
guess: they raise if git is installed and cannot answer.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import note_read, note_unknown_input, state_of, unwatched
from hatch_skill_overlay.disk.paths import compile_patterns, match_patterns

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_TEST_")
"""Git's other variables may point at another repository, as they do inside a git hook."""

Listings = dict[Path, frozenset[Path] | None]
"""The paths that each repository ignores, or `None` if git is not installed."""


def git_root(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if reader.exists(each / ".git")), None)


def ask_git(folder: Path, *arguments: str) -> bytes | None:
    """Return the output of a git command, or `None` if it fails. The run is then not cached."""
    note_unknown_input()
    done = _run_git(folder, arguments)
    return None if done is None or done.returncode else done.stdout


def is_ignored(path: Path, project: Path | None = None, listings: Listings | None = None) -> bool:
    """Return whether git ignores the file, or the file that it links to.

    If there is no repository, or the repository ignores the whole `project`, then the project's own
    `.gitignore` files decide. Calls that share `listings` run git once and not for each file, but
    hold only for files that exist.
    """
    paths = {_as_git_sees(path), reader.real_path(path)}
    return any(_is_ignored(each, project, listings) for each in paths)


def is_tracked(path: Path) -> bool:
    path = _as_git_sees(path)
    root = _repository_around(path)
    return root is not None and _name_in_git(path, root) in _tracked_names(root)


def paths_git_would_share(paths: Iterable[Path]) -> list[Path]:
    """Return the paths that git tracks or would add. The files need not exist yet."""
    real = {_as_git_sees(path): path for path in paths}
    by_root: dict[Path, list[Path]] = {}
    for path in real:
        if root := _repository_around(path):
            by_root.setdefault(root, []).append(path)
    ignored = {path for root, own in by_root.items() for path in _ignored_among(own, root)}
    return [real[path] for own in by_root.values() for path in own if path not in ignored]


def tracks_files_in(folder: Path) -> bool:
    real = reader.real_path(folder)
    if (root := _repository_around(real / "any")) is None:
        return False
    start = b"" if real == root else _name_in_git(real, root) + b"/"
    return any(name.startswith(start) for name in _tracked_names(root))


def modified_below(folder: Path) -> set[Path]:
    """Return the tracked files below the folder that differ from git's index."""
    output = ask_git(folder, "ls-files", "-z", "--modified") if git_root(folder) else None
    return set(_parse_path_list(output or b"", folder))


def was_committed_here(path: Path) -> bool:
    """Return whether the file's last commit was made in this clone, by a plain `git commit`."""
    commit = (ask_git(path.parent, "rev-list", "-1", "HEAD", "--", f"./{path.name}") or b"").strip()
    log = ask_git(path.parent, "reflog", "--format=%H %gs") if commit else None
    return any(b"%b commit%b: " % (commit, how) in (log or b"") for how in (b"", b" (amend)"))


def head_commit(root: Path) -> str:
    """Return the id of the checked-out commit. It is empty if git is busy or cannot tell."""
    folder = _git_folder(root)
    if reader.exists(folder / "index.lock"):
        return ""
    states = _noted_states([folder / "HEAD", folder / "logs" / "HEAD"], root)
    commit = _git_output_or_empty(root, ("rev-parse", "--verify", "-q", "HEAD"), states)
    return commit.decode().strip()


def object_id(kind: bytes, data: bytes, algorithm: str = "sha1") -> bytes:
    """Return the id that git gives a blob or a tree with this content."""
    import hashlib

    content = b"%b %d\0%b" % (kind, len(data), data)
    return hashlib.new(algorithm, content, usedforsecurity=False).digest()


def committed_content(path: Path, present: bytes, root: Path) -> bytes | None:
    """Return the file's content in the checked-out commit. `present` is its content on disk."""
    commit = head_commit(root)
    if not commit or (blob := _blob_ids(root, commit).get(_name_in_git(path, root))) is None:
        return None
    if object_id(b"blob", present, "sha1" if len(blob) == 40 else "sha256").hex() == blob:
        return present
    return _git_output_or_empty(root, ("cat-file", "blob", blob))


def is_ignored_by_files(path: Path, top: Path) -> bool:
    """Return whether the ignore files up to `top` ignore the path, without running git."""
    folders = [folder for folder in path.parents if folder.is_relative_to(top)]
    files = [*((each / ".gitignore", each) for each in folders), (top / ".git/info/exclude", top)]
    for file, folder in files:
        lines = reader.bytes_or_empty(file).decode("utf-8-sig", errors="replace").splitlines()
        patterns = tuple(filter(is_valid_pattern, lines))
        if patterns and (answer := match_patterns(patterns, path, folder)) is not None:
            return answer
    return False


def is_valid_pattern(line: str) -> bool:
    try:
        compile_patterns((line,))
    except ValueError:
        return False
    return True


@lru_cache(maxsize=8)
def _blob_ids(root: Path, commit: str) -> dict[bytes, str]:
    """Return the id of each plain file in the commit, by the file's name."""
    listing = _git_output_or_empty(root, ("ls-tree", "-rz", commit))
    rows = (row.partition(b"\t") for row in listing.split(b"\0"))
    return {name: about.split()[2].decode() for about, _, name in rows if about.startswith(b"100")}


def _git_output_or_empty(root: Path, arguments: tuple[str, ...], states: str = "") -> bytes:
    with suppress(SkillOverlayError):
        return _cached_git_output(root, arguments, b"", states) or b""
    return b""


def _as_git_sees(path: Path) -> Path:
    """Return the path with links to its folders resolved. Git does not follow a link to a file."""
    return reader.real_path(path.parent) / path.name


def _is_ignored(path: Path, project: Path | None, listings: Listings | None) -> bool:
    """Return whether git ignores this one path, or else the project's own ignore files do."""
    if _is_export(next(filter(_is_repository, path.parents), None)):
        return False
    top = reader.real_path(project) if project else None
    if top and not path.is_relative_to(top):
        top = None
    if root := _repository_around(path):
        if not _git_ignores(path, root, listings):
            return False
        is_project_ignored = top and root in top.parents and _git_ignores(top, root, listings)
        if not is_project_ignored:
            return True
    return top is not None and is_ignored_by_files(path, top)


def _git_ignores(path: Path, root: Path, listings: Listings | None) -> bool:
    if listings is not None and root not in listings:
        note_unknown_input()
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        output = _git_output(root, listing)
        listings[root] = None if output is None else _parse_path_list(output, root)
    if listings is None or (ignored := listings[root]) is None:
        return not is_tracked(path) and bool(_ignored_among([path], root))
    return not ignored.isdisjoint([path, *path.parents])


def _parse_path_list(output: bytes, folder: Path) -> frozenset[Path]:
    return frozenset(folder / os.fsdecode(name) for name in output.split(b"\0") if name)


def _ignored_among(paths: list[Path], root: Path) -> list[Path]:
    """Return those of the paths that the repository at `root` ignores."""
    folders = {folder for path in paths for folder in path.parents if folder.is_relative_to(root)}
    names = {b"./" + _name_in_git(path, root): path for path in paths}
    rules = [
        *_rule_files(root, _environment_key()),
        *(each / ".gitignore" for each in sorted(folders)),
    ]
    output = _cached_git_output(
        root, ("check-ignore", "-z", "--stdin"), b"\0".join(names), _noted_states(rules, root)
    )
    if output is None:
        return [path for path in paths if is_ignored_by_files(path, root)]
    return [names[name] for name in output.split(b"\0") if name]


def _tracked_names(root: Path) -> frozenset[bytes]:
    return _names_in_index(root, _noted_states([], root))


@lru_cache(maxsize=8)
def _names_in_index(root: Path, states: str) -> frozenset[bytes]:
    return frozenset(filter(None, (_git_output(root, ("ls-files", "-z")) or b"").split(b"\0")))


@lru_cache(maxsize=4096)
def _cached_git_output(
    root: Path, arguments: tuple[str, ...], stdin: bytes, states: str
) -> bytes | None:
    """Return git's output from a cache. `states` is in the key, so a changed file outdates it."""
    return _git_output(root, arguments, stdin)


def _noted_states(rules: list[Path], root: Path) -> str:
    """Record git's index and these ignore files as read, and return a cache key for them."""
    for path in rules:
        note_read(path)
    index = _git_folder(root) / "index"
    # Git writes its index so often that no watcher should wake for that.
    with unwatched():
        note_read(index)
    return ascii([_environment_key(), *(state_of(str(path)) for path in (index, *rules))])


@lru_cache(maxsize=8)
def _rule_files(root: Path, environment: str) -> list[Path]:
    """Return git's configuration files, and its ignore files other than `.gitignore`."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")
    exclude = _git_output(root, ("rev-parse", "--git-path", "info/exclude")) or b".git/info/exclude"
    names = [exclude.strip(), b"~/.gitconfig"]
    fields = (_git_output(root, ("config", "--list", "--show-origin", "-z")) or b"").split(b"\0")
    for start in (b"file:", b"core.excludesfile\n"):
        names += (each.removeprefix(start) for each in fields if each.startswith(start))
    paths = (root / os.path.expanduser(os.fsdecode(name)) for name in names)
    return list(dict.fromkeys([config / "ignore", config / "config", *paths]))


def _git_folder(root: Path) -> Path:
    """Return `.git`, or the folder that it points to in a worktree or a submodule."""
    if reader.is_dir(root / ".git"):
        return root / ".git"
    return root / os.fsdecode(reader.bytes_or_empty(root / ".git")).removeprefix("gitdir:").strip()


def _repository_around(path: Path) -> Path | None:
    root = next(filter(_is_repository, path.parents), None)
    return None if _is_export(root) else root


def _is_export(root: Path | None) -> bool:
    """Return whether an empty `.git` marks the folder as a fetched commit, which is all shared."""
    return bool(root and reader.is_file(root / ".git") and not reader.status(root / ".git").st_size)


def _is_repository(folder: Path) -> bool:
    return reader.is_file(folder / ".git") or reader.exists(folder / ".git" / "HEAD")


def _name_in_git(path: Path, root: Path) -> bytes:
    return os.fsencode(path.relative_to(root).as_posix())


def _environment_key() -> str:
    """Return a cache key for the environment variables that locate git and its settings."""
    return ascii([os.environ.get(name) for name in ("HOME", "PATH", "XDG_CONFIG_HOME")])


def _git_output(root: Path, arguments: tuple[str, ...], stdin: bytes = b"") -> bytes | None:
    """Return git's output about a repository's files, or `None` if git is not installed.

    The command names the repository, so git also answers in one that another user owns, such as a
    checkout that is mounted into a container. None of the repository's own programs runs.
    """
    done = _run_git(root, (f"--git-dir={root / '.git'}", f"--work-tree={root}", *arguments), stdin)
    if done is None:
        return None
    if done.returncode == 0 or (done.returncode == 1 and not done.stderr):
        return done.stdout
    reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
    message = f"git failed to list the files that this repository ignores: {reason}"
    hint = "Repair the repository so that 'git status' works there, then try again."
    raise SkillOverlayError(error("git.failed", message, root / ".git", hint=hint))


def _run_git(
    folder: Path, arguments: tuple[str, ...], stdin: bytes = b""
) -> CompletedProcess[bytes] | None:
    import subprocess

    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
    }
    # A repository's own configuration must not make us run its programs, or fetch.
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    environment = {**kept, "GIT_ALLOW_PROTOCOL": ""}
    with suppress(FileNotFoundError, NotADirectoryError):
        return subprocess.run(
            command, cwd=folder, input=stdin, env=environment, capture_output=True, check=False
        )
    return None
