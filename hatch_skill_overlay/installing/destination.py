"""The agents' skills folders that skills are installed into, by scope and host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.agents import AGENTS, BY_HOST, Agent
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    has_errors,
    warning,
)
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.installed.discover import SkillsFolder
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Release, prepare
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.store import store_for
from hatch_skill_overlay.overlay.layers import Layer


@dataclass(frozen=True)
class Destination:
    """One skills folder, and the hosts that are to read it."""

    path: Path
    """The folder's real path. An agent's whole folder may be a link, as with dotfiles."""
    hosts: tuple[str, ...]
    workspace: Path | None

    @property
    def host(self) -> str:
        """The host that skills are rendered for."""
        return self.hosts[0]

    def prepare(self, release: Release) -> Release:
        """Return the release as it goes to disk, fit for every agent that reads this folder."""
        folder = BY_HOST[self.host].install_folder(self.workspace)
        sharing = [agent.host for agent in AGENTS if agent.install_folder(self.workspace) == folder]
        return prepare(release, self.host, [*self.hosts, *sharing])

    def sharing_warnings(
        self, release: Release, host: str, ideal: Sequence[Release]
    ) -> list[Diagnostic]:
        """Warn if another host of this folder drops the release, or should get other files.

        `ideal` are the releases that `host` would get in a folder of its own.
        """
        if has_errors(release.diagnostics):
            return []
        shared = self.prepare(release)
        loaded = prepare(replace(shared, diagnostics=()), host)
        faults = [
            f"but will not load this skill, because {d.message}"
            for d in loaded.diagnostics
            if d.is_error
        ]
        own = (each for each in ideal if each.name == release.name)
        if not any(e.files == release.files or self.prepare(e).files == shared.files for e in own):
            faults.append(f"so it gets the copy that was built for {self.host}")
        start = f"{host} reads the same skills folder as {self.host}"
        hint = f"For a separate copy, install it for {host} with the other --scope."
        return [warning("host.shared", f"{start}, {e}", release.path, hint=hint) for e in faults]

    def skill_called(self, name: str, index: InstalledIndex) -> InstalledSkill:
        """Return the skill of this name, which need not be installed yet."""
        folder, real = self.path / name, real_path(self.path / name)
        # A link to the same skill in another agent's folder is that skill.
        other = index.owners.get(real.parent)
        if other and not other.origin and (other.workspace, real.name) == (self.workspace, name):
            folder = real
        owner = index.owners.get(folder.parent) or SkillsFolder(
            folder.parent, f"{self.host}/{BY_HOST[self.host].personal_install_folder}", (self.host,)
        )
        store = store_for(index.places.home, owner.workspace, owner.place)
        file, place = folder / SKILL_FILE, f"{owner.place}/{name}"
        return InstalledSkill(
            name, file, (place,), owner.hosts, owner.workspace, store, overlay_names=(name,)
        )


def destinations(
    places: Places, scope: Layer, hosts: Sequence[str], workspace: Path | None = None
) -> list[Destination]:
    """Return the skills folders of these hosts. Without `workspace`, each host picks its own."""
    found: dict[Path, Destination] = {}
    for host in dict.fromkeys(hosts):
        agent = BY_HOST[host]
        if scope is Layer.WORKSPACE:
            root = _require_workspace(agent, workspace or places.workspace_for(host))
            path = real_path(root / str(agent.project_install_folder))
        else:
            root, path = None, real_path(places.home.path_for(host, agent.personal_install_folder))
        known = found.get(path, Destination(path, (), root))
        found[path] = replace(known, hosts=(*known.hosts, host))
    return list(found.values())


def _require_workspace(agent: Agent, workspace: Path | None) -> Path:
    """Return the workspace, or raise if there is none or the agent reads no skills from one."""
    if not agent.project_folders:
        message = f"{agent.host} loads skills only from your home folder, not from a workspace"
    elif workspace is None:
        message = "the home folder cannot be a workspace"
    else:
        return workspace
    raise SkillOverlayError(error("install.scope", message, hint="Use --scope personal."))
