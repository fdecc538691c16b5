"""An installed skill: where it lies, and who put it there."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.overlay.layers import Layer


class Origin(StrEnum):
    OWN = "own"
    MARKETPLACE = "marketplace"
    CONNECTOR = "connector"
    PLUGIN = "plugin"


NAMED_BY_PATH = "path"
"""How the place starts of a skill that lies in no known folder, and was named by its path."""


class Way(NamedTuple):
    """How one agent comes upon a skill."""

    host: str
    file: Path
    """The `SKILL.md`, by the path that the agent takes."""
    name: str
    """Its folder's name on that path, after any `PLUGIN:`."""
    skills_folder: str
    """As the agent's row has it."""
    workspace: Path | None = None
    is_too_deep: bool = False
    """Whether it lies further below that folder than the agent looks."""
    plugin: str | None = None
    """As `NAME@MARKETPLACE`."""
    other_project: str = ""
    """The project that its plugin is installed for, if that is not this one."""


@dataclass(frozen=True)
class InstalledSkill:
    name: str
    """Its folder's name, or `PLUGIN:NAME`."""
    file: Path
    """Its `SKILL.md`, at the one place where we write."""
    places: tuple[str, ...]
    """Each way to it from its workspace or the home folder. No upgrade changes these."""
    hosts: tuple[str, ...]
    """The user's agents that look where it lies; if they have none, the one whose folder it is."""
    workspace: Path | None
    """`None` for a skill in the home folder."""
    store: Path
    origin: Origin = Origin.MARKETPLACE
    version: str | None = None
    """What its installer's records say."""
    own_name: str | None = None
    """The name in its frontmatter."""
    overlay_names: tuple[str, ...] = ()
    is_replaced_whole: bool = False
    """Whether an upgrade is known to write all its files anew."""
    loses_overlay: bool = False
    """Whether an upgrade is known to take an overlay in the folder too."""
    is_ambiguous: bool = False
    """Whether its name alone could mean another skill."""
    checkout: Path | None = None
    """The folder that it really lies in, if that is somebody's checkout, which we never write."""
    ways: tuple[Way, ...] = ()
    """Of all agents, also those that the user lacks."""
    short_name: str | None = None
    """The name without its plugin, or without a prefix such as `gstack-` or `connector-`."""
    source: Path | None = None
    """The folder in a checkout that its installer linked or copied it from."""
    is_nested: bool = False
    """Whether it lies in a group's folder, or below another skill."""
    is_hooked: bool = False
    """Whether Claude Code calls us when it loads this skill."""
    mark: str = ""
    """The state of its installer's record, which each upgrade moves. Empty if there is none."""
    has_receipt: bool = False
    """Whether our own `install` put it there."""
    variables: str = ""
    """The digest of the overlays' variables that `install` rendered it with."""

    @property
    def called(self) -> frozenset[str]:
        """The names that the `skills` of an overlay for all skills may match.

        A nested copy of another skill has none, and takes no such overlay.
        """
        if self.is_nested and self.bare_name not in self.overlay_names and self.is_ambiguous:
            return frozenset()
        in_kit = [f"{self.source.parent.name}-{self.bare_name}"] if self.source else []
        bare = (
            []
            if ":" in self.name and self.bare_name not in self.overlay_names
            else [self.bare_name]
        )
        return frozenset([self.name, *bare, *in_kit])

    @property
    def bare_name(self) -> str:
        return self.short_name or self.folder.name

    @property
    def name_to_type(self) -> str:
        if not self.is_ambiguous:
            return self.name
        return str(self.folder) if self.is_nested else self.qualified_name

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def scope(self) -> Layer:
        """The layer whose overlay goes into the file. The other one comes by pointer."""
        return Layer.WORKSPACE if self.workspace else Layer.PERSONAL

    @property
    def qualified_name(self) -> str:
        """Such as `personal/claude/qa`: the scope, the agent's folder and the name."""
        return qualify(self.scope, self.places[0], self.name)

    def path_of(self, name: str) -> Path:
        """Where a file lies, given its name as the ledger has it."""
        return self.file if name == SKILL_FILE else self.folder / name


def qualify(scope: Layer, place: str, name: str) -> str:
    parts = [part.lstrip(".") for part in place.split("/") if part != ".config"]
    # Two marketplaces may each have a plugin of one name. Codex installs Claude Code's too.
    is_plugin = parts[1:3] == ["plugins", "cache"] and len(parts) > 3
    folder = parts[3] if is_plugin and parts[0] != "codex" else parts[0]
    return f"{scope}/{folder}/{name}"
