"""Decide what goes into an output.

That is the files that belong to a skill, without their personal blocks, as far as Hatch and git
allow them to be published.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hatch_skill_overlay.context.settings import PYPROJECT, SETTINGS_FILE
from hatch_skill_overlay.context.skill_files import (
    Entries,
    FileSelection,
    SkillSource,
    is_private_name,
    is_secret_name,
    setting_line,
)
from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    note,
    short_path,
    some_of,
    warning,
)
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.git import Listings, is_ignored, is_valid_pattern
from hatch_skill_overlay.disk.paths import (
    is_looping_link,
    lies_in,
    match_patterns,
    name_from_root,
    pattern_for,
)
from hatch_skill_overlay.disk.reader import real_path
from hatch_skill_overlay.document import comments
from hatch_skill_overlay.document.names import (
    SITE_SETTINGS,
    TEMPLATE_SUFFIX,
    is_litter,
    is_skill_file,
)
from hatch_skill_overlay.document.text import table_under
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.overlay.slot import without_layer
from hatch_skill_overlay.project.finder import OUTPUT_FOLDERS
from hatch_skill_overlay.project.project import Project

Target = Literal["wheel", "sdist", "skill", "site"]

_BUILD_FILES = frozenset(
    {PYPROJECT, SETTINGS_FILE, "hatch.toml", *SITE_SETTINGS, "uv.lock", "PKG-INFO"}
    | {".gitignore", ".gitattributes"}
)
_PROJECT_FOLDERS = OUTPUT_FOLDERS | {"build", "test", "tests"}
_MOST_COPIES = 32
"""Links to folders with links in them can double a skill's files at each step."""
_PERSONAL_BLOCK = comments.begin(Layer.PERSONAL)


@dataclass
class Contents:
    """The files that were found below a folder."""

    files: list[Path] = field(default_factory=list)
    held_back: list[Path] = field(default_factory=list)
    """Private files and folders, left out unless a `!` pattern in `exclude` asks for them."""
    folders: list[Path] = field(default_factory=list)
    """Every folder that was listed."""
    links_to_skills: list[Path] = field(default_factory=list)
    """Links to the folders of other skills."""
    failures: dict[Path, OSError] = field(default_factory=dict)

    def notes(self, folder: Path, selection: FileSelection) -> Iterator[Diagnostic]:
        """Yield a note that names the held-back files, with the setting that takes one."""
        if self.held_back:
            names = some_of([name_from_root(path, folder) for path in self.held_back])
            pattern = f"!{pattern_for(self.held_back[0], selection.root)}"
            line = setting_line("exclude", [*selection.exclude, pattern])
            message = "these files are not copied, as they look private or are not for agents"
            hint = f"To include one, list it with a '!': {line}"
            yield note("file.left-out", f"{message}: {names}", folder, hint)


def skill_contents(
    skill: SkillSource, selection: FileSelection, in_project: bool = False
) -> Contents:
    """List the files of a skill, other than its `SKILL.md` or that file's template."""
    contents = list_contents(skill.folder, selection, frozenset(skill.apart), in_project)
    contents.files = [
        path
        for path in contents.files
        if not (path.parent == skill.folder and is_skill_file(path.name))
        or selection.output_path(path).suffix.lower() == TEMPLATE_SUFFIX
    ]
    return contents


