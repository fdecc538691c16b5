"""The `note` command: record a lesson, and ask at a terminal where it goes."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output, verdict
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors, unique
from hatch_skill_overlay.disk.commit import Change
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.text import decode, to_lf, unified_diff
from hatch_skill_overlay.lessons import recording
from hatch_skill_overlay.lessons.library import LibrarySkill
from hatch_skill_overlay.lessons.recording import Lesson, NoteRequest
from hatch_skill_overlay.overlay.layers import Layer

_DUPLICATE = "Nothing was written: it is a duplicate."


@dataclass(frozen=True)
class _Outcome:
    """What `note` did. Without an action, no skill, overlay or export was written."""

    summary: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    action: str | None = None
    path: Path | None = None
    set_aside: Path | None = None


@verdict.note_command
@click.option("--skill", metavar="NAME", help="The skill to add the lesson to, or to create.")
@click.option("--name", metavar="NAME", help="Write a new skill of this name.")
@click.option("--description", metavar="TEXT", help="Write a new skill with this description.")
@options.scope_option(help="Keep the lesson for yourself, or share it with the workspace.")
@click.option(
    "--as", "choice", type=click.Choice(["amendment", "new"]), help="Add to a skill, or write one."
)
@options.yes_option(help="Do what the comparison recommends, without asking.")
@click.option("--export", "exports", is_flag=True, help="Write AMENDMENT.yaml, to send upstream.")
@click.option("--verbatim", is_flag=True, help="Keep paths, names and addresses in shared text.")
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

    The lesson is first compared with your skills, as 'match' does. Give '-' as TEXT to read
    standard input.
    """
    if (text is None) == (file is None):
        raise click.UsageError("Give one of TEXT and --file.")
    if name is not None or description is not None:
        if exports or choice == "amendment" or (skill and (name or not choice)):
            message = "--name and --description write a new skill, and do not add to one."
            raise click.UsageError(message)
        choice = "new"
    if exports and choice == "new":
        raise click.UsageError("--export writes an amendment, so it cannot have '--as new'.")
    if choice == "new" and skill:
        name, skill = skill, None
    text = verdict.read_note(text, file)
    request = NoteRequest(
        installed.current_places(workspace),
        Layer(scope),
        library=library and absolute_path(library),
        workspace=workspace,
        choice=choice,
        exports=exports,
        name=name,
        description=description and decode(os.fsencode(description)),
        is_verbatim=verbatim,
    )
    with output.progress("Reading your skills"):
        lesson = recording.compare_note(text, request, skill)
    if not as_json:
        verdict.print_verdict(lesson.match, lesson.matcher, lesson.target)
        output.print_diagnostics(lesson.diagnostics)
    try:
        outcome = _ask_and_record(lesson, yes or exports, as_json)
    except SkillOverlayError as problem:
        outcome = _Outcome(diagnostics=problem.diagnostics)
    _print_outcome(outcome, lesson, as_json)


def _ask_and_record(lesson: Lesson, follows_verdict: bool, as_json: bool) -> _Outcome:
    """Settle where the lesson goes, asking the user if need be, and write it there."""
    recommended, previewed = lesson.recommendation(), None
    choice = lesson.request.choice or recommended
    can_ask = not (follows_verdict or as_json) and sys.stdin.isatty() and sys.stderr.isatty()
    if choice == "amendment" and not as_json:
        previewed = lesson.plan_amendment()
        _print_change_diff(previewed, lesson)
    if not (lesson.request.choice or follows_verdict):
        if not can_ask:
            hint = "Add --yes to take the suggestion, --skill NAME to choose, or '--as new'."
            message = "the note was not saved, because you need to choose a skill for it"
            raise SkillOverlayError(error("note.undecided", message, hint=hint))
        choice, lesson = _ask_where(lesson, recommended)
    if choice == "cancel":
        return _Outcome("Nothing was written.")
    if choice == "duplicate":
        if not lesson.addition:
            return _Outcome(_DUPLICATE)
        notice = recording.set_aside(lesson)
        return _Outcome("No skill was changed.", (notice,), set_aside=notice.path)
    if choice == "new" and can_ask:
        lesson = _ask_name_and_description(lesson)
    action = "export" if lesson.request.exports else choice
    change, diagnostics = recording.record_lesson(lesson, action)
    if not change.needs_writing:
        return _Outcome(_DUPLICATE)
    if not as_json and change != previewed:
        _print_change_diff(change, lesson)
    summary = _summary(action, change.path, lesson.target, has_errors(diagnostics))
    return _Outcome(summary, diagnostics, action, change.path)


