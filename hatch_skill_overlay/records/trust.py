"""The workspaces in which this user has applied changes. Only there may a hook do so unasked."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from hatch_skill_overlay.context.agents import Home
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.disk.paths import locked, real_path, write_atomically
from hatch_skill_overlay.document.text import bytes_in
from hatch_skill_overlay.records.versions import parse_stored
from hatch_skill_overlay.targets.agent.plan import SkillPlan

VERSION = 1


def trust_file(home: Home) -> Path:
    """In the user's own store, since anything in a workspace may have come with a clone."""
    return home.store / ".trust" / "workspaces.json"


def trusted_workspaces(home: Home) -> frozenset[Path]:
    """With links followed. A damaged list trusts nothing."""
    path = trust_file(home)
    listed = parse_stored(bytes_in(path), path, VERSION, lambda d: [*map(Path, d["workspaces"])])
    return frozenset(listed or ())


def trust_workspaces(plans: Iterable[SkillPlan], places: Places) -> None:
    """Remember each workspace that has a part in these plans."""
    home = places.home
    wanted = {real_path(each) for plan in plans for each in workspaces_in(plan, places)}
    if wanted and not wanted <= trusted_workspaces(home):
        with locked(trust_file(home).parent):
            names = sorted(map(str, wanted | trusted_workspaces(home)))
            text = json.dumps({"version": VERSION, "workspaces": names}, indent=1)
            write_atomically(trust_file(home), f"{text}\n".encode())


def workspaces_in(plan: SkillPlan, places: Places) -> Iterator[Path]:
    """The one that holds the skill, or the one whose overlay a personal skill points to."""
    if plan.skill.workspace:
        yield plan.skill.workspace
    elif overlay := plan.overlays.attached:
        yield from [each for each in overlay.path.parents if each in places.workspaces][:1]
