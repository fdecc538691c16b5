"""Write the finished skills to the output folder, `build/skills/`, for whoever runs Hatch."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from hatchling.builders.config import BuilderConfig

from hatch_skill_overlay.diagnostics import SkillOverlayError, os_error, short_path
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.hatch.config import project_of
from hatch_skill_overlay.hatch.report import report_lines, report_warnings
from hatch_skill_overlay.targets.build import BuildRequest, plan_build


def build_out_folder(config: BuilderConfig) -> None:
    """Build as `skill-overlay build` does, and say what the folder got. Raises for an error."""
    project = project_of(config, is_for_archive=False)
    build = plan_build(project, BuildRequest())
    if build.update is None:
        raise SkillOverlayError(*build.diagnostics)
    commit(build.update.plan)
    report_warnings(config, project, [*build.diagnostics, *build.update.plan.diagnostics])
    skills, folder = count(len(build.names), "skill"), short_path(project.out, project.root)
    personal = "with your personal text" if build.holds_personal_text else "and no personal text"
    report_lines(config, [*build.notices(), f"For you: {folder}/ has {skills}, {personal}."])


def build_your_copy(config: BuilderConfig) -> None:
    """Fill the output folder beside the archives. A problem with it never fails those."""
    try:
        build_out_folder(config)
    except (SkillOverlayError, OSError) as problem:
        found = [os_error(problem, "use")] if isinstance(problem, OSError) else problem.diagnostics
        for each in (each for each in found if each.is_error):
            message = f"your own copy of the skills was not written: {each.message}"
            shown = replace(each, severity="warning", message=message)
            config.builder.app.display_warning(shown.format(Path(config.root)))
