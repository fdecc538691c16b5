"""`wrap`: pin a borrowed skill, and limit its scopes and tools."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.cli.check import review_fields
from hatch_skill_overlay.cli.options import flag, repeated
from hatch_skill_overlay.diagnostics import some_of
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.frontmatter import split_tools
from hatch_skill_overlay.document.secrets import redact
from hatch_skill_overlay.document.text import printable
from hatch_skill_overlay.pins.propose import Proposal, WrapRequest, propose
from hatch_skill_overlay.pins.wrapper import Runner

_COLOURS = {"ready": "green", "needs_input": "yellow", "reject": "red"}


@options.json_command
@click.argument("path", required=False, type=options.TypedPath(path_type=Path))
@click.option("--ref", metavar="VENDOR/NAME[@VERSION]", help="Name the skill by this ref.")
@options.registry_option
@repeated("--scope", "scopes", metavar="SCOPE", help="Grant at most these scopes.")
@repeated("--tool", "tools", metavar="TOOL", help="Grant at most these tools.")
@click.option("--intent", default="", help="What the skill should do, or should not do.")
@click.option("--objective", default="", help="The result that you want. It limits like --intent.")
@repeated("--grant", "grants", metavar="SCOPE", help="Grant a scope that wrap did not find.")
@repeated("--accept", "accepts", metavar="FINDING", help="Accept a finding that you have read.")
@repeated("--why", "reasons", metavar="TEXT", help="The reason for --grant or --accept.")
@click.option(
    "--runner",
    "runner_type",
    type=click.Choice(["agent", "agent-task"]),
    help="The runner type to record.",
)
@flag("--repin", help="Pin the skill's present content.")
@flag("--reset", help="Forget the limits that earlier runs have set.")
@options.dry_run_option
def wrap(
    path: Path | None,
    registry: Path | None,
    scopes: tuple[str, ...],
    tools: tuple[str, ...],
    intent: str,
    objective: str,
    grants: tuple[str, ...],
    accepts: tuple[str, ...],
    reasons: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
    **request_fields: Any,
) -> None:
    """Pin a borrowed skill, and limit what it may do.

    It writes an X.yaml with the skill's digest, and the scopes and tools that the skill may use.
    PATH is a SKILL.md, a skill's folder, an X.yaml, or the name of an installed skill. The scopes
    that wrap finds are advice: it can miss a need, or invent one.
    """
    options.require("--why", "--grant", "--accept")
    if (grants or accepts) and not (reasons and all(map(printable, reasons))):
        raise click.UsageError("--grant and --accept need a reason: say why with --why TEXT.")
    if len(reasons) > 1 and ((grants and accepts) or len(reasons) != len(grants or accepts)):
        raise click.UsageError(
            "Give one --why for all, or one for each. With both --grant and --accept, give one; "
            "or accept first, and grant in a second run."
        )
    places = installed.current_places(None)
    intents = {"--intent": intent, "--objective": objective}
    request = WrapRequest(
        path=path and installed.as_path(path, places),
        registry=registry and absolute_path(registry),
        scopes=split_tools(scopes),
        tools=split_tools(tools),
        intents={option: text for option, text in intents.items() if printable(text)},
        granted=_with_reasons(grants, reasons),
        accepted=_with_reasons(accepts, reasons),
        **request_fields,
    )
    with output.progress("Reading the skill"):
        proposal = propose(request, places)
    if proposal.wrapper and proposal.new_text and not dry_run:
        commit(Plan.of([Change.to(proposal.wrapper.path, proposal.new_text.encode())]))
    if as_json:
        diagnostics = [*proposal.blockers, *proposal.warnings]
        output.print_json(_json_fields(proposal, objective), diagnostics)
    else:
        _print_proposal(proposal, objective, dry_run)
    if proposal.blockers:
        sys.exit(1)


def _with_reasons(values: Sequence[str], reasons: Sequence[str]) -> dict[str, str]:
    """Map each tool or scope in the values to its reason, reusing the reasons in turn."""
    return {name: why for each, why in zip(values, cycle(reasons)) for name in split_tools(each)}


def _rationale_rows(proposal: Proposal) -> Iterator[tuple[str, str, str, str]]:
    """Yield each granted scope, with the place, reason and excerpt of its evidence."""
    for need in proposal.rationale:
        name = need.scope if need.tool in (None, need.scope) else f"{need.scope} by {need.tool}"
        place = f"{need.file}:{need.line}" if need.line else need.file
        yield name, place, need.reason, need.excerpt


def _json_fields(proposal: Proposal, objective: str) -> dict[str, object]:
    borrowed, wrapper = proposal.borrowed, proposal.wrapper
    runner = wrapper.runner if wrapper else Runner()
    is_open = proposal.decision == "needs_input"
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
            f"{name}: {reason} ({place}: {excerpt})"
            for name, place, reason, excerpt in _rationale_rows(proposal)
        ],
        "programs": proposal.programs,
        "findings": [
            {"id": finding_id, "path": found.path, "line": found.line, "message": found.message}
            for finding_id, found in proposal.findings
        ],
        **review_fields(wrapper),
        "diff": proposal.drift and proposal.drift.diff,
        "blockers": [found.message for found in proposal.blockers],
        "needs_input": [found.hint for found in proposal.blockers] if is_open else [],
        "success_checkpoint": {
            "milestone": "blocked" if proposal.blockers else "overlay_ready",
            "description": redact(objective)
            or "The skill runs under its grant, and 'skill-overlay check --strict' passes.",
        },
    }


def _print_proposal(proposal: Proposal, objective: str, dry_run: bool) -> None:
    borrowed, wrapper = proposal.borrowed, proposal.wrapper
    decision = output.styled(proposal.decision, _COLOURS[proposal.decision], bold=True)
    click.echo(f"{borrowed.ref if borrowed else 'Decision'}: {decision}")
    if borrowed and wrapper:
        facts = [
            ("Wraps", output.shown(borrowed.file)),
            ("Digest", borrowed.pin.digest),
            ("Scopes", ", ".join(wrapper.runner.scopes) or "none"),
            ("Tools", ", ".join(wrapper.runner.tools) or "no list"),
            ("Runs", some_of(proposal.programs, 20)),
            *(("Intent", redact(text)) for text in wrapper.prohibitions),
            *wrapper.decisions,
        ]
        if wrapper.denied or wrapper.prohibitions:
            facts.append(("Still runs", some_of(proposal.allowed_writes, 20)))
        facts.append(("Objective", redact(objective)))
        output.print_table([(label, text) for label, text in facts if text], indent="  ")
    if rows := [(n, place, f"{why}: {text}") for n, place, why, text in _rationale_rows(proposal)]:
        click.echo("Why (the scopes are advice: wrap can miss a need, or invent one)")
        output.print_table(rows, indent="  ")
    if proposal.drift and proposal.drift.diff:
        output.print_diff(proposal.drift.diff)
    output.print_diagnostics([*proposal.blockers, *proposal.warnings])
    if wrapper is None or proposal.blockers:
        output.say("Nothing was written.")
    elif proposal.new_text is None:
        output.say(f"{output.shown(wrapper.path)} is up to date.")
    elif dry_run:
        output.say(f"Would write {output.shown(wrapper.path)}")
    else:
        output.say(f"Wrote {output.shown(wrapper.path)}")
        output.say(f"No agent reads that file. To enforce it, run '{wrapper.command('install')}'.")
