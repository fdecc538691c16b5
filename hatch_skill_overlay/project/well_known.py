"""The index by which installers find a site's skills: Agent Skills Discovery, version 0.2.0."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk.reader import bytes_or_empty
from hatch_skill_overlay.document.names import ZIP_MARK, valid_name_from
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.project.skills import BuiltSkill
from hatch_skill_overlay.project.zips import zip_files, zips_with_comment

FOLDER = ".well-known/agent-skills"
INDEX = f"{FOLDER}/index.json"
SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"

_ZIP_COMMENT = ZIP_MARK + b" site"  # No project's name, which other zips have here, has a space.
_LONGEST_DESCRIPTION = 1024
_MOST_FILES, _MOST_BYTES = 1000, 50 * 2**20
"""The limits of `npx skills`, which skips a larger skill without a word."""


def index_files(skills: Iterable[BuiltSkill], problems: list[Diagnostic]) -> dict[str, bytes]:
    """Return the index and each skill's zip, by path in the site. Add warnings to `problems`."""
    files, entries = {}, dict[str, dict[str, str]]()
    # A skill that needs no new name has the first claim to its own.
    for skill in sorted(skills, key=lambda each: (_listed_name(each) != each.label, each.label)):
        name, description = _listed_name(skill), skill.frontmatter.text("description")
        if not name.isascii():
            reason, hint = "its name is not ASCII", "Name its folder with a-z, 0-9 and hyphens."
        elif name in entries:
            reason, hint = f"another skill is listed as '{name}'", "Rename one of them."
        elif not description:
            reason, hint = "it has no description", "Add one to the frontmatter."
        else:
            archive = files[f"{FOLDER}/{name}.zip"] = zip_files(skill.files, _ZIP_COMMENT)
            entries[name] = {
                "name": name,
                "description": _shortened(description),
                "type": "archive",
                # A relative address holds wherever the site is served from.
                "url": f"{name}.zip",
                "digest": f"sha256:{digest(archive)}",
            }
            problems += _installer_warnings(skill)
            continue
        message = f"this skill is left out of {INDEX}, as {reason}"
        problems.append(warning("upload.rejected", message, skill.source.file, hint=hint))
    index = {"$schema": SCHEMA, "skills": [entries[name] for name in sorted(entries)]}
    return files and {**files, INDEX: f"{json.dumps(index, indent=2)}\n".encode()}


def earlier_index_files(site: Path) -> list[Path]:
    """Return the zips that an earlier build wrote to the site, and the index if it lists them."""
    zips, index = zips_with_comment(site / FOLDER, _ZIP_COMMENT), bytes_or_empty(site / INDEX)
    is_ours = any(digest(bytes_or_empty(path)).encode() in index for path in zips)
    return [site / INDEX, *zips] if is_ours else zips


def _listed_name(skill: BuiltSkill) -> str:
    """Return the skill's name as the format allows it, which is `PLUGIN-NAME` for a namesake."""
    name = valid_name_from(skill.label)
    return name if name.isascii() else valid_name_from(skill.frontmatter.text("name") or name)


def _shortened(description: str) -> str:
    """Cut the description to the format's limit, which JavaScript counts in UTF-16."""
    units = description.encode("utf-16-le", "ignore")[: 2 * _LONGEST_DESCRIPTION]
    return units.decode("utf-16-le", "ignore")


def _installer_warnings(skill: BuiltSkill) -> Iterator[Diagnostic]:
    """Warn if `npx skills` would skip a skill that the index lists."""
    if not skill.frontmatter.text("name"):
        message, hint = "'npx skills' skips a skill without a name", "Add one to the frontmatter."
        yield warning("upload.rejected", message, skill.source.file, 1, hint)
    if len(skill.files) > _MOST_FILES or sum(file.size for file in skill.files) > _MOST_BYTES:
        message = f"'npx skills' skips a skill of over {_MOST_FILES:,} files or 50 MB"
        hint = "Leave files out with the 'exclude' setting."
        yield warning("upload.rejected", message, skill.folder, hint=hint)