def list_contents(
    top: Path, selection: FileSelection, other_skills: Collection[Path], in_project: bool
) -> Contents:
    """List the files below `top`, without litter, excluded files and the folders `other_skills`.

    With `in_project`, the project's own settings, tests and archives are left out too.
    """
    contents, copies = Contents(), Counter[Path]()

    def visit(folder: Path, is_behind_link: bool) -> None:
        _count_copy(real_path(folder) if is_behind_link else folder, copies)
        entries = _list_folder(folder, selection, contents)
        if folder != top and selection.is_generated(folder, entries):
            return
        is_root = in_project and folder == selection.root
        for name, (is_folder, is_link) in entries.items():
            path = folder / name
            if is_litter(name) or path in other_skills or selection.excludes(path, is_folder):
                continue
            is_private = is_private_name(name) or (is_root and _is_projects_own(name))
            if is_link or is_behind_link:
                is_private |= _leads_to_private(path, is_folder, selection)
            if is_private and not selection.includes_explicitly(path, is_folder):
                contents.held_back += [] if is_root and _needs_no_note(path, selection) else [path]
            elif not is_folder:
                is_output = in_project and _is_built_archive(path, selection)
                is_output |= _is_output_of_template(path, entries, selection)
                contents.files += [] if is_output else [path]
            elif is_link and is_looping_link(path):
                continue
            elif is_link and any(lies_in(real_path(s), real_path(path)) for s in other_skills):
                contents.links_to_skills.append(path)
            else:
                visit(path, is_behind_link or is_link)

    visit(top, is_behind_link=False)
    return contents


def without_personal_blocks(text: str, name: str) -> str:
    """Return the text of the file `name` without the blocks that our comments mark as personal."""
    starts = (f"\n{_PERSONAL_BLOCK}", f"\r{_PERSONAL_BLOCK}")
    has_block = text.startswith(_PERSONAL_BLOCK) or any(start in text for start in starts)
    # In Python the comments can only be part of a string.
    return without_layer(text, Layer.PERSONAL) if has_block and not name.endswith(".py") else text


def personal_blocks_cut_warning(path: Path) -> Diagnostic:
    """Return the warning that personal blocks were cut out of the file's copy."""
    message = "this file contains a copy of your personal overlay, which the build leaves out"
    hint = "Before you commit the file, delete from 'begin personal' to 'end personal'."
    return warning("publish.personal", message, path, hint=hint)


def _count_copy(folder: Path, copies: Counter[Path]) -> None:
    copies[folder] += 1
    if copies[folder] > _MOST_COPIES:
        message = f"more than {_MOST_COPIES} symbolic links in one skill lead to this folder"
        hint = "Remove the links that the skill does not need."
        raise SkillOverlayError(error("file.too-large", message, folder, hint=hint))


def _list_folder(folder: Path, selection: FileSelection, contents: Contents) -> Entries:
    contents.folders.append(folder)
    try:
        return selection.files.entries(folder)
    except OSError as problem:
        contents.failures[folder] = problem
        return {}


def _leads_to_private(link: Path, is_folder: bool, selection: FileSelection) -> bool:
    real = selection.resolved_path(link)
    return is_secret_name(real.name) or selection.excludes(real, is_folder)


def _is_projects_own(name: str) -> bool:
    """Return whether a name in the root is hidden, or is for the project's builds or tests."""
    return name.startswith(".") or name in _BUILD_FILES or name in _PROJECT_FOLDERS


def _needs_no_note(path: Path, selection: FileSelection) -> bool:
    """Return whether a path in the root is the project's build settings, output or overlays."""
    if path.name in ("build", "dist") and reader.is_dir(path):
        inside = reader.glob(path, "*")
        return all(each == selection.out or _is_built_archive(each, selection) for each in inside)
    is_site = path.name == "site" and any(reader.exists(path.with_name(n)) for n in SITE_SETTINGS)
    is_output = bool(selection.out and selection.out.is_relative_to(path))
    return is_site or is_output or path.name in _BUILD_FILES or path.name in (".venv", ".claude")


def _is_built_archive(path: Path, selection: FileSelection) -> bool:
    is_named_so = path.name.endswith((".whl", ".tar.gz", ".zip", "ignore"))
    return is_named_so and path.parent == selection.root / "dist"


def _is_output_of_template(path: Path, entries: Entries, selection: FileSelection) -> bool:
    if path.name + TEMPLATE_SUFFIX not in entries:
        return False
    template = path.with_name(path.name + TEMPLATE_SUFFIX)
    return selection.renders(template) and not selection.excludes(template)


