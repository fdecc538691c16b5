"""Find an installed skill's overlays, and the place for a new one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE, PROJECT_FOLDERS
from hatch_skill_overlay.context.overlays import is_overlay_at
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    unique,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.names import FOR_ALL, OVERLAY_FILE, SKILL_FILE
from hatch_skill_overlay.document.text import split_lines, to_lf
from hatch_skill_overlay.document.validate import check_live_syntax
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import digest_of_variables
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.overlay.anchors import AnchorSearch
from hatch_skill_overlay.overlay.layers import BOTH, Layer
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.overlay.precedence import merged_variables, weakest_first
from hatch_skill_overlay.overlay.slot import built_in_text


@dataclass(frozen=True)
class Overlays:
    """The overlays of one installed skill, and the problems met in finding them."""

    within: tuple[Overlay, ...] = ()
    """The overlays that are written into the skill's file, the weakest first."""
    beside: tuple[Overlay, ...] = ()
    """The overlays that the file must not hold, and that reach the agent by hook or pointer."""
    names: Mapping[Path, str] = field(default_factory=dict)
    """Each overlay's path as it reads on any machine. A bare file name means the skill's folder."""
    contents: Mapping[Path, bytes] = field(default_factory=dict)
    writable: Mapping[Path, Path] = field(default_factory=dict)
    """The real path of each overlay in `within`, unless that lies in an installer's checkout."""
    own: Path | None = None
    """The path of the overlay in the skill's own folder, whether or not there is one."""
    safe_place: Path | None = None
    """The path for a new overlay that is to be written into the skill's file."""
    unpointed: tuple[Path, ...] = ()
    """The overlays in `beside` that the skill's file must not point to."""
    may_record: bool = True
    """Whether we may write to the store. A hook in an untrusted workspace may not."""
    to_restore: bytes | None = None
    """The content to restore the skill's own overlay with, if an upgrade has deleted it."""
    outdated: bytes | None = None
    """The old content of an overlay that a plugin's earlier folder has brought back."""
    diagnostics: tuple[Diagnostic, ...] = ()
    is_unreadable: bool = False

    @property
    def inside(self) -> Overlay | None:
        """The overlay that the store copies: the one in the skill's folder, or the nearest."""
        own = [each for each in reversed(self.within) if not each.is_for_all]
        at_risk = (each for each in own if each.path == self.own)
        return next(chain(at_risk, own), None)

    @property
    def attached(self) -> Overlay | None:
        """The nearest overlay for just this skill that comes by hook or pointer."""
        return next((each for each in reversed(self.beside) if not each.is_for_all), None)

    @property
    def every(self) -> list[Overlay]:
        """All the overlays: those written into the skill's file, then those beside it."""
        return [*self.within, *self.beside]

    def with_overlay(self, path: Path, overlay: Overlay | None, data: bytes = b"") -> Overlays:
        """Return these overlays, with `overlay` in the place of the overlay at `path`."""
        others = [each for each in self.within if each.path != path]
        within = tuple(weakest_first([*others, *filter(None, [overlay])]))
        return replace(self, within=within, contents={**self.contents, path: data})


def other_scope(skill: InstalledSkill) -> Layer:
    """Return the layer that the skill's file must not hold."""
    [layer] = BOTH - {skill.scope}
    return layer


