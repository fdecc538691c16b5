"""The `skill` target of `hatch build`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import BuilderInterface
from hatchling.plugin.manager import PluginManager

from hatch_skill_overlay.context.audience import Audience
from hatch_skill_overlay.hatch.config import project_of
from hatch_skill_overlay.hatch.report import (
    aborting_on_error,
    report_audience,
    report_rendering,
    report_warnings,
)
from hatch_skill_overlay.hatch.zips import remove_zips, write_zips
from hatch_skill_overlay.sources.project.rendering import Placement, render_project
from hatch_skill_overlay.targets.shipping import upload_warnings


class SkillBuilder(BuilderInterface[BuilderConfig, PluginManager]):
    PLUGIN_NAME = "skill"

    def get_version_api(self) -> dict[str, Callable[..., str]]:
        return {"standard": self.build_standard}

    def build_standard(self, directory: str, **build_data: Any) -> str:
        with aborting_on_error(self.config):
            rendering = render_project(
                project_of(self.config), Audience.OTHERS, form=Placement.SEPARATE, target="skill"
            )
            report_rendering(self.config, rendering)
            report_warnings(self.config, rendering.project, upload_warnings(rendering))
            *others, last = write_zips(self.config, rendering, Path(directory).absolute())
            report_audience(self.config, rendering, rendering.holds_personal_text)

        # Hatch takes one path, and prints that one itself.
        for path in others:
            shown = path.relative_to(self.root) if path.is_relative_to(self.root) else path
            self.app.display_info(str(shown))
        return str(last)

    def clean(self, directory: str, versions: list[str]) -> None:
        with aborting_on_error(self.config):
            remove_zips(self.config, Path(directory))
