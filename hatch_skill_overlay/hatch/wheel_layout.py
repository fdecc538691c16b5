"""Where skills go in a wheel, and which of their source files stay out of it."""

from dataclasses import dataclass
from pathlib import Path

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import IncludedFile

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.sources.project.outputs import OutputFile
from hatch_skill_overlay.sources.project.rendering import Rendering
from hatch_skill_overlay.sources.project.skills import BuiltSkill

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
