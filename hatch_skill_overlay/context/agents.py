"""Where each agent keeps its skills, and which skills it does not load."""

from __future__ import annotations

import os
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path

from hatch_skill_overlay.disk.cache import home_folder
from hatch_skill_overlay.disk.paths import absolute_path


class Flaw(Flag):
    """Something about a skill that makes one agent drop it, while another loads it."""

    NO_FRONTMATTER = auto()
    NO_NAME = auto()
    NO_DESCRIPTION = auto()
    LONG_NAME = auto()
    ODD_NAME = auto()
    """It has capitals, spaces or punctuation."""
    NAME_NOT_TEXT = auto()
    NAME_TWICE = auto()
    """Another skill has the same `name`, in a folder of another name."""
    LONG_DESCRIPTION = auto()
    UNQUOTED_COLON = auto()
    UNQUOTED_SIGN = auto()
    """A value starts with a sign that YAML reserves, as in `[from] [to]`."""
    TAB_INDENT = auto()
    REPEATED_KEY = auto()
    # The specification allows the rest, or agents in general do.
    NAME_BEYOND_ASCII = auto()
    HINT_NOT_TEXT = auto()
    METADATA_NOT_TABLE = auto()
    BYTE_ORDER_MARK = auto()
    LINKED_FILE = auto()


_HARMLESS = (
    Flaw.NAME_BEYOND_ASCII
    | Flaw.HINT_NOT_TEXT
    | Flaw.METADATA_NOT_TABLE
    | Flaw.BYTE_ORDER_MARK
    | Flaw.LINKED_FILE
)
BREACHES = ~_HARMLESS
"""Of the specification. An agent of which nothing more is known is taken to drop these."""

_DROPS = {
    "claude": Flaw(0),
    "codex": (
        Flaw.NO_FRONTMATTER
        | Flaw.NO_DESCRIPTION
        | Flaw.LONG_NAME
        | Flaw.TAB_INDENT
        | Flaw.REPEATED_KEY
        | Flaw.METADATA_NOT_TABLE
        | Flaw.BYTE_ORDER_MARK
        | Flaw.LINKED_FILE
    ),
    "copilot": (
        BREACHES & ~(Flaw.NO_NAME | Flaw.NO_DESCRIPTION | Flaw.ODD_NAME)
        | Flaw.NAME_BEYOND_ASCII
        | Flaw.HINT_NOT_TEXT
    ),
    "gemini": (
        BREACHES & ~(Flaw.LONG_NAME | Flaw.ODD_NAME | Flaw.LONG_DESCRIPTION) | Flaw.BYTE_ORDER_MARK
    ),
    "opencode": (
        Flaw.NO_FRONTMATTER
        | Flaw.NO_NAME
        | Flaw.NAME_NOT_TEXT
        | Flaw.NAME_TWICE
        | Flaw.UNQUOTED_SIGN
        | Flaw.REPEATED_KEY
    ),
}


def drops(host: str | None, flaw: Flaw) -> bool:
    """Whether this agent leaves out a skill that has the flaw."""
    return bool(flaw & _DROPS.get(host or "", BREACHES))


@dataclass(frozen=True)
class Agent:
    """An agent's skills folders, relative to a workspace and to the home folder."""

    host: str
    project_folders: tuple[str, ...]
    personal_folders: tuple[str, ...]


AGENTS = (
    Agent("claude", (".claude/skills",), (".claude/skills",)),
    Agent("codex", (".agents/skills",), (".agents/skills", ".codex/skills")),
    Agent("cursor", (".agents/skills", ".cursor/skills"), (".cursor/skills",)),
    Agent("gemini", (".agents/skills", ".gemini/skills"), (".gemini/skills",)),
    Agent("copilot", (".agents/skills",), (".copilot/skills",)),
    Agent("opencode", (".agents/skills", ".opencode/skills"), (".config/opencode/skills",)),
    Agent("workbuddy", (), (".workbuddy/skills",)),
    Agent("codebuddy", (), (".codebuddy/skills",)),
)

PROJECT_FOLDERS = tuple(dict.fromkeys(name for agent in AGENTS for name in agent.project_folders))


@dataclass(frozen=True)
class Home:
    """A person's home folder, and the folders that they may have moved out of it."""

    path: Path
    claude: Path
    store: Path
    workbuddy: Path

    @classmethod
    def at(cls, path: Path) -> Home:
        return cls(path, path / ".claude", path / ".skill-overlay", path / ".workbuddy")

    @classmethod
    def current(cls) -> Home:
        usual = cls.at(Path(home_folder()))
        return cls(
            usual.path,
            absolute_path(os.environ.get("CLAUDE_CONFIG_DIR") or usual.claude),
            absolute_path(os.environ.get("SKILL_OVERLAY_HOME") or usual.store),
            absolute_path(os.environ.get("SKILL_OVERLAY_WORKBUDDY") or usual.workbuddy),
        )

    def folders_of(self, agent: Agent) -> tuple[Path, ...]:
        if moved := {"claude": self.claude, "workbuddy": self.workbuddy}.get(agent.host):
            return (moved / "skills",)
        return tuple(self.path / name for name in agent.personal_folders)

    @property
    def skills_folders(self) -> tuple[Path, ...]:
        return tuple(folder for agent in AGENTS for folder in self.folders_of(agent))

    @property
    def safe_overlays(self) -> Path:
        """The folder for personal overlays that no installer deletes."""
        return self.store / "overlays"
