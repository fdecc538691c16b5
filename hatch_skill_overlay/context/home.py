"""The user's home folder, and the folders that environment variables move out of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.agents import AGENTS, BY_HOST, CLAUDE, Agent
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import home_folder
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path

SEEN_FOLDER = ".seen"
"""The folder in the personal store that holds each installed skill's files as last seen."""
WRITTEN_FILE = "_written.txt"
"""The file in a skill's record that lists the digests of the texts that we wrote."""

VARIABLES = frozenset(
    {"SKILL_OVERLAY_HOME", "XDG_STATE_HOME", *(name for agent in AGENTS for name in agent.moves)}
)


@dataclass(frozen=True)
class Home:
    path: Path
    moved: Mapping[str, Path] = field(default_factory=dict, hash=False)
    """The value of each of the `VARIABLES` that is set."""

    @classmethod
    def current(cls) -> Home:
        names = filter(os.environ.get, sorted(VARIABLES))
        return cls(Path(home_folder()), {name: absolute_path(os.environ[name]) for name in names})

    @cached_property
    def store(self) -> Path:
        return self.moved.get("SKILL_OVERLAY_HOME") or self.path / ".skill-overlay"

    @property
    def workbuddy_store(self) -> Path:
        """The store for WorkBuddy's skills, which lies where WorkBuddy's users expect it."""
        return self.workbuddy / "skills-overlays"

    @property
    def safe_overlays(self) -> Path:
        """The folder for personal overlays that no installer deletes."""
        return self.store / "overlays"

    @property
    def claude(self) -> Path:
        return self.own_folder(CLAUDE)

    @property
    def workbuddy(self) -> Path:
        return self.own_folder("workbuddy")

    def own_folder(self, host: str) -> Path:
        return self.path_for(host, BY_HOST[host].own_folder)

    def has(self, host: str) -> bool:
        """Return whether the user has this agent."""
        return reader.is_dir(self.own_folder(host))

    def path_for(self, host: str, name: str) -> Path:
        """Return where the agent keeps a file, given its usual path in the home folder."""
        return self._moved_path(BY_HOST[host], name) or self.path / name

    @cached_property
    def folders(self) -> dict[tuple[str, str], Path]:
        """The personal skills folders of all agents, by the host and the folder's usual path."""
        found = {}
        for agent in AGENTS:
            is_narrowed = agent.reads_only_moved and not self.moved.keys().isdisjoint(agent.moves)
            for name in agent.personal_folders:
                if moved := self._moved_path(agent, name):
                    found[agent.host, name] = moved
                elif not is_narrowed and not name.startswith("$"):
                    found[agent.host, name] = self.path / name
        return found

    @cached_property
    def skills_folders(self) -> dict[Path, str]:
        """Each of the `folders` once, with its usual path.

        If Claude Code's folder is moved, the usual one is left out: it may be another profile's.
        """
        names: dict[Path, str] = {}
        for (host, name), path in self.folders.items():
            if host == CLAUDE or name not in BY_HOST[CLAUDE].personal_folders:
                names.setdefault(path, name)
        return names

    def _moved_path(self, agent: Agent, name: str) -> Path | None:
        for variable, folder in reversed(list(agent.moves.items())):
            if variable in self.moved and Path(name).is_relative_to(folder):
                return self.moved[variable] / Path(name).relative_to(folder)
        return None


def workspace_folders(root: Path, home: Home) -> tuple[Path, ...]:
    """Return the root and its parents up to the git root, but never the home folder."""
    top = git_root(root) or root
    folders: list[Path] = []
    for folder in (root, *root.parents):
        if real_path(folder) == real_path(home.path):
            break
        folders.append(folder)
        if folder == top:
            break
    return tuple(folders)
