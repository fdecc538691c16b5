"""What `match` and `note` share: reading a note, and presenting the verdict on it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import click

from hatch_skill_overlay.cli import options, output
from hatch_skill_overlay.document.frontmatter import frontmatter_text
from hatch_skill_overlay.document.secrets import REDACTED, redact
from hatch_skill_overlay.document.text import decode, read_text, to_lf
from hatch_skill_overlay.lessons.library import LibrarySkill, SourceLine
from hatch_skill_overlay.lessons.matching import Candidate, Evidence, Match, Matcher
from hatch_skill_overlay.lessons.recording import category_of, suggest_name
from hatch_skill_overlay.lessons.sentences import kind_of, parts_by_kind

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
_COLOURS = {"duplicate": "yellow", "amendment": "cyan", "new": "green"}


class _NoteCommand(click.Command):
    """A command whose argument is a note, which may start with a dash, as a list item does."""

    allow_extra_args = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = [each for each in self.params if isinstance(each, click.Option)]
        with_value = {flag for each in own if not each.is_flag for flag in each.opts}
        words = []
        for previous, word in pairwise(["", *args]):
            is_value = previous in with_value or word.partition("=")[0] in with_value
            is_list_item = word.startswith("-") and len(word.split()) > 1 and not is_value
            # After an empty line, click does not take a dash for a flag. `tidy` removes that line.
            words.append(f"\n{word}" if is_list_item else word)
        extra = super().parse_args(ctx, words)
        if extra and not ctx.resilient_parsing:
            naming = " Name a skill with --skill." if "--skill" in with_value else ""
            ctx.fail(f"The note is one argument, so put it in quotes.{naming}")
        return extra


def note_command(function: Callable[..., None]) -> click.Command:
    """Make the function a command that takes a note, and the skills to compare it with."""
    command = click.command(cls=_NoteCommand)(output.reports_problems(function))
    for add in (
        click.argument("text", required=False),
        click.option("--file", type=FILE, metavar="FILE", help="Read the note from a file."),
        click.option(
            "--library",
            type=click.Path(exists=True, file_okay=False, path_type=Path),
            metavar="DIR",
            help="Compare with the skills in this folder, and not with yours.",
        ),
        options.workspace_option,
        options.verbose_option,
        options.json_option,
    ):
        add(command)
    return command


def read_note(text: str | None, file: str | None) -> str:
    """Return the note from standard input, the file or the argument."""
    if "-" in (text, file):
        return tidy(decode(sys.stdin.buffer.read()))
    return tidy(read_text(Path(file)) if file else decode(os.fsencode(text or "")))


def tidy(note: str) -> str:
    """Return the note with LF line ends and no empty lines around it. Indents stay."""
    note = re.sub(r"\A\s*\n", "", to_lf(note)).rstrip()
    return note if "\n" in note else note.lstrip()


def secret_hider(note: str) -> Callable[[str], str]:
    """Return a function that redacts the secrets in any part of this note or of a skill."""
    # Cut into sentences, a key of several lines may no longer look like a key.
    hidden = set(note.split()) - set(redact(note).split())
    words = sorted((word for word in hidden if len(word) >= 8), key=len, reverse=True)

    def hide(text: str) -> str:
        text = redact(text)
        for word in words:
            text = text.replace(word, REDACTED)
        return text

    return hide


def json_fields(match: Match, matcher: Matcher) -> dict[str, object]:
    """Return what `--json` prints about a match."""
    hide, target = secret_hider(match.note), match.target
    parts = parts_by_kind([each.text for each in match.sentences])

    def line_fields(line: SourceLine | None) -> dict[str, object]:
        if line is None:
            return {"text": None, "path": None, "line": None}
        return {"text": hide(line.text).strip(), "path": line.path, "line": line.number}

    def evidence_fields(evidence: Evidence) -> dict[str, object]:
        return {
            "sentence": hide(evidence.text),
            "covered": evidence.is_covered,
            "contradicts": evidence.contradicts,
            "score": round(evidence.score, 3),
            **line_fields(evidence.line),
        }

    return {
        "verdict": match.verdict,
        "similarity": match.similarity,
        "target_skill": target and target.name,
        "target_version": target and target.version,
        "extracted_pattern": {
            "text": hide(match.note),
            "triggers": list(map(hide, parts["trigger"])),
            "errors_prevented": list(map(hide, parts["error_prevented"])),
            "actions": list(map(hide, parts["action"])),
        },
        "additions": [
            {"text": hide(each.text), "kind": kind_of(each.text), "contradicts": each.contradicts}
            for each in match.additions
        ],
        "suggested_name": suggest_name(match.note, matcher.library.names),
        "category": category_of(match.note),
        "candidates": [
            {
                "name": each.skill.name,
                "version": each.skill.version,
                "similarity": each.similarity,
                "description": hide(frontmatter_text(each.skill.text, "description") or ""),
                "evidence": list(map(evidence_fields, each.evidence)),
                "passages": list(map(line_fields, each.passages)),
            }
            for each in match.candidates
        ],
        "method": matcher.method,
    }


def print_verdict(match: Match, matcher: Matcher, target: LibrarySkill | None) -> None:
    """Print the verdict and, if there is a target, its lines beside the note's sentences."""
    word = output.styled(match.verdict.capitalize(), _COLOURS[match.verdict], bold=True)
    if target is None:
        click.echo(f"{word}: no skill says this.")
        rows = [
            ("Closest", _listed(match.candidates) or "there are none to compare with"),
            ("Suggested name", suggest_name(match.note, matcher.library.names)),
            ("Category", category_of(match.note)),
        ]
        output.print_table(rows, indent="  ")
        return
    name, hide = output.styled(target.name, bold=True), secret_hider(match.note)
    version = f"version {target.version}" if target.version else "no version"
    joint = "of" if match.verdict == "duplicate" else "to"
    click.echo(f"{word} {joint} {name} ({version}, similarity {match.similarity:.2f})")
    if others := _listed(match.candidates[1:]):
        click.echo(f"  Also close: {others}")
    covered = [each for each in match.sentences if each.is_covered]
    opposed = [each for each in match.sentences if each.contradicts]
    warning = output.styled("This contradicts it", "red", bold=True)
    for title, sentences in (("It already says", covered), (warning, opposed)):
        if sentences:
            click.echo(f"\n{title}:")
        for each in sentences:
            _print_labelled("you", hide(each.text))
            _print_source_line(each.line, hide)
    lines = dict.fromkeys(each.line for each in match.sentences if each.line)
    if lines and not (covered or opposed):
        click.echo("\nThe closest lines in the skill:")
        for line in lines:
            _print_source_line(line, hide)


def _listed(candidates: Sequence[Candidate]) -> str:
    """Join the candidates' names, each with its similarity, into one line."""
    return ", ".join(f"{each.skill.name} ({each.similarity:.2f})" for each in candidates)


def _print_source_line(line: SourceLine | None, hide: Callable[[str], str]) -> None:
    if line:
        _print_labelled("skill", hide(line.text).strip())
    if line and line.path:
        place = f"{output.shown(line.path)}:{line.number or ''}".rstrip(":")
        _print_labelled("", output.styled(place, dim=True))


def _print_labelled(label: str, text: str) -> None:
    click.echo(f"  {label:7}" + text.replace("\n", "\n" + " " * 9))
