"""What `match` and `note` share: taking a note in, and presenting the verdict on it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import click

from hatch_skill_overlay.cli import output
from hatch_skill_overlay.document.frontmatter import text_at
from hatch_skill_overlay.document.text import decode, read_text
from hatch_skill_overlay.lessons.advice import Advice
from hatch_skill_overlay.lessons.engine import Candidate, Sentence, SourceLine
from hatch_skill_overlay.lessons.pattern import kind_of

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)

file_option = click.option("--file", type=FILE, metavar="FILE", help="Read the note from a file.")
library_option = click.option(
    "--library",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Compare with the skills below this folder instead.",
)

_COLOURS = {"duplicate": "yellow", "amendment": "cyan", "new": "green"}


class TakesNote(click.Command):
    """A command whose argument is a note, which may start with a dash.

    A list item does, and so does a sentence about a flag.
    """

    allow_extra_args = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, click.Option)]
        with_value = {flag for each in options if not each.is_flag for flag in each.opts}
        words: list[str] = []
        texts: list[str] = []
        rest = iter(args)
        for word in rest:
            if word == "--":
                texts += rest
            elif word in with_value:
                words += [word, *islice(rest, 1)]
            elif len(word.split()) > 1 and word.partition("=")[0] not in with_value:
                texts.append(word)
            else:
                words.append(word)
        # A flag that still lacks its value would take the separator for it.
        if texts and not (words and words[-1] in with_value):
            words += ["--", *texts]
        extra = super().parse_args(ctx, words)
        if extra and not ctx.resilient_parsing:
            naming = " Name a skill with --skill." if "--skill" in with_value else ""
            ctx.fail(f"The note is one argument, so put it in quotes.{naming}")
        return extra


def read_note(text: str | None, file: str | None) -> str:
    if "-" in (text, file):
        return decode(sys.stdin.buffer.read())
    return read_text(Path(file)) if file else read_argument(text or "")


def read_argument(text: str) -> str:
    return decode(os.fsencode(text))


def fields(advice: Advice) -> dict[str, object]:
    match, target, pattern = advice.match, advice.target, advice.pattern
    return {
        "verdict": match.verdict,
        "similarity": match.similarity,
        "target_skill": target and target.name,
        "target_version": target and target.entry.version,
        "extracted_pattern": {
            "text": advice.hide(pattern.text),
            "triggers": list(map(advice.hide, pattern.triggers)),
            "errors_prevented": list(map(advice.hide, pattern.errors_prevented)),
            "actions": list(map(advice.hide, pattern.actions)),
        },
        "additions": [
            {
                "text": advice.hide(each.text),
                "kind": kind_of(each.text),
                "contradicts": bool(target and each.contradicts),
            }
            for each in advice.additions
        ],
        "suggested_name": advice.suggested_name,
        "category": advice.category,
        "candidates": [
            {
                "name": each.entry.name,
                "version": each.entry.version,
                "similarity": each.similarity,
                "description": advice.hide(text_at(each.entry.text, "description") or ""),
                "evidence": [_evidence(advice, sentence) for sentence in each.evidence],
                "passages": [_passage(advice, passage) for passage in each.passages],
            }
            for each in match.candidates
        ],
        "method": advice.method,
    }


def print_verdict(advice: Advice, *, with_additions: bool = True, is_named: bool = False) -> None:
    match, target = advice.match, advice.closest if is_named else advice.target
    word = output.styled(match.verdict.capitalize(), _COLOURS[match.verdict], bold=True)
    similarity = f"similarity {match.similarity:.2f}"
    if target is None:
        click.echo(f"{word}: no skill says this.")
        rows = [
            ("Closest", _listed(match.candidates) or "there are none to compare with"),
            ("Suggested name", advice.suggested_name),
            ("Category", advice.category),
        ]
        output.print_table(rows, indent="  ")
        return
    version = f"version {target.entry.version}" if target.entry.version else "no version"
    joint = "of" if match.verdict == "duplicate" else "to"
    click.echo(f"{word} {joint} {output.styled(target.name, bold=True)} ({version}, {similarity})")
    if others := _listed(match.candidates[1:]):
        click.echo(f"  Also close: {others}")
    said = [each for each in match.sentences if each.is_covered or match.verdict == "duplicate"]
    _print_pairs("It already says", said, advice)
    clashes = [each for each in advice.additions if each.contradicts]
    _print_pairs(output.styled("This contradicts it", "red", bold=True), clashes, advice)
    if not (said or clashes) and (lines := [each.line for each in match.sentences if each.line]):
        click.echo("\nThe nearest that it says:")
        for line in dict.fromkeys(lines):
            click.echo(_quoted(line, advice))
    if with_additions and advice.additions:
        click.echo("\nYou add:")
        added = "\n".join(advice.hide(each.text) for each in advice.additions)
        output.print_diff("".join(f"+ {line}\n" for line in added.split("\n")))


def _listed(candidates: Sequence[Candidate]) -> str:
    return ", ".join(f"{each.entry.name} ({each.similarity:.2f})" for each in candidates)


def _print_pairs(title: str, sentences: Sequence[Sentence], advice: Advice) -> None:
    if sentences:
        click.echo(f"\n{title}:")
    for each in sentences:
        click.echo(f"  you    {_indented(advice.hide(each.text))}")
        if each.line:
            click.echo(_quoted(each.line, advice))


def _quoted(line: SourceLine, advice: Advice) -> str:
    place = f"{output.shown(line.path)}:{line.number or ''}".rstrip(":") if line.path else ""
    text = _indented(advice.hide(line.text).strip())
    return f"  skill  {text}\n         {output.styled(place, dim=True)}".rstrip()


def _indented(text: str) -> str:
    return text.replace("\n", "\n" + " " * 9)


def _evidence(advice: Advice, sentence: Sentence) -> dict[str, object]:
    return {
        "sentence": advice.hide(sentence.text),
        "covered": sentence.is_covered,
        "contradicts": sentence.contradicts,
        "score": round(sentence.score, 3),
        **_passage(advice, sentence.line),
    }


def _passage(advice: Advice, line: SourceLine | None) -> dict[str, object]:
    return {
        "text": line and advice.hide(line.text).strip(),
        "path": line and line.path,
        "line": line and line.number,
    }
