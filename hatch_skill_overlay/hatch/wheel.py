"""What a wheel holds: finished skills, in the place of what they were made from."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import IncludedFile
from hatchling.builders.wheel import WheelBuilderConfig

from hatch_skill_overlay.hatch.private import (
    PRIVATE_CLASSIFIER,
    Revision,
    is_personal_archive,
    revised,
    screened_files,
    with_files,
    without_left_out,
    without_private,
)
from hatch_skill_overlay.project.outputs import OutputFile
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill


@contextmanager
def skills_in_wheel(
    config: WheelBuilderConfig, rendering: Rendering, *, editable: bool
) -> Iterator[None]:
    root = rendering.project.root
    # Otherwise Hatch refuses a project that has skills and no Python code.
    config.bypass_selection = True
    with TemporaryDirectory(prefix="skill-overlay-") as folder:
        staging = Path(folder)

        def screened(files: list[IncludedFile]) -> list[IncludedFile]:
            kept, holds_personal_text = screened_files(config, rendering, files, staging)
            if holds_personal_text:
                _mark_as_private(config)
            return kept

        def revise(selected: list[IncludedFile]) -> list[IncludedFile]:
            selected = without_private(root, selected)
            layout = layout_of(config, selected)
            raw = raw_material(layout, rendering)
            others = without_left_out(
                config, rendering, [f for f in selected if Path(f.path) not in raw]
            )
            finished = {
                place: _staged(file, staging / "finished" / place)
                for place, file in wheel_places(layout, rendering).items()
                if not is_personal_archive(file.source)
            }
            return with_files(screened(others), finished)

        if editable:
            revision = revised(
                config, "recurse_forced_files", partial(_editable_copies, config, revise)
            )
        else:
            revision = revised(config, "recurse_included_files", revise)
        # `shared-data` and its kin reach the archive by a route of their own.
        shared = revised(
            config, "recurse_explicit_files", lambda files: screened(without_private(root, files))
        )
        with revision, shared, _marked_if_personal(config, rendering):
            yield


def _editable_copies(
    config: WheelBuilderConfig, revise: Revision, forced: list[IncludedFile]
) -> list[IncludedFile]:
    """The part of a standard wheel that an editable one cannot leave in the tree."""
    live = list(config.builder.recurse_selected_project_files())
    # A copied `__init__.py` would be imported in the place of the package in the tree.
    inits = {file.distribution_path for file in live if Path(file.path).name == "__init__.py"}
    copies = set(revise(live + forced)).difference(live)
    return sorted(
        (file for file in copies if file.distribution_path not in inits),
        key=lambda file: file.distribution_path,
    )


def _staged(file: OutputFile, path: Path) -> Path:
    """Write a file outside the project, since Hatch reads what it archives from disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(file.read())
    path.chmod(file.mode | stat.S_IWUSR)
    return path


@contextmanager
def _marked_if_personal(config: WheelBuilderConfig, rendering: Rendering) -> Iterator[None]:
    classifiers = config.builder.metadata.core.classifiers
    original = classifiers.copy()
    if rendering.holds_personal_text:
        _mark_as_private(config)
    try:
        yield
    finally:
        # An sdist that the same process builds next reads the same list.
        classifiers[:] = original


def _mark_as_private(config: WheelBuilderConfig) -> None:
    classifiers = config.builder.metadata.core.classifiers
    if PRIVATE_CLASSIFIER not in classifiers:
        classifiers.append(PRIVATE_CLASSIFIER)


# PART: Where skills go in a wheel, and which of their source files stay out of it.

_INIT = "__init__.py"


@dataclass(frozen=True)
class Layout:
    """What Hatch would ship without the hook: paths in the tree, with their place in the wheel."""

    files: dict[Path, Path]
    packages: dict[Path, Path]
    import_name: str
    strays: frozenset[Path]
    """The files that only `artifacts` selects, which says nothing of where they belong."""

    @property
    def top_packages(self) -> set[Path]:
        return {path for path in self.packages if self.packages.keys().isdisjoint(path.parents)}


