from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.cli.governed import print_limits
from hatch_skill_overlay.context.agents import AGENTS
from hatch_skill_overlay.diagnostics import Diagnostic, has_errors, unique
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.overlay.layers import Layer
from hatch_skill_overlay.pins.search import as_wrapper_file
from hatch_skill_overlay.sources.release import Offer
from hatch_skill_overlay.targets.agent.destination import destinations
from hatch_skill_overlay.targets.agent.index import InstalledIndex
from hatch_skill_overlay.targets.agent.install import install_skills, offer_for
from hatch_skill_overlay.targets.agent.install_plan import Action, Install
from hatch_skill_overlay.targets.agent.skill_plan import SkillPlan

_HOSTS = [agent.host for agent in AGENTS]
_COLOURS = {Action.INSTALLED: "green", Action.UPGRADED: "green", Action.REFUSED: "red"}


@click.command()
@click.argument("source")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.scope_option(help="Install in your home folder, or for this workspace.")
@click.option(
    "--host",
    "hosts",
    type=click.Choice(_HOSTS),
    metavar="HOST",
    multiple=True,
    default=["claude"],
    show_default=True,
    help=f"The agent to install for: {', '.join(_HOSTS)}. Repeat it for several.",
)
@options.dry_run_option
@click.option(
    "--force",
    is_flag=True,
    help="Replace files changed by hand, after saving a copy, or a bounded skill by a plain one.",
)
@options.json_option
@output.reports_problems
def install(
    source: str,
    names: tuple[str, ...],
    scope: str,
    hosts: tuple[str, ...],
    dry_run: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Install skills from a project, folder, archive or X.yaml.

    SOURCE is a path. Give NAMEs to take only some of its skills. To upgrade, run it again.
    """
    places = installed.current_places(None, to_write=not dry_run)
    results: list[Install] = []
    path, bounded = absolute_path(source), None
    with output.progress("Installing"):
        if wrapper := as_wrapper_file(path):
            from hatch_skill_overlay.pins.enforce import bounded_release

            bounded = bounded_release(wrapper, names, places)
        offers = {
            destination: (
                Offer([bounded.release], ())
                if bounded
                else offer_for(destination, source, names, places)
            )
            for destination in destinations(places, Layer(scope), hosts)
        }
        index = InstalledIndex(places)
        for destination, (releases, _) in offers.items():
            results += install_skills(
                releases, destination, places, force=force, dry_run=dry_run, index=index
            )
    remarks = (each for offer in offers.values() for each in offer.remarks)
    found = [*places.diagnostics, *(d for each in results for d in each.diagnostics)]
    diagnostics = unique([*found, *places.without_ignored(remarks)])
    skills = [each.skill for each in results if each.action is not Action.REFUSED]
    done = [{*skill.hosts, *(way.host for way in skill.ways)} for skill in skills]
    served = [host for host in hosts if any(host in own for own in done)]
    limits = bounded.limits(served) if bounded and done else None
    if as_json:
        fields = {"skills": list(map(install_fields, results)), **(vars(limits) if limits else {})}
        output.print_json(fields, diagnostics)
    else:
        print_installs(results, diagnostics, dry_run)
        if limits:
            print_limits(limits)
    if has_errors(diagnostics):
        sys.exit(1)


def install_fields(result: Install) -> dict[str, object]:
    return {
        **installed.plan_fields(_layers(result)),
        "name": result.release.name,
        "version": result.release.version,
        "action": result.action,
        "previous_version": _previous_version(result),
        "source": result.release.source,
        "saved": result.saved,
    }


def print_installs(
    results: Sequence[Install], diagnostics: Sequence[Diagnostic], dry_run: bool
) -> None:
    would = "would be " if dry_run else ""
    header = ("Skill", "Result", "Version", "Folder")
    output.print_table([_row(result, would) for result in results], header)
    for result in results:
        if (layers := _layers(result)).edits or installed.layers_of(layers):
            click.echo()
            installed.print_plan(layers)
        for copy in result.saved:
            output.say(f"Saved the file that was in the way as {output.shown(copy)}")
    output.print_diagnostics(diagnostics)
    actions = Counter(result.action for result in results)
    numbers = {f"{would}{each}": actions[each] for each in Action if actions[each]}
    output.say(f"{output.outcomes(numbers, 'skill')}: {output.tally(diagnostics)}.")


def _row(result: Install, would: str) -> tuple[str, ...]:
    version, previous = result.release.version or "", _previous_version(result)
    if result.action is Action.UPGRADED and previous != version:
        version = f"{previous} -> {version}"
    action = output.styled(f"{would}{result.action}", _COLOURS.get(result.action))
    name = result.release.name
    return (
        name if name.isprintable() else repr(name),
        action,
        version,
        output.shown(result.skill.folder),
    )


def _previous_version(result: Install) -> str | None:
    return result.receipt.version if result.receipt and result.receipt.files else None


def _layers(result: Install) -> SkillPlan:
    plan = result.layers or SkillPlan(result.skill, is_blocked=result.action is Action.REFUSED)
    return replace(plan, version=result.release.version or "")
