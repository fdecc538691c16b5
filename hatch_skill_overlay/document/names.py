"""The names of our files, and the rules for a skill's name and for litter."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    did_you_mean,
    error,
    some_of,
)
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX

ZIP_MARK = b"skill-overlay:"
"""The start of the comment in the zips that we write. The project's name follows it."""
SKILL_FILE = "SKILL.md"
TEMPLATE_SUFFIX = ".tmpl"
SKILL_TEMPLATE = SKILL_FILE + TEMPLATE_SUFFIX
SITE_SETTINGS = ("properdocs.yml", "properdocs.yaml", "mkdocs.yml", "mkdocs.yaml")
"""The names of a docs site's settings file, in the order in which ProperDocs looks for them."""
WRAPPER_FILE = "X.yaml"
INSTALL_LOCK = "skill-overlay.lock"
OUTPUT_MANIFEST = ".skill-overlay.json"
"""The file that lists what we wrote to an output folder. A folder that has it is no source."""
OVERLAY_FILE = "SKILL.local.md"
FILES_FOLDER = "SKILL.local"
"""The folder beside an overlay whose files are added to the skill."""
FOR_ALL = "_all"
"""The name of the folder whose overlay is for every skill."""
RESERVED_VARIABLES = ("name", "host", "project", "variables")
MAX_NAME = 64
NAME_RULE = f"Use up to {MAX_NAME} lower-case letters, digits and single hyphens"

_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
MISNAMED_OVERLAY = re.compile(r"skill[._-]local(?:\.md)?(?:\.md|\.txt|\.tmpl)?", re.IGNORECASE)
_LITTER = frozenset(
    {
        *(".git", ".hg", ".svn", ".skill-overlay"),
        *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"),
        *(".ds_store", "__macosx", "icon\r", "thumbs.db", "desktop.ini"),
    }
)
_LITTER_STARTS = ("._", ".#")
_LITTER_ENDINGS = (".pyc", ".pyo", ".swp", ".swo", "~", "zone.identifier", TEMPORARY_SUFFIX)


def require_valid_name(name: str) -> None:
    if not is_valid_name(name):
        hint = f"{NAME_RULE}: {valid_name_from(name)}"
        raise SkillOverlayError(error("name.invalid", f"{name!r} is not a valid name", hint=hint))


def is_valid_name(name: str) -> bool:
    return len(name) <= MAX_NAME and name == name.lower() and bool(_NAME.fullmatch(name))


def valid_name_from(text: str) -> str:
    """Return the valid skill name that is nearest to the text."""
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:MAX_NAME].strip("-") or "my-skill"


def is_template(path: Path) -> bool:
    return path.name.lower().endswith(TEMPLATE_SUFFIX)


def is_skill_file(name: str) -> bool:
    return name.lower() in (SKILL_FILE.lower(), SKILL_TEMPLATE.lower())


def is_overlay_name(file_name: str) -> bool:
    """Return whether a file is an overlay or an editor's copy of one. Such files never ship."""
    return "skill.local." in file_name.lower() or bool(MISNAMED_OVERLAY.fullmatch(file_name))


def is_in_overlay(path: Path) -> bool:
    """Return whether the path is an overlay, or one of an overlay's files."""
    return is_overlay_name(path.name) or FILES_FOLDER in path.parts


def is_litter(name: str) -> bool:
    """Return whether a name is that of an overlay, or of what systems and editors leave behind."""
    lower = name.lower()
    return (
        lower in _LITTER
        or lower.startswith(_LITTER_STARTS)
        or lower.endswith(_LITTER_ENDINGS)
        or is_overlay_name(name)
    )


def unknown_skill_error(name: str, known: Collection[str]) -> Diagnostic:
    listed = f"The skills are: {some_of(known)}" if known else "There are none."
    hint = did_you_mean(name, known) + listed
    return error("skill.unknown", f"there is no skill called '{name}'", hint=hint)
