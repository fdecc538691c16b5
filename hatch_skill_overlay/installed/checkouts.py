"""Skills that an installer linked or copied from a git checkout, as gstack does."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE, Home
from hatch_skill_overlay.diagnostics import Diagnostic, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import link_target, real_path
from hatch_skill_overlay.document.frontmatter import body_start, frontmatter_text
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import searchable, split_lines, to_lf
from hatch_skill_overlay.installed.links import FOLDER, remembered_links, target_of
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.project.project import is_shared_from_home

FRONTMATTER_BYTES = 16_384
READ_AS_TEXT = (".md", ".markdown", ".txt")
_OUT_OF_CHECKOUT = (
    "To change the skill's files, copy or link its folder into the agent's skills folder.\n"
    "  If the clone holds your dotfiles, git-ignore the skill or commit ~/.skill-overlay too."
)
PATH_END = r"(?![\w/-]|\.\w)"
"""A pattern that holds where a path in prose has ended."""
_PATH_START = r"(?<![\w/.~$}-])((?:~|\$\w+|\$\{\w+\}|\.[\w-]+|)/[\w./@+-]*?)"
_HOME = re.compile(r"~|\$HOME|\$\{HOME\}")


def source_of(file: Path, home: Home) -> Path | None:
    """Return the folder in a checkout from which the installer linked the skill.

    Where the installer copies, a prefix still tells: `gstack-qa` comes from `gstack/qa` beside it.
    """
    folder = file.parent
    if link_target(file) or link_target(folder):
        return real_path(file).parent
    links = remembered_links(home, folder)
    if file.name in links:
        return real_path(target_of(folder, file.name, links)).parent
    if FOLDER in links:
        return real_path(target_of(folder, FOLDER, links))
    kit, _, rest = folder.name.partition("-")
    is_copied = kit and rest and reader.is_file(folder.parent / kit / rest / SKILL_FILE)
    return folder.parent / kit / rest if is_copied else None


def checkout_version(skill: InstalledSkill) -> str | None:
    """Return the version in the file `VERSION` of the skill's checkout."""
    if skill.source is None and not reader.exists(skill.folder / ".git"):
        return None
    source = skill.source or skill.folder
    for folder in (source, *source.parents[:2]):
        text = searchable(reader.first_bytes(folder / "VERSION", 100)).strip()
        if re.fullmatch(r"v?\d[\w.+-]*", text):
            return text
        if reader.exists(folder / ".git"):
            break
    return None


def paths_into_checkout(
    text: str, skill: InstalledSkill, names: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield each path in the text to a checkout's copy of these files, and the installed path."""
    home = Path(os.path.expanduser("~"))
    for name in (name for name in names if f"/{name}" in text):
        pattern = rf"{_PATH_START}/{re.escape(name)}{PATH_END}"
        for folder in dict.fromkeys(re.findall(pattern, text)):
            if _is_other_copy(folder, skill, home):
                yield f"{folder}/{name}", f"{_our_folder(folder, skill, home)}/{name}"


def checkout_error(skill: InstalledSkill) -> Diagnostic:
    """Return the error for a change to a skill that lies in a checkout."""
    message = "this skill was not changed, because the tool never writes into a git clone"
    hint = _OUT_OF_CHECKOUT
    if any(way.host == CLAUDE and not way.is_too_deep for way in skill.ways):
        hint = (
            f"Run 'skill-overlay init' to add a hook that gives Claude Code your changes.\n  {hint}"
        )
    return error("installed.checkout", message, skill.file, hint=hint)


def marked_if_checkout(skill: InstalledSkill, places: Places) -> InstalledSkill:
    """Return the skill with `checkout` set if it is a git clone, or git would commit its files."""
    if skill.checkout or link_target(skill.folder):
        return skill
    is_clone = reader.exists(skill.folder / ".git")
    if is_clone or (not skill.workspace and is_shared_from_home(skill.file, places.home)):
        return replace(skill, checkout=skill.folder)
    return skill


def undeliverable_by_hook(
    skill: InstalledSkill, name: str, before: str, after: str
) -> Iterator[Diagnostic]:
    """Yield an error if a hook cannot hand the edit over, as it changes a script or frontmatter."""
    old, new = split_lines(to_lf(before)), split_lines(to_lf(after))
    if not name.lower().endswith(READ_AS_TEXT):
        what = "a script or a data file"
    elif name == SKILL_FILE and old[: body_start(old)] != new[: body_start(new)]:
        what = "the frontmatter"
    else:
        return
    message = f"you cannot change {what} of a skill that is loaded from a git clone"
    yield error("installed.checkout", message, skill.path_of(name), hint=_OUT_OF_CHECKOUT)


def _is_other_copy(written: str, skill: InstalledSkill, home: Path) -> bool:
    """Return whether a folder, as a text writes it, holds the checkout's copy of the skill."""
    start, _, rest = written.partition("/")
    if start.startswith("$") and not _HOME.fullmatch(start):
        # We cannot know where a variable leads, so the folder's name has to do.
        return skill.source is not None and rest.rpartition("/")[2] == skill.source.name
    is_from_home = _HOME.fullmatch(start)
    folder = home / rest if is_from_home else absolute_path(written, skill.workspace or home)
    is_agents_path = any(way.file.parent == folder for way in skill.ways)
    if is_agents_path or real_path(folder.parent) / folder.name == skill.folder:
        return False
    frontmatter = searchable(reader.first_bytes(folder / SKILL_FILE, FRONTMATTER_BYTES))
    is_namesake = frontmatter_text(frontmatter, "name") == (skill.own_name or skill.name)
    return real_path(folder) == skill.source or (is_namesake and folder.parent.name != "skills")


def _our_folder(written: str, skill: InstalledSkill, home: Path) -> str:
    """Return the skill's folder, spelt so that it works wherever the written path worked."""
    if skill.workspace and skill.folder.is_relative_to(top := real_path(skill.workspace)):
        return skill.folder.relative_to(top).as_posix()
    if not skill.folder.is_relative_to(top := real_path(home)):
        return skill.folder.as_posix()
    # A shell expands no `~` in quotes.
    return f"{'$HOME' if written[0] == '$' else '~'}/{skill.folder.relative_to(top).as_posix()}"
