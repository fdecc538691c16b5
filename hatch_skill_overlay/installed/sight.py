"""The workspaces that a person's commands see, and the part of them that a hook may act on."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.overlay_lookup import workspace_folders
from hatch_skill_overlay.context.places import Places, places_around
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.context.settings import Table
from hatch_skill_overlay.context.trust import is_trusted
from hatch_skill_overlay.disk.git import git_root


def places_seen_from(here: Path, *tables: Table) -> Places:
    """The places around `here`. With no repository, a workspace that you trust marks the top."""
    places = places_around(here, *tables)
    if git_root(here) or not places.workspaces:
        return places
    above = [each for each in here.parents if is_trusted(each, places.home)][:1]
    return replace(places, workspaces=tuple(dict.fromkeys([*places.workspaces, *above])))


def trusted_part(places: Places, is_home_only: bool = False) -> Places:
    """The places without untrusted workspaces, whose settings could redirect a personal skill."""
    workspaces = () if is_home_only else tuple(filter(places.trusts, places.workspaces))
    project = places.project
    if not workspaces:
        project = Project(project.root, home=project.home)
    elif {*workspace_folders(project.root, project.home)}.isdisjoint(workspaces):
        # Anybody's settings can name a workspace that is trusted. There only its own count.
        project = places_around(workspaces[0]).project
    return replace(places, project=project, workspaces=workspaces)
