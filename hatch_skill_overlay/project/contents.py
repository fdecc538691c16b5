"""List the files that belong to a skill, and those that are left out of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from hatch_skill_overlay.context.plugins import PLUGIN_FILES
from hatch_skill_overlay.context.settings import PYPROJECT, SETTINGS_FILE
from hatch_skill_overlay.context.skill_files import (
    Entries,
    Selection,
    SkillSource,
    is_private_name,
    is_secret,
    setting_line,
)
from hatch_skill_overlay.diagnostics import Diagnostic, note, some_of
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import loops, name_from_root, pattern_for
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document.names import TEMPLATE_SUFFIX, is_litter, is_skill_file
from hatch_skill_overlay.project.finder import OUTPUT_FOLDERS

_BUILD_FILES = frozenset(
    {PYPROJECT, SETTINGS_FILE, "hatch.toml", "mkdocs.yml", "uv.lock", "PKG-INFO"}
    | {".gitignore", ".gitattributes"}
)
_PROJECT_FOLDERS = OUTPUT_FOLDERS | {"build", "test", "tests"}


@dataclass
class Contents:
    files: list[Path] = field(default_factory=list)
    held_back: list[Path] = field(default_factory=list)
    """Left out unless a `!` pattern in `exclude` asks for them."""
    folders: list[Path] = field(default_factory=list)
    """Every folder that was listed."""
    second_names: list[Path] = field(default_factory=list)
    """Links to folders that are apart."""
    failures: dict[Path, OSError] = field(default_factory=dict)

    def without_plugin_files(self) -> Contents:
        """The contents with no plugin file listed as held back, for an output that takes those."""
        held_back = [path for path in self.held_back if not any(map(path.match, PLUGIN_FILES))]
        return replace(self, held_back=held_back)

    def notes(self, folder: Path, selection: Selection) -> Iterator[Diagnostic]:
        if self.held_back:
            names = some_of([name_from_root(path, folder) for path in self.held_back])
            line = setting_line(
                "exclude",
                [*selection.exclude, f"!{pattern_for(self.held_back[0], selection.root)}"],
            )
            message = f"left out as private, or as the project's own: {names}"
            yield note(
                "file.left-out", message, folder, f"To take one, name it after a '!': {line}"
            )


def skill_contents(skill: SkillSource, selection: Selection, in_project: bool = False) -> Contents:
    """The skill's other files. `in_project`, one at the root leaves the project's own behind."""
    contents = list_contents(skill.folder, selection, skill.apart, in_project)
    contents.files = [
        path
        for path in contents.files
        if not (path.parent == skill.folder and is_skill_file(path.name))
        or selection.output_of(path).suffix.lower() == TEMPLATE_SUFFIX
    ]
    return contents


def list_contents(
    top: Path, selection: Selection, apart: Collection[Path] = (), in_project: bool = False
) -> Contents:
    """The files below a folder, without litter, what is excluded, and the folders `apart`."""
    contents, skipped = Contents(), frozenset(apart)

    def visit(folder: Path, is_linked: bool = False) -> None:
        entries = _listed(folder, selection, contents)
        if folder != top and selection.is_generated(folder, entries):
            return
        is_projects = in_project and folder == selection.root
        for name, entry in entries.items():
            path = folder / name
            if is_litter(name) or path in skipped or selection.excludes(path, entry.is_folder):
                continue
            is_unwanted = _is_unwanted(name, is_projects) or (
                (is_linked or entry.is_link)
                and _leads_to_unwanted(path, entry.is_folder, selection)
            )
            if is_unwanted and not selection.asks_for(path, entry.is_folder):
                is_obvious = is_projects and _needs_no_note(path, selection)
                contents.held_back += [] if is_obvious else [path]
            elif not entry.is_folder:
                contents.files += [] if _has_template(path, entries, selection) else [path]
            elif entry.is_link and loops(path):
                continue
            elif entry.is_link and _leads_to_any(path, skipped):
                contents.second_names.append(path)
            else:
                visit(path, is_linked or entry.is_link)

    visit(top)
    if in_project:
        own = selection.root / "dist"
        contents.files = [
            path for path in contents.files if path.parent != own or not _is_built(path)
        ]
    return contents


def _listed(folder: Path, selection: Selection, contents: Contents) -> Entries:
    contents.folders.append(folder)
    try:
        return selection.files.entries(folder)
    except OSError as problem:
        contents.failures[folder] = problem
        return {}


def _is_unwanted(name: str, is_projects: bool) -> bool:
    is_own = name.startswith(".") or name in _BUILD_FILES or name in _PROJECT_FOLDERS
    return is_private_name(name) or (is_projects and is_own)


def _needs_no_note(path: Path, selection: Selection) -> bool:
    """Whether a held-back path needs no note.

    That holds for what builds this very project, what that writes, and the folder of its overlays.
    """
    if path.name in ("build", "dist") and reader.is_dir(path):
        return all(each == selection.out or _is_built(each) for each in reader.glob(path, "*"))
    is_site = path.name == "site" and reader.exists(path.with_name("mkdocs.yml"))
    is_output = bool(selection.out and selection.out.is_relative_to(path))
    return is_site or is_output or path.name in _BUILD_FILES or path.name in (".venv", ".claude")


def _is_built(path: Path) -> bool:
    return path.parent.name == "dist" and path.name.endswith((".whl", ".tar.gz", ".zip", "ignore"))


def _leads_to_unwanted(link: Path, is_folder: bool, selection: Selection) -> bool:
    real = selection.through_links(link)
    return is_secret(real.name) or selection.excludes(real, is_folder)


def _has_template(path: Path, entries: Entries, selection: Selection) -> bool:
    name = path.name + TEMPLATE_SUFFIX
    if name not in entries:
        return False
    return selection.renders(path.with_name(name)) and not selection.excludes(path.with_name(name))


def _leads_to_any(link: Path, folders: Collection[Path]) -> bool:
    target = real_path(link)
    return any(real_path(each).is_relative_to(target) for each in folders)