def _ask_where(lesson: Lesson, recommended: str) -> tuple[str, Lesson]:
    """Return the user's choice, and the lesson for the chosen skill. Entry 1 is recommended."""
    entries: list[tuple[str, str, LibrarySkill | None]] = [
        (f"add to {each.skill.name}", "amendment", each.skill) for each in lesson.match.candidates
    ]
    entries.insert(0 if recommended == "new" else len(entries), ("write a new skill", "new", None))
    if recommended == "duplicate":
        entries.insert(0, ("leave it out, as a duplicate", "duplicate", None))
    entries.append(("cancel", "cancel", None))
    output.say("")
    for number, (label, _, _) in enumerate(entries, 1):
        output.say(f"  {number}  {label}")
    picked: int = click.prompt("Your choice", 1, type=click.IntRange(1, len(entries)), err=True)
    _, choice, skill = entries[picked - 1]
    return choice, lesson.for_skill(skill) if skill and picked > 1 else lesson


def _ask_name_and_description(lesson: Lesson) -> Lesson:
    """Ask for whichever of the two the flags did not give, until the answer is valid."""
    request = lesson.request
    lesson.named(request.name, request.description)  # No answer can mend an invalid flag.
    question = "Description (what it is for, and when to use it)"
    while True:
        try:
            name = request.name or click.prompt("Name", lesson.name, err=True)
            default = lesson.named(name, None).description
            description = request.description or click.prompt(question, default, err=True)
            return lesson.named(name, description)
        except SkillOverlayError as problem:
            output.print_diagnostics(problem.diagnostics)


def _print_outcome(outcome: _Outcome, lesson: Lesson, as_json: bool) -> None:
    hide = verdict.secret_hider(lesson.match.note)
    problems = [replace(each, message=hide(each.message)) for each in outcome.diagnostics]
    if as_json:
        fields = verdict.json_fields(lesson.match, lesson.matcher)
        fields |= {"action": outcome.action, "path": outcome.path, "set_aside": outcome.set_aside}
        output.print_json(fields, unique([*lesson.diagnostics, *problems]))
    else:
        output.print_diagnostics(problems)
        if outcome.summary:
            click.echo(f"\n{outcome.summary}")
    if has_errors(problems):
        sys.exit(1)


def _print_change_diff(change: Change, lesson: Lesson) -> None:
    if change.needs_writing:
        name, hide = output.shown(change.path), verdict.secret_hider(lesson.match.note)
        old, new = (hide(to_lf(decode(data or b""))) for data in (change.old, change.new))
        click.echo("\nYou add:")
        output.print_diff(unified_diff(old, new, name, name))


def _summary(action: str, written: Path, target: LibrarySkill | None, has_error: bool) -> str:
    """Return the closing message, which says where the note went and what to do next."""
    path = output.shown(written)
    if action == "new" or target is None:
        return f"Created the skill {written.parent.name}: {path}"
    if action == "export":
        return f"Wrote {path}. Send it to the author of {target.name}; the skill is unchanged."
    if has_error:
        return f"Added to {path}. Fix the error, then run 'skill-overlay apply'."
    if not target.installed:
        return f"Added to {path}. Run 'skill-overlay build' to put it into {target.name}."
    rebuild = " Run 'skill-overlay build' to put it into the project's skill too."
    return f"Added to {path}. It is in effect in {target.name}.{rebuild if target.source else ''}"
