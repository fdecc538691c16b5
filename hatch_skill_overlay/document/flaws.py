"""The flaws that make some agents drop a skill that other agents load."""

from __future__ import annotations

from enum import Flag, auto
from typing import NamedTuple


class Flaw(Flag):
    """A property of a skill that makes at least one agent drop the skill."""

    NO_FRONTMATTER = auto()
    NO_NAME = auto()
    NO_DESCRIPTION = auto()
    LONG_NAME = auto()
    ODD_NAME = auto()
    """The name has capitals, spaces or punctuation."""
    NAME_NOT_TEXT = auto()
    NAME_TWICE = auto()
    """Another skill has the same `name`, in a folder of another name."""
    LONG_DESCRIPTION = auto()
    UNQUOTED_COLON = auto()
    UNQUOTED_SIGN = auto()
    """A value starts with a sign that YAML reserves, as in `[from] [to]`."""
    TAB_INDENT = auto()
    REPEATED_KEY = auto()
    # The specification allows the flaws below, or most agents do.
    NAME_BEYOND_ASCII = auto()
    HINT_NOT_TEXT = auto()
    METADATA_NOT_TABLE = auto()
    BYTE_ORDER_MARK = auto()
    LINKED_FILE = auto()


_ALLOWED_FLAWS = (
    Flaw.NAME_BEYOND_ASCII
    | Flaw.HINT_NOT_TEXT
    | Flaw.METADATA_NOT_TABLE
    | Flaw.BYTE_ORDER_MARK
    | Flaw.LINKED_FILE
)
BREACHES = ~_ALLOWED_FLAWS
"""The flaws that break the specification. An unknown agent is assumed to drop such skills."""


class Host(NamedTuple):
    """The agent that a skill is checked for."""

    name: str = ""
    dropped: Flaw = BREACHES

    def drops(self, flaw: Flaw) -> bool:
        """Return whether the agent leaves out a skill that has the flaw."""
        return bool(flaw & self.dropped)


ANY_HOST = Host()
"""The host that checks a skill against the specification alone."""
