from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from hatch_skill_overlay.cli import options, output
from hatch_skill_overlay.overlay.layers import Layer, Layers, Line
from hatch_skill_overlay.overlay.merge import Override
from hatch_skill_overlay.render.plan import Audience, plan_skills

_COLOURS = {Layer.PERSONAL: "magenta", Layer.WORKSPACE: "cyan"}


@click.command()
@click.argument("name")
@click.option("--blame", is_flag=True, help="Label each line with its layer and file.")
@options.host_option
@options.overlays_option
@options.workspace_option
@options.json_option
@output.reports_problems
def show(
    name: str,
    blame: bool,
    host: str | None,
    layers: Layers | None,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Print a skill as the agent will read it."""
    project = options.current_project(workspace=workspace)
    plan = plan_skills(project, Audience.PERSON, host=host, names=[name], layers=layers)
    skill = plan.skills[0]
    text = skill.merged.text if skill.merged else None
    overrides = skill.merged.overrides if skill.merged else ()
    if as_json:
        fields = {"name": name, "text": text, "overridden": [_as_json(o) for o in overrides]}
        lines = {"lines": [line._asdict() for line in skill.blame()]} if blame else {}
        output.print_json({**fields, **lines}, plan.diagnostics)
    else:
        if blame:
            _print_blame(list(skill.blame()), overrides)
        else:
            output.print_exactly(text or "")
            for notice in plan.notices():
                output.say(notice)
        output.print_diagnostics(plan.diagnostics)
    if plan.failed:
        sys.exit(1)


def _as_json(override: Override) -> dict[str, object]:
    personal, workspace = override.personal, override.workspace
    return {
        "heading": personal.section.title,
        "text": personal.section.text,
        "path": personal.overlay.path,
        "line": personal.section.line,
        "by": {"path": workspace.overlay.path, "line": workspace.section.line},
    }


def _print_blame(lines: Sequence[Line], overrides: Sequence[Override]) -> None:
    paths = {path: output.shown(path) for path in {line.path for line in lines} if path}
    places = [
        f"{paths[line.path]}:{line.number or ''}".rstrip(":") if line.path else "" for line in lines
    ]
    width = max(map(len, places), default=0)
    for line, place in zip(lines, places, strict=True):
        colour = _COLOURS.get(line.layer)
        label = output.styled(f"{line.layer:<9} {place:<{width}} |", colour, dim=colour is None)
        click.echo(f"{label} {line.text}".rstrip())
    for override in overrides:
        click.echo(f"\nThe {override.describe(Path.cwd())}:")
        for text in override.personal.section.text.split("\n"):
            click.echo(output.styled(f"  - {text}".rstrip(), dim=True))
