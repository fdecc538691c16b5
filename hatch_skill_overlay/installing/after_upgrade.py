"""Tell what was typed into a skill between an upgrade and our next run from the upgrade itself."""

from __future__ import annotations

from collections.abc import Mapping

from hatch_skill_overlay.context.installed_skill import InstalledSkill, Origin
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.records.installers import record_paths


def after_upgrade(skill: InstalledSkill, places: Places) -> Mapping[str, bytes] | None:
    """Return the skill's files as the upgrade wrote them, if they differ from those it has now.

    A plugin's lie in its marketplace's clone. Those of `npx skills` may have to be fetched, so we
    look for them only if a file is newer than its lock.
    """
    if skill.origin is not Origin.PLUGIN:
        if skill.has_receipt:
            return None
        locks = filter(reader.is_file, record_paths(skill.workspace or places.home.path))
        files = filter(reader.is_file, reader.everything_below(skill.folder))
        locked, written = (
            max((reader.status(path).st_mtime_ns for path in paths), default=0)
            for paths in (locks, files)
        )
        if written <= locked:
            return None
    from hatch_skill_overlay.installing.originals import originals_of_upgraded

    return originals_of_upgraded(skill, places)
