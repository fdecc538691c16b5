from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output, walk
from hatch_skill_overlay.cli.options import watch_with
from hatch_skill_overlay.context.agents import AGENTS, CLAUDE
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors, without_notes
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed.decide import Wish
from hatch_skill_overlay.installed.decisions import Decision
from hatch_skill_overlay.installed.evidence import HandEdits
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill_plan import State
from hatch_skill_overlay.installed.survey import Survey, apply_skills, survey


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.dry_run_option
@click.option("--watch", is_flag=True, help="Apply again whenever a skill or an overlay changes.")
@click.option("--force", is_flag=True, help="Undo new changes by hand, after saving a copy.")
@click.option("--upgraded", is_flag=True, help="Take new and unsettled changes for upstream's.")
@options.accept_option
@click.option("--hook", is_flag=True, help="Run as an agent's start-up hook: quiet, never failing.")
@click.option(
    "--host",
    type=click.Choice([agent.host for agent in AGENTS if agent.start_hook]),
    metavar="HOST",
    help="For --hook: the agent that calls, if not Claude Code.",
)
@options.workspace_option
@options.json_option
@output.reports_problems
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

    Run it also after you change an overlay. The default is every installed skill. In a terminal,
    you are asked about each edit, change, rename or anchor that needs a decision.
    """
    if hook:
        if names or dry_run or watch or force or upgraded or accept or workspace or as_json:
            raise click.UsageError("--hook goes with no name and no other option but --host.")
        from hatch_skill_overlay.hooks.answer import answer_hook

        answer_hook(host or CLAUDE)
        return
    if host:
        raise click.UsageError("--host goes only with --hook. To name an agent's skill: HOST/NAME.")
    if force and upgraded:
        raise click.UsageError("--force and --upgraded contradict each other.")
    if watch and (dry_run or as_json or force or upgraded):
        raise click.UsageError("--watch goes with none of --dry-run, --json, --force, --upgraded.")
    if accept and (watch or dry_run):
        raise click.UsageError("--accept goes with neither --watch nor --dry-run.")
    if watch:
        _watch(names, workspace)
        return
    choice = HandEdits.DISCARD if force else HandEdits.JUDGE
    choice = HandEdits.TAKE_AS_UPSTREAM if upgraded else choice
    places = installed.current_places(workspace, to_write=not dry_run)
    with output.progress("Applying"):
        result = (survey if dry_run else apply_skills)(places, names, Wish(choice))
    if (accept or (walk.can_ask() and not (dry_run or as_json))) and result.decisions:
        result = _after_decisions(result, places, names, accept)
    report_applied(result, places, bool(names), as_json)


def _after_decisions(result: Survey, places: Places, names: Sequence[str], accept: bool) -> Survey:
    """Ask about each open decision, and return how the skills stand afterwards."""
    written = {plan.skill.file for plan in result.plans if plan.was_written}
    latest = result

    def decisions_now() -> list[Decision]:
        nonlocal latest
        latest = apply_skills(places, names)
        return latest.decisions

    if not walk.walk(result.decisions, decisions_now, only_proposals=accept):
        return result
    edits = {plan.skill.file: plan.edits for plan in result.plans}
    plans = (
        replace(p, was_written=p.skill.file in written or p.edits != edits.get(p.skill.file))
        for p in latest.plans
    )
    return replace(latest, plans=tuple(plans))


def report_applied(result: Survey, places: Places, has_names: bool, as_json: bool) -> None:
    """Print the result of an `apply`, and exit with 1 if it has errors."""
    if as_json:
        plans = result.plans if has_names else result.yours
        skills = [installed.checked_fields(plan, places) for plan in plans]
        fields = {"skills": skills, **walk.fields_of(result.decisions)}
        output.print_json(fields, result.diagnostics)
    else:
        _print(result)
    if has_errors(result.diagnostics):
        sys.exit(1)


def _print(result: Survey) -> None:
    for plan in result.yours:
        installed.print_plan(plan)
    output.print_diagnostics(result.diagnostics)
    states = [plan.state for plan in result.yours]
    if not result.plans:
        installed.say_none_found(result.diagnostics)
    elif not states:
        known = "known " if any(plan.unsettled for plan in result.plans) else ""
        output.say(f"No {known}change of yours in {count(len(result.plans), 'installed skill')}.")
    elif State.PENDING in states:
        pending = count(states.count(State.PENDING), "skill")
        output.say(f"Would update {pending}: {output.tally(result.diagnostics)}.")
    elif not (State.UPDATED in states or has_errors(result.diagnostics)):
        rest = ", but see the warnings" if without_notes(result.diagnostics) else ""
        output.say(f"Your changes to {count(len(states), 'skill')} are in place already{rest}.")
    else:
        updated = count(states.count(State.UPDATED), "skill")
        output.say(f"Updated {updated}: {output.tally(result.diagnostics)}.")


def _watch(names: tuple[str, ...], workspace: Path | None) -> None:
    reported: tuple[Diagnostic, ...] = ()

    def run() -> None:
        nonlocal reported
        places = installed.current_places(workspace, to_write=True)
        result = apply_skills(places, names)
        # Our own write wakes the watch too, and must not repeat the report.
        is_news = not set(result.diagnostics) <= set(reported)
        if is_news or any(plan.state is State.UPDATED for plan in result.plans):
            _print(result)
        reported = result.diagnostics

    watch_with(run)
