"""The installed skills by their files, for commands that go through a lock or a source."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.folders import skills_folders


class InstalledIndex:
    """What was installed when a command began."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self.owners = {folder.path: folder for folder in reversed(list(skills_folders(places)))}
        """Each skills folder by its real path. Of two that are one, the first."""

    @cached_property
    def _skills(self) -> dict[Path, InstalledSkill]:
        return {skill.file: skill for skill in find_installed(self.places)}

    def as_found(self, skill: InstalledSkill) -> InstalledSkill:
        return self._skills.get(skill.file, skill)
