"""Write the finished skills to the output folder, `build/skills/`, for whoever runs Hatch."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from hatchling.builders.config import BuilderConfig

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    os_error,
    short_path,
    some_of,
)
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.document.names import is_in_overlay
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.hatch.config import project_of
from hatch_skill_overlay.hatch.report import report_lines, report_warnings
from hatch_skill_overlay.targets.build import BuildRequest, plan_build


def build_out_folder(config: BuilderConfig, is_beside_archive: bool = False) -> None:
    """Build as `skill-overlay build` does, and say what the folder got. Raises for an error."""
    project = project_of(config, is_for_archive=False)
    build = plan_build(project, BuildRequest())
    if build.update is None:
        raise SkillOverlayError(*build.diagnostics)
    commit(build.update.plan)
    # The archive's build has said all that there is to say of the skills themselves.
    found = [d for d in build.diagnostics if not is_beside_archive or _is_about_your_copy(d)]
    report_warnings(config, project, [*found, *build.update.plan.diagnostics])
    skills, folder = count(len(build.names), "skill"), short_path(project.out, project.root)
    paths = {path for each in build.summaries for path in each.personal}
    personal = (
        f"with your personal text from {some_of(paths, 3)}" if paths else "and no personal text"
    )
    notices = [line for each in build.summaries for line in each.notices]
    report_lines(config, [*notices, f"For you: {folder}/ has {skills}, {personal}."])


def _is_about_your_copy(found: Diagnostic) -> bool:
    return found.id.startswith(("overlay.", "output.")) or bool(
        found.path and is_in_overlay(found.path)
    )


def build_your_copy(config: BuilderConfig) -> None:
    """Fill the output folder beside the archives. A problem with it never fails those."""
    try:
        build_out_folder(config, is_beside_archive=True)
    except (SkillOverlayError, OSError) as problem:
        found = [os_error(problem, "use")] if isinstance(problem, OSError) else problem.diagnostics
        for each in (each for each in found if each.is_error):
            message = f"your own copy of the skills was not written: {each.message}"
            hint = "The archives are not affected. For more, run 'skill-overlay build'."
            shown = replace(each, severity="warning", message=message, hint=hint)
            config.builder.app.display_warning(shown.format(Path(config.root)))
