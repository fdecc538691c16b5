"""Make a skill of a lesson that no skill holds."""

from __future__ import annotations

import re
import textwrap
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST, CLAUDE, PROJECT_FOLDERS
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.disk.plan import Change, Plan
from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.document.frontmatter import quote
from hatch_skill_overlay.document.names import SKILL_FILE, require_valid_name
from hatch_skill_overlay.document.secrets import redact
from hatch_skill_overlay.document.yaml_editor import flow
from hatch_skill_overlay.lessons.amend import workspace_root
from hatch_skill_overlay.lessons.engine import split_sentences
from hatch_skill_overlay.lessons.items import as_items
from hatch_skill_overlay.lessons.library import Library
from hatch_skill_overlay.lessons.naming import category_of, numbered
from hatch_skill_overlay.lessons.pattern import HEADINGS, SentenceKind, extract_pattern, kind_of
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.sources.installed.discover import find_installed
from hatch_skill_overlay.targets.agent.recovery import writing

_LONGEST_SUMMARY = 300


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


def create_lesson(text: str, name: str, folder: Path, library: Library, places: Places) -> Change:
    """Write the skill under the first free name, unless another run has just written it."""
    known = {member.name for member in library.members}
    with writing(places):
        taken = known | {n for s in find_installed(places) for n in (s.name, s.own_name)}
        for each in numbered(name):
            path, content = folder / each / SKILL_FILE, lesson_text(text, each).encode()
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


def lesson_text(text: str, name: str) -> str:
    sections = "".join(
        f"\n## {HEADINGS[kind]}\n\n{as_items(texts)}"
        for kind, texts in _sections(text).items()
        if texts
    )
    return (
        "---\n"
        f"name: {flow(name)}\n"
        f"description: {quote(_description(redact(text), name))}\n"
        "agent_created: true\n"
        "metadata:\n"
        "  version: 1.0.0\n"
        f"  category: {category_of(text)}\n"
        "---\n\n"
        f"# {name.replace('-', ' ').capitalize()}\n{sections}"
    )


def _sections(text: str) -> dict[SentenceKind, list[str]]:
    sentences = split_sentences(text)
    if " ".join(sentences) != text:
        # Lists, code and paragraphs mean something only in their own order.
        return {SentenceKind.ACTION: [text]}
    sections = {
        kind: [each for each in sentences if kind_of(each) is kind] for kind in SentenceKind
    }
    if not sections[SentenceKind.TRIGGER]:
        sections[SentenceKind.TRIGGER] = list(extract_pattern(text, sentences).triggers)
    return sections


def _description(text: str, name: str) -> str:
    """What to do and when: all that an agent sees before it loads the skill."""
    prose = [each for each in split_sentences(text) if "\n" not in each]
    pattern = extract_pattern(text, prose)
    occasion = f"when working with {name.replace('-', ' ')}"
    if clauses := [each for each in pattern.triggers if each[-1] not in ".!?"]:
        occasion = clauses[0][0].lower() + clauses[0][1:]
    what, when = (
        textwrap.shorten(re.sub(r"[<>{}]", "", part), _LONGEST_SUMMARY, placeholder=" ...")
        for part in (" ".join(prose) or name, occasion)
    )
    return f"{what.rstrip('.:!? ')}. Use {when}."
