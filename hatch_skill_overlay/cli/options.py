"""The options that several commands share, the project that they describe, and `--watch`."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from hatch_skill_overlay.cli import output
from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.context.settings import Table, parse_assignment, parse_host
from hatch_skill_overlay.diagnostics import SkillOverlayError, os_error
from hatch_skill_overlay.disk.cache import Reads, are_unchanged, state_of
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.overlay.layers import parse_layers
from hatch_skill_overlay.project.project import Project, find_root, load_project

_T = TypeVar("_T")
_POLL_SECONDS = 0.1
Assignments = tuple[tuple[str, str], ...]
"""The keys and values of `--var`."""


def _parsed_by(parse: Callable[[str], _T]) -> Callable[[str], _T]:
    """Return a type for click that turns the parser's `ValueError` into a usage error."""

    def convert(value: str) -> _T:
        try:
            return parse(value)
        except ValueError as problem:
            raise click.BadParameter(f"{value!r}. {problem}") from None

    return convert


HOST = _parsed_by(parse_host)
HOSTS = list(BY_HOST)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
yes_option = partial(click.option, "--yes", "-y", is_flag=True)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what would happen, and write nothing."
)
scope_option = partial(
    click.option,
    "--scope",
    type=click.Choice(["personal", "workspace"]),
    default="personal",
    show_default=True,
)
hosts_option = partial(
    click.option, "--host", "hosts", type=click.Choice(HOSTS), metavar="HOST", multiple=True
)
host_option = click.option("--host", type=HOST, metavar="HOST", help="The agent to render for.")
overlays_option = click.option(
    "--overlays",
    "layers",
    type=_parsed_by(parse_layers),
    metavar="LAYERS",
    help="The layers to put in: 'workspace,personal', 'workspace' or 'none'.",
)
workspace_option = click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Look for workspace overlays in this folder.",
)
var_option = click.option(
    "--var",
    "variables",
    type=_parsed_by(parse_assignment),
    multiple=True,
    metavar="KEY=VALUE",
    help="Set a variable of the templates. Repeat it for several.",
)
accept_option = click.option(
    "--accept", is_flag=True, help="Take each proposal: an edit whose context upstream has changed."
)
registry_option = click.option(
    "--registry",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A folder with <vendor>/<name>/[<version>/]SKILL.md, to resolve refs in.",
)


def flags_table(variables: Assignments = (), **flags: Path | str | None) -> Table:
    """Return the flags as settings. A path among them is relative to the current folder."""
    return Table(
        {
            key: str(absolute_path(value)) if isinstance(value, Path) else value
            for key, value in flags.items()
            if value is not None
        },
        assignments=variables,
    )


def current_root() -> Path:
    return find_root(Path.cwd()) or Path.cwd()


def current_project(variables: Assignments = (), **flags: Path | str | None) -> Project:
    return load_project(current_root(), flags_table(variables, **flags))


def watch_with(run: Callable[[], object]) -> None:
    """Call `run` now, and again whenever a file that it read changes."""
    try:
        reads = _run_once(run)
        output.say("Watching for changes. Stop with Ctrl+C.")
        while True:
            time.sleep(_POLL_SECONDS)
            if reads.have_changed():
                _wait_for_quiet(reads)
                reads = _run_once(run)
    except KeyboardInterrupt:
        output.say("Stopped watching.")


def _wait_for_quiet(reads: Reads) -> None:
    """Wait until an installer or an editor has stopped writing."""
    while True:
        states = {path: state_of(path)[: len(old) or None] for path, old in reads.states.items()}
        time.sleep(_POLL_SECONDS)
        if are_unchanged(states):
            return


def _run_once(run: Callable[[], object]) -> Reads:
    with Reads() as reads:
        try:
            run()
        except SkillOverlayError as problem:
            output.print_diagnostics(problem.diagnostics)
        except OSError as problem:
            output.print_diagnostics([os_error(problem, "use")])
    return reads
