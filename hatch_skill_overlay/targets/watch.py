"""Notice when anything that a plan stands on is saved, created, replaced or deleted.

This polls. A watch by the operating system cannot be set on a folder that does not exist yet,
and dies when its folder is replaced; overlays meet both.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.context.search.finder import source_tree
from hatch_skill_overlay.context.search.plugins import manifests_around
from hatch_skill_overlay.context.settings import PYPROJECT, SETTINGS_FILE
from hatch_skill_overlay.sources.project.rendering import Rendering
from hatch_skill_overlay.sources.project.skills import BuiltSkill

_State = tuple[int, ...] | None


@dataclass(frozen=True)
class Watch:
    """Paths with the state that they had when a run began, or when it first met them."""

    states: Mapping[str, _State]

    def changed(self) -> bool:
        return any(_state(path) != state for path, state in self.states.items())

    def renewed(self) -> Watch:
        """The same paths as they are now. Take this before a run, to miss no save during it."""
        return Watch({path: _state(path) for path in self.states})

    def following(self, paths: Iterable[Path]) -> Watch:
        """These paths, keeping the states already known."""
        names = dict.fromkeys(map(str, paths))
        return Watch({n: self.states[n] if n in self.states else _state(n) for n in names})


def watched_paths(project: Project, plans: Iterable[Rendering]) -> set[Path]:
    """A folder's time stamp changes with its list of files, so folders stand for new files."""
    paths = {project.root / name for name in (PYPROJECT, SETTINGS_FILE, "skills")}
    paths.update(filter(None, [project.version_file]))
    for folder in {
        *project.search_folders,
        *([] if project.settings.source else [project.root / "skills"]),
    }:
        paths.update(source_tree(folder, project.out))
    paths.update(project.found.failures)
    paths.update(map(first_missing, manifests_around(project.skills, project.root)))
    for plan in plans:
        paths.update((*plan.tree.inputs, *plan.tree.listed) if plan.tree else ())
        for skill in plan.skills:
            paths |= paths_of(skill, plan)
    return paths


def paths_of(skill: BuiltSkill, plan: Rendering) -> set[Path]:
    """What one skill stands on: the files that it read, and those that it looked for."""
    project = plan.project
    paths = {*skill.inputs, *skill.sought}
    paths.update(found.path for found in skill.diagnostics if found.path)
    for layer in plan.layers:
        for candidate in project.lookup.candidates(layer, skill.overlay_names, skill.folder):
            paths.add(path := first_missing(candidate))
            if path == candidate:
                # A misnamed overlay may come to lie beside it.
                paths.add(candidate.parent)
    return paths


def first_missing(path: Path) -> Path:
    """Most candidates lie in a few folders that do not exist, and those are enough to watch."""
    name = given = str(path)
    while (parent := os.path.dirname(name)) != name and not os.path.exists(parent):
        name = parent
    return path if name == given else Path(name)


def _state(path: str) -> _State:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
