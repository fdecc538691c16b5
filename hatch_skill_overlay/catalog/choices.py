"""Make the list that a user picks from. A base is left off if an overlay on the list brings it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from hatch_skill_overlay.catalog import prs
from hatch_skill_overlay.catalog.catalog import Catalog, CatalogEntry, EntryForm, SuggestionKind
from hatch_skill_overlay.catalog.detect import WorkspaceTraits
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, note, some_of, warning
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.text import read_text


@dataclass(frozen=True)
class Choice:
    """A suggested entry, with the reasons why it suits the workspace."""

    entry: CatalogEntry
    kind: SuggestionKind
    reasons: Sequence[str]
    extends: str | None
    dependencies: tuple[CatalogEntry, ...]
    """The entries that come along, at any depth. Each stands after those that it depends on."""
    is_checked: bool = True
    is_installed: bool = False

    @property
    def label(self) -> str:
        base = f" (extends {self.extends})" if self.extends else ""
        return f"{self.entry.id}{base} ({self.kind})"


def list_choices(
    catalog: Catalog, traits: WorkspaceTraits, host: str
) -> tuple[list[Choice], list[Diagnostic]]:
    """Return the entries that suit the workspace and the agent, and any remarks on the list."""
    kinds: dict[str, SuggestionKind] = {}
    reasons: dict[str, list[str]] = {}
    for_other_hosts = set()
    for kind, entry_id, why in _matching_entries(catalog, traits):
        if not _is_meant_for_host(catalog.entries[entry_id], host):
            for_other_hosts.add(entry_id)
            continue
        if entry_id not in kinds or kind is SuggestionKind.INHERIT:
            kinds[entry_id] = kind
        reasons[entry_id] = list(dict.fromkeys([*reasons.get(entry_id, ()), *why]))

    bases = cache(lambda entry_id: _direct_bases(catalog.entries[entry_id], catalog, kinds))
    all_bases = cache(lambda entry_id: _all_bases(entry_id, bases))
    brought_along = {base for entry_id in kinds for base in all_bases(entry_id)}
    in_cycles = {entry_id for entry_id in brought_along if entry_id in all_bases(entry_id)}
    choices = []
    for entry_id, kind in kinds.items():
        if entry_id not in brought_along or entry_id in in_cycles:
            entry, base = catalog.entries[entry_id], next(iter(bases(entry_id)), None)
            needed = tuple(_all_dependencies(entry, catalog, host, {entry_id}))
            choices.append(Choice(entry, kind, reasons[entry_id], base, needed))
    choices.sort(key=lambda choice: list(SuggestionKind).index(choice.kind))

    remarks = []
    for entry_id in sorted(in_cycles):
        members = sorted(base for base in all_bases(entry_id) if entry_id in all_bases(base))
        message = f"the entries {', '.join(members)} extend each other in a circle"
        line = min(catalog.entries[member].line for member in members)
        hint = "Remove the key 'extends' from one of these entries."
        remarks.append(warning("catalog.flawed", message, catalog.manifest, line, hint))
    if for_other_hosts:
        names = some_of(for_other_hosts)
        message = f"skipped {names}, because the catalog's 'targets' do not include {host}"
        hint = "If you use another agent, name it in the 'host' setting."
        remarks.append(note("suggest.partial", message, catalog.manifest, hint))
    return choices, remarks


def _matching_entries(
    catalog: Catalog, traits: WorkspaceTraits
) -> Iterator[tuple[SuggestionKind, str, list[str]]]:
    """Yield the kind, the id and the reasons of each match, first by rules and then by hints."""
    inherited = None
    for rule in catalog.rules:
        if reasons := traits.reasons_for(rule.condition):
            for kind, entry_id in rule.suggests:
                if kind is SuggestionKind.INHERIT:
                    inherited = inherited or entry_id
                if kind is not SuggestionKind.INHERIT or entry_id == inherited:
                    yield kind, entry_id, reasons
    for entry in catalog.entries.values():
        if reasons := traits.reasons_for(entry.hints):
            is_skill = entry.form is not EntryForm.PRS or prs.has_skills(_prs_text(entry))
            kind = SuggestionKind.SKILL if is_skill or entry.extends else SuggestionKind.USE
            yield kind, entry.id, reasons


def _is_meant_for_host(entry: CatalogEntry, host: str) -> bool:
    return not entry.hosts or host in entry.hosts


def _all_dependencies(
    entry: CatalogEntry, catalog: Catalog, host: str, seen: set[str]
) -> Iterator[CatalogEntry]:
    """Yield the dependencies of the entry and of its bases, the deepest first."""
    if entry.extends and entry.extends not in seen:
        seen.add(entry.extends)
        yield from _all_dependencies(catalog.entries[entry.extends], catalog, host, seen)
    for needed in (catalog.entries[entry_id] for entry_id in entry.dependencies):
        if needed.id not in seen and _is_meant_for_host(needed, host):
            seen.add(needed.id)
            yield from _all_dependencies(needed, catalog, host, seen)
            # Between two `.prs` files, PromptScript resolves the dependency itself.
            if not (needed.form is entry.form is EntryForm.PRS):
                yield needed


def _direct_bases(entry: CatalogEntry, catalog: Catalog, suggested: Collection[str]) -> list[str]:
    """Return the id in `extends`, or else the suggested entries that the `.prs` text extends."""
    if entry.extends:
        return [] if entry.extends == entry.id else [entry.extends]
    bases: list[str] = []
    for path in prs.extended_paths(_prs_text(entry)):
        folder = entry.path.parent if path.startswith(".") else catalog.root
        files = {real_path(folder / path), real_path(folder / f"{path}.prs")}
        at_path = (each.id for each in catalog.entries.values() if real_path(each.path) in files)
        bases += [path] if path in catalog.entries else at_path
    return [base for base in bases if base in suggested and base != entry.id]


def _all_bases(entry_id: str, direct_bases: Callable[[str], Sequence[str]]) -> set[str]:
    """Return the entry's bases at any depth. In a cycle, they include the entry itself."""
    found: set[str] = set()
    pending = list(direct_bases(entry_id))
    while pending:
        base = pending.pop()
        if base not in found:
            found.add(base)
            pending += direct_bases(base)
    return found


def _prs_text(entry: CatalogEntry) -> str:
    """Return the entry's `.prs` text, which is empty if the file is missing or unreadable."""
    if entry.form is EntryForm.PRS and os.path.isfile(entry.path):
        with suppress(SkillOverlayError):
            return read_text(entry.path)
    return ""
