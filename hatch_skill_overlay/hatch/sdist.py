"""What an sdist holds: all that the wheel is built from, and nothing personal."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import IncludedFile

from hatch_skill_overlay.agents import PROJECT_FOLDERS
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.hatch.private import is_personal_archive, without_private
from hatch_skill_overlay.hatch.selection import revised, with_files
from hatch_skill_overlay.overlay.base import without_layer
from hatch_skill_overlay.overlay.find import OVERLAY_FILE
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.render.plan import Plan
from hatch_skill_overlay.render.project import Project
from hatch_skill_overlay.render.skills import PlannedSkill
from hatch_skill_overlay.render.sources import is_skill_file
from hatch_skill_overlay.text import decode_leniently, digest


@contextmanager
def sources_in_sdist(config: BuilderConfig, plan: Plan) -> Iterator[None]:
    root = plan.project.root
    carried = _inputs(plan) | _overlays(plan)
    originals = {root / place for place in carried}

    def revise(selected: list[IncludedFile]) -> list[IncludedFile]:
        # `sources` may move an input, but the wheel's build looks for it where it was.
        others = [file for file in selected if Path(file.path) not in originals]
        # Hatch would store a link as a link, which may lead nowhere once unpacked.
        real_files = {place: path.resolve() for place, path in carried.items()}
        files = with_files(without_private(root, others), real_files)
        return [_without_personal_text(file, Path(staging)) for file in files]

    with (
        TemporaryDirectory(prefix="skill-overlay-") as staging,
        revised(config, "recurse_included_files", revise),
    ):
        yield


def _without_personal_text(file: IncludedFile, staging: Path) -> IncludedFile:
    """A skill may be the copy of a built or installed one, with somebody's overlay still in it."""
    path = Path(file.path)
    if not (is_skill_file(Path(file.distribution_path).name) and path.is_file()):
        return file
    text = decode_leniently(path.read_bytes())
    if (shared := without_layer(text, Layer.PERSONAL)) == text:
        return file
    copy = staging / digest(os.fsencode(path))
    copy.write_bytes(shared.encode())
    copy.chmod(path.stat().st_mode | stat.S_IWUSR)
    return IncludedFile(str(copy), file.relative_path, file.distribution_path)


def _inputs(plan: Plan) -> dict[Path, Path]:
    project = plan.project
    if not project.source.is_relative_to(project.root):
        message = "the source folder lies outside the project, where an sdist cannot carry it"
        hint = "Link to it from inside the project and name the link, or build with `-t wheel`."
        raise SkillOverlayError(error("hatch.source-outside", message, project.source, hint=hint))
    paths = [*project.settings_files, *(path for skill in plan.skills for path in skill.inputs)]
    return {path.relative_to(project.root): path for path in paths if not is_personal_archive(path)}


def _overlays(plan: Plan) -> dict[Path, Path]:
    return {
        _overlay_place(plan.project, skill, overlay.path): overlay.path
        for skill in plan.skills
        for overlay in skill.overlays
    }


def _overlay_place(project: Project, skill: PlannedSkill, path: Path) -> Path:
    """Its own place if a build from the sdist looks there, or else Claude Code's folder."""
    searched = [skill.folder, *(project.root / name / skill.name for name in PROJECT_FOLDERS)]
    if path.parent in searched:
        return path.relative_to(project.root)
    return Path(".claude", "skills", skill.name, OVERLAY_FILE)
