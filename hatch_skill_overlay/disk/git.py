"""Ask git, where there is one. Nothing here changes a repository.

Whether git ignores or tracks a file decides who gets a text, so those questions never guess: if git
is installed and cannot answer, they raise.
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
from hatch_skill_overlay.disk.paths import compile_patterns, verdict
from hatch_skill_overlay.disk.reads import note_read, note_unknown_input, state_of, unwatched

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_TEST_")
"""Git's other variables may point at another repository, as they do inside a git hook."""


def git_root(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if reader.exists(each / ".git")), None)


def ask_git(folder: Path, *arguments: str) -> bytes | None:
    """The output of a question about history, or `None` if it fails or git is missing."""
    note_unknown_input()
    done = _run(folder, arguments)
    return None if done is None or done.returncode else done.stdout


def is_ignored(path: Path, project: Path | None = None) -> bool:
    """Whether git keeps the file, or the file that it leads to, out of every commit.

    A `project` that its repository ignores whole is not that repository's. There, and where no git
    can be asked, the project's own `.gitignore` files decide.
    """
    return any(_is_ignored(each, project) for each in _real_places(path))


def is_tracked(path: Path) -> bool:
    path = reader.real_path(path.parent) / path.name
    root = _repository_of(path)
    return root is not None and _name(path, root) in _tracked_names(root)


def shared_paths(paths: Iterable[Path]) -> list[Path]:
    """The paths that git tracks or would add. No file has to be there yet."""
    real = {reader.real_path(path.parent) / path.name: path for path in paths}
    by_root: dict[Path, list[Path]] = {}
    for path in real:
        if root := _repository_of(path):
            by_root.setdefault(root, []).append(path)
    ignored = {path for root, own in by_root.items() for path in _ignored_among(own, root)}
    return [real[path] for own in by_root.values() for path in own if path not in ignored]


def ignored_below(root: Path) -> frozenset[Path] | None:
    """The files and whole folders that a repository ignores; `None` if there is no git to ask."""
    note_unknown_input()
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    if not _is_repository(root) or (output := _answer(root, listing)) is None:
        return None
    return frozenset(root / os.fsdecode(name) for name in output.split(b"\0") if name)


def tracks_files_in(folder: Path) -> bool:
    real = reader.real_path(folder)
    if (root := _repository_of(real / "any")) is None:
        return False
    start = b"" if real == root else _name(real, root) + b"/"
    return any(name.startswith(start) for name in _tracked_names(root))


def modified_below(folder: Path) -> set[Path]:
    """The tracked files below the folder that differ from git's index."""
    output = ask_git(folder, "ls-files", "-z", "--modified") if git_root(folder) else None
    return {folder / os.fsdecode(name) for name in (output or b"").split(b"\0") if name}


def was_committed_here(path: Path) -> bool:
    """Whether a plain `git commit` in this clone made the file's last change."""
    commit = (ask_git(path.parent, "rev-list", "-1", "HEAD", "--", f"./{path.name}") or b"").strip()
    log = ask_git(path.parent, "reflog", "--format=%H %gs") if commit else None
    return any(b"%b commit%b: " % (commit, how) in (log or b"") for how in (b"", b" (amend)"))


def head_of(root: Path) -> str:
    """The commit that a checkout is at. It is empty while git is at work there, or cannot tell."""
    folder = _git_folder(root)
    if reader.exists(folder / "index.lock"):
        return ""
    states = _states([folder / "HEAD", folder / "logs" / "HEAD"], root)
    return _history(root, ("rev-parse", "--verify", "-q", "HEAD"), states).decode().strip()


def object_id(kind: bytes, data: bytes, algorithm: str = "sha1") -> bytes:
    """The id that git gives a blob or a tree with this content."""
    import hashlib

    content = b"%b %d\0%b" % (kind, len(data), data)
    return hashlib.new(algorithm, content, usedforsecurity=False).digest()


def committed_content(path: Path, present: bytes, root: Path) -> bytes | None:
    """The file as the checkout's commit has it, if it does. `present` is what it holds now."""
    commit = head_of(root)
    if not commit or (blob := _blobs(root, commit).get(_name(path, root))) is None:
        return None
    if object_id(b"blob", present, "sha1" if len(blob) == 40 else "sha256").hex() == blob:
        return present
    return _history(root, ("cat-file", "blob", blob), "")


@lru_cache(maxsize=8)
def _blobs(root: Path, commit: str) -> dict[bytes, str]:
    rows = (
        row.partition(b"\t") for row in _history(root, ("ls-tree", "-rz", commit), "").split(b"\0")
    )
    return {name: about.split()[2].decode() for about, _, name in rows if about.startswith(b"100")}


def _history(root: Path, arguments: tuple[str, ...], states: str) -> bytes:
    with suppress(SkillOverlayError):
        return _remembered_answer(root, arguments, b"", states) or b""
    return b""


def is_ignored_by_files(path: Path, top: Path) -> bool:
    """Whether the nearest ignore file up to `top` that speaks of the path ignores it."""
    folders = [folder for folder in path.parents if folder.is_relative_to(top)]
    files = [*((each / ".gitignore", each) for each in folders), (top / ".git/info/exclude", top)]
    for file, folder in files:
        lines = reader.bytes_in(file).decode("utf-8-sig", errors="replace").splitlines()
        patterns = tuple(filter(is_pattern, lines))
        if patterns and (answer := verdict(patterns, path, folder)) is not None:
            return answer
    return False


