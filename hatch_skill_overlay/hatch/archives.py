"""Change the list of files that Hatch puts in a wheel or an sdist.

A wheel gets finished skills in place of their sources. An sdist gets all that the wheel is built
from. Hatch lets a hook add files but not withhold any: `artifacts` and `force-include` beat every
exclusion, and `sources` rewrites the paths that a hook adds. So the list itself is revised, on its
way from the builder to the archive.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import IncludedFile

from hatch_skill_overlay.context.plugins import manifest_paths_for
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document.names import FILES_FOLDER
from hatch_skill_overlay.hatch.config import HatchBuild
from hatch_skill_overlay.hatch.private import (
    screened_files,
    stage,
    without_left_out,
    without_private,
)
from hatch_skill_overlay.project.commands import CARRIED_OUTPUTS, outputs_for_sdist
from hatch_skill_overlay.project.kits import CARRIED_KITS
from hatch_skill_overlay.project.outputs import OutputFile
from hatch_skill_overlay.project.project import CARRIED_WORKSPACES
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill
from hatch_skill_overlay.project.template_inputs import only_regions
from hatch_skill_overlay.project.zips import PRIVATE_CLASSIFIER, is_personal_archive

_INIT = "__init__.py"

_Revise = Callable[[list[IncludedFile]], list[IncludedFile]]


@contextmanager
def skills_in_wheel(hatch: HatchBuild, rendering: Rendering, is_editable: bool) -> Iterator[None]:
    """While the block runs, Hatch's wheel gets the finished skills and nothing private."""
    config, root = hatch.config, rendering.project.root
    classifiers = config.builder.metadata.core.classifiers
    original_classifiers = classifiers.copy()

    def mark_as_private() -> None:
        if PRIVATE_CLASSIFIER not in classifiers:
            classifiers.append(PRIVATE_CLASSIFIER)

    def screen(files: list[IncludedFile]) -> list[IncludedFile]:
        kept, is_personal = screened_files(hatch, rendering, files, staging)
        if is_personal:
            mark_as_private()
        return kept

    def revise(selected: list[IncludedFile]) -> list[IncludedFile]:
        selected = without_private(root, selected)
        layout = _WheelLayout(config, selected, rendering)
        replaced = layout.replaced_files()
        others = [file for file in selected if Path(file.path) not in replaced]
        finished = {
            place: stage(staging / "finished" / place, file.read(), file.mode)
            for place, file in layout.finished_files().items()
            if not is_personal_archive(file.source)
        }
        return _with_files(screen(without_left_out(config, rendering, others)), finished)

    def revise_editable(forced: list[IncludedFile]) -> list[IncludedFile]:
        """Return the part of a standard wheel that an editable one cannot leave in the tree."""
        live = list(config.builder.recurse_selected_project_files())
        # A copied `__init__.py` would be imported in the place of the package in the tree.
        inits = {file.distribution_path for file in live if Path(file.path).name == _INIT}
        copies = set(revise(live + forced)).difference(live)
        kept = (file for file in copies if file.distribution_path not in inits)
        return sorted(kept, key=lambda file: file.distribution_path)

    revision = _revised(config, "recurse_included_files", revise)
    if is_editable:
        revision = _revised(config, "recurse_forced_files", revise_editable)
    # `shared-data` and its kin reach the archive by a route of their own.
    shared = _revised(config, "recurse_explicit_files", lambda f: screen(without_private(root, f)))
    with TemporaryDirectory(prefix="skill-overlay-") as folder, revision, shared:
        staging = Path(folder)
        if rendering.holds_personal_text:
            mark_as_private()
        try:
            yield
        finally:
            # An sdist that the same process builds next reads the same list.
            classifiers[:] = original_classifiers


