from __future__ import annotations

import signal
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import click

from hatch_skill_overlay.cli import options, output
from hatch_skill_overlay.diagnostics import SkillOverlayError, error

_LIBRARIES = ("mkdocs", "markdown_it", "pygments")


@click.command()
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=8000,
    show_default=True,
    metavar="PORT",
    help="The port to serve on, at 127.0.0.1.",
)
@click.option("--installed", is_flag=True, help="Show the installed skills beside the project's.")
@output.reports_problems
def preview(port: int, installed: bool) -> None:
    """Show the skills with their layers in a browser, live.

    It serves the project's skills, or without any the installed ones, to this computer alone.
    It needs no mkdocs.yml, and writes nothing into your folders.
    """
    if not all(map(find_spec, _LIBRARIES)):
        message = "the preview needs the 'mkdocs' extra, which is not installed here"
        hint = "Add what is missing with: pip install 'mkdocs<2' markdown-it-py pygments"
        raise SkillOverlayError(error("preview.extra", message, hint=hint))
    # A kill, too, is to clear the temporary site away: it holds personal text.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from hatch_skill_overlay.mkdocs.standalone import serve_preview

        project = options.current_project()
        is_project = not project.is_just_home and bool(project.skills or project.settings.source)
        output.say("Reading the project's skills." if is_project else "Reading installed skills.")
        serve_preview(Path.cwd(), port, installed or not is_project, output.say)
    output.say("Stopped.")
