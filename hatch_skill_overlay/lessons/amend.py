"""Add a lesson to an existing skill: to its overlay, or to an `AMENDMENT.yaml` for its author."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import count
from pathlib import Path

from hatch_skill_overlay.context.overlays import OverlayFinder
from hatch_skill_overlay.context.trust import trusted_paths
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, note, short_path
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.frontmatter import body_start, frontmatter_text
from hatch_skill_overlay.document.markdown import closing_text, outline
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE
from hatch_skill_overlay.document.secrets import find_secrets
from hatch_skill_overlay.document.text import (
    decode,
    encoded_like,
    line_end,
    read_searchable,
    split_lines,
    text_or_none,
    to_lf,
    with_line_end,
)
from hatch_skill_overlay.document.validate import check_leftovers
from hatch_skill_overlay.document.yaml_editor import inline_yaml
from hatch_skill_overlay.installed.commit import apply_plan, plan_skill, recover, trust, writing
from hatch_skill_overlay.installed.overlays import existing_overlay, safest_place
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.lessons.library import LibrarySkill
from hatch_skill_overlay.lessons.sentences import kind_of, read_note
from hatch_skill_overlay.overlay.layers import BOTH, Layer
from hatch_skill_overlay.overlay.parse import fold, parse_overlay

_EXPORT_SECTIONS = {
    "action": "Actions",
    "error_prevented": "Errors Prevented",
    "trigger": "Triggers",
}


def plan_amendment(skill: LibrarySkill, lesson: str, layer: Layer, places: Places) -> Change:
    """Return the change that appends the lesson to the skill's overlay of this layer."""
    path = _find_overlay(skill, layer, places) or _new_overlay_path(skill, layer, places)
    old = reader.bytes_or_none(path)
    text = decode(old or b"", path)
    if not lesson or has_sentence(text, lesson):
        return Change(path, old, old)
    [other_layer] = BOTH - {layer}
    taken = set()
    if other := _find_overlay(skill, other_layer, places):
        sections = parse_overlay(read_searchable(other), other_layer, other).sections
        taken = {section.key for section in sections}
    tail = _text_to_append(to_lf(text), _as_entry(lesson), layer, path, taken)
    return Change(path, old, encoded_like(old or b"", text + with_line_end(tail, line_end(text))))


def amend(
    skill: LibrarySkill, lesson: str, layer: Layer, places: Places
) -> tuple[Change, list[Diagnostic]]:
    """Append the lesson to the overlay, and bring each installed copy of the skill up to date."""
    _require_amendable(skill, layer, places)
    found: list[Diagnostic] = []
    with writing(places):
        recover(places)
        # An overlay that an upgrade took comes back first, or a new one would take its place.
        for plan in (plan_skill(copy, places) for copy in skill.installed):
            if plan.overlays.to_restore is not None:
                apply_plan(plan, places)
        change = plan_amendment(skill, lesson, layer, places)
        if change.needs_writing:
            real = _real_overlay_path(change.path, skill, layer, places)
            # A personal overlay may be a link into a workspace. The home folder counts as none.
            home, folders = real_path(places.home.path), map(real_path, places.workspaces)
            shared = (folder for folder in folders if not home.is_relative_to(folder))
            if layer is Layer.WORKSPACE or any(map(real.is_relative_to, shared)):
                refuse_secrets(lesson, "a file in the workspace")
            commit(Plan.of([replace(change, path=real)]))
        if layer is Layer.WORKSPACE:
            workspaces = [folder for folder in change.path.parents if folder in places.workspaces]
            found += trust(workspaces[:1], places)
            if places.project.lookup.is_private(change.path):
                message = (
                    "git ignores this overlay, so it is yours alone and your team does not get it"
                )
                found.append(note("overlay.git-ignored", message, change.path))
        # Also with nothing to add: a run that was killed may have got no further than this.
        plans = [apply_plan(plan_skill(copy, places), places) for copy in skill.installed]
    overlay = parse_overlay(decode(change.new or b""), layer, change.path)
    applied = (each for plan in plans for each in plan.diagnostics)
    return change, [*applied, *overlay.diagnostics, *found]


def plan_export(skill: LibrarySkill, lesson: str, places: Places) -> Change:
    """Return the change that writes the lesson to an `AMENDMENT.yaml`.

    An earlier amendment of the same version grows; any other file is left alone.
    """
    folder, header = _export_folder(skill) or Path.cwd(), _export_header(skill, places)
    paths = (folder / f"AMENDMENT{f'-{n}' if n > 1 else ''}.yaml" for n in count(1))
    path = next(path for path in paths if not reader.lexists(path) or _can_grow(path, header))
    old = reader.bytes_or_none(path)
    text = decode(old or b"") or header
    if not lesson or has_sentence(text, lesson):
        return Change(path, old, old)
    kinds = {kind_of(sentence.text) for sentence in read_note(lesson)} or {"action"}
    section = next(title for kind, title in _EXPORT_SECTIONS.items() if kind in kinds)
    text = _add_to_section(text, f"{section} (append)", _as_entry(lesson))
    return Change(path, old, encoded_like(old or b"", text))


