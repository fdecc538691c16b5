from __future__ import annotations

import json
import sys
from dataclasses import replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output, verdict
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.reader import read_bytes
from hatch_skill_overlay.document.text import searchable, split_lines
from hatch_skill_overlay.lessons.advice import Adviser, open_adviser
from hatch_skill_overlay.lessons.library import load_library


@click.command(cls=verdict.TakesNote)
@click.argument("text", required=False)
@verdict.file_option
@click.option(
    "--jsonl",
    type=verdict.FILE,
    metavar="FILE",
    help='Read one {"text": ...} a line, and print one result a line.',
)
@verdict.library_option
@options.workspace_option
@options.json_option
@output.reports_problems
def match(
    text: str | None,
    file: str | None,
    jsonl: str | None,
    library: Path | None,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Tell whether your skills already say something.

    This only reads. For TEXT or a FILE, '-' is standard input.
    """
    if sum(each is not None for each in (text, file, jsonl)) != 1:
        raise click.UsageError("Give one of TEXT, --file and --jsonl.")
    note = "" if jsonl else verdict.read_note(text, file)
    places = installed.current_places(workspace)
    with output.progress("Reading your skills"):
        skills = load_library(places, library and absolute_path(library))
    adviser = open_adviser(skills)
    if jsonl:
        _match_lines(adviser, None if jsonl == "-" else Path(jsonl))
        return
    advice = adviser.advise(note)
    if as_json:
        output.print_json(verdict.fields(advice), advice.diagnostics)
    else:
        verdict.print_verdict(advice)
        output.print_diagnostics(advice.diagnostics)


def _match_lines(adviser: Adviser, path: Path | None) -> None:
    """Print a result for every line, so that the output lines up with the input."""
    data = read_bytes(path) if path else sys.stdin.buffer.read()
    # A stray byte spoils only its own line.
    lines = split_lines(searchable(data))
    failed = False
    for number, line in enumerate(lines, 1):
        diagnostics: tuple[Diagnostic, ...]
        try:
            advice = adviser.advise(_text_in(line))
            fields, diagnostics = verdict.fields(advice), advice.diagnostics
        except SkillOverlayError as problem:
            fields = {"verdict": None}
            diagnostics = tuple(replace(d, path=path, line=number) for d in problem.diagnostics)
        failed |= has_errors(diagnostics)
        result = {**fields, "diagnostics": list(map(vars, diagnostics))}
        click.echo(json.dumps(result, default=str))
    if failed:
        sys.exit(1)


def _text_in(line: str) -> str:
    try:
        text = json.loads(line)["text"]
        # Half of a surrogate pair is valid in JSON, and is no text.
        return str.encode(text).decode()
    except (ValueError, LookupError, TypeError, RecursionError):
        message = "this line is not a JSON object with a 'text'"
        hint = 'Write each note on one line, as {"text": "What you learned."}'
        raise SkillOverlayError(error("match.bad-line", message, hint=hint)) from None
