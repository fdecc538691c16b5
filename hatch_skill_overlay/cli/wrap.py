from __future__ import annotations

import sys
from itertools import cycle
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.cli.governed import decision_fields
from hatch_skill_overlay.diagnostics import some_of
from hatch_skill_overlay.disk.commit import commit
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.frontmatter import split_tools
from hatch_skill_overlay.document.secrets import redact
from hatch_skill_overlay.pins.grant import GrantLimits
from hatch_skill_overlay.pins.hazards import Review
from hatch_skill_overlay.pins.needs.model import Evidence, Need
from hatch_skill_overlay.pins.propose import (
    Proposal,
    Readiness,
    WrapRequest,
    plan_proposal,
    propose,
)
from hatch_skill_overlay.pins.wrapper import Runner, printable

_COLOURS = {Readiness.READY: "green", Readiness.NEEDS_INPUT: "yellow", Readiness.REJECT: "red"}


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
@click.option("--objective", help="What a successful adoption looks like. It narrows too.")
@click.option(
    "--grant", "grants", multiple=True, metavar="SCOPE", help="Add a need that we missed."
)
@click.option(
    "--accept", "accepts", multiple=True, metavar="FINDING", help="Waive a finding that you read."
)
@click.option(
    "--why", "reasons", multiple=True, metavar="TEXT", help="The reason for --grant or --accept."
)
@click.option("--runner", type=click.Choice(["agent", "agent-task"]), help="runx's runner type.")
@click.option("--repin", is_flag=True, help="Move the pin to the present content.")
@click.option("--reset", is_flag=True, help="Drop what was withheld or denied before.")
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
    grants: tuple[str, ...],
    accepts: tuple[str, ...],
    reasons: tuple[str, ...],
    runner: str | None,
    repin: bool,
    reset: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Pin a borrowed skill, and bound what it may do.

    PATH is its SKILL.md, its folder, or the X.yaml that already wraps it. For an installed skill,
    its name will do.
    """
    review = _review(grants, accepts, reasons)
    places = installed.current_places(None)
    request = WrapRequest(
        path and installed.as_path(path, places),
        ref,
        registry and absolute_path(registry),
        GrantLimits(_split(scopes), _split(tools), intent, objective or ""),
        runner,
        repin,
        review,
        reset,
    )
    with output.progress("Reading the skill"):
        proposal = propose(request, places)
    if not dry_run:
        commit(plan_proposal(proposal))
    if as_json:
        output.print_json(_fields(proposal, objective), proposal.diagnostics)
    else:
        _print(proposal, objective, dry_run)
    if proposal.decision is not Readiness.READY:
        sys.exit(1)


def _split(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(split_tools(values))


def _review(grants: tuple[str, ...], accepts: tuple[str, ...], reasons: tuple[str, ...]) -> Review:
    if not (grants or accepts):
        if reasons:
            raise click.UsageError("--why goes with --grant or --accept.")
        return Review()
    if not (reasons and all(map(printable, reasons))):
        raise click.UsageError("--grant and --accept need a reason: say why with --why TEXT.")
    if len(reasons) > 1 and ((grants and accepts) or len(reasons) != len(grants or accepts)):
        raise click.UsageError(
            "Give one --why for all, or one for each. With both --grant and --accept, give one; "
            "or accept first, and grant in a second run."
        )

    def with_reasons(values: tuple[str, ...]) -> dict[str, str]:
        return {one: why for each, why in zip(values, cycle(reasons)) for one in split_tools(each)}

    return Review(with_reasons(grants), with_reasons(accepts))


def _place(evidence: Evidence) -> str:
    return f"{evidence.file}:{evidence.line}" if evidence.line else evidence.file


def _granted(need: Need) -> str:
    return f"{need.scope} by {need.tool}" if need.tool not in (None, need.scope) else need.scope


def _fields(proposal: Proposal, objective: str | None) -> dict[str, object]:
    borrowed, wrapper = proposal.borrowed, proposal.wrapper
    runner = wrapper.runner if wrapper else Runner()
    is_open = proposal.decision is Readiness.NEEDS_INPUT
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
            f"{_granted(n)}: {n.evidence.reason} ({_place(n.evidence)}: {n.evidence.excerpt})"
            for n in proposal.rationale()
        ],
        "programs": proposal.programs,
        "findings": [
            {"id": finding_id, "path": found.path, "line": found.line, "message": found.message}
            for finding_id, found in proposal.findings
        ],
        **decision_fields(wrapper),
        "diff": proposal.drift and proposal.drift.diff,
        "blockers": [found.message for found in proposal.blockers],
        "needs_input": [found.hint for found in proposal.blockers] if is_open else [],
        "success_checkpoint": {
            "milestone": "overlay_ready" if proposal.decision is Readiness.READY else "blocked",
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
        if proposal.programs:
            facts.append(("Runs", some_of(proposal.programs, 20)))
        facts += [("Intent", redact(text)) for text in wrapper.prohibitions]
        facts += wrapper.decisions
        if proposal.free and (wrapper.denied or wrapper.prohibitions):
            facts.append(("Still runs", some_of(proposal.free, 20)))
        if objective:
            facts.append(("Objective", redact(objective)))
        if before := proposal.before:
            parts = [", ".join(before.runner.scopes), ", ".join(before.runner.tools)]
            parts += [f"denied {', '.join(before.denied)}"] if before.denied else []
            facts.append(("Before", "; ".join(parts)))
        output.print_table(facts, indent="  ")
    if rationale := [(_granted(need), need.evidence) for need in proposal.rationale()]:
        click.echo("Why")
        rows = [(name, _place(e), f"{e.reason}: {e.excerpt}") for name, e in rationale]
        output.print_table(rows, indent="  ")
    if proposal.drift and proposal.drift.diff:
        output.print_diff(proposal.drift.diff)
    output.print_diagnostics(proposal.diagnostics)
    if wrapper and proposal.decision is Readiness.READY:
        done = "Would write" if dry_run else "Wrote"
        path = output.shown(wrapper.path)
        output.say(f"{path} is up to date." if proposal.text is None else f"{done} {path}")
        if proposal.text and not dry_run:
            output.say(f"No agent reads that. To enforce it, run '{wrapper.command('install')}'.")
    else:
        output.say("Nothing was written.")
