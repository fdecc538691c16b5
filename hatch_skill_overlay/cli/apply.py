"""`apply` puts the user's changes into the installed skills, and `status` tells how they stand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hatch_skill_overlay.cli import installed, options, output, walk
from hatch_skill_overlay.cli.options import flag
from hatch_skill_overlay.cli.watch import run_on_every_change
from hatch_skill_overlay.context.agents import AGENTS, CLAUDE
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors, without_notes
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed.arrival import Delivery, deliveries
from hatch_skill_overlay.installed.decide import Wish
from hatch_skill_overlay.installed.evidence import HandEdits
from hatch_skill_overlay.installed.listing import Listing
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill_plan import SkillPlan, State
from hatch_skill_overlay.installed.survey import Survey, apply_skills, survey
from hatch_skill_overlay.overlay.layers import Layer

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.lint import CheckedWrapper

_NO_SKILL = "No skill is installed in your home folder or in this workspace."
_DELIVERY_WORDS = {
    Delivery.FILE: "in the file",
    Delivery.HOOK: "by hook, when the skill is used",
    Delivery.POINTER: "by a pointer in the file",
    Delivery.NONE: "does not reach this agent",
    Delivery.WAITING: "not updated until you decide",
}


@options.json_command
@options.names_argument
@options.dry_run_option
@flag("--watch", help="Apply again whenever a skill or an overlay changes.")
@flag("--force", help="Discard changes by hand that are not recorded, after saving a copy.")
@flag("--upgraded", help="Treat every unexplained change as the author's, and not as yours.")
@options.accept_option
@flag("--hook", help="Run as an agent's start-up hook, which never asks or fails.")
@click.option(
    "--host",
    type=click.Choice([agent.host for agent in AGENTS if agent.start_hook]),
    metavar="HOST",
    help="With --hook, the agent that runs it. The default is Claude Code.",
)
@options.workspace_option
def apply(
    names: tuple[str, ...],
    dry_run: bool,
    watch: bool,
    force: bool,
    upgraded: bool,
    accept: bool,
    hook: bool,
    host: str | None,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Bring your edits and overlays back after an upgrade.

    Also run it after you change an overlay. Without a NAME, it works on every installed skill. In
    a terminal, it asks you about everything that needs a decision.
    """
    if hook:
        if names or dry_run or watch or force or upgraded or accept or workspace or as_json:
            raise click.UsageError("--hook takes no NAME, and no other option except --host.")
        from hatch_skill_overlay.hooks.session_start import answer_hook

        answer_hook(host or CLAUDE)
        return
    if host:
        raise click.UsageError("--host needs --hook. To name one agent's skill, write HOST/NAME.")
    options.forbid("--force", "--upgraded")
    options.forbid("--watch", "--dry-run", "--json", "--force", "--upgraded", "--accept")
    options.forbid("--accept", "--dry-run")
    if watch:
        _apply_on_every_change(names, workspace)
        return
    hand_edits = HandEdits.DISCARD if force else HandEdits.JUDGE
    wish = Wish(HandEdits.TAKE_AS_UPSTREAM if upgraded else hand_edits)
    places = installed.current_places(workspace, to_write=not dry_run)
    with output.progress("Applying"):
        result = (survey if dry_run else apply_skills)(places, names, wish)
    if (accept or (walk.can_ask() and not (dry_run or as_json))) and result.decisions:
        result = _settle_decisions(result, places, names, accept)
    report_applied(result, places, bool(names), as_json)


def report_applied(result: Survey, places: Places, has_names: bool, as_json: bool) -> None:
    """Print the result of an `apply`, and exit with 1 if the result has errors."""
    if as_json:
        skills = [_skill_fields(p, places) for p in (result.plans if has_names else result.yours)]
        fields = {"skills": skills, **walk.decision_fields(result.decisions)}
        output.print_json(fields, result.diagnostics)
    else:
        _print_apply_report(result, has_names)
    output.exit_on_errors(result.diagnostics)


def _settle_decisions(result: Survey, places: Places, names: Sequence[str], accept: bool) -> Survey:
    """Ask about each open decision, and return how the skills stand afterwards."""
    if not walk.settle_all(result.decisions, lambda: survey(places, names).decisions, accept):
        return result
    latest = apply_skills(places, names)
    written = {plan.skill.file for plan in (*result.plans, *latest.plans) if plan.was_written}
    edits = {plan.skill.file: plan.edits for plan in result.plans}
    plans = (
        replace(p, was_written=p.skill.file in written or p.edits != edits.get(p.skill.file))
        for p in latest.plans
    )
    return replace(latest, plans=tuple(plans))


