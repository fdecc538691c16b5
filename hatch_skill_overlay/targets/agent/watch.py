"""Every path whose change could change the plan of an installed skill."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.settings import PYPROJECT, SETTINGS_FILE
from hatch_skill_overlay.overlay.layers import BOTH
from hatch_skill_overlay.records.installer_links import target_of
from hatch_skill_overlay.records.installers import record_paths
from hatch_skill_overlay.sources.installed.discover import skills_folders
from hatch_skill_overlay.targets.agent.plan import SkillPlan
from hatch_skill_overlay.targets.watch import first_missing


def watched_paths(places: Places, plans: Iterable[SkillPlan]) -> set[Path]:
    home = places.home
    paths = {places.project.root / name for name in (PYPROJECT, SETTINGS_FILE)}
    for root in (home.path, *places.workspaces):
        paths.update(record_paths(root))
    # An agent's folder may be a link, which may come to lead elsewhere.
    paths.update(home.skills_folders)
    paths.update(each / name for each in places.workspaces for name in PROJECT_FOLDERS)
    for plugins in (home.claude / "plugins", home.workbuddy / "plugins"):
        paths.update([plugins / "installed_plugins.json", plugins / "cache"])
        paths.update([*plugins.glob("cache/*/"), *plugins.glob("cache/*/*/")])
    for folder in skills_folders(places):
        paths.update([folder.path, *folder.path.glob("*/")])
    for plan in plans:
        paths.update(_paths_of(plan, places))
    return set(map(first_missing, paths))


def _paths_of(plan: SkillPlan, places: Places) -> Iterator[Path]:
    skill = plan.skill
    yield skill.file
    yield from record_paths(skill.folder)
    yield from (skill.path_of(result.entry.file) for result in plan.edits)
    yield from (target_of(skill.folder, name, plan.links) for name in plan.links)
    if plan.record:
        yield from (plan.record.path, plan.record.folder, *plan.record.folder.rglob("*"))
    for layer in BOTH:
        yield from places.lookup_for(skill.workspace).candidates(layer, skill.overlay_names, None)