def layout_of(config: BuilderConfig, selected: list[IncludedFile]) -> Layout:
    root = Path(config.root)
    files = {Path(file.path): Path(file.distribution_path) for file in selected}
    named = {root / name: Path(config.get_distribution_path(name)) for name in config.packages}
    found = {path.parent: place.parent for path, place in files.items() if path.name == _INIT}
    name = config.builder.normalize_file_name_component(config.builder.metadata.core.name)
    asked = [*named, *found, *(root / each for each in config.only_include)]
    strays = (
        path
        for file in selected
        if file.relative_path and config.path_is_artifact(file.relative_path)
        if not (config.include_spec and config.include_spec.match_file(file.relative_path))
        if not any(map((path := Path(file.path)).is_relative_to, asked))
    )
    return Layout(files, named | found, name, frozenset(strays))


def wheel_places(layout: Layout, rendering: Rendering) -> dict[Path, OutputFile]:
    """Each finished file, by its place in the wheel."""
    project = rendering.project
    if rendering.tree:
        top = _tree_place(layout, project, rendering.tree.top)
        return {top / name: file for name, (_, file) in rendering.outputs().items()}
    return {
        _skill_place(layout, project, skill) / file.path: file
        for skill in sorted(rendering.skills, key=lambda skill: len(skill.folder.parts))
        for file in skill.files
    }


def _tree_place(layout: Layout, project: Project, top: Path) -> Path:
    if project.settings.wheel_dir is not None:
        return Path(project.settings.wheel_dir)
    return _place_in_package(layout, top) or _main_package(layout) / "skills"


def _skill_place(layout: Layout, project: Project, skill: BuiltSkill) -> Path:
    if project.settings.wheel_dir is not None:
        return Path(project.settings.wheel_dir, skill.name)
    return _shipped_place(layout, project, skill) or _main_package(layout) / "skills" / skill.name


def raw_material(layout: Layout, rendering: Rendering) -> set[Path]:
    """The shipped files that the finished skills replace."""
    project = rendering.project
    partials = {path for skill in rendering.skills for path in skill.partials}
    templates = set(filter(project.selection.renders, rendering.inputs))
    stale = {path.with_suffix("") for path in templates}

    # A folder that holds a whole package also holds files that the package itself may read.
    code = {project.root} | {at for top in layout.top_packages for at in (top, *top.parents)}
    skill_folders = {skill.folder for skill in rendering.skills} - code
    around = {*project.search_folders, *(folder.parent for folder in skill_folders)} - code

    def is_raw(path: Path) -> bool:
        if path in templates or path in stale:
            return True
        if path.suffix == ".py" and path.with_name(_INIT) in layout.files:
            return False
        if not skill_folders.isdisjoint(path.parents):
            return True
        is_partial = path in partials or project.selection.renders(path)
        return is_partial and not around.isdisjoint(path.parents)

    return set(filter(is_raw, layout.files)) | layout.strays.intersection(rendering.inputs)


def _shipped_place(layout: Layout, project: Project, skill: BuiltSkill) -> Path | None:
    if skill.folder == project.root:
        return None
    if (place := layout.files.get(skill.source.file)) and skill.source.file not in layout.strays:
        return place.parent
    # The template itself may be excluded, and still lie in a package.
    return _place_in_package(layout, skill.folder)


def _place_in_package(layout: Layout, path: Path) -> Path | None:
    for folder in (path, *path.parents):
        if folder in layout.packages:
            return layout.packages[folder] / path.relative_to(folder)
    return None


def _main_package(layout: Layout) -> Path:
    """The package that is named like the project, or else the first."""
    return min(
        layout.packages.values(),
        key=lambda place: (place.name.lower() != layout.import_name, len(place.parts), place),
        default=Path(layout.import_name),
    )
