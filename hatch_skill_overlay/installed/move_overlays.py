"""Find the overlays of a skill's old name, and plan their way to the new one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.overlay_lookup import Lookup
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, short_path
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.names import OVERLAY_FILE, OWN_FILES
from hatch_skill_overlay.document.text import decode, encoded_like, line_end, to_lf, with_line_end
from hatch_skill_overlay.installed.copies import is_copy, kept_files
from hatch_skill_overlay.installed.overlays import (
    Overlays,
    existing_overlay,
    existing_overlays,
    pointer_path,
    safest_place,
)
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.overlay.layers import BOTH, Layer
from hatch_skill_overlay.overlay.parse import Overlay, OwnFile, parse_overlay
from hatch_skill_overlay.records.store import Record


@dataclass(frozen=True)
class OverlayMove:
    layer: Layer
    source: Path
    target: Path
    data: bytes
    """What the target is to hold."""
    is_joined: bool
    """Whether the target had text of its own."""
    stays: bool
    """Whether the source is left: it is the store's copy, a checkout's, or another skill's too."""
    files: tuple[OwnFile, ...] = ()
    """The source's own."""


def overlays_of(
    old: InstalledSkill, record: Record, places: Places
) -> Iterator[tuple[Layer, Path]]:
    """The skill's overlays in each scope; the store's copy of one that went with its folder."""
    for layer in sorted(BOTH):
        last = record.ledger.overlay if layer is old.scope else None
        paths = existing_overlays(old, places, layer)
        yield from ((layer, path) for path in paths)
        is_lost = last and last.file == OVERLAY_FILE and not reader.is_file(old.file)
        copy = record.content_of(last) if last and is_lost else None
        if last and copy is not None and not any(is_copy(copy, reader.bytes_in(p)) for p in paths):
            yield layer, record.folder / last.snapshot


def with_moved(plan: SkillPlan, moves: Sequence[OverlayMove], places: Places) -> Overlays:
    """The new skill's overlays as they are once these have arrived."""
    found, skill = replace(plan.overlays, to_restore=None), plan.skill
    for move in moves:
        old = next((each for each in found.every if each.path == move.target), None)
        workspace = move.target.parents[3] if move.layer is Layer.WORKSPACE else None
        overlay = old or Overlay(move.layer, move.target, (), (), workspace=workspace)
        overlay = replace(overlay.with_text(decode(move.data)), files=(*overlay.files, *move.files))
        names = {move.target: pointer_path(overlay, places), **found.names}
        if overlay.layer is skill.scope:
            found = replace(found.with_overlay(move.target, overlay, move.data), names=names)
        else:
            beside = (*(each for each in found.beside if each is not old), overlay)
            found = replace(found, beside=beside, names=names)
    return found


def plan_overlay_moves(
    old: InstalledSkill,
    record: Record,
    new: SkillPlan,
    others: Sequence[InstalledSkill],
    places: Places,
) -> Iterator[OverlayMove]:
    """A move for each overlay that the new skill does not read already."""
    arrived: dict[Path, bytes] = {}
    for layer, source in overlays_of(old, record, places):
        own = next(
            (o for o in (new.overlays.inside, new.overlays.attached) if o and o.layer is layer),
            None,
        )
        target = own.path if own else existing_overlay(new.skill, places, layer)
        if real_path(source) in map(real_path, existing_overlays(new.skill, places, layer)):
            continue
        is_kept = source.is_relative_to(record.folder)
        lookup = places.lookup_for(old.workspace)
        files = kept_files(record, old.folder) if is_kept else lookup.read(source, layer).files
        target = target or _new_place(source, new.skill, layer, places)
        if layer is Layer.WORKSPACE and not is_kept:
            _require_same_owner([source, *(file.path for file in files)], source, target, lookup)
        restored = new.overlays.to_restore if layer is new.skill.scope else None
        present, data = (
            arrived.get(target) or restored or reader.content_of(target) or b"",
            reader.content_of(source) or b"",
        )
        for file in files:
            if reader.content_of(other := target.with_name(OWN_FILES) / file.name) not in (
                None,
                file.data,
            ):
                message = f"{short_path(other, Path.cwd())} is another file of this name"
                hint = "Rename or delete one, and run this again. Nothing was moved."
                raise SkillOverlayError(error("move.refused", message, file.path, hint=hint))
        if present.strip():
            data = _joined(present, data, old.name, layer, source, target)
        is_linked = link_target(source.parent) and real_path(source.parent) != old.folder
        is_shared = any(source in existing_overlays(each, places, layer) for each in others)
        stays = bool(is_kept or is_linked or is_shared)
        arrived[target] = data
        yield OverlayMove(layer, source, target, data, bool(present.strip()), stays, files)


def _require_same_owner(paths: Sequence[Path], source: Path, target: Path, lookup: Lookup) -> None:
    """Raise if git would share at the new place what it ignores at the old one."""
    for path in filter(lookup.is_private, filter(reader.lexists, paths)):
        if not lookup.is_private(new := target.parent / path.relative_to(source.parent)):
            message = f"git ignores this, and would share it as {short_path(new, Path.cwd())}"
            hint = "Let git ignore that path too, and run this again. Nothing was moved."
            raise SkillOverlayError(error("move.refused", message, path, hint=hint))


def _new_place(source: Path, new: InstalledSkill, layer: Layer, places: Places) -> Path:
    """The new name's folder beside the old one's, unless that is none or an upgrade takes it."""
    path = source.parent.with_name(new.overlay_names[0]) / OVERLAY_FILE
    known = places.lookup_for(new.workspace).candidates(layer, new.overlay_names, None)
    is_at_risk = new.loses_overlay and real_path(path.parent) == real_path(new.folder)
    is_fit = path in known and not (is_at_risk or link_target(path.parent))
    return path if is_fit else safest_place(new, places, layer)


def _joined(
    present: bytes, data: bytes, name: str, layer: Layer, source: Path, target: Path
) -> bytes:
    """Both overlays in one, with no line under another anchor than before."""
    own, moved = (to_lf(decode(each)).strip("\n") for each in (present, data))
    if f"\n{moved}\n" in f"\n{own}\n" or not moved:
        return present

    def places_of(*texts: str) -> set[tuple[object, ...]]:
        overlays = [parse_overlay(text, layer, target) for text in texts]
        sections = (s for overlay in overlays for s in (*overlay.sections, *overlay.removals))
        # Below the top of a file, frontmatter would be text.
        keys = {(key.entry, "", key.is_addition) for each in overlays for key in each.header.keys}
        variables = {(name, "", "") for each in overlays for name in each.header.variables}
        return {*keys, *variables} | {
            (s.anchor and (s.anchor.side, s.anchor.target), s.title, line)
            for s in sections
            for _, line in s.lines
            if line.strip()
        }

    wanted = places_of(own, moved)
    # A heading of the first level ends every anchor.
    texts = [f"{own}\n\n{moved}\n", f"{moved}\n\n{own}\n", f"{own}\n\n# From {name}\n\n{moved}\n"]
    for width in (slice(None), slice(None, None, 2)):
        for text in texts:
            if {each[width] for each in wanted} <= {each[width] for each in places_of(text)}:
                return encoded_like(present, with_line_end(text, line_end(decode(present))))
    message = f"this overlay cannot be joined with {short_path(target, Path.cwd())}"
    hint = "Copy its whole text into that file, and run this again. Nothing was moved."
    raise SkillOverlayError(error("move.refused", message, source, hint=hint))
