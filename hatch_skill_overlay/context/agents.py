"""The table of agents, and where each keeps its skills in a user's home folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import home_folder
from hatch_skill_overlay.disk.git import git_root
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.frontmatter import SPECIFICATION_FLAWS, Flaw, Host

CLAUDE = "claude"


class Nesting(IntEnum):
    """How far below a skills folder an agent looks."""

    FLAT = 0
    GROUPS = 1
    """The agent also looks in `GROUP/NAME/`, but not inside a skill."""
    ANYWHERE = 2


class Namesakes(Enum):
    """What an agent does with two skills of one name."""

    PERSONAL_WINS = auto()
    PROJECT_WINS = auto()
    BOTH_LOAD = auto()
    EITHER_WINS = auto()
    """Either skill may win, or the agent's rule is not known."""


class StartHook(NamedTuple):
    """How to make an agent run a program when it starts."""

    file: str
    """The file of the user's hooks, relative to the home folder."""
    event: str = "SessionStart"
    notice_key: str = "systemMessage"
    """The key for our message in the hook's answer. Only `systemMessage` is shown to the user."""
    is_grouped: bool = True
    """Whether an event lists groups of hooks. If it lists single hooks, the file has a version."""
    command_keys: tuple[str, ...] = ("command",)
    options: Mapping[str, object] = MappingProxyType({})
    folder_key: str | None = None
    """The event's key for the project's folders, if the agent runs hooks in another folder."""


class Agent(NamedTuple):
    """One agent. Its lists of skills folders are in its own order of precedence."""

    host: str
    title: str
    own_folder: str
    """The agent's settings folder, below the home folder. A user who has it has the agent."""
    project_folders: tuple[str, ...]
    personal_folders: tuple[str, ...]
    """A folder that starts with `$NAME` is read only if that environment variable is set."""
    moves: Mapping[str, str] = MappingProxyType({})
    """The environment variables that move a folder, each with that folder's usual path."""
    reads_only_moved: bool = False
    """Whether the agent reads no other personal folder once a variable has moved one."""
    nesting: Nesting = Nesting.FLAT
    namesakes: Namesakes = Namesakes.EITHER_WINS
    names_skills_by_folder: bool = False
    """Whether the agent names a skill after its folder, and not after its `name` key."""
    drops: Flaw = SPECIFICATION_FLAWS
    keeps_tokens: int | None = None
    """How many tokens of a skill remain after the agent compacts a conversation."""
    needs_policy: bool = False
    """Whether a manual-only skill has to say so in `agents/openai.yaml`."""
    start_hook: StartHook | None = None
    project_install: str | None = None
    personal_install: str | None = None
    """The folder for a new skill, if that is not the first of the agent's folders."""

    @property
    def project_install_folder(self) -> str | None:
        return self.project_install or next(iter(self.project_folders), None)

    @property
    def personal_install_folder(self) -> str:
        return self.personal_install or self.personal_folders[0]

    def install_folder(self, workspace: Path | None) -> str | None:
        """Return the folder for a new skill in a workspace, or without one in the home folder."""
        return self.project_install_folder if workspace else self.personal_install_folder


def _skills_subfolders(*folders: str) -> tuple[str, ...]:
    return tuple(f"{folder}/skills" for folder in folders)


def _simple_agent(host: str, title: str, project: str, personal: str, own: str = "") -> Agent:
    """Return an agent of which only the folders are known. Spaces separate several folders.

    The agent's settings lie in its first personal folder, unless `own` names another.
    """
    moves = {"XDG_CONFIG_HOME": ".config"} if personal.startswith(".config/") else {}
    in_project, in_home = (_skills_subfolders(*each.split()) for each in (project, personal))
    return Agent(host, title, own or personal.split()[0], in_project, in_home, moves)


