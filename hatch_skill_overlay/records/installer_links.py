"""Installers link to checkouts, and we never write through a link.

A linked file that we change becomes a real one. A linked folder above it is unfolded: it becomes
a real folder of links. We remember each target, to follow it and to put the link back.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.plan import Change, LinkChange
from hatch_skill_overlay.disk.reader import bytes_in, link_target
from hatch_skill_overlay.disk.versions import parse_stored
from hatch_skill_overlay.document.text import digest

VERSION = 1
FOLDER = "."
"""The name of the skill's folder itself among the remembered links."""

Links = Mapping[str, str]
"""What each link said, by its path from the skill's folder."""


def remembered_links(home: Home, folder: Path) -> dict[str, str]:
    def parse(document: Any) -> dict[str, str]:
        return {str(name): str(target) for name, target in document["links"].items()}

    path = _links_file(home, folder)
    return parse_stored(bytes_in(path), path, VERSION, parse) or {}


def links_change(home: Home, folder: Path, links: Links) -> list[Change]:
    """The changes that make these the remembered links of a skill's folder."""
    if links == remembered_links(home, folder):
        return []
    document = {"version": VERSION, "folder": str(folder), "links": links}
    return [Change.to(_links_file(home, folder), json.dumps(document, indent=1).encode())]


def target_of(folder: Path, name: str, links: Links) -> Path:
    return (folder / name).parent / links[name]


def steps_to(name: str) -> list[str]:
    """The skill's folder, each folder below it, and at last the file."""
    parts = name.split("/")
    return [FOLDER, *("/".join(parts[: size + 1]) for size in range(len(parts)))]


def is_linked(folder: Path, name: str) -> bool:
    return first_link(folder, name) is not None


def first_link(folder: Path, name: str) -> Path | None:
    """The link on the way to a file, which a write replaces."""
    return next(filter(link_target, (folder / step for step in steps_to(name))), None)


def links_not_replaced(folder: Path, links: Links, our_files: Collection[str]) -> dict[str, str]:
    """The remembered links that still stand. An installer may have replaced some."""
    kept = {name: links[name] for name in our_files if name in links}
    for name in sorted(links, key=len, reverse=True):
        path = folder / name
        if reader.is_dir(path) and not link_target(path):
            holds_ours = any(name in steps_to(other)[:-1] for other in kept)
            if holds_ours or _own_links(path, links[name]):
                kept[name] = links[name]
    return kept


def link_differences(folder: Path, links: Links) -> Iterator[tuple[Path, str | None]]:
    """The links that unfolded folders lack (with their target) or have too many (with `None`)."""
    for name, target in links.items():
        path, source = folder / name, target_of(folder, name, links)
        if reader.is_dir(path) and reader.is_dir(source):
            wanted = set(_entries(source))
            for entry in sorted(wanted - set(reader.names_in(path))):
                yield path / entry, _inner_target(target, entry)
            for entry in sorted(_own_links(path, target) - wanted):
                yield path / entry, None


def links_on_the_way(folder: Path, names: Iterable[str]) -> tuple[dict[str, str], list[LinkChange]]:
    """The links that must go before these files are written, and the unfolding of the folders."""
    links: dict[str, str] = {}
    unfolded: dict[str, dict[str, str]] = {}
    for name in names:
        for step in steps_to(name):
            above, _, entry = step.rpartition("/")
            inner = None if step == FOLDER else unfolded.get(above or FOLDER)
            if target := link_target(folder / step) if inner is None else inner.get(entry):
                links[step] = target
                if step != name:
                    unfolded[step] = {n: _inner_target(target, n) for n in _entries(folder / step)}
    return links, [LinkChange(folder / step, inner) for step, inner in unfolded.items()]


def foldable(folder: Path, links: Links) -> str | None:
    """An unfolded folder that holds nothing but its own links."""
    for name in sorted(links, key=len, reverse=True):
        path = folder / name
        is_unfolded = (
            reader.is_dir(path)
            and not link_target(path)
            and reader.is_dir(target_of(folder, name, links))
        )
        if is_unfolded and set(reader.names_in(path)) == _own_links(path, links[name]):
            return name
    return None


def _entries(folder: Path) -> list[str]:
    # With a link to `.git`, git would take our folder for the checkout.
    return sorted(name for name in reader.names_in(folder) if name != ".git")


def _own_links(path: Path, target: str) -> set[str]:
    return {n for n in reader.names_in(path) if link_target(path / n) == _inner_target(target, n)}


def _inner_target(target: str, entry: str) -> str:
    """The target for a link inside an unfolded folder.

    A relative link stays relative, since it may be committed.
    """
    return os.path.join(os.pardir, target, entry)


def _links_file(home: Home, folder: Path) -> Path:
    """The file that remembers a folder's links.

    It is in the personal store, since targets are local paths and must stay out of a workspace's.
    """
    return home.store / ".links" / f"{digest(os.fsencode(folder))[:16]}.json"
