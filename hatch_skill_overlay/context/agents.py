"""The agents, as rows of data: where each looks for skills, and which of them it loads."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, IntEnum, auto
from types import MappingProxyType
from typing import NamedTuple

from hatch_skill_overlay.document.flaws import BREACHES, Flaw, Host

CLAUDE = "claude"


class Nesting(IntEnum):
    """How far below a skills folder an agent looks."""

    FLAT = 0
    GROUPS = 1
    """Also in `GROUP/NAME/`, but not below a skill."""
    ANYWHERE = 2


class Namesakes(Enum):
    """What an agent does with two skills of one name."""

    PERSONAL_WINS = auto()
    PROJECT_WINS = auto()
    BOTH_LOAD = auto()
    EITHER_WINS = auto()
    """Also where it is not known."""


class StartHook(NamedTuple):
    """How an agent runs a program as it starts."""

    file: str
    """Its user's hooks, from the home folder."""
    event: str = "SessionStart"
    notice_key: str = "systemMessage"
    """Where our line goes in the answer. Only this usual key is shown to the user."""
    is_grouped: bool = True
    """Whether an event's list holds groups of hooks. If not, the file states its version."""
    command_keys: tuple[str, ...] = ("command",)
    options: Mapping[str, object] = MappingProxyType({})
    folder_key: str | None = None
    """Where the event lists the project's folders, if hooks do not run there."""
    next_step: str | None = None
    """What the user has to do before a new hook runs."""


class Agent(NamedTuple):
    host: str
    title: str
    own_folder: str
    """Its settings, from the home folder. A user who has this folder has the agent."""
    project_folders: tuple[str, ...]
    personal_folders: tuple[str, ...]
    """Both in its order of precedence. One that starts with `$` is there if that variable is."""
    moves: Mapping[str, str] = MappingProxyType({})
    """Each variable, with the folder that it stands for, from the home folder."""
    reads_only_moved: bool = False
    """Whether, once a variable has moved it, it reads no other personal folder."""
    nesting: Nesting = Nesting.FLAT
    namesakes: Namesakes = Namesakes.EITHER_WINS
    goes_by_folder: bool = False
    """Whether a skill's folder names it, rather than its `name`."""
    drops: Flaw = BREACHES
    keeps_tokens: int | None = None
    """How much of a skill is left after it compacts a conversation."""
    needs_policy: bool = False
    """Whether a manual-only skill has to say so in `agents/openai.yaml`."""
    start_hook: StartHook | None = None
    project_install: str | None = None
    personal_install: str | None = None
    """Where we put a new skill, if not in the first folder."""

    @property
    def new_in_project(self) -> str | None:
        return self.project_install or next(iter(self.project_folders), None)

    @property
    def new_in_home(self) -> str:
        return self.personal_install or self.personal_folders[0]


def _in(*folders: str) -> tuple[str, ...]:
    return tuple(f"{folder}/skills" for folder in folders)


def _plain(host: str, title: str, project: str, personal: str, own_folder: str = "") -> Agent:
    """An agent of which only one folder in each scope is known."""
    moves = {"XDG_CONFIG_HOME": ".config"} if personal.startswith(".config/") else {}
    return Agent(host, title, own_folder or personal, _in(project), _in(personal), moves)


AGENTS = (
    Agent(
        CLAUDE,
        "Claude Code",
        ".claude",
        _in(".claude"),
        _in(".claude"),
        {"CLAUDE_CONFIG_DIR": ".claude", "CLAUDE_CODE_PLUGIN_CACHE_DIR": ".claude/plugins"},
        namesakes=Namesakes.PERSONAL_WINS,
        goes_by_folder=True,
        drops=Flaw(0),
        keeps_tokens=5000,
        start_hook=StartHook(".claude/settings.json"),
    ),
    Agent(
        "codex",
        "Codex",
        ".codex",
        _in(".agents", ".codex"),
        _in(".agents", ".codex"),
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
        start_hook=StartHook(".codex/hooks.json", next_step="Trust it with /hooks in Codex."),
    ),
    Agent(
        "cursor",
        "Cursor",
        ".cursor",
        _in(".agents", ".cursor", ".claude", ".codex"),
        _in(".cursor", ".agents", ".claude", ".codex"),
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
        _in(".agents", ".gemini"),
        _in(".agents", ".gemini"),
        {"GEMINI_CLI_HOME": "."},
        namesakes=Namesakes.PROJECT_WINS,
        drops=BREACHES & ~(Flaw.LONG_NAME | Flaw.ODD_NAME | Flaw.LONG_DESCRIPTION)
        | Flaw.BYTE_ORDER_MARK,
        start_hook=StartHook(".gemini/settings.json", options={"timeout": 30_000}),
        personal_install=".gemini/skills",
    ),
    Agent(
        "copilot",
        "Copilot",
        ".copilot",
        _in(".github", ".agents", ".claude"),
        _in(".copilot", ".agents"),
        {"COPILOT_HOME": ".copilot"},
        reads_only_moved=True,
        nesting=Nesting.GROUPS,
        namesakes=Namesakes.PROJECT_WINS,
        drops=BREACHES & ~(Flaw.NO_NAME | Flaw.NO_DESCRIPTION | Flaw.ODD_NAME)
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
        (*_in(".agents", ".opencode", ".claude"), ".opencode/skill"),
        (
            *_in(".config/opencode", ".opencode", ".agents", ".claude", "$OPENCODE_CONFIG_DIR"),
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
        _in(".workbuddy"),
        {"SKILL_OVERLAY_WORKBUDDY": ".workbuddy"},
    ),
    _plain("codebuddy", "CodeBuddy", ".codebuddy", ".codebuddy"),
    _plain("cline", "Cline", ".agents", ".agents", ".cline"),
    _plain("zed", "Zed", ".agents", ".agents", ".config/zed"),
    _plain("pi", "Pi", ".agents", ".agents", ".pi"),
    _plain("amp", "Amp", ".agents", ".config/agents", ".config/amp"),
    _plain("antigravity", "Antigravity", ".agents", ".gemini/antigravity"),
    _plain("droid", "Droid", ".agents", ".factory"),
    _plain("kilo", "Kilo", ".agents", ".kilo"),
    _plain("windsurf", "Windsurf", ".windsurf", ".codeium/windsurf"),
    _plain("goose", "Goose", ".goose", ".config/goose"),
    _plain("kiro", "Kiro", ".kiro", ".kiro"),
    _plain("roo", "Roo", ".roo", ".roo"),
    _plain("qwen", "Qwen Code", ".qwen", ".qwen"),
    _plain("junie", "Junie", ".junie", ".junie"),
    _plain("trae", "Trae", ".trae", ".trae"),
)

BY_HOST = {agent.host: agent for agent in AGENTS}
PROJECT_FOLDERS = tuple(dict.fromkeys(name for agent in AGENTS for name in agent.project_folders))


def host_named(name: str) -> Host:
    return Host(name, BY_HOST[name].drops if name in BY_HOST else BREACHES)
