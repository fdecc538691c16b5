"""Choose among a source's skills for one agent, and name what the choice leaves out."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hatch_skill_overlay.context.agents import BY_HOST, PROJECT_FOLDERS, Agent
from hatch_skill_overlay.context.plugins import MARKETPLACE, PLUGIN_FOLDER
from hatch_skill_overlay.context.skill_files import Entries, FileSelection, SkillSource
from hatch_skill_overlay.diagnostics import Diagnostic, note, some_of
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import name_from_root
from hatch_skill_overlay.document.frontmatter import frontmatter_text
from hatch_skill_overlay.document.names import SKILL_FILE
from hatch_skill_overlay.document.text import digest, list_under, parse_json, searchable, value_at
from hatch_skill_overlay.installed.installers import INSTALL_RECORD
from hatch_skill_overlay.installed.release import Release
from hatch_skill_overlay.project.contents import skill_contents

_AGENT_MARKS = frozenset({*BY_HOST, *(each.partition("/")[0] for each in PROJECT_FOLDERS)})
"""A skill below a folder with one of these names may be a build for that agent."""
_SHARED = ".agents"
_PLUGIN_PARTS = frozenset({"agents", "commands", "hooks", ".mcp.json", ".lsp.json"})
_MENTIONS = (
    re.compile(r"/(?:(?<=\.\./)|(?<=\bskills/))(\w[\w-]*)"),
    re.compile(r":(?<=\w:)(\w[\w-]*)"),
    re.compile(r"[`*](\w[\w-]*)[`*]+ skill\b"),
)
"""A skill's name in a path, in `PLUGIN:NAME`, or set off before the word `skill`."""
_SIBLINGS_FILE = re.compile(r"(?<![\w./])\.\./(\w[\w-]*)/SKILL\.md")


def builds_for(
    agent: Agent, in_workspace: bool, sources: Sequence[SkillSource], selection: FileSelection
) -> tuple[list[SkillSource], list[Diagnostic]]:
    """Return the skills, each as the agent's own build if it has one for each agent, and notes.

    One copy in an agent's folder may be a stale install, so it takes two copies that differ to
    outrank the skill that the search found.
    """
    # Agents that share a workspace's folder all need the build that was made for that folder.
    shared = [agent.project_install_folder or ""] if in_workspace else []
    folders = [*shared, f".{agent.host}", agent.host, *agent.project_folders]
    wanted = [each.partition("/")[0] for each in folders]
    root, chosen, notes = selection.root, [], []
    listed = {root / each: _entries(root / each, selection) for each in PROJECT_FOLDERS}
    by_name: dict[str, list[SkillSource]] = {}
    for source in sources:
        by_name.setdefault(source.folder.name, []).append(source)
    taken: dict[Path, list[str]] = {}
    for name, found in by_name.items():
        copies = [folder / name for folder, entries in listed.items() if name in entries]
        hidden = [
            found[0]._replace(file=folder / SKILL_FILE, apart=(), in_own_folder=True)
            for folder in copies
            if _may_be_build(folder, selection)
        ]
        builds = {_agent_mark(each, root): each for each in (*hidden, *found)}
        are_namesakes = len({_agent_mark(each, root) for each in found}) < len(found)
        if len(builds) < 2 or are_namesakes or any(each.is_template for each in found):
            chosen += found
            continue
        plain = builds.pop("", None)
        own = next((builds[mark] for mark in wanted if mark in builds), None)
        if _differ(builds.values(), selection):
            build = own or plain or builds.get(_SHARED)
            chosen += [build] if build else found
            if build:
                taken.setdefault(build.folder.parent, []).append(name)
            continue
        chosen.append(plain or own or found[0])
        if plain and own and _differ([plain, own], selection):
            message = (
                f"the source has two versions of '{name}', "
                f"so this one is skipped: {name_from_root(own.folder, root)}"
            )
            notes.append(note("source.left-out", message))
    for folder, names in taken.items():
        message = (
            f"the source has {some_of(names, 3)} for several agents, "
            f"so {agent.host} gets the copy in"
        )
        notes.append(note("source.left-out", f"{message} {name_from_root(folder, root)}"))
    return chosen, notes


