"""Look at one skill afresh. A search of all of them for each would take square time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.plan import Plan
from hatch_skill_overlay.sources.installed.discover import find_installed
from hatch_skill_overlay.sources.installed.folders import skills_folders


class InstalledIndex:
    """An index of the installed skills by name, to find one again without a whole search.

    What is known of a skill depends only on the links to it, and on skills that share a name.
    """

    def __init__(self, places: Places) -> None:
        self.places = places
        self._folders: dict[str, set[str]] = defaultdict(set)
        """For each name, the folders of all the skills that go by it."""
        self._files: dict[str, set[Path]] = defaultdict(set)
        self.owners = {folder.path: folder for folder in reversed(list(skills_folders(places)))}
        """Each skills folder by its real path. Of two that are one, the first."""
        self._foreseen: dict[str, dict[Path, bytes | None]] = defaultdict(dict)
        self._index_names(find_installed(places))

    def foresee(self, skill: InstalledSkill, plan: Plan) -> Mapping[Path, bytes | None]:
        """What a dry run would have written for skills of this name, once it has this plan too."""
        self._foreseen[skill.folder.name] |= plan.outcome
        return self._foreseen[skill.folder.name]

    def may_have_namesake(self, skill: InstalledSkill) -> bool:
        names = {skill.folder.name, skill.bare_name, skill.own_name or skill.name}
        return any(self._files[name] != {skill.file} for name in names)

    def namesakes(self, *skills: InstalledSkill) -> list[InstalledSkill]:
        """The skills that are there, among all that could hide one or share its overlay."""
        names = {n for each in skills for n in (each.folder.name, *self._folders[each.folder.name])}
        found = find_installed(self.places, names)
        # A skill that was just written may have another name in its frontmatter.
        more = self._index_names(found) - names
        return find_installed(self.places, names | more) if more else found

    def as_found(self, skill: InstalledSkill) -> InstalledSkill:
        found = self.namesakes(skill) if reader.is_file(skill.file) else []
        return next((each for each in found if each.file == skill.file), skill)

    def _index_names(self, skills: Iterable[InstalledSkill]) -> set[str]:
        related: set[str] = set()
        for skill in skills:
            folders = {place.rpartition("/")[2] for place in skill.places}
            for name in {*folders, skill.bare_name, skill.own_name or skill.name}:
                self._folders[name] |= folders
                self._files[name].add(skill.file)
                related |= self._folders[name]
        return related
