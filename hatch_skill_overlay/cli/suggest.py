"""The `suggest` command, and the checklist that it draws in a terminal."""

from __future__ import annotations

import os
import re
import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import click

from hatch_skill_overlay.catalog.catalog import CATALOG_VARIABLE, MANIFEST_NAMES, open_catalog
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

_ACTION_COLOURS = {"unchanged": None, "refused": "red"}
_CHECKLIST_HELP = "arrows move, space ticks, a all, enter confirms, esc cancels"
_KEY_PRESS = re.compile(r"\x1b(?:\[[\d;]*|O)[A-Za-z~]|[\x00\xe0].|.", re.DOTALL)
# Terminals send the codes that start with Esc, and Windows those that start with 0xe0 or 0x00.
_KEYS = {
    **dict.fromkeys(("\x1b[A", "\x1bOA", "\xe0H", "\x00H", "k"), "up"),
    **dict.fromkeys(("\x1b[B", "\x1bOB", "\xe0P", "\x00P", "j"), "down"),
    **dict.fromkeys(("\x1b[5~", "\xe0I", "\x00I"), "page up"),
    **dict.fromkeys(("\x1b[6~", "\xe0Q", "\x00Q"), "page down"),
    **dict.fromkeys(("\x1b[H", "\x1bOH", "\x1b[1~", "\xe0G", "\x00G"), "home"),
    **dict.fromkeys(("\x1b[F", "\x1bOF", "\x1b[4~", "\xe0O", "\x00O"), "end"),
    **dict.fromkeys(("\r", "\n"), "confirm"),
    **dict.fromkeys(("\x1b", "q", "\x04"), "cancel"),
}


@options.json_command
@options.catalog_option(help=f"A {MANIFEST_NAMES[0]}, a marketplace, or any source of 'install'.")
@options.yes_option(help="Take the ticked suggestions without asking.")
def suggest(catalog: str | None, yes: bool, as_json: bool) -> None:
    """Pick the skills of a catalog that suit this workspace."""
    places = installed.current_places(None)
    suggestions = _load_suggestions(places, catalog)
    if suggestions is None:
        message = "this workspace has no catalog"
        hint = f"Name a {MANIFEST_NAMES[0]} or other source with --catalog or {CATALOG_VARIABLE}."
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
    ticked = [choice for choice in suggestions.choices if yes and choice.is_checked]
    picks = ticked if is_quiet else _pick(suggestions, yes)
    with output.progress("Installing"):
        results = install_picks(picks, suggestions) if picks else []
    problems = unique([*suggestions.diagnostics, *(d for r in results for d in r.diagnostics)])
    if results and not is_quiet:
        if output.lists_all(results):
            click.echo()
            output.print_table(list(map(_result_table_row, results)), ("Entry", "Result", "Path"))
        else:
            output.print_names((each.action, each.id) for each in results)
        if all(result.action == "unchanged" for result in results):
            output.say("Every pick is in place already.")
        else:
            output.say_outcomes([result.action for result in results], "pick", problems)
    return results, problems


def _pick(suggestions: Suggestions, yes: bool) -> list[Choice]:
    """Show the choices, as a checklist if there is a terminal, and return the picks."""
    choices = suggestions.choices
    if not choices:
        address = suggestions.catalog.source.address
        name = output.shown(suggestions.catalog.manifest) if address.is_local else address.location
        output.say(f"Nothing in {name} suits this workspace.")
        return []
    has_new = not all(choice.is_installed for choice in choices)
    can_draw = sys.stdin.isatty() and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    if has_new and not yes and can_draw:
        picks = _ask_with_checklist(choices)
        if not picks:
            output.say("Nothing was written.")
        return picks
    if output.lists_all(choices):
        _print_choices(choices)
    elif not yes:
        _print_choices([choice for choice in choices if not choice.is_installed])
    if yes:
        return [choice for choice in choices if choice.is_checked]
    advice = "Nothing was written. Take these with --yes, or pick among them in a terminal."
    output.say(advice if has_new else "Every suggestion is in place already.")
    return []


def _print_choices(choices: Sequence[Choice]) -> None:
    for choice in choices:
        click.echo(output.styled(_choice_title(choice), bold=True))
        for line in _detail_lines(choice):
            click.echo(line)


def _choice_title(choice: Choice) -> str:
    return printable(choice.label + (" - installed" if choice.is_installed else ""))


