"""Make a skill of a lesson that no skill holds."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, PROJECT_FOLDERS
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.document.frontmatter import quote, text_at
from hatch_skill_overlay.document.markdown import missing_ending
from hatch_skill_overlay.document.names import SKILL_FILE, require_valid_name
from hatch_skill_overlay.document.text import split_lines
from hatch_skill_overlay.document.validate import MAX_DESCRIPTION, check_leftovers
from hatch_skill_overlay.document.yaml_editor import flow
from hatch_skill_overlay.installed.commit import writing
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.lessons.amend import workspace_root
from hatch_skill_overlay.lessons.items import fenced
from hatch_skill_overlay.lessons.library import Library
from hatch_skill_overlay.lessons.naming import category_of, numbered
from hatch_skill_overlay.overlay.layers import Layer


@dataclass(frozen=True)
class NewSkill:
    name: str
    description: str
    body: str

    def text_as(self, name: str) -> str:
        """Its `SKILL.md`. Only a body that would break the skill is fenced."""
        body = f"{self.body}\n"
        if any(each.is_error for each in check_leftovers(split_lines(f"\n{body}"))):
            body = fenced(self.body)
        title = "" if body.startswith("# ") else f"# {name.replace('-', ' ').capitalize()}\n\n"
        return (
            "---\n"
            f"name: {flow(name)}\n"
            f"description: {quote(self.description)}\n"
            "agent_created: true\n"
            "metadata:\n"
            "  version: 1.0.0\n"
            f"  category: {category_of(self.body)}\n"
            f"---\n\n{title}{body}{missing_ending(body)}"
        )


def skills_folder(layer: Layer, places: Places) -> Path:
    """Where the project's agent looks for skills of this scope."""
    agent = BY_HOST.get(places.project.settings.host, BY_HOST[CLAUDE])
    if layer is Layer.PERSONAL:
        return places.home.path_for(agent.host, agent.new_in_home)
    return workspace_root(places) / (agent.new_in_project or PROJECT_FOLDERS[0])


def require_free(name: str, folder: Path, library: Library) -> None:
    require_valid_name(name)
    if _is_taken(folder / name) or any(each.name == name for each in library.members):
        hint = "Choose another name, or add to that skill with --as amendment."
        raise SkillOverlayError(error("skill.exists", f"'{name}' exists already", hint=hint))


def require_description(text: str) -> None:
    if not 0 < len(text.strip()) <= MAX_DESCRIPTION:
        message = f"the description has {len(text.strip()):,} characters"
        hint = f"Say in 1 to {MAX_DESCRIPTION:,} what the skill is for, and when to use it."
        raise SkillOverlayError(error("note.description", message, hint=hint))


def require_plain_body(text: str) -> None:
    if text_at(text, "name") or text_at(text, "description"):
        message = "the note starts with a skill's frontmatter, and a skill cannot have two"
        hint = "Give only the body, with --name and --description. 'install' takes a whole skill."
        raise SkillOverlayError(error("note.description", message, hint=hint))


def create_lesson(skill: NewSkill, folder: Path, library: Library, places: Places) -> Change:
    """Write the skill under the first free name, unless another run has just written it."""
    known = {member.name for member in library.members}
    with writing(places):
        taken = known | {n for s in find_installed(places) for n in (s.name, s.own_name)}
        for each in numbered(skill.name):
            path, content = folder / each / SKILL_FILE, skill.text_as(each).encode()
            if each not in known and bytes_in(path) == content:
                return Change(path, content, content)
            if each not in taken and not _is_taken(path.parent):
                break
        commit(Plan.of([change := Change(path, None, content)]))
    return change


def _is_taken(folder: Path) -> bool:
    """Whether something is at this path.

    A folder with only temporary files is free, such as one that a killed run has just made.
    """
    if not reader.is_dir(folder) or reader.is_link(folder):
        return reader.lexists(folder)
    return any(not name.endswith(TEMPORARY_SUFFIX) for name in reader.names_in(folder))
