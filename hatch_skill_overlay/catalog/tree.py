"""The files of a workspace, as far as it takes to tell what kind of project it is."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from pathlib import Path

MOST_NAMES = 50_000
"""The search goes level by level, and enters no more folders once it has seen this many names."""

_VENDORED = frozenset(
    {
        *("node_modules", "bower_components", "vendor", "_vendor", "vendored", "third_party"),
        *("third-party", "site-packages", "venv", "__pycache__", "__pypackages__", "testdata"),
        *("build", "dist", "target"),
    }
)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_WILDCARD = re.compile(r"[*?\[]")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class WorkspaceFiles:
    """A workspace's files, each folder listed once.

    Paths are relative, and the `folder` arguments end in a slash.
    """

    def __init__(self, root: Path, left_out: str | None = None) -> None:
        self.root = root
        self.is_cut_short = False
        self._left_out = left_out
        self._listings: dict[str, dict[str, bool]] = {}
        self._below: dict[str, list[str]] = {}

    def paths(self) -> Iterator[str]:
        """Everything outside hidden and vendored folders, the highest first."""
        return (folder + name for folder in self._folders("") for name in self._list(folder))

    def find(self, pattern: str) -> str | None:
        """The first match. As in `.gitignore`, a pattern with no inner slash fits at any depth."""
        if braces := _BRACES.search(pattern):
            before, after = pattern[: braces.start()], pattern[braces.end() :]
            options = braces[1].split(",")
            return next(filter(None, (self.find(before + each + after) for each in options)), None)
        pattern = pattern.replace("\\", "/").rstrip("/")
        pattern = re.sub(r"^\*\*/(?=[^/]+$)", "", pattern)
        if "/" in pattern:
            parts = [part for part in pattern.split("/") if part not in ("", ".")]
            return next(self._glob("", parts), None) if parts else None
        if pattern in self._by_name or not _WILDCARD.search(pattern):
            return self._by_name.get(pattern)
        # Most of a catalog's patterns match nothing, which one search for their ending shows.
        ending = re.split(r"[*?\]]", pattern)[-1]
        names = self._by_name if f"{ending}/" in self._all_names else ()
        return next((self._by_name[name] for name in names if fnmatchcase(name, pattern)), None)

    @cached_property
    def _all_names(self) -> str:
        return "/".join([*self._by_name, ""])

    @cached_property
    def _by_name(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for path in self.paths():
            found.setdefault(path.rpartition("/")[2], path)
        return found

    def _glob(self, folder: str, parts: Sequence[str]) -> Iterator[str]:
        part, rest = parts[0], parts[1:]
        if part == "**":
            for each in self._folders(folder):
                yield from self._glob(each, rest or ["*"])
            return
        listing = self._list(folder)
        is_named = part in listing or part.startswith(".")
        for name in [part] if part in listing else [n for n in listing if fnmatchcase(n, part)]:
            if not rest:
                yield folder + name
            elif is_named or self._is_own(folder, name):
                yield from self._glob(f"{folder}{name}/", rest)

    def _folders(self, top: str) -> list[str]:
        if top not in self._below:
            found, seen = [top], len(self._list(top))
            for folder in found:
                for name, is_folder in self._list(folder).items():
                    if is_folder and seen >= MOST_NAMES:
                        self.is_cut_short = True
                    elif is_folder and self._is_own(folder, name):
                        found.append(f"{folder}{name}/")
                        seen += len(self._list(found[-1]))
            self._below[top] = found
        return self._below[top]

    def _is_own(self, folder: str, name: str) -> bool:
        if name.startswith(".") or name in _VENDORED or folder + name == self._left_out:
            return False
        return self._list(folder)[name] and self._list(f"{folder}{name}/").keys().isdisjoint(
            _ENVIRONMENT_MARKS
        )

    def _list(self, folder: str) -> dict[str, bool]:
        """Each name, and whether it is a real folder."""
        if folder not in self._listings:
            try:
                with os.scandir(os.path.join(self.root, folder)) as scan:
                    # One folder of data must leave room for its siblings.
                    some = islice(scan, MOST_NAMES // 5 if folder else None)
                    names = sorted((each.name, each.is_dir(follow_symlinks=False)) for each in some)
            except OSError:
                names = []
            self._listings[folder] = dict(names)
        return self._listings[folder]
