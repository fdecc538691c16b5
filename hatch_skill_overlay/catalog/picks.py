"""Tell which suggestions a workspace has already, and add those that the user picks.

A skill is installed. An overlay is "joined": its text is added to the end of the workspace's
overlay. A `.prs` file is "recorded": the workspace's PromptScript project imports it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.catalog import prs
from hatch_skill_overlay.catalog.catalog import (
    Catalog,
    CatalogEntry,
    EntryForm,
    SuggestionKind,
    require_inside_catalog,
    workspace_destination,
)
from hatch_skill_overlay.catalog.choices import Choice, list_choices
from hatch_skill_overlay.catalog.detect import detect_traits
from hatch_skill_overlay.context.skill_files import Bounds
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    warning,
)
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.git import paths_git_would_share
from hatch_skill_overlay.disk.paths import link_between
from hatch_skill_overlay.disk.reader import bytes_or_none, link_target
from hatch_skill_overlay.document.comments import PREFIX
from hatch_skill_overlay.document.markdown import closing_text, outline
from hatch_skill_overlay.document.names import FILES_FOLDER
from hatch_skill_overlay.document.text import encoded_like, line_end, read_text, split_lines, to_lf
from hatch_skill_overlay.installed.commit import apply_plan, plan_skill, recover, writing
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.overlays import existing_overlay, safest_place
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installing.address import parse_address
from hatch_skill_overlay.installing.destination import Destination
from hatch_skill_overlay.installing.install import Action, Install, link_error, try_install
from hatch_skill_overlay.installing.lockfile import Lock, lock_file, lock_source_text, open_lock
from hatch_skill_overlay.installing.repositories import Repositories
from hatch_skill_overlay.installing.run import install_wanted
from hatch_skill_overlay.installing.source import SourceForDestination, Wanted, open_source
from hatch_skill_overlay.installing.versions import wanted_from_source
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.parse import is_anchor_line, parse_overlay

_PROJECT_FILE = ".promptscript/project.prs"
_JOINED_MARK = PREFIX + " joined {} -->"
"""The comment, with an entry's id, that keeps the entry's text from being added a second time."""


@dataclass(frozen=True)
class Suggestions:
    """A catalog's choices for one workspace, with all that is needed to install them."""

    catalog: Catalog
    places: Places
    destination: Destination
    workspace: Path
    index: InstalledIndex
    repositories: Repositories
    choices: Sequence[Choice] = ()
    diagnostics: Sequence[Diagnostic] = ()

    @cached_property
    def lock(self) -> Lock:
        """The workspace's lock, as it is before any pick is installed."""
        return open_lock(self.places.home, self.workspace)


@dataclass(frozen=True)
class PickResult:
    """The outcome for one entry. The action is that of an install, `joined` or `recorded`."""

    id: str
    action: str
    path: Path | None = None
    diagnostics: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class _PickedSkill:
    """A skill that is yet to be installed, and the text of each overlay to join to it, by id."""

    id: str
    wanted: Wanted
    overlays: Mapping[str, str] = field(default_factory=dict)


def find_suggestions(places: Places, catalog: Catalog, repositories: Repositories) -> Suggestions:
    """Return the catalog's choices for the workspace, and mark those that are installed."""
    destination = workspace_destination(places)
    assert destination.workspace is not None
    index = InstalledIndex(places)
    found = Suggestions(catalog, places, destination, destination.workspace, index, repositories)
    traits = detect_traits(found.workspace, catalog.root)
    choices, remarks = list_choices(catalog, traits, destination.host)
    diagnostics = [*catalog.diagnostics, *traits.diagnostics, *remarks]
    marked, names = [], set()
    for choice in choices:
        try:
            entries = (choice.entry, *choice.dependencies)
            is_installed = all(_is_entry_in_workspace(entry, found) for entry in entries)
            conflict = _inherit_conflict(choice.entry, choice.kind, found)
        except SkillOverlayError:
            is_installed, conflict = False, None  # The problem is reported if this is picked.
        if conflict:
            diagnostics.append(conflict)
        # Two plugins' skills of one name cannot both be installed, so only the first is checked.
        name = choice.entry.id.rpartition(":")[2]
        is_checked = not conflict and name not in names
        names.add(name)
        marked.append(replace(choice, is_installed=is_installed, is_checked=is_checked))
    new = (choice.entry for choice in marked if not choice.is_installed)
    if any(entry.form is not EntryForm.PRS and not entry.address for entry in new):
        diagnostics += _outside_catalog_warnings(found)
    return replace(found, choices=marked, diagnostics=places.without_ignored(diagnostics))


