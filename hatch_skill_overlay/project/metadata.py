"""The fields of a template's `project`, as they would be in the wheel."""

from __future__ import annotations

import json
import sys
from contextlib import suppress

from hatch_skill_overlay.context.settings import PYPROJECT
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.cache import load_cached, note_unknown_input, state_of, store_cached
from hatch_skill_overlay.disk.git import ask_git
from hatch_skill_overlay.document.text import searchable
from hatch_skill_overlay.project import commands
from hatch_skill_overlay.project.finder import OUTPUT_FOLDERS
from hatch_skill_overlay.project.project import Project


def metadata_field(project: Project, name: str) -> object:
    """Return one of the project's `metadata_fields`."""
    if name == "version" and project.version:
        from packaging.version import InvalidVersion, Version

        with suppress(InvalidVersion):
            return str(Version(project.version))
        return project.version
    if name == "name":
        return project.name or project.root.name
    return project.metadata[name] if name in project.metadata else _computed_field(project, name)


def remember_version(project: Project) -> None:
    """Keep the version that Hatch computed, for a later run that may not run the project's code."""
    store_cached([(("version", project.root), [project.version, _source_states(project)])])


def _computed_field(project: Project, name: str) -> object:
    """Return a dynamic field, as Hatch works it out."""
    if project.hatch.runs_code and not commands.may_run_code(project):
        if name == "version" and (version := _remembered_version(project)):
            return version
        commands.require_permission(project, f"the code that computes the project's {name}")
    # With -P, no module of the project is imported in the place of Hatch's.
    line = [sys.executable, "-P", "-m", "hatchling", "metadata", "--compact"]
    program = commands.Program("[project]", f"Hatch's reading of {PYPROJECT}", line, {})
    return json.loads(commands.run_once(project, program).rpartition("\n")[2]).get(name)


def _remembered_version(project: Project) -> str | None:
    """Return the version of Hatch's last build, if no source file, commit or tag has changed."""
    note_unknown_input()
    version, states = load_cached(("version", project.root)) or (None, None)
    return version if version and states == _source_states(project) else None


def _source_states(project: Project) -> list[object]:
    paths = (path for path in commands.possible_inputs(project) if not reader.is_dir(path))
    sources = (p for p in paths if p.relative_to(project.root).parts[0] not in OUTPUT_FOLDERS)
    references = searchable(ask_git(project.root, "show-ref", "--head"))
    return [references, {str(path): state_of(str(path)) for path in sources}]
