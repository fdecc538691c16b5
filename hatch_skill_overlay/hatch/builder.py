"""The `skill` target of `hatch build`."""

import io
import stat
import time
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.plugin.interface import BuilderInterface
from hatchling.builders.utils import get_reproducible_timestamp, normalize_file_permissions
from hatchling.plugin.manager import PluginManager

from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.document.names import ZIP_MARK
from hatch_skill_overlay.hatch.config import (
    aborting_on_error,
    project_of,
    report_audience,
    report_rendering,
    report_warnings,
)
from hatch_skill_overlay.hatch.private import is_personal_archive, zip_comment
from hatch_skill_overlay.project.build import upload_warnings
from hatch_skill_overlay.project.project import Audience, plan_ignoring
from hatch_skill_overlay.project.rendering import Placement, Rendering, render_project
from hatch_skill_overlay.project.skills import BuiltSkill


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


# PART: One zip per skill, in the form that agents take as an upload.

_START_OF_1980 = 315532800  # A zip cannot tell an earlier time.
_UNIX = 3  # Tools restore modes only from entries that name this system.


def write_zips(config: BuilderConfig, rendering: Rendering, folder: Path) -> list[Path]:
    """Write `<name>.zip` for every skill, and remove ours for skills that are gone."""
    mark = _mark(config)
    names = {skill.source: skill.label.replace(":", "--") for skill in rendering.skills}
    zips = {
        folder / f"{names[skill.source]}.zip": _zipped(config, skill) for skill in rendering.skills
    }
    if foreign := [path for path in zips if path.exists() and zip_comment(path) != mark]:
        message = "this project's build did not write this file, and will not replace it"
        hint = "Move it away, or build into another folder."
        raise SkillOverlayError(
            *(error("hatch.foreign-zip", message, path, hint=hint) for path in foreign)
        )
    if rendering.holds_personal_text:
        commit(plan_ignoring(zips))
    changes = [Change.to(path, data) for path, data in zips.items()]
    commit(Plan.of([*changes, *_removals(config, folder, keep=zips)]))
    return list(zips)


def remove_zips(config: BuilderConfig, folder: Path) -> None:
    commit(Plan.of(_removals(config, folder)))


def _removals(config: BuilderConfig, folder: Path, keep: Collection[Path] = ()) -> list[Change]:
    ours = (path for path in folder.glob("*.zip") if zip_comment(path) == _mark(config))
    return [Change.to(path, None) for path in ours if path not in keep]


def _mark(config: BuilderConfig) -> bytes:
    # With the project's name, because `hatch build --all` puts many projects in one folder.
    return ZIP_MARK + config.builder.metadata.core.name.encode()


def _zipped(config: BuilderConfig, skill: BuiltSkill) -> bytes:
    seconds = get_reproducible_timestamp() if config.reproducible else time.time()
    moment = time.gmtime(max(seconds, _START_OF_1980))[:6]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = _mark(config)
        for file in skill.files:
            if is_personal_archive(file.source):
                continue
            entry = zipfile.ZipInfo(f"{skill.name}/{file.path}", moment)
            entry.create_system = _UNIX
            entry.external_attr = (stat.S_IFREG | normalize_file_permissions(file.mode)) << 16
            archive.writestr(entry, file.read(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
