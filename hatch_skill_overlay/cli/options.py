"""The options that several commands share, the rules between flags, and the current project."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hatch_skill_overlay.cli import output
from hatch_skill_overlay.context.agents import BY_HOST
from hatch_skill_overlay.context.settings import Permission, Table, parse_assignment, parse_host
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.overlay.layers import parse_layers
from hatch_skill_overlay.project.project import Project, find_root, load_project

Assignments = tuple[tuple[str, str], ...]
"""The keys and values of `--var`."""


class TypedPath(click.Path):
    """A path that may start with `~`, which the shells of Windows pass on as it is."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)


def _parsed_by(parse: Callable[[str], object]) -> Callable[[str], object]:
    """Return a type for click that turns the parser's `ValueError` into a usage error."""

    def convert(value: str) -> object:
        try:
            return parse(value)
        except ValueError as problem:
            raise click.BadParameter(f"{value!r}. {problem}") from None

    return convert


flag = partial(click.option, is_flag=True)
repeated = partial(click.option, multiple=True)
names_argument = click.argument("names", nargs=-1, metavar="[NAME]...")
json_option = flag("--json", "as_json", help="Print the result as JSON.")
verbose_option = flag(
    "--verbose",
    "-v",
    expose_value=False,
    callback=lambda context, _, value: value and context.meta.update({output.VERBOSE: True}),
    help="List every skill and every warning.",
)
yes_option = partial(flag, "--yes", "-y")
dry_run_option = flag("--dry-run", help="Say what would happen, and write nothing.")
allow_commands_option = flag(
    "--allow-commands", help="Run the project's commands, even if you do not trust the workspace."
)
accept_option = flag(
    "--accept", help="Take each proposal: an edit whose context upstream has changed."
)
scope_option = partial(
    click.option,
    "--scope",
    type=click.Choice(["personal", "workspace"]),
    default="personal",
    show_default=True,
)
catalog_option = partial(click.option, "--catalog", type=TypedPath(), metavar="SOURCE")
HOST = _parsed_by(parse_host)
hosts_option = partial(repeated, "--host", "hosts", type=click.Choice(BY_HOST), metavar="HOST")
host_option = click.option("--host", type=HOST, metavar="HOST", help="The agent to render for.")
overlays_option = click.option(
    "--overlays",
    "layers",
    type=_parsed_by(parse_layers),
    metavar="LAYERS",
    help="The layers to put in: 'workspace,personal', 'workspace' or 'none'.",
)
var_option = repeated(
    "--var",
    "variables",
    type=_parsed_by(parse_assignment),
    metavar="KEY=VALUE",
    help="Set a variable of the templates. Repeat it for several.",
)
workspace_option = click.option(
    "--workspace",
    type=TypedPath(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Look for workspace overlays in this folder.",
)
folder_option = partial(
    click.option, type=TypedPath(file_okay=False, path_type=Path), metavar="DIR"
)
registry_option = folder_option(
    "--registry", help="A folder with <vendor>/<name>/[<version>/]SKILL.md, to resolve refs in."
)


def json_command(function: Callable[..., None]) -> click.Command:
    """Make the function a command that takes `--json` and `--verbose`, and reports its problems."""
    return json_option(verbose_option(click.command(output.reports_problems(function))))


def is_given(option: str) -> bool:
    """Return whether the user typed an option, such as `--force`."""
    context = click.get_current_context()
    name = next(each.name for each in context.command.params if option in each.opts)
    return context.get_parameter_source(name or "") is ParameterSource.COMMANDLINE


def forbid(option: str, *others: str) -> None:
    """Raise a usage error if the user typed `option` together with one of the others."""
    if is_given(option) and (given := list(filter(is_given, others))):
        raise click.UsageError(f"{option} does not go with {' or '.join(given)}.")


def require(option: str, *partners: str) -> None:
    """Raise a usage error if the user typed `option` without any of its partners."""
    if is_given(option) and not any(map(is_given, partners)):
        raise click.UsageError(f"{option} goes with {' or '.join(partners)}, and not alone.")


def flags_table(
    variables: Assignments = (), allow_commands: bool = False, /, **flags: Path | str | None
) -> Table:
    """Return the flags as settings. A path among them is relative to the current folder."""
    values = {
        key: str(absolute_path(value)) if isinstance(value, Path) else value
        for key, value in flags.items()
        if value is not None
    }
    permission = Permission.GIVEN if allow_commands else None
    return Table(values, assignments=variables, permission=permission)


def current_root() -> Path:
    """Return the root of the project around the working folder, or else that folder."""
    return find_root(Path.cwd()) or Path.cwd()


def current_project(*flags: Table) -> Project:
    return load_project(current_root(), *flags)
