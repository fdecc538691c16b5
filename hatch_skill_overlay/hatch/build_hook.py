"""The `skill-overlay` build hook."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    os_error,
    short_path,
    some_of,
    warning,
)
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.git import is_tracked
from hatch_skill_overlay.document.names import is_in_overlay
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.hatch.config import (
    HOOK_NAME,
    aborting_on_error,
    missing_hook_warnings,
    project_of,
    report_audience,
    report_lines,
    report_rendering,
    report_warnings,
    runs_as_command,
    runs_hooks_only,
)
from hatch_skill_overlay.hatch.private import is_personal_archive
from hatch_skill_overlay.hatch.sdist import sources_in_sdist
from hatch_skill_overlay.hatch.wheel import skills_in_wheel
from hatch_skill_overlay.overlay.layers import LayerChoice
from hatch_skill_overlay.project.build import BuildRequest, plan_build
from hatch_skill_overlay.project.out_folder import plan_clean
from hatch_skill_overlay.project.project import Audience, Project, plan_ignoring, shared_error
from hatch_skill_overlay.project.publishing import Target
from hatch_skill_overlay.project.rendering import Rendering, render_project

_EXACT_EDITABLE = warning(
    "hatch.editable-exact",
    "this editable install has no skills: with `dev-mode-exact`, copies would hide the package",
    hint="Turn that option off, or get the skills from `hatch build --hooks-only`.",
)


class SkillOverlayHook(BuildHookInterface[BuilderConfig]):
    PLUGIN_NAME = HOOK_NAME
    _archived: Rendering | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        with aborting_on_error(self.build_config):
            if runs_hooks_only():
                build_out_folder(self.build_config)
            elif isinstance(self.build_config, WheelBuilderConfig):
                self._until_finalized.enter_context(self._wheel(self.build_config, version))
            elif self.target_name == "sdist":
                # An sdist is the same whatever the environment asks for.
                layers = self._project.settings.overlays
                rendering = self._render_for_archive(Audience.PUBLIC, "sdist", layers)
                self._until_finalized.enter_context(sources_in_sdist(self.build_config, rendering))

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._until_finalized.close()
        # A file of the package may have made the wheel private, so ask the wheel itself.
        is_private = self.target_name == "wheel" and is_personal_archive(Path(artifact_path))
        with aborting_on_error(self.build_config):
            if is_private:
                commit(plan_ignoring([Path(artifact_path)]))
        if self._archived:
            report_audience(self.build_config, self._archived, is_private)
        # pip and uv ask for an archive alone, and often of somebody else's project.
        if runs_as_command() and self.target_name != "sdist" and not self._project.from_sdist:
            build_your_copy(self.build_config)

    def clean(self, versions: list[str]) -> None:
        with aborting_on_error(self.build_config):
            commit(plan := plan_clean(self._project).plan)
            report_warnings(self.build_config, self._project, plan.diagnostics)

    @cached_property
    def _until_finalized(self) -> ExitStack:
        return ExitStack()

    @cached_property
    def _project(self) -> Project:
        return project_of(self.build_config)

    def _wheel(self, config: WheelBuilderConfig, version: str) -> AbstractContextManager[None]:
        editable = version == "editable"
        if editable and config.dev_mode_exact and not config.dev_mode_dirs:
            report_warnings(config, self._project, [_EXACT_EDITABLE])
            return nullcontext()
        rendering = self._render_for_archive(Audience.OTHERS, "wheel")
        earlier = Path(self.directory).glob("*.whl") if rendering.holds_personal_text else ()
        if tracked := next(filter(is_tracked, earlier), None):
            raise SkillOverlayError(shared_error(tracked))
        return skills_in_wheel(config, rendering, editable=editable)

    def _render_for_archive(
        self, audience: Audience, target: Target, layers: LayerChoice | None = None
    ) -> Rendering:
        rendering = render_project(self._project, audience, target=target, layers=layers)
        report_rendering(self.build_config, rendering)
        report_warnings(self.build_config, self._project, missing_hook_warnings(self.build_config))
        self._archived = rendering
        return rendering


# PART: Write the finished skills to the output folder, `build/skills/`, for whoever runs Hatch.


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
