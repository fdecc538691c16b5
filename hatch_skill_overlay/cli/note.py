from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output, verdict
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors, unique
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.disk.plan import Change
from hatch_skill_overlay.document.text import decode, to_lf, unified_diff
from hatch_skill_overlay.lessons.advice import Advice
from hatch_skill_overlay.lessons.library import Member
from hatch_skill_overlay.lessons.recording import (
    CHOICES,
    Lesson,
    NoteRequest,
    Recorded,
    Situation,
    consider,
    planned_addition,
    record_lesson,
)
from hatch_skill_overlay.overlay.layers import Layer

_DUPLICATE = "Nothing was written: it is a duplicate."
_LABELS = {
    ("duplicate", "new"): "write a new skill all the same",
    ("amendment", "amendment"): "complete {name}",
    ("amendment", "new"): "write a new skill",
    ("new", "new"): "continue, and write the skill",
}


@dataclass(frozen=True)
class _Outcome:
    action: str | None = None
    """`None` if nothing was written."""
    path: Path | None = None
    summary: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    next_step: str = ""


@click.command(cls=verdict.TakesNote)
@click.argument("text", required=False)
@verdict.file_option
@click.option("--skill", metavar="NAME", help="The skill to add to; with '--as new', its name.")
@options.scope_option(help="Whether the lesson is yours or the team's.")
@click.option(
    "--as", "choice", type=click.Choice(["amendment", "new"]), help="Do this, whatever the verdict."
)
@options.yes_option(help="Follow the verdict without asking.")
@click.option("--export", "exports", is_flag=True, help="Write AMENDMENT.yaml, to send upstream.")
@verdict.library_option
@options.workspace_option
@options.json_option
@output.reports_problems
def note(
    text: str | None,
    file: str | None,
    skill: str | None,
    scope: str,
    choice: str | None,
    yes: bool,
    exports: bool,
    library: Path | None,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Record a lesson in the skill that it belongs to, or in a new one.

    It is first compared with your skills, as by 'match'. For TEXT, '-' is standard input.
    """
    if (text is None) == (file is None):
        raise click.UsageError("Give one of TEXT and --file.")
    if exports and choice == "new":
        raise click.UsageError("--export writes an amendment, so it does not go with '--as new'.")
    text = verdict.read_note(text, file)
    places = installed.current_places(workspace)
    library, here = library and absolute_path(library), Path.cwd() if exports else None
    with output.progress("Reading your skills"):
        lesson = consider(text, NoteRequest(places, Layer(scope), library, skill, choice, here))
    advice = lesson.advice
    if not as_json:
        verdict.print_verdict(advice, with_additions=choice == "new", is_named=bool(lesson.named))
        output.print_diagnostics(advice.diagnostics)
    try:
        outcome = _ask_and_record(lesson, yes or exports, as_json)
    except SkillOverlayError as problem:
        outcome = _Outcome(diagnostics=problem.diagnostics)
    _report(outcome, advice, as_json)


def _ask_and_record(lesson: Lesson, follows_verdict: bool, as_json: bool) -> _Outcome:
    situation, choice, target = lesson.situation(), lesson.request.choice, lesson.target
    if target and (choice or situation) == "amendment" and not as_json:
        _print_preview(planned_addition(lesson, target), lesson.advice)
    choice = choice or (
        CHOICES[situation][0] if follows_verdict else _ask(situation, target, as_json)
    )
    if choice == "cancel" and situation == "duplicate":
        step = "If the verdict is wrong, run this again with '--as amendment'."
        return _Outcome(
            summary=_DUPLICATE, next_step=step if lesson.advice.to_add(insist=True) else ""
        )
    if choice == "cancel":
        return _Outcome(summary="Nothing was written.")
    done = record_lesson(lesson, choice)
    if not done.change.needs_writing:
        return _Outcome(summary=_DUPLICATE)
    return _Outcome(done.action, done.change.path, _summary(done, target), done.diagnostics)


def _report(outcome: _Outcome, advice: Advice, as_json: bool) -> None:
    problems = [replace(each, message=advice.hide(each.message)) for each in outcome.diagnostics]
    if as_json:
        fields = {**verdict.fields(advice), "action": outcome.action, "path": outcome.path}
        output.print_json(fields, unique([*advice.diagnostics, *problems]))
    else:
        output.print_diagnostics(problems)
        if outcome.summary:
            click.echo(f"\n{outcome.summary}")
        if outcome.next_step:
            output.say(outcome.next_step)
    if has_errors(problems):
        sys.exit(1)


def _ask(situation: Situation, target: Member | None, as_json: bool) -> str:
    choices = CHOICES[situation]
    if as_json or not (sys.stdin.isatty() and sys.stderr.isatty()):
        hint = "Follow the verdict with --yes, or choose with '--as amendment' or '--as new'."
        message = "nothing was written, since this needs your decision"
        raise SkillOverlayError(error("note.undecided", message, hint=hint))
    output.say("")
    for number, choice in enumerate(choices, 1):
        label = _LABELS.get((situation, choice), choice)
        output.say(f"  {number}  {label.format(name=target and target.name)}")
    picked: int = click.prompt("Your choice", 1, type=click.IntRange(1, len(choices)), err=True)
    return choices[picked - 1]


def _print_preview(change: Change, advice: Advice) -> None:
    if change.needs_writing:
        name = output.shown(change.path)
        old, new = (advice.hide(to_lf(decode(data or b""))) for data in (change.old, change.new))
        click.echo("\nYou add:")
        output.print_diff(unified_diff(old, new, name, name))


def _summary(done: Recorded, target: Member | None) -> str:
    action, change, diagnostics = done
    path = output.shown(change.path)
    if action == "new" or target is None:
        return f"Created the skill {change.path.parent.name}: {path}"
    if action == "export":
        return f"Wrote {path}. Send it to the author of {target.name}; the skill is unchanged."
    if has_errors(diagnostics):
        return f"Added to {path}. Mend the error, then run 'skill-overlay apply'."
    if not target.installed:
        return f"Added to {path}. Run 'skill-overlay build' to put it into {target.name}."
    rebuild = " 'skill-overlay build' puts it into the project's too." if target.source else ""
    return f"Added to {path}. It is in effect in {target.name}.{rebuild}"
