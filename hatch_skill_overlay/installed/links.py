"""Installers link to checkouts, and we never write through a link.

A linked file that we change becomes a real one. A linked folder above it is unfolded: it becomes
a real folder of links. We remember each target, to follow it and to put the link back. Each path
here starts at the skill's folder, which is itself called `FOLDER`.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from hatch_skill_overlay.records.installer_links import FOLDER, steps_to


@dataclass(frozen=True)
class FolderShape:
    """The links and folders of a skill, as they were observed."""

    remembered: Mapping[str, str] = field(default_factory=dict)
    """What each link said that we have replaced."""
    links: Mapping[str, str] = field(default_factory=dict)
    """What each link says that is there now."""
    entries: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The names in each folder."""
    behind: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The names in the folder that a remembered link leads to."""

    def is_linked(self, name: str) -> bool:
        return any(step in self.links for step in steps_to(name))

    def standing(self, our_files: Collection[str]) -> dict[str, str]:
        """The remembered links that still count. An installer may have replaced some."""
        kept = {name: self.remembered[name] for name in our_files if name in self.remembered}
        for name in sorted(self.remembered, key=len, reverse=True):
            if name in self.entries and not self.is_linked(name):
                holds_ours = any(name in steps_to(other)[:-1] for other in kept)
                if holds_ours or self._own_links(name, self.remembered[name]):
                    kept[name] = self.remembered[name]
        return kept

    def unfolding(self, names: Iterable[str]) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
        """The links that must go before we write these files, and what each folder then holds."""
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

    def differences(
        self, standing: Mapping[str, str], removed: Collection[str]
    ) -> Iterator[tuple[str, str | None]]:
        """The links that unfolded folders lack (with their target) or have too many (`None`)."""
        for name in sorted(standing.keys() & self.behind.keys() & self.entries.keys()):
            wanted = _links_into(standing[name], self.behind[name])
            for entry, target in wanted.items():
                if entry not in self.entries[name] or below(name, entry) in removed:
                    yield below(name, entry), target
            for entry in sorted(self._own_links(name, standing[name]) - wanted.keys()):
                yield below(name, entry), None

    def foldable(
        self, standing: Mapping[str, str], written: Collection[str], gone: Collection[str]
    ) -> list[str]:
        """The unfolded folders that hold only their own links afterwards, the deepest first.

        `gone` are the real files that are removed, or that become links again.
        """
        folded: list[str] = []

        def is_clear(name: str) -> bool:
            if name in gone or name in folded:
                return True
            inner = [below(name, entry) for entry in self.entries.get(name, ())]
            return bool(inner) and name not in self.links and all(map(is_clear, inner))

        for name in sorted(standing.keys() & self.behind.keys(), key=len, reverse=True):
            others = set(self.entries.get(name, ())) - self._own_links(name, standing[name])
            is_needed = any(name in steps_to(each) for each in written)
            if not is_needed and all(is_clear(below(name, entry)) for entry in others):
                folded.append(name)
        return folded

    def _own_links(self, name: str, target: str) -> set[str]:
        own = _links_into(target, self.entries.get(name, ()))
        return {
            entry for entry, inner in own.items() if self.links.get(below(name, entry)) == inner
        }


def below(folder: str, entry: str) -> str:
    return entry if folder == FOLDER else f"{folder}/{entry}"


def _links_into(target: str, entries: Iterable[str]) -> dict[str, str]:
    """The links of an unfolded folder. A relative link stays relative, as it may be committed."""
    # With a link to `.git`, git would take our folder for the checkout.
    return {n: os.path.join(os.pardir, target, n) for n in sorted(entries) if n != ".git"}
