"""An installed skill's overlays: find them, keep a copy, and restore one that an installer took."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.compose import Layers
from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.overlay_lookup import is_overlay_at
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    has_errors,
    short_path,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.names import OVERLAY_FILE, OWN_FILES, SKILL_FILE
from hatch_skill_overlay.document.text import decode, to_lf
from hatch_skill_overlay.overlay.following import AnchorSearch
from hatch_skill_overlay.overlay.layers import BOTH, Layer
from hatch_skill_overlay.overlay.parse import Overlay, parse_overlay
from hatch_skill_overlay.overlay.pointer import Pointer
from hatch_skill_overlay.overlay.precedence import variables_of
from hatch_skill_overlay.overlay.slot import blocks_of
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.receipt import digest_of_variables
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.anchors import earlier_texts
from hatch_skill_overlay.sources.installed.checkouts import paths_into_checkout
from hatch_skill_overlay.sources.installed.copies import is_copy, kept_files, kept_grant

if TYPE_CHECKING:
    from hatch_skill_overlay.edits.replay import Edit

_ONLY_IN_THE_FILE = ("overlay.argument", "text.command", "overlay.own-comment", "overlay.unclosed")


@dataclass(frozen=True)
class Overlays:
    """The overlays of one installed skill, and the problems met in finding them."""

    inside: Overlay | None = None
    """That of the skill's own scope, which goes into the file."""
    attached: Overlay | None = None
    """The other scope's, which the agent gets by hook or pointer."""
    inside_for_all: Overlay | None = None
    attached_for_all: Overlay | None = None
    to_restore: bytes | None = None
    """The content of `inside`, if an installer took that with its files."""
    outdated: bytes | None = None
    """What a plugin's earlier folder still holds of an overlay that you changed or deleted."""
    diagnostics: tuple[Diagnostic, ...] = ()
    is_unreadable: bool = False

    @property
    def within(self) -> list[Overlay]:
        """Those that go into the file, the weakest first."""
        return [each for each in (self.inside_for_all, self.inside) if each]

    @property
    def beside(self) -> list[Overlay]:
        return [each for each in (self.attached_for_all, self.attached) if each]

    @property
    def every(self) -> list[Overlay]:
        return [*self.within, *self.beside]


def other_scope(skill: InstalledSkill) -> Layer:
    [layer] = BOTH - {skill.scope}
    return layer


def layers_of(
    skill: InstalledSkill,
    upstream: str,
    edits: Sequence[Edit],
    overlays: Sequence[Overlay],
    record: Record,
) -> Layers:
    """The layers of an installed skill.

    It holds the overlays of its own scope, and points to the other's. A grant goes on last, so
    that no overlay unblocks a tool.
    """
    ledger = record.ledger
    # A workspace's skill also serves teammates who have no hook.
    is_hooked = skill.is_hooked and not skill.workspace
    pointer = Pointer(other_scope(skill), ledger.pointers, is_hooked, ledger.points_to_directives)
    edited = set() if skill.checkout else {each.file for each in ledger.edits} - {SKILL_FILE}
    return Layers(
        edits,
        [each.without_variables() for each in (*overlays, kept_grant(skill, record)) if each],
        pointer,
        earlier_texts(overlays, skill, record),
        dict(paths_into_checkout(upstream, skill, edited)),
    )


def find_overlays(skill: InstalledSkill, places: Places) -> Overlays:
    lookup, names, called = places.lookup_for(skill.workspace), skill.overlay_names, skill.called
    # One project's setting must not change a file that serves every workspace.
    layers = places.layers if skill.workspace else places.layers | {Layer.PERSONAL}
    inside, problems = lookup.find(layers & {skill.scope}, names, called=called)
    attached, other_problems = lookup.find(layers - {skill.scope}, names, called=called)
    own = skill.folder / OVERLAY_FILE
    has_none = not (has_errors(problems) or any(not each.is_for_all for each in inside))
    if has_none and skill.scope in layers and _is_unsought(own, skill):
        try:
            inside.append(lookup.read(own, skill.scope))
        except SkillOverlayError as problem:
            problems += problem.diagnostics
    if attached:
        inside_paths = {real_path(each.path) for each in inside}
        attached = [each for each in attached if real_path(each.path) not in inside_paths]
    problems += (d for each in inside for d in each.diagnostics if d.is_error or _is_idle(each))
    other_problems += (found for each in attached for found in _of_attached(each, skill))
    within = {each.is_for_all: each for each in inside if not _is_idle(each)}
    beside = {each.is_for_all: each for each in attached if each.has_instructions}
    return Overlays(
        within.get(False),
        beside.get(False),
        within.get(True),
        beside.get(True),
        diagnostics=(*problems, *_of_variables(inside, skill), *other_problems),
        is_unreadable=has_errors(problems),
    )


