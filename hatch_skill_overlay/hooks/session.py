"""The installed skills as an agent's session meets them, in a folder that may be a stranger's."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from hatch_skill_overlay.context.agents import CLAUDE
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.hooks.memory import BARE, Handover, Loaded
from hatch_skill_overlay.installed.commit import apply_plan, keep_seen, plan_skill
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.handover import (
    attached_overlay,
    missing_from_main,
    missing_from_others,
)
from hatch_skill_overlay.installed.observe import is_newer_than_seen
from hatch_skill_overlay.installed.overlays import find_overlays
from hatch_skill_overlay.installed.places import places_seen_from, trusted_part
from hatch_skill_overlay.installed.reach import AgentViews
from hatch_skill_overlay.installed.skill import InstalledSkill
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.installing import originals_after_upgrade
from hatch_skill_overlay.overlay.pointer import attached_paths


class Session:
    """One run of a hook, which may write only in the workspaces that the user trusts."""

    def __init__(self, here: Path) -> None:
        self.places = replace(
            places_seen_from(here), is_hook_run=True, originals=originals_after_upgrade
        )
        self.trusted = trusted_part(self.places)
        self.notices: list[str] = []
        """The messages that tell the user which changes by hand were adopted."""

    def trusts(self, skill: InstalledSkill) -> bool:
        """Return whether the skill is personal, or lies in a trusted workspace."""
        return not skill.workspace or skill.workspace in self.trusted.workspaces

    def plan(self, skill: InstalledSkill) -> SkillPlan:
        """Plan the skill's update, from trusted workspaces alone if the skill is trusted."""
        return plan_skill(skill, self.trusted if self.trusts(skill) else self.places)

    def remember(self, plan: SkillPlan) -> SkillPlan:
        """Remember the skill's files and adopt changes by hand, but leave the text as it is.

        In a workspace that is not trusted, only the personal store is written.
        """
        if not self.trusts(plan.skill):
            return keep_seen(plan, self.places)
        # The agent has that text already, so only its stamp changes.
        is_adoption = plan.has_adopted and not plan.was_upgraded
        kept = apply_plan(plan, self.trusted, store_only=not is_adoption)
        self.notices += (d.format(Path.cwd()) for d in kept.diagnostics if d in kept.adoption_notes)
        return kept

    def waits_for_trust(self, plan: SkillPlan) -> bool:
        """Return whether an untrusted workspace has changes that the skill's agent does not get."""
        skill = plan.skill
        if not self.trusts(skill):
            return plan.needs_writing or any(each.workspace for each in plan.overlays.beside)
        if skill.workspace or self.trusted.workspaces == self.places.workspaces:
            return False
        if find_overlays(skill, self.places).beside in ((), plan.overlays.beside):
            return False
        trusting = plan_skill(skill, replace(self.places, assumes_trust=True))
        has_more = trusting.overlays.beside != plan.overlays.beside
        return has_more and (skill.is_hooked or trusting.needs_writing)

    def handovers_for(self, names: Iterable[str]) -> dict[str, Handover]:
        """Return a handover for each of these names by which Claude Code calls a changed skill."""
        installed = find_installed(self.places)
        called = self.called_by_claude(installed, AgentViews(installed, self.places))
        skills = {name: called[name] for name in names if name in called}
        handovers = {}
        for name, skill in skills.items():
            plan = self.plan(skill)
            if handover := self.handover(plan):
                handovers[name] = handover
            self.remember(plan)
        # The skill that is about to run may be the one that upgrades the others.
        for skill in (each for each in installed if each not in skills.values()):
            if is_newer_than_seen(skill, self.places.home):
                self.remember(self.plan(skill))
        return handovers

    def called_by_claude(
        self, installed: Iterable[InstalledSkill], views: AgentViews
    ) -> dict[str, InstalledSkill]:
        """Return the skill that each name invokes. A folder's name wins over the frontmatter's."""
        exact: dict[str, InstalledSkill] = {}
        aliases: dict[str, InstalledSkill] = {}
        for skill in sorted(installed, key=lambda skill: bool(skill.workspace)):
            for way in (w for w in skill.ways if w.host == CLAUDE and views.loads(skill, w)):
                plugin, colon, bare = way.name.rpartition(":")
                own = skill.own_name or bare
                exact.setdefault(way.name, skill)
                aliases.setdefault(f"{plugin}{colon}{own}", skill)
                if plugin:
                    aliases.setdefault(BARE + own, skill)
        folders = (self.places.home.claude, *(each / ".claude" for each in self.places.workspaces))
        commands = (path.stem for each in folders for path in reader.glob(each, "commands/*.md"))
        taken = {BARE + name for name in (*aliases, *exact, *commands)}
        return {name: skill for name, skill in aliases.items() if name not in taken} | exact

    def handover(self, plan: SkillPlan) -> Handover | None:
        """Return the instructions for an agent that loads this skill, if the agent needs any."""
        is_waiting = self.waits_for_trust(plan)
        if not (is_waiting or plan.is_yours):
            return None
        if is_withheld := not self.trusts(plan.skill):
            # A download may also bring an overlay that git ignores.
            own = tuple(each for each in plan.overlays.beside if each.workspace is None)
            plan = replace(plan, overlays=replace(plan.overlays, within=(), beside=own))
        loaded = loaded_from(plan)
        return Handover(
            file=str(plan.skill.file),
            loaded=Loaded(changes="", attaches=loaded["attaches"]) if is_withheld else loaded,
            other_files="" if is_withheld else missing_from_others(plan),
            overlays=[(str(o.path), *attached_overlay(plan, o)) for o in plan.overlays.beside],
            waits_for_trust=is_waiting,
        )


def loaded_from(plan: SkillPlan) -> Loaded:
    """Describe the live `SKILL.md` as an agent loads it before the plan is carried out."""
    is_behind = plan.needs_writing or (plan.skill.checkout and plan.is_yours)
    return Loaded(
        changes=missing_from_main(plan) if is_behind else "",
        attaches=attached_paths(plan.files[0].live.text) if plan.files else [],
    )