@contextmanager
def sources_in_sdist(hatch: HatchBuild, rendering: Rendering) -> Iterator[None]:
    """While the block runs, Hatch's sdist gets the skills' sources and nothing private."""
    root, inputs = rendering.project.root, _sdist_inputs(rendering)
    if rendering.publication:
        hatch.report(rendering.publication.needed_notes(inputs.values()))
    carried = inputs | _sdist_overlays(rendering) | _sdist_kits(rendering)
    originals = {root / place for place in carried}
    # Hatch would store a link as a link, which may lead nowhere once unpacked.
    real_files = {place: path.resolve() for place, path in carried.items()}

    def revise(selected: list[IncludedFile]) -> list[IncludedFile]:
        # `sources` may move an input, but the wheel's build looks for it where it was.
        others = [file for file in selected if Path(file.path) not in originals]
        others = without_left_out(hatch.config, rendering, without_private(root, others))
        kept = screened_files(hatch, rendering, _with_files(others, real_files), Path(staging))[0]
        made = _sdist_regions(rendering, selected)
        if outputs := outputs_for_sdist(rendering.project):
            made[Path(CARRIED_OUTPUTS)] = outputs
        staged = {place: stage(Path(staging, "made", place), made[place], 0o644) for place in made}
        return _with_files(kept, staged)

    with (
        TemporaryDirectory(prefix="skill-overlay-") as staging,
        _revised(hatch.config, "recurse_included_files", revise),
    ):
        yield


@contextmanager
def _revised(config: BuilderConfig, method: str, revise: _Revise) -> Iterator[None]:
    """Pass the files that one of the builder's `recurse_*` methods finds through `revise`."""
    original = getattr(config.builder, method)
    setattr(config.builder, method, lambda *arguments: revise(list(original(*arguments))))
    try:
        yield
    finally:
        setattr(config.builder, method, original)


def _with_files(selected: list[IncludedFile], added: dict[Path, Path]) -> list[IncludedFile]:
    """Add or replace files. `added` maps each place in the archive to the file to read."""
    kept = [file for file in selected if Path(file.distribution_path) not in added]
    places = sorted(added, key=Path.as_posix)
    return kept + [IncludedFile(str(added[place]), "", str(place)) for place in places]


class _WheelLayout:
    """Decides where skills go in a wheel, from the files that Hatch would ship without the hook."""

    def __init__(
        self, config: BuilderConfig, selected: list[IncludedFile], rendering: Rendering
    ) -> None:
        self._rendering, self._project = rendering, rendering.project
        root, builder = Path(config.root), config.builder
        self._import_name = builder.normalize_file_name_component(builder.metadata.core.name)
        # These two map a path in the project to its place in the wheel.
        self._files = {Path(file.path): Path(file.distribution_path) for file in selected}
        self._packages = {root / n: Path(config.get_distribution_path(n)) for n in config.packages}
        for path, place in self._files.items():
            if path.name == _INIT:
                self._packages[path.parent] = place.parent
        # That `artifacts` alone selects a file says nothing about where the file belongs.
        included = [*self._packages, *(root / each for each in config.only_include)]
        self._mere_artifacts = {
            Path(file.path)
            for file in selected
            if file.relative_path and config.path_is_artifact(file.relative_path)
            if not (config.include_spec and config.include_spec.match_file(file.relative_path))
            if not any(map(Path(file.path).is_relative_to, included))
        }

    def finished_files(self) -> dict[Path, OutputFile]:
        """Return each finished file, by its place in the wheel."""
        rendering, chosen = self._rendering, self._project.settings.wheel_dir
        top = self._main_package() / "skills" if chosen is None else Path(chosen)
        if rendering.tree:
            if chosen is None:
                top = self._place_in_package(rendering.tree.top) or top
            return {top / name: file for name, (_, file) in rendering.outputs().items()}
        files: dict[Path, OutputFile] = {}
        for skill in sorted(rendering.skills, key=lambda skill: len(skill.folder.parts)):
            shipped = self._shipped_place(skill) if chosen is None else None
            files |= {(shipped or top / skill.name) / file.path: file for file in skill.files}
        return files

    def replaced_files(self) -> set[Path]:
        """Return the shipped files that the finished skills replace."""
        rendering, project = self._rendering, self._project
        partials = {path for skill in rendering.skills for path in skill.partials}
        templates = set(filter(project.selection.renders, rendering.inputs))
        stale_outputs = {path.with_suffix("") for path in templates}
        # A folder that holds a whole package also holds files that the package itself may read.
        tops = (path for path in self._packages if self._packages.keys().isdisjoint(path.parents))
        code = {project.root, *(folder for top in tops for folder in (top, *top.parents))}
        skill_folders = {skill.folder for skill in rendering.skills} - code
        source_folders = {*project.search_folders, *(each.parent for each in skill_folders)} - code

        def is_replaced(path: Path) -> bool:
            if path in templates or path in stale_outputs:
                return True
            if path.suffix == ".py" and path.with_name(_INIT) in self._files:
                return False
            if not skill_folders.isdisjoint(path.parents):
                return True
            is_partial = path in partials or project.selection.renders(path)
            return is_partial and not source_folders.isdisjoint(path.parents)

        return {*filter(is_replaced, self._files), *self._mere_artifacts & set(rendering.inputs)}

    def _shipped_place(self, skill: BuiltSkill) -> Path | None:
        """Return the place of the skill's folder, if Hatch ships that folder anyway."""
        if skill.folder == self._project.root:
            return None
        if skill.source.file in self._files and skill.source.file not in self._mere_artifacts:
            return self._files[skill.source.file].parent
        # The template itself may be excluded, and still lie in a package.
        return self._place_in_package(skill.folder)

    def _place_in_package(self, path: Path) -> Path | None:
        for folder in (path, *path.parents):
            if folder in self._packages:
                return self._packages[folder] / path.relative_to(folder)
        return None

    def _main_package(self) -> Path:
        """Return the package that is named like the project, or else the first."""
        return min(
            self._packages.values(),
            key=lambda place: (place.name.lower() != self._import_name, len(place.parts), place),
            default=Path(self._import_name),
        )


