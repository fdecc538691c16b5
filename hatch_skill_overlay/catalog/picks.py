"""Tell which suggestions a workspace has already, and what each would bring."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.catalog.catalog import (
    Catalog,
    CatalogEntry,
    EntryForm,
    SuggestionKind,
    imports,
    require_inside,
)
from hatch_skill_overlay.catalog.choices import Choice, choose
from hatch_skill_overlay.catalog.detect import detect
from hatch_skill_overlay.catalog.opening import destination_of_picks
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    warning,
)
from hatch_skill_overlay.disk.reader import link_target
from hatch_skill_overlay.document.comments import PREFIX
from hatch_skill_overlay.document.markdown import missing_ending, outline
from hatch_skill_overlay.document.names import OWN_FILES
from hatch_skill_overlay.document.text import line_end, read_text, split_lines, to_lf, with_line_end
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.overlays import existing_overlay, safest_place
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Release
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installing.address import parse_address
from hatch_skill_overlay.installing.destination import Destination
from hatch_skill_overlay.installing.install import Action, Install, plan_installs
from hatch_skill_overlay.installing.lockfile import Lock, lock_of, source_text
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.source import SourceReading, Wanted
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import Overlay, is_directive, parse_overlay

PROJECT_FILE = ".promptscript/project.prs"


@dataclass(frozen=True)
class Suggestions:
    catalog: Catalog
    places: Places
    destination: Destination
    workspace: Path
    index: InstalledIndex
    repositories: Repositories
    choices: tuple[Choice, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()

    @cached_property
    def lock(self) -> Lock:
        """The workspace's lock, before any pick is taken."""
        return lock_of(self.places.home, self.workspace)


def suggestions_for(places: Places, catalog: Catalog, repositories: Repositories) -> Suggestions:
    """The catalog's suggestions for the workspace, marked if installed. Writes nothing."""
    destination = destination_of_picks(places)
    assert destination.workspace is not None
    index = InstalledIndex(places)
    found = Suggestions(catalog, places, destination, destination.workspace, index, repositories)
    findings = detect(found.workspace, catalog.root)
    choices, cycles = choose(catalog, findings, destination.host)
    problems = [*catalog.diagnostics, *findings.diagnostics, *cycles]
    marked: list[Choice] = []
    for choice in choices:
        try:
            is_installed = all(_is_installed(each, found) for each in (choice, *choice.needs))
            clash = inherit_conflict(choice, found)
        except SkillOverlayError:
            # It is reported if the user picks it.
            is_installed, clash = False, None
        problems += [clash] if clash else []
        # Two plugins' skills of one name cannot both be installed.
        name = choice.entry.id.rpartition(":")[2]
        is_second = any(each.entry.id.rpartition(":")[2] == name for each in marked)
        marked.append(
            replace(choice, is_installed=is_installed, is_checked=not (clash or is_second))
        )
    return replace(found, choices=tuple(marked), diagnostics=tuple(problems))


def _is_installed(choice: Choice, found: Suggestions) -> bool:
    if choice.entry.form is EntryForm.OFFERED:
        return _is_locked(choice.entry, found)
    if choice.entry.form is EntryForm.PRS:
        return is_recorded(choice, text_or_empty(found.workspace / PROJECT_FILE))
    if not os.path.isdir(found.destination.path):
        return False
    base, overlays = base_and_overlays(choice.entry, found.catalog)
    release = wanted_of(base, found).release
    if not os.path.isdir(found.destination.path / release.name):
        return False
    planned = planned_install(release, found)
    if planned.action is not Action.UNCHANGED:
        return False
    text = text_or_empty(overlay_path(planned.skill, found.places))
    return all(is_joined(text, entry.id, body) for entry, body in overlays)


def _is_locked(entry: CatalogEntry, found: Suggestions) -> bool:
    lock = found.lock
    address = parse_address(entry.address) if entry.address else found.catalog.source.address
    return any(
        (each.source, each.path) == (source_text(address, lock, found.places), address.path)
        and (entry.address or entry.id == (each.skill or each.name))
        and os.path.isdir(found.destination.path / each.name)
        for each in lock.entries
    )


def base_and_overlays(
    entry: CatalogEntry, catalog: Catalog
) -> tuple[CatalogEntry, list[tuple[CatalogEntry, str]]]:
    """The skill to install, and the overlays on it with their text, the lowest first."""
    overlays: list[CatalogEntry] = []
    while entry.form is EntryForm.OVERLAY and entry.extends and entry not in overlays:
        overlays.insert(0, entry)
        entry = catalog.entries[entry.extends]
    if entry.form is not EntryForm.SKILL:
        top = overlays[-1] if overlays else entry
        message = f"the overlay {top.id} leads to no skill that can be installed"
        hint = "Let its 'extends' name an entry that is a skill's folder or template."
        raise SkillOverlayError(error("catalog.no-base", message, catalog.manifest, top.line, hint))
    return entry, [(each, _overlay_body(each, catalog)) for each in overlays]