def find_overlays(skill: InstalledSkill, places: Places) -> Overlays:
    """Find and parse the skill's personal and workspace overlays."""
    lookup, names, called = places.lookup_for(skill.workspace), skill.overlay_names, skill.called
    own, safe = skill.folder / OVERLAY_FILE, safest_place(skill, places, skill.scope)
    if skill.workspace:
        found, problems = lookup.find(places.layers, names, skill.folder, called)
        inside = [each for each in found if each.layer is Layer.WORKSPACE]
        attached = [each for each in found if each.layer is Layer.PERSONAL]
        is_unreadable = has_errors(d for d in problems if not _lies_outside_repository(d, skill))
    else:
        # One project's setting must not change a file that serves every workspace.
        inside, problems = lookup.find(BOTH, names, None, called, frozenset({Layer.PERSONAL}))
        seen = {real_path(each.path) for each in inside}
        if is_overlay_at(own) and real_path(own) not in seen:
            try:
                inside.append(lookup.read(own, Layer.PERSONAL))
            except SkillOverlayError as problem:
                problems += problem.diagnostics
        is_unreadable = has_errors(problems)
        found, more = lookup.find(places.layers, names, None, called, frozenset({Layer.WORKSPACE}))
        attached = [each for each in found if real_path(each.path) not in seen]
        problems += more
    faults = [d for o in inside for d in o.diagnostics if d.is_error or _is_empty_overlay(o)]
    problems += (*faults, *_unused_variable_warnings(inside, skill))
    problems += (fault for each in attached for fault in _faults_of_attached(each, skill))

    def is_own(overlay: Overlay) -> bool:
        folder = overlay.path.parent
        return folder == skill.folder or (
            reader.exists(folder) and real_path(folder) == real_path(skill.folder)
        )

    blank = (Overlay(skill.scope, path, (), (), workspace=skill.workspace) for path in (safe, own))
    in_ledger = {
        each.path: OVERLAY_FILE if is_own(each) else pointer_path(each, places)
        for each in (*blank, *inside)
    }
    writable = (each.path for each in inside if not _lies_with_installer(each.path, skill))
    return Overlays(
        within=tuple(each for each in inside if not _is_empty_overlay(each)),
        beside=tuple(each for each in attached if each.has_instructions),
        names=in_ledger | {each.path: pointer_path(each, places) for each in attached},
        contents={each.path: reader.bytes_or_none(each.path) or b"" for each in inside},
        writable={path: real_path(path) for path in writable},
        own=next((each.path for each in (*inside, *attached) if is_own(each)), own),
        safe_place=safe,
        unpointed=tuple(each.path for each in attached if not _may_point_to(each, skill, places)),
        may_record=not (skill.workspace and places.is_hook_run) or places.trusts(skill.workspace),
        diagnostics=unique(problems),
        is_unreadable=is_unreadable or has_errors(faults),
    )


def without_idle_overlays(found: Overlays, searches: Sequence[AnchorSearch]) -> Overlays:
    """Drop the overlays for all skills that only remove sections which this skill does not have."""
    met = {each.path for each in searches if each.is_found}

    def has_effect(overlay: Overlay) -> bool:
        adds = overlay.sections or overlay.files or overlay.header.keys
        return bool(adds) or not overlay.is_for_all or str(overlay.path) in met

    within, beside = (tuple(filter(has_effect, each)) for each in (found.within, found.beside))
    return replace(found, within=within, beside=beside)


def is_built_into(text: str, overlay: Overlay) -> bool:
    """Return whether a build has put this workspace overlay into the text already."""
    if not (overlay.layer is Layer.WORKSPACE and overlay.sections):
        return False
    built = built_in_text(to_lf(text), Layer.WORKSPACE)
    return bool(built) and all(f"\n{section.text}\n" in built for section in overlay.sections)


def pointer_path(overlay: Overlay, places: Places) -> str:
    """Return the overlay's path in a spelling that holds on any machine."""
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
    """Return the skill's nearest overlay file in the home folder or the workspace, if any."""
    return next(iter(existing_overlays(skill, places, layer)), None)


def existing_overlays(skill: InstalledSkill, places: Places, layer: Layer) -> list[Path]:
    """Return the skill's overlay files in the home folder or in the workspace, nearest first."""
    paths = places.lookup_for(skill.workspace).candidates(layer, skill.overlay_names, None)
    if layer is skill.scope:
        paths.append(skill.folder / OVERLAY_FILE)
    by_real_path = {real_path(path): path for path in reversed(paths) if is_overlay_at(path)}
    return list(reversed(by_real_path.values()))


def safest_place(skill: InstalledSkill, places: Places, layer: Layer) -> Path:
    """Return the path for a new overlay: the usual place, unless an upgrade would delete it."""
    if layer is Layer.PERSONAL:
        return places.home.stored_overlays / skill.overlay_names[0] / OVERLAY_FILE
    for path in places.lookup_for(skill.workspace).candidates(layer, skill.overlay_names[:1], None):
        is_inside = real_path(path.parent) == real_path(skill.folder)
        if not (is_inside and skill.loses_overlay) and not link_target(path.parent):
            return path
    return skill.folder / OVERLAY_FILE


