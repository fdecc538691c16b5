"""Change the list of files that Hatch puts in a wheel or an sdist, and keep it from leaking.

A wheel gets finished skills in place of their sources. An sdist gets all that the wheel is built
from. Hatch lets a hook add files but not withhold any: `artifacts` and `force-include` beat every
exclusion, and `sources` rewrites the paths that a hook adds. So the list itself is revised, on its
way from the builder to the archive.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import IncludedFile

from hatch_skill_overlay.context.agents import PROJECT_FOLDERS
from hatch_skill_overlay.context.plugins import manifest_paths_for
from hatch_skill_overlay.context.settings import PYPROJECT
from hatch_skill_overlay.diagnostics import SkillOverlayError, error, has_errors
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.git import is_ignored, is_tracked
from hatch_skill_overlay.disk.reader import bytes_or_none, real_path
from hatch_skill_overlay.document.names import FILES_FOLDER, OUTPUT_MANIFEST, is_in_overlay
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.hatch.config import HatchBuild
from hatch_skill_overlay.project.build import unpublished_file_test
from hatch_skill_overlay.project.commands import CARRIED_OUTPUTS, outputs_for_sdist
from hatch_skill_overlay.project.kits import CARRIED_KITS
from hatch_skill_overlay.project.out_folder import ignore_rule, shared_file_error
from hatch_skill_overlay.project.outputs import OutputFile
from hatch_skill_overlay.project.project import CARRIED_WORKSPACES, is_package_skills
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill
from hatch_skill_overlay.project.template_inputs import only_regions
from hatch_skill_overlay.project.zips import PRIVATE_CLASSIFIER, is_personal_archive

_INIT = "__init__.py"
_PRIVATE_FOLDERS = (".claude", ".skill-overlay", *PROJECT_FOLDERS)

_Files = list[IncludedFile]


class HatchArchive:
    """The archive that Hatch writes next. Closing `undo` takes back every change to the builder."""

    def __init__(self, hatch: HatchBuild, rendering: Rendering, undo: ExitStack) -> None:
        self._hatch, self._rendering, self._undo = hatch, rendering, undo
        self._builder, self._root = hatch.config.builder, rendering.project.root
        self._staging = Path(undo.enter_context(TemporaryDirectory(prefix="skill-overlay-")))

    def make_wheel(self, is_editable: bool) -> None:
        """Give the wheel the finished skills, and nothing private."""
        if self._rendering.holds_personal_text:
            self._mark_as_private()
        if is_editable:
            self._revise("recurse_forced_files", self._editable_files)
        else:
            self._revise("recurse_included_files", self._wheel_files)
        # `shared-data` and its kin reach the archive by a route of their own.
        self._revise(
            "recurse_explicit_files",
            lambda files: self._screened(_without_private(self._root, files)),
        )

    def make_sdist(self) -> None:
        """Give the sdist the skills' sources, and nothing private."""
        rendering, inputs = self._rendering, _sdist_inputs(self._rendering)
        if rendering.publication:
            self._hatch.report(rendering.publication.needed_notes(inputs.values()))
        carried = inputs | _sdist_overlays(rendering) | _sdist_kits(rendering)
        self._revise("recurse_included_files", lambda files: self._sdist_files(files, carried))

    def _wheel_files(self, selected: _Files) -> _Files:
        selected = _without_private(self._root, selected)
        layout = _WheelLayout(self._hatch.config, selected, self._rendering)
        replaced = layout.replaced_files()
        others = [file for file in selected if Path(file.path) not in replaced]
        finished = {
            place: self._stage(place, file.read(), file.mode)
            for place, file in layout.finished_files().items()
            if not is_personal_archive(file.source)
        }
        return _with_files(self._screened(self._without_left_out(others)), finished)

    def _editable_files(self, forced: _Files) -> _Files:
        """Return the part of a standard wheel that an editable one cannot leave in the tree."""
        live = list(self._builder.recurse_selected_project_files())
        # A copied `__init__.py` would be imported in the place of the package in the tree.
        inits = {file.distribution_path for file in live if Path(file.path).name == _INIT}
        copies = set(self._wheel_files(live + forced)).difference(live)
        kept = (file for file in copies if file.distribution_path not in inits)
        return sorted(kept, key=lambda file: file.distribution_path)

    def _sdist_files(self, selected: _Files, carried: dict[Path, Path]) -> _Files:
        # `sources` may move an input, but the wheel's build looks for it where it was.
        originals = {self._root / place for place in carried}
        others = [file for file in selected if Path(file.path) not in originals]
        others = self._without_left_out(_without_private(self._root, others))
        # Hatch would store a link as a link, which may lead nowhere once unpacked.
        real_files = {place: path.resolve() for place, path in carried.items()}
        made = _sdist_regions(self._rendering, selected)
        if outputs := outputs_for_sdist(self._rendering.project):
            made[Path(CARRIED_OUTPUTS)] = outputs
        staged = {place: self._stage(place, content, 0o644) for place, content in made.items()}
        return _with_files(self._screened(_with_files(others, real_files)), staged)

    def _without_left_out(self, files: _Files) -> _Files:
        """Drop the files that the skills leave out, unless another hook added them."""
        is_left_out, config = unpublished_file_test(self._rendering), self._hatch.config

        def is_from_hook(file: IncludedFile) -> bool:
            return not file.relative_path or config.path_is_build_artifact(file.relative_path)

        return [file for file in files if not is_left_out(Path(file.path)) or is_from_hook(file)]

    def _screened(self, files: _Files) -> _Files:
        """Return the files that may ship, with personal blocks cut out of them."""
        assert self._rendering.screen
        # Hatch copies these into the metadata.
        names = filter(None, (PYPROJECT, self._builder.metadata.core.readme_path))
        verbatim, paths = [self._root / name for name in names], [Path(f.path) for f in files]
        with self._hatch.aborting_on_error():
            result = self._rendering.screen.judge(paths, verbatim=verbatim)
            if has_errors(result.diagnostics):
                raise SkillOverlayError(*result.diagnostics)
        self._hatch.report(result.diagnostics)
        if result.holds_personal_text:
            self._mark_as_private()
        kept = []
        for path, file in zip(paths, files, strict=True):
            if path in result.cut:
                place = Path(digest(os.fsencode(path)))
                copy = self._stage(place, result.cut[path], path.stat().st_mode)
                file = IncludedFile(str(copy), file.relative_path, file.distribution_path)
            if path not in result.left_out:
                kept.append(file)
        return kept

    def _mark_as_private(self) -> None:
        classifiers = self._builder.metadata.core.classifiers
        if PRIVATE_CLASSIFIER not in classifiers:
            classifiers.append(PRIVATE_CLASSIFIER)
            # An sdist that the same process builds next reads the same list.
            self._undo.callback(classifiers.remove, PRIVATE_CLASSIFIER)

    def _revise(self, method: str, revise: Callable[[_Files], _Files]) -> None:
        """Pass the files that one of the builder's `recurse_*` methods finds through `revise`."""
        original = getattr(self._builder, method)
        setattr(self._builder, method, lambda *arguments: revise(list(original(*arguments))))
        self._undo.callback(setattr, self._builder, method, original)

    def _stage(self, place: Path, content: bytes, mode: int) -> Path:
        """Write a temporary file and return its path. Hatch archives only files on disk."""
        path = self._staging / place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(mode | stat.S_IWUSR)
        return path


