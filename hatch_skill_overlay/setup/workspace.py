"""Which folder `init` sets up, and whether skills are written there."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, warning
from hatch_skill_overlay.disk.git import git_root, is_ignored, tracks_files_in
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.disk.reader import content_of
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.store import LEDGER, WORKSPACE_STORE
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.setup.journal import (
    FileKind,
    SetupChange,
    SetupOffer,
    appended,
    by_hand,
    propose_rewrite,
)
from hatch_skill_overlay.setup.project_settings import offer_build_hook, offer_plugin

_NOT_THE_PROGRAM = ("test", "tests", "scripts", "node_modules", "venv")
_CODE = (
    *(".py", ".js", ".jsx", ".mjs", ".ts", ".tsx", ".vue", ".svelte", ".rb", ".php", ".ex", ".lua"),
    *(".c", ".cpp", ".cs", ".go", ".rs", ".zig", ".java", ".kt", ".scala", ".swift", ".dart"),
)


def project_at(places: Places) -> Project | None:
    """The project to set up: with no settings file the whole repository, never the home folder."""
    project = places.project
    if project.root not in places.workspaces or not project.lookup.workspaces:
        return None
    has_settings = project.settings_files or places.diagnostics
    return project if has_settings else replace(project, root=places.workspaces[-1])


def has_own_skills(project: Project) -> bool:
    """Whether skills are written in this project.

    A folder of downloads does not count, nor a project that only has a borrowed skill somewhere.
    """
    root = project.root
    if not (project.settings_files or git_root(root) or (root / "skills").is_dir()):
        return False
    return any(
        project.source != root
        or skill.is_template
        or skill.plugin
        or root in (skill.folder, skill.folder.parent)
        for skill in project.skills
    )


def is_skill_repo(project: Project) -> bool:
    """Whether the project is about its skills, and is no program with a skill or two beside it.

    It is if it has settings or templates for this tool, or more files in skills than elsewhere,
    where ten files that are no code count as one.
    """
    if not has_own_skills(project):
        return False
    if project.uses_tool or any(skill.is_template for skill in project.skills):
        return True
    folders, inside, outside = {skill.folder for skill in project.skills}, 0, 0.0
    for folder, subfolders, names in os.walk(project.root):
        subfolders[:] = [n for n in subfolders if n[0] != "." and n not in _NOT_THE_PROGRAM]
        if folders.isdisjoint([Path(folder), *Path(folder).parents]):
            # Every repository has a licence and some settings at its root.
            other = 0 if folder == str(project.root) else 0.1
            outside += sum(1 if name.endswith(_CODE) else other for name in names)
        else:
            inside += len(names)
    return inside > outside


# PART: What `init` would change in the settings of a workspace.


def workspace_offers(places: Places) -> Iterator[SetupOffer]:
    if (project := project_at(places)) is None:
        return
    root, builds = project.root, is_skill_repo(project)
    if git_root(root) or (root / ".gitignore").exists():
        yield _offer_or_problem(
            "Keep generated files out of git",
            lambda title: SetupOffer(
                title, propose_lines(project, builds), tuple(kept_from_the_team(root))
            ),
        )
    if builds:
        yield _offer_or_problem(
            "Build these skills with Hatch", lambda title: offer_build_hook(title, root)
        )
        yield _offer_or_problem("Preview them in MkDocs", lambda title: offer_plugin(title, root))


def _offer_or_problem(title: str, make: Callable[[str], SetupOffer]) -> SetupOffer:
    """The offer that `make` gives, or one with its problems: one bad file holds up no other."""
    try:
        return make(title)
    except SkillOverlayError as problem:
        return SetupOffer(title, diagnostics=problem.diagnostics)


# PART: The `.gitignore` lines: what a build writes may hold personal text, and stays out of git.

_HEADING = "# skill-overlay: generated files, which may hold personal text"


def propose_lines(project: Project, builds: bool) -> tuple[SetupChange, ...]:
    root = project.root
    if b"\0" in (content_of(root / ".gitignore") or b""):
        reason = "git does not read UTF-16, so no rule in this file counts, and we add none"
        raise by_hand(reason, root / ".gitignore", "Save it as UTF-8, then run this again.")
    folders = [project.out, root / "dist", root / "site"] if builds else []
    examples = {
        f"/{folder.relative_to(root).as_posix()}/": folder / "any"
        for folder in folders
        if root in folder.parents
        and not any(source.is_relative_to(folder) for source in project.sources)
        and not tracks_files_in(folder)
    }
    examples[f"*{TEMPORARY_SUFFIX}"] = root / f".any{TEMPORARY_SUFFIX}"
    ignored = [path for path in examples.values() if git_root(root) and is_ignored(path)]

    def add(text: str) -> str:
        present = {line.strip().strip("/") for line in text.split("\n")}
        lines = [
            line
            for line, example in examples.items()
            if example not in ignored and line.strip("/") not in present
        ]
        return appended(text, "\n".join([_HEADING, *lines, ""])) if lines else text

    return propose_rewrite(FileKind.GITIGNORE, root / ".gitignore", add)


def without_lines(text: str, before: str, after: str, path: Path) -> str:
    block = after.removeprefix(before).removeprefix("" if before.endswith("\n") else "\n")
    if block in text and (text.startswith(block) or f"\n{block}" in text):
        start, _, end = text.rpartition(block)
        return start + end
    lines = text.split("\n")
    for line in filter(None, block.split("\n")):
        if line in lines:
            lines.remove(line)
    return "\n".join(lines)


def kept_from_the_team(root: Path) -> Iterator[Diagnostic]:
    """A warning if git ignores the workspace's store. We undo no rule of the user's."""
    if is_ignored(path := root / WORKSPACE_STORE / "any" / LEDGER):
        message = f"git ignores the edits in {WORKSPACE_STORE}/, so your team will not get them"
        name = path.relative_to(root).as_posix()
        hint = f"To share them, narrow the rule that 'git check-ignore -v {name}' shows."
        yield warning("init.ignored", message, root / ".gitignore", hint=hint)