def install_picks(picks: Sequence[Choice], found: Suggestions) -> list[PickResult]:
    """Add the picks to the workspace. A pick that fails is refused, and holds up no other."""
    recover(found.places)
    results: list[PickResult] = []
    skills: list[_PickedSkill] = []
    for pick in picks:
        try:
            for entry in (*pick.dependencies, pick.entry):
                if entry.form is EntryForm.PRS:
                    kind = pick.kind if entry is pick.entry else SuggestionKind.USE
                    results.append(_record_import(entry, kind, found))
                else:
                    skills += _skills_to_install(entry, found)
        except SkillOverlayError as problem:
            results.append(PickResult(pick.entry.id, Action.REFUSED, None, problem.diagnostics))
    wanted = _wanted_by_id(skills, found.catalog)
    # All in one call, since each call reads and writes the whole lock.
    done = install_wanted(list(wanted.values()), found.places, index=found.index)
    installs = dict(zip(wanted, done, strict=True))
    for skill in skills:
        results += _finish_pick(skill, installs[skill.id], found.places)
    # Several picks may bring the same entry, and only the first changes anything.
    firsts: dict[str, PickResult] = {}
    for result in results:
        firsts.setdefault(result.id, result)
    return list(firsts.values())


def _is_entry_in_workspace(entry: CatalogEntry, found: Suggestions) -> bool:
    if entry.form is EntryForm.PRS:
        return prs.has_import(_text_or_empty(found.workspace / _PROJECT_FILE), entry.id)
    if not os.path.isdir(found.destination.path):
        return False
    if entry.form is EntryForm.WITHOUT_MANIFEST:
        return _is_in_lock(entry, found)
    skill = _read_skill(entry, found)
    if not os.path.isdir(skill.wanted.folder):
        return False
    install = try_install(skill.wanted.release, found.destination, found.index)
    if install.action is not Action.UNCHANGED:
        return False
    text = _text_or_empty(_overlay_path(install.skill, found.places))
    return all(_is_joined(text, entry_id, body) for entry_id, body in skill.overlays.items())


def _is_in_lock(entry: CatalogEntry, found: Suggestions) -> bool:
    """Return whether the workspace has the skill, or any skill of the plugin, from this source."""
    address = parse_address(entry.address) if entry.address else found.catalog.source.address
    origin = (lock_source_text(address, found.lock, found.places), address.path)
    return any(
        (locked.source, locked.path) == origin
        and (entry.address or entry.id == locked.name_in_source)
        and os.path.isdir(found.destination.path / locked.name)
        for locked in found.lock.entries
    )


def _outside_catalog_warnings(found: Suggestions) -> Iterator[Diagnostic]:
    """Warn if git would share a lock that names a place which a teammate's clone may not read."""
    source, home = found.catalog.source, found.places.home
    is_on_this_computer = source.address.is_local or source.address.location.startswith("file:")
    is_inside = Bounds(found.workspace, home, is_foreign=True).contains(source.path)
    lock = lock_file(home, found.workspace)
    if is_on_this_computer and not is_inside and paths_git_would_share([lock]):
        message = (
            "this catalog is outside the workspace, so your teammates will get an error when they"
            " install or update the skills that you pick from it"
        )
        hint = "To share the skills, move the catalog into the workspace, or name its git URL."
        yield warning("lock.outside", message, found.catalog.manifest, hint=hint)


def _skills_to_install(entry: CatalogEntry, found: Suggestions) -> list[_PickedSkill]:
    """Return the entry's skill, or all the skills of a plugin. Raise if that cannot be done."""
    if entry.form is not EntryForm.WITHOUT_MANIFEST:
        skill = _read_skill(entry, found)
        _require_installable(skill, found)
        return [skill]
    source, names = found.catalog.source, [entry.id]
    if entry.address:
        source = open_source(parse_address(entry.address), found.places, found.repositories)
        names = [source.address.skill] if source.address.skill else []
    all_wanted, remarks = wanted_from_source(source, names, [found.destination], found.places)
    skills = []
    for wanted in all_wanted:
        skill_id = f"{entry.id}:{wanted.release.name}" if entry.address else entry.id
        skills.append(_PickedSkill(skill_id, wanted.with_remarks(*remarks)))
    return skills


def _wanted_by_id(skills: Sequence[_PickedSkill], catalog: Catalog) -> dict[str, Wanted]:
    """Return what to install. A skill gets an error if an earlier pick has its name."""
    wanted = {skill.id: skill.wanted for skill in skills}
    ids_by_name: dict[str, str] = {}
    for skill_id, each in wanted.items():
        name = each.release.name
        if ids_by_name.setdefault(name, skill_id) != skill_id:
            message = f"this entry and {ids_by_name[name]} both install a skill called '{name}'"
            line = catalog.entries[skill_id].line if skill_id in catalog.entries else None
            hint = "Pick only one of the two entries, or make one entry extend the other."
            clash = error("name.duplicate", message, catalog.manifest, line, hint)
            wanted[skill_id] = each.with_remarks(clash)
    return wanted