AGENTS = (
    Agent(
        CLAUDE,
        "Claude Code",
        ".claude",
        _skills_subfolders(".claude"),
        _skills_subfolders(".claude"),
        {"CLAUDE_CONFIG_DIR": ".claude", "CLAUDE_CODE_PLUGIN_CACHE_DIR": ".claude/plugins"},
        namesakes=Namesakes.PERSONAL_WINS,
        names_skills_by_folder=True,
        drops=Flaw(0),
        keeps_tokens=5000,
        start_hook=StartHook(".claude/settings.json"),
    ),
    Agent(
        "codex",
        "Codex",
        ".codex",
        _skills_subfolders(".agents", ".codex"),
        _skills_subfolders(".agents", ".codex"),
        {"CODEX_HOME": ".codex"},
        nesting=Nesting.ANYWHERE,
        namesakes=Namesakes.BOTH_LOAD,
        drops=Flaw.NO_FRONTMATTER
        | Flaw.NO_DESCRIPTION
        | Flaw.LONG_NAME
        | Flaw.TAB_INDENT
        | Flaw.REPEATED_KEY
        | Flaw.METADATA_NOT_TABLE
        | Flaw.BYTE_ORDER_MARK
        | Flaw.LINKED_FILE,
        needs_policy=True,
        start_hook=StartHook(".codex/hooks.json"),
    ),
    Agent(
        "cursor",
        "Cursor",
        ".cursor",
        _skills_subfolders(".agents", ".cursor", ".claude", ".codex"),
        _skills_subfolders(".cursor", ".agents", ".claude", ".codex"),
        nesting=Nesting.GROUPS,
        start_hook=StartHook(
            ".cursor/hooks.json",
            "sessionStart",
            "additional_context",
            is_grouped=False,
            folder_key="workspace_roots",
        ),
    ),
    Agent(
        "gemini",
        "Gemini CLI",
        ".gemini",
        _skills_subfolders(".agents", ".gemini"),
        _skills_subfolders(".agents", ".gemini"),
        {"GEMINI_CLI_HOME": "."},
        namesakes=Namesakes.PROJECT_WINS,
        drops=Flaw.NO_FRONTMATTER | Flaw.NO_NAME | Flaw.NO_DESCRIPTION | Flaw.NAME_TWICE,
        start_hook=StartHook(".gemini/settings.json", options={"timeout": 30_000}),
        personal_install=".gemini/skills",
    ),
    Agent(
        "copilot",
        "Copilot",
        ".copilot",
        _skills_subfolders(".github", ".agents", ".claude"),
        _skills_subfolders(".copilot", ".agents"),
        {"COPILOT_HOME": ".copilot"},
        reads_only_moved=True,
        nesting=Nesting.GROUPS,
        namesakes=Namesakes.PROJECT_WINS,
        drops=SPECIFICATION_FLAWS & ~(Flaw.NO_NAME | Flaw.NO_DESCRIPTION | Flaw.ODD_NAME)
        | Flaw.NAME_BEYOND_ASCII
        | Flaw.HINT_NOT_TEXT,
        start_hook=StartHook(
            ".copilot/hooks/skill-overlay.json",
            "sessionStart",
            "additionalContext",
            is_grouped=False,
            command_keys=("bash", "powershell"),
            options={"timeoutSec": 30},
        ),
        project_install=".agents/skills",
    ),
    Agent(
        "opencode",
        "OpenCode",
        ".config/opencode",
        (*_skills_subfolders(".agents", ".opencode", ".claude"), ".opencode/skill"),
        (
            *_skills_subfolders(
                ".config/opencode", ".opencode", ".agents", ".claude", "$OPENCODE_CONFIG_DIR"
            ),
            *(".config/opencode/skill", ".opencode/skill", "$OPENCODE_CONFIG_DIR/skill"),
        ),
        {"XDG_CONFIG_HOME": ".config", "OPENCODE_CONFIG_DIR": "$OPENCODE_CONFIG_DIR"},
        nesting=Nesting.ANYWHERE,
        drops=Flaw.NO_FRONTMATTER
        | Flaw.NO_NAME
        | Flaw.NAME_NOT_TEXT
        | Flaw.NAME_TWICE
        | Flaw.UNQUOTED_SIGN
        | Flaw.REPEATED_KEY,
    ),
    Agent(
        "workbuddy",
        "WorkBuddy",
        ".workbuddy",
        (),
        _skills_subfolders(".workbuddy"),
        {"SKILL_OVERLAY_WORKBUDDY": ".workbuddy"},
    ),
    _simple_agent("codebuddy", "CodeBuddy", ".codebuddy", ".codebuddy"),
    _simple_agent("cline", "Cline", ".agents", ".agents", ".cline"),
    _simple_agent("zed", "Zed", ".agents", ".agents", ".config/zed"),
    _simple_agent("pi", "Pi", ".agents .pi", ".agents .pi/agent", ".pi"),
    _simple_agent("amp", "Amp", ".agents", ".config/agents", ".config/amp"),
    _simple_agent("antigravity", "Antigravity", ".agents", ".gemini/antigravity"),
    _simple_agent("droid", "Droid", ".agents .factory", ".factory"),
    _simple_agent("kilo", "Kilo", ".agents .kilo .kilocode", ".kilo .kilocode"),
    _simple_agent("windsurf", "Windsurf", ".windsurf", ".codeium/windsurf"),
    _simple_agent("goose", "Goose", ".goose", ".config/goose"),
    _simple_agent("kiro", "Kiro", ".kiro", ".kiro"),
    _simple_agent("roo", "Roo", ".roo", ".roo"),
    _simple_agent("qwen", "Qwen Code", ".qwen", ".qwen"),
    _simple_agent("junie", "Junie", ".junie", ".junie"),
    _simple_agent("trae", "Trae", ".trae", ".trae"),
)

