"""The `suggest` command, and the checklist that it draws in a terminal."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence

import click

from hatch_skill_overlay.catalog.catalog import MANIFEST_NAMES, open_catalog
from hatch_skill_overlay.catalog.choices import Choice
from hatch_skill_overlay.catalog.picks import (
    PickResult,
    Suggestions,
    find_suggestions,
    install_picks,
)
from hatch_skill_overlay.cli import installed, options, output, walk
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, unique
from hatch_skill_overlay.document.text import printable
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.repositories import Repositories

_CHECKLIST_HELP = "arrows move, space ticks, a ticks all, enter confirms, esc cancels"
_KEY_PRESS = re.compile(r"\x1b(?:\[[\d;]*|O)[A-Za-z~]|[\x00\xe0].|.", re.DOTALL)
# Terminals send the codes that start with Esc, and Windows those that start with 0xe0 or 0x00.
_STEPS = {
    **dict.fromkeys(("\x1b[A", "\x1bOA", "\xe0H", "\x00H", "k"), -1),  # Up
    **dict.fromkeys(("\x1b[B", "\x1bOB", "\xe0P", "\x00P", "j"), 1),  # Down
    **dict.fromkeys(("\x1b[H", "\x1bOH", "\x1b[1~", "\xe0G", "\x00G"), -sys.maxsize),  # Home
    **dict.fromkeys(("\x1b[F", "\x1bOF", "\x1b[4~", "\xe0O", "\x00O"), sys.maxsize),  # End
}
_MOST_DETAILS = 3
"""The number of lines to reserve for the details of the choice under the cursor."""


@options.json_command
@options.catalog_option(help=f"A {MANIFEST_NAMES[0]}, or any source that 'install' takes.")
@options.yes_option(help="Install the recommended skills without asking.")
def suggest(catalog: str | None, yes: bool, as_json: bool) -> None:
    """Pick the skills of a catalog that suit this workspace."""
    places = installed.current_places(None)
    suggestions = _load_suggestions(places, catalog)
    if suggestions is None:
        message = "this workspace has no catalog of skills to suggest from"
        hint = f"Pass --catalog with a {MANIFEST_NAMES[0]}, a folder of skills or a git repository."
        raise SkillOverlayError(error("catalog.invalid", message, hint=hint))
    results, problems = _pick_and_install(suggestions, yes, as_json)
    diagnostics = unique([*places.diagnostics, *problems])
    if as_json:
        choices = [_choice_json_fields(choice, results) for choice in suggestions.choices]
        listed = [{"id": each.id, "action": each.action, "path": each.path} for each in results]
        output.print_json({"choices": choices, "results": listed}, diagnostics)
    else:
        output.print_diagnostics(diagnostics)
    output.exit_on_errors(diagnostics)


def offer_suggestions(places: Places, catalog: str | None, *, yes: bool) -> Sequence[Diagnostic]:
    """Run `suggest` if there is a catalog, and return the diagnostics unprinted."""
    suggestions = _load_suggestions(places, catalog)
    return _pick_and_install(suggestions, yes, is_quiet=False)[1] if suggestions else ()


def _load_suggestions(places: Places, named: str | None) -> Suggestions | None:
    repositories = Repositories(output.show_progress)
    catalog = open_catalog(named, places, repositories)
    if catalog is None:
        return None
    with output.progress("Looking at the workspace"):
        return find_suggestions(places, catalog, repositories)


def _pick_and_install(
    suggestions: Suggestions, yes: bool, is_quiet: bool
) -> tuple[list[PickResult], Sequence[Diagnostic]]:
    """Install the user's picks. Return their results, and the diagnostics of the whole run."""
    picks = [choice for choice in suggestions.choices if yes and choice.is_checked]
    if not is_quiet:
        picks += _show_and_ask(suggestions, yes)
    with output.progress("Installing"):
        results = install_picks(picks, suggestions) if picks else []
    problems = unique([*suggestions.diagnostics, *(d for r in results for d in r.diagnostics)])
    if results and not is_quiet:
        output.print_names(
            (each.action, each.id + (f" ({output.shown(each.path)})" if each.path else ""))
            for each in results
        )
        if all(result.action == "unchanged" for result in results):
            output.say("Every pick is in place already.")
        else:
            output.say_outcomes([result.action for result in results], "pick", problems)
    return results, problems