def refuse_secrets(text: str, destination: str) -> None:
    """Raise if the text seems to hold a secret, since other people read the destination."""
    if found := find_secrets(text):
        message = f"line {found[0].line} of the note looks like a secret ({found[0].kind})"
        hint = f"Other people can read {destination}, so replace the secret with a placeholder."
        raise SkillOverlayError(error("note.refused", message, hint=hint))


def workspace_root(places: Places) -> Path:
    """Return the workspace that a shared lesson goes to, or raise if there is none."""
    if (folder := places.workspace_for(places.project.settings.host)) is None:
        message = "a note for your team belongs in a project, and you are in your home folder"
        hint = "Run the command in the project's folder, or name that folder with --workspace."
        raise SkillOverlayError(error("note.refused", message, hint=hint))
    return folder


def has_sentence(text: str, sentence: str) -> bool:
    """Return whether the text has this very sentence, and not just a longer one that holds it."""
    start = r"(?:^[ \t]*(?:(?:[-*+>]|\d+[.)]) +)*|[.!?] +)"
    end = r"(?!\S)" if sentence.endswith((".", "!", "?")) else r"(?:[.!?](?!\S)|[ \t\r]*$)"
    words = r"\s+".join(map(re.escape, sentence.split()))
    return bool(re.search(start + words + end, text, re.MULTILINE))


def fenced(text: str) -> str:
    """Return the text as a code block, in a fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}\n"


def _as_entry(text: str) -> str:
    """Return one line as a list item, and several lines as they are.

    Text that would be read as a heading, a directive or a placeholder is put in a fence.
    """
    lines = split_lines(f"{text}\n")
    structure = outline(lines)
    has_comment = any(line.lstrip().startswith("<!--") for line in lines)
    if structure.headings or structure.unclosed or has_comment or any(check_leftovers(lines)):
        return fenced(text)
    return f"{text}\n" if len(lines) > 1 or text.startswith("- ") else f"- {text}\n"


def _gap_between(last_line: str, entry: str) -> str:
    """Return the empty line that goes above an entry, unless the entry continues a list."""
    is_in_list = last_line.startswith("- ") and entry.startswith("- ")
    return "" if is_in_list or not last_line.strip() else "\n"


def _require_amendable(skill: LibrarySkill, layer: Layer, places: Places) -> None:
    """Raise if a lesson could be written to this layer, but would then not reach the agent."""
    is_at_home = any(copy.workspace is None for copy in skill.installed)
    if layer not in places.layers and not (is_at_home and layer is Layer.PERSONAL):
        message = f"the note was not saved, as the 'overlays' setting turns {layer} overlays off"
        hint = "Choose another --scope, or change that setting."
        raise SkillOverlayError(error("note.refused", message, hint=hint))
    found = (each for copy in skill.installed for each in plan_skill(copy, places).diagnostics)
    # For a skill that has no change of yours yet, the plan only warns of a newer format.
    if newer := [replace(each, severity="error") for each in found if each.id == "format.newer"]:
        raise SkillOverlayError(*newer)
    if any(copy.workspace or layer is Layer.WORKSPACE for copy in skill.installed):
        # The workspace will be added to the trusted ones, so their list must be readable.
        trusted_paths(places.home)


def _find_overlay(skill: LibrarySkill, layer: Layer, places: Places) -> Path | None:
    """Return the nearest overlay. In a workspace, an overlay that the team shares comes first."""
    if skill.installed:
        copy = skill.installed[0]
        lookup, nearest = places.lookup_for(copy.workspace), existing_overlay(copy, places, layer)
        paths = [*filter(None, [nearest]), *lookup.candidates(layer, copy.overlay_names, None)]
    else:
        lookup, beside = places.project.lookup, skill.source.folder if skill.source else None
        paths = lookup.candidates(layer, _overlay_names(skill), beside)
    present = filter(reader.lexists, paths)
    if layer is Layer.WORKSPACE:
        return min(present, key=lookup.is_private, default=None)
    return next(present, None)


def _new_overlay_path(skill: LibrarySkill, layer: Layer, places: Places) -> Path:
    if layer is Layer.WORKSPACE:
        places = replace(places, workspaces=(workspace_root(places),))
    if skill.installed:
        return safest_place(skill.installed[0], places, layer)
    lookup = OverlayFinder(places.project.root, places.workspaces, places.home)
    path = lookup.path_for_new_overlay(layer, _overlay_names(skill)[0])
    assert path is not None
    return path


def _overlay_names(skill: LibrarySkill) -> list[str]:
    """Return the folder names under which a project's skill may have an overlay."""
    assert skill.source is not None
    return skill.source.overlay_names(skill.name.rpartition(":")[2])