BY_HOST = {agent.host: agent for agent in AGENTS}
PROJECT_FOLDERS = tuple(dict.fromkeys(name for agent in AGENTS for name in agent.project_folders))


def host_named(name: str) -> Host:
    """Return the agent of this name, with the flaws for which it drops a skill."""
    return Host(name, BY_HOST[name].drops if name in BY_HOST else SPECIFICATION_FLAWS)


SEEN_FOLDER = ".seen"
"""The folder in the personal store that holds each installed skill's files as last seen."""
WRITTEN_FILE = "_written.txt"
"""The file in a skill's record that lists the digests of the texts that we wrote."""

VARIABLES = frozenset(
    {"SKILL_OVERLAY_HOME", "XDG_STATE_HOME", *(name for agent in AGENTS for name in agent.moves)}
)


@dataclass(frozen=True)
class Home:
    """The user's home folder, and where the agents and this tool keep their files in it."""

    path: Path
    moved: Mapping[str, Path] = field(default_factory=dict, hash=False)
    """The value of each of the `VARIABLES` that is set."""

    @classmethod
    def current(cls) -> Home:
        names = filter(os.environ.get, sorted(VARIABLES))
        return cls(Path(home_folder()), {name: absolute_path(os.environ[name]) for name in names})

    @cached_property
    def store(self) -> Path:
        """The folder in which this tool keeps the user's overlays and records."""
        return self.moved.get("SKILL_OVERLAY_HOME") or self.path / ".skill-overlay"

    @property
    def workbuddy_store(self) -> Path:
        """The store for WorkBuddy's skills, which lies where WorkBuddy's users expect it."""
        return self.workbuddy / "skills-overlays"

    @property
    def stored_overlays(self) -> Path:
        """The folder for personal overlays that no installer deletes."""
        return self.store / "overlays"

    @property
    def claude(self) -> Path:
        """Claude Code's settings folder."""
        return self.own_folder(CLAUDE)

    @property
    def workbuddy(self) -> Path:
        """WorkBuddy's settings folder."""
        return self.own_folder("workbuddy")

    def own_folder(self, host: str) -> Path:
        """Return the agent's settings folder, such as `~/.claude`."""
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
        """Return where an environment variable has moved this path of the agent, or `None`."""
        for variable, folder in reversed(tuple(agent.moves.items())):
            if variable in self.moved and Path(name).is_relative_to(folder):
                return self.moved[variable] / Path(name).relative_to(folder)
        return None


def workspace_folders(root: Path, home: Home) -> tuple[Path, ...]:
    """Return the root and its parents up to the git root, but never the home folder."""
    top, real_home = git_root(root) or root, real_path(home.path)
    folders = (each for each in (root, *root.parents) if each.is_relative_to(top))
    return tuple(takewhile(lambda folder: real_path(folder) != real_home, folders))