def _show_and_ask(suggestions: Suggestions, yes: bool) -> list[Choice]:
    """Show the choices, as a checklist if there is a terminal, and return those picked there."""
    choices = suggestions.choices
    if not choices:
        address = suggestions.catalog.source.address
        name = output.shown(suggestions.catalog.manifest) if address.is_local else address.location
        output.say(f"Nothing in {name} suits this workspace.")
        return []
    new = [choice for choice in choices if not choice.is_installed]
    can_draw = sys.stdin.isatty() and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    if new and not yes and can_draw:
        picks = _ask_with_checklist(choices)
        if not picks:
            output.say("Nothing was written.")
        return picks
    # A long list shows only what is new, and only to a user who has yet to choose.
    for choice in choices if output.lists_all(choices) else [] if yes else new:
        title = output.styled(_choice_title(choice), bold=True)
        click.echo("\n".join([title, *_detail_lines(choice)]))
    if not yes:
        advice = "Nothing was written. Add --yes to install these, or pick in a terminal."
        output.say(advice if new else "Every suggestion is in place already.")
    return []


def _choice_title(choice: Choice) -> str:
    return printable(choice.label + (" - installed" if choice.is_installed else ""))


def _detail_lines(choice: Choice) -> list[str]:
    """Return the lines under a choice: what it is, why it fits and what it brings."""
    lines = [choice.entry.description, f"Why: {', '.join(choice.reasons)}"]
    along = ", ".join(entry.id for entry in choice.dependencies) or choice.entry.address.rstrip("#")
    if along:
        lines.append(f"Brings: {along}")
    return [f"  {printable(line)}" for line in lines if line]


def _choice_json_fields(choice: Choice, results: Sequence[PickResult]) -> dict[str, object]:
    is_taken = any(each.id == choice.entry.id and each.action != "refused" for each in results)
    dependencies = [entry.id for entry in choice.dependencies]
    return {
        "name": choice.label,
        "value": f"{choice.kind}:{choice.entry.id}",
        "checked": choice.is_checked,
        "description": choice.entry.description,
        "extends": choice.extends,
        "reasons": choice.reasons,
        **({"dependencies": dependencies} if dependencies else {}),
        "installed": choice.is_installed or is_taken,
    }


def _ask_with_checklist(choices: Sequence[Choice]) -> list[Choice]:
    """Return the choices that the user ticks, or none if the user cancels."""
    ticked = {index for index, choice in enumerate(choices) if choice.is_checked}
    total, cursor, drawn = len(choices), 0, 0
    with walk.keyboard() as read_keys:
        try:
            while True:
                drawn = _redraw(_checklist_lines(choices, ticked, cursor), drawn)
                for code in _KEY_PRESS.findall(read_keys()):
                    if code in ("\r", "\n"):
                        return [choices[index] for index in sorted(ticked)]
                    if code in ("\x1b", "q", "\x04"):
                        return []
                    if code == " ":
                        ticked ^= {cursor}
                    elif code == "a":
                        ticked = set(range(total)) if len(ticked) < total else set()
                    cursor = min(max(cursor + _STEPS.get(code, 0), 0), total - 1)
        except EOFError:
            return []
        finally:
            _redraw([], drawn)


def _checklist_lines(choices: Sequence[Choice], ticked: set[int], cursor: int) -> list[str]:
    """Return the lines to draw. If the terminal is too small, the rows around the cursor show."""
    height, total = os.get_terminal_size(sys.stderr.fileno()).lines or 24, len(choices)
    detail_rows = _MOST_DETAILS if height >= _MOST_DETAILS + 6 else 0
    rows = max(1, min(total, height - detail_rows - 3))
    first_row = min(max(cursor - rows // 2, 0), total - rows)
    position = f", at {cursor + 1}" if rows < total else ""
    lines = [output.styled(f"Suggestions: {len(ticked)} of {total} ticked{position}", bold=True)]
    for index in range(first_row, first_row + rows):
        box = f"{'>' if index == cursor else ' '} [{'x' if index in ticked else ' '}]"
        line = f"{box} {_choice_title(choices[index])}"
        lines.append(output.styled(line, "cyan") if index == cursor else line)
    details = _detail_lines(choices[cursor]) + [""] * detail_rows
    return [*lines, *details[:detail_rows], output.styled(_CHECKLIST_HELP, dim=True)]


def _redraw(lines: Sequence[str], drawn: int) -> int:
    """Replace the last `drawn` lines on standard error, and return the new number of lines."""
    up = f"\x1b[{drawn - 1}A" if drawn > 1 else ""
    # The terminal is told to cut long lines, since a line that wraps would upset the count.
    click.echo(f"\r{up}\x1b[J\x1b[?7l" + "\n".join(lines) + "\x1b[?7h", nl=False, err=True)
    return len(lines)
