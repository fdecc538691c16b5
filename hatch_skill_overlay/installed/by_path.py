"""Skills that lie in no known folder, and that the user has named by their path."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import NAMED_BY_PATH
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.disk.paths import absolute_path, lies_in
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import is_skill_file
from hatch_skill_overlay.installed.folders import SkillsFolder, skill_file_in
from hatch_skill_overlay.records.store import places_named_by_path, store_for


def path_in(word: str) -> Path | None:
    """The folder that a word on the command line names, if it is a path and no plain name."""
    if word != "." and Path(word).name == word:
        return None
    path = absolute_path(word)
    return path.parent if is_skill_file(path.name) else path


def folders_by_path(places: Places, words: Iterable[str]) -> Iterator[SkillsFolder]:
    """A folder for each skill that these words name, or that a store remembers by its path."""
    workspaces = {real_path(each): each for each in reversed(places.workspaces)}
    home = real_path(places.home.path)
    for path in (*_remembered(places), *filter(None, map(path_in, words))):
        parent = real_path(path.parent)
        if skill_file_in(path):
            top = next((each for each in workspaces if lies_in(parent, each)), None)
            inner = parent.relative_to(top or home) if top or lies_in(parent, home) else parent
            place = f"{NAMED_BY_PATH}/{inner.as_posix()}"
            workspace = workspaces[top] if top else None
            yield SkillsFolder(parent, place, (), workspace=workspace, only=path.name)


def _remembered(places: Places) -> Iterator[Path]:
    for workspace in (None, *places.workspaces):
        try:
            names = places_named_by_path(store_for(places.home, workspace, ""))
        except SkillOverlayError:  # The search for skills that are gone reports it.
            continue
        for path in (absolute_path(name, workspace or places.home.path) for name in names):
            # A store that came with a clone must not make us write outside that.
            if not workspace or lies_in(real_path(path.parent), real_path(workspace)):
                yield path
