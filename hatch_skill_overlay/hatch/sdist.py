"""What an sdist holds: all that the wheel is built from, and nothing personal."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import IncludedFile

from hatch_skill_overlay.context.plugins import manifests_around
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.document.names import OWN_FILES
from hatch_skill_overlay.hatch.config import report_warnings
from hatch_skill_overlay.hatch.private import (
    is_personal_archive,
    revised,
    screened_files,
    with_files,
    without_left_out,
    without_private,
)
from hatch_skill_overlay.overlay.parse import Overlay
from hatch_skill_overlay.project.build import needed_notes
from hatch_skill_overlay.project.project import CARRIED_WORKSPACES, Project
from hatch_skill_overlay.project.rendering import Rendering
from hatch_skill_overlay.project.skills import BuiltSkill


@contextmanager
def sources_in_sdist(config: BuilderConfig, rendering: Rendering) -> Iterator[None]:
    root = rendering.project.root
    inputs = _inputs(rendering)
    carried = inputs | _overlays(rendering)
    report_warnings(config, rendering.project, needed_notes(rendering, inputs.values()))
    originals = {root / place for place in carried}

    def revise(selected: list[IncludedFile]) -> list[IncludedFile]:
        # `sources` may move an input, but the wheel's build looks for it where it was.
        others = [file for file in selected if Path(file.path) not in originals]
        # Hatch would store a link as a link, which may lead nowhere once unpacked.
        real_files = {place: path.resolve() for place, path in carried.items()}
        files = with_files(
            without_left_out(config, rendering, without_private(root, others)), real_files
        )
        return screened_files(config, rendering, files, Path(staging))[0]

    with (
        TemporaryDirectory(prefix="skill-overlay-") as staging,
        revised(config, "recurse_included_files", revise),
    ):
        yield


def _inputs(rendering: Rendering) -> dict[Path, Path]:
    project = rendering.project
    for source in (each for each in project.sources if not each.is_relative_to(project.root)):
        message = "the source folder lies outside the project, where an sdist cannot carry it"
        hint = "Link to it from inside the project and name the link, or build with `-t wheel`."
        raise SkillOverlayError(error("hatch.source-outside", message, source, hint=hint))
    paths = [*project.settings_files, *rendering.inputs]
    # Only a manifest may tell which plugin a skill belongs to, and so which overlay it takes.
    namesakes = [skill.source for skill in rendering.skills if _goes_by_plugin(skill)]
    paths += filter(Path.is_file, manifests_around(namesakes, project.root) if namesakes else ())
    return {path.relative_to(project.root): path for path in paths if not is_personal_archive(path)}


def _goes_by_plugin(skill: BuiltSkill) -> bool:
    return skill.source.has_namesake or any(
        "--" in each.path.parent.name or ":" in "".join(each.header.skills or ())
        for each in skill.overlays
    )


def _overlays(rendering: Rendering) -> dict[Path, Path]:
    carried: dict[Path, Path] = {}
    for skill in rendering.skills:
        for overlay in skill.overlays:
            place = _overlay_place(rendering.project, skill, overlay)
            carried |= {place: overlay.path} if overlay.path.exists() else {}
            carried |= {place.with_name(OWN_FILES) / each.name: each.path for each in overlay.files}
    return carried


def _overlay_place(project: Project, skill: BuiltSkill, overlay: Overlay) -> Path:
    """Where an overlay goes in the sdist, so that a build from that gives it the same rank."""
    if overlay.path.parent == skill.folder or overlay.workspace is None:
        return overlay.path.relative_to(project.root)
    level = project.lookup.workspaces.index(overlay.workspace)
    top = Path(CARRIED_WORKSPACES, str(level)) if level else Path()
    return top / overlay.path.relative_to(overlay.workspace)