def _print_apply_report(result: Survey, has_names: bool) -> None:
    """Print the skills that need the user, then those that were written, and count the rest."""
    urgent = list(filter(installed.needs_user, result.yours))
    rest = [plan for plan in result.yours if not installed.needs_user(plan)]
    if not (has_names or output.is_verbose()):
        rest = [plan for plan in rest if plan.state is not State.CURRENT]
    for plan in (urgent + rest) if has_names or output.lists_all(rest) else urgent:
        installed.print_plan(plan)
    output.print_diagnostics(result.diagnostics)
    numbers = Counter(plan.state for plan in result.yours)
    tally, failed = output.tally(result.diagnostics), has_errors(result.diagnostics)
    if numbers[State.PENDING]:
        output.say(f"Would update {count(numbers[State.PENDING], 'skill')}: {tally}.")
    elif numbers[State.UPDATED] or (numbers and failed):
        output.say(f"Updated {count(numbers[State.UPDATED], 'skill')}: {tally}.")
    elif numbers:
        but = ", but see the warnings" if without_notes(result.diagnostics) else ""
        output.say(f"Your changes to {count(numbers.total(), 'skill')} are in place already{but}.")
    elif result.plans:
        known = "known " if any(plan.unsettled for plan in result.plans) else ""
        skills = count(len(result.plans), "installed skill")
        output.say(f"There are no {known}changes of yours in {skills}.")
    elif not (has_names or failed):
        output.say(_NO_SKILL)


def _apply_on_every_change(names: tuple[str, ...], workspace: Path | None) -> None:
    reported: tuple[Diagnostic, ...] = ()

    def run() -> None:
        nonlocal reported
        result = apply_skills(installed.current_places(workspace, to_write=True), names)
        # Our own write wakes the watch too, and must not repeat the report.
        is_news = not set(result.diagnostics) <= set(reported)
        if is_news or any(plan.state is State.UPDATED for plan in result.plans):
            _print_apply_report(result, bool(names))
        reported = result.diagnostics

    run_on_every_change(run)


@options.json_command
@options.names_argument
@options.workspace_option
def status(names: tuple[str, ...], workspace: Path | None, as_json: bool) -> None:
    """List the installed skills, and the state of your changes.

    \b
    untouched  You have not changed the skill.
    current    The skill has all your changes that fit it.
    pending    The skill waits for you to run 'apply'.
    blocked    The skill waits for your decision.
    changed    The skill has a change that may be yours or upstream's.
    unread     The skill has your changes, but no agent loads it.

    Of many skills, it lists those that you changed or that need you. With a NAME, it also says
    which file each agent loads, and how your changes reach that agent.
    """
    from hatch_skill_overlay.installing.packages import outdated_packages
    from hatch_skill_overlay.pins.workspace import check_workspace_wrappers

    with output.progress("Looking"):
        places = installed.current_places(workspace)
        result = survey(places, names)
        skills = [plan.skill for plan in result.plans]
        wrapped = [w for w in check_workspace_wrappers(places) if not names or w.covers(skills)]
        diagnostics = [*result.diagnostics, *(d for each in wrapped for d in each.diagnostics)]
        listed = {skill.name for skill in skills}
        diagnostics += (d for name, d in outdated_packages(places) if not names or name in listed)
        for each in wrapped:
            from hatch_skill_overlay.installing.bounded import outdated_copies

            diagnostics += places.without_ignored(outdated_copies(each, skills))
    if as_json:
        from hatch_skill_overlay.cli.check import checked_wrapper_fields

        fields = {
            "skills": [_skill_fields(plan, places) for plan in result.plans],
            "wrapped": list(map(checked_wrapper_fields, wrapped)),
            "listings": list(map(_listing_fields, result.arrivals.listings)),
        }
        output.print_json(fields | walk.decision_fields(result.decisions), diagnostics)
    else:
        _print_status(result, wrapped, diagnostics, bool(names))
    output.exit_on_errors(diagnostics)


