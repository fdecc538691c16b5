"""The `uninstall` command."""

from __future__ import annotations

import sys
from collections import Counter

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.diagnostics import has_errors, some_of, unique
from hatch_skill_overlay.installing.run import Uninstalled, uninstall_skills
from hatch_skill_overlay.overlay.layers import Layer


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@options.scope_option(default=None, show_default=False, help="Needed if both have the skill.")
@options.hosts_option(help="Remove only this agent's copy. Repeat it for several.")
@options.dry_run_option
@click.option("--force", is_flag=True, help="Remove files changed by hand, after saving a copy.")
@options.json_option
@output.reports_problems
def uninstall(
    names: tuple[str, ...],
    scope: str | None,
    hosts: tuple[str, ...],
    dry_run: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Remove skills that 'install' put there.

    Your overlays, edits and history stay, and return when the skill does.
    """
    places = installed.current_places(None, to_write=not dry_run)
    layer = Layer(scope) if scope else None
    results = uninstall_skills(names, places, layer, hosts, force=force, dry_run=dry_run)
    diagnostics = unique([*places.diagnostics, *(d for each in results for d in each.diagnostics)])
    if as_json:
        output.print_json({"skills": list(map(_fields, results))}, diagnostics)
    else:
        words = [("would be " if dry_run else "") + _action(each) for each in results]
        rows = [(e.name, w, output.shown(e.folder)) for e, w in zip(results, words, strict=True)]
        output.print_table(rows, ("Skill", "Result", "Folder"))
        for each in results:
            if kept := [path.relative_to(each.folder).as_posix() for path in each.kept]:
                output.say(f"Your own files stay in {output.shown(each.folder)}: {some_of(kept)}")
            for copy in () if dry_run else each.saved:
                output.say(f"Saved the file that was changed by hand as {output.shown(copy)}")
        output.print_diagnostics(diagnostics)
        output.say(f"{output.outcomes(Counter(words), 'skill')}: {output.tally(diagnostics)}.")
    if has_errors(diagnostics):
        sys.exit(1)


def _action(result: Uninstalled) -> str:
    return "refused" if has_errors(result.diagnostics) else "uninstalled"


def _fields(result: Uninstalled) -> dict[str, object]:
    return {
        "name": result.name,
        "action": _action(result),
        "folder": result.folder,
        "kept": result.kept,
        "saved": result.saved,
    }
