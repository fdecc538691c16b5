"""The `.gitignore` lines: what a build writes may hold personal text, and stays out of git."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import Diagnostic, warning
from hatch_skill_overlay.disk.git import git_root, is_ignored, tracks_files_in
from hatch_skill_overlay.disk.paths import TEMPORARY_SUFFIX
from hatch_skill_overlay.disk.reader import content_of
from hatch_skill_overlay.document.text import is_utf8_data
from hatch_skill_overlay.records.journal import FileKind, SetupChange
from hatch_skill_overlay.records.store import LEDGER, WORKSPACE_STORE
from hatch_skill_overlay.setup.rewrite import appended, by_hand, propose_rewrite

_HEADING = "# skill-overlay: generated files, which may hold personal text"


def propose_lines(project: Project, builds: bool) -> tuple[SetupChange, ...]:
    root = project.root
    if not is_utf8_data(content_of(root / ".gitignore") or b""):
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
