"""The `preview` command, which serves the skills through a temporary MkDocs site."""

from __future__ import annotations

import errno
import logging
import signal
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import click

from hatch_skill_overlay.cli import options, output
from hatch_skill_overlay.cli.options import flag
from hatch_skill_overlay.context.settings import Permission
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.git import git_root

_LIBRARIES = ("mkdocs", "markdown_it", "pygments", "watchfiles")
_THEME = {
    "name": None,
    "custom_dir": str(Path(__file__).parents[1] / "mkdocs" / "theme"),
    "static_templates": ["404.html"],
    "search_index_only": True,
}


@click.command()
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=8000,
    show_default=True,
    metavar="PORT",
    help="The port to serve on, at 127.0.0.1.",
)
@flag("--installed", help="Show the installed skills beside the project's.")
@options.allow_commands_option
@output.reports_problems
def preview(port: int, installed: bool, allow_commands: bool) -> None:
    """Show the skills with their layers in a browser, live.

    It shows the project's skills, or the installed skills if the project has none. Only this
    computer can open the site. It needs no mkdocs.yml, and writes nothing into your folders.
    """
    if not all(map(find_spec, _LIBRARIES)):
        message = "the preview needs the 'mkdocs' extra, which is not installed here"
        hint = "To install it, run: pip install 'mkdocs<2' markdown-it-py pygments watchfiles"
        raise SkillOverlayError(error("preview.failed", message, hint=hint))
    # A kill, too, is to clear the temporary site away: it holds personal text.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        project = options.current_project()
        # A clone that merely lies in this folder is not what the user came to see.
        own = (s for s in project.skills if git_root(s.folder) == git_root(project.root))
        is_project = not project.is_just_home and bool(project.settings.source or any(own))
        output.say("Reading the project's skills." if is_project else "Reading installed skills.")
        permission = Permission.GIVEN if allow_commands else Permission.IF_TRUSTED
        _serve(port, installed or not is_project, permission)
    output.say("Stopped.")


def _serve(port: int, installed: bool, permission: Permission) -> None:
    """Serve the skills that are seen from the current folder on loopback, until Ctrl+C."""
    from mkdocs.commands.serve import serve

    from hatch_skill_overlay.mkdocs.plugin import OWN_COMMAND, log

    address = f"127.0.0.1:{port}"

    class Messages(logging.Handler):
        """Prints the skills' problems and MkDocs' errors, and nothing of the temporary site."""

        def emit(self, record: logging.LogRecord) -> None:
            text = self.format(record)
            if record.name == log.logger.name or record.levelno >= logging.ERROR:
                output.say(text.removeprefix(f"{log.prefix}: "))
            elif "Serving on" in text:
                output.say(f"Serving on http://{address}/ (stop with Ctrl+C)")

    logging.getLogger("mkdocs").setLevel(logging.INFO)
    logging.getLogger("mkdocs").addHandler(Messages())
    plugins = {"search": {}, "skill-overlay": {"installed": installed}}
    extra = {OWN_COMMAND: (Path.cwd(), permission)}
    try:
        with tempfile.TemporaryDirectory(prefix="skill-overlay-") as scratch:
            Path(scratch, "docs").mkdir()
            config_file = Path(scratch, "mkdocs.yml")
            config_file.write_bytes(b"site_name: skill-overlay\n")
            serve(str(config_file), dev_addr=address, theme=_THEME, plugins=plugins, extra=extra)
    except OSError as problem:
        if problem.filename or problem.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        message = f"cannot serve on port {port}: {problem.strerror}"
        hint = f"Choose another port, such as --port {port + 1 if 1024 <= port < 65535 else 8000}"
        raise SkillOverlayError(error("preview.failed", message, hint=hint)) from None
