"""The installed skills as an agent's session meets them, in a folder that may be a stranger's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.context.installed_skill import InstalledSkill
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.hooks.memory import BARE, Handover, Loaded
from hatch_skill_overlay.overlay.pointer import attached_paths
from hatch_skill_overlay.sources.installed.discover import find_installed
from hatch_skill_overlay.sources.installed.overlays import find_overlays
from hatch_skill_overlay.sources.installed.reach import Readers
from hatch_skill_overlay.sources.installed.sight import places_seen_from, trusted_part
from hatch_skill_overlay.targets.agent.plan import plan_skill
from hatch_skill_overlay.targets.agent.skill_plan import SkillPlan


class Session:
    def __init__(self, here: Path) -> None:
        self.places = replace(places_seen_from(here), is_unasked=True)
        self.safe = trusted_part(self.places)

    def trusts(self, skill: InstalledSkill) -> bool:
        return not skill.workspace or skill.workspace in self.safe.workspaces

    def plan(self, skill: InstalledSkill) -> SkillPlan:
        return plan_skill(skill, self.safe if self.trusts(skill) else self.places)

    def waits_for_trust(self, plan: SkillPlan) -> bool:
        """Whether an untrusted workspace has changes for the skill that the agent does not get."""
        skill = plan.skill
        if not self.trusts(skill):
            return plan.needs_writing or any(each.workspace for each in plan.overlays.beside)
        if skill.workspace or self.safe.workspaces == self.places.workspaces:
            return False
        if find_overlays(skill, self.places).beside in ((), plan.overlays.beside):
            return False
        trusting = plan_skill(skill, replace(self.places, assumes_trust=True))
        has_more = trusting.overlays.beside != plan.overlays.beside
        return has_more and (skill.is_hooked or trusting.needs_writing)

    def handovers_for(self, names: Iterable[str]) -> dict[str, Handover]:
        """What Claude Code lacks when it loads the skills that it calls so."""
        installed = find_installed(self.places)
        called = self.called_by_claude(installed, Readers(installed, self.places))
        skills = {name: called[name] for name in names if name in called}
        return {n: each for n, skill in skills.items() if (each := self.handover(self.plan(skill)))}

    def called_by_claude(
        self, installed: Iterable[InstalledSkill], readers: Readers
    ) -> dict[str, InstalledSkill]:
        """The skill that each name invokes. A folder's name wins over one from the frontmatter."""
        exact: dict[str, InstalledSkill] = {}
        aliases: dict[str, InstalledSkill] = {}
        for skill in sorted(installed, key=lambda skill: bool(skill.workspace)):
            for way in (w for w in skill.ways if w.host == CLAUDE and readers.loads(skill, w)):
                plugin, colon, bare = way.name.rpartition(":")
                own = skill.own_name or bare
                exact.setdefault(way.name, skill)
                aliases.setdefault(f"{plugin}{colon}{own}", skill)
                if plugin:
                    aliases.setdefault(BARE + own, skill)
        taken = {BARE + name for name in (*aliases, *exact, *self._commands())}
        return {name: skill for name, skill in aliases.items() if name not in taken} | exact

    def _commands(self) -> Iterator[str]:
        for folder in (self.places.home.claude, *(w / ".claude" for w in self.places.workspaces)):
            yield from (path.stem for path in reader.glob(folder, "commands/*.md"))

    def handover(self, plan: SkillPlan) -> Handover | None:
        is_waiting = self.waits_for_trust(plan)
        if not (is_waiting or plan.is_yours):
            return None
        from hatch_skill_overlay.targets.agent import handover

        if is_withheld := not self.trusts(plan.skill):
            # A download may also bring an overlay that git ignores.
            own = tuple(each for each in plan.overlays.beside if each.workspace is None)
            plan = replace(plan, overlays=replace(plan.overlays, within=(), beside=own))
        loaded = loaded_from(plan)
        return Handover(
            file=str(plan.skill.file),
            loaded=Loaded(changes="", attaches=loaded["attaches"]) if is_withheld else loaded,
            other_files="" if is_withheld else handover.missing_from_others(plan),
            overlays=[
                (str(o.path), *handover.attached_overlay(plan, o)) for o in plan.overlays.beside
            ],
            waits_for_trust=is_waiting,
        )


def loaded_from(plan: SkillPlan) -> Loaded:
    """What an agent has that loads the live file, before the plan is carried out."""
    from hatch_skill_overlay.targets.agent.handover import missing_from_main

    is_behind = plan.needs_writing or (plan.skill.checkout and plan.is_yours)
    return Loaded(
        changes=missing_from_main(plan) if is_behind else "",
        attaches=attached_paths(plan.files[0].live.text) if plan.files else [],
    )
