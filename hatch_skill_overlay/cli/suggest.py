from __future__ import annotations

import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import click

from hatch_skill_overlay.catalog.choices import Choice
from hatch_skill_overlay.catalog.opening import MANIFEST_NAMES, VARIABLE, open_catalog
from hatch_skill_overlay.catalog.picks import Suggestions, suggestions_for
from hatch_skill_overlay.catalog.taking import PickResult, take
from hatch_skill_overlay.cli import installed, options, output
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors, unique
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installing.repositories import Repositories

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
    if is_open and not yes and is_available():
        ticked = ask("Suggestions", list(map(_item, choices))) or []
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


def _item(choice: Choice) -> Item:
    label = choice.label + (" - installed" if choice.is_installed else "")
    along = ", ".join(each.entry.id for each in choice.needs) or choice.entry.address.rstrip("#")
    lines = (
        choice.entry.description,
        f"Why: {', '.join(choice.reasons)}",
        along and f"Brings: {along}",
    )
    return Item(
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


# PART: A list to tick in the terminal, drawn on standard error.

_HELP = "arrows move, space ticks, a all, enter confirms, esc cancels"
_KEY = re.compile(r"\x1b(?:\[[\d;]*|O)[A-Za-z~]|[\x00\xe0].|.", re.DOTALL)
# A terminal's two spellings, then Windows' two.
_NAMES = {
    key: name
    for name, keys in {
        "up": ("\x1b[A", "\x1bOA", "\xe0H", "\x00H", "k"),
        "down": ("\x1b[B", "\x1bOB", "\xe0P", "\x00P", "j"),
        "page up": ("\x1b[5~", "\xe0I", "\x00I"),
        "page down": ("\x1b[6~", "\xe0Q", "\x00Q"),
        "home": ("\x1b[H", "\x1bOH", "\xe0G", "\x00G", "\x1b[1~"),
        "end": ("\x1b[F", "\x1bOF", "\xe0O", "\x00O", "\x1b[4~"),
        "tick": (" ",),
        "all": ("a",),
        "confirm": ("\r", "\n"),
        "cancel": ("\x1b", "q", "\x04"),
    }.items()
    for key in keys
}


@dataclass(frozen=True)
class Item:
    label: str
    details: tuple[str, ...]
    """Lines that are shown below the list while the cursor is on the item."""
    is_ticked: bool


@dataclass(frozen=True)
class _State:
    ticked: frozenset[int]
    cursor: int = 0
    top: int = 0


def is_available() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def ask(title: str, items: Sequence[Item]) -> list[int] | None:
    """The indexes of the ticked items, or `None` if the user cancels."""
    state = _State(frozenset(index for index, item in enumerate(items) if item.is_ticked))
    details = max(len(item.details) for item in items)
    drawn = 0
    with _keyboard() as read:
        try:
            while True:
                width, height = _size()
                shown = details if height >= details + 6 else 0
                rows = max(1, min(len(items), height - shown - 3))
                top = min(max(state.top, state.cursor - rows + 1), state.cursor, len(items) - rows)
                state = replace(state, top=top)
                drawn = _draw(list(_lines(title, items, state, rows, shown, width)), drawn)
                for key in map(_NAMES.get, _KEY.findall(read())):
                    if key in ("confirm", "cancel"):
                        return sorted(state.ticked) if key == "confirm" else None
                    state = _after_key(key, state, len(items), rows)
        except EOFError:
            return None
        finally:
            _draw([], drawn)


def _after_key(key: str | None, state: _State, size: int, rows: int) -> _State:
    if key == "tick":
        return replace(state, ticked=state.ticked ^ {state.cursor})
    if key == "all":
        return replace(state, ticked=frozenset(range(size) if len(state.ticked) < size else ()))
    moves = {"up": -1, "down": 1, "page up": -rows, "page down": rows, "home": -size, "end": size}
    return replace(state, cursor=min(max(state.cursor + moves.get(key or "", 0), 0), size - 1))


def _lines(
    title: str, items: Sequence[Item], state: _State, rows: int, details: int, width: int
) -> Iterator[str]:
    place = f", at {state.cursor + 1}" if rows < len(items) else ""
    heading = f"{title}: {len(state.ticked)} of {len(items)} ticked{place}"
    yield output.styled(_fit(heading, width), bold=True)
    for index in range(state.top, state.top + rows):
        is_current = index == state.cursor
        box = f"{'>' if is_current else ' '} [{'x' if index in state.ticked else ' '}]"
        line = _fit(f"{box} {items[index].label}", width)
        yield output.styled(line, "cyan") if is_current else line
    for line in [*items[state.cursor].details, *[""] * details][:details]:
        yield _fit(f"  {line}", width)
    yield output.styled(_fit(_HELP, width), dim=True)


def _fit(text: str, width: int) -> str:
    """The text, cut to the terminal's width.

    A line that wrapped would throw off the count of lines to draw over.
    """
    used = 0
    for index, character in enumerate(text):
        used += 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if used >= width:
            return f"{text[: max(index - 1, 0)]}…"
    return text


def _size() -> tuple[int, int]:
    columns, lines = os.get_terminal_size(sys.stderr.fileno())
    return columns or 80, lines or 24


def _draw(lines: Sequence[str], drawn: int) -> int:
    up = f"\x1b[{drawn - 1}A" if drawn > 1 else ""
    click.echo(f"\r{up}\x1b[J" + "\n".join(lines), nl=False, err=True)
    return len(lines)


@contextmanager
def _keyboard() -> Iterator[Callable[[], str]]:
    if sys.platform == "win32":
        yield click.getchar
        return
    # Here `click.getchar` would drop and echo whatever is typed between two of its calls.
    import select
    import termios
    import tty

    terminal = sys.stdin.fileno()

    def read() -> str:
        data = os.read(terminal, 4096)
        # Over a slow line, an arrow key arrives in parts, and the first looks like Esc.
        while data.endswith((b"\x1b", b"\x1b[")) and select.select([terminal], [], [], 0.05)[0]:
            data += os.read(terminal, 4096) or b"\x04"
        return data.decode("ascii", "ignore") if data else "\x04"

    before = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        yield read
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, before)
