"""`check`: validate skills, overlays, pins and graphs."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hatch_skill_overlay.check import Report, check_all
from hatch_skill_overlay.cli import options, output
from hatch_skill_overlay.cli.options import flag
from hatch_skill_overlay.diagnostics import has_errors, without_notes
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.names import project_skills_meant
from hatch_skill_overlay.overlay.layers import LayerChoice

if TYPE_CHECKING:
    from hatch_skill_overlay.pins.graph import GraphStep
    from hatch_skill_overlay.pins.lint import CheckedWrapper
    from hatch_skill_overlay.pins.wrapper import Wrapper


@options.json_command
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=options.TypedPath(path_type=Path))
@flag("--strict", help="Fail on warnings too.")
@options.host_option
@options.overlays_option
@options.workspace_option
@options.var_option
@options.allow_commands_option
@options.registry_option
def check(
    paths: tuple[Path, ...],
    strict: bool,
    host: str | None,
    layers: LayerChoice | None,
    workspace: Path | None,
    variables: options.Assignments,
    allow_commands: bool,
    registry: Path | None,
    as_json: bool,
) -> None:
    """Validate skills, overlays, pins and runx graphs.

    A PATH is a project, a folder of skills, a skill, an overlay, an X.yaml or a graph. For a skill
    of the project or an installed one, its name will do. The default is the current project.
    """
    flags = options.flags_table(variables, allow_commands, host=host, workspace=workspace)
    named = [_as_path(path, workspace) for path in paths]
    with output.progress("Checking"):
        report = check_all(named, Path.cwd(), flags, layers, registry and absolute_path(registry))
    if as_json:
        output.print_json(_json_fields(report), report.diagnostics)
    else:
        header = ("Graph", "Step", "Overlay", "Effective scopes", "Effective tools")
        output.print_table(list(map(_step_table_row, report.steps)), header)
        for each in report.governed:
            if each.drift and each.drift.diff and each.diagnostics:
                output.print_diff(each.drift.diff)
        output.print_diagnostics(report.diagnostics, err=False)
        numbers = {"skill": report.skills, "wrapped skill": report.governed, "step": report.steps}
        checked = ", ".join(count(len(items), noun) for noun, items in numbers.items() if items)
        output.say(f"Checked {checked or '0 skills'}: {output.tally(report.diagnostics)}.")
    if has_errors(report.diagnostics) or (strict and without_notes(report.diagnostics)):
        sys.exit(1)


def checked_wrapper_fields(checked: CheckedWrapper) -> dict[str, object]:
    """Return the JSON fields of a checked `X.yaml`."""
    wrapper, borrowed, drift = checked.wrapper, checked.borrowed, checked.drift
    return {
        "skill": wrapper.name,
        "overlay_path": wrapper.path,
        "path": borrowed and borrowed.file,
        "pin": wrapper.pin and wrapper.pin.digest,
        "state": checked.state,
        "drift": drift and {"files": drift.files, "causes": drift.causes, "diff": drift.diff},
        "scopes": wrapper.runner.scopes,
        "allowed_tools": wrapper.runner.tools,
        **review_fields(wrapper),
    }


def review_fields(wrapper: Wrapper | None) -> dict[str, object]:
    """Return the JSON fields for an `X.yaml`'s denied commands, added scopes and waivers."""
    return {
        "denied_commands": wrapper.denied if wrapper else (),
        "granted": wrapper.granted if wrapper else {},
        "accepted": wrapper.accepted if wrapper else {},
    }


def _as_path(word: Path, workspace: Path | None) -> Path:
    """Return the path for an argument. A name means the project's skill, or an installed one."""
    if os.path.lexists(word):
        return absolute_path(word)
    from hatch_skill_overlay.cli import installed

    places = installed.current_places(workspace)
    own = project_skills_meant(word.as_posix(), places.project, find_installed(places))
    if own and not places.project.is_just_home:
        return own[0].folder
    return installed.as_path(word, places)


def _json_fields(report: Report) -> dict[str, object]:
    return {
        "skills": [{"name": skill.label, "path": skill.source.file} for skill in report.skills],
        "wrapped": list(map(checked_wrapper_fields, report.governed)),
        "steps": [
            {
                "graph": step.graph,
                "line": step.line,
                "id": step.id,
                "skill": step.skill,
                "overlay_path": step.overlay,
                "effective_scopes": step.scopes,
                "effective_tools": step.tools,
            }
            for step in report.steps
        ],
    }


def _step_table_row(step: GraphStep) -> tuple[str, ...]:
    overlay = output.shown(step.overlay.parent) if step.overlay else "none"
    place = f"{output.shown(step.graph)}:{step.line}"
    return place, step.id, overlay, _listed(step.scopes), _listed(step.tools)


def _listed(names: Sequence[str] | None) -> str:
    """Join the allowed names with commas. `None` reads "not limited"."""
    return "not limited" if names is None else ", ".join(names) or "none"
