"""An installed skill: where it lies, and who put it there."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.overlay.layers import Layer


class Origin(StrEnum):
    OWN = "own"
    MARKETPLACE = "marketplace"
    CONNECTOR = "connector"
    PLUGIN = "plugin"


@dataclass(frozen=True)
class InstalledSkill:
    name: str
    """Its folder's name, or `PLUGIN:NAME`."""
    file: Path
    """Its `SKILL.md`, at the one place where we write."""
    places: tuple[str, ...]
    """Each way to it from its workspace or the home folder. No upgrade changes these."""
    hosts: tuple[str, ...]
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
    """Where its plugin really lies, if that is somebody's folder and not the agent's cache."""

    @property
    def name_to_type(self) -> str:
        return self.qualified_name if self.is_ambiguous else self.name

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
    # Two marketplaces may each have a plugin of one name.
    folder = parts[3] if parts[1:3] == ["plugins", "cache"] and len(parts) > 3 else parts[0]
    return f"{scope}/{folder}/{name}"
