"""Add a lesson to a skill's overlay."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from hatch_skill_overlay.context.overlays import Lookup
from hatch_skill_overlay.context.trust import trusted_paths
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    note,
    short_path,
    unique,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.markdown import missing_ending
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE
from hatch_skill_overlay.document.secrets import find_secrets
from hatch_skill_overlay.document.text import (
    decode,
    encoded_like,
    line_end,
    read_text,
    to_lf,
    with_line_end,
)
from hatch_skill_overlay.installed.commit import apply_plan, plan_skill, recover, trust, writing
from hatch_skill_overlay.installed.overlays import existing_overlay, safest_place
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.lessons.items import as_entry, gap_between, is_written
from hatch_skill_overlay.lessons.library import Member
from hatch_skill_overlay.overlay.layers import BOTH, Layer
from hatch_skill_overlay.overlay.parse import Overlay, fold, parse_overlay


def refuse_secrets(text: str, where: str) -> None:
    if found := find_secrets(text):
        message = f"line {found[0].line} of the note looks like a secret ({found[0].kind})"
        hint = f"Others read {where}. Say where the value is kept, such as a variable's name."
        raise SkillOverlayError(error("note.secret", message, hint=hint))


def workspace_root(places: Places) -> Path:
    if (folder := places.workspace_for(places.project.settings.host)) is None:
        message = "the home folder is never a workspace"
        hint = "Run this in the workspace, or name it with --workspace."
        raise SkillOverlayError(error("note.scope", message, hint=hint))
    return folder


def plan_amendment(member: Member, lesson: str, layer: Layer, places: Places) -> Change:
    path = _existing_overlay_path(member, layer, places) or _new_place(member, layer, places)
    old = reader.content_of(path)
    text = decode(old or b"", path)
    if not lesson or is_written(lesson, text):
        return Change(path, old, old)
    [other] = BOTH - {layer}
    rival = _existing_overlay_path(member, other, places)
    tail = _text_to_append(
        text, as_entry(lesson), layer, path, _section_keys(rival, other) if rival else set()
    )
    return Change(path, old, encoded_like(old or b"", text + with_line_end(tail, line_end(text))))


def amend(
    member: Member, lesson: str, layer: Layer, places: Places
) -> tuple[Change, tuple[Diagnostic, ...]]:
    """Append to the overlay, and bring each installed copy of the skill up to date."""
    _require_layer(member, layer, places)
    _require_known_formats(member, layer, places)
    with writing(places):
        recover(places)
        # An overlay that an upgrade took comes back first, or a new one would take its place.
        for plan in (plan_skill(skill, places) for skill in member.installed):
            if plan.overlays.to_restore is not None:
                apply_plan(plan, places)
        change, said = plan_amendment(member, lesson, layer, places), list[Diagnostic]()
        if change.needs_writing:
            real = _write_target(change.path, member, layer, places)
            if layer is Layer.WORKSPACE or _is_in_workspace(real, places):
                refuse_secrets(lesson, "a file in the workspace")
            commit(Plan.of([replace(change, path=real)]))
        if layer is Layer.WORKSPACE:
            said += _share_with_agents(change.path, places)
        # Also with nothing to add: a run that was killed may have got no further than this.
        plans = [apply_plan(plan_skill(skill, places), places) for skill in member.installed]
    found = parse_overlay(decode(change.new or b""), layer, change.path).diagnostics
    kept = places.without_ignored([*found, *said])
    return change, unique([*(each for plan in plans for each in plan.diagnostics), *kept])


def _share_with_agents(overlay: Path, places: Places) -> Iterator[Diagnostic]:
    """Trust the workspace of the overlay, and say if the team does not get it."""
    yield from trust([each for each in overlay.parents if each in places.workspaces][:1], places)
    if places.project.lookup.is_private(overlay):
        message = "git ignores this overlay, so it is yours alone and your team does not get it"
        yield note("overlay.git-ignored", message, overlay)


def _require_known_formats(member: Member, layer: Layer, places: Places) -> None:
    """Raise for a record in a newer format, before the lesson is written and then gets stuck."""
    found = (each for skill in member.installed for each in plan_skill(skill, places).diagnostics)
    # For a skill that has no change of yours yet, the plan only warns.
    if newer := [replace(each, severity="error") for each in found if each.id == "format.newer"]:
        raise SkillOverlayError(*newer)
    if any(skill.workspace or layer is Layer.WORKSPACE for skill in member.installed):
        # Applying it will add the workspace to this list, so it must be one that we can read.
        trusted_paths(places.home)


def _existing_overlay_path(member: Member, layer: Layer, places: Places) -> Path | None:
    """The nearest overlay. In a workspace, one that the team shares goes before any other."""
    if member.installed:
        skill = member.installed[0]
        lookup = places.lookup_for(skill.workspace)
        nearest = existing_overlay(skill, places, layer)
        paths = [*filter(None, [nearest]), *lookup.candidates(layer, skill.overlay_names, None)]
    else:
        lookup, beside = places.project.lookup, member.source.folder if member.source else None
        paths = lookup.candidates(layer, _overlay_names(member), beside)
    present = filter(reader.lexists, paths)
    return min(
        present, key=lambda path: layer is Layer.WORKSPACE and lookup.is_private(path), default=None
    )


def _new_place(member: Member, layer: Layer, places: Places) -> Path:
    if layer is Layer.WORKSPACE:
        places = replace(places, workspaces=(workspace_root(places),))
    if member.installed:
        return safest_place(member.installed[0], places, layer)
    lookup = Lookup(places.project.root, places.workspaces, places.home)
    path = lookup.place_for_new(layer, _overlay_names(member)[0])
    assert path is not None
    return path


def _overlay_names(member: Member) -> list[str]:
    name = member.name.rpartition(":")[2]
    return member.source.overlay_names(name) if member.source else [member.name]


def _require_layer(member: Member, layer: Layer, places: Places) -> None:
    is_at_home = any(skill.workspace is None for skill in member.installed)
    if layer not in places.layers and not (is_at_home and layer is Layer.PERSONAL):
        message = f"the 'overlays' setting leaves {layer} overlays out, so no agent would read this"
        hint = "Choose the other --scope, or change the setting."
        raise SkillOverlayError(error("note.scope", message, hint=hint))


def _is_in_workspace(real: Path, places: Places) -> bool:
    """Whether the path is in a workspace. The home folder and those above it count as none."""
    folders = map(real_path, places.workspaces)
    home = real_path(places.home.path)
    return any(real.is_relative_to(each) and not home.is_relative_to(each) for each in folders)


def _write_target(path: Path, member: Member, layer: Layer, places: Places) -> Path:
    """Where to write, so that a link to dotfiles stays one and a checkout stays clean."""
    real = real_path(path)
    if layer is Layer.WORKSPACE and not any(
        real.is_relative_to(real_path(folder)) for folder in places.workspaces
    ):
        message = "a link leads from this workspace overlay out of the workspace"
        hint = "Make it a real file in the workspace, or use --scope personal."
        raise SkillOverlayError(error("note.link", message, path, hint=hint))
    is_linked = link_target(path) or link_target(path.parent)
    is_agents = any(real.parent == each.folder and not each.checkout for each in member.installed)
    is_yours = member.source and real.parent == real_path(member.source.folder)
    is_by_a_skill = any(reader.is_file(real.parent / n) for n in (SKILL_FILE, SKILL_TEMPLATE))
    is_plugins = any(s.checkout and real.is_relative_to(s.checkout) for s in member.installed)
    if is_plugins or (is_linked and is_by_a_skill and not (is_agents or is_yours)):
        folder = short_path(real.parent, places.project.root)
        safe = short_path(_new_place(member, layer, places), places.project.root)
        message = f"this overlay really lies in {folder}, which belongs to the skill's installer"
        hint = f"Move its text to a real file, {safe}, and remove this one."
        raise SkillOverlayError(error("note.link", message, path, hint=hint))
    return real


def _section_keys(path: Path, layer: Layer) -> set[tuple[str, ...]]:
    try:
        overlay = parse_overlay(read_text(path), layer, path)
    except SkillOverlayError:
        # The library reported it, and what cannot be read overrides nothing.
        return set()
    return {section.key for section in overlay.sections}


def _text_to_append(
    text: str, entry: str, layer: Layer, path: Path, rivals: set[tuple[str, ...]]
) -> str:
    """What to append: the entry, under a heading that the other layer does not use."""
    text = to_lf(text)
    start = missing_ending(text)
    title = f"{layer.capitalize()} lessons"
    tail = start + gap_between((text + start)[:-1].rpartition("\n")[2], entry) + entry
    if _ends_with_lessons(parse_overlay(text + tail, layer, path), title, rivals):
        return tail
    start += "\n" if text.strip() and not (text + start).endswith("\n\n") else ""
    titles = (f"{title} ({number})" if number > 1 else title for number in count(1))
    used = {key[-1] for key in rivals if key}
    return f"{start}## {next(each for each in titles if fold(each) not in used)}\n\n{entry}"


def _ends_with_lessons(overlay: Overlay, title: str, rivals: set[tuple[str, ...]]) -> bool:
    last = overlay.sections[-1]
    return last.title.startswith(title) and last.key not in rivals
