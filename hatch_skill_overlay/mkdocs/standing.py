"""One sentence for a skill's page: whether an agent reads the user's changes now, or what to do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hatch_skill_overlay.diagnostics import has_errors
from hatch_skill_overlay.document.text import count, decode
from hatch_skill_overlay.installed.arrival import Delivery, deliveries
from hatch_skill_overlay.installed.by_hand import lines_in
from hatch_skill_overlay.installed.decisions import Decision
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.project.skills import BuiltSkill

INCOMPLETE = "incomplete"
"""Our word for a skill that `apply` has nothing to write for, although a change is not in it."""


class Standing(NamedTuple):
    """A skill's state as a word and as a sentence, and the command that the sentence asks for."""

    word: str
    colour: str
    sentence: str
    command: str = ""


def standing_of_source(skill: BuiltSkill) -> Standing:
    """Return the standing of a skill that the user writes, which no agent reads where it lies."""
    if has_errors(skill.diagnostics):
        return Standing("", "error", "No agent gets this version until you fix the errors below.")
    sentence = "This is the source. An agent reads a change once you install the skill again:"
    return Standing("", "base", sentence, "skill-overlay install .")


def standing_of_installed(
    plan: SkillPlan, places: Places, decisions: Sequence[Decision]
) -> Standing:
    """Return the standing of an installed skill, whose plan has its agents' views."""
    state, apply = plan.state, f"skill-overlay apply {plan.skill.shell_name}"
    if state is State.BLOCKED or plan.record is None:
        sentence = "No new change of yours reaches the agent until you fix the errors below."
        return Standing(State.BLOCKED, "error", sentence)
    if plan.is_unread:
        sentence = "No agent loads this skill. It is turned off, or a warning below says why."
        return Standing(State.UNREAD, "warning" if plan.is_yours else "base", sentence)
    if state is State.PENDING:
        sentence = "The agent does not read all of your changes yet. To put them in, run:"
        is_live = all(lines_in(decode(f.live.data)) == lines_in(f.finished) for f in plan.files)
        if plan.has_adopted and is_live and not (plan.awaits_trust or plan.added.changes):
            sentence = "The agent reads your change by hand. To keep it through upgrades, run:"
        return Standing(state, "warning", sentence, apply)
    if decisions and all(each.kind == "change" for each in decisions):
        state = State.CHANGED
        return Standing(
            state,
            "warning",
            "The tool cannot tell whether you or the author made a change. Decide below.",
        )
    if state is State.UNTOUCHED and not has_errors(plan.diagnostics):
        return Standing(state, "base", "You have not changed this skill.")
    if decisions:
        changes = count(sum(each.kind != "change" for each in decisions), "change")
        sentence = f"The agent does not read {changes} of yours until you decide below."
        return Standing(INCOMPLETE, "error", sentence)
    if has_errors(plan.diagnostics) or plan.hidden_edits or plan.cut_layers:
        sentence = "The agent does not read all of your changes. The problems below say why."
        return Standing(INCOMPLETE, "error", sentence)
    lacking = [
        reach.agent.title
        for reach in plan.reaches
        if Delivery.NONE in deliveries(plan, reach, places).values()
    ]
    if lacking:
        sentence = f"Your changes do not reach {' or '.join(lacking)}. A warning below says why."
        return Standing(INCOMPLETE, "warning", sentence)
    return Standing(state, "added", "The agent reads your changes now.")
