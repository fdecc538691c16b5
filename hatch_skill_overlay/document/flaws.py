"""The flaws of a skill that some agents load and others drop."""

from __future__ import annotations

from enum import Flag, auto
from typing import NamedTuple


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


class Host(NamedTuple):
    """The agent that a skill is checked for."""

    name: str = ""
    dropped: Flaw = BREACHES

    def drops(self, flaw: Flaw) -> bool:
        """Whether it leaves out a skill that has the flaw."""
        return bool(flaw & self.dropped)


ANY_HOST = Host()
"""Holds a skill to the specification."""
