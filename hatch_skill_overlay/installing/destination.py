"""The agents' skills folders that skills are installed into, by scope and host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hatch_skill_overlay.context.agents import AGENTS, BY_HOST, Agent
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, has_errors, warning
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.installed.discover import SkillsFolder
from hatch_skill_overlay.installed.names import InstalledIndex
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.release import Offer, Release, prepare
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


def with_sharing_warnings(
    offer: Offer, destination: Destination, host: str, ideal: Sequence[Release]
) -> Offer:
    """Return the offer with a warning for each skill that a second host of the folder gets wrong.

    `ideal` are the releases that `host` would get in a folder of its own.
    """
    start = f"{host} shares its folder with {destination.host}"
    hint = f"Install for {host} in the other scope, where it may have a folder of its own."
    by_name = {(release.plugin, release.name): release for release in ideal}
    releases = []
    for release in offer.releases:
        own = by_name.pop((release.plugin, release.name), None)
        faults = _faults_for_host(release, own, destination, host)
        found = (warning("host.shared", f"{start}, {e}", release.path, hint=hint) for e in faults)
        releases.append(release.with_diagnostics(found))
    message = f"{start}, which does not get this skill"
    lacking = [warning("host.shared", message, each.path, hint=hint) for each in by_name.values()]
    return Offer(releases, (*offer.remarks, *lacking))


def _faults_for_host(
    release: Release, ideal: Release | None, destination: Destination, host: str
) -> Iterator[str]:
    """Yield a phrase for each problem that `host` has with a release in a shared folder."""
    if has_errors(release.diagnostics):
        return
    shared = destination.prepare(release)
    loaded = prepare(replace(shared, diagnostics=()), host)
    yield from (f"and drops this skill: {d.message}" for d in loaded.diagnostics if d.is_error)
    if ideal is None:
        yield f"and so gets this skill, which is not meant for {host}"
    elif ideal.files != release.files and destination.prepare(ideal).files != shared.files:
        yield f"and so gets this skill as it is rendered for {destination.host}"


def _require_workspace(agent: Agent, workspace: Path | None) -> Path:
    """Return the workspace, or raise if there is none or the agent reads no skills from one."""
    if not agent.project_folders:
        message = f"{agent.host} reads no skills from a workspace"
    elif workspace is None:
        message = "the home folder cannot be a workspace"
    else:
        return workspace
    raise SkillOverlayError(error("install.scope", message, hint="Use --scope personal."))
