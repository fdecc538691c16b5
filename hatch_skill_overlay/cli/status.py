from __future__ import annotations

import sys
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output, walk
from hatch_skill_overlay.cli.governed import checked_wrapper_fields, print_checked_wrappers
from hatch_skill_overlay.diagnostics import has_errors
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed.skill_plan import State
from hatch_skill_overlay.installed.survey import survey
from hatch_skill_overlay.installing.packages import outdated_packages
from hatch_skill_overlay.pins.workspace import check_workspace_wrappers


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.workspace_option
@options.json_option
@output.reports_problems
def status(names: tuple[str, ...], workspace: Path | None, as_json: bool) -> None:
    """List the installed skills, and the state of your changes.

    \b
    untouched  It has no change of yours.
    current    Everything of yours that applies is in it.
    pending    'apply' has something to write.
    blocked    It waits for your decision.
    changed    It has a change that may be yours or upstream's.
    unread     It has your changes, and no agent loads it.

    With a NAME, also say which file each agent loads, and how each layer gets there.
    """
    with output.progress("Looking"):
        places = installed.current_places(workspace)
        result = survey(places, names)
        shown = [plan.skill for plan in result.plans]
        wrapped = [
            each for each in check_workspace_wrappers(places) if not names or each.covers(shown)
        ]
        diagnostics = [*result.diagnostics, *(d for each in wrapped for d in each.diagnostics)]
        own = {skill.name for skill in shown}
        diagnostics += (d for name, d in outdated_packages(places) if not names or name in own)
        if wrapped:
            from hatch_skill_overlay.installing.bounded import outdated_copies

            outdated = (d for each in wrapped for d in outdated_copies(each, shown))
            diagnostics += places.without_ignored(outdated)
    if as_json:
        skills = [installed.checked_fields(plan, places) for plan in result.plans]
        fields = {"skills": skills, "wrapped": list(map(checked_wrapper_fields, wrapped))}
        output.print_json({**fields, **walk.fields_of(result.decisions)}, diagnostics)
    else:
        rows = [
            (p.skill.name_to_type, p.skill.origin, p.version, p.state, installed.layers_of(p))
            for p in result.plans
        ]
        output.print_table(rows, header=("Skill", "Origin", "Version", "State", "Yours"))
        for plan in result.plans if names else ():
            installed.print_agents(plan, places)
        if rows and wrapped:
            click.echo()
        print_checked_wrappers(wrapped)
        output.print_diagnostics(diagnostics)
        installed.explain_origins(shown)
        if shown:
            installed_skills = count(len(shown), "installed skill")
            output.say(f"{installed_skills}, {len(result.yours)} with changes of yours.")
        else:
            installed.say_none_found(diagnostics)
        if any(plan.unsettled for plan in result.plans):
            output.say("An unsettled change may be yours or upstream's: 'diff NAME' shows it.")
        if any(plan.state is State.PENDING for plan in result.plans):
            output.say("Run 'skill-overlay apply' to bring in what is pending.")
    if has_errors(diagnostics):
        sys.exit(1)
