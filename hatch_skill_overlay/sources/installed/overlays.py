"""An installed skill's overlays: find them, keep a copy, and restore one that an installer took."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.compose import Layers
from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.overlay_lookup import is_overlay_at
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    has_errors,
    short_path,
    unique,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.names import OVERLAY_FILE, OWN_FILES, SKILL_FILE
from hatch_skill_overlay.document.text import decode, to_lf
from hatch_skill_overlay.overlay.following import AnchorSearch
from hatch_skill_overlay.overlay.layers import BOTH, Layer
from hatch_skill_overlay.overlay.parse import Overlay, parse_overlay
from hatch_skill_overlay.overlay.pointer import Pointer
from hatch_skill_overlay.overlay.precedence import by_rank, variables_of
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

    within: tuple[Overlay, ...] = ()
    """Those that go into the file, the weakest first."""
    beside: tuple[Overlay, ...] = ()
    """Those that the file may not hold, and that the agent gets by hook or pointer."""
    folder: Path | None = None
    """The skill's own."""
    to_restore: bytes | None = None
    """The content of `inside`, if an installer took that with its files."""
    outdated: bytes | None = None
    """What a plugin's earlier folder still holds of an overlay that you changed or deleted."""
    diagnostics: tuple[Diagnostic, ...] = ()
    is_unreadable: bool = False

    @property
    def inside(self) -> Overlay | None:
        """The overlay that the store copies: that in the skill's folder, or else the nearest."""
        own = [each for each in reversed(self.within) if not each.is_for_all]
        at_risk = (e for e in own if self.folder and real_path(e.path.parent) == self.folder)
        return next(chain(at_risk, own), None)

    @property
    def attached(self) -> Overlay | None:
        return next((each for each in reversed(self.beside) if not each.is_for_all), None)

    @property
    def every(self) -> list[Overlay]:
        return [*self.within, *self.beside]

    def with_inside(self, overlay: Overlay | None) -> Overlays:
        """The overlays, with this in the place of the one in the skill's folder."""
        others = (e for e in self.within if real_path(e.path.parent) != self.folder)
        return replace(self, within=tuple(by_rank([*others, *filter(None, [overlay])])))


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
    if skill.workspace:
        found, problems = lookup.find(places.layers, names, skill.folder, called)
        inside = [each for each in found if each.layer is Layer.WORKSPACE]
        attached = [each for each in found if each.layer is Layer.PERSONAL]
        is_unreadable = has_errors(each for each in problems if not _is_at_home(each, skill))
    else:
        # One project's setting must not change a file that serves every workspace.
        inside, problems = lookup.find(BOTH, names, None, called, frozenset({Layer.PERSONAL}))
        seen = {real_path(each.path) for each in inside}
        if is_overlay_at(own := skill.folder / OVERLAY_FILE) and real_path(own) not in seen:
            try:
                inside.append(lookup.read(own, Layer.PERSONAL))
            except SkillOverlayError as problem:
                problems += problem.diagnostics
        is_unreadable = has_errors(problems)
        found, more = lookup.find(places.layers, names, None, called, frozenset({Layer.WORKSPACE}))
        attached = [each for each in found if real_path(each.path) not in seen]
        problems += more
    faults = [d for each in inside for d in each.diagnostics if d.is_error or _is_idle(each)]
    faults_beside = (found for each in attached for found in _of_attached(each, skill))
    return Overlays(
        tuple(each for each in inside if not _is_idle(each)),
        tuple(each for each in attached if each.has_instructions),
        real_path(skill.folder),
        diagnostics=unique([*problems, *faults, *_of_variables(inside, skill), *faults_beside]),
        is_unreadable=is_unreadable or has_errors(faults),
    )


def _is_at_home(found: Diagnostic, skill: InstalledSkill) -> bool:
    """Whether the problem lies outside the repository of a workspace's skill."""
    top = skill.workspace and (git_root(skill.workspace) or skill.workspace)
    return bool(found.path and top and not found.path.is_relative_to(top))


def with_only_effective(found: Overlays, searches: Sequence[AnchorSearch]) -> Overlays:
    """The overlays, less those for all skills that only remove what this skill does not have."""
    met = {each.path for each in searches if each.is_found}

    def has_effect(overlay: Overlay) -> bool:
        adds = overlay.sections or overlay.files or overlay.header.keys
        return bool(adds) or not overlay.is_for_all or str(overlay.path) in met

    within, beside = (tuple(filter(has_effect, each)) for each in (found.within, found.beside))
    return replace(found, within=within, beside=beside)


