"""Name a git branch in the way that the team has agreed on."""

import re

KINDS = ("fix", "feature", "chore")


def branch_name(ticket: str, title: str, kind: str = "fix", words: int = 5) -> str:
    """Return `KIND/TICKET-first-words-of-the-title`."""
    first_words = re.findall(r"[a-z0-9]+", title.lower())[:words]
    return f"{kind}/{'-'.join([ticket.upper(), *first_words])}"
