"""Put a folder in the place of a link, or a link in the place of a folder. Only `commit` does."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import SkillOverlayError, os_error
from hatch_skill_overlay.disk.reader import link_target, names_in

_STAGED, _RETIRED = ".skill-overlay-new", ".skill-overlay-old"
_WITHOUT_LINKS = (
    "Replace this link by a copy of the folder, or allow links (on Windows: Developer Mode)."
)
_AT_FDCWD = -100
_SWAP = 2
"""`RENAME_EXCHANGE` on Linux, and `RENAME_SWAP` on macOS."""


def swap_in_folder(path: Path, links: Mapping[str, str]) -> None:
    """Replace the link at `path` by a folder that holds these links."""
    with _replacing(path) as staged:
        staged.mkdir()
        for name, target in links.items():
            try:
                (staged / name).symlink_to(target, (path / name).is_dir())
            except OSError as problem:
                found = os_error(problem, "make links in place of", path)
                raise SkillOverlayError(replace(found, hint=_WITHOUT_LINKS)) from None


def swap_in_link(path: Path, target: str) -> None:
    """Replace the folder at `path`, which holds only links, by one link."""
    with _replacing(path) as staged:
        staged.symlink_to(target, target_is_directory=True)


def exchange(one: Path, other: Path) -> bool:
    """Swap two names in one step. `False`, with nothing changed, where the system cannot."""
    if sys.platform == "win32":
        return False
    import ctypes

    system, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    if hasattr(system, "renameat2"):
        return not system.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _SWAP)
    return hasattr(system, "renamex_np") and not system.renamex_np(first, second, _SWAP)


def interrupted_swaps(parents: Iterable[Path]) -> set[Path]:
    """The paths in these folders whose swap was cut short."""
    return {
        parent / name[1:].removesuffix(suffix)
        for parent in parents
        for name in names_in(parent)
        for suffix in (_STAGED, _RETIRED)
        if name.startswith(".") and name[2:].endswith(suffix)
    }


def finish_swap(path: Path) -> None:
    """Keep whichever of the two is in place. With neither there, the old one comes back."""
    staged, retired = _beside(path, _STAGED), _beside(path, _RETIRED)
    with _reporting(path):
        if not os.path.lexists(path) and os.path.lexists(retired):
            os.rename(retired, path)
        _discard(staged)
        _discard(retired)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Give a path at which to make what then takes the place of `path`."""
    staged = _beside(path, _STAGED)
    finish_swap(path)
    try:
        with _reporting(path):
            yield staged
            # A plain rename cannot put a folder in a link's place, nor a link in a folder's.
            if not exchange(staged, path):
                os.rename(path, _beside(path, _RETIRED))
                os.rename(staged, path)
    except SkillOverlayError:
        with suppress(SkillOverlayError):
            finish_swap(path)
        raise
    finish_swap(path)


def _discard(path: Path) -> None:
    """Remove a link, or a folder of links. Any real file in it makes this fail."""
    if link_target(path):
        path.unlink()
    elif path.is_dir():
        for entry in path.iterdir():
            if link_target(entry):
                entry.unlink()
        path.rmdir()


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}{suffix}")


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "replace", path)) from None