def with_only_effective(found: Overlays, searches: Sequence[AnchorSearch]) -> Overlays:
    """The overlays, less one for all skills that only removes what this skill does not have."""
    met = {each.path for each in searches if each.is_found}

    def kept(overlay: Overlay | None) -> Overlay | None:
        adds = overlay and (overlay.sections or overlay.files or overlay.header.keys)
        return overlay if overlay and (adds or str(overlay.path) in met) else None

    inside, attached = kept(found.inside_for_all), kept(found.attached_for_all)
    return replace(found, inside_for_all=inside, attached_for_all=attached)


def _is_idle(overlay: Overlay) -> bool:
    """Whether it has nothing that could go into an installed skill."""
    return not (overlay.has_instructions or overlay.header.keys)


def _of_attached(overlay: Overlay, skill: InstalledSkill) -> Iterator[Diagnostic]:
    """What is wrong with it, apart from what Claude Code does only to a skill's own file."""
    yield from (each for each in overlay.diagnostics if each.id not in _ONLY_IN_THE_FILE)
    header = overlay.header
    if header.keys or (header.variables and not overlay.is_for_all):
        where = "a workspace" if skill.workspace else "the home folder"
        message = (
            f"a {overlay.layer} overlay cannot set frontmatter or variables of a skill in {where}"
        )
        hint = f"Move them to a {skill.scope} overlay."
        line = header.keys[0].line if header.keys else header.variables_line
        yield warning("overlay.undelivered", message, overlay.path, line, hint)


def _of_variables(overlays: Sequence[Overlay], skill: InstalledSkill) -> Iterator[Diagnostic]:
    """Warn if the skill was not rendered with the variables that its overlays have now."""
    own = [each for each in overlays if each.header.variables]
    is_meant = skill.variables or any(not each.is_for_all for each in own)
    if is_meant and digest_of_variables(variables_of(own)) != skill.variables:
        path, line = (own[-1].path, own[-1].header.variables_line) if own else (skill.file, None)
        message = "variables count only as a template is rendered, and this skill is finished"
        hint = "If it comes from a project with templates, run 'skill-overlay install' again."
        yield warning("overlay.undelivered", message, path, line, hint)


def _is_unsought(own: Path, skill: InstalledSkill) -> bool:
    """Whether an overlay lies in the skill's folder, where a search by name may not have looked."""
    is_in_agents_folder = skill.workspace and skill.places[0].rpartition("/")[0] in PROJECT_FOLDERS
    return not is_in_agents_folder and is_overlay_at(own)


def track_overlay(
    found: Overlays, skill: InstalledSkill, places: Places, record: Record, was_reinstalled: bool
) -> Overlays:
    """Note in the record what became of the overlay, and bring it back if that is due."""
    last = record.ledger.overlay
    if found.outdated:
        return found
    path = skill.folder / OVERLAY_FILE
    was_taken_away = (
        was_reinstalled and last and last.file == OVERLAY_FILE and not reader.lexists(path)
    )
    if found.inside and not (was_taken_away and found.inside.path == path):
        data, name = (
            reader.content_of(found.inside.path) or b"",
            _name_in_ledger(found.inside.path, skill, places),
        )
        if last is None or last.file != name or not is_copy(record.content_of(last), data):
            record.keep_copy(LedgerEntry(Event.OVERLAY, file=name, what="copy kept"), data)
        is_own = was_reinstalled and last and last.file == OVERLAY_FILE
        gone = _lost_files_warnings(found.inside, record) if is_own else ()
        lost = _displaced_warning(last, data, skill, record) if last and was_reinstalled else ()
        risks = _at_risk_warning(found, skill, places)
        return replace(found, diagnostics=(*found.diagnostics, *lost, *gone, *risks))
    if last is None or found.is_unreadable:
        return found
    copy = record.content_of(last)
    if was_taken_away and copy is not None:
        what = "restored: the upgrade had removed it"
        record.add(LedgerEntry(Event.OVERLAY, last.id, "", last.file, what, "", last.snapshot))
        overlay = parse_overlay(decode(copy, path), skill.scope, path)
        # Files that are there are newer, or were restored by a run that was stopped.
        files = (*kept_files(record, skill.folder), *(found.inside.files if found.inside else ()))
        overlay = replace(overlay, files=tuple({file.name: file for file in files}.values()))
        found = replace(found, inside=overlay, to_restore=copy)
        # Whatever its records say, this installer has just shown what it does.
        risks = _at_risk_warning(found, replace(skill, loses_overlay=True), places)
        return replace(found, diagnostics=(*found.diagnostics, *risks))
    what = "taken out of the skill: you deleted it"
    record.add(LedgerEntry(Event.OVERLAY, file=last.file, what=what, snapshot=last.snapshot))
    return found


def track_pointer(
    found: Overlays, skill: InstalledSkill, places: Places, record: Record, base: str
) -> None:
    for overlay in found.beside:
        name = pointer_path(overlay, places)
        cuts = any(anchor.cuts for anchor in overlay.anchors)
        does_more = overlay.is_for_all or overlay.files or cuts
        is_known = name in record.ledger.pointers
        if is_known and (record.ledger.points_to_directives or not does_more):
            continue
        if not is_built_into(base, overlay):
            what = f"refers the agent to the {other_scope(skill)} overlay"
            why = "it does more than add text" if does_more else ""
            record.add(LedgerEntry(Event.POINTER, file=name, what=what, why=why))


