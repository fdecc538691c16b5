"""The words in which needs are stated."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum, auto

FS_READ = "fs.read"
FS_WRITE = "fs.write"
SHELL = "shell.exec"
GIT_READ = "git.read"
GIT_WRITE = "git.write"
WEB_READ = "web.read"
WEB_WRITE = "web.write"
SECRETS = "secrets.read"
SCOPES = (FS_READ, FS_WRITE, SHELL, GIT_READ, GIT_WRITE, WEB_READ, WEB_WRITE, SECRETS)

# The tools for files and the shell have the names of their scopes.
WEB_FETCH = "web.fetch"
WEB_SEARCH = "web.search"

UNBOUNDED = "unbounded"
"""Stands in a clue's `scope` for a need that no scope can hold."""


@dataclass(frozen=True)
class Evidence:
    file: str
    line: int
    reason: str
    excerpt: str
    """A short piece of the line, without secrets."""


@dataclass(frozen=True)
class Need:
    scope: str
    tool: str | None
    """The agent's tool that meets the need, if the skill shows which."""
    evidence: Evidence
    command: str = field(default="", compare=False)
    """The command that has the need, if one does, as in `gh pr create`."""


@dataclass(frozen=True)
class NeedsFound:
    needs: tuple[Need, ...] = ()
    """In the order of `SCOPES`, and within a scope the strongest evidence first."""
    unbounded: tuple[Evidence, ...] = ()
    commands: tuple[str, ...] = ()
    """What it runs: each program with its subcommands, as in `gh pr create`."""

    @property
    def programs(self) -> list[str]:
        return sorted({command.split()[0] for command in self.commands})


class Source(IntEnum):
    """Where a clue comes from, the strongest first."""

    COMMAND = auto()
    DECLARED = auto()
    SCRIPT = auto()
    INLINE = auto()
    PROSE = auto()


@dataclass(frozen=True)
class Clue:
    """A need as one reader sees it, before it is tied to a file."""

    scope: str
    tool: str | None
    line: int
    reason: str
    source: Source
    command: str = ""


# PART: The names of variables and files that hold credentials.

VARIABLE = (
    r"(?!(?:MAX|NEXT|PAGE|CSRF|HAS)_)(?:[A-Z][A-Z0-9_]{0,60})?"
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|_PAT|CREDENTIALS|DATABASE_URL|WEBHOOK_URL"
    r"|(?:API|ACCESS|SECRET|PRIVATE|AUTH|SERVICE|ROLE|SIGNING)_?KEY)(?![A-Za-z0-9_])"
)
FILE = (
    r"(?<![\w\\])(?:\.env(?:\.(?:local|prod\w*|dev\w*))?|\.netrc|\.pypirc|\.git-credentials|\.pgpass"
    r"|\.aws/credentials|\.ssh/id_\w+|\.kube/config|\.docker/config\.json|gh/hosts\.yml"
    r"|\.?credentials\.json|(?:auth|token)\.json|secrets\.(?:json|ya?ml|toml))(?![\w-]|\.\w)"
)
