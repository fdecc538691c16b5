"""Installers link to checkouts, and we never write through a link.

A linked file that we change becomes a real one. A linked folder above it is unfolded: it becomes
a real folder of links. We remember each target, to follow it and to put the link back.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hatch_skill_overlay.agents import Home
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, os_error
from hatch_skill_overlay.files import link_target, write_atomically
from hatch_skill_overlay.text import digest

VERSION = 1
FOLDER = "."
"""The name of the skill's folder itself among the remembered links."""

Links = Mapping[str, str]
"""What each link said, by its path from the skill's folder."""

_STAGED, _RETIRED = ".skill-overlay-new", ".skill-overlay-old"


def remembered_links(home: Home, folder: Path) -> dict[str, str]:
    path = _memory(home, folder)
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > VERSION:
            message, hint = "a newer skill-overlay wrote this", "Upgrade hatch-skill-overlay."
            raise SkillOverlayError(error("format.newer", message, path, hint=hint))
        return {str(name): str(target) for name, target in document["links"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def remember_links(home: Home, folder: Path, links: Links) -> None:
    if links != remembered_links(home, folder):
        document = {"version": VERSION, "folder": str(folder), "links": links}
        write_atomically(_memory(home, folder), json.dumps(document, indent=1).encode())


def target_of(folder: Path, name: str, links: Links) -> Path:
    return (folder / name).parent / links[name]


def way_to(name: str) -> list[str]:
    """The skill's folder, each folder below it, and at last the file."""
    parts = name.split("/")
    return [FOLDER, *("/".join(parts[: size + 1]) for size in range(len(parts)))]


def is_linked(folder: Path, name: str) -> bool:
    return any(link_target(folder / step) for step in way_to(name))


def still_true(folder: Path, links: Links, our_files: Collection[str]) -> dict[str, str]:
    """Leave out what an installer has replaced since."""
    kept = {name: links[name] for name in our_files if name in links}
    for name in sorted(links, key=len, reverse=True):
        path = folder / name
        if path.is_dir() and not link_target(path):
            holds_ours = any(name in way_to(other)[:-1] for other in kept)
            if holds_ours or _own_links(path, links[name]):
                kept[name] = links[name]
    return kept


def drift(folder: Path, links: Links) -> Iterator[tuple[Path, str | None]]:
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
    staged = _beside(path, _STAGED)
    with _reporting(path):
        _discard(staged)
        staged.mkdir()
        for entry in _entries(path):
            (staged / entry).symlink_to(_inner_target(target, entry), (path / entry).is_dir())
        _swap(path)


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
    staged = _beside(path, _STAGED)
    with _reporting(path):
        _discard(staged)
        staged.symlink_to(target, target_is_directory=True)
        _swap(path)


def interrupted_swaps(parents: Iterable[Path]) -> list[Path]:
    """The paths in these folders whose folding or unfolding was cut short."""
    return [
        retired.with_name(retired.name[1 : -len(_RETIRED)])
        for parent in parents
        if parent.is_dir()
        for retired in (parent / name for name in os.listdir(parent) if name.endswith(_RETIRED))
    ]


def finish_swap(path: Path) -> None:
    with _reporting(path):
        if not os.path.lexists(path) and os.path.lexists(_beside(path, _STAGED)):
            os.rename(_beside(path, _STAGED), path)
        _discard(_beside(path, _RETIRED))


def _swap(path: Path) -> None:
    """No system renames a folder over a link, so there is a moment between two renames."""
    os.rename(path, _beside(path, _RETIRED))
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
    """Targets are local paths, so they stay out of a workspace's store."""
    return home.store / ".links" / f"{digest(os.fsencode(folder))[:16]}.json"


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise SkillOverlayError(os_error(problem, "replace", path)) from None