def _is_idle(overlay: Overlay) -> bool:
    """Whether it has nothing that could go into an installed skill."""
    return not (overlay.has_instructions or overlay.header.keys)


def _of_attached(overlay: Overlay, skill: InstalledSkill) -> Iterator[Diagnostic]:
    """What is wrong with it, apart from what Claude Code does only to a skill's own file."""
    yield from (each for each in overlay.diagnostics if each.id not in _ONLY_IN_THE_FILE)
    header = overlay.header
    if header.keys or (header.variables and not overlay.is_for_all):
        where = "a workspace" if skill.workspace else "the home folder"
        message = f"this overlay cannot set frontmatter or variables of a skill in {where}"
        hint = f"Move them to an overlay {'that git shares' if skill.workspace else 'there'}."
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
    # The user may have moved it to a safer place.
    kept = to_lf(decode((last and record.content_of(last)) or b""))
    was_moved = any(to_lf(each.text) == kept for each in found.within if each.path != path)
    if found.inside and (not was_taken_away or (kept and was_moved)):
        data, name = (
            reader.content_of(found.inside.path) or b"",
            _name_in_ledger(found.inside, skill, places),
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
        present = (file for each in found.within if each.path == path for file in each.files)
        files = (*kept_files(record, skill.folder), *present)
        overlay = replace(overlay, files=tuple({file.name: file for file in files}.values()))
        found = replace(found, folder=real_path(skill.folder), to_restore=copy).with_inside(overlay)
        # Whatever its records say, this installer has just shown what it does.
        risks = _at_risk_warning(found, replace(skill, loses_overlay=True), places)
        return replace(found, diagnostics=(*found.diagnostics, *risks))
    what = "taken out of the skill: you deleted it"
    record.add(LedgerEntry(Event.OVERLAY, file=last.file, what=what, snapshot=last.snapshot))
    return found


def track_pointer(
    found: Overlays, skill: InstalledSkill, places: Places, record: Record, base: str
) -> None:
    """Note each overlay that the skill's file has to point to.

    A team's file gets no pointer that it can do without, and none from a hook.
    """
    if skill.workspace and (places.is_unasked or (skill.is_hooked and skill.hosts == (CLAUDE,))):
        return
    for overlay in found.beside:
        if overlay.workspace and not places.trusts(overlay.workspace):
            continue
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
    if overlay.workspace:
        usual = Path(os.path.relpath(folder, overlay.workspace)).as_posix()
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


def existing_overlay(skill: InstalledSkill, places: Places, layer: Layer) -> Path | None:
    """The nearest overlay file in the home folder or in the workspace, if there is one."""
    paths = places.lookup_for(skill.workspace).candidates(layer, skill.overlay_names, None)
    if layer is skill.scope:
        paths.append(skill.folder / OVERLAY_FILE)
    return next(filter(is_overlay_at, paths), None)


def safest_place(skill: InstalledSkill, places: Places, layer: Layer) -> Path:
    """Where a new overlay should go: the usual place, unless an upgrade would take it."""
    if layer is Layer.PERSONAL:
        return places.home.safe_overlays / skill.overlay_names[0] / OVERLAY_FILE
    for path in places.lookup_for(skill.workspace).candidates(layer, skill.overlay_names[:1], None):
        is_inside = real_path(path.parent) == real_path(skill.folder)
        if not (is_inside and skill.loses_overlay) and not link_target(path.parent):
            return path
    return skill.folder / OVERLAY_FILE


def _name_in_ledger(overlay: Overlay, skill: InstalledSkill, places: Places) -> str:
    """The overlay's name in the ledger. The bare file name stands for the skill's own folder."""
    is_own = real_path(overlay.path.parent) == real_path(skill.folder)
    return OVERLAY_FILE if is_own else pointer_path(overlay, places)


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
        and _name_in_ledger(found.inside, skill, places) == OVERLAY_FILE
        and not skill.workspace
    ):
        safe = short_path(safest_place(skill, places, skill.scope), places.project.root)
        message = "an upgrade deletes this overlay, and only what the last 'apply' saw comes back"
        what = f"it, with the folder {OWN_FILES}," if found.inside.files else "it"
        hint = f"Move {what} where no installer reaches: {safe}"
        yield warning("overlay.at-risk", message, path, hint=hint)