def _overlay_body(entry: CatalogEntry, catalog: Catalog) -> str:
    if not os.path.isfile(entry.path):
        raise _missing(entry, catalog)
    text = read_text(entry.path)
    overlay = parse_overlay(text, Layer.WORKSPACE, entry.path)
    if has_errors(overlay.diagnostics):
        raise SkillOverlayError(*overlay.diagnostics)
    if overlay.header.keys or overlay.header.variables or entry.path.with_name(OWN_FILES).is_dir():
        message = "a catalog's overlay is joined to yours, so it can bring no frontmatter or files"
        hint = "Copy it into the workspace by hand."
        raise SkillOverlayError(error("catalog.invalid", message, entry.path, 1, hint))
    return body_of(text, overlay)


def wanted_of(entry: CatalogEntry, found: Suggestions) -> Wanted:
    if not os.path.isdir(entry.path):
        raise _missing(entry, found.catalog)
    _require_contents_inside(entry, found.catalog)
    source, places = found.catalog.source.below(entry.path), found.places
    reading = SourceReading(source, found.destination, found.lock, places)
    for release in source.offer(found.destination, (), places).releases:
        if release.path and release.path.parent == entry.path:
            return reading.wanted([release])[0].labelled(entry.id)
    raise _missing(entry, found.catalog)


def _require_contents_inside(entry: CatalogEntry, catalog: Catalog) -> None:
    """Raise if a link in the entry's folder leads out of the catalog.

    `install` lets links lead anywhere in the source's repository, which a catalog may not.
    """
    seen = set()
    for parent, folders, files in os.walk(entry.path, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
        seen.add(real)
        for path in (Path(parent, name) for name in (*folders, *files)):
            if link_target(path):
                require_inside(path, catalog.manifest, entry.line)


def planned_install(release: Release, found: Suggestions) -> Install:
    [install] = plan_installs([release], found.destination, found.index)
    return install


def overlay_path(skill: InstalledSkill, places: Places) -> Path:
    # A skill that is yet to be installed has no names but its own.
    skill = replace(skill, overlay_names=skill.overlay_names or (skill.name,))
    return existing_overlay(skill, places, skill.scope) or safest_place(skill, places, skill.scope)


def is_recorded(choice: Choice, text: str) -> bool:
    return any(each.path == choice.entry.id.removesuffix(".prs") for each in imports(text))


def inherit_conflict(choice: Choice, found: Suggestions) -> Diagnostic | None:
    """A warning if the project already inherits from another entry.

    A `.prs` file inherits from one other, and we do not replace the user's choice.
    """
    if choice.kind is not SuggestionKind.INHERIT or choice.entry.form is not EntryForm.PRS:
        return None
    text = text_or_empty(path := found.workspace / PROJECT_FILE)
    parent = next((each for each in imports(text) if each.word == SuggestionKind.INHERIT), None)
    if parent is None or is_recorded(choice, text):
        return None
    message = f"the project inherits {parent.path}, so it cannot inherit {choice.entry.id} too"
    hint = "To switch, remove this line and run this again."
    return warning("suggest.inherit", message, path, text.count("\n", 0, parent.end) + 1, hint)


def text_or_empty(path: Path) -> str:
    return read_text(path) if os.path.exists(path) else ""


def _missing(entry: CatalogEntry, catalog: Catalog) -> SkillOverlayError:
    name = entry.path.relative_to(catalog.root).as_posix()
    message = f"{entry.id} has no skill or overlay at '{name}'"
    hint = "Let its 'path' name a skill's folder, a SKILL.local.md or a .prs file."
    return SkillOverlayError(error("catalog.missing", message, catalog.manifest, entry.line, hint))


# PART: Add a catalog's overlay to the end of the workspace's, once.


def body_of(text: str, overlay: Overlay) -> str:
    """The overlay's text without frontmatter, which inside a file would be read as text."""
    numbers = [*(s.line for s in overlay.sections), *(each.line for each in overlay.anchors)]
    if not numbers:
        return ""
    start = min(numbers)
    body = "".join(split_lines(to_lf(text))[start - 1 :]).rstrip("\n") + "\n"
    return body + missing_ending(body)


def is_joined(existing: str, entry_id: str, body: str) -> bool:
    """Whether the overlay has the entry's text, or its mark, which outlasts a rewording."""
    text = f"\n{to_lf(existing)}\n"
    return _mark(entry_id) in text or f"\n{body}" in text


def addition(existing: str, entry_id: str, body: str) -> str:
    """What to append, in the line ends of the text that is there."""
    text = to_lf(existing)
    ready = text + missing_ending(text)
    if ready and not ready.endswith("\n\n"):
        ready += "\n"
    has_sections = outline(split_lines(ready)).headings or "<!--" in ready
    if has_sections and not _starts_a_section(body):
        # It would become part of the last section there, and go wherever that one is anchored.
        body = f"## From {entry_id}\n\n{body}"
    # Above the text, the mark would be a section of its own, and override a personal one.
    added = f"{ready[len(text) :]}{body}\n{_mark(entry_id)}\n"
    return with_line_end(added, line_end(existing))


def _mark(entry_id: str) -> str:
    return f"{PREFIX} joined {entry_id} -->"


def _starts_a_section(body: str) -> bool:
    headings = outline(split_lines(body)).headings
    is_heading = bool(headings) and headings[0].start == 0 and headings[0].level <= 2
    first = split_lines(body)[0]
    # A removal starts no section, so the text below it would still join the one above.
    return is_heading or (is_directive(first) and "remove" not in first.partition(":")[0].lower())
