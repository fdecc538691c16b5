"""`new`: start a skill's template."""

from __future__ import annotations

from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.setup.new_skill import create_skill, leaves_files_behind, name_in


@click.command()
@click.argument("name")
@click.option(
    "--from",
    "original",
    type=options.TypedPath(exists=True, path_type=Path),
    metavar="FILE",
    help="Turn this SKILL.md into a template that renders to the same bytes.",
)
@output.reports_problems
def new(name: str, original: Path | None) -> None:
    """Start a skill, or turn a SKILL.md into a template."""
    project = options.current_project()
    if original:
        original = absolute_path(original / "SKILL.md" if original.is_dir() else original)
    template, notes = create_skill(installed.current_places(None), name, original)
    click.echo(f"wrote {output.shown(template)}")
    if original and (old_name := name_in(original)) not in (name, None):
        output.say(f"Its frontmatter still says 'name: {old_name}'. Change that to '{name}'.")
    output.say(*(f"{each.message.capitalize()}." for each in notes))
    if original and leaves_files_behind(project, original, template):
        folder = output.shown(original.parent)
        output.say(
            f"{folder} has other files. Copy those that the skill needs beside the template."
        )
    output.say(f"Edit it, then see the result with: skill-overlay show {name}")
