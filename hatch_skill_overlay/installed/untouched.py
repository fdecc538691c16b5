"""Remember which skills have nothing of the user's and nothing to write, and skip those next time.

Most installed skills are like that. A skill is planned again once any file that its last plan has
read is changed, added or removed.
"""

from __future__ import annotations

from collections.abc import Callable

from hatch_skill_overlay.disk.cache import Reads, ResultCache, relevant_environment
from hatch_skill_overlay.document.text import digest
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State


class UntouchedSkills:
    """The cache of untouched skills. Plans made for another `purpose` do not count."""

    def __init__(self, places: Places, purpose: str) -> None:
        settings = places.project.settings
        ignored = sorted(settings.ignore | places.personal.ignore)
        where = (places.project.root, places.workspaces, settings.workspace, sorted(places.layers))
        self._cache = ResultCache((__file__, purpose, where, ignored, relevant_environment()))

    def plan(
        self, skill: InstalledSkill, make: Callable[[], SkillPlan], inputs: object = None
    ) -> SkillPlan:
        """Return `make()`, or for a skill that is still untouched a plan with only its version.

        `inputs` are all that `make` depends on, other than the skill and the files that it reads.
        """
        key = digest(ascii((skill, inputs)).encode())[:32]
        if version := self._cache.get(key):
            return SkillPlan(skill, version=version)
        with Reads() as reads:
            plan = make()
        news = (plan.diagnostics, plan.searches, plan.offered, plan.lost_source, plan.was_upgraded)
        if plan.state is State.UNTOUCHED and not (plan.changes.has_work or any(news)):
            self._cache.put(key, plan.version, reads)
        return plan

    def save(self) -> None:
        self._cache.save()