def require_untracked(archives: Iterable[Path]) -> None:
    """Raise if git tracks any of these archives, which are to hold personal text."""
    if tracked := list(filter(is_tracked, archives)):
        raise SkillOverlayError(*map(shared_file_error, tracked))


def make_git_ignore(archives: Iterable[Path]) -> None:
    """Add private archives of one folder to its `.gitignore`. Raise if git tracks one."""
    if paths := [path for path in archives if not is_ignored(path, path.parent)]:
        require_untracked(paths)
        file = paths[0].with_name(".gitignore")
        old = bytes_or_none(file) or b"# These archives hold personal text.\n/.gitignore"
        rules = b"".join(ignore_rule(path.name) for path in paths)
        commit(Plan.of([Change.to(file, old.removesuffix(b"\n") + b"\n" + rules)]))


def _without_private(root: Path, files: _Files) -> _Files:
    """Return the files without raw overlays, agents' folders and the output of earlier builds."""
    # The project's own place says nothing: it may well lie in `.claude/worktrees/`.
    root_and_above = {root, *root.parents}

    @cache
    def is_private_folder(folder: Path) -> bool:
        if folder in root_and_above or folder == folder.parent:
            return False
        is_agents = any(map(folder.match, _PRIVATE_FOLDERS)) and not is_package_skills(folder)
        return is_agents or (folder / OUTPUT_MANIFEST).is_file() or is_private_folder(folder.parent)

    def is_private(path: Path) -> bool:
        if is_private_folder(path.parent) or is_personal_archive(path):
            return True
        return is_in_overlay(path) or is_in_overlay(real_path(path))

    return [file for file in files if not is_private(Path(file.path))]


def _with_files(selected: _Files, added: dict[Path, Path]) -> _Files:
    """Add or replace files. `added` maps each place in the archive to the file to read."""
    kept = [file for file in selected if Path(file.distribution_path) not in added]
    places = sorted(added, key=Path.as_posix)
    return kept + [IncludedFile(str(added[place]), "", str(place)) for place in places]


class _WheelLayout:
    """Decides where skills go in a wheel, from the files that Hatch would ship without the hook."""

    def __init__(self, config: BuilderConfig, selected: _Files, rendering: Rendering) -> None:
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
        message = "an sdist cannot include the skills, because they are outside the project"
        hint = "Build with '-t wheel', or link the folder into the project and use the link."
        raise SkillOverlayError(error("settings.invalid", message, source, hint=hint))
    own = (p for p in rendering.inputs if p.is_relative_to(project.root))
    paths = [*project.settings_files, *(p for p in own if not project.packaged_kit_of(p))]
    # Only a manifest may tell which plugin a skill belongs to, and so which overlay it takes.
    if sources := [skill.source for skill in rendering.skills if _needs_plugin_name(skill)]:
        paths += filter(Path.is_file, manifest_paths_for(sources, project.root))
    return {path.relative_to(project.root): path for path in paths if not is_personal_archive(path)}


def _sdist_regions(rendering: Rendering, selected: _Files) -> dict[Path, bytes]:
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
