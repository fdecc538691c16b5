"""The `skill` target of `hatch build`: one zip for each skill, as agents take it for an upload."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import BuilderInterface
from hatchling.builders.utils import get_reproducible_timestamp
from hatchling.plugin.manager import PluginManager

from hatch_skill_overlay.diagnostics import SkillOverlayError, error, short_path
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.document.names import ZIP_MARK
from hatch_skill_overlay.document.validate import UPLOAD
from hatch_skill_overlay.hatch.archives import make_git_ignore
from hatch_skill_overlay.hatch.config import HOOK_NAME, HatchBuild
from hatch_skill_overlay.project.project import Audience
from hatch_skill_overlay.project.rendering import Placement, Rendering, render_project
from hatch_skill_overlay.project.zips import fit_for_upload, zip_files, zips_with_comment

# Hatchling's releases differ in how many type parameters its classes take.
if TYPE_CHECKING:
    _Builder = BuilderInterface[BuilderConfig, PluginManager]
else:
    _Builder = BuilderInterface


class SkillBuilder(_Builder):
    """The Hatch builder for `hatch build -t skill`, which writes one zip for each skill."""

    PLUGIN_NAME = "skill"

    def get_version_api(self) -> dict[str, Callable[..., str]]:
        """Tell Hatch that this target has one variant, `standard`, and how to build it."""
        return {"standard": self.build_standard}

    def build_standard(self, directory: str, **build_data: Any) -> str:
        """Write each skill's zip to `directory`, and return the path of the last one."""
        hatch = HatchBuild(self.config)
        with hatch.aborting_on_error():
            project, hooks = hatch.project, self.target_config.get("hooks", {})
            is_for_upload = hooks.get(HOOK_NAME, {}).get("host", UPLOAD) == UPLOAD
            # Without a table for uploads, the zips keep the text of the project's own host.
            host = UPLOAD if is_for_upload and UPLOAD in project.settings.hosts else None
            rendering = render_project(
                project, Audience.OTHERS, host=host, form=Placement.SEPARATE, target="skill"
            )
            hatch.report_rendering(rendering)
            if is_for_upload:
                rendering, changes = fit_for_upload(rendering)
                hatch.report(changes)
            hatch.report(rendering.upload_warnings())
            *others, last = self._write_zips(rendering, Path(directory).absolute())
            hatch.report_audience(rendering, rendering.holds_personal_text)
        # Hatch takes one path, and prints that one itself.
        for path in others:
            self.app.display_info(short_path(path, project.root))
        return str(last)

    def clean(self, directory: str, versions: list[str]) -> None:
        """Remove the zips that this project's builds wrote to `directory`."""
        with HatchBuild(self.config).aborting_on_error():
            zips = zips_with_comment(Path(directory), self._zip_comment)
            commit(Plan.of([Change.to(path, None) for path in zips]))

    @property
    def _zip_comment(self) -> bytes:
        # With the project's name, because `hatch build --all` puts many projects in one folder.
        return ZIP_MARK + self.metadata.core.name.encode()

    def _write_zips(self, rendering: Rendering, folder: Path) -> list[Path]:
        """Write `<name>.zip` for every skill, and remove our zips of skills that are gone."""
        skills = {folder / f"{s.label.replace(':', '--')}.zip": s for s in rendering.skills}
        earlier = zips_with_comment(folder, self._zip_comment)
        if foreign := [path for path in skills if path.exists() and path not in earlier]:
            message = "the build will not replace this file, because something else wrote it"
            hint = "Move the file away, or build into another folder."
            errors = (error("output.folder", message, path, hint=hint) for path in foreign)
            raise SkillOverlayError(*errors)
        seconds = get_reproducible_timestamp() if self.config.reproducible else time.time()
        changes = [
            Change.to(path, zip_files(skill.files, self._zip_comment, f"{skill.name}/", seconds))
            for path, skill in skills.items()
        ]
        changes += (Change.to(path, None) for path in earlier if path not in skills)
        if rendering.holds_personal_text:
            make_git_ignore(skills)
        commit(Plan.of(changes))
        return list(skills)
