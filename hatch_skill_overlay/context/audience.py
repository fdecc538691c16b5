"""Every output has an audience: you, or others. This decides which layers an output gets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from enum import Enum, auto
from pathlib import Path

from hatch_skill_overlay.context.home import Home
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk.git import (
    git_root,
    is_ignored,
    is_tracked,
    shared_paths,
    tracks_files_in,
)
from hatch_skill_overlay.disk.plan import Change, Plan
from hatch_skill_overlay.disk.reader import content_of, real_path
from hatch_skill_overlay.overlay.layers import Layer, LayerChoice, layers_from_environment


class Audience(Enum):
    """Who will read an output."""

    YOU = auto()
    """`show`, the live preview, and an output folder that git ignores."""
    OTHERS = auto()
    """Wheels, zips and files that git shares. On request, a private one has personal text."""
    PUBLIC = auto()
    """Sdists and sites. No request adds personal text."""


def choose_layers(
    project: Project, audience: Audience, requested: LayerChoice | None = None
) -> LayerChoice:
    """The layers of an output. A request comes from `--overlays`, or else from the environment."""
    if requested is None:
        requested = layers_from_environment()
    if requested is not None:
        return requested - {Layer.PERSONAL} if audience is Audience.PUBLIC else requested
    # An sdist is somebody's release, and whoever builds from it may only be installing it.
    is_yours = audience is Audience.YOU and not project.from_sdist
    return project.settings.overlays - (set() if is_yours else {Layer.PERSONAL})


def is_shared_from_home(path: Path, home: Home) -> bool:
    """Whether git would pass on this file of a skill in the home folder.

    A home folder may be a repository that tracks only a few files, so a new file counts only where
    git tracks its neighbours. A repository that also tracks the personal store is the user's own.
    """
    path = real_path(path.parent) / path.name
    if (root := git_root(path.parent)) is None or not shared_paths([path]):
        return False
    if git_root(real_path(home.store)) == root and tracks_files_in(home.store):
        return False
    return tracks_files_in(path.parent if path.parent == root else path.parents[1])


def shared_error(path: Path) -> Diagnostic:
    """For an output that was asked to hold personal text, and that git would pass on."""
    message = "git tracks this file or would add it, so it cannot hold personal text"
    hint = "Untrack it and let git ignore it, or build with the layer 'workspace' alone."
    return error("publish.personal", message, path, hint=hint)


def plan_ignoring(archives: Iterable[Path]) -> Plan:
    """The plan that keeps private archives of one folder out of git. Raises if git tracks one."""
    if not (paths := [path for path in archives if not is_ignored(path, path.parent)]):
        return Plan()
    if tracked := list(filter(is_tracked, paths)):
        raise SkillOverlayError(*map(shared_error, tracked))
    file = paths[0].with_name(".gitignore")
    old = content_of(file) or b"# These archives hold personal text.\n/.gitignore"
    rules = b"".join(ignore_rule(path.name) for path in paths)
    return Plan.of([Change.to(file, old.removesuffix(b"\n") + b"\n" + rules)])


def ignore_rule(name: str) -> bytes:
    """The line of a `.gitignore` that ignores just this path."""
    return b"/" + os.fsencode(re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)) + b"\n"