def is_pattern(line: str) -> bool:
    try:
        compile_patterns((line,))
    except ValueError:
        return False
    return True


def _real_places(path: Path) -> set[Path]:
    """The path as git knows it, and the file that it leads to. Git follows no link."""
    return {reader.real_path(path.parent) / path.name, reader.real_path(path)}


def _is_ignored(path: Path, project: Path | None) -> bool:
    top = project and reader.real_path(project)
    top = top if top and path.is_relative_to(top) else None
    if root := _repository_of(path):
        if is_tracked(path) or not _ignored_among([path], root):
            return False
        if not (top and root in top.parents and _ignored_among([top], root)):
            return True
    return top is not None and is_ignored_by_files(path, top)


def _ignored_among(paths: list[Path], root: Path) -> list[Path]:
    folders = {folder for path in paths for folder in path.parents if folder.is_relative_to(root)}
    names = {b"./" + _name(path, root): path for path in paths}
    rules = [*_rule_files(root, _environment()), *(each / ".gitignore" for each in sorted(folders))]
    output = _remembered_answer(
        root, ("check-ignore", "-z", "--stdin"), b"\0".join(names), _states(rules, root)
    )
    if output is None:
        return [path for path in paths if is_ignored_by_files(path, root)]
    return [names[name] for name in output.split(b"\0") if name]


def _tracked_names(root: Path) -> frozenset[bytes]:
    return _names_in_index(root, _states([], root))


@lru_cache(maxsize=8)
def _names_in_index(root: Path, states: str) -> frozenset[bytes]:
    return frozenset(filter(None, (_answer(root, ("ls-files", "-z")) or b"").split(b"\0")))


@lru_cache(maxsize=4096)
def _remembered_answer(
    root: Path, arguments: tuple[str, ...], stdin: bytes, states: str
) -> bytes | None:
    """Like `_answer`, which holds for as long as the files behind it have these `states`."""
    return _answer(root, arguments, stdin)


def _states(rules: list[Path], root: Path) -> str:
    """Note the files that an answer depends on, so that a cache can keep it, and describe them."""
    for path in rules:
        note_read(path)
    index = _git_folder(root) / "index"
    # Git writes its index so often that no watcher should wake for that.
    with unwatched():
        note_read(index)
    return ascii([_environment(), *(state_of(str(path)) for path in (index, *rules))])


@lru_cache(maxsize=8)
def _rule_files(root: Path, environment: str) -> list[Path]:
    """The files beside each `.gitignore` that may ignore a path, or may name a file that does."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")
    exclude = _answer(root, ("rev-parse", "--git-path", "info/exclude")) or b".git/info/exclude"
    names = [exclude.strip(), b"~/.gitconfig"]
    fields = (_answer(root, ("config", "--list", "--show-origin", "-z")) or b"").split(b"\0")
    for start in (b"file:", b"core.excludesfile\n"):
        names += (each.removeprefix(start) for each in fields if each.startswith(start))
    paths = (root / os.path.expanduser(os.fsdecode(name)) for name in names)
    return list(dict.fromkeys([config / "ignore", config / "config", *paths]))


def _git_folder(root: Path) -> Path:
    """`.git`, or the folder that it names in a worktree or a submodule."""
    if reader.is_dir(root / ".git"):
        return root / ".git"
    return root / os.fsdecode(reader.bytes_in(root / ".git")).removeprefix("gitdir:").strip()


def _repository_of(path: Path) -> Path | None:
    return next(filter(_is_repository, path.parents), None)


def _is_repository(folder: Path) -> bool:
    return reader.is_file(folder / ".git") or reader.exists(folder / ".git" / "HEAD")


def _name(path: Path, root: Path) -> bytes:
    return os.fsencode(path.relative_to(root).as_posix())


def _environment() -> str:
    return ascii([os.environ.get(name) for name in ("HOME", "PATH", "XDG_CONFIG_HOME")])


def _answer(root: Path, arguments: tuple[str, ...], stdin: bytes = b"") -> bytes | None:
    """Git's answer about the files of a repository, or `None` if git is not installed.

    The repository is named, so git also answers in one that another user owns, such as a checkout
    that is mounted into a container. These questions run none of the repository's programs.
    """
    done = _run(root, (f"--git-dir={root / '.git'}", f"--work-tree={root}", *arguments), stdin)
    if done is None or done.returncode == 0 or (done.returncode == 1 and not done.stderr):
        return done.stdout if done else None
    reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
    message = f"git cannot tell which files of this repository are private: {reason}"
    hint = "Mend the repository so that 'git status' works there, then run this again."
    raise SkillOverlayError(error("git.failed", message, root / ".git", hint=hint))


def _run(
    folder: Path, arguments: tuple[str, ...], stdin: bytes = b""
) -> CompletedProcess[bytes] | None:
    import subprocess

    kept = {n: v for n, v in os.environ.items() if n[:4] != "GIT_" or n.startswith(_KEPT_VARIABLES)}
    # A repository's own configuration must not make us run its programs, or fetch.
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    environment = {**kept, "GIT_ALLOW_PROTOCOL": ""}
    with suppress(FileNotFoundError, NotADirectoryError):
        return subprocess.run(
            command, cwd=folder, input=stdin, env=environment, capture_output=True, check=False
        )
    return None
