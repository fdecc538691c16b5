from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from hatch_skill_overlay.cli import options, output
from hatch_skill_overlay.cli.start import offer_repeat
from hatch_skill_overlay.cli.watching import watch_with
from hatch_skill_overlay.context.project import Project
from hatch_skill_overlay.diagnostics import SkillOverlayError, has_errors
from hatch_skill_overlay.disk.cache import Files
from hatch_skill_overlay.document.text import count
from hatch_skill_overlay.overlay.layers import LayerChoice
from hatch_skill_overlay.targets.build import Build, plan_build, plan_build_in_place, plan_rebuild
from hatch_skill_overlay.targets.out_folder import owns_gitignore
from hatch_skill_overlay.targets.update import Update, carry_out
from hatch_skill_overlay.targets.watch import watched_paths


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write to this folder instead of the 'out' setting's.",
)
@click.option("--in-place", is_flag=True, help="Write beside each template, to commit the output.")
@click.option(
    "--host",
    "hosts",
    type=options.HOST,
    multiple=True,
    metavar="HOST",
    help="The agent to render for. Several give <out>/<host>/<name>/.",
)
@options.overlays_option
@options.workspace_option
@options.var_option
@click.option("--check", is_flag=True, help="Write nothing; print the diff, and fail on any.")
@click.option("--watch", is_flag=True, help="Build again whenever an input changes.")
@click.option("--force", is_flag=True, help="Replace output edited by hand, after saving a copy.")
@options.json_option
@output.reports_problems
def build(
    names: tuple[str, ...],
    out: Path | None,
    in_place: bool,
    hosts: tuple[str, ...],
    layers: LayerChoice | None,
    workspace: Path | None,
    variables: options.Assignments,
    check: bool,
    watch: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Render the project's skills with their overlays."""
    if in_place and (out or len(set(hosts)) > 1):
        raise click.UsageError("--in-place goes with neither --out nor a second --host.")
    if watch and (check or as_json):
        raise click.UsageError("--watch goes with neither --check nor --json.")
    load = partial(options.current_project, variables, out=out, workspace=workspace)
    plan = partial(
        plan_build_in_place if in_place else plan_build,
        names=names,
        hosts=hosts,
        layers=layers,
        force=force,
    )
    if watch:
        watch_with(partial(_build_for_watch, load, plan))
        return
    files = Files()
    project = load()
    with output.progress("Building"):
        if in_place or check or names or len(set(hosts)) > 1:
            planned = plan(project)
        else:
            host = next(iter(hosts), None)
            planned = plan_rebuild(project, files, host=host, layers=layers, force=force)
    if not (_compare if check else _write)(planned, as_json):
        sys.exit(1)
    if not as_json:
        _offer_repeat(planned, project, files)


def _offer_repeat(planned: Build, project: Project, files: Files) -> None:
    update, out = planned.update, project.out
    if planned.inputs is None or update is None or update.changes or update.records:
        return
    # With somebody else's ignore file, the result also depends on what git says.
    if owns_gitignore(out):
        paths = [*planned.inputs, *watched_paths(project, ()), out, *out.rglob("*")]
        paths += project.elsewhere.searched
        found = [each.format(Path.cwd()) for each in (*planned.diagnostics, *update.diagnostics)]
        lines = [*found, *planned.notices(), _last_word(planned, update)]
        offer_repeat(files, paths, "", "".join(f"{line}\n" for line in lines))


def _last_word(planned: Build, update: Update) -> str:
    skills, changed = count(len(planned.names), "skill"), count(len(update.to_do), "file")
    return f"Built {skills} in {output.shown(update.folder)}: {changed} changed."


def _compare(planned: Build, as_json: bool) -> bool:
    update = planned.update
    diagnostics = [*planned.diagnostics, *(update.findings() if update else ())]
    if as_json:
        output.print_json(_fields(planned), diagnostics)
        return not has_errors(diagnostics)
    for change in update.changes if update else ():
        output.print_diff(change.diff(Path.cwd()))
    output.print_diagnostics(diagnostics)
    if not has_errors(diagnostics):
        output.say(f"The output of {count(len(planned.names), 'skill')} is up to date.")
    return not has_errors(diagnostics)


def _write(planned: Build, as_json: bool) -> bool:
    update = planned.update
    diagnostics = [*planned.diagnostics, *(update.diagnostics if update else ())]
    if not as_json:
        output.print_diagnostics(diagnostics)
    if update is None or update.failed:
        if as_json:
            output.print_json(_fields(planned), diagnostics)
        output.say(f"Nothing was written: {output.tally(diagnostics)}.")
        return False
    for path, copy in carry_out(update):
        output.say(f"Saved the edited {output.shown(path)} as {output.shown(copy)}")
    for notice in planned.notices():
        output.say(notice)
    if as_json:
        output.print_json(_fields(planned), diagnostics)
        return True
    for change in update.to_do:
        click.echo(f"{'removed' if change.new is None else 'wrote'} {output.shown(change.path)}")
    output.say(_last_word(planned, update))
    return True


def _fields(planned: Build) -> dict[str, object]:
    changes = planned.update.changes if planned.update else ()
    return {
        "skills": planned.names,
        "changes": [{"path": change.path, "state": change.state} for change in changes],
    }


def _build_for_watch(load: Callable[[], Project], plan: Callable[[Project], Build]) -> set[Path]:
    project, planned = Project(options.current_root()), None
    try:
        project = load()
        planned = plan(project)
        _write(planned, as_json=False)
    except SkillOverlayError as problem:
        output.print_diagnostics(problem.diagnostics)
    return watched_paths(project, planned.plans if planned else ())
