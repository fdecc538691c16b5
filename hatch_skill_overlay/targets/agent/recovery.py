"""Take turns at a person's installed skills, and tidy up after a run that was killed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.context.trust import plan_trust
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, os_error
from hatch_skill_overlay.disk.commit import commit, remove_strays
from hatch_skill_overlay.disk.lock import locked
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.disk.reader import link_target
from hatch_skill_overlay.disk.swap import finish_swap, interrupted_swaps
from hatch_skill_overlay.records.installer_links import FOLDER, remembered_links
from hatch_skill_overlay.sources.installed.discover import find_installed
from hatch_skill_overlay.sources.installed.folders import skills_folders
from hatch_skill_overlay.targets.agent.former_skills import stores_of


@contextmanager
def writing(places: Places) -> Iterator[None]:
    """Keep this person's other runs from writing. Plan inside it whatever is to be committed.

    There is one lock, in the personal store, so that none lies in a checkout.
    """
    with locked(places.home.store):
        try:
            yield
        except OSError as problem:
            raise SkillOverlayError(os_error(problem, "write")) from None


def trust(workspaces: Iterable[Path | None], places: Places) -> tuple[Diagnostic, ...]:
    """Trust the workspaces that a command concerns, and return a note for each that is new."""
    folders = list(filter(None, workspaces))
    if not plan_trust(folders, places.home).stages:
        return ()
    with writing(places):
        commit(plan := plan_trust(folders, places.home))
    return plan.diagnostics


def recover(places: Places, seen: Places | None = None) -> list[InstalledSkill]:
    """Finish what a killed run left. Call it first: until then a skill may not even be found.

    Returns the skills of `seen`, which may have more workspaces than we may write in.
    """
    _finish_swaps([folder.path for folder in skills_folders(places)], places)
    installed = find_installed(seen or places)
    parents = [
        (skill.folder / name).parent
        for skill in installed
        if skill.workspace in (None, *places.workspaces)
        for name in remembered_links(places.home, skill.folder).keys() - {FOLDER}
    ]
    if _finish_swaps(parents, places):
        installed = find_installed(seen or places)
    for store, is_shared in stores_of(places).items():
        for folder, _, files in () if is_shared and link_target(store) else os.walk(store):
            if any(name.endswith(TEMPORARY_SUFFIX) for name in files):
                remove_strays(Path(folder))
    return installed


def _finish_swaps(parents: Sequence[Path], places: Places) -> bool:
    """Returns whether there were any."""
    if were_interrupted := bool(interrupted_swaps(parents)):
        with writing(places):
            for path in interrupted_swaps(parents):
                finish_swap(path)
    return were_interrupted
