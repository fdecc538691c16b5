"""The `skill-overlay` build hook."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig

from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.context.search.publishing import Target
from hatch_skill_overlay.diagnostics import warning
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.hatch.config import (
    HOOK_NAME,
    missing_hook_warnings,
    project_of,
    runs_hooks_only,
)
from hatch_skill_overlay.hatch.report import (
    aborting_on_error,
    report_rendering,
    report_shipping,
    report_warnings,
)
from hatch_skill_overlay.hatch.sdist import sources_in_sdist
from hatch_skill_overlay.hatch.wheel import skills_in_wheel
from hatch_skill_overlay.sources.project.rendering import Audience, Rendering, render_project
from hatch_skill_overlay.targets.out_folder import plan_clean, plan_out_folder
from hatch_skill_overlay.targets.update import Update

_EXACT_EDITABLE = warning(
    "hatch.editable-exact",
    "this editable install has no skills: with `dev-mode-exact`, copies would hide the package",
    hint="Turn that option off, or get the skills from `hatch build --hooks-only`.",
)


class SkillOverlayHook(BuildHookInterface[BuilderConfig]):
    PLUGIN_NAME = HOOK_NAME

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        with aborting_on_error(self.build_config):
            if runs_hooks_only():
                self._write_out_folder()
            elif isinstance(self.build_config, WheelBuilderConfig):
                self._until_finalized.enter_context(self._wheel(self.build_config, version))
            elif self.target_name == "sdist":
                rendering = self._render_for_archive(Audience.SDIST, "sdist")
                self._until_finalized.enter_context(sources_in_sdist(self.build_config, rendering))

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._until_finalized.close()

    def clean(self, versions: list[str]) -> None:
        with aborting_on_error(self.build_config):
            self._carry_out(plan_clean(self._project))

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
        rendering = self._render_for_archive(Audience.PERSON, "wheel")
        return skills_in_wheel(config, rendering, editable=editable)

    def _render_for_archive(self, audience: Audience, target: Target) -> Rendering:
        rendering = render_project(self._project, audience, target=target)
        report_rendering(self.build_config, rendering)
        report_shipping(self.build_config, rendering)
        report_warnings(self.build_config, self._project, missing_hook_warnings(self.build_config))
        return rendering

    def _write_out_folder(self) -> None:
        rendering = render_project(self._project, Audience.PERSON)
        report_rendering(self.build_config, rendering)
        self._carry_out(plan_out_folder(self._project, [rendering]))

    def _carry_out(self, update: Update) -> None:
        commit(update.plan)
        report_warnings(self.build_config, self._project, update.plan.diagnostics)