@dataclass(frozen=True)
class Publication:
    """The rules by which Hatch's `exclude` and git keep files out of an archive or a site."""

    selection: FileSelection
    exclude: tuple[str, ...]
    artifacts: tuple[str, ...]
    """Patterns of files that are published in spite of all other rules."""
    obeys_git: bool
    withheld_skills: frozenset[Path] = frozenset()
    _listings: Listings = field(default_factory=dict, compare=False)
    _ignored: dict[Path, bool] = field(default_factory=dict, compare=False)

    @classmethod
    def for_target(cls, project: Project, target: Target) -> Publication:
        """Read the rules from Hatch's settings.

        Hatch lets a target's list replace the general one. Zips and sites also obey the wheel's.
        """
        general = project.hatch.build
        wheel = table_under(general, "targets", "wheel")
        own = {**general, **table_under(general, "targets", target)}
        tables = [own] if target in ("wheel", "sdist") else [general, wheel, own]
        # The wheel is built from the sdist, which therefore needs the wheel's artifacts.
        artifacts = _valid_patterns_under("artifacts", *tables, wheel)
        for name in _valid_patterns_under("force-include", *tables, wheel):
            artifacts += (f"/{name.removeprefix('./')}",)
        # Git's rules were applied when the sdist was made, and it has lost which files git tracks.
        obeys_git = not (project.from_sdist or own.get("ignore-vcs"))
        return cls(
            project.selection, _valid_patterns_under("exclude", *tables), artifacts, obeys_git
        )

    def withholds(self, path: Path) -> bool:
        """Return whether the file stays out. Hatch may exclude a template and keep its output."""
        names = (path, self.selection.output_path(path))
        if any(self._matches(self.artifacts, each) for each in names):
            return False
        if all(self._matches(self.exclude, each) for each in names):
            return True
        if self._is_ignored_by_git(path) or not self.withheld_skills.isdisjoint(path.parents):
            return True
        real = self.selection.resolved_path(path) if self.exclude else path
        return real != path and self.withholds(real)

    def withheld_notes(self, paths: Sequence[Path], folder: Path) -> Iterator[Diagnostic]:
        """Yield a note that names withheld files or skills by their paths from `folder`."""
        if paths:
            names = some_of([name_from_root(path, folder) for path in paths])
            message = "these files are not published, as git ignores or Hatch excludes them"
            line = setting_line("artifacts", [pattern_for(paths[0], self.selection.root)])
            hint = f"To publish a file anyway, list it under [tool.hatch.build], as in {line}"
            yield note("publish.left-out", f"{message}: {names}", folder, hint)

    def needed_notes(self, paths: Iterable[Path]) -> Iterator[Diagnostic]:
        """Yield a note that names those of a build's inputs that the rules would leave out."""
        needed = {
            short_path(path, self.selection.root)
            for path in set(paths)
            if self._matches(self.exclude, path) or self._is_ignored_by_git(path)
            if not self._matches(self.artifacts, path)
        }
        if needed:
            names = some_of(needed)
            message = (
                "skills use these files, "
                f"so they are published despite .gitignore or 'exclude': {names}"
            )
            yield note(
                "publish.needed",
                message,
                hint="To keep a file private, stop using it in the skill.",
            )

    def _matches(self, patterns: tuple[str, ...], path: Path) -> bool:
        return bool(patterns and match_patterns(patterns, path, self.selection.root))

    def _is_ignored_by_git(self, path: Path) -> bool:
        if self.obeys_git and path not in self._ignored:
            self._ignored[path] = is_ignored(path, self.selection.root, self._listings)
        return self._ignored.get(path, False)


def _valid_patterns_under(key: str, *tables: Mapping[str, Any]) -> tuple[str, ...]:
    lists = (table[key] for table in tables if isinstance(table.get(key), list | dict))
    return tuple(filter(is_valid_pattern, (str(each) for values in lists for each in values)))
