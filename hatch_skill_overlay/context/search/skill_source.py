"""A skill as it lies in its source, and the names that mark one."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from hatch_skill_overlay.document.names import is_template


class SkillSource(NamedTuple):
    """A skill's template, or its plain `SKILL.md`."""

    file: Path
    in_own_folder: bool = True
    """False directly in the source folder, where the frontmatter names the skill."""
    apart: tuple[Path, ...] = ()
    """The folders of the other skills below a skill at a root, which are not its files."""
    plugin: str | None = None
    has_namesake: bool = False
    """Whether another plugin has a skill of this name."""

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def is_template(self) -> bool:
        return is_template(self.file)

    def label(self, name: str) -> str:
        """What the skill is called in messages: `PLUGIN:NAME` if the name alone is ambiguous."""
        return f"{self.plugin}:{name}" if self.has_namesake else name

    def answers_to(self, name: str) -> set[str]:
        """The names by which a user may ask for the skill."""
        return {name, f"{self.plugin}:{name}"} if self.plugin else {name}

    def overlay_names(self, name: str) -> list[str]:
        """The names of the folders that may hold its overlay, the usual one first."""
        qualified = [f"{self.plugin}--{name}"] if self.plugin else []
        return qualified if self.has_namesake else [name, *qualified]
