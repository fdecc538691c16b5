"""Where each agent keeps its skills, and which skills it does not load."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.disk.cache import home_folder
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.flaws import BREACHES, Flaw, Host


@dataclass(frozen=True)
class Agent:
    """An agent's skills folders, from a workspace and from the home folder, and what it drops."""

    host: str
    project_folders: tuple[str, ...]
    personal_folders: tuple[str, ...]
    drops: Flaw = BREACHES


AGENTS = (
    Agent("claude", (".claude/skills",), (".claude/skills",), Flaw(0)),
    Agent(
        "codex",
        (".agents/skills",),
        (".agents/skills", ".codex/skills"),
        Flaw.NO_FRONTMATTER
        | Flaw.NO_DESCRIPTION
        | Flaw.LONG_NAME
        | Flaw.TAB_INDENT
        | Flaw.REPEATED_KEY
        | Flaw.METADATA_NOT_TABLE
        | Flaw.BYTE_ORDER_MARK
        | Flaw.LINKED_FILE,
    ),
    Agent("cursor", (".agents/skills", ".cursor/skills"), (".cursor/skills",)),
    Agent(
        "gemini",
        (".agents/skills", ".gemini/skills"),
        (".gemini/skills",),
        BREACHES & ~(Flaw.LONG_NAME | Flaw.ODD_NAME | Flaw.LONG_DESCRIPTION) | Flaw.BYTE_ORDER_MARK,
    ),
    Agent(
        "copilot",
        (".agents/skills",),
        (".copilot/skills",),
        BREACHES & ~(Flaw.NO_NAME | Flaw.NO_DESCRIPTION | Flaw.ODD_NAME)
        | Flaw.NAME_BEYOND_ASCII
        | Flaw.HINT_NOT_TEXT,
    ),
    Agent(
        "opencode",
        (".agents/skills", ".opencode/skills"),
        (".config/opencode/skills",),
        Flaw.NO_FRONTMATTER
        | Flaw.NO_NAME
        | Flaw.NAME_NOT_TEXT
        | Flaw.NAME_TWICE
        | Flaw.UNQUOTED_SIGN
        | Flaw.REPEATED_KEY,
    ),
    Agent("workbuddy", (), (".workbuddy/skills",)),
    Agent("codebuddy", (), (".codebuddy/skills",)),
)

PROJECT_FOLDERS = tuple(dict.fromkeys(name for agent in AGENTS for name in agent.project_folders))


def host_named(name: str) -> Host:
    return Host(name, next((agent.drops for agent in AGENTS if agent.host == name), BREACHES))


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
