"""The skills folders that a scope and some hosts stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST, Agent
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.records.store import store_for
from hatch_skill_overlay.sources.installed.folders import SkillsFolder, skills_folders


@dataclass(frozen=True)
class Destination:
    path: Path
    """With links followed: an agent's whole folder may be one, as with dotfiles."""
    host: str
    """The first that was named of the hosts that share this folder."""
    workspace: Path | None


def destinations(places: Places, scope: Layer, hosts: Sequence[str]) -> list[Destination]:
    found: dict[Path, Destination] = {}
    for host in hosts:
        agent = BY_HOST[host]
        workspace, path = None, places.home.path_for(host, agent.new_in_home)
        if scope is Layer.WORKSPACE:
            workspace = _workspace_for(agent, places)
            path = workspace / str(agent.new_in_project)
        found.setdefault(real_path(path), Destination(real_path(path), host, workspace))
    return list(found.values())


def skill_at(destination: Destination, name: str, places: Places) -> InstalledSkill:
    """A skill that need not be there yet. A link to another agent's folder leads to one skill."""
    owners = {folder.path: folder for folder in reversed(list(skills_folders(places)))}
    folder, real = destination.path / name, real_path(destination.path / name)
    other = owners.get(real.parent)
    if other and not other.origin and (other.workspace, real.name) == (destination.workspace, name):
        folder = real
    usual = BY_HOST[destination.host].new_in_home
    owner = owners.get(folder.parent) or SkillsFolder(
        folder.parent, f"{destination.host}/{usual}", (destination.host,)
    )
    store = store_for(places.home, owner.workspace, owner.place)
    place = f"{owner.place}/{name}"
    return InstalledSkill(name, folder / SKILL_FILE, (place,), owner.hosts, owner.workspace, store)


def _workspace_for(agent: Agent, places: Places) -> Path:
    if not agent.project_folders:
        message = f"{agent.host} reads no skills from a workspace"
    elif (workspace := places.workspace_for(agent.host)) is None:
        message = "the home folder is never a workspace"
    else:
        return workspace
    raise SkillOverlayError(error("install.scope", message, hint="Use --scope personal."))
