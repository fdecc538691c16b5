"""Where each agent keeps its skills."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.cache import home_folder
from hatch_skill_overlay.files import absolute_path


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
