"""Check a workspace whole: its own skills, each `X.yaml`, and each runx graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hatch_skill_overlay.check.installed import layer_problems, loaded_files
from hatch_skill_overlay.check.skills import SkillsReport, check_loaded, check_paths
from hatch_skill_overlay.context.places import Places, places_around
from hatch_skill_overlay.context.project import find_root, load_project
from hatch_skill_overlay.context.settings import Table
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, unique
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import bytes_in
from hatch_skill_overlay.document.names import WRAPPER_FILE
from hatch_skill_overlay.document.text import decode
from hatch_skill_overlay.overlay.layers import LayerChoice
from hatch_skill_overlay.pins.search import WRAPPERS_FOLDER, is_yaml, wrapper_files, yaml_files
from hatch_skill_overlay.sources.project.skills import BuiltSkill

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.graph import GraphStep
    from hatch_skill_overlay.pins.lint import Governed


@dataclass(frozen=True)
class Report:
    skills: tuple[BuiltSkill, ...] = ()
    governed: tuple[Governed, ...] = ()
    steps: tuple[GraphStep, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()


def check_all(
    paths: Sequence[Path],
    here: Path,
    overrides: Table,
    layers: LayerChoice | None = None,
    registry: Path | None = None,
) -> Report:
    """Check all that lies at these paths, or with none the project that `here` lies in."""
    reports: dict[Path, Report] = {}
    loaded: dict[Path, SkillsReport] = {}
    unapplied: list[Diagnostic] = []
    for path in paths or [find_root(here) or here]:
        places = places_around(_settings_folder(path, here))
        if files := loaded_files(path, places):
            loaded[path] = check_loaded(files, load_project(places.project.root, overrides))
        if layers is None or layers:
            unapplied += layer_problems(path, places)
        if reader.is_dir(path) or _is_yaml_file(path):
            files = list(yaml_files(path, places.project.out)) if reader.is_dir(path) else [path]
            files += [] if paths else wrapper_files(places)
            reports[path] = _check_yaml(list(dict.fromkeys(files)), places, registry)
    governed = {each.wrapper.path: each for report in reports.values() for each in report.governed}
    steps = dict.fromkeys(step for report in reports.values() for step in report.steps)
    found = [each for report in reports.values() for each in report.diagnostics]

    checked = list(loaded.values())
    others = [path for path in paths if not (_is_yaml_file(path) or path in loaded)]
    if others or not (paths or loaded):
        borrowed = [*_borrowed_folders(list(governed.values())), *([registry] if registry else [])]
        governing = [path for path, report in reports.items() if report != Report()]
        checked.append(check_paths(others, here, overrides, layers, borrowed, governing))
    own = [each for report in checked for each in report.diagnostics]
    said = {(each.id, each.path, each.line) for each in own}
    own += (each for each in unapplied if (each.id, each.path, each.line) not in said)
    skills = tuple(skill for report in checked for skill in report.skills)
    return Report(skills, tuple(governed.values()), tuple(steps), unique([*own, *found]))


def _is_yaml_file(path: Path) -> bool:
    return is_yaml(path) and reader.is_file(path)


def _settings_folder(path: Path, here: Path) -> Path:
    """The folder whose settings and installed skills count for a path."""
    folder = path if reader.is_dir(path) else path.parent
    above = (each.parent for each in (folder, *folder.parents) if each.name == WRAPPERS_FOLDER)
    return find_root(folder) or next(above, here if path.is_relative_to(here) else folder)


def _may_be_graph(file: Path) -> bool:
    return "steps" in decode(bytes_in(file), errors="replace")


def _check_yaml(files: Sequence[Path], places: Places, registry: Path | None) -> Report:
    graphs = list(filter(_may_be_graph, files))
    wrappers = [file for file in files if file.name == WRAPPER_FILE]
    if not (graphs or wrappers):
        return Report()
    from hatch_skill_overlay.pins.graph import bounded, read_steps
    from hatch_skill_overlay.pins.lint import examine_files

    project = places.project
    steps: list[GraphStep] = []
    found: list[Diagnostic] = []
    for file in graphs:
        try:
            steps += read_steps(file)
        except SkillOverlayError as problem:
            found += problem.diagnostics
    targets = filter(None, (step.target(project.root) for step in steps))
    in_reach = [*filter(is_yaml, targets), *(wrapper_files(places) if steps else ())]
    known = examine_files(dict.fromkeys([*wrappers, *in_reach]), places, registry)
    steps = [bounded(step, known, project) for step in steps]
    wanted = {*wrappers, *(step.overlay for step in steps)}
    governed = [each for each in known if each.wrapper.path in wanted]
    found += (each for one in governed for each in one.diagnostics)
    found += (each for step in steps for each in step.diagnostics)
    kept = project.settings.without_ignored(found)
    return Report((), tuple(governed), tuple(steps), kept)


def _borrowed_folders(governed: Sequence[Governed]) -> Iterator[Path]:
    for each in governed:
        if each.borrowed and not each.borrowed.plan:
            yield each.borrowed.file.parent
        if each.wrapper.registry:
            yield absolute_path(each.wrapper.registry, each.wrapper.root)
