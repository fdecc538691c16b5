"""Installers link to checkouts, and we never write through a link.

A linked file that we change becomes a real file. A linked folder above that file is unfolded,
which means that it becomes a real folder of links. We remember each link's target, in order to
follow upgrades and to put the link back. Every name here is a path from the skill's folder.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.disk.reader import bytes_or_empty, is_file, names_in, parse_stored
from hatch_skill_overlay.document.text import digest

_VERSION = 1
FOLDER = "."
"""The name that stands for the skill's folder itself."""


def remembered_links(home: Home, folder: Path) -> dict[str, str]:
    """Return the installer's links that we have replaced in this skill's folder."""

    def parse(document: Any) -> dict[str, str]:
        return {str(name): str(target) for name, target in document["links"].items()}

    if not is_file(path := links_file(home, folder)):
        return {}
    return parse_stored(bytes_or_empty(path), path, _VERSION, parse) or {}


def has_remembered_links(home: Home) -> bool:
    """Return whether we have replaced a link in any skill."""
    return bool(names_in(links_file(home, home.path).parent))


def links_data(folder: Path, links: Mapping[str, str]) -> bytes | None:
    """Return the content of the file that remembers these links, or `None` if there are none."""
    document = {"version": _VERSION, "folder": str(folder), "links": dict(sorted(links.items()))}
    return json.dumps(document, indent=1).encode() if links else None


def target_of(folder: Path, name: str, links: Mapping[str, str]) -> Path:
    """Return the path to which a remembered link led."""
    return (folder / name).parent / links[name]


def steps_to(name: str) -> list[str]:
    """Return the skill's folder, each folder on the way to the named file, and then the file."""
    parts = name.split("/")
    return [FOLDER, *("/".join(parts[: size + 1]) for size in range(len(parts)))]


def links_file(home: Home, folder: Path) -> Path:
    """Return the path of the file that remembers a folder's links.

    It is in the personal store, since targets are local paths and must stay out of a workspace.
    """
    return home.store / ".links" / f"{digest(os.fsencode(folder))[:16]}.json"


@dataclass(frozen=True)
class FolderShape:
    """The links and folders in a skill's folder, as they were observed."""

    remembered: Mapping[str, str] = field(default_factory=dict)
    """The target of each link that we have replaced."""
    links: Mapping[str, str] = field(default_factory=dict)
    """The target of each link that is there now."""
    entries: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The names in each folder."""
    behind: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The names in the folder that a remembered link leads to."""

    def is_linked(self, name: str) -> bool:
        """Return whether the named file, or a folder above it, is a link."""
        return any(step in self.links for step in steps_to(name))

    def standing(self, our_files: Collection[str]) -> dict[str, str]:
        """Return the remembered links that still count. An installer may have replaced some."""
        kept = {name: self.remembered[name] for name in our_files if name in self.remembered}
        for name in sorted(self.remembered, key=len, reverse=True):
            if name in self.entries and not self.is_linked(name):
                holds_ours = any(name in steps_to(other)[:-1] for other in kept)
                if holds_ours or self._links_we_made(name, self.remembered[name]):
                    kept[name] = self.remembered[name]
        return kept

    def unfolding(self, names: Iterable[str]) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
        """Return the links to replace before we write these files, and each folder's new links."""
        replaced: dict[str, str] = {}
        unfolded: dict[str, dict[str, str]] = {}
        for name in names:
            for step in steps_to(name):
                above, _, entry = step.rpartition("/")
                inner = None if step == FOLDER else unfolded.get(above or FOLDER)
                if target := self.links.get(step) if inner is None else inner.get(entry):
                    replaced[step] = target
                    if step != name:
                        unfolded[step] = _links_into(target, self.entries[step])
        return replaced, unfolded

    def stray_links(
        self, standing: Mapping[str, str], removed: Collection[str]
    ) -> Iterator[tuple[str, str | None]]:
        """Yield each link that an unfolded folder lacks, with its target, or must lose (`None`)."""
        for name in sorted(standing.keys() & self.behind.keys() & self.entries.keys()):
            wanted = _links_into(standing[name], self.behind[name])
            for entry, target in wanted.items():
                if entry not in self.entries[name] or below(name, entry) in removed:
                    yield below(name, entry), target
            for entry in sorted(self._links_we_made(name, standing[name]) - wanted.keys()):
                yield below(name, entry), None

    def foldable(
        self, standing: Mapping[str, str], written: Collection[str], gone: Collection[str]
    ) -> list[str]:
        """Return the unfolded folders that can become links again, the deepest first.

        `written` are the files that we write, and `gone` those that are removed or linked again.
        """
        folded: list[str] = []

        def is_clear(name: str) -> bool:
            if name in gone or name in folded:
                return True
            inner = [below(name, entry) for entry in self.entries.get(name, ())]
            return bool(inner) and name not in self.links and all(map(is_clear, inner))

        for name in sorted(standing.keys() & self.behind.keys(), key=len, reverse=True):
            others = set(self.entries.get(name, ())) - self._links_we_made(name, standing[name])
            is_needed = any(name in steps_to(each) for each in written)
            if not is_needed and all(is_clear(below(name, entry)) for entry in others):
                folded.append(name)
        return folded

    def _links_we_made(self, name: str, target: str) -> set[str]:
        """Return the folder's entries that are our own links into this target."""
        own = _links_into(target, self.entries.get(name, ()))
        return {entry for entry in own if self.links.get(below(name, entry)) == own[entry]}


def below(folder: str, entry: str) -> str:
    """Return the path of a folder's entry, relative to the skill's folder."""
    return entry if folder == FOLDER else f"{folder}/{entry}"


def _links_into(target: str, entries: Iterable[str]) -> dict[str, str]:
    """Return the links of an unfolded folder. Relative links stay so, as git may share them."""
    # With a link to `.git`, git would take our folder for the checkout.
    return {n: os.path.join(os.pardir, target, n) for n in sorted(entries) if n != ".git"}
