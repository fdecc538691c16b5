"""The `skill-overlay` build hook."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig

from hatch_skill_overlay.context.audience import Audience, plan_ignoring, shared_error
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.context.search.publishing import Target
from hatch_skill_overlay.diagnostics import SkillOverlayError, warning
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.git import is_tracked
from hatch_skill_overlay.hatch.config import (
    HOOK_NAME,
    missing_hook_warnings,
    project_of,
    runs_as_command,
    runs_hooks_only,
)
from hatch_skill_overlay.hatch.out_folder import build_out_folder, build_your_copy
from hatch_skill_overlay.hatch.private import is_personal_archive
from hatch_skill_overlay.hatch.report import (
    aborting_on_error,
    report_audience,
    report_rendering,
    report_warnings,
)
from hatch_skill_overlay.hatch.sdist import sources_in_sdist
from hatch_skill_overlay.hatch.wheel import skills_in_wheel
from hatch_skill_overlay.overlay.layers import LayerChoice
from hatch_skill_overlay.sources.project.rendering import Rendering, render_project
from hatch_skill_overlay.targets.out_folder import plan_clean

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
