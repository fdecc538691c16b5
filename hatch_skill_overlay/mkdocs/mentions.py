"""Which of a skill's files a word of its text may name."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

WORD = re.compile(r"(?<![\w./~${}@+-])[\w./~${}@+-]*\w")
_OWN_FOLDER = re.compile(r"[${]+\w*(skill_?(dir|root|path)|base_?dir)\w*\}*", re.IGNORECASE)


def paths_named(word: str, skill: str) -> Iterator[str]:
    """The paths from the folder of this skill that the word may mean, the likeliest first.

    Skills name a file from their own folder, from the folder of all skills, or by where it is
    installed, as in `~/.claude/skills/kit/review/checklist.md`.
    """
    if "." not in word:
        return
    parts = word.split("/")
    if _OWN_FOLDER.fullmatch(parts[0]):
        yield posixpath.normpath("/".join(parts[1:]))
        return
    if parts[0] not in ("", "~"):
        yield posixpath.normpath(word)
    # Any other path that merely ends like a skill's file is one of the user's project.
    starts = [0] if "skills" not in parts else range(parts.index("skills") + 1, len(parts))
    for first, *rest in (parts[start:] for start in starts):
        if rest and first not in ("", "~", ".", ".."):
            yield posixpath.normpath("/".join(rest if first == skill else ["..", first, *rest]))