def is_internal(main: bytes) -> bool:
    """Return whether a `SKILL.md` says that the skill is for the source's own maintainers."""
    return (frontmatter_text(searchable(main), "metadata", "internal") or "").lower() == "true"


def is_internal_release(release: Release) -> bool:
    return SKILL_FILE in release.files and is_internal(release.files[SKILL_FILE].data)


def internal_note(names: Collection[str]) -> Diagnostic:
    """Return the note that these internal skills are left out."""
    message = (
        f"these skills are skipped, because the source marks them as internal: {some_of(names)}"
    )
    return note(
        "source.left-out", message, hint="To install one of them, add its name to the command."
    )


def needed_siblings(release: Release, names: Collection[str]) -> frozenset[str]:
    """Return the other skills that the release sends the agent to. The source has these `names`."""
    texts = (searchable(file.data) for name, file in release.files.items() if name.endswith(".md"))
    mentioned = {name for text in texts for each in _MENTIONS for name in each.findall(text)}
    needed = mentioned.intersection(names)
    if len(names) == 1 and release.path and SKILL_FILE in release.files:
        # A source that is one skill's folder does not list the skills beside that folder.
        around = release.path.parent.parent
        needed.update(name for name in mentioned if reader.is_file(around / name / SKILL_FILE))
        needed.update(_SIBLINGS_FILE.findall(searchable(release.files[SKILL_FILE].data)))
    return frozenset(needed - {release.name})


def plugin_notes(sources: Sequence[SkillSource], selection: FileSelection) -> Iterator[Diagnostic]:
    """Name the plugins that a marketplace keeps elsewhere, and a plugin's parts beside skills."""
    root = selection.root
    entries = list_under(parse_json(selection.files.read(root / MARKETPLACE)), "plugins")
    if remote := [
        repr(value_at(each, "name")) for each in entries if value_at(each, "source", "source")
    ]:
        message = (
            "these plugins are skipped, "
            f"as their files are in other repositories: {some_of(remote, 5)}"
        )
        yield note("source.left-out", message)
    groups = {each.folder.parent for each in sources}
    folders = {root, *(f for each in groups for f in (each, *each.parents) if root in f.parents)}
    parts = [
        name_from_root(folder / name, root)
        for folder in folders
        if PLUGIN_FOLDER in (names := _entries(folder, selection)) and SKILL_FILE not in names
        for name in _PLUGIN_PARTS.intersection(names)
    ]
    if parts:
        message = (
            "only skills are installed, "
            f"so the plugin's other parts are skipped: {some_of(parts, 5)}"
        )
        yield note("source.left-out", message)


def _entries(folder: Path, selection: FileSelection) -> Entries:
    with suppress(OSError):
        return selection.files.entries(folder)
    return {}


def _may_be_build(folder: Path, selection: FileSelection) -> bool:
    """Return whether the folder has a skill of the source's own, which `install` did not write."""
    names = _entries(folder, selection)
    is_inside = selection.resolved_path(folder / SKILL_FILE).is_relative_to(selection.root)
    return SKILL_FILE in names and INSTALL_RECORD not in names and is_inside


def _agent_mark(source: SkillSource, root: Path) -> str:
    """Return the name of the agent's folder that the skill lies below, or ""."""
    above = name_from_root(source.folder, root).split("/")[:-1]
    return next(filter(_AGENT_MARKS.__contains__, reversed(above)), "")


def _differ(skills: Collection[SkillSource], selection: FileSelection) -> bool:
    """Return whether any two of these skills have different files."""

    def digests(skill: SkillSource) -> dict[Path, str]:
        paths = (skill.file, *skill_contents(skill, selection).files)
        return {p.relative_to(skill.folder): digest(selection.files.read(p)) for p in paths}

    every = map(digests, skills)
    first = next(every)
    return any(each != first for each in every)
