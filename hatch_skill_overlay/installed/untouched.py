"""Remember which skills have nothing of the user's and nothing to write, and skip those next time.

Most installed skills are like that. A skill is planned again once any file that its last plan has
read is changed, added or removed.
"""

from __future__ import annotations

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

    def recall(self, skill: InstalledSkill, inputs: object = None) -> SkillPlan | None:
        """Return a plan with only the skill's version, if the skill is still untouched.

        `inputs` are all that its plan depends on, other than the skill and the files that it reads.
        """
        version = self._cache.get(_key_of(skill, inputs))
        return SkillPlan(skill, version=version) if version else None

    def remember(
        self, skill: InstalledSkill, plan: SkillPlan, reads: Reads, inputs: object = None
    ) -> None:
        """Remember the skill, if the plan that was made from `reads` finds it untouched."""
        news = (plan.diagnostics, plan.searches, plan.offered, plan.lost_source, plan.was_upgraded)
        if plan.state is State.UNTOUCHED and not (plan.changes.has_work or any(news)):
            self._cache.put(_key_of(skill, inputs), plan.version, reads)

    def save(self) -> None:
        self._cache.save()


def _key_of(skill: InstalledSkill, inputs: object) -> str:
    return digest(ascii((skill, inputs)).encode())[:32]
