"""How every command prints and ends: results on standard output, messages on standard error."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec

import click

from hatch_skill_overlay.diagnostics import (
    Diagnostic,
    SkillOverlayError,
    error,
    grouped,
    has_errors,
    os_error,
    short_path,
    some_of,
)
from hatch_skill_overlay.document.text import count

VERBOSE = "skill-overlay.verbose"
"""The key under which click's context notes that the user gave `--verbose`."""
_MOST_ROWS = 5
_P = ParamSpec("_P")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_SEVERITY_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_FOLDER_GONE = error(
    "file.inaccessible",
    "the current folder no longer exists",
    hint="Change to a folder that exists, and run the command again.",
)


def is_verbose() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.meta.get(VERBOSE))


def lists_all(items: Sized) -> bool:
    """Return whether to print a row for each item: they are few, or the user asked for all."""
    return len(items) <= _MOST_ROWS or is_verbose()


def shown(path: Path) -> str:
    """Return the path as messages show it: from the current folder, or from `~`."""
    return short_path(path, _current_folder())


def _current_folder() -> Path | None:
    """Return the current folder, or `None` if an upgrade has deleted it."""
    try:
        return Path.cwd()
    except OSError:
        return None


def styled(text: str, colour: str | None = None, **options: Any) -> str:
    """Return the text in colour. `click.echo` removes the colour unless it prints to a terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=colour, **options)


def visible(text: str) -> str:
    """Return somebody else's text with an escape for each invisible or control character."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def say(*messages: str) -> None:
    """Print each message on standard error."""
    for message in messages:
        click.echo(message, err=True)


def print_exactly(text: str) -> None:
    """Print a user's text with no change to its bytes."""
    click.echo(text.encode(errors="surrogateescape"), nl=False)


def diagnostic_lines(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """Return the text of each diagnostic. Repeated warnings are grouped, unless `--verbose`."""
    listed = diagnostics if is_verbose() else grouped(diagnostics, "Add --verbose")
    return [each.format(_current_folder()) for each in listed]


def print_diagnostics(diagnostics: Iterable[Diagnostic], *, err: bool = True) -> None:
    def coloured(label: re.Match[str]) -> str:
        return styled(label[0], _SEVERITY_COLOURS[label[1]], bold=True)

    for text in diagnostic_lines(diagnostics):
        click.echo(re.sub(r"\b(error|warning|note):", coloured, text, count=1), err=err)


def print_names(results: Iterable[tuple[str, str]]) -> None:
    """Print one line for each result, with the first few of the names that have this result."""
    names = defaultdict(set)
    for result, name in results:
        names[result].add(name)
    for result, listed in names.items():
        most = len(listed) if is_verbose() else _MOST_ROWS
        click.echo(f"{result[0].upper()}{result[1:]}: {some_of(listed, most)}")


def print_diff(diff: str) -> None:
    if not sys.stdout.isatty():
        print_exactly(diff)
        return
    for line in diff.removesuffix("\n").split("\n"):
        click.echo(styled(line, _DIFF_COLOURS.get(line[:1])))


def print_table(
    rows: Sequence[Sequence[str]], header: Sequence[str] = (), indent: str = ""
) -> None:
    if rows and header:
        rows = [[styled(title, bold=True) for title in header], *rows]
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [
        max(len(click.unstyle(cell)) for cell in column) for column in zip(*cells, strict=True)
    ]
    for row in cells:
        gaps = (width - len(click.unstyle(cell)) for cell, width in zip(row, widths, strict=True))
        click.echo(indent + "  ".join(c + " " * g for c, g in zip(row, gaps, strict=True)).rstrip())


def print_json(fields: Mapping[str, object], diagnostics: Iterable[Diagnostic]) -> None:
    lists: dict[str, list[object]] = {"diagnostics": []}
    for each in diagnostics:
        key = "notes" if each.severity == "note" else "diagnostics"
        lists.setdefault(key, []).append({**vars(each), "path": each.path and str(each.path)})
    text = json.dumps({**fields, **lists}, indent=2, ensure_ascii=False, default=str)
    # A path that is not UTF-8 comes out as `\udcXX`, which is valid JSON.
    click.echo(text.encode(errors="backslashreplace"))


def tally(diagnostics: Sequence[Diagnostic]) -> str:
    """Return the number of errors and warnings as a phrase."""
    numbers = Counter(each.severity for each in diagnostics)
    if not (numbers["error"] or numbers["warning"]):
        return "no problems"
    return f"{count(numbers['error'], 'error')}, {count(numbers['warning'], 'warning')}"


def say_outcomes(words: Iterable[str], noun: str, diagnostics: Sequence[Diagnostic]) -> None:
    """Count the words in a closing line, such as `2 skills installed, 1 held: no problems.`"""
    # Only an empty lock gives a command nothing to count.
    numbers = Counter(words) or {"locked": 0}
    parts = [
        f"{number if index else count(number, noun)} {word}"
        for index, (word, number) in enumerate(numbers.items())
    ]
    say(f"{', '.join(parts)}: {tally(diagnostics)}.")


def exit_on_errors(diagnostics: Iterable[Diagnostic]) -> None:
    if has_errors(diagnostics):
        sys.exit(1)


def reports_problems(command: Callable[_P, None]) -> Callable[_P, None]:
    """Turn the error that stops a command into diagnostics and exit code 1, never a traceback."""

    @functools.wraps(command)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> None:
        try:
            return command(*args, **kwargs)
        except SkillOverlayError as problem:
            diagnostics = problem.diagnostics
        except BrokenPipeError:
            raise
        except OSError as problem:
            diagnostics = (os_error(problem, "use") if _current_folder() else _FOLDER_GONE,)
        if kwargs.get("as_json"):
            print_json({}, diagnostics)
        else:
            print_diagnostics(diagnostics)
        sys.exit(1)

    return run


def show_progress(text: str) -> None:
    """Pass on another program's progress, on a terminal."""
    if sys.stderr.isatty():
        click.echo(text, nl=False, err=True)


@contextmanager
def progress(label: str) -> Iterator[None]:
    """On a terminal, show the label and the seconds passed, once the work has taken a second."""
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()

    def tick() -> None:
        seconds = 0
        while not done.wait(1):
            seconds += 1
            click.echo(f"\r{label}... {seconds} s", nl=False, err=True)
        if seconds:
            click.echo("\r\x1b[K", nl=False, err=True)

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
