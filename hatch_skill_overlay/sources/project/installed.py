"""Tell installed skills from a project's own, where its search or its pages reach both."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import Diagnostic, note, short_path, some_of
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.records.plugins import plugin_folders


def installed_test(project: Project) -> Callable[[Path], bool]:
    """A test for the files that lie where agents and installers keep skills."""
    home, root = project.home, project.root
    folders = [*home.skills_folders, *plugin_folders(home), home.workbuddy, home.store]
    # A team may keep its own skills in an agent's folder, and then says so in the settings.
    if not project.settings.source:
        folders += (root.parent / name for name in PROJECT_FOLDERS)
    # A skills folder that is a link to a project makes nothing of that project an installed skill.
    places = {*folders, *(real_path(each.parent) / each.name for each in folders)}
    # Nor does a project count that is developed below one of them.
    places = {each for each in places if each not in real_path(root).parents}
    return lambda path: any(not places.isdisjoint(p.parents) for p in (path, real_path(path)))


def installed_notes(paths: Collection[Path], root: Path) -> Iterator[Diagnostic]:
    if paths:
        names = some_of({short_path(path, root) for path in paths})
        hint = "To see them, run 'mkdocs serve'. To publish your own, move them into a project."
        yield note("publish.left-out", f"not published, as they are installed: {names}", hint=hint)
