"""Check installed skills: what the agent loads, and whether your layers are in it."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.installed.commit import plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.overlay_checks import SAID_ONCE
from hatch_skill_overlay.installed.overlays import find_overlays
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State

_OF_THIS_MACHINE = (*SAID_ONCE, "installed.unsettled")
"""What depends on what this machine has seen before, and so cannot be a team's gate."""


def loaded_files(path: Path, places: Places) -> list[Path]:
    """The `SKILL.md` files that agents load from this part of the home folder, if it is one."""
    tops = [top for top in places.home.skills_folders if path.is_relative_to(top)]
    is_project = places.project.settings_files and not places.project.is_just_home
    if not tops or (is_project and places.project.root.is_relative_to(tops[0])):
        return []
    ways = (w for s in find_installed(places) for w in s.ways if w.host in s.hosts)
    return sorted({w.file for w in ways if w.file.is_relative_to(path) and not w.is_too_deep})


def layer_problems(path: Path, places: Places) -> Iterator[Diagnostic]:
    """What keeps the edits and the overlays at this path out of their installed skills."""
    folders = (w / name for w in places.workspaces for name in PROJECT_FOLDERS)
    near = (f for f in (*folders, *places.home.skills_folders) if _overlap(f, path))
    if not any(map(reader.is_dir, near)):
        return
    places, project = replace(places, assumes_trust=True), places.project
    built = {each.folder for each in project.skills} if project.settings_files else set()
    for skill in (each for each in find_installed(places) if each.folder not in built):
        overlays = find_overlays(skill, places)
        is_here = any(_overlap(each.parent, path) for each in _files_of(skill))
        if not (is_here or any(each.path.is_relative_to(path) for each in overlays.every)):
            continue
        plan = plan_skill(skill, places, overlays=overlays)
        found = [*plan.diagnostics, *_stale(plan)] if plan.is_yours else []
        yield from places.without_ignored(
            each
            for each in found
            if each.severity != "note" and each.id not in _OF_THIS_MACHINE
            if is_here or (each.path and each.path.is_relative_to(path))
        )


def _files_of(skill: InstalledSkill) -> Sequence[Path]:
    return [skill.file, *(way.file for way in skill.ways)]


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _stale(plan: SkillPlan) -> Iterator[Diagnostic]:
    if plan.state is State.PENDING:
        message = "this skill does not match its overlays and its ledger"
        hint = f"Run 'skill-overlay apply {shlex.quote(plan.skill.name_to_type)}'"
        hint += ", and commit the result." if plan.skill.workspace else "."
        yield warning("installed.stale", message, plan.skill.file, hint=hint)
