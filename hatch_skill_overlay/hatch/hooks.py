"""The entry point through which Hatch finds the plugin, and the `skill-overlay` build hook.

The hook renders the skills before Hatch writes an archive, and lets `archives` change the list of
files in that archive. Afterwards it fills `build/skills/` for whoever runs Hatch.
"""

from __future__ import annotations

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatchling.builders.config import BuilderConfig, env_var_enabled
from hatchling.builders.constants import BuildEnvVars
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig
from hatchling.plugin import hookimpl

from hatch_skill_overlay.diagnostics import (
    SkillOverlayError,
    diagnostics_of,
    short_path,
    some_of,
    warning,
)
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.hatch.archives import HatchArchive, make_git_ignore, require_untracked
from hatch_skill_overlay.hatch.builder import SkillBuilder
from hatch_skill_overlay.hatch.config import HOOK_NAME, HatchBuild
from hatch_skill_overlay.overlay.layers import LayerChoice
from hatch_skill_overlay.project.build import BuildRequest, plan_build
from hatch_skill_overlay.project.commands import remember_version
from hatch_skill_overlay.project.contents import Target
from hatch_skill_overlay.project.out_folder import plan_out_folder
from hatch_skill_overlay.project.project import Audience
from hatch_skill_overlay.project.rendering import Rendering, render_project
from hatch_skill_overlay.project.zips import is_private_wheel

_EXACT_EDITABLE = warning(
    "hatch.editable-exact",
    "this editable install has no skills, because `dev-mode-exact` is on",
    hint="Turn that option off, or get the skills from `hatch build --hooks-only`.",
)


@hookimpl
def hatch_register_build_hook() -> type[SkillOverlayHook]:
    return SkillOverlayHook


@hookimpl
def hatch_register_builder() -> type[SkillBuilder]:
    return SkillBuilder


# Hatchling's releases differ in how many type parameters this class takes.
if TYPE_CHECKING:
    _Hook = BuildHookInterface[BuilderConfig]
else:
    _Hook = BuildHookInterface


class SkillOverlayHook(_Hook):
    """The Hatch build hook that puts finished skills in wheels, and their sources in sdists."""

    PLUGIN_NAME = HOOK_NAME
    _rendering: Rendering | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Render the skills before Hatch writes the archive, and adjust its list of files."""
        self._until_finalized = ExitStack()
        with self._hatch.aborting_on_error():
            # Hatch does not tell a hook of this flag, but passes it to `python -m hatchling build`.
            if "--hooks-only" in sys.argv or env_var_enabled(BuildEnvVars.HOOKS_ONLY):
                self._build_out_folder()
            elif isinstance(self.build_config, WheelBuilderConfig):
                self._prepare_wheel(self.build_config, is_editable=version == "editable")
            elif self.target_name == "sdist":
                # An sdist is the same whatever the environment asks for.
                layers = self._hatch.project.settings.overlays
                rendering = self._render_and_report(Audience.PUBLIC, "sdist", layers)
                HatchArchive(self._hatch, rendering, self._until_finalized).make_sdist()

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        """Once the archive is written, say who it is for, and fill the output folder if due."""
        self._until_finalized.close()
        # A file of the package may have made the wheel private, so ask the wheel itself.
        is_private = self.target_name == "wheel" and is_private_wheel(Path(artifact_path))
        if is_private:
            with self._hatch.aborting_on_error():
                make_git_ignore([Path(artifact_path)])
        if self._rendering:
            self._hatch.report_audience(self._rendering, is_private)
        # pip and uv ask for an archive alone, and often of somebody else's project.
        is_hatch_command = "hatchling.cli.build" in sys.modules
        if is_hatch_command and self.target_name != "sdist" and not self._hatch.project.from_sdist:
            self._build_out_folder_or_warn()

    def clean(self, versions: list[str]) -> None:
        """Remove the files that earlier builds wrote to the output folder."""
        with self._hatch.aborting_on_error():
            plan = plan_out_folder(self._hatch.project, renderings=[]).plan
            commit(plan)
            self._hatch.report(plan.diagnostics)

    @cached_property
    def _hatch(self) -> HatchBuild:
        return HatchBuild(self.build_config)

    def _prepare_wheel(self, config: WheelBuilderConfig, is_editable: bool) -> None:
        """Render the skills, and make Hatch put them in the wheel that it builds next."""
        if is_editable and config.dev_mode_exact and not config.dev_mode_dirs:
            self._hatch.report([_EXACT_EDITABLE])
            return
        rendering = self._render_and_report(Audience.OTHERS, "wheel")
        if rendering.holds_personal_text:
            require_untracked(Path(self.directory).glob("*.whl"))
        # Otherwise Hatch refuses a project that has skills and no Python code.
        config.bypass_selection = True
        HatchArchive(self._hatch, rendering, self._until_finalized).make_wheel(is_editable)

    def _render_and_report(
        self, audience: Audience, target: Target, layers: LayerChoice | None = None
    ) -> Rendering:
        rendering = render_project(self._hatch.project, audience, target=target, layers=layers)
        self._hatch.report_rendering(rendering)
        self._hatch.report(self._hatch.missing_hook_warnings())
        self._rendering = rendering
        return rendering

    def _build_out_folder(self) -> None:
        """Build as `skill-overlay build` does, and say what the folder got."""
        project = self._hatch.load_project("wheel")
        build = plan_build(project, BuildRequest(may_use_cache=True))
        if build.update is None:
            raise SkillOverlayError(*build.diagnostics)
        commit(build.update.plan)
        if project.hatch.runs_code:
            remember_version(project)
        self._hatch.report([*build.diagnostics, *build.update.plan.diagnostics])
        overlays = {path for each in build.summaries for path in each.personal_overlays}
        personal = "and no personal text"
        if overlays:
            personal = f"with your personal text from {some_of(overlays, 3)}"
        skills, folder = count(len(build.names), "skill"), short_path(project.out, project.root)
        self._hatch.say(*(line for each in build.summaries for line in each.notices))
        self._hatch.say(f"For you: {folder}/ has {skills}, {personal}.")

    def _build_out_folder_or_warn(self) -> None:
        """Fill the output folder beside the archives. A problem there never fails the archives."""
        try:
            self._build_out_folder()
        except (SkillOverlayError, OSError) as failure:
            for each in (found for found in diagnostics_of(failure, "use") if found.is_error):
                message = (
                    f"the skills were not written to your build folder, because {each.message}"
                )
                hint = "The wheel and the sdist are fine. For details, run 'skill-overlay build'."
                shown = replace(each, severity="warning", message=message, hint=hint)
                self.app.display_warning(shown.format(Path(self.root)))
