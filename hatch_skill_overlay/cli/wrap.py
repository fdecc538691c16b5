from __future__ import annotations

import sys
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.secrets import redact
from hatch_skill_overlay.document.tools import split_tools
from hatch_skill_overlay.pins.grant import GrantLimits
from hatch_skill_overlay.pins.needs import Need
from hatch_skill_overlay.pins.propose import (
    Decision,
    Proposal,
    WrapRequest,
    plan_proposal,
    propose,
)
from hatch_skill_overlay.pins.wrapper import Runner

_COLOURS = {Decision.READY: "green", Decision.NEEDS_INPUT: "yellow", Decision.REJECT: "red"}


@click.command()
@click.argument("path", required=False, type=click.Path(path_type=Path))
@click.option(
    "--ref", metavar="VENDOR/NAME[@VERSION]", help="The skill, in a registry or installed."
)
@options.registry_option
@click.option(
    "--scope", "scopes", multiple=True, metavar="SCOPE", help="Grant at most these scopes."
)
@click.option("--tool", "tools", multiple=True, metavar="TOOL", help="Grant at most these tools.")
@click.option("--intent", default="", help="What you want it to do, or not to do.")
@click.option("--objective", help="What a successful adoption looks like.")
@click.option("--runner", type=click.Choice(["agent", "agent-task"]), help="runx's runner type.")
@click.option("--repin", is_flag=True, help="Move the pin to the present content.")
@options.dry_run_option
@options.json_option
@output.reports_problems
def wrap(
    path: Path | None,
    ref: str | None,
    registry: Path | None,
    scopes: tuple[str, ...],
    tools: tuple[str, ...],
    intent: str,
    objective: str | None,
    runner: str | None,
    repin: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Pin a borrowed skill, and bound what it may do.

    PATH is its SKILL.md, its folder, or the X.yaml that already wraps it. For an installed skill,
    its name will do.
    """
    places = installed.current_places(None)
    request = WrapRequest(
        path and installed.as_path(path, places),
        ref,
        registry and absolute_path(registry),
        GrantLimits(_split(scopes), _split(tools), intent),
        runner,
        repin,
    )
    with output.progress("Reading the skill"):
        proposal = propose(request, places)
    if not dry_run:
        commit(plan_proposal(proposal))
    if as_json:
        output.print_json(_fields(proposal, objective), proposal.diagnostics)
    else:
        _print(proposal, objective, dry_run)
    if proposal.decision is not Decision.READY:
        sys.exit(1)


def _split(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(split_tools(values))


def _granted(need: Need) -> str:
    return f"{need.scope} by {need.tool}" if need.tool not in (None, need.scope) else need.scope


def _fields(proposal: Proposal, objective: str | None) -> dict[str, object]:
    borrowed, wrapper = proposal.borrowed, proposal.wrapper
    runner = wrapper.runner if wrapper else Runner()
    is_open = proposal.decision is Decision.NEEDS_INPUT
    return {
        "decision": proposal.decision,
        "wraps": {
            "ref": borrowed and str(borrowed.ref),
            "path": borrowed and output.shown(borrowed.file),
            "digest": borrowed and borrowed.pin.digest,
        },
        "overlay_path": wrapper and output.shown(wrapper.path),
        "runner": {"type": runner.type, "scopes": runner.scopes, "allowed_tools": runner.tools},
        "rationale": [
            f"{_granted(n)}: {n.evidence.reason} ({n.evidence.file}:{n.evidence.line}: "
            f"{n.evidence.excerpt})"
            for n in proposal.rationale()
        ],
        "diff": proposal.drift and proposal.drift.diff,
        "blockers": [found.message for found in proposal.blockers],
        "needs_input": [found.hint for found in proposal.blockers] if is_open else [],
        "success_checkpoint": {
            "milestone": "overlay_ready" if proposal.decision is Decision.READY else "blocked",
            "description": redact(objective or "")
            or "The skill runs under its grant, and 'skill-overlay check --strict' passes.",
        },
    }


def _print(proposal: Proposal, objective: str | None, dry_run: bool) -> None:
    borrowed, wrapper = proposal.borrowed, proposal.wrapper
    decision = output.styled(proposal.decision, _COLOURS[proposal.decision], bold=True)
    click.echo(f"{borrowed.ref if borrowed else 'Decision'}: {decision}")
    if borrowed and wrapper:
        facts = [
            ("Wraps", output.shown(borrowed.file)),
            ("Digest", borrowed.pin.digest),
            ("Scopes", ", ".join(wrapper.runner.scopes) or "none"),
            ("Tools", ", ".join(wrapper.runner.tools) or "no list"),
        ]
        if objective:
            facts.append(("Objective", redact(objective)))
        if before := proposal.before:
            facts.append(("Before", f"{', '.join(before.scopes)}; {', '.join(before.tools)}"))
        output.print_table(facts, indent="  ")
    if rationale := [(_granted(need), need.evidence) for need in proposal.rationale()]:
        click.echo("Why")
        rows = [(name, f"{e.file}:{e.line}", f"{e.reason}: {e.excerpt}") for name, e in rationale]
        output.print_table(rows, indent="  ")
    if proposal.drift and proposal.drift.diff:
        output.print_diff(proposal.drift.diff)
    output.print_diagnostics(proposal.diagnostics)
    if wrapper and proposal.decision is Decision.READY:
        done = "Would write" if dry_run else "Wrote"
        path = output.shown(wrapper.path)
        output.say(f"{path} is up to date." if proposal.text is None else f"{done} {path}")
    else:
        output.say("Nothing was written.")