def _detail_lines(choice: Choice) -> list[str]:
    """Return the lines under a choice: what it is, why it fits and what it brings."""
    lines = [choice.entry.description, f"Why: {', '.join(choice.reasons)}"]
    along = ", ".join(entry.id for entry in choice.dependencies) or choice.entry.address.rstrip("#")
    if along:
        lines.append(f"Brings: {along}")
    return [f"  {printable(line)}" for line in lines if line]


def _result_table_row(result: PickResult) -> tuple[str, ...]:
    action = output.styled(result.action, _ACTION_COLOURS.get(result.action, "green"))
    return result.id, action, output.shown(result.path) if result.path else ""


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


@dataclass
class _Checklist:
    """A list to tick, which scrolls if the terminal is too small for all its rows."""

    choices: Sequence[Choice]
    ticked: set[int]
    most_details: int
    """The number of lines to reserve for the details of the choice under the cursor."""
    cursor: int = 0
    first_row: int = 0
    visible_rows: int = 1

    def press(self, key: str) -> None:
        """Move the cursor or change the ticks as this key asks."""
        total, page = len(self.choices), self.visible_rows
        if key == " ":
            self.ticked ^= {self.cursor}
        elif key == "a":
            self.ticked = set(range(total)) if len(self.ticked) < total else set()
        back = {"up": 1, "page up": page, "home": total}.get(key, 0)
        forward = {"down": 1, "page down": page, "end": total}.get(key, 0)
        self.cursor = min(max(self.cursor - back + forward, 0), total - 1)

    def render(self) -> list[str]:
        """Scroll so that the cursor is in view, and return the lines to draw."""
        columns, lines = os.get_terminal_size(sys.stderr.fileno())
        width, height, total = columns or 80, lines or 24, len(self.choices)
        detail_rows = self.most_details if height >= self.most_details + 6 else 0
        rows = self.visible_rows = max(1, min(total, height - detail_rows - 3))
        self.first_row = min(max(self.first_row, self.cursor - rows + 1), self.cursor, total - rows)
        position = f", at {self.cursor + 1}" if rows < total else ""
        heading = f"Suggestions: {len(self.ticked)} of {total} ticked{position}"
        screen = [output.styled(_cut_to_width(heading, width), bold=True)]
        for index in range(self.first_row, self.first_row + rows):
            box = f"{'>' if index == self.cursor else ' '} [{'x' if index in self.ticked else ' '}]"
            line = _cut_to_width(f"{box} {_choice_title(self.choices[index])}", width)
            screen.append(output.styled(line, "cyan") if index == self.cursor else line)
        details = _detail_lines(self.choices[self.cursor]) + [""] * detail_rows
        screen += [_cut_to_width(line, width) for line in details[:detail_rows]]
        return [*screen, output.styled(_cut_to_width(_CHECKLIST_HELP, width), dim=True)]


def _ask_with_checklist(choices: Sequence[Choice]) -> list[Choice]:
    """Return the choices that the user ticks, or none if the user cancels."""
    ticked = {index for index, choice in enumerate(choices) if choice.is_checked}
    most_details = max(len(_detail_lines(choice)) for choice in choices)
    checklist, drawn = _Checklist(choices, ticked, most_details), 0
    with walk.keyboard() as read_keys:
        try:
            while True:
                drawn = _redraw(checklist.render(), drawn)
                for code in _KEY_PRESS.findall(read_keys()):
                    key = _KEYS.get(code, code)
                    if key == "confirm":
                        return [choices[index] for index in sorted(checklist.ticked)]
                    if key == "cancel":
                        return []
                    checklist.press(key)
        except EOFError:
            return []
        finally:
            _redraw([], drawn)


def _cut_to_width(text: str, width: int) -> str:
    """Shorten the text, since a line that wraps would upset the count of lines to draw over."""
    used = 0
    for index, character in enumerate(text):
        used += 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if used >= width:
            return f"{text[: max(index - 1, 0)]}…"
    return text


def _redraw(lines: Sequence[str], drawn: int) -> int:
    """Replace the last `drawn` lines on standard error, and return the new number of lines."""
    up = f"\x1b[{drawn - 1}A" if drawn > 1 else ""
    click.echo(f"\r{up}\x1b[J" + "\n".join(lines), nl=False, err=True)
    return len(lines)
