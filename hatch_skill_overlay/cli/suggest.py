from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence

import click

from hatch_skill_overlay.catalog.choices import Choice
from hatch_skill_overlay.catalog.opening import MANIFEST_NAMES, VARIABLE, open_catalog
from hatch_skill_overlay.catalog.picks import Suggestions, suggestions_for
from hatch_skill_overlay.catalog.taking import PickResult, take
from hatch_skill_overlay.cli import checklist, installed, options, output
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors, unique
from hatch_skill_overlay.sources.repositories import Repositories

_COLOURS = {"unchanged": None, "refused": "red"}


@click.command()
@click.option(
    "--catalog",
    type=click.Path(),
    metavar="SOURCE",
    help=f"A {MANIFEST_NAMES[0]}, a marketplace, or any source of 'install'.",
)
@options.yes_option(help="Take the ticked suggestions without asking.")
@options.json_option
@output.reports_problems
def suggest(catalog: str | None, yes: bool, as_json: bool) -> None:
    """Pick the skills of a catalog that suit this workspace."""
    places = installed.current_places(None)
    if (found := _find_suggestions(places, catalog)) is None:
        hint = f"Name a {MANIFEST_NAMES[0]} or a source of skills with --catalog or {VARIABLE}."
        raise SkillOverlayError(
            error("catalog.not-found", "this workspace has no catalog", hint=hint)
        )
    if as_json:
        steps = _take([each for each in found.choices if each.is_checked], found) if yes else []
        diagnostics = unique([*places.diagnostics, *_problems(found, steps)])
        results = [{"id": step.id, "action": step.action, "path": step.path} for step in steps]
        choices = [_fields(choice, steps) for choice in found.choices]
        output.print_json({"choices": choices, "results": results}, diagnostics)
    else:
        diagnostics = unique([*places.diagnostics, *_offer(found, yes)])
        output.print_diagnostics(diagnostics)
    if has_errors(diagnostics):
        sys.exit(1)


def offer(places: Places, catalog: str | None, *, yes: bool) -> list[Diagnostic]:
    """List or ask, carry out the picks, and print what became of them.

    The diagnostics are the caller's to print. Without a catalog, nothing happens.
    """
    try:
        found = _find_suggestions(places, catalog)
    except SkillOverlayError as problem:
        return list(problem.diagnostics)
    return _offer(found, yes) if found else []


def _offer(found: Suggestions, yes: bool) -> list[Diagnostic]:
    steps = _take(_pick(found, yes), found)
    problems = _problems(found, steps)
    if steps:
        click.echo()
        output.print_table([_row(step) for step in steps], ("Entry", "Result", "Path"))
        if all(step.action == "unchanged" for step in steps):
            output.say("Every pick is in place already.")
        else:
            actions = Counter(step.action for step in steps)
            output.say(f"{output.outcomes(actions, 'pick')}: {output.tally(problems)}.")
    return problems


def _find_suggestions(places: Places, named: str | None) -> Suggestions | None:
    repositories = Repositories(output.show_progress)
    if (catalog := open_catalog(named, places, repositories)) is None:
        return None
    with output.progress("Looking at the workspace"):
        return suggestions_for(places, catalog, repositories)


def _take(picks: Sequence[Choice], found: Suggestions) -> list[PickResult]:
    if not picks:
        return []
    with output.progress("Installing"):
        return take(picks, found)


def _pick(found: Suggestions, yes: bool) -> list[Choice]:
    choices = found.choices
    if not choices:
        output.say(f"Nothing in {_name_of(found)} suits this workspace.")
        return []
    is_open = not all(choice.is_installed for choice in choices)
    if is_open and not yes and checklist.is_available():
        ticked = checklist.ask("Suggestions", list(map(_item, choices))) or []
        if picks := [choices[index] for index in ticked]:
            _list(picks)
        else:
            output.say("Nothing was written.")
        return picks
    _list(choices)
    if yes:
        return [choice for choice in choices if choice.is_checked]
    advice = "Nothing was written. Take these with --yes, or pick among them in a terminal."
    output.say(advice if is_open else "Every suggestion is in place already.")
    return []


def _name_of(found: Suggestions) -> str:
    address = found.catalog.source.address
    return output.shown(found.catalog.manifest) if address.is_local else address.location


def _list(choices: Sequence[Choice]) -> None:
    for item in map(_item, choices):
        click.echo(output.styled(item.label, bold=True))
        for line in item.details:
            click.echo(f"  {line}")


def _item(choice: Choice) -> checklist.Item:
    label = choice.label + (" - installed" if choice.is_installed else "")
    along = ", ".join(each.entry.id for each in choice.needs) or choice.entry.address.rstrip("#")
    lines = (
        choice.entry.description,
        f"Why: {', '.join(choice.reasons)}",
        along and f"Brings: {along}",
    )
    return checklist.Item(
        output.plain(label), tuple(map(output.plain, filter(None, lines))), choice.is_checked
    )


def _row(step: PickResult) -> tuple[str, ...]:
    action = output.styled(step.action, _COLOURS.get(step.action, "green"))
    return step.id, action, output.shown(step.path) if step.path else ""


def _fields(choice: Choice, steps: Sequence[PickResult]) -> dict[str, object]:
    is_taken = any(step.id == choice.entry.id and step.action != "refused" for step in steps)
    return {
        "name": choice.label,
        "value": choice.value,
        "checked": choice.is_checked,
        "description": choice.entry.description,
        "extends": choice.extends,
        "reasons": choice.reasons,
        **({"dependencies": [each.entry.id for each in choice.needs]} if choice.needs else {}),
        "installed": choice.is_installed or is_taken,
    }


def _problems(found: Suggestions, steps: Sequence[PickResult]) -> list[Diagnostic]:
    own = (each for step in steps for each in step.diagnostics)
    return list(unique([*found.diagnostics, *own]))