def _finish_pick(skill: _PickedSkill, install: Install, places: Places) -> Iterator[PickResult]:
    """Yield the install's result, and then join each overlay to the installed skill."""
    yield PickResult(skill.id, install.action, install.skill.folder, install.diagnostics)
    try:
        for entry_id, body in skill.overlays.items():
            if install.action is Action.REFUSED:
                raise SkillOverlayError(*install.diagnostics)
            yield _join_overlay(entry_id, body, install.skill, places)
    except SkillOverlayError as problem:
        yield PickResult(list(skill.overlays)[-1], Action.REFUSED, None, problem.diagnostics)


def _read_skill(entry: CatalogEntry, found: Suggestions) -> _PickedSkill:
    """Read the entry's skill. For an overlay, read its base skill and the overlays on that."""
    catalog, base = found.catalog, entry
    chain: list[CatalogEntry] = []
    while base.form is EntryForm.OVERLAY and base.extends and base not in chain:
        chain.insert(0, base)
        base = catalog.entries[base.extends]
    if base.form is not EntryForm.SKILL:
        message = f"the catalog's overlay '{entry.id}' does not say which skill it belongs to"
        hint = "In the catalog, set the overlay's 'extends' to the id of that skill."
        no_base = error("catalog.missing", message, catalog.manifest, entry.line, hint)
        raise SkillOverlayError(no_base)
    overlays = {overlay.id: _read_overlay_body(overlay, catalog) for overlay in chain}
    if os.path.isdir(base.path):
        _require_no_link_out(base, catalog)
        source = catalog.source.below(base.path)
        reading = SourceForDestination(source, found.destination, found.lock, found.places)
        for release in source.offer(found.destination, (), found.places).releases:
            if release.path and release.path.parent == base.path:
                [wanted] = reading.wanted([release])
                return _PickedSkill(base.id, wanted.labelled(base.id), overlays)
    raise _missing_entry_error(base, catalog)


def _read_overlay_body(entry: CatalogEntry, catalog: Catalog) -> str:
    """Return the overlay's text without frontmatter, which would be read as text once joined."""
    if not os.path.isfile(entry.path):
        raise _missing_entry_error(entry, catalog)
    text = read_text(entry.path)
    overlay = parse_overlay(text, Layer.WORKSPACE, entry.path)
    if has_errors(overlay.diagnostics):
        raise SkillOverlayError(*overlay.diagnostics)
    has_files = entry.path.with_name(FILES_FOLDER).is_dir()
    if overlay.header.keys or overlay.header.variables or has_files:
        message = (
            "an overlay from a catalog may hold only text, but this one has frontmatter or files"
        )
        hint = "Copy the overlay into the workspace by hand."
        raise SkillOverlayError(error("catalog.invalid", message, entry.path, 1, hint))
    starts = [each.line for each in overlay.sections] + [each.line for each in overlay.anchors]
    if not starts:
        return ""
    body = "".join(split_lines(to_lf(text))[min(starts) - 1 :]).rstrip("\n") + "\n"
    return body + closing_text(body)


def _missing_entry_error(entry: CatalogEntry, catalog: Catalog) -> SkillOverlayError:
    name = entry.path.relative_to(catalog.root).as_posix()
    message = f"the entry '{entry.id}' points to '{name}', which is not a skill or an overlay"
    hint = "Set the entry's 'path' to a skill's folder, a SKILL.local.md or a .prs file."
    return SkillOverlayError(error("catalog.missing", message, catalog.manifest, entry.line, hint))


def _require_no_link_out(entry: CatalogEntry, catalog: Catalog) -> None:
    """Raise if a link in the entry's folder leaves the catalog, which `install` would allow."""
    seen = set()
    for parent, folders, files in os.walk(entry.path, followlinks=True):
        if os.path.realpath(parent) in seen:
            folders.clear()
        seen.add(os.path.realpath(parent))
        for path in (Path(parent, name) for name in (*folders, *files)):
            if link_target(path):
                require_inside_catalog(path, catalog.manifest, entry.line)


def _require_installable(skill: _PickedSkill, found: Suggestions) -> None:
    """Raise if the install would fail, replace a skill from elsewhere, or write through a link."""
    install = try_install(skill.wanted.release, found.destination, found.index)
    old = install.receipt
    if install.action is Action.UPGRADED and old and old.source not in found.catalog.entries:
        message = f"you already have this skill from another source, '{old.source}'"
        hint = "To install the catalog's skill instead, move this folder away first."
        raise SkillOverlayError(error("install.taken", message, install.skill.folder, hint=hint))
    if install.action is Action.REFUSED:
        raise SkillOverlayError(*install.diagnostics)
    if skill.overlays:
        _require_no_link(_overlay_path(install.skill, found.places))