def overlay_to_edit(skill: InstalledSkill | None, layer: Layer, places: Places) -> Path:
    """Return the overlay file for the user's next change. A `skill` of `None` means all skills.

    That is the overlay which counts now, or else a new file that no installer deletes.
    """
    if skill:
        existing, name = existing_overlay(skill, places, layer), skill.overlay_names[0]
    else:
        candidates = places.lookup_for(None).candidates(layer, [FOR_ALL], None)
        existing, name = next(filter(is_overlay_at, candidates), None), FOR_ALL
    if existing and _lies_with_installer(existing, skill):
        message = "this overlay is linked into a folder that belongs to the skill's installer"
        hint = "Move the overlay's text to a real file, and remove the link."
        raise SkillOverlayError(error("note.refused", message, existing, hint=hint))
    if existing:
        return existing
    if layer is Layer.PERSONAL:
        return places.home.stored_overlays / name / OVERLAY_FILE
    if (workspace := (skill and skill.workspace) or places.workspace_for(CLAUDE)) is None:
        message = "the home folder cannot be a workspace"
        raise SkillOverlayError(error("note.refused", message, hint="Use --scope personal."))
    if skill and skill.workspace:
        return safest_place(skill, places, layer)
    usual = (workspace / folder / name for folder in PROJECT_FOLDERS)
    return next(folder for folder in usual if not link_target(folder)) / OVERLAY_FILE


def _lies_with_installer(path: Path, skill: InstalledSkill | None) -> bool:
    """Return whether an overlay really lies in a folder of the installer, where we never write."""
    folder = real_path(path).parent
    is_linked = link_target(path) or link_target(path.parent)
    if is_linked and reader.is_file(folder / SKILL_FILE) and folder != (skill and skill.folder):
        return True
    return bool(skill and skill.checkout and folder.is_relative_to(skill.checkout))


def _may_point_to(overlay: Overlay, skill: InstalledSkill, places: Places) -> bool:
    """Return whether the skill may get a pointer. A team's file gets one only if it must."""
    if skill.workspace and (places.is_hook_run or (skill.is_hooked and skill.hosts == (CLAUDE,))):
        return False
    return overlay.workspace is None or places.trusts(overlay.workspace)


def _lies_outside_repository(found: Diagnostic, skill: InstalledSkill) -> bool:
    """Return whether the problem lies outside the repository of a workspace's skill."""
    top = skill.workspace and (git_root(skill.workspace) or skill.workspace)
    return bool(found.path and top and not found.path.is_relative_to(top))


def _is_empty_overlay(overlay: Overlay) -> bool:
    return not (overlay.has_instructions or overlay.header.keys)


def _faults_of_attached(overlay: Overlay, skill: InstalledSkill) -> Iterator[Diagnostic]:
    """Yield the faults of an overlay that comes by hook or pointer."""
    # Claude Code fills in `$1`, and runs commands, only in the skill's own file.
    harmless = list(check_live_syntax(enumerate(split_lines(to_lf(overlay.text)), 1)))
    yield from (each for each in overlay.diagnostics if replace(each, path=None) not in harmless)
    header = overlay.header
    if header.keys or (header.variables and not overlay.is_for_all):
        where = "a workspace" if skill.workspace else "the home folder"
        message = (
            "this overlay cannot set frontmatter or variables, "
            f"as the skill is installed in {where}"
        )
        hint = f"Move those keys to an overlay {'that git shares' if skill.workspace else 'there'}."
        line = header.keys[0].line if header.keys else header.variables_line
        yield warning("overlay.undelivered", message, overlay.path, line, hint)


def _unused_variable_warnings(
    overlays: Sequence[Overlay], skill: InstalledSkill
) -> Iterator[Diagnostic]:
    """Warn if the skill was not rendered with the variables that its overlays have now."""
    own = [each for each in overlays if each.header.variables]
    is_meant = skill.variables or any(not each.is_for_all for each in own)
    if is_meant and digest_of_variables(merged_variables(own)) != skill.variables:
        path, line = (own[-1].path, own[-1].header.variables_line) if own else (skill.file, None)
        message = "your overlay's variables are ignored, because this skill is already built"
        hint = "If it came from a template, run 'skill-overlay install' to build it again."
        yield warning("overlay.undelivered", message, path, line, hint)
