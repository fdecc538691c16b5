"""The `match` command: compare a note with the skills, and write nothing."""

from __future__ import annotations

import json
import sys
from dataclasses import replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, output, verdict
from hatch_skill_overlay.diagnostics import SkillOverlayError, error
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.document.text import searchable, split_lines
from hatch_skill_overlay.lessons.library import load_library
from hatch_skill_overlay.lessons.matching import Matcher


@verdict.note_command
@click.option(
    "--jsonl", type=verdict.FILE, metavar="FILE", help='Read a {"text": ...} from each line.'
)
def match(
    text: str | None,
    file: str | None,
    jsonl: str | None,
    library: Path | None,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Tell whether your skills already say something.

    This command writes nothing. Give '-' as TEXT or FILE to read standard input.
    """
    if sum(each is not None for each in (text, file, jsonl)) != 1:
        raise click.UsageError("Give one of TEXT, --file and --jsonl.")
    note = "" if jsonl else verdict.read_note(text, file)
    places = installed.current_places(workspace)
    with output.progress("Reading your skills"):
        matcher = Matcher(load_library(places, library and absolute_path(library)))
        result = None if jsonl else matcher.match(note)
    if result is None:
        _match_lines(matcher, Path(jsonl) if jsonl and jsonl != "-" else None)
    elif as_json:
        output.print_json(verdict.json_fields(result, matcher), matcher.diagnostics)
    else:
        verdict.print_verdict(result, matcher, result.target)
        if result.target and result.additions:
            added = verdict.secret_hider(note)("\n".join(each.text for each in result.additions))
            click.echo("\nYou add:")
            output.print_diff("".join(f"+ {line}\n" for line in added.split("\n")))
        output.print_diagnostics(matcher.diagnostics)


def _match_lines(matcher: Matcher, path: Path | None) -> None:
    """Print a result for every line, so that the output lines up with the input."""
    data = read_bytes(path) if path else sys.stdin.buffer.read()
    failed = False
    # Read leniently, so that a stray byte spoils only its own line.
    for number, line in enumerate(split_lines(searchable(data)), 1):
        try:
            fields = verdict.json_fields(matcher.match(_note_in(line)), matcher)
            diagnostics = matcher.diagnostics
        except SkillOverlayError as problem:
            fields, failed = {"verdict": None}, True
            diagnostics = tuple(replace(d, path=path, line=number) for d in problem.diagnostics)
        click.echo(json.dumps({**fields, "diagnostics": list(map(vars, diagnostics))}, default=str))
    if failed:
        sys.exit(1)


def _note_in(line: str) -> str:
    """Return the note in a line of JSON, or raise if the line holds none."""
    try:
        text = json.loads(line)["text"]
        # Half of a surrogate pair is valid in JSON, and is no text.
        return verdict.tidy(str.encode(text).decode())
    except (ValueError, LookupError, TypeError, RecursionError):
        message = "this line is not a JSON object with a 'text'"
        hint = 'Write each note on one line, as {"text": "What you learned."}'
        raise SkillOverlayError(error("match.input", message, hint=hint)) from None