def is_built_into(text: str, overlay: Overlay) -> bool:
    """Whether a build has put this workspace overlay in, as when authors install their own."""
    built = blocks_of(to_lf(text), Layer.WORKSPACE) if overlay.layer is Layer.WORKSPACE else ""
    return bool(built and overlay.sections) and all(
        f"\n{s.text}\n" in built for s in overlay.sections
    )


def pointer_path(overlay: Overlay, places: Places) -> str:
    """The overlay's path as it reads on anybody's machine."""
    home, folder = places.home, overlay.path.parent.parent
    if overlay.layer is Layer.WORKSPACE:
        usual = next(name for name in PROJECT_FOLDERS if folder.as_posix().endswith(name))
    else:
        name = home.skills_folders.get(folder, ".skill-overlay/overlays")
        # The pointer's own words tell where these two may have been moved.
        is_moved = folder != home.path / name and not name.startswith((".claude", ".skill-overlay"))
        variables = (v for v, path in home.moved.items() if folder.is_relative_to(path))
        variable = next(variables, None) if is_moved else None
        usual = f"~/{name}"
        if variable:
            usual = f"${variable}/{folder.relative_to(home.moved[variable]).as_posix()}"
    return f"{usual}/{overlay.path.parent.name}/{OVERLAY_FILE}"


def workspace_of(overlay: Overlay, places: Places) -> Path | None:
    return next((each for each in overlay.path.parents if each in places.workspaces), None)


def existing_overlay(skill: InstalledSkill, places: Places, layer: Layer) -> Path | None:
    """The overlay file that counts now, if any.

    Text goes there: a new one would hide it or be hidden.
    """
    paths = places.lookup_for(skill.workspace).candidates(layer, skill.overlay_names, None)
    if layer is skill.scope:
        paths.append(skill.folder / OVERLAY_FILE)
    return next(filter(is_overlay_at, paths), None)


def safest_place(skill: InstalledSkill, places: Places, layer: Layer) -> Path:
    """Where a new overlay should go: the usual place, unless an upgrade would take it."""
    lookup = places.lookup_for(skill.workspace)
    candidates = lookup.candidates(layer, skill.overlay_names[:1], None)
    if layer is Layer.PERSONAL:
        candidates.insert(1, candidates.pop())
    for path in candidates:
        is_inside = real_path(path.parent) == real_path(skill.folder)
        if not (is_inside and skill.loses_overlay) and not link_target(path.parent):
            return path
    return skill.folder / OVERLAY_FILE


def _name_in_ledger(path: Path, skill: InstalledSkill, places: Places) -> str:
    """The overlay's name in the ledger. The bare file name stands for the skill's own folder."""
    if real_path(path.parent) == real_path(skill.folder):
        return OVERLAY_FILE
    return pointer_path(Overlay(skill.scope, path, (), ()), places)


def _displaced_warning(
    last: LedgerEntry, current: bytes, skill: InstalledSkill, record: Record
) -> Iterator[Diagnostic]:
    """Warn if an upgrade took the overlay, and the one that came since lacks some of its text."""
    was_taken = skill.loses_overlay or not reader.lexists(skill.folder / OVERLAY_FILE)
    copy = record.content_of(last)
    if was_taken and copy and last.file == OVERLAY_FILE:
        lines = set(decode(copy).splitlines()) - set(decode(current).splitlines())
        if any(map(str.strip, lines)):
            message = "an upgrade took this overlay, and the one in use now lacks some of its text"
            hint = "Copy what you still want from this file into the new one."
            yield warning("overlay.displaced", message, record.folder / last.snapshot, hint=hint)


def _lost_files_warnings(overlay: Overlay, record: Record) -> Iterator[Diagnostic]:
    """Warn of each file that an upgrade took, where the overlay's text came back without it."""
    present = {f"{OWN_FILES}/{file.name}" for file in overlay.files}
    for name, entry in record.ledger.files.items():
        if name.startswith(f"{OWN_FILES}/") and name not in present:
            message = f"your {name} is gone since the upgrade, and this is its copy"
            hint = "If you still want it, copy it back."
            yield warning("overlay.displaced", message, record.folder / entry.snapshot, hint=hint)


def _at_risk_warning(
    found: Overlays, skill: InstalledSkill, places: Places
) -> Iterator[Diagnostic]:
    assert found.inside is not None
    path = found.inside.path
    if (
        skill.loses_overlay
        and _name_in_ledger(path, skill, places) == OVERLAY_FILE
        and not skill.workspace
    ):
        safe = short_path(safest_place(skill, places, skill.scope), places.project.root)
        message = "an upgrade deletes this overlay, and only what the last 'apply' saw comes back"
        what = f"it, with the folder {OWN_FILES}," if found.inside.files else "it"
        hint = f"Move {what} where no installer reaches: {safe}"
        yield warning("overlay.at-risk", message, path, hint=hint)
