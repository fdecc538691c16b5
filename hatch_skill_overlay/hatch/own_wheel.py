"""The build hook of this project itself: our skills ship finished, made by our own tool.

Hatchling loads this file by its path, before the package is installed.
"""

from __future__ import annotations

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class OwnSkillsHook(BuildHookInterface):  # type: ignore[type-arg]
    """The Hatch build hook that puts this package's own rendered skills in its wheel."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Render the skills into a temporary folder, and have Hatch add it to the wheel."""
        self._folder = TemporaryDirectory()
        # A checkout renders them when they are installed, so they are never stale.
        if version == "editable":
            return
        sys.path.insert(0, self.root)
        try:
            from hatch_skill_overlay.project.project import Audience, load_project
            from hatch_skill_overlay.project.rendering import render_project
        finally:
            sys.path.remove(self.root)
        project = load_project(Path(self.root))
        rendering = render_project(project, Audience.OTHERS, layers=frozenset())
        if rendering.failed:
            self.app.abort("\n".join(map(str, rendering.diagnostics)))
        for name, (_, file) in rendering.outputs().items():
            path = Path(self._folder.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.read())
        build_data["force_include"][self._folder.name] = "hatch_skill_overlay/skills"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        """Remove the temporary folder once the wheel is written."""
        self._folder.cleanup()
