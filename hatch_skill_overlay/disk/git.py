"""Ask git, where there is one. Nothing here changes a repository."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reads import note_unknown_input


def git_root(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if reader.exists(each / ".git")), None)


def ask_git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes | None:
    """The command's output, or `None` if it fails or git is missing."""
    import subprocess

    note_unknown_input()
    # A repository's own configuration must not make us run its programs.
    command = ["git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, check=False)
    except OSError:
        return None
    return None if done.returncode else done.stdout


def ignored_paths(paths: Iterable[Path]) -> list[Path]:
    by_root: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        if root := git_root(path.parent):
            by_root[root].append(path)
    ignored = []
    for root, own in by_root.items():
        names = {os.fsencode(path.relative_to(root).as_posix()): path for path in own}
        output = ask_git(root, "check-ignore", "-z", "--stdin", stdin=b"\0".join(names)) or b""
        ignored += [names[name] for name in output.split(b"\0") if name in names]
    return ignored


def ignored_below(root: Path) -> frozenset[Path] | None:
    """The files and whole folders of a repository that git ignores; `None` if it cannot say."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    if (output := ask_git(root, *listing)) is None:
        return None
    return frozenset(root / os.fsdecode(name) for name in output.split(b"\0") if name)


def tracked_below(folder: Path) -> frozenset[Path]:
    """The files below the folder that git tracks."""
    output = ask_git(folder, "ls-files", "-z") if git_root(folder) else None
    return frozenset(folder / os.fsdecode(name) for name in (output or b"").split(b"\0") if name)
