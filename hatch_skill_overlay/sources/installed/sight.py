"""The workspaces that a person's commands see, and the part of them that a hook may act on."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.overlay_lookup import workspace_folders
from hatch_skill_overlay.context.places import Places, places_around
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.context.settings import Table
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.records.trust import trusted_workspaces


def places_seen_from(here: Path, *tables: Table) -> Places:
    """The places around `here`. With no repository, a workspace that you trust marks the top."""
    places = places_around(here, *tables)
    if git_root(here) or not places.workspaces:
        return places
    trusted = trusted_workspaces(places.home)
    above = [each for each in here.parents if real_path(each) in trusted][:1]
    return replace(places, workspaces=tuple(dict.fromkeys([*places.workspaces, *above])))


def trusted_part(places: Places, trusted: Collection[Path]) -> Places:
    """The places without untrusted workspaces, whose settings could redirect a personal skill."""
    workspaces = tuple(each for each in places.workspaces if real_path(each) in trusted)
    project = places.project
    if not workspaces:
        project = Project(project.root, home=project.home)
    elif {*workspace_folders(project.root, project.home)}.isdisjoint(workspaces):
        # Anybody's settings can name a workspace that is trusted. There only its own count.
        project = places_around(workspaces[0]).project
    return replace(places, project=project, workspaces=workspaces)
