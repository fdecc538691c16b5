"""The list that a user picks from: never both a base and an overlay that includes it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from hatch_skill_overlay.catalog.catalog import (
    Catalog,
    CatalogEntry,
    EntryForm,
    SuggestionKind,
    extended_paths,
    has_skills,
)
from hatch_skill_overlay.catalog.detect import WorkspaceTraits
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    note,
    some_of,
    unique,
    warning,
)
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.text import read_text


@dataclass(frozen=True)
class Choice:
    entry: CatalogEntry
    kind: SuggestionKind
    reasons: tuple[str, ...]
    extends: str | None = None
    is_checked: bool = True
    is_installed: bool = False
    needs: tuple[Choice, ...] = ()
    """Its dependencies at any depth, each after its own."""

    @property
    def label(self) -> str:
        base = f" (extends {self.extends})" if self.extends else ""
        return f"{self.entry.id}{base} ({self.kind})"

    @property
    def value(self) -> str:
        return f"{self.kind}:{self.entry.id}"


def choose(
    catalog: Catalog, findings: WorkspaceTraits, host: str
) -> tuple[list[Choice], tuple[Diagnostic, ...]]:
    kinds: dict[str, SuggestionKind] = {}
    reasons: dict[str, list[str]] = {}
    for_others: set[str] = set()
    for kind, name, why in _matches(catalog, findings):
        if not _is_for(catalog.entries[name], host):
            for_others.add(name)
            continue
        if name not in kinds or kind is SuggestionKind.INHERIT:
            kinds[name] = kind
        reasons.setdefault(name, []).extend(why)

    @cache
    def bases(name: str) -> tuple[str, ...]:
        return _bases(catalog.entries[name], catalog, kinds)

    ancestors = cache(lambda name: _ancestors(name, bases))
    included = {each for name in kinds for each in ancestors(name)}
    in_cycles = {name for name in included if name in ancestors(name)}
    choices = [
        Choice(
            catalog.entries[name],
            kind,
            tuple(dict.fromkeys(reasons[name])),
            next(iter(bases(name)), None),
            needs=tuple(_needs(catalog.entries[name], catalog, host, {name})),
        )
        for name, kind in kinds.items()
        if name not in included - in_cycles
    ]
    cycles = (
        _cycle(sorted(each for each in ancestors(name) if name in ancestors(each)), catalog)
        for name in sorted(in_cycles)
    )
    choices.sort(key=lambda choice: list(SuggestionKind).index(choice.kind))
    message = f"these suit the workspace, but their 'targets' lack {host}: {some_of(for_others)}"
    hint = "The 'host' setting names your agent."
    left_out = [note("suggest.other-host", message, catalog.manifest, hint)] if for_others else []
    return choices, unique([*cycles, *left_out])


def _is_for(entry: CatalogEntry, host: str) -> bool:
    return not entry.targets or host in entry.targets


def _needs(entry: CatalogEntry, catalog: Catalog, host: str, seen: set[str]) -> Iterator[Choice]:
    """What has to come along. Between `.prs` files, PromptScript sees to that itself."""
    base = catalog.entries[entry.extends] if entry.extends else None
    if base and base.id not in seen:
        seen.add(base.id)
        yield from _needs(base, catalog, host, seen)
    for other in (catalog.entries[name] for name in entry.dependencies):
        if other.id not in seen and _is_for(other, host):
            seen.add(other.id)
            yield from _needs(other, catalog, host, seen)
            if not (other.form is entry.form is EntryForm.PRS):
                yield Choice(other, _kind_of(other, {}), ())


def _matches(
    catalog: Catalog, findings: WorkspaceTraits
) -> Iterator[tuple[SuggestionKind, str, list[str]]]:
    inherited = None
    for rule in catalog.rules:
        why = list(findings.reasons_for(rule.condition))
        for kind, name in rule.suggests if why else ():
            if kind is SuggestionKind.INHERIT:
                inherited = inherited or name
            if kind is not SuggestionKind.INHERIT or name == inherited:
                yield kind, name, why
    named = {name: kind for rule in catalog.rules for kind, name in rule.suggests}
    for entry in catalog.entries.values():
        if why := list(findings.reasons_for(entry.hints)):
            yield _kind_of(entry, named), entry.id, why


def _kind_of(entry: CatalogEntry, named: Mapping[str, SuggestionKind]) -> SuggestionKind:
    """How to take an entry that a detection hint suggests: as a skill, or by `use`.

    A hint does not say how to take its entry, and only a rule can choose what to inherit.
    """
    if entry.form is not EntryForm.PRS or named.get(entry.id) is SuggestionKind.SKILL:
        return SuggestionKind.SKILL
    is_skill = entry.extends or entry.id.startswith("@skills/") or has_skills(_source(entry))
    return SuggestionKind.SKILL if is_skill and entry.id not in named else SuggestionKind.USE


def _bases(entry: CatalogEntry, catalog: Catalog, suggested: Collection[str]) -> tuple[str, ...]:
    if entry.extends:
        return () if entry.extends == entry.id else (entry.extends,)
    paths = extended_paths(_source(entry))
    names = (name for path in paths for name in _entries_at(path, entry, catalog))
    return tuple(name for name in names if name in suggested and name != entry.id)


def _entries_at(path: str, importer: CatalogEntry, catalog: Catalog) -> list[str]:
    if path in catalog.entries:
        return [path]
    if "\0" in path:
        return []
    folder = importer.path.parent if path.startswith(".") else catalog.root
    files = {real_path(folder / path), real_path(folder / f"{path}.prs")}
    return [name for name, entry in catalog.entries.items() if real_path(entry.path) in files]


def _source(entry: CatalogEntry) -> str:
    """An entry's `.prs` text. One that is missing or unreadable says nothing."""
    is_there = entry.form is EntryForm.PRS and os.path.isfile(entry.path)
    try:
        return read_text(entry.path) if is_there else ""
    except SkillOverlayError:
        return ""


def _ancestors(name: str, bases: Callable[[str], tuple[str, ...]]) -> set[str]:
    found: set[str] = set()
    pending = list(bases(name))
    while pending:
        if (base := pending.pop()) not in found:
            found.add(base)
            pending += bases(base)
    return found


def _cycle(members: list[str], catalog: Catalog) -> Diagnostic:
    message = f"{', '.join(members)} extend each other, so none of them is dropped"
    line = min(catalog.entries[name].line for name in members)
    hint = "Make one of them the base, which extends nothing."
    return warning("catalog.cycle", message, catalog.manifest, line, hint)
