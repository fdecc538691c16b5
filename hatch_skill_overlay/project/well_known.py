"""The index by which installers find a site's skills: Agent Skills Discovery, version 0.2.0."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk.reader import bytes_or_empty
from hatch_skill_overlay.document.frontmatter import Flaw
from hatch_skill_overlay.document.names import ZIP_MARK, valid_name_from
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.document.yaml_editor import with_frontmatter_value
from hatch_skill_overlay.project.links import check_links, with_folders, works_side_by_side
from hatch_skill_overlay.project.skills import BuiltSkill
from hatch_skill_overlay.project.zips import zip_files, zips_with_comment

FOLDER = ".well-known/agent-skills"
INDEX = f"{FOLDER}/index.json"
SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"

_ZIP_COMMENT = ZIP_MARK + b" site"  # No project's name, which other zips have here, has a space.
_LONGEST_DESCRIPTION = 1024
_MOST_FILES, _MOST_BYTES = 1000, 50 * 2**20
"""The limits of `npx skills`, which skips a larger skill without a word."""


def index_files(skills: Iterable[BuiltSkill]) -> tuple[dict[str, bytes], list[Diagnostic]]:
    """Return the index and each skill's zip by their paths in the site, and any warnings."""
    listed, problems = dict[str, BuiltSkill](), []
    # A skill that needs no new name has the first claim to its own.
    for skill in sorted(skills, key=lambda each: (_listed_name(each) != each.label, each.label)):
        if refusal := _why_not_listed(skill, listed):
            message = f"installers will not find this skill on your site, because {refusal[0]}"
            problems.append(warning("upload.rejected", message, skill.source.file, hint=refusal[1]))
        else:
            listed[_listed_name(skill)] = _with_listed_name(skill)
    files, entries = {}, []
    for name, skill in sorted(listed.items()):
        archive = files[f"{FOLDER}/{name}.zip"] = zip_files(skill.files, _ZIP_COMMENT)
        entries.append(
            {
                "name": name,
                "description": _shortened(skill.frontmatter.text("description") or ""),
                "type": "archive",
                # A relative address holds wherever the site is served from.
                "url": f"{name}.zip",
                "digest": f"sha256:{digest(archive)}",
            }
        )
        problems += (*_installer_warnings(skill), *_link_warnings(name, listed))
    if entries:
        files[INDEX] = f"{json.dumps({'$schema': SCHEMA, 'skills': entries}, indent=2)}\n".encode()
    return files, problems


def earlier_index_files(site: Path) -> list[Path]:
    """Return the zips that an earlier build wrote to the site, and the index if it lists them."""
    zips, index = zips_with_comment(site / FOLDER, _ZIP_COMMENT), bytes_or_empty(site / INDEX)
    is_ours = any(digest(bytes_or_empty(path)).encode() in index for path in zips)
    return [site / INDEX, *zips] if is_ours else zips


def _listed_name(skill: BuiltSkill) -> str:
    """Return the skill's name as the format allows it, which is `PLUGIN-NAME` for a namesake."""
    name = valid_name_from(skill.label)
    return name if name.isascii() else valid_name_from(skill.frontmatter.text("name") or name)


def _why_not_listed(skill: BuiltSkill, listed: Mapping[str, BuiltSkill]) -> tuple[str, str] | None:
    """Return the reason and a hint, if the index cannot have the skill."""
    if not (name := _listed_name(skill)).isascii():
        return "its name is not ASCII", "Name its folder with a to z, digits and hyphens."
    if name in listed:
        return f"another skill is listed as '{name}'", "Rename one of them."
    if not skill.frontmatter.text("description"):
        return "it has no description", "Add one to the frontmatter."
    return None


def _with_listed_name(skill: BuiltSkill) -> BuiltSkill:
    """Return the skill with its listed name in the frontmatter, by which agents tell it apart."""
    if skill.frontmatter.text("name") != (name := _listed_name(skill)):
        with suppress(SkillOverlayError):
            text = with_frontmatter_value(skill.text, skill.source.file, "name", name)
            return skill.with_main_text(text)
    return skill


def _link_warnings(name: str, listed: Mapping[str, BuiltSkill]) -> Iterator[Diagnostic]:
    """Warn of the skill's links that work in a wheel, but not among the unpacked zips."""

    def paths_of(other: str) -> set[str]:
        return with_folders(file.path for file in listed[other].files) if other in listed else set()

    def works(_: BuiltSkill, target: str) -> bool:
        return not target.startswith("..") or works_side_by_side(target, name, paths_of)

    known = {(each.id, each.path, each.line) for each in listed[name].diagnostics}
    found = check_links(listed[name], works, lambda _: False)
    return (each for each in found if (each.id, each.path, each.line) not in known)


def _shortened(description: str) -> str:
    """Cut the description to the format's limit, which JavaScript counts in UTF-16."""
    units = description.encode("utf-16-le", "ignore")[: 2 * _LONGEST_DESCRIPTION]
    return units.decode("utf-16-le", "ignore")


def _installer_warnings(skill: BuiltSkill) -> Iterator[Diagnostic]:
    """Warn if `npx skills` would skip a skill that the index lists."""
    if not skill.frontmatter.readable or Flaw.REPEATED_KEY in skill.frontmatter.flaws.values():
        message = "'npx skills' will skip this skill, because its frontmatter is not valid YAML"
        hint = "Put quotes around each value that has a colon or starts with punctuation."
        yield warning("upload.rejected", message, skill.source.file, 1, hint)
    if len(skill.files) > _MOST_FILES or sum(file.size for file in skill.files) > _MOST_BYTES:
        message = f"'npx skills' skips a skill of over {_MOST_FILES:,} files or 50 MB"
        hint = "Leave files out with the 'exclude' setting."
        yield warning("upload.rejected", message, skill.folder, hint=hint)
