from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import click

from hatch_skill_overlay.cli import installed, options, output, verdict
from hatch_skill_overlay.context.places import Places
from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error, has_errors, unique
from hatch_skill_overlay.disk.paths import absolute_path
from hatch_skill_overlay.document.text import decode, to_lf, unified_diff
from hatch_skill_overlay.lessons.advice import Advice, open_adviser
from hatch_skill_overlay.lessons.amend import Change, amend, plan_amendment, refuse_secrets
from hatch_skill_overlay.lessons.export import export, plan_export
from hatch_skill_overlay.lessons.lesson import create_lesson, require_free, skills_folder
from hatch_skill_overlay.lessons.library import Member, load_library
from hatch_skill_overlay.overlay.layers import Layer

_DUPLICATE = "Nothing was written: it is a duplicate."
# The first choice is what Enter and --yes take.
_CHOICES = {
    "duplicate": {"cancel": "cancel", "new": "write a new skill all the same"},
    "amendment": {"amendment": "complete {name}", "new": "write a new skill", "cancel": "cancel"},
    "new": {"new": "continue, and write the skill", "cancel": "cancel"},
}


@dataclass(frozen=True)
class _Request:
    places: Places
    layer: Layer
    library: Path | None
    new_name: str | None
    choice: str | None
    follows_verdict: bool
    exports: bool
    as_json: bool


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
    if exports or scope == "workspace":
        refuse_secrets(text, "an export" if exports else "a file in the workspace")
    places = installed.current_places(workspace)
    library = library and absolute_path(library)
    with output.progress("Reading your skills"):
        skills = load_library(places, library)
    # What your own overlay says is still news to the skill's author.
    skills = skills.without_overlays() if exports else skills
    named = skills.find(skill) if skill and choice != "new" else None
    advice = open_adviser(skills, named).advise(text)
    new_name = None if named else skill
    request = _Request(places, Layer(scope), library, new_name, choice, yes, exports, as_json)
    target = named or advice.target
    if not as_json:
        verdict.print_verdict(advice, with_additions=choice == "new", is_named=bool(named))
        output.print_diagnostics(advice.diagnostics)
    try:
        outcome = _carry_out(advice, target, request)
    except SkillOverlayError as problem:
        outcome = _Outcome(diagnostics=problem.diagnostics)
    _report(outcome, advice, as_json)


def _carry_out(advice: Advice, target: Member | None, request: _Request) -> _Outcome:
    texts = advice.to_add(insist=request.choice == "amendment")
    if target is None and (request.exports or request.choice == "amendment"):
        raise SkillOverlayError(_no_target(advice))
    is_known = advice.match.verdict == "duplicate" or (target and not texts)
    situation = "duplicate" if is_known else "amendment" if target else "new"
    if target and (request.choice or situation) == "amendment" and not request.as_json:
        _print_preview(advice, target, texts, request)
    choice = request.choice or _choose(situation, target, request)
    if choice == "cancel" and is_known:
        next_step = "If the verdict is wrong, run this again with '--as amendment'."
        return _Outcome(
            summary=_DUPLICATE, next_step=next_step if advice.to_add(insist=True) else ""
        )
    if choice == "cancel":
        return _Outcome(summary="Nothing was written.")
    if choice == "new" or target is None:
        action, change = "new", _create(advice, request)
    elif request.exports:
        action, change = "export", export(target, texts, Path.cwd(), request.places)
    else:
        action, change = "amendment", amend(target, texts, request.layer, request.places)
    if not change.needs_writing:
        return _Outcome(summary=_DUPLICATE)
    return _Outcome(action, change.path, _summary(action, change, target), change.diagnostics)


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


def _choose(situation: str, target: Member | None, request: _Request) -> str:
    choices = _CHOICES[situation]
    if request.follows_verdict or request.exports:
        return next(iter(choices))
    if request.as_json or not (sys.stdin.isatty() and sys.stderr.isatty()):
        hint = "Follow the verdict with --yes, or choose with '--as amendment' or '--as new'."
        message = "nothing was written, since this needs your decision"
        raise SkillOverlayError(error("note.undecided", message, hint=hint))
    output.say("")
    for number, label in enumerate(choices.values(), 1):
        output.say(f"  {number}  {label.format(name=target and target.name)}")
    picked: int = click.prompt("Your choice", 1, type=click.IntRange(1, len(choices)), err=True)
    return list(choices)[picked - 1]


def _no_target(advice: Advice) -> Diagnostic:
    closest = f" The closest is '{advice.closest.name}'." if advice.closest else ""
    hint = f"Name the skill with --skill NAME.{closest}"
    return error("note.no-target", "no skill is close enough to be amended", hint=hint)


def _print_preview(advice: Advice, target: Member, texts: list[str], request: _Request) -> None:
    if request.exports:
        change = plan_export(target, texts, Path.cwd())
    else:
        change = plan_amendment(target, texts, request.layer, request.places)
    if change.needs_writing:
        name = output.shown(change.path)
        old, new = (advice.hide(to_lf(decode(data))) for data in (change.old, change.new))
        click.echo("\nYou add:")
        output.print_diff(unified_diff(old, new, name, name))


def _create(advice: Advice, request: _Request) -> Change:
    if request.library:
        refuse_secrets(advice.text, "a library")
    folder = request.library or skills_folder(request.layer, request.places)
    if request.new_name:
        require_free(request.new_name, folder, advice.library)
    name = request.new_name or advice.suggested_name
    return create_lesson(advice.text, name, folder, advice.library, request.places)


def _summary(action: str, change: Change, target: Member | None) -> str:
    path = output.shown(change.path)
    if action == "new" or target is None:
        return f"Created the skill {change.path.parent.name}: {path}"
    if action == "export":
        return f"Wrote {path}. Send it to the author of {target.name}; the skill is unchanged."
    if has_errors(change.diagnostics):
        return f"Added to {path}. Mend the error, then run 'skill-overlay apply'."
    if not target.installed:
        return f"Added to {path}. Run 'skill-overlay build' to put it into {target.name}."
    rebuild = " 'skill-overlay build' puts it into the project's too." if target.source else ""
    return f"Added to {path}. It is in effect in {target.name}.{rebuild}"