def _print_status(
    result: Survey,
    wrapped: Sequence[CheckedWrapper],
    diagnostics: Sequence[Diagnostic],
    has_names: bool,
) -> None:
    plans, rows = result.plans, []
    for plan in plans if has_names else _plans_for_table(plans):
        name, origin = plan.skill.name_to_type, plan.skill.origin_name
        rows.append((name, origin, plan.version, plan.state, installed.layers_phrase(plan)))
    output.print_table(rows, header=("Skill", "Origin", "Version", "State", "Your changes"))
    for plan in plans if has_names else ():
        _print_agents(plan, result.arrivals.places)
    if rows and wrapped:
        click.echo()
    _print_wrapped(wrapped)
    output.print_diagnostics(diagnostics)
    for listing in () if has_names else result.arrivals.listings:
        if listing.is_short_of_room or output.is_verbose():
            output.say(*map(output.visible, listing.describe()))
    if plans:
        total = count(len(plans), "installed skill")
        more = " Add --verbose to list them all." if len(rows) < len(plans) else ""
        output.say(f"{total}, {len(result.yours)} with changes of yours.{more}")
    elif not (has_names or has_errors(diagnostics)):
        output.say(_NO_SKILL)
    if any(plan.unsettled for plan in plans):
        output.say(
            "The tool cannot tell who made an unsettled change. To see one, run 'diff NAME'."
        )
    if pending := [plan for plan in plans if plan.state is State.PENDING]:
        output.say(f"Run 'skill-overlay apply' to update {count(len(pending), 'pending skill')}.")


def _plans_for_table(plans: Sequence[SkillPlan]) -> Sequence[SkillPlan]:
    """Return all of a few skills. Of many, return those that need the user or have own changes."""

    def is_worth_a_row(plan: SkillPlan) -> bool:
        has_overlay = any(not each.is_for_all for each in plan.overlays.every)
        return bool(installed.needs_user(plan) or plan.edits or plan.grant or has_overlay)

    listed = sorted(filter(is_worth_a_row, plans), key=installed.needs_user, reverse=True)
    return plans if output.lists_all(plans) else listed


def _skill_fields(plan: SkillPlan, places: Places) -> dict[str, object]:
    """Return the JSON fields for one skill's plan, including how each agent gets the layers."""
    agents = [
        {
            "host": reach.agent.host,
            "name": reach.name,
            "path": reach.file,
            "loads": reach.obstacle is None,
            "rival": reach.rival,
            "layers": deliveries(plan, reach, places),
            **({"misses_description": True} if reach.misses_description else {}),
        }
        for reach in plan.reaches
    ]
    return {**installed.plan_fields(plan), "agents": agents}


def _listing_fields(listing: Listing) -> dict[str, object]:
    """Return the JSON fields for one agent's list of skills."""
    skills = [each._asdict() for each in listing.largest]
    return {**vars(listing), "skills": skills, "cut": [each.name for each in listing.cut]}


def _print_agents(plan: SkillPlan, places: Places) -> None:
    """Print which file each agent loads, and how each layer gets to the agent."""
    if not plan.reaches:
        click.echo(f"\nNo agent is known to read {output.shown(plan.skill.file)}.")
    for reach in plan.reaches:
        verb = "does not load" if reach.obstacle else "loads"
        rival = f", or else {output.shown(reach.rival)}" if reach.rival else ""
        title, file = output.styled(reach.agent.title, bold=True), output.shown(reach.file)
        click.echo(f"\n{title} {verb} {plan.skill.name_to_type} from {file}{rival}")
        rows = []
        for layer, delivery in deliveries(plan, reach, places).items():
            is_pending = plan.state is State.PENDING and delivery is not Delivery.NONE
            how = _DELIVERY_WORDS[delivery] + (", after 'apply'" if is_pending else "")
            rows.append(("edits" if layer is Layer.EDIT else f"{layer} overlay", how))
        if reach.misses_description:
            rows.append(("your description", "cut from its list of skills"))
        output.print_table(rows, indent="  ")


def _print_wrapped(wrapped: Sequence[CheckedWrapper]) -> None:
    """Print the table of the skills that an `X.yaml` wraps."""
    rows = [
        (
            each.wrapper.name,
            each.wrapper.pin.short if each.wrapper.pin else "none",
            each.state,
            ", ".join(each.wrapper.runner.scopes) or "none",
            ", ".join(each.wrapper.runner.tools) or "no list",
        )
        for each in wrapped
    ]
    output.print_table(rows, header=("Wrapped skill", "Pin", "State", "Scopes", "Tools"))
    decisions = [(each.wrapper.name, *line) for each in wrapped for line in each.wrapper.decisions]
    output.print_table(decisions, indent="  ")
