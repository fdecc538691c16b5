"""The `skill-overlay` command. A subcommand's module is imported only when it runs."""

from __future__ import annotations

import io
import sys
from importlib import import_module

import click

# The summaries stand here, so that `--help` imports no command.
COMMANDS = {
    "Write skills": {
        "new": "Start a skill, or turn a SKILL.md into a template.",
        "build": "Render the project's skills with their overlays.",
        "check": "Validate skills, overlays, pins and runx graphs.",
        "show": "Print a skill as the agent will read it.",
        "preview": "Show the skills with their layers in a browser, live.",
    },
    "Make a skill yours": {
        "note": "Record a lesson in the skill that it belongs to, or in a new one.",
        "match": "Tell whether your skills already say something.",
        "edit": "Change an installed skill's text, so that it survives upgrades.",
        "apply": "Bring your edits and overlays back after an upgrade.",
        "status": "List the installed skills, and the state of your changes.",
        "diff": "Show your changes to an installed skill.",
        "log": "Print the history of your changes to an installed skill.",
        "revert": "Undo one edit, or go back to the skill as it was installed.",
        "move": "Take your edits and overlays to a skill that was renamed.",
    },
    "Adopt": {
        "init": "Set yourself up, so that your changes return after upgrades.",
        "install": "Install skills from git, a Python package, a folder or the lock.",
        "update": "Upgrade the locked skills, and put your changes back in.",
        "uninstall": "Remove skills that 'install' put there.",
        "suggest": "Pick the skills of a catalog that suit this workspace.",
        "wrap": "Pin a borrowed skill, and limit what it may do.",
    },
}
# Every other command is in the module of its own name.
_MODULES = {
    "status": "apply",
    **dict.fromkeys(("diff", "log", "revert", "move"), "changes"),
    **dict.fromkeys(("update", "uninstall"), "install"),
}
# The answers to habits from other tools, or from another command of ours.
_INSTEAD = {
    "list": "'status' lists the installed skills.",
    "add": "'install' takes skills from a source.",
    "upgrade": "'update' upgrades what 'install' put there. After another installer, run 'apply'.",
    "outdated": "'update --check' lists what is outdated.",
    **dict.fromkeys(("remove", "rm"), "'uninstall' removes a skill that 'install' put there."),
    **dict.fromkeys(("mv", "rename"), "'move' takes your changes to a skill that was renamed."),
    "undo": "'revert' undoes edits, and 'init --undo' the setup.",
    "build --dry-run": "--check prints the diff, and writes nothing.",
    "init --dry-run": "Without --yes, each change is shown first and waits for your answer.",
    "note --dry-run": "'match' compares a note, and writes nothing.",
    "revert --dry-run": "'diff' shows the changes that would be undone.",
    "suggest --dry-run": "Without --yes, nothing is written until you pick.",
}


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in COMMANDS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"{__package__}.{_MODULES.get(cmd_name, cmd_name)}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        names = self.list_commands(ctx)
        if args[0] == "help" and not ctx.resilient_parsing:
            if not args[1:]:
                click.echo(ctx.get_help())
                ctx.exit()
            args = [args[1], "--help"]
        if args[0] not in names and not args[0].startswith("-") and not ctx.resilient_parsing:
            from hatch_skill_overlay.diagnostics import did_you_mean

            hint = _INSTEAD.get(args[0]) or did_you_mean(args[0], names)
            ctx.fail(f"No such command '{args[0]}'. {hint}".strip())
        name, command, rest = super().resolve_command(ctx, args)
        if command and ctx.resilient_parsing:
            from hatch_skill_overlay.cli.completion import add_completions

            add_completions(command)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as problem:
            if hint := _INSTEAD.get(f"{ctx.invoked_subcommand} {problem.option_name}"):
                message = f"No such option '{problem.option_name}'. {hint}"
                raise click.UsageError(message, problem.ctx) from None
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, summaries in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl(list(summaries.items()))


@click.group(
    cls=_LazyCommandGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Start with 'skill-overlay init' if you use skills, or 'skill-overlay new NAME' to "
    "write one. Every command takes --help.",
)
@click.version_option(package_name="hatch-skill-overlay", prog_name="skill-overlay")
def cli() -> None:
    """Make any agent skill yours, and keep it yours through every upgrade."""


def main() -> None:
    # Skills are UTF-8 whatever the locale, and `show` must not change their line ends.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    # On Windows, click would put values in place of `$TEMP` and `*.py`, also in a user's text.
    cli(prog_name="skill-overlay", windows_expand_args=False)
