"""Tab completion for the names of skills, edits and agents. click completes the rest."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import click
from click.shell_completion import CompletionItem
from click.types import StringParamType

from hatch_skill_overlay.cli import options
from hatch_skill_overlay.cli.installed import current_places
from hatch_skill_overlay.context.agents import AGENTS
from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.installed.discover import find_installed
from hatch_skill_overlay.installed.survey import find_record

_Words = Callable[[click.Context], Iterable[str]]

# Bash puts a word on the command line unquoted, and a cloned folder may be called anything.
_PLAIN_WORD = re.compile(r"\w[\w.,:/@+-]*")


@dataclass
class _CompletingType(StringParamType):
    """A string parameter that offers words for the shell to complete."""

    words: _Words

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        try:
            words = sorted(filter(_PLAIN_WORD.fullmatch, set(self.words(ctx))))
        except (SkillOverlayError, OSError):
            return []  # The command will say what is wrong. Here it would garble the prompt.
        return [CompletionItem(word) for word in words if word.startswith(incomplete)]


def add_completions(command: click.Command) -> None:
    """Give the command's parameters their words for Tab.

    Call this only when the shell asks for completions, since the parameters lose their own types.
    """
    for parameter in command.params:
        key = f"{command.name} {parameter.name}"
        if words := _WORDS.get(key) or _WORDS.get(parameter.opts[0]):
            parameter.type = _CompletingType(words)
        elif key == "install source":
            parameter.type = click.Path()


def _installed_skill_names(ctx: click.Context) -> list[str]:
    skills = find_installed(current_places(ctx.params.get("workspace")))
    # Bash ends a word at a colon, so there a plugin's skill goes by its other spelling.
    colon = "--" if os.environ.get("_SKILL_OVERLAY_COMPLETE", "").startswith("bash") else ":"
    return [skill.name_to_type.replace(":", colon) for skill in skills]


def _project_skill_names(_: click.Context) -> list[str]:
    project = options.current_project()
    sources = () if project.is_just_home else project.skills
    return [source.folder.name for source in sources if source.in_own_folder]


def _all_names(ctx: click.Context) -> list[str]:
    """Return the names of the project's skills and of the installed skills."""
    return [*_project_skill_names(ctx), *_installed_skill_names(ctx)]


def _edit_ids(ctx: click.Context) -> list[str]:
    """Return the ids of the edits in force on the skill that the command line names."""
    places = current_places(ctx.params.get("workspace"))
    _, record = find_record(ctx.params.get("name") or "", places)
    return [entry.id for entry in record.ledger.edits]


_WORDS: dict[str, _Words] = {
    **dict.fromkeys(("edit name", "diff name", "log name", "revert name"), _installed_skill_names),
    **dict.fromkeys(
        ("apply names", "status names", "move old", "move new"), _installed_skill_names
    ),
    **dict.fromkeys(("update names", "uninstall names"), _installed_skill_names),
    "build names": _project_skill_names,
    **dict.fromkeys(("show name", "note skill"), _all_names),
    **dict.fromkeys(("revert edit_id", "--redo"), _edit_ids),
    "--host": lambda _: [agent.host for agent in AGENTS],
    "--overlays": lambda _: ["workspace,personal", "workspace", "none"],
}
