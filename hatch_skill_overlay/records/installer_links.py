"""Installers link to checkouts, and we never write through a link.

A linked file that we change becomes a real one. A linked folder above it is unfolded: it becomes
a real folder of links. We remember each target, to follow it and to put the link back.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.diagnostics import SkillOverlayError, os_error
from hatch_skill_overlay.disk.paths import exchange, link_target, locked, write_atomically
from hatch_skill_overlay.document.text import bytes_in, digest
from hatch_skill_overlay.records.installers import names_in
from hatch_skill_overlay.records.versions import parse_stored

VERSION = 1
FOLDER = "."
"""The name of the skill's folder itself among the remembered links."""

Links = Mapping[str, str]
"""What each link said, by its path from the skill's folder."""

_STAGED, _RETIRED = ".skill-overlay-new", ".skill-overlay-old"
_WITHOUT_LINKS = (
    "Replace this link by a copy of the folder, or allow links (on Windows: Developer Mode)."
)


def remembered_links(home: Home, folder: Path) -> dict[str, str]:
    def parse(document: Any) -> dict[str, str]:
        return {str(name): str(target) for name, target in document["links"].items()}

    path = _memory(home, folder)
    return parse_stored(bytes_in(path), path, VERSION, parse) or {}


def remember_links(home: Home, folder: Path, links: Links) -> None:
    if links != remembered_links(home, folder):
        document = {"version": VERSION, "folder": str(folder), "links": links}
        with locked(memory_folder(home)):
            write_atomically(_memory(home, folder), json.dumps(document, indent=1).encode())


def memory_folder(home: Home) -> Path:
    """Targets are local paths, so they stay out of a workspace's store."""
    return home.store / ".links"


def target_of(folder: Path, name: str, links: Links) -> Path:
    return (folder / name).parent / links[name]


def steps_to(name: str) -> list[str]:
    """The skill's folder, each folder below it, and at last the file."""
    parts = name.split("/")
    return [FOLDER, *("/".join(parts[: size + 1]) for size in range(len(parts)))]


def is_linked(folder: Path, name: str) -> bool:
    return any(link_target(folder / step) for step in steps_to(name))


def links_not_replaced(folder: Path, links: Links, our_files: Collection[str]) -> dict[str, str]:
    """Leave out what an installer has replaced since."""
    kept = {name: links[name] for name in our_files if name in links}
    for name in sorted(links, key=len, reverse=True):
        path = folder / name
        if path.is_dir() and not link_target(path):
            holds_ours = any(name in steps_to(other)[:-1] for other in kept)
            if holds_ours or _own_links(path, links[name]):
                kept[name] = links[name]
    return kept


def link_differences(folder: Path, links: Links) -> Iterator[tuple[Path, str | None]]:
    """The links that unfolded folders lack (with their target) or have too many (with `None`)."""
    for name, target in links.items():
        path, source = folder / name, target_of(folder, name, links)
        if path.is_dir() and source.is_dir():
            wanted = set(_entries(source))
            for entry in sorted(wanted - set(os.listdir(path))):
                yield path / entry, _inner_target(target, entry)
            for entry in sorted(_own_links(path, target) - wanted):
                yield path / entry, None


def unfold(path: Path, target: str) -> None:
    with _replacing(path) as staged:
        staged.mkdir()
        for entry in _entries(path):
            try:
                (staged / entry).symlink_to(_inner_target(target, entry), (path / entry).is_dir())
            except OSError as problem:
                found = os_error(problem, "make links in place of", path)
                raise SkillOverlayError(replace(found, hint=_WITHOUT_LINKS)) from None


def foldable(folder: Path, links: Links) -> str | None:
    """An unfolded folder that holds nothing but its own links."""
    for name in sorted(links, key=len, reverse=True):
        path = folder / name
        is_unfolded = (
            path.is_dir() and not link_target(path) and target_of(folder, name, links).is_dir()
        )
        if is_unfolded and set(os.listdir(path)) == _own_links(path, links[name]):
            return name
    return None


def fold(path: Path, target: str) -> None:
    with _replacing(path) as staged:
        staged.symlink_to(target, target_is_directory=True)


def interrupted_swaps(parents: Iterable[Path]) -> set[Path]:
    """The paths in these folders whose folding or unfolding was cut short."""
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


def _entries(folder: Path) -> list[str]:
    # With a link to `.git`, git would take our folder for the checkout.
    return sorted(name for name in os.listdir(folder) if name != ".git")


def _own_links(path: Path, target: str) -> set[str]:
    return {n for n in os.listdir(path) if link_target(path / n) == _inner_target(target, n)}


def _inner_target(target: str, entry: str) -> str:
    """A relative link stays relative, since it may be committed."""
    return os.path.join(os.pardir, target, entry)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}{suffix}")


def _memory(home: Home, folder: Path) -> Path:
    return memory_folder(home) / f"{digest(os.fsencode(folder))[:16]}.json"


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "replace", path)) from None
