"""Warn before personal text is written where git will pass it on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root, ignored_paths, tracked_below
from hatch_skill_overlay.disk.reader import real_path

_HINT = "Unless the repository is yours alone, do not commit it: untrack it, and let git ignore it."


def tracked_warnings(paths: Iterable[Path], top: Path) -> Iterator[Diagnostic]:
    """A warning for each of these files below `top` that git tracks."""
    real = {real_path(path.parent) / path.name: path for path in paths}
    tracked = tracked_below(real_path(top)) if real else ()
    for path in (path for place, path in real.items() if place in tracked):
        yield warning(
            "output.tracked", "git tracks this, and it gets personal text", path, hint=_HINT
        )


def exposed_warnings(paths: Iterable[Path]) -> Iterator[Diagnostic]:
    """A warning for each file of a skill that git tracks, or that the next `git add` would take.

    A home folder may be a repository that tracks only a few files, so a new file counts only where
    git tracks its neighbours.
    """
    for path in (real_path(each.parent) / each.name for each in paths):
        if (root := git_root(path.parent)) is None or ignored_paths([path]):
            continue
        around = path.parent if path.parent == root else path.parents[1]
        if reader.is_dir(around) and tracked_below(around):
            message = "this gets personal text, and lies among files that git tracks"
            yield warning("output.tracked", message, path, hint=_HINT)