def _real_overlay_path(path: Path, skill: LibrarySkill, layer: Layer, places: Places) -> Path:
    """Return where to write, so that a link to dotfiles stays a link and a checkout stays clean."""
    real, copies = real_path(path), skill.installed
    is_inside = any(real.is_relative_to(real_path(folder)) for folder in places.workspaces)
    if layer is Layer.WORKSPACE and not is_inside:
        message = (
            "this overlay is a link to a file outside the workspace, so the note was not added"
        )
        hint = "Make it a real file in the workspace, or use --scope personal."
        raise SkillOverlayError(error("note.refused", message, path, hint=hint))
    is_linked = link_target(path) or link_target(path.parent)
    is_beside_skill = any(reader.is_file(real.parent / n) for n in (SKILL_FILE, SKILL_TEMPLATE))
    own_folders = [copy.folder for copy in copies if not copy.checkout]
    own_folders += [real_path(skill.source.folder)] if skill.source else []
    is_in_checkout = any(copy.checkout and real.is_relative_to(copy.checkout) for copy in copies)
    if is_in_checkout or (is_linked and is_beside_skill and real.parent not in own_folders):
        folder = short_path(real.parent, places.project.root)
        safe = short_path(_new_overlay_path(skill, layer, places), places.project.root)
        message = f"the note was not saved, as this overlay links into the author's folder {folder}"
        hint = f"Move the overlay's text to {safe}, and remove the link."
        raise SkillOverlayError(error("note.refused", message, path, hint=hint))
    return real


def _text_to_append(
    text: str, entry: str, layer: Layer, path: Path, taken: set[tuple[str, ...]]
) -> str:
    """Return the entry, below a heading whose key is not `taken` by the other layer's overlay."""
    start, title = closing_text(text), f"{layer.capitalize()} lessons"
    tail = start + _gap_between((text + start)[:-1].rpartition("\n")[2], entry) + entry
    last = parse_overlay(text + tail, layer, path).sections[-1]
    if last.title.startswith(title) and last.key not in taken:
        return tail
    start += "\n" if text.strip() and not (text + start).endswith("\n\n") else ""
    titles = (f"{title} ({number})" if number > 1 else title for number in count(1))
    used = {key[-1] for key in taken if key}
    return f"{start}## {next(each for each in titles if fold(each) not in used)}\n\n{entry}"


def _export_folder(skill: LibrarySkill) -> Path | None:
    """Return the skill's folder, unless it is somebody's checkout or an upgrade may delete it."""
    if skill.source:
        return None if link_target(skill.source.folder) else skill.source.folder
    copy = skill.installed[0]
    is_checkout = link_target(copy.folder) or reader.lexists(copy.folder / ".git")
    return None if copy.is_replaced_whole or is_checkout else copy.folder


def _export_header(skill: LibrarySkill, places: Places) -> str:
    """Return the frontmatter and title of an amendment to send to the skill's author."""
    version = skill.shared_version(places)
    proposed = f"{version}+amendment" if version else "0.1.0"
    if numbers := re.fullmatch(r"(v?\d{1,6})(?:\.(\d+)(?:\.\d+.*)?)?", version or ""):
        proposed = f"{numbers[1]}.{int(numbers[2] or 0) + 1}.0"
    return (
        "---\n"
        "type: amendment\n"
        f"target_skill: {inline_yaml(skill.name)}\n"
        f"target_version: {inline_yaml(version)}\n"
        f"proposed_version: {inline_yaml(proposed)}\n"
        "---\n\n"
        "# Additions\n"
    )


def _can_grow(path: Path, header: str) -> bool:
    """Return whether the file is an intact amendment of the skill and version in the header."""
    if link_target(path) or not reader.is_file(path):
        return False
    text = text_or_none(reader.read_bytes(path)) or ""
    keys = ("type", "target_skill", "target_version")
    is_same = all(frontmatter_text(text, key) == frontmatter_text(header, key) for key in keys)
    return is_same and not outline(split_lines(text)).unclosed


def _add_to_section(text: str, title: str, entry: str) -> str:
    end = line_end(text)
    lines = split_lines(text if text.endswith(("\n", "\r")) else text + end)
    structure = outline(lines, body_start(lines))
    heading = next((each for each in structure.headings if each.title == title), None)
    index = structure.section_end(heading) if heading else len(lines)
    while not lines[index - 1].strip():
        index -= 1
    start = _gap_between(lines[index - 1], entry) if heading else f"\n## {title}\n\n"
    lines.insert(index, with_line_end(start + entry, end))
    return "".join(lines)
