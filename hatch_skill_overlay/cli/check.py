from __future__ import annotations

import sys
from pathlib import Path

import click

from hatch_skill_overlay.cli import options, output
from hatch_skill_overlay.diagnostics import has_errors
from hatch_skill_overlay.files import absolute_path
from hatch_skill_overlay.overlay.layers import Layers
from hatch_skill_overlay.render.check import check_paths
from hatch_skill_overlay.text import count


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@options.host_option
@options.overlays_option
@options.workspace_option
@options.json_option
@output.reports_problems
def check(
    paths: tuple[Path, ...],
    strict: bool,
    host: str | None,
    layers: Layers | None,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Validate templates, overlays and plain skills.

    A PATH is a project, a folder of skills, a skill or an overlay. The default is the current
    project.
    """
    flags = options.flags_table(host=host, workspace=workspace)
    with output.progress("Checking"):
        report = check_paths([absolute_path(path) for path in paths], Path.cwd(), flags, layers)
    if as_json:
        skills = [{"name": skill.name, "path": skill.source.file} for skill in report.skills]
        output.print_json({"skills": skills}, report.diagnostics)
    else:
        output.print_diagnostics(report.diagnostics, err=False)
        checked = count(len(report.skills), "skill")
        output.say(f"Checked {checked}: {output.tally(report.diagnostics)}.")
    if has_errors(report.diagnostics) or (strict and report.diagnostics):
        sys.exit(1)
