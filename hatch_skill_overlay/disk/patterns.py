"""Patterns as in a `.gitignore`."""

from __future__ import annotations

import os
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@cache
def compile_patterns(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    """The patterns, compiled. Raises `ValueError` for a pattern that git would not take."""
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


def verdict(
    patterns: tuple[str, ...], path: Path, root: Path, is_folder: bool = False
) -> bool | None:
    """True if the patterns match the path, false if a `!` pattern does, and else `None`."""
    name = name_from_root(path, root) + ("/" if is_folder else "")
    return compile_patterns(patterns).check_file(name).include


def name_from_root(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root) if path.drive == root.drive else path).as_posix()


def pattern_for(path: Path, root: Path) -> str:
    """The pattern that matches just this path."""
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", name_from_root(path, root))