def _sdist_inputs(rendering: Rendering) -> dict[Path, Path]:
    """Return the settings and the skills' sources, by their places in the sdist."""
    project = rendering.project
    for source in (each for each in project.sources if not each.is_relative_to(project.root)):
        message = "the source folder lies outside the project, where an sdist cannot carry it"
        hint = "Link to it from inside the project and name the link, or build with `-t wheel`."
        raise SkillOverlayError(error("settings.invalid", message, source, hint=hint))
    own = (p for p in rendering.inputs if p.is_relative_to(project.root))
    paths = [*project.settings_files, *(p for p in own if not project.packaged_kit_of(p))]
    # Only a manifest may tell which plugin a skill belongs to, and so which overlay it takes.
    if sources := [skill.source for skill in rendering.skills if _needs_plugin_name(skill)]:
        paths += filter(Path.is_file, manifest_paths_for(sources, project.root))
    return {path.relative_to(project.root): path for path in paths if not is_personal_archive(path)}


def _sdist_regions(rendering: Rendering, selected: list[IncludedFile]) -> dict[Path, bytes]:
    """Return the quoted regions of each file that the sdist would otherwise not hold at all."""
    project = rendering.project
    whole = {*project.settings_files, *(Path(file.path) for file in selected)}
    whole.update(file.source for _, file in rendering.outputs().values())
    return {
        path.relative_to(project.root): only_regions(path, list(filter(None, regions)))
        for path, regions in project.regions_read.items()
        if None not in regions and path not in whole
    }


def _sdist_kits(rendering: Rendering) -> dict[Path, Path]:
    """Return the kits' settings, and those of their files that the skills use."""
    overlays = [each for skill in rendering.skills for each in skill.overlays]
    carried: dict[Path, Path] = {}
    for number, kit in enumerate(rendering.project.kits):
        paths = [path for path in rendering.inputs if path.is_relative_to(kit.folder / "templates")]
        for overlay in (each for each in overlays if each.workspace == kit.folder):
            paths += (overlay.path, *(file.path for file in overlay.files))
        top = Path(CARRIED_KITS, str(number))
        present = filter(Path.exists, (*kit.settings_files, *paths))
        carried |= {top / path.relative_to(kit.folder): path for path in present}
    return carried


def _needs_plugin_name(skill: BuiltSkill) -> bool:
    """Return whether the skill can be matched to its overlays only by its plugin's name."""
    return skill.source.has_namesake or any(
        "--" in each.path.parent.name or ":" in "".join(each.header.skills or ())
        for each in skill.overlays
    )


def _sdist_overlays(rendering: Rendering) -> dict[Path, Path]:
    """Return the overlays and their files, by places that give each the same rank in the sdist."""
    project, carried = rendering.project, {}
    for skill in rendering.skills:
        for overlay in skill.overlays:
            if overlay.path.parent == skill.folder or overlay.workspace is None:
                place = overlay.path.relative_to(project.root)
            elif overlay.workspace not in project.lookup.workspaces:
                continue  # It is a kit's.
            else:
                level = project.lookup.workspaces.index(overlay.workspace)
                top = Path(CARRIED_WORKSPACES, str(level)) if level else Path()
                place = top / overlay.path.relative_to(overlay.workspace)
            if overlay.path.exists():
                carried[place] = overlay.path
            carried |= {
                place.with_name(FILES_FOLDER) / each.name: each.path for each in overlay.files
            }
    return carried