def _overlay_path(skill: InstalledSkill, places: Places) -> Path:
    """Return the path of the skill's overlay, or where to create one if it has none."""
    return existing_overlay(skill, places, skill.scope) or safest_place(skill, places, skill.scope)


def _join_overlay(entry_id: str, body: str, skill: InstalledSkill, places: Places) -> PickResult:
    """Append a catalog overlay's text to the skill's overlay, once only, and apply it."""
    with writing(places):
        path = _overlay_path(skill, places)
        text = _text_or_empty(path)
        if _is_joined(text, entry_id, body):
            return PickResult(entry_id, Action.UNCHANGED, path)
        addition = _text_to_append(to_lf(text), entry_id, body)
        _write_text(path, text + addition.replace("\n", line_end(text)))
    applied = apply_plan(plan_skill(skill, places), places)
    return PickResult(entry_id, "joined", path, applied.diagnostics)


def _is_joined(overlay: str, entry_id: str, body: str) -> bool:
    """Return whether the overlay has the entry's text, or the comment that says it was added."""
    text = f"\n{to_lf(overlay)}\n"
    return _JOINED_MARK.format(entry_id) in text or f"\n{body}" in text


def _text_to_append(overlay: str, entry_id: str, body: str) -> str:
    """Return the body and its "joined" comment, after closing anything the overlay leaves open."""
    closed = overlay + closing_text(overlay)
    if closed and not closed.endswith("\n\n"):
        closed += "\n"
    has_sections = outline(split_lines(closed)).headings or "<!--" in closed
    if has_sections and not _starts_a_section(body):
        # The body would become part of the last section, and go wherever that one is anchored.
        body = f"## From {entry_id}\n\n{body}"
    # Above the body, the mark would be a section of its own, and override a personal section.
    return f"{closed.removeprefix(overlay)}{body}\n{_JOINED_MARK.format(entry_id)}\n"


def _starts_a_section(body: str) -> bool:
    """Return whether the text opens with a heading or an anchor that starts a new section."""
    lines = split_lines(body)
    if any(heading.start == 0 and heading.level <= 2 for heading in outline(lines).headings):
        return True
    # A removal starts no section, so the text below it would still join the section above.
    return is_anchor_line(lines[0]) and "remove" not in lines[0].partition(":")[0].lower()


def _inherit_conflict(
    entry: CatalogEntry, kind: SuggestionKind, found: Suggestions
) -> Diagnostic | None:
    """Return a warning if the project inherits another entry. A `.prs` file has one parent."""
    if kind is not SuggestionKind.INHERIT or entry.form is not EntryForm.PRS:
        return None
    path = found.workspace / _PROJECT_FILE
    text = _text_or_empty(path)
    parent = next((each for each in prs.find_imports(text) if each.keyword == "inherit"), None)
    if parent is None or prs.has_import(text, entry.id):
        return None
    message = f"{entry.id} was not added, because this file already inherits {parent.path}"
    hint = "Only one is allowed. To switch, delete this line and run the command again."
    return warning("suggest.inherit", message, path, text.count("\n", 0, parent.end) + 1, hint)


def _record_import(entry: CatalogEntry, kind: SuggestionKind, found: Suggestions) -> PickResult:
    """Add a `@use` or `@inherit` line for the entry to the workspace's PromptScript project."""
    path = found.workspace / _PROJECT_FILE
    text = _text_or_empty(path)
    if prs.has_import(text, entry.id):
        return PickResult(entry.id, Action.UNCHANGED, path)
    if conflict := _inherit_conflict(entry, kind, found):
        return PickResult(entry.id, Action.REFUSED, path, (conflict,))
    _require_no_link(link_between(found.workspace, path) or path)
    if not text.strip():
        text = prs.new_project_text(found.workspace.name)
    keyword = "inherit" if kind is SuggestionKind.INHERIT else "use"
    _write_text(path, prs.with_import(text, keyword, entry.id))
    if os.path.isfile(entry.path):
        return PickResult(entry.id, "recorded", path)
    message = f"{entry.id} is recorded, but the catalog has no file for it"
    hint = "Check that PromptScript's registry has this entry."
    no_file = warning("catalog.flawed", message, found.catalog.manifest, entry.line, hint)
    return PickResult(entry.id, "recorded", path, (no_file,))


def _text_or_empty(path: Path) -> str:
    return read_text(path) if os.path.exists(path) else ""


def _write_text(path: Path, text: str) -> None:
    """Replace the file's text, and keep its encoding."""
    commit(Plan.of([Change.to(path, encoded_like(bytes_or_none(path) or b"", text))]))


def _require_no_link(path: Path) -> None:
    if link_target(path):
        raise SkillOverlayError(link_error(path))
