from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output, verdict
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors, unique
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.text import decode, to_lf, unified_diff
from hatch_skill_overlay.lessons.advice import Advice
from hatch_skill_overlay.lessons.engine import Verdict
from hatch_skill_overlay.lessons.library import Member
from hatch_skill_overlay.lessons.recording import (
    Lesson,
    NoteRequest,
    Recorded,
    consider,
    planned_change,
    record_lesson,
)
from hatch_skill_overlay.lessons.set_aside import set_aside
from hatch_skill_overlay.overlay.layers import Layer


@dataclass(frozen=True)
class _Outcome:
    action: str | None = None
    """`None` if no skill, overlay or export was written."""
    path: Path | None = None
    summary: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    set_aside: Path | None = None


_DUPLICATE = _Outcome(summary="Nothing was written: it is a duplicate.")


@click.command(cls=verdict.TakesNote)
@click.argument("text", required=False)
@verdict.file_option
@click.option("--skill", metavar="NAME", help="The skill to add to; with '--as new', its name.")
@click.option("--name", metavar="NAME", help="Write a new skill of this name.")
@click.option("--description", metavar="TEXT", help="Write a new skill with this description.")
@options.scope_option(help="Whether the lesson is yours or the team's.")
@click.option(
    "--as", "choice", type=click.Choice(["amendment", "new"]), help="Do this, whatever the verdict."
)
@options.yes_option(help="Follow the verdict without asking.")
@click.option("--export", "exports", is_flag=True, help="Write AMENDMENT.yaml, to send upstream.")
@click.option("--verbatim", is_flag=True, help="Keep paths, names and addresses in shared text.")
@verdict.library_option
@options.workspace_option
@options.json_option
@output.reports_problems
def note(
    text: str | None,
    file: str | None,
    skill: str | None,
    name: str | None,
    description: str | None,
    scope: str,
    choice: str | None,
    yes: bool,
    exports: bool,
    verbatim: bool,
    library: Path | None,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Record a lesson in the skill that it belongs to, or in a new one.

    It is first compared with your skills, as by 'match'. For TEXT, '-' is standard input.
    """
    if (text is None) == (file is None):
        raise click.UsageError("Give one of TEXT and --file.")
    if name is not None or description is not None:
        if exports or choice == "amendment" or (skill and (name or not choice)):
            message = "--name and --description write a new skill, and do not add to one."
            raise click.UsageError(message)
        choice = "new"
    if exports and choice == "new":
        raise click.UsageError("--export writes an amendment, so it does not go with '--as new'.")
    if choice == "new" and skill:
        name, skill = skill, None
    text = verdict.read_note(text, file)
    request = NoteRequest(
        installed.current_places(workspace),
        Layer(scope),
        library=library and absolute_path(library),
        skill=skill,
        choice=choice,
        export_folder=Path.cwd() if exports else None,
        name=name,
        description=description and verdict.read_argument(description),
        is_verbatim=verbatim,
    )
    with output.progress("Reading your skills"):
        lesson = consider(text, request)
    advice = lesson.advice
    if not as_json:
        verdict.print_verdict(advice, with_additions=False, is_named=bool(lesson.named))
        output.print_diagnostics([*advice.diagnostics, *lesson.diagnostics])
    try:
        outcome = _ask_and_record(lesson, yes or exports, as_json, workspace)
    except SkillOverlayError as problem:
        outcome = _Outcome(diagnostics=problem.diagnostics)
    _report(outcome, lesson, as_json)


def _ask_and_record(
    lesson: Lesson, follows_verdict: bool, as_json: bool, workspace: Path | None
) -> _Outcome:
    situation, asks = lesson.situation(), not (follows_verdict or as_json) and can_ask()
    choice, shown = lesson.request.choice or situation, None
    if choice == "amendment" and not as_json:
        _print_preview(shown := planned_change(lesson, choice), lesson.advice)
    if not (lesson.request.choice or follows_verdict):
        if not asks:
            hint = "Follow the verdict with --yes, or choose with '--as amendment' or '--as new'."
            message = "nothing was written, since this needs your decision"
            raise SkillOverlayError(error("note.undecided", message, hint=hint))
        choice, lesson = ask_where(lesson, situation)
    if choice == "cancel":
        return _Outcome(summary="Nothing was written.")
    if choice == "duplicate":
        return _set_aside(lesson, workspace) if lesson.addition else _DUPLICATE
    if choice == "new" and asks:
        lesson = ask_name_and_description(lesson)
    done = record_lesson(lesson, choice)
    if not done.change.needs_writing:
        return _DUPLICATE
    if not as_json and done.change != shown:
        _print_preview(done.change, lesson.advice)
    summary = _summary(done, lesson.target)
    return _Outcome(done.action, done.change.path, summary, done.diagnostics)


def _set_aside(lesson: Lesson, workspace: Path | None) -> _Outcome:
    request = lesson.request
    flags = ["--scope", "workspace"] * (request.layer is Layer.WORKSPACE)
    flags += ["--export"] * bool(request.export_folder) + ["--verbatim"] * request.is_verbatim
    flags += ["--library", str(request.library)] * bool(request.library)
    flags += ["--workspace", str(workspace)] * bool(workspace)
    said = set_aside(lesson.typed, lesson.advice.nearest[0].name, flags, request.places)
    return _Outcome(summary="No skill was changed.", diagnostics=(said,), set_aside=said.path)


def _report(outcome: _Outcome, lesson: Lesson, as_json: bool) -> None:
    advice = lesson.advice
    problems = [replace(each, message=advice.hide(each.message)) for each in outcome.diagnostics]
    if as_json:
        written = {"action": outcome.action, "path": outcome.path, "set_aside": outcome.set_aside}
        found = unique([*advice.diagnostics, *lesson.diagnostics, *problems])
        output.print_json({**verdict.fields(advice), **written}, found)
    else:
        output.print_diagnostics(problems)
        if outcome.summary:
            click.echo(f"\n{outcome.summary}")
    if has_errors(problems):
        sys.exit(1)


def _print_preview(change: Change, advice: Advice) -> None:
    if change.needs_writing:
        name = output.shown(change.path)
        old, new = (advice.hide(to_lf(decode(data or b""))) for data in (change.old, change.new))
        click.echo("\nYou add:")
        output.print_diff(unified_diff(old, new, name, name))


def _summary(done: Recorded, target: Member | None) -> str:
    action, change, problems = done
    path = output.shown(change.path)
    if action == "new" or target is None:
        return f"Created the skill {change.path.parent.name}: {path}"
    if action == "export":
        return f"Wrote {path}. Send it to the author of {target.name}; the skill is unchanged."
    if has_errors(problems):
        return f"Added to {path}. Mend the error, then run 'skill-overlay apply'."
    if not target.installed:
        return f"Added to {path}. Run 'skill-overlay build' to put it into {target.name}."
    rebuild = " 'skill-overlay build' puts it into the project's too." if target.source else ""
    return f"Added to {path}. It is in effect in {target.name}.{rebuild}"


# PART: What `note` asks at a terminal: where the lesson goes, and what a new skill is called.


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask_where(lesson: Lesson, situation: Verdict) -> tuple[str, Lesson]:
    """The choice, and the lesson for the chosen skill. The first entry follows the verdict."""
    entries: list[tuple[str, str, Member | None]] = [
        (f"add to {each.name}", "amendment", each) for each in lesson.advice.nearest
    ]
    entries.insert(0 if situation == "new" else len(entries), ("write a new skill", "new", None))
    if situation == "duplicate":
        entries.insert(0, ("leave it out, as a duplicate", "duplicate", None))
    entries.append(("cancel", "cancel", None))
    output.say("")
    for number, (label, _, _) in enumerate(entries, 1):
        output.say(f"  {number}  {label}")
    picked: int = click.prompt("Your choice", 1, type=click.IntRange(1, len(entries)), err=True)
    _, choice, member = entries[picked - 1]
    return choice, lesson.for_skill(member) if member and picked > 1 else lesson


def ask_name_and_description(lesson: Lesson) -> Lesson:
    """Ask for whichever the flags did not give, until it is valid."""
    given, suggested = lesson.request, lesson.new_skill

    def checked(name: str | None, description: str | None) -> Lesson:
        try:
            return lesson.called(name, description)
        except SkillOverlayError as problem:
            found = problem.diagnostics[0]
            raise click.BadParameter(f"{found.message}. {found.hint}") from None

    if given.name is None:
        lesson = click.prompt(
            "Name", suggested.name, err=True, value_proc=lambda name: checked(name, None)
        )
    if given.description is None:
        name = lesson.request.name
        return click.prompt(
            "Description (what it is for, and when to use it)",
            suggested.description,
            err=True,
            value_proc=lambda description: checked(name, description),
        )
    return lesson.called(lesson.request.name, given.description)
