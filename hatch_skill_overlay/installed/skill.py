"""An installed skill: where it lies, which installer put it there, and which agents see it."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.overlay.layers import Layer


class Origin(StrEnum):
    """The kind of installer that a skill came from. `MARKETPLACE` stands for any other, or none."""

    OWN = "own"
    MARKETPLACE = "marketplace"
    CONNECTOR = "connector"
    PLUGIN = "plugin"


NAMED_BY_PATH = "path"
"""The first part of the place of a skill that lies outside all known skills folders."""


class Route(NamedTuple):
    """The path by which one agent finds a skill, and the name that the agent gives the skill."""

    host: str
    file: Path
    """The `SKILL.md`, by the path that this agent takes, with no link resolved."""
    name: str
    """The name of the skill's folder on that path. A plugin's skill starts with `PLUGIN:`."""
    skills_folder: str
    """The agent's skills folder, spelt as in the table of agents."""
    workspace: Path | None = None
    is_too_deep: bool = False
    """Whether the skill lies further below the skills folder than the agent looks."""
    plugin: str | None = None
    """The skill's plugin, as `NAME@MARKETPLACE`."""
    other_project: str = ""
    """The project for which the plugin is installed, if that is not the current project."""


@dataclass(frozen=True)
class InstalledSkill:
    """One skill on this machine, however many links and agents lead to it."""

    name: str
    """The name of the skill's folder, or `PLUGIN:NAME`."""
    file: Path
    """The skill's `SKILL.md`, at the one path where we write it."""
    places: tuple[str, ...]
    """Each path to the skill from its workspace or the home folder. Upgrades keep these paths."""
    hosts: tuple[str, ...]
    """The user's agents that read the skill's folder, or else the agent that owns the folder."""
    workspace: Path | None
    """The workspace that holds the skill, or `None` for a skill in the home folder."""
    store: Path
    """The folder that holds the ledgers and snapshots of the skill and its neighbours."""
    origin: Origin = Origin.MARKETPLACE
    version: str | None = None
    """The version according to the installer's record."""
    source_name: str = ""
    """The plugin, repository or checkout that the skill came from, if that is known."""
    own_name: str | None = None
    """The `name` in the skill's frontmatter."""
    overlay_names: tuple[str, ...] = ()
    """The names that the folder of an overlay for this skill may have."""
    is_replaced_whole: bool = False
    """Whether an upgrade is known to write all the skill's files anew."""
    loses_overlay: bool = False
    """Whether an upgrade is known to delete an overlay that lies in the skill's folder."""
    is_ambiguous: bool = False
    """Whether the skill's name alone could also mean another skill."""
    checkout: Path | None = None
    """The git checkout in which the skill really lies, if any. We never write there."""
    ways: tuple[Route, ...] = ()
    """How each known agent finds the skill, including agents that the user does not have."""
    short_name: str | None = None
    """The name without its plugin or a prefix such as `gstack-`. Read it through `bare_name`."""
    source: Path | None = None
    """The folder in a checkout from which the installer linked or copied the skill."""
    is_nested: bool = False
    """Whether the skill lies in a folder that groups skills, or below another skill."""
    is_hooked: bool = False
    """Whether Claude Code calls us when it loads this skill."""
    mark: str = ""
    """The state of the installer's record, which every upgrade changes. Empty if there is none."""
    has_receipt: bool = False
    """Whether `skill-overlay install` installed the skill."""
    variables: str = ""
    """The digest of the overlay variables with which `install` rendered the skill."""

    @property
    def called(self) -> frozenset[str]:
        """The names that the `skills` of an overlay for all skills may match.

        A nested copy of another skill has no such names, and so takes no such overlay.
        """
        has_bare_name = self.bare_name in self.overlay_names
        if self.is_nested and self.is_ambiguous and not has_bare_name:
            return frozenset()
        bare = [self.bare_name] if has_bare_name or ":" not in self.name else []
        in_kit = [f"{self.source.parent.name}-{self.bare_name}"] if self.source else []
        return frozenset([self.name, *bare, *in_kit])

    @property
    def origin_name(self) -> str:
        """The name of the skill's source, or else what little is known of where it came from."""
        return self.source_name or ("unknown" if self.origin is Origin.MARKETPLACE else self.origin)

    @property
    def bare_name(self) -> str:
        """The skill's name without its plugin or an installer's prefix."""
        return self.short_name or self.folder.name

    @property
    def name_to_type(self) -> str:
        """The shortest name that means only this skill on the command line."""
        if not self.is_ambiguous:
            return self.name
        return str(self.folder) if self.is_nested else self.qualified_name

    @property
    def shell_name(self) -> str:
        """`name_to_type`, quoted for a command that a message suggests."""
        return shlex.quote(self.name_to_type)

    @cached_property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def scope(self) -> Layer:
        """The layer whose overlay goes into the file. The other layer comes by hook or pointer."""
        return Layer.WORKSPACE if self.workspace else Layer.PERSONAL

    @property
    def qualified_name(self) -> str:
        """The scope, the agent's folder and the name, as in `personal/claude/qa`."""
        return qualify(self.scope, self.places[0], self.name)

    def path_of(self, name: str) -> Path:
        """Return the path of a file of the skill, given the file's name in the ledger."""
        return self.file if name == SKILL_FILE else self.folder / name


def qualify(scope: Layer, place: str, name: str) -> str:
    """Return a skill's qualified name, such as `personal/claude/qa`."""
    parts = [part.lstrip(".") for part in place.split("/") if part != ".config"]
    # Two marketplaces may each have a plugin of one name. Codex installs Claude Code's too.
    is_plugin = parts[1:3] == ["plugins", "cache"] and len(parts) > 3
    folder = parts[3] if is_plugin and parts[0] != "codex" else parts[0]
    return f"{scope}/{folder}/{name}"
