"""Write an amendment as `AMENDMENT.yaml`, to send to the skill's author."""

from __future__ import annotations

import re
from itertools import count
from pathlib import Path

from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.reader import content_of, link_target, read_bytes
from hatch_skill_overlay.document.frontmatter import body_start, text_at, version_in
from hatch_skill_overlay.document.markdown import outline
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import (
    decode,
    is_utf8_data,
    line_end,
    searchable,
    split_lines,
    text_in,
    with_line_end,
)
from hatch_skill_overlay.document.yaml_editor import flow
from hatch_skill_overlay.installed.commit import writing
from hatch_skill_overlay.installed.for_others import without_personal_layers
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.lessons.amend import refuse_secrets
from hatch_skill_overlay.lessons.items import as_entry, gap_between, is_written
from hatch_skill_overlay.lessons.library import Member
from hatch_skill_overlay.lessons.pattern import heading_for


def plan_export(member: Member, lesson: str, here: Path, places: Places) -> Change:
    """The change that writes the lesson to an `AMENDMENT.yaml`.

    An earlier amendment of the same version grows; any other file is left alone.
    """
    folder, header = _folder(member, here), _header(member, places)
    paths = (folder / f"AMENDMENT{f'-{n}' if n > 1 else ''}.yaml" for n in count(1))
    path = next(
        each for each in paths if not reader.lexists(each) or _is_same_amendment(each, header)
    )
    old = content_of(path)
    text = decode(old or b"") or header
    if not lesson or is_written(lesson, text):
        return Change(path, old, old)
    text = _with_entry(text, f"{heading_for(lesson)} (append)", as_entry(lesson))
    return Change(path, old, text.encode())


def export(member: Member, lesson: str, here: Path, places: Places) -> Change:
    refuse_secrets(lesson, "an export")
    with writing(places):
        commit(Plan.of([change := plan_export(member, lesson, here, places)]))
    return change


def _folder(member: Member, here: Path) -> Path:
    """Where an export goes: beside the skill, or else `here`.

    The skill's folder may be somebody's checkout, or an upgrade may delete it.
    """
    if member.source:
        return here if link_target(member.source.folder) else member.source.folder
    skill = member.installed[0]
    is_installers = link_target(skill.folder) or reader.lexists(skill.folder / ".git")
    return here if skill.is_replaced_whole or is_installers else skill.folder


def _header(member: Member, places: Places) -> str:
    version = member.entry.version
    if version and member.installed and not (skill := member.installed[0]).version:
        # The version comes from the skill's text, where a personal edit may have changed it.
        files, _ = without_personal_layers(skill.file, {SKILL_FILE: read_bytes(skill.file)}, places)
        version = version_in(searchable(files[SKILL_FILE]))
    return (
        "---\n"
        "type: amendment\n"
        f"target_skill: {flow(member.name)}\n"
        f"target_version: {flow(version)}\n"
        f"proposed_version: {flow(_next_version(version))}\n"
        "---\n\n"
        "# Additions\n"
    )


def _next_version(version: str | None) -> str:
    if version is None:
        return "0.1.0"
    if match := re.fullmatch(r"(v?\d{1,6})(?:\.(\d+)(?:\.\d+.*)?)?", version):
        return f"{match[1]}.{int(match[2] or 0) + 1}.0"
    return f"{version}+amendment"


def _is_same_amendment(path: Path, header: str) -> bool:
    if link_target(path) or not reader.is_file(path):
        return False
    data = read_bytes(path)
    text = (is_utf8_data(data) and text_in(data)) or ""
    keys = ("type", "target_skill", "target_version")
    is_same = all(text_at(text, key) == text_at(header, key) for key in keys)
    return is_same and not outline(split_lines(text)).unclosed


def _with_entry(text: str, title: str, entry: str) -> str:
    end = line_end(text)
    lines = split_lines(text if text.endswith(("\n", "\r")) else text + end)
    structure = outline(lines, body_start(lines))
    heading = next((each for each in structure.headings if each.title == title), None)
    index = structure.section_end(heading) if heading else len(lines)
    while not lines[index - 1].strip():
        index -= 1
    start = gap_between(lines[index - 1], entry) if heading else f"\n## {title}\n\n"
    lines.insert(index, with_line_end(start + entry, end))
    return "".join(lines)
