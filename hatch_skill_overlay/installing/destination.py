"""The skills folders that a scope and some hosts stand for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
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
    path: Path
    """With links followed: an agent's whole folder may be one, as with dotfiles."""
    hosts: tuple[str, ...]
    """Those that were named of the hosts that share this folder."""
    workspace: Path | None

    @property
    def host(self) -> str:
        """The one that skills are rendered for."""
        return self.hosts[0]

    def prepare(self, releases: Sequence[Release]) -> Iterator[Release]:
        """The releases as they go to disk, with what any agent needs whose folder this is."""

        def folder_of(agent: Agent) -> str | None:
            return agent.new_in_project if self.workspace else agent.new_in_home

        sharing = [a.host for a in AGENTS if folder_of(a) == folder_of(BY_HOST[self.host])]
        return prepare(releases, self.host, [*self.hosts, *sharing])


def destinations(
    places: Places, scope: Layer, hosts: Sequence[str], workspace: Path | None = None
) -> list[Destination]:
    """The folders of these hosts. Without `workspace`, each host has its usual one."""
    found: dict[Path, Destination] = {}
    for host in dict.fromkeys(hosts):
        agent = BY_HOST[host]
        own, path = None, places.home.path_for(host, agent.new_in_home)
        if scope is Layer.WORKSPACE:
            own = _workspace_for(agent, places, workspace)
            path = own / str(agent.new_in_project)
        known = found.get(path := real_path(path), Destination(path, (), own))
        found[path] = replace(known, hosts=(*known.hosts, host))
    return list(found.values())


def skill_at(destination: Destination, name: str, index: InstalledIndex) -> InstalledSkill:
    """A skill that need not be there yet. A link to another agent's folder leads to one skill."""
    owners = index.owners
    folder, real = destination.path / name, real_path(destination.path / name)
    other = owners.get(real.parent)
    if other and not other.origin and (other.workspace, real.name) == (destination.workspace, name):
        folder = real
    usual = BY_HOST[destination.host].new_in_home
    owner = owners.get(folder.parent) or SkillsFolder(
        folder.parent, f"{destination.host}/{usual}", (destination.host,)
    )
    store = store_for(index.places.home, owner.workspace, owner.place)
    place = f"{owner.place}/{name}"
    file, hosts = folder / SKILL_FILE, owner.hosts
    return InstalledSkill(
        name, file, (place,), hosts, owner.workspace, store, overlay_names=(name,)
    )


def _workspace_for(agent: Agent, places: Places, given: Path | None) -> Path:
    if not agent.project_folders:
        message = f"{agent.host} reads no skills from a workspace"
    elif (workspace := given or places.workspace_for(agent.host)) is None:
        message = "the home folder is never a workspace"
    else:
        return workspace
    raise SkillOverlayError(error("install.scope", message, hint="Use --scope personal."))


# PART: Say where a host is ill served by the skills of a folder that it shares with another.


def with_sharer_judged(
    offer: Offer, destination: Destination, host: str, read_for_host: Callable[[], Offer]
) -> Offer:
    """The offer, with a warning for each skill that `host` would drop, or get otherwise."""
    own = {release.path: release for release in offer.releases}
    if any(release.is_checked for release in offer.releases):
        own = {}
        with suppress(SkillOverlayError):
            own = {release.path: release for release in read_for_host().releases}
    hint = f"Install for {host} in the other scope, where it may have a folder of its own."

    def judged(release: Release) -> Release:
        reasons = _reasons(release, own.get(release.path), destination, host)
        found = [warning("host.shared", each, release.path, hint=hint) for each in reasons]
        return replace(release, diagnostics=(*release.diagnostics, *found))

    message = f"{host} shares its folder with {destination.host}, which does not get this skill"
    paths = {release.path for release in offer.releases}
    lacking = [
        warning(
            "host.shared",
            message,
            path,
            hint=hint,
        )
        for path in own
        if path not in paths
    ]
    return Offer(list(map(judged, offer.releases)), (*offer.remarks, *lacking))


def _reasons(
    release: Release, own: Release | None, destination: Destination, host: str
) -> Iterator[str]:
    if has_errors(release.diagnostics):
        return
    start = f"{host} shares its folder with {destination.host}"
    [shared] = destination.prepare([release])
    [as_loaded] = prepare([replace(shared, diagnostics=(), is_prepared=False)], host)
    yield from (
        f"{start}, and drops this skill: {d.message}" for d in as_loaded.diagnostics if d.is_error
    )
    if own is None:
        yield f"{start}, and so gets this skill although it is not for it"
    elif own is not release and next(destination.prepare([own])).files != shared.files:
        yield f"{start}, and so gets this skill as it is rendered for that"
