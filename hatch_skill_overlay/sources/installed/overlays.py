"""An installed skill's overlays: find them, keep a copy, and restore one that an installer took."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.compose import Layers
from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    has_errors,
    short_path,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import link_target, read_bytes, real_path
from hatch_skill_overlay.document.names import OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.document.text import decode, to_lf
from hatch_skill_overlay.overlay.layers import BOTH, Layer
from hatch_skill_overlay.overlay.parse import Overlay, parse_overlay
from hatch_skill_overlay.overlay.pointer import Pointer
from hatch_skill_overlay.records.ledger import Event, LedgerEntry
from hatch_skill_overlay.records.store import Record
from hatch_skill_overlay.sources.installed.anchors import earlier_texts
from hatch_skill_overlay.sources.installed.checkouts import paths_into_checkout

if TYPE_CHECKING:
    from hatch_skill_overlay.edits.replay import Edit


@dataclass(frozen=True)
class Overlays:
    """The overlays of one installed skill, and the problems met in finding them."""

    inside: Overlay | None = None
    """That of the skill's own scope, which goes into the file."""
    attached: Overlay | None = None
    """The other scope's, which the agent reads by pointer."""
    to_restore: bytes | None = None
    outdated: bytes | None = None
    """What a plugin's earlier folder still holds of an overlay that you changed or deleted."""
    diagnostics: tuple[Diagnostic, ...] = ()
    is_unreadable: bool = False


def other_scope(skill: InstalledSkill) -> Layer:
    [layer] = BOTH - {skill.scope}
    return layer


def layers_of(
    skill: InstalledSkill,
    upstream: str,
    edits: Sequence[Edit],
    overlay: Overlay | None,
    record: Record,
) -> Layers:
    """The layers of an installed skill.

    It holds the overlay of its own scope, and points to the other's.
    """
    # A workspace's skill also serves teammates who have no hook.
    is_hooked = skill.is_hooked and not skill.workspace
    pointer = Pointer(other_scope(skill), record.ledger.pointers, is_hooked)
    edited = set() if skill.checkout else {each.file for each in record.ledger.edits} - {SKILL_FILE}
    return Layers(
        edits,
        [overlay] if overlay else [],
        pointer,
        earlier_texts(overlay, record),
        dict(paths_into_checkout(upstream, skill, edited)),
    )


def find_overlays(skill: InstalledSkill, places: Places) -> Overlays:
    lookup = places.lookup_for(skill.workspace)
    # One project's setting must not change a file that serves every workspace.
    layers = places.layers if skill.workspace else places.layers | {Layer.PERSONAL}
    inside, problems = lookup.find(layers & {skill.scope}, skill.overlay_names)
    attached, other_problems = lookup.find(layers - {skill.scope}, skill.overlay_names)
    own = skill.folder / OVERLAY_FILE
    if not (inside or has_errors(problems)) and skill.scope in layers and _is_unsought(own, skill):
        try:
            inside = [lookup.read(own, skill.scope)]
        except SkillOverlayError as problem:
            problems += problem.diagnostics
    if inside and attached and real_path(inside[0].path) == real_path(attached[0].path):
        attached = []
    return Overlays(
        next((overlay for overlay in inside if overlay.sections), None),
        next((overlay for overlay in attached if overlay.sections), None),
        diagnostics=(*problems, *other_problems),
        is_unreadable=has_errors(problems),
    )


def _is_unsought(own: Path, skill: InstalledSkill) -> bool:
    """Whether an overlay lies in the skill's folder, where a search by name may not have looked."""
    is_in_agents_folder = skill.workspace and skill.places[0].rpartition("/")[0] in PROJECT_FOLDERS
    return not is_in_agents_folder and reader.lexists(own)


def track_overlay(
    found: Overlays, skill: InstalledSkill, places: Places, record: Record, was_reinstalled: bool
) -> Overlays:
    """Note in the record what became of the overlay, and bring it back if that is due."""
    last = record.ledger.overlay
    if found.outdated:
        return found
    if found.inside:
        data, name = (
            read_bytes(found.inside.path),
            _name_in_ledger(found.inside.path, skill, places),
        )
        if last is None or last.file != name or not is_copy(record.content_of(last), data):
            record.keep_copy(LedgerEntry(Event.OVERLAY, file=name, what="copy kept"), data)
        lost = _displaced_warning(last, data, skill, record) if last and was_reinstalled else ()
        risks = _at_risk_warning(found, skill, places)
        return replace(found, diagnostics=(*found.diagnostics, *lost, *risks))
    if last is None or found.is_unreadable:
        return found
    path = skill.folder / OVERLAY_FILE
    copy = record.content_of(last)
    if was_reinstalled and last.file == OVERLAY_FILE and copy and not reader.lexists(path):
        what = "restored: the upgrade had removed it"
        record.add(LedgerEntry(Event.OVERLAY, last.id, "", last.file, what, "", last.snapshot))
        overlay = parse_overlay(decode(copy, path), skill.scope, path)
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
    overlay = found.attached
    if overlay is None or (name := pointer_path(overlay, places)) in record.ledger.pointers:
        return
    # An author who installs their own build has the workspace's text in it already.
    is_built_in = overlay.layer is Layer.WORKSPACE and "skill-overlay:begin workspace" in base
    if not (is_built_in and all(section.text in to_lf(base) for section in overlay.sections)):
        what = f"refers the agent to the {other_scope(skill)} overlay"
        record.add(LedgerEntry(Event.POINTER, file=name, what=what))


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
    return next(filter(reader.lexists, paths), None)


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


def is_copy(copy: bytes | None, data: bytes) -> bool:
    return copy is not None and copy.splitlines() == data.splitlines()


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
        yield warning(
            "overlay.at-risk", message, path, hint=f"Move it where no installer reaches: {safe}"
        )
